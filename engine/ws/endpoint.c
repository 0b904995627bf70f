/* The message API. It stands where a backend would, so the tunnel's rules hold for it too. */
#include "h2/ending.h"
#include "h2/request.h"
#include "h2/respond.h"
#include "h2/scheduler.h"
#include "h2/stream.h"
#include "base/utf8.h"
#include "ws/relay.h"

enum { UNREAD_PONGS = 1024 };

struct hw_endpoint {
    hw_ws_scanner scanner; /* a second pass, over frames that the tunnel has checked */
    size_t offset;         /* into the current frame's payload */
    uint8_t mask[4], control[HW_WS_CONTROL_PAYLOAD];
    hw_utf8 text_in, text_out;
    uint8_t opcode_in, opcode_out; /* of the messages under way, or 0 */
    unsigned unread_pongs;
    int ending; /* what h2ws_ws_receive() returns from now on, or 0 */
};

static int
attach(h2ws_stream *s)
{
    hw_endpoint *e = hw_allocate(&s->conn->env, sizeof *e);
    if (!e) {
        return hw_stream_out_of_memory(s);
    }
    *e = (hw_endpoint){.scanner.masked = s->conn->server};
    s->ws->endpoint = e;
    s->ws->endpoint_size = sizeof *e;
    return H2WS_OK;
}

static int
settled(h2ws_stream *s, int result)
{
    hw_conn_settle(s->conn);
    return result;
}

int
h2ws_ws_open(h2ws_conn *c, const h2ws_field *fields, size_t count, h2ws_stream **stream)
{
    int result = hw_request(c, fields, count, 0, true, stream);

    if (result == H2WS_OK && (result = attach(*stream)) != H2WS_OK) {
        h2ws_stream_release(*stream);
        *stream = NULL;
    }
    return result;
}

int
h2ws_ws_accept(h2ws_stream *s, const h2ws_field *fields, size_t count)
{
    if (s->state == HW_CLOSED || s->conn->write_closed) {
        return H2WS_CLOSED;
    }
    if (!s->ws || s->answered) {
        return H2WS_INVALID;
    }
    int result = attach(s);
    return settled(s, result == H2WS_OK ? hw_respond_upgrade(s, fields, count) : result);
}

static int
check_sendable(h2ws_stream *s)
{
    if (!hw_stream_may_write(s)) {
        return H2WS_CLOSED;
    }
    if (!s->ws || !s->ws->endpoint) {
        return H2WS_INVALID;
    }
    if (s->ws->phase == HW_WS_REQUESTED) {
        s->wants_room = true;
        return H2WS_AGAIN;
    }
    return s->ws->phase == HW_WS_REFUSED || s->ws->out.closed ? H2WS_CLOSED : H2WS_OK;
}

static int
send_frame(h2ws_stream *s, unsigned opcode, bool last, const void *data, size_t size)
{
    hw_tunnel_send(s, opcode, last, data, size);
    return settled(s, s->state == HW_CLOSED ? H2WS_NO_MEMORY : H2WS_OK);
}

int
h2ws_ws_send(h2ws_stream *s, h2ws_opcode opcode, const void *data, size_t size, bool last)
{
    int result = check_sendable(s);
    if (result != H2WS_OK) {
        return result;
    }

    hw_endpoint *e = s->ws->endpoint;
    bool control = opcode == H2WS_PING || opcode == H2WS_PONG;
    if (control ? !last || size > HW_WS_CONTROL_PAYLOAD
                : (opcode != H2WS_TEXT && opcode != H2WS_BINARY) ||
                      (e->opcode_out && e->opcode_out != opcode)) {
        return H2WS_INVALID;
    }
    if (!hw_queue_room(s)) {
        s->wants_room = true;
        return H2WS_AGAIN;
    }
    if (control) {
        return send_frame(s, opcode, true, data, size);
    }

    hw_utf8 text = e->text_out;
    if (opcode == H2WS_TEXT && (!hw_utf8_check(&text, data, size) || (last && text.missing))) {
        return H2WS_INVALID;
    }
    unsigned on_wire = e->opcode_out ? HW_WS_CONTINUATION : opcode;
    e->text_out = text;
    e->opcode_out = last ? 0 : opcode;
    return send_frame(s, on_wire, last, data, size);
}

int
h2ws_ws_close(h2ws_stream *s, unsigned code, const char *reason)
{
    uint8_t payload[HW_WS_CONTROL_PAYLOAD] = {(uint8_t)(code >> 8), (uint8_t)code};
    size_t size = reason ? strlen(reason) : 0;
    int result = check_sendable(s);

    if (result != H2WS_OK) {
        return result;
    }
    if (!hw_ws_is_close_code(code) || size > sizeof payload - 2 ||
        !hw_is_utf8((const uint8_t *)reason, size)) {
        return H2WS_INVALID;
    }
    hw_ws_mask(payload + 2, (const uint8_t *)reason, size, NULL, 0);
    return send_frame(s, H2WS_CLOSE, true, payload, 2 + size);
}

