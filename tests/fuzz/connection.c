/*
 * A connection in the role ROLE. The input holds the peer's bytes and the host's calls, in any
 * order. Output must be well-formed, heads safe to pass on as HTTP/1.1, and memory accounted for.
 */
#include "../sim/wire.h"
#include "input.h"

enum { FEED, FEED_FRAME, FEED_MANY, TURN, OUTPUT, WAIT, CONNECTION, OPEN, CALL, OPERATIONS };
enum { SET, STARVE, SHUTDOWN, ABORT, WRITE_CLOSED, LOST, CONNECTION_CALLS };
enum {
    RESPOND,
    UPGRADE,
    ACCEPT,
    WRITE,
    OFFER,
    END,
    READ,
    RECEIVE,
    SEND,
    CLOSE,
    SET_STREAM,
    RESET,
    RELEASE,
    STREAM_CALLS
};
enum { SLOTS = 8, MOST_FED = 1 << 19 };

static const bool serving = ROLE != H2WS_CLIENT;

typedef struct {
    h2ws_stream *stream;
    const h2ws_head *head;
    uint64_t read;
    bool closed;
} slot;

typedef struct {
    machine box;
    h2ws_conn *conn;
    reader output;
    slot slots[SLOTS];
    size_t fed;
    bool failed; /* the GOAWAY of a connection error has left */
} host;

static const uint8_t zeros[UINT16_MAX];

static bool
free_of(h2ws_text text, const char *characters)
{
    return strcspn(text.data, characters) == text.size;
}

static void
check_head(const h2ws_head *head)
{
    static const char *const hop_by_hop[] = {"connection", "keep-alive", "proxy-connection",
                                             "transfer-encoding", "upgrade"};
    unsigned lengths = 0;

    CHECK(free_of(head->method, " \t\r\n") && free_of(head->path, " \t\r\n") &&
              free_of(head->authority, " \t\r\n/@?#\\"),
          "a request line could be split");
    for (const h2ws_field *f = head->fields; f < head->fields + head->count; f++) {
        CHECK(nghttp2_check_header_name((const uint8_t *)f->name.data, f->name.size) &&
                  free_of(f->name, ":") && free_of(f->value, "\r\n"),
              "a malformed field reached the host");
        lengths += strcmp(f->name.data, "content-length") == 0;
    }
    CHECK(lengths == (head->content_length >= 0) || head->status, "a length is ambiguous");
    CHECK(!serving || !find_field(head->fields, head->count, "host"), "a second Host");
    for (size_t i = 0; i < COUNT(hop_by_hop); i++)
        CHECK(!find_field(head->fields, head->count, hop_by_hop[i]) ||
                  (head->websocket && (i == 0 || i == 4)),
              "%s reached the host", hop_by_hop[i]);
}

static void
release(slot *s)
{
    if (s->stream)
        h2ws_stream_release(s->stream);
    *s = (slot){0};
}

static slot *
adopt(host *h, h2ws_stream *stream)
{
    slot *s = h->slots;

    while (s->stream && s < h->slots + SLOTS - 1)
        s++;
    release(s);
    s->stream = stream;
    h2ws_stream_set_user(stream, s);
    return s;
}

static void
pull_events(host *h)
{
    for (h2ws_event event; h2ws_conn_event(h->conn, &event);) {
        if (!event.stream)
            continue;

        bool request = serving && event.type == H2WS_EVENT_HEAD;
        slot *s = request ? adopt(h, event.stream) : event.user;
        CHECK(s->stream == event.stream && !s->closed, "an event follows CLOSED or a release");
        s->closed = event.type == H2WS_EVENT_CLOSED;
        if (event.type == H2WS_EVENT_HEAD) {
            check_head(event.head);
            s->head = event.head;
        }
    }
}

static bool
pull_output(host *h, size_t size)
{
    uint8_t *buffer = zeroed(size);
    h2ws_gap gap;
    size_t used = h2ws_conn_output(h->conn, buffer, size, &gap);

    if (gap.size) {
        memset(gap.data, 'x', gap.size);
        used += h2ws_conn_fill(h->conn, gap.size);
    }
    reader_add(&h->output, buffer, used, 0);
    free(buffer);
    for (frame *f; (f = reader_take(&h->output)); frame_free(f)) {
        CHECK(!h->failed, "a frame follows the GOAWAY of a connection error");
        h->failed = f->type == GOAWAY && frame_number(f, 4) != H2WS_NO_ERROR;
    }
    return used != 0;
}

static void
feed(host *h, const uint8_t *data, size_t size)
{
    h->fed += size;
    feed_copy(h->conn, data, size);
}

/* Feeds `copies` of a frame whose length field is right, with ids that rise by `id_step`. */
static void
feed_frames(host *h, input *in, unsigned copies, unsigned id_step)
{
    uint8_t type = take(in, 1), flags = take(in, 1);
    uint32_t id = take(in, 1);
    input payload = take_string(in);
    bytes wire = {0};

    for (; copies && h->fed + wire.size < MOST_FED; copies--, id += id_step)
        write_frame(&wire, type, flags, id, payload.data, payload.size);
    if (wire.size)
        feed(h, wire.data, wire.size);
    bytes_free(&wire);
}

static void
call_connection(host *h, input *in)
{
    unsigned call = take(in, 1) % CONNECTION_CALLS, argument = take(in, 1);

    if (call == SET)
        h2ws_conn_set(h->conn, argument, take(in, 3));
    else if (call == STARVE)
        h->box.fail_odds = argument;
    else if (call == SHUTDOWN)
        h2ws_conn_shutdown(h->conn, argument & 1);
    else if (call == ABORT)
        h2ws_conn_abort(h->conn, argument);
    else if (call == WRITE_CLOSED)
        h2ws_conn_write_closed(h->conn);
    else
        h2ws_conn_lost(h->conn);
}

