/* One engine connection on a socket. Its role says what streams are for. */
#ifndef NGX_HTTP_H2WS_CONNECTION_H
#define NGX_HTTP_H2WS_CONNECTION_H

#include "connection/ngx_http_h2ws_log.h"
#include "connection/ngx_http_h2ws_socket.h"

/* The least output that is gathered for one write: all that an urgent frame waits for. */
#define NGX_HTTP_H2WS_MIN_BATCH (32 * 1024)

typedef struct {
    h2ws_role role;
    h2ws_driver driver;
    ngx_connection_handler_pt asked_to_close; /* nginx has set `close` */
    ngx_connection_handler_pt close;
} ngx_http_h2ws_role_t;

typedef enum {
    NGX_HTTP_H2WS_OPEN,
    NGX_HTTP_H2WS_LINGERING, /* all is written; input is discarded */
    NGX_HTTP_H2WS_GONE       /* waits for its last stream to be given up */
} ngx_http_h2ws_state_e;

typedef struct {
    ngx_http_h2ws_socket_t socket; /* first, so that the engine's `user` is both */
    const ngx_http_h2ws_role_t *role;
    ngx_http_core_loc_conf_t *clcf; /* for the socket's settings */
    h2ws_conn *engine;
    ngx_http_h2ws_state_e state;
    ngx_event_t turn;    /* posted, so that output is sent once in a turn of the event loop */
    ngx_queue_t streams; /* the role's */
} ngx_http_h2ws_connection_t;

extern h2ws_system ngx_http_h2ws_system;

/* In a new worker, so that its clock agrees with the others'. */
void ngx_http_h2ws_start_clock(void);

/* Takes over `c`, for a zeroed record whose `role` and `clcf` are set, and perhaps `engine`. */
ngx_int_t ngx_http_h2ws_init_connection(ngx_http_h2ws_connection_t *h2c, ngx_connection_t *c);

/* Closes every stream; and, once there is none, the connection. */
void ngx_http_h2ws_lose(ngx_http_h2ws_connection_t *h2c);
void ngx_http_h2ws_close(ngx_http_h2ws_connection_t *h2c);

/* Only ever brings a timer forward: firing early is safe, and cheaper than moving it. */
void ngx_http_h2ws_set_deadline(ngx_event_t *ev, uint64_t deadline);

/* Follows every call that may give the engine events, output or a new deadline. */
static ngx_inline void
ngx_http_h2ws_wake(ngx_http_h2ws_connection_t *h2c)
{
    ngx_event_t *turn = &h2c->turn;

    ngx_post_event(turn, &ngx_posted_events);
}

#endif
