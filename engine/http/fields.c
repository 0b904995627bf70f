#include "http/fields.h"

/* RFC 9110 5.6.2: each token character in lower case, and 0 for any other. */
static const char token[256] = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
                               "\0!\0#$%&'\0\0*+\0-.\0"
                               "0123456789\0\0\0\0\0\0"
                               "\0abcdefghijklmnopqrstuvwxyz\0\0\0^_"
                               "`abcdefghijklmnopqrstuvwxyz\0|\0~";

static int
lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
}

static bool
breaks_line(char c)
{
    return c == '\0' || c == '\r' || c == '\n';
}

bool
hw_text_is_any_case(h2ws_text a, h2ws_text b)
{
    size_t i = 0;
    if (a.size != b.size) {
        return false;
    }
    while (i < a.size && lower(a.data[i]) == lower(b.data[i])) {
        i++;
    }
    return i == a.size;
}

const h2ws_field *
hw_fields_find(const h2ws_field *fields, size_t count, h2ws_text name)
{
    for (size_t i = 0; i < count; i++) {
        if (hw_text_is_any_case(fields[i].name, name)) {
            return &fields[i];
        }
    }
    return NULL;
}

hw_field_kind
hw_field_classify(h2ws_text name)
{
#define IS(literal) hw_text_is(name, HW_TEXT(literal))
    switch (name.size) {
    case 2:
        return IS("te") ? HW_TE : HW_ORDINARY;
    case 4:
        return IS("host") ? HW_HOST : HW_ORDINARY;
    case 5:
        return IS(":path") ? HW_PATH : HW_ORDINARY;
    case 6:
        return IS("cookie") ? HW_COOKIE : HW_ORDINARY;
    case 7:
        return IS(":method")   ? HW_METHOD
               : IS(":scheme") ? HW_SCHEME
               : IS(":status") ? HW_STATUS
               : IS("upgrade") ? HW_HOP_BY_HOP
                               : HW_ORDINARY;
    case 8:
        return IS("priority") ? HW_PRIORITY_FIELD : HW_ORDINARY;
    case 9:
        return IS(":protocol") ? HW_PROTOCOL : HW_ORDINARY;
    case 10:
        return IS(":authority")                       ? HW_AUTHORITY
               : IS("connection") || IS("keep-alive") ? HW_HOP_BY_HOP
                                                      : HW_ORDINARY;
    case 14:
        return IS("content-length") ? HW_CONTENT_LENGTH : HW_ORDINARY;
    default:
        return IS("proxy-connection") || IS("transfer-encoding") ? HW_HOP_BY_HOP : HW_ORDINARY;
    }
#undef IS
}

bool
hw_is_token(h2ws_text text)
{
    size_t i = 0;
    while (i < text.size && token[(uint8_t)text.data[i]]) {
        i++;
    }
    return i && i == text.size;
}

static bool
is_lower_token(h2ws_text name)
{
    size_t i = 0;
    while (i < name.size && name.data[i] && token[(uint8_t)name.data[i]] == name.data[i]) {
        i++;
    }
    return i && i == name.size;
}

/* ---- Eight bytes at a time. A test sets the top bit of a byte for which it holds. ---- */

#define BYTES_OF(byte) (UINT64_MAX / 255 * (byte))

