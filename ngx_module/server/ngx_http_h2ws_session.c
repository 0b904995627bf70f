/* A client's HTTP/2 connection: its settings, its requests, and what nginx asks of it. */
#include "server/ngx_http_h2ws_server.h"

typedef struct {
    ngx_http_h2ws_connection_t h2c; /* first, so that the engine's `user` is both */
    ngx_http_connection_t *http_connection;
    ngx_http_h2ws_log_ctx_t log_ctx;
} ngx_http_h2ws_session_t;

static void
ngx_http_h2ws_handle_event(void *user, const h2ws_event *event)
{
    ngx_http_h2ws_session_t *session = user;
    ngx_connection_t *c = session->h2c.socket.connection;

    if (event->type != H2WS_EVENT_HEAD) {
        ngx_http_h2ws_stream_event(event);
        return;
    }

    if (c->reusable) {
        ngx_reusable_connection(c, 0);
    }

    if (ngx_current_msec - c->start_time > session->h2c.clcf->keepalive_time) {
        h2ws_conn_retire(session->h2c.engine);
    }

    ngx_http_h2ws_open_stream(&session->h2c, session->http_connection, event);
}

/* nginx asks on a reload, at worker_shutdown_timeout, and to reuse an idle connection. */
static void
ngx_http_h2ws_asked_to_close(ngx_connection_t *c)
{
    ngx_http_h2ws_connection_t *h2c = c->data;
    ngx_event_t *turn = &h2c->turn;
    ngx_http_h2ws_stream_t *s;
    ngx_queue_t *q;

    if (c->error) {
        for (q = ngx_queue_head(&h2c->streams); q != ngx_queue_sentinel(&h2c->streams);
             q = ngx_queue_next(q)) {
            s = ngx_queue_data(q, ngx_http_h2ws_stream_t, queue);
            h2ws_stream_reset(s->stream, H2WS_CANCEL);
            s->fake.close = 1;
            s->fake.error = 1;
            ngx_post_event(s->fake.read, &ngx_posted_events);
        }

        ngx_http_h2ws_lose(h2c);

    } else if (ngx_exiting && c->idle) {
        c->idle = 0;
        h2ws_conn_shutdown(h2c->engine, true);

        /* This is outside the event loop, which would sleep on an event posted as usual. */
        ngx_post_event(turn, &ngx_posted_next_events);

    } else if (c->reusable) {
        /* The caller needs the connection at once, and may be filling the shared buffer. */
        u_char goaway[4 * H2WS_OUTPUT_MIN];

        h2ws_conn_abort(h2c->engine, H2WS_NO_ERROR);

        if (h2c->state == NGX_HTTP_H2WS_OPEN) {
            h2ws_conn_drive(h2c->engine, &h2c->role->driver, goaway, sizeof(goaway));
        }

        ngx_http_h2ws_close(h2c);
    }
}

static const ngx_http_h2ws_role_t ngx_http_h2ws_server_role = {
    H2WS_SERVER,
    {ngx_http_h2ws_handle_event,
     ngx_http_h2ws_write,
     ngx_http_h2ws_fill,
     NGX_HTTP_H2WS_MIN_BATCH,
     {NULL}},
    ngx_http_h2ws_asked_to_close,
    ngx_http_close_connection,
};

static void
ngx_http_h2ws_configure(h2ws_conn *engine, ngx_http_conf_ctx_t *ctx, ngx_log_t *log)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(ctx, ngx_http_h2ws_module);
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(ctx, ngx_http_core_module);
    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(ctx, ngx_http_core_module);
    ngx_bufs_t *headers = &cscf->large_client_header_buffers;

    /* Above nginx's limit, which the request enforces so that error_page and the log apply. */
    ngx_http_h2ws_set(engine, H2WS_OPT_MAX_HEADER_LIST, (uint64_t)2 * headers->num * headers->size);
    ngx_http_h2ws_set(engine, H2WS_OPT_MAX_STREAMS, scf->max_streams);
    ngx_http_h2ws_set(engine, H2WS_OPT_MAX_REQUESTS,
                      clcf->keepalive_timeout ? ngx_max(clcf->keepalive_requests, 1) : 1);
    ngx_http_h2ws_set(engine, H2WS_OPT_WINDOW, scf->preread_size);
    ngx_http_h2ws_set(engine, H2WS_OPT_DISTANT_WINDOW, H2WS_DISTANT_WINDOW);
    ngx_http_h2ws_set(engine, H2WS_OPT_SHOW_MISTAKES, 1);
    ngx_http_h2ws_set(engine, H2WS_OPT_WEBSOCKET, scf->websocket);
    ngx_http_h2ws_set(engine, H2WS_OPT_STRICT, scf->strict);
    ngx_http_h2ws_set(engine, H2WS_OPT_TRACE, (log->log_level & NGX_LOG_DEBUG_HTTP) != 0);
    ngx_http_h2ws_time_connection(engine, cscf->client_header_timeout, clcf->client_body_timeout,
                                  clcf->send_timeout, clcf->keepalive_timeout);
}

void
ngx_http_h2ws_serve(ngx_connection_t *c)
{
    ngx_http_h2ws_session_t *session = ngx_palloc(c->pool, sizeof(ngx_http_h2ws_session_t));
    ngx_http_connection_t *hc = c->data;

    c->log->action = "processing HTTP/2 connection";

    if (session) {
        *session = (ngx_http_h2ws_session_t){
            .h2c.role = &ngx_http_h2ws_server_role,
            .h2c.clcf = ngx_http_get_module_loc_conf(hc->conf_ctx, ngx_http_core_module),
            .http_connection = hc,
        };
        ngx_http_h2ws_init_log(c, &session->log_ctx, hc->conf_ctx->loc_conf);
    }

    if (session == NULL || ngx_http_h2ws_init_connection(&session->h2c, c) != NGX_OK) {
        ngx_http_close_connection(c);
        return;
    }

    ngx_http_h2ws_configure(session->h2c.engine, hc->conf_ctx, c->log);

    /* nginx tells a connection that it takes for idle of a reload. */
    c->idle = !ngx_exiting;

    if (ngx_exiting) {
        h2ws_conn_shutdown(session->h2c.engine, true);
    }

    c->read->handler(c->read);
}
