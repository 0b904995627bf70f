/* WebSocket frames (RFC 6455 section 5), read and written without the engine's code. */
#ifndef WS_WIRE_H
#define WS_WIRE_H

#include "support.h"

enum { WS_FIN = 0x80, WS_RESERVED = 0x70, WS_CONTINUATION = 0, WS_MAX_CONTROL = 125 };

typedef enum {
    WS_NOTHING, /* the bytes end at a boundary, or a Close has passed */
    WS_WHOLE,
    WS_CUT,    /* the bytes end inside this frame */
    WS_BROKEN, /* it breaks a framing rule */
    WS_TOO_BIG
} ws_verdict;

/* A place in a sequence of frames. Set the first four members, and zero the others. */
typedef struct {
    const bytes *from;
    bool masked;
    bool lenient;         /* any mask bit, reserved bit, length form and close code will do */
    uint64_t max_message; /* 0 for no limit */
    size_t offset;
    uint64_t message_size;
    bool fragmented, closed;
} ws_cursor;

typedef struct {
    const uint8_t *start;
    size_t header, size; /* `size` counts the header, and only bytes that are there */
    uint8_t opcode;
    bool fin, masked;
} ws_span;

/* Describes the next frame, and moves past it if it is whole. */
ws_verdict ws_next(ws_cursor *at, ws_span *span);

/* Moves past every whole frame, and says what comes then. */
ws_verdict ws_skip(ws_cursor *at);

/* Appends a whole frame's payload, unmasked. */
void ws_payload(const ws_span *span, bytes *to);

/* The code of a whole Close frame; 1005 if it has none. */
unsigned ws_close_code(const ws_span *span);

void ws_write(bytes *to, uint8_t first_byte, bool masked, const uint8_t *data, size_t size);

#endif
