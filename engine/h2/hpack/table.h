/* HPACK's static and dynamic tables (RFC 7541 sections 2.3 and 4). */
#ifndef HW_HPACK_TABLE_H
#define HW_HPACK_TABLE_H

#include "base/buffer.h"

enum {
    HW_HPACK_TABLE = 4096, /* the protocol's default, which neither direction goes above */
    HW_HPACK_OVERHEAD = 32,
    HW_HPACK_STATIC = 61
};

typedef struct {
    uint16_t offset, name_size, value_size;
    uint16_t tag; /* a hash, so that a search seldom compares text in vain */
} hw_hpack_entry;

/* Entries run from `oldest` to `next`. Their text follows them in the same allocation. */
typedef struct {
    hw_hpack_entry *entries;
    uint16_t oldest, next, slots;
    uint16_t text_used, text_room;
    uint16_t size, limit; /* as RFC 7541 4.1 counts */
} hw_hpack_table;

#define HW_HPACK_TABLE_INIT ((hw_hpack_table){.limit = HW_HPACK_TABLE})

/* False for an index outside both tables. The text is valid until the next insertion. */
bool hw_hpack_get(const hw_hpack_table *t, size_t index, h2ws_field *field);

/* The index of the whole field, or 0; then `name_index` has one of its name, or 0. */
size_t hw_hpack_find(const hw_hpack_table *t, const h2ws_field *field, size_t *name_index);

/*
 * `field` may point into the table, and is valid afterwards. False without memory, with the table
 * unchanged.
 */
bool hw_hpack_insert(const hw_env *env, hw_hpack_table *t, h2ws_field *field);

void hw_hpack_resize(hw_hpack_table *t, size_t limit);
void hw_hpack_table_free(const hw_env *env, hw_hpack_table *t);

#endif
