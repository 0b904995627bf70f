#include "status/summary.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    STREAM_ID,
    END_REASON,
    ENDED_BY,
    WS_CLOSE_CODE,
    WS_MESSAGES_IN,
    WS_MESSAGES_OUT,
    WS_BYTES_IN,
    WS_BYTES_OUT,
    VARIABLES
};

const char *const hw_party_names[] = {"client", "server", "backend"};

const char *const hw_reason_names[] = {
    "none",         "complete",         "peer_reset",      "host_reset",
    "stream_error", "connection_error", "connection_lost", "refused",
    "timeout",      "unsupported",      "ws_no_close",     "ws_drain",
    "ws_too_big",   "ws_too_fast",      "ws_error"};

const char *
h2ws_cause_name(h2ws_cause cause)
{
    return (unsigned)cause <= H2WS_CAUSE_UNSUPPORTED ? hw_reason_names[cause] : "unknown";
}

const char *
h2ws_variable_name(unsigned index)
{
    static const char *const names[VARIABLES] = {
        "stream_id",      "end_reason",      "ended_by",    "ws_close_code",
        "ws_messages_in", "ws_messages_out", "ws_bytes_in", "ws_bytes_out"};

    return index < VARIABLES ? names[index] : NULL;
}

hw_summary
hw_summary_of(h2ws_cause cause)
{
    bool by_peer = cause == H2WS_CAUSE_PEER_RESET || cause == H2WS_CAUSE_CONNECTION_LOST ||
                   cause == H2WS_CAUSE_REFUSED || cause == H2WS_CAUSE_UNSUPPORTED;

    return (hw_summary){.reason = cause, .by = by_peer ? HW_BY_PEER : HW_BY_ENGINE};
}

unsigned
hw_summary_party(const hw_summary *s)
{
    return s->by == HW_BY_HOST                       ? HW_ENDED_BY_BACKEND
           : (s->by == HW_BY_PEER) != s->peer_serves ? HW_ENDED_BY_CLIENT
                                                     : HW_ENDED_BY_SERVER;
}

size_t
hw_summary_variable(const hw_summary *s, unsigned index, char text[H2WS_VARIABLE_SIZE])
{
    const uint64_t numbers[VARIABLES] = {
        [STREAM_ID] = s->stream_id,        [WS_CLOSE_CODE] = s->close_code,
        [WS_MESSAGES_IN] = s->messages_in, [WS_MESSAGES_OUT] = s->messages_out,
        [WS_BYTES_IN] = s->bytes_in,       [WS_BYTES_OUT] = s->bytes_out};
    bool applies = index == STREAM_ID       ? s->stream
                   : index == WS_CLOSE_CODE ? s->close_code
                                            : s->websocket && index < VARIABLES;

    text[0] = '\0';
    if (index == END_REASON || index == ENDED_BY) {
        return (size_t)snprintf(text, H2WS_VARIABLE_SIZE, "%s",
                                index == END_REASON ? hw_reason_names[s->reason]
                                                    : hw_party_names[hw_summary_party(s)]);
    }
    return applies ? (size_t)snprintf(text, H2WS_VARIABLE_SIZE, "%" PRIu64, numbers[index]) : 0;
}
