/* What a stream can tell about itself, as numbers and as log variables. */
#include <inttypes.h>
#include <stdio.h>

#include "h2/connection.h"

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
        return s->life.cause;
    case H2WS_INFO_ERROR:
        return s->life.error;
    case H2WS_INFO_UNSENT:
        return hw_unsent(s);
    case H2WS_INFO_ROOM:
        return s->out.stage == HW_OUT_BODY && hw_stream_may_write(s) ? hw_outbox_room(s) : 0;
    case H2WS_INFO_HEAD_IN:
        return s->head.block_size;
    case H2WS_INFO_HEAD_OUT:
        return s->out.head_bytes;
    case H2WS_INFO_BYTES_IN:
        return s->in.received;
    case H2WS_INFO_BYTES_OUT:
        return s->out.framed;
    case H2WS_INFO_PEER_ENDED:
        return s->life.peer_ended;
    default:
        return s->websocket ? hw_websocket_info(s, info) : 0;
    }
}

const char *
h2ws_variable_name(unsigned index)
{
    static const char *const names[] = {"stream_id",     "end_reason",     "ended_by",
                                        "ws_close_code", "ws_messages_in", "ws_messages_out",
                                        "ws_bytes_in",   "ws_bytes_out"};

    return index < HW_COUNT(names) ? names[index] : NULL;
}

/* As if the stream were released now. */
static h2ws_cause
final_cause(const h2ws_stream *s)
{
    bool drains = s->out.stage == HW_OUT_ENDS || s->websocket == HW_WS_OPEN ||
                  (s->out.stage == HW_OUT_BODY && s->out.flags & H2WS_END_AT_RELEASE);

    return s->life.cause ? s->life.cause
                         : hw_true_cause(s, drains ? H2WS_CAUSE_COMPLETE : H2WS_CAUSE_HOST_RESET);
}

static hw_party
ender(const h2ws_stream *s, h2ws_cause cause)
{
    switch (cause) {
    case H2WS_CAUSE_PEER_RESET:
    case H2WS_CAUSE_CONNECTION_LOST:
    case H2WS_CAUSE_REFUSED:
    case H2WS_CAUSE_UNSUPPORTED:
        return HW_BY_PEER;
    case H2WS_CAUSE_CONNECTION_ERROR:
        return s->conn->ending.peer_error ? HW_BY_PEER : HW_BY_ENGINE;
    case H2WS_CAUSE_COMPLETE:
        return s->conn->server ? HW_BY_ENGINE : HW_BY_PEER;
    default:
        return HW_BY_ENGINE;
    }
}

static const char *
ending_text(const h2ws_stream *s, unsigned index)
{
    h2ws_cause cause = final_cause(s);
    const char *reason = h2ws_cause_name(cause);
    hw_party party = ender(s, cause);

    if (s->websocket == HW_WS_OPEN) {
        hw_websocket_explain(s, cause, &reason, &party);
    }
    return index == END_REASON                        ? reason
           : party == HW_BY_HOST                      ? "backend"
           : (party == HW_BY_PEER) == s->conn->server ? "client"
                                                      : "server";
}

size_t
h2ws_stream_variable(const h2ws_stream *s, unsigned index, char text[H2WS_VARIABLE_SIZE])
{
    static const h2ws_info infos[] = {[STREAM_ID] = H2WS_INFO_ID,
                                      [WS_CLOSE_CODE] = H2WS_INFO_CLOSE_CODE,
                                      [WS_MESSAGES_IN] = H2WS_INFO_MESSAGES_IN,
                                      [WS_MESSAGES_OUT] = H2WS_INFO_MESSAGES_OUT,
                                      [WS_BYTES_IN] = H2WS_INFO_BYTES_IN,
                                      [WS_BYTES_OUT] = H2WS_INFO_BYTES_OUT};

    text[0] = '\0';
    if (index == END_REASON || index == ENDED_BY) {
        return (size_t)snprintf(text, H2WS_VARIABLE_SIZE, "%s", ending_text(s, index));
    }
    if (index >= HW_COUNT(infos) || (index != STREAM_ID && s->websocket != HW_WS_OPEN)) {
        return 0;
    }
    uint64_t number =
        h2ws_stream_info(s, infos[index]) + (index == WS_BYTES_OUT ? hw_unsent(s) : 0);
    return index == WS_CLOSE_CODE && !number
               ? 0
               : (size_t)snprintf(text, H2WS_VARIABLE_SIZE, "%" PRIu64, number);
}
