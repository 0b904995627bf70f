/*
 * HTTP/2 frames (RFC 9113 4.1) for the unit tests and the benchmarks. It shares no code with the
 * engine and checks no rule, so that a test can write and see a malformed frame.
 */
#ifndef CODEC_H2_FRAME_H
#define CODEC_H2_FRAME_H

#include <string.h>

#include "numbers.h"

#define FRAME_HEAD 9

typedef struct {
    uint8_t type, flags;
    uint32_t id; /* with the reserved bit */
    const uint8_t *payload;
    size_t size; /* of the payload */
} h2_frame;

/* `to` needs room for FRAME_HEAD bytes and the payload. Returns how many bytes it wrote. */
static inline size_t
h2_frame_write(uint8_t *to, h2_frame frame)
{
    put_big_endian(to, frame.size, 3);
    to[3] = frame.type;
    to[4] = frame.flags;
    put_big_endian(to + 5, frame.id, 4);
    if (frame.size > 0) {
        memcpy(to + FRAME_HEAD, frame.payload, frame.size);
    }
    return FRAME_HEAD + frame.size;
}

/* Returns the size of the frame that `data` starts with, or 0 if it is not whole. */
static inline size_t
h2_frame_read(h2_frame *frame, const uint8_t *data, size_t size)
{
    if (size < FRAME_HEAD) {
        return 0;
    }
    *frame = (h2_frame){.type = data[3],
                        .flags = data[4],
                        .id = (uint32_t)big_endian(data + 5, 4),
                        .payload = data + FRAME_HEAD,
                        .size = (size_t)big_endian(data, 3)};
    return frame->size <= size - FRAME_HEAD ? FRAME_HEAD + frame->size : 0;
}

#endif
