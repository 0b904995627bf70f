/* nginx's two buffers are lent for each event, so that an idle WebSocket holds none. */
#include "websocket/ngx_http_h2ws_tunnel.h"

#define NGX_HTTP_H2WS_RELAY_BUFFER (32 * 1024)
#define NGX_HTTP_H2WS_LENT ((ngx_buf_tag_t)&ngx_http_h2ws_module)

static u_char *ngx_http_h2ws_spares[2];
static ngx_uint_t ngx_http_h2ws_nspares;

static ngx_event_handler_pt ngx_http_h2ws_request_handler;
static ngx_event_handler_pt ngx_http_h2ws_upstream_handler;

static ngx_int_t
ngx_http_h2ws_lend(ngx_buf_t *b, ngx_log_t *log)
{
    if (b->start) {
        return NGX_OK;
    }

    b->start = ngx_http_h2ws_nspares ? ngx_http_h2ws_spares[--ngx_http_h2ws_nspares]
                                     : ngx_alloc(NGX_HTTP_H2WS_RELAY_BUFFER, log);

    if (b->start == NULL) {
        return NGX_ERROR;
    }

    b->pos = b->start;
    b->last = b->start;
    b->end = b->start + NGX_HTTP_H2WS_RELAY_BUFFER;
    b->tag = NGX_HTTP_H2WS_LENT;

    return NGX_OK;
}

static void
ngx_http_h2ws_give_back(ngx_buf_t *b)
{
    if (b->start && b->tag == NGX_HTTP_H2WS_LENT) {
        if (ngx_http_h2ws_nspares < sizeof(ngx_http_h2ws_spares) / sizeof(u_char *)) {
            ngx_http_h2ws_spares[ngx_http_h2ws_nspares++] = b->start;

        } else {
            ngx_free(b->start);
        }
    }

    b->start = NULL;
    b->pos = NULL;
    b->last = NULL;
    b->end = NULL;
}

static void
ngx_http_h2ws_take_if_empty(ngx_buf_t *b, ngx_pool_t *pool)
{
    if (b->pos == b->last) {
        if (b->tag != NGX_HTTP_H2WS_LENT) {
            ngx_pfree(pool, b->start);
        }

        ngx_http_h2ws_give_back(b);
    }
}

static void
ngx_http_h2ws_fail(ngx_http_request_t *r)
{
    ngx_connection_t *c = r->connection;

    ngx_http_finalize_request(r, NGX_ERROR);
    ngx_http_run_posted_requests(c);
}

/* epoll reports room to write along with every read, though seldom does anything wait for it. */
static ngx_flag_t
ngx_http_h2ws_is_needless(ngx_http_h2ws_tunnel_t *t, ngx_event_t *ev)
{
    ngx_http_upstream_t *u = t->upstream;
    ngx_connection_t *c = t->request->connection, *backend = u->peer.connection;

    return ev->write && !ev->timer_set && !ev->timedout && backend && !t->client_left &&
           !u->buffer.start && !u->from_client.start && !c->read->ready && !backend->read->ready;
}

/* Stands in for the handlers of all four events, the client's and the backend's. */
static void
ngx_http_h2ws_relay(ngx_event_t *ev)
{
    ngx_connection_t *source = ev->data;
    ngx_http_request_t *r = source->data;
    ngx_connection_t *c = r->connection;
    ngx_http_h2ws_tunnel_t *t = ngx_http_get_module_ctx(r->main, ngx_http_h2ws_module);

    /* There is none once a post_action has begun. */
    if (t && ngx_http_h2ws_is_needless(t, ev)) {
        return;
    }

    if (t && (ngx_http_h2ws_lend(&t->upstream->buffer, c->log) != NGX_OK ||
              ngx_http_h2ws_lend(&t->upstream->from_client, c->log) != NGX_OK)) {
        ngx_http_h2ws_fail(r);
        return;
    }

    if (t) {
        /* The end is worth reading again after any event. */
        c->read->ready |= t->input_ended;
        t->timed_out = source != c && ev->timedout && !t->client_left;
    }

    (source == c ? ngx_http_h2ws_request_handler : ngx_http_h2ws_upstream_handler)(ev);

    if (c->destroyed || t == NULL) {
        return;
    }

    ngx_http_h2ws_take_if_empty(&t->upstream->buffer, r->pool);
    ngx_http_h2ws_take_if_empty(&t->upstream->from_client, r->pool);

    if (t->client_left && ngx_http_h2ws_watch_backend(t) != NGX_OK) {
        ngx_http_h2ws_fail(r);
    }
}

static void
ngx_http_h2ws_close_tunnel(void *data)
{
    ngx_http_h2ws_tunnel_t *t = data;

    if (t->linger && t->linger->timer.timer_set) {
        ngx_del_timer(&t->linger->timer);
    }

    ngx_http_h2ws_give_back(&t->upstream->buffer);
    ngx_http_h2ws_give_back(&t->upstream->from_client);
}

ngx_http_h2ws_tunnel_t *
ngx_http_h2ws_open_tunnel(ngx_http_request_t *r)
{
    ngx_connection_t *c = r->connection, *backend = r->upstream->peer.connection;
    ngx_pool_cleanup_t *cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_h2ws_tunnel_t));

    if (cln == NULL) {
        return NULL;
    }

    *(ngx_http_h2ws_tunnel_t *)cln->data =
        (ngx_http_h2ws_tunnel_t){.request = r, .upstream = r->upstream};
    cln->handler = ngx_http_h2ws_close_tunnel;
    ngx_http_set_ctx(r, cln->data, ngx_http_h2ws_module);

    ngx_http_h2ws_request_handler = c->read->handler;
    ngx_http_h2ws_upstream_handler = backend->read->handler;

    c->read->handler = ngx_http_h2ws_relay;
    c->write->handler = ngx_http_h2ws_relay;
    backend->read->handler = ngx_http_h2ws_relay;
    backend->write->handler = ngx_http_h2ws_relay;

    /* nginx does not limit a tunnel, but would put off its end as if it had. */
    r->limit_rate = 0;
    r->limit_rate_set = 1;

    /* To take back the buffers that nginx starts with. */
    ngx_post_event(c->read, &ngx_posted_events);

    return cln->data;
}
