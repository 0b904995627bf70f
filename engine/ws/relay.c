#include "ws/relay.h"

#include "h2/event.h"
#include "h2/flow.h"
#include "h2/log.h"
#include "h2/scheduler.h"
#include "h2/stream.h"

enum { ENDPOINT_MESSAGE = 16 << 20 };

static bool
is_inward(const h2ws_stream *s, const hw_ws_way *way)
{
    return way == &s->ws->in;
}

/* Whether bytes that go this way still have a reader. */
static bool
carries(const h2ws_stream *s, const hw_ws_way *way)
{
    return !way->closed && (is_inward(s, way) ? !s->released : hw_stream_may_write(s));
}

/* Tells the reader about what was appended to a buffer that held `before` bytes. */
static void
announce(h2ws_stream *s, const hw_ws_way *way, size_t before)
{
    if (!is_inward(s, way)) {
        s->conn->buffered += hw_buffer_size(&s->out) - before;
    } else if (s->state != HW_CLOSED) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
}

static hw_buffer *
buffer_of(h2ws_stream *s, const hw_ws_way *way)
{
    return is_inward(s, way) ? &s->in : &s->out;
}

/* Bytes have been lost, so nothing may follow. */
static void
out_of_memory(h2ws_stream *s, hw_ws_way *way)
{
    way->closed = true;
    hw_stream_out_of_memory(s);
}

/* `more` is how much is likely to follow at once. */
static void
pass(h2ws_stream *s, hw_ws_way *way, const hw_ws_piece *piece, size_t more)
{
    hw_buffer *to = buffer_of(s, way);
    size_t before = hw_buffer_size(to);

    if (!carries(s, way)) {
        return;
    }
    if (!hw_buffer_reserve(&s->conn->env, to, piece->size + more)) {
        out_of_memory(s, way);
        return;
    }
    hw_buffer_append(&s->conn->env, to, piece->data, piece->size);
    way->messages += piece->ends_message;
    announce(s, way, before);
}

static void
insert(h2ws_stream *s, hw_ws_way *way, unsigned opcode, bool final, const void *data, size_t size)
{
    hw_buffer *to = buffer_of(s, way);
    size_t before = hw_buffer_size(to);

    if (!carries(s, way)) {
        return;
    }
    if (hw_ws_append(&s->conn->env, to, opcode, final, way->scanner.masked, data, size)) {
        announce(s, way, before);
    } else {
        out_of_memory(s, way);
    }
}

/* Adds the engine's own frames, if this way is between two frames. */
static void
insert_due(h2ws_stream *s, hw_ws_way *way)
{
    hw_ws *ws = s->ws;

    if (way->inside) {
        return;
    }
    if (way->close_due) {
        uint8_t code[2] = {(uint8_t)(way->close_due >> 8), (uint8_t)way->close_due};
        insert(s, way, H2WS_CLOSE, true, code, sizeof code);
        way->close_due = 0;
        way->closed = true;
    } else if (ws->ping_due && !is_inward(s, way)) {
        insert(s, way, H2WS_PING, true, HW_WS_PING_PAYLOAD, sizeof HW_WS_PING_PAYLOAD - 1);
        ws->ping_due = false;
        ws->ping_offset = s->bytes_out + hw_buffer_size(&s->out);
    }
}

void
hw_tunnel_active(h2ws_stream *s)
{
    if (hw_tunnel_closing(s)) {
        s->ws->active_at = hw_now(s->conn);
        hw_arm(s->conn, s->ws->active_at + HW_WS_PATIENCE);
    }
}

static void
note_close(h2ws_stream *s, hw_party closer, unsigned code)
{
    if (!s->ws->closer) {
        s->ws->closer = closer;
        s->ws->close_code = (uint16_t)code;
        hw_tunnel_active(s);
    }
}

void
hw_tunnel_finish(h2ws_stream *s)
{
    if (!s->ended && s->state != HW_CLOSED) {
        s->ended = true;
        hw_raise(s, H2WS_EVENT_READABLE);
        hw_schedule(s);
    }
}

/* After a Close, END_STREAM waits for the peer's: Chromium reports 1006 otherwise. */
static void
review(h2ws_stream *s)
{
    if (s->ws->out.closed ? s->ws->peer_done : s->ws->host_done) {
        hw_tunnel_finish(s);
    } else {
        hw_schedule(s);
    }
}

static void
close_both_ways(h2ws_stream *s, unsigned code)
{
    hw_ws *ws = s->ws;

    note_close(s, HW_BY_ENGINE, code);
    /* An endpoint learns of it from the peer's answer, or from the stream's end. */
    if (!ws->endpoint && !ws->in.closed && !ws->in.close_due) {
        ws->in.close_due = (uint16_t)code;
        insert_due(s, &ws->in);
    }
    if (!ws->out.closed && !ws->out.close_due) {
        ws->out.close_due = (uint16_t)code;
        insert_due(s, &ws->out);
    }
}

void
hw_tunnel_close(h2ws_stream *s, unsigned code)
{
    close_both_ways(s, code);
    review(s);
}

void
hw_tunnel_ping(h2ws_stream *s)
{
    s->ws->ping_due = true;
    insert_due(s, &s->ws->out);
    hw_schedule(s);
}

