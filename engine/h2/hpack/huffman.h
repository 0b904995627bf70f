/* HPACK's Huffman code (RFC 7541 section 5.2). */
#ifndef HW_HUFFMAN_H
#define HW_HUFFMAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The room that decoding `size` bytes needs: a code has five bits or more, and one byte is spare.
 */
static inline size_t
hw_huffman_room(size_t size)
{
    return size * 8 / 5 + 2;
}

/*
 * Returns the decoded size, or -1 for EOS or wrong padding. If `lenient`, that may be a whole byte,
 * which an encoder sends that always pads, and nginx takes.
 */
ptrdiff_t hw_huffman_decode(const uint8_t *in, size_t size, uint8_t *out, bool lenient);

/* Returns the encoded size, or 0 if it would not be under `size`. Writes at most `size` bytes. */
size_t hw_huffman_encode(const uint8_t *in, size_t size, uint8_t *out);

#endif
