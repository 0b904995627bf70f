#include "h2/respond.h"

#include "h2/connection.h"
#include "http/rules.h"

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

static int
respond_interim(h2ws_stream *s, int status, const h2ws_field *fields, size_t count)
{
    size_t queued = 0;
    for (const hw_head *head = s->out.heads; head; head = head->next) {
        queued++;
    }
    /* A 1xx is only a hint, so those that pile up for a peer that does not read are left out. */
    if (s->websocket || (queued >= QUEUED_INTERIM && status != 100)) {
        return H2WS_OK;
    }

    hw_head *head = response_head(s, status, fields, count, 0);
    if (!head) {
        return hw_stream_out_of_memory(s);
    }
    hw_outbox_add_head(s, head);
    return H2WS_OK;
}

static int
respond_final(h2ws_stream *s, int status, const h2ws_field *fields, size_t count, unsigned flags)
{
    /* RFC 9110 8.6. */
    bool has_length = status != 204 && !(s->head.connect && status < 300);
    hw_head *head = response_head(s, status, fields, count, has_length ? HW_KEEP_LENGTH : 0);
    if (!head) {
        return hw_stream_out_of_memory(s);
    }

    if (s->websocket && status >= 300) {
        hw_websocket_refuse(s);
    }
    hw_outbox_begin(s, head, flags, s->head.head_request || hw_status_has_no_body(status));
    if (s->out.stage == HW_OUT_ENDS && s->out.length > 0) {
        hw_log_error(&s->conn->log, s->id, "response has a Content-Length and no body");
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
    int result = respond_final(s, 200, fields, count, 0);
    if (result == H2WS_OK) {
        hw_websocket_open(s, fields, count);
    }
    return result;
}

/* Answers in the handler's place, and returns `why`. */
static int
overrule(h2ws_stream *s, int status, int why)
{
    int result = hw_respond_bare(s, status);
    return result == H2WS_OK ? why : result;
}

static bool
is_final(const h2ws_stream *s, int status)
{
    return status == 101 ? s->websocket : status >= 200 && status <= 999;
}

int
hw_check_answerable(const h2ws_stream *s)
{
    if (s->state == HW_CLOSED || s->conn->ending.write_closed) {
        return H2WS_CLOSED;
    }
    return s->conn->server && s->out.stage == HW_OUT_HEAD ? H2WS_OK : H2WS_INVALID;
}

static int
answer(h2ws_stream *s, int status, const h2ws_field *fields, size_t count, unsigned flags)
{
    if (status == 101 && hw_websocket_is_accepted(s, fields, count)) {
        return hw_respond_upgrade(s, fields, count);
    }
    /* RFC 8441 section 5: any 2xx would tell the client that a WebSocket is open. */
    return s->websocket && status < 300 ? overrule(s, 502, H2WS_BAD_UPGRADE)
                                        : respond_final(s, status, fields, count, flags);
}

int
h2ws_stream_respond(h2ws_stream *s, int status, const h2ws_field *fields, size_t count,
                    unsigned flags)
{
    int result = hw_check_answerable(s);

    if (result == H2WS_OK && is_final(s, status)) {
        result = answer(s, status, fields, count, flags);
    } else if (result == H2WS_OK) {
        bool interim = status / 100 == 1 && status != 101;
        result = interim ? respond_interim(s, status, fields, count) : H2WS_INVALID;
    }
    hw_end_call(s->conn);
    return result;
}

int
h2ws_stream_answer(h2ws_stream *s, int status, const h2ws_field *fields, size_t count,
                   unsigned flags, const h2ws_rules *rules)
{
    int result = hw_check_answerable(s);

    if (result == H2WS_OK) {
        if (rules && s->websocket) {
            hw_websocket_set_rules(s, rules);
        }
        result = is_final(s, status) ? answer(s, status, fields, count, flags)
                                     : overrule(s, 500, H2WS_BAD_STATUS);
    }
    hw_end_call(s->conn);
    return result;
}
