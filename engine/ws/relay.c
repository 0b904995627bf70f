#include "ws/relay.h"

#include "status/limits.h"

enum {
    PATIENCE = 5000,            /* how long a closing WebSocket waits for the other side */
    BACKEND_PATIENCE = 30000,   /* for the answer to a Close: longer than browsers wait */
    ENDPOINT_MESSAGE = 16 << 20 /* the size limit where none is set, since messages are joined */
};

#define UP(r) (&(r)->ways[H2WS_TO_BACKEND])
#define DOWN(r) (&(r)->ways[H2WS_TO_CLIENT])

/* ---- Life ---- */

typedef struct {
    h2ws_relay relay;
    hw_env env;
    hw_log log;
} standalone;

void
hw_relay_open(h2ws_relay *r, hw_log *log, uint32_t id, bool client_masks, bool extensions)
{
    HW_ASSERT(!r->log);
    r->log = log;
    r->id = id;
    UP(r)->scanner = (hw_ws_scanner){.masked = client_masks, .extensions = extensions};
    DOWN(r)->scanner = (hw_ws_scanner){.masked = !client_masks, .extensions = extensions};
    hw_keepalive_heard(&r->keepalive, hw_now(log->env));
}

void
hw_relay_set_rules(h2ws_relay *r, const h2ws_rules *rules)
{
    r->rules = *rules;
}

h2ws_relay *
h2ws_relay_new(const h2ws_rules *rules, bool extensions, const h2ws_system *system, void *user)
{
    hw_env env = hw_env_of(system, user);
    standalone *s = hw_allocate(&env, sizeof *s);
    if (!s) {
        return NULL;
    }

    *s = (standalone){.env = env, .log = {&s->env, "client ", 0}};
    if (rules) {
        hw_relay_set_rules(&s->relay, rules);
    }
    hw_relay_open(&s->relay, &s->log, 0, true, extensions);
    return &s->relay;
}

void
h2ws_relay_free(h2ws_relay *r)
{
    if (r) {
        hw_env env = *r->log->env;
        hw_free(&env, HW_OWNER(r, standalone, relay), sizeof(standalone));
    }
}

/* ---- The verdict ---- */

/* With become_pipe(), this is all that assigns `verdict`. */
static void
decide(h2ws_relay *r, h2ws_verdict verdict)
{
    HW_ASSERT(verdict != H2WS_RELAY_ENDED || r->verdict >= H2WS_RELAY_ENDING);
    HW_ASSERT(verdict != H2WS_RELAY_TIMED_OUT || r->verdict == H2WS_RELAY_OPEN);
    if (verdict > r->verdict && r->verdict < H2WS_RELAY_OVER) {
        r->verdict = verdict;
    }
}

/* Restarts the wait of a closing socket. */
static void
progress(h2ws_relay *r)
{
    if (r->verdict != H2WS_RELAY_OPEN) {
        r->active_at = hw_now(r->log->env);
    }
}

static void
begin_closing(h2ws_relay *r)
{
    decide(r, H2WS_RELAY_CLOSING);
    progress(r);
}

/* After a Close, the end waits for the client's: Chromium reports 1006 otherwise. */
static void
review(h2ws_relay *r)
{
    const hw_ws_way *down = DOWN(r);
    bool close_is_next = down->close_due && !down->inside && !down->pipe;
    bool answered = UP(r)->sender_done || (UP(r)->said_close && down->said_close);

    if (down->pipe && down->close_due) {
        decide(r, H2WS_RELAY_ENDING); /* in place of a Close that cannot be added */
    } else if (!close_is_next && (down->closed ? answered : down->sender_done)) {
        decide(r, H2WS_RELAY_ENDING);
    }
    if (r->verdict == H2WS_RELAY_ENDED && r->client_ended) {
        decide(r, H2WS_RELAY_OVER);
    }
}