static void
open_stream(host *h, input *in)
{
    static const char *const methods[] = {"GET", "POST", "HEAD", NULL};
    unsigned choice = take(in, 1);
    const char *method = methods[choice % COUNT(methods)];
    h2ws_field fields[] = {FIELD(":method", method ? method : "GET"), FIELD(":scheme", "https"),
                           FIELD(":authority", "example.test"), FIELD(":path", "/")};
    h2ws_stream *stream, *parent = h->slots[choice % SLOTS].stream;
    int result;

    if (serving && parent)
        result = h2ws_stream_push(parent, fields, COUNT(fields), &stream);
    else if (method)
        result = h2ws_conn_request(h->conn, fields, COUNT(fields), choice >> 6, &stream);
    else
        result = h2ws_ws_open(h->conn, fields + 1, COUNT(fields) - 1, &stream);
    if (result == H2WS_OK)
        adopt(h, stream);
}

static h2ws_field
take_field(input *in)
{
    input name = take_string(in), value = take_string(in);

    return (h2ws_field){{(const char *)name.data, name.size},
                        {(const char *)value.data, value.size}};
}

static void
read_body(slot *s, size_t size)
{
    uint8_t *buffer = zeroed(size);
    ptrdiff_t count = h2ws_stream_read(s->stream, buffer, size);
    const h2ws_head *trailers = h2ws_stream_trailers(s->stream);

    free(buffer);
    s->read += MAX(count, 0);
    if (serving && s->head && s->head->content_length >= 0 && s->head->path.size)
        CHECK(count == H2WS_END ? s->read == (uint64_t)s->head->content_length
                                : s->read <= (uint64_t)s->head->content_length,
              "a body does not match its Content-Length");
    if (trailers)
        check_head(trailers);
}

static ptrdiff_t
call_sender(slot *s, unsigned call, input *in)
{
    unsigned number = take(in, 2);
    h2ws_field field;
    input text;

    switch (call) {
    case RESPOND:
        field = take_field(in);
        return h2ws_stream_respond(s->stream, (int)(number & 1023), &field, 1, number >> 14);
    case UPGRADE:
        if (!serving || !s->head || !s->head->websocket)
            return H2WS_INVALID;
        return respond_with_upgrade(s->stream, s->head, NULL);
    case ACCEPT:
        return h2ws_ws_accept(s->stream, NULL, 0);
    case WRITE:
        text = number ? (input){zeros, number} : take_string(in);
        return h2ws_stream_write(s->stream, text.data, text.size);
    case OFFER:
        return h2ws_stream_offer(s->stream, number);
    case SEND:
        text = take_string(in);
        return h2ws_ws_send(s->stream, number & 15, text.data, text.size, number & 128);
    default:
        return h2ws_ws_close(s->stream, number, NULL);
    }
}

static void
call_stream(slot *s, unsigned call, input *in)
{
    bool closed = h2ws_stream_closed(s->stream);
    char text[H2WS_VARIABLE_SIZE];
    h2ws_message message;
    h2ws_field trailer;
    unsigned option;

    switch (call) {
    case END:
        trailer = take_field(in);
        h2ws_stream_end(s->stream, &trailer, trailer.name.size != 0);
        break;
    case READ:
        read_body(s, 1 + take(in, 2));
        break;
    case RECEIVE:
        h2ws_ws_receive(s->stream, &message);
        break;
    case SET_STREAM:
        option = take(in, 1);
        h2ws_stream_set(s->stream, option, take(in, 2));
        h2ws_stream_info(s->stream, option);
        h2ws_stream_variable(s->stream, option, text);
        break;
    case RESET:
        h2ws_stream_reset(s->stream, take(in, 1));
        break;
    case RELEASE:
        release(s);
        break;
    default:
        CHECK(call_sender(s, call, in) < 0 || !closed, "a closed stream took output");
    }
}

static void
step(host *h, input *in)
{
    unsigned operation = take(in, 1) % OPERATIONS, number;
    input text;

    switch (operation) {
    case FEED:
        text = take_string(in);
        feed(h, text.data, text.size);
        break;
    case FEED_FRAME:
        feed_frames(h, in, 1, 0);
        break;
    case FEED_MANY:
        number = take(in, 2);
        feed_frames(h, in, number & 0x7ff, number >> 15 ? 2 : 0);
        break;
    case TURN:
        pull_events(h);
        break;
    case OUTPUT:
        pull_output(h, H2WS_OUTPUT_MIN + take(in, 2));
        break;
    case WAIT:
        h->box.now += 10 * take(in, 2);
        machine_expire(&h->box, h->conn);
        break;
    case CONNECTION:
        call_connection(h, in);
        break;
    case OPEN:
        open_stream(h, in);
        break;
    default:
        number = take(in, 1);
        if (h->slots[number % SLOTS].stream)
            call_stream(&h->slots[number % SLOTS], number / SLOTS % STREAM_CALLS, in);
    }
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    host h = {0};

    seed_random(0);
    machine_start(&h.box, "engine");
    h.conn = h2ws_conn_new(ROLE, &h.box.system, &h.box);
    reader_start(&h.output, ROLE);
    while (in.size)
        step(&h, &in);
    pull_output(&h, DEFAULT_FRAME);

    h2ws_conn_lost(h.conn);
    pull_events(&h);
    h2ws_conn_free(h.conn);
    for (slot *s = h.slots; s < h.slots + SLOTS; s++) {
        CHECK(!s->stream || s->closed, "a stream got no CLOSED event");
        release(s);
    }
    machine_stop(&h.box);
    reader_stop(&h.output);
    return 0;
}
