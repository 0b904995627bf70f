#include "h2/settings.h"

#include "h2/budget.h"
#include "h2/control.h"
#include "h2/flow.h"
#include "h2/ending.h"
#include "h2/scheduler.h"
#include "h2/stream.h"

enum { SETTING = 6, MOST_SETTINGS = 6 };

static uint8_t *
put(uint8_t *at, unsigned name, uint32_t value)
{
    at[0] = 0;
    at[1] = (uint8_t)name;
    hw_put32(at + 2, value);
    return at + SETTING;
}

static uint8_t *
put_ours(const h2ws_conn *c, uint8_t *at)
{
    at = c->server ? put(at, HW_SET_MAX_STREAMS, c->options[H2WS_OPT_MAX_STREAMS])
                   : put(at, HW_SET_PUSH, 0);
    if (c->options[H2WS_OPT_WINDOW] != HW_DEFAULT_WINDOW) {
        at = put(at, HW_SET_WINDOW, c->options[H2WS_OPT_WINDOW]);
    }
    at = put(at, HW_SET_HEADER_LIST, c->options[H2WS_OPT_MAX_HEADER_LIST]);
    if (c->server && c->options[H2WS_OPT_WEBSOCKET]) {
        at = put(at, HW_SET_CONNECT_PROTOCOL, 1);
    }
    return put(at, HW_SET_NO_OLD_PRIORITIES, 1);
}

void
hw_settings_start(h2ws_conn *c)
{
    uint8_t bytes[H2WS_PREFACE_SIZE + 2 * HW_FRAME_HEADER + MOST_SETTINGS * SETTING + 4] =
        HW_PREFACE;

    c->started = true;
    if (c->write_closed) {
        return;
    }

    uint8_t *at = bytes + (c->server ? 0 : H2WS_PREFACE_SIZE), *payload = at + HW_FRAME_HEADER;
    hw_frame f = {(uint32_t)(put_ours(c, payload) - payload), 0, HW_SETTINGS, 0};
    at = hw_frame_write(at, f) + f.length;
    hw_trace(c, "send", f, payload);

    f = (hw_frame){4, 0, HW_WINDOW_UPDATE, 0};
    at = hw_frame_write(at, f);
    hw_put32(at, HW_CONN_WINDOW - HW_DEFAULT_WINDOW);
    hw_trace(c, "send", f, at);

    /* Not even a GOAWAY may come before the preface. */
    if (!hw_buffer_append(&c->env, &c->committed, bytes, (size_t)(at + 4 - bytes))) {
        c->out_of_memory = c->write_closed = true;
        c->error_due = false;
        hw_conn_settle(c);
    }
}

static void
acknowledged(h2ws_conn *c)
{
    int32_t before = hw_first_window(c);
    h2ws_stream *s;

    if (c->settings_acked) {
        return;
    }
    c->settings_acked = true;
    HW_EACH_STREAM (c, s) {
        s->receive_window += hw_first_window(c) - before;
        s->window_size += hw_first_window(c) - before;
        hw_flow_review(s);
    }
}

/* RFC 9113 6.9.2. */
static void
change_windows(h2ws_conn *c, uint32_t window)
{
    int64_t change = (int64_t)window - c->peer_window;
    h2ws_stream *s;

    c->peer_window = window;
    if (!change || !hw_spend_overhead(c, c->indexed / 64)) {
        return;
    }
    HW_EACH_STREAM (c, s) {
        if (s->state == HW_IDLE) {
            continue;
        }
        if (s->send_window + change > HW_MAX_WINDOW) {
            hw_conn_error(c, H2WS_FLOW_CONTROL_ERROR,
                          "sent SETTINGS that overflow the window of stream %u", s->id);
            return;
        }
        s->send_window = (int32_t)(s->send_window + change);
        hw_schedule(s);
    }
}

/* Returns the error that the value is. */
static uint32_t
apply(h2ws_conn *c, unsigned name, uint32_t value, uint32_t *window)
{
    bool valid = true;

    switch (name) {
    case HW_SET_TABLE_SIZE:
        hw_hpack_limit(&c->encoder, value);
        break;
    case HW_SET_PUSH:
        valid = value <= (c->server ? 1 : 0);
        c->peer_takes_push = value;
        break;
    case HW_SET_MAX_STREAMS:
        c->peer_max_streams = value;
        break;
    case HW_SET_WINDOW:
        *window = value;
        return value > HW_MAX_WINDOW ? H2WS_FLOW_CONTROL_ERROR : H2WS_NO_ERROR;
    case HW_SET_FRAME_SIZE:
        valid = value >= HW_FRAME_PAYLOAD && value <= HW_FRAME_PAYLOAD_MOST;
        c->peer_frame_size = value;
        break;
    case HW_SET_CONNECT_PROTOCOL:
        /* RFC 8441 section 3: it cannot be taken back. */
        valid = value == 1 || (value == 0 && !c->peer_takes_connect);
        c->peer_takes_connect = value;
        break;
    case HW_SET_NO_OLD_PRIORITIES:
        valid = value <= 1;
        break;
    default:
        break;
    }
    return valid ? H2WS_NO_ERROR : H2WS_PROTOCOL_ERROR;
}

void
hw_settings_receive(h2ws_conn *c, const uint8_t *payload)
{
    hw_frame f = c->frame;
    uint32_t window = c->peer_window;

    if (f.flags & HW_ACK ? f.length : f.length % SETTING) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent SETTINGS with length %u", f.length);
        return;
    }
    if (!c->has_settings) {
        c->has_settings = true;
        c->peer_max_streams = UINT32_MAX;
        c->block_at = H2WS_NEVER;
    }
    if (f.flags & HW_ACK) {
        acknowledged(c);
        return;
    }

    for (const uint8_t *at = payload; at < payload + f.length; at += SETTING) {
        unsigned name = at[0] << 8 | at[1];
        uint32_t value = hw_get32(at + 2), error = apply(c, name, value, &window);
        if (error) {
            hw_conn_error(c, error, "sent setting %u with invalid value %u", name, value);
            return;
        }
    }
    change_windows(c, window);
    hw_control_queue(c, (hw_frame){0, 0, HW_SETTINGS, HW_ACK}, "");
}
