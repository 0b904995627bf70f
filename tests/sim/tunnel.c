#include "tunnel.h"

#include "ws_prefix.h"

enum { GRACE = 5000 };

void
tunnel_start(tunnel *t, tunnel_options options)
{
    *t = (tunnel){.options = options};
    t->up.sender =
        (ws_cursor){.from = &t->client.sent, .masked = true, .max_message = options.max_message};
    t->down.sender = (ws_cursor){.from = &t->written};
    peer_start(&t->client, H2WS_SERVER);
    h2ws_conn_set(t->client.conn, H2WS_OPT_SEND_TIMEOUT, 0);
    h2ws_conn_set(t->client.conn, H2WS_OPT_PING, options.ping);
    h2ws_conn_set(t->client.conn, H2WS_OPT_DRAIN, options.drain);
    h2ws_conn_set(t->client.conn, H2WS_OPT_MAX_MESSAGE, options.max_message);
    peer_handshake(&t->client, H2WS_SERVER, options.window);
}

void
tunnel_upgrade(tunnel *t)
{
    if (t->open || t->client.left)
        return;
    TRACE("backend: 101");
    t->open = respond_with_upgrade(t->client.stream, t->client.head) == H2WS_OK;
    CHECK(t->open || h2ws_stream_closed(t->client.stream), "a proper 101 was refused");
    t->up.close_time = t->client.box.now;
}

static bool
faulty(const tunnel_direction *d)
{
    return d->state == WS_BROKEN || d->state == WS_TOO_BIG;
}

static bool
ending(const tunnel *t)
{
    return t->up.sender.closed || t->down.sender.closed || t->client.sent_end || t->client.left ||
           t->backend_gone || t->draining || t->overtaken;
}

static void
follow(tunnel *t, tunnel_direction *d)
{
    if (d->sender.closed)
        return;
    d->state = ws_skip(&d->sender);
    d->close_time = t->client.box.now;
    if (!t->overtaken)
        d->owed = d->sender.offset;
    t->overtaken |= faulty(d);
}

size_t
tunnel_client_send(tunnel *t, const uint8_t *data, size_t size, bool end)
{
    size = peer_send(&t->client, data, size, end);
    follow(t, &t->up);
    return size;
}

size_t
tunnel_backend_write(tunnel *t, const uint8_t *data, size_t size)
{
    peer_events(&t->client);
    if (!t->open || t->backend_gone || !t->client.writable || size == 0)
        return 0;

    bool closed = h2ws_stream_closed(t->client.stream);
    ptrdiff_t taken = h2ws_stream_write(t->client.stream, data, size);
    TRACE("backend: writes %zu: %td", size, taken);
    CHECK(!closed || taken == H2WS_CLOSED, "a write to a closed tunnel gave %td", taken);
    if (taken == H2WS_CLOSED) {
        CHECK(closed || ending(t), "an open tunnel refused a write");
        return size;
    }
    CHECK(taken > 0 || taken == H2WS_AGAIN, "a write gave %td", taken);
    t->client.writable = taken == (ptrdiff_t)size;
    if (taken < 0)
        return 0;
    bytes_add(&t->written, data, taken);
    follow(t, &t->down);
    return taken;
}

size_t
tunnel_backend_read(tunnel *t, size_t size)
{
    const uint8_t *data;

    peer_events(&t->client);
    if (t->backend_gone || t->backend_told || !t->client.readable)
        return 0;

    ptrdiff_t count = h2ws_stream_peek(t->client.stream, &data);
    TRACE("backend: reads %zu of %td", size, count);
    if (count <= 0) {
        t->client.readable = false;
        t->backend_told = count != H2WS_AGAIN;
        return 0;
    }
    CHECK(t->open, "bytes reached a backend that did not upgrade");
    size = MIN(size, (size_t)count);
    bytes_add(&t->read, data, size);
    h2ws_stream_consume(t->client.stream, size);
    return size;
}

void
tunnel_client_reset(tunnel *t)
{
    t->was_reset |= !t->client.left;
    t->close_owed |= !ending(t) && !h2ws_stream_closed(t->client.stream);
    peer_reset(&t->client);
}

void
tunnel_backend_end(tunnel *t, bool release)
{
    if (!t->open || !t->client.stream)
        return;
    TRACE("backend: gone%s", release ? ", and the stream released" : "");
    t->backend_gone = true;
    if (release) {
        h2ws_stream_release(t->client.stream);
        t->client.stream = NULL;
    } else {
        h2ws_stream_end(t->client.stream, NULL, 0);
    }
}

void
tunnel_drain(tunnel *t)
{
    TRACE("host: reload");
    h2ws_conn_shutdown(t->client.conn, true);
    t->draining |= t->options.drain != 0;
}

