#include "h2/ending.h"

#include "h2/control.h"
#include "h2/stream.h"

#define WARNING_PING "h2ws end"

enum { FIRST_REQUEST_TIME = 2000, WARNING_TIME = 2000 };

static void
close_everything(h2ws_conn *c, h2ws_cause cause, uint32_t error)
{
    h2ws_stream *s;

    c->dead_input = true;
    c->deadline = H2WS_NEVER;
    HW_EACH_STREAM (c, s) {
        hw_stream_close(s, cause, error);
    }
    while (!hw_list_empty(&c->waiting)) {
        hw_stream_let_go(HW_STREAM_OF(c->waiting.next, eventful));
    }
    hw_control_clear(c);
}

void
hw_conn_fail(h2ws_conn *c, uint32_t error)
{
    if (!c->dead_input) {
        c->error = error;
        c->error_due = !c->write_closed;
        hw_count(&c->env, HW_CONNECTION_ERRORS, error != H2WS_NO_ERROR);
        close_everything(c, H2WS_CAUSE_CONNECTION_ERROR, error);
    }
}

void
hw_conn_error(h2ws_conn *c, uint32_t error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog_peer(c, H2WS_LOG_INFO, 0, format, arguments);
    va_end(arguments);
    hw_conn_fail(c, error);
}

void
hw_conn_lose(h2ws_conn *c)
{
    close_everything(c, c->peer_error ? H2WS_CAUSE_CONNECTION_ERROR : H2WS_CAUSE_CONNECTION_LOST,
                     c->peer_error);
}

/* It never rises: requests that came after the final GOAWAY were not served. */
static uint32_t
last_served(const h2ws_conn *c)
{
    return c->stage == HW_GOING ? c->goaway_id : c->server ? c->last_id[1] : 0;
}

static hw_frame
goaway_frame(uint8_t payload[8], uint32_t last_id, uint32_t error)
{
    hw_put32(payload, last_id);
    hw_put32(payload + 4, error);
    return (hw_frame){8, 0, HW_GOAWAY, 0};
}

uint8_t *
hw_goaway_write_error(h2ws_conn *c, uint8_t *at)
{
    hw_frame f = goaway_frame(at + HW_FRAME_HEADER, last_served(c), c->error);
    hw_trace(c, "send", f, at + HW_FRAME_HEADER);
    c->error_due = false;
    return hw_frame_write(at, f) + f.length;
}

void
hw_goaway_final(h2ws_conn *c)
{
    uint8_t payload[8];

    if (c->stage != HW_GOING) {
        c->goaway_id = last_served(c);
        c->stage = HW_GOING;
        hw_control_queue(c, goaway_frame(payload, c->goaway_id, H2WS_NO_ERROR), payload);
    }
}

/* A client connects in order to ask, and a GOAWAY would fail the requests still to come. */
static bool
awaits_first_request(h2ws_conn *c)
{
    return !c->last_id[1] && !hw_due(c, c->idle_at + FIRST_REQUEST_TIME, hw_now(c));
}

void
hw_goaway_warn(h2ws_conn *c)
{
    uint8_t payload[8];

    if (!c->server) {
        hw_goaway_final(c);
        return;
    }
    if (c->stage >= HW_WARNED) {
        return;
    }

    if (awaits_first_request(c)) {
        c->stage = HW_WARNING_DUE;
    } else {
        c->stage = HW_WARNED;
        c->warned_at = hw_now(c);
        hw_arm(c, c->warned_at + WARNING_TIME);
        hw_control_queue(c, goaway_frame(payload, HW_MAX_ID, H2WS_NO_ERROR), payload);
        hw_control_queue(c, (hw_frame){8, 0, HW_PING, 0}, WARNING_PING);
    }
}

/* The answer comes behind every request that the client sent before it saw the warning. */
void
hw_goaway_ping_answered(h2ws_conn *c, const uint8_t *payload)
{
    if (c->stage == HW_WARNED && memcmp(payload, WARNING_PING, 8) == 0) {
        hw_goaway_final(c);
    }
}

void
hw_goaway_expire(h2ws_conn *c, uint64_t now)
{
    uint32_t idle = c->options[H2WS_OPT_IDLE_TIMEOUT];

    if (c->stage == HW_WARNING_DUE) {
        hw_goaway_warn(c);
    }
    if (c->stage == HW_WARNED ? hw_due(c, c->warned_at + WARNING_TIME, now)
                              : c->stage == HW_RUNNING && idle && hw_list_empty(&c->streams) &&
                                    hw_due(c, c->idle_at + idle, now)) {
        hw_goaway_final(c);
    }
}

void
hw_goaway_received(h2ws_conn *c, uint32_t last_id, uint32_t error)
{
    h2ws_stream *s;

    if (error != H2WS_NO_ERROR && !c->peer_error) {
        c->peer_error = error;
        hw_log_peer(c, 0, "sent GOAWAY with %s", h2ws_error_name(error));
    }
    c->peer_going = true;
    HW_EACH_STREAM (c, s) {
        if (s->local && (s->state == HW_IDLE || s->id > last_id)) {
            hw_stream_close(s, H2WS_CAUSE_REFUSED, error);
        }
    }
}

void
hw_conn_settle(h2ws_conn *c)
{
    if (c->out_of_memory && !c->dead_input) {
        hw_log_error(c, 0, "out of memory");
        hw_conn_fail(c, H2WS_INTERNAL_ERROR);
    }
    if (!hw_list_empty(&c->dead)) {
        hw_streams_collect(c);
    }
}
