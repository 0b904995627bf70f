#include "h2/trace.h"

#include <stdio.h>

void
hw_log_frame(const hw_log *log, const char *direction, hw_frame f, const uint8_t *payload)
{
    bool blocks = f.type == HW_HEADERS || f.type == HW_PUSH_PROMISE || f.type == HW_CONTINUATION;
    bool ends = (f.type == HW_DATA || f.type == HW_HEADERS) && f.flags & HW_END_STREAM;
    bool acks = (f.type == HW_SETTINGS || f.type == HW_PING) && f.flags & HW_ACK;
    char detail[64] = "";

    if (f.type == HW_RST_STREAM && f.length == 4) {
        (void)snprintf(detail, sizeof detail, " error=%s", h2ws_error_name(hw_get32(payload)));
    } else if (f.type == HW_WINDOW_UPDATE && f.length == 4) {
        (void)snprintf(detail, sizeof detail, " increment=%u", hw_get31(payload));
    } else if (f.type == HW_GOAWAY && f.length >= 8) {
        (void)snprintf(detail, sizeof detail, " last=%u error=%s", hw_get31(payload),
                       h2ws_error_name(hw_get32(payload + 4)));
    }
    hw_log_trace(log, "%s %s stream=%u length=%u%s%s%s%s", direction, hw_frame_name(f.type), f.id,
                 f.length, ends ? " END_STREAM" : "",
                 blocks && f.flags & HW_END_HEADERS ? " END_HEADERS" : "", acks ? " ACK" : "",
                 detail);
}
