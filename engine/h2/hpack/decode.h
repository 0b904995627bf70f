/* A header block as a field section in memory. */
#ifndef HW_DECODE_H
#define HW_DECODE_H

#include "h2/hpack/hpack.h"
#include "http/head.h"

/*
 * Decodes a whole block. On H2WS_OK, `head` has its fields unchecked, with cookie crumbs joined,
 * or is NULL if they pass `limit`: the table is in step either way. Fails as hw_hpack_decode().
 */
int hw_head_decode(const hw_env *env, hw_hpack_table *table, const uint8_t *block, size_t size,
                   bool lenient, size_t limit, hw_head **head, uint64_t *list_size);

#endif
