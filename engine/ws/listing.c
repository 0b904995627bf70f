/* What a relay tells the board, and how it obeys. */
#include "status/seat.h"
#include "ws/relay.h"

typedef struct hw_listed_relay {
    hw_listed listed; /* first */
    h2ws_relay *relay;
    hw_timer *timer;
    void (*wake)(void *user);
    void *user;
} hw_listed_relay;

static void
drain(hw_listed *listed, uint32_t within, uint16_t code)
{
    const hw_listed_relay *own = (hw_listed_relay *)listed;

    /* Later on, its connection may be gone. */
    if (own->relay->verdict < H2WS_RELAY_ENDING) {
        hw_drain_within(own->relay, within, code);
        if (own->timer) {
            hw_arm(own->timer, hw_drain_deadline(own->relay));
        }
        own->wake(own->user);
    }
}

int
hw_relay_list(h2ws_relay *r, h2ws_seat *seat, const h2ws_listing *listing, const hw_summary *so_far,
              hw_timer *timer)
{
    if (r->listed) {
        return H2WS_INVALID;
    }
    hw_listed_relay *own = hw_allocate(r->log->env, sizeof *own);
    if (!own) {
        return H2WS_NO_MEMORY;
    }

    *own = (hw_listed_relay){
        .listed = {.drain = drain, .transport = so_far->stream ? H2WS_ON_HTTP2 : H2WS_ON_HTTP1},
        .relay = r,
        .timer = timer,
        .wake = listing->wake,
        .user = listing->user};
    if (!hw_seat_list(seat, &own->listed, listing)) {
        hw_free(r->log->env, own, sizeof *own);
        return H2WS_NO_MEMORY;
    }
    r->listed = own;
    hw_listed_count(&own->listed, H2WS_TO_BACKEND, so_far->messages_in, so_far->bytes_in);
    hw_listed_count(&own->listed, H2WS_TO_CLIENT, so_far->messages_out, so_far->bytes_out);
    hw_relay_show_state(r);
    return H2WS_OK;
}

void
hw_relay_unlist(h2ws_relay *r, const hw_summary *summary)
{
    hw_seat_unlist(&r->listed->listed, summary);
    hw_free(r->log->env, r->listed, sizeof *r->listed);
    r->listed = NULL;
}

void
hw_relay_prefetch_entry(const h2ws_relay *r)
{
    hw_prefetch(r->listed->listed.entry, offsetof(hw_entry, id));
}

void
hw_relay_count(h2ws_relay *r, h2ws_way way, uint64_t messages, uint64_t bytes)
{
    hw_way_stage stage = r->ways[way].stage;
    hw_listed *listed = &r->listed->listed;

    hw_listed_count(listed, way, messages, bytes);

    /* Pings and Pongs leave a socket idle. */
    if (messages || (bytes && (stage == HW_WAY_INSIDE || stage == HW_WAY_PIPE))) {
        hw_publish(&listed->entry->active_at, hw_now(r->log->env));
    }
}

void
hw_relay_show_state(h2ws_relay *r)
{
    hw_publish(&r->listed->listed.entry->state, r->verdict != H2WS_RELAY_OPEN ? HW_LISTED_CLOSING
                                                : r->drain.at                 ? HW_LISTED_DRAINING
                                                                              : HW_LISTED_OPEN);
}
