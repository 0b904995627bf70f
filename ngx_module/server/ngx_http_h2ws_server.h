/* The server role: a client's connection, from accept() on. */
#ifndef NGX_HTTP_H2WS_SERVER_H
#define NGX_HTTP_H2WS_SERVER_H

#include "request/ngx_http_h2ws_stream.h"

/* ngx_http_h2ws_accept.c */
void ngx_http_h2ws_accept(ngx_connection_t *c);
void ngx_http_h2ws_offer_alpn(ngx_http_conf_ctx_t *server);

/* ngx_http_h2ws_session.c and ngx_http_h2ws_native.c: who serves the connection. */
void ngx_http_h2ws_serve(ngx_connection_t *c);
void ngx_http_h2ws_serve_http1(ngx_connection_t *c);
void ngx_http_h2ws_serve_native_http2(ngx_connection_t *c);

#endif