static void
check_size(h2ws_stream *s)
{
    hw_ws *ws = s->ws;
    uint32_t limit = hw_option(s, H2WS_OPT_MAX_MESSAGE);

    if (!limit && ws->endpoint) {
        limit = ENDPOINT_MESSAGE;
    }
    if (limit && ws->in.scanner.message > limit && !ws->in.closed) {
        hw_log_limit(s->conn, HW_LIMIT_MESSAGE, s->id, "sent a WebSocket message over %u bytes",
                     limit);
        close_both_ways(s, HW_WS_TOO_BIG);
        ws->in.closed = true;
        hw_raise(s, H2WS_EVENT_READABLE);
    }
}

/* Scanning goes on after a Close, to find the one that answers it. */
static void
relay(h2ws_stream *s, hw_ws_way *way, const uint8_t *data, size_t size)
{
    bool inward = is_inward(s, way);

    while (size && s->state != HW_CLOSED && !(inward ? s->ws->peer_done : way->closed)) {
        hw_ws_piece piece;
        size_t used = hw_ws_scan(&way->scanner, data, size, &piece);
        data += used;
        size -= used;
        if (piece.kind == HW_WS_NOTHING) {
            return;
        }

        if (inward && piece.kind == HW_WS_DATA_HEADER) {
            check_size(s);
        }
        pass(s, way, &piece, size);
        way->inside = way->scanner.left;
        if (piece.opcode == H2WS_CLOSE) {
            way->closed = true;
            s->ws->peer_done |= inward;
            note_close(s, inward ? HW_BY_PEER : HW_BY_HOST, hw_ws_close_code(&piece));
        }
        insert_due(s, way);
    }
}

void
hw_tunnel_from_peer(h2ws_stream *s, const uint8_t *data, size_t size)
{
    hw_ws *ws = s->ws;

    if (hw_option(s, H2WS_OPT_PING)) {
        ws->heard_at = hw_now(s->conn);
        ws->pinged = false;
    }
    /* A peer that talks is not stalled, though it does not read. */
    if (s->backlogged && hw_option(s, H2WS_OPT_TIME_STALLS) && !hw_tunnel_closing(s)) {
        s->progress_at = hw_now(s->conn);
    }
    relay(s, &ws->in, data, size);
    if (ws->in.scanner.fault && !ws->peer_done) {
        hw_log_peer(s->conn, s->id, "broke WebSocket framing with %s", ws->in.scanner.fault);
        ws->peer_done = true;
        close_both_ways(s, HW_WS_PROTOCOL_ERROR);
    }
    review(s);
}

/* The end is held back from the host, or a proxy would drop the backend's last words. */
void
hw_tunnel_peer_ended(h2ws_stream *s)
{
    s->ws->peer_done = true;
    if (s->ws->endpoint) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    hw_tunnel_active(s);
    review(s);
}

void
hw_tunnel_from_host(h2ws_stream *s, const uint8_t *data, size_t size)
{
    hw_ws *ws = s->ws;

    if (ws->out.closed) {
        return;
    }
    relay(s, &ws->out, data, size);
    if (ws->out.scanner.fault) {
        hw_log_error(s->conn, s->id, "backend broke WebSocket framing with %s",
                     ws->out.scanner.fault);
        close_both_ways(s, HW_WS_PROTOCOL_ERROR);
    }
    hw_tunnel_active(s);
    review(s);
}

void
hw_tunnel_send(h2ws_stream *s, unsigned opcode, bool final, const void *data, size_t size)
{
    const uint8_t *bytes = data;

    insert(s, &s->ws->out, opcode, final, data, size);
    s->ws->out.messages += final && opcode < H2WS_CLOSE;
    if (opcode == H2WS_CLOSE) {
        s->ws->out.closed = true;
        note_close(s, HW_BY_HOST, size ? bytes[0] << 8 | bytes[1] : HW_WS_NO_CODE);
    }
    review(s);
}

void
hw_tunnel_host_ended(h2ws_stream *s)
{
    if (!s->ws->host_done) {
        bool was_closing = hw_tunnel_closing(s);
        s->ws->host_done = true;
        if (!was_closing) {
            hw_tunnel_active(s);
        }
        review(s);
    }
}

/* A browser leaves a page with a bare reset. The backend hears what it would on HTTP/1.1. */
void
hw_tunnel_after_reset(h2ws_stream *s)
{
    hw_ws *ws = s->ws;

    if (s->cause == H2WS_CAUSE_PEER_RESET && !ws->endpoint && !ws->in.closed && !ws->in.inside &&
        !ws->in.scanner.held_size) {
        note_close(s, HW_BY_PEER, HW_WS_GOING_AWAY);
        ws->in.close_due = HW_WS_GOING_AWAY;
        insert_due(s, &ws->in);
    }
}

void
hw_tunnel_open(h2ws_stream *s, bool extensions)
{
    hw_ws *ws = s->ws;
    hw_buffer early = s->in;

    ws->phase = HW_WS_OPEN;
    ws->in.scanner.masked = s->conn->server;
    ws->out.scanner.masked = !s->conn->server;
    ws->in.scanner.extensions = ws->out.scanner.extensions = extensions;
    ws->heard_at = hw_now(s->conn);
    hw_stream_becomes_tunnel(s);

    s->in = (hw_buffer){0};
    if (hw_buffer_size(&early)) {
        hw_tunnel_from_peer(s, hw_buffer_bytes(&early), hw_buffer_size(&early));
        hw_buffer_clear(&s->conn->env, &early);
        hw_flow_review(s);
    }
    if (s->peer_ended) {
        hw_tunnel_peer_ended(s);
    }
}
