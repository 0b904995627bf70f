/*
 * HPACK against nghttp2. Both decode each block of the input, and must give the same fields or both
 * refuse it. The engine then encodes those fields, and nghttp2 must get them back.
 */
#include <nghttp2/nghttp2.h>

#include "h2/hpack/hpack.h"
#include "input.h"

enum { BLOCK, LIMIT_ENCODER, STARVE_ENCODER, OPERATIONS };

typedef struct {
    nghttp2_hd_inflater *inflater;
    input block;
} reference;

/* Results as from hw_hpack_decode(). */
static int
reference_next(reference *r, nghttp2_nv *field)
{
    for (;;) {
        int flags = 0;
        ssize_t used =
            nghttp2_hd_inflate_hd2(r->inflater, field, &flags, r->block.data, r->block.size, 1);

        if (used < 0)
            return H2WS_INVALID;
        take_bytes(&r->block, used);
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            return H2WS_OK;
        if (flags & NGHTTP2_HD_INFLATE_FINAL) {
            nghttp2_hd_inflate_end_headers(r->inflater);
            return H2WS_END;
        }
    }
}

static bool
equal(h2ws_text text, const void *data, size_t size)
{
    return text.size == size && (size == 0 || memcmp(text.data, data, size) == 0);
}

static void
compare(const h2ws_field *ours, const nghttp2_nv *theirs, const char *direction)
{
    CHECK(equal(ours->name, theirs->name, theirs->namelen) &&
              equal(ours->value, theirs->value, theirs->valuelen),
          "a field differs from nghttp2's when %s", direction);
}

static void
round_trip(const hw_env *env, hw_hpack_encoder *encoder, reference *r, const h2ws_field *field)
{
    uint8_t *block = zeroed(hw_hpack_bound(field, 1));
    nghttp2_nv back;

    r->block = (input){block, hw_hpack_encode(env, encoder, field, 1, block)};
    CHECK(reference_next(r, &back) == H2WS_OK, "nghttp2 refuses an encoded field");
    compare(field, &back, "encoding");
    if (field->value.size &&
        (equal(field->name, "cookie", 6) || equal(field->name, "authorization", 13)))
        CHECK(back.flags & NGHTTP2_NV_FLAG_NO_INDEX, "a secret may be indexed");
    CHECK(reference_next(r, &back) == H2WS_END, "one field was encoded as more");
    free(block);
}

typedef struct {
    machine box;
    hw_env env;
    hw_hpack_table table;
    hw_hpack_encoder encoder;
    reference decoding, encoding;
    size_t encoder_fail_odds;
} codecs;

static bool
decode_block(codecs *c, input text)
{
    uint8_t *copy = memcpy(zeroed(MAX(text.size, 1)), text.data, text.size);
    hw_hpack_block block = {.at = copy, .end = copy + text.size};
    int result;

    c->decoding.block = text;
    do {
        h2ws_field ours;
        nghttp2_nv theirs;

        result = hw_hpack_decode(&c->env, &c->table, &block, &ours);
        int expected = reference_next(&c->decoding, &theirs);
        CHECK(result == expected, "the engine gives %d, and nghttp2 %d", result, expected);
        if (result == H2WS_OK) {
            compare(&ours, &theirs, "decoding");
            c->box.fail_odds = c->encoder_fail_odds;
            round_trip(&c->env, &c->encoder, &c->encoding, &ours);
            c->box.fail_odds = 0;
        }
    } while (result == H2WS_OK);
    hw_buffer_clear(&c->env, &block.scratch);
    free(copy);
    return result == H2WS_END;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    codecs c = {.table = HW_HPACK_TABLE_INIT, .encoder = HW_HPACK_ENCODER_INIT};

    seed_random(0);
    machine_start(&c.box, "hpack");
    c.env = (hw_env){&c.box.system, &c.box};
    CHECK(nghttp2_hd_inflate_new(&c.decoding.inflater) == 0 &&
              nghttp2_hd_inflate_new(&c.encoding.inflater) == 0,
          "the test is out of memory");

    for (bool in_step = true; in_step && in.size;) {
        unsigned operation = take(&in, 1) % OPERATIONS;

        if (operation == BLOCK) {
            in_step = decode_block(&c, take_string(&in));
        } else if (operation == LIMIT_ENCODER) {
            uint32_t limit = take(&in, 2);

            hw_hpack_limit(&c.encoder, limit);
            nghttp2_hd_inflate_change_table_size(c.encoding.inflater, limit);
        } else {
            c.encoder_fail_odds = take(&in, 1);
        }
    }

    hw_hpack_table_free(&c.env, &c.table);
    hw_hpack_table_free(&c.env, &c.encoder.table);
    nghttp2_hd_inflate_del(c.decoding.inflater);
    nghttp2_hd_inflate_del(c.encoding.inflater);
    machine_stop(&c.box);
    return 0;
}
