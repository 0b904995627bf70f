/* The message API: an endpoint on a stream, where a backend would be. */
#include "h2/connection.h"
#include "h2/request.h"
#include "h2/respond.h"

static int
end_call(h2ws_stream *s, int result)
{
    hw_end_call(s->conn);
    return result;
}

static hw_endpoint *
endpoint_of(const h2ws_stream *s)
{
    return s->websocket ? hw_websocket_endpoint(s) : NULL;
}

int
h2ws_ws_open(h2ws_conn *c, const h2ws_field *fields, size_t count, h2ws_stream **stream)
{
    int result = hw_request(c, fields, count, 0, true, stream);

    if (result == H2WS_OK && (result = hw_websocket_attach_endpoint(*stream)) != H2WS_OK) {
        h2ws_stream_release(*stream);
        *stream = NULL;
    }
    return result;
}

int
h2ws_ws_accept(h2ws_stream *s, const h2ws_field *fields, size_t count)
{
    int result = hw_check_answerable(s);
    if (result == H2WS_OK) {
        result = s->websocket ? hw_websocket_attach_endpoint(s) : H2WS_INVALID;
    }
    return end_call(s, result == H2WS_OK ? hw_respond_upgrade(s, fields, count) : result);
}

static int
wait_for_room(h2ws_stream *s)
{
    hw_outbox_want_room(s, true);
    return H2WS_AGAIN;
}

static int
check_sendable(h2ws_stream *s)
{
    if (!hw_stream_may_write(s)) {
        return H2WS_CLOSED;
    }
    if (!endpoint_of(s)) {
        return H2WS_INVALID;
    }
    if (s->websocket == HW_WS_REQUESTED) {
        return wait_for_room(s);
    }
    return s->websocket == HW_WS_REFUSED || hw_websocket_output_is_over(s) ? H2WS_CLOSED : H2WS_OK;
}

static int
send_frame(h2ws_stream *s, unsigned opcode, bool last, const void *data, size_t size)
{
    hw_websocket_send(s, opcode, last, data, size);
    return end_call(s, s->state == HW_CLOSED ? H2WS_NO_MEMORY : H2WS_OK);
}

int
h2ws_ws_send(h2ws_stream *s, h2ws_opcode opcode, const void *data, size_t size, bool last)
{
    int result = check_sendable(s);
    if (result != H2WS_OK) {
        return result;
    }
    if (!hw_endpoint_may_send(endpoint_of(s), opcode, size, last)) {
        return H2WS_INVALID;
    }
    if (!hw_outbox_room(s)) {
        return wait_for_room(s);
    }
    int on_wire = hw_endpoint_send(endpoint_of(s), opcode, data, size, last);
    return on_wire < 0 ? H2WS_INVALID : send_frame(s, (unsigned)on_wire, last, data, size);
}

int
h2ws_ws_close(h2ws_stream *s, unsigned code, const char *reason)
{
    uint8_t payload[HW_WS_CONTROL_PAYLOAD];
    int result = check_sendable(s);
    if (result != H2WS_OK) {
        return result;
    }
    size_t size = hw_close_payload(payload, code, reason);
    return size ? send_frame(s, H2WS_CLOSE, true, payload, size) : H2WS_INVALID;
}

static int
receive(h2ws_stream *s, hw_endpoint *e, h2ws_message *message)
{
    const uint8_t *data;
    ptrdiff_t size;

    while ((size = h2ws_stream_peek(s, &data)) > 0) {
        hw_reading reading;
        int result = hw_endpoint_read(&s->conn->env, e, data, (size_t)size, hw_outbox_room(s),
                                      message, &reading);
        if (reading.answer) {
            hw_websocket_send(s, reading.answer, true, e->control, reading.answer_size);
        } else if (result == H2WS_CLOSED) {
            hw_log_peer(&s->conn->log, s->id, "sent %s", reading.fault);
            hw_websocket_fail(s, reading.close_code);
        } else if (result == H2WS_NO_MEMORY) {
            hw_stream_out_of_memory(s);
        }
        h2ws_stream_consume(s, reading.used);
        if (result != H2WS_AGAIN) {
            return result;
        }
    }
    return size != H2WS_AGAIN || hw_websocket_input_is_over(s) ? H2WS_CLOSED : H2WS_AGAIN;
}

int
h2ws_ws_receive(h2ws_stream *s, h2ws_message *message)
{
    hw_endpoint *e = endpoint_of(s);

    if (!e) {
        return s->state == HW_CLOSED ? H2WS_CLOSED : H2WS_INVALID;
    }
    hw_endpoint_drop_message(&s->conn->env, e);
    if (e->ending || s->websocket == HW_WS_REFUSED) {
        return e->ending ? e->ending : H2WS_CLOSED;
    }

    int result = receive(s, e, message);
    if (result != H2WS_OK && result != H2WS_AGAIN) {
        hw_endpoint_stop(e);
        h2ws_stream_consume(s, SIZE_MAX);
    }
    return end_call(s, result);
}
