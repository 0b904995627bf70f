#include "ws/keepalive.h"

#include "h2/log.h"
#include "h2/stream.h"
#include "ws/relay.h"

void
hw_ws_timers_start(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;
    uint32_t ping = hw_option(s, H2WS_OPT_PING), drain = hw_option(s, H2WS_OPT_DRAIN), chance;

    if (ping) {
        hw_arm(c, s->ws->heard_at + ping);
    }
    if (drain && c->draining && !s->ws->drain_at) {
        c->env.system->random(c->env.user, &chance, sizeof chance);
        s->ws->drain_at = hw_now(c) + 1 + chance % drain;
        hw_arm(c, s->ws->drain_at);
    }
}

/* A peer that still works through what came before the Ping has not failed to answer it. */
void
hw_ws_timers_credited(h2ws_stream *s)
{
    if (s->ws->pinged) {
        s->ws->pinged_at = hw_now(s->conn);
    }
}

void
hw_ws_timers_sent(h2ws_stream *s, size_t size)
{
    if (s->ws->ping_due || s->bytes_out - size < s->ws->ping_offset) {
        hw_ws_timers_credited(s);
    }
    hw_tunnel_active(s);
}

/* The Pong goes on to the backend, where RFC 6455 5.5.3 allows it: that feeds the proxy's timer. */
static void
keep_alive(h2ws_stream *s, uint64_t now)
{
    hw_ws *ws = s->ws;
    uint32_t interval = hw_option(s, H2WS_OPT_PING);

    if (!interval ||
        !hw_due(s->conn, (ws->pinged ? ws->pinged_at : ws->heard_at) + interval, now)) {
        return;
    }

    /* The peer is not to blame if the backend stops inside a frame, or leaves no room to answer. */
    bool excused = (ws->ping_due && !hw_unsent(s)) || s->receive_window < HW_WS_CONTROL;
    if (ws->pinged && !excused) {
        hw_log_limit(s->conn, HW_LIMIT_PING_TIMEOUT, s->id,
                     "did not answer a WebSocket Ping within %u ms", interval);
        hw_stream_reset(s, H2WS_CAUSE_TIMEOUT, H2WS_CANCEL);
        return;
    }
    if (!ws->pinged) {
        hw_tunnel_ping(s);
    }
    ws->pinged = true;
    ws->pinged_at = now;
    hw_arm(s->conn, now + interval);
}

void
hw_ws_timers_expire(h2ws_stream *s, uint64_t now)
{
    hw_ws *ws = s->ws;

    if (ws->drain_at && !s->ended && !ws->out.closed && !ws->out.close_due &&
        hw_due(s->conn, ws->drain_at, now)) {
        hw_tunnel_close(s, HW_WS_GOING_AWAY);
    }
    if (!hw_tunnel_closing(s)) {
        keep_alive(s, now);
        return;
    }

    /* While output is queued the send timeout runs instead, so a slow reader loses nothing. */
    if ((hw_unsent(s) && !s->conn->write_closed) ||
        !hw_due(s->conn, ws->active_at + HW_WS_PATIENCE, now)) {
        return;
    }
    if (s->state == HW_HALF_CLOSED_LOCAL || s->conn->write_closed) {
        hw_stream_reset(s, H2WS_CAUSE_COMPLETE, H2WS_NO_ERROR);
    } else {
        hw_tunnel_finish(s);
    }
}
