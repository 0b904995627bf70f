/* Turns what is queued into frames, at the last moment. */
#include "h2/budget.h"
#include "h2/control.h"
#include "h2/event.h"
#include "h2/flow.h"
#include "h2/ending.h"
#include "h2/request.h"
#include "h2/scheduler.h"
#include "h2/settings.h"
#include "h2/stream.h"
#include "ws/keepalive.h"

enum {
    DRIBBLE = 32,       /* a frame that its window cut below this earns the peer nothing */
    FRAMES_PER_DATA = 4 /* the overhead that it earns: gRPC answers with two credits and a PING */
};

typedef struct {
    uint8_t *at, *end;
} output;

static size_t
room(const output *out)
{
    return (size_t)(out->end - out->at);
}

static uint8_t *
put_header(h2ws_conn *c, uint8_t *at, hw_frame f)
{
    hw_trace(c, "send", f, at + HW_FRAME_HEADER);
    return hw_frame_write(at, f);
}

/* How much of a frame's `spare` room is to be padding, with the byte that gives its length. */
static size_t
pick_padding(h2ws_conn *c, uint64_t spare)
{
    uint32_t most = c->options[H2WS_OPT_PADDING], chance;

    if (!most) {
        return 0;
    }
    c->env.system->random(c->env.user, &chance, sizeof chance);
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

/* Frames and frees the first head of `list`. What the output cannot take waits in `committed`. */
static bool
send_block(h2ws_stream *s, hw_head **list, hw_frame f, output *out)
{
    h2ws_conn *c = s->conn;
    hw_head *head = *list;
    size_t promise = f.type == HW_PUSH_PROMISE ? 4 : 0;
    size_t bound = promise + hw_hpack_bound(head->fields, head->view.count);
    size_t padding = pick_padding(c, HW_FRAME_PAYLOAD - hw_min(bound, HW_FRAME_PAYLOAD));
    size_t headers = (bound / HW_FRAME_PAYLOAD + 1) * HW_FRAME_HEADER;
    size_t most = headers + bound + padding;
    bool fits = most <= room(out);

    uint8_t *at = fits ? out->at : hw_buffer_reserve(&c->env, &c->committed, most);
    if (!at) {
        /* A reset needs a stream that the peer has heard of. */
        c->out_of_memory |= s->local && !s->head_bytes_out;
        hw_stream_out_of_memory(s);
        hw_conn_settle(c);
        return false;
    }

    uint8_t *payload = at + headers, *block = payload + (padding > 0);
    hw_put32(block, s->id);
    size_t size = promise + hw_hpack_encode(&c->env, &c->encoder, head->fields, head->view.count,
                                            block + promise);
    pad(&f, payload, size, padding);
    uint8_t *end = put_block(c, at, f, payload, size + padding);
    if (fits) {
        out->at = end;
    } else {
        c->committed.end += (uint32_t)(end - at);
    }
    s->head_bytes_out += size;
    *list = head->next;
    hw_release(&c->env, head, head->size);
    return true;
}

/* Whether nothing is left to send once `size` more body bytes have gone. */
static bool
ends_after(const h2ws_stream *s, uint64_t size)
{
    return s->ended && hw_unsent(s) == size && !s->trailers_out;
}

static void
finish(h2ws_stream *s)
{
    /* A request that the engine refused by itself was no useful work. */
    hw_earn(&s->conn->resets, s->admitted);
    if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_ws_timers_sent(s, 0);
    }
    hw_stream_sent_end(s);
}

static void
send_head(h2ws_stream *s, output *out)
{
    int status = s->heads_out->view.status;
    bool promise = s->parent_id && !status, final = !promise && (!status || status >= 200);
    bool ends = final && ends_after(s, 0);
    hw_frame f = promise ? (hw_frame){0, s->parent_id, HW_PUSH_PROMISE, 0}
                         : (hw_frame){0, s->id, HW_HEADERS, ends ? HW_END_STREAM : 0};

    if (!send_block(s, &s->heads_out, f, out)) {
        return;
    }
    if (final) {
        hw_stream_sent_head(s);
    }
    if (ends) {
        finish(s);
    } else {
        hw_unlink(&s->ready);
        hw_schedule(s);
    }
}

/* Completes a DATA frame whose payload is in place. */
static uint8_t *
commit_data(h2ws_stream *s, uint8_t *at, size_t size, size_t padding)
{
    h2ws_conn *c = s->conn;
    bool ends = ends_after(s, size), was_offered = size && !hw_buffer_size(&s->out);
    hw_frame f = {(uint32_t)(size + padding), s->id, HW_DATA, ends ? HW_END_STREAM : 0};

    pad(&f, at + HW_FRAME_HEADER, size, padding);
    at = put_header(c, at, f);
    if (size >= DRIBBLE || size == hw_unsent(s)) {
        hw_earn(&c->overhead, FRAMES_PER_DATA + size / 512);
    }
    if (was_offered) {
        s->offered -= size;
    } else if (size) {
        hw_buffer_consume(&c->env, &s->out, size);
        c->buffered -= size;
    }
    s->bytes_out += size;
    s->send_window -= (int32_t)f.length;
    c->send_window -= (int32_t)f.length;

    if (hw_ws_is(s, HW_WS_OPEN)) {
        hw_ws_timers_sent(s, size);
    }
    if ((s->wants_room || was_offered) && hw_queue_room(s) >= hw_queue_limit(s) / 2) {
        s->wants_room = false;
        hw_raise(s, H2WS_EVENT_WRITABLE);
    }
    hw_scheduler_served(s, size);
    if (ends) {
        finish(s);
    }
    return at + f.length;
}

