/* Giving a connection back to nginx's own HTTP/1.1 or HTTP/2, for which it has no interface. */
#include "server/ngx_http_h2ws_server.h"

/* Weak, since a module built --with-compat may be loaded into an nginx that lacks it. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern void ngx_http_v2_init(ngx_event_t *rev) __attribute__((weak));

/*
 * ngx_http_wait_request_handler() is static. ngx_http_init_connection() reveals it on a connection
 * to an address with neither "ssl" nor "http2", so this makes one up.
 */
static ngx_event_handler_pt
ngx_http_h2ws_find_http1_handler(ngx_connection_t *real)
{
    ngx_http_connection_t *hc = real->data;
    ngx_http_in_addr_t addr = {.conf.default_server = hc->addr_conf->default_server};
    ngx_http_port_t port = {.addrs = &addr, .naddrs = 1};
    ngx_listening_t ls = {.servers = &port};
    struct sockaddr local = {.sa_family = AF_INET};
    ngx_log_t log = *real->log;
    ngx_connection_t c = {.listening = &ls, .local_sockaddr = &local, .log = &log};
    ngx_event_t rev = {.data = &c, .log = &log, .active = 1};
    ngx_event_t wev = rev;

#if (NGX_HTTP_SSL && nginx_version < 1025001)
    /* "ssl on" counts as well. */
    ngx_http_ssl_srv_conf_t *sscf =
        ngx_http_get_module_srv_conf(addr.conf.default_server->ctx, ngx_http_ssl_module);
    ngx_flag_t ssl_on = sscf->enable;
#endif

    /* With this much room no allocation fails, which would close the connection. */
    c.pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, real->log);

    if (c.pool == NULL) {
        return NULL;
    }

    c.read = &rev;
    c.write = &wev;

#if (NGX_HTTP_SSL && nginx_version < 1025001)
    sscf->enable = 0;
    ngx_http_init_connection(&c);
    sscf->enable = ssl_on;
#else
    ngx_http_init_connection(&c);
#endif

    ngx_event_del_timer(&rev);
    ngx_reusable_connection(&c, 0);
    ngx_destroy_pool(c.pool);

    return rev.handler;
}

void
ngx_http_h2ws_serve_http1(ngx_connection_t *c)
{
    static ngx_event_handler_pt wait_request_handler;

    if (wait_request_handler == NULL) {
        wait_request_handler = ngx_http_h2ws_find_http1_handler(c);
    }

    if (wait_request_handler == NULL) {
        ngx_http_close_connection(c);
        return;
    }

    c->log->action = "waiting for request";
    c->read->handler = wait_request_handler;
    c->write->handler = ngx_http_empty_handler;
    ngx_reusable_connection(c, 1);

    wait_request_handler(c->read);
}

void
ngx_http_h2ws_serve_native_http2(ngx_connection_t *c)
{
    ngx_http_v2_init(c->read);
}
