/*
 * Flow control in both directions (RFC 9113 5.2). The credit that we give a stream returns as the
 * host consumes, and the connection's on receipt, so a stalled stream never blocks another.
 */
#ifndef HW_FLOW_H
#define HW_FLOW_H

#include "base/list.h"
#include "base/system.h"

/* It costs no memory, and is wider than a stream's so that it does not hold a distant one back. */
enum { HW_CONN_WINDOW = 32 << 20 };

typedef struct {
    hw_link creditors; /* streams that are due a WINDOW_UPDATE */
    int32_t receive_window, send_window;
    uint32_t growth, lent; /* the sums of the streams' `growth` and `loan` */
} hw_conn_flow;

typedef struct {
    hw_link link;
    uint64_t credited_at;
    int32_t receive_window, send_window;
    int32_t size;   /* what the receive window is topped up to, */
    int32_t growth; /* how much of that it has gained, */
    int32_t loan;   /* and how much it has been lent for a long round trip */
} hw_stream_flow;

void hw_flow_init(h2ws_conn *c);

/* A stream is made, gets its id, can receive no more, and is freed. */
void hw_flow_start(h2ws_stream *s);
void hw_flow_open(h2ws_stream *s);
void hw_flow_stop(h2ws_stream *s);
void hw_flow_free(h2ws_stream *s);

/* ---- Receiving ---- */

/* The receive window that the peer believes a new stream has, and a change of that. */
int32_t hw_first_window(const h2ws_conn *c);
void hw_flow_shift_receive_windows(h2ws_conn *c, int32_t change);

/* Charges a DATA frame to the connection; false after the connection error that an excess is. */
bool hw_flow_conn_received(h2ws_conn *c, uint32_t size);
void hw_flow_stream_received(h2ws_stream *s, size_t size);

/* Call when a stream's buffer or receive window has shrunk. */
void hw_flow_review(h2ws_stream *s);

/* The next WINDOW_UPDATE to send: returns its increment, now counted as given, or 0. */
uint32_t hw_flow_next_update(h2ws_conn *c, uint32_t *id);

/* ---- Sending ---- */

/* The peer's WINDOW_UPDATE. The second is false after a stream error. */
void hw_flow_credit_conn(h2ws_conn *c, uint32_t increment);
bool hw_flow_credit_stream(h2ws_stream *s, uint32_t increment);

/* RFC 9113 6.9.2. */
void hw_flow_shift_send_windows(h2ws_conn *c, int64_t change);

void hw_flow_sent(h2ws_stream *s, uint32_t size);

#endif
