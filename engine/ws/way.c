/* The bytes of one direction of a relay: which of them pass, and the frames that it adds. */
#include "status/limits.h"
#include "ws/relay.h"

enum { ENDPOINT_MESSAGE = 16 << 20 }; /* the size limit where none is set: messages are joined */

/* ---- What a way is held to ---- */

static bool
is_strict(const h2ws_relay *r)
{
    return r->rules.strict || r->endpoint;
}

/* A limit needs frames to count, so its sender must not be able to turn the way into a pipe. */
static bool
is_limited(const h2ws_relay *r, const hw_ws_way *way)
{
    return way == HW_UP(r) && (r->rules.max_message || r->rules.rate) && !r->endpoint;
}

/* On a guarded way a header waits until it is whole, so that a Close can take its place. */
static bool
is_guarded(const h2ws_relay *r, const hw_ws_way *way)
{
    return is_strict(r) || is_limited(r, way);
}

static bool
is_cut(const h2ws_relay *r, const hw_ws_way *way)
{
    return r->cut && !(way == HW_UP(r) && r->drain.listening);
}

/* Whether a way is closed for good. In strict mode, RFC 6455 1.4 discards what follows a Close. */
static bool
is_sealed(const h2ws_relay *r, const hw_ws_way *way)
{
    bool over = is_cut(r, way) || (r->verdict >= H2WS_RELAY_ENDING && !r->piped);

    return way->stage == HW_WAY_CLOSED && (over || (is_strict(r) && !is_limited(r, way)));
}

/* Whether bytes that go this way can still reach anyone. */
static bool
is_heard(const h2ws_relay *r, const hw_ws_way *way)
{
    return way == HW_UP(r) || (r->verdict < H2WS_RELAY_ENDING && !r->client_deaf);
}

bool
hw_relay_drops_output(const h2ws_relay *r)
{
    return r->verdict >= H2WS_RELAY_ENDING || is_sealed(r, HW_DOWN(r));
}

/* ---- The relay's own frames ---- */

static bool
own_frame_is_next(const h2ws_relay *r, const hw_ws_way *way)
{
    return hw_relay_has_frame(r, way == HW_UP(r) ? H2WS_TO_BACKEND : H2WS_TO_CLIENT);
}

static h2ws_slice
make_own_frame(h2ws_relay *r, hw_ws_way *way)
{
    uint8_t code[2] = {(uint8_t)(way->close_due >> 8), (uint8_t)way->close_due};
    const hw_env *masker = way->scanner.masked ? r->log->env : NULL;
    bool heard = is_heard(r, way);
    size_t size;

    if (way->close_due) {
        heard &= way->close_due != H2WS_ABRUPT;
        size = hw_ws_write(way->own, H2WS_CLOSE, true, masker, code, sizeof code);
        way->close_due = 0;
        way->stage = HW_WAY_CLOSED;
        way->got_close = heard;
    } else {
        size = hw_ws_write(way->own, H2WS_PING, true, masker, HW_WS_PING_PAYLOAD,
                           sizeof HW_WS_PING_PAYLOAD - 1);
        hw_keepalive_sent(&r->keepalive, r->given + size);
        hw_rate_pinged(&r->rate);
    }
    return (h2ws_slice){way->own, heard ? size : 0};
}

/* ---- The sender's bytes ---- */

static void
check_size(h2ws_relay *r, hw_ws_way *way)
{
    uint32_t limit = r->rules.max_message || !r->endpoint ? r->rules.max_message : ENDPOINT_MESSAGE;

    if (limit && way->scanner.message > limit && way->stage != HW_WAY_CLOSED) {
        hw_log_socket_limit(r->log, HW_LIMIT_MESSAGE, r->id,
                            "sent a WebSocket message over %u bytes", limit);
        hw_relay_refuse(r, way, HW_WS_TOO_BIG);
    }
}

static void
log_rate(const h2ws_relay *r, const char *outcome)
{
    hw_log_socket_limit(r->log, HW_LIMIT_MESSAGE_RATE, r->id,
                        "sent more WebSocket messages than %u in %u ms with a burst of %u, and %s",
                        r->rules.rate, r->rules.rate_period, r->rules.burst, outcome);
}

static void
check_rate(h2ws_relay *r, hw_ws_way *way, unsigned opcode)
{
    if (way->stage != HW_WAY_CLOSED && !own_frame_is_next(r, way) &&
        !hw_rate_pay(&r->rate, &r->rules, opcode)) {
        log_rate(r, "is closed");
        hw_relay_refuse(r, way, HW_WS_POLICY);
    }
}

size_t
h2ws_relay_admit(h2ws_relay *r, const void *data, size_t size)
{
    bool exceeded = r->rate.exceeded;

    if (r->rules.rate && !r->rules.rate_closes) {
        uint64_t now = hw_now(r->log->env);

        if (r->cut || r->verdict >= H2WS_RELAY_OVER || hw_relay_client_is_done(r)) {
            hw_rate_wind_down(&r->rate, now);
        }
        size = hw_rate_admit(&r->rate, &r->rules, now, data, size);
    }
    if (r->rate.exceeded && !exceeded) {
        log_rate(r, "is slowed down");
    }
    return size;
}

