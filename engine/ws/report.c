/* What a relay can tell about its socket. */
#include "ws/relay.h"

uint64_t
h2ws_relay_info(const h2ws_relay *r, h2ws_info info)
{
    switch (info) {
    case H2WS_INFO_CLOSE_CODE:
        return r->close_code;
    case H2WS_INFO_MESSAGES_IN:
        return HW_UP(r)->messages;
    case H2WS_INFO_MESSAGES_OUT:
        return HW_DOWN(r)->messages;
    case H2WS_INFO_PIPE:
        return r->piped;
    case H2WS_INFO_WAITING:
        return hw_rate_is_waiting(&r->rate);
    default:
        return 0;
    }
}

void
hw_relay_explain(const h2ws_relay *r, bool timed_out, hw_summary *s)
{
    hw_party host = r->endpoint ? HW_BY_ENGINE : HW_BY_HOST;

    s->websocket = true;
    s->close_code = r->close_code;
    s->messages_in = HW_UP(r)->messages;
    s->messages_out = HW_DOWN(r)->messages;

    if (hw_relay_is_complete(r)) {
        s->reason = H2WS_CAUSE_COMPLETE;
    } else if (timed_out) {
        s->reason = H2WS_CAUSE_TIMEOUT;
    }
    if (r->closer == HW_BY_RELAY) {
        s->reason = r->reason;
        s->by = HW_BY_ENGINE;
    } else if (s->reason == H2WS_CAUSE_TIMEOUT) {
        s->by = HW_BY_ENGINE;
    } else if (r->closer) {
        s->by = r->closer == HW_BY_CLIENT ? HW_BY_PEER : host;
    } else if (s->reason == H2WS_CAUSE_COMPLETE) {
        s->reason = HW_REASON_NO_CLOSE;
        s->by = r->client_ended_first ? HW_BY_PEER : host;
    }
}
