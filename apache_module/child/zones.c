/* Which zone a request counts in, and the count of the handshakes that open nothing. */
#include "child/child.h"

static apr_hash_t *numbers; /* by name */

static const char *
name_of(const server_rec *s)
{
    return s->server_hostname ? s->server_hostname : "";
}

/* Returns whether there was room for it. */
static bool
add_zone(apr_pool_t *p, const char *name, bool chosen)
{
    const unsigned number = h2ws_board_zone(h2a_board, (h2ws_text){name, strlen(name)}, chosen);

    apr_hash_set(numbers, name, APR_HASH_KEY_STRING, apr_pmemdup(p, &number, sizeof(number)));
    return number != H2WS_OTHER_ZONES;
}

uint32_t
h2a_zones_init(server_rec *s)
{
    const uint32_t generation = h2ws_board_configure(h2a_board);
    apr_pool_t *p = s->process->pconf;
    int left_out = 0;

    numbers = apr_hash_make(p);
    for (apr_hash_index_t *i = apr_hash_first(p, h2a_config_zones(p)); i; i = apr_hash_next(i)) {
        left_out += !add_zone(p, apr_hash_this_key(i), true);
    }
    for (const server_rec *server = s; server; server = server->next) {
        if (!h2a_config_zone(server->lookup_defaults)) {
            left_out += !add_zone(p, name_of(server), false);
        }
    }
    if (left_out && h2a_in_use) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                     "there is room for %d zones, so %d more count as \"(other)\"; H2WSZone can "
                     "give several virtual hosts one name",
                     H2WS_BOARD_ZONES, left_out);
    }
    return generation;
}

static unsigned
zone_of(const request_rec *r)
{
    const char *chosen = h2a_config_zone(r->per_dir_config);
    const unsigned *number =
        apr_hash_get(numbers, chosen ? chosen : name_of(r->server), APR_HASH_KEY_STRING);

    /* Some modules make up a server for each request. */
    return number ? *number : H2WS_OTHER_ZONES;
}

h2ws_listing
h2a_zones_describe(const request_rec *r)
{
    const char *path = h2a_log_path(r);

    return (h2ws_listing){.zone = zone_of(r),
                          .client = (const struct sockaddr *)&r->useragent_addr->sa,
                          .host = {r->hostname, r->hostname ? strlen(r->hostname) : 0},
                          .target = {path, strlen(path)}};
}

bool
h2a_is_handshake(const request_rec *r)
{
    const char *upgrade = apr_table_get(r->headers_in, "Upgrade");

    /* The key counts too, since mod_proxy_wstunnel can make a WebSocket of another upgrade. */
    return upgrade && !r->main &&
           (h2ws_upgrade_is_websocket((h2ws_text){upgrade, strlen(upgrade)}) ||
            apr_table_get(r->headers_in, "Sec-WebSocket-Key")) &&
           (h2a_serves_http2() || h2a_config(r->per_dir_config, H2A_CONFIGURED));
}

static int
log_transaction(request_rec *r)
{
    const bool is_stream = h2a_task_get(r->connection);
    const request_rec *last = r;

    /* mod_http2's streams are not the module's. */
    if (!h2a_is_handshake(r) || (r->connection->master && !is_stream)) {
        return DECLINED;
    }
    while (last->next) {
        last = last->next;
    }
    /* A failure counts where it happened, not in the location of its ErrorDocument. */
    while (r->next && r->status == HTTP_OK) {
        r = r->next;
    }
    h2ws_board_count_refusal(h2a_board, zone_of(r), is_stream ? H2WS_ON_HTTP2 : H2WS_ON_HTTP1,
                             last->status);
    return DECLINED;
}

void
h2a_zones_hooks(void)
{
    ap_hook_log_transaction(log_transaction, NULL, NULL, APR_HOOK_MIDDLE);
}
