/* A shared connection's life. Its engine calls this file, through hw_owner, as the host drives it.
 */
#include "pool/pool.h"

enum {
    IDLE_TIME = 60000,
    MOST_IDLE = 64,    /* in a pool: a key may have a part that clients choose */
    PROBE_TIME = 2000, /* for the SETTINGS of a backend that may know no HTTP/2 */
    STALE_AFTER = 1000,
    BRITTLE_STREAMS = 500,

    /* So that readers which stall hold little. A backend is near, and needs no more. */
    LARGEST_WINDOW = 512 << 10,
    WINDOW_GROWTH = 1 << 20,

    /* Servers take many resets for an attack. The strictest allow 200 in 30 s. */
    RESETS = 50,
    RESET_TIME = 500
};

#define TRUNK_OF(c) ((hw_trunk *)(c)->owner)

void
hw_trunk_wake(const hw_trunk *trunk)
{
    trunk->route->pool->calls->wake(trunk->conn->env.user);
}

/* ---- Room ---- */

static bool
is_in_service(const hw_trunk *trunk)
{
    return trunk->ready && !trunk->retired && hw_conn_may_open(trunk->conn);
}

static void
end_gracefully(hw_trunk *trunk)
{
    trunk->retired = true;
    if (trunk->conn->ending.stage == HW_RUNNING && !trunk->conn->ending.dead) {
        hw_goaway_final(trunk->conn);
        hw_trunk_wake(trunk);
    }
}

static void
leave_idle(hw_trunk *trunk)
{
    trunk->route->pool->idle_count -= hw_linked(&trunk->idle);
    hw_unlink(&trunk->idle);
}

static void
enter_idle(hw_trunk *trunk)
{
    h2ws_pool *pool = trunk->route->pool;

    hw_list_put(&pool->idle, &trunk->idle);
    trunk->idle_since = hw_now(&pool->env);
    if (++pool->idle_count > MOST_IDLE) {
        hw_trunk *oldest = HW_OWNER(pool->idle.next, hw_trunk, idle);

        leave_idle(oldest);
        hw_unlink(&oldest->roomy);
        end_gracefully(oldest);
    }
}

bool
hw_trunk_sort(hw_trunk *trunk)
{
    hw_route *route = trunk->route;
    uint64_t limit = hw_min(route->streams, trunk->conn->settings.peer_max_streams);
    bool takes = is_in_service(trunk) && trunk->channels < limit && hw_health_allows_more(trunk);
    bool empty = trunk->ready && !trunk->channels;

    if (empty && (!takes || (route->pool->closing && !route->waiting_count))) {
        end_gracefully(trunk);
        takes = false;
    }
    if (!empty || !takes || route->pool->closing) {
        leave_idle(trunk);
    } else if (!hw_linked(&trunk->idle)) {
        enter_idle(trunk);
    }
    if (!takes) {
        hw_unlink(&trunk->roomy);
    } else if (!hw_linked(&trunk->roomy)) {
        hw_list_put(&route->roomy, &trunk->roomy);
    }
    return takes;
}

void
hw_trunk_join(hw_trunk *trunk, h2ws_channel *channel)
{
    const hw_env *env = &channel->pool->env;

    channel->after_idle = hw_linked(&trunk->idle) && trunk->idle_since + STALE_AFTER <= hw_now(env);
    channel->trunk = trunk;
    trunk->channels++;
    trunk->retired |= ++trunk->joined >= BRITTLE_STREAMS && trunk->brittle;
    hw_count(env, HW_BACKEND_STREAMS_OPEN, 1);
    hw_count(env, HW_BACKEND_STREAMS_TOTAL, 1);
    hw_health_sent(trunk);
    hw_trunk_sort(trunk);
    hw_trunk_wake(trunk);
}

void
hw_trunk_leave(h2ws_channel *channel)
{
    hw_count(&channel->pool->env, HW_BACKEND_STREAMS_OPEN, -1);
    hw_unlink(&channel->link);
    channel->trunk->channels--;
    channel->trunk = NULL;
}

void
hw_trunk_recognise(hw_trunk *trunk, const h2ws_head *response)
{
    for (const h2ws_field *f = response->fields; f < response->fields + response->count; f++) {
        trunk->brittle |= HW_IS(f->name, "server") && HW_IS(f->value, "hypercorn-h2");
    }
}

/* One that is retired can have no more resets than it has streams. */
void
hw_trunk_reset(hw_trunk *trunk, h2ws_stream *s, h2ws_error error)
{
    uint64_t now = hw_now(&trunk->conn->env);

    hw_stream_reset(s, H2WS_CAUSE_HOST_RESET, error);
    trunk->resets_paid_at =
        (trunk->resets_paid_at > now ? trunk->resets_paid_at : now) + RESET_TIME;
    trunk->retired |= trunk->resets_paid_at > now + (uint64_t)RESETS * RESET_TIME;
}

/* ---- The first SETTINGS ---- */

/* Follows whatever decides whether it can serve, once. */
static void
settle(hw_trunk *trunk)
{
    trunk->settled = true;
    trunk->route->dials--;
}

static void
refuse(hw_trunk *trunk, const char *why)
{
    settle(trunk);
    hw_route_stop_sharing(trunk, why);
}

void
h2ws_pool_no_http2(h2ws_conn *conn)
{
    if (!TRUNK_OF(conn)->settled) {
        refuse(TRUNK_OF(conn), "does not offer HTTP/2");
    }
}

