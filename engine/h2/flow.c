#include "h2/flow.h"

#include "h2/stream.h"

enum {
    CONN_UPDATE = 1 << 20,
    BRISK = 2000 /* half a window within this time: the window may be what limits the peer */
};

/* Derived from what the peer may send and what we hold, so that no path can leak credit. */
static int64_t
unreturned(const h2ws_stream *s)
{
    return (int64_t)s->window_size - s->receive_window - (int64_t)hw_buffer_size(&s->in);
}

void
hw_flow_review(h2ws_stream *s)
{
    if (hw_stream_may_receive(s) && !hw_linked(&s->creditor) &&
        unreturned(s) >= ((int64_t)s->window_size + 1) / 2) {
        hw_list_put(&s->conn->creditors, &s->creditor);
    }
}

void
hw_flow_await(h2ws_stream *s)
{
    uint32_t timeout = hw_option(s, H2WS_OPT_BODY_TIMEOUT);

    if (timeout && !s->starved && !s->connect) {
        s->starved = true;
        s->starved_at = hw_now(s->conn);
        hw_arm(s->conn, s->starved_at + timeout);
    }
}

static int64_t
growth(const h2ws_stream *s)
{
    const h2ws_conn *c = s->conn;
    int64_t to_most = (int64_t)c->options[H2WS_OPT_MAX_WINDOW] - s->window_size;
    int64_t spare = (int64_t)c->options[H2WS_OPT_WINDOW_GROWTH] - c->window_growth;
    uint64_t wish = s->window_size < HW_DEFAULT_WINDOW ? HW_DEFAULT_WINDOW : s->window_size;

    if (to_most <= 0 || spare <= 0 || s->released || hw_buffer_size(&s->in)) {
        return 0;
    }
    return (int64_t)hw_min(wish, hw_min((uint64_t)to_most, (uint64_t)spare));
}

/* A window doubles while the host keeps up with a brisk peer, and gives back what a slow one holds.
 */
static void
resize(h2ws_stream *s)
{
    uint64_t now = hw_now(s->conn);
    bool brisk = !s->credited_at || now - s->credited_at < BRISK;
    int64_t change = brisk ? growth(s) : -(int64_t)hw_min(s->window_growth, s->window_size / 2);

    s->credited_at = now;
    s->window_size += (int32_t)change;
    s->window_growth += (int32_t)change;
    s->conn->window_growth += (uint32_t)change;
}

uint32_t
hw_flow_next_update(h2ws_conn *c, uint32_t *id)
{
    uint32_t used = (uint32_t)(HW_CONN_WINDOW - c->receive_window);

    /* With no stream left and none to come, the peer may have stopped reading. */
    if (used >= CONN_UPDATE && (!hw_list_empty(&c->streams) || !c->peer_going)) {
        c->receive_window = HW_CONN_WINDOW;
        *id = 0;
        return used;
    }

    while (!hw_list_empty(&c->creditors)) {
        h2ws_stream *s = HW_STREAM_OF(c->creditors.next, creditor);
        hw_unlink(&s->creditor);
        resize(s);
        int64_t increment = unreturned(s);
        if (increment > 0) {
            increment = (int64_t)hw_min((uint64_t)increment, HW_MAX_WINDOW);
            s->receive_window += (int32_t)increment;
            *id = s->id;
            return (uint32_t)increment;
        }
    }
    return 0;
}
