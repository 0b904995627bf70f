#include "h2/stream.h"

#include "h2/control.h"
#include "h2/event.h"
#include "h2/log.h"
#include "h2/scheduler.h"
#include "h2/stream_table.h"

typedef enum { BEGIN, PROMISE, SEND_HEAD, SEND_END, RECEIVE_END, ABANDON } transition;

/* RFC 9113 figure 2. Nothing else assigns `state`. Returns whether this step closed the stream. */
static bool
advance(h2ws_stream *s, transition t)
{
    hw_stream_state next = s->state;

    switch (s->state) {
    case HW_IDLE:
        next = t == PROMISE ? HW_RESERVED : HW_OPEN;
        break;
    case HW_RESERVED:
        next = HW_HALF_CLOSED_REMOTE;
        break;
    case HW_OPEN:
        next = t == SEND_END      ? HW_HALF_CLOSED_LOCAL
               : t == RECEIVE_END ? HW_HALF_CLOSED_REMOTE
                                  : HW_OPEN;
        break;
    case HW_HALF_CLOSED_LOCAL:
        next = t == RECEIVE_END ? HW_CLOSED : next;
        break;
    case HW_HALF_CLOSED_REMOTE:
        next = t == SEND_END ? HW_CLOSED : next;
        break;
    case HW_CLOSED:
        return false;
    }
    s->state = t == ABANDON ? HW_CLOSED : next;
    return s->state == HW_CLOSED;
}

/* RFC 9113 6.9.3: until it acknowledges a smaller window, the peer may use the default. */
int32_t
hw_first_window(const h2ws_conn *c)
{
    int32_t window = (int32_t)c->options[H2WS_OPT_WINDOW];
    return c->settings_acked || window > HW_DEFAULT_WINDOW ? window : HW_DEFAULT_WINDOW;
}

h2ws_stream *
hw_stream_new(h2ws_conn *c, bool local, bool websocket)
{
    h2ws_stream *s = hw_allocate(&c->env, sizeof *s + (websocket ? sizeof(hw_ws) : 0));
    if (!s) {
        return NULL;
    }

    /* Streams that state no priority share the connection evenly. */
    *s = (h2ws_stream){.conn = c,
                       .local = local,
                       .held = local,
                       .length_in = -1,
                       .length_out = -1,
                       .priority = {HW_DEFAULT_URGENCY, true}};
    if (websocket) {
        s->ws = memset(s + 1, 0, sizeof(hw_ws));
    }
    memcpy(s->options, c->stream_options, sizeof s->options);
    hw_list_init(&s->member);
    hw_list_init(&s->eventful);
    hw_list_init(&s->creditor);
    hw_list_init(&s->ready);
    hw_list_put(&c->streams, &s->member);
    c->handles += local;
    hw_count(&c->env, HW_STREAMS_OPEN, 1);
    hw_count(&c->env, HW_STREAMS_TOTAL, 1);
    return s;
}

static uint32_t *
concurrency(const h2ws_stream *s)
{
    return s->local ? &s->conn->local_streams : &s->conn->peer_streams;
}

void
hw_stream_open(h2ws_stream *s, uint32_t id)
{
    h2ws_conn *c = s->conn;

    advance(s, s->parent_id ? PROMISE : BEGIN);
    s->id = id;
    s->send_window = (int32_t)c->peer_window;
    s->receive_window = s->window_size = hw_first_window(c);
    s->counted = true;
    ++*concurrency(s);
    hw_table_insert(s);
}

void
hw_stream_becomes_tunnel(h2ws_stream *s)
{
    s->tunnel = true;
    s->conn->tunnels++;
    hw_count(&s->conn->env, HW_WEBSOCKETS_OPEN, 1);
    hw_count(&s->conn->env, HW_WEBSOCKETS_TOTAL, 1);
}

static void
stop_counting(h2ws_stream *s)
{
    *concurrency(s) -= s->counted;
    s->counted = false;
    if (s->tunnel) {
        s->tunnel = false;
        s->conn->tunnels--;
        hw_count(&s->conn->env, HW_WEBSOCKETS_OPEN, -1);
    }
}

static void
drop_output(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;

    c->buffered -= hw_buffer_size(&s->out);
    hw_buffer_clear(&c->env, &s->out);
    hw_heads_free(&c->env, &s->heads_out);
    hw_heads_free(&c->env, &s->trailers_out);
    s->offered = 0;
    hw_unlink(&s->ready);
    hw_unlink(&s->creditor);
    if (c->gap_stream == s) {
        c->gap_stream = NULL;
    }
}

