/* Chooses HTTP/2 for a connection, by ALPN or by prior knowledge. */
#include "mpm/mpm.h"

#include <http_ssl.h>

static ap_filter_rec_t *preface_handle;

static const char *
protocol_for(conn_rec *c)
{
    return ap_ssl_conn_is_ssl(c) ? "h2" : "h2c";
}

static bool
can_serve(const conn_rec *c)
{
    const h2a_conn *conn = h2a_conn_get(c);

    return h2a_serves_http2() && conn && conn->client && conn->detachable;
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

static void
serve(conn_rec *c, h2ws_text first_line)
{
    h2ws_error refusal = H2WS_NO_ERROR;

    if (!is_secure_enough(c, h2a_conn_get(c)->server, true)) {
        ap_log_cerror(APLOG_MARK, APLOG_INFO, 0, c,
                      "this cipher is too weak for HTTP/2; see SSLCipherSuite and H2ModernTLSOnly");
        refusal = H2WS_INADEQUATE_SECURITY;
    } else if (!h2a_limits_admit(c)) {
        refusal = H2WS_REFUSED_STREAM;
    }
    h2a_session_open(c, refusal, first_line);
}

/*
 * The preface starts with what HTTP/1.1 reads as a request line. So httpd is left to wait for that
 * line, under all of its timeouts, and is told that the client has gone if it is the preface's.
 */
static apr_status_t
preface_filter(ap_filter_t *f, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_read_type_e block,
               apr_off_t wanted)
{
    const apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, wanted);
    h2a_conn *conn = f->ctx;
    char line[H2WS_PREFACE_SIZE];
    apr_size_t size = sizeof(line);

    if (!conn || mode != AP_MODE_GETLINE) {
        return rv;
    }
    /* Removing it here would part the request's chain from the connection's. */
    f->ctx = NULL;
    if (rv != APR_SUCCESS || apr_brigade_flatten(bb, line, &size) != APR_SUCCESS ||
        !memchr(line, '\n', size) || h2ws_match_preface(line, size) == H2WS_INVALID) {
        return rv;
    }
    apr_brigade_cleanup(bb);
    conn->server = f->c->base_server;
    conn->protocol = protocol_for(f->c);
    serve(f->c, (h2ws_text){apr_pmemdup(f->c->pool, line, size), size});
    f->c->aborted = 1;
    return APR_ECONNABORTED;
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

    if (!conn || !can_serve(c) || c->aborted || c->keepalives) {
        return DECLINED;
    }
    if (conn->protocol) {
        serve(c, (h2ws_text){0});
        return OK;
    }
    if (allows_prior_knowledge(c)) {
        ap_add_input_filter_handle(preface_handle, conn, NULL, c);
    }
    return DECLINED;
}

void
h2a_protocol_hooks(void)
{
    ap_hook_protocol_propose(protocol_propose, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_switch(protocol_switch, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_get(protocol_get, NULL, NULL, APR_HOOK_MIDDLE);
    /* After mod_ssl's handshake and mod_reqtimeout, and before HTTP/1.1. */
    ap_hook_process_connection(process_connection, NULL, NULL, APR_HOOK_LAST);
    preface_handle =
        ap_register_input_filter(H2A_PREFACE_FILTER, preface_filter, NULL, AP_FTYPE_CONNECTION);
}
