/* A stream's life in nginx: the engine's events become events of the fake connection. */
#include "request/ngx_http_h2ws_stream.h"

#define NGX_HTTP_H2WS_LEAN_POOL 256

static void
ngx_http_h2ws_stream_cleanup(void *data)
{
    h2ws_stream_release(data);
}

/* nginx's own timers end a request that waits too long. This runs before it is logged. */
static void
ngx_http_h2ws_report_timeout(void *data)
{
    ngx_http_h2ws_stream_t *s = data;

    if (s->fake.timedout && (s->read.timedout || s->write.timedout)) {
        h2ws_stream_time_out(s->stream);

    } else if (s->tunnel && s->tunnel->timed_out) {
        h2ws_stream_note_timeout(s->stream);
    }
}

static void
ngx_http_h2ws_shrink_list(ngx_list_t *empty, ngx_uint_t n)
{
    void *elts = ngx_palloc(empty->pool, n * empty->size);

    if (elts) {
        ngx_pfree(empty->pool, empty->part.elts);
        empty->part.elts = elts;
        empty->nalloc = n;
    }
}

/* A WebSocket keeps its request for long, so the pool and the header lists grow in small steps. */
static ngx_http_request_t *
ngx_http_h2ws_create_lean_request(ngx_connection_t *fc, ngx_http_connection_t *hc)
{
    ngx_http_core_srv_conf_t *cscf =
        ngx_http_get_module_srv_conf(hc->conf_ctx, ngx_http_core_module);
    size_t configured = cscf->request_pool_size;
    ngx_http_request_t *r;

    cscf->request_pool_size = NGX_HTTP_H2WS_LEAN_POOL;
    r = ngx_http_create_request(fc);
    cscf->request_pool_size = configured;

    if (r) {
        ngx_http_h2ws_shrink_list(&r->headers_out.headers, 4);
        ngx_http_h2ws_shrink_list(&r->headers_out.trailers, 1);
    }

    return r;
}

void
ngx_http_h2ws_open_stream(ngx_http_h2ws_connection_t *h2c, ngx_http_connection_t *hc,
                          const h2ws_event *event)
{
    ngx_http_h2ws_stream_t *s = ngx_http_h2ws_create_fake(h2c);
    ngx_pool_cleanup_t *release = s ? ngx_pool_cleanup_add(s->fake.pool, 0) : NULL, *unshare = NULL;
    ngx_http_cleanup_t *report = NULL;
    ngx_http_request_t *r = NULL;

    h2c->socket.connection->requests++;

    if (release) {
        s->fake.data = hc;
        r = event->head->websocket ? ngx_http_h2ws_create_lean_request(&s->fake, hc)
                                   : ngx_http_create_request(&s->fake);
    }

    if (r == NULL || (unshare = ngx_pool_cleanup_add(r->pool, 0)) == NULL ||
        (report = ngx_http_cleanup_add(r, 0)) == NULL) {
        if (r) {
            ngx_http_free_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
        }

        if (s) {
            ngx_http_h2ws_unshare_tls(s);
            ngx_http_close_connection(&s->fake);
        }

        h2ws_stream_release(event->stream);
        return;
    }

    release->handler = ngx_http_h2ws_stream_cleanup;
    release->data = event->stream;
    unshare->handler = ngx_http_h2ws_unshare_tls;
    unshare->data = s;
    report->handler = ngx_http_h2ws_report_timeout;
    report->data = s;

    s->stream = event->stream;
    s->fake.data = r;
    s->request = r;
    s->websocket = event->head->websocket;
    h2ws_stream_set_user(s->stream, s);
    ngx_http_h2ws_time_request(s->stream);

    r->request_length = (off_t)h2ws_stream_info(s->stream, H2WS_INFO_HEAD_IN);

    /* nginx sets this for TLS, but files are read straight into the frames. */
    r->main_filter_need_in_memory = 0;

    ngx_http_h2ws_run_request(r, event->head);
    ngx_http_run_posted_requests(&s->fake);
}

static void
ngx_http_h2ws_raise(ngx_event_t *ev)
{
    ngx_connection_t *fc = ev->data;

    if (fc->destroyed) {
        return;
    }

    if (ev->posted) {
        ngx_delete_posted_event(ev);
    }

    ev->ready = 1;
    ev->handler(ev);
}

static void
ngx_http_h2ws_stream_closed(ngx_http_h2ws_stream_t *s)
{
    h2ws_cause cause = (h2ws_cause)h2ws_stream_info(s->stream, H2WS_INFO_CAUSE);
    ngx_http_request_t *r = s->request;
    ngx_http_request_body_t *rb = r->request_body;

    if (s->tunnel) {
        s->tunnel->client_left = 1;
    }

    /* A WebSocket ends when it has been read to its end, so that the last messages get through. */
    if (!s->upgraded) {
        if (cause == H2WS_CAUSE_COMPLETE) {
            return;
        }

        s->fake.sent += s->filled;
        s->filled = 0;
        s->fake.error = 1;
        s->read.pending_eof = 1;

        /* nginx's reader of a whole body would log 400, where its own HTTP/2 logs 499. */
        if (rb && rb->buf && rb->rest > 0 && !r->reading_body && !r->header_sent) {
            ngx_log_error(NGX_LOG_INFO, &s->log, 0, "client prematurely closed stream");
            ngx_http_finalize_request(r, NGX_HTTP_CLIENT_CLOSED_REQUEST);
            ngx_http_run_posted_requests(&s->fake);
            return;
        }
    }

    ngx_http_h2ws_raise(&s->read);
    ngx_http_h2ws_raise(&s->write);
}

void
ngx_http_h2ws_stream_event(const h2ws_event *event)
{
    ngx_http_h2ws_stream_t *s = event->user;

    if (event->type == H2WS_EVENT_CLOSED) {
        ngx_http_h2ws_stream_closed(s);

    } else {
        ngx_http_h2ws_raise(event->type == H2WS_EVENT_READABLE ? &s->read : &s->write);
    }
}
