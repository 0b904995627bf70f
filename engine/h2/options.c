/* The options of a connection and of a stream: defaults, ranges, and when they may change. */
#include "h2/options.h"

#include "h2/scheduler.h"
#include "h2/stream.h"
#include "ws/keepalive.h"

static bool
is_stream_option(h2ws_option option)
{
    return option >= H2WS_OPT_BODY_TIMEOUT && option <= H2WS_OPT_TIME_STALLS;
}

void
hw_options_init(h2ws_conn *c)
{
    c->options[H2WS_OPT_MAX_STREAMS] = 256;
    c->options[H2WS_OPT_MAX_HEADER_LIST] = 64 << 10;
    c->options[H2WS_OPT_WINDOW] = HW_DEFAULT_WINDOW;
    c->options[H2WS_OPT_MAX_WINDOW] = 2 << 20;
    c->options[H2WS_OPT_WINDOW_GROWTH] = 8 << 20;
    c->options[H2WS_OPT_MAX_DATA_FRAME] = HW_FRAME_PAYLOAD;
    c->options[H2WS_OPT_WEBSOCKET] = true;
    h2ws_conn_set(c, H2WS_OPT_HEADER_TIMEOUT, 60000);
    h2ws_conn_set(c, H2WS_OPT_IDLE_TIMEOUT, c->server ? 75000 : 0);
    h2ws_conn_set(c, H2WS_OPT_BODY_TIMEOUT, c->server ? 60000 : 0);
    h2ws_conn_set(c, H2WS_OPT_SEND_TIMEOUT, 60000);
}

static bool
allowed(const h2ws_conn *c, h2ws_option option, uint64_t value)
{
    switch (option) {
    case H2WS_OPT_MAX_STREAMS:
    case H2WS_OPT_MAX_HEADER_LIST:
    case H2WS_OPT_WINDOW:
        return value && !c->started;
    case H2WS_OPT_WEBSOCKET:
        return !c->started;
    case H2WS_OPT_MAX_DATA_FRAME:
        return value;
    case H2WS_OPT_PADDING:
        return value <= UINT8_MAX;
    default:
        return (unsigned)option < HW_CONN_OPTIONS || is_stream_option(option);
    }
}

int
h2ws_conn_set(h2ws_conn *c, h2ws_option option, uint64_t value)
{
    if (value > INT32_MAX || !allowed(c, option, value)) {
        return H2WS_INVALID;
    }
    if (is_stream_option(option)) {
        c->stream_options[option - H2WS_OPT_BODY_TIMEOUT] = (uint32_t)value;
        return H2WS_OK;
    }

    c->options[option] = (uint32_t)value;
    if (value && option == H2WS_OPT_IDLE_TIMEOUT && hw_list_empty(&c->streams)) {
        hw_arm(c, c->idle_at + value);
    } else if (value && option == H2WS_OPT_HEADER_TIMEOUT && c->block_at != H2WS_NEVER) {
        hw_arm(c, c->block_at + value);
    }
    return H2WS_OK;
}

int
h2ws_stream_set(h2ws_stream *s, h2ws_option option, uint64_t value)
{
    if (value > INT32_MAX || !is_stream_option(option)) {
        return H2WS_INVALID;
    }
    s->options[option - H2WS_OPT_BODY_TIMEOUT] = (uint32_t)value;

    if (value && option == H2WS_OPT_BODY_TIMEOUT && s->starved) {
        hw_arm(s->conn, s->starved_at + value);
    } else if (value && option == H2WS_OPT_SEND_TIMEOUT && hw_unsent(s)) {
        hw_schedule(s);
        hw_arm(s->conn, s->progress_at + value);
    } else if (s->tunnel) {
        hw_ws_timers_start(s);
    }
    return H2WS_OK;
}
