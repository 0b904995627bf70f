/* One row of the table of open WebSockets. Its worker writes it, and anyone may read it. */
#ifndef HW_ENTRY_H
#define HW_ENTRY_H

#include <stdatomic.h>

#include "base/buffer.h"
#include "status/address.h"

typedef enum { HW_LISTED_OPEN, HW_LISTED_DRAINING, HW_LISTED_CLOSING } hw_listed_state;
typedef enum { HW_FACT_CLIENT, HW_FACT_BACKEND, HW_FACT_HOST, HW_FACT_PATH } hw_fact;

/* What stays the same for a socket's life. */
typedef struct {
    uint16_t zone;
    uint8_t transport;
    uint8_t cut;    /* a bit for each hw_fact that is only the start of a longer one */
    char text[308]; /* each hw_fact, and a NUL */
} hw_facts;

typedef struct {
    _Atomic uint64_t messages[2], bytes[2]; /* by way */
    _Atomic uint64_t active_at, opened_at, state;
    _Atomic uint64_t id; /* 0 while it is free or being filled */
    _Atomic uint64_t owner, facts[sizeof(hw_facts) / 8];
} hw_entry;

/* A copy of an entry. */
typedef struct {
    uint64_t messages[2], bytes[2], active_at, opened_at, state, id, owner;
    hw_facts facts;
} hw_row;

enum { HW_ANY_ZONE = -1, HW_NO_ZONE = -2 };

/* An id of 0 and an empty text match any socket. */
typedef struct {
    uint64_t id;
    int32_t zone;
    char client[HW_CLIENT_TEXT], backend[HW_BACKEND_TEXT];
} hw_filter;

void hw_entry_fill(hw_entry *entry, const h2ws_listing *listing, h2ws_transport transport,
                   uint64_t id, uint64_t owner, uint64_t now);

/* False unless it holds a socket that matches, from the start of the copy to its end. */
bool hw_entry_read(const hw_entry *entry, const hw_filter *filter, hw_row *row);

const char *hw_fact_text(const hw_facts *facts, hw_fact fact);

/* For a number that has one writer. */
static inline void
hw_publish(_Atomic uint64_t *number, uint64_t value)
{
    atomic_store_explicit(number, value, memory_order_release);
}

#endif
