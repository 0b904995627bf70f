/*
 * How much a peer may ask that serves no request. Budgets refill with time and with useful work,
 * so ordinary use never drains one, however long it lasts. An empty one ends the connection.
 */
#ifndef HW_BUDGET_H
#define HW_BUDGET_H

#include "h2/log.h"

/* For a stream that was reset before its response began, or that the peer made us refuse. */
void hw_spend_reset(h2ws_conn *c);

/* For frames that carry no request or body bytes. False if the connection has ended. */
bool hw_spend_overhead(h2ws_conn *c, uint32_t frames);

/* Ends the connection if too many replies wait for a peer that does not read. */
void hw_check_unread(h2ws_conn *c);

/* A stream error (RFC 9113 5.4.2), logged as by hw_log_peer(). It costs a reset. */
HW_PRINTF(3) void hw_stream_error(h2ws_stream *s, uint32_t error, const char *format, ...);

static inline void
hw_earn(hw_budget *b, size_t amount)
{
    b->spent -= (uint32_t)hw_min(b->spent, amount);
}

#endif
