/* HPACK's static and dynamic tables (RFC 7541 sections 2.3 and 4). */
#ifndef HW_HPACK_TABLE_H
#define HW_HPACK_TABLE_H

#include "http/fields.h"

enum {
    HW_HPACK_TABLE = 4096, /* the protocol's default, which neither direction goes above */
    HW_HPACK_OVERHEAD = 32,
    HW_HPACK_STATIC = 61
};

typedef struct {
    uint16_t offset, name_size, value_size;
} hw_hpack_entry;

/*
 * Entries run from `oldest` to `next`. In the same allocation follow a note of one byte for each,
 * and their text. A decoder's note is the field's hw_field_examine(), so that a field which is sent
 * again is not checked again. An encoder's is its hw_hpack_tag().
 */
typedef struct {
    hw_hpack_entry *entries;
    uint16_t oldest, next, slots;
    uint16_t text_used, text_room;
    uint16_t size, limit; /* as RFC 7541 4.1 counts */
} hw_hpack_table;

#define HW_HPACK_TABLE_INIT ((hw_hpack_table){.limit = HW_HPACK_TABLE})

typedef struct {
    h2ws_field field;
    hw_field_kind kind;
} hw_hpack_static_entry;

extern const hw_hpack_static_entry hw_hpack_static[HW_HPACK_STATIC];

static inline uint8_t *
hw_hpack_notes(const hw_hpack_table *t)
{
    return (uint8_t *)(t->entries + t->slots);
}

static inline char *
hw_hpack_text(const hw_hpack_table *t)
{
    return (char *)hw_hpack_notes(t) + t->slots;
}

static inline h2ws_field
hw_hpack_field(const hw_hpack_table *t, size_t slot)
{
    const hw_hpack_entry *e = &t->entries[slot];
    const char *name = hw_hpack_text(t) + e->offset;

    return (h2ws_field){{name, e->name_size}, {name + e->name_size, e->value_size}};
}

/*
 * For a decoder. False for an index outside both tables. The text is valid until the next
 * insertion.
 */
static inline bool
hw_hpack_get(const hw_hpack_table *t, size_t index, h2ws_field *field, hw_field_kind *kind)
{
    if (index - 1 < HW_HPACK_STATIC) {
        *field = hw_hpack_static[index - 1].field;
        *kind = hw_hpack_static[index - 1].kind;
    } else if (index - 1 - HW_HPACK_STATIC < (size_t)(t->next - t->oldest)) {
        *field = hw_hpack_field(t, t->next - (index - HW_HPACK_STATIC));
        *kind = hw_hpack_notes(t)[t->next - (index - HW_HPACK_STATIC)];
    } else {
        return false;
    }
    return true;
}

/* A hash, so that a search seldom compares text in vain. */
uint8_t hw_hpack_tag(const h2ws_field *field);

/* For an encoder: the index of the whole field, or 0; then `name_index` has one of its name, or 0.
 */
size_t hw_hpack_find(const hw_hpack_table *t, const h2ws_field *field, size_t *name_index);

/*
 * `field` may point into the table, and is valid afterwards. False without memory, with the table
 * unchanged.
 */
bool hw_hpack_insert(const hw_env *env, hw_hpack_table *t, h2ws_field *field, uint8_t note);

void hw_hpack_resize(hw_hpack_table *t, size_t limit);
void hw_hpack_table_free(const hw_env *env, hw_hpack_table *t);

#endif
