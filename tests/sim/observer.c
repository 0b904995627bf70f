#include "observer.h"

void
observer_start(observer *o, const char *name, h2ws_role role, uint32_t max_streams)
{
    o->name = name;
    o->role = role;
    o->send_window = o->receive_window = o->initial_out = o->initial_in = DEFAULT_WINDOW;
    o->max_streams = max_streams;
    o->last_id_out = MAX_ID;
}

watched *
observer_find(observer *o, uint32_t id)
{
    for (size_t i = o->count; i--;) {
        if (o->streams[i].id == id)
            return &o->streams[i];
    }
    return NULL;
}

/* When the stream closed on the wire, and how. */
static uint64_t
closing(const watched *s, wire_state *state)
{
    uint64_t first = 0;
    const uint64_t times[] = {[BOTH_ENDED] =
                                  s->in.end && s->out.end ? MAX(s->in.end, s->out.end) : 0,
                              [PEER_RESET] = s->in.reset,
                              [OWN_RESET] = s->out.reset,
                              [ABANDONED] = s->abandoned};

    *state = s->in.end ? PEER_ENDED : OPEN;
    for (wire_state way = BOTH_ENDED; way <= ABANDONED; way++) {
        if (times[way] && (!first || times[way] < first)) {
            first = times[way];
            *state = way;
        }
    }
    return first;
}

wire_state
state_of(const watched *s)
{
    wire_state state;

    closing(s, &state);
    return state;
}

/* Whether `event` had happened when the engine began to write this frame. */
static bool
before(uint64_t event, const frame *f)
{
    return event && event <= f->begun;
}

static size_t
open_before(const observer *o, uint64_t step)
{
    size_t count = 0;
    wire_state state;

    for (size_t i = 0; i < o->count; i++) {
        uint64_t closed = closing(&o->streams[i], &state);

        count += !closed || closed > step;
    }
    return count;
}

size_t
observer_open_streams(const observer *o)
{
    return open_before(o, UINT64_MAX);
}

static watched *
add_stream(observer *o, uint32_t id, const frame *request, bool ours)
{
    const char *path = frame_field(request, ":path");
    watched *s = &o->streams[o->count];

    CHECK(path && o->count < MAX_EXCHANGES, "%s: stream %u has no request", o->name, id);
    *s = (watched){.id = id, .key = strtoul(path + 1, NULL, 10), .ours = ours};
    s->over_limit = !ours && observer_open_streams(o) >= o->max_streams;
    o->count++;
    o->highest[id % 2] = id;
    return s;
}

static uint32_t
setting(const frame *f, unsigned id, uint32_t otherwise)
{
    for (size_t at = 0; at < f->payload.size; at += 6) {
        if (read_number(f->payload.data + at, 2) == id)
            otherwise = frame_number(f, at + 2);
    }
    return otherwise;
}

static void
abandon(observer *o, bool ours, uint32_t last_id, uint64_t step)
{
    for (watched *s = o->streams; s < o->streams + o->count; s++) {
        if (s->ours == ours && s->id > last_id && !s->abandoned)
            s->abandoned = step;
    }
}

static void
connection_input(observer *o, const frame *f, uint64_t step)
{
    if (f->type == WINDOW_UPDATE) {
        o->send_window += frame_number(f, 0);
    } else if (f->type == SETTINGS && !(f->flags & ACK)) {
        uint32_t latest = o->pending ? o->unacknowledged[o->pending - 1] : o->initial_out;

        CHECK(o->pending < COUNT(o->unacknowledged), "%s: SETTINGS go unanswered", o->name);
        o->unacknowledged[o->pending++] = setting(f, INITIAL_WINDOW_SIZE, latest);
        o->greeted = true;
    } else if (f->type == GOAWAY) {
        if (!o->goaway_in)
            o->goaway_in = step;
        if (frame_number(f, 4) != H2WS_NO_ERROR)
            o->error_in = step;
        abandon(o, true, frame_number(f, 0), step);
    }
}

void
observe_input(observer *o, const frame *f, uint64_t step)
{
    frame_trace(f, o->name, "gets");
    if (f->id == 0) {
        connection_input(o, f, step);
        return;
    }
    if (f->type == DATA)
        o->receive_window -= (int64_t)(f->payload.size + f->padding);
    if (f->type == HEADERS && o->role == H2WS_SERVER && f->id % 2 && f->id > o->highest[1])
        add_stream(o, f->id, f, false)->abandoned = f->id > o->last_id_out ? step : 0;

    watched *s = observer_find(o, f->id);
    if (!s)
        return;
    if (f->type == RST_STREAM && !s->in.reset)
        s->in.reset = step;
    if (f->type == WINDOW_UPDATE)
        s->out.credit += frame_number(f, 0);
    if (f->type > HEADERS || state_of(s) != OPEN)
        return;
    if (f->type == DATA) {
        s->in.size += f->payload.size;
        s->in.credit -= (int64_t)(f->payload.size + f->padding);
    } else if (!s->in.head) {
        s->in.head = step;
    }
    if (f->flags & END_STREAM)
        s->in.end = step;
}

