/* DATA frames, and the end of the peer's message. */
#include "h2/receive/receive.h"

#include "h2/budget.h"
#include "h2/event.h"
#include "h2/flow.h"
#include "h2/ending.h"
#include "h2/stream.h"
#include "h2/stream_table.h"
#include "ws/relay.h"

/* RFC 9113 5.1: only a frame that crossed a reset is innocent. */
static void
data_on_closed_stream(h2ws_conn *c)
{
    hw_past past = hw_past_of(c, c->frame.id);

    if (past == HW_PAST_PEER_ENDED || (past != HW_PAST_IGNORED && c->options[H2WS_OPT_STRICT])) {
        hw_conn_error(c, H2WS_STREAM_CLOSED, "sent DATA on closed stream %u", c->frame.id);
    } else {
        hw_spend_overhead(c, 1);
    }
}

static void
check_data(h2ws_stream *s, uint32_t length, uint32_t body)
{
    if (s->state == HW_RESERVED) {
        hw_conn_error(s->conn, H2WS_PROTOCOL_ERROR, "sent DATA on reserved stream %u", s->id);
    } else if (!hw_stream_may_receive(s)) {
        hw_stream_error(s, H2WS_STREAM_CLOSED, "sent DATA after END_STREAM");
    } else if (!s->has_head) {
        hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent DATA before the response's HEADERS");
    } else if (length && (int64_t)length > s->receive_window) {
        hw_stream_error(s, H2WS_FLOW_CONTROL_ERROR, "sent %u bytes into a window of %d", length,
                        s->receive_window);
    } else if (s->length_in >= 0 && s->bytes_in + body > (uint64_t)s->length_in) {
        hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent more DATA than its Content-Length");
    } else if (body) {
        hw_earn(&s->conn->overhead, 1);
    } else if (!(s->conn->frame.flags & HW_END_STREAM)) {
        hw_spend_overhead(s->conn, 1);
    }
}

void
hw_data_begin(h2ws_conn *c)
{
    hw_frame f = c->frame;

    if (!f.id || hw_id_is_idle(c, f.id)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent DATA on idle stream %u", f.id);
        return;
    }
    if ((int64_t)f.length > c->receive_window) {
        hw_conn_error(c, H2WS_FLOW_CONTROL_ERROR, "sent %u bytes into a connection window of %d",
                      f.length, c->receive_window);
        return;
    }
    c->receive_window -= (int32_t)f.length;

    h2ws_stream *s = hw_table_find(c, f.id);
    if (s) {
        check_data(s, f.length, f.length - c->padding);
    } else {
        data_on_closed_stream(c);
    }
}

/* Whether the host can read the stream as a body. A WebSocket request has none. */
static bool
has_body(const h2ws_stream *s)
{
    return !s->ws || (s->local && s->ws->phase == HW_WS_REFUSED);
}

/* The stream is looked up again for each part, since the host may have reset it in between. */
void
hw_data_bytes(h2ws_conn *c, const uint8_t *data, size_t size)
{
    h2ws_stream *s = hw_table_find(c, c->frame.id);
    if (!s) {
        return;
    }

    s->receive_window -= (int32_t)size;
    s->bytes_in += size;
    s->starved = false;
    if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_tunnel_from_peer(s, data, size);
    } else if (s->released || !(has_body(s) || s->ws->phase == HW_WS_REQUESTED)) {
        return;
    } else if (!hw_buffer_append(&c->env, &s->in, data, size)) {
        hw_stream_out_of_memory(s);
    } else if (has_body(s)) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
}

void
hw_data_end(h2ws_conn *c)
{
    h2ws_stream *s = hw_table_find(c, c->frame.id);
    if (!s) {
        return;
    }

    s->receive_window -= (int32_t)c->padding;
    if (c->frame.flags & HW_END_STREAM) {
        hw_peer_ended(s);
    } else {
        hw_flow_review(s);
    }
}

void
hw_peer_ended(h2ws_stream *s)
{
    const hw_head *head = s->heads_in;

    if (s->length_in >= 0 && s->bytes_in != (uint64_t)s->length_in) {
        hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent less DATA than its Content-Length");
        return;
    }

    while (head && head->next) {
        head = head->next;
    }
    s->starved = false;
    if (s->unseen) {
        hw_raise(s, H2WS_EVENT_HEAD);
    }
    if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_tunnel_peer_ended(s);
    }
    if (head && head->view.has_body) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    hw_stream_received_end(s);
}