/* RFC 6455 7.1.7: nothing more is read. */
static int
fail(h2ws_stream *s, unsigned code, const char *fault)
{
    hw_log_peer(s->conn, s->id, "sent %s", fault);
    s->ws->in.closed = true;
    hw_tunnel_close(s, code);
    return H2WS_CLOSED;
}

/* These return H2WS_OK with a message, H2WS_AGAIN to go on, or how the WebSocket has ended. */
static int
on_control(h2ws_stream *s, const hw_ws_piece *piece, h2ws_message *message)
{
    hw_endpoint *e = s->ws->endpoint;
    size_t size = hw_ws_control_payload(piece, e->control), code_size = size ? 2 : 0;

    *message = (h2ws_message){piece->opcode, 0, e->control, size};
    if (piece->opcode == H2WS_PONG) {
        h2ws_text payload = {(const char *)e->control, size};
        return hw_text_is(payload, HW_TEXT(HW_WS_PING_PAYLOAD)) ? H2WS_AGAIN : H2WS_OK;
    }
    if (piece->opcode == H2WS_PING) {
        e->unread_pongs = hw_queue_room(s) ? 0 : e->unread_pongs + 1;
        if (e->unread_pongs > UNREAD_PONGS) {
            return fail(s, HW_WS_POLICY, "WebSocket Pings without reading the answers");
        }
        hw_tunnel_send(s, H2WS_PONG, true, e->control, size);
        return H2WS_OK;
    }

    *message = (h2ws_message){H2WS_CLOSE, hw_ws_close_code(piece), e->control + code_size,
                              size - code_size};
    if (!hw_is_utf8(message->data, message->size)) {
        return fail(s, HW_WS_BAD_TEXT, "a close reason that is not UTF-8");
    }
    hw_tunnel_send(s, H2WS_CLOSE, true, e->control, code_size);
    e->ending = H2WS_END;
    return H2WS_OK;
}

static int
on_data(h2ws_stream *s, const hw_ws_piece *piece, h2ws_message *message)
{
    hw_endpoint *e = s->ws->endpoint;
    hw_buffer *whole = &s->ws->message;
    bool valid = true;

    if (piece->kind == HW_WS_DATA_HEADER) {
        e->opcode_in = piece->opcode ? piece->opcode : e->opcode_in;
        e->offset = 0;
        if (piece->mask) {
            memcpy(e->mask, piece->mask, sizeof e->mask);
        }
    } else {
        uint8_t *to = hw_buffer_reserve(&s->conn->env, whole, piece->size);
        if (!to) {
            return hw_stream_out_of_memory(s);
        }
        hw_ws_mask(to, piece->data, piece->size, e->mask, e->offset);
        whole->end += (uint32_t)piece->size;
        e->offset += piece->size;
        valid = e->opcode_in != H2WS_TEXT || hw_utf8_check(&e->text_in, to, piece->size);
    }

    if (!valid || (piece->ends_message && e->text_in.missing)) {
        return fail(s, HW_WS_BAD_TEXT, "WebSocket text that is not UTF-8");
    }
    if (!piece->ends_message) {
        return H2WS_AGAIN;
    }
    *message = (h2ws_message){e->opcode_in, 0, whole->data ? whole->data : e->control, whole->end};
    e->opcode_in = 0;
    return H2WS_OK;
}

static int
receive(h2ws_stream *s, h2ws_message *message)
{
    const uint8_t *data;
    ptrdiff_t size;

    while ((size = h2ws_stream_peek(s, &data)) > 0) {
        hw_ws_piece piece;
        size_t used = hw_ws_scan(&s->ws->endpoint->scanner, data, (size_t)size, &piece);
        int result = piece.kind == HW_WS_NOTHING         ? H2WS_AGAIN
                     : piece.kind == HW_WS_CONTROL_FRAME ? on_control(s, &piece, message)
                                                         : on_data(s, &piece, message);
        h2ws_stream_consume(s, used);
        if (result != H2WS_AGAIN) {
            return result;
        }
    }
    return size != H2WS_AGAIN || s->ws->in.closed || s->ws->peer_done ? H2WS_CLOSED : H2WS_AGAIN;
}

int
h2ws_ws_receive(h2ws_stream *s, h2ws_message *message)
{
    hw_endpoint *e = s->ws ? s->ws->endpoint : NULL;

    if (!e) {
        return s->state == HW_CLOSED ? H2WS_CLOSED : H2WS_INVALID;
    }
    if (!e->opcode_in) {
        hw_buffer_clear(&s->conn->env, &s->ws->message);
    }
    if (e->ending || s->ws->phase == HW_WS_REFUSED) {
        return e->ending ? e->ending : H2WS_CLOSED;
    }

    int result = receive(s, message);
    if (result != H2WS_OK && result != H2WS_AGAIN) {
        e->ending = H2WS_CLOSED;
        h2ws_stream_consume(s, SIZE_MAX);
    }
    return settled(s, result);
}
