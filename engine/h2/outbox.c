#include "h2/connection.h"

enum {
    STREAM_QUEUE = 64 << 10,
    CONN_QUEUE = 1 << 20,
    SURPLUS = 64 << 10, /* past this much, a handler that overran its length learns of it */
    STREAM_QUEUE_LEAST = 16 << 10 /* once the connection's is full, so that none is shut out */
};

/* Nothing else assigns `stage`. */
static void
advance(h2ws_stream *s, hw_out_stage stage)
{
    HW_ASSERT(s->out.stage == (stage == HW_OUT_BODY ? HW_OUT_HEAD : HW_OUT_BODY));
    s->out.stage = stage;
}

/* ---- Heads ---- */

void
hw_outbox_add_head(h2ws_stream *s, hw_head *head)
{
    HW_ASSERT(s->out.stage == HW_OUT_HEAD && s->state != HW_CLOSED);
    hw_heads_append(&s->out.heads, head);
    hw_schedule(s);
}

static bool
is_at_length(const h2ws_stream *s)
{
    return s->out.flags & H2WS_NO_TRAILERS && s->out.length == 0;
}

void
hw_outbox_begin(h2ws_stream *s, hw_head *head, unsigned flags, bool bodiless)
{
    hw_outbox_add_head(s, head);
    advance(s, HW_OUT_BODY);
    s->out.flags = (uint8_t)flags;
    s->out.bodiless = bodiless;
    s->out.length = bodiless ? -1 : head->view.content_length;
    if (bodiless || flags & H2WS_NO_BODY || is_at_length(s)) {
        advance(s, HW_OUT_ENDS);
    }
}

/* ---- Room ---- */

static size_t
queue_limit(const h2ws_stream *s)
{
    return s->conn->buffered < CONN_QUEUE ? STREAM_QUEUE : STREAM_QUEUE_LEAST;
}

size_t
hw_outbox_room(const h2ws_stream *s)
{
    size_t limit = queue_limit(s), queued = hw_buffer_size(&s->out.bytes);
    return s->out.offered || queued >= limit ? 0 : limit - queued;
}

void
hw_outbox_want_room(h2ws_stream *s, bool wanted)
{
    s->out.wants_room = wanted;
}

void
hw_outbox_wake_writer(h2ws_stream *s)
{
    if (s->out.wants_room) {
        s->out.wants_room = false;
        hw_raise(s, H2WS_EVENT_WRITABLE);
    }
}

/* ---- The body ---- */

uint8_t *
hw_outbox_reserve(h2ws_stream *s, size_t size)
{
    uint8_t *to = hw_buffer_reserve(&s->conn->env, &s->out.bytes, size);

    HW_ASSERT(s->out.stage == HW_OUT_BODY && s->state != HW_CLOSED && !s->out.offered);
    if (!to) {
        hw_stream_out_of_memory(s);
    }
    return to;
}

static void
account(h2ws_stream *s, uint64_t size)
{
    if (s->out.length >= 0) {
        s->out.length -= (int64_t)size;
        if (is_at_length(s)) {
            advance(s, HW_OUT_ENDS);
        }
    }
    hw_schedule(s);
}

void
hw_outbox_commit(h2ws_stream *s, size_t size)
{
    hw_buffer_commit(&s->out.bytes, size);
    s->conn->buffered += size;
    account(s, size);
}

/* A body that differs from its Content-Length must not pass for a whole one. */
static int
wrong_length(h2ws_stream *s, const char *how)
{
    hw_log_error(&s->conn->log, s->id, "body is %s than its Content-Length", how);
    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    return H2WS_INVALID;
}

/*
 * Cuts `size` to a response's declared length, and says whether it did. On HTTP/1.1 a browser would
 * stop there too, and a script's stray newline must not fail its page.
 */
static bool
cut_to_length(h2ws_stream *s, uint64_t *size)
{
    bool whole = s->state != HW_CLOSED || s->life.cause == H2WS_CAUSE_COMPLETE;

    if (s->out.stage == HW_OUT_HEAD || s->out.length < 0 || *size <= (uint64_t)s->out.length ||
        !whole || s->out.stage == HW_OUT_FAILS || s->out.surplus > SURPLUS || !s->conn->server ||
        hw_option(s->conn, H2WS_OPT_STRICT)) {
        return false;
    }
    if (!s->out.overrun) {
        hw_log_error(&s->conn->log, s->id, "body is longer than its Content-Length, and was cut");
    }
    s->out.overrun = true;
    s->out.surplus += s->out.length ? 0 : (uint32_t)hw_min(*size, SURPLUS + 1);
    *size = (uint64_t)s->out.length;
    return true;
}

static int
check_body(h2ws_stream *s, uint64_t size)
{
    if (!hw_stream_may_write(s)) {
        return H2WS_CLOSED;
    }
    if (s->out.stage == HW_OUT_HEAD || (s->websocket && hw_websocket_endpoint(s))) {
        return H2WS_INVALID;
    }
    return s->out.length >= 0 && size > (uint64_t)s->out.length ? wrong_length(s, "longer")
                                                                : H2WS_OK;
}

