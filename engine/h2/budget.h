/*
 * How much a peer may ask that serves no request. Budgets refill with time and with useful work,
 * so ordinary use never drains one, however long it lasts. An empty one ends the connection:
 * that of resets gracefully, since a client that cancels many calls may have healthy streams too.
 */
#ifndef HW_BUDGET_H
#define HW_BUDGET_H

#include "base/system.h"

typedef struct {
    uint64_t filled_at;
    uint32_t spent;
} hw_budget;

typedef struct {
    hw_budget resets, overhead;
    uint32_t flow_errors, late_streams;
    bool out_of_resets;
} hw_budgets;

/* For a stream that was reset before its response began, or that the peer made us refuse. */
void hw_spend_reset(h2ws_conn *c);
void hw_earn_reset(h2ws_conn *c);

/* For a stream that the peer opens after our final GOAWAY. */
void hw_spend_late_stream(h2ws_conn *c);

/* For frames that carry no request or body bytes. False if the connection has ended. */
bool hw_spend_overhead(h2ws_conn *c, uint32_t frames);
void hw_earn_overhead(h2ws_conn *c, size_t frames);

/* For a stream that broke flow control. This one never refills. */
void hw_spend_flow_error(h2ws_conn *c);

/* Ends the connection if too many replies wait for a peer that does not read. */
void hw_check_unread(h2ws_conn *c);

#endif
