#include "h2/connection.h"

typedef struct {
    const uint8_t *at;
    size_t size;
} input;

void
hw_reader_init(h2ws_conn *c)
{
    c->reader.preface_left = c->server ? H2WS_PREFACE_SIZE : 0;
}

void
hw_reader_clear(h2ws_conn *c)
{
    hw_buffer_clear(&c->env, &c->reader.partial);
}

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
    size_t size = (size_t)hw_min(c->reader.preface_left, in->size);

    if (memcmp(take(in, size), &HW_PREFACE[H2WS_PREFACE_SIZE - c->reader.preface_left], size) !=
        0) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent an invalid connection preface");
    }
    c->reader.preface_left -= size;
}

/* Returns whether `header` has `wanted` bytes. */
static bool
gather_header(h2ws_conn *c, input *in, size_t wanted)
{
    if (c->reader.header_size < wanted) {
        size_t size = (size_t)hw_min(wanted - c->reader.header_size, in->size);
        memcpy(c->reader.header + c->reader.header_size, take(in, size), size);
        c->reader.header_size += size;
    }
    return c->reader.header_size >= wanted;
}

/* Whether the first frame will do. nginx serves a client that sends no SETTINGS of its own. */
static bool
begin(h2ws_conn *c)
{
    hw_frame f = c->reader.frame;
    bool strict = hw_option(c, H2WS_OPT_STRICT);

    if (f.type == HW_SETTINGS) {
        return !(f.flags & HW_ACK && strict);
    }
    if (c->server && !strict) {
        hw_settings_begin(c);
    }
    return c->settings.received;
}

static bool
check_header(h2ws_conn *c)
{
    hw_frame f = c->reader.frame;

    if (!c->settings.received && !begin(c)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent %s before its SETTINGS",
                      f.type == HW_SETTINGS ? "an acknowledgement" : hw_frame_name(f.type));
    } else if (f.type == HW_PUSH_PROMISE) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent PUSH_PROMISE, which is not allowed");
    } else if (f.length > HW_FRAME_PAYLOAD) {
        hw_conn_error(c, H2WS_FRAME_SIZE_ERROR, "sent %s with length %u, over the limit of %u",
                      hw_frame_name(f.type), f.length, HW_FRAME_PAYLOAD);
    } else if (c->block.frame.id && (f.type != HW_CONTINUATION || f.id != c->block.frame.id)) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent %s inside the header block of stream %u",
                      hw_frame_name(f.type), c->block.frame.id);
    } else if (!c->block.frame.id && f.type == HW_CONTINUATION) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent CONTINUATION outside a header block");
    }
    return !c->ending.dead;
}

/* The pad length of DATA is read with the header. */
static void
read_header(h2ws_conn *c, input *in)
{
    if (!c->reader.header_size && in->size >= HW_FRAME_HEADER) {
        c->reader.frame = hw_frame_read(take(in, HW_FRAME_HEADER));
        c->reader.header_size = HW_FRAME_HEADER;
    } else if (c->reader.header_size < HW_FRAME_HEADER) {
        if (!gather_header(c, in, HW_FRAME_HEADER)) {
            return;
        }
        c->reader.frame = hw_frame_read(c->reader.header);
    }

    hw_frame f = c->reader.frame;
    bool padded = f.type == HW_DATA && f.flags & HW_PADDED;
    if (!check_header(c) || !gather_header(c, in, HW_FRAME_HEADER + (padded && f.length))) {
        return;
    }
    c->reader.header_size = 0;
    c->reader.padding = padded ? 1 + (f.length ? c->reader.header[HW_FRAME_HEADER] : 0) : 0;
    if (c->reader.padding > f.length) {
        hw_conn_error(c, H2WS_PROTOCOL_ERROR, "sent DATA with more padding than its length %u",
                      f.length);
        return;
    }
    c->reader.left = f.length - padded;
    c->reader.in_frame = true;
    if (f.type == HW_DATA) {
        hw_trace_frame(&c->trace, "recv", f, NULL);
        hw_data_begin(c);
    }
}

static void
read_data(h2ws_conn *c, input *in)
{
    size_t size = (size_t)hw_min(c->reader.left, in->size);
    size_t filler = c->reader.padding ? c->reader.padding - 1 : 0;
    size_t body = c->reader.left > filler ? (size_t)hw_min(c->reader.left - filler, size) : 0;
    const uint8_t *data = take(in, size);

    if (body) {
        hw_data_bytes(c, data, body);
    }
    c->reader.left -= size;
    if (!c->reader.left) {
        c->reader.in_frame = false;
        hw_data_end(c);
    }
}

static void
dispatch(h2ws_conn *c, const uint8_t *payload)
{
    c->reader.in_frame = false;
    hw_trace_frame(&c->trace, "recv", c->reader.frame, payload);
    if (c->reader.frame.type == HW_HEADERS) {
        hw_receive_headers(c, payload);
    } else if (c->reader.frame.type == HW_CONTINUATION) {
        hw_receive_continuation(c, payload);
    } else {
        hw_receive_control(c, payload);
    }
}

static void
read_payload(h2ws_conn *c, input *in)
{
    size_t size = (size_t)hw_min(c->reader.left, in->size);
    const uint8_t *data = take(in, size);

    c->reader.left -= size;
    if (size == c->reader.frame.length) {
        dispatch(c, data);
    } else if (!hw_buffer_append(&c->env, &c->reader.partial, data, size)) {
        hw_conn_out_of_memory(c);
    } else if (!c->reader.left) {
        dispatch(c, hw_buffer_bytes(&c->reader.partial));
        hw_reader_clear(c);
    }
}

int
h2ws_conn_feed(h2ws_conn *c, const void *data, size_t size)
{
    input in = {data, size};

    if (!c->settings.sent) {
        hw_settings_send(c);
    }
    hw_sender_drop_gap(c);
    c->reader.input += size > 0;
    while (in.size && !c->ending.dead) {
        if (c->reader.preface_left) {
            read_preface(c, &in);
        } else if (!c->reader.in_frame) {
            read_header(c, &in);
        }
        if (c->reader.in_frame && !c->ending.dead) {
            (c->reader.frame.type == HW_DATA ? read_data : read_payload)(c, &in);
            hw_check_unread(c);
        }
        hw_end_call(c);
    }
    if (c->ending.dead) {
        hw_reader_clear(c);
        hw_block_clear(c);
        return H2WS_CLOSED;
    }
    hw_block_watch(c);
    return H2WS_OK;
}
