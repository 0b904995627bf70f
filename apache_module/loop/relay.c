/* Moves a proxied WebSocket's bytes. The first four functions hide which transport its client has.
 */
#include "loop/loop.h"

#define MOST_AT_ONCE 65536

static ptrdiff_t
write_stream(void *stream, const void *data, size_t size)
{
    const ptrdiff_t taken = h2ws_stream_write(stream, data, size);

    return taken == H2WS_AGAIN ? 0 : taken;
}

/* As an h2ws_driver's `send`. */
static int
send_client(h2a_relay *relay, const char *data, apr_size_t size)
{
    int result;

    if (relay->client) {
        return h2a_link_send(relay->client, data, size);
    }
    result = h2ws_backlog_send(&relay->held, data, size);
    return h2ws_stream_closed(relay->stream) ? H2WS_CLOSED : result;
}

/* As h2ws_stream_peek(): any end says that the backend is to be closed. */
static ptrdiff_t
read_client(h2a_relay *relay, const char **data)
{
    h2a_link *client = relay->client;
    ptrdiff_t size;

    if (!client) {
        size = h2ws_stream_peek(relay->stream, (const uint8_t **)data);
        /* Frames have their Close. In a pipe, the end may be what the backend waits for. */
        if (size == H2WS_AGAIN && relay->backend->half_close &&
            h2ws_stream_info(relay->stream, H2WS_INFO_PEER_ENDED) &&
            h2ws_stream_info(relay->stream, H2WS_INFO_PIPE)) {
            h2a_link_shutdown(relay->backend);
        }
        return H2A_MIN(size, MOST_AT_ONCE);
    }
    if ((size = (ptrdiff_t)h2a_link_read(client, MOST_AT_ONCE, data))) {
        return size;
    }
    if (client->ended && relay->backend->half_close) {
        h2a_link_shutdown(relay->backend);
    }
    return H2WS_AGAIN;
}

static void
end_client(h2a_relay *relay)
{
    if (relay->stream) {
        h2ws_stream_end(relay->stream, NULL, 0);
    } else if (relay->backend->half_close) {
        h2a_link_shutdown(relay->client);
    }
}

/* When mod_proxy would end it. For a stream, the engine says so through read_client(). */
static bool
links_are_done(const h2a_relay *relay)
{
    const h2a_link *client = relay->client, *backend = relay->backend;

    return client &&
           ((client->ended && (backend->ended || client->broken || !backend->half_close)) ||
            (backend->ended && (backend->broken || !backend->half_close)));
}

/* False while the client takes no more. */
static bool
downstream(h2a_relay *relay)
{
    h2a_link *backend = relay->backend;
    int result = send_client(relay, NULL, 0);
    apr_size_t size = MOST_AT_ONCE;
    const char *data;

    if (result == H2WS_OK && !backend->linger.started && backend->watch.readable) {
        /* Without room, a little is read all the same: only a short write earns an event. */
        if (relay->stream) {
            size = H2A_MAX(h2ws_stream_info(relay->stream, H2WS_INFO_ROOM), 4096);
        }
        if ((size = h2a_link_read(backend, size, &data))) {
            result = send_client(relay, data, size);
            relay->silent_since = h2a_loop.now;
        }
    }
    if (result == H2WS_CLOSED || backend->linger.started) {
        h2a_link_abandon(backend);
        h2a_link_discard(backend);
    }
    if (result != H2WS_AGAIN && backend->ended) {
        end_client(relay);
    }
    return result != H2WS_AGAIN;
}

/* False while the backend takes no more. */
static bool
upstream(h2a_relay *relay)
{
    int result = h2a_link_send(relay->backend, NULL, 0);
    ptrdiff_t size = H2WS_AGAIN;
    const char *data;

    while (result != H2WS_AGAIN && (size = read_client(relay, &data)) > 0) {
        result = h2a_link_send(relay->backend, data, size);
        relay->silent_since = h2a_loop.now;
        if (relay->stream) {
            h2ws_stream_consume(relay->stream, size);
        }
    }
    relay->over = size < 0 && size != H2WS_AGAIN;
    return result != H2WS_AGAIN;
}

/* The loop does not follow a link's frames, so a drain can only close it. */
static uint64_t
deadline_of(h2a_relay *relay)
{
    if (h2a_loop.phase == H2A_DRAINING && relay->drain && relay->drain_at == H2WS_NEVER) {
        relay->drain_at = h2a_loop.now + ap_random_pick(0, relay->drain);
    }
    return H2A_MIN(relay->silent_since + relay->backend->timeout, relay->drain_at);
}

/* Sets `over`, or waits for the next turn. */
static void
take_turn(h2a_relay *relay)
{
    const bool client_takes = downstream(relay), backend_takes = upstream(relay);
    const uint64_t deadline = deadline_of(relay);

    if (!relay->over && h2a_loop.now >= deadline && relay->stream) {
        h2a_log(APLOG_MARK, APLOG_INFO, APR_TIMEUP, relay->owner->c, relay->owner->server,
                "closing a silent WebSocket; see Timeout, ProxyTimeout and H2WSPing");
        /* Only a client that takes no output cannot be given an orderly end. */
        (h2ws_stream_info(relay->stream, H2WS_INFO_UNSENT)
             ? h2ws_stream_time_out
             : h2ws_stream_note_timeout)(relay->stream);
    }
    relay->over |=
        links_are_done(relay) || h2a_loop.now >= deadline || h2a_loop.phase == H2A_STOPPING;
    if (relay->over) {
        return;
    }
    /* Lingering may just have given up on the backend, which then raises no event. */
    if (client_takes && relay->backend->ended) {
        end_client(relay);
    }
    h2a_link_wait(relay->backend, client_takes ? APR_POLLIN : 0, deadline);
    if (relay->client) {
        h2a_link_wait(relay->client, backend_takes ? APR_POLLIN : 0, H2WS_NEVER);
    }
}

bool
h2a_relay_run(h2a_relay *relay)
{
    bool closed;

    if (!relay->over) {
        take_turn(relay);
    }
    if (!relay->over) {
        return false;
    }
    if (relay->stream) {
        h2ws_backlog_clear(&relay->held);
        end_client(relay);
    }
    h2a_link_abandon(relay->backend);
    closed = h2a_link_finish(relay->backend, true);
    return (!relay->client || h2a_link_finish(relay->client, true)) && closed;
}

void
h2a_relay_start(h2a_relay *relay, void *owner, void (*run)(h2a_job *))
{
    relay->held = (h2ws_backlog){.transmit = write_stream, .user = relay->stream};
    relay->silent_since = h2a_loop.now;
    relay->drain_at = H2WS_NEVER;
    h2a_link_start(relay->backend, owner, run);
    if (relay->client) {
        h2a_link_start(relay->client, owner, run);
    }
}
