/* Field sections in memory: decoded from a peer's block, or copied from the host to be sent. */
#ifndef HW_HEAD_H
#define HW_HEAD_H

#include "http/fields.h"
#include "h2/hpack/hpack.h"

/* One allocation: this, the fields, and their text. */
typedef struct hw_head {
    h2ws_head view;
    struct hw_head *next;
    size_t size;
    h2ws_field fields[];
} hw_head;

/*
 * Decodes a whole block. On H2WS_OK, `head` has its fields unchecked, with cookie crumbs joined,
 * or is NULL if they pass `limit`: the table is in step either way. Fails as hw_hpack_decode().
 */
int hw_head_decode(const hw_env *env, hw_hpack_table *table, const uint8_t *block, size_t size,
                   size_t limit, hw_head **head, uint64_t *list_size);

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
