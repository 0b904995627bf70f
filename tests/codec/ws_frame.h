/*
 * WebSocket frames (RFC 6455 5.2) for the unit tests and the benchmarks. It shares no code with the
 * engine and checks only the form of the length, so that a test can write and see a bad frame.
 */
#ifndef CODEC_WS_FRAME_H
#define CODEC_WS_FRAME_H

#include <stdbool.h>
#include <string.h>

#include "numbers.h"

enum { WS_RSV1 = 0x40, WS_RSV2 = 0x20, WS_RSV3 = 0x10, WS_RSV_ALL = 0x70 };
enum { WS_KEY_SIZE = 4, WS_MAX_HEAD = 14 };

typedef struct {
    uint8_t opcode, reserved;
    bool fin;
    const uint8_t *key;     /* NULL if the frame is not masked */
    const uint8_t *payload; /* never masked */
    size_t size;            /* of the payload */
} ws_frame;

static inline size_t
ws_extended_length_size(uint64_t length)
{
    return length < 126 ? 0 : length < 65536 ? 2 : 8;
}

/* Masks or unmasks. */
static inline void
ws_copy_payload(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *key)
{
    if (!key) {
        memcpy(to, from, size);
        return;
    }
    for (size_t i = 0; i < size; i++) {
        to[i] = from[i] ^ key[i % WS_KEY_SIZE];
    }
}

/* `to` needs room for WS_MAX_HEAD bytes and the payload. Returns how many bytes it wrote. */
static inline size_t
ws_frame_write(uint8_t *to, ws_frame frame)
{
    size_t extra = ws_extended_length_size(frame.size), head = 2 + extra;

    to[0] = (frame.fin ? 0x80 : 0) | frame.reserved | frame.opcode;
    to[1] = (frame.key ? 0x80 : 0) | (extra == 0 ? frame.size : extra == 2 ? 126 : 127);
    put_big_endian(to + 2, frame.size, extra);
    if (frame.key) {
        memcpy(to + head, frame.key, WS_KEY_SIZE);
        head += WS_KEY_SIZE;
    }
    ws_copy_payload(to + head, frame.payload, frame.size, frame.key);
    return head + frame.size;
}

/*
 * Returns the size of the frame that `data` starts with, or 0 if it is not whole or its length is
 * not in the shortest form. The payload is unmasked into `payload`, which needs `size` bytes.
 */
static inline size_t
ws_frame_read(ws_frame *frame, uint8_t *payload, const uint8_t *data, size_t size)
{
    if (size < 2) {
        return 0;
    }
    bool masked = data[1] & 0x80;
    uint64_t length = data[1] & 0x7f;
    size_t extra = length == 127 ? 8 : length == 126 ? 2 : 0;
    size_t head = 2 + extra + (masked ? WS_KEY_SIZE : 0);

    if (size < head) {
        return 0;
    }
    length = extra ? big_endian(data + 2, extra) : length;
    if (length > size - head || extra != ws_extended_length_size(length)) {
        return 0;
    }
    *frame = (ws_frame){.opcode = data[0] & 15,
                        .reserved = data[0] & WS_RSV_ALL,
                        .fin = data[0] & 0x80,
                        .key = masked ? data + 2 + extra : NULL,
                        .payload = payload,
                        .size = (size_t)length};
    ws_copy_payload(payload, data + head, frame->size, frame->key);
    return head + frame->size;
}

#endif
