#include "status/seat.h"

enum {
    LOOK_EVERY = 200,  /* milliseconds, for orders */
    LONGEST_POST = 10, /* looks, after which whoever began to post an order must have died */
    SOCKETS_PER_STEP = 2048
};

typedef struct hw_block {
    hw_link link; /* in the seat's list while it has a free entry */
    uint32_t index, taken;
} hw_block;

typedef struct hw_zone_share {
    hw_link link;
    hw_tally *tally; /* `spare` if the board has none left */
    hw_tally spare;
    uint32_t open[HW_TRANSPORTS];
} hw_zone_share;

struct h2ws_seat {
    hw_env env;
    h2ws_board *board;
    hw_shared_seat *shared;
    uint64_t token, look_at;
    hw_link sockets; /* by id */
    hw_link blocks, shares;
    hw_link *next; /* the socket that the order in hand has come to, or NULL */
    unsigned looks_in_vain;
    uint32_t next_block; /* it has found none free before this one */
};

h2ws_seat *
h2ws_seat_new(h2ws_board *board, uint32_t index, int pid, uint32_t generation,
              const h2ws_system *system, void *user)
{
    hw_env env = hw_env_of(system, user);
    h2ws_seat *seat = index < board->limits.seats ? hw_allocate(&env, sizeof *seat) : NULL;

    if (seat) {
        *seat = (h2ws_seat){.env = env,
                            .board = board,
                            .shared = HW_SEAT(board, index),
                            .token = hw_board_take_seat(board, index, pid, generation)};
        hw_list_init(&seat->sockets);
        hw_list_init(&seat->blocks);
        hw_list_init(&seat->shares);
    }
    return seat;
}

static void
drop_block(h2ws_seat *seat, hw_block *block)
{
    seat->next_block = (uint32_t)hw_min(seat->next_block, block->index);
    *HW_BLOCK_OWNER(seat->board, block->index) = 0;
    hw_unlink(&block->link);
    hw_free(&seat->env, block, sizeof *block);
}

void
h2ws_seat_free(h2ws_seat *seat)
{
    if (seat) {
        hw_env env = seat->env;

        HW_ASSERT(hw_list_empty(&seat->sockets));
        for (hw_link *link = seat->blocks.next, *next; link != &seat->blocks; link = next) {
            next = link->next;
            drop_block(seat, HW_OWNER(link, hw_block, link));
        }
        seat->shared->token = 0;
        hw_free(&env, seat, sizeof *seat);
    }
}

/* ---- Entries ---- */

/* A block with a free entry, or NULL. */
static hw_block *
find_block(h2ws_seat *seat)
{
    if (!hw_list_empty(&seat->blocks)) {
        return HW_OWNER(seat->blocks.next, hw_block, link);
    }
    hw_block *block = hw_allocate(&seat->env, sizeof *block);
    int32_t index =
        block ? hw_board_claim(seat->board, HW_BLOCK_OWNERS, seat->token, seat->next_block) : -1;

    if (index < 0) {
        hw_free(&seat->env, block, sizeof *block);
        return NULL;
    }
    *block = (hw_block){.index = (uint32_t)index};
    seat->next_block = block->index + 1;
    hw_list_init(&block->link);
    hw_list_put(&seat->blocks, &block->link);
    return block;
}

static bool
take_entry(h2ws_seat *seat, hw_listed *listed)
{
    hw_block *block = listed->block = find_block(seat);

    if (!block) {
        listed->entry = hw_allocate(&seat->env, sizeof(hw_entry));
        seat->shared->unlisted += listed->entry != NULL;
        return listed->entry;
    }
    unsigned place = (unsigned)__builtin_ctz(~block->taken);
    block->taken |= 1U << place;
    if (block->taken == (1U << HW_BLOCK) - 1) {
        hw_unlink(&block->link);
    }
    listed->entry = HW_ENTRY(seat->board, block->index * HW_BLOCK + place);
    return true;
}

static void
give_entry_back(h2ws_seat *seat, const hw_listed *listed)
{
    hw_block *block = listed->block;

    if (!block) {
        seat->shared->unlisted--;
        hw_free(&seat->env, listed->entry, sizeof(hw_entry));
        return;
    }
    listed->entry->id = 0;
    block->taken &= ~(1U << (listed->entry - HW_ENTRY(seat->board, 0)) % HW_BLOCK);
    hw_list_put(&seat->blocks, &block->link);

    /* The last one is kept, so that a socket that comes and goes costs no search. */
    if (!block->taken && seat->blocks.next != &block->link) {
        drop_block(seat, block);
    }
}

/* ---- Tallies ---- */

