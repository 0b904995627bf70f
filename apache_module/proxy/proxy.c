/*
 * Works beside mod_proxy_http. This file has all that the module assumes about it.
 *
 * mod_proxy_http makes the whole WebSocket handshake, so balancers, header rules and refusals
 * behave as ever. But on a 101 it would relay on its thread until the end. So it is shown a 204
 * instead: it reads the headers, releases the backend, which is taken at that moment, and ends the
 * response, which is then sent as the 101 that it was.
 */
#include "proxy/proxy.h"

#include <apr_date.h>
#include <http_ssl.h>

typedef struct {
    request_rec *r;
    conn_rec *origin;
    h2a_link *backend;
    bool heard; /* a line has come */
    bool may_upgrade;
} exchange_t;

static ap_filter_rec_t *origin_handle, *upgrade_handle;
static __typeof__(&ap_proxy_worker_can_upgrade) worker_can_upgrade;

static bool
names_websocket(const char *protocols)
{
    return protocols && h2ws_upgrade_is_websocket((h2ws_text){protocols, strlen(protocols)});
}

/* Whether the module looks after the WebSocket that this request may open. */
static bool
is_in_care(const request_rec *r)
{
    const h2a_conn *conn = h2a_conn_get(r->connection);

    if (!conn || r->main) {
        return false;
    }
    return conn->task ? conn->task->head->websocket
                      : conn->detachable &&
                            (h2a_serves_http2() || h2a_config(r->per_dir_config, H2A_CONFIGURED));
}

/* And whether the request asks for one. */
static bool
is_for_module(const request_rec *r)
{
    return names_websocket(apr_table_get(r->headers_in, "Upgrade")) && is_in_care(r);
}

/* And whether it could move to the loop. */
static bool
wants_websocket(request_rec *r)
{
    return is_for_module(r) && (h2a_task_get(r->connection) || !ap_request_has_body(r));
}

/* Here, because a 503 from a scheme handler would count against a balancer's member. */
static int
admit(request_rec *r)
{
    h2ws_rules rules;

    if (r->status != HTTP_OK || !is_for_module(r)) {
        return DECLINED;
    }
    if (!wants_websocket(r)) {
        rules = h2a_config_rules(r);
        return h2ws_upgrade_forbids_body(&rules)
                   ? h2a_refuse(r, HTTP_BAD_REQUEST, "the WebSocket request has a body")
                   : DECLINED;
    }
    if (!h2a_limits_admit(r->connection)) {
        r->connection->keepalive = AP_CONN_CLOSE;
        return HTTP_SERVICE_UNAVAILABLE;
    }
    return DECLINED;
}

/*
 * mod_proxy_wstunnel asks the backend for the worker's protocol, not for the client's. And httpd
 * lets "websocketX" match upgrade=websocket, and takes upgrade=NONE for it.
 */
static bool
wstunnel_would_open(request_rec *r, const proxy_worker *worker, const char *url)
{
    const char *asked = apr_table_get(r->headers_in, "Upgrade"), *own = worker->s->upgrade;

    return asked && h2a_wstunnel_would_relay(r, url) &&
           worker_can_upgrade(r->pool, worker, asked, "websocket") &&
           (names_websocket(asked) || names_websocket(own) || ap_cstr_casecmp(own, "NONE") == 0);
}

