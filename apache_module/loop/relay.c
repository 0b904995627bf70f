/* Moves a proxied WebSocket's bytes, whichever transport its client has. */
#include "loop/loop.h"

/* How long a backend may be silent once the client has ended without a Close. */
#define AFTER_CLIENTS_END 5000

static bool
is(const h2a_relay *relay, h2ws_info info)
{
    return relay->transport->info(relay, info);
}

/* False while the client takes no more. */
static bool
downstream(h2a_relay *relay)
{
    h2a_link *backend = relay->backend;
    int result = relay->transport->send(relay, NULL, 0);
    apr_size_t size;
    const char *data;

    if (result == H2WS_OK && !backend->linger.started && backend->watch.readable) {
        /* Without room, a little is read all the same: only a short write earns an event. */
        size = H2A_MAX(relay->transport->info(relay, H2WS_INFO_ROOM), 4096);
        if ((size = h2a_link_read(backend, size, &data))) {
            result = relay->transport->send(relay, data, size);
            relay->silent_since = h2a_loop.now;
        }
    }
    if (result == H2WS_CLOSED || backend->linger.started) {
        h2a_link_abandon(backend);
        h2a_link_discard(backend);
    }
    if (result != H2WS_AGAIN && backend->ended) {
        relay->transport->backend_ended(relay);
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

    while (result != H2WS_AGAIN && (size = relay->transport->peek(relay, &data)) > 0) {
        result = h2a_link_send(relay->backend, data, size);
        relay->silent_since = h2a_loop.now;
        relay->transport->consume(relay, size);
    }
    relay->over = size < 0 && size != H2WS_AGAIN;
    return result != H2WS_AGAIN;
}

/* A message that waits for the rate is no silence, and no fault of the backend. */
static void
excuse_waiting(h2a_relay *relay)
{
    if (relay->backend_takes && is(relay, H2WS_INFO_WAITING)) {
        relay->silent_since = h2a_loop.now;
        h2ws_linger_excuse(&relay->backend->linger, h2a_loop.now);
    }
}

void
h2a_relay_take_turn(h2a_relay *relay)
{
    h2a_link *backend = relay->backend;
    bool client_takes, left;
    uint64_t deadline;

    excuse_waiting(relay);
    client_takes = downstream(relay);
    relay->backend_takes = upstream(relay);

    left = backend->shut && !is(relay, H2WS_INFO_PIPE);
    deadline =
        relay->silent_since + H2A_MIN(backend->timeout, left ? AFTER_CLIENTS_END : H2WS_NEVER);
    if (backend->may_be_silent && client_takes && relay->backend_takes && !left) {
        deadline = H2WS_NEVER;
    }
    if (backend->timed_out) {
        relay->transport->time_out(relay);
        relay->over = true;
    } else if (!relay->over && !left && h2a_loop.now >= deadline) {
        h2a_log_about(APLOG_MARK, APLOG_INFO, APR_TIMEUP, relay->subject,
                      "closing a silent WebSocket; see Timeout, ProxyTimeout and H2WSPing");
        relay->transport->time_out(relay);
    }
    relay->over |= h2a_loop.now >= deadline || h2a_loop.phase == H2A_STOPPING;
    if (relay->over) {
        return;
    }
    /* Lingering may just have given up on the backend, which then raises no event. */
    if (client_takes && backend->ended) {
        relay->transport->backend_ended(relay);
        /* Messages that wait for the rate have nowhere to go, unless a pipe's backend reads on. */
        relay->over =
            is(relay, H2WS_INFO_WAITING) && (backend->broken || !is(relay, H2WS_INFO_PIPE));
    }
    h2a_link_wait(backend, client_takes ? APR_POLLIN : 0, deadline);
}

bool
h2a_relay_finish(h2a_relay *relay)
{
    h2a_link_abandon(relay->backend);
    return h2a_link_finish(relay->backend, true);
}

void
h2a_relay_start(h2a_relay *relay, void *owner, void (*run)(h2a_job *))
{
    relay->silent_since = h2a_loop.now;
    relay->backend->subject = relay->subject;
    relay->backend->is_backend = true;
    h2a_link_start(relay->backend, owner, run);
}
