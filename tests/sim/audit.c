/* Holds what each host did and was told against what its observer saw on the wire. */
#include "sim.h"

handle *
handle_of(side *s, const watched *stream)
{
    return &sim->exchanges[stream->key].ends[s->role];
}

watched *
watched_of(const handle *h)
{
    observer *o = &h->side->watch;

    for (size_t i = o->count; i--;) {
        if (o->streams[i].key == h->exchange->key)
            return &o->streams[i];
    }
    return NULL;
}

/* As far as the wire and the host's own calls tell. */
bool
working(const side *s)
{
    return s->conn && !s->write_closed && !s->lost && !s->aborted && !s->watch.error_in &&
           !s->watch.error_out && !s->watch.provoked;
}

static void
audit_reset(const handle *h, const watched *stream)
{
    const side *s = h->side;
    bool websocket = h->exchange->kind == WEBSOCKET;
    bool excused = stream->provoked || s->box.failures || s->timed || h->timed || h->gave_up;

    if (stream->reset_code == H2WS_NO_ERROR)
        excused |= stream->out.end && (h->released || websocket) &&
                   (!stream->in.end || stream->in.end > stream->out.end);
    else if (stream->reset_code == H2WS_REFUSED_STREAM)
        excused = !h->known && (stream->over_limit || s->box.failures || s->timed);
    else if (stream->reset_code == H2WS_CANCEL)
        excused |= websocket || h->exchange->kind == PUSH;
    else if (stream->reset_code != H2WS_INTERNAL_ERROR)
        excused = stream->provoked;
    CHECK(excused, "%s: stream %u is reset with %s for no reason", s->box.name, stream->id,
          h2ws_error_name(stream->reset_code));
}

static void
audit_goaway(const side *s)
{
    uint32_t code = s->watch.error_code;

    CHECK(!s->watch.error_out || s->aborted || s->watch.provoked ||
              (code == H2WS_INTERNAL_ERROR && s->box.failures) ||
              (code == H2WS_ENHANCE_YOUR_CALM && s->timed),
          "%s: GOAWAY with %s for no reason", s->box.name, h2ws_error_name(code));
}

static void
audit_message(handle *h, const frame *f, uint64_t previous_output)
{
    const char *name = h->side->box.name;
    size_t size = f->type == DATA ? f->payload.size : 0;

    if (h->exchange->kind == WEBSOCKET && (h->socket || h->side->role == H2WS_CLIENT))
        return;
    CHECK(h->framed + size <= h->accepted &&
              (size == 0 || memcmp(f->payload.data, body_at(h, h->framed), size) == 0),
          "%s: wrong bytes on stream %u", name, f->id);
    h->framed += size;
    if (!(f->flags & END_STREAM))
        return;
    CHECK(h->ended && h->framed == h->accepted, "%s: stream %u is ended short", name, f->id);
    CHECK(f->type != DATA || size || h->ended > previous_output,
          "%s: END_STREAM came in an empty DATA frame on stream %u", name, f->id);
}

static void
audit_frame(side *s, const frame *f)
{
    watched *stream = observer_find(&s->watch, f->id);
    uint64_t previous_output = stream ? stream->last_output : 0;

    observe_output(&s->watch, f);
    if (f->id == 0) {
        audit_goaway(s);
        return;
    }
    stream = observer_find(&s->watch, f->id);

    handle *h = handle_of(s, stream);
    if (f->type == RST_STREAM) {
        audit_reset(h, stream);
        return;
    }
    CHECK(!h->closed || h->closed >= f->begun, "%s: stream %u sends after it was called closed",
          s->box.name, f->id);
    if (f->type == DATA || f->type == HEADERS)
        audit_message(h, f, previous_output);
    if (f->type == WINDOW_UPDATE && h->exchange->kind == PLAIN && !h->released)
        CHECK(s->watch.initial_in + stream->in.credit + stream->in.size <=
                  h->read + MAX(s->max_window, s->watch.initial_in) + s->distant_window,
              "%s: stream %u got credit for bytes that the host has not read", s->box.name, f->id);
}

