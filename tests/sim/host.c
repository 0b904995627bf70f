/* A host. It acts only when an event allows it to, so a missing event leaves a stream stuck. */
#include <stdio.h>

#include "sim.h"

static handle *
handle_start(side *s, exchange *x, h2ws_stream *stream)
{
    handle *h = &x->ends[s->role];

    h->stream = stream;
    h->known = h->writable = true;
    h->timed = s->timed;
    h2ws_stream_set_user(stream, h);
    return h;
}

/* A field that repeats among exchanges, so that HPACK's tables matter. Some need CONTINUATION. */
static h2ws_field
filler(const handle *sender)
{
    uint64_t number = scramble(sender->exchange->key % 7 + 1);
    size_t size = sender->exchange->key % 23 == 5 ? 20000 : number % 300;

    return (h2ws_field){{"x-filler", 8},
                        {(const char *)body_at(&sim->exchanges[0].ends[0], number % 999), size}};
}

/* Decides what body to send, and adds the fields that go with it. Returns the flags. */
static unsigned
plan_message(handle *h, h2ws_field *fields, size_t *count, bool may_have_body)
{
    static char length[24];

    fields[(*count)++] = filler(h);
    h->head_sent = true;
    if (!may_have_body || one_in(3)) {
        h->ended = ++sim->step;
        return H2WS_NO_BODY;
    }
    h->planned = some_size(sim->largest_body + 1) - 1;
    h->declared = one_in(2);
    h->trailers = h->exchange->kind != WEBSOCKET && one_in(5);
    h->ends_by_length = h->declared && !h->trailers && one_in(2);
    if (h->ends_by_length && h->planned == 0)
        h->ended = ++sim->step;
    if (h->declared) {
        snprintf(length, sizeof length, "%llu", (unsigned long long)h->planned);
        fields[(*count)++] = FIELD("content-length", length);
    }
    return h->ends_by_length ? H2WS_NO_TRAILERS : 0;
}

static size_t
request_fields(const exchange *x, h2ws_field *fields)
{
    static const char *const methods[] = {
        [PLAIN] = "POST", [HEAD_REQUEST] = "HEAD", [PUSH] = "GET"};
    static char path[16];
    size_t count = 0;

    snprintf(path, sizeof path, "/%u", x->key);
    if (x->kind != WEBSOCKET)
        fields[count++] = FIELD(":method", methods[x->kind]);
    fields[count++] = FIELD(":scheme", "https");
    fields[count++] = FIELD(":authority", "example.test");
    fields[count++] = FIELD(":path", path);
    return count;
}

static int
send_request(exchange *x, h2ws_stream **stream)
{
    handle *h = &x->ends[H2WS_CLIENT];
    h2ws_field fields[8];
    size_t count = request_fields(x, fields);

    if (x->kind == WEBSOCKET) {
        fields[count++] = filler(h);
        return h2ws_ws_open(h->side->conn, fields, count, stream);
    }
    unsigned flags = plan_message(h, fields, &count, x->kind == PLAIN);
    return h2ws_conn_request(h->side->conn, fields, count, flags, stream);
}

/* Starts a request on the client, or a push on the server. */
void
host_open(side *s)
{
    exchange *x = &sim->exchanges[sim->count];
    h2ws_stream *stream = NULL;
    int result;

    if (!s->conn || sim->count == MAX_EXCHANGES)
        return;
    *x = (exchange){.key = sim->count};
    for (int role = 0; role < 2; role++)
        x->ends[role] = (handle){.side = &sim->sides[role], .exchange = x};
    if (s->role == H2WS_CLIENT) {
        x->kind = PICK(PLAIN, PLAIN, PLAIN, PLAIN, PLAIN, HEAD_REQUEST, WEBSOCKET, WEBSOCKET);
        result = send_request(x, &stream);
        CHECK(!s->watch.goaway_in || result == H2WS_CLOSED, "a request was taken after GOAWAY");
        CHECK(result == H2WS_OK || !working(s) || s->box.failures || s->watch.goaway_in ||
                  s->shut_down || s->timed,
              "a request gave %d", result);
    } else {
        handle *parent = &sim->exchanges[below(sim->count + 1)].ends[H2WS_SERVER];
        h2ws_field fields[4];

        if (!parent->stream || parent->exchange->kind != PLAIN)
            return;
        x->kind = PUSH;
        result = h2ws_stream_push(parent->stream, fields, request_fields(x, fields), &stream);
        CHECK(result != H2WS_OK || (sim->push && !parent->closed), "a push was wrongly taken");
    }
    TRACE("%s: exchange %u: open as kind %d: %d", s->box.name, x->key, x->kind, result);
    if (result == H2WS_OK) {
        sim->count++;
        handle_start(s, x, stream)->got_head = x->kind == PUSH;
    }
}

