#include "h2/respond.h"

#include "h2/budget.h"
#include "h2/event.h"
#include "h2/flow.h"
#include "h2/ending.h"
#include "http/rules.h"
#include "h2/scheduler.h"
#include "h2/stream.h"
#include "ws/keepalive.h"
#include "ws/relay.h"

enum { QUEUED_INTERIM = 16 };

static hw_head *
response_head(h2ws_stream *s, int status, const h2ws_field *fields, size_t count, unsigned keep)
{
    char digits[] = {(char)('0' + status / 100), (char)('0' + status / 10 % 10),
                     (char)('0' + status % 10)};
    h2ws_field lead = {HW_TEXT(":status"), {digits, sizeof digits}};
    hw_head *head = hw_head_copy(&s->conn->env, &lead, 1, fields, count, keep);

    if (head) {
        head->view.status = status;
    }
    return head;
}

void
hw_queue_final_head(h2ws_stream *s, hw_head *head, unsigned flags)
{
    hw_heads_append(&s->heads_out, head);
    s->answered = true;
    s->length_out = s->bodiless ? -1 : head->view.content_length;
    s->ends_at_length = flags & H2WS_NO_TRAILERS;
    s->ended = s->bodiless || flags & H2WS_NO_BODY || (s->ends_at_length && s->length_out == 0);
    hw_schedule(s);
}

static int
respond_interim(h2ws_stream *s, int status, const h2ws_field *fields, size_t count)
{
    size_t queued = 0;
    for (const hw_head *head = s->heads_out; head; head = head->next) {
        queued++;
    }
    /* Hints may be left out, and must be for a peer that does not read them. */
    if (s->ws || (queued >= QUEUED_INTERIM && status != 100)) {
        return H2WS_OK;
    }

    hw_head *head = response_head(s, status, fields, count, 0);
    if (!head) {
        return hw_stream_out_of_memory(s);
    }
    hw_heads_append(&s->heads_out, head);
    hw_schedule(s);
    return H2WS_OK;
}

static int
respond_final(h2ws_stream *s, int status, const h2ws_field *fields, size_t count, unsigned flags)
{
    /* RFC 9110 8.6. */
    bool has_length = status != 204 && !(s->connect && status < 300);
    hw_head *head = response_head(s, status, fields, count, has_length ? HW_KEEP_LENGTH : 0);
    if (!head) {
        return hw_stream_out_of_memory(s);
    }

    /* What came early was meant for a WebSocket, and must not reach a backend that is none. */
    if (s->ws && status >= 300) {
        s->ws->phase = HW_WS_REFUSED;
        hw_buffer_clear(&s->conn->env, &s->in);
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    s->bodiless = s->head_request || hw_status_has_no_body(status);
    hw_queue_final_head(s, head, flags);
    if (s->ended && s->length_out > 0) {
        hw_log_error(s->conn, s->id, "response has a Content-Length and no body");
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
        return H2WS_INVALID;
    }
    return H2WS_OK;
}

int
hw_respond_bare(h2ws_stream *s, int status)
{
    return hw_stream_may_write(s) ? respond_final(s, status, NULL, 0, H2WS_NO_BODY) : H2WS_CLOSED;
}

int
hw_respond_upgrade(h2ws_stream *s, const h2ws_field *fields, size_t count)
{
    h2ws_conn *c = s->conn;
    int result = respond_final(s, 200, fields, count, 0);
    if (result != H2WS_OK) {
        return result;
    }

    hw_tunnel_open(s, !s->ws->endpoint &&
                          hw_fields_find(fields, count, HW_TEXT("sec-websocket-extensions")));
    hw_ws_timers_start(s);

    /* At the limit a browser's page requests would hang; after GOAWAY it opens a new connection. */
    if ((uint64_t)c->tunnels * 8 >= (uint64_t)c->options[H2WS_OPT_MAX_STREAMS] * 7) {
        hw_goaway_warn(c);
    }
    return H2WS_OK;
}

static int
respond(h2ws_stream *s, int status, const h2ws_field *fields, size_t count, unsigned flags)
{
    if (s->state == HW_CLOSED || s->conn->write_closed) {
        return H2WS_CLOSED;
    }
    if (!s->conn->server || s->answered || status < 100 || status > 999 ||
        (status == 101 && !s->ws)) {
        return H2WS_INVALID;
    }

    if (status == 101 && hw_ws_accepts(&s->ws->key, fields, count)) {
        return hw_respond_upgrade(s, fields, count);
    }
    /* RFC 8441 section 5: any 2xx would tell the client that a WebSocket is open. */
    if (s->ws && (status == 101 || status / 100 == 2)) {
        int result = hw_respond_bare(s, 502);
        return result == H2WS_OK ? H2WS_BAD_UPGRADE : result;
    }
    return status < 200 ? respond_interim(s, status, fields, count)
                        : respond_final(s, status, fields, count, flags);
}

int
h2ws_stream_respond(h2ws_stream *s, int status, const h2ws_field *fields, size_t count,
                    unsigned flags)
{
    int result = respond(s, status, fields, count, flags);
    hw_conn_settle(s->conn);
    return result;
}
