#include "h2/connection.h"

#define WARNING_PING "h2ws end"

enum { FIRST_REQUEST_TIME = 2000, WARNING_TIME = 2000 };

static void
close_everything(h2ws_conn *c, h2ws_cause cause, uint32_t error)
{
    h2ws_stream *s;

    c->ending.dead = true;
    hw_disarm(&c->timer);
    hw_control_close(&c->env, &c->control);
    HW_EACH_STREAM (c, s) {
        hw_stream_close(s, cause, error);
    }
    hw_events_withdraw(c);
}

void
hw_conn_fail(h2ws_conn *c, uint32_t error)
{
    if (!c->ending.dead) {
        c->ending.error = error;
        c->ending.error_due = !c->ending.write_closed;
        hw_count(&c->env, HW_CONNECTION_ERRORS, error != H2WS_NO_ERROR);
        close_everything(c, H2WS_CAUSE_CONNECTION_ERROR, error);
    }
}

void
hw_conn_error(h2ws_conn *c, uint32_t error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog(&c->log, H2WS_LOG_INFO, c->log.peer, 0, format, arguments);
    va_end(arguments);
    hw_conn_fail(c, error);
}

void
hw_conn_out_of_memory(h2ws_conn *c)
{
    c->ending.out_of_memory = true;
}

void
h2ws_conn_abort(h2ws_conn *c, h2ws_error error)
{
    hw_conn_fail(c, error);
    hw_end_call(c);
}

void
hw_conn_stop_writing(h2ws_conn *c)
{
    c->ending.write_closed = true;
    c->ending.error_due = false;
    hw_control_close(&c->env, &c->control);
    hw_sender_stop(c);
}

void
h2ws_conn_write_closed(h2ws_conn *c)
{
    h2ws_stream *s;

    hw_conn_stop_writing(c);
    HW_EACH_STREAM (c, s) {
        if (!hw_stream_may_receive(s) || hw_stream_is_released(s)) {
            hw_stream_close(s, H2WS_CAUSE_CONNECTION_LOST, H2WS_NO_ERROR);
            continue;
        }
        if (s->out.wants_room || s->out.offered) {
            hw_raise(s, H2WS_EVENT_WRITABLE);
        }
        if (s->websocket == HW_WS_OPEN) {
            hw_websocket_write_closed(s);
        }
    }
    hw_end_call(c);
}

void
h2ws_conn_lost(h2ws_conn *c)
{
    uint32_t error = c->ending.peer_error;

    hw_conn_stop_writing(c);
    close_everything(c, error ? H2WS_CAUSE_CONNECTION_ERROR : H2WS_CAUSE_CONNECTION_LOST, error);
    hw_end_call(c);
}

void
hw_conn_give_up(h2ws_conn *c)
{
    hw_conn_stop_writing(c);
    close_everything(c, H2WS_CAUSE_TIMEOUT, H2WS_NO_ERROR);
}

void
h2ws_conn_time_out(h2ws_conn *c)
{
    if (!hw_list_empty(&c->streams.open)) {
        hw_count(&c->env, HW_REFUSED_BY_LIMIT + HW_LIMIT_SEND_TIMEOUT, 1);
    }
    hw_conn_give_up(c);
    hw_end_call(c);
}

bool
h2ws_conn_finished(const h2ws_conn *c)
{
    const hw_ending *e = &c->ending;

    return (e->dead || e->write_closed || e->peer_going || e->stage == HW_GOING) &&
           hw_list_empty(&c->streams.open) && !e->error_due && !c->control.frames &&
           !hw_buffer_size(&c->sender.committed);
}

/* ---- GOAWAY ---- */

/* Nothing else assigns `stage`. */
static void
advance(h2ws_conn *c, hw_goaway_stage stage)
{
    HW_ASSERT(stage > c->ending.stage || (stage == HW_WARNING_DUE && stage == c->ending.stage));
    c->ending.stage = stage;
}

