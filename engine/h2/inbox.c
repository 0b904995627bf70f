/* The host's side of a body that arrives. */
#include "h2/flow.h"
#include "h2/stream.h"
#include "ws/relay.h"

static int
tunnel_status(const h2ws_stream *s)
{
    if (s->state != HW_CLOSED && !s->ended) {
        return H2WS_AGAIN;
    }
    return s->ws->in.closed || s->peer_ended ? H2WS_END : H2WS_CLOSED;
}

static int
body_status(h2ws_stream *s)
{
    if (s->peer_ended || (hw_ws_is(s, HW_WS_REFUSED) && !s->local)) {
        return H2WS_END;
    }
    if (s->state == HW_CLOSED) {
        return H2WS_CLOSED;
    }
    hw_flow_await(s);
    return H2WS_AGAIN;
}

/* A proxy passes a request on as soon as it has the declared length, which may yet prove a lie. */
static size_t
readable(const h2ws_stream *s)
{
    size_t size = hw_buffer_size(&s->in);
    return size - (size && !s->local && !s->peer_ended && (int64_t)s->bytes_in == s->length_in);
}

ptrdiff_t
h2ws_stream_peek(h2ws_stream *s, const uint8_t **data)
{
    bool tunnel = hw_ws_is(s, HW_WS_OPEN);

    *data = NULL;
    if (hw_ws_is(s, HW_WS_REQUESTED)) {
        return s->state == HW_CLOSED ? H2WS_CLOSED : H2WS_AGAIN;
    }
    if (tunnel) {
        hw_tunnel_after_reset(s);
    }
    if (!readable(s)) {
        return tunnel ? tunnel_status(s) : body_status(s);
    }
    *data = hw_buffer_bytes(&s->in);
    return (ptrdiff_t)readable(s);
}

void
h2ws_stream_consume(h2ws_stream *s, size_t size)
{
    size = (size_t)hw_min(size, readable(s));
    if (!size || hw_ws_is(s, HW_WS_REQUESTED)) {
        return;
    }
    hw_buffer_consume(&s->conn->env, &s->in, size);
    hw_flow_review(s);
    if (s->tunnel && !s->ws->out.closed) {
        hw_tunnel_active(s);
    }
}

ptrdiff_t
h2ws_stream_read(h2ws_stream *s, void *buffer, size_t size)
{
    const uint8_t *data;
    ptrdiff_t have = h2ws_stream_peek(s, &data);

    if (have <= 0 || !size) {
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
    return s->trailers_in && s->peer_ended ? &s->trailers_in->view : NULL;
}
