/* What the host has given a stream to send, until it is framed. */
#ifndef HW_OUTBOX_H
#define HW_OUTBOX_H

#include "http/head.h"

typedef enum {
    HW_OUT_HEAD, /* the request, or the final response, has yet to come */
    HW_OUT_BODY,
    HW_OUT_ENDS, /* END_STREAM follows what is queued */
    HW_OUT_FAILS /* RST_STREAM does */
} hw_out_stage;

typedef struct {
    hw_head *heads, *trailers;
    hw_buffer bytes;
    uint64_t offered; /* bytes that follow those, and that the host keeps */
    int64_t length;   /* from HW_OUT_BODY on: the declared bytes not yet written, or -1 */
    uint64_t framed, head_bytes;
    uint32_t error;   /* with HW_OUT_FAILS */
    uint32_t surplus; /* the bytes of later calls that were dropped behind the declared length */
    hw_out_stage stage;
    uint8_t flags;   /* of the head */
    bool bodiless;   /* bytes are dropped */
    bool overrun;    /* the host has written past the declared length */
    bool paused;     /* the offered bytes are not at hand */
    bool wants_room; /* a write fell short */
} hw_outbox;

/* Both take the head: a promise or a 1xx, and a request or a final response. */
void hw_outbox_add_head(h2ws_stream *s, hw_head *head);
void hw_outbox_begin(h2ws_stream *s, hw_head *head, unsigned flags, bool bodiless);

/* How much a write may queue now. */
size_t hw_outbox_room(const h2ws_stream *s);

/* Whether WRITABLE is to follow when there is room; and raising it now, if so. */
void hw_outbox_want_room(h2ws_stream *s, bool wanted);
void hw_outbox_wake_writer(h2ws_stream *s);

/* As for a buffer. The first is NULL if memory ran out, and then the stream has been reset. */
uint8_t *hw_outbox_reserve(h2ws_stream *s, size_t size);
void hw_outbox_commit(h2ws_stream *s, size_t size);

/* As h2ws_stream_end() and h2ws_stream_fail() for an ordinary body. */
int hw_outbox_end(h2ws_stream *s, const h2ws_field *trailers, size_t count);
void hw_outbox_fail(h2ws_stream *s, uint32_t error);

/* The next head, or else the trailers, and body bytes have been framed. */
void hw_outbox_framed_head(h2ws_stream *s, size_t block_size);
void hw_outbox_framed(h2ws_stream *s, size_t size);

void hw_outbox_drop(h2ws_stream *s);

#endif
