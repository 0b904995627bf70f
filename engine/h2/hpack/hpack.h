/* HPACK's header blocks (RFC 7541 sections 5 and 6). */
#ifndef HW_HPACK_H
#define HW_HPACK_H

#include "h2/hpack/table.h"

/* One whole block that is being decoded. Clear `scratch` afterwards. */
typedef struct {
    const uint8_t *at, *end;
    hw_buffer scratch;
    hw_field_kind kind; /* hw_field_examine() of the latest field */
    bool lenient;       /* as for hw_huffman_decode() */
    bool has_field;
} hw_hpack_block;

/* For all that the next function does not do by itself. */
int hw_hpack_decode_any(const hw_env *env, hw_hpack_table *t, hw_hpack_block *block,
                        h2ws_field *field);

/*
 * H2WS_OK with the next field, which is valid until the next call; H2WS_END; H2WS_INVALID; or
 * H2WS_NO_MEMORY. After either failure the table is out of step with the peer's.
 */
static inline int
hw_hpack_decode(const hw_env *env, hw_hpack_table *t, hw_hpack_block *block, h2ws_field *field)
{
    uint8_t first = block->at == block->end ? 0 : *block->at;

    /* Most fields are an index in one byte. */
    if (first > 0x80 && first != 0xff) {
        block->has_field = true;
        return hw_hpack_get(t, *block->at++ & 0x7f, field, &block->kind) ? H2WS_OK : H2WS_INVALID;
    }
    return hw_hpack_decode_any(env, t, block, field);
}

typedef struct {
    hw_hpack_table table;
    uint16_t lowest; /* the smallest limit since the last block */
    bool resized;
} hw_hpack_encoder;

#define HW_HPACK_ENCODER_INIT ((hw_hpack_encoder){HW_HPACK_TABLE_INIT, HW_HPACK_TABLE, false})

/* Obeys the peer's SETTINGS_HEADER_TABLE_SIZE. */
void hw_hpack_limit(hw_hpack_encoder *e, uint32_t size);

/* The room that a block of these fields needs. */
size_t hw_hpack_bound(const h2ws_field *fields, size_t count);

/* Returns the block's size. It cannot fail: without memory, fields are not indexed. */
size_t hw_hpack_encode(const hw_env *env, hw_hpack_encoder *e, const h2ws_field *fields,
                       size_t count, uint8_t *out);

#endif
