/*
 * Whom an error-log line names while realip has had no request to work on: for the connection, and
 * for a request that is refused before its phases.
 */
#ifndef NGX_HTTP_H2WS_LOG_H
#define NGX_HTTP_H2WS_LOG_H

#include "ngx_http_h2ws.h"

typedef struct {
    ngx_http_log_ctx_t http; /* first, since nginx takes a log's `data` for that */
    void **loc_conf;         /* of the connection's server */
} ngx_http_h2ws_log_ctx_t;

/* Takes over the log of a connection without a request. `ctx` has to last as long as it. */
void ngx_http_h2ws_init_log(ngx_connection_t *c, ngx_http_h2ws_log_ctx_t *ctx, void **loc_conf);

/* Gives a copy of that log back to nginx, for a request that starts its phases. */
void ngx_http_h2ws_release_log(ngx_log_t *log);

#endif
