/*
 * The nginx module. A client's connection feeds one engine connection, and each stream runs as an
 * ordinary request on a fake ngx_connection_t whose recv, send and send_chain are the stream.
 */
#ifndef NGX_HTTP_H2WS_H
#define NGX_HTTP_H2WS_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <nginx.h>

#include "request/ngx_http_h2ws_timers.h"

#if (nginx_version < 1022000)
#error h2ws needs nginx 1.22 or later
#endif

extern ngx_module_t ngx_http_h2ws_module;

#pragma GCC visibility push(hidden)

/* The most output that is gathered for one write to a socket. */
#define NGX_HTTP_H2WS_MAX_BATCH (256 * 1024)

typedef struct {
    ngx_flag_t enabled; /* in any server */
    ngx_flag_t tuned;   /* a WebSocket directive is in force somewhere */
    ngx_msec_t longest_drain;
    ngx_shm_zone_t *zone;
} ngx_http_h2ws_main_conf_t;

typedef struct {
    ngx_flag_t enable;
    ngx_flag_t websocket;
    ngx_flag_t strict;
    ngx_uint_t max_streams;

    /* From directives of nginx's own, which not every nginx has. */
    ngx_uint_t http2_max_streams;
    size_t preread_size;
    ngx_uint_t max_headers;
    ngx_flag_t http2;
    ngx_flag_t http3;
    ngx_flag_t http3_hq;
} ngx_http_h2ws_srv_conf_t;

typedef struct {
    ngx_msec_t ping;
    ngx_msec_t drain;
    size_t max_message;
    size_t chunk_size; /* http2_chunk_size, or 0 */
    void **stream_loc_conf;
} ngx_http_h2ws_loc_conf_t;

typedef enum {
    NGX_HTTP_H2WS_OPEN,
    NGX_HTTP_H2WS_LINGERING, /* all is written; input is discarded */
    NGX_HTTP_H2WS_GONE       /* waits for its last request */
} ngx_http_h2ws_state_e;

typedef struct {
    ngx_connection_t *connection;
    ngx_http_connection_t *http_connection;
    h2ws_conn *engine;
    ngx_http_h2ws_state_e state;

    ngx_event_t turn; /* posted, so that output is flushed once in a turn of the event loop */
    ngx_queue_t streams;
    ngx_queue_t finished; /* streams whose request has been freed */

    ngx_buf_t *unsent;  /* what the socket did not take */
    size_t tls_replies; /* the bytes of it that TLS has added by itself */
    size_t batch;

    unsigned own_bio : 1;
    unsigned drained : 1; /* the socket has been read empty since its last event */
    unsigned write_failed : 1;
} ngx_http_h2ws_connection_t;

typedef struct ngx_http_h2ws_linger_s ngx_http_h2ws_linger_t;

typedef struct {
    ngx_connection_t fake; /* first, so that a connection is its stream */
    ngx_event_t read;
    ngx_event_t write;
    ngx_log_t log;
    ngx_http_log_ctx_t log_ctx;

    ngx_http_h2ws_connection_t *connection;
    ngx_http_request_t *request;
    h2ws_stream *stream;
    ngx_queue_t queue;

    /* Offered bytes stay in r->out, and the next one is `skip` bytes into `out`. */
    ngx_chain_t *out;
    off_t skip;
    off_t offered; /* not yet framed */
    off_t filled;  /* framed since the last send_chain() */
    size_t chunk_size;
    ngx_event_handler_pt write_handler; /* nginx's, since a write last blocked */

    /* The chunked framing of a request body without a length. */
    size_t chunk_rest;
    ngx_str_t framing;
    u_char chunk_line[NGX_SIZE_T_LEN + sizeof(CRLF)];

    ngx_http_upstream_t *upstream;  /* of a proxied tunnel */
    ngx_http_h2ws_linger_t *linger; /* once its client has left */

    unsigned websocket : 1;
    unsigned tunnel : 1; /* the WebSocket is open */
    unsigned input_ended : 1;
    unsigned lingering : 1; /* the backend has been sent the end */
    unsigned chunked : 1;
    unsigned last_chunk : 1;
    unsigned expects_continue : 1;
    unsigned responded : 1;
    unsigned ends_with_request : 1; /* no last_buf is to be expected */
    unsigned ended : 1;
    unsigned closed : 1;
} ngx_http_h2ws_stream_t;

