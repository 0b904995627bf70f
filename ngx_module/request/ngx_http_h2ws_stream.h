/* A stream as a request on a fake ngx_connection_t, whose recv, send and send_chain it serves. */
#ifndef NGX_HTTP_H2WS_STREAM_H
#define NGX_HTTP_H2WS_STREAM_H

#include "websocket/ngx_http_h2ws_upgrade.h"

#include "request/ngx_http_h2ws_timers.h"

typedef struct {
    ngx_connection_t fake; /* first, so that a connection is its stream */
    ngx_event_t read;
    ngx_event_t write;
    ngx_log_t log;
    ngx_http_h2ws_log_ctx_t log_ctx;

    ngx_http_h2ws_connection_t *connection;
    ngx_http_request_t *request;
    h2ws_stream *stream;
    ngx_queue_t queue;
    ngx_http_h2ws_tunnel_t *tunnel; /* of a proxied WebSocket */

    /* Offered bytes stay in r->out, and the next one is `skip` bytes into `out`. */
    ngx_chain_t *out;
    off_t skip;
    off_t offered; /* not yet framed */
    off_t filled;  /* framed since the last send_chain() */
    size_t chunk_size;
    ngx_event_handler_pt write_handler; /* nginx's, since a write last blocked */

    unsigned websocket : 1; /* the request asks for one */
    unsigned upgraded : 1;  /* and it is open */
    unsigned expects_continue : 1;
    unsigned responded : 1;
    unsigned cut : 1; /* the engine has ended the response at its declared length */
    unsigned ended : 1;
} ngx_http_h2ws_stream_t;

/* ngx_http_h2ws_stream.c: the engine's HEAD event, and all later ones. */
void ngx_http_h2ws_open_stream(ngx_http_h2ws_connection_t *h2c, ngx_http_connection_t *hc,
                               const h2ws_event *event);
void ngx_http_h2ws_stream_event(const h2ws_event *event);

/* ngx_http_h2ws_fake.c */
ngx_http_h2ws_stream_t *ngx_http_h2ws_create_fake(ngx_http_h2ws_connection_t *h2c);
void ngx_http_h2ws_unshare_tls(void *data);
ngx_int_t ngx_http_h2ws_guard_socket(ngx_http_request_t *r);
ngx_int_t ngx_http_h2ws_add_guards(ngx_conf_t *cf);

/* ngx_http_h2ws_request.c, ngx_http_h2ws_input.c */
void ngx_http_h2ws_run_request(ngx_http_request_t *r, const h2ws_head *head);
ssize_t ngx_http_h2ws_recv(ngx_connection_t *fc, u_char *buf, size_t size);

/* ngx_http_h2ws_response.c */
ngx_int_t ngx_http_h2ws_add_filters(ngx_conf_t *cf);
ngx_int_t ngx_http_h2ws_end_response(ngx_http_h2ws_stream_t *s);

/* ngx_http_h2ws_output.c. The third is a driver's `fill`. */
ssize_t ngx_http_h2ws_send(ngx_connection_t *fc, u_char *buf, size_t size);
ngx_chain_t *ngx_http_h2ws_send_chain(ngx_connection_t *fc, ngx_chain_t *in, off_t limit);
size_t ngx_http_h2ws_fill(void *user, const h2ws_gap *gap);

/* ngx_http_h2ws_variables.c */
ngx_int_t ngx_http_h2ws_add_variables(ngx_conf_t *cf);
ngx_int_t ngx_http_h2ws_add_http2_variable(ngx_conf_t *cf);

/* NULL for a request that did not come through h2ws. */
static ngx_inline ngx_http_h2ws_stream_t *
ngx_http_h2ws_get_stream(ngx_http_request_t *r)
{
    return r->connection->recv == ngx_http_h2ws_recv ? (ngx_http_h2ws_stream_t *)r->connection
                                                     : NULL;
}

#endif
