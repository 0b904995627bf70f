#include "ws/endpoint.h"

#include "http/fields.h"
#include "ws/keepalive.h"

enum { UNREAD_PONGS = 1024 };

hw_endpoint *
hw_endpoint_new(const hw_env *env, bool peer_masks)
{
    hw_endpoint *e = hw_allocate(env, sizeof *e);
    if (e) {
        *e = (hw_endpoint){.scanner.masked = peer_masks};
    }
    return e;
}

void
hw_endpoint_free(const hw_env *env, hw_endpoint *e)
{
    if (e) {
        hw_buffer_clear(env, &e->message);
        hw_free(env, e, sizeof *e);
    }
}

bool
hw_endpoint_may_send(const hw_endpoint *e, h2ws_opcode opcode, size_t size, bool last)
{
    if (opcode == H2WS_PING || opcode == H2WS_PONG) {
        return last && size <= HW_WS_CONTROL_PAYLOAD;
    }
    return e->opcode_out ? opcode == e->opcode_out : opcode == H2WS_TEXT || opcode == H2WS_BINARY;
}

int
hw_endpoint_send(hw_endpoint *e, h2ws_opcode opcode, const void *data, size_t size, bool last)
{
    int on_wire = e->opcode_out ? HW_WS_CONTINUATION : (int)opcode;
    hw_utf8 text = e->text_out;

    if (opcode >= H2WS_CLOSE) {
        return (int)opcode;
    }
    if (opcode == H2WS_TEXT && (!hw_utf8_check(&text, data, size) || (last && text.missing))) {
        return -1;
    }
    e->text_out = text;
    e->opcode_out = last ? 0 : opcode;
    return on_wire;
}

size_t
hw_close_payload(uint8_t payload[HW_WS_CONTROL_PAYLOAD], unsigned code, const char *reason)
{
    size_t size = reason ? strlen(reason) : 0;

    if (!hw_ws_is_close_code(code) || size > HW_WS_CONTROL_PAYLOAD - 2 ||
        !hw_is_utf8((const uint8_t *)reason, size)) {
        return 0;
    }
    payload[0] = (uint8_t)(code >> 8);
    payload[1] = (uint8_t)code;
    hw_ws_mask(payload + 2, (const uint8_t *)reason, size, NULL, 0);
    return 2 + size;
}

static int
fail(hw_reading *reading, unsigned code, const char *fault)
{
    reading->close_code = code;
    reading->fault = fault;
    return H2WS_CLOSED;
}

static int
on_control(hw_endpoint *e, const hw_ws_piece *piece, bool has_room, h2ws_message *message,
           hw_reading *reading)
{
    size_t size = hw_ws_control_payload(piece, e->control), code_size = size ? 2 : 0;

    *message = (h2ws_message){piece->opcode, 0, e->control, size};
    if (piece->opcode == H2WS_PONG) {
        h2ws_text payload = {(const char *)e->control, size};
        return hw_text_is(payload, HW_TEXT(HW_WS_PING_PAYLOAD)) ? H2WS_AGAIN : H2WS_OK;
    }
    if (piece->opcode == H2WS_PING) {
        e->unread_pongs = has_room ? 0 : e->unread_pongs + 1;
        if (e->unread_pongs > UNREAD_PONGS) {
            return fail(reading, HW_WS_POLICY, "WebSocket Pings without reading the answers");
        }
        reading->answer = H2WS_PONG;
        reading->answer_size = size;
        return H2WS_OK;
    }

    *message = (h2ws_message){H2WS_CLOSE, hw_ws_close_code(piece), e->control + code_size,
                              size - code_size};
    if (!hw_is_utf8(message->data, message->size)) {
        return fail(reading, HW_WS_BAD_TEXT, "a close reason that is not UTF-8");
    }
    reading->answer = H2WS_CLOSE;
    reading->answer_size = code_size;
    e->ending = H2WS_END;
    return H2WS_OK;
}

static int
on_data(const hw_env *env, hw_endpoint *e, const hw_ws_piece *piece, h2ws_message *message,
        hw_reading *reading)
{
    hw_buffer *whole = &e->message;
    bool valid = true;

    if (piece->kind == HW_WS_DATA_HEADER) {
        e->opcode_in = piece->opcode ? piece->opcode : e->opcode_in;
        e->offset = 0;
        if (piece->mask) {
            memcpy(e->mask, piece->mask, sizeof e->mask);
        }
    } else {
        uint8_t *to = hw_buffer_reserve(env, whole, piece->size);
        if (!to) {
            return H2WS_NO_MEMORY;
        }
        hw_ws_mask(to, piece->data, piece->size, e->mask, e->offset);
        hw_buffer_commit(whole, piece->size);
        e->offset += piece->size;
        valid = e->opcode_in != H2WS_TEXT || hw_utf8_check(&e->text_in, to, piece->size);
    }

    if (!valid || (piece->ends_message && e->text_in.missing)) {
        return fail(reading, HW_WS_BAD_TEXT, "WebSocket text that is not UTF-8");
    }
    if (!piece->ends_message) {
        return H2WS_AGAIN;
    }
    *message = (h2ws_message){e->opcode_in, 0, whole->data ? whole->data : e->control, whole->end};
    e->opcode_in = 0;
    return H2WS_OK;
}

void
hw_endpoint_drop_message(const hw_env *env, hw_endpoint *e)
{
    if (!e->opcode_in) {
        hw_buffer_clear(env, &e->message);
    }
}

int
hw_endpoint_read(const hw_env *env, hw_endpoint *e, const uint8_t *data, size_t size, bool has_room,
                 h2ws_message *message, hw_reading *reading)
{
    hw_ws_piece piece;

    *reading = (hw_reading){.used = hw_ws_scan(&e->scanner, data, size, &piece)};
    return piece.kind == HW_WS_NOTHING         ? H2WS_AGAIN
           : piece.kind == HW_WS_CONTROL_FRAME ? on_control(e, &piece, has_room, message, reading)
                                               : on_data(env, e, &piece, message, reading);
}

void
hw_endpoint_stop(hw_endpoint *e)
{
    e->ending = H2WS_CLOSED;
}