static int
before_scheme_handler(request_rec *r, proxy_worker *worker, proxy_server_conf *conf, char *url,
                      const char *proxy_host, apr_port_t proxy_port)
{
    h2a_conn *conn = h2a_conn_get(r->connection);
    const bool upgrades = worker_can_upgrade(
        r->pool, worker, "websocket", ap_cstr_casecmpn(url, "ws", 2) == 0 ? "websocket" : NULL);
    int status;

    /* For any request: the TLS connection that it opens may be reused for a WebSocket. */
    h2a_detach_backends(upgrades && (ap_cstr_casecmpn(url, "wss:", 4) == 0 ||
                                     ap_cstr_casecmpn(url, "https:", 6) == 0));
    if (!conn) {
        return DECLINED;
    }
    conn->for_wstunnel = is_in_care(r) && wstunnel_would_open(r, worker, url);
    if (conn->for_wstunnel) {
        /* mod_proxy_wstunnel upgrades in spite of it. */
        apr_table_unset(r->subprocess_env, "force-proxy-request-1.0");
    }
    /* Only where mod_proxy_http passes Upgrade on. It refuses any other 101 itself. */
    conn->may_upgrade = upgrades && wants_websocket(r) &&
                        !apr_table_get(r->subprocess_env, "force-proxy-request-1.0");
    if (conn->task) {
        h2a_lock();
        h2a_worker_blocks_locked();
        h2a_unlock();
    }
    if (conn->task && conn->task->head->websocket) {
        h2a_wstunnel_let_sleep(conn->task);
    }
    h2a_quota_leave(r); /* of an earlier try */
    status = upgrades ? h2a_quota_enter(r, worker) : DECLINED;
    if (status == DECLINED && conn->may_upgrade && !proxy_host) {
        status = h2a_multiplex_serve(r, worker, conf, url);
    }
    return status == DECLINED && conn->for_wstunnel
               ? h2a_wstunnel_bypass(r, worker, conf, url, proxy_host, proxy_port)
               : status;
}

static int
after_scheme_handler(proxy_worker *worker, proxy_balancer *balancer, request_rec *r,
                     proxy_server_conf *conf)
{
    h2a_quota_leave(r);
    return DECLINED;
}

static apr_status_t
leave_quota(void *r)
{
    h2a_quota_leave(r);
    return APR_SUCCESS;
}

static apr_status_t
destroy_origin(void *pool)
{
    apr_pool_destroy(pool);
    return APR_SUCCESS;
}

/* Runs as mod_proxy releases the connection, just before it closes the socket. */
static apr_status_t
take_backend(void *data)
{
    exchange_t *exchange = data;
    h2a_conn *conn = h2a_conn_get(exchange->origin);
    apr_pool_t *pool = exchange->r->pool;

    exchange->origin->keepalive = AP_CONN_CLOSE;
    exchange->backend = h2a_link_take(exchange->origin, pool, conn != NULL);
    if (exchange->backend) {
        h2a_quota_keep(exchange->r, exchange->backend);
    }
    if (exchange->backend && conn) {
        conn->kept = true;
        apr_pool_cleanup_register(pool, conn->pool, destroy_origin, apr_pool_cleanup_null);
    }
    return APR_SUCCESS;
}

/* Runs mod_headers' filter alone: the others, mod_cache's above all, must not see this response. */
static void
apply_header_rules(ap_filter_t *f, apr_bucket_brigade *bb)
{
    const ap_filter_rec_t *rules = ap_get_output_filter_handle("FIXUP_HEADERS_OUT");
    request_rec *r = f->r;

    for (; f; f = f->next) {
        if (f->frec == rules) {
            ap_filter_t alone = *f;

            alone.next = NULL;
            rules->filter_func.out_func(&alone, bb);
        }
    }
    r->headers_out = apr_table_overlay(r->pool, r->err_headers_out, r->headers_out);
}

/* As mod_proxy_http judges a 101. */
static bool
grants_what_was_asked(const request_rec *r)
{
    const char *granted = apr_table_get(r->headers_out, "Upgrade");
    const char *asked = apr_table_get(r->headers_in, "Upgrade");

    return granted && asked && ap_cstr_casecmp(granted, asked) == 0;
}