void
audit_output(side *s, const uint8_t *data, size_t size)
{
    CHECK(size == 0 || !(s->write_closed || s->lost), "%s: output for a closed transport",
          s->box.name);
    reader_add(&s->output, data, size, sim->step);
    for (frame *f; (f = reader_take(&s->output));) {
        audit_frame(s, f);
        link_send(s->peer, f);
    }
}

static bool
cause_fits(const handle *h, const watched *stream, h2ws_cause cause)
{
    const side *s = h->side;
    bool websocket = h->exchange->kind == WEBSOCKET;

    if (s->box.failures || !s->conn)
        return cause != H2WS_CAUSE_NONE;
    switch (cause) {
    case H2WS_CAUSE_COMPLETE:
        return stream && (websocket || stream->in.end);
    case H2WS_CAUSE_PEER_RESET:
        return stream && stream->in.reset;
    case H2WS_CAUSE_HOST_RESET:
        return h->gave_up;
    case H2WS_CAUSE_STREAM_ERROR:
        return stream && stream->provoked;
    case H2WS_CAUSE_CONNECTION_ERROR:
        return s->aborted || s->watch.error_in || s->watch.provoked || s->timed;
    case H2WS_CAUSE_CONNECTION_LOST:
        return s->lost || s->write_closed;
    case H2WS_CAUSE_REFUSED:
        return !stream || stream->abandoned || (stream->in.reset && !other_end(h)->known);
    case H2WS_CAUSE_TIMEOUT:
        return h->timed || websocket;
    default:
        return false;
    }
}

static void
audit_handle(handle *h)
{
    const side *s = h->side;
    const watched *stream = watched_of(h);
    bool over = !s->conn || s->lost || s->aborted || s->watch.error_out;
    bool closed = h2ws_stream_closed(h->stream);
    h2ws_cause cause = (h2ws_cause)h2ws_stream_info(h->stream, H2WS_INFO_CAUSE);

    if (stream && h->got_head && !stream->provoked && !h->gave_up && !s->aborted && !h->timed &&
        !s->watch.provoked && !s->watch.error_in && !stream->abandoned) {
        h->arrived = stream->in.size;
        h->arrived_whole = stream->in.end;
    }
    CHECK(closed || !(over || (stream && state_of(stream) > PEER_ENDED)),
          "%s: exchange %u is over, and not called closed", s->box.name, h->exchange->key);
    if (!closed)
        return;
    h->closed = sim->step;
    tally(h2ws_cause_name(cause));
    CHECK(cause_fits(h, stream, cause), "%s: exchange %u closed as %s for no reason", s->box.name,
          h->exchange->key, h2ws_cause_name(cause));
    CHECK(cause != H2WS_CAUSE_REFUSED || s->role == H2WS_SERVER || !other_end(h)->known,
          "exchange %u is called safe to retry, and the server's host has it", h->exchange->key);
}

/* After every call that can close a stream. */
void
audit_handles(side *s)
{
    for (unsigned key = 0; key < sim->count; key++) {
        handle *h = &sim->exchanges[key].ends[s->role];

        if (h->stream && !h->closed)
            audit_handle(h);
    }
}

/* When nothing moves any more, though both hosts did all they could. */
void
audit_end(side *s)
{
    if (!s->conn)
        return;
    for (unsigned key = 0; key < sim->count; key++) {
        const handle *h = &sim->exchanges[key].ends[s->role];

        CHECK(!h->stream && !h->owed, "%s: exchange %u is stuck", s->box.name, key);
    }
    CHECK(!working(s) || observer_open_streams(&s->watch) == 0,
          "%s: a stream stays open on the wire", s->box.name);
    CHECK(h2ws_conn_finished(s->conn) || (working(s) && !s->shut_down),
          "%s: the connection never finishes", s->box.name);
}
