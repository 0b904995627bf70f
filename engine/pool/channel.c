/* One WebSocket's way to its backend, from its request until its stream has closed. */
#include "h2/request.h"
#include "pool/pool.h"

enum {
    TRIES = 5,
    END_TIME = 5000 /* for the backend's END_STREAM, which some never send */
};

static void
notify(const h2ws_channel *channel)
{
    if (!channel->end_by) {
        channel->pool->calls->notify(channel->user);
    }
}

static h2ws_text
request_of(const h2ws_channel *channel)
{
    return (h2ws_text){(const char *)hw_buffer_bytes(&channel->text),
                       hw_buffer_size(&channel->text)};
}

/* It will not be sent again. */
static void
leave_route(h2ws_channel *channel)
{
    if (channel->route) {
        hw_route_put(channel->route);
        hw_buffer_clear(&channel->pool->env, &channel->text);
        channel->route = NULL;
    }
}

/* Nothing else assigns `state`. */
void
hw_channel_enter(h2ws_channel *channel, h2ws_channel_state state)
{
    HW_ASSERT(channel->state <= H2WS_CHANNEL_SENT && !channel->answered);
    channel->state = state;
    if (state > H2WS_CHANNEL_SENT) {
        hw_count(&channel->pool->env, HW_BACKEND_FALLBACKS, state == H2WS_CHANNEL_ALONE);
        leave_route(channel);
    }
    notify(channel);
}

h2ws_channel_state
h2ws_channel_get_state(const h2ws_channel *channel)
{
    return channel->state;
}

void *
h2ws_channel_carrier(const h2ws_channel *channel)
{
    return channel->trunk ? channel->trunk->conn->env.user : NULL;
}

/* ---- Opening ---- */

int
h2ws_pool_open(h2ws_pool *pool, const h2ws_backend *backend, h2ws_text request, void *user,
               h2ws_channel **opened)
{
    hw_connect connect;
    hw_request_kind kind = hw_translate_request(request, backend->tls, &connect);

    *opened = NULL;
    if (kind != HW_SHAREABLE || !backend->streams) {
        hw_count(&pool->env, HW_BACKEND_FALLBACKS, kind == HW_TOO_ODD);
        return H2WS_INVALID;
    }
    hw_route *route = hw_route_get(pool, backend);
    if (route && route->alone_until > hw_now(&pool->env)) {
        hw_count(&pool->env, HW_BACKEND_FALLBACKS, 1);
        hw_route_put(route);
        return H2WS_INVALID;
    }
    h2ws_channel *channel = route ? hw_allocate(&pool->env, sizeof *channel) : NULL;
    hw_buffer text = {0};

    if (!channel || !hw_buffer_append(&pool->env, &text, request.data, request.size)) {
        hw_free(&pool->env, channel, sizeof *channel);
        if (route) {
            hw_route_put(route);
        }
        return H2WS_NO_MEMORY;
    }
    *channel = (h2ws_channel){.pool = pool, .user = user, .route = route, .text = text};
    hw_list_init(&channel->link);
    hw_route_enqueue(channel, false);
    hw_route_serve(route);
    *opened = channel;
    return H2WS_OK;
}

h2ws_conn *
h2ws_channel_dial(h2ws_channel *channel, void *conn_user)
{
    hw_trunk *trunk =
        channel->state == H2WS_CHANNEL_DIAL ? hw_trunk_new(channel->route, conn_user) : NULL;

    if (!trunk) {
        return NULL;
    }
    hw_route_enqueue(channel, true);
    hw_channel_enter(channel, H2WS_CHANNEL_WAITING);
    hw_route_serve(trunk->route);
    return trunk->conn;
}

void
hw_channel_place(h2ws_channel *channel, hw_trunk *trunk)
{
    hw_connect connect;

    hw_translate_request(request_of(channel), trunk->route->tls, &connect);
    if (connect.size > trunk->conn->settings.peer_header_list ||
        hw_request(trunk->conn, connect.fields, connect.count, 0, false, &channel->stream) !=
            H2WS_OK) {
        hw_channel_enter(channel, H2WS_CHANNEL_ALONE);
        return;
    }
    h2ws_stream_set_user(channel->stream, channel);
    hw_trunk_join(trunk, channel);
    hw_channel_enter(channel, H2WS_CHANNEL_SENT);
}

