/*
 * h2ws_multiplex. Once the balancer has chosen a server, nginx is handed a fake connection, on
 * which it speaks HTTP/1.1 to a channel of the engine's pool.
 */
#ifndef NGX_HTTP_H2WS_UPSTREAM_H
#define NGX_HTTP_H2WS_UPSTREAM_H

#include "connection/ngx_http_h2ws_connection.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

/* All that decides where a connection goes and how, and its digest. */
typedef struct {
    ngx_str_t ssl_name, certificate, certificate_key; /* each is followed by a NUL */
    u_char key[SHA256_DIGEST_LENGTH];
    ngx_flag_t tls;
} ngx_http_h2ws_target_t;

/* One try of a request on a shared connection. */
typedef struct {
    ngx_connection_t fake; /* first, so that a connection is its record */
    ngx_event_t read;
    ngx_event_t write;
    ngx_event_t step; /* posted for each change of the channel, until its response has begun */

    ngx_http_request_t *request;
    h2ws_channel *channel;
    ngx_http_h2ws_target_t target;
    ngx_http_upstream_handler_pt send_request; /* nginx's, once it has run */

    unsigned connected : 1; /* as nginx sees it */
    unsigned answered : 1;
    unsigned failed : 1;
} ngx_http_h2ws_channel_t;

/* ngx_http_h2ws_peer.c */
char *ngx_http_h2ws_set_multiplex(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
void ngx_http_h2ws_wrap_balancers(ngx_conf_t *cf);

/* Connects a copy of a request's peer to the server that its balancer has chosen. */
ngx_int_t ngx_http_h2ws_connect_anew(ngx_peer_connection_t *pc);

/* ngx_http_h2ws_channel.c. The first returns as a balancer does; NGX_OK leaves it to nginx. */
ngx_int_t ngx_http_h2ws_open_channel(ngx_http_request_t *r, ngx_uint_t streams);
void ngx_http_h2ws_close_channel(ngx_http_h2ws_channel_t *ch);

/* NULL for a real connection, or for none. */
ngx_http_h2ws_channel_t *ngx_http_h2ws_get_channel(ngx_connection_t *c);

/* ngx_http_h2ws_channel_io.c */
ssize_t ngx_http_h2ws_channel_recv(ngx_connection_t *c, u_char *buf, size_t size);
ssize_t ngx_http_h2ws_channel_recv_chain(ngx_connection_t *c, ngx_chain_t *in, off_t limit);
ssize_t ngx_http_h2ws_channel_send(ngx_connection_t *c, u_char *buf, size_t size);
ngx_chain_t *ngx_http_h2ws_channel_send_chain(ngx_connection_t *c, ngx_chain_t *in, off_t limit);

/* For a real connection or a fake: what it has yet to deliver, and the end of its output. */
size_t ngx_http_h2ws_undelivered(ngx_connection_t *backend);
ngx_int_t ngx_http_h2ws_shutdown_backend(ngx_connection_t *backend);

/* ngx_http_h2ws_trunk.c */
ngx_int_t ngx_http_h2ws_dial(ngx_http_h2ws_channel_t *ch, h2ws_pool *pool);
void ngx_http_h2ws_wake_trunk(void *trunk);

/* Closes any real connection to a backend at once, and destroys its pool. */
void ngx_http_h2ws_close_backend(ngx_connection_t *c);

/* ngx_http_h2ws_target.c */
ngx_int_t ngx_http_h2ws_find_target(ngx_http_request_t *r, ngx_http_h2ws_target_t *target);

#if (NGX_HTTP_SSL)

/* Gives `c` a TLS object for that target. Its `data` must start with a trunk's record. */
ngx_int_t ngx_http_h2ws_create_tls(ngx_http_request_t *r, ngx_http_h2ws_target_t *target,
                                   ngx_connection_t *c);

/* After the handshake: NGX_OK for HTTP/2, NGX_DECLINED for another protocol, or NGX_ERROR. */
ngx_int_t ngx_http_h2ws_check_tls(ngx_connection_t *c);

#endif

/* A shared connection. It outlives the request that dialled it, so it has copies. */
typedef struct {
    ngx_http_h2ws_connection_t connection; /* first */
    h2ws_pool *pool;
    ngx_log_t log;
    ngx_str_t name, verified_name;
    u_char key[SHA256_DIGEST_LENGTH];
    ngx_flag_t verify;
} ngx_http_h2ws_trunk_t;

#endif
