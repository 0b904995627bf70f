/* The ends of a connection: by error, by loss, and gracefully from either side. */
#ifndef HW_GOAWAY_H
#define HW_GOAWAY_H

#include "h2/log.h"

/* A connection error (RFC 9113 5.4.1). The first one sticks. */
void hw_conn_fail(h2ws_conn *c, uint32_t error);

/* The same, with a log line as for hw_log_peer(). */
HW_PRINTF(3) void hw_conn_error(h2ws_conn *c, uint32_t error, const char *format, ...);

void hw_conn_lose(h2ws_conn *c);

/* The two stages of RFC 9113 6.8. The first leads to the second by itself. */
void hw_goaway_warn(h2ws_conn *c);
void hw_goaway_final(h2ws_conn *c);
void hw_goaway_ping_answered(h2ws_conn *c, const uint8_t *payload);
void hw_goaway_expire(h2ws_conn *c, uint64_t now);

void hw_goaway_received(h2ws_conn *c, uint32_t last_id, uint32_t error);

/* Writes the GOAWAY of a connection error, which needs no memory, and returns its end. */
uint8_t *hw_goaway_write_error(h2ws_conn *c, uint8_t *at);

/* Ends a public call: acts on a failed allocation, and frees dead streams. */
void hw_conn_settle(h2ws_conn *c);

static inline bool
hw_conn_may_open(const h2ws_conn *c)
{
    return c->stage == HW_RUNNING && !c->peer_going && !c->dead_input && !c->write_closed;
}

#endif
