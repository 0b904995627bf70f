/* A stream's fake connection, and what keeps nginx from treating the shared socket as its own. */
#include "request/ngx_http_h2ws_stream.h"

/* Weak, since a module built --with-compat may be loaded into an nginx that lacks it. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern ngx_atomic_t *ngx_stat_active __attribute__((weak));

/* A cleanup of the request: ngx_http_close_connection() comes next, and would shut TLS down. */
void
ngx_http_h2ws_unshare_tls(void *data)
{
#if (NGX_SSL || NGX_COMPAT)
    ((ngx_connection_t *)data)->ssl = NULL;
#endif
}

static void
ngx_http_h2ws_free_fake(ngx_event_t *ev)
{
    ngx_free(ev->data);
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
        (void)setsockopt(s->connection->socket.connection->fd, SOL_SOCKET, SO_LINGER,
                         &(struct linger){0}, sizeof(struct linger));
    }

    if (&ngx_stat_active) {
        (void)ngx_atomic_fetch_add(ngx_stat_active, 1);
    }

    ngx_queue_remove(&s->queue);
    ngx_http_h2ws_wake(s->connection);

    /* Not at once, since nginx's callers still read `destroyed`. */
    s->read.handler = ngx_http_h2ws_free_fake;
    ngx_post_event(fc->read, &ngx_posted_events);
}

/*
 * NULL without memory. ngx_http_close_connection() must end it. It does not come from
 * ngx_get_connection(), which would count it against worker_connections.
 */
ngx_http_h2ws_stream_t *
ngx_http_h2ws_create_fake(ngx_http_h2ws_connection_t *h2c)
{
    static ngx_buf_t nothing_preread;

    ngx_connection_t *fc, *c = h2c->socket.connection;
    ngx_pool_t *pool = ngx_create_pool(NGX_MIN_POOL_SIZE + 3 * NGX_POOL_ALIGNMENT, c->log);
    ngx_pool_cleanup_t *cln = pool ? ngx_pool_cleanup_add(pool, 0) : NULL;
    ngx_http_h2ws_stream_t *s = cln ? ngx_alloc(sizeof(ngx_http_h2ws_stream_t), c->log) : NULL;

    if (s == NULL) {
        if (pool) {
            ngx_destroy_pool(pool);
        }

        return NULL;
    }

    *s = (ngx_http_h2ws_stream_t){.fake = *c, .connection = h2c};
    fc = &s->fake;
    cln->handler = ngx_http_h2ws_fake_closed;
    cln->data = s;
    ngx_queue_insert_tail(&h2c->streams, &s->queue);

    s->log = *c->log;
    s->log.data = &s->log_ctx;
    s->log.action = "reading client request headers";
    s->log_ctx = *(ngx_http_h2ws_log_ctx_t *)c->log->data;
    s->log_ctx.http.connection = fc;

    /* nginx leaves events that are active alone, and would add any others to epoll. */
    s->read.active = 1;
    s->read.ready = 1;
    s->read.data = fc;
    s->read.log = &s->log;
    s->read.handler = ngx_http_empty_handler;
    s->write = s->read;
    s->write.write = 1;

    fc->pool = pool;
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

    return s;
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
#if (nginx_version >= 1027004 && !defined ANGIE_VERSION)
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
