/* A socket that takes all that is written to it, and keeps what has to wait. */
#ifndef NGX_HTTP_H2WS_SOCKET_H
#define NGX_HTTP_H2WS_SOCKET_H

#include "ngx_http_h2ws.h"

/* The most for one write. */
#define NGX_HTTP_H2WS_MAX_BATCH (256 * 1024)

/* It has to last as long as the connection's TLS object. */
typedef struct {
    ngx_connection_t *connection;
    ngx_recv_pt recv;        /* nginx's */
    ngx_send_pt send;        /* nginx's */
    ngx_msec_t send_timeout; /* 0 leaves the write event's timer to others */
    h2ws_backlog unsent;

    unsigned own_bio : 1;
    unsigned drained : 1; /* it has been read empty; clear this when more may have come */
    unsigned write_failed : 1;
} ngx_http_h2ws_socket_t;

ngx_int_t ngx_http_h2ws_init_socket(ngx_http_h2ws_socket_t *socket, ngx_connection_t *c,
                                    ngx_msec_t send_timeout);

/* As nginx's recv(). */
ssize_t ngx_http_h2ws_read_socket(ngx_http_h2ws_socket_t *socket, u_char *buf, size_t size);

/* The engine's `send`, for a `user` that starts with a socket. */
int ngx_http_h2ws_write(void *user, const void *data, size_t size);

ngx_int_t ngx_http_h2ws_shutdown_socket(ngx_connection_t *c);

#endif
