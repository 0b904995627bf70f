/* Chooses HTTP/2 for a connection, by ALPN or by prior knowledge. */
#include "mod_h2ws.h"

#include <http_ssl.h>

static const char *
protocol_for(conn_rec *c)
{
    return ap_ssl_conn_is_ssl(c) ? "h2" : "h2c";
}

static bool
can_serve(const conn_rec *c)
{
    const h2a_conn *conn = h2a_conn_get(c);

    return conn && conn->client && conn->detachable;
}

/* H2ModernTLSOnly. During ALPN there may be no cipher yet. */
static bool
is_secure_enough(conn_rec *c, server_rec *s, bool check_cipher)
{
    const char *version, *cipher;

    if (!ap_ssl_conn_is_ssl(c) || !h2a_config(s->lookup_defaults, H2A_MODERN_TLS)) {
        return true;
    }
    version = ap_ssl_var_lookup(c->pool, s, c, NULL, "SSL_PROTOCOL");
    if (!version || !*version || strcmp(version, "TLSv1.2") > 0) {
        return true;
    }
    if (strcmp(version, "TLSv1.2") < 0) {
        return false;
    }
    cipher = check_cipher ? ap_ssl_var_lookup(c->pool, s, c, NULL, "SSL_CIPHER") : NULL;
    return !cipher || (strstr(cipher, "DHE") && (strstr(cipher, "GCM") || strstr(cipher, "CCM") ||
                                                 strstr(cipher, "CHACHA20")));
}

/* With a request, this would be the Upgrade that RFC 9113 3.1 deprecates. */
static int
protocol_propose(conn_rec *c, request_rec *r, server_rec *s, const apr_array_header_t *offers,
                 apr_array_header_t *proposals)
{
    if (!r && can_serve(c) && (!offers || ap_array_str_contains(offers, protocol_for(c))) &&
        is_secure_enough(c, s, false)) {
        APR_ARRAY_PUSH(proposals, const char *) = protocol_for(c);
    }
    return DECLINED;
}

static int
protocol_switch(conn_rec *c, request_rec *r, server_rec *s, const char *protocol)
{
    h2a_conn *conn = h2a_conn_get(c);

    if (r || !can_serve(c) || strcmp(protocol, protocol_for(c)) != 0) {
        return DECLINED;
    }
    conn->protocol = protocol_for(c);
    conn->server = s;
    return OK;
}

static const char *
protocol_get(const conn_rec *c)
{
    const h2a_conn *conn = h2a_conn_get(c->master ? c->master : c);

    return conn ? conn->protocol : NULL;
}

static bool
starts_with_preface(conn_rec *c)
{
    apr_bucket_brigade *bb = apr_brigade_create(c->pool, c->bucket_alloc);
    apr_pollfd_t pfd = {c->pool, APR_POLL_SOCKET, APR_POLLIN, 0, {.s = ap_get_conn_socket(c)}, 0};
    apr_size_t seen = 0;
    apr_int32_t ready;
    int match;

    /* A speculative read returns what it has, however little, so the rest needs a poll. */
    do {
        char start[H2WS_PREFACE_SIZE];
        apr_size_t size = sizeof(start);

        if (ap_get_brigade(c->input_filters, bb, AP_MODE_SPECULATIVE, APR_BLOCK_READ,
                           sizeof(start)) != APR_SUCCESS ||
            apr_brigade_flatten(bb, start, &size) != APR_SUCCESS || size <= seen) {
            return false;
        }
        apr_brigade_cleanup(bb);
        seen = size;
        match = h2ws_match_preface(start, size);
    } while (match == H2WS_AGAIN &&
             apr_poll(&pfd, 1, &ready, c->base_server->timeout) == APR_SUCCESS);
    return match == H2WS_OK;
}

static bool
allows_prior_knowledge(conn_rec *c)
{
    const int direct = h2a_config(c->base_server->lookup_defaults, H2A_DIRECT);

    return (direct < 0 ? !ap_ssl_conn_is_ssl(c) : direct) &&
           ap_is_allowed_protocol(c, NULL, NULL, protocol_for(c));
}

static int
process_connection(conn_rec *c)
{
    h2a_conn *conn = h2a_conn_get(c);

    if (conn && conn->task) {
        h2a_request_process(conn->task);
        return OK;
    }
    if (!conn || !can_serve(c) || c->aborted || c->keepalives) {
        return DECLINED;
    }
    if (!conn->protocol) {
        conn->server = c->base_server;
        if (!allows_prior_knowledge(c) || !starts_with_preface(c)) {
            return DECLINED;
        }
        conn->protocol = protocol_for(c);
    }
    if (!is_secure_enough(c, conn->server, true)) {
        ap_log_cerror(APLOG_MARK, APLOG_INFO, 0, c,
                      "this cipher is too weak for HTTP/2; see SSLCipherSuite and H2ModernTLSOnly");
        h2a_session_open(c, H2WS_INADEQUATE_SECURITY);
    } else {
        h2a_session_open(c, h2a_limits_admit(c) ? H2WS_NO_ERROR : H2WS_REFUSED_STREAM);
    }
    return OK;
}

static void
register_hooks(apr_pool_t *p)
{
    ap_hook_protocol_propose(protocol_propose, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_switch(protocol_switch, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_get(protocol_get, NULL, NULL, APR_HOOK_MIDDLE);
    /* After mod_ssl's handshake and mod_reqtimeout, and before HTTP/1.1. */
    ap_hook_process_connection(process_connection, NULL, NULL, APR_HOOK_LAST);
    h2a_config_hooks();
    h2a_child_hooks();
    h2a_detach_hooks();
    h2a_link_hooks();
    h2a_request_hooks();
    h2a_input_hooks();
    h2a_output_hooks();
    h2a_proxy_hooks();
    h2a_tunnel_hooks();
    h2a_variables_hooks();
    h2a_status_hooks();
}

module h2ws_module = {
    STANDARD20_MODULE_STUFF,
    .create_dir_config = h2a_config_create,
    .merge_dir_config = h2a_config_merge,
    .cmds = h2a_commands,
    .register_hooks = register_hooks,
};
