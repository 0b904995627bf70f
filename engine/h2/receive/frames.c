/* Cuts the input into frames, wherever it was split. */
#include "h2/receive/receive.h"

#include "h2/budget.h"
#include "h2/ending.h"
#include "h2/settings.h"

typedef struct {
    const uint8_t *at;
    size_t size;
} input;

static const uint8_t *
take(input *in, size_t size)
{
    in->at += size;
    in->size -= size;
    return in->at - size;
}

static void
read_preface(h2ws_conn *c, input *in)
{
    size_t size = (size_t)hw_min(c->preface_left, in->size);

    if (memcmp(take(in, size), &HW_PREFACE[H2WS_PREFACE_SIZE - c->preface_left], size) != 0) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent an invalid connection preface");
    }
    c->preface_left -= size;
}

/* Returns whether `header` has `wanted` bytes. */
static bool
gather_header(h2ws_conn *c, input *in, size_t wanted)
{
    if (c->header_size < wanted) {
        size_t size = (size_t)hw_min(wanted - c->header_size, in->size);
        memcpy(c->header + c->header_size, take(in, size), size);
        c->header_size += size;
    }
    return c->header_size >= wanted;
}

static bool
check_header(h2ws_conn *c)
{
    hw_frame f = c->frame;

    if (!c->has_settings && f.type != HW_SETTINGS) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent %s before SETTINGS", hw_frame_name(f.type));
    } else if (!c->has_settings && f.flags & HW_ACK && c->options[H2WS_OPT_STRICT]) {
        /* Tolerated by default: the client of nginx's own tests starts that way. */
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "acknowledged SETTINGS before it sent its own");
    } else if (f.length > HW_FRAME_PAYLOAD) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent %s with length %u, over the limit of %u",
                      hw_frame_name(f.type), f.length, HW_FRAME_PAYLOAD);
    } else if (c->block_frame.id && (f.type != HW_CONTINUATION || f.id != c->block_frame.id)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent %s inside the header block of stream %u",
                      hw_frame_name(f.type), c->block_frame.id);
    } else if (!c->block_frame.id && f.type == HW_CONTINUATION) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent CONTINUATION outside a header block");
    }
    return !c->dead_input;
}

/* The pad length of DATA is read with the header. */
static void
read_header(h2ws_conn *c, input *in)
{
    if (!c->header_size && in->size >= HW_FRAME_HEADER) {
        c->frame = hw_frame_read(take(in, HW_FRAME_HEADER));
        c->header_size = HW_FRAME_HEADER;
    } else if (c->header_size < HW_FRAME_HEADER) {
        if (!gather_header(c, in, HW_FRAME_HEADER)) {
            return;
        }
        c->frame = hw_frame_read(c->header);
    }

    hw_frame f = c->frame;
    bool padded = f.type == HW_DATA && f.flags & HW_PADDED;
    if (!check_header(c) || !gather_header(c, in, HW_FRAME_HEADER + (padded && f.length))) {
        return;
    }
    c->header_size = 0;
    c->padding = padded ? 1 + (f.length ? c->header[HW_FRAME_HEADER] : 0) : 0;
    if (c->padding > f.length) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent DATA with more padding than its length %u",
                      f.length);
        return;
    }
    c->frame_left = f.length - padded;
    c->in_frame = true;
    if (f.type == HW_DATA) {
        hw_trace(c, "recv", f, NULL);
        hw_data_begin(c);
    }
}

static void
read_data(h2ws_conn *c, input *in)
{
    size_t size = (size_t)hw_min(c->frame_left, in->size);
    size_t filler = c->padding ? c->padding - 1 : 0;
    size_t body = c->frame_left > filler ? (size_t)hw_min(c->frame_left - filler, size) : 0;
    const uint8_t *data = take(in, size);

    if (body) {
        hw_data_bytes(c, data, body);
    }
    c->frame_left -= size;
    if (!c->frame_left) {
        c->in_frame = false;
        hw_data_end(c);
    }
}

static void
dispatch(h2ws_conn *c, const uint8_t *payload)
{
    c->in_frame = false;
    hw_trace(c, "recv", c->frame, payload);
    if (c->frame.type == HW_HEADERS) {
        hw_receive_headers(c, payload);
    } else if (c->frame.type == HW_CONTINUATION) {
        hw_receive_continuation(c, payload);
    } else {
        hw_receive_control(c, payload);
    }
}

static void
read_payload(h2ws_conn *c, input *in)
{
    size_t size = (size_t)hw_min(c->frame_left, in->size);
    const uint8_t *data = take(in, size);

    c->frame_left -= size;
    if (size == c->frame.length) {
        dispatch(c, data);
    } else if (!hw_buffer_append(&c->env, &c->partial, data, size)) {
        c->out_of_memory = true;
    } else if (!c->frame_left) {
        dispatch(c, hw_buffer_bytes(&c->partial));
        hw_buffer_clear(&c->env, &c->partial);
    }
}

/* An unfinished header block holds up the whole connection, so its time is limited. */
static void
watch_block(h2ws_conn *c)
{
    bool unfinished = c->block_frame.id || (c->in_frame && c->frame.type == HW_HEADERS);

    if (unfinished && c->block_at == H2WS_NEVER && c->options[H2WS_OPT_HEADER_TIMEOUT]) {
        c->block_at = hw_now(c);
        hw_arm(c, c->block_at + c->options[H2WS_OPT_HEADER_TIMEOUT]);
    }
}

int
h2ws_conn_feed(h2ws_conn *c, const void *data, size_t size)
{
    input in = {data, size};

    if (!c->started) {
        hw_settings_start(c);
    }
    c->gap_stream = NULL;
    while (in.size && !c->dead_input) {
        if (c->preface_left) {
            read_preface(c, &in);
        } else if (!c->in_frame) {
            read_header(c, &in);
        }
        if (c->in_frame && !c->dead_input) {
            (c->frame.type == HW_DATA ? read_data : read_payload)(c, &in);
            hw_check_unread(c);
        }
        hw_conn_settle(c);
    }
    if (c->dead_input) {
        hw_buffer_clear(&c->env, &c->partial);
        hw_buffer_clear(&c->env, &c->block);
        return H2WS_CLOSED;
    }
    watch_block(c);
    return H2WS_OK;
}
