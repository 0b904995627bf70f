/*
 * WebSockets. The client uses the message API; the server does too, or plays a backend behind a
 * tunnel. Each sends its messages, waits for all of the other's, and closes.
 */
#include "sim.h"

static unsigned
message_count(const handle *sender)
{
    return scramble(sender->exchange->key + sender->side->role) % 6;
}

static size_t
message_size(const handle *sender, unsigned index)
{
    uint64_t number = scramble(sender->exchange->key * 16 + index * 2 + sender->side->role);

    return number % 3 ? number % 200 : number % MIN(sim->largest_body, MAX_PIECE);
}

static h2ws_opcode
message_opcode(unsigned index)
{
    return index % 2 ? H2WS_TEXT : H2WS_BINARY;
}

static bool
send_frame(handle *h, h2ws_opcode opcode, bool first, bool last, size_t size)
{
    const uint8_t *data = body_at(h, h->accepted);

    if (h->socket == ENDPOINT) {
        h->writable = host_took(h, h2ws_ws_send(h->stream, opcode, data, size, last), "send");
        return h->writable;
    }
    ws_write(&h->to_tunnel, (first ? opcode : WS_CONTINUATION) | (last ? WS_FIN : 0), false, data,
             size);
    return true;
}

static void
send_fragment(handle *h)
{
    bool first = h->message_left == 0;
    size_t left = first ? message_size(h, h->messages_sent) : h->message_left;
    size_t size = left && one_in(3) ? some_size(left) : left;

    if (one_in(10)) {
        send_frame(h, H2WS_PING, true, true, below(WS_MAX_CONTROL + 1));
    } else if (send_frame(h, message_opcode(h->messages_sent), first, size == left, size)) {
        h->accepted += size;
        h->message_left = left - size;
        h->messages_sent += size == left;
    }
}

void
messages_close(handle *h)
{
    if (h->socket == ENDPOINT) {
        int result = h2ws_ws_close(h->stream, 1000, "done");

        CHECK(!h->close_sent || result == H2WS_CLOSED, "a second Close was taken");
        host_took(h, result, "close");
    } else if (!h->close_sent) {
        ws_write(&h->to_tunnel, WS_FIN | H2WS_CLOSE, false, (const uint8_t *)"\x03\xe8", 2);
    }
    h->close_sent = true;
}

static void
check_message(handle *h, h2ws_opcode opcode, const uint8_t *data, size_t size)
{
    CHECK(!h->close_read, "%s: a frame follows Close", h->side->box.name);
    h->close_read = opcode == H2WS_CLOSE;
    if (opcode < H2WS_CLOSE)
        body_check(h, data, size);
}

static void
receive_message(handle *h)
{
    h2ws_message message;
    int result = h2ws_ws_receive(h->stream, &message);

    TRACE("%s: exchange %u: receive: %d", h->side->box.name, h->exchange->key, result);
    if (result == H2WS_AGAIN) {
        CHECK(!h2ws_stream_closed(h->stream), "a receive waits on a closed stream");
        h->readable = false;
        return;
    }
    if (result != H2WS_OK) {
        CHECK(h->close_read == (result == H2WS_END), "a WebSocket ended with result %d", result);
        h->read_all = true;
        return;
    }
    check_message(h, message.opcode, message.data, message.size);
    if (message.opcode < H2WS_CLOSE) {
        CHECK(message.opcode == message_opcode(h->messages_read) &&
                  message.size == message_size(other_end(h), h->messages_read),
              "%s: a wrong message in exchange %u", h->side->box.name, h->exchange->key);
        h->messages_read++;
        tally("WebSocket messages received");
    }
    h->close_sent |= h->close_read;
}

static void
read_tunnel(handle *h)
{
    const uint8_t *data;
    ptrdiff_t count = h2ws_stream_peek(h->stream, &data);
    ws_verdict verdict;

    TRACE("server: exchange %u: tunnel read: %td", h->exchange->key, count);
    if (count < 0) {
        h->readable = false;
        h->read_all = count != H2WS_AGAIN;
        return;
    }

    size_t size = one_in(2) ? (size_t)count : some_size(count);
    bytes_add(&h->from_tunnel, data, size);
    h2ws_stream_consume(h->stream, size);
    for (ws_span span; (verdict = ws_next(&h->heard, &span)) == WS_WHOLE;) {
        bytes payload = {0};

        ws_payload(&span, &payload);
        check_message(h, span.opcode, payload.data, payload.size);
        h->messages_read += span.opcode < H2WS_CLOSE && span.fin;
        bytes_free(&payload);
    }
    CHECK(verdict != WS_BROKEN, "a broken frame came out of a tunnel");
    if (h->close_read)
        messages_close(h);
}

static void
write_tunnel(handle *h)
{
    size_t size = one_in(2) ? h->to_tunnel.size : some_size(h->to_tunnel.size);
    ptrdiff_t taken = h2ws_stream_write(h->stream, h->to_tunnel.data, size);

    if (host_took(h, taken, "tunnel write"))
        bytes_drop(&h->to_tunnel, taken);
    h->writable = taken == (ptrdiff_t)size;
}

static bool
send_next(handle *h)
{
    if (!h->writable)
        return false;
    if (h->to_tunnel.size)
        write_tunnel(h);
    else if (!h->close_sent && h->messages_sent < message_count(h))
        send_fragment(h);
    else if (!h->close_sent && h->messages_read == message_count(other_end(h)))
        messages_close(h);
    else
        return false;
    return true;
}

bool
messages_progress(handle *h)
{
    if (!h->readable || h->read_all)
        return send_next(h);
    if (one_in(2) && send_next(h))
        return true;
    (h->socket == ENDPOINT ? receive_message : read_tunnel)(h);
    return true;
}
