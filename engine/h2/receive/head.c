/* A decoded header block as a request, a response or trailers. */
#include "h2/receive/receive.h"

#include "h2/budget.h"
#include "h2/control.h"
#include "h2/event.h"
#include "http/rules.h"
#include "h2/respond.h"
#include "h2/stream.h"
#include "ws/keepalive.h"
#include "ws/relay.h"

enum {
    INTERIM_HEADS = 32,
    FRAMES_PER_REQUEST = 8 /* the overhead that a request earns: priorities, credit, a PING */
};

static bool
ends_stream(const h2ws_conn *c)
{
    return c->block_frame.flags & HW_END_STREAM;
}

static void
log_oversize(h2ws_stream *s)
{
    hw_log_limit(s->conn, HW_LIMIT_HEADER_LIST, s->id, "sent header fields of more than %u bytes",
                 s->conn->options[H2WS_OPT_MAX_HEADER_LIST]);
}

static const char *
check(const h2ws_conn *c, const hw_head *head, hw_section section, hw_message *m)
{
    const char *fault = hw_message_check(head, section, m);
    return fault || !c->self_dependent ? fault : "HEADERS that depend on their own stream";
}

/* Answers a request that the host never sees. */
static void
refuse(h2ws_stream *s, int status)
{
    h2ws_conn *c = s->conn;

    hw_stream_let_go(s);
    hw_respond_bare(s, status);
    if (s->state != HW_CLOSED && ends_stream(c)) {
        hw_stream_received_end(s);
    }
    hw_spend_reset(c);
}

static void
admit(h2ws_stream *s, hw_head *head, const hw_message *m)
{
    h2ws_conn *c = s->conn;

    hw_message_present(head, m);
    head->view.has_body = !ends_stream(c);
    s->connect = m->connect;
    s->head_request = hw_text_is(head->view.method, HW_TEXT("HEAD"));
    s->length_in = m->connect ? -1 : m->content_length;
    if (c->early_priority_id == s->id) {
        s->priority = c->early_priority;
    } else if (m->priority.data) {
        s->priority = hw_parse_priority(m->priority);
    }
    if (s->ws) {
        hw_ws_translate_request(&c->env, head, &s->ws->key);
    }

    hw_earn(&c->overhead, FRAMES_PER_REQUEST);
    s->heads_in = s->unseen = head;
    s->admitted = true;
    s->arrived_at = hw_now(c);
    if (s->length_in == 0 && !ends_stream(c)) {
        /* The host would wait for no body, so the request waits for the end that proves it. */
        head->view.has_body = false;
        if (hw_withheld_timeout(s)) {
            hw_arm(c, s->arrived_at + hw_withheld_timeout(s));
        }
    } else {
        hw_raise(s, H2WS_EVENT_HEAD);
    }
    if (ends_stream(c)) {
        hw_peer_ended(s);
    }
}

void
hw_receive_request(h2ws_conn *c, hw_head *head, size_t block_size)
{
    hw_message m = {0};
    const char *fault = head ? check(c, head, HW_REQUEST, &m) : NULL;
    h2ws_text protocol = m.pseudo[HW_PROTOCOL];
    bool websocket = !fault && hw_text_is_any_case(protocol, HW_TEXT("websocket"));

    h2ws_stream *s = hw_stream_new(c, false, websocket);
    if (!s) {
        hw_log_error(c, c->block_frame.id, "out of memory");
        hw_control_reset(c, c->block_frame.id, H2WS_REFUSED_STREAM);
        hw_heads_free(&c->env, &head);
        return;
    }
    hw_stream_open(s, c->block_frame.id);
    s->has_head = true;
    s->head_bytes_in = block_size;

    if (!fault && protocol.data && !c->options[H2WS_OPT_WEBSOCKET]) {
        fault = ":protocol, which was not offered";
    }
    if (fault) {
        hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent %s", fault);
    } else if (!head) {
        log_oversize(s);
        refuse(s, 431);
    } else if (protocol.data && !websocket) {
        hw_log_peer(c, s->id, "sent a :protocol other than websocket");
        refuse(s, 501);
    } else {
        admit(s, head, &m);
        return;
    }
    hw_heads_free(&c->env, &head);
}

static const char *
check_later(h2ws_stream *s, const hw_head *head, hw_message *m)
{
    const char *fault = check(s->conn, head, s->has_head ? HW_TRAILERS : HW_RESPONSE, m);
    bool ends = ends_stream(s->conn);

    if (fault) {
        return fault;
    }
    if (s->has_head) {
        /* RFC 9113 8.1 and 8.5. */
        return s->connect ? "HEADERS in a tunnel" : ends ? NULL : "trailers without END_STREAM";
    }
    if (m->status < 200) {
        return ends                                 ? "END_STREAM with an interim response"
               : ++s->interim_heads > INTERIM_HEADS ? "too many interim responses"
                                                    : NULL;
    }

    s->connect = s->connect && m->status < 300;
    s->length_in = s->connect                                            ? -1
                   : s->head_request || hw_status_has_no_body(m->status) ? 0
                                                                         : m->content_length;
    return ends && s->length_in > 0 ? "less DATA than its Content-Length" : NULL;
}

static void
final_response(h2ws_stream *s)
{
    s->has_head = true;
    if (s->ws && s->connect) {
        hw_tunnel_open(s, false);
        hw_ws_timers_start(s);
    } else if (s->ws) {
        s->ws->phase = HW_WS_REFUSED;
    }
    if (s->ws && s->wants_room) {
        s->wants_room = false;
        hw_raise(s, H2WS_EVENT_WRITABLE);
    }
}

void
hw_receive_later_head(h2ws_stream *s, hw_head *head)
{
    h2ws_conn *c = s->conn;
    hw_message m;

    if (!head) {
        log_oversize(s);
        hw_stream_reset(s, H2WS_CAUSE_STREAM_ERROR, H2WS_ENHANCE_YOUR_CALM);
        hw_spend_reset(c);
        return;
    }
    const char *fault = check_later(s, head, &m);
    if (fault) {
        hw_heads_free(&c->env, &head);
        hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent %s", fault);
        return;
    }

    hw_message_present(head, &m);
    if (s->has_head) {
        if (c->server) {
            hw_message_sift_trailers(head);
        }
        s->trailers_in = head;
    } else {
        head->view.has_body = m.status >= 200 && !ends_stream(c);
        hw_raise_head(s, head);
        if (m.status >= 200) {
            final_response(s);
        }
    }
    if (ends_stream(c)) {
        hw_peer_ended(s);
    }
}
