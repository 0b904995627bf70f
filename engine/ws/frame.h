/* WebSocket frames (RFC 6455 section 5): a checker for bytes that stream by, and a writer. */
#ifndef HW_WS_FRAME_H
#define HW_WS_FRAME_H

#include "base/buffer.h"

enum {
    HW_WS_CONTINUATION = 0,
    HW_WS_HEADER = 14, /* at most */
    HW_WS_CONTROL_PAYLOAD = 125,
    HW_WS_CONTROL = 6 + HW_WS_CONTROL_PAYLOAD
};

/* RFC 6455 7.4.1. */
enum {
    HW_WS_GOING_AWAY = 1001,
    HW_WS_PROTOCOL_ERROR = 1002,
    HW_WS_NO_CODE = 1005,
    HW_WS_BAD_TEXT = 1007,
    HW_WS_POLICY = 1008,
    HW_WS_TOO_BIG = 1009,
    HW_WS_RESTART = 1012
};

/* Follows one direction. Zero it, then set `masked`, `extensions` and `lenient`. */
typedef struct {
    uint64_t left;     /* of the current data frame's payload */
    uint64_t message;  /* the current message's size, as far as headers have declared it */
    const char *fault; /* sticks; words that follow "sent" */
    uint8_t held_size;
    uint8_t held[HW_WS_HEADER + HW_WS_CONTROL_PAYLOAD]; /* a header, or a whole control frame */
    bool masked, extensions;
    bool lenient;    /* any mask bit, reserved bit, length form and close code will do */
    bool fragmented; /* the last data frame was not final */
} hw_ws_scanner;

typedef enum {
    HW_WS_NOTHING, /* more input is needed, or there is a fault */
    HW_WS_DATA_HEADER,
    HW_WS_DATA_PAYLOAD,
    HW_WS_CONTROL_FRAME
} hw_ws_kind;

/* Checked bytes, as they were on the wire. Valid until the scanner or the input changes. */
typedef struct {
    hw_ws_kind kind;
    const uint8_t *data;
    size_t size;
    const uint8_t *mask; /* of a header or a control frame; NULL without one */
    uint8_t opcode;      /* likewise */
    bool ends_message;
} hw_ws_piece;

/* Takes input up to the end of one piece, and returns how much. After a fault it takes it all. */
size_t hw_ws_scan(hw_ws_scanner *s, const uint8_t *data, size_t size, hw_ws_piece *piece);

/* For a header that is whole and has been checked: its opcode, and the size of its frame. */
unsigned hw_ws_measure(const uint8_t *header, uint64_t *frame_size);

/* Unmasks a control frame's payload, and returns its size. */
size_t hw_ws_control_payload(const hw_ws_piece *piece, uint8_t payload[HW_WS_CONTROL_PAYLOAD]);

/* The code in a Close frame, or HW_WS_NO_CODE. */
unsigned hw_ws_close_code(const hw_ws_piece *piece);
bool hw_ws_is_close_code(unsigned code);

/* Copies `size` bytes, which start `offset` bytes into a payload. `mask` may be NULL. */
void hw_ws_mask(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *mask, size_t offset);

/*
 * Writes a whole frame and returns its size, which is at most HW_WS_HEADER over the payload's. It
 * is masked with random bytes from `masker`, unless that is NULL.
 */
size_t hw_ws_write(uint8_t *to, unsigned opcode, bool final, const hw_env *masker,
                   const void *payload, size_t size);

#endif
