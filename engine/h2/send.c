#include "h2/connection.h"
#include "h2/request.h"

enum {
    FRAMES_PER_DATA = 4, /* overhead that DATA earns: gRPC answers it with two credits and a PING */
    DRIBBLE = 32         /* DATA that a small window cut below this size earns none */
};

typedef struct {
    uint8_t *at, *end;
} output;

void
hw_sender_init(h2ws_conn *c)
{
    c->sender.encoder = HW_HPACK_ENCODER_INIT;
}

void
hw_sender_free(h2ws_conn *c)
{
    hw_hpack_table_free(&c->env, &c->sender.encoder.table);
}

bool
hw_sender_commit(h2ws_conn *c, const uint8_t *bytes, size_t size)
{
    return hw_buffer_append(&c->env, &c->sender.committed, bytes, size);
}

/* RFC 7541 7.1.2: one user's fields must not compress against another's. */
void
hw_sender_limit_table(h2ws_conn *c, uint32_t size)
{
    hw_hpack_limit(&c->sender.encoder, c->owner ? 0 : size);
}

void
hw_sender_drop_gap(h2ws_conn *c)
{
    c->sender.gap.stream = NULL;
}

void
hw_sender_forget(h2ws_stream *s)
{
    if (s->conn->sender.gap.stream == s) {
        hw_sender_drop_gap(s->conn);
    }
}

void
hw_sender_stop(h2ws_conn *c)
{
    hw_sender_drop_gap(c);
    hw_buffer_clear(&c->env, &c->sender.committed);
}

static size_t
room(const output *out)
{
    return (size_t)(out->end - out->at);
}

static uint8_t *
put_header(h2ws_conn *c, uint8_t *at, hw_frame f)
{
    hw_trace_frame(&c->trace, "send", f, at + HW_FRAME_HEADER);
    return hw_frame_write(at, f);
}

/* How much of a frame's `spare` room is to be padding, with the byte that gives its length. */
static size_t
pick_padding(h2ws_conn *c, uint64_t spare)
{
    uint32_t most = hw_option(c, H2WS_OPT_PADDING), chance;

    if (!most) {
        return 0;
    }
    hw_random(&c->env, &chance, sizeof chance);
    return (size_t)hw_min(1 + chance % (most + 1), spare);
}

/* Pads a payload whose `size` bytes of content begin at its second byte (RFC 9113 6.1). */
static void
pad(hw_frame *f, uint8_t *payload, size_t size, size_t padding)
{
    if (padding) {
        f->flags |= HW_PADDED;
        payload[0] = (uint8_t)(padding - 1);
        memset(payload + 1 + size, 0, padding - 1);
    }
}

/* Moves a block that lies at `block` down to `at`, cut into frames. Returns their end. */
static uint8_t *
put_block(h2ws_conn *c, uint8_t *at, hw_frame f, const uint8_t *block, size_t size)
{
    do {
        f.length = (uint32_t)hw_min(size, HW_FRAME_PAYLOAD);
        size -= f.length;
        f.flags |= size ? 0 : HW_END_HEADERS;
        at = put_header(c, at, f);
        if (at != block) {
            memmove(at, block, f.length);
        }
        at += f.length;
        block += f.length;
        f = (hw_frame){0, f.id, HW_CONTINUATION, 0};
    } while (size);
    return at;
}