static void
goaway_output(observer *o, const frame *f)
{
    uint32_t last_id = frame_number(f, 0), code = frame_number(f, 4);

    CHECK(last_id <= o->last_id_out, "%s: GOAWAY's last id went up", o->name);
    o->last_id_out = last_id;
    abandon(o, false, last_id, f->begun);
    if (code == H2WS_NO_ERROR)
        return;
    o->error_out = f->begun;
    o->error_code = code;
}

static void
connection_output(observer *o, const frame *f)
{
    if (f->type == GOAWAY) {
        goaway_output(o, f);
    } else if (f->type == SETTINGS && f->flags & ACK) {
        CHECK(o->pending, "%s: an ACK for no SETTINGS", o->name);
        o->initial_out = o->unacknowledged[0];
        memmove(o->unacknowledged, o->unacknowledged + 1, --o->pending * sizeof(uint32_t));
    } else if (f->type == SETTINGS) {
        o->initial_in = setting(f, INITIAL_WINDOW_SIZE, o->initial_in);
    } else if (f->type == WINDOW_UPDATE) {
        o->receive_window += frame_number(f, 0);
        CHECK(o->receive_window <= MAX_ID, "%s: the connection's window overflows", o->name);
        if (!o->widest_receive_window) {
            o->widest_receive_window = DEFAULT_WINDOW + (int64_t)frame_number(f, 0);
            return;
        }
        CHECK(o->receive_window <= o->widest_receive_window + DEFAULT_FRAME,
              "%s: connection credit was returned twice", o->name);
        CHECK(!before(o->goaway_in, f) || open_before(o, f->begun),
              "%s: connection credit after GOAWAY, with no stream left", o->name);
    }
}

/* RFC 9113 6.5.3: until its ACK, either the old or the new initial window may be in force. */
static int64_t
send_window(const observer *o, const watched *s)
{
    uint32_t initial = o->initial_out;

    for (size_t i = 0; i < o->pending; i++)
        initial = MAX(initial, o->unacknowledged[i]);
    return initial + s->out.credit;
}

static watched *
open_stream(observer *o, uint32_t id, const frame *f)
{
    CHECK(id % 2 == (o->role == H2WS_CLIENT) && id > o->highest[id % 2],
          "%s: stream %u is opened out of turn", o->name, id);
    CHECK(!before(o->goaway_in, f), "%s: stream %u is opened after GOAWAY", o->name, id);
    return add_stream(o, id, f, true);
}

static void
message_output(observer *o, watched *s, const frame *f)
{
    const char *status = frame_field(f, ":status");
    int64_t size = (int64_t)(f->payload.size + f->padding);

    CHECK(!s->out.end, "%s: a frame follows END_STREAM on stream %u", o->name, s->id);
    if (f->type == PUSH_PROMISE) {
        open_stream(o, frame_number(f, 0), f)->in.end = f->begun;
        return;
    }
    if (f->type == DATA) {
        CHECK(s->out.head, "%s: DATA comes before the head of stream %u", o->name, s->id);
        CHECK(f->payload.size || f->flags & END_STREAM, "%s: empty DATA on stream %u", o->name,
              s->id);
        CHECK(size <= DEFAULT_FRAME, "%s: an oversize frame on stream %u", o->name, s->id);
        CHECK(size == 0 || (size <= o->send_window && size <= send_window(o, s)),
              "%s: stream %u overdraws a window", o->name, s->id);
        o->send_window -= size;
        s->out.credit -= size;
        s->out.size += f->payload.size;
    } else if (s->out.head) {
        CHECK(f->flags & END_STREAM && !status, "%s: a second head on stream %u", o->name, s->id);
    } else if (!status || status[0] != '1') {
        s->out.head = f->begun;
    }
    s->last_output = f->begun;
    if (f->flags & END_STREAM)
        s->out.end = f->begun;
}

void
observe_output(observer *o, const frame *f)
{
    frame_trace(f, o->name, "sends");
    CHECK(!o->error_out, "%s: a frame follows the GOAWAY of a connection error", o->name);
    if (f->id == 0) {
        connection_output(o, f);
        return;
    }

    watched *s = observer_find(o, f->id);
    wire_state state;
    if (!s && f->type == HEADERS && o->role == H2WS_CLIENT)
        s = open_stream(o, f->id, f);
    CHECK(s, "%s: a frame on stream %u, which nobody opened", o->name, f->id);
    /* A queued reset is not lost behind END_STREAM. Whether it had a reason is the audit's job. */
    CHECK(f->type == RST_STREAM ? !before(s->in.reset, f) && !s->out.reset
                                : !before(closing(s, &state), f),
          "%s: a frame on closed stream %u", o->name, s->id);
    if (f->type == RST_STREAM) {
        s->out.reset = f->begun;
        s->reset_code = frame_number(f, 0);
    } else if (f->type == WINDOW_UPDATE) {
        CHECK(!before(s->in.end, f), "%s: credit for finished stream %u", o->name, s->id);
        CHECK(frame_number(f, 0), "%s: no credit in a WINDOW_UPDATE", o->name);
        s->in.credit += frame_number(f, 0);
    } else {
        message_output(o, s, f);
    }
}
