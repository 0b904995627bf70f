/*
 * Late and illegal frames. Before each, the engine's output is flushed, so that the wire shows the
 * true state of every stream; the observer's view then decides the one right answer.
 */
#include <stdio.h>

#include "sim.h"

/* How far back, in stream ids, the engine must remember how a stream closed, and must not. */
enum { REMEMBERED = 400, FORGOTTEN = 2000 };

typedef struct {
    enum { SILENCE, RESET, CONNECTION_ERROR } kind;
    h2ws_error code;
    const char *name;
} answer;

static frame *
late_frame(side *s, uint8_t type, uint32_t id)
{
    static const uint8_t junk[2000];
    frame *f = frame_new(type, one_in(2) ? END_STREAM : 0, id);
    char text[24];

    if (type == DATA) {
        bytes_add(&f->payload, junk, some_size(sizeof junk) - 1);
        return f;
    }
    if (s->role == H2WS_SERVER) {
        snprintf(text, sizeof text, "/%d", NO_KEY);
        frame_add_field(f, ":method", "GET");
        frame_add_field(f, ":scheme", "https");
        frame_add_field(f, ":authority", "example.test");
        frame_add_field(f, ":path", text);
    } else {
        frame_add_field(f, ":status", "200");
    }
    /* A new table entry, which moves the index of every field that later blocks refer to. */
    snprintf(text, sizeof text, "%zu", below(1000000));
    frame_add_field(f, "x-late", text);
    return f;
}

/* The "Stream rules", for HEADERS or DATA after the stream's end. */
static answer
due_answer(const side *s, wire_state state, uint8_t type)
{
    if (state == OWN_RESET)
        return (answer){SILENCE, 0, "late frames after our own reset"};
    if (state == PEER_ENDED && type == HEADERS)
        return (answer){CONNECTION_ERROR, H2WS_STREAM_CLOSED, "HEADERS on half-closed streams"};
    if (state == PEER_ENDED)
        return (answer){RESET, H2WS_STREAM_CLOSED, "DATA on half-closed streams"};
    if (s->strict)
        return (answer){CONNECTION_ERROR, H2WS_STREAM_CLOSED, "late frames in strict mode"};
    if (state == BOTH_ENDED && type == DATA)
        return (answer){CONNECTION_ERROR, H2WS_STREAM_CLOSED, "DATA on finished streams"};
    return (answer){SILENCE, 0, "late frames on closed streams"};
}

/* Lets the host queue the rest of its message, which then races with the engine's answer. */
static void
race(side *s, const watched *stream)
{
    for (size_t steps = stream ? below(6) : 0; steps; steps--) {
        host_advance(handle_of(s, stream));
        audit_handles(s);
    }
}

static void
expect(side *s, frame *f, watched *stream, answer due)
{
    observer *o = &s->watch;
    uint32_t age = o->highest[1] - f->id;
    bool from_memory = f->type != PRIORITY && (!stream || state_of(stream) != PEER_ENDED);

    if (from_memory && age > FORGOTTEN) {
        due = (answer){SILENCE, 0, "late frames on streams closed long ago"};
    } else if (from_memory && age > REMEMBERED) {
        frame_free(f);
        return;
    }
    TRACE("%s: probe: %s", s->box.name, due.name);
    tally(due.name);
    if (due.kind == RESET) {
        CHECK(stream, "a reset is due on no stream");
        race(s, stream);
        stream->provoked = true;
    }
    o->provoked = due.kind == CONNECTION_ERROR;
    link_inject(s, f);
    race(s, stream);
    host_flush(s);
    if (due.kind == CONNECTION_ERROR) {
        CHECK(o->error_out && o->error_code == due.code, "%s: %s: no GOAWAY with %s", s->box.name,
              due.name, h2ws_error_name(due.code));
        CHECK(h2ws_conn_finished(s->conn) && h2ws_conn_feed(s->conn, "x", 1) == H2WS_CLOSED,
              "%s: the connection goes on after its error", s->box.name);
    } else if (due.kind == RESET) {
        CHECK(stream->out.reset && stream->reset_code == due.code, "%s: %s: no RST_STREAM with %s",
              s->box.name, due.name, h2ws_error_name(due.code));
    }
}

