#include "h2/connection.h"

void
hw_options_init(h2ws_conn *c)
{
    h2ws_conn_set(c, H2WS_OPT_MAX_STREAMS, 256);
    h2ws_conn_set(c, H2WS_OPT_MAX_HEADER_LIST, 64 << 10);
    h2ws_conn_set(c, H2WS_OPT_WINDOW, HW_DEFAULT_WINDOW);
    h2ws_conn_set(c, H2WS_OPT_MAX_WINDOW, 2 << 20);
    h2ws_conn_set(c, H2WS_OPT_WINDOW_GROWTH, 8 << 20);
    h2ws_conn_set(c, H2WS_OPT_MAX_DATA_FRAME, HW_FRAME_PAYLOAD);
    h2ws_conn_set(c, H2WS_OPT_WEBSOCKET, true);
    h2ws_conn_set(c, H2WS_OPT_HEADER_TIMEOUT, 60000);
    h2ws_conn_set(c, H2WS_OPT_IDLE_TIMEOUT, c->server ? 75000 : 0);
    h2ws_conn_set(c, H2WS_OPT_BODY_TIMEOUT, c->server ? 60000 : 0);
    h2ws_conn_set(c, H2WS_OPT_SEND_TIMEOUT, 60000);
}

void
hw_options_start(h2ws_stream *s)
{
    s->timeouts = s->conn->options.timeouts;
}

uint32_t
hw_withheld_timeout(const h2ws_stream *s)
{
    return s->timeouts.body ? s->timeouts.body : hw_option(s->conn, H2WS_OPT_HEADER_TIMEOUT);
}

/* False for an option that is not a stream's, or a value that it cannot have. */
static bool
set_for_stream(hw_timeouts *timeouts, h2ws_rules *rules, h2ws_option option, uint32_t value)
{
    switch (option) {
    case H2WS_OPT_BODY_TIMEOUT:
        timeouts->body = value;
        return true;
    case H2WS_OPT_SEND_TIMEOUT:
        timeouts->send = value;
        return true;
    case H2WS_OPT_TIME_STALLS:
        timeouts->stalls = value;
        return true;
    case H2WS_OPT_TRUST_LENGTH:
        timeouts->trust = value;
        return true;
    case H2WS_OPT_PING:
        rules->ping = value;
        return true;
    case H2WS_OPT_DRAIN:
        rules->drain = value;
        return true;
    case H2WS_OPT_DRAIN_CODE:
        if (value != H2WS_ABRUPT && !hw_ws_is_close_code(value)) {
            return false;
        }
        rules->drain_code = (uint16_t)value;
        return true;
    case H2WS_OPT_MAX_MESSAGE:
        rules->max_message = value;
        return true;
    default:
        return false;
    }
}

static bool
allowed(const h2ws_conn *c, h2ws_option option, uint64_t value)
{
    switch (option) {
    case H2WS_OPT_MAX_STREAMS:
    case H2WS_OPT_MAX_HEADER_LIST:
    case H2WS_OPT_WINDOW:
        return value && !c->settings.sent;
    case H2WS_OPT_WEBSOCKET:
        return !c->settings.sent;
    case H2WS_OPT_MAX_DATA_FRAME:
        return value;
    case H2WS_OPT_PADDING:
        return value <= UINT8_MAX;
    default:
        return (unsigned)option < HW_CONN_OPTIONS;
    }
}

int
h2ws_conn_set(h2ws_conn *c, h2ws_option option, uint64_t value)
{
    if (value > INT32_MAX) {
        return H2WS_INVALID;
    }
    if (set_for_stream(&c->options.timeouts, &c->options.rules, option, (uint32_t)value)) {
        return H2WS_OK;
    }
    if (!allowed(c, option, value)) {
        return H2WS_INVALID;
    }

    c->options.values[option] = (uint32_t)value;
    if (option == H2WS_OPT_TRACE) {
        hw_trace_to(&c->trace, value ? &c->log : NULL);
    } else if (value && option == H2WS_OPT_IDLE_TIMEOUT && hw_list_empty(&c->streams.open)) {
        hw_arm(&c->timer, c->streams.idle_at + value);
    } else if (value && option == H2WS_OPT_HEADER_TIMEOUT && c->block.began_at != H2WS_NEVER) {
        hw_arm(&c->timer, c->block.began_at + value);
    }
    return H2WS_OK;
}

int
h2ws_stream_set(h2ws_stream *s, h2ws_option option, uint64_t value)
{
    h2ws_rules rules = s->websocket ? *hw_websocket_rules(s) : (h2ws_rules){0};

    if (value > INT32_MAX || !set_for_stream(&s->timeouts, &rules, option, (uint32_t)value)) {
        return H2WS_INVALID;
    }
    if (value && option == H2WS_OPT_BODY_TIMEOUT && s->in.starved) {
        hw_arm(&s->conn->timer, s->in.starved_at + value);
    } else if (value && option == H2WS_OPT_SEND_TIMEOUT && hw_unsent(s)) {
        hw_schedule(s);
        hw_arm(&s->conn->timer, s->turn.progress.at + value);
    } else if (value && option == H2WS_OPT_TRUST_LENGTH) {
        hw_inbox_expire(s, hw_now(&s->conn->env));
    } else if (s->websocket) {
        hw_websocket_set_rules(s, &rules);
    }
    return H2WS_OK;
}
