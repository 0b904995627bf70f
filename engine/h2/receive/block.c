/* Puts a header block together, and decides from its stream's state what it is. */
#include "h2/receive/receive.h"

#include "h2/budget.h"
#include "h2/control.h"
#include "h2/ending.h"
#include "h2/stream.h"
#include "h2/stream_table.h"

enum {
    BLOCK_EXCESS = 256 << 10, /* a block this far over the list limit still costs only its stream */
    CONTINUATIONS = 512,
    PRIORITY_FIELDS = 5
};

/* With a `limit` of 0 the block only updates the table. False if the connection has ended. */
static bool
decode(h2ws_conn *c, const uint8_t *block, size_t size, size_t limit, hw_head **head)
{
    uint64_t list_size;
    int result = hw_head_decode(&c->env, &c->decoder, block, size, limit, head, &list_size);

    if (result == H2WS_INVALID) {
        hw_conn_error(c, H2WS_COMPRESSION_ERROR, "sent an invalid header block on stream %u",
                      c->block_frame.id);
    }
    c->out_of_memory |= result == H2WS_NO_MEMORY;
    if (result != H2WS_OK || *head) {
        return result == H2WS_OK;
    }
    /* Two bytes can copy a whole table entry, so a dropped block pays for its expansion. */
    return hw_spend_overhead(c, (uint32_t)hw_min(1 + size / 4096 + list_size / 32768, INT32_MAX));
}

static void
discard(h2ws_conn *c, const uint8_t *block, size_t size)
{
    hw_head *none;
    decode(c, block, size, 0, &none);
}

static void
block_on_closed_stream(h2ws_conn *c, const uint8_t *block, size_t size)
{
    uint32_t id = c->block_frame.id;
    hw_past past = hw_past_of(c, id);

    if (!c->options[H2WS_OPT_STRICT] || past == HW_PAST_IGNORED) {
        discard(c, block, size);
    } else if (past == HW_PAST_SKIPPED) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "opened stream %u after %u", id, c->last_id[1]);
    } else {
        hw_conn_error(c, H2WS_STREAM_CLOSED, "sent HEADERS on closed stream %u", id);
    }
}

static void
block_on_idle_stream(h2ws_conn *c, const uint8_t *block, size_t size)
{
    uint32_t id = c->block_frame.id, most = c->options[H2WS_OPT_MAX_STREAMS];
    hw_head *head;

    if (!c->server || !(id & 1)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR,
                      "sent HEADERS on idle stream %u, which it may not open", id);
        return;
    }

    hw_table_use(c, id);
    if (c->stage == HW_GOING || c->write_closed) {
        discard(c, block, size);
    } else if (c->peer_streams >= most) {
        discard(c, block, size);
        hw_log_limit(c, HW_LIMIT_STREAMS, id, "opened more than %u concurrent streams", most);
        hw_control_reset(c, id, H2WS_REFUSED_STREAM);
        hw_spend_reset(c);
    } else if (decode(c, block, size, c->options[H2WS_OPT_MAX_HEADER_LIST], &head)) {
        hw_receive_request(c, head, size);
        if (++c->requests == c->options[H2WS_OPT_MAX_REQUESTS]) {
            hw_goaway_final(c);
        } else if (c->stage == HW_WARNING_DUE) {
            hw_goaway_warn(c);
        }
    }
}

static void
end_block(h2ws_conn *c, const uint8_t *block, size_t size)
{
    uint32_t id = c->block_frame.id;
    h2ws_stream *s;
    hw_head *head;

    if (hw_id_is_idle(c, id)) {
        block_on_idle_stream(c, block, size);
    } else if (!(s = hw_table_find(c, id))) {
        block_on_closed_stream(c, block, size);
    } else if (!hw_stream_may_receive(s)) {
        hw_conn_error(c, s->state == HW_RESERVED ? H2WS_PROTOCOL_ERROR : H2WS_STREAM_CLOSED,
                      "sent HEADERS on half-closed stream %u", id);
    } else if (decode(c, block, size, c->options[H2WS_OPT_MAX_HEADER_LIST], &head)) {
        s->head_bytes_in += size;
        hw_receive_later_head(s, head);
    }
    c->block_frame.id = 0;
    c->block_at = H2WS_NEVER;
}

void
hw_receive_headers(h2ws_conn *c, const uint8_t *payload)
{
    hw_frame f = c->frame;
    size_t pad_field = f.flags & HW_PADDED ? 1 : 0;
    size_t start = pad_field + (f.flags & HW_HAS_PRIORITY ? PRIORITY_FIELDS : 0);

    if (f.length < start) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent HEADERS with length %u", f.length);
        return;
    }
    size_t padding = pad_field ? payload[0] : 0;
    if (padding > f.length - start) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent HEADERS with more padding than its length %u",
                      f.length);
        return;
    }
    if (!f.id) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent HEADERS on stream 0");
        return;
    }

    c->block_frame = f;
    c->continuations = 0;
    c->self_dependent = f.flags & HW_HAS_PRIORITY && hw_get31(payload + pad_field) == f.id;
    size_t size = f.length - start - padding;
    if (f.flags & HW_END_HEADERS) {
        end_block(c, payload + start, size);
    } else if (!hw_buffer_append(&c->env, &c->block, payload + start, size)) {
        c->out_of_memory = true;
    }
}

void
hw_receive_continuation(h2ws_conn *c, const uint8_t *payload)
{
    uint64_t most = (uint64_t)c->options[H2WS_OPT_MAX_HEADER_LIST] + BLOCK_EXCESS;
    size_t size = hw_buffer_size(&c->block) + c->frame.length;

    if (size > most || ++c->continuations > CONTINUATIONS + size / HW_FRAME_PAYLOAD) {
        hw_log_limit(c, HW_LIMIT_HEADER_BLOCK, c->frame.id,
                     "sent an endless header block (%zu bytes in %u CONTINUATION frames)", size,
                     c->continuations);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    } else if (!hw_buffer_append(&c->env, &c->block, payload, c->frame.length)) {
        c->out_of_memory = true;
    } else if (c->frame.flags & HW_END_HEADERS) {
        end_block(c, size ? hw_buffer_bytes(&c->block) : payload, size);
        hw_buffer_clear(&c->env, &c->block);
    } else if (!c->frame.length) {
        hw_spend_overhead(c, 1);
    }
}
