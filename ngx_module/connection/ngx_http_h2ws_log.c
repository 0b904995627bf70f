#include "connection/ngx_http_h2ws_log.h"

/* Weak, since nginx may be built without it. */
extern ngx_module_t ngx_http_realip_module __attribute__((weak));

/* How that module's private configuration begins. */
typedef struct {
    ngx_array_t *trusted;
    ngx_uint_t source;
} ngx_http_h2ws_realip_t;

#define NGX_HTTP_H2WS_FROM_PROXY_HEADER 3

static ngx_log_handler_pt ngx_http_h2ws_nginx_log_handler;

/* Empty if the peer is a trusted proxy that names its clients only in their requests. */
static ngx_str_t
ngx_http_h2ws_find_client(ngx_connection_t *c, void **loc_conf)
{
    const ngx_http_h2ws_realip_t *realip =
        &ngx_http_realip_module ? loc_conf[ngx_http_realip_module.ctx_index] : NULL;

    if (realip == NULL || realip->trusted == NULL ||
        ngx_cidr_match(c->sockaddr, realip->trusted) != NGX_OK) {
        return c->addr_text;
    }

    return realip->source == NGX_HTTP_H2WS_FROM_PROXY_HEADER && c->proxy_protocol
               ? c->proxy_protocol->src_addr
               : (ngx_str_t)ngx_null_string;
}

#ifdef ANGIE_VERSION

/* Its log may be JSON, so its own handler has to write all. */
static u_char *
ngx_http_h2ws_describe_peer(ngx_log_t *log, ngx_str_t client, u_char *p, u_char *last)
{
    ngx_connection_t *c = ((ngx_http_log_ctx_t *)log->data)->connection;
    ngx_str_t peer = c->addr_text;
    u_char proxy[sizeof("proxy ") + NGX_SOCKADDR_STRLEN];
    u_char *end = ngx_snprintf(proxy, sizeof(proxy), "proxy %V", &peer);

    c->addr_text = client.len ? client : (ngx_str_t){end - proxy, proxy};
    p = ngx_http_h2ws_nginx_log_handler(log, p, last - p);
    c->addr_text = peer;

    return p;
}

#else

static u_char *
ngx_http_h2ws_describe_peer(ngx_log_t *log, ngx_str_t client, u_char *p, u_char *last)
{
    ngx_http_log_ctx_t *ctx = log->data;
    ngx_connection_t *c = ctx->connection;
    ngx_http_request_t *r = ctx->request;

    if (log->action) {
        p = ngx_slprintf(p, last, " while %s", log->action);
    }

    p = client.len ? ngx_slprintf(p, last, ", client: %V", &client)
                   : ngx_slprintf(p, last, ", proxy: %V", &c->addr_text);

    return r ? r->log_handler(r, ctx->current_request, p, last - p)
             : ngx_slprintf(p, last, ", server: %V", &c->listening->addr_text);
}

#endif

/* Tools that ban an address look for "client:", so a proxy is never called that. */
static u_char *
ngx_http_h2ws_log_handler(ngx_log_t *log, u_char *buf, size_t len)
{
    ngx_http_h2ws_log_ctx_t *ctx = log->data;
    ngx_http_request_t *r = ctx->http.request;
    ngx_str_t client =
        ngx_http_h2ws_find_client(ctx->http.connection, r ? r->loc_conf : ctx->loc_conf);
    u_char *p = ngx_http_h2ws_describe_peer(log, client, buf, buf + len);

    /* nginx quotes the request as it is, and this one may be refused for its control characters. */
    for (; buf < p; buf++) {
        *buf = *buf < ' ' || *buf == 0x7f ? '?' : *buf;
    }

    return p;
}

void
ngx_http_h2ws_init_log(ngx_connection_t *c, ngx_http_h2ws_log_ctx_t *ctx, void **loc_conf)
{
    *ctx = (ngx_http_h2ws_log_ctx_t){.http.connection = c, .loc_conf = loc_conf};
    ngx_http_h2ws_nginx_log_handler = c->log->handler;
    c->log->handler = ngx_http_h2ws_log_handler;
    c->log->data = ctx;
}

void
ngx_http_h2ws_release_log(ngx_log_t *log)
{
    log->handler = ngx_http_h2ws_nginx_log_handler;
}
