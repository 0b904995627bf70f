/* Field sections in memory: decoded from a peer's block, or copied from the host to be sent. */
#ifndef HW_HEAD_H
#define HW_HEAD_H

#include "http/fields.h"

/* One allocation: this, the fields, and their text. */
typedef struct hw_head {
    h2ws_head view;
    struct hw_head *next;
    size_t size;
    const uint8_t *kinds; /* hw_field_examine() of each field, where that is known already */
    h2ws_field fields[];
} hw_head;

/* An empty head with room for `count` fields and their text, or NULL without memory. */
hw_head *hw_head_new(const hw_env *env, size_t count, size_t text);

/* What hw_head_copy() lets through, beside ordinary fields. */
enum { HW_KEEP_REQUEST = 1, HW_KEEP_LENGTH = 2 };

/*
 * Copies `lead`, which is trusted, then `fields`, made fit for HTTP/2. It sets `content_length`,
 * and leaves room for one more field. NULL without memory.
 */
hw_head *hw_head_copy(const hw_env *env, const h2ws_field *lead, size_t lead_count,
                      const h2ws_field *fields, size_t count, unsigned keep);

void hw_heads_append(hw_head **list, hw_head *head);
void hw_heads_free(const hw_env *env, hw_head **list);

#endif
