/*
 * Makes a shared connection. A failure is not logged: the requests that waited for it then try
 * alone, and nginx reports and counts their failures as ever.
 */
#include "upstream/ngx_http_h2ws_upstream.h"

/* The pool's PING finds a backend that does not read sooner. */
#define NGX_HTTP_H2WS_TRUNK_SEND_TIMEOUT 60000

void
ngx_http_h2ws_wake_trunk(void *trunk)
{
    ngx_http_h2ws_connection_t *h2c = trunk;

    if (h2c->turn.handler == NULL) {
        return;
    }

    if (h2c->socket.connection->reusable) {
        ngx_reusable_connection(h2c->socket.connection, 0);
    }

    ngx_http_h2ws_wake(h2c);
}

void
ngx_http_h2ws_close_backend(ngx_connection_t *c)
{
    ngx_pool_t *pool = c->pool;

#if (NGX_HTTP_SSL)
    if (c->ssl) {
        c->ssl->no_wait_shutdown = 1;
        c->ssl->no_send_shutdown = 1;
        (void)ngx_ssl_shutdown(c);
    }
#endif

    ngx_close_connection(c);
    ngx_destroy_pool(pool);
}

/* A reload, worker_shutdown_timeout, or nginx needs the connection for a client. */
static void
ngx_http_h2ws_trunk_asked_to_close(ngx_connection_t *c)
{
    ngx_http_h2ws_trunk_t *trunk = c->data;

    c->idle = 0;

    if (ngx_exiting) {
        h2ws_pool_shutdown(trunk->pool);
    }

    if (c->error || h2ws_conn_idle(trunk->connection.engine)) {
        ngx_http_h2ws_close(&trunk->connection);
    }
}

static void
ngx_http_h2ws_abandon_trunk(ngx_connection_t *c)
{
    ngx_http_h2ws_trunk_t *trunk = c->data;

    h2ws_conn_free(trunk->connection.engine);
    ngx_http_h2ws_close_backend(c);
}

static void
ngx_http_h2ws_start_trunk(ngx_connection_t *c)
{
    ngx_http_h2ws_trunk_t *trunk = c->data;
    ngx_http_h2ws_connection_t *h2c = &trunk->connection;
    ngx_int_t rc = c->write->timedout ? NGX_ERROR : NGX_OK;

#if (NGX_HTTP_SSL)
    rc = rc == NGX_OK && c->ssl ? ngx_http_h2ws_check_tls(c) : rc;
#endif

    if (rc != NGX_ERROR) {
        trunk->log.log_level = h2c->clcf->error_log->log_level;
    }

    if (rc == NGX_DECLINED) {
        h2ws_pool_no_http2(h2c->engine);
    }

    if (rc != NGX_OK || ngx_http_h2ws_init_connection(h2c, c) != NGX_OK) {
        ngx_http_h2ws_abandon_trunk(c);
        return;
    }

    if (c->write->timer_set) {
        ngx_del_timer(c->write);
    }

    if (ngx_exiting) {
        h2ws_pool_shutdown(trunk->pool);
    }

    /* nginx tells a connection that it takes for idle of a reload. */
    c->idle = !ngx_exiting;
    h2c->socket.send_timeout = NGX_HTTP_H2WS_TRUNK_SEND_TIMEOUT;
    ngx_post_event(c->read, &ngx_posted_events);
}

static void
ngx_http_h2ws_trunk_connected(ngx_event_t *ev)
{
    ngx_connection_t *c = ev->data;
    int error = 0;

    if (ev->timedout || c->close ||
        getsockopt(c->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)}) == -1 ||
        error || ngx_tcp_nodelay(c) != NGX_OK) {
        ngx_http_h2ws_abandon_trunk(c);
        return;
    }

#if (NGX_HTTP_SSL)
    if (c->ssl && ngx_ssl_handshake(c) == NGX_AGAIN) {
        c->ssl->handler = ngx_http_h2ws_start_trunk;
        return;
    }
