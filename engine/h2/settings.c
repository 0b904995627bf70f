#include "h2/connection.h"

enum {
    SETTING = 6,
    MOST_SETTINGS = 6,
    ASSUMED_MAX_STREAMS = 100 /* RFC 9113 6.5.2 recommends no less */
};

void
hw_settings_init(h2ws_conn *c)
{
    c->settings = (hw_settings){.peer_window = HW_DEFAULT_WINDOW,
                                .peer_frame_size = HW_FRAME_PAYLOAD,
                                .peer_max_streams = ASSUMED_MAX_STREAMS,
                                .peer_header_list = UINT32_MAX,
                                .peer_takes_push = c->server};
}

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
    at = c->server ? put(at, HW_SET_MAX_STREAMS, hw_option(c, H2WS_OPT_MAX_STREAMS))
                   : put(at, HW_SET_PUSH, 0);
    if (hw_option(c, H2WS_OPT_WINDOW) != HW_DEFAULT_WINDOW) {
        at = put(at, HW_SET_WINDOW, hw_option(c, H2WS_OPT_WINDOW));
    }
    at = put(at, HW_SET_HEADER_LIST, hw_option(c, H2WS_OPT_MAX_HEADER_LIST));
    if (c->server && hw_option(c, H2WS_OPT_WEBSOCKET)) {
        at = put(at, HW_SET_CONNECT_PROTOCOL, 1);
    }
    return put(at, HW_SET_NO_OLD_PRIORITIES, 1);
}

void
hw_settings_send(h2ws_conn *c)
{
    uint8_t bytes[H2WS_PREFACE_SIZE + 2 * HW_FRAME_HEADER + MOST_SETTINGS * SETTING + 4] =
        HW_PREFACE;

    c->settings.sent = true;
    c->settings.sent_at = hw_now(&c->env);
    if (c->ending.write_closed) {
        return;
    }

    uint8_t *at = bytes + (c->server ? 0 : H2WS_PREFACE_SIZE), *payload = at + HW_FRAME_HEADER;
    hw_frame f = {(uint32_t)(put_ours(c, payload) - payload), 0, HW_SETTINGS, 0};
    at = hw_frame_write(at, f) + f.length;
    hw_trace_frame(&c->trace, "send", f, payload);

    f = (hw_frame){4, 0, HW_WINDOW_UPDATE, 0};
    at = hw_frame_write(at, f);
    hw_put32(at, HW_CONN_WINDOW - HW_DEFAULT_WINDOW);
    hw_trace_frame(&c->trace, "send", f, at);

    /* Not even a GOAWAY may come before the preface. */
    if (!hw_sender_commit(c, bytes, (size_t)(at + 4 - bytes))) {
        hw_conn_out_of_memory(c);
        hw_conn_stop_writing(c);
        hw_end_call(c);
    }
}

static void
acknowledged(h2ws_conn *c)
{
    int32_t before = hw_first_window(c);

    if (!c->settings.acknowledged) {
        c->settings.acknowledged = true;
        c->settings.round_trip = (uint32_t)hw_min(hw_now(&c->env) - c->settings.sent_at, INT32_MAX);
        hw_flow_shift_receive_windows(c, hw_first_window(c) - before);
    }
}

static void
change_windows(h2ws_conn *c, uint32_t window)
{
    int64_t change = (int64_t)window - c->settings.peer_window;

    c->settings.peer_window = window;
    if (change && hw_spend_overhead(c, c->table.count / 64)) {
        hw_flow_shift_send_windows(c, change);
    }
}

/* Returns the error that the value is. */
static uint32_t
apply(h2ws_conn *c, unsigned name, uint32_t value, uint32_t *window)
{
    bool valid = true;

    switch (name) {
    case HW_SET_TABLE_SIZE:
        hw_sender_limit_table(c, value);
        break;
    case HW_SET_PUSH:
        valid = value <= (c->server ? 1 : 0);
        c->settings.peer_takes_push = value;
        break;
    case HW_SET_MAX_STREAMS:
        c->settings.peer_max_streams = value;
        break;
    case HW_SET_WINDOW:
        *window = value;
        return value > HW_MAX_WINDOW ? H2WS_FLOW_CONTROL_ERROR : H2WS_NO_ERROR;
    case HW_SET_FRAME_SIZE:
        valid = value >= HW_FRAME_PAYLOAD && value <= HW_FRAME_PAYLOAD_MOST;
        c->settings.peer_frame_size = value;
        break;
    case HW_SET_HEADER_LIST:
        c->settings.peer_header_list = value;
        break;
    case HW_SET_CONNECT_PROTOCOL:
        /* RFC 8441 section 3: it cannot be taken back. */
        valid = value == 1 || (value == 0 && !c->settings.peer_takes_connect);
        c->settings.peer_takes_connect = value;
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
hw_settings_begin(h2ws_conn *c)
{
    c->settings.received = true;
    c->settings.peer_max_streams = UINT32_MAX;
    hw_block_preface_done(c);
}

void
hw_settings_receive(h2ws_conn *c, const uint8_t *payload)
{
    hw_frame f = c->reader.frame;
    uint32_t window = c->settings.peer_window;

    if (f.flags & HW_ACK ? f.length : f.length % SETTING) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent SETTINGS with length %u", f.length);
        return;
    }
    if (!c->settings.received) {
        hw_settings_begin(c);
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
    hw_control_queue(&c->env, &c->control, (hw_frame){0, 0, HW_SETTINGS, HW_ACK}, "");
}
