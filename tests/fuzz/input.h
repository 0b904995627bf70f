/* Reads a fuzz input as a script. Past its end, every number is 0. seeds.py writes such scripts. */
#ifndef INPUT_H
#define INPUT_H

#include "../sim/support.h"

typedef struct {
    const uint8_t *data;
    size_t size;
} input;

/* Zeros may be thousands of empty frames, so one input gets no more than this. */
enum { MOST_ZEROS = 80000 };

static inline input
take_bytes(input *in, size_t size)
{
    input part = {in->data, MIN(size, in->size)};

    in->data += part.size;
    in->size -= part.size;
    return part;
}

static inline uint32_t
take(input *in, unsigned width)
{
    input part = take_bytes(in, width);

    return (uint32_t)read_number(part.data, part.size);
}

/* Bytes that follow their count. */
static inline input
take_string(input *in)
{
    size_t size = take(in, 1);

    return take_bytes(in, size < 255 ? size : take(in, 2));
}

/* Zeros, as many as the input says and `left` still allows. */
static inline input
take_zeros(input *in, size_t *left)
{
    static const uint8_t zeros[UINT16_MAX];
    size_t wanted = take(in, 2), size = MIN(wanted, *left);

    *left -= size;
    return (input){zeros, size};
}

static inline h2ws_rules
take_rules(input *in)
{
    static const uint16_t drain_codes[] = {0, 1001, 4000, H2WS_ABRUPT};
    unsigned choices = take(in, 1);
    h2ws_rules rules = {.strict = choices & 1,
                        .rate_closes = choices & 2,
                        .drain_code = drain_codes[choices >> 2 & 3],
                        .burst = 1 + (choices >> 4)};

    rules.ping = 100 * take(in, 1);
    rules.drain = 100 * take(in, 1);
    rules.rate = take(in, 1);
    rules.max_message = take(in, 2);
    return rules;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
