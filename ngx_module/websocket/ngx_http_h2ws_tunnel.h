/* A proxied WebSocket, which nginx relays as ever. Nothing here knows the client's transport. */
#ifndef NGX_HTTP_H2WS_TUNNEL_H
#define NGX_HTTP_H2WS_TUNNEL_H

#include "upstream/ngx_http_h2ws_upstream.h"

typedef struct {
    ngx_event_t timer;
    h2ws_linger state;
} ngx_http_h2ws_linger_t;

/* The request's context. */
typedef struct {
    ngx_http_request_t *request;
    ngx_http_upstream_t *upstream;
    ngx_http_h2ws_linger_t *linger; /* made when the client has left */
    unsigned client_left : 1;
    unsigned timed_out : 1; /* by proxy_read_timeout or proxy_send_timeout */
    unsigned waiting : 1;   /* the last read found a message that the rate holds back */
    unsigned input_ended : 1;
    unsigned shut : 1; /* the backend has been sent the end */
    unsigned over : 1; /* and has had its time to close */
} ngx_http_h2ws_tunnel_t;

/* Call with the 101 of a request that has an upgraded backend. NULL without memory. */
ngx_http_h2ws_tunnel_t *ngx_http_h2ws_open_tunnel(ngx_http_request_t *r);

/* ngx_http_h2ws_linger.c */
ssize_t ngx_http_h2ws_discard(ngx_http_h2ws_tunnel_t *t, size_t size);
ngx_flag_t ngx_http_h2ws_await_backend(ngx_http_h2ws_tunnel_t *t);
ngx_int_t ngx_http_h2ws_watch_backend(ngx_http_h2ws_tunnel_t *t);

#endif