/* For a part of a frame. Returns whether it passes. */
static bool
on_piece(h2ws_relay *r, hw_ws_way *way, const hw_ws_piece *piece)
{
    bool passes = false;

    if (way == HW_UP(r) && piece->kind == HW_WS_DATA_HEADER) {
        check_size(r, way);
    }
    if (way == HW_UP(r) && r->rules.rate && r->rules.rate_closes) {
        check_rate(r, way, piece->opcode);
    }
    /* A closed way is still followed, to find the Close that answers the relay's. */
    if (way->stage != HW_WAY_CLOSED && !own_frame_is_next(r, way)) {
        passes = is_heard(r, way);
        way->stage = way->scanner.left || way->scanner.held_size ? HW_WAY_INSIDE : HW_WAY_BETWEEN;
        way->messages += passes && piece->ends_message;
    }
    if (piece->opcode == H2WS_PING && way == HW_DOWN(r)) {
        hw_rate_pinged(&r->rate);
    } else if (piece->opcode == H2WS_CLOSE) {
        way->got_close |= passes;
        hw_relay_saw_close(r, way, hw_ws_close_code(piece));
    }
    return passes;
}

/* For all bytes from the first that cannot be followed. Returns whether they pass. */
static bool
on_fault(h2ws_relay *r, hw_ws_way *way, bool guarded)
{
    const char *fault = way->scanner.fault;

    /* Output that goes nowhere makes no pipe, which would reopen a way that has dropped bytes. */
    if (is_cut(r, way) || is_sealed(r, way) ||
        (way == HW_DOWN(r) && r->verdict >= H2WS_RELAY_ENDING)) {
        way->stage = HW_WAY_CLOSED;
        return false;
    }
    if (guarded) {
        if (way == HW_UP(r)) {
            hw_log_peer(r->log, r->id, "broke WebSocket framing with %s", fault);
        } else {
            hw_log_error(r->log, r->id, "backend broke WebSocket framing with %s", fault);
        }
        hw_relay_refuse(r, way, HW_WS_PROTOCOL_ERROR);
        return false;
    }
    if (!r->piped) {
        hw_log_peer(r->log, r->id, "%s %s, so its WebSocket is now a plain pipe",
                    way == HW_UP(r) ? "sent" : "was sent", fault);
    }
    r->piped = true;
    way->stage = HW_WAY_PIPE;
    return is_heard(r, way);
}

/* Takes one piece, or all that is left. `out` is what of it passes, and may be empty. */
static size_t
take_piece(h2ws_relay *r, hw_ws_way *way, const uint8_t *data, size_t size, h2ws_slice *out)
{
    hw_ws_scanner *scanner = &way->scanner;
    bool between = way->stage == HW_WAY_BETWEEN;
    bool withheld = between && scanner->held_size; /* the piece's start came in an earlier input */
    bool guarded = withheld || is_guarded(r, way);
    hw_ws_piece piece;

    scanner->lenient = !is_strict(r);
    if (way->said_close && !scanner->fault) {
        scanner->fault = "bytes after a Close";
    }
    size_t taken = hw_ws_scan(scanner, data, size, &piece);
    bool waits = piece.kind == HW_WS_NOTHING && guarded && between;
    bool passes = scanner->fault ? on_fault(r, way, guarded) : !waits && on_piece(r, way, &piece);

    *out = passes && withheld ? (h2ws_slice){piece.data, piece.size}
                              : (h2ws_slice){data, passes ? taken : 0};
    return taken;
}

/* Gathers pieces while they lie side by side in the input. */
static size_t
gather(h2ws_relay *r, hw_ws_way *way, const uint8_t *data, size_t size, h2ws_slice *out)
{
    size_t used = 0;
    h2ws_slice piece;

    while (used < size && !own_frame_is_next(r, way)) {
        if (r->verdict >= H2WS_RELAY_OVER) {
            return size;
        }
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

static void
hear_client(h2ws_relay *r)
{
    r->drain.heard = true;
    if (r->rules.ping) {
        hw_keepalive_heard(&r->keepalive, hw_now(r->log->env));
    }
    if (r->rules.rate && r->rules.rate_closes) {
        hw_rate_fill(&r->rate, &r->rules, hw_now(r->log->env), r->held_back);
    }
}

size_t
h2ws_relay_pass(h2ws_relay *r, h2ws_way which, const void *data, size_t size, h2ws_slice *out)
{
    hw_ws_way *way = &r->ways[which];
    uint64_t messages = way->messages;

    if (r->listed) {
        hw_relay_prefetch_entry(r);
    }
    if (size && which == H2WS_TO_BACKEND) {
        hear_client(r);
    } else if (size && way->stage != HW_WAY_CLOSED && r->verdict < H2WS_RELAY_ENDING) {
        hw_relay_progress(r);
    }

    *out = (h2ws_slice){data, 0};
    size_t used = gather(r, way, data, size, out);
    if (!out->size && own_frame_is_next(r, way)) {
        *out = make_own_frame(r, way);
    }
    r->given += which == H2WS_TO_CLIENT ? out->size : 0;
    if (r->listed) {
        hw_relay_count(r, which, way->messages - messages,
                       which == H2WS_TO_CLIENT ? out->size : used);
    }
    hw_relay_review(r);
    return used;
}
