/*
 * Keeps one socket from holding up the others on its connection, and finds a backend that is gone.
 *
 * Some servers return the connection's credit only as an application reads, so the bytes of one
 * that stalls can use it all up. Others stop reading the whole connection.
 */
#include "pool/pool.h"

enum {
    QUIET = 15000,     /* before a PING, while nothing is sent */
    UNANSWERED = 2000, /* before a PING otherwise; and before it takes no new channel */
    JAMMED = 7000,     /* after a PING, if a channel has been pushing */
    GONE = 30000,      /* after a PING otherwise: a backend may just pause */
    STARVED = 4000,    /* without credit, before the channel that has most of it ends */
    NEXT_STRIKE = 1500,
    STRIKES = 3
};

/* ---- Shares of the window ---- */

static int64_t
spare_credit(const hw_trunk *trunk)
{
    return (int64_t)trunk->conn->flow.send_window - (int64_t)trunk->conn->buffered -
           trunk->health.widest / 2;
}

static int64_t
unreturned(const h2ws_stream *s)
{
    return (int64_t)s->conn->settings.peer_window - s->flow.send_window;
}

/*
 * Servers return credit once half a window is used, the stream's or the connection's. So a channel
 * may always have half of its own in flight, and more only while half of the connection's is left.
 */
size_t
hw_health_share(const h2ws_channel *channel)
{
    const h2ws_stream *s = channel->stream;
    int64_t held = (s->id ? unreturned(s) : 0) + (int64_t)hw_unsent(s);
    int64_t own = s->conn->settings.peer_window / 2 + 1 - held;
    int64_t spare = spare_credit(channel->trunk), share = own > spare ? own : spare;

    return channel->trunk->channels == 1 ? SIZE_MAX : share > 0 ? (size_t)share : 0;
}

bool
hw_health_allows_more(const hw_trunk *trunk)
{
    return !trunk->health.silent && spare_credit(trunk) >= 0;
}

static void
release_throttled(hw_trunk *trunk)
{
    for (hw_link *link = trunk->throttled.next; link != &trunk->throttled;) {
        h2ws_channel *channel = HW_OWNER(link, h2ws_channel, link);

        link = link->next;
        if (hw_health_share(channel)) {
            hw_unlink(&channel->link);
            channel->pool->calls->notify(channel->user);
        }
    }
}

/* ---- Watching ---- */

static void
ping_by(hw_trunk *trunk, uint64_t when)
{
    hw_health *h = &trunk->health;

    if (!h->pinged_at && (!h->ping_at || when < h->ping_at)) {
        h->ping_at = when;
        hw_arm(&trunk->conn->timer, when);
    }
}

void
hw_health_sent(hw_trunk *trunk)
{
    ping_by(trunk, hw_now(&trunk->conn->env) + UNANSWERED);
}

static void
hear(hw_trunk *trunk)
{
    hw_health *h = &trunk->health;

    h->input = trunk->conn->reader.input;
    h->answered |= h->starved_at != 0;
    h->ping_at = h->pinged_at = 0;
    h->silent = false;
    h->widest =
        h->widest > trunk->conn->flow.send_window ? h->widest : trunk->conn->flow.send_window;
    ping_by(trunk, hw_now(&trunk->conn->env) + (h->starved_at ? UNANSWERED : QUIET));
}

void
hw_health_review(hw_trunk *trunk)
{
    const h2ws_conn *c = trunk->conn;
    hw_health *h = &trunk->health;

    if (c->flow.send_window > 0 || !c->buffered) {
        h->starved_at = 0;
        h->strikes = 0;
    }
    if (h->input != c->reader.input) {
        hear(trunk);
    }
    if (c->flow.send_window <= 0 && c->buffered && !h->starved_at) {
        h->starved_at = hw_now(&c->env);
        h->answered = false;
        hw_arm(&trunk->conn->timer, h->starved_at + STARVED);
        hw_health_sent(trunk);
    }
    release_throttled(trunk);
}

/* ---- Acting ---- */

static bool
is_pushing(const h2ws_stream *s)
{
    return HW_CHANNEL_OF(s)->blocked || hw_unsent(s);
}

