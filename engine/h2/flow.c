#include "h2/connection.h"

enum {
    CONN_UPDATE = 1 << 20,
    BRISK = 2000, /* half a window within this time: the window may be what limits the peer */
    PER_MILLISECOND = 256 << 10 /* of round trip, the window that carries two gigabits a second */
};

void
hw_flow_init(h2ws_conn *c)
{
    hw_list_init(&c->flow.creditors);
    c->flow.receive_window = HW_CONN_WINDOW;
    c->flow.send_window = HW_DEFAULT_WINDOW;
}

void
hw_flow_start(h2ws_stream *s)
{
    hw_list_init(&s->flow.link);
}

void
hw_flow_open(h2ws_stream *s)
{
    s->flow.send_window = (int32_t)s->conn->settings.peer_window;
    s->flow.receive_window = s->flow.size = hw_first_window(s->conn);
}

/* A negative amount is paid back. */
static void
lend(h2ws_stream *s, int64_t amount)
{
    s->flow.size += (int32_t)amount;
    s->flow.loan += (int32_t)amount;
    s->conn->flow.lent += (uint32_t)amount;
    HW_ASSERT(s->flow.loan >= 0 && s->conn->flow.lent >= (uint32_t)s->flow.loan);
}

/* Once the host has the whole body, the next upload need not wait for this one's response. */
static void
settle(h2ws_stream *s)
{
    if (!hw_buffer_size(&s->in.bytes)) {
        lend(s, -s->flow.loan);
    }
}

void
hw_flow_stop(h2ws_stream *s)
{
    hw_unlink(&s->flow.link);
    settle(s);
}

/* Only now, since a closed stream keeps its bytes until it is released. */
void
hw_flow_free(h2ws_stream *s)
{
    HW_ASSERT(s->conn->flow.growth >= (uint32_t)s->flow.growth);
    s->conn->flow.growth -= (uint32_t)s->flow.growth;
    lend(s, -s->flow.loan);
}

/* ---- Receiving ---- */

/* RFC 9113 6.9.3: until it acknowledges a smaller window, the peer may use the default. */
int32_t
hw_first_window(const h2ws_conn *c)
{
    int32_t window = (int32_t)hw_option(c, H2WS_OPT_WINDOW);
    return c->settings.acknowledged || window > HW_DEFAULT_WINDOW ? window : HW_DEFAULT_WINDOW;
}

void
hw_flow_shift_receive_windows(h2ws_conn *c, int32_t change)
{
    h2ws_stream *s;

    HW_EACH_STREAM (c, s) {
        s->flow.receive_window += change;
        s->flow.size += change;
        hw_flow_review(s);
    }
}

bool
hw_flow_conn_received(h2ws_conn *c, uint32_t size)
{
    if ((int64_t)size > c->flow.receive_window) {
        hw_conn_error(c, H2WS_FLOW_CONTROL_ERROR, "sent %u bytes into a connection window of %d",
                      size, c->flow.receive_window);
        return false;
    }
    c->flow.receive_window -= (int32_t)size;
    return true;
}

void
hw_flow_stream_received(h2ws_stream *s, size_t size)
{
    HW_ASSERT(!size || (int64_t)size <= s->flow.receive_window);
    s->flow.receive_window -= (int32_t)size;
}

/* Derived from what the peer may send and what we hold, so that no path can leak credit. */
static int64_t
unreturned(const h2ws_stream *s)
{
    return (int64_t)s->flow.size - s->flow.receive_window - (int64_t)hw_buffer_size(&s->in.bytes);
}

/* Credit returns in halves of this, so that nearly all of a loan is in flight at any time. */
static int64_t
own_size(const h2ws_stream *s)
{
    return (int64_t)s->flow.size - s->flow.loan;
}

void
hw_flow_review(h2ws_stream *s)
{
    if (!hw_stream_may_receive(s)) {
        settle(s);
    } else if (!hw_linked(&s->flow.link) && unreturned(s) >= (own_size(s) + 1) / 2) {
        hw_list_put(&s->conn->flow.creditors, &s->flow.link);
    }
}

static bool
host_keeps_up(const h2ws_stream *s)
{
    return !hw_stream_is_released(s) && !hw_buffer_size(&s->in.bytes);
}

/* The smaller of the two, or 0 if either is negative. */
static int64_t
within(int64_t wish, int64_t limit)
{
    return wish > 0 && limit > 0 ? (int64_t)hw_min((uint64_t)wish, (uint64_t)limit) : 0;
}

static int64_t
growth(const h2ws_stream *s)
{
    const h2ws_conn *c = s->conn;
    int64_t to_most = (int64_t)hw_option(c, H2WS_OPT_MAX_WINDOW) - own_size(s);
    int64_t spare = (int64_t)hw_option(c, H2WS_OPT_WINDOW_GROWTH) - c->flow.growth;
    int64_t wish = own_size(s) < HW_DEFAULT_WINDOW ? HW_DEFAULT_WINDOW : own_size(s);

    wish = within(within(wish, to_most), HW_MAX_WINDOW - s->flow.size);
    return host_keeps_up(s) ? within(wish, spare) : 0;
}

