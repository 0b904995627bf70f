/*
 * The credit that we give (RFC 9113 5.2). A stream's returns as the host consumes, and the
 * connection's on receipt, so a stalled stream never blocks another.
 */
#ifndef HW_FLOW_H
#define HW_FLOW_H

#include "h2/connection.h"

enum { HW_CONN_WINDOW = 16 << 20 };

/* Call when a stream's buffer or receive window has shrunk. */
void hw_flow_review(h2ws_stream *s);

/* Starts the body timeout, unless it runs. Any body byte stops it. */
void hw_flow_await(h2ws_stream *s);

/* The next WINDOW_UPDATE to send: returns its increment, now counted as given, or 0. */
uint32_t hw_flow_next_update(h2ws_conn *c, uint32_t *id);

#endif
