/* DATA frames, and the end of the peer's message. */
#include "h2/connection.h"

/* RFC 9113 5.1: only a frame that crossed a reset is innocent. */
static void
data_on_closed_stream(h2ws_conn *c)
{
    hw_past past = hw_past_of(&c->table, c->reader.frame.id);

    if (past == HW_PAST_PEER_ENDED || (past != HW_PAST_IGNORED && hw_option(c, H2WS_OPT_STRICT))) {
        hw_conn_error(c, H2WS_STREAM_CLOSED, "sent DATA on closed stream %u", c->reader.frame.id);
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
    } else if (!s->head.arrived) {
        hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent DATA before the response's HEADERS");
    } else if (length && (int64_t)length > s->flow.receive_window) {
        hw_stream_error(s, H2WS_FLOW_CONTROL_ERROR, "sent %u bytes into a window of %d", length,
                        s->flow.receive_window);
    } else if (s->head.length >= 0 && s->in.received + body > (uint64_t)s->head.length) {
        hw_stream_malformed(s, "more DATA than its Content-Length");
    } else if (body) {
        hw_earn_overhead(s->conn, 1);
    } else if (!(s->conn->reader.frame.flags & HW_END_STREAM)) {
        hw_spend_overhead(s->conn, 1);
    }
}

void
hw_data_begin(h2ws_conn *c)
{
    hw_frame f = c->reader.frame;

    if (!f.id || hw_id_is_idle(&c->table, f.id)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent DATA on idle stream %u", f.id);
        return;
    }
    if (!hw_flow_conn_received(c, f.length)) {
        return;
    }

    h2ws_stream *s = hw_stream_find(c, f.id);
    if (s) {
        hw_stream_prefetch(s);
        check_data(s, f.length, f.length - c->reader.padding);
    } else {
        data_on_closed_stream(c);
    }
}

/* The stream is looked up again for each part, since the host may have reset it in between. */
void
hw_data_bytes(h2ws_conn *c, const uint8_t *data, size_t size)
{
    h2ws_stream *s = hw_stream_find(c, c->reader.frame.id);
    if (!s) {
        return;
    }

    hw_flow_stream_received(s, size);
    hw_inbox_count(s, size);
    if (s->websocket) {
        hw_websocket_received(s, data, size);
    } else if (hw_inbox_append(s, data, size)) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
}

void
hw_data_end(h2ws_conn *c)
{
    h2ws_stream *s = hw_stream_find(c, c->reader.frame.id);
    if (!s) {
        return;
    }

    hw_flow_stream_received(s, c->reader.padding);
    if (c->reader.frame.flags & HW_END_STREAM) {
        hw_peer_ended(s);
    } else {
        hw_inbox_await_end(s);
        hw_flow_review(s);
    }
}

void
hw_peer_ended(h2ws_stream *s)
{
    const hw_head *head = s->in.heads;

    if (s->head.length >= 0 && s->in.received != (uint64_t)s->head.length) {
        hw_stream_malformed(s, "less DATA than its Content-Length");
        return;
    }

    while (head && head->next) {
        head = head->next;
    }
    hw_inbox_count(s, 0);
    if (s->events.unseen) {
        hw_raise(s, H2WS_EVENT_HEAD);
    }
    if (s->websocket == HW_WS_OPEN) {
        hw_websocket_peer_ended(s);
    }
    if (!head || head->view.has_body) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    hw_stream_received_end(s);
}