static void
on_closed(h2ws_stream *s, h2ws_cause cause, uint32_t error)
{
    h2ws_conn *c = s->conn;

    s->cause = hw_true_cause(s, cause);
    s->error = error;
    drop_output(s);
    stop_counting(s);
    if (s->id) {
        hw_table_remove(s);
    }
    hw_unlink(&s->member);
    if (hw_list_empty(&c->streams) && c->options[H2WS_OPT_IDLE_TIMEOUT]) {
        c->idle_at = hw_now(c);
        hw_arm(c, c->idle_at + c->options[H2WS_OPT_IDLE_TIMEOUT]);
    }
    hw_count(&c->env, HW_STREAMS_OPEN, -1);
    hw_count(&c->env, HW_CLOSED_BY_CAUSE + s->cause, 1);

    /* A request that the host has not pulled is withdrawn, unless only its answer is impossible. */
    bool deliverable = c->write_closed && !c->dead_input && cause == H2WS_CAUSE_CONNECTION_LOST;
    if (!s->held && !s->owed && (!s->events || !deliverable)) {
        hw_stream_let_go(s);
        return;
    }
    s->events &= ~(1u << H2WS_EVENT_WRITABLE);
    if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    hw_raise(s, H2WS_EVENT_CLOSED);
}

void
hw_stream_close(h2ws_stream *s, h2ws_cause cause, uint32_t error)
{
    if (advance(s, ABANDON)) {
        on_closed(s, cause, error);
    }
}

void
hw_stream_reset(h2ws_stream *s, h2ws_cause cause, uint32_t error)
{
    if (s->state != HW_CLOSED && s->state != HW_IDLE) {
        hw_control_reset(s->conn, s->id, error);
    }
    hw_stream_close(s, cause, error);
}

int
hw_stream_out_of_memory(h2ws_stream *s)
{
    hw_log_error(s->conn, s->id, "out of memory");
    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    return H2WS_NO_MEMORY;
}

static void
complete(h2ws_stream *s)
{
    hw_past_record(s->conn, s->id, HW_PAST_PEER_ENDED);
    on_closed(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);
}

/* RFC 9113 8.1: the rest of a request that nobody reads is not worth its upload. */
static void
stop_unread_upload(h2ws_stream *s)
{
    if (s->state == HW_HALF_CLOSED_LOCAL && s->released && !hw_ws_is(s, HW_WS_OPEN)) {
        hw_stream_reset(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);
    }
}

void
hw_stream_sent_head(h2ws_stream *s)
{
    advance(s, SEND_HEAD);
    s->head_sent = true;
}

void
hw_stream_sent_end(h2ws_stream *s)
{
    hw_unlink(&s->ready);
    s->backlogged = false;
    if (advance(s, SEND_END)) {
        complete(s);
        return;
    }
    /* Firefox never ends its side of a WebSocket, yet counts the stream as gone. */
    if (s->tunnel && s->conn->server) {
        stop_counting(s);
    }
    stop_unread_upload(s);
}

void
hw_stream_received_end(h2ws_stream *s)
{
    s->peer_ended = true;
    hw_unlink(&s->creditor);
    if (advance(s, RECEIVE_END)) {
        complete(s);
    } else if (s->conn->write_closed) {
        hw_stream_close(s, H2WS_CAUSE_CONNECTION_LOST, H2WS_NO_ERROR);
    }
}

static void
drop_heads(h2ws_stream *s)
{
    hw_heads_free(&s->conn->env, &s->heads_in);
    hw_heads_free(&s->conn->env, &s->trailers_in);
    s->unseen = NULL;
}

void
hw_stream_let_go(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;

    c->handles -= s->held;
    c->handlers -= s->held && !s->local;
    s->held = false;
    s->released = true;
    hw_events_drop(s);
    hw_buffer_clear(&c->env, &s->in);
    drop_heads(s);
    if (s->state == HW_CLOSED) {
        hw_list_put(&c->dead, &s->member);
    }
}

void
hw_stream_orphan(h2ws_stream *s)
{
    hw_stream_let_go(s);
    stop_unread_upload(s);
}

void
hw_streams_collect(h2ws_conn *c)
{
    while (!hw_list_empty(&c->dead)) {
        h2ws_stream *s = HW_STREAM_OF(c->dead.next, member);

        hw_unlink(&s->member);
        c->window_growth -= (uint32_t)s->window_growth;
        drop_heads(s);
        if (s->ws) {
            hw_buffer_clear(&c->env, &s->ws->message);
            hw_release(&c->env, s->ws->endpoint, s->ws->endpoint_size);
        }
        hw_release(&c->env, s, sizeof *s + (s->ws ? sizeof(hw_ws) : 0));
    }
}
