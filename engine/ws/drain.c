/*
 * A drain ends a socket in two steps. The client is told first, while all that it sends still
 * passes. The backend is told when the client has no more to say, by the client's Close if it can.
 */
#include "ws/relay.h"

enum { LONGEST_LISTENING = 25000 }; /* after the first wait has run out */

void
hw_drain_within(h2ws_relay *r, uint32_t time, uint16_t code)
{
    uint32_t chance;

    hw_random(r->log->env, &chance, sizeof chance);
    uint64_t at = hw_now(r->log->env) + 1 + (time ? chance % time : 0);
    if (!r->drain.at || at < r->drain.at) {
        r->drain.at = at;
        r->drain.code = code;
    }
    if (r->listed) {
        hw_relay_show_state(r);
    }
}

void
hw_drain_start(h2ws_relay *r)
{
    if (r->rules.drain && !r->drain.restarting) {
        r->drain.restarting = true;
        hw_drain_within(r, r->rules.drain, 0);
    }
}

uint64_t
hw_drain_deadline(const h2ws_relay *r)
{
    bool moot = r->verdict >= H2WS_RELAY_ENDING || r->cut || (HW_DOWN(r)->said_close && !r->piped);
    return r->drain.at && !moot ? r->drain.at : H2WS_NEVER;
}

void
hw_drain_expire(h2ws_relay *r)
{
    unsigned code = r->drain.code         ? r->drain.code
                    : r->rules.drain_code ? r->rules.drain_code
                                          : HW_WS_RESTART;

    r->drain.abrupt = r->piped || code == H2WS_ABRUPT;
    r->drain.listening = !r->endpoint;
    r->drain.heard = false;
    hw_relay_cut(r, HW_REASON_DRAIN, r->drain.abrupt ? H2WS_ABRUPT : code);
}

static void
stop_listening(h2ws_relay *r)
{
    r->drain.listening = false;
    hw_relay_owe_close(HW_UP(r), HW_WS_GOING_AWAY);
}

void
hw_drain_review(h2ws_relay *r)
{
    bool done = r->piped ? HW_UP(r)->ended : hw_relay_client_is_done(r);

    if (r->drain.listening && (done || r->verdict >= H2WS_RELAY_OVER)) {
        stop_listening(r);
    }
}

bool
hw_drain_prolong(h2ws_relay *r, uint64_t now)
{
    const hw_ws_way *way = HW_UP(r);
    bool in_message = way->stage == HW_WAY_INSIDE || (way->scanner.fragmented && !r->piped);
    bool hindered = r->held_back || r->let_go || hw_rate_is_waiting(&r->rate);
    bool under_way = in_message && r->drain.heard;

    r->drain.heard = false;
    if (!r->drain.ends_at) {
        r->drain.ends_at = now + LONGEST_LISTENING;
    }
    if (!(hindered || under_way) || HW_DOWN(r)->ended || now >= r->drain.ends_at) {
        stop_listening(r);
    }
    return r->drain.listening;
}