static uint64_t
word_at(const char *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Only whether the result is 0 can be relied on, since a byte that is below borrows. */
static uint64_t
any_below(uint64_t word, unsigned limit)
{
    return (word - BYTES_OF(limit)) & ~word & BYTES_OF(0x80);
}

/* For a word of ASCII. */
static uint64_t
in_range(uint64_t word, unsigned first, unsigned last)
{
    return (word + BYTES_OF(0x80 - first)) & ~(word + BYTES_OF(0x7f - last)) & BYTES_OF(0x80);
}

bool
hw_has_line_break(h2ws_text text)
{
    uint64_t suspect = text.size < 8 || any_below(word_at(text.data + text.size - 8), '\r' + 1);

    for (size_t i = 0; i + 8 < text.size; i += 8) {
        suspect |= any_below(word_at(text.data + i), '\r' + 1);
    }
    for (size_t i = 0; suspect && i < text.size; i++) {
        if ((uint8_t)text.data[i] <= '\r' && breaks_line(text.data[i])) {
            return true;
        }
    }
    return false;
}

bool
hw_has_invisible(h2ws_text text)
{
    uint64_t found = 0;
    size_t i = 0;

    for (; i + 8 <= text.size; i += 8) {
        uint64_t word = word_at(text.data + i);
        found |= any_below(word, ' ' + 1) | any_below(word ^ BYTES_OF(0x7f), 1);
    }
    for (; i < text.size; i++) {
        found |= (uint8_t)text.data[i] <= ' ' || text.data[i] == 0x7f;
    }
    return found;
}

/* Copies eight bytes in lower case. False unless they are letters and hyphens, as most are. */
static bool
copy_letters(char *to, const char *from)
{
    uint64_t word = word_at(from), lowered = word | BYTES_OF(0x20);

    memcpy(to, &lowered, sizeof lowered);
    return !(word & BYTES_OF(0x80)) &&
           (in_range(lowered, 'a', 'z') | in_range(word, '-', '-')) == BYTES_OF(0x80);
}

/* ---- Whole names and values ---- */

hw_field_kind
hw_field_examine(const h2ws_field *f)
{
    hw_field_kind kind = hw_field_classify(f->name);
    bool regular = (kind != HW_ORDINARY || is_lower_token(f->name)) &&
                   hw_text_trim(f->value).size == f->value.size && !hw_has_line_break(f->value);

    return regular ? kind : HW_IRREGULAR;
}

hw_name_form
hw_name_form_of(h2ws_text name)
{
    hw_name_form form = name.size ? HW_NAME_ODD : HW_NAME_ILLEGAL;

    if (is_lower_token(name)) {
        return HW_NAME_TOKEN;
    }
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        if (breaks_line(c) || lower(c) != c) {
            return HW_NAME_ILLEGAL;
        }
        if ((uint8_t)c <= ' ' || c == 0x7f || c == ':') {
            form = HW_NAME_MISTYPED;
        }
    }
    return form;
}

bool
hw_copy_name(char *to, h2ws_text name)
{
    size_t i = 0;

    if (name.size >= 8 && copy_letters(to + name.size - 8, name.data + name.size - 8)) {
        while (i + 8 < name.size && copy_letters(to + i, name.data + i)) {
            i += 8;
        }
        if (i + 8 >= name.size) {
            return true;
        }
    }
    for (; i < name.size; i++) {
        to[i] = token[(uint8_t)name.data[i]];
        if (!to[i]) {
            return false;
        }
    }
    return name.size > 0;
}

h2ws_text
hw_copy_value(char *to, h2ws_text value)
{
    if (value.size) {
        memcpy(to, value.data, value.size);
    }
    if (hw_has_line_break(value)) {
        for (size_t i = 0; i < value.size; i++) {
            if (breaks_line(to[i])) {
                to[i] = ' ';
            }
        }
    }
    return hw_text_trim((h2ws_text){to, value.size});
}

int64_t
hw_parse_number(h2ws_text text)
{
    int64_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || number > (INT64_MAX - 9) / 10) {
            return -1;
        }
        number = number * 10 + digit;
    }
    return text.size ? number : -1;
}

/* RFC 9218 section 4: unknown members, parameters and values out of range are ignored. */
hw_priority
hw_parse_priority(h2ws_text text)
{
    hw_priority priority = {HW_DEFAULT_URGENCY, false};

    for (size_t at = 0; at < text.size; at++) {
        size_t start = at;
        while (at < text.size && text.data[at] != ',' && text.data[at] != ';') {
            at++;
        }
        h2ws_text member = hw_text_trim((h2ws_text){text.data + start, at - start});

        if (member.size == 3 && memcmp(member.data, "u=", 2) == 0 && member.data[2] >= '0' &&
            member.data[2] < '0' + HW_URGENCIES) {
            priority.urgency = (uint8_t)(member.data[2] - '0');
        } else if (hw_text_is(member, HW_TEXT("i")) || hw_text_is(member, HW_TEXT("i=?1"))) {
            priority.incremental = true;
        } else if (hw_text_is(member, HW_TEXT("i=?0"))) {
            priority.incremental = false;
        }
        while (at < text.size && text.data[at] != ',') {
            at++;
        }
    }
    return priority;
}