static void
note_close(h2ws_relay *r, hw_ws_party closer, unsigned code)
{
    if (!r->closer || (closer == HW_BY_RELAY && r->verdict == H2WS_RELAY_OPEN)) {
        r->closer = closer;
        r->close_code = (uint16_t)code;
        begin_closing(r);
    }
}

static void
owe_close(hw_ws_way *way, unsigned code)
{
    if (!way->closed && !way->close_due) {
        way->close_due = (uint16_t)code;
    }
}

static void
close_both_ways(h2ws_relay *r, unsigned code)
{
    note_close(r, HW_BY_RELAY, code);
    /* An endpoint learns of it from the client's answer, or from the stream's end. */
    if (!r->endpoint) {
        owe_close(UP(r), code);
    }
    owe_close(DOWN(r), code);
}

bool
hw_relay_is_complete(const h2ws_relay *r)
{
    return UP(r)->said_close && DOWN(r)->closed && r->delivered == r->given;
}

h2ws_verdict
h2ws_relay_verdict(const h2ws_relay *r)
{
    return r->verdict;
}

/* ---- Bytes ---- */

/* Whether bytes that go this way can still reach anyone. */
static bool
is_open(const h2ws_relay *r, const hw_ws_way *way)
{
    return !way->closed && (way == UP(r) || (r->verdict < H2WS_RELAY_ENDING && !r->client_deaf));
}

/* A way is judged if its faults end the socket. Any other becomes a pipe. */
static bool
is_judged(const h2ws_relay *r, const hw_ws_way *way)
{
    return r->rules.strict || r->endpoint || (way == UP(r) && r->rules.max_message);
}

bool
hw_relay_drops_output(const h2ws_relay *r)
{
    return DOWN(r)->closed &&
           (!DOWN(r)->said_close || is_judged(r, DOWN(r)) || r->verdict >= H2WS_RELAY_ENDING);
}

static bool
own_frame_is_next(const h2ws_relay *r, const hw_ws_way *way)
{
    return hw_relay_has_frame(r, (h2ws_way)(way - r->ways));
}

static h2ws_slice
make_own_frame(h2ws_relay *r, hw_ws_way *way)
{
    uint8_t code[2] = {(uint8_t)(way->close_due >> 8), (uint8_t)way->close_due};
    const hw_env *masker = way->scanner.masked ? r->log->env : NULL;
    bool heard = is_open(r, way);
    size_t size;

    if (way->close_due) {
        size = hw_ws_write(way->own, H2WS_CLOSE, true, masker, code, sizeof code);
        way->close_due = 0;
        way->closed = true;
    } else {
        size = hw_ws_write(way->own, H2WS_PING, true, masker, HW_WS_PING_PAYLOAD,
                           sizeof HW_WS_PING_PAYLOAD - 1);
        hw_keepalive_sent(&r->keepalive, r->given + size);
    }
    return (h2ws_slice){way->own, heard ? size : 0};
}

static void
check_size(h2ws_relay *r)
{
    uint32_t limit = r->rules.max_message || !r->endpoint ? r->rules.max_message : ENDPOINT_MESSAGE;

    if (limit && UP(r)->scanner.message > limit && !UP(r)->closed) {
        hw_log_limit(r->log, HW_LIMIT_MESSAGE, r->id, "sent a WebSocket message over %u bytes",
                     limit);
        close_both_ways(r, HW_WS_TOO_BIG);
        UP(r)->closed = r->endpoint;
    }
}

static void
broke_framing(h2ws_relay *r, hw_ws_way *way, const char *fault)
{
    if (way == UP(r)) {
        hw_log_peer(r->log, r->id, "broke WebSocket framing with %s", fault);
        way->sender_done = true;
    } else {
        hw_log_error(r->log, r->id, "backend broke WebSocket framing with %s", fault);
    }
    close_both_ways(r, HW_WS_PROTOCOL_ERROR);
}

