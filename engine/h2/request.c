#include "h2/request.h"

#include "h2/connection.h"
#include "http/rules.h"

static const h2ws_field websocket_lead[] = {{{":method", 7}, {"CONNECT", 7}},
                                            {{":protocol", 9}, {"websocket", 9}}};

/* We send nothing that we would refuse. */
static int
checked_copy(h2ws_conn *c, const h2ws_field *fields, size_t count, bool websocket, hw_head **head,
             hw_head_facts *facts)
{
    *head = hw_head_copy(&c->env, websocket_lead, websocket ? HW_COUNT(websocket_lead) : 0, fields,
                         count, HW_KEEP_REQUEST | (websocket ? 0 : HW_KEEP_LENGTH));
    if (!*head) {
        return H2WS_NO_MEMORY;
    }
    if (websocket && !hw_fields_find(fields, count, HW_TEXT("sec-websocket-version"))) {
        (*head)->fields[(*head)->view.count++] =
            (h2ws_field){HW_TEXT("sec-websocket-version"), HW_TEXT("13")};
    }

    const char *fault = hw_head_check(*head, HW_REQUEST, true, facts);
    if (fault) {
        hw_log_error(&c->log, 0, "request not sent: it has %s", fault);
        hw_heads_free(&c->env, head);
        return H2WS_INVALID;
    }
    (*head)->view.method = facts->pseudo[HW_METHOD];
    (*head)->view.websocket = facts->pseudo[HW_PROTOCOL].data;
    return H2WS_OK;
}

/* Takes `head` if it fails. */
static h2ws_stream *
enqueue(h2ws_conn *c, hw_head *head, bool websocket)
{
    h2ws_stream *s = hw_stream_new(c, true, websocket);
    if (!s) {
        hw_heads_free(&c->env, &head);
        return NULL;
    }
    hw_note_method(s, head->view.method);
    return s;
}

int
hw_request(h2ws_conn *c, const h2ws_field *fields, size_t count, unsigned flags, bool websocket,
           h2ws_stream **stream)
{
    hw_head *head;
    hw_head_facts facts;

    *stream = NULL;
    if (c->server || !hw_conn_may_open(c)) {
        return c->server ? H2WS_INVALID : H2WS_CLOSED;
    }
    int result = checked_copy(c, fields, count, websocket, &head, &facts);
    if (result != H2WS_OK) {
        return result;
    }
    if (flags & H2WS_NO_BODY && facts.content_length > 0) {
        hw_heads_free(&c->env, &head);
        return H2WS_INVALID;
    }

    if (!(*stream = enqueue(c, head, websocket))) {
        return H2WS_NO_MEMORY;
    }
    hw_outbox_begin(*stream, head, flags & (H2WS_NO_BODY | H2WS_NO_TRAILERS), false);
    return H2WS_OK;
}

int
h2ws_conn_request(h2ws_conn *c, const h2ws_field *fields, size_t count, unsigned flags,
                  h2ws_stream **stream)
{
    return hw_request(c, fields, count, flags, false, stream);
}

int
h2ws_stream_push(h2ws_stream *parent, const h2ws_field *fields, size_t count, h2ws_stream **stream)
{
    h2ws_conn *c = parent->conn;
    hw_head *head;
    hw_head_facts facts;

    *stream = NULL;
    if (!hw_stream_may_write(parent)) {
        return H2WS_CLOSED;
    }
    if (parent->life.local || parent->head.connect) {
        return H2WS_INVALID;
    }
    if (!hw_conn_may_open(c) || !c->settings.peer_takes_push ||
        c->streams.by_us >= c->settings.peer_max_streams) {
        return H2WS_CLOSED;
    }
    int result = checked_copy(c, fields, count, false, &head, &facts);
    if (result != H2WS_OK) {
        return result;
    }

    /* RFC 9113 8.4: safe, cacheable and without a body. */
    h2ws_text method = head->view.method;
    if (facts.content_length > 0 ||
        !(hw_text_is(method, HW_TEXT("GET")) || hw_text_is(method, HW_TEXT("HEAD")))) {
        hw_heads_free(&c->env, &head);
        return H2WS_INVALID;
    }

    if (!(*stream = enqueue(c, head, false))) {
        return H2WS_NO_MEMORY;
    }
    hw_stream_promise(*stream, parent->id);
    hw_outbox_add_head(*stream, head);
    return H2WS_OK;
}

/* Why the stream can never be opened, if so. */
static h2ws_cause
obstacle(const h2ws_conn *c, const h2ws_stream *s, uint32_t id)
{
    if (id > HW_MAX_ID) {
        return H2WS_CAUSE_REFUSED;
    }
    if (s->life.parent_id) {
        bool wanted =
            c->settings.peer_takes_push && c->streams.by_us < c->settings.peer_max_streams;
        return wanted && hw_stream_find(c, s->life.parent_id) ? H2WS_CAUSE_NONE
                                                              : H2WS_CAUSE_REFUSED;
    }
    return s->out.heads->view.websocket && c->settings.received && !c->settings.peer_takes_connect
               ? H2WS_CAUSE_UNSUPPORTED
               : H2WS_CAUSE_NONE;
}

/* An id is given only now, so a stream that is reset while it waits leaves no trace. */
h2ws_stream *
hw_request_open_next(h2ws_conn *c)
{
    for (h2ws_stream *s; (s = hw_scheduler_next_opening(c));) {
        uint32_t last = c->table.last_id[!c->server], id = last || c->server ? last + 2 : 1;
        h2ws_cause cause = obstacle(c, s, id);

        if (cause) {
            hw_stream_close(s, cause, H2WS_NO_ERROR);
            continue;
        }
        /* RFC 8441 section 3: extended CONNECT waits for the server's word. */
        if (c->streams.by_us >= c->settings.peer_max_streams ||
            (s->out.heads->view.websocket && !c->settings.received)) {
            break;
        }
        hw_table_use(&c->table, id);
        hw_stream_open(s, id);
        return s;
    }
    return NULL;
}
