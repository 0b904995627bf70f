/*
 * An open WebSocket. nginx relays a proxied one as it does on HTTP/1.1, but its two buffers are
 * lent to it for each event and taken back when empty, so that an idle tunnel holds none.
 */
#include "ngx_http_h2ws.h"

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
    ngx_connection_t *fc = r->connection;

    ngx_http_finalize_request(r, NGX_ERROR);
    ngx_http_run_posted_requests(fc);
}

/* Stands in for the handlers of all four events, the stream's and the backend's. */
static void
ngx_http_h2ws_relay(ngx_event_t *ev)
{
    ngx_connection_t *c = ev->data;
    ngx_http_request_t *r = c->data;
    ngx_connection_t *fc = r->connection;
    ngx_http_h2ws_stream_t *s = ngx_http_h2ws_get_stream(r);
    ngx_http_upstream_t *u = s->upstream;

    if (ngx_http_h2ws_lend(&u->buffer, fc->log) != NGX_OK ||
        ngx_http_h2ws_lend(&u->from_client, fc->log) != NGX_OK) {
        ngx_http_h2ws_fail(r);
        return;
    }

    /* The end is worth reading again after any event. */
    fc->read->ready |= s->input_ended;

    (c == fc ? ngx_http_h2ws_request_handler : ngx_http_h2ws_upstream_handler)(ev);

    if (fc->destroyed) {
        return;
    }

    ngx_http_h2ws_take_if_empty(&u->buffer, r->pool);
    ngx_http_h2ws_take_if_empty(&u->from_client, r->pool);

    if (ngx_http_h2ws_watch_backend(s) != NGX_OK) {
        ngx_http_h2ws_fail(r);
    }
}

void
ngx_http_h2ws_open_tunnel(ngx_http_h2ws_stream_t *s)
{
    ngx_http_upstream_t *u = s->request->upstream;
    ngx_connection_t *backend = u && u->upgrade ? u->peer.connection : NULL;

    s->tunnel = 1;

    if (backend == NULL) {
        return;
    }

    s->upstream = u;
    ngx_http_h2ws_request_handler = s->read.handler;
    ngx_http_h2ws_upstream_handler = backend->read->handler;

    s->read.handler = ngx_http_h2ws_relay;
    s->write.handler = ngx_http_h2ws_relay;
    backend->read->handler = ngx_http_h2ws_relay;
    backend->write->handler = ngx_http_h2ws_relay;

    /* To take back the buffers that nginx starts with. */
    ngx_post_event(s->fake.read, &ngx_posted_events);
}

void
ngx_http_h2ws_close_tunnel(ngx_http_h2ws_stream_t *s)
{
    if (s->upstream) {
        ngx_http_h2ws_del_linger_timer(s);
        ngx_http_h2ws_give_back(&s->upstream->buffer);
        ngx_http_h2ws_give_back(&s->upstream->from_client);
    }
}
