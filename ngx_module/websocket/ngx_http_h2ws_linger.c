/* The backend of a proxied WebSocket whose client has left. h2ws_linger has the rules. */
#include "websocket/ngx_http_h2ws_tunnel.h"

#define ngx_http_h2ws_time() ngx_http_h2ws_system.now(NULL)

/* Lets nginx relay again, or has it end the request. */
static void
ngx_http_h2ws_linger_handler(ngx_event_t *timer)
{
    ngx_http_h2ws_tunnel_t *t = timer->data;
    ngx_connection_t *c = t->request->connection, *backend = t->upstream->peer.connection;
    int rc;

    if (backend == NULL) {
        return;
    }

    if (t->waiting) {
        h2ws_linger_excuse(&t->linger->state, ngx_http_h2ws_time());
        c->read->ready = 1;
    }

    rc = h2ws_linger_check(&t->linger->state, ngx_http_h2ws_time(), backend->sent,
                           ngx_http_h2ws_undelivered(backend), t->shut);
    t->over = rc == H2WS_END;
    backend->write->timedout |= rc == H2WS_CLOSED;

    c->write->ready = 1;
    ngx_post_event(c->write, &ngx_posted_events);
    ngx_post_event(c->read, &ngx_posted_events);
}

/* In place of a send(): nginx ends a tunnel at a failed one, with the client's messages unread. */
ssize_t
ngx_http_h2ws_discard(ngx_http_h2ws_tunnel_t *t, size_t size)
{
    if (ngx_http_h2ws_watch_backend(t) != NGX_OK) {
        return NGX_ERROR;
    }

    t->request->connection->write->ready =
        h2ws_linger_discard(&t->linger->state, ngx_http_h2ws_time(), size);

    return (ssize_t)size;
}

/*
 * The client's input has ended; returns whether nginx is to relay on until the backend closes too.
 * Left to itself, it would close at once.
 */
ngx_flag_t
ngx_http_h2ws_await_backend(ngx_http_h2ws_tunnel_t *t)
{
    ngx_http_upstream_t *u = t->upstream;
    ngx_connection_t *backend = u->peer.connection;

    t->client_left = 1;
    t->input_ended = 1;

    if (backend == NULL || backend->read->eof || t->request->connection->error || t->over) {
        return 0;
    }

    if (!t->shut && u->from_client.pos == u->from_client.last) {
        t->shut = 1;
        return ngx_http_h2ws_shutdown_backend(backend) == NGX_OK;
    }

    return 1;
}

/* After each event. nginx's own timers do not serve here: any event restarts them. */
ngx_int_t
ngx_http_h2ws_watch_backend(ngx_http_h2ws_tunnel_t *t)
{
    if (t->linger == NULL) {
        t->linger = ngx_palloc(t->request->pool, sizeof(ngx_http_h2ws_linger_t));

        if (t->linger == NULL) {
            return NGX_ERROR;
        }

        *t->linger = (ngx_http_h2ws_linger_t){.timer = {t, .handler = ngx_http_h2ws_linger_handler,
                                                        .log = t->request->connection->log}};
        h2ws_linger_start(&t->linger->state, ngx_http_h2ws_time());
    }

    t->client_left = 1;
    ngx_http_h2ws_set_deadline(&t->linger->timer, h2ws_linger_deadline(&t->linger->state));

    return NGX_OK;
}
