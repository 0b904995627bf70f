#include "h2/connection.h"
#include "ws/handshake.h"
#include "ws/relay.h"

struct hw_websocket {
    h2ws_relay relay;
    hw_log log; /* the relay's, which may speak when the stream has left the connection's table */
    hw_endpoint *endpoint;
    hw_ws_key key;
    bool alive, counted; /* in the connection's `websockets` */
    bool backend_ends;   /* the host has been told */
};

const size_t hw_websocket_size = sizeof(hw_websocket);

/* Nothing else assigns the phase. */
static void
enter(h2ws_stream *s, hw_ws_phase phase)
{
    HW_ASSERT(s->websocket == (phase == HW_WS_REQUESTED ? HW_WS_NONE : HW_WS_REQUESTED));
    s->websocket = phase;
}

static void
set_alive(h2ws_stream *s, bool alive)
{
    s->conn->websockets.alive += alive - s->ws->alive;
    s->ws->alive = alive;
    hw_goaway_review(s->conn);
}

void
hw_websocket_start(h2ws_stream *s, void *memory)
{
    const h2ws_rules *defaults = &s->conn->options.rules;

    enter(s, HW_WS_REQUESTED);
    s->ws = memset(memory, 0, sizeof *s->ws);
    hw_websocket_set_rules(s, defaults);
    set_alive(s, true);
}

void
hw_websocket_free(h2ws_stream *s)
{
    HW_ASSERT(!s->ws->alive && !s->ws->counted);
    hw_endpoint_free(&s->conn->env, s->ws->endpoint);
}

/* ---- Between the relay and the stream's buffers ---- */

/* `more` is how much is likely to follow at once. False if memory ran out. */
static bool
deliver(h2ws_stream *s, h2ws_way way, h2ws_slice slice, size_t more)
{
    if (way == H2WS_TO_BACKEND) {
        hw_raise(s, H2WS_EVENT_READABLE);
        return hw_inbox_append(s, slice.data, slice.size);
    }

    uint8_t *to = hw_outbox_reserve(s, slice.size + more);
    if (to) {
        memcpy(to, slice.data, slice.size);
        hw_outbox_commit(s, slice.size);
    }
    return to;
}

/* Once memory has run out the stream is closed, and the relay gives nothing more. */
static void
relay(h2ws_stream *s, h2ws_way way, const uint8_t *data, size_t size)
{
    h2ws_slice slice;

    do {
        size_t used = h2ws_relay_pass(&s->ws->relay, way, data, size, &slice);

        if (used) {
            data += used;
            size -= used;
        }
        if (slice.size && !deliver(s, way, slice, size)) {
            return;
        }
    } while (size || hw_relay_has_frame(&s->ws->relay, way));
}