/* Frames the next head, or the trailers. What the output cannot take waits in `committed`. */
static bool
send_block(h2ws_stream *s, const hw_head *head, hw_frame f, output *out)
{
    h2ws_conn *c = s->conn;
    size_t promise = f.type == HW_PUSH_PROMISE ? 4 : 0;
    size_t bound = promise + hw_hpack_bound(head->fields, head->view.count);
    size_t padding = pick_padding(c, HW_FRAME_PAYLOAD - hw_min(bound, HW_FRAME_PAYLOAD));
    size_t headers = (bound / HW_FRAME_PAYLOAD + 1) * HW_FRAME_HEADER;
    size_t most = headers + bound + padding;
    bool fits = most <= room(out);

    uint8_t *at = fits ? out->at : hw_buffer_reserve(&c->env, &c->sender.committed, most);
    if (!at) {
        /* A reset needs a stream that the peer has heard of. */
        if (s->life.local && !s->out.head_bytes) {
            hw_conn_out_of_memory(c);
        }
        hw_stream_out_of_memory(s);
        hw_end_call(c);
        return false;
    }

    uint8_t *payload = at + headers, *block = payload + (padding > 0);
    hw_put32(block, s->id);
    size_t size = promise + hw_hpack_encode(&c->env, &c->sender.encoder, head->fields,
                                            head->view.count, block + promise);
    pad(&f, payload, size, padding);
    uint8_t *end = put_block(c, at, f, payload, size + padding);
    if (fits) {
        out->at = end;
    } else {
        hw_buffer_commit(&c->sender.committed, (size_t)(end - at));
    }
    hw_outbox_framed_head(s, size);
    return true;
}

/* Whether nothing is left to send once `size` more body bytes have gone. */
static bool
ends_after(const h2ws_stream *s, uint64_t size)
{
    return s->out.stage == HW_OUT_ENDS && hw_unsent(s) == size && !s->out.trailers;
}

/* Follows DATA of `size` bytes, and any frame that has END_STREAM. */
static void
sent(h2ws_stream *s, size_t size, bool end)
{
    if (s->websocket == HW_WS_OPEN) {
        hw_websocket_framed(s, size, end);
    }
    /* A request that the engine refused by itself was no useful work. */
    if (end && s->head.admitted) {
        hw_earn_reset(s->conn);
    }
    if (end) {
        hw_stream_sent_end(s);
    }
}

static void
send_head(h2ws_stream *s, output *out)
{
    int status = s->out.heads->view.status;
    bool promise = s->life.parent_id && !status, final = !promise && (!status || status >= 200);
    bool ends = final && ends_after(s, 0);
    hw_frame f = promise ? (hw_frame){0, s->life.parent_id, HW_PUSH_PROMISE, 0}
                         : (hw_frame){0, s->id, HW_HEADERS, ends ? HW_END_STREAM : 0};

    if (!send_block(s, s->out.heads, f, out)) {
        return;
    }
    if (final) {
        hw_stream_sent_head(s);
    }
    if (ends) {
        sent(s, 0, true);
    } else {
        hw_scheduler_requeue(s);
    }
}

/* Completes a DATA frame whose payload is in place. */
static uint8_t *
commit_data(h2ws_stream *s, uint8_t *at, size_t size, size_t padding)
{
    h2ws_conn *c = s->conn;
    bool ends = ends_after(s, size);
    hw_frame f = {(uint32_t)(size + padding), s->id, HW_DATA, ends ? HW_END_STREAM : 0};

    pad(&f, at + HW_FRAME_HEADER, size, padding);
    at = put_header(c, at, f);
    if (size >= DRIBBLE || size == hw_unsent(s)) {
        hw_earn_overhead(c, FRAMES_PER_DATA + size / 512);
    }
    hw_flow_sent(s, f.length);
    hw_outbox_framed(s, size);
    hw_scheduler_served(s, size);
    sent(s, size, ends);
    return at + f.length;
}

/* What flow control does not apply to: a head, trailers, or an end that came late. */
static void
send_unmetered(h2ws_stream *s, output *out)
{
    if (s->out.heads) {
        send_head(s, out);
    } else if (hw_unsent(s)) {
        hw_scheduler_requeue(s);
    } else if (s->out.stage == HW_OUT_FAILS) {
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, s->out.error);
    } else if (!s->out.trailers) {
        out->at = commit_data(s, out->at, 0, 0);
    } else if (send_block(s, s->out.trailers, (hw_frame){0, s->id, HW_HEADERS, HW_END_STREAM},
                          out)) {
        sent(s, 0, true);
    }
}

