/* A worker's own records of what it has on the board. */
#ifndef HW_SEAT_H
#define HW_SEAT_H

#include "base/list.h"
#include "status/board.h"

/* A listed WebSocket. It starts the record of whoever can drain it. */
typedef struct hw_listed {
    hw_link link;
    h2ws_seat *seat;
    hw_entry *entry;        /* in the table, or else in our own memory */
    struct hw_block *block; /* NULL for the latter */
    struct hw_zone_share *share;
    hw_traffic *traffic;
    void (*drain)(struct hw_listed *listed, uint32_t within, uint16_t code);
    h2ws_transport transport;
} hw_listed;

/* Set `drain` and `transport` first. False without memory. */
bool hw_seat_list(h2ws_seat *seat, hw_listed *listed, const h2ws_listing *listing);
void hw_seat_unlist(hw_listed *listed, const hw_summary *summary);

static inline void
hw_add_traffic(_Atomic uint64_t *own, _Atomic uint64_t *shared, uint64_t more)
{
    if (more) {
        hw_publish(own, atomic_load_explicit(own, memory_order_relaxed) + more);
        atomic_fetch_add_explicit(shared, more, memory_order_relaxed);
    }
}

static inline void
hw_listed_count(hw_listed *listed, h2ws_way way, uint64_t messages, uint64_t bytes)
{
    hw_add_traffic(&listed->entry->messages[way], &listed->traffic->messages[way], messages);
    hw_add_traffic(&listed->entry->bytes[way], &listed->traffic->bytes[way], bytes);
}

#endif
