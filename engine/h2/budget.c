#include "h2/connection.h"

enum {
    RESETS = 2000,
    RESETS_EACH_SECOND = 100,
    OVERHEAD_FRAMES = 10000,
    OVERHEAD_EACH_SECOND = 200,
    UNREAD_REPLIES = 4096
};

static void
earn(hw_budget *b, uint64_t amount)
{
    b->spent -= (uint32_t)hw_min(b->spent, amount);
}

void
hw_earn_reset(h2ws_conn *c)
{
    earn(&c->budgets.resets, 1);
}

void
hw_earn_overhead(h2ws_conn *c, size_t frames)
{
    earn(&c->budgets.overhead, frames);
}

static bool
overdrawn(h2ws_conn *c, hw_budget *b, uint32_t amount, uint32_t most, uint32_t each_second)
{
    uint64_t step = 1000 / each_second, steps = (hw_now(&c->env) - b->filled_at) / step;

    b->filled_at += steps * step;
    earn(b, steps);
    b->spent += amount;
    return b->spent > most && !c->ending.dead;
}

/* A raised stream limit raises this one: a page may always be left with all its streams open. */
static uint32_t
most_resets(const h2ws_conn *c)
{
    uint32_t streams = hw_option(c, H2WS_OPT_MAX_STREAMS);
    return streams > RESETS / 2 ? 2 * streams : RESETS;
}

void
hw_spend_reset(h2ws_conn *c)
{
    if (!c->server || c->budgets.out_of_resets ||
        !overdrawn(c, &c->budgets.resets, 1, most_resets(c), RESETS_EACH_SECOND)) {
        return;
    }
    hw_log_limit(&c->log, HW_LIMIT_RESETS, 0, "caused more than %u stream resets in a short time",
                 most_resets(c));
    c->budgets.out_of_resets = true;
    if (hw_option(c, H2WS_OPT_STRICT)) {
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    } else {
        hw_goaway_final(c);
    }
}

/* Those that were under way when the GOAWAY left are innocent. */
void
hw_spend_late_stream(h2ws_conn *c)
{
    if (c->budgets.out_of_resets && ++c->budgets.late_streams > most_resets(c) / 2) {
        hw_conn_error(c, H2WS_ENHANCE_YOUR_CALM, "went on opening streams after GOAWAY");
    }
}

bool
hw_spend_overhead(h2ws_conn *c, uint32_t frames)
{
    if (overdrawn(c, &c->budgets.overhead, frames, OVERHEAD_FRAMES, OVERHEAD_EACH_SECOND)) {
        hw_log_limit(&c->log, HW_LIMIT_OVERHEAD, 0,
                     "sent a flood of frames that carry nothing (limit %u), the last one %s",
                     OVERHEAD_FRAMES, hw_frame_name(c->reader.frame.type));
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
    return !c->ending.dead;
}

/* A reset for each stream that can be open does not count: we may have sent those unasked. */
void
hw_check_unread(h2ws_conn *c)
{
    if (c->control.frames - hw_min(c->control.resets, hw_option(c, H2WS_OPT_MAX_STREAMS)) >
        UNREAD_REPLIES) {
        hw_log_limit(&c->log, HW_LIMIT_UNREAD, 0,
                     "left more than %u replies to a flood of frames unread", UNREAD_REPLIES);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
}

void
hw_spend_flow_error(h2ws_conn *c)
{
    uint32_t most = hw_option(c, H2WS_OPT_MAX_FLOW_ERRORS);

    if (most && ++c->budgets.flow_errors > most && !c->ending.dead) {
        hw_log_limit(&c->log, HW_LIMIT_RESETS, 0, "broke flow control on more than %u streams",
                     most);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
}
