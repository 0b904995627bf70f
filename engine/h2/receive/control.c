/* Frames that carry no message. Each is checked for its length, then its id, then the state. */
#include "h2/connection.h"

static bool
length_is(h2ws_conn *c, bool right)
{
    if (!right) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent %s with length %u",
                      hw_frame_name(c->reader.frame.type), c->reader.frame.length);
    }
    return right;
}

static bool
id_is(h2ws_conn *c, bool right)
{
    if (!right) {
        hw_conn_error(
            c, H2WS_PROTOCOL_ERROR, "sent %s on %sstream %u", hw_frame_name(c->reader.frame.type),
            hw_id_is_idle(&c->table, c->reader.frame.id) ? "idle " : "", c->reader.frame.id);
    }
    return right;
}

/* RFC 9113 5.3.2 retires these priorities. The stream may be idle, where no reset can be sent. */
static void
on_priority(h2ws_conn *c, const uint8_t *payload)
{
    if (length_is(c, c->reader.frame.length == 5) && id_is(c, c->reader.frame.id) &&
        hw_get31(payload) == c->reader.frame.id) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent PRIORITY that makes stream %u depend on itself",
                      c->reader.frame.id);
    }
}

/* RFC 9218 7.1. */
static void
on_priority_update(h2ws_conn *c, const uint8_t *payload)
{
    if (!length_is(c, c->reader.frame.length >= 4) || !id_is(c, !c->reader.frame.id && c->server)) {
        return;
    }

    uint32_t id = hw_get31(payload);
    h2ws_text field = {(const char *)payload + 4, c->reader.frame.length - 4};
    if (!id || (!(id & 1) && hw_id_is_idle(&c->table, id))) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent PRIORITY_UPDATE for stream %u", id);
    } else {
        hw_reprioritize(c, id, hw_parse_priority(field));
    }
}

static void
on_reset(h2ws_conn *c, const uint8_t *payload)
{
    uint32_t id = c->reader.frame.id;

    if (!length_is(c, c->reader.frame.length == 4) ||
        !id_is(c, id && !hw_id_is_idle(&c->table, id))) {
        return;
    }
    hw_count(&c->env, HW_RESETS_RECEIVED, 1);

    uint32_t error = hw_get32(payload);
    h2ws_stream *s = hw_stream_find(c, id);
    if (!s) {
        if (c->control.resets && hw_spend_overhead(c, c->control.frames / 64)) {
            hw_control_retract(&c->env, &c->control, id);
        }
        return;
    }

    /* RFC 9113 8.1: a server stops an upload so, once its response is whole. */
    bool complete = !c->server && s->life.peer_ended && error == H2WS_NO_ERROR;
    hw_past_record(&c->table, id, HW_PAST_PEER_RESET);
    hw_stream_close(s,
                    complete                                        ? H2WS_CAUSE_COMPLETE
                    : s->life.local && error == H2WS_REFUSED_STREAM ? H2WS_CAUSE_REFUSED
                                                                    : H2WS_CAUSE_PEER_RESET,
                    error);
    /* Once the response has begun, the stream has cost the peer as much as any request does. */
    if (!s->life.head_sent) {
        hw_spend_reset(c);
    }
}

static void
on_ping(h2ws_conn *c, const uint8_t *payload)
{
    if (!length_is(c, c->reader.frame.length == 8) || !id_is(c, !c->reader.frame.id)) {
        return;
    }
    if (c->reader.frame.flags & HW_ACK) {
        hw_goaway_ping_answered(c, payload);
    } else {
        hw_control_queue(&c->env, &c->control, (hw_frame){8, 0, HW_PING, HW_ACK}, payload);
    }
}

static void
on_goaway(h2ws_conn *c, const uint8_t *payload)
{
    if (length_is(c, c->reader.frame.length >= 8) && id_is(c, !c->reader.frame.id)) {
        hw_goaway_received(c, hw_get31(payload), hw_get32(payload + 4));
    }
}

static void
on_window_update(h2ws_conn *c, const uint8_t *payload)
{
    if (!length_is(c, c->reader.frame.length == 4) ||
        !id_is(c, !hw_id_is_idle(&c->table, c->reader.frame.id))) {
        return;
    }

    h2ws_stream *s = hw_stream_find(c, c->reader.frame.id);
    if (!c->reader.frame.id) {
        hw_flow_credit_conn(c, hw_get31(payload));
    } else if (s && hw_flow_credit_stream(s, hw_get31(payload)) && s->websocket == HW_WS_OPEN) {
        hw_websocket_credited(s);
    }
}

void
hw_receive_control(h2ws_conn *c, const uint8_t *payload)
{
    if (!hw_spend_overhead(c, 1 + c->reader.frame.length / 256)) {
        return;
    }

    switch (c->reader.frame.type) {
    case HW_PRIORITY:
        on_priority(c, payload);
        break;
    case HW_RST_STREAM:
        on_reset(c, payload);
        break;
    case HW_SETTINGS:
        if (id_is(c, !c->reader.frame.id)) {
            hw_settings_receive(c, payload);
        }
        break;
    case HW_PING:
        on_ping(c, payload);
        break;
    case HW_GOAWAY:
        on_goaway(c, payload);
        break;
    case HW_WINDOW_UPDATE:
        on_window_update(c, payload);
        break;
    case HW_PRIORITY_UPDATE:
        on_priority_update(c, payload);
        break;
    default: /* RFC 9113 5.5: unknown types are ignored. */
        break;
    }
}
