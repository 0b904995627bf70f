/* UTF-8 validation (RFC 3629) of text that comes in pieces. */
#ifndef HW_UTF8_H
#define HW_UTF8_H

#include "h2ws.h"

/* Zeroed at the start. The text may end wherever `missing` is 0. */
typedef struct {
    uint8_t missing;   /* continuation bytes still to come */
    uint8_t low, high; /* the range of the next one */
} hw_utf8;

bool hw_utf8_check(hw_utf8 *state, const uint8_t *data, size_t size);
bool hw_is_utf8(const uint8_t *data, size_t size);

#endif
