#include "h2/connection.h"

enum {
    BLOCK_EXCESS = 256 << 10, /* a block this far over the list limit still costs only its stream */
    CONTINUATIONS = 512,
    PRIORITY_FIELDS = 5
};

void
hw_block_init(h2ws_conn *c)
{
    c->block.decoder = HW_HPACK_TABLE_INIT;
    c->block.began_at = hw_now(&c->env);
}

void
hw_block_clear(h2ws_conn *c)
{
    hw_buffer_clear(&c->env, &c->block.bytes);
}

void
hw_block_free(h2ws_conn *c)
{
    hw_block_clear(c);
    hw_hpack_table_free(&c->env, &c->block.decoder);
}

/* An unfinished header block holds up the whole connection, so its time is limited. */
void
hw_block_watch(h2ws_conn *c)
{
    uint32_t timeout = hw_option(c, H2WS_OPT_HEADER_TIMEOUT);
    bool unfinished =
        c->block.frame.id || (c->reader.in_frame && c->reader.frame.type == HW_HEADERS);

    if (unfinished && c->block.began_at == H2WS_NEVER && timeout) {
        c->block.began_at = hw_now(&c->env);
        hw_arm(&c->timer, c->block.began_at + timeout);
    }
}

void
hw_block_preface_done(h2ws_conn *c)
{
    c->block.began_at = H2WS_NEVER;
}

void
hw_block_expire(h2ws_conn *c, uint64_t now)
{
    uint32_t timeout = hw_option(c, H2WS_OPT_HEADER_TIMEOUT);

    if (timeout && c->block.began_at != H2WS_NEVER &&
        hw_due(&c->timer, c->block.began_at + timeout, now)) {
        hw_log_limit(&c->log, HW_LIMIT_HEADER_TIMEOUT, 0, "did not finish %s within %u ms",
                     c->settings.received ? "a header block" : "its preface", timeout);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    }
}

/* With a `limit` of 0 the block only updates the table. False if the connection has ended. */
static bool
decode(h2ws_conn *c, const uint8_t *block, size_t size, size_t limit, hw_head **head)
{
    uint64_t list_size;
    int result = hw_head_decode(&c->env, &c->block.decoder, block, size,
                                !hw_option(c, H2WS_OPT_STRICT), limit, head, &list_size);

    if (result == H2WS_INVALID) {
        hw_conn_error(c, H2WS_COMPRESSION_ERROR, "sent an invalid header block on stream %u",
                      c->block.frame.id);
    } else if (result == H2WS_NO_MEMORY) {
        hw_conn_out_of_memory(c);
    }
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
    uint32_t id = c->block.frame.id;
    hw_past past = hw_past_of(&c->table, id);

    if (!hw_option(c, H2WS_OPT_STRICT) || past == HW_PAST_IGNORED) {
        discard(c, block, size);
    } else if (past == HW_PAST_SKIPPED) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "opened stream %u after %u", id, c->table.last_id[1]);
    } else {
        hw_conn_error(c, H2WS_STREAM_CLOSED, "sent HEADERS on closed stream %u", id);
    }
}

static void
block_on_idle_stream(h2ws_conn *c, const uint8_t *block, size_t size)
{
    uint32_t id = c->block.frame.id, most = hw_option(c, H2WS_OPT_MAX_STREAMS);
    hw_head *head;

    if (!c->server || !(id & 1)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR,
                      "sent HEADERS on idle stream %u, which it may not open", id);
        return;
    }

    hw_table_use(&c->table, id);
    if (c->ending.stage == HW_GOING || c->ending.write_closed) {
        discard(c, block, size);
        hw_spend_late_stream(c);
    } else if (c->streams.by_peer >= most) {
        discard(c, block, size);
        hw_log_limit(&c->log, HW_LIMIT_STREAMS, id, "opened more than %u concurrent streams", most);
        hw_control_reset(&c->env, &c->control, id, H2WS_REFUSED_STREAM);
        hw_spend_reset(c);
    } else if (decode(c, block, size, hw_option(c, H2WS_OPT_MAX_HEADER_LIST), &head)) {
        hw_receive_request(c, head, size);
        if (++c->block.requests == hw_option(c, H2WS_OPT_MAX_REQUESTS)) {
            hw_goaway_retire(c, true);
        }
        if (c->ending.stage == HW_WARNING_DUE) {
            hw_goaway_warn(c);
        }
    }
}

static void
end_block(h2ws_conn *c, const uint8_t *block, size_t size)
{
    uint32_t id = c->block.frame.id;
    h2ws_stream *s;
    hw_head *head;

    if (hw_id_is_idle(&c->table, id)) {
        block_on_idle_stream(c, block, size);
    } else if (!(s = hw_stream_find(c, id))) {
        block_on_closed_stream(c, block, size);
    } else if (!hw_stream_may_receive(s)) {
        hw_conn_error(c, s->state == HW_RESERVED ? H2WS_PROTOCOL_ERROR : H2WS_STREAM_CLOSED,
                      "sent HEADERS on half-closed stream %u", id);
    } else if (decode(c, block, size, hw_option(c, H2WS_OPT_MAX_HEADER_LIST), &head)) {
        hw_receive_later_head(s, head, size);
    }
    c->block.frame.id = 0;
    c->block.began_at = H2WS_NEVER;
}

void
hw_receive_headers(h2ws_conn *c, const uint8_t *payload)
{
    hw_frame f = c->reader.frame;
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

    c->block.frame = f;
    c->block.continuations = 0;
    c->block.self_dependent = f.flags & HW_HAS_PRIORITY && hw_get31(payload + pad_field) == f.id;
    size_t size = f.length - start - padding;
    if (f.flags & HW_END_HEADERS) {
        end_block(c, payload + start, size);
    } else if (!hw_buffer_append(&c->env, &c->block.bytes, payload + start, size)) {
        hw_conn_out_of_memory(c);
    }
}

void
hw_receive_continuation(h2ws_conn *c, const uint8_t *payload)
{
    uint64_t most = (uint64_t)hw_option(c, H2WS_OPT_MAX_HEADER_LIST) + BLOCK_EXCESS;
    size_t size = hw_buffer_size(&c->block.bytes) + c->reader.frame.length;

    if (size > most || ++c->block.continuations > CONTINUATIONS + size / HW_FRAME_PAYLOAD) {
        hw_log_limit(&c->log, HW_LIMIT_HEADER_BLOCK, c->reader.frame.id,
                     "sent an endless header block (%zu bytes in %u CONTINUATION frames)", size,
                     c->block.continuations);
        hw_conn_fail(c, H2WS_ENHANCE_YOUR_CALM);
    } else if (!hw_buffer_append(&c->env, &c->block.bytes, payload, c->reader.frame.length)) {
        hw_conn_out_of_memory(c);
    } else if (c->reader.frame.flags & HW_END_HEADERS) {
        end_block(c, size ? hw_buffer_bytes(&c->block.bytes) : payload, size);
        hw_block_clear(c);
    } else if (!c->reader.frame.length) {
        hw_spend_overhead(c, 1);
    }
}