/*
 * What the round trip needs beyond the largest window. It is lent in one step, since each step
 * costs a round trip. A tunnel gets none: it could fall silent, and credit cannot be taken back.
 */
static int64_t
further_loan(const h2ws_stream *s)
{
    const h2ws_conn *c = s->conn;
    int64_t need = (int64_t)c->settings.round_trip * PER_MILLISECOND;
    int64_t wish = need - hw_option(c, H2WS_OPT_MAX_WINDOW) - s->flow.loan;
    int64_t spare = (int64_t)hw_option(c, H2WS_OPT_DISTANT_WINDOW) - c->flow.lent;

    if (s->head.length >= 0) {
        wish = within(wish, s->head.length - (int64_t)s->in.received - s->flow.size);
    }
    wish = within(wish, HW_MAX_WINDOW - s->flow.size);
    return host_keeps_up(s) && !s->head.connect ? within(wish, spare) : 0;
}

/*
 * A window doubles while the host keeps up with a brisk peer, and shrinks again for a slow one.
 * A loan lasts while the stream is so fast that its own window would hold it back. Both shrink
 * only by credit that is withheld, so the peer may never send more than they account for.
 */
static void
resize(h2ws_stream *s)
{
    hw_stream_flow *f = &s->flow;
    uint64_t now = hw_now(&s->conn->env);
    uint64_t took = now - (f->credited_at ? f->credited_at : s->head.arrived_at);
    bool brisk = !f->credited_at || took < BRISK;
    bool fast = took <= 2 * (uint64_t)s->conn->settings.round_trip;
    int64_t change = brisk ? growth(s) : -within(f->growth, own_size(s) / 2);

    f->credited_at = now;
    f->size += (int32_t)change;
    f->growth += (int32_t)change;
    s->conn->flow.growth += (uint32_t)change;
    lend(s, fast ? further_loan(s) : -within(f->loan, unreturned(s)));
}

uint32_t
hw_flow_next_update(h2ws_conn *c, uint32_t *id)
{
    uint32_t used = (uint32_t)(HW_CONN_WINDOW - c->flow.receive_window);

    /* With no stream left and none to come, the peer may have stopped reading. */
    if (used >= CONN_UPDATE && (!hw_list_empty(&c->streams.open) || !c->ending.peer_going)) {
        c->flow.receive_window = HW_CONN_WINDOW;
        *id = 0;
        return used;
    }

    while (!hw_list_empty(&c->flow.creditors)) {
        h2ws_stream *s = HW_OWNER(c->flow.creditors.next, h2ws_stream, flow.link);
        HW_ASSERT(hw_stream_may_receive(s));
        hw_unlink(&s->flow.link);
        resize(s);
        int64_t increment = unreturned(s);
        if (increment > 0) {
            increment = (int64_t)hw_min((uint64_t)increment, HW_MAX_WINDOW);
            s->flow.receive_window += (int32_t)increment;
            *id = s->id;
            return (uint32_t)increment;
        }
    }
    return 0;
}

/* ---- Sending ---- */

/* Returns the error that the increment is. */
static uint32_t
widen(int32_t *window, uint32_t increment)
{
    if (!increment || (int64_t)*window + increment > HW_MAX_WINDOW) {
        return increment ? H2WS_FLOW_CONTROL_ERROR : H2WS_PROTOCOL_ERROR;
    }
    *window += (int32_t)increment;
    return H2WS_NO_ERROR;
}

void
hw_flow_credit_conn(h2ws_conn *c, uint32_t increment)
{
    uint32_t error = widen(&c->flow.send_window, increment);
    if (error) {
        hw_conn_error(c, error, "sent WINDOW_UPDATE of %u for a connection window of %d", increment,
                      c->flow.send_window);
    }
}

bool
hw_flow_credit_stream(h2ws_stream *s, uint32_t increment)
{
    uint32_t error = widen(&s->flow.send_window, increment);
    if (error) {
        hw_stream_error(s, error, "sent WINDOW_UPDATE of %u for a window of %d", increment,
                        s->flow.send_window);
    }
    hw_schedule(s);
    return !error;
}

void
hw_flow_shift_send_windows(h2ws_conn *c, int64_t change)
{
    h2ws_stream *s;

    HW_EACH_STREAM (c, s) {
        if (s->state == HW_IDLE) {
            continue;
        }
        if (s->flow.send_window + change > HW_MAX_WINDOW) {
            hw_conn_error(c, H2WS_FLOW_CONTROL_ERROR,
                          "sent SETTINGS that overflow the window of stream %u", s->id);
            return;
        }
        s->flow.send_window = (int32_t)(s->flow.send_window + change);
        hw_schedule(s);
    }
}

void
hw_flow_sent(h2ws_stream *s, uint32_t size)
{
    HW_ASSERT(!size ||
              ((int64_t)size <= s->flow.send_window && (int64_t)size <= s->conn->flow.send_window));
    s->flow.send_window -= (int32_t)size;
    s->conn->flow.send_window -= (int32_t)size;
}