/* What flow control does not apply to: a head, trailers, or an end that came late. */
static void
send_unmetered(h2ws_stream *s, output *out)
{
    if (s->heads_out) {
        send_head(s, out);
    } else if (hw_unsent(s)) {
        hw_unlink(&s->ready);
        hw_schedule(s);
    } else if (!s->trailers_out) {
        out->at = commit_data(s, out->at, 0, 0);
    } else if (send_block(s, &s->trailers_out, (hw_frame){0, s->id, HW_HEADERS, HW_END_STREAM},
                          out)) {
        finish(s);
    }
}

/* Returns whether to go on. */
static bool
send_body(h2ws_stream *s, output *out, h2ws_gap *gap)
{
    h2ws_conn *c = s->conn;
    size_t buffered = hw_buffer_size(&s->out);
    uint64_t most = hw_min(room(out) - HW_FRAME_HEADER, c->options[H2WS_OPT_MAX_DATA_FRAME]);

    most = hw_min(most, hw_min((uint64_t)s->send_window, (uint64_t)c->send_window));
    most = hw_min(most, c->peer_frame_size);

    size_t size = (size_t)hw_min(buffered ? buffered : s->offered, most);
    size_t padding = pick_padding(c, most - size);
    uint8_t *data = out->at + HW_FRAME_HEADER + (padding > 0);
    if (!buffered) {
        if (gap) {
            *gap = (h2ws_gap){s->user, data, size};
            c->gap_stream = s;
            c->gap_frame = out->at;
            c->gap_size = size;
            c->gap_padding = padding;
        }
        return false;
    }

    memcpy(data, hw_buffer_bytes(&s->out), size);
    out->at = commit_data(s, out->at, size, padding);
    /* A stream that has run dry and has more to write gets its chance before a less urgent one. */
    return size < buffered || !(s->events & 1u << H2WS_EVENT_WRITABLE);
}

static void
send_committed(h2ws_conn *c, output *out)
{
    size_t size = (size_t)hw_min(hw_buffer_size(&c->committed), room(out));
    if (size) {
        memcpy(out->at, hw_buffer_bytes(&c->committed), size);
        out->at += size;
        hw_buffer_consume(&c->env, &c->committed, size);
    }
}

/* Sends one thing, and returns whether to go on. */
static bool
send_next(h2ws_conn *c, output *out, h2ws_gap *gap)
{
    uint32_t id, increment;
    h2ws_stream *s;

    if (c->dead_input) {
        out->at = c->error_due ? hw_goaway_write_error(c, out->at) : out->at;
        return false;
    }
    if (c->control_frames) {
        out->at = hw_control_drain(c, out->at, out->end);
    } else if ((increment = hw_flow_next_update(c, &id))) {
        hw_put32(out->at + HW_FRAME_HEADER, increment);
        out->at = put_header(c, out->at, (hw_frame){4, id, HW_WINDOW_UPDATE, 0}) + 4;
    } else if (!hw_list_empty(&c->opening) && (s = hw_request_open_next(c))) {
        send_head(s, out);
    } else if (!hw_list_empty(&c->heads)) {
        send_unmetered(HW_STREAM_OF(c->heads.next, ready), out);
    } else {
        return (s = hw_scheduler_next(c)) && send_body(s, out, gap);
    }
    return true;
}

size_t
h2ws_conn_output(h2ws_conn *c, void *buffer, size_t size, h2ws_gap *gap)
{
    if (gap) {
        *gap = (h2ws_gap){NULL, NULL, 0};
    }
    if (!c->started) {
        hw_settings_start(c);
    }
    c->gap_stream = NULL;
    if (c->write_closed || size < H2WS_OUTPUT_MIN) {
        return 0;
    }

    output out = {buffer, (uint8_t *)buffer + size};
    do {
        hw_conn_settle(c);
        send_committed(c, &out);
    } while (room(&out) >= H2WS_OUTPUT_MIN && send_next(c, &out, gap));

    hw_conn_settle(c);
    return size - room(&out);
}

size_t
h2ws_conn_fill(h2ws_conn *c, size_t size)
{
    h2ws_stream *s = c->gap_stream;
    size_t added = 0;

    c->gap_stream = NULL;
    if (s && size && size <= c->gap_size) {
        added = (size_t)(commit_data(s, c->gap_frame, size, c->gap_padding) - c->gap_frame);
    } else if (s) {
        hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, H2WS_INTERNAL_ERROR);
    }
    hw_conn_settle(c);
    return added;
}
