/* The end of a WebSocket: it joins frames into messages, and checks what its program sends. */
#ifndef HW_ENDPOINT_H
#define HW_ENDPOINT_H

#include "base/utf8.h"
#include "ws/frame.h"

typedef struct {
    hw_ws_scanner scanner; /* a second pass, over frames that the relay has checked */
    hw_buffer message;     /* as it is put together */
    size_t offset;         /* into the current frame's payload */
    uint8_t mask[4], control[HW_WS_CONTROL_PAYLOAD];
    hw_utf8 text_in, text_out;
    uint8_t opcode_in, opcode_out; /* of the messages under way, or 0 */
    unsigned unread_pongs;
    int ending; /* H2WS_END after the peer's Close, H2WS_CLOSED after any other end, or 0 */
} hw_endpoint;

/* NULL without memory. */
hw_endpoint *hw_endpoint_new(const hw_env *env, bool peer_masks);
void hw_endpoint_free(const hw_env *env, hw_endpoint *e);

/* Whether such a frame may come next, whatever its bytes. */
bool hw_endpoint_may_send(const hw_endpoint *e, h2ws_opcode opcode, size_t size, bool last);

/* Accounts for that frame and returns its opcode on the wire; or -1 for text that is not UTF-8. */
int hw_endpoint_send(hw_endpoint *e, h2ws_opcode opcode, const void *data, size_t size, bool last);

/* Writes the payload of a Close and returns its size; or 0 for a bad code or reason. */
size_t hw_close_payload(uint8_t payload[HW_WS_CONTROL_PAYLOAD], unsigned code, const char *reason);

/* What a read asks of the transport. */
typedef struct {
    size_t used;         /* bytes of the input */
    unsigned answer;     /* the opcode of a frame to send, or 0, */
    size_t answer_size;  /* with so much of `control` */
    unsigned close_code; /* with H2WS_CLOSED: what to close with, */
    const char *fault;   /* and why, as words that follow "sent" */
} hw_reading;

/* Frees the message that the last read gave. */
void hw_endpoint_drop_message(const hw_env *env, hw_endpoint *e);

/*
 * Takes one piece of the input. Returns H2WS_OK with a message, H2WS_AGAIN to go on, H2WS_CLOSED
 * (RFC 6455 7.1.7) or H2WS_NO_MEMORY. `has_room` says whether the peer takes our output.
 */
int hw_endpoint_read(const hw_env *env, hw_endpoint *e, const uint8_t *data, size_t size,
                     bool has_room, h2ws_message *message, hw_reading *reading);

/* Nothing more is read. */
void hw_endpoint_stop(hw_endpoint *e);

#endif
