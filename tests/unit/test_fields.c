/* The checks that take eight bytes at a time, with every byte at every place of every length. */
#include <ctype.h>

#include "http/fields.h"
#include "script.h"

enum { LONGEST = 26 };

static void
with_each_byte_anywhere(void (*check)(h2ws_text text, int byte))
{
    char text[LONGEST];

    for (size_t size = 1; size <= LONGEST; size++) {
        for (size_t at = 0; at < size; at++) {
            for (int byte = 0; byte < 256; byte++) {
                memcpy(text, "Access-Control-Allow-zZaA-", size);
                text[at] = (char)byte;
                check((h2ws_text){text, size}, byte);
            }
        }
    }
}

static void
check_line_break(h2ws_text text, int byte)
{
    equal(hw_has_line_break(text), byte == '\0' || byte == '\r' || byte == '\n');
}

TEST_ONCE(a_line_break_is_found_anywhere)
{
    with_each_byte_anywhere(check_line_break);
}

static void
check_invisible(h2ws_text text, int byte)
{
    equal(hw_has_invisible(text), byte <= ' ' || byte == 0x7f);
}

TEST_ONCE(a_control_character_or_a_space_is_found_anywhere)
{
    with_each_byte_anywhere(check_invisible);
}

static void
check_name(h2ws_text text, int byte)
{
    bool token = isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
    char copy[LONGEST];

    equal(hw_copy_name(copy, text), token);
    for (size_t i = 0; token && i < text.size; i++) {
        equal(copy[i], tolower((uint8_t)text.data[i]));
    }
}

TEST_ONCE(only_a_token_is_copied_as_a_name_and_in_lower_case)
{
    with_each_byte_anywhere(check_name);
}
