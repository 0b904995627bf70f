/*
 * The board's layout. Any change to it needs another H2WS_BOARD_LAYOUT.
 *
 * A worker marks what it owns with its seat's token, which is never given out twice. So all that
 * it owned is free as soon as the seat has lost that token, and nobody has to clean up after it.
 */
#ifndef HW_BOARD_H
#define HW_BOARD_H

#include <stdatomic.h>

#include "h2ws_board.h"
#include "status/entry.h"
#include "status/summary.h"

enum {
    HW_TRANSPORTS = 2,
    HW_PARTIES = 3,    /* see hw_summary_party() */
    HW_STATUSES = 5,   /* 101, then 2xx to 5xx */
    HW_CODES = 19,     /* those of hw_close_codes, then any other */
    HW_LIFETIMES = 11, /* those of hw_lifetimes, then any longer */
    HW_STRIPES = 32,
    HW_ZONE_NAME = 256,
    HW_BLOCK = 16, /* entries that are claimed together */
    HW_ORDERS = 1024,
    HW_SEAT_BITS = 24
};

typedef _Atomic uint64_t hw_token;

typedef struct {
    _Alignas(64) hw_token token; /* 0 while it is vacant */
    _Atomic uint64_t obeyed;     /* the latest order that it needs no more */
    _Atomic uint32_t generation, sockets, unlisted;
    atomic_int pid;
} hw_shared_seat;

/* How many sockets one worker has open in one zone. */
typedef struct {
    hw_token owner;
    _Atomic uint32_t zone, open[HW_TRANSPORTS];
} hw_tally;

/* Only the parent writes the first three. */
typedef struct {
    uint32_t hash;
    _Atomic uint32_t generation; /* the latest that has it */
    atomic_bool chosen, used;
    _Atomic uint64_t closed_at;
} hw_zone;

/* By way. Workers have different stripes, so that a message moves no cache line between them. */
typedef struct {
    _Alignas(64) _Atomic uint64_t messages[2], bytes[2];
} hw_traffic;

typedef struct {
    hw_traffic traffic[HW_STRIPES];
    _Atomic uint64_t handshakes[HW_TRANSPORTS][HW_STATUSES];
    _Atomic uint64_t closed[HW_TRANSPORTS][HW_REASONS][HW_PARTIES];
    _Atomic uint64_t codes[HW_CODES], lifetimes[HW_LIFETIMES], milliseconds;
} hw_counters;

typedef struct {
    hw_filter filter;
    uint64_t newest; /* a socket that opens later is spared, since it may be one that came back */
    uint32_t within;
    uint16_t code;
} hw_order;

typedef struct {
    _Atomic uint64_t number; /* written last */
    hw_order order;
} hw_posted_order;

/* The arrays that follow the board's record. */
typedef enum {
    HW_SEATS,
    HW_TALLIES,
    HW_BLOCK_OWNERS,
    HW_ZONES,
    HW_ZONE_NAMES,
    HW_ZONE_COUNTERS,
    HW_ENTRIES,
    HW_ARRAYS
} hw_array;

struct h2ws_board {
    h2ws_board_limits limits;
    uint64_t offsets[HW_ARRAYS];
    _Atomic uint32_t generation;
    _Atomic uint32_t used[HW_ARRAYS]; /* nothing past so many has ever been touched */
    _Alignas(64) _Atomic uint64_t last_token, last_id, last_order;
    hw_posted_order orders[HW_ORDERS];
};

#define HW_ARRAY(board, array, type) ((type *)((char *)(board) + (board)->offsets[array]))
#define HW_SEAT(board, index) (HW_ARRAY(board, HW_SEATS, hw_shared_seat) + (index))
#define HW_TALLY(board, index) (HW_ARRAY(board, HW_TALLIES, hw_tally) + (index))
#define HW_BLOCK_OWNER(board, index) (HW_ARRAY(board, HW_BLOCK_OWNERS, hw_token) + (index))
#define HW_ZONE(board, index) (HW_ARRAY(board, HW_ZONES, hw_zone) + (index))
#define HW_NAME(board, index) (HW_ARRAY(board, HW_ZONE_NAMES, char) + (size_t)(index)*HW_ZONE_NAME)
#define HW_COUNTERS(board, index) (HW_ARRAY(board, HW_ZONE_COUNTERS, hw_counters) + (index))
#define HW_ENTRY(board, index) (HW_ARRAY(board, HW_ENTRIES, hw_entry) + (index))

/* ---- board.c ---- */

static inline hw_shared_seat *
hw_seat_of(const h2ws_board *board, uint64_t token)
{
    return HW_SEAT(board, token & ((1U << HW_SEAT_BITS) - 1));
}

static inline bool
hw_is_alive(const h2ws_board *board, uint64_t token)
{
    return token && hw_seat_of(board, token)->token == token;
}

/* Returns its token. */
uint64_t hw_board_take_seat(h2ws_board *board, uint32_t seat, int pid, uint32_t generation);

/*
 * The index of a tally or a block's owner that now holds `token`; or -1 if none is free. The search
 * goes round from `first`.
 */
int32_t hw_board_claim(h2ws_board *board, hw_array array, uint64_t token, uint32_t first);

/* What the living workers have. */
typedef struct {
    uint32_t oldest, newest; /* generations */
    uint64_t old_workers;    /* that hold sockets */
    uint64_t unlisted;
} hw_census;

hw_census hw_board_census(const h2ws_board *board);
bool hw_board_has_worker(const h2ws_board *board, int pid);

/* False if a worker has yet to obey so many earlier ones that there is no room. */
bool hw_board_post(h2ws_board *board, const hw_order *order);

/* ---- zones.c ---- */

extern const uint16_t hw_close_codes[HW_CODES - 1];
extern const uint32_t hw_lifetimes[HW_LIFETIMES - 1]; /* in seconds */

/* Its number, or HW_NO_ZONE. Letter case counts only where two zones differ in nothing else. */
int32_t hw_zone_find(const h2ws_board *board, const char *name);

void hw_zone_count_handshake(h2ws_board *board, unsigned zone, h2ws_transport transport,
                             int status);
void hw_zone_count_end(h2ws_board *board, unsigned zone, h2ws_transport transport,
                       const hw_summary *summary, uint64_t opened_at, uint64_t now);

#endif
