/*
 * A stream's life. These functions are the only ways to change its state. None of them frees a
 * stream or touches another one: the dead are collected by hw_streams_collect().
 */
#ifndef HW_STREAM_H
#define HW_STREAM_H

#include "base/list.h"
#include "base/log.h"

/* RFC 9113 5.1. Only a stream that we open is ever idle: it waits for its first frame. */
typedef enum {
    HW_IDLE,
    HW_RESERVED,
    HW_OPEN,
    HW_HALF_CLOSED_LOCAL,
    HW_HALF_CLOSED_REMOTE,
    HW_CLOSED
} hw_stream_state;

/* Who has the handle. It only moves down this list; docs/architecture.md has the diagram. */
typedef enum {
    HW_UNSEEN,  /* a request that the host has not pulled */
    HW_HELD,    /* the host's */
    HW_OWED,    /* released with offered bytes, so the host awaits CLOSED */
    HW_RELEASED /* nobody's: the stream is freed once it has closed */
} hw_handle;

typedef struct {
    hw_link member; /* of `open` or `dead` below */
    uint32_t size;  /* of the allocation */
    uint32_t parent_id, error;
    h2ws_cause cause;
    hw_handle handle;
    bool local;      /* we opened it */
    bool counted;    /* against the concurrency limit */
    bool head_sent;  /* the request, or the final response, has been framed */
    bool peer_ended; /* its whole message has come; this outlasts the state */
    bool timed_out;  /* by a timer of the host, which went on to answer */
} hw_life;

typedef struct {
    hw_link open, dead;
    uint32_t by_peer, by_us; /* those that count against each side's concurrency limit */
    uint32_t handles;        /* that the host holds, */
    uint32_t handlers;       /* and of those the peer's requests */
    uint64_t idle_at;        /* when the last one closed */
} hw_streams;

void hw_streams_init(h2ws_conn *c);
void hw_streams_collect(h2ws_conn *c);

/* An idle stream, or NULL without memory. The host holds one that is `local` from the start. */
h2ws_stream *hw_stream_new(h2ws_conn *c, bool local, bool websocket);

/* Makes an idle stream a push, which has its whole request already. */
void hw_stream_promise(h2ws_stream *s, uint32_t parent_id);

/* Its HEADERS or PUSH_PROMISE has come, or is being framed. */
void hw_stream_open(h2ws_stream *s, uint32_t id);
void hw_stream_sent_head(h2ws_stream *s);
void hw_stream_sent_end(h2ws_stream *s);
void hw_stream_received_end(h2ws_stream *s);

/* Frees its place under the concurrency limit before it has closed. */
void hw_stream_uncount(h2ws_stream *s);

/* Closes it without a frame, or with RST_STREAM. Both do nothing to a closed stream. */
void hw_stream_close(h2ws_stream *s, h2ws_cause cause, uint32_t error);
void hw_stream_reset(h2ws_stream *s, h2ws_cause cause, uint32_t error);

/* A stream error (RFC 9113 5.4.2), logged as by hw_log_peer(). It is charged to the budgets. */
HW_PRINTF(3) void hw_stream_error(h2ws_stream *s, uint32_t error, const char *format, ...);

/* Logs, resets, and returns H2WS_NO_MEMORY. */
int hw_stream_out_of_memory(h2ws_stream *s);

/* Gives a request's handle to the host. */
void hw_stream_hand_over(h2ws_stream *s);

/* Nobody reads the stream from now on. It goes once it has closed, and no event is `owed`. */
void hw_stream_give_up(h2ws_stream *s, bool owed);

/* A timeout that the host noted, or a finished closing handshake, outweighs how the stream ends. */
void hw_stream_mark_timed_out(h2ws_stream *s);
h2ws_cause hw_true_cause(const h2ws_stream *s, h2ws_cause cause);

#endif