/* The id for a GOAWAY. That of the final one holds, since later requests were not served. */
static uint32_t
last_served(const h2ws_conn *c)
{
    return c->ending.stage == HW_GOING ? c->ending.last_id : c->server ? c->table.last_id[1] : 0;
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
    hw_frame f = goaway_frame(at + HW_FRAME_HEADER, last_served(c), c->ending.error);
    hw_trace_frame(&c->trace, "send", f, at + HW_FRAME_HEADER);
    c->ending.error_due = false;
    return hw_frame_write(at, f) + f.length;
}

void
hw_goaway_final(h2ws_conn *c)
{
    uint8_t payload[8];

    if (c->ending.stage != HW_GOING) {
        c->ending.last_id = last_served(c);
        advance(c, HW_GOING);
        hw_control_queue(&c->env, &c->control,
                         goaway_frame(payload, c->ending.last_id, H2WS_NO_ERROR), payload);
    }
}

/* A client connects in order to ask, and a GOAWAY would fail the requests still to come. */
static bool
awaits_first_request(h2ws_conn *c)
{
    return !c->table.last_id[1] &&
           !hw_due(&c->timer, c->streams.idle_at + FIRST_REQUEST_TIME, hw_now(&c->env));
}

void
hw_goaway_warn(h2ws_conn *c)
{
    uint8_t payload[8];

    if (!c->server) {
        hw_goaway_final(c);
        return;
    }
    if (c->ending.stage >= HW_WARNED) {
        return;
    }

    if (awaits_first_request(c)) {
        advance(c, HW_WARNING_DUE);
    } else {
        advance(c, HW_WARNED);
        c->ending.warned_at = hw_now(&c->env);
        hw_arm(&c->timer, c->ending.warned_at + WARNING_TIME);
        hw_control_queue(&c->env, &c->control, goaway_frame(payload, HW_MAX_ID, H2WS_NO_ERROR),
                         payload);
        hw_control_queue(&c->env, &c->control, (hw_frame){8, 0, HW_PING, 0}, WARNING_PING);
    }
}

void
hw_goaway_retire(h2ws_conn *c, bool final)
{
    if (c->websockets.alive && !hw_option(c, H2WS_OPT_STRICT)) {
        c->ending.retiring = true;
    } else {
        (final ? hw_goaway_final : hw_goaway_warn)(c);
    }
}

void
hw_goaway_review(h2ws_conn *c)
{
    if (c->ending.retiring && !c->websockets.alive && !c->ending.dead) {
        c->ending.retiring = false;
        hw_goaway_warn(c);
    }
}

void
h2ws_conn_retire(h2ws_conn *c)
{
    hw_goaway_retire(c, false);
    hw_end_call(c);
}

/* The answer comes behind every request that the client sent before it saw the warning. */
void
hw_goaway_ping_answered(h2ws_conn *c, const uint8_t *payload)
{
    if (c->ending.stage == HW_WARNED && memcmp(payload, WARNING_PING, 8) == 0) {
        hw_goaway_final(c);
    }
}

void
hw_goaway_expire(h2ws_conn *c, uint64_t now)
{
    uint32_t idle = hw_option(c, H2WS_OPT_IDLE_TIMEOUT);

    if (c->ending.stage == HW_WARNING_DUE) {
        hw_goaway_warn(c);
    }
    if (c->ending.stage == HW_WARNED
            ? hw_due(&c->timer, c->ending.warned_at + WARNING_TIME, now)
            : c->ending.stage == HW_RUNNING && idle && hw_list_empty(&c->streams.open) &&
                  hw_due(&c->timer, c->streams.idle_at + idle, now)) {
        hw_goaway_final(c);
    }
}

void
hw_goaway_received(h2ws_conn *c, uint32_t last_id, uint32_t error)
{
    h2ws_stream *s;

    if (error != H2WS_NO_ERROR && !c->ending.peer_error) {
        c->ending.peer_error = error;
        hw_log_peer(&c->log, 0, "sent GOAWAY with %s", h2ws_error_name(error));
    }
    c->ending.peer_going = true;
    HW_EACH_STREAM (c, s) {
        if (s->life.local && (s->state == HW_IDLE || s->id > last_id)) {
            hw_stream_close(s, H2WS_CAUSE_REFUSED, error);
        }
    }
}
