/*
 * A WebSocket on HTTP/1.1. From its 101 on, the connection's recv(), send() and send_chain() pass
 * through the engine, so the proxy and scripts go on as they would without it.
 */
#ifndef NGX_HTTP_H2WS_UPGRADE_H
#define NGX_HTTP_H2WS_UPGRADE_H

#include "board/ngx_http_h2ws_board.h"
#include "websocket/ngx_http_h2ws_tunnel.h"

typedef struct {
    ngx_http_h2ws_socket_t socket; /* first, so that the engine's `user` is both */
    h2ws_upgrade *engine;
    ngx_http_request_t *request;
    ngx_http_h2ws_tunnel_t *tunnel; /* of a proxied WebSocket */
    ngx_event_t turn;               /* posted after each read and write, and the engine's timer */
    ngx_event_handler_pt handler;   /* nginx's, for both events */
    size_t owed;                    /* taken from a sender that has not been told so */

    unsigned in_head : 1;   /* what is sent is the 101 */
    unsigned held_back : 1; /* the handler has left input unread */
    unsigned unread : 1;    /* the socket may hold input */
    unsigned hung_up : 1;   /* the read event's pending_eof, which a script sees later */
    unsigned closing : 1;   /* the proxy has ended, and the client has yet to answer a Close */
    unsigned shut : 1;
    unsigned closed : 1;
} ngx_http_h2ws_upgrade_t;

/* NULL unless the connection carries such a WebSocket. */
ngx_http_h2ws_upgrade_t *ngx_http_h2ws_get_upgrade(ngx_connection_t *c);

/* Sends the header of a 101 through `filter`, and takes the connection. */
ngx_int_t ngx_http_h2ws_open_upgrade(ngx_http_request_t *r, const h2ws_rules *rules,
                                     ngx_flag_t extensions,
                                     ngx_http_output_header_filter_pt filter);

/* Has the engine send what waits, and returns its result. */
int ngx_http_h2ws_drive_upgrade(ngx_http_h2ws_upgrade_t *up);

/* ngx_http_h2ws_handshake.c. The first stands in for `filter`, for any request on HTTP/1.1. */
ngx_int_t ngx_http_h2ws_upgrade_filter(ngx_http_request_t *r,
                                       ngx_http_output_header_filter_pt filter);
ngx_int_t ngx_http_h2ws_add_handshake_check(ngx_conf_t *cf);

/* ngx_http_h2ws_upgrade_io.c */
ssize_t ngx_http_h2ws_upgrade_recv(ngx_connection_t *c, u_char *buf, size_t size);
ssize_t ngx_http_h2ws_upgrade_send(ngx_connection_t *c, u_char *buf, size_t size);
ngx_chain_t *ngx_http_h2ws_upgrade_send_chain(ngx_connection_t *c, ngx_chain_t *in, off_t limit);
void ngx_http_h2ws_read_ahead(ngx_http_h2ws_upgrade_t *up);

/* A bit of `buffered` among NGX_LOWLEVEL_BUFFERED that nginx does not use. */
#define NGX_HTTP_H2WS_BUFFERED 0x08

/* Follows every call that may give the engine output or a new deadline. */
static ngx_inline void
ngx_http_h2ws_wake_upgrade(ngx_http_h2ws_upgrade_t *up)
{
    ngx_event_t *turn = &up->turn;

    ngx_post_event(turn, &ngx_posted_events);
}

/* The handler is done, and nginx waits for the client to close. It marks only that as reusable. */
static ngx_inline ngx_flag_t
ngx_http_h2ws_is_lingering(ngx_connection_t *c)
{
    return c->reusable;
}

#endif