static ptrdiff_t
write_body(h2ws_stream *s, const void *data, size_t size)
{
    if (s->out.bodiless && s->state != HW_CLOSED) {
        return (ptrdiff_t)size;
    }
    int result = check_body(s, size);
    if (result != H2WS_OK || !size) {
        return result;
    }

    size_t taken = (size_t)hw_min(size, hw_outbox_room(s));
    s->out.wants_room = taken < size;
    if (!taken) {
        return H2WS_AGAIN;
    }
    if (s->websocket == HW_WS_OPEN) {
        return hw_websocket_write(s, data, taken, size);
    }

    uint8_t *to = hw_outbox_reserve(s, taken);
    if (!to) {
        return H2WS_NO_MEMORY;
    }
    memcpy(to, data, taken);
    hw_outbox_commit(s, taken);
    return (ptrdiff_t)taken;
}

ptrdiff_t
h2ws_stream_write(h2ws_stream *s, const void *data, size_t size)
{
    hw_stream_prefetch(s);

    uint64_t fitting = size;
    bool cut = cut_to_length(s, &fitting);
    ptrdiff_t result = cut && !fitting ? 0 : write_body(s, data, (size_t)fitting);

    if (cut && result == (ptrdiff_t)fitting) {
        hw_outbox_end(s, NULL, 0);
        result = (ptrdiff_t)size;
    }
    hw_end_call(s->conn);
    return result;
}

int
h2ws_stream_offer(h2ws_stream *s, uint64_t size)
{
    bool cut = cut_to_length(s, &size);
    bool unfit = s->out.bodiless || s->websocket == HW_WS_OPEN || size > INT64_MAX - s->out.offered;
    int result = cut && !size                     ? H2WS_OK
                 : unfit && s->state != HW_CLOSED ? H2WS_INVALID
                                                  : check_body(s, size);

    if (result == H2WS_OK && size) {
        s->out.offered += size;
        account(s, size);
    }
    if (result == H2WS_OK && cut) {
        hw_outbox_end(s, NULL, 0);
        result = H2WS_END;
    }
    hw_end_call(s->conn);
    return result;
}

void
h2ws_stream_pause(h2ws_stream *s, bool paused)
{
    hw_sender_forget(s);
    s->out.paused = paused;
    hw_schedule(s);
}

/* ---- The end ---- */

int
hw_outbox_end(h2ws_stream *s, const h2ws_field *trailers, size_t count)
{
    const hw_env *env = &s->conn->env;

    if (s->out.stage == HW_OUT_ENDS &&
        (s->state != HW_CLOSED || s->life.cause == H2WS_CAUSE_COMPLETE)) {
        return H2WS_OK;
    }
    if (!hw_stream_may_write(s)) {
        return H2WS_CLOSED;
    }
    if (s->out.stage == HW_OUT_HEAD) {
        return H2WS_INVALID;
    }
    if (s->out.length > 0) {
        return wrong_length(s, "shorter");
    }

    if (count && !s->head.connect) {
        if (!(s->out.trailers = hw_head_copy(env, NULL, 0, trailers, count, 0))) {
            return hw_stream_out_of_memory(s);
        }
        if (!s->out.trailers->view.count) {
            hw_heads_free(env, &s->out.trailers);
        }
    }
    advance(s, HW_OUT_ENDS);
    hw_schedule(s);
    return H2WS_OK;
}

int
h2ws_stream_end(h2ws_stream *s, const h2ws_field *trailers, size_t count)
{
    int result = H2WS_OK;

    if (s->websocket != HW_WS_OPEN || !hw_stream_may_write(s)) {
        result = hw_outbox_end(s, trailers, count);
    }
    /* Also behind END_STREAM, where a drain may still be listening for this backend. */
    if (s->websocket == HW_WS_OPEN && result == H2WS_OK) {
        hw_websocket_host_ended(s);
    }
    hw_end_call(s->conn);
    return result;
}

void
hw_outbox_fail(h2ws_stream *s, uint32_t error)
{
    if (s->out.stage > HW_OUT_BODY) {
        return;
    }
    if (s->out.stage == HW_OUT_BODY && hw_stream_may_write(s) && s->state != HW_IDLE &&
        (s->out.heads || hw_unsent(s))) {
        s->out.error = error;
        advance(s, HW_OUT_FAILS);
    } else {
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, error);
    }
}

void
h2ws_stream_fail(h2ws_stream *s, h2ws_error error)
{
    if (s->websocket == HW_WS_OPEN) {
        hw_websocket_host_ended(s);
    } else {
        hw_outbox_fail(s, error);
    }
    hw_end_call(s->conn);
}

/* ---- For the sender ---- */

void
hw_outbox_framed_head(h2ws_stream *s, size_t block_size)
{
    hw_head **list = s->out.heads ? &s->out.heads : &s->out.trailers, *head = *list;

    s->out.head_bytes += block_size;
    *list = head->next;
    hw_free(&s->conn->env, head, head->size);
}

void
hw_outbox_framed(h2ws_stream *s, size_t size)
{
    HW_ASSERT(size <= hw_unsent(s) && !s->out.heads);
    s->out.framed += size;
    if (hw_buffer_size(&s->out.bytes)) {
        hw_buffer_consume(&s->conn->env, &s->out.bytes, size);
        s->conn->buffered -= size;
    } else if (size) {
        s->out.offered -= size;
        s->out.wants_room |= !s->out.offered;
    }
    if (hw_outbox_room(s) >= queue_limit(s) / 2) {
        hw_outbox_wake_writer(s);
    }
}

void
hw_outbox_drop(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;

    c->buffered -= hw_buffer_size(&s->out.bytes);
    hw_buffer_clear(&c->env, &s->out.bytes);
    hw_heads_free(&c->env, &s->out.heads);
    hw_heads_free(&c->env, &s->out.trailers);
    s->out.offered = 0;
}