static void
probe_priority(side *s, uint32_t id)
{
    frame *f = frame_with_number(PRIORITY, id, id);

    if (one_in(2)) {
        expect(s, f, NULL, (answer){CONNECTION_ERROR, H2WS_FRAME_SIZE_ERROR, "bad PRIORITY"});
        return;
    }
    bytes_add_number(&f->payload, 16, 1);
    expect(s, f, NULL, (answer){CONNECTION_ERROR, H2WS_PROTOCOL_ERROR, "bad PRIORITY"});
}

/* The engine's own reset may have come first, and been withdrawn unsent. The wire cannot tell. */
static bool
resets_crossed(side *s, const watched *stream)
{
    const handle *h = handle_of(s, stream);

    return s->strict && (h->gave_up || h->timed || s->timed || s->box.failures || h->socket ||
                         stream->over_limit || stream->out.end);
}

/* The same for the NO_ERROR that follows an early response, if the peer ends and then resets. */
static bool
end_and_reset_crossed(const watched *stream)
{
    return stream->in.reset && stream->in.end > stream->out.end;
}

static void
probe_stream(side *s, watched *stream)
{
    static const answer ignored = {SILENCE, 0, "late RST_STREAM and WINDOW_UPDATE"};
    static const answer skipped[] = {{SILENCE, 0, "HEADERS on skipped ids"},
                                     {CONNECTION_ERROR, H2WS_PROTOCOL_ERROR, "ids going back"}};
    wire_state state = stream->out.reset ? OWN_RESET : state_of(stream);
    uint8_t type = sim->recode ? PICK(DATA, HEADERS) : DATA;

    if (one_in(40)) {
        probe_priority(s, stream->id);
    } else if (one_in(4) && type == HEADERS && !stream->ours && sim->id_spread > 1) {
        if (stream->id <= s->watch.last_id_out)
            expect(s, late_frame(s, HEADERS, stream->id - 2), NULL, skipped[s->strict]);
    } else if (state == OPEN || state == ABANDONED || stream->id % 2 == 0 ||
               (state == PEER_RESET && resets_crossed(s, stream)) ||
               (state == BOTH_ENDED && end_and_reset_crossed(stream))) {
        return;
    } else if (state != PEER_ENDED && one_in(4)) {
        expect(s, frame_with_number(PICK(RST_STREAM, WINDOW_UPDATE), stream->id, 8), stream,
               ignored);
    } else {
        expect(s, late_frame(s, type, stream->id), stream, due_answer(s, state, type));
    }
}

static bool
prepare(side *s)
{
    if (!working(s) || !s->watch.greeted || s->watch.count == 0)
        return false;
    link_finish_frame(s);
    host_flush(s);
    return working(s) && !h2ws_conn_finished(s->conn);
}

void
probe(side *s)
{
    size_t fail_odds = s->box.fail_odds;

    s->box.fail_odds = 0;
    if (prepare(s))
        probe_stream(s, &s->watch.streams[s->watch.count - some_size(s->watch.count)]);
    s->box.fail_odds = fail_odds;
}

/*
 * Sends DATA on a stream that the engine reset, until it returns connection credit. The window must
 * then be exactly as wide as at the start, or some byte of the whole run was not accounted for.
 */
void
probe_connection_credit(side *s)
{
    static const uint8_t junk[DEFAULT_FRAME];
    observer *o = &s->watch;
    const watched *stream = o->streams;

    if (!prepare(s) || o->goaway_in || s->shut_down)
        return;
    while (state_of(stream) != OWN_RESET) {
        if (++stream == o->streams + o->count)
            return;
    }
    for (int64_t left = 0; o->receive_window == left || left == 0; host_flush(s)) {
        frame *f = frame_new(DATA, 0, stream->id);

        CHECK(o->receive_window > DEFAULT_FRAME, "%s: dropped DATA earns no credit", s->box.name);
        bytes_add(&f->payload, junk, sizeof junk);
        link_inject(s, f);
        left = o->receive_window;
    }
    CHECK(o->receive_window == o->widest_receive_window, "%s: %lld bytes of window have leaked",
          s->box.name, (long long)(o->widest_receive_window - o->receive_window));
    tally("exact audits of connection credit");
}
