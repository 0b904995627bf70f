#include "ws_peer.h"

enum { STREAM = 1 };

static void
feed(ws_peer *peer, frame *f)
{
    bytes wire = {0};

    frame_trace(f, "peer", "sends");
    frame_write(f, &wire);
    size_t cut = one_in(2) ? below(wire.size) : 0;
    if (cut)
        feed_copy(peer->conn, wire.data, cut);
    feed_copy(peer->conn, wire.data + cut, wire.size - cut);
    bytes_free(&wire);
    frame_free(f);
}

static void
feed_head(ws_peer *peer, const char *const *texts)
{
    frame *f = frame_new(HEADERS, 0, STREAM);
    nghttp2_hd_deflater *deflater;

    for (; *texts; texts += 2)
        frame_add_field(f, texts[0], texts[1]);
    CHECK(nghttp2_hd_deflate_new(&deflater, 4096) == 0, "the test is out of memory");
    frame_deflate(f, deflater);
    nghttp2_hd_deflate_del(deflater);
    feed(peer, f);
}

void
peer_start(ws_peer *peer, h2ws_role engine_role)
{
    *peer = (ws_peer){.window = DEFAULT_WINDOW, .writable = true};
    machine_start(&peer->box, "engine");
    peer->conn = h2ws_conn_new(engine_role, &peer->box.system, &peer->box);
    reader_start(&peer->output, engine_role);
}

void
peer_handshake(ws_peer *peer, h2ws_role engine_role, uint32_t window)
{
    frame *settings = frame_new(SETTINGS, 0, 0);

    bytes_add_number(&settings->payload, (uint64_t)INITIAL_WINDOW_SIZE << 32 | window, 6);
    bytes_add_number(&settings->payload,
                     (uint64_t)NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL << 32 | 1, 6);
    peer->credit = window;
    if (engine_role == H2WS_SERVER)
        h2ws_conn_feed(peer->conn, NGHTTP2_CLIENT_MAGIC, H2WS_PREFACE_SIZE);
    feed(peer, settings);
    feed(peer, frame_with_number(WINDOW_UPDATE, 0, MAX_ID - DEFAULT_WINDOW));
    if (engine_role == H2WS_SERVER) {
        peer_pull(peer, 1024);
        feed_head(peer, (const char *[]){":method", "CONNECT", ":protocol", "websocket", ":scheme",
                                         "https", ":authority", "example.test", ":path", "/",
                                         "sec-websocket-version", "13", NULL});
    } else {
        h2ws_field fields[] = {FIELD(":scheme", "https"), FIELD(":authority", "example.test"),
                               FIELD(":path", "/")};

        h2ws_ws_open(peer->conn, fields, COUNT(fields), &peer->stream);
        peer_pull(peer, 1024);
        feed_head(peer, (const char *[]){":status", "200", NULL});
    }
    peer_events(peer);
    CHECK(peer->head, "the WebSocket's head did not reach the host");
}

size_t
peer_send(ws_peer *peer, const uint8_t *data, size_t size, bool end)
{
    size_t part = MIN(MIN(size, DEFAULT_FRAME), (size_t)peer->window);

    end = end && part == size;
    if (peer->sent_end || peer->left || peer->got_reset || (part == 0 && !end))
        return 0;

    frame *f = frame_new(DATA, end ? END_STREAM : 0, STREAM);
    bytes_add(&f->payload, data, part);
    bytes_add(&peer->sent, data, part);
    peer->window -= (int64_t)part;
    peer->sent_end = end;
    feed(peer, f);
    return part;
}

void
peer_grant(ws_peer *peer, uint32_t credit)
{
    if (peer->left || credit == 0 || peer->credit + credit > MAX_ID)
        return;
    peer->credit += credit;
    feed(peer, frame_with_number(WINDOW_UPDATE, STREAM, credit));
}

void
peer_reset(ws_peer *peer)
{
    if (!peer->left)
        feed(peer, frame_with_number(RST_STREAM, STREAM, H2WS_CANCEL));
    peer->left = true;
    CHECK(!peer->stream || h2ws_stream_closed(peer->stream), "a reset stream is not closed");
}

void
peer_vanish(ws_peer *peer)
{
    TRACE("peer: the connection is lost");
    h2ws_conn_lost(peer->conn);
    peer->left = true;
}

static void
receive(ws_peer *peer, const frame *f)
{
    frame_trace(f, "peer", "gets");
    peer->got_error |= f->type == GOAWAY && frame_number(f, 4) != H2WS_NO_ERROR;
    CHECK(!peer->got_error || peer->box.warnings, "a WebSocket cost the whole connection");
    if (f->id != STREAM)
        return;
    CHECK(!peer->got_reset, "a frame follows RST_STREAM");
    if (f->type == WINDOW_UPDATE) {
        peer->window += frame_number(f, 0);
    } else if (f->type == RST_STREAM) {
        peer->got_reset = true;
        peer->reset_code = frame_number(f, 0);
        peer->reset_time = peer->box.now;
    } else if (f->type == DATA) {
        CHECK(!peer->got_end, "DATA follows END_STREAM");
        peer->credit -= (int64_t)f->payload.size;
        CHECK(peer->credit >= 0, "the window is overdrawn");
        bytes_add(&peer->got, f->payload.data, f->payload.size);
    }
    if (f->type == DATA || f->type == HEADERS) {
        peer->got_end = f->flags & END_STREAM;
        peer->end_time = peer->box.now;
    }
}

bool
peer_pull(ws_peer *peer, size_t size)
{
    uint8_t *buffer = zeroed(size);

    size = h2ws_conn_output(peer->conn, buffer, size, NULL);
    reader_add(&peer->output, buffer, size, 0);
    free(buffer);
    for (frame *f; (f = reader_take(&peer->output)); frame_free(f))
        receive(peer, f);
    return size != 0;
}

void
peer_events(ws_peer *peer)
{
    for (h2ws_event event; h2ws_conn_event(peer->conn, &event);) {
        CHECK(peer->closed_events == 0, "an event follows CLOSED");
        if (event.type == H2WS_EVENT_HEAD) {
            peer->stream = event.stream;
            peer->head = event.head;
        }
        peer->closed_events += event.type == H2WS_EVENT_CLOSED;
        peer->readable |= event.type != H2WS_EVENT_WRITABLE;
        peer->writable |= event.type != H2WS_EVENT_READABLE;
    }
}

void
peer_stop(ws_peer *peer)
{
    if (peer->stream)
        h2ws_stream_release(peer->stream);
    h2ws_conn_free(peer->conn);
    machine_stop(&peer->box);
    reader_stop(&peer->output);
    bytes_free(&peer->sent);
    bytes_free(&peer->got);
}
