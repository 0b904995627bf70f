#include "h2/connection.h"
#include "h2/respond.h"
#include "http/rules.h"

enum {
    INTERIM_HEADS = 32,
    FRAMES_PER_REQUEST = 8 /* the overhead that a request earns: priorities, credit, a PING */
};

static bool
ends_stream(const h2ws_conn *c)
{
    return c->block.frame.flags & HW_END_STREAM;
}

static void
log_oversize(h2ws_stream *s)
{
    hw_log_limit(&s->conn->log, HW_LIMIT_HEADER_LIST, s->id,
                 "sent header fields of more than %u bytes",
                 hw_option(s->conn, H2WS_OPT_MAX_HEADER_LIST));
}

static const char *
check(const h2ws_conn *c, hw_head *head, hw_section section, hw_head_facts *facts)
{
    const char *fault = hw_head_check(head, section, hw_option(c, H2WS_OPT_STRICT), facts);
    return fault || !c->block.self_dependent ? fault : "HEADERS that depend on their own stream";
}

void
hw_stream_malformed(h2ws_stream *s, const char *fault)
{
    hw_count(&s->conn->env, HW_MALFORMED_REQUESTS, s->conn->server);
    hw_stream_error(s, H2WS_PROTOCOL_ERROR, "sent %s", fault);
}

void
hw_note_method(h2ws_stream *s, h2ws_text method)
{
    s->head.connect = hw_text_is(method, HW_TEXT("CONNECT"));
    s->head.head_request = hw_text_is(method, HW_TEXT("HEAD"));
}

/* Answers a request that the host never sees. */
static void
refuse(h2ws_stream *s, int status)
{
    h2ws_conn *c = s->conn;

    hw_stream_give_up(s, false);
    hw_respond_bare(s, status);
    if (ends_stream(c)) {
        hw_stream_received_end(s);
    }
    hw_spend_reset(c);
}

static void
admit(h2ws_stream *s, hw_head *head, const hw_head_facts *facts)
{
    h2ws_conn *c = s->conn;

    hw_head_present(head, facts);
    head->view.has_body = !ends_stream(c);
    hw_note_method(s, head->view.method);
    s->head.length = facts->connect ? -1 : head->view.content_length;
    hw_prioritize_request(s, facts->priority);
    if (s->websocket && facts->mistake) {
        /* It has no key, so no handler can upgrade it. */
        head->view.method = HW_TEXT("GET");
    } else if (s->websocket) {
        hw_websocket_translate(s, head);
    }

    hw_earn_overhead(c, FRAMES_PER_REQUEST);
    hw_inbox_add_head(s, head);
    s->head.admitted = true;
    s->head.arrived_at = hw_now(&c->env);
    if (s->head.length == 0 && !ends_stream(c)) {
        /* The host would wait for no body, so the request waits for the end that proves it. */
        head->view.has_body = false;
        hw_inbox_await_end(s);
        if (hw_withheld_timeout(s)) {
            hw_arm(&c->timer, s->head.arrived_at + hw_withheld_timeout(s));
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
    hw_head_facts facts = {0};
    const char *fault = head ? check(c, head, HW_REQUEST, &facts) : NULL;
    h2ws_text protocol = facts.pseudo[HW_PROTOCOL];
    bool websocket = !fault && HW_IS(protocol, "websocket");

    h2ws_stream *s = hw_stream_new(c, false, websocket);
    if (!s) {
        hw_log_error(&c->log, c->block.frame.id, "out of memory");
        hw_control_reset(&c->env, &c->control, c->block.frame.id, H2WS_REFUSED_STREAM);
        hw_heads_free(&c->env, &head);
        return;
    }
    hw_stream_open(s, c->block.frame.id);
    s->head = (hw_peer_head){.length = -1, .block_size = block_size, .arrived = true};

    if (!fault && protocol.data && !hw_option(c, H2WS_OPT_WEBSOCKET)) {
        fault = ":protocol, which was not offered";
    }
    if (!fault && facts.mistake) {
        hw_count(&c->env, HW_MISTAKEN_REQUESTS, 1);
    }
    if (fault) {
        hw_stream_malformed(s, fault);
    } else if (facts.mistake && !hw_option(c, H2WS_OPT_SHOW_MISTAKES)) {
        hw_log_peer(&c->log, s->id, "sent %s", facts.mistake);
        refuse(s, 400);
    } else if (!head) {
        log_oversize(s);
        refuse(s, 431);
    } else if (protocol.data && !websocket) {
        hw_log_peer(&c->log, s->id, "sent a :protocol other than websocket");
        refuse(s, 501);
    } else {
        admit(s, head, &facts);
        return;
    }
    hw_heads_free(&c->env, &head);
}

static const char *
check_later(h2ws_stream *s, hw_head *head, hw_head_facts *facts)
{
    const char *fault = check(s->conn, head, s->head.arrived ? HW_TRAILERS : HW_RESPONSE, facts);
    bool ends = ends_stream(s->conn);

    if (fault) {
        return fault;
    }
    if (s->head.arrived) {
        /* RFC 9113 8.1 and 8.5. */
        return s->head.connect ? "HEADERS in a tunnel"
               : ends          ? NULL
                               : "trailers without END_STREAM";
    }
    if (facts->status < 200) {
        return ends                                ? "END_STREAM with an interim response"
               : ++s->head.interim > INTERIM_HEADS ? "too many interim responses"
                                                   : NULL;
    }

    s->head.connect = s->head.connect && facts->status < 300;
    s->head.length = s->head.connect ? -1
                     : s->head.head_request || hw_status_has_no_body(facts->status)
                         ? 0
                         : facts->content_length;
    return ends && s->head.length > 0 ? "less DATA than its Content-Length" : NULL;
}

static void
final_response(h2ws_stream *s)
{
    s->head.arrived = true;
    hw_earn_overhead(s->conn, FRAMES_PER_REQUEST);
    if (s->websocket && s->head.connect) {
        hw_websocket_open(s, NULL, 0);
    } else if (s->websocket) {
        hw_websocket_refuse(s);
    }
}

void
hw_receive_later_head(h2ws_stream *s, hw_head *head, size_t block_size)
{
    h2ws_conn *c = s->conn;
    hw_head_facts facts;

    s->head.block_size += block_size;
    if (!head) {
        log_oversize(s);
        hw_stream_reset(s, H2WS_CAUSE_STREAM_ERROR, H2WS_ENHANCE_YOUR_CALM);
        hw_spend_reset(c);
        return;
    }
    const char *fault = check_later(s, head, &facts);
    if (fault) {
        hw_heads_free(&c->env, &head);
        hw_stream_malformed(s, fault);
        return;
    }

    hw_head_present(head, &facts);
    if (s->head.arrived) {
        if (c->server) {
            hw_trailers_sift(head);
        }
        hw_inbox_add_trailers(s, head);
    } else {
        head->view.has_body = facts.status >= 200 && !ends_stream(c);
        hw_inbox_add_head(s, head);
        hw_raise(s, H2WS_EVENT_HEAD);
        if (facts.status >= 200) {
            final_response(s);
        }
    }
    if (ends_stream(c)) {
        hw_peer_ended(s);
    }
}