bool
hw_channel_may_retry(h2ws_channel *channel)
{
    if (++channel->tries == TRIES) {
        hw_channel_enter(channel, H2WS_CHANNEL_ALONE);
        return false;
    }
    hw_count(&channel->pool->env, HW_BACKEND_RETRIES, 1);
    return true;
}

/* ---- Events ---- */

static void
drop_stream(h2ws_channel *channel)
{
    if (channel->trunk) {
        hw_trunk_leave(channel);
    }
    if (channel->stream) {
        h2ws_stream_release(channel->stream);
        channel->stream = NULL;
    }
}

static void
destroy(h2ws_channel *channel)
{
    const hw_env *env = &channel->pool->env;

    drop_stream(channel);
    leave_route(channel);
    hw_buffer_clear(env, &channel->text);
    hw_free(env, channel, sizeof *channel);
}

static void
on_response(h2ws_channel *channel, const h2ws_head *head)
{
    h2ws_stream *s = channel->stream;
    hw_buffer text = {0};
    hw_connect connect;

    hw_translate_request(request_of(channel), false, &connect);
    if (!hw_translate_response(&channel->pool->env, head, &connect.key, &text)) {
        hw_buffer_clear(&channel->pool->env, &text);
        hw_stream_out_of_memory(s);
    } else {
        channel->answered = true;
    }
    leave_route(channel);
    channel->text = text;
    hw_trunk_recognise(channel->trunk, head);
    if (head->status >= 300 && !channel->trunk->brittle) {
        hw_outbox_end(s, NULL, 0);
    }
    hw_inbox_drop_heads(s);
}

/*
 * A connection that the backend closed for being idle may have crossed the request. Hosts repeat a
 * GET then on HTTP/1.1 too (RFC 9110 9.2.2).
 */
static bool
is_safe_to_retry(const h2ws_channel *channel)
{
    const h2ws_stream *s = channel->stream;
    bool stale = channel->after_idle && s->life.cause == H2WS_CAUSE_CONNECTION_LOST;

    return !s->in.heads && (s->life.cause == H2WS_CAUSE_REFUSED || !s->life.head_sent || stale);
}

/* With its connection, which the host has not ended because it is stopping. */
static bool
is_lost(const h2ws_stream *s)
{
    bool stopping = s->life.cause == H2WS_CAUSE_CONNECTION_ERROR && !s->life.error;

    return s->conn->ending.dead && !stopping && !s->life.peer_ended &&
           s->life.cause != H2WS_CAUSE_PEER_RESET;
}

static void
on_closed(h2ws_channel *channel)
{
    const h2ws_stream *s = channel->stream;
    hw_trunk *trunk = channel->trunk;
    bool retry = channel->route && is_safe_to_retry(channel);

    if (retry || (channel->route && s->life.error == H2WS_HTTP_1_1_REQUIRED)) {
        trunk->retired |= retry;
        drop_stream(channel);
        if (!retry) {
            hw_channel_enter(channel, H2WS_CHANNEL_ALONE);
        } else if (hw_channel_may_retry(channel)) {
            hw_route_enqueue(channel, false);
            hw_channel_enter(channel, H2WS_CHANNEL_WAITING);
        }
        return;
    }
    trunk->lost += is_lost(s);
    hw_trunk_leave(channel);
    leave_route(channel);
}

void
hw_channel_event(const h2ws_event *event)
{
    h2ws_channel *channel = event->user;

    if (channel->end_by && event->type == H2WS_EVENT_CLOSED) {
        destroy(channel);
    } else if (channel->end_by) {
        h2ws_stream_consume(channel->stream, SIZE_MAX);
    } else if (event->type == H2WS_EVENT_CLOSED) {
        on_closed(channel);
        notify(channel);
    } else if (event->type != H2WS_EVENT_HEAD) {
        notify(channel);
    } else if (event->head->status >= 200) {
        on_response(channel, event->head);
        notify(channel);
    }
}

