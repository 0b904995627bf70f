#include "h2/hpack/hpack.h"

#include "h2/hpack/huffman.h"

enum {
    INDEXED = 0x80,
    INCREMENTAL = 0x40,
    RESIZE = 0x20,
    NEVER_INDEXED = 0x10,
    NOT_INDEXED = 0,
    HUFFMAN = 0x80,
    INTEGER_BYTES = 6 /* of a 32-bit number */
};

typedef struct {
    const uint8_t *data;
    size_t size;
    bool huffman;
} literal;

/* `mask` covers the prefix. The caller has seen that the first byte is there. */
static bool
get_integer(hw_hpack_block *b, unsigned mask, size_t *value)
{
    uint64_t sum = *b->at++ & mask;
    if (sum == mask) {
        unsigned shift = 0;
        do {
            if (b->at == b->end || shift > 28) {
                return false;
            }
            sum += (uint64_t)(*b->at & 0x7f) << shift;
            shift += 7;
        } while (*b->at++ & 0x80);
    }
    *value = (size_t)sum;
    return sum <= INT32_MAX;
}

static bool
get_literal(hw_hpack_block *b, literal *l)
{
    if (b->at == b->end) {
        return false;
    }
    l->huffman = *b->at & HUFFMAN;
    if (!get_integer(b, 0x7f, &l->size) || l->size > (size_t)(b->end - b->at)) {
        return false;
    }
    l->data = b->at;
    b->at += l->size;
    return true;
}

static bool
expand(const hw_hpack_block *b, const literal *l, uint8_t **scratch, h2ws_text *text)
{
    if (!l->huffman) {
        *text = (h2ws_text){(const char *)l->data, l->size};
        return true;
    }
    ptrdiff_t size = hw_huffman_decode(l->data, l->size, *scratch, b->lenient);
    if (size < 0) {
        return false;
    }
    *text = (h2ws_text){(const char *)*scratch, (size_t)size};
    *scratch += size;
    return true;
}

static int
decode_literal(const hw_env *env, hw_hpack_table *t, hw_hpack_block *b, h2ws_field *field)
{
    bool incremental = *b->at & INCREMENTAL;
    literal name = {0}, value;
    size_t index;

    if (!get_integer(b, incremental ? 0x3f : 0x0f, &index) ||
        !(index ? hw_hpack_get(t, index, field, &b->kind) : get_literal(b, &name)) ||
        !get_literal(b, &value)) {
        return H2WS_INVALID;
    }

    uint8_t *scratch = hw_buffer_reserve(env, &b->scratch, hw_huffman_room(name.size + value.size));
    if (!scratch) {
        return H2WS_NO_MEMORY;
    }
    if ((!index && !expand(b, &name, &scratch, &field->name)) ||
        !expand(b, &value, &scratch, &field->value)) {
        return H2WS_INVALID;
    }
    b->kind = hw_field_examine(field);
    return !incremental || hw_hpack_insert(env, t, field, b->kind) ? H2WS_OK : H2WS_NO_MEMORY;
}

int
hw_hpack_decode_any(const hw_env *env, hw_hpack_table *t, hw_hpack_block *block, h2ws_field *field)
{
    size_t number;

    while (block->at < block->end && (*block->at & 0xe0) == RESIZE) {
        /* RFC 7541 4.2: only at the start of a block. */
        if (block->has_field || !get_integer(block, 0x1f, &number) || number > HW_HPACK_TABLE) {
            return H2WS_INVALID;
        }
        hw_hpack_resize(t, number);
    }
    if (block->at == block->end) {
        return H2WS_END;
    }

    block->has_field = true;
    if (!(*block->at & INDEXED)) {
        return decode_literal(env, t, block, field);
    }
    return get_integer(block, 0x7f, &number) && hw_hpack_get(t, number, field, &block->kind)
               ? H2WS_OK
               : H2WS_INVALID;
}

