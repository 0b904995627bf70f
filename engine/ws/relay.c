/* A relay's life: how each side ends, what is timed, and the verdict that follows from them. */
#include "ws/relay.h"

#include "status/limits.h"

enum {
    PATIENCE = 5000,          /* how long a closing WebSocket waits for the other side */
    BACKEND_PATIENCE = 30000, /* for the answer to a Close: longer than browsers wait */
    LAST_WORDS = 1000         /* for what crosses the end, where a drain sends no Close */
};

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
    HW_UP(r)->scanner = (hw_ws_scanner){.masked = client_masks, .extensions = extensions};
    HW_DOWN(r)->scanner = (hw_ws_scanner){.masked = !client_masks, .extensions = extensions};
    hw_keepalive_heard(&r->keepalive, hw_now(log->env));
    hw_rate_start(&r->rate, &r->rules, r->keepalive.since);
}

void
hw_relay_set_rules(h2ws_relay *r, const h2ws_rules *rules)
{
    r->rules = *rules;
    hw_rate_complete(&r->rules);
}

h2ws_relay *
h2ws_relay_new(const h2ws_rules *rules, bool extensions, const h2ws_system *system, void *user)
{
    hw_env env = hw_env_of(system, user);
    standalone *s = hw_allocate(&env, sizeof *s);
    if (!s) {
        return NULL;
    }

    *s = (standalone){.env = env, .log = {.env = &s->env, .peer = "client "}};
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

/* Nothing else assigns `verdict`. */
static void
decide(h2ws_relay *r, h2ws_verdict verdict)
{
    bool was_open = r->verdict == H2WS_RELAY_OPEN;

    if (verdict == r->verdict || r->verdict >= H2WS_RELAY_OVER) {
        return;
    }
    HW_ASSERT(verdict > r->verdict || (r->verdict == H2WS_RELAY_CLOSING && r->piped));
    HW_ASSERT(verdict != H2WS_RELAY_ENDED || r->verdict == H2WS_RELAY_ENDING);
    HW_ASSERT(verdict != H2WS_RELAY_TIMED_OUT || was_open);
    r->verdict = verdict;
    if (was_open) {
        hw_relay_progress(r);
    }
    if (r->listed) {
        hw_relay_show_state(r);
    }
}

void
hw_relay_progress(h2ws_relay *r)
{
    if (r->verdict != H2WS_RELAY_OPEN) {
        r->active_at = hw_now(r->log->env);
        r->let_go = false;
    }
}

bool
hw_relay_client_is_done(const h2ws_relay *r)
{
    return HW_UP(r)->said_close || HW_UP(r)->ended || HW_UP(r)->scanner.fault;
}

static bool
is_closing(const h2ws_relay *r)
{
    return r->cut || HW_UP(r)->ended || HW_DOWN(r)->ended || (r->closer && !r->piped);
}

/* Whether the client has been given all that it is going to get. */
static bool
output_is_over(const h2ws_relay *r)
{
    const hw_ws_way *way = HW_DOWN(r);

    if (r->piped) {
        return way->ended;
    }
    return way->stage == HW_WAY_CLOSED ||
           (way->ended && !(way->close_due && way->stage == HW_WAY_BETWEEN));
}

/* After a Close, the end waits for the client's: Chromium reports 1006 otherwise. */
static bool
may_end(const h2ws_relay *r)
{
    bool awaits_answer =
        (HW_DOWN(r)->stage == HW_WAY_CLOSED || HW_DOWN(r)->said_close) && !r->drain.abrupt;

    return (r->piped && r->cut) ||
           (output_is_over(r) && (!awaits_answer || hw_relay_client_is_done(r)));
}

void
hw_relay_review(h2ws_relay *r)
{
    if (r->verdict < H2WS_RELAY_ENDING) {
        decide(r, !is_closing(r) ? H2WS_RELAY_OPEN
                  : may_end(r)   ? H2WS_RELAY_ENDING
                                 : H2WS_RELAY_CLOSING);
    } else if (r->verdict == H2WS_RELAY_ENDED && HW_UP(r)->ended) {
        decide(r, H2WS_RELAY_OVER);
    }
    if (r->drain.listening) {
        hw_drain_review(r);
    }
}

bool
h2ws_relay_backend_ends(const h2ws_relay *r)
{
    return r->verdict >= H2WS_RELAY_ENDING && !r->drain.listening;
}

h2ws_verdict
h2ws_relay_verdict(const h2ws_relay *r)
{
    return r->verdict;
}

bool
hw_relay_is_complete(const h2ws_relay *r)
{
    return HW_UP(r)->said_close && HW_DOWN(r)->got_close && r->delivered == r->given;
}

/* ---- Close frames ---- */

static void
note_closer(h2ws_relay *r, hw_ws_party closer, unsigned code)
{
    /* A Close in a pipe has ended nothing, so the relay's own reason replaces it. */
    if (!r->closer || (closer == HW_BY_RELAY && r->piped && !r->cut)) {
        r->closer = closer;
        r->close_code = (uint16_t)code;
    }
}

void
hw_relay_owe_close(hw_ws_way *way, unsigned code)
{
    if (!way->close_due) {
        way->close_due = (uint16_t)code;
    }
}

void
hw_relay_seal(h2ws_relay *r, h2ws_way way)
{
    r->ways[way].stage = HW_WAY_CLOSED;
}

void
hw_relay_cut(h2ws_relay *r, hw_reason reason, unsigned code)
{
    note_closer(r, HW_BY_RELAY, code);
    if (!r->cut) {
        r->cut = true;
        r->reason = (uint8_t)reason;
    }
    hw_relay_progress(r);
    hw_relay_owe_close(HW_DOWN(r), code);
}

void
hw_relay_refuse(h2ws_relay *r, hw_ws_way *way, unsigned code)
{
    hw_relay_cut(r,
                 code == HW_WS_TOO_BIG  ? HW_REASON_TOO_BIG
                 : code == HW_WS_POLICY ? HW_REASON_TOO_FAST
                                        : HW_REASON_ERROR,
                 code);
    r->drain.listening = false;
    /* An endpoint learns of it from the client's answer, or from the stream's end. */
    if (!r->endpoint) {
        hw_relay_owe_close(HW_UP(r), code);
    }
    if (!hw_relay_has_frame(r, (h2ws_way)(way - r->ways))) {
        way->stage = HW_WAY_CLOSED;
    }
}

void
hw_relay_saw_close(h2ws_relay *r, hw_ws_way *way, unsigned code)
{
    way->said_close = true;
    way->stage = HW_WAY_CLOSED;
    note_closer(r, way == HW_UP(r) ? HW_BY_CLIENT : HW_BY_BACKEND, code);
    hw_relay_review(r);
}

/* ---- News from the transport ---- */

void
h2ws_relay_delivered(h2ws_relay *r, h2ws_way way, size_t size)
{
    if (way == H2WS_TO_CLIENT) {
        if (hw_keepalive_is_ahead(&r->keepalive, r->delivered)) {
            hw_keepalive_extend(&r->keepalive, r->log->env);
        }
        r->delivered = hw_min(r->delivered + size, r->given);
        hw_relay_progress(r);
        return;
    }
    hw_rate_delivered(&r->rate, size);
    /* A backend that still reads has not come to the client's Close. */
    if (HW_DOWN(r)->stage != HW_WAY_CLOSED && r->verdict < H2WS_RELAY_ENDED) {
        hw_relay_progress(r);
    }
}

void
h2ws_relay_hold(h2ws_relay *r, bool held_back)
{
    if (held_back != r->held_back && r->rules.rate && r->rules.rate_closes) {
        hw_rate_fill(&r->rate, &r->rules, hw_now(r->log->env), r->held_back);
    }
    /* What the client had to keep takes a while to come. */
    if (r->held_back && !held_back) {
        hw_keepalive_extend(&r->keepalive, r->log->env);
        r->let_go = true;
    }
    r->held_back = held_back;
}

/* A browser leaves a page with a bare reset. The backend hears what it would on HTTP/1.1. */
static void
say_goodbye_for_client(h2ws_relay *r)
{
    hw_ws_way *way = HW_UP(r);

    if (!r->endpoint && !r->piped && way->stage == HW_WAY_BETWEEN && !way->scanner.held_size) {
        if (!r->end_sent) {
            note_closer(r, HW_BY_CLIENT, HW_WS_GOING_AWAY);
        }
        hw_relay_owe_close(way, HW_WS_GOING_AWAY);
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
        HW_UP(r)->ended = true;
        r->client_ended_first |= !HW_DOWN(r)->ended;
        hw_relay_progress(r);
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
        HW_DOWN(r)->ended = true;
        break;
    case H2WS_END_SENT:
        if (r->verdict == H2WS_RELAY_ENDING) {
            r->end_sent = true;
            decide(r, H2WS_RELAY_ENDED);
            hw_relay_progress(r);
        }
        break;
    case H2WS_DRAINING:
        hw_drain_start(r);
        break;
    }
    hw_relay_review(r);
}

/* ---- Time ---- */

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
    if (r->drain.listening && r->verdict != H2WS_RELAY_CLOSING) {
        return r->active_at + LAST_WORDS;
    }
    bool backends_turn =
        HW_UP(r)->said_close && r->verdict == H2WS_RELAY_CLOSING && !r->client_deaf;
    return r->active_at + (backends_turn ? BACKEND_PATIENCE : PATIENCE);
}

