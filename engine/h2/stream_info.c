/* What a stream can tell about itself, as numbers and as log variables. */
#include "h2/connection.h"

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

/* As if the stream were released now. */
static h2ws_cause
final_cause(const h2ws_stream *s)
{
    bool drains = s->out.stage == HW_OUT_ENDS || s->websocket == HW_WS_OPEN ||
                  (s->out.stage == HW_OUT_BODY && s->out.flags & H2WS_END_AT_RELEASE);

    return s->life.cause ? s->life.cause
                         : hw_true_cause(s, drains ? H2WS_CAUSE_COMPLETE : H2WS_CAUSE_HOST_RESET);
}

hw_summary
hw_stream_summary(const h2ws_stream *s)
{
    h2ws_cause cause = final_cause(s);
    hw_summary summary = hw_summary_of(cause);

    if ((cause == H2WS_CAUSE_CONNECTION_ERROR && s->conn->ending.peer_error) ||
        (cause == H2WS_CAUSE_COMPLETE && !s->conn->server)) {
        summary.by = HW_BY_PEER;
    }
    summary.peer_serves = !s->conn->server;
    summary.stream = true;
    summary.stream_id = s->id;
    summary.bytes_in = s->in.received;
    summary.bytes_out = s->out.framed + hw_unsent(s);
    if (s->websocket == HW_WS_OPEN) {
        hw_websocket_explain(s, &summary);
    }
    return summary;
}

size_t
h2ws_stream_variable(const h2ws_stream *s, unsigned index, char text[H2WS_VARIABLE_SIZE])
{
    hw_summary summary = hw_stream_summary(s);
    return hw_summary_variable(&summary, index, text);
}
