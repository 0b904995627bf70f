/* A stream's life in nginx: the engine's events become events of the fake connection. */
#include "ngx_http_h2ws.h"

#define NGX_HTTP_H2WS_LEAN_POOL 256

/* nginx's own timers end a request that waits too long, and the engine has to be told why. */
void
ngx_http_h2ws_report_timeout(ngx_http_h2ws_stream_t *s)
{
    if (s->fake.timedout && (s->read.timedout || s->write.timedout)) {
        h2ws_stream_time_out(s->stream);
    }
}

static void
ngx_http_h2ws_retire(ngx_http_h2ws_stream_t *s)
{
#if (NGX_SSL || NGX_COMPAT)
    /* ngx_http_close_connection() comes next, and would shut the shared TLS down. */
    s->fake.ssl = NULL;
#endif

    ngx_queue_remove(&s->queue);
    ngx_queue_insert_tail(&s->connection->finished, &s->queue);
    ngx_http_h2ws_wake(s->connection);
}

static void
ngx_http_h2ws_stream_cleanup(void *data)
{
    ngx_http_h2ws_stream_t *s = data;

    ngx_http_h2ws_report_timeout(s);
    ngx_http_h2ws_close_tunnel(s);
    ngx_http_h2ws_retire(s);

    if (s->offered) {
        /* They go with the request's pool. */
        h2ws_stream_reset(s->stream, H2WS_INTERNAL_ERROR);

    } else if (s->ends_with_request && !s->fake.error) {
        h2ws_stream_end(s->stream, NULL, 0);

    } else if (s->responded && !s->ended && !s->tunnel) {
        /* Released after the flush, so that what there is of the response precedes the reset. */
        h2ws_stream_set_user(s->stream, NULL);
        return;
    }

    h2ws_stream_release(s->stream);
    s->stream = NULL;
}

/* A WebSocket keeps its request for long, so the pool and the header list grow in small steps. */
static ngx_http_request_t *
ngx_http_h2ws_create_lean_request(ngx_http_h2ws_stream_t *s)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(
        s->connection->http_connection->conf_ctx, ngx_http_core_module);
    size_t configured = cscf->request_pool_size;
    ngx_http_request_t *r;
    ngx_list_t headers;

    cscf->request_pool_size = NGX_HTTP_H2WS_LEAN_POOL;
    r = ngx_http_create_request(&s->fake);
    cscf->request_pool_size = configured;

    if (r && ngx_list_init(&headers, r->pool, 4, sizeof(ngx_table_elt_t)) == NGX_OK) {
        ngx_pfree(r->pool, r->headers_out.headers.part.elts);
        r->headers_out.headers.part.elts = headers.part.elts;
        r->headers_out.headers.nalloc = headers.nalloc;
    }

    return r;
}

static void
ngx_http_h2ws_open_stream(ngx_http_h2ws_connection_t *h2c, const h2ws_event *event)
{
    ngx_connection_t *c = h2c->connection;
    ngx_http_core_loc_conf_t *clcf;
    ngx_http_h2ws_stream_t *s;
    ngx_pool_cleanup_t *cln;
    ngx_http_request_t *r;

    if (c->reusable) {
        ngx_reusable_connection(c, 0);
    }

    clcf = ngx_http_get_module_loc_conf(h2c->http_connection->conf_ctx, ngx_http_core_module);

    if (ngx_current_msec - c->start_time > clcf->keepalive_time) {
        h2ws_conn_shutdown(h2c->engine, false);
    }

    s = ngx_alloc(sizeof(ngx_http_h2ws_stream_t), c->log);

    if (s) {
        *s = (ngx_http_h2ws_stream_t){.connection = h2c, .stream = event->stream};
    }

    if (s == NULL || ngx_http_h2ws_init_fake(s) != NGX_OK) {
        ngx_free(s);
        h2ws_stream_release(event->stream);
        return;
    }

    ngx_queue_insert_tail(&h2c->streams, &s->queue);
    c->requests++;

    r = event->head->websocket ? ngx_http_h2ws_create_lean_request(s)
                               : ngx_http_create_request(&s->fake);
    cln = r ? ngx_pool_cleanup_add(r->pool, 0) : NULL;

    if (cln == NULL) {
        if (r) {
            ngx_http_free_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
        }

        ngx_http_h2ws_retire(s);
        ngx_http_close_connection(&s->fake);
        return;
    }

    cln->handler = ngx_http_h2ws_stream_cleanup;
    cln->data = s;

    s->fake.data = r;
    s->request = r;
    s->websocket = event->head->websocket;
    s->chunked = event->head->has_body && event->head->content_length < 0 && !s->websocket;
    h2ws_stream_set_user(s->stream, s);
    ngx_http_h2ws_time_request(s->stream);

    r->headers_in.chunked = s->chunked;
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

    s->closed = 1;

    /* A tunnel ends when it has been read to its end, so that the last messages get through. */
    if (!s->tunnel) {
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
ngx_http_h2ws_handle_event(ngx_http_h2ws_connection_t *h2c, const h2ws_event *event)
{
    ngx_http_h2ws_stream_t *s = event->user;

    if (event->type == H2WS_EVENT_HEAD) {
        ngx_http_h2ws_open_stream(h2c, event);

    } else if (s == NULL) {
        return;

    } else if (event->type == H2WS_EVENT_READABLE) {
        ngx_http_h2ws_raise(&s->read);

    } else if (event->type == H2WS_EVENT_WRITABLE) {
        ngx_http_h2ws_raise(&s->write);

    } else {
        ngx_http_h2ws_stream_closed(s);
    }
}
