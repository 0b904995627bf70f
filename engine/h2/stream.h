/*
 * A stream's life. These functions are the only ways to change its state. None of them frees a
 * stream or touches another one: the dead are collected by hw_streams_collect().
 */
#ifndef HW_STREAM_H
#define HW_STREAM_H

#include "h2/connection.h"

/* An idle stream, or NULL without memory. The host holds one that is `local` from the start. */
h2ws_stream *hw_stream_new(h2ws_conn *c, bool local, bool websocket);

/* Its HEADERS or PUSH_PROMISE has come, or is being framed. */
void hw_stream_open(h2ws_stream *s, uint32_t id);
void hw_stream_sent_head(h2ws_stream *s);
void hw_stream_sent_end(h2ws_stream *s);
void hw_stream_received_end(h2ws_stream *s);
void hw_stream_becomes_tunnel(h2ws_stream *s);

/* Closes it without a frame, or with RST_STREAM. Both do nothing to a closed stream. */
void hw_stream_close(h2ws_stream *s, h2ws_cause cause, uint32_t error);
void hw_stream_reset(h2ws_stream *s, h2ws_cause cause, uint32_t error);

/* Logs, resets, and returns H2WS_NO_MEMORY. */
int hw_stream_out_of_memory(h2ws_stream *s);

/* Nobody holds the stream from now on; it goes once it has closed and owes no event. */
void hw_stream_let_go(h2ws_stream *s);

/* The same for a stream that may have its response out, and an upload still coming. */
void hw_stream_orphan(h2ws_stream *s);

void hw_streams_collect(h2ws_conn *c);

/* The flow-control window that the peer believes a new stream has. */
int32_t hw_first_window(const h2ws_conn *c);

/* A timeout that the host noted outweighs the way in which the host then ended the stream. */
static inline h2ws_cause
hw_true_cause(const h2ws_stream *s, h2ws_cause cause)
{
    bool by_host = cause == H2WS_CAUSE_COMPLETE || cause == H2WS_CAUSE_HOST_RESET;
    return s->timed_out && by_host ? H2WS_CAUSE_TIMEOUT : cause;
}

/* A request with a length of 0, which the host is not shown before its END_STREAM. */
static inline bool
hw_stream_is_withheld(const h2ws_stream *s)
{
    return !s->held && !s->released && !s->events;
}

static inline bool
hw_stream_may_write(const h2ws_stream *s)
{
    return s->state != HW_CLOSED && !s->ended && !s->conn->write_closed;
}

static inline bool
hw_stream_may_receive(const h2ws_stream *s)
{
    return s->state == HW_OPEN || s->state == HW_HALF_CLOSED_LOCAL;
}

#endif
