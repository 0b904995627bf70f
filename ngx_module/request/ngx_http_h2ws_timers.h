/*
 * Which waits the engine times for nginx. The simulation includes this file, to check that no wait
 * is left without a timer, so it uses nothing of nginx's.
 */
#ifndef NGX_HTTP_H2WS_TIMERS_H
#define NGX_HTTP_H2WS_TIMERS_H

#include "h2ws.h"

/* nginx takes larger values than the engine does. */
#define ngx_http_h2ws_option(value) ((value) < INT32_MAX ? (value) : INT32_MAX)

static inline void
ngx_http_h2ws_set(h2ws_conn *engine, h2ws_option option, uint64_t value)
{
    h2ws_conn_set(engine, option, ngx_http_h2ws_option(value));
}

/* From client_header_timeout, client_body_timeout, send_timeout and keepalive_timeout. */
static inline void
ngx_http_h2ws_time_connection(h2ws_conn *engine, uint64_t header, uint64_t body, uint64_t send,
                              uint64_t keepalive)
{
    ngx_http_h2ws_set(engine, H2WS_OPT_HEADER_TIMEOUT, header);
    ngx_http_h2ws_set(engine, H2WS_OPT_BODY_TIMEOUT, body);
    ngx_http_h2ws_set(engine, H2WS_OPT_SEND_TIMEOUT, send);
    ngx_http_h2ws_set(engine, H2WS_OPT_IDLE_TIMEOUT, keepalive ? keepalive : header);
    ngx_http_h2ws_set(engine, H2WS_OPT_TRUST_LENGTH, H2WS_TRUST_LENGTH);
}

/* Once nginx has a request, it runs the location's client_body_timeout itself. */
static inline void
ngx_http_h2ws_time_request(h2ws_stream *stream)
{
    h2ws_stream_set(stream, H2WS_OPT_BODY_TIMEOUT, 0);
}

/* nginx's own HTTP/2 passes a buffered body on only at END_STREAM. */
static inline void
ngx_http_h2ws_time_buffered_body(h2ws_stream *stream)
{
    h2ws_stream_set(stream, H2WS_OPT_TRUST_LENGTH, 0);
}

/* send_timeout holds for a proxied WebSocket too. Scripts time their own sends. */
static inline void
ngx_http_h2ws_time_response(h2ws_stream *stream, uint64_t send, bool proxied)
{
    h2ws_stream_set(stream, H2WS_OPT_SEND_TIMEOUT, ngx_http_h2ws_option(send));
    h2ws_stream_set(stream, H2WS_OPT_TIME_STALLS, proxied);
}

#endif