/* Returns whether to go on. */
static bool
send_body(h2ws_stream *s, output *out, h2ws_gap *gap)
{
    h2ws_conn *c = s->conn;
    size_t buffered = hw_buffer_size(&s->out.bytes);

    HW_ASSERT(s->life.head_sent && hw_unsent(s) && s->flow.send_window > 0);
    uint64_t most = hw_min(room(out) - HW_FRAME_HEADER, hw_option(c, H2WS_OPT_MAX_DATA_FRAME));

    most = hw_min(most, hw_min((uint64_t)s->flow.send_window, (uint64_t)c->flow.send_window));
    most = hw_min(most, c->settings.peer_frame_size);

    size_t size = (size_t)hw_min(buffered ? buffered : s->out.offered, most);
    size_t padding = pick_padding(c, most - size);
    uint8_t *data = out->at + HW_FRAME_HEADER + (padding > 0);
    if (!buffered) {
        if (gap) {
            *gap = (h2ws_gap){s->user, data, size};
            c->sender.gap.stream = s;
            c->sender.gap.frame = out->at;
            c->sender.gap.size = size;
            c->sender.gap.padding = padding;
        }
        return false;
    }

    memcpy(data, hw_buffer_bytes(&s->out.bytes), size);
    out->at = commit_data(s, out->at, size, padding);
    /* A stream that has run dry and has more to write gets its chance before a less urgent one. */
    return size < buffered || !(s->events.raised & 1u << H2WS_EVENT_WRITABLE);
}

static void
send_committed(h2ws_conn *c, output *out)
{
    size_t size = (size_t)hw_min(hw_buffer_size(&c->sender.committed), room(out));
    if (size) {
        memcpy(out->at, hw_buffer_bytes(&c->sender.committed), size);
        out->at += size;
        hw_buffer_consume(&c->env, &c->sender.committed, size);
    }
}

/* Sends one thing, and returns whether to go on. */
static bool
send_next(h2ws_conn *c, output *out, h2ws_gap *gap)
{
    uint32_t id, increment;
    h2ws_stream *s;

    if (c->ending.dead) {
        out->at = c->ending.error_due ? hw_goaway_write_error(c, out->at) : out->at;
        return false;
    }
    if (c->control.frames) {
        out->at = hw_control_drain(&c->env, &c->control, &c->trace, out->at, out->end);
    } else if ((increment = hw_flow_next_update(c, &id))) {
        hw_put32(out->at + HW_FRAME_HEADER, increment);
        out->at = put_header(c, out->at, (hw_frame){4, id, HW_WINDOW_UPDATE, 0}) + 4;
    } else if ((s = hw_request_open_next(c))) {
        send_head(s, out);
    } else if ((s = hw_scheduler_next_head(c))) {
        send_unmetered(s, out);
    } else {
        return (s = hw_scheduler_next_body(c)) && send_body(s, out, gap);
    }
    return true;
}

size_t
h2ws_conn_output(h2ws_conn *c, void *buffer, size_t size, h2ws_gap *gap)
{
    if (gap) {
        *gap = (h2ws_gap){NULL, NULL, 0};
    }
    if (!c->settings.sent) {
        hw_settings_send(c);
    }
    hw_sender_drop_gap(c);
    if (c->ending.write_closed || size < H2WS_OUTPUT_MIN) {
        return 0;
    }

    output out = {buffer, (uint8_t *)buffer + size};
    do {
        hw_end_call(c);
        send_committed(c, &out);
    } while (room(&out) >= H2WS_OUTPUT_MIN && send_next(c, &out, gap));

    hw_end_call(c);
    return size - room(&out);
}

size_t
h2ws_conn_fill(h2ws_conn *c, size_t size)
{
    h2ws_stream *s = c->sender.gap.stream;
    size_t added = 0;

    hw_sender_drop_gap(c);
    if (s && size && size <= c->sender.gap.size) {
        added = (size_t)(commit_data(s, c->sender.gap.frame, size, c->sender.gap.padding) -
                         c->sender.gap.frame);
    } else if (s) {
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    }
    hw_end_call(c);
    return added;
}
