/*
 * The records behind the two handles. Each is made of parts, and a part is written only by the file
 * that its comment names; auto/layers.py checks that. Any file of this layer may read them.
 */
#ifndef HW_CONNECTION_H
#define HW_CONNECTION_H

#include "base/timer.h"
#include "h2/budget.h"
#include "h2/control.h"
#include "h2/ending.h"
#include "h2/event.h"
#include "h2/flow.h"
#include "h2/inbox.h"
#include "h2/options.h"
#include "h2/outbox.h"
#include "h2/receive/receive.h"
#include "h2/scheduler.h"
#include "h2/send.h"
#include "h2/settings.h"
#include "h2/stream.h"
#include "h2/stream_table.h"
#include "h2/websocket.h"
#include "status/limits.h"
#include "status/metrics.h"

/* A part of the engine that holds a connection's streams in the host's place. */
typedef struct {
    void (*handle)(const h2ws_event *event);
    void (*review)(h2ws_conn *c); /* after each batch of events */
    void (*expire)(h2ws_conn *c, uint64_t now);
    void (*freed)(h2ws_conn *c);
} hw_owner;

struct h2ws_conn {
    hw_env env;      /* constant */
    bool server;     /* connection.c */
    bool freed;      /* connection.c */
    hw_owner *owner; /* connection.c */

    /* These know nothing of a connection, and their own functions are all that change them. */
    hw_log log;
    hw_timer timer;
    hw_trace trace;
    hw_control control;
    hw_stream_table table;

    hw_conn_options options;  /* options.c */
    hw_settings settings;     /* settings.c */
    hw_streams streams;       /* stream.c */
    hw_conn_events events;    /* event.c */
    hw_reader reader;         /* receive/frames.c */
    hw_block block;           /* receive/block.c */
    hw_conn_flow flow;        /* flow.c */
    hw_budgets budgets;       /* budget.c */
    size_t buffered;          /* outbox.c */
    hw_scheduler scheduler;   /* scheduler.c */
    hw_sender sender;         /* send.c */
    size_t batch;             /* driver.c */
    hw_websockets websockets; /* websocket.c */
    hw_ending ending;         /* ending.c */
};

struct h2ws_stream {
    h2ws_conn *conn;         /* stream.c */
    uint32_t id;             /* stream.c */
    hw_stream_state state;   /* stream.c */
    hw_stream_entry entry;   /* the table's */
    hw_ws_phase websocket;   /* websocket.c */
    hw_life life;            /* stream.c */
    void *user;              /* connection.c */
    hw_timeouts timeouts;    /* options.c */
    hw_stream_events events; /* event.c */
    hw_peer_head head;       /* receive/head.c */
    hw_inbox in;             /* inbox.c */
    hw_stream_flow flow;     /* flow.c */
    hw_outbox out;           /* outbox.c */
    hw_turn turn;            /* scheduler.c */
    hw_websocket *ws;        /* websocket.c */
};

/* Ends a public call: acts on a failed allocation, and frees the streams that are dead. */
void hw_end_call(h2ws_conn *c);

/* Gives a new connection to an owner, whose streams are those of different users. */
void hw_conn_share(h2ws_conn *c, hw_owner *owner);

/* NULL for a stream that is idle or closed. */
static inline h2ws_stream *
hw_stream_find(const h2ws_conn *c, uint32_t id)
{
    hw_stream_entry *entry = hw_table_find(&c->table, id);
    return entry ? HW_OWNER(entry, h2ws_stream, entry) : NULL;
}

/* Among thousands of WebSockets, the one that a message is for is in no cache. */
static inline void
hw_stream_prefetch(const h2ws_stream *s)
{
    if (s->websocket) {
        hw_prefetch(s, sizeof *s + hw_websocket_size);
    }
}

/* Visits each stream that is not closed. The body may close the one that it is given. */
#define HW_EACH_STREAM(c, s)                                                                       \
    for (hw_link *link_ = (c)->streams.open.next, *next_ = link_->next;                            \
         link_ != &(c)->streams.open && ((s) = HW_OWNER(link_, h2ws_stream, life.member));         \
         link_ = next_, next_ = link_->next)

static inline uint32_t
hw_option(const h2ws_conn *c, h2ws_option option)
{
    HW_ASSERT((size_t)option < HW_CONN_OPTIONS);
    return c->options.values[option];
}

static inline bool
hw_conn_may_open(const h2ws_conn *c)
{
    const hw_ending *e = &c->ending;
    return e->stage == HW_RUNNING && !e->peer_going && !e->dead && !e->write_closed;
}

/* Nobody reads the stream any more. */
static inline bool
hw_stream_is_released(const h2ws_stream *s)
{
    return s->life.handle >= HW_OWED;
}

/* A request with a length of 0, which the host is not shown before its END_STREAM. */
static inline bool
hw_stream_is_withheld(const h2ws_stream *s)
{
    return s->life.handle == HW_UNSEEN && !s->events.raised;
}

static inline bool
hw_stream_may_write(const h2ws_stream *s)
{
    return s->state != HW_CLOSED && s->out.stage <= HW_OUT_BODY && !s->conn->ending.write_closed;
}

static inline bool
hw_stream_may_receive(const h2ws_stream *s)
{
    return s->state == HW_OPEN || s->state == HW_HALF_CLOSED_LOCAL;
}

static inline uint64_t
hw_unsent(const h2ws_stream *s)
{
    return hw_buffer_size(&s->out.bytes) + s->out.offered;
}

#endif
