/* The life of the two handles, as the host sees it. */
#include "h2/connection.h"

static void *
stream_user(const hw_log *log, uint32_t id)
{
    const h2ws_stream *s = hw_stream_find(HW_OWNER(log, h2ws_conn, log), id);
    return s && s->life.handle == HW_HELD ? s->user : NULL;
}

h2ws_conn *
h2ws_conn_new(h2ws_role role, const h2ws_system *system, void *user)
{
    hw_env env = hw_env_of(system, user);
    h2ws_conn *c = hw_allocate(&env, sizeof *c);
    if (!c) {
        return NULL;
    }

    *c = (h2ws_conn){.env = env,
                     .server = role == H2WS_SERVER,
                     .log = {&c->env, role == H2WS_SERVER ? "client " : "server ", 0, stream_user}};
    hw_disarm(&c->timer);
    hw_table_init(&c->table);
    hw_settings_init(c);
    hw_streams_init(c);
    hw_events_init(c);
    hw_reader_init(c);
    hw_block_init(c);
    hw_flow_init(c);
    hw_scheduler_init(c);
    hw_sender_init(c);
    hw_options_init(c);
    hw_count(&env, HW_CONNECTIONS_OPEN, 1);
    hw_count(&env, HW_CONNECTIONS_TOTAL, 1);
    return c;
}

void
hw_conn_share(h2ws_conn *c, hw_owner *owner)
{
    c->owner = owner;
    c->log.peer = "backend ";
    hw_sender_limit_table(c, 0);
}

/* What must hold between any two public calls. A connection with many streams is spared it. */
static bool
adds_up(const h2ws_conn *c)
{
    uint32_t with_id = 0, counted = 0, seen = 0;
    size_t buffered = 0;
    const h2ws_stream *s;

    HW_EACH_STREAM (c, s) {
        if (++seen > 32) {
            return true;
        }
        HW_ASSERT(s->state != HW_CLOSED && !s->life.cause && (s->state == HW_IDLE) == !s->id);
        HW_ASSERT(s->state != HW_HALF_CLOSED_LOCAL || (!hw_unsent(s) && !s->out.heads));
        HW_ASSERT(!hw_stream_is_released(s) || !hw_buffer_size(&s->in.bytes));
        HW_ASSERT(s->life.handle != HW_RELEASED || !s->out.offered);
        with_id += s->id != 0;
        counted += s->life.counted;
        buffered += hw_buffer_size(&s->out.bytes);
    }
    return with_id == c->table.count && buffered == c->buffered &&
           counted == c->streams.by_peer + c->streams.by_us &&
           c->streams.handlers <= c->streams.handles && (!c->ending.dead || !seen);
}

void
hw_end_call(h2ws_conn *c)
{
    if ((c->ending.out_of_memory || c->control.out_of_memory) && !c->ending.dead) {
        hw_log_error(&c->log, 0, "out of memory");
        hw_conn_fail(c, H2WS_INTERNAL_ERROR);
    }
    if (!hw_list_empty(&c->streams.dead)) {
        hw_streams_collect(c);
    }
    HW_ASSERT(adds_up(c));
}

static void
free_if_unused(h2ws_conn *c)
{
    hw_env env = c->env;

    hw_end_call(c);
    if (c->freed && !c->streams.handles) {
        hw_free(&env, c, sizeof *c);
    }
}

void
h2ws_conn_free(h2ws_conn *c)
{
    h2ws_conn_lost(c);
    if (c->owner) {
        c->owner->freed(c);
        c->owner = NULL;
    }
    hw_events_abandon(c);
    hw_reader_clear(c);
    hw_block_free(c);
    hw_sender_free(c);
    hw_count(&c->env, HW_CONNECTIONS_OPEN, -1);
    c->freed = true;
    free_if_unused(c);
}

void
h2ws_conn_shutdown(h2ws_conn *c, bool drain)
{
    hw_goaway_warn(c);
    if (drain) {
        hw_websockets_drain(c);
    }
    hw_end_call(c);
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

void
h2ws_stream_set_user(h2ws_stream *s, void *user)
{
    s->user = user;
}

void
h2ws_stream_reset(h2ws_stream *s, h2ws_error error)
{
    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, error);
    hw_end_call(s->conn);
}

static void
release_response(h2ws_stream *s)
{
    unsigned flags = s->out.flags & (H2WS_FAIL_AT_RELEASE | H2WS_END_AT_RELEASE);

    if (flags ? s->out.offered : s->out.stage < HW_OUT_ENDS) {
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    } else if (flags & H2WS_END_AT_RELEASE) {
        hw_outbox_end(s, NULL, 0);
    } else {
        hw_outbox_fail(s, H2WS_INTERNAL_ERROR);
    }
}

bool
h2ws_stream_release(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;

    HW_ASSERT(s->life.handle == HW_HELD);
    if (s->websocket == HW_WS_OPEN) {
        hw_websocket_unlist(s);
    }
    if (c->ending.write_closed) {
        hw_stream_close(s, H2WS_CAUSE_CONNECTION_LOST, H2WS_NO_ERROR);
    } else if (s->websocket == HW_WS_OPEN) {
        hw_websocket_host_ended(s);
    } else if (c->server) {
        release_response(s);
    } else if (s->out.stage < HW_OUT_ENDS || !s->life.peer_ended) {
        /* Nobody is left to read the response, unless it is whole and only the request drains. */
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_CANCEL);
    }

    bool owed = s->out.offered > 0;
    hw_stream_give_up(s, owed);
    hw_flow_review(s);
    free_if_unused(c);
    return owed;
}
