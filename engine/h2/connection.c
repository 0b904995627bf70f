/* The life of the two handles, as the host sees it. */
#include "h2/control.h"
#include "h2/event.h"
#include "h2/flow.h"
#include "h2/ending.h"
#include "h2/options.h"
#include "h2/scheduler.h"
#include "h2/stream.h"
#include "h2/stream_table.h"
#include "ws/keepalive.h"
#include "ws/relay.h"

enum { ASSUMED_MAX_STREAMS = 100 }; /* RFC 9113 6.5.2 recommends no less */

h2ws_conn *
h2ws_conn_new(h2ws_role role, const h2ws_system *system, void *user)
{
    hw_env env = {system, user};
    h2ws_conn *c = hw_allocate(&env, sizeof *c);
    if (!c) {
        return NULL;
    }

    bool server = role == H2WS_SERVER;
    *c = (h2ws_conn){.env = env,
                     .server = server,
                     .deadline = H2WS_NEVER,
                     .decoder = HW_HPACK_TABLE_INIT,
                     .encoder = HW_HPACK_ENCODER_INIT,
                     .preface_left = server ? H2WS_PREFACE_SIZE : 0,
                     .peer_window = HW_DEFAULT_WINDOW,
                     .peer_frame_size = HW_FRAME_PAYLOAD,
                     .peer_max_streams = ASSUMED_MAX_STREAMS,
                     .peer_takes_push = server,
                     .receive_window = HW_CONN_WINDOW,
                     .send_window = HW_DEFAULT_WINDOW};
    c->idle_at = c->block_at = c->progress_at = hw_now(c);
    hw_list_init(&c->streams);
    hw_list_init(&c->dead);
    hw_list_init(&c->eventful);
    hw_list_init(&c->waiting);
    hw_list_init(&c->creditors);
    hw_table_init(c);
    hw_scheduler_init(c);
    hw_options_init(c);
    hw_count(&env, HW_CONNECTIONS_OPEN, 1);
    hw_count(&env, HW_CONNECTIONS_TOTAL, 1);
    return c;
}

static void
free_if_unused(h2ws_conn *c)
{
    hw_env env = c->env;

    hw_conn_settle(c);
    if (c->freed && !c->handles) {
        hw_release(&env, c, sizeof *c);
    }
}

void
h2ws_conn_free(h2ws_conn *c)
{
    h2ws_conn_lost(c);
    while (!hw_list_empty(&c->eventful)) {
        h2ws_stream *s = HW_STREAM_OF(c->eventful.next, eventful);
        (s->owed ? hw_stream_let_go : hw_events_drop)(s);
    }
    hw_buffer_clear(&c->env, &c->partial);
    hw_buffer_clear(&c->env, &c->block);
    hw_hpack_table_free(&c->env, &c->decoder);
    hw_hpack_table_free(&c->env, &c->encoder.table);
    hw_count(&c->env, HW_CONNECTIONS_OPEN, -1);
    c->freed = true;
    free_if_unused(c);
}

bool
h2ws_conn_event(h2ws_conn *c, h2ws_event *event)
{
    if (!hw_event_next(c, event)) {
        return false;
    }
    if (event->stream->owed) {
        hw_stream_let_go(event->stream);
        event->stream = NULL;
        hw_conn_settle(c);
    }
    return true;
}

void
h2ws_conn_shutdown(h2ws_conn *c, bool drain)
{
    h2ws_stream *s;

    hw_goaway_warn(c);
    c->draining |= drain;
    HW_EACH_STREAM (c, s) {
        if (s->tunnel) {
            hw_ws_timers_start(s);
        }
    }
    hw_conn_settle(c);
}

void
h2ws_conn_abort(h2ws_conn *c, h2ws_error error)
{
    hw_conn_fail(c, error);
    hw_conn_settle(c);
}

static void
stop_writing(h2ws_conn *c)
{
    c->write_closed = true;
    c->error_due = false;
    c->gap_stream = NULL;
    hw_control_clear(c);
    hw_buffer_clear(&c->env, &c->committed);
}

void
h2ws_conn_write_closed(h2ws_conn *c)
{
    h2ws_stream *s;

    stop_writing(c);
    HW_EACH_STREAM (c, s) {
        if (!hw_stream_may_receive(s) || s->released) {
            hw_stream_close(s, H2WS_CAUSE_CONNECTION_LOST, H2WS_NO_ERROR);
        } else if (s->wants_room || s->offered) {
            hw_raise(s, H2WS_EVENT_WRITABLE);
        }
    }
    hw_conn_settle(c);
}

void
h2ws_conn_lost(h2ws_conn *c)
{
    stop_writing(c);
    hw_conn_lose(c);
    hw_conn_settle(c);
}

bool
h2ws_conn_idle(const h2ws_conn *c)
{
    const h2ws_stream *s;

    HW_EACH_STREAM (c, s) {
        if (!hw_stream_is_withheld(s)) {
            return false;
        }
    }
    return true;
}

bool
h2ws_conn_finished(const h2ws_conn *c)
{
    bool ending = c->dead_input || c->write_closed || c->peer_going || c->stage == HW_GOING;

    return ending && hw_list_empty(&c->streams) && !c->error_due && !c->control_frames &&
           !hw_buffer_size(&c->committed);
}

void
h2ws_stream_set_user(h2ws_stream *s, void *user)
{
    s->user = user;
}

void
h2ws_stream_reset(h2ws_stream *s, h2ws_error error)
{
    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, error);
    hw_conn_settle(s->conn);
}

bool
h2ws_stream_release(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;

    if (c->write_closed) {
        hw_stream_close(s, H2WS_CAUSE_CONNECTION_LOST, H2WS_NO_ERROR);
    } else if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_tunnel_host_ended(s);
    } else if (!c->server) {
        /* Nobody is left to read the response, unless it is whole and only the request drains. */
        if (!s->ended || !s->peer_ended) {
            hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_CANCEL);
        }
    } else if (!s->ended) {
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    }

    bool owed = s->owed = s->offered > 0;
    hw_stream_orphan(s);
    hw_flow_review(s);
    free_if_unused(c);
    return owed;
}