/* Checks the result of a call that sends, and returns whether the engine took it. */
bool
host_took(handle *h, ptrdiff_t result, const char *call)
{
    const side *s = h->side;

    TRACE("%s: exchange %u: %s: %td", s->box.name, h->exchange->key, call, result);
    CHECK(!h->closed || result == H2WS_CLOSED, "%s: %s on a closed stream gave %td", s->box.name,
          call, result);
    if (result == H2WS_CLOSED)
        CHECK(h2ws_stream_closed(h->stream) || s->write_closed || h->socket,
              "%s: %s on an open stream gave H2WS_CLOSED", s->box.name, call);
    else if (result == H2WS_NO_MEMORY)
        CHECK(s->box.failures && h2ws_stream_closed(h->stream), "%s: no memory, no reset", call);
    else
        CHECK(result >= H2WS_AGAIN, "%s: %s gave %td", s->box.name, call, result);
    h->writable &= result >= 0;
    return result >= 0;
}

static void
respond(handle *h)
{
    exchange *x = h->exchange;
    h2ws_field fields[4] = {filler(h)};
    size_t count = 0;
    int result;

    if (one_in(8)) {
        host_took(h, h2ws_stream_respond(h->stream, 103, fields, 1, 0), "103");
        return;
    }
    module_response(h);
    x->status = x->kind == WEBSOCKET && one_in(6) ? 403 : 200;
    if (x->kind != WEBSOCKET || x->status != 200) {
        unsigned flags = plan_message(h, fields, &count, x->kind != HEAD_REQUEST);

        result = h2ws_stream_respond(h->stream, x->status, fields, count, flags);
    } else if (one_in(2)) {
        result = h2ws_ws_accept(h->stream, fields, 1);
        h->socket = result == H2WS_OK ? ENDPOINT : NO_SOCKET;
    } else {
        result = respond_with_upgrade(h->stream, h->request, NULL);
        h->socket = result == H2WS_OK ? TUNNEL : NO_SOCKET;
        h->heard = (ws_cursor){.from = &h->from_tunnel, .masked = true};
    }
    h->head_sent = host_took(h, result, "respond");
    h->ended = h->head_sent ? h->ended : 0;
    h->readable |= h->socket != NO_SOCKET;
}

/* Returns whether it was paused. */
static bool
resume(handle *h)
{
    if (!h->paused)
        return false;
    h->paused = false;
    h2ws_stream_pause(h->stream, false);
    return true;
}

void
host_release(handle *h)
{
    bool finished = h->side->role == H2WS_SERVER && h->ended;

    resume(h);
    h->gave_up |= !h->closed && !finished;
    h->released = ++sim->step;
    h->owed = h2ws_stream_release(h->stream);
    h->stream = NULL;
    TRACE("%s: exchange %u: release: %d", h->side->box.name, h->exchange->key, h->owed);
    CHECK(!h->owed || !h->closed, "offered bytes are owed on a closed stream");
}

static bool
plain_progress(handle *h)
{
    bool server = h->side->role == H2WS_SERVER;
    bool may_read = h->got_head && !(server && h->exchange->kind == WEBSOCKET);

    if (may_read && one_in(2) && body_read(h))
        return true;
    if (server && !h->head_sent && h->writable) {
        respond(h);
        return true;
    }
    return body_send(h) || (may_read && body_read(h));
}

bool
host_advance(handle *h)
{
    return h->stream && (resume(h) || (h->socket ? messages_progress(h) : plain_progress(h)));
}