static uint8_t *
put_integer(uint8_t *out, unsigned kind, unsigned mask, size_t value)
{
    if (value < mask) {
        *out++ = (uint8_t)(kind | value);
        return out;
    }
    *out++ = (uint8_t)(kind | mask);
    for (value -= mask; value >= 0x80; value >>= 7) {
        *out++ = (uint8_t)(value | 0x80);
    }
    *out++ = (uint8_t)value;
    return out;
}

static uint8_t *
put_literal(uint8_t *out, h2ws_text text)
{
    uint8_t *body = put_integer(out, 0, 0x7f, text.size);
    size_t size = hw_huffman_encode((const uint8_t *)text.data, text.size, body);
    if (!size) {
        memcpy(body, text.data, text.size);
        return body + text.size;
    }

    out = put_integer(out, HUFFMAN, 0x7f, size);
    if (out != body) {
        memmove(out, body, size);
    }
    return out + size;
}

static unsigned
representation(const hw_hpack_table *t, const h2ws_field *f)
{
    /* RFC 7541 7.1.3: a secret in the table can be guessed from the size of other blocks. */
    if (hw_text_is(f->name, HW_TEXT("cookie")) || hw_text_is(f->name, HW_TEXT("authorization")) ||
        hw_text_is(f->name, HW_TEXT("proxy-authorization"))) {
        return NEVER_INDEXED;
    }
    /*
     * Set-Cookie stays out of the table too, in the form that both hosts use. Paths and entity tags
     * seldom repeat, and a huge field would push out all that does.
     */
    if (hw_text_is(f->name, HW_TEXT("set-cookie")) || hw_text_is(f->name, HW_TEXT(":path")) ||
        hw_text_is(f->name, HW_TEXT("etag")) ||
        f->name.size + f->value.size + HW_HPACK_OVERHEAD > t->limit * 3u / 4) {
        return NOT_INDEXED;
    }
    return INCREMENTAL;
}

static uint8_t *
put_field(const hw_env *env, hw_hpack_table *t, h2ws_field field, uint8_t *out)
{
    size_t name_index, index = hw_hpack_find(t, &field, &name_index);
    if (index) {
        return put_integer(out, INDEXED, 0x7f, index);
    }

    unsigned kind = representation(t, &field);
    if (kind == INCREMENTAL && !hw_hpack_insert(env, t, &field, hw_hpack_tag(&field))) {
        kind = NOT_INDEXED;
    }
    out = put_integer(out, kind, kind == INCREMENTAL ? 0x3f : 0x0f, name_index);
    if (!name_index) {
        out = put_literal(out, field.name);
    }
    return put_literal(out, field.value);
}

void
hw_hpack_limit(hw_hpack_encoder *e, uint32_t size)
{
    size_t limit = (size_t)hw_min(size, HW_HPACK_TABLE);
    if (limit != e->table.limit) {
        e->lowest = (uint16_t)(e->resized ? hw_min(e->lowest, limit) : limit);
        e->resized = true;
        hw_hpack_resize(&e->table, limit);
    }
}

size_t
hw_hpack_bound(const h2ws_field *fields, size_t count)
{
    size_t bound = (count + 1) * (1 + 2 * INTEGER_BYTES);
    for (size_t i = 0; i < count; i++) {
        bound += fields[i].name.size + fields[i].value.size;
    }
    return bound;
}

size_t
hw_hpack_encode(const hw_env *env, hw_hpack_encoder *e, const h2ws_field *fields, size_t count,
                uint8_t *out)
{
    uint8_t *at = out;

    /* RFC 7541 4.2: the peer must evict as we did, so it hears the lowest limit and the last. */
    if (e->resized) {
        if (e->lowest < e->table.limit) {
            at = put_integer(at, RESIZE, 0x1f, e->lowest);
        }
        at = put_integer(at, RESIZE, 0x1f, e->table.limit);
        e->resized = false;
    }
    for (size_t i = 0; i < count; i++) {
        at = put_field(env, &e->table, fields[i], at);
    }
    return (size_t)(at - out);
}