static hw_zone_share *
find_share(h2ws_seat *seat, unsigned zone)
{
    hw_zone_share *share;

    for (hw_link *link = seat->shares.next; link != &seat->shares; link = link->next) {
        if ((share = HW_OWNER(link, hw_zone_share, link))->tally->zone == zone) {
            return share;
        }
    }
    if (!(share = hw_allocate(&seat->env, sizeof *share))) {
        return NULL;
    }

    /* Whoever vacated its last owner's seat has zeroed its counts. */
    int32_t index = hw_board_claim(seat->board, HW_TALLIES, seat->token, 0);
    *share = (hw_zone_share){.tally = index < 0 ? &share->spare : HW_TALLY(seat->board, index)};
    share->tally->zone = zone;
    hw_list_init(&share->link);
    hw_list_put(&seat->shares, &share->link);
    return share;
}

static void
leave_share(h2ws_seat *seat, hw_zone_share *share, h2ws_transport transport)
{
    share->tally->open[transport] = --share->open[transport];
    if (!share->open[H2WS_ON_HTTP2] && !share->open[H2WS_ON_HTTP1]) {
        share->tally->owner = 0;
        hw_unlink(&share->link);
        hw_free(&seat->env, share, sizeof *share);
    }
}

/* ---- Sockets ---- */

bool
hw_seat_list(h2ws_seat *seat, hw_listed *listed, const h2ws_listing *listing)
{
    h2ws_board *board = seat->board;
    uint64_t now = hw_now(&seat->env);

    HW_ASSERT(listing->zone < board->used[HW_ZONES]);
    if (!take_entry(seat, listed)) {
        return false;
    }
    if (!(listed->share = find_share(seat, listing->zone))) {
        give_entry_back(seat, listed);
        return false;
    }
    /* Before the id is drawn: an order that was posted by now is for earlier ids. */
    if (hw_list_empty(&seat->sockets)) {
        seat->shared->obeyed = board->last_order;
        seat->next = NULL;
        seat->look_at = now + LOOK_EVERY;
    }
    seat->shared->sockets++;
    listed->seat = seat;
    listed->traffic = &HW_COUNTERS(board, listing->zone)
                           ->traffic[(seat->shared - HW_SEAT(board, 0)) % HW_STRIPES];
    listed->share->tally->open[listed->transport] = ++listed->share->open[listed->transport];
    hw_list_init(&listed->link);
    hw_list_put(&seat->sockets, &listed->link);
    hw_zone_count_handshake(board, listing->zone, listed->transport, 101);
    hw_entry_fill(listed->entry, listing, listed->transport, ++board->last_id, seat->token, now);
    return true;
}

void
hw_seat_unlist(hw_listed *listed, const hw_summary *summary)
{
    h2ws_seat *seat = listed->seat;

    if (seat->next == &listed->link) {
        seat->next = listed->link.next;
    }
    hw_unlink(&listed->link);
    hw_zone_count_end(seat->board, listed->share->tally->zone, listed->transport, summary,
                      listed->entry->opened_at, hw_now(&seat->env));
    leave_share(seat, listed->share, listed->transport);
    give_entry_back(seat, listed);
    seat->shared->sockets--;
}

/* ---- Orders ---- */

uint64_t
h2ws_seat_deadline(const h2ws_seat *seat)
{
    return hw_list_empty(&seat->sockets) ? H2WS_NEVER : seat->look_at;
}

/* False if `budget` ran out first. */
static bool
obey(h2ws_seat *seat, const hw_order *order, unsigned *budget)
{
    uint64_t last = order->filter.id ? hw_min(order->filter.id, order->newest) : order->newest;
    hw_row row;

    for (seat->next = seat->next ? seat->next : seat->sockets.next; seat->next != &seat->sockets;
         seat->next = seat->next->next) {
        hw_listed *listed = HW_OWNER(seat->next, hw_listed, link);

        if (listed->entry->id > last) {
            break;
        }
        if (!*budget) {
            return false;
        }
        --*budget;
        if (hw_entry_read(listed->entry, &order->filter, &row)) {
            listed->drain(listed, order->within, order->code);
        }
    }
    seat->next = NULL;
    return true;
}

void
h2ws_seat_expire(h2ws_seat *seat)
{
    uint64_t now = hw_now(&seat->env);
    unsigned budget = SOCKETS_PER_STEP;

    if (h2ws_seat_deadline(seat) > now) {
        return;
    }
    seat->look_at = now + LOOK_EVERY;
    while (seat->shared->obeyed < seat->board->last_order) {
        uint64_t number = seat->shared->obeyed + 1;
        const hw_posted_order *posted = &seat->board->orders[number % HW_ORDERS];

        if (posted->number != number) {
            if (++seat->looks_in_vain < LONGEST_POST) {
                return;
            }
        } else if (!obey(seat, &posted->order, &budget)) {
            seat->look_at = now + 1;
            return;
        }
        seat->looks_in_vain = 0;
        seat->shared->obeyed = number;
    }
}
