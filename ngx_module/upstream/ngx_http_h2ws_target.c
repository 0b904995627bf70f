/* Which requests may share a connection, and its TLS by the location's proxy_ssl_* directives. */
#include "upstream/ngx_http_h2ws_upstream.h"

#if (NGX_HTTP_SSL)

/* The balancer's sessions can be reached only while a request has its server. */
static struct {
    u_char key[SHA256_DIGEST_LENGTH];
    ngx_ssl_session_t *session;
} ngx_http_h2ws_sessions[256];

/* Without its port, as nginx uses it. */
static ngx_int_t
ngx_http_h2ws_find_ssl_name(ngx_http_request_t *r, ngx_str_t *name)
{
    ngx_http_upstream_t *u = r->upstream;
    ngx_str_t whole = u->ssl_name;
    u_char *end, *p;

    if (u->conf->ssl_name && ngx_http_complex_value(r, u->conf->ssl_name, &whole) != NGX_OK) {
        return NGX_ERROR;
    }

    end = whole.data + whole.len;
    p = whole.len && whole.data[0] == '[' ? ngx_strlchr(whole.data, end, ']') : NULL;
    p = ngx_strlchr(p ? p : whole.data, end, ':');
    name->len = (p ? p : end) - whole.data;

    if ((name->data = ngx_pnalloc(r->pool, name->len + 1)) == NULL) {
        return NGX_ERROR;
    }

    *ngx_cpymem(name->data, whole.data, name->len) = '\0';
    return NGX_OK;
}

/* A certificate without variables is part of the SSL_CTX. */
static ngx_int_t
ngx_http_h2ws_find_identity(ngx_http_request_t *r, ngx_http_h2ws_target_t *target)
{
    ngx_http_upstream_conf_t *conf = r->upstream->conf;

    if ((conf->ssl_server_name || conf->ssl_verify) &&
        ngx_http_h2ws_find_ssl_name(r, &target->ssl_name) != NGX_OK) {
        return NGX_ERROR;
    }

    if (conf->ssl_certificate == NULL || conf->ssl_certificate->value.len == 0 ||
        !(conf->ssl_certificate->lengths || conf->ssl_certificate_key->lengths)) {
        return NGX_OK;
    }

    return ngx_http_complex_value(r, conf->ssl_certificate, &target->certificate) == NGX_OK
               ? ngx_http_complex_value(r, conf->ssl_certificate_key, &target->certificate_key)
               : NGX_ERROR;
}

static void
ngx_http_h2ws_save_session(ngx_connection_t *c)
{
    ngx_http_h2ws_trunk_t *trunk = c->data;
    ngx_uint_t i = trunk->key[0];

    ngx_ssl_free_session(ngx_http_h2ws_sessions[i].session);
    ngx_http_h2ws_sessions[i].session = ngx_ssl_get_session(c);
    ngx_memcpy(ngx_http_h2ws_sessions[i].key, trunk->key, sizeof(trunk->key));
}

static ngx_int_t
ngx_http_h2ws_load_certificate(ngx_http_request_t *r, ngx_http_h2ws_target_t *target,
                               ngx_connection_t *c)
{
    ngx_http_upstream_conf_t *conf = r->upstream->conf;
    ngx_str_t certificate = target->certificate, key = target->certificate_key;

    if (certificate.len == 0 || certificate.data[0] == '\0') {
        return NGX_OK;
    }

#if (nginx_version >= 1027004)
    return ngx_ssl_connection_certificate(c, r->pool, &certificate, &key,
                                          conf->ssl_certificate_cache, conf->ssl_passwords);
#else
    return ngx_ssl_connection_certificate(c, r->pool, &certificate, &key, conf->ssl_passwords);
#endif
}

