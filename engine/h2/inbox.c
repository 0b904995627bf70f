#include "h2/connection.h"

void
hw_inbox_add_head(h2ws_stream *s, hw_head *head)
{
    hw_heads_append(&s->in.heads, head);
    hw_events_add_head(s, head);
}

void
hw_inbox_add_trailers(h2ws_stream *s, hw_head *trailers)
{
    HW_ASSERT(!s->in.trailers);
    s->in.trailers = trailers;
}

void
hw_inbox_count(h2ws_stream *s, size_t size)
{
    s->in.received += size;
    s->in.starved = false;
}

void
hw_inbox_await_end(h2ws_stream *s)
{
    if (!s->in.full && !s->life.local && (int64_t)s->in.received == s->head.length) {
        s->in.full = true;
        s->in.full_at = hw_now(&s->conn->env);
        hw_inbox_expire(s, s->in.full_at);
    }
}

/* Bytes past the length come at once if at all. Some clients end only when they have an answer. */
void
hw_inbox_expire(h2ws_stream *s, uint64_t now)
{
    if (s->in.full && !s->in.trusted && !s->life.peer_ended && s->state != HW_CLOSED &&
        s->timeouts.trust && !hw_option(s->conn, H2WS_OPT_STRICT) &&
        hw_due(&s->conn->timer, s->in.full_at + s->timeouts.trust, now)) {
        s->in.trusted = true;
        s->in.starved = false;
        hw_raise(s, s->head.length ? H2WS_EVENT_READABLE : H2WS_EVENT_HEAD);
    }
}

bool
hw_inbox_append(h2ws_stream *s, const void *data, size_t size)
{
    if (hw_stream_is_released(s) || hw_buffer_append(&s->conn->env, &s->in.bytes, data, size)) {
        return true;
    }
    hw_stream_out_of_memory(s);
    return false;
}

hw_buffer
hw_inbox_take(h2ws_stream *s)
{
    hw_buffer bytes = s->in.bytes;

    s->in.bytes = (hw_buffer){0};
    return bytes;
}

void
hw_inbox_drop_heads(h2ws_stream *s)
{
    HW_ASSERT(!s->events.unseen);
    hw_heads_free(&s->conn->env, &s->in.heads);
}

void
hw_inbox_drop(h2ws_stream *s)
{
    const hw_env *env = &s->conn->env;

    hw_buffer_clear(env, &s->in.bytes);
    hw_heads_free(env, &s->in.heads);
    hw_heads_free(env, &s->in.trailers);
}

static bool
has_ended(const h2ws_stream *s)
{
    return s->life.peer_ended || (s->in.trusted && s->state != HW_CLOSED);
}

/* What a read gives when there are no bytes. Waiting starts the body timeout. */
static int
await_body(h2ws_stream *s)
{
    if (has_ended(s)) {
        return H2WS_END;
    }
    if (s->state == HW_CLOSED) {
        return H2WS_CLOSED;
    }
    if (s->timeouts.body && !s->in.starved && !s->head.connect) {
        s->in.starved = true;
        s->in.starved_at = hw_now(&s->conn->env);
        hw_arm(&s->conn->timer, s->in.starved_at + s->timeouts.body);
    }
    return H2WS_AGAIN;
}

/* A proxy passes a request on as soon as it has the declared length, which may yet prove a lie. */
static size_t
readable(h2ws_stream *s)
{
    size_t size = s->websocket ? hw_websocket_readable(s) : hw_buffer_size(&s->in.bytes);
    bool complete = !s->life.local && (int64_t)s->in.received == s->head.length;

    return size - (size && complete && !has_ended(s));
}

ptrdiff_t
h2ws_stream_peek(h2ws_stream *s, const uint8_t **data)
{
    size_t size = readable(s);

    *data = size ? hw_buffer_bytes(&s->in.bytes) : NULL;
    return size ? (ptrdiff_t)size : s->websocket ? hw_websocket_await(s) : await_body(s);
}

void
h2ws_stream_consume(h2ws_stream *s, size_t size)
{
    size = (size_t)hw_min(size, readable(s));
    if (size) {
        hw_buffer_consume(&s->conn->env, &s->in.bytes, size);
        hw_flow_review(s);
        if (s->websocket) {
            hw_websocket_consumed(s, size);
        }
    }
}

ptrdiff_t
h2ws_stream_read(h2ws_stream *s, void *buffer, size_t size)
{
    const uint8_t *data;
    ptrdiff_t have = h2ws_stream_peek(s, &data);

    if (!data || !size) {
        return have < 0 ? have : 0;
    }
    size = (size_t)hw_min(size, (size_t)have);
    memcpy(buffer, data, size);
    h2ws_stream_consume(s, size);
    return (ptrdiff_t)size;
}

const h2ws_head *
h2ws_stream_trailers(const h2ws_stream *s)
{
    return s->in.trailers && s->life.peer_ended ? &s->in.trailers->view : NULL;
}
