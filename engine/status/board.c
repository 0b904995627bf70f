/* The board's memory, who sits at it, and what they own. */
#include "status/board.h"

/* Another process could not see a lock that the compiler would put in their place. */
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "the board needs atomic 64-bit numbers");
_Static_assert(HW_REASONS == 15, "another reason needs another H2WS_BOARD_LAYOUT");

static uint64_t
align(uint64_t size)
{
    return (size + 63) / 64 * 64;
}

/* Returns the size of the whole. */
static uint64_t
lay_out(const h2ws_board_limits *limits, uint64_t offsets[HW_ARRAYS])
{
    const uint64_t sizes[HW_ARRAYS] = {
        [HW_SEATS] = (uint64_t)limits->seats * sizeof(hw_shared_seat),
        [HW_TALLIES] = (uint64_t)limits->sockets * sizeof(hw_tally),
        [HW_BLOCK_OWNERS] = (uint64_t)(limits->sockets / HW_BLOCK) * sizeof(hw_token),
        [HW_ZONES] = (limits->zones + 1ULL) * sizeof(hw_zone),
        [HW_ZONE_NAMES] = (limits->zones + 1ULL) * HW_ZONE_NAME,
        [HW_ZONE_COUNTERS] = (limits->zones + 1ULL) * sizeof(hw_counters),
        [HW_ENTRIES] = (uint64_t)limits->sockets * sizeof(hw_entry)};
    uint64_t size = align(sizeof(h2ws_board));

    for (unsigned i = 0; i < HW_ARRAYS; i++) {
        offsets[i] = size;
        size += align(sizes[i]);
    }
    return size;
}

size_t
h2ws_board_size(const h2ws_board_limits *limits)
{
    uint64_t offsets[HW_ARRAYS];
    return (size_t)hw_min(lay_out(limits, offsets), SIZE_MAX);
}

h2ws_board *
h2ws_board_init(void *memory, const h2ws_board_limits *limits)
{
    h2ws_board *board = memory;

    board->limits = *limits;
    lay_out(limits, board->offsets);
    board->used[HW_ZONES] = H2WS_OTHER_ZONES + 1;
    memcpy(HW_NAME(board, H2WS_OTHER_ZONES), "(other)", sizeof "(other)");
    return board;
}

uint32_t
h2ws_board_configure(h2ws_board *board)
{
    uint32_t generation = ++board->generation;

    HW_ZONE(board, H2WS_OTHER_ZONES)->generation = generation;
    return generation;
}

/* ---- Seats ---- */

static void
note_used(h2ws_board *board, hw_array array, uint32_t index)
{
    uint32_t used = board->used[array];

    while (used <= index && !atomic_compare_exchange_weak(&board->used[array], &used, index + 1)) {
    }
}

static void
count_lost_sockets(h2ws_board *board, uint64_t token)
{
    const hw_summary end = hw_summary_of(H2WS_CAUSE_HOST_RESET);

    for (uint32_t i = 0, used = board->used[HW_TALLIES]; i < used; i++) {
        hw_tally *tally = HW_TALLY(board, i);

        for (unsigned transport = 0; tally->owner == token && transport < HW_TRANSPORTS;
             transport++) {
            hw_counters *counters = HW_COUNTERS(board, tally->zone);
            uint32_t lost = atomic_exchange(&tally->open[transport], 0);

            counters->closed[transport][end.reason][hw_summary_party(&end)] += lost;
        }
    }
}

void
h2ws_board_vacate(h2ws_board *board, uint32_t seat, int pid)
{
    hw_shared_seat *shared = HW_SEAT(board, seat);
    uint64_t token = seat < board->used[HW_SEATS] ? shared->token : 0;

    /* A new holder writes its pid before its token, so this token is that of `pid`. */
    if (token && shared->pid == pid) {
        count_lost_sockets(board, token);
        atomic_compare_exchange_strong(&shared->token, &token, 0);
    }
}

uint64_t
hw_board_take_seat(h2ws_board *board, uint32_t seat, int pid, uint32_t generation)
{
    hw_shared_seat *shared = HW_SEAT(board, seat);

    h2ws_board_vacate(board, seat, shared->pid);
    note_used(board, HW_SEATS, seat);
    shared->pid = pid;
    shared->generation = generation;
    shared->sockets = 0;
    shared->unlisted = 0;
    shared->token = ++board->last_token << HW_SEAT_BITS | seat;
    return shared->token;
}

int32_t
hw_board_claim(h2ws_board *board, hw_array array, uint64_t token, uint32_t first)
{
    uint32_t count = board->limits.sockets / (array == HW_TALLIES ? 1 : HW_BLOCK);

    for (uint32_t step = 0; step < count; step++) {
        uint32_t i = (first + step) % count;
        hw_token *owner =
            array == HW_TALLIES ? &HW_TALLY(board, i)->owner : HW_BLOCK_OWNER(board, i);
        uint64_t former = *owner;

        if (!hw_is_alive(board, former) && atomic_compare_exchange_strong(owner, &former, token)) {
            note_used(board, array, i);
            return (int32_t)i;
        }
    }
    return -1;
}

hw_census
hw_board_census(const h2ws_board *board)
{
    hw_census census = {.oldest = board->generation};

    for (uint32_t i = 0, used = board->used[HW_SEATS]; i < used; i++) {
        const hw_shared_seat *seat = HW_SEAT(board, i);
        uint32_t generation = seat->generation;

        if (seat->token) {
            census.oldest = (uint32_t)hw_min(census.oldest, generation);
            census.newest = generation > census.newest ? generation : census.newest;
            census.old_workers += generation != board->generation && seat->sockets;
            census.unlisted += seat->unlisted;
        }
    }
    census.newest = census.newest ? census.newest : census.oldest;
    return census;
}

bool
hw_board_has_worker(const h2ws_board *board, int pid)
{
    for (uint32_t i = 0, used = board->used[HW_SEATS]; i < used; i++) {
        if (HW_SEAT(board, i)->token && HW_SEAT(board, i)->pid == pid) {
            return true;
        }
    }
    return false;
}

/* ---- Orders ---- */

/* A worker without sockets needs no order, and skips them all when it lists its first. */
static bool
has_room_after(const h2ws_board *board, uint64_t last)
{
    for (uint32_t i = 0, used = board->used[HW_SEATS]; i < used; i++) {
        const hw_shared_seat *seat = HW_SEAT(board, i);

        if (seat->token && seat->sockets && seat->obeyed + HW_ORDERS <= last) {
            return false;
        }
    }
    return true;
}

bool
hw_board_post(h2ws_board *board, const hw_order *order)
{
    uint64_t last = board->last_order;

    do {
        if (!has_room_after(board, last)) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&board->last_order, &last, last + 1));

    hw_posted_order *posted = &board->orders[(last + 1) % HW_ORDERS];
    posted->number = 0;
    posted->order = *order;
    posted->number = last + 1;
    return true;
}