/* Follows every call to the relay: the three steps of h2ws_relay.h. */
static void
obey(h2ws_stream *s)
{
    h2ws_relay *r = &s->ws->relay;

    for (h2ws_way way = H2WS_TO_BACKEND; way <= H2WS_TO_CLIENT; way++) {
        if (s->state != HW_CLOSED && hw_relay_has_frame(r, way)) {
            relay(s, way, NULL, 0);
        }
    }
    if (r->verdict == H2WS_RELAY_ENDING && s->out.stage == HW_OUT_BODY) {
        hw_outbox_end(s, NULL, 0);
    }
    if (!s->ws->backend_ends && h2ws_relay_backend_ends(r)) {
        s->ws->backend_ends = true;
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    hw_arm(&s->conn->timer, h2ws_relay_deadline(r));
}

static void
tell(h2ws_stream *s, h2ws_relay_news news)
{
    HW_ASSERT(s->websocket == HW_WS_OPEN);
    h2ws_relay_tell(&s->ws->relay, news);
    obey(s);
}

/* ---- Rules ---- */

const h2ws_rules *
hw_websocket_rules(const h2ws_stream *s)
{
    return &s->ws->relay.rules;
}

static void
start_timers(h2ws_stream *s)
{
    if (s->conn->websockets.draining) {
        h2ws_relay_tell(&s->ws->relay, H2WS_DRAINING);
    }
    hw_arm(&s->conn->timer, h2ws_relay_deadline(&s->ws->relay));
}

void
hw_websocket_set_rules(h2ws_stream *s, const h2ws_rules *rules)
{
    h2ws_rules own = *rules;

    own.strict = hw_option(s->conn, H2WS_OPT_STRICT);
    hw_relay_set_rules(&s->ws->relay, &own);
    if (s->websocket == HW_WS_OPEN) {
        start_timers(s);
    }
}

void
hw_websockets_drain(h2ws_conn *c)
{
    h2ws_stream *s;

    c->websockets.draining = true;
    HW_EACH_STREAM (c, s) {
        if (s->websocket == HW_WS_OPEN) {
            start_timers(s);
        }
    }
}

/* ---- The handshake ---- */

void
hw_websocket_translate(h2ws_stream *s, hw_head *request)
{
    hw_ws_translate_request(&s->conn->env, request, &s->ws->key);
}

bool
hw_websocket_is_accepted(const h2ws_stream *s, const h2ws_field *fields, size_t count)
{
    return hw_ws_accepts(&s->ws->key, fields, count);
}

static void
set_counted(h2ws_stream *s, bool counted)
{
    int change = counted - s->ws->counted;

    s->ws->counted = counted;
    s->conn->websockets.count += change;
    hw_count(&s->conn->env, HW_WEBSOCKETS_OPEN, change);
}

static void *
stream_user(const hw_log *log, uint32_t id)
{
    const h2ws_stream *s = (const h2ws_stream *)HW_OWNER(log, hw_websocket, log) - 1;

    (void)id;
    return s->life.handle == HW_HELD ? s->user : NULL;
}

void
hw_websocket_open(h2ws_stream *s, const h2ws_field *fields, size_t count)
{
    h2ws_conn *c = s->conn;
    hw_buffer early = hw_inbox_take(s);
    bool extensions =
        !s->ws->endpoint && hw_fields_find(fields, count, HW_TEXT("sec-websocket-extensions"));

    enter(s, HW_WS_OPEN);
    s->ws->log = (hw_log){.env = &c->env, .peer = c->log.peer, .stream_user = stream_user};
    hw_relay_open(&s->ws->relay, &s->ws->log, s->id, c->server, extensions);
    set_counted(s, true);
    hw_count(&c->env, HW_WEBSOCKETS_TOTAL, 1);
    if (c->ending.write_closed) {
        hw_websocket_write_closed(s);
    }
    /* A client may have ended its request before the answer came. */
    if (s->out.stage > HW_OUT_BODY) {
        hw_websocket_host_ended(s);
    }
    if (s->state == HW_HALF_CLOSED_LOCAL) {
        tell(s, H2WS_END_SENT);
    }
    if (hw_buffer_size(&early)) {
        hw_websocket_received(s, hw_buffer_bytes(&early), hw_buffer_size(&early));
        hw_buffer_clear(&c->env, &early);
        hw_flow_review(s);
    }
    if (s->life.peer_ended) {
        hw_websocket_peer_ended(s);
    }
    start_timers(s);
    hw_outbox_wake_writer(s);

    /* At the limit a browser's page requests would hang; after GOAWAY it opens a new connection. */
    if (c->server &&
        (uint64_t)c->websockets.count * 8 >= (uint64_t)hw_option(c, H2WS_OPT_MAX_STREAMS) * 7) {
        hw_goaway_warn(c);
    }
}

/* What came early was meant for a WebSocket, and must not reach a backend that is none. */
void
hw_websocket_refuse(h2ws_stream *s)
{
    hw_buffer early = hw_inbox_take(s);

    enter(s, HW_WS_REFUSED);
    set_alive(s, false);
    hw_buffer_clear(&s->conn->env, &early);
    if (s->life.local) {
        hw_outbox_wake_writer(s);
    } else {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
}

/* ---- From the peer ---- */

/* The peer is held back while its window is too small for any control frame. */
static void
review_hold(h2ws_stream *s)
{
    h2ws_relay_hold(&s->ws->relay, s->flow.receive_window < HW_WS_CONTROL);
}

static void
relay_from_peer(h2ws_stream *s, const uint8_t *data, size_t size)
{
    bool was_over = hw_websocket_input_is_over(s);

    /* A peer that talks is not stalled, though it does not read. */
    if (s->timeouts.stalls && s->ws->relay.verdict == H2WS_RELAY_OPEN) {
        hw_scheduler_excuse(s);
    }
    relay(s, H2WS_TO_BACKEND, data, size);
    if (s->ws->endpoint && !was_over && hw_websocket_input_is_over(s)) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    review_hold(s);
    obey(s);
}

void
hw_websocket_received(h2ws_stream *s, const uint8_t *data, size_t size)
{
    if (s->websocket == HW_WS_OPEN) {
        relay_from_peer(s, data, size);
    } else if (s->websocket == HW_WS_REQUESTED) {
        hw_inbox_append(s, data, size);
    } else if (s->life.local && hw_inbox_append(s, data, size)) {
        hw_raise(s, H2WS_EVENT_READABLE); /* the body of a refusal */
    }
}

/* The end is held back from the host, or a proxy would drop the backend's last words. */
void
hw_websocket_peer_ended(h2ws_stream *s)
{
    if (s->ws->endpoint || s->ws->relay.piped) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    tell(s, H2WS_CLIENT_ENDED);
}

void
hw_websocket_credited(h2ws_stream *s)
{
    h2ws_relay_tell(&s->ws->relay, H2WS_CLIENT_READS);
}

int
hw_websocket_await(const h2ws_stream *s)
{
    const h2ws_relay *r = &s->ws->relay;

    if (s->websocket == HW_WS_OPEN && hw_buffer_size(&s->in.bytes)) {
        return H2WS_AGAIN; /* for the message rate */
    }
    if (s->websocket == HW_WS_OPEN && h2ws_relay_backend_ends(r)) {
        return HW_UP(r)->stage == HW_WAY_CLOSED || s->life.peer_ended ? H2WS_END : H2WS_CLOSED;
    }
    if (s->websocket == HW_WS_REFUSED && (!s->life.local || s->life.peer_ended)) {
        return H2WS_END;
    }
    return s->state == HW_CLOSED ? H2WS_CLOSED : H2WS_AGAIN;
}

size_t
hw_websocket_readable(h2ws_stream *s)
{
    size_t size = s->websocket == HW_WS_REQUESTED ? 0 : hw_buffer_size(&s->in.bytes);
    h2ws_relay *r = &s->ws->relay;

    if (size && s->websocket == HW_WS_OPEN && r->rules.rate) {
        size = h2ws_relay_admit(r, hw_buffer_bytes(&s->in.bytes), size);
        hw_arm(&s->conn->timer, s->state == HW_CLOSED ? H2WS_NEVER : h2ws_relay_deadline(r));
    }
    return size;
}

void
hw_websocket_consumed(h2ws_stream *s, size_t size)
{
    if (s->websocket == HW_WS_OPEN) {
        h2ws_relay_delivered(&s->ws->relay, H2WS_TO_BACKEND, size);
        if (!hw_buffer_size(&s->in.bytes)) {
            h2ws_relay_hold(&s->ws->relay, false);
        }
    }
}

/* ---- To the peer ---- */

ptrdiff_t
hw_websocket_write(h2ws_stream *s, const uint8_t *data, size_t fitting, size_t size)
{
    if (HW_DOWN(&s->ws->relay)->ended) {
        return H2WS_CLOSED;
    }
    relay(s, H2WS_TO_CLIENT, data, fitting);
    obey(s);
    if (s->state == HW_CLOSED) {
        return H2WS_NO_MEMORY;
    }
    /* If the relay drops what follows, no frame would make room for the rest. */
    if (hw_relay_drops_output(&s->ws->relay)) {
        hw_outbox_want_room(s, false);
        return (ptrdiff_t)size;
    }
    return (ptrdiff_t)fitting;
}

void
hw_websocket_host_ended(h2ws_stream *s)
{
    tell(s, H2WS_BACKEND_ENDED);
}

void
hw_websocket_framed(h2ws_stream *s, size_t size, bool end)
{
    h2ws_relay_delivered(&s->ws->relay, H2WS_TO_CLIENT, size);
    if (end) {
        h2ws_relay_tell(&s->ws->relay, H2WS_END_SENT);
    }
    /* Firefox never ends its side of a WebSocket, yet counts the stream as gone. */
    if (end && s->conn->server) {
        set_counted(s, false);
        hw_stream_uncount(s);
    }
    if (s->ws->relay.verdict != H2WS_RELAY_OPEN) {
        obey(s);
    }
}

bool
hw_websocket_may_stall(const h2ws_stream *s)
{
    return s->ws->relay.verdict == H2WS_RELAY_OPEN && !(s->out.wants_room && s->timeouts.stalls);
}

/* ---- Endings ---- */

void
hw_websocket_write_closed(h2ws_stream *s)
{
    tell(s, H2WS_CLIENT_DEAF);
}

void
hw_websocket_closed(h2ws_stream *s)
{
    bool left = s->life.cause == H2WS_CAUSE_PEER_RESET;

    set_alive(s, false);
    if (s->websocket != HW_WS_OPEN) {
        return;
    }
    set_counted(s, false);
    h2ws_relay_tell(&s->ws->relay, left ? H2WS_CLIENT_LEFT : H2WS_CLIENT_LOST);
    if (hw_relay_has_frame(&s->ws->relay, H2WS_TO_BACKEND)) {
        relay(s, H2WS_TO_BACKEND, NULL, 0);
    }
    s->ws->backend_ends = true;
    hw_raise(s, H2WS_EVENT_READABLE);
}

bool
hw_websocket_is_complete(const h2ws_stream *s)
{
    return hw_relay_is_complete(&s->ws->relay);
}

void
hw_websocket_expire(h2ws_stream *s)
{
    h2ws_relay *r = &s->ws->relay;

    if (hw_rate_deadline(&r->rate) <= hw_now(&s->conn->env)) {
        hw_raise(s, H2WS_EVENT_READABLE);
    }
    review_hold(s);
    h2ws_relay_expire(r);
    if (r->verdict == H2WS_RELAY_TIMED_OUT) {
        hw_stream_reset(s, H2WS_CAUSE_TIMEOUT, H2WS_CANCEL);
    } else if (r->verdict == H2WS_RELAY_OVER) {
        hw_stream_reset(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);
    } else {
        obey(s);
    }
}

uint64_t
hw_websocket_info(const h2ws_stream *s, h2ws_info info)
{
    return h2ws_relay_info(&s->ws->relay, info);
}

void
hw_websocket_explain(const h2ws_stream *s, hw_summary *summary)
{
    h2ws_cause cause = s->life.cause;

    /* A client that leaves after it was sent the end has ended nothing. */
    if (s->ws->relay.end_sent &&
        (cause == H2WS_CAUSE_PEER_RESET || cause == H2WS_CAUSE_CONNECTION_LOST)) {
        summary->reason = H2WS_CAUSE_COMPLETE;
    }
    hw_relay_explain(&s->ws->relay, s->life.timed_out, summary);
}

int
h2ws_stream_list(h2ws_stream *s, h2ws_seat *seat, const h2ws_listing *listing)
{
    hw_summary so_far = hw_stream_summary(s);

    return s->websocket == HW_WS_OPEN
               ? hw_relay_list(&s->ws->relay, seat, listing, &so_far, &s->conn->timer)
               : H2WS_INVALID;
}

void
hw_websocket_unlist(h2ws_stream *s)
{
    if (s->ws->relay.listed) {
        hw_summary summary = hw_stream_summary(s);
        hw_relay_unlist(&s->ws->relay, &summary);
    }
}

/* ---- For the message API ---- */

int
hw_websocket_attach_endpoint(h2ws_stream *s)
{
    if (!(s->ws->endpoint = hw_endpoint_new(&s->conn->env, s->conn->server))) {
        return hw_stream_out_of_memory(s);
    }
    hw_relay_set_endpoint(&s->ws->relay);
    return H2WS_OK;
}

hw_endpoint *
hw_websocket_endpoint(const h2ws_stream *s)
{
    return s->ws->endpoint;
}

bool
hw_websocket_output_is_over(const h2ws_stream *s)
{
    return HW_DOWN(&s->ws->relay)->stage == HW_WAY_CLOSED;
}

bool
hw_websocket_input_is_over(const h2ws_stream *s)
{
    const h2ws_relay *r = &s->ws->relay;
    return HW_UP(r)->stage == HW_WAY_CLOSED || hw_relay_client_is_done(r);
}

void
hw_websocket_send(h2ws_stream *s, unsigned opcode, bool final, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint8_t *to;

    if (hw_websocket_output_is_over(s)) {
        return;
    }
    unsigned code = opcode == H2WS_CLOSE && size ? bytes[0] << 8 | bytes[1] : HW_WS_NO_CODE;
    size_t queued = 0;
    if (hw_stream_may_write(s) &&
        (to = hw_outbox_reserve(s, HW_WS_HEADER + (size_t)hw_min(size, INT32_MAX)))) {
        queued = hw_ws_write(to, opcode, final, s->conn->server ? NULL : &s->conn->env, data, size);
        hw_outbox_commit(s, queued);
    }
    hw_relay_endpoint_sent(&s->ws->relay, opcode, final, queued, code);
    obey(s);
}

void
hw_websocket_fail(h2ws_stream *s, unsigned code)
{
    hw_relay_refuse(&s->ws->relay, HW_UP(&s->ws->relay), code);
    hw_relay_review(&s->ws->relay);
    obey(s);
}