bool
host_progress(handle *h)
{
    if (host_advance(h))
        return true;
    if (!h->stream)
        return false;

    /* A server's handler usually leaves as soon as it has answered. */
    bool server = h->side->role == H2WS_SERVER;
    bool refused = h->exchange->kind == WEBSOCKET && h->exchange->status == 403;
    bool done = server ? h->ended && (h->read_all || refused) : refused && h->read_all;
    if (!h->got_closed && !(done && (refused || !h->arrived_whole || one_in(2))))
        return false;
    host_release(h);
    return true;
}

/* Calls that make no sense on this stream now. They must fail, and leave nothing on the wire. */
static void
misuse(handle *h)
{
    h2ws_message message;

    if (h->side->role == H2WS_CLIENT || h->head_sent)
        CHECK(h2ws_stream_respond(h->stream, 200, NULL, 0, 0) < 0, "a stray response was taken");
    if (h->exchange->kind == WEBSOCKET) {
        if (h->socket)
            CHECK(h2ws_stream_offer(h->stream, 1) < 0, "an offer was taken on a WebSocket");
        return;
    }
    if (h->ended && h->exchange->kind == PLAIN && body_may_overrun(h) && !h->closed)
        CHECK(h2ws_stream_write(h->stream, "x", 1) == 1 &&
                  h2ws_stream_offer(h->stream, 1) == H2WS_END,
              "bytes past the declared length were not dropped");
    else if (h->ended && h->exchange->kind == PLAIN && !body_may_overrun(h))
        CHECK(h2ws_stream_write(h->stream, "x", 1) < 0 && h2ws_stream_offer(h->stream, 1) < 0,
              "bytes were taken after the end");
    if (!h->head_sent)
        CHECK(h2ws_stream_write(h->stream, "x", 1) < 0, "bytes were taken before the head");
    CHECK(h2ws_ws_accept(h->stream, NULL, 0) < 0 && h2ws_ws_close(h->stream, 1000, NULL) < 0 &&
              h2ws_ws_send(h->stream, H2WS_TEXT, "x", 1, true) < 0 &&
              h2ws_ws_receive(h->stream, &message) < 0,
          "a plain stream was used as a WebSocket");
}

static void
inspect(const handle *h)
{
    char text[H2WS_VARIABLE_SIZE];

    for (unsigned i = 0; h2ws_variable_name(i); i++)
        CHECK(h2ws_stream_variable(h->stream, i, text) <= sizeof text, "a variable is too long");
    CHECK(h->socket || h2ws_stream_info(h->stream, H2WS_INFO_BYTES_OUT) <= h->accepted,
          "more bytes were framed than written");
}

void
host_whim(handle *h)
{
    if (!h->stream)
        return;
    switch (below(7)) {
    case 0:
    case 1:
        TRACE("%s: exchange %u: reset", h->side->box.name, h->exchange->key);
        h->gave_up |= !h->closed;
        h2ws_stream_reset(h->stream, H2WS_CANCEL);
        CHECK(h2ws_stream_closed(h->stream), "a stream is open after the host's reset");
        break;
    case 2:
    case 3:
        host_release(h);
        break;
    case 4:
        if (h->socket)
            messages_close(h);
        else if (h->head_sent && !h->ended)
            body_end(h);
        break;
    case 5:
        h->timed = true;
        h2ws_stream_set(h->stream, H2WS_OPT_BODY_TIMEOUT + below(4), some_size(5000));
        break;
    default:
        misuse(h);
        inspect(h);
    }
}

static handle *
take_request(side *s, const h2ws_event *event)
{
    unsigned long key = strtoul(event->head->path.data + 1, NULL, 10);

    CHECK(key < sim->count && !sim->exchanges[key].ends[s->role].known,
          "the host got a request that the client did not make");

    handle *h = handle_start(s, &sim->exchanges[key], event->stream);
    const watched *stream = watched_of(h);
    h->request = event->head;
    module_request(h);
    CHECK(stream && (state_of(stream) <= PEER_ENDED || s->write_closed),
          "the host got closed request %lu", key);
    CHECK(event->head->websocket == (h->exchange->kind == WEBSOCKET), "a wrong kind of request");
    return h;
}

