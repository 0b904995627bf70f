#include "tunnel.h"

enum { GRACE = 5000, LINGER_CHECK = 500 };

void
tunnel_start(tunnel *t, h2ws_rules rules, uint32_t window)
{
    *t = (tunnel){.rules = rules};
    peer_start(&t->client, H2WS_SERVER);
    h2ws_conn_set(t->client.conn, H2WS_OPT_SEND_TIMEOUT, 0);
    h2ws_conn_set(t->client.conn, H2WS_OPT_STRICT, rules.strict);
    peer_handshake(&t->client, H2WS_SERVER, window);
    model_start(&t->model, &t->client.sent, &t->written, rules, &t->client.box);
}

void
tunnel_upgrade(tunnel *t)
{
    if (t->open || t->client.left)
        return;
    TRACE("backend: 101");
    t->open = respond_with_upgrade(t->client.stream, t->client.head, &t->rules) == H2WS_OK;
    CHECK(t->open || h2ws_stream_closed(t->client.stream), "a proper 101 was refused");
}

static bool
is_interrupted(const tunnel *t)
{
    return t->client.sent_end || t->client.left || t->backend_gone;
}

static bool
must_end(const tunnel *t)
{
    return model_must_end(&t->model) || is_interrupted(t);
}

static bool
ending(const tunnel *t)
{
    return must_end(t) || t->model.overtaken;
}

size_t
tunnel_client_send(tunnel *t, const uint8_t *data, size_t size, bool end)
{
    if (is_interrupted(t))
        model_interrupt(&t->model);
    size = peer_send(&t->client, data, size, end);
    model_follow(&t->model, &t->model.up, t->client.sent_end);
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
    if (!t->model.down.sender.closed)
        t->close_time = t->client.box.now;
    model_follow(&t->model, &t->model.down, t->client.sent_end);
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
    model_check_pace(&t->model, &t->read, t->read.size);
    return size;
}

void
tunnel_client_reset(tunnel *t)
{
    t->model.left |= !t->client.left;
    t->close_owed |= !ending(t) && !t->model.strayed && !h2ws_stream_closed(t->client.stream);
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
    t->model.draining |= t->rules.drain != 0;
}

void
tunnel_wait(tunnel *t, uint64_t time)
{
    t->client.box.now += time;
    if (h2ws_conn_deadline(t->client.conn) <= t->client.box.now)
        t->model.overtaken |= ending(t);
    machine_expire(&t->client.box, t->client.conn);
    t->model.overtaken |= t->client.stream && h2ws_stream_closed(t->client.stream);
    if (!is_interrupted(t))
        model_note_drain(&t->model, h2ws_stream_info(t->client.stream, H2WS_INFO_CLOSE_CODE));

    /* No event tells of a closed stream's token, so a host that lingers looks for itself. */
    t->client.readable |= t->client.stream && h2ws_stream_closed(t->client.stream);
}

static void
check_backend(const tunnel *t)
{
    const ws_way *up = &t->model.up;
    bool all = t->open && !t->backend_gone;
    ws_outcome got = model_check(&t->model, up, &t->read, all);

    if (!all)
        return;
    CHECK(got.closed || !t->close_owed || up->state != WS_NOTHING,
          "the backend got no Close after the client's reset");
}

static void
check_client(const tunnel *t)
{
    const ws_peer *c = &t->client;
    const ws_way *up = &t->model.up, *down = &t->model.down;
    bool timed_out = t->rules.ping && c->got_reset && c->reset_code != H2WS_NO_ERROR;
    bool abrupt = t->model.draining && t->rules.drain_code == H2WS_ABRUPT;
    bool all = t->open && !c->left && !timed_out && !c->got_error;
    ws_outcome got = model_check(&t->model, down, &c->got, all);

    if (!all || down->state == WS_CUT || t->model.strayed)
        return;
    CHECK(got.closed || !up->answerable || t->backend_gone || c->sent_end || abrupt,
          "the client got no Close for its bad frame");
    if (down->sender.closed && !up->sender.closed && !c->sent_end && !up->refused &&
        !t->model.draining && !t->model.hasty && down->owed == down->sender.offset)
        CHECK(c->end_time >= t->close_time + GRACE, "END_STREAM did not wait for a Close");
    if (down->sender.closed && up->sender.closed)
        CHECK(c->got_end && (!c->got_reset || (c->reset_code == H2WS_NO_ERROR &&
                                               c->reset_time >= c->end_time + GRACE)),
              "a clean close did not end with END_STREAM alone");
}

void
tunnel_flush(tunnel *t)
{
    ws_peer *client = &t->client;

    do {
        if (client->credit == 0 && !client->got_end && !client->got_reset)
            peer_grant(client, DEFAULT_WINDOW);
    } while (peer_pull(client, DEFAULT_FRAME) || tunnel_backend_read(t, SIZE_MAX));
}

static bool
is_waiting(const tunnel *t)
{
    return !t->backend_gone && h2ws_stream_info(t->client.stream, H2WS_INFO_WAITING);
}

void
tunnel_settle(tunnel *t)
{
    ws_peer *client = &t->client;

    TRACE("settling");
    tunnel_upgrade(t);
    for (int round = 0; round < MOST_TIMERS; round += !is_waiting(t)) {
        tunnel_flush(t);
        uint64_t deadline = h2ws_conn_deadline(client->conn);
        if (is_waiting(t) && h2ws_stream_closed(client->stream))
            deadline = client->box.now + LINGER_CHECK;
        CHECK(!is_waiting(t) || deadline - client->box.now <= LINGER_CHECK,
              "a message waits with no deadline");
        if (deadline == H2WS_NEVER)
            break;
        tunnel_wait(t, MAX(deadline, client->box.now) - client->box.now);
    }
    bool stays = !t->model.hasty && (t->model.piped || (!t->rules.ping && !t->model.strayed));

    /* A backend that stops inside a frame leaves no place for a Ping, and a pipe gets none. */
    if (must_end(t) || (t->rules.ping && t->model.down.state != WS_CUT && !t->model.strayed)) {
        CHECK(client->left || client->got_reset || (client->got_end && client->sent_end) ||
                  client->got_error,
              "the stream stays open for good");
        CHECK(t->backend_gone || t->backend_told, "the backend's connection stays open for good");
        CHECK(!client->stream || client->closed_events == 1, "the host got no CLOSED event");
    } else if (stays && !client->got_error) {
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