/* What looked like a Close was none, so a socket that only closed for that is open again. */
static void
become_pipe(h2ws_relay *r, hw_ws_way *way, const char *fault)
{
    if (!r->piped) {
        hw_log_peer(r->log, r->id, "and backend exchange %s, so their WebSocket passes unread",
                    fault);
    }
    r->piped = true;
    for (hw_ws_way *each = r->ways; each < r->ways + 2; each++) {
        if (each == way || (!is_judged(r, each) && each->closed == each->said_close)) {
            each->pipe = true;
            each->closed = each->said_close = false;
        }
    }
    UP(r)->sender_done = r->client_ended || (UP(r)->sender_done && !UP(r)->pipe);
    if (r->verdict == H2WS_RELAY_CLOSING && r->closer != HW_BY_RELAY && !UP(r)->sender_done) {
        r->verdict = H2WS_RELAY_OPEN;
    }
}

/* Returns whether the piece is to be sent on. */
static bool
follow(h2ws_relay *r, hw_ws_way *way, const hw_ws_piece *piece)
{
    bool up = way == UP(r);

    if (up && piece->kind == HW_WS_DATA_HEADER) {
        check_size(r);
    }
    bool passes = is_open(r, way) && !own_frame_is_next(r, way) &&
                  (piece->kind != HW_WS_NOTHING || !way->holds);
    if (passes) {
        way->inside = way->scanner.left || way->scanner.held_size;
        way->messages += piece->ends_message;
    }
    if (piece->opcode == H2WS_CLOSE) {
        way->said_close = !way->closed || up;
        way->closed = true;
        way->sender_done |= up;
        note_close(r, up ? HW_BY_CLIENT : HW_BY_BACKEND, hw_ws_close_code(piece));
    }
    return passes;
}

/* Bytes have come behind their sender's own Close. Returns whether the way is a pipe for that. */
static bool
follows_close(h2ws_relay *r, hw_ws_way *way)
{
    static const char fault[] = "bytes after a Close";
    bool handshake_done = UP(r)->said_close && DOWN(r)->said_close;

    if (handshake_done || r->closer == HW_BY_RELAY || r->rules.strict || r->endpoint ||
        r->verdict >= H2WS_RELAY_ENDING) {
        return false;
    }
    if (!is_judged(r, way)) {
        become_pipe(r, way, fault);
    } else if (!DOWN(r)->closed && !DOWN(r)->close_due) {
        broke_framing(r, way, fault);
    }
    return way->pipe;
}

/* The client's bytes are followed even behind the relay's Close, to find the one that answers it.
 */
static bool
is_followed(const h2ws_relay *r, const hw_ws_way *way)
{
    return !way->scanner.fault && !(way == UP(r) ? way->sender_done : way->closed);
}

/* Takes one piece, or all that is left. `piece` is what of it passes, and may be empty. */
static size_t
take_piece(h2ws_relay *r, hw_ws_way *way, const uint8_t *data, size_t size, h2ws_slice *piece)
{
    hw_ws_scanner *scanner = &way->scanner;
    hw_ws_piece found;

    *piece = (h2ws_slice){data, 0};
    if (way->pipe || (way->said_close && follows_close(r, way))) {
        piece->size = is_open(r, way) ? size : 0;
        return size;
    }
    if (!is_followed(r, way)) {
        return size;
    }
    if (!scanner->held_size) {
        way->holds = is_judged(r, way);
        scanner->lenient = !r->rules.strict && !r->endpoint;
    }

    size_t taken = hw_ws_scan(scanner, data, size, &found);
    if (scanner->fault && (way->holds || way->closed)) {
        broke_framing(r, way, scanner->fault);
    } else if (scanner->fault) {
        become_pipe(r, way, scanner->fault);
        piece->size = is_open(r, way) ? size : 0;
    } else if (follow(r, way, &found)) {
        /* The scanner has put together a piece that was held back from an earlier input. */
        bool rejoined = way->holds && found.size > taken;
        *piece = rejoined ? (h2ws_slice){found.data, found.size} : (h2ws_slice){data, taken};
    }
    return taken;
}