/* The stream whose bytes most likely lie unread, apart from `spared`. */
static h2ws_stream *
find_holder(const hw_trunk *trunk, const h2ws_stream *spared)
{
    h2ws_stream *s, *worst = NULL;
    int64_t most = 0;

    HW_EACH_STREAM (trunk->conn, s) {
        /* One that rests may only seem to hold credit, up to the half that is never returned. */
        int64_t held = !s->id ? 0 : is_pushing(s) ? unreturned(s) : unreturned(s) / 2;

        if (held > most && s != spared) {
            most = held;
            worst = s;
        }
    }
    return worst;
}

/* A stream that lacks only the connection's credit, and has not used that up itself. */
static h2ws_stream *
find_victim(const hw_trunk *trunk)
{
    h2ws_stream *s, *holder = find_holder(trunk, NULL), *victim = NULL;

    HW_EACH_STREAM (trunk->conn, s) {
        if (!hw_unsent(s) || s->flow.send_window <= 0) {
            continue;
        }
        if (s != holder) {
            return s;
        }
        /* Streams that have closed may hold the rest. */
        victim = trunk->health.strikes || unreturned(s) <= trunk->health.widest / 2 ? s : NULL;
    }
    return victim;
}

/* Its sockets can only come back on others. So would the one that is at fault. */
static void
give_up_jammed(hw_trunk *trunk)
{
    hw_count(&trunk->route->pool->env, HW_BACKEND_STALLS, 1);
    hw_route_stop_sharing(trunk, "lets one WebSocket hold up a whole connection");
    hw_conn_give_up(trunk->conn);
}

static void
expire_starvation(hw_trunk *trunk, uint64_t now)
{
    hw_health *h = &trunk->health;
    h2ws_stream *victim = h->answered && !h->silent ? find_victim(trunk) : NULL;
    h2ws_stream *culprit = victim ? find_holder(trunk, victim) : NULL;

    if (victim && (!culprit || h->strikes == STRIKES)) {
        give_up_jammed(trunk);
        return;
    }
    if (culprit) {
        hw_count(&trunk->route->pool->env, HW_BACKEND_STALLS, 1);
        hw_log_error(&trunk->conn->log, culprit->id,
                     "ending a WebSocket that the backend does not read, as it holds up others");
        hw_trunk_reset(trunk, culprit, H2WS_CANCEL);
        h->strikes++;
    }
    h->starved_at = now + NEXT_STRIKE - STARVED;
    hw_arm(&trunk->conn->timer, now + NEXT_STRIKE);
}

static bool
has_pusher(const hw_trunk *trunk)
{
    const h2ws_stream *s;

    HW_EACH_STREAM (trunk->conn, s) {
        if (HW_CHANNEL_OF(s)->blocked) {
            return true;
        }
    }
    return false;
}

static void
expire_ping(hw_trunk *trunk, uint64_t now)
{
    hw_health *h = &trunk->health;
    h2ws_conn *c = trunk->conn;

    h->silent = hw_due(&c->timer, h->pinged_at + UNANSWERED, now);
    if (hw_due(&c->timer, h->pinged_at + JAMMED, now) && trunk->channels > 1 && has_pusher(trunk)) {
        give_up_jammed(trunk);
    } else if (hw_due(&c->timer, h->pinged_at + GONE, now)) {
        hw_log_error(&c->log, 0, "backend did not answer a PING within %u s", GONE / 1000);
        hw_conn_give_up(c);
    }
}

void
hw_health_expire(hw_trunk *trunk, uint64_t now)
{
    hw_health *h = &trunk->health;
    h2ws_conn *c = trunk->conn;

    /* The timer may have come in the same turn as some input. */
    hw_health_review(trunk);
    if (h->ping_at && hw_due(&c->timer, h->ping_at, now)) {
        h->ping_at = 0;
        if (trunk->channels) {
            h->pinged_at = now;
            hw_control_queue(&c->env, &c->control, (hw_frame){8, 0, HW_PING, 0}, "h2ws ask");
        }
    }
    if (h->pinged_at) {
        expire_ping(trunk, now);
    }
    if (h->starved_at && !c->ending.dead && hw_due(&c->timer, h->starved_at + STARVED, now)) {
        expire_starvation(trunk, now);
    }
}