#endif

    ngx_http_h2ws_start_trunk(c);
}

static u_char *
ngx_http_h2ws_log_trunk(ngx_log_t *log, u_char *buf, size_t len)
{
    ngx_http_h2ws_trunk_t *trunk = log->data;

    return ngx_snprintf(buf, len, ", upstream: \"%V\"", &trunk->name);
}

static ngx_http_h2ws_trunk_t *
ngx_http_h2ws_create_trunk(ngx_http_h2ws_channel_t *ch, ngx_pool_t *pool)
{
    static const ngx_http_h2ws_role_t role = {
        .role = H2WS_CLIENT,
        .driver = {.send = ngx_http_h2ws_write, .first_batch = NGX_HTTP_H2WS_MIN_BATCH},
        .asked_to_close = ngx_http_h2ws_trunk_asked_to_close,
        .close = ngx_http_h2ws_close_backend};

    ngx_http_core_loc_conf_t *clcf =
        ngx_http_get_module_loc_conf(ch->request, ngx_http_core_module);
    ngx_http_h2ws_trunk_t *trunk = ngx_palloc(pool, sizeof(ngx_http_h2ws_trunk_t));
    ngx_str_t *name = ch->request->upstream->peer.name;
    u_char *copy = trunk ? ngx_pstrdup(pool, name) : NULL;

    if (copy == NULL) {
        return NULL;
    }

    *trunk = (ngx_http_h2ws_trunk_t){.connection = {.role = &role, .clcf = clcf},
                                     .log = *clcf->error_log,
                                     .name = {name->len, copy}};
    trunk->log.handler = ngx_http_h2ws_log_trunk;
    trunk->log.data = trunk;
    trunk->log.log_level = NGX_LOG_ALERT;
    pool->log = &trunk->log;

    return trunk;
}

/* Returns the connection, which is being made, or NULL. */
static ngx_connection_t *
ngx_http_h2ws_connect(ngx_http_h2ws_channel_t *ch, ngx_http_h2ws_trunk_t *trunk)
{
    ngx_peer_connection_t pc = ch->request->upstream->peer;
    ngx_connection_t *c;
    ngx_int_t rc;

    pc.log = &trunk->log;
    rc = ngx_http_h2ws_connect_anew(&pc);

    if (rc != NGX_OK && rc != NGX_AGAIN) {
        return NULL;
    }

    c = pc.connection;
    c->data = trunk;
    c->read->handler = ngx_http_h2ws_trunk_connected;
    c->write->handler = ngx_http_h2ws_trunk_connected;
    trunk->connection.socket.connection = c;
    trunk->log.connection = c->number;

    ngx_add_timer(c->write, ch->request->upstream->conf->connect_timeout);

    if (rc == NGX_OK) {
        ngx_post_event(c->write, &ngx_posted_events);
    }

    return c;
}

ngx_int_t
ngx_http_h2ws_dial(ngx_http_h2ws_channel_t *ch, h2ws_pool *engine_pool)
{
    ngx_pool_t *pool = ngx_create_pool(1024, ngx_cycle->log);
    ngx_http_h2ws_trunk_t *trunk = pool ? ngx_http_h2ws_create_trunk(ch, pool) : NULL;
    h2ws_conn *engine = trunk ? h2ws_channel_dial(ch->channel, trunk) : NULL;
    ngx_connection_t *c = engine ? ngx_http_h2ws_connect(ch, trunk) : NULL;

    if (c == NULL) {
        if (engine) {
            h2ws_conn_free(engine);
        }

        if (pool) {
            ngx_destroy_pool(pool);
        }

        return engine ? NGX_OK : NGX_ERROR;
    }

    c->pool = pool;
    trunk->pool = engine_pool;
    trunk->connection.engine = engine;

#if (NGX_HTTP_SSL)
    if (ch->target.tls && ngx_http_h2ws_create_tls(ch->request, &ch->target, c) != NGX_OK) {
        ngx_http_h2ws_abandon_trunk(c);
    }
#endif

    return NGX_OK;
}