/* One that has shared before, or has chosen HTTP/2 by ALPN, is more likely down or slow. */
static bool
is_a_probe(const hw_trunk *trunk)
{
    return !trunk->route->sees_alpn && !trunk->route->backend_streams;
}

static void
fail(hw_trunk *trunk)
{
    const h2ws_conn *c = trunk->conn;

    if (trunk->ready_by && !c->control.out_of_memory && !c->ending.out_of_memory &&
        (is_a_probe(trunk) || c->reader.input)) {
        refuse(trunk, "does not answer in HTTP/2");
    } else {
        settle(trunk);
        hw_route_dismiss(trunk->route, H2WS_CHANNEL_UNREACHABLE);
    }
}

static void
greet(hw_trunk *trunk)
{
    const hw_settings *settings = &trunk->conn->settings;

    if (!settings->peer_takes_connect || !settings->peer_max_streams) {
        refuse(trunk, "offers no WebSockets over HTTP/2");
        end_gracefully(trunk);
        return;
    }
    settle(trunk);
    trunk->ready = true;
    trunk->route->backend_streams = settings->peer_max_streams;

    /* Or a backend that turns each new connection away would be dialled without end. */
    if (!is_in_service(trunk)) {
        hw_route_retry(trunk->route);
    }
}

static void
await_greeting(hw_trunk *trunk)
{
    h2ws_conn *c = trunk->conn;
    uint32_t timeout = trunk->route->timeout;

    /* It has been driven, so it is connected. */
    if (!trunk->ready_by && c->settings.sent) {
        trunk->ready_by =
            hw_now(&c->env) + (is_a_probe(trunk) ? hw_min(PROBE_TIME, timeout / 2) : timeout);
        hw_arm(&c->timer, trunk->ready_by);
    }
    if (c->ending.dead) {
        fail(trunk);
    } else if (c->settings.received) {
        greet(trunk);
    }
}

/* ---- hw_owner ---- */

static void
report_loss(hw_trunk *trunk)
{
    const hw_ending *e = &trunk->conn->ending;
    uint32_t error = e->peer_error ? e->peer_error : e->error;

    hw_count(&trunk->route->pool->env, HW_BACKEND_LOSSES, 1);
    hw_log_error(&trunk->conn->log, 0, "shared connection %s%s, and with it %u WebSocket%s",
                 e->peer_error ? "was ended by the backend with "
                 : error       ? "was ended with "
                               : "was lost",
                 error ? h2ws_error_name(error) : "", trunk->lost, trunk->lost == 1 ? "" : "s");
    trunk->lost = 0;
}

static void
review(h2ws_conn *c)
{
    hw_trunk *trunk = TRUNK_OF(c);

    if (!trunk->settled) {
        await_greeting(trunk);
    }
    if (trunk->lost) {
        report_loss(trunk);
    }
    if (trunk->ready) {
        hw_health_review(trunk);
        hw_trunk_sort(trunk);
    }
    if (trunk->route->waiting_count) {
        hw_route_serve(trunk->route);
    }
}

static void
expire(h2ws_conn *c, uint64_t now)
{
    hw_trunk *trunk = TRUNK_OF(c);
    h2ws_stream *s;

    if (!trunk->settled && !c->settings.received && trunk->ready_by &&
        hw_due(&c->timer, trunk->ready_by, now)) {
        hw_conn_give_up(c);
    }
    HW_EACH_STREAM (c, s) {
        hw_channel_expire(HW_CHANNEL_OF(s), now);
    }
    if (trunk->ready) {
        hw_health_expire(trunk, now);
    }
}

static void
freed(h2ws_conn *c)
{
    hw_trunk *trunk = TRUNK_OF(c);
    h2ws_pool *pool = trunk->route->pool;
    h2ws_event event;

    while (h2ws_conn_event(c, &event)) {
        hw_channel_event(&event);
    }
    review(c);
    HW_ASSERT(!trunk->channels && !hw_linked(&trunk->roomy) && !hw_linked(&trunk->idle));
    hw_count(&pool->env, HW_BACKEND_CONNECTIONS_OPEN, -1);
    hw_route_put(trunk->route);
    hw_free(&pool->env, trunk, sizeof *trunk);
}

hw_trunk *
hw_trunk_new(hw_route *route, void *user)
{
    h2ws_pool *pool = route->pool;
    hw_trunk *trunk = hw_allocate(&pool->env, sizeof *trunk);
    h2ws_conn *c = trunk ? h2ws_conn_new(H2WS_CLIENT, &pool->quiet, user) : NULL;

    if (!c) {
        hw_free(&pool->env, trunk, sizeof *trunk);
        return NULL;
    }
    *trunk =
        (hw_trunk){.owner = {hw_channel_event, review, expire, freed}, .conn = c, .route = route};
    hw_list_init(&trunk->roomy);
    hw_list_init(&trunk->idle);
    hw_list_init(&trunk->throttled);
    route->users++;
    hw_count(&pool->env, HW_BACKEND_CONNECTIONS_OPEN, 1);
    hw_count(&pool->env, HW_BACKEND_CONNECTIONS_TOTAL, 1);

    /* The host's timers say how long one socket may wait. */
    h2ws_conn_set(c, H2WS_OPT_SEND_TIMEOUT, 0);
    h2ws_conn_set(c, H2WS_OPT_IDLE_TIMEOUT, IDLE_TIME);
    h2ws_conn_set(c, H2WS_OPT_MAX_WINDOW, LARGEST_WINDOW);
    h2ws_conn_set(c, H2WS_OPT_WINDOW_GROWTH, WINDOW_GROWTH);
    hw_conn_share(c, &trunk->owner);
    return trunk;
}
