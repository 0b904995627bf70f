#include "h2/hpack/huffman.h"

#include "base/bytes.h"
#include "h2/hpack/huffman_table.h"

/* The symbol whose code starts `bits`. Codes of one length are consecutive numbers. */
static unsigned
leading_symbol(uint32_t bits)
{
    uint32_t step = huffman_step[bits >> (32 - HUFFMAN_WINDOW)];
    if (step) {
        return step >> 8 & 0xff;
    }

    uint32_t first = 0, passed = 0;
    for (unsigned length = 1; length < HUFFMAN_LONGEST; length++) {
        uint32_t rank = (bits >> (32 - length)) - first;
        if (rank < huffman_count[length]) {
            return huffman_symbol[passed + rank];
        }
        passed += huffman_count[length];
        first = (first + huffman_count[length]) << 1;
    }
    return huffman_symbol[passed + (bits >> (32 - HUFFMAN_LONGEST)) - first];
}

ptrdiff_t
hw_huffman_decode(const uint8_t *in, size_t size, uint8_t *out, bool lenient)
{
    const uint8_t *end = in + size, *start = out;
    uint64_t bits = 0; /* the unread bits, from the top */
    unsigned have = 0;

    for (;;) {
        if (have <= 32 && end - in >= 4) {
            bits |= (uint64_t)hw_get32(in) << (32 - have);
            in += 4;
            have += 32;
        }
        for (; have <= 32 && in < end; have += 8) {
            bits |= (uint64_t)*in++ << (56 - have);
        }

        uint32_t step;
        while (have >= HUFFMAN_WINDOW && (step = huffman_step[bits >> (64 - HUFFMAN_WINDOW)])) {
            out[0] = (uint8_t)(step >> 8);
            out[1] = (uint8_t)(step >> 16);
            out += step >> 24;
            bits <<= step & 63;
            have -= step & 63;
        }
        if (have < HUFFMAN_LONGEST && in < end) {
            continue;
        }

        /* A long code, or the last bits. Padding is the start of EOS, which is all ones. */
        uint32_t next = (uint32_t)(bits >> 32) | (have < 32 ? UINT32_MAX >> have : 0);
        if (have < 8u + lenient && next == UINT32_MAX) {
            return out - start;
        }
        unsigned symbol = leading_symbol(next);
        if (symbol == HUFFMAN_EOS || huffman_length[symbol] > have) {
            return -1;
        }
        *out++ = (uint8_t)symbol;
        bits <<= huffman_length[symbol];
        have -= huffman_length[symbol];
    }
}

size_t
hw_huffman_encode(const uint8_t *in, size_t size, uint8_t *out)
{
    uint64_t bits = 0; /* the unwritten bits, at the bottom */
    unsigned have = 0;
    size_t used = 0;

    for (size_t i = 0; i < size; i++) {
        bits = bits << huffman_length[in[i]] | huffman_code[in[i]];
        have += huffman_length[in[i]];
        if (have >= 32) {
            if (used + 4 >= size) {
                return 0;
            }
            have -= 32;
            hw_put32(out + used, (uint32_t)(bits >> have));
            used += 4;
        }
    }

    if (used + (have + 7) / 8 >= size) {
        return 0;
    }
    bits = bits << 7 | 0x7f;
    for (have += 7; have >= 8; have -= 8) {
        out[used++] = (uint8_t)(bits >> (have - 8));
    }
    return used;
}
