/*
 * H2WSMultiplex. mod_proxy polls real sockets, so it cannot be given a channel. But its functions
 * still write the request and make the connection, so their directives keep their meaning.
 */
#include "proxy/proxy.h"

#include <http_ssl.h>

#define SCHEME "H2WS" /* in mod_proxy's log lines */

/* NULL unless mod_proxy_http would serve it. Otherwise, whether it has TLS. */
static const bool *
has_tls(const char *url)
{
    static const struct {
        const char *start;
        bool tls;
    } schemes[] = {{"http://", false}, {"ws://", false}, {"https://", true}, {"wss://", true}};

    for (size_t i = 0; i < sizeof(schemes) / sizeof(*schemes); i++) {
        if (ap_cstr_casecmpn(url, schemes[i].start, strlen(schemes[i].start)) == 0) {
            return &schemes[i].tls;
        }
    }
    return NULL;
}

/* One of the worker's records, with the backend's address. `*path` is the request's target. */
static int
acquire(h2a_attempt *attempt, bool fresh, proxy_conn_rec **backend, apr_uri_t *uri, char **path)
{
    request_rec *r = attempt->r;
    int status =
        H2A_PROXY(ap_proxy_acquire_connection)(SCHEME, backend, attempt->worker, r->server);

    if (status != OK) {
        *backend = NULL;
        return status;
    }
    (*backend)->is_ssl = attempt->tls;
    (*backend)->close = fresh;
    *path = attempt->url;
    return H2A_PROXY(ap_proxy_determine_connection)(r->pool, r, attempt->conf, attempt->worker,
                                                    *backend, uri, path, NULL, 0, attempt->port,
                                                    sizeof(attempt->port));
}

static void
give_back(const h2a_attempt *attempt, proxy_conn_rec *backend, bool closed)
{
    if (backend) {
        backend->close |= closed;
        H2A_PROXY(ap_proxy_release_connection)(SCHEME, backend, attempt->r->server);
    }
}

/* ---- Connecting ---- */

/* mod_ssl does not tell what ALPN has chosen, so the engine finds out from the first answer. */
static bool
shake_hands(const h2a_attempt *attempt, conn_rec *c)
{
    apr_bucket_brigade *bb = apr_brigade_create(c->pool, c->bucket_alloc);

    apr_table_setn(c->notes, "proxy-request-alpn-protos", "h2,http/1.1");
    if (ap_get_brigade(c->input_filters, bb, AP_MODE_INIT, APR_BLOCK_READ, 0) != APR_SUCCESS ||
        c->aborted) {
        return false;
    }
    /* The request's settings go with the request. */
    return H2A_PROXY(ap_proxy_ssl_engine)(c, attempt->worker->section_config, 1);
}

/* Any failure but one to connect is left for mod_proxy_http to meet again, and to answer. */
static int
dial(h2a_attempt *attempt)
{
    request_rec *r = attempt->r;
    h2a_trunk *trunk = NULL;
    proxy_conn_rec *backend;
    apr_uri_t uri;
    char *path;
    int status = acquire(attempt, true, &backend, &uri, &path);

    h2a_detach_backends(true);
    if (status == OK &&
        H2A_PROXY(ap_proxy_connect_backend)(SCHEME, backend, attempt->worker, r->server) != OK) {
        H2A_LOG_REQUEST(APLOG_ERR, 0, r, "cannot connect to %s", attempt->name);
        status = HTTP_SERVICE_UNAVAILABLE;
    }
    if (status == OK && H2A_PROXY(ap_proxy_connection_create_ex)(SCHEME, backend, r) == OK &&
        (!attempt->tls || shake_hands(attempt, backend->connection))) {
        trunk = h2a_trunk_take(backend->connection, r->server, attempt->tls, attempt->name);
    }
    give_back(attempt, backend, true);
    h2a_detach_backends(attempt->tls);
    h2a_call_dialled(attempt->call, trunk);
    return status;
}

/* ---- The request ---- */

static apr_interval_time_t
timeout_of(const h2a_attempt *attempt)
{
    const proxy_worker_shared *worker = attempt->worker->s;

    return worker->timeout_set          ? worker->timeout
           : attempt->conf->timeout_set ? attempt->conf->timeout
                                        : attempt->r->server->timeout;
}

