/* What a stream can tell about itself, as numbers and as log variables. */
#include <inttypes.h>
#include <stdio.h>

#include "h2/scheduler.h"
#include "h2/stream.h"

enum {
    STREAM_ID,
    END_REASON,
    ENDED_BY,
    WS_CLOSE_CODE,
    WS_MESSAGES_IN,
    WS_MESSAGES_OUT,
    WS_BYTES_IN,
    WS_BYTES_OUT
};

bool
h2ws_stream_closed(const h2ws_stream *s)
{
    return s->state == HW_CLOSED;
}

uint64_t
h2ws_stream_info(const h2ws_stream *s, h2ws_info info)
{
    switch (info) {
    case H2WS_INFO_ID:
        return s->id;
    case H2WS_INFO_CAUSE:
        return s->cause;
    case H2WS_INFO_ERROR:
        return s->error;
    case H2WS_INFO_UNSENT:
        return hw_unsent(s);
    case H2WS_INFO_ROOM:
        return s->answered && hw_stream_may_write(s) ? hw_queue_room(s) : 0;
    case H2WS_INFO_HEAD_IN:
        return s->head_bytes_in;
    case H2WS_INFO_HEAD_OUT:
        return s->head_bytes_out;
    case H2WS_INFO_BYTES_IN:
        return s->bytes_in;
    case H2WS_INFO_BYTES_OUT:
        return s->bytes_out;
    case H2WS_INFO_CLOSE_CODE:
        return s->ws ? s->ws->close_code : 0;
    case H2WS_INFO_MESSAGES_IN:
        return s->ws ? s->ws->in.messages : 0;
    case H2WS_INFO_MESSAGES_OUT:
        return s->ws ? s->ws->out.messages : 0;
    }
    return 0;
}

const char *
h2ws_variable_name(unsigned index)
{
    static const char *const names[] = {"stream_id",     "end_reason",     "ended_by",
                                        "ws_close_code", "ws_messages_in", "ws_messages_out",
                                        "ws_bytes_in",   "ws_bytes_out"};

    return index < HW_COUNT(names) ? names[index] : NULL;
}

static h2ws_cause
final_cause(const h2ws_stream *s)
{
    if (s->cause) {
        return s->cause;
    }
    return hw_true_cause(s, s->ended || hw_ws_is(s, HW_WS_OPEN) ? H2WS_CAUSE_COMPLETE
                                                                : H2WS_CAUSE_HOST_RESET);
}

static const char *
end_reason(const h2ws_stream *s)
{
    if (hw_ws_is(s, HW_WS_OPEN)) {
        if (s->ws->closer == HW_BY_ENGINE) {
            return s->ws->close_code == HW_WS_GOING_AWAY ? "ws_drain"
                   : s->ws->close_code == HW_WS_TOO_BIG  ? "ws_too_big"
                                                         : "ws_error";
        }
        if (!s->ws->closer && final_cause(s) == H2WS_CAUSE_COMPLETE) {
            return "ws_no_close";
        }
    }
    return h2ws_cause_name(final_cause(s));
}

static hw_party
ender(const h2ws_stream *s)
{
    h2ws_cause cause = final_cause(s);
    bool tunnel = hw_ws_is(s, HW_WS_OPEN);

    if (tunnel && s->ws->closer) {
        return s->ws->closer;
    }
    if (cause == H2WS_CAUSE_PEER_RESET || cause == H2WS_CAUSE_CONNECTION_LOST ||
        cause == H2WS_CAUSE_REFUSED || cause == H2WS_CAUSE_UNSUPPORTED ||
        (cause == H2WS_CAUSE_CONNECTION_ERROR && s->conn->peer_error)) {
        return HW_BY_PEER;
    }
    if (cause == H2WS_CAUSE_COMPLETE && tunnel) {
        return s->peer_ended && !s->ws->host_done ? HW_BY_PEER : HW_BY_HOST;
    }
    return cause == H2WS_CAUSE_COMPLETE && !s->conn->server ? HW_BY_PEER : HW_BY_ENGINE;
}

static const char *
ended_by(const h2ws_stream *s)
{
    hw_party party = ender(s);

    if (party == HW_BY_HOST && !s->ws->endpoint) {
        return "backend";
    }
    return (party == HW_BY_PEER) == s->conn->server ? "client" : "server";
}

size_t
h2ws_stream_variable(const h2ws_stream *s, unsigned index, char text[H2WS_VARIABLE_SIZE])
{
    uint64_t number = s->id;

    text[0] = '\0';
    if (index == END_REASON || index == ENDED_BY) {
        return (size_t)snprintf(text, H2WS_VARIABLE_SIZE, "%s",
                                index == END_REASON ? end_reason(s) : ended_by(s));
    }
    if (index != STREAM_ID) {
        if (index > WS_BYTES_OUT || !hw_ws_is(s, HW_WS_OPEN) ||
            (index == WS_CLOSE_CODE && !s->ws->close_code)) {
            return 0;
        }
        const uint64_t numbers[] = {s->ws->close_code, s->ws->in.messages, s->ws->out.messages,
                                    s->bytes_in, s->bytes_out + hw_unsent(s)};
        number = numbers[index - WS_CLOSE_CODE];
    }
    return (size_t)snprintf(text, H2WS_VARIABLE_SIZE, "%" PRIu64, number);
}
