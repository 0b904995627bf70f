/* The pool, its routes, and which connection takes a waiting channel. */
#include "pool/pool.h"

enum {
    MEMORY = 60000,    /* of a backend that cannot share */
    MOST_UNUSED = 1024 /* such memories: a key may have a part that clients choose */
};

h2ws_pool *
h2ws_pool_new(const h2ws_pool_calls *calls, const h2ws_system *system)
{
    hw_env env = hw_env_of(system, NULL);
    h2ws_pool *pool = hw_allocate(&env, sizeof *pool);

    if (pool) {
        *pool = (h2ws_pool){.env = env, .quiet = *env.system, .calls = calls};
        pool->quiet.metrics = NULL;
        pool->quiet.log_stream = NULL;
        for (size_t i = 0; i < HW_ROUTE_BUCKETS; i++) {
            hw_list_init(&pool->buckets[i]);
        }
        hw_list_init(&pool->idle);
        hw_list_init(&pool->unused);
    }
    return pool;
}

/* Frees the oldest unused routes: all past `most`, and those with nothing to remember. */
static void
forget_routes(h2ws_pool *pool, uint32_t most)
{
    uint64_t now = hw_now(&pool->env);

    for (hw_link *link = pool->unused.next; link != &pool->unused;) {
        hw_route *route = HW_OWNER(link, hw_route, unused);

        if (pool->unused_count <= most && route->alone_until > now) {
            return;
        }
        link = link->next;
        pool->unused_count--;
        hw_unlink(&route->unused);
        hw_unlink(&route->link);
        hw_free(&pool->env, route, sizeof *route + route->key_size);
    }
}

void
h2ws_pool_free(h2ws_pool *pool)
{
    if (pool) {
        hw_env env = pool->env;

        forget_routes(pool, 0);
        hw_free(&env, pool, sizeof *pool);
    }
}

void
h2ws_pool_shutdown(h2ws_pool *pool)
{
    pool->closing = true;
    while (!hw_list_empty(&pool->idle)) {
        hw_trunk_sort(HW_OWNER(pool->idle.next, hw_trunk, idle));
    }
}

/* ---- Routes ---- */

static hw_link *
bucket_of(h2ws_pool *pool, h2ws_text key)
{
    uint32_t hash = 0;

    for (size_t i = 0; i < key.size; i++) {
        hash = hash * 31 + (uint8_t)key.data[i];
    }
    return &pool->buckets[hash % HW_ROUTE_BUCKETS];
}

hw_route *
hw_route_get(h2ws_pool *pool, const h2ws_backend *backend)
{
    hw_link *bucket = bucket_of(pool, backend->key);
    hw_route *route;

    for (hw_link *link = bucket->next; link != bucket; link = link->next) {
        route = HW_OWNER(link, hw_route, link);
        if (route->tls == backend->tls && route->streams == backend->streams &&
            hw_text_is((h2ws_text){route->key, route->key_size}, backend->key)) {
            pool->unused_count -= hw_linked(&route->unused);
            hw_unlink(&route->unused);
            route->timeout = backend->timeout;
            route->users++;
            return route;
        }
    }
    if ((route = hw_allocate(&pool->env, sizeof *route + backend->key.size))) {
        *route = (hw_route){.pool = pool,
                            .users = 1,
                            .streams = backend->streams,
                            .timeout = backend->timeout,
                            .tls = backend->tls,
                            .sees_alpn = backend->sees_alpn,
                            .key_size = backend->key.size};
        memcpy(route->key, backend->key.data, route->key_size);
        hw_list_init(&route->link);
        hw_list_init(&route->unused);
        hw_list_init(&route->waiting);
        hw_list_init(&route->roomy);
        hw_list_put(bucket, &route->link);
    }
    return route;
}

void
hw_route_put(hw_route *route)
{
    h2ws_pool *pool = route->pool;

    if (!--route->users) {
        HW_ASSERT(!route->dials && !route->waiting_count && hw_list_empty(&route->roomy));
        hw_list_put(route->alone_until > hw_now(&pool->env) ? &pool->unused : pool->unused.next,
                    &route->unused);
        pool->unused_count++;
        forget_routes(pool, MOST_UNUSED);
    }
}

void
hw_route_stop_sharing(hw_trunk *trunk, const char *why)
{
    hw_route *route = trunk->route;
    uint64_t now = hw_now(&route->pool->env);

    if (route->alone_until <= now) {
        hw_log_warning(&trunk->conn->log, "backend %s, so its WebSockets use HTTP/1.1 for a minute",
                       why);
    }
    route->alone_until = now + MEMORY;
    route->backend_streams = 0;
    hw_route_dismiss(route, H2WS_CHANNEL_ALONE);
}

/* ---- Waiting channels ---- */

void
hw_route_enqueue(h2ws_channel *channel, bool first)
{
    hw_route *route = channel->route;

    hw_list_put(first ? route->waiting.next : &route->waiting, &channel->link);
    route->waiting_count++;
}

void
hw_route_dequeue(h2ws_channel *channel)
{
    hw_unlink(&channel->link);
    channel->route->waiting_count--;
}

static h2ws_channel *
take_waiting(hw_route *route)
{
    h2ws_channel *channel = HW_OWNER(route->waiting.next, h2ws_channel, link);

    hw_route_dequeue(channel);
    return channel;
}

void
hw_route_dismiss(hw_route *route, h2ws_channel_state state)
{
    while (route->waiting_count) {
        hw_channel_enter(take_waiting(route), state);
    }
}

void
hw_route_retry(hw_route *route)
{
    for (uint32_t left = route->waiting_count; left; left--) {
        h2ws_channel *channel = take_waiting(route);

        if (hw_channel_may_retry(channel)) {
            hw_route_enqueue(channel, false);
        }
    }
}

/* One at a time until the backend has shown that it shares, and for how many. */
static bool
needs_dial(const hw_route *route)
{
    uint64_t each = hw_min(route->streams, route->backend_streams);

    return route->waiting_count &&
           (!route->dials || (each && route->waiting_count > route->dials * each));
}

void
hw_route_serve(hw_route *route)
{
    /* A channel that leaves may be the last user. */
    route->users++;
    if (route->waiting_count && route->alone_until > hw_now(&route->pool->env)) {
        hw_route_dismiss(route, H2WS_CHANNEL_ALONE);
    }
    while (route->waiting_count && !hw_list_empty(&route->roomy)) {
        hw_trunk *trunk = HW_OWNER(route->roomy.next, hw_trunk, roomy);

        if (hw_trunk_sort(trunk)) {
            hw_channel_place(take_waiting(route), trunk);
        }
    }
    while (needs_dial(route)) {
        route->dials++;
        hw_channel_enter(take_waiting(route), H2WS_CHANNEL_DIAL);
    }
    hw_route_put(route);
}
