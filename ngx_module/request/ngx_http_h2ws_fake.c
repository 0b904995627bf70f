/* What the module needs of nginx that nginx offers no interface for. */
#include "ngx_http_h2ws.h"

/* Weak, since a module built --with-compat may be loaded into an nginx that lacks them. */
/* NOLINTBEGIN(readability-redundant-declaration) */
extern ngx_atomic_t *ngx_stat_active __attribute__((weak));
extern void ngx_http_v2_init(ngx_event_t *rev) __attribute__((weak));
/* NOLINTEND(readability-redundant-declaration) */

static ngx_module_t *
ngx_http_h2ws_find_module(ngx_cycle_t *cycle, const char *name)
{
    ngx_module_t **module;

    for (module = cycle->modules; *module; module++) {
        if (ngx_strcmp((*module)->name, name) == 0) {
            break;
        }
    }

    return *module;
}

/*
 * Where another module keeps the value of a directive, or NULL if this nginx has no such
 * directive. Most modules keep their structures private, and they differ between versions.
 */
void *
ngx_http_h2ws_find_setting(ngx_conf_t *cf, ngx_http_conf_ctx_t *ctx, const char *module,
                           const char *directive)
{
    ngx_module_t *owner = ngx_http_h2ws_find_module(cf->cycle, module);
    ngx_command_t *cmd;
    void **confs;

    for (cmd = owner ? owner->commands : NULL; cmd && cmd->name.len; cmd++) {
        if (ngx_strcmp(cmd->name.data, directive) == 0) {
            confs = *(void ***)((char *)ctx + cmd->conf);
            return (char *)confs[owner->ctx_index] + cmd->offset;
        }
    }

    return NULL;
}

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

/* ngx_http_close_connection() has just taken the fake for one of the worker's connections. */
static void
ngx_http_h2ws_fake_closed(void *data)
{
    ngx_http_h2ws_stream_t *s = data;
    ngx_connection_t *fc = &s->fake;
    ngx_connection_t **link = (ngx_connection_t **)&ngx_cycle->free_connections;

    while (*link != fc) {
        link = (ngx_connection_t **)&(*link)->data;
    }

    *link = fc->data;
    ngx_cycle->free_connection_n--;

    /* Undoes reset_timedout_connection, which nginx has applied to the shared socket. */
    if (fc->timedout) {
        (void)setsockopt(s->connection->connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0},
                         sizeof(struct linger));
    }

    if (&ngx_stat_active) {
        (void)ngx_atomic_fetch_add(ngx_stat_active, 1);
    }
}

/*
 * Makes the stream's fake connection, which ngx_http_close_connection() must end. It does not come
 * from ngx_get_connection(), which would count it against worker_connections.
 */
ngx_int_t
ngx_http_h2ws_init_fake(ngx_http_h2ws_stream_t *s)
{
    static ngx_buf_t nothing_preread;

    ngx_connection_t *c = s->connection->connection;
    ngx_connection_t *fc = &s->fake;
    ngx_pool_cleanup_t *cln;

    s->log = *c->log;
    s->log.data = &s->log_ctx;
    s->log.action = "reading client request headers";
    s->log_ctx.connection = fc;

    /* nginx leaves events that are active alone, and would add any others to epoll. */
    s->read.active = 1;
    s->read.ready = 1;
    s->read.data = fc;
    s->read.log = &s->log;
    s->read.handler = ngx_http_empty_handler;
    s->write = s->read;
    s->write.write = 1;

    *fc = *c;
    fc->data = s->connection->http_connection;
    fc->read = &s->read;
    fc->write = &s->write;
    fc->log = &s->log;
    fc->buffer = &nothing_preread;
    fc->recv = ngx_http_h2ws_recv;
    fc->send = ngx_http_h2ws_send;
    fc->recv_chain = NULL;
    fc->send_chain = ngx_http_h2ws_send_chain;
    fc->sent = 0;
    fc->idle = 0;
    fc->reusable = 0;
    fc->need_last_buf = 1;

    /* The socket is not the stream's to close or to tune. */
    fc->shared = 1;
    fc->sndlowat = 1;
    fc->tcp_nodelay = NGX_TCP_NODELAY_DISABLED;
    fc->tcp_nopush = NGX_TCP_NOPUSH_DISABLED;

    fc->pool = ngx_create_pool(NGX_MIN_POOL_SIZE + NGX_POOL_ALIGNMENT, fc->log);

    if (fc->pool == NULL) {
        return NGX_ERROR;
    }

    cln = ngx_pool_cleanup_add(fc->pool, 0);

    if (cln == NULL) {
        ngx_destroy_pool(fc->pool);
        return NGX_ERROR;
    }

    cln->handler = ngx_http_h2ws_fake_closed;
    cln->data = s;

    return NGX_OK;
}

/*
 * At the end of a request nginx may shut the socket down for a lingering close, or wait on it for
 * another request. It asks the location of whichever request or subrequest ends last, so each runs
 * with a copy of its location that has both off. A phase handler: NGX_DECLINED unless memory runs
 * out.
 */
ngx_int_t
ngx_http_h2ws_guard_socket(ngx_http_request_t *r)
{
    ngx_http_h2ws_loc_conf_t *lcf;
    ngx_http_core_loc_conf_t *clcf;
    void **loc_conf;

    if (ngx_http_h2ws_get_stream(r) == NULL) {
        return NGX_DECLINED;
    }

    /* It can end in a location that no hook sees, but nginx lingers on no input that has ended. */
    if (r->post_action) {
        r->connection->read->eof = 1;
    }

    lcf = ngx_http_get_module_loc_conf(r, ngx_http_h2ws_module);

    if (lcf->stream_loc_conf == NULL) {
        loc_conf = ngx_palloc(ngx_cycle->pool, ngx_http_max_module * sizeof(void *));
        clcf = ngx_palloc(ngx_cycle->pool, sizeof(ngx_http_core_loc_conf_t));

        if (loc_conf == NULL || clcf == NULL) {
            return NGX_ERROR;
        }

        ngx_memcpy(loc_conf, r->loc_conf, ngx_http_max_module * sizeof(void *));
        ngx_memcpy(clcf, loc_conf[ngx_http_core_module.ctx_index], sizeof(*clcf));

        clcf->lingering_close = NGX_HTTP_LINGERING_OFF;
        clcf->keepalive_timeout = 0;
#if (nginx_version >= 1027004)
        clcf->keepalive_min_timeout = 0;
#endif

        loc_conf[ngx_http_core_module.ctx_index] = clcf;
        lcf->stream_loc_conf = loc_conf;
    }

    r->loc_conf = lcf->stream_loc_conf;
    return NGX_DECLINED;
}

/*
 * The guard runs before "return" can end a request, and again after "if", which may put its own
 * location in place. A phase runs its handlers last to first, so a filter module has to call this.
 */
ngx_int_t
ngx_http_h2ws_add_guards(ngx_conf_t *cf)
{
    static const ngx_http_phases phases[] = {NGX_HTTP_SERVER_REWRITE_PHASE, NGX_HTTP_REWRITE_PHASE,
                                             NGX_HTTP_PREACCESS_PHASE};

    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_http_handler_pt *handler;
    ngx_uint_t i;

    for (i = 0; mcf->enabled && i < sizeof(phases) / sizeof(phases[0]); i++) {
        handler = ngx_array_push(&cmcf->phases[phases[i]].handlers);

        if (handler == NULL) {
            return NGX_ERROR;
        }

        *handler = ngx_http_h2ws_guard_socket;
    }

    return NGX_OK;
}
