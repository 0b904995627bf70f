/* A proxied WebSocket whose client is a stream. */
#include "loop/loop.h"

#define MOST_AT_ONCE 65536

typedef struct h2a_tunnel {
    h2a_relay relay; /* first */
    h2ws_stream *stream;
    h2ws_backlog held; /* for the stream */
} h2a_tunnel;

#define STREAM(relay) (((const h2a_tunnel *)(relay))->stream)

static ptrdiff_t
write_stream(void *stream, const void *data, size_t size)
{
    const ptrdiff_t taken = h2ws_stream_write(stream, data, size);

    return taken == H2WS_AGAIN ? 0 : taken;
}

static int
send_client(h2a_relay *relay, const char *data, apr_size_t size)
{
    const int result = h2ws_backlog_send(&((h2a_tunnel *)relay)->held, data, size);

    return h2ws_stream_closed(STREAM(relay)) ? H2WS_CLOSED : result;
}

static uint64_t
info(const h2a_relay *relay, h2ws_info which)
{
    return h2ws_stream_info(STREAM(relay), which);
}

static ptrdiff_t
peek(h2a_relay *relay, const char **data)
{
    const ptrdiff_t size = h2ws_stream_peek(STREAM(relay), (const uint8_t **)data);

    /* Frames have their Close. In a pipe, the end may be what the backend waits for. */
    if (size == H2WS_AGAIN && relay->backend->half_close && info(relay, H2WS_INFO_PEER_ENDED) &&
        info(relay, H2WS_INFO_PIPE) && !info(relay, H2WS_INFO_WAITING)) {
        h2a_link_shutdown(relay->backend);
    }
    return H2A_MIN(size, MOST_AT_ONCE);
}

static void
consume(h2a_relay *relay, apr_size_t size)
{
    h2ws_stream_consume(STREAM(relay), size);
}

static void
backend_ended(h2a_relay *relay)
{
    h2ws_stream_end(STREAM(relay), NULL, 0);
}

/* Only a client that takes no output cannot be given an orderly end. */
static void
time_out(h2a_relay *relay)
{
    (info(relay, H2WS_INFO_UNSENT) ? h2ws_stream_time_out
                                   : h2ws_stream_note_timeout)(STREAM(relay));
}

static h2a_tunnel *
open_tunnel(h2a_stream *stream, void (*run)(h2a_job *))
{
    static const h2a_transport transport = {send_client, peek,          consume,
                                            info,        backend_ended, time_out};
    h2a_tunnel *tunnel = apr_palloc(stream->task.c->pool, sizeof(*tunnel));

    *tunnel = (h2a_tunnel){
        .relay = {&transport, stream->task.backend, .subject = &stream->task.subject},
        .stream = stream->handle,
        .held = {.transmit = write_stream, .user = stream->handle},
    };
    h2a_relay_start(&tunnel->relay, stream, run);
    return tunnel;
}

bool
h2a_tunnel_run(h2a_stream *stream, void (*run)(h2a_job *))
{
    h2a_tunnel *tunnel = stream->tunnel ? stream->tunnel : open_tunnel(stream, run);

    stream->tunnel = tunnel;
    if (!tunnel->relay.over) {
        h2a_relay_take_turn(&tunnel->relay);
    }
    if (!tunnel->relay.over) {
        return false;
    }
    h2ws_backlog_clear(&tunnel->held);
    backend_ended(&tunnel->relay);
    return h2a_relay_finish(&tunnel->relay);
}