uint64_t
h2ws_relay_deadline(const h2ws_relay *r)
{
    return hw_min(hw_min(hw_drain_deadline(r), hw_rate_deadline(&r->rate)),
                  hw_min(ping_deadline(r), close_deadline(r)));
}

static void
expire_close(h2ws_relay *r, uint64_t now)
{
    bool closing = r->verdict == H2WS_RELAY_CLOSING;
    bool untold = closing && HW_DOWN(r)->stage != HW_WAY_CLOSED;
    bool slowed = hw_rate_is_waiting(&r->rate) || (r->let_go && r->rate.exceeded);
    bool goes_on = closing && slowed && !r->cut && !HW_DOWN(r)->ended;

    /* A client that has not been told of a drain is listened to after the end. */
    if (r->drain.listening && !untold) {
        goes_on = hw_drain_prolong(r, now) || !closing;
    }
    if (goes_on) {
        hw_relay_progress(r);
    } else {
        decide(r, closing && !r->client_deaf ? H2WS_RELAY_ENDING : H2WS_RELAY_OVER);
    }
}

static void
expire_ping(h2ws_relay *r, uint64_t now)
{
    /* The client is not to blame either if the backend has stopped inside a frame. */
    bool unsendable = r->keepalive.stage == HW_PING_DUE && r->delivered == r->given;

    if (!hw_keepalive_expire(&r->keepalive, now, r->held_back || unsendable)) {
        hw_log_socket_limit(r->log, HW_LIMIT_PING_TIMEOUT, r->id,
                            "did not answer a WebSocket Ping within %u ms", r->rules.ping);
        decide(r, H2WS_RELAY_TIMED_OUT);
    }
}

void
h2ws_relay_expire(h2ws_relay *r)
{
    uint64_t now = hw_now(r->log->env);

    hw_rate_expire(&r->rate, now);
    if (hw_drain_deadline(r) <= now) {
        hw_drain_expire(r);
    } else if (close_deadline(r) <= now) {
        expire_close(r, now);
    } else if (ping_deadline(r) <= now) {
        expire_ping(r, now);
    }
    hw_relay_review(r);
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
    HW_ASSERT(r->endpoint && HW_DOWN(r)->stage == HW_WAY_BETWEEN);
    HW_ASSERT(!size || (r->verdict < H2WS_RELAY_ENDING && !r->client_deaf));
    r->given += size;
    HW_DOWN(r)->messages += final && opcode < H2WS_CLOSE;
    if (r->listed) {
        hw_relay_count(r, H2WS_TO_CLIENT, final && opcode < H2WS_CLOSE, size);
    }
    if (opcode == H2WS_CLOSE) {
        HW_DOWN(r)->got_close = size != 0;
        hw_relay_saw_close(r, HW_DOWN(r), close_code);
    }
}