/* ---- Bytes ---- */

ptrdiff_t
h2ws_channel_peek(h2ws_channel *channel, const uint8_t **data)
{
    *data = NULL;
    if (!channel->answered) {
        return channel->route ? H2WS_AGAIN : H2WS_CLOSED;
    }
    if (hw_buffer_size(&channel->text)) {
        *data = hw_buffer_bytes(&channel->text);
        return (ptrdiff_t)hw_buffer_size(&channel->text);
    }
    return h2ws_stream_peek(channel->stream, data);
}

void
h2ws_channel_consume(h2ws_channel *channel, size_t size)
{
    if (!channel->answered || !size) {
        return;
    }
    if (hw_buffer_size(&channel->text)) {
        hw_buffer_consume(&channel->pool->env, &channel->text,
                          (size_t)hw_min(size, hw_buffer_size(&channel->text)));
        return;
    }
    h2ws_stream_consume(channel->stream, size);
    if (channel->trunk && hw_linked(&channel->stream->flow.link)) {
        hw_trunk_wake(channel->trunk);
    }
}

ptrdiff_t
h2ws_channel_write(h2ws_channel *channel, const void *data, size_t size)
{
    hw_trunk *trunk = channel->trunk;

    if (!channel->answered || !trunk || !hw_stream_may_write(channel->stream)) {
        return channel->answered ? H2WS_CLOSED : H2WS_INVALID;
    }
    if (trunk->brittle && channel->stream->life.peer_ended) {
        return (ptrdiff_t)size;
    }
    size_t share = (size_t)hw_min(size, hw_health_share(channel));
    ptrdiff_t taken = share || !size ? h2ws_stream_write(channel->stream, data, share) : H2WS_AGAIN;

    channel->blocked = taken < (ptrdiff_t)size;
    if (share < size && (!share || taken == (ptrdiff_t)share)) {
        hw_list_put(&trunk->throttled, &channel->link);
    }
    hw_health_sent(trunk);
    hw_trunk_wake(trunk);
    return taken;
}

size_t
h2ws_channel_unsent(const h2ws_channel *channel)
{
    return channel->stream ? (size_t)hw_unsent(channel->stream) : 0;
}

/* ---- The end ---- */

void
h2ws_channel_shutdown(h2ws_channel *channel)
{
    if (channel->trunk) {
        hw_unlink(&channel->link);
        if (!channel->trunk->brittle) {
            h2ws_stream_end(channel->stream, NULL, 0);
        }
        hw_trunk_wake(channel->trunk);
    }
}

void
h2ws_channel_free(h2ws_channel *channel)
{
    if (!channel) {
        return;
    }
    hw_route *route = channel->route;
    hw_trunk *trunk = channel->trunk;

    if (trunk && channel->stream->id && channel->stream->state != HW_CLOSED) {
        channel->end_by = hw_now(&channel->pool->env) + END_TIME;
        channel->blocked = false;
        hw_arm(&trunk->conn->timer, channel->end_by);
        leave_route(channel);
        h2ws_stream_consume(channel->stream, SIZE_MAX);
        h2ws_channel_shutdown(channel);
        return;
    }
    if (channel->state == H2WS_CHANNEL_WAITING) {
        hw_route_dequeue(channel);
    } else if (channel->state == H2WS_CHANNEL_DIAL) {
        route->dials--;
        hw_route_serve(route);
    }
    destroy(channel);
    if (trunk) {
        hw_trunk_wake(trunk);
    }
}

void
hw_channel_expire(h2ws_channel *channel, uint64_t now)
{
    if (channel->end_by && hw_due(&channel->trunk->conn->timer, channel->end_by, now)) {
        hw_trunk_reset(channel->trunk, channel->stream, H2WS_CANCEL);
    }
}
