#include "h2/connection.h"

typedef enum { BEGIN, PROMISE, SEND_HEAD, SEND_END, RECEIVE_END, TRANSITIONS } transition;

/* RFC 9113 figure 2. No step leads to HW_IDLE, so a 0 marks those that cannot happen. */
static const uint8_t next_state[][TRANSITIONS] = {
    [HW_IDLE] = {[BEGIN] = HW_OPEN, [PROMISE] = HW_RESERVED},
    [HW_RESERVED] = {[SEND_HEAD] = HW_HALF_CLOSED_REMOTE},
    [HW_OPEN] = {[SEND_HEAD] = HW_OPEN,
                 [SEND_END] = HW_HALF_CLOSED_LOCAL,
                 [RECEIVE_END] = HW_HALF_CLOSED_REMOTE},
    [HW_HALF_CLOSED_LOCAL] = {[RECEIVE_END] = HW_CLOSED},
    [HW_HALF_CLOSED_REMOTE] = {[SEND_HEAD] = HW_HALF_CLOSED_REMOTE, [SEND_END] = HW_CLOSED},
    [HW_CLOSED] = {0}};

void
hw_streams_init(h2ws_conn *c)
{
    hw_list_init(&c->streams.open);
    hw_list_init(&c->streams.dead);
    c->streams.idle_at = hw_now(&c->env);
}

h2ws_stream *
hw_stream_new(h2ws_conn *c, bool local, bool websocket)
{
    size_t size = sizeof(h2ws_stream) + (websocket ? hw_websocket_size : 0);
    h2ws_stream *s = hw_allocate(&c->env, size);
    if (!s) {
        return NULL;
    }

    *s = (h2ws_stream){.conn = c, .life = {.size = (uint32_t)size, .local = local}};
    hw_list_init(&s->life.member);
    hw_list_put(&c->streams.open, &s->life.member);
    hw_options_start(s);
    hw_events_start(s);
    hw_flow_start(s);
    hw_scheduler_start(s);
    if (websocket) {
        hw_websocket_start(s, s + 1);
    }
    if (local) {
        hw_stream_hand_over(s);
    }
    hw_count(&c->env, HW_STREAMS_OPEN, 1);
    hw_count(&c->env, HW_STREAMS_TOTAL, 1);
    return s;
}

static uint32_t *
concurrency(const h2ws_stream *s)
{
    return s->life.local ? &s->conn->streams.by_us : &s->conn->streams.by_peer;
}

void
hw_stream_uncount(h2ws_stream *s)
{
    *concurrency(s) -= s->life.counted;
    s->life.counted = false;
}

void
hw_stream_mark_timed_out(h2ws_stream *s)
{
    s->life.timed_out = true;
}

h2ws_cause
hw_true_cause(const h2ws_stream *s, h2ws_cause cause)
{
    bool by_host = cause == H2WS_CAUSE_COMPLETE || cause == H2WS_CAUSE_HOST_RESET;

    if (s->websocket && hw_websocket_is_complete(s)) {
        return H2WS_CAUSE_COMPLETE;
    }
    return s->life.timed_out && by_host ? H2WS_CAUSE_TIMEOUT : cause;
}

/* A request that the host has not pulled is withdrawn, unless only its answer is impossible. */
static bool
host_hears_of_close(const h2ws_stream *s, h2ws_cause cause)
{
    const hw_ending *e = &s->conn->ending;
    bool deliverable = e->write_closed && !e->dead && cause == H2WS_CAUSE_CONNECTION_LOST;

    return s->life.handle == HW_UNSEEN ? s->events.raised && deliverable
                                       : s->life.handle != HW_RELEASED;
}

void
hw_stream_close(h2ws_stream *s, h2ws_cause cause, uint32_t error)
{
    h2ws_conn *c = s->conn;

    if (s->state == HW_CLOSED) {
        return;
    }
    HW_ASSERT(cause != H2WS_CAUSE_NONE);
    s->state = HW_CLOSED;
    s->life.cause = hw_true_cause(s, cause);
    s->life.error = error;
    hw_outbox_drop(s);
    hw_scheduler_remove(s);
    hw_flow_stop(s);
    hw_sender_forget(s);
    hw_stream_uncount(s);
    if (s->id) {
        hw_table_remove(&c->env, &c->table, &s->entry);
    }
    hw_unlink(&s->life.member);
    if (hw_list_empty(&c->streams.open) && hw_option(c, H2WS_OPT_IDLE_TIMEOUT)) {
        c->streams.idle_at = hw_now(&c->env);
        hw_arm(&c->timer, c->streams.idle_at + hw_option(c, H2WS_OPT_IDLE_TIMEOUT));
    }
    hw_count(&c->env, HW_STREAMS_OPEN, -1);
    hw_count(&c->env, HW_CLOSED_BY_CAUSE + s->life.cause, 1);

    if (s->websocket) {
        hw_websocket_closed(s);
    }
    if (host_hears_of_close(s, cause)) {
        hw_raise(s, H2WS_EVENT_CLOSED);
    } else {
        hw_stream_give_up(s, false);
    }
}