/* Gathers pieces while they lie side by side in the input. */
static size_t
scan(h2ws_relay *r, hw_ws_way *way, const uint8_t *data, size_t size, h2ws_slice *out)
{
    size_t used = 0;
    h2ws_slice piece;

    if (r->verdict >= H2WS_RELAY_OVER) {
        return size;
    }
    while (used < size && !own_frame_is_next(r, way)) {
        const uint8_t *at = data + used;

        used += take_piece(r, way, at, size - used, &piece);
        if (piece.data != at) {
            HW_ASSERT(!out->size);
            *out = piece;
            break;
        }
        HW_ASSERT(!piece.size || at == data + out->size);
        out->size += piece.size;
    }
    return used;
}

size_t
h2ws_relay_pass(h2ws_relay *r, h2ws_way which, const void *data, size_t size, h2ws_slice *out)
{
    hw_ws_way *way = &r->ways[which];
    size_t used = 0;

    *out = (h2ws_slice){data, 0};
    if (size && way == UP(r) && r->rules.ping) {
        hw_keepalive_heard(&r->keepalive, hw_now(r->log->env));
    } else if (size && way == DOWN(r) && !way->closed) {
        progress(r);
    }
    if (!own_frame_is_next(r, way)) {
        used = scan(r, way, data, size, out);
    }
    if (!out->size && own_frame_is_next(r, way)) {
        *out = make_own_frame(r, way);
    }
    r->given += way == DOWN(r) ? out->size : 0;
    review(r);
    return used;
}

void
h2ws_relay_delivered(h2ws_relay *r, h2ws_way way, size_t size)
{
    if (way == H2WS_TO_CLIENT) {
        if (hw_keepalive_is_ahead(&r->keepalive, r->delivered)) {
            hw_keepalive_extend(&r->keepalive, r->log->env);
        }
        r->delivered = hw_min(r->delivered + size, r->given);
        progress(r);
    } else if (!DOWN(r)->closed && r->verdict < H2WS_RELAY_ENDED) {
        /* A backend that still reads has not come to the client's Close. */
        progress(r);
    }
}

/* ---- Endings ---- */

/* A browser leaves a page with a bare reset. The backend hears what it would on HTTP/1.1. */
static void
say_goodbye_for_client(h2ws_relay *r)
{
    hw_ws_way *way = UP(r);

    if (!r->endpoint && !r->piped && !way->closed && !way->inside && !way->scanner.held_size) {
        note_close(r, HW_BY_CLIENT, HW_WS_GOING_AWAY);
        owe_close(way, HW_WS_GOING_AWAY);
    }
}

static void
start_drain(h2ws_relay *r)
{
    uint32_t chance;

    if (r->rules.drain && !r->drain_at) {
        hw_random(r->log->env, &chance, sizeof chance);
        r->drain_at = hw_now(r->log->env) + 1 + chance % r->rules.drain;
    }
}

void
h2ws_relay_tell(h2ws_relay *r, h2ws_relay_news news)
{
    if (r->verdict >= H2WS_RELAY_OVER) {
        return;
    }
    switch (news) {
    case H2WS_CLIENT_READS:
        hw_keepalive_extend(&r->keepalive, r->log->env);
        break;
    case H2WS_CLIENT_ENDED:
        UP(r)->sender_done = r->client_ended = true;
        begin_closing(r);
        break;
    case H2WS_CLIENT_DEAF:
        r->client_deaf = true;
        break;
    case H2WS_CLIENT_LEFT:
        say_goodbye_for_client(r);
        decide(r, H2WS_RELAY_OVER);
        break;
    case H2WS_CLIENT_LOST:
        decide(r, H2WS_RELAY_OVER);
        break;
    case H2WS_BACKEND_ENDED:
        DOWN(r)->sender_done = true;
        if (r->verdict == H2WS_RELAY_OPEN) {
            begin_closing(r);
        }
        break;
    case H2WS_END_SENT:
        if (r->verdict == H2WS_RELAY_ENDING) {
            decide(r, H2WS_RELAY_ENDED);
            progress(r);
        }
        break;
    case H2WS_DRAINING:
        start_drain(r);
        break;
    }
    review(r);
}