/* The server and the <Proxy> sections have the settings for TLS, and the address to bind. */
static h2ws_backend
describe(h2a_attempt *attempt, const proxy_conn_rec *backend)
{
    const proxy_worker_shared *worker = attempt->worker->s;
    request_rec *r = attempt->r;
    const char *key;

    attempt->name = backend->uds_path ? apr_pstrcat(r->pool, "unix:", backend->uds_path, NULL)
                                      : apr_psprintf(r->pool, "%pI", backend->addr);
    key = apr_psprintf(r->pool, "%pp %pp%s\n%s\n%s", (void *)r->server, (void *)attempt->worker,
                       h2a_config_sections(r->per_dir_config), attempt->name,
                       attempt->tls && backend->ssl_hostname ? backend->ssl_hostname : "");
    return (h2ws_backend){
        .key = {key, strlen(key)},
        .streams = h2a_config(r->per_dir_config, H2A_MULTIPLEX),
        .timeout = H2A_MSEC(worker->conn_timeout_set ? worker->conn_timeout : timeout_of(attempt)),
        .tls = attempt->tls};
}

/* Sets `call`, or returns why not. */
static int
open_call(h2a_attempt *attempt)
{
    request_rec *r = attempt->r;
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, r->connection->bucket_alloc);
    char *path, *length = NULL, *encoding = NULL, *text;
    proxy_conn_rec *backend;
    apr_size_t size;
    apr_uri_t uri;
    int status = acquire(attempt, false, &backend, &uri, &path);

    if (status == OK) {
        status = H2A_PROXY(ap_proxy_create_hdrbrgd)(r->pool, bb, r, backend, attempt->worker,
                                                    attempt->conf, &uri, path, attempt->port,
                                                    &length, &encoding);
    }
    if (status == OK) {
        const h2ws_backend target = describe(attempt, backend);

        apr_brigade_putstrs(bb, NULL, NULL, "Connection: Upgrade" CRLF "Upgrade: ",
                            apr_table_get(r->headers_in, "Upgrade"), CRLF CRLF, NULL);
        apr_brigade_pflatten(bb, &text, &size, r->pool);
        attempt->call =
            h2a_call_open(r, &target, (h2ws_text){text, size}, H2A_MSEC(timeout_of(attempt)));
        H2A_COUNT_BYTES(attempt, transferred, size);
    }
    apr_brigade_destroy(bb);
    give_back(attempt, backend, status != OK);
    return status;
}

static int
conclude(const h2a_attempt *attempt, h2a_outcome outcome, h2ws_text head)
{
    request_rec *r = attempt->r;

    switch (outcome) {
    case H2A_CALL_BYTES:
        return h2a_answer_pass(attempt, head);
    case H2A_CALL_ALONE:
        return DECLINED;
    case H2A_CALL_CLIENT_GONE:
        r->status = H2A_STATUS_CLIENT_GONE;
        return DONE;
    case H2A_CALL_NOT_CONNECTED:
        H2A_LOG_REQUEST(APLOG_ERR, APR_TIMEUP, r, "cannot connect to %s", attempt->name);
        return HTTP_SERVICE_UNAVAILABLE;
    default:
        /* For a balancer's failontimeout. */
        if (outcome == H2A_CALL_TIMED_OUT) {
            apr_table_setn(r->notes, "proxy_timedout", "1");
        }
        H2A_LOG_REQUEST(APLOG_ERR, outcome == H2A_CALL_TIMED_OUT ? APR_TIMEUP : 0, r,
                        "no response came from %s", attempt->name);
        return H2A_PROXY(ap_proxyerror)(r, HTTP_BAD_GATEWAY, "The backend sent no response");
    }
}

int
h2a_multiplex_serve(request_rec *r, proxy_worker *worker, proxy_server_conf *conf, char *url)
{
    const bool *tls = has_tls(url);
    h2a_attempt attempt = {r, worker, conf, url, .tls = tls && *tls};
    h2a_outcome outcome;
    h2ws_text head;
    int status;

    if (!tls || !h2a_threaded || r->proxyreq != PROXYREQ_REVERSE ||
        !h2a_config(r->per_dir_config, H2A_MULTIPLEX) ||
        (*tls && !ap_ssl_has_outgoing_handlers())) {
        return DECLINED;
    }
    if ((status = open_call(&attempt)) != OK) {
        return status;
    }
    while ((outcome = h2a_call_wait(attempt.call, &head)) == H2A_CALL_DIAL &&
           (status = dial(&attempt)) == OK) {
    }
    status = status == OK ? conclude(&attempt, outcome, head) : status;
    if (outcome != H2A_CALL_BYTES) {
        h2a_call_close(attempt.call);
    }
    return status;
}

/* mod_ssl does not tell which of these a request's settings have come from. */
static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const module *proxy = ap_find_linked_module("mod_proxy.c");

    for (; s && proxy; s = s->next) {
        const proxy_server_conf *conf = ap_get_module_config(s->module_config, proxy);

        for (int i = 0; i < conf->sec_proxy->nelts; i++) {
            h2a_config_name_section(pconf, APR_ARRAY_IDX(conf->sec_proxy, i, ap_conf_vector_t *));
        }
    }
    return OK;
}

void
h2a_multiplex_hooks(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}