static void
take_head(handle *h, const h2ws_head *head)
{
    const handle *sender = other_end(h);
    h2ws_text sent = filler(sender).value;
    const char *got = find_field(head->fields, head->count, "x-filler");

    CHECK(!h->got_head, "a second head for exchange %u", h->exchange->key);
    CHECK(sender->socket == TUNNEL ||
              (got && strlen(got) == sent.size && memcmp(got, sent.data, sent.size) == 0),
          "%s: wrong fields in exchange %u", h->side->box.name, h->exchange->key);
    if (head->status == 103)
        return;
    CHECK(head->content_length == (sender->declared ? (int64_t)sender->planned : -1) &&
              (h->side->role == H2WS_SERVER || head->status == h->exchange->status),
          "%s: a wrong head in exchange %u", h->side->box.name, h->exchange->key);
    h->got_head = true;
    h->readable = !head->has_body || one_in(2);
    if (h->exchange->kind == WEBSOCKET && head->status == 200)
        h->socket = ENDPOINT;
}

static void
take_event(side *s, const h2ws_event *event)
{
    bool request = event->type == H2WS_EVENT_HEAD && s->role == H2WS_SERVER;
    handle *h = request ? take_request(s, event) : event->user;

    TRACE("%s: exchange %u: event %d", s->box.name, h->exchange->key, event->type);
    CHECK(event->stream == h->stream, "%s: an event for the wrong stream", s->box.name);
    if (!h->stream) {
        CHECK(h->owed && event->type == H2WS_EVENT_CLOSED, "an event follows a release");
        h->owed = false;
        return;
    }
    CHECK(!h->got_closed, "%s: an event follows CLOSED", s->box.name);
    if (event->type == H2WS_EVENT_HEAD)
        take_head(h, event->head);
    CHECK(h->got_head || event->type != H2WS_EVENT_READABLE, "READABLE comes before the head");
    h->got_closed = event->type == H2WS_EVENT_CLOSED;
    CHECK(!h->got_closed || h2ws_stream_closed(h->stream), "CLOSED for an open stream");
    h->readable |= event->type == H2WS_EVENT_READABLE || h->got_closed;
    h->writable |= event->type == H2WS_EVENT_WRITABLE || h->got_closed;
}

bool
host_events(side *s)
{
    bool any = false;

    for (h2ws_event event; s->conn && h2ws_conn_event(s->conn, &event); any = true) {
        take_event(s, &event);
        if (!sim->settling && one_in(20))
            break;
    }
    audit_handles(s);
    return any;
}

static size_t
fill(side *s, const h2ws_gap *gap)
{
    handle *h = gap->user;
    size_t size = one_in(4) ? some_size(gap->size) : gap->size;

    CHECK(h->stream || h->owed, "a gap names a stream that owes nothing");
    CHECK(!h->paused, "a gap names a paused stream");
    if (h->stream && !sim->settling && one_in(10)) {
        h->paused = true;
        h2ws_stream_pause(h->stream, true);
        tally("gaps left for later");
        return 0;
    }
    if (!sim->settling && one_in(sim->whim_odds * 4)) {
        h->gave_up = true;
        size = 0;
    }
    memcpy(gap->data, body_at(h, h->framed), size);
    tally("gaps filled");
    return h2ws_conn_fill(s->conn, size);
}

/* One pull of output. Returns whether there was any. */
bool
host_output(side *s, size_t size)
{
    if (!s->conn)
        return false;

    uint8_t *buffer = zeroed(size);
    h2ws_gap gap;
    size_t used = h2ws_conn_output(s->conn, buffer, size, &gap);

    sim->step++;
    audit_output(s, buffer, used);
    if (gap.size) {
        CHECK(gap.data >= buffer + used && gap.data + gap.size <= buffer + size, "a stray gap");
        audit_output(s, buffer + used, fill(s, &gap));
    }
    free(buffer);
    audit_handles(s);
    return used || gap.size;
}

void
host_flush(side *s)
{
    while (host_output(s, 2 * DEFAULT_FRAME))
        continue;
}

bool
host_work(side *s)
{
    bool moved = host_events(s);

    for (unsigned key = 0; key < sim->count; key++) {
        handle *h = &sim->exchanges[key].ends[s->role];

        for (; host_progress(h); moved = true)
            audit_handles(s);
    }
    while (host_output(s, MAX_PIECE))
        moved = true;
    return moved;
}