/* With hw_stream_close(), this is all that assigns `state`. */
static void
advance(h2ws_stream *s, transition t)
{
    hw_stream_state next = next_state[s->state][t];

    HW_ASSERT(next != HW_IDLE);
    if (next == HW_CLOSED) {
        hw_past_record(&s->conn->table, s->id, HW_PAST_PEER_ENDED);
        hw_stream_close(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);
    } else if (next != HW_IDLE) {
        s->state = next;
    }
}

void
hw_stream_promise(h2ws_stream *s, uint32_t parent_id)
{
    HW_ASSERT(s->state == HW_IDLE && s->life.local);
    s->life.parent_id = parent_id;
    s->life.peer_ended = true;
}

void
hw_stream_open(h2ws_stream *s, uint32_t id)
{
    h2ws_conn *c = s->conn;

    advance(s, s->life.parent_id ? PROMISE : BEGIN);
    s->id = id;
    s->life.counted = true;
    ++*concurrency(s);
    hw_flow_open(s);
    hw_table_insert(&c->env, &c->table, &s->entry, id);
}

void
hw_stream_reset(h2ws_stream *s, h2ws_cause cause, uint32_t error)
{
    if (s->state != HW_CLOSED && s->state != HW_IDLE) {
        hw_control_reset(&s->conn->env, &s->conn->control, s->id, error);
    }
    hw_stream_close(s, cause, error);
}

void
hw_stream_error(h2ws_stream *s, uint32_t error, const char *format, ...)
{
    const hw_log *log = &s->conn->log;
    va_list arguments;

    va_start(arguments, format);
    hw_vlog(log, H2WS_LOG_INFO, log->peer, s->id, format, arguments);
    va_end(arguments);
    hw_stream_reset(s, H2WS_CAUSE_STREAM_ERROR, error);
    hw_spend_reset(s->conn);
    if (error == H2WS_FLOW_CONTROL_ERROR) {
        hw_spend_flow_error(s->conn);
    }
}

int
hw_stream_out_of_memory(h2ws_stream *s)
{
    hw_log_error(&s->conn->log, s->id, "out of memory");
    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    return H2WS_NO_MEMORY;
}

/* RFC 9113 8.1: the rest of a request that nobody reads is not worth its upload. */
static void
stop_unread_upload(h2ws_stream *s)
{
    if (s->state == HW_HALF_CLOSED_LOCAL && hw_stream_is_released(s) &&
        s->websocket != HW_WS_OPEN) {
        hw_stream_reset(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);
    }
}

void
hw_stream_sent_head(h2ws_stream *s)
{
    HW_ASSERT(!s->life.head_sent);
    advance(s, SEND_HEAD);
    s->life.head_sent = true;
}

void
hw_stream_sent_end(h2ws_stream *s)
{
    HW_ASSERT(s->life.head_sent && s->out.stage == HW_OUT_ENDS && !hw_unsent(s));
    hw_scheduler_remove(s);
    advance(s, SEND_END);
    stop_unread_upload(s);
}

void
hw_stream_received_end(h2ws_stream *s)
{
    if (s->state == HW_CLOSED) {
        return; /* memory ran out over the frame that ends it */
    }
    s->life.peer_ended = true;
    hw_flow_stop(s);
    advance(s, RECEIVE_END);
    if (s->conn->ending.write_closed) {
        hw_stream_close(s, H2WS_CAUSE_CONNECTION_LOST, H2WS_NO_ERROR);
    }
}

/* Nothing else assigns `handle`. */
static void
pass_handle(h2ws_stream *s, hw_handle handle)
{
    hw_streams *all = &s->conn->streams;
    int change = (handle == HW_HELD) - (s->life.handle == HW_HELD);

    HW_ASSERT(handle > s->life.handle || handle == HW_RELEASED);
    HW_ASSERT(handle != HW_OWED || (s->life.handle == HW_HELD && s->state != HW_CLOSED));
    all->handles += change;
    all->handlers += s->life.local ? 0 : change;
    s->life.handle = handle;
}

void
hw_stream_hand_over(h2ws_stream *s)
{
    pass_handle(s, HW_HELD);
}

void
hw_stream_give_up(h2ws_stream *s, bool owed)
{
    pass_handle(s, owed ? HW_OWED : HW_RELEASED);
    hw_events_drop(s);
    hw_inbox_drop(s);
    if (s->state == HW_CLOSED) {
        hw_list_put(&s->conn->streams.dead, &s->life.member);
    }
    stop_unread_upload(s);
}

void
hw_streams_collect(h2ws_conn *c)
{
    for (hw_link *link = c->streams.dead.next; link != &c->streams.dead;) {
        h2ws_stream *s = HW_OWNER(link, h2ws_stream, life.member);

        link = link->next;
        HW_ASSERT(s->state == HW_CLOSED && s->life.handle == HW_RELEASED);
        HW_ASSERT(!hw_linked(&s->events.link) && !hw_linked(&s->turn.link) &&
                  !hw_linked(&s->flow.link));
        hw_unlink(&s->life.member);
        hw_flow_free(s);
        hw_inbox_drop(s);
        if (s->websocket) {
            hw_websocket_free(s);
        }
        hw_free(&c->env, s, s->life.size);
    }
}
