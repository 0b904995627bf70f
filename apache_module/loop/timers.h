/*
 * Which waits the engine times for httpd, in milliseconds up to INT32_MAX. The simulation includes
 * this file, to check that no wait is left without a timer, so it uses nothing of httpd's.
 */
#ifndef H2A_TIMERS_H
#define H2A_TIMERS_H

#include "h2ws.h"

/* From Timeout, and H2StreamTimeout or else the same. */
static inline void
h2a_time_connection(h2ws_conn *engine, int timeout, int stream_timeout)
{
    h2ws_conn_set(engine, H2WS_OPT_HEADER_TIMEOUT, timeout);
    h2ws_conn_set(engine, H2WS_OPT_IDLE_TIMEOUT, timeout);
    h2ws_conn_set(engine, H2WS_OPT_BODY_TIMEOUT, stream_timeout);
    h2ws_conn_set(engine, H2WS_OPT_SEND_TIMEOUT, stream_timeout);
    h2ws_conn_set(engine, H2WS_OPT_TRUST_LENGTH, H2WS_TRUST_LENGTH);
}

/* A worker times its own reads, so that the client gets a 408. */
static inline void
h2a_time_request(h2ws_conn *engine, h2ws_stream *stream, int keep_alive_timeout)
{
    h2ws_conn_set(engine, H2WS_OPT_IDLE_TIMEOUT, keep_alive_timeout ? keep_alive_timeout : 1);
    h2ws_stream_set(stream, H2WS_OPT_BODY_TIMEOUT, 0);
}

/* A WebSocket that the loop relays has the tunnel's timeout; any other blocks a worker's write. */
static inline void
h2a_time_response(h2ws_stream *stream, int timeout, bool relayed)
{
    h2ws_stream_set(stream, H2WS_OPT_SEND_TIMEOUT, timeout);
    h2ws_stream_set(stream, H2WS_OPT_TIME_STALLS, !relayed);
}

#endif