static apr_status_t
upgrade_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    const exchange_t *exchange = f->ctx;
    request_rec *r = f->r;
    conn_rec *c = r->connection;
    h2a_task *task = h2a_task_get(c);
    const bool for_wstunnel = h2a_conn_get(c)->for_wstunnel;
    const bool extensions = apr_table_get(r->headers_out, "Sec-WebSocket-Extensions");

    ap_remove_output_filter(f);
    if (r != exchange->r || r->status != HTTP_NO_CONTENT) {
        return ap_pass_brigade(f->next, bb);
    }
    apr_table_setn(r->notes, "proxy-status", "101");
    if (!exchange->backend || !(for_wstunnel || grants_what_was_asked(r))) {
        H2A_LOG_REQUEST(APLOG_ERR, 0, r, "the backend's 101 did not open a WebSocket");
        apr_table_clear(r->headers_out);
        r->status = HTTP_OK;
        r->status_line = NULL;
        APR_BRIGADE_INSERT_HEAD(
            bb, ap_bucket_error_create(HTTP_BAD_GATEWAY, NULL, r->pool, c->bucket_alloc));
        return ap_pass_brigade(f->next, bb);
    }
    r->status = HTTP_SWITCHING_PROTOCOLS;
    r->status_line = apr_pstrcat(r->pool, "101", r->status_line + 3, NULL);
    exchange->backend->half_close =
        !for_wstunnel && !apr_table_get(r->subprocess_env, "proxy-nohalfclose");
    exchange->backend->may_be_silent = for_wstunnel;
    if (task) {
        task->backend = exchange->backend;
        /* mod_proxy gives a tunnel the longer of its two sockets' timeouts. */
        task->backend->timeout =
            H2A_MAX(task->backend->timeout, (uint64_t)H2A_MSEC(r->server->timeout));
        apply_header_rules(f, bb);
        ap_send_interim_response(r, 1);
    } else {
        h2a_http1_relay(r, exchange->backend, extensions);
    }
    r->input_filters = r->proto_input_filters = c->input_filters;
    r->output_filters = r->proto_output_filters = c->output_filters;
    return APR_SUCCESS;
}

int
h2a_proxy_upgrade(request_rec *r, h2a_link *backend)
{
    const exchange_t exchange = {.r = r, .backend = backend};
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, r->connection->bucket_alloc);

    h2a_quota_keep(r, backend);
    r->status = HTTP_NO_CONTENT;
    r->status_line = "204 Switching Protocols";
    ap_add_output_filter_handle(upgrade_handle, apr_pmemdup(r->pool, &exchange, sizeof(exchange)),
                                r, r->connection);
    APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_eos_create(bb->bucket_alloc));
    ap_pass_brigade(r->output_filters, bb);
    apr_brigade_cleanup(bb);
    return OK;
}

static void
disguise_101(ap_filter_t *f, apr_bucket_brigade *bb)
{
    exchange_t *exchange = f->ctx;
    apr_size_t size;
    char *line;

    if (apr_brigade_pflatten(bb, &line, &size, f->r->pool) != APR_SUCCESS ||
        !apr_date_checkmask(apr_pstrmemdup(f->r->pool, line, size), "HTTP/1.# 101*")) {
        return;
    }
    memcpy(line + strlen("HTTP/1.1 "), (char[]){'2', '0', '4'}, 3);
    apr_brigade_cleanup(bb);
    APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_transient_create(line, size, bb->bucket_alloc));
    exchange->may_upgrade = false;
    apr_pool_cleanup_register(f->r->pool, exchange, take_backend, apr_pool_cleanup_null);
    ap_add_output_filter_handle(upgrade_handle, exchange, exchange->r, exchange->r->connection);
}

/*
 * The backend did nothing wrong, so mod_proxy must neither log an error nor count one against it.
 * It does neither for a read that fails between two kept-alive connections, if nothing is passed
 * to the protocol filters.
 */
static void
abandon(exchange_t *exchange)
{
    static struct ap_logconf quiet = {NULL, APLOG_CRIT};
    request_rec *r = exchange->r;

    r->log = &quiet;
    if (!exchange->heard) {
        r->status = H2A_STATUS_CLIENT_GONE;
        r->output_filters = r->connection->output_filters;
        r->connection->keepalives = exchange->origin->keepalives = 1;
    }
}