/* ---- Time ---- */

static uint64_t
drain_deadline(const h2ws_relay *r)
{
    bool moot = r->verdict >= H2WS_RELAY_ENDING || DOWN(r)->closed || DOWN(r)->close_due;
    return r->drain_at && !moot ? r->drain_at : H2WS_NEVER;
}

static uint64_t
ping_deadline(const h2ws_relay *r)
{
    return r->rules.ping && r->verdict == H2WS_RELAY_OPEN && !r->piped
               ? r->keepalive.since + r->rules.ping
               : H2WS_NEVER;
}

/* While output or the end is queued, the transport's timer runs, so a slow reader loses nothing. */
static uint64_t
close_deadline(const h2ws_relay *r)
{
    bool queued = r->delivered < r->given || r->verdict == H2WS_RELAY_ENDING;

    if (r->verdict == H2WS_RELAY_OPEN || r->verdict >= H2WS_RELAY_OVER) {
        return H2WS_NEVER;
    }
    if (queued && !r->client_deaf) {
        return H2WS_NEVER;
    }
    bool backends_turn = UP(r)->said_close && r->verdict == H2WS_RELAY_CLOSING && !r->client_deaf;
    return r->active_at + (backends_turn ? BACKEND_PATIENCE : PATIENCE);
}

uint64_t
h2ws_relay_deadline(const h2ws_relay *r)
{
    return hw_min(drain_deadline(r), hw_min(ping_deadline(r), close_deadline(r)));
}

void
h2ws_relay_expire(h2ws_relay *r, bool held_back)
{
    uint64_t now = hw_now(r->log->env);

    if (drain_deadline(r) <= now) {
        close_both_ways(r, HW_WS_GOING_AWAY);
    } else if (close_deadline(r) <= now) {
        decide(r, r->verdict == H2WS_RELAY_CLOSING && !r->client_deaf ? H2WS_RELAY_ENDING
                                                                      : H2WS_RELAY_OVER);
    } else if (ping_deadline(r) <= now) {
        /* The client is not to blame either if the backend has stopped inside a frame. */
        bool unsendable = r->keepalive.stage == HW_PING_DUE && r->delivered == r->given;

        if (!hw_keepalive_expire(&r->keepalive, now, held_back || unsendable)) {
            hw_log_limit(r->log, HW_LIMIT_PING_TIMEOUT, r->id,
                         "did not answer a WebSocket Ping within %u ms", r->rules.ping);
            decide(r, H2WS_RELAY_TIMED_OUT);
        }
    }
    review(r);
}

uint64_t
h2ws_relay_info(const h2ws_relay *r, h2ws_info info)
{
    return info == H2WS_INFO_CLOSE_CODE     ? r->close_code
           : info == H2WS_INFO_MESSAGES_IN  ? UP(r)->messages
           : info == H2WS_INFO_MESSAGES_OUT ? DOWN(r)->messages
                                            : 0;
}

/* ---- The message API as the backend ---- */

void
hw_relay_set_endpoint(h2ws_relay *r)
{
    r->endpoint = true;
}

void
hw_relay_endpoint_sent(h2ws_relay *r, unsigned opcode, bool final, size_t size, unsigned close_code)
{
    HW_ASSERT(r->endpoint && !DOWN(r)->closed && !DOWN(r)->inside &&
              (!size || is_open(r, DOWN(r))));
    r->given += size;
    DOWN(r)->messages += final && opcode < H2WS_CLOSE;
    if (opcode == H2WS_CLOSE) {
        DOWN(r)->closed = true;
        note_close(r, HW_BY_BACKEND, close_code);
    }
    review(r);
}

void
hw_relay_endpoint_failed(h2ws_relay *r, unsigned code)
{
    UP(r)->closed = true;
    close_both_ways(r, code);
}
