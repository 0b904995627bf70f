/* Numbers in network byte order, of 0 to 8 bytes. */
#ifndef CODEC_NUMBERS_H
#define CODEC_NUMBERS_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t
big_endian(const uint8_t *data, size_t size)
{
    uint64_t value = 0;

    for (size_t i = 0; i < size; i++) {
        value = value << 8 | data[i];
    }
    return value;
}

static inline void
put_big_endian(uint8_t *to, uint64_t value, size_t size)
{
    for (; size > 0; value >>= 8) {
        to[--size] = (uint8_t)value;
    }
}

#endif