static apr_status_t
origin_filter(ap_filter_t *f, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_read_type_e block,
              apr_off_t wanted)
{
    exchange_t *exchange = f->ctx;
    h2a_task *task = h2a_task_get(exchange->r->connection);
    apr_status_t rv = APR_SUCCESS;
    apr_os_sock_t fd;

    /* The long waits are for the first line and for the body, and a reset ends them. */
    if (task && block == APR_BLOCK_READ && (!exchange->heard || exchange->r->sent_bodyct)) {
        apr_os_sock_get(&fd, ap_get_conn_socket(f->c));
        if (h2a_task_block_on(task, fd) == APR_SUCCESS) {
            rv = ap_get_brigade(f->next, bb, mode, block, wanted);
        }
        if (h2a_task_block_on(task, -1) != APR_SUCCESS) {
            abandon(exchange);
            apr_brigade_cleanup(bb);
            return APR_ECONNABORTED;
        }
    } else {
        rv = ap_get_brigade(f->next, bb, mode, block, wanted);
    }
    if (rv == APR_SUCCESS && mode == AP_MODE_GETLINE) {
        if (exchange->may_upgrade && (!exchange->heard || ap_is_HTTP_INFO(exchange->r->status))) {
            disguise_101(f, bb);
        }
        exchange->heard = true;
    }
    return rv;
}

/* mod_proxy has sent the request, and reads the response through the filters of `reader`. */
static int
before_response(request_rec *r, request_rec *reader)
{
    const h2a_conn *conn = h2a_conn_get(r->connection);
    conn_rec *origin = reader->connection;
    exchange_t *exchange;

    /* That pool goes as mod_proxy releases the connection, which may be before the client reads. */
    apr_pool_cleanup_register(reader->pool, r, leave_quota, apr_pool_cleanup_null);
    if (conn && conn->task) {
        /* If the backend hangs up, only a first request gets a 502; others get no response. */
        r->connection->keepalives = 0;
    }
    if (!conn || r->main || !(conn->task || conn->may_upgrade)) {
        return OK;
    }
    exchange = apr_pcalloc(r->pool, sizeof(*exchange));
    exchange->r = r;
    exchange->origin = origin;
    exchange->may_upgrade =
        conn->may_upgrade && (h2a_conn_get(origin) || !ap_ssl_conn_is_ssl(origin));
    ap_add_input_filter_handle(origin_handle, exchange, reader, origin);
    if (conn->task) {
        conn->task->prompt = true;
    }
    return OK;
}

/* By name and this late, because mod_proxy may be loaded after this module, or not at all. */
static int
pre_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    __typeof__(&proxy_hook_scheme_handler) before = H2A_PROXY(proxy_hook_scheme_handler);
    __typeof__(&proxy_hook_post_request) after = H2A_PROXY(proxy_hook_post_request);

    worker_can_upgrade = H2A_PROXY(ap_proxy_worker_can_upgrade);
    if (before) {
        before(before_scheme_handler, NULL, NULL, APR_HOOK_REALLY_FIRST);
        after(after_scheme_handler, NULL, NULL, APR_HOOK_REALLY_FIRST);
    }
    return OK;
}

void
h2a_proxy_hooks(void)
{
    /* Of HTTP_IN's type: added later, that could not become the head of the chain. */
    origin_handle = ap_register_input_filter("H2WS_ORIGIN", origin_filter, NULL, AP_FTYPE_PROTOCOL);
    upgrade_handle =
        ap_register_output_filter("H2WS_UPGRADE", upgrade_filter, NULL, AP_FTYPE_RESOURCE - 9);
    ap_hook_pre_config(pre_config, NULL, NULL, APR_HOOK_MIDDLE);
    h2a_wstunnel_hooks();
    h2a_multiplex_hooks();
    ap_hook_handler(admit, NULL, NULL, APR_HOOK_REALLY_FIRST);
    APR_OPTIONAL_HOOK(proxy, create_req, before_response, NULL, NULL, APR_HOOK_MIDDLE);
}