/* ngx_http_h2ws_accept.c */
void ngx_http_h2ws_accept(ngx_connection_t *c);
void ngx_http_h2ws_offer_alpn(ngx_http_conf_ctx_t *server);

/* ngx_http_h2ws_connection.c */
void ngx_http_h2ws_init_connection(ngx_connection_t *c);

/* ngx_http_h2ws_socket.c */
ngx_int_t ngx_http_h2ws_init_socket(ngx_http_h2ws_connection_t *h2c);
ngx_int_t ngx_http_h2ws_write(ngx_http_h2ws_connection_t *h2c, u_char *data, size_t size);
ngx_int_t ngx_http_h2ws_write_unsent(ngx_http_h2ws_connection_t *h2c);
ngx_int_t ngx_http_h2ws_shutdown_socket(ngx_connection_t *c);

/* ngx_http_h2ws_stream.c */
void ngx_http_h2ws_handle_event(ngx_http_h2ws_connection_t *h2c, const h2ws_event *event);
void ngx_http_h2ws_report_timeout(ngx_http_h2ws_stream_t *s);

/* ngx_http_h2ws_request.c */
void ngx_http_h2ws_run_request(ngx_http_request_t *r, const h2ws_head *head);

/* ngx_http_h2ws_input.c */
ssize_t ngx_http_h2ws_recv(ngx_connection_t *fc, u_char *buf, size_t size);

/* ngx_http_h2ws_output.c */
ssize_t ngx_http_h2ws_send(ngx_connection_t *fc, u_char *buf, size_t size);
ngx_chain_t *ngx_http_h2ws_send_chain(ngx_connection_t *fc, ngx_chain_t *in, off_t limit);
size_t ngx_http_h2ws_fill(const h2ws_gap *gap);

/* ngx_http_h2ws_filter_module.c */
ngx_int_t ngx_http_h2ws_end_response(ngx_http_h2ws_stream_t *s);

/* ngx_http_h2ws_tunnel.c */
void ngx_http_h2ws_open_tunnel(ngx_http_h2ws_stream_t *s);
void ngx_http_h2ws_close_tunnel(ngx_http_h2ws_stream_t *s);

/* ngx_http_h2ws_linger.c */
ssize_t ngx_http_h2ws_discard(ngx_http_h2ws_stream_t *s, size_t size);
ngx_flag_t ngx_http_h2ws_await_backend(ngx_http_h2ws_stream_t *s);
ngx_int_t ngx_http_h2ws_watch_backend(ngx_http_h2ws_stream_t *s);
void ngx_http_h2ws_del_linger_timer(ngx_http_h2ws_stream_t *s);

/* ngx_http_h2ws_internals.c */
void *ngx_http_h2ws_find_setting(ngx_conf_t *cf, ngx_http_conf_ctx_t *ctx, const char *module,
                                 const char *directive);
void ngx_http_h2ws_serve_http1(ngx_connection_t *c);
void ngx_http_h2ws_serve_native_http2(ngx_connection_t *c);
ngx_int_t ngx_http_h2ws_init_fake(ngx_http_h2ws_stream_t *s);
ngx_int_t ngx_http_h2ws_guard_socket(ngx_http_request_t *r);
ngx_int_t ngx_http_h2ws_add_guards(ngx_conf_t *cf);

/* ngx_http_h2ws_checks.c */
void ngx_http_h2ws_check_ports(ngx_conf_t *cf);
char *ngx_http_h2ws_check_location(ngx_conf_t *cf, void *parent, void *child);

/* ngx_http_h2ws_status.c */
extern h2ws_metrics *ngx_http_h2ws_metrics;
ngx_int_t ngx_http_h2ws_add_zone(ngx_conf_t *cf);
ngx_int_t ngx_http_h2ws_claim_metrics(ngx_cycle_t *cycle);
ngx_int_t ngx_http_h2ws_status_handler(ngx_http_request_t *r);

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

/* Follows every call that may give the engine events, output or a new deadline. */
static ngx_inline void
ngx_http_h2ws_wake(ngx_http_h2ws_connection_t *h2c)
{
    ngx_event_t *turn = &h2c->turn;

    ngx_post_event(turn, &ngx_posted_events);
}

#pragma GCC visibility pop

#endif
