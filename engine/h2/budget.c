#include "h2/budget.h"

#include "h2/ending.h"
#include "h2/stream.h"

enum {
    RESETS = 2000,
    RESETS_EACH_SECOND = 100,
    OVERHEAD_FRAMES = 10000,
    OVERHEAD_EACH_SECOND = 200,
    UNREAD_REPLIES = 4096
};

static bool
overdrawn(h2ws_conn *c, hw_budget *b, uint32_t amount, uint32_t most, uint32_t each_second)
{
    uint64_t step = 1000 / each_second, steps = (hw_now(c) - b->filled_at) / step;

    b->filled_at += steps * step;
    hw_earn(b, (size_t)hw_min(steps, UINT32_MAX));
    b->spent += amount;
    return b->spent > most && !c->dead_input;
}

/* A raised stream limit raises this one: a page may always be left with all its streams open. */
void
hw_spend_reset(h2ws_conn *c)
{
    uint32_t streams = c->options[H2WS_OPT_MAX_STREAMS];
    uint32_t most = streams > RESETS / 2 ? 2 * streams : RESETS;

    if (c->server && overdrawn(c, &c->resets, 1, most, RESETS_EACH_SECOND)) {
        hw_log_limit(c, HW_LIMIT_RESETS, 0, "caused more than %u stream resets in a short time",
                     most);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
}

bool
hw_spend_overhead(h2ws_conn *c, uint32_t frames)
{
    if (overdrawn(c, &c->overhead, frames, OVERHEAD_FRAMES, OVERHEAD_EACH_SECOND)) {
        hw_log_limit(c, HW_LIMIT_OVERHEAD, 0,
                     "sent a flood of frames that carry nothing (limit %u), the last one %s",
                     OVERHEAD_FRAMES, hw_frame_name(c->frame.type));
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
    return !c->dead_input;
}

/* Resets of the streams that were open are no replies, so there is room for them too. */
void
hw_check_unread(h2ws_conn *c)
{
    if (c->control_frames - hw_min(c->control_resets, c->options[H2WS_OPT_MAX_STREAMS]) >
        UNREAD_REPLIES) {
        hw_log_limit(c, HW_LIMIT_UNREAD, 0, "left more than %u replies to a flood of frames unread",
                     UNREAD_REPLIES);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
}

static void
count_flow_error(h2ws_conn *c)
{
    uint32_t most = c->options[H2WS_OPT_MAX_FLOW_ERRORS];

    if (most && ++c->flow_errors > most && !c->dead_input) {
        hw_log_limit(c, HW_LIMIT_RESETS, 0, "broke flow control on more than %u streams", most);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
}

void
hw_stream_error(h2ws_stream *s, uint32_t error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog_peer(s->conn, H2WS_LOG_INFO, s->id, format, arguments);
    va_end(arguments);
    hw_stream_reset(s, H2WS_CAUSE_STREAM_ERROR, error);
    hw_spend_reset(s->conn);
    if (error == H2WS_FLOW_CONTROL_ERROR) {
        count_flow_error(s->conn);
    }
}