ngx_int_t
ngx_http_h2ws_create_tls(ngx_http_request_t *r, ngx_http_h2ws_target_t *target, ngx_connection_t *c)
{
    static const u_char protocols[] = "\x02h2\x08http/1.1";

    ngx_http_upstream_conf_t *conf = r->upstream->conf;
    ngx_http_h2ws_trunk_t *trunk = c->data;
    ngx_str_t *name = &target->ssl_name;
    ngx_uint_t i = target->key[0];

    /* RFC 6066 section 3: an address is no server name. */
    ngx_flag_t sends_name = conf->ssl_server_name && name->len && name->data[0] != '[' &&
                            ngx_inet_addr(name->data, name->len) == INADDR_NONE;

    ngx_memcpy(trunk->key, target->key, sizeof(trunk->key));
    trunk->verify = conf->ssl_verify;
    trunk->verified_name = (ngx_str_t){name->len, name->len ? ngx_pstrdup(c->pool, name) : NULL};

    if ((name->len && trunk->verified_name.data == NULL) ||
        ngx_ssl_create_connection(conf->ssl, c, NGX_SSL_CLIENT) != NGX_OK ||
        SSL_set_alpn_protos(c->ssl->connection, protocols, sizeof(protocols) - 1) != 0 ||
        (sends_name && !SSL_set_tlsext_host_name(c->ssl->connection, (char *)name->data)) ||
        ngx_http_h2ws_load_certificate(r, target, c) != NGX_OK) {
        ERR_clear_error();
        return NGX_ERROR;
    }

    if (!conf->ssl_session_reuse) {
        return NGX_OK;
    }

    c->ssl->save_session = ngx_http_h2ws_save_session;

    return ngx_memcmp(ngx_http_h2ws_sessions[i].key, trunk->key, sizeof(trunk->key)) == 0
               ? ngx_ssl_set_session(c, ngx_http_h2ws_sessions[i].session)
               : NGX_OK;
}

ngx_int_t
ngx_http_h2ws_check_tls(ngx_connection_t *c)
{
    ngx_http_h2ws_trunk_t *trunk = c->data;
    const u_char *protocol;
    unsigned len;

    if (!c->ssl->handshaked ||
        (trunk->verify && (SSL_get_verify_result(c->ssl->connection) != X509_V_OK ||
                           ngx_ssl_check_host(c, &trunk->verified_name) != NGX_OK))) {
        return NGX_ERROR;
    }

    SSL_get0_alpn_selected(c->ssl->connection, &protocol, &len);

    return len == 2 && ngx_memcmp(protocol, "h2", 2) == 0 ? NGX_OK : NGX_DECLINED;
}

#endif

/* Each part follows its length, so that no two lists give the same bytes. */
static ngx_int_t
ngx_http_h2ws_digest(const ngx_str_t *parts, ngx_uint_t n, u_char *digest)
{
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    int ok = ctx && EVP_DigestInit_ex(ctx, EVP_sha256(), NULL);
    ngx_uint_t i;

    for (i = 0; ok && i < n; i++) {
        ok = EVP_DigestUpdate(ctx, &parts[i].len, sizeof(parts[i].len)) &&
             EVP_DigestUpdate(ctx, parts[i].data, parts[i].len);
    }

    ok = ok && EVP_DigestFinal_ex(ctx, digest, NULL);
    EVP_MD_CTX_free(ctx);

    return ok ? NGX_OK : NGX_ERROR;
}

ngx_int_t
ngx_http_h2ws_find_target(ngx_http_request_t *r, ngx_http_h2ws_target_t *target)
{
    ngx_http_upstream_t *u = r->upstream;
    ngx_peer_connection_t *pc = &u->peer;
    uintptr_t settings[6] = {pc->transparent, pc->so_keepalive};

#if (NGX_HTTP_SSL)
    if (u->ssl) {
        if (ngx_http_h2ws_find_identity(r, target) != NGX_OK) {
            return NGX_ERROR;
        }

        /* The context has the trusted certificates, the protocols and the ciphers. */
        target->tls = 1;
        settings[2] = (uintptr_t)u->conf->ssl->ctx;
        settings[3] = u->conf->ssl_verify;
        settings[4] = u->conf->ssl_server_name;
        settings[5] = u->conf->ssl_session_reuse;
    }
#endif

    const ngx_str_t parts[] = {
        {pc->socklen, (u_char *)pc->sockaddr},
        {pc->local ? pc->local->socklen : 0, pc->local ? (u_char *)pc->local->sockaddr : NULL},
        {sizeof(settings), (u_char *)settings},
        target->ssl_name,
        target->certificate,
        target->certificate_key};

    return ngx_http_h2ws_digest(parts, sizeof(parts) / sizeof(parts[0]), target->key);
}
