/* The host's side of a body that is sent. */
#include "h2/ending.h"
#include "h2/scheduler.h"
#include "h2/stream.h"
#include "ws/relay.h"

/* A body that differs from its Content-Length must not pass for a whole one. */
static int
wrong_length(h2ws_stream *s, const char *how)
{
    hw_log_error(s->conn, s->id, "body is %s than its Content-Length", how);
    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    return H2WS_INVALID;
}

static int
check_body(h2ws_stream *s, uint64_t size)
{
    if (!hw_stream_may_write(s)) {
        return H2WS_CLOSED;
    }
    if (!s->answered || (s->ws && s->ws->endpoint)) {
        return H2WS_INVALID;
    }
    return s->length_out >= 0 && size > (uint64_t)s->length_out ? wrong_length(s, "longer")
                                                                : H2WS_OK;
}

static void
account(h2ws_stream *s, uint64_t size)
{
    if (s->length_out >= 0) {
        s->length_out -= (int64_t)size;
        s->ended = s->ends_at_length && s->length_out == 0;
    }
    hw_schedule(s);
}

static ptrdiff_t
write_body(h2ws_stream *s, const void *data, size_t size)
{
    if (s->bodiless && s->state != HW_CLOSED) {
        return (ptrdiff_t)size;
    }
    int result = check_body(s, size);
    if (result != H2WS_OK || !size) {
        return result;
    }

    size_t taken = (size_t)hw_min(size, hw_queue_room(s));
    s->wants_room = taken < size;
    if (!taken) {
        return H2WS_AGAIN;
    }

    if (s->tunnel) {
        if (s->ws->host_done) {
            return H2WS_CLOSED;
        }
        hw_tunnel_from_host(s, data, taken);
        /* Bytes may have been dropped behind a Close, and then no frame will make room. */
        if (s->ws->out.closed) {
            s->wants_room = false;
            taken = size;
        }
        return s->state == HW_CLOSED ? H2WS_NO_MEMORY : (ptrdiff_t)taken;
    }
    if (!hw_buffer_append(&s->conn->env, &s->out, data, taken)) {
        return hw_stream_out_of_memory(s);
    }
    s->conn->buffered += taken;
    account(s, taken);
    return (ptrdiff_t)taken;
}

ptrdiff_t
h2ws_stream_write(h2ws_stream *s, const void *data, size_t size)
{
    ptrdiff_t result = write_body(s, data, size);
    hw_conn_settle(s->conn);
    return result;
}

int
h2ws_stream_offer(h2ws_stream *s, uint64_t size)
{
    bool unfit = s->bodiless || hw_ws_is(s, HW_WS_OPEN) || size > INT64_MAX - s->offered;
    int result = unfit && s->state != HW_CLOSED ? H2WS_INVALID : check_body(s, size);

    if (result == H2WS_OK) {
        s->offered += size;
        account(s, size);
    }
    hw_conn_settle(s->conn);
    return result;
}

void
h2ws_stream_pause(h2ws_stream *s, bool paused)
{
    if (s->conn->gap_stream == s) {
        s->conn->gap_stream = NULL;
    }
    s->paused = paused;
    hw_schedule(s);
}

static int
end_body(h2ws_stream *s, const h2ws_field *trailers, size_t count)
{
    if (s->ended && (s->state != HW_CLOSED || s->cause == H2WS_CAUSE_COMPLETE)) {
        return H2WS_OK;
    }
    if (!hw_stream_may_write(s)) {
        return H2WS_CLOSED;
    }
    if (!s->answered) {
        return H2WS_INVALID;
    }
    if (s->tunnel) {
        hw_tunnel_host_ended(s);
        return H2WS_OK;
    }
    if (s->length_out > 0) {
        return wrong_length(s, "shorter");
    }

    if (count && !s->connect) {
        if (!(s->trailers_out = hw_head_copy(&s->conn->env, NULL, 0, trailers, count, 0))) {
            return hw_stream_out_of_memory(s);
        }
        if (!s->trailers_out->view.count) {
            hw_heads_free(&s->conn->env, &s->trailers_out);
        }
    }
    s->ended = true;
    hw_schedule(s);
    return H2WS_OK;
}

int
h2ws_stream_end(h2ws_stream *s, const h2ws_field *trailers, size_t count)
{
    int result = end_body(s, trailers, count);
    hw_conn_settle(s->conn);
    return result;
}
