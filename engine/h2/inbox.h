/* What has arrived on a stream and waits for the host. */
#ifndef HW_INBOX_H
#define HW_INBOX_H

#include "http/head.h"

typedef struct {
    hw_head *heads, *trailers;
    hw_buffer bytes;
    uint64_t received;   /* DATA payload */
    uint64_t starved_at; /* since when a read has waited for bytes, if `starved` */
    uint64_t full_at;    /* since when a request has its declared length, but no end, if `full` */
    bool starved, full;
    bool trusted; /* that wait is over, and the body counts as ended */
} hw_inbox;

/* Both take the head. The first does not raise it yet. */
void hw_inbox_add_head(h2ws_stream *s, hw_head *head);
void hw_inbox_add_trailers(h2ws_stream *s, hw_head *trailers);

/* Payload, or the end, has come: the body timeout stops. */
void hw_inbox_count(h2ws_stream *s, size_t size);

/* After a frame that does not end the stream; and the timer that this may start. */
void hw_inbox_await_end(h2ws_stream *s);
void hw_inbox_expire(h2ws_stream *s, uint64_t now);

/* False if memory ran out, and then the stream has been reset. */
bool hw_inbox_append(h2ws_stream *s, const void *data, size_t size);

/* Takes the unread bytes out. The caller clears the buffer. */
hw_buffer hw_inbox_take(h2ws_stream *s);

/* For an owner that has seen the final response, and needs it no more. */
void hw_inbox_drop_heads(h2ws_stream *s);

void hw_inbox_drop(h2ws_stream *s);

#endif