void
tunnel_wait(tunnel *t, uint64_t time)
{
    t->client.box.now += time;
    if (h2ws_conn_deadline(t->client.conn) <= t->client.box.now)
        t->overtaken |= ending(t);
    machine_expire(&t->client.box, t->client.conn);
    t->overtaken |= t->client.stream && h2ws_stream_closed(t->client.stream);
}

static void
check_own_close(const tunnel *t, unsigned code, const char *who)
{
    bool broken = t->up.state == WS_BROKEN || t->down.state == WS_BROKEN;
    bool backend_failed = t->backend_gone || t->down.state == WS_BROKEN;
    bool going_away = t->was_reset || t->draining || t->options.ping || t->overtaken;

    CHECK(code == 1002   ? broken
          : code == 1009 ? t->up.state == WS_TOO_BIG
          : code == 1001 ? going_away || t->client.sent_end
                         : backend_failed,
          "the %s got a Close %u for no reason", who, code);
}

/* Returns how much of what was sent has arrived. */
static size_t
check_way(const tunnel *t, const tunnel_direction *d, ws_cursor *receiver, const char *who)
{
    unsigned code;
    size_t arrived = check_prefix(&d->sender, receiver, t->options.ping, who, &code);

    if (code)
        check_own_close(t, code, who);
    return arrived;
}

static void
check_backend(const tunnel *t)
{
    ws_cursor backend = {.from = &t->read, .masked = true};
    size_t arrived = check_way(t, &t->up, &backend, "backend");

    if (!t->open || t->backend_gone)
        return;
    CHECK(arrived >= t->up.owed, "the backend lost the whole frame at byte %zu", arrived);
    CHECK(backend.closed || !t->close_owed || t->up.state != WS_NOTHING,
          "the backend got no Close after the client's reset");
}

static void
check_client(const tunnel *t)
{
    const ws_peer *c = &t->client;
    ws_cursor client = {.from = &c->got};
    size_t arrived = check_way(t, &t->down, &client, "client");
    bool timed_out = t->options.ping && c->got_reset && c->reset_code != H2WS_NO_ERROR;

    if (!t->open || c->left || timed_out || c->box.warnings)
        return;
    CHECK(arrived >= t->down.owed, "the client lost the whole frame at byte %zu", arrived);
    if (t->down.state == WS_CUT)
        return;
    CHECK(client.closed || !faulty(&t->up) || t->backend_gone || c->sent_end,
          "the client got no Close for its bad frame");
    if (t->down.sender.closed && !t->up.sender.closed && !c->sent_end && !faulty(&t->up) &&
        !t->draining && t->down.owed == t->down.sender.offset)
        CHECK(c->end_time >= t->down.close_time + GRACE, "END_STREAM did not wait for a Close");
    if (t->down.sender.closed && t->up.sender.closed)
        CHECK(c->got_end && (!c->got_reset || (c->reset_code == H2WS_NO_ERROR &&
                                               c->reset_time >= c->end_time + GRACE)),
              "a clean close did not end with END_STREAM alone");
}

static void
read_everything(tunnel *t)
{
    ws_peer *client = &t->client;

    do {
        if (client->credit == 0 && !client->got_end && !client->got_reset)
            peer_grant(client, DEFAULT_WINDOW);
    } while (peer_pull(client, DEFAULT_FRAME) || tunnel_backend_read(t, SIZE_MAX));
}

void
tunnel_settle(tunnel *t)
{
    ws_peer *client = &t->client;

    TRACE("settling");
    tunnel_upgrade(t);
    for (int round = 0; round < 20; round++) {
        read_everything(t);
        uint64_t deadline = h2ws_conn_deadline(client->conn);
        if (deadline == H2WS_NEVER)
            break;
        tunnel_wait(t, MAX(deadline, client->box.now) - client->box.now);
    }
    /* A backend that stops inside a frame leaves no place for a Ping. The proxy's timeout ends it.
     */
    if (ending(t) || (t->options.ping && t->down.state != WS_CUT)) {
        CHECK(client->left || client->got_reset || (client->got_end && client->sent_end) ||
                  client->box.warnings,
              "the stream stays open for good");
        CHECK(t->backend_gone || t->backend_told, "the backend's connection stays open for good");
        CHECK(!client->stream || client->closed_events == 1, "the host got no CLOSED event");
    } else if (!t->options.ping && !client->box.warnings) {
        CHECK(!client->got_end && !client->got_reset, "an idle WebSocket was ended");
    }
    check_backend(t);
    check_client(t);
}

void
tunnel_stop(tunnel *t)
{
    peer_stop(&t->client);
    bytes_free(&t->written);
    bytes_free(&t->read);
}
