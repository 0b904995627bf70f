/* The syntax of single fields, and the names that HTTP/2 treats specially. */
#ifndef HW_FIELDS_H
#define HW_FIELDS_H

#include "base/buffer.h"

typedef enum {
    HW_METHOD,
    HW_SCHEME,
    HW_AUTHORITY,
    HW_PATH,
    HW_PROTOCOL,
    HW_STATUS,
    HW_PSEUDO_FIELDS,
    HW_ORDINARY = HW_PSEUDO_FIELDS,
    HW_HOP_BY_HOP,
    HW_TE,
    HW_HOST,
    HW_CONTENT_LENGTH,
    HW_PRIORITY_FIELD,
    HW_COOKIE,
    HW_IRREGULAR /* only from hw_field_examine() */
} hw_field_kind;

/* RFC 9218. */
typedef struct {
    uint8_t urgency;
    bool incremental;
} hw_priority;

enum { HW_URGENCIES = 8, HW_DEFAULT_URGENCY = 3 };

static inline bool
hw_text_is(h2ws_text a, h2ws_text b)
{
    return a.size == b.size && memcmp(a.data, b.data, b.size) == 0;
}

bool hw_text_is_any_case(h2ws_text a, h2ws_text b);
#define HW_IS(text, word) hw_text_is_any_case(text, HW_TEXT(word))

static inline bool
hw_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline h2ws_text
hw_text_trim(h2ws_text text)
{
    while (text.size && hw_is_blank(text.data[0])) {
        text.data++;
        text.size--;
    }
    while (text.size && hw_is_blank(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

/* The first field of this name, in any letter case, or NULL. */
const h2ws_field *hw_fields_find(const h2ws_field *fields, size_t count, h2ws_text name);

/* For a lower-case name. */
hw_field_kind hw_field_classify(h2ws_text name);

/*
 * The same for a field that needs no other check of its syntax: its name is a pseudo-header's or a
 * lower-case token, and its value has no CR, LF, NUL or outer white space. Else HW_IRREGULAR.
 */
hw_field_kind hw_field_examine(const h2ws_field *field);

bool hw_is_token(h2ws_text text);

typedef enum {
    HW_NAME_TOKEN,    /* in lower case */
    HW_NAME_ODD,      /* visible characters, such as brackets */
    HW_NAME_MISTYPED, /* white space, a control character or a colon */
    HW_NAME_ILLEGAL   /* empty, or with upper case, CR, LF or NUL */
} hw_name_form;

hw_name_form hw_name_form_of(h2ws_text name);

/* CR, LF or NUL. */
bool hw_has_line_break(h2ws_text text);

/* A control character or a space. */
bool hw_has_invisible(h2ws_text text);

/* Copies a token in lower case; false if it is none. */
bool hw_copy_name(char *to, h2ws_text name);

/* Copies a value with spaces for CR, LF and NUL, and returns the copy, trimmed. */
h2ws_text hw_copy_value(char *to, h2ws_text value);

/* Decimal digits as a number, or -1. */
int64_t hw_parse_number(h2ws_text text);

hw_priority hw_parse_priority(h2ws_text text);

#endif
