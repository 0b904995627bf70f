/* Frames that carry no message. Each is checked for its length, then its id, then the state. */
#include "h2/receive/receive.h"

#include "h2/budget.h"
#include "h2/control.h"
#include "h2/ending.h"
#include "h2/scheduler.h"
#include "h2/settings.h"
#include "h2/stream.h"
#include "h2/stream_table.h"
#include "ws/keepalive.h"

static bool
length_is(h2ws_conn *c, bool right)
{
    if (!right) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent %s with length %u",
                      hw_frame_name(c->frame.type), c->frame.length);
    }
    return right;
}

static bool
id_is(h2ws_conn *c, bool right)
{
    if (!right) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent %s on %sstream %u",
                      hw_frame_name(c->frame.type), hw_id_is_idle(c, c->frame.id) ? "idle " : "",
                      c->frame.id);
    }
    return right;
}

/* RFC 9113 5.3.2 retires these priorities. The stream may be idle, where no reset can be sent. */
static void
on_priority(h2ws_conn *c, const uint8_t *payload)
{
    if (length_is(c, c->frame.length == 5) && id_is(c, c->frame.id) &&
        hw_get31(payload) == c->frame.id) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent PRIORITY that makes stream %u depend on itself",
                      c->frame.id);
    }
}

/* RFC 9218 7.1. An update that overtook its request is kept until the next such one. */
static void
on_priority_update(h2ws_conn *c, const uint8_t *payload)
{
    if (!length_is(c, c->frame.length >= 4) || !id_is(c, !c->frame.id && c->server)) {
        return;
    }

    uint32_t id = hw_get31(payload);
    hw_priority priority =
        hw_parse_priority((h2ws_text){(const char *)payload + 4, c->frame.length - 4});
    h2ws_stream *s = hw_table_find(c, id);
    if (s) {
        hw_reprioritize(s, priority);
    } else if (!id || (!(id & 1) && hw_id_is_idle(c, id))) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent PRIORITY_UPDATE for stream %u", id);
    } else if (hw_id_is_idle(c, id)) {
        c->early_priority_id = id;
        c->early_priority = priority;
    }
}

static void
on_reset(h2ws_conn *c, const uint8_t *payload)
{
    uint32_t id = c->frame.id;

    if (!length_is(c, c->frame.length == 4) || !id_is(c, id && !hw_id_is_idle(c, id))) {
        return;
    }
    hw_count(&c->env, HW_RESETS_RECEIVED, 1);

    uint32_t error = hw_get32(payload);
    h2ws_stream *s = hw_table_find(c, id);
    if (!s) {
        if (c->control_resets && hw_spend_overhead(c, c->control_frames / 64)) {
            hw_control_retract(c, id);
        }
        return;
    }

    /* RFC 9113 8.1: a server stops an upload so, once its response is whole. */
    bool complete = !c->server && s->peer_ended && error == H2WS_NO_ERROR;
    hw_past_record(c, id, HW_PAST_PEER_RESET);
    hw_stream_close(s,
                    complete                                   ? H2WS_CAUSE_COMPLETE
                    : s->local && error == H2WS_REFUSED_STREAM ? H2WS_CAUSE_REFUSED
                                                               : H2WS_CAUSE_PEER_RESET,
                    error);
    /* Once the response has begun, the stream has cost the peer as much as any request does. */
    if (!s->head_sent) {
        hw_spend_reset(c);
    }
}

static void
on_ping(h2ws_conn *c, const uint8_t *payload)
{
    if (!length_is(c, c->frame.length == 8) || !id_is(c, !c->frame.id)) {
        return;
    }
    if (c->frame.flags & HW_ACK) {
        hw_goaway_ping_answered(c, payload);
    } else {
        hw_control_queue(c, (hw_frame){8, 0, HW_PING, HW_ACK}, payload);
    }
}

static void
on_goaway(h2ws_conn *c, const uint8_t *payload)
{
    if (length_is(c, c->frame.length >= 8) && id_is(c, !c->frame.id)) {
        hw_goaway_received(c, hw_get31(payload), hw_get32(payload + 4));
    }
}

/* Returns the error that the increment is. */
static uint32_t
widen(int32_t *window, uint32_t increment)
{
    if (!increment || (int64_t)*window + increment > HW_MAX_WINDOW) {
        return increment ? H2WS_FLOW_CONTROL_ERROR : H2WS_PROTOCOL_ERROR;
    }
    *window += (int32_t)increment;
    return H2WS_NO_ERROR;
}

static void
on_window_update(h2ws_conn *c, const uint8_t *payload)
{
    if (!length_is(c, c->frame.length == 4) || !id_is(c, !hw_id_is_idle(c, c->frame.id))) {
        return;
    }

    uint32_t increment = hw_get31(payload), error;
    h2ws_stream *s;
    if (!c->frame.id) {
        if ((error = widen(&c->send_window, increment))) {
            hw_conn_error(c, error, "sent WINDOW_UPDATE of %u for a connection window of %d",
                          increment, c->send_window);
        }
    } else if ((s = hw_table_find(c, c->frame.id))) {
        if ((error = widen(&s->send_window, increment))) {
            hw_stream_error(s, error, "sent WINDOW_UPDATE of %u for a window of %d", increment,
                            s->send_window);
            return;
        }
        if (s->tunnel) {
            hw_ws_timers_credited(s);
        }
        hw_schedule(s);
    }
}

void
hw_receive_control(h2ws_conn *c, const uint8_t *payload)
{
    if (!hw_spend_overhead(c, 1 + c->frame.length / 256)) {
        return;
    }

    switch (c->frame.type) {
    case HW_PRIORITY:
        on_priority(c, payload);
        break;
    case HW_RST_STREAM:
        on_reset(c, payload);
        break;
    case HW_SETTINGS:
        if (id_is(c, !c->frame.id)) {
            hw_settings_receive(c, payload);
        }
        break;
    case HW_PUSH_PROMISE:
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent PUSH_PROMISE, which is not allowed");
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
