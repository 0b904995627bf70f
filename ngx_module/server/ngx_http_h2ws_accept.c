/* From accept() to the choice of a protocol: the PROXY header, TLS with ALPN, or the preface. */
#include "server/ngx_http_h2ws_server.h"

/* Room for a PROXY header with TLVs, as in nginx since 1.23.3. */
#define NGX_HTTP_H2WS_PROXY_HEADER 4096

static ngx_http_h2ws_srv_conf_t *
ngx_http_h2ws_server_conf(ngx_http_connection_t *hc)
{
    return ngx_http_get_module_srv_conf(hc->conf_ctx, ngx_http_h2ws_module);
}

#if (NGX_HTTP_SSL)

#define NGX_HTTP_H2WS_ALPN_HTTP1 "\010http/1.1\010http/1.0\010http/0.9"

static const char *
ngx_http_h2ws_protocols(ngx_http_connection_t *hc)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_h2ws_server_conf(hc);

#if (nginx_version >= 1025000)
    if (hc->addr_conf->quic) {
        if (scf->http3_hq) {
            return scf->http3 ? "\002h3\012hq-interop" : "\012hq-interop";
        }

        return scf->http3 ? "\002h3" : "";
    }
#endif

    if (scf->enable || scf->http2 || hc->addr_conf->http2) {
        return "\002h2" NGX_HTTP_H2WS_ALPN_HTTP1;
    }

    return NGX_HTTP_H2WS_ALPN_HTTP1;
}

/*
 * OpenSSL does not give out the callback that this one replaces, and servers and QUIC listeners
 * may share a context, so it also makes nginx's own choices.
 */
static int
ngx_http_h2ws_select_alpn(ngx_ssl_conn_t *ssl, const u_char **out, u_char *outlen, const u_char *in,
                          unsigned int inlen, void *arg)
{
    ngx_connection_t *c = ngx_ssl_get_connection(ssl);
    const char *ours = ngx_http_h2ws_protocols(c->data);

    if (SSL_select_next_proto((u_char **)out, outlen, (const u_char *)ours, ngx_strlen(ours), in,
                              inlen) != OPENSSL_NPN_NEGOTIATED) {
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    }

    return SSL_TLSEXT_ERR_OK;
}

static void
ngx_http_h2ws_handshake_done(ngx_connection_t *c)
{
    const u_char *protocol;
    unsigned int len;

    if (!c->ssl->handshaked) {
        if (c->read->timedout) {
            ngx_log_error(NGX_LOG_INFO, c->log, NGX_ETIMEDOUT, "client timed out");
        }

        ngx_http_close_connection(c);
        return;
    }

    c->ssl->no_wait_shutdown = 1;
    SSL_get0_alpn_selected(c->ssl->connection, &protocol, &len);

    if (len != 2 || ngx_memcmp(protocol, "h2", 2) != 0) {
        ngx_http_h2ws_serve_http1(c);

    } else if (ngx_http_h2ws_server_conf(c->data)->enable) {
        ngx_http_h2ws_serve(c);

    } else {
        ngx_http_h2ws_serve_native_http2(c);
    }
}

static void
ngx_http_h2ws_handshake(ngx_connection_t *c)
{
    ngx_http_connection_t *hc = c->data;
    ngx_http_core_loc_conf_t *clcf =
        ngx_http_get_module_loc_conf(hc->conf_ctx, ngx_http_core_module);
    ngx_http_ssl_srv_conf_t *sscf = ngx_http_get_module_srv_conf(hc->conf_ctx, ngx_http_ssl_module);

    c->log->action = "SSL handshaking";

    if ((clcf->tcp_nodelay && ngx_tcp_nodelay(c) != NGX_OK) ||
        ngx_ssl_create_connection(&sscf->ssl, c, NGX_SSL_BUFFER) != NGX_OK) {
        ngx_http_close_connection(c);
        return;
    }

    ngx_reusable_connection(c, 0);

    if (ngx_ssl_handshake(c) == NGX_AGAIN) {
        c->ssl->handler = ngx_http_h2ws_handshake_done;
        return;
    }

    ngx_http_h2ws_handshake_done(c);
}

#endif

void
ngx_http_h2ws_offer_alpn(ngx_http_conf_ctx_t *server)
{
#if (NGX_HTTP_SSL)
    ngx_http_ssl_srv_conf_t *sscf = ngx_http_get_module_srv_conf(server, ngx_http_ssl_module);

    if (sscf->ssl.ctx) {
        SSL_CTX_set_alpn_select_cb(sscf->ssl.ctx, ngx_http_h2ws_select_alpn, NULL);
    }
#endif
}

/* Takes the PROXY header, which starts the `size` bytes peeked at, off the socket. */
static ssize_t
ngx_http_h2ws_read_proxy_header(ngx_connection_t *c, u_char *buf, size_t size)
{
    u_char *end = ngx_proxy_protocol_read(c, buf, buf + size);

    if (end == NULL || c->recv(c, buf, end - buf) != end - buf) {
        return NGX_ERROR;
    }

    return end - buf;
}

static void
ngx_http_h2ws_first_bytes(ngx_event_t *rev)
{
    ngx_connection_t *c = rev->data;
    ngx_http_connection_t *hc = c->data;
    u_char buf[NGX_HTTP_H2WS_PROXY_HEADER], *first = buf;
    ssize_t n = 0, taken;
    int match;

    if (!rev->timedout && !c->close) {
        n = recv(c->fd, buf, hc->proxy_protocol ? sizeof(buf) : H2WS_PREFACE_SIZE, MSG_PEEK);
    }

    if (n == -1 && ngx_socket_errno == NGX_EAGAIN) {
        rev->ready = 0;
        return;
    }

    if (n <= 0) {
        /* nginx's handler meets the same end, and logs it. */
        ngx_http_h2ws_serve_http1(c);
        return;
    }

    if (hc->proxy_protocol) {
        hc->proxy_protocol = 0;
        taken = ngx_http_h2ws_read_proxy_header(c, buf, n);

        if (taken == NGX_ERROR) {
            ngx_http_close_connection(c);
            return;
        }

        first += taken;
        n -= taken;

        if (n == 0) {
            ngx_post_event(rev, &ngx_posted_events);
            return;
        }
    }

#if (NGX_HTTP_SSL)
    if (hc->ssl) {
        /* The first byte of an SSLv2 or a TLS hello; anything else is plain HTTP. */
        if (first[0] & 0x80 || first[0] == 0x16) {
            ngx_http_h2ws_handshake(c);

        } else {
            ngx_http_h2ws_serve_http1(c);
        }

        return;
    }
#endif

    match = h2ws_match_preface(first, n);

    if (match == H2WS_OK) {
        ngx_http_h2ws_serve(c);

    } else if (match != H2WS_AGAIN || rev->pending_eof) {
        ngx_http_h2ws_serve_http1(c);
    }
}

void
ngx_http_h2ws_accept(ngx_connection_t *c)
{
    ngx_http_connection_t *hc;

    /* nginx then only arms the read event and its timer, also after a deferred accept. */
    c->read->ready = 0;
    ngx_http_init_connection(c);

    if (c->destroyed) {
        return;
    }

    hc = c->data;

#if !(NGX_HTTP_SSL)
    if (hc->ssl) {
        return;
    }
#endif

    /* With TLS, the name that the client asks for may lead to another server. */
    if (ngx_http_h2ws_server_conf(hc)->enable || (hc->ssl && hc->addr_conf->virtual_names)) {
        c->read->handler = ngx_http_h2ws_first_bytes;
    }
}
