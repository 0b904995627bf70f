/* The one timer: it visits everything that can be late, and each thing arms itself again. */
#include "h2/ending.h"
#include "h2/scheduler.h"
#include "h2/stream.h"
#include "ws/keepalive.h"

uint64_t
h2ws_conn_deadline(const h2ws_conn *c)
{
    return c->dead_input ? H2WS_NEVER : c->deadline;
}

static void
count_timeout(h2ws_stream *s, bool sending)
{
    if (sending) {
        hw_log_limit(s->conn, HW_LIMIT_SEND_TIMEOUT, s->id, "took no output within the timeout");
    } else {
        hw_log_limit(s->conn, HW_LIMIT_BODY_TIMEOUT, s->id,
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
        time_out(s, hw_unsent(s) || s->peer_ended);
        hw_conn_settle(s->conn);
    }
}

void
h2ws_stream_note_timeout(h2ws_stream *s)
{
    if (s->state != HW_CLOSED && !s->timed_out) {
        s->timed_out = true;
        count_timeout(s, false);
    }
}

/* No timer of the host can run for a request that it has not been shown. */
static void
expire_unseen(h2ws_stream *s, uint64_t now)
{
    h2ws_conn *c = s->conn;
    bool withheld = hw_stream_is_withheld(s);
    uint32_t timeout = withheld ? hw_withheld_timeout(s) : c->options[H2WS_OPT_HEADER_TIMEOUT];

    if (!timeout || !hw_due(c, s->arrived_at + timeout, now)) {
        return;
    }
    if (withheld) {
        time_out(s, false);
    } else if (c->handlers >= c->options[H2WS_OPT_MAX_STREAMS]) {
        hw_log_limit(c, HW_LIMIT_STREAMS, s->id,
                     "waited %u ms for the handlers of its earlier requests", timeout);
        hw_stream_reset(s, H2WS_CAUSE_REFUSED, H2WS_REFUSED_STREAM);
    }
}

static void
expire_stream(h2ws_stream *s, uint64_t now)
{
    uint32_t body = hw_option(s, H2WS_OPT_BODY_TIMEOUT);

    if (!s->held && !s->released) {
        expire_unseen(s, now);
    } else if (s->starved && !s->released && body && hw_due(s->conn, s->starved_at + body, now)) {
        time_out(s, false);
    } else if (hw_scheduler_stalled(s, now)) {
        time_out(s, true);
    } else if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_ws_timers_expire(s, now);
    }
}

void
h2ws_conn_expire(h2ws_conn *c)
{
    uint32_t header = c->options[H2WS_OPT_HEADER_TIMEOUT];
    uint64_t now = hw_now(c);
    h2ws_stream *s;

    if (c->dead_input) {
        return;
    }
    c->deadline = H2WS_NEVER;
    if (header && c->block_at != H2WS_NEVER && hw_due(c, c->block_at + header, now)) {
        hw_log_limit(c, HW_LIMIT_HEADER_TIMEOUT, 0, "did not finish %s within %u ms",
                     c->has_settings ? "a header block" : "its preface", header);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
    HW_EACH_STREAM (c, s) {
        expire_stream(s, now);
    }
    hw_goaway_expire(c, now);
    hw_conn_settle(c);
}
