/* The one timer: it visits everything that can be late, and each thing arms itself again. */
#include "h2/connection.h"

uint64_t
h2ws_conn_deadline(const h2ws_conn *c)
{
    return c->ending.dead ? H2WS_NEVER : c->timer.deadline;
}

static void
count_timeout(h2ws_stream *s, bool sending)
{
    if (sending) {
        hw_log_limit(&s->conn->log, HW_LIMIT_SEND_TIMEOUT, s->id,
                     "took no output within the timeout");
    } else {
        hw_log_limit(&s->conn->log, HW_LIMIT_BODY_TIMEOUT, s->id,
                     "sent no body bytes within the timeout");
    }
}

static void
time_out(h2ws_stream *s, bool sending)
{
    count_timeout(s, sending);
    hw_stream_reset(s, H2WS_CAUSE_TIMEOUT, H2WS_CANCEL);
}

void
h2ws_stream_time_out(h2ws_stream *s)
{
    if (s->state != HW_CLOSED) {
        time_out(s, hw_unsent(s) || s->life.peer_ended);
        hw_end_call(s->conn);
    }
}

void
h2ws_stream_note_timeout(h2ws_stream *s)
{
    if (s->state != HW_CLOSED && !s->life.timed_out) {
        hw_stream_mark_timed_out(s);
        if (s->websocket != HW_WS_OPEN) {
            count_timeout(s, false);
        }
    }
}

/* No timer of the host can run for a request that it has not been shown. */
static void
expire_unseen(h2ws_stream *s, uint64_t now)
{
    h2ws_conn *c = s->conn;
    bool withheld = hw_stream_is_withheld(s);
    uint32_t timeout = withheld ? hw_withheld_timeout(s) : hw_option(c, H2WS_OPT_HEADER_TIMEOUT);

    if (!timeout || !hw_due(&c->timer, s->head.arrived_at + timeout, now)) {
        return;
    }
    if (withheld) {
        time_out(s, false);
    } else if (c->streams.handlers >= hw_option(c, H2WS_OPT_MAX_STREAMS)) {
        hw_log_limit(&c->log, HW_LIMIT_STREAMS, s->id,
                     "waited %u ms for the handlers of its earlier requests", timeout);
        hw_stream_reset(s, H2WS_CAUSE_REFUSED, H2WS_REFUSED_STREAM);
    }
}

static void
expire_stream(h2ws_stream *s, uint64_t now)
{
    uint32_t body = s->timeouts.body;

    hw_inbox_expire(s, now);
    if (s->life.handle == HW_UNSEEN) {
        expire_unseen(s, now);
    } else if (s->in.starved && s->life.handle == HW_HELD && body &&
               hw_due(&s->conn->timer, s->in.starved_at + body, now)) {
        time_out(s, false);
    } else if (hw_scheduler_stalled(s, now)) {
        time_out(s, true);
    } else if (s->websocket == HW_WS_OPEN) {
        hw_websocket_expire(s);
    }
}

void
h2ws_conn_expire(h2ws_conn *c)
{
    uint64_t now = hw_now(&c->env);
    h2ws_stream *s;

    if (c->ending.dead) {
        return;
    }
    hw_disarm(&c->timer);
    hw_block_expire(c, now);
    HW_EACH_STREAM (c, s) {
        expire_stream(s, now);
    }
    hw_goaway_expire(c, now);
    if (c->owner) {
        c->owner->expire(c, now);
    }
    hw_end_call(c);
}
