#include "h2/scheduler.h"

enum {
    STREAM_QUEUE = 64 << 10,
    CONN_QUEUE = 1 << 20,
    STREAM_QUEUE_LEAST = 16 << 10, /* once the connection's is full, so that none is shut out */
    SOCKET_RUN = 16 << 10,         /* of WebSocket bytes, between two frames of other streams */
    LOW_TURN = 16,                 /* one frame in so many ignores urgency (RFC 9218 10) */
    PROGRESS = 1024                /* less than this does not restart the send timeout */
};

void
hw_scheduler_init(h2ws_conn *c)
{
    hw_list_init(&c->opening);
    hw_list_init(&c->heads);
    hw_list_init(&c->sockets);
    for (size_t i = 0; i < HW_URGENCIES; i++) {
        hw_list_init(&c->levels[i][false]);
        hw_list_init(&c->levels[i][true]);
    }
}

/* Incremental streams take turns; the others go one by one, in the order of their ids. */
static hw_link *
place_in_level(h2ws_stream *s)
{
    hw_link *list = &s->conn->levels[s->priority.urgency][s->priority.incremental], *place = list;

    s->conn->busy_levels |= 1u << s->priority.urgency;
    if (s->priority.incremental || hw_list_empty(list)) {
        return list;
    }
    if (HW_STREAM_OF(list->next, ready)->id > s->id) {
        return list->next;
    }
    while (HW_STREAM_OF(place->prev, ready)->id > s->id) {
        place = place->prev;
    }
    return place;
}

static void
watch_backlog(h2ws_stream *s)
{
    uint32_t timeout = hw_option(s, H2WS_OPT_SEND_TIMEOUT);

    if (!hw_unsent(s)) {
        s->backlogged = false;
    } else if (!s->backlogged && timeout) {
        s->backlogged = true;
        s->progress = 0;
        s->progress_at = hw_now(s->conn);
        hw_arm(s->conn, s->progress_at + timeout);
    }
}

/*
 * A stream may sit in a list that no longer suits it: the sender looks at what it has when its
 * turn comes. Only one that has nothing to send is sure to be in none.
 */
void
hw_schedule(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;

    if (s->state == HW_IDLE || s->state == HW_HALF_CLOSED_LOCAL || s->state == HW_CLOSED) {
        return;
    }
    watch_backlog(s);

    bool has_body = hw_unsent(s) > 0;
    bool held_back = s->send_window <= 0 || (s->paused && !hw_buffer_size(&s->out));
    if (!s->heads_out && (has_body ? held_back : !s->ended)) {
        hw_unlink(&s->ready);
    } else if (!hw_linked(&s->ready)) {
        hw_list_put(s->heads_out || !has_body ? &c->heads
                    : s->tunnel               ? &c->sockets
                                              : place_in_level(s),
                    &s->ready);
    }
}

void
hw_reprioritize(h2ws_stream *s, hw_priority priority)
{
    s->priority = priority;
    if (s->head_sent) {
        hw_unlink(&s->ready);
        hw_schedule(s);
    }
}

static hw_link *
next_by_urgency(h2ws_conn *c)
{
    unsigned first = c->turn % LOW_TURN == LOW_TURN - 1 ? c->turn / LOW_TURN : 0;

    for (unsigned i = first; c->busy_levels; i++) {
        hw_link *lists = c->levels[i % HW_URGENCIES];
        if (!hw_list_empty(&lists[!c->served_incremental])) {
            return lists[!c->served_incremental].next;
        }
        if (!hw_list_empty(&lists[c->served_incremental])) {
            return lists[c->served_incremental].next;
        }
        c->busy_levels &= ~(1u << i % HW_URGENCIES);
    }
    return NULL;
}

/* WebSockets alternate with all else, whatever its urgency: a download must not silence them. */
h2ws_stream *
hw_scheduler_next(h2ws_conn *c)
{
    if (c->send_window <= 0) {
        return NULL;
    }
    hw_link *socket = hw_list_empty(&c->sockets) ? NULL : c->sockets.next;
    hw_link *other = socket && c->socket_run < SOCKET_RUN ? NULL : next_by_urgency(c);
    hw_link *link = other ? other : socket;
    return link ? HW_STREAM_OF(link, ready) : NULL;
}

static void
note_progress(const h2ws_conn *c, uint32_t *progress, uint64_t *at, size_t size)
{
    *progress += (uint32_t)size;
    if (*progress >= PROGRESS) {
        *progress = 0;
        *at = hw_now(c);
    }
}

void
hw_scheduler_served(h2ws_stream *s, size_t size)
{
    h2ws_conn *c = s->conn;

    if (s->tunnel) {
        c->socket_run = (uint32_t)hw_min(c->socket_run + size, SOCKET_RUN);
    } else {
        c->socket_run = 0;
        c->served_incremental = s->priority.incremental;
        c->turn++;
    }
    note_progress(c, &c->progress, &c->progress_at, size);
    note_progress(c, &s->progress, &s->progress_at, size);
    hw_unlink(&s->ready);
    hw_schedule(s);
}

bool
hw_scheduler_stalled(h2ws_stream *s, uint64_t now)
{
    h2ws_conn *c = s->conn;
    uint32_t timeout = hw_option(s, H2WS_OPT_SEND_TIMEOUT);

    if (!s->backlogged || !timeout || c->write_closed ||
        !hw_due(c, s->progress_at + timeout, now)) {
        return false;
    }
    /* A stream that only waits for its turn is not stalled, nor is a WebSocket in use. */
    bool shut = s->send_window <= 0 || (c->send_window <= 0 && c->progress_at + timeout <= now);
    bool in_use = s->tunnel && !hw_tunnel_closing(s) &&
                  !(s->wants_room && hw_option(s, H2WS_OPT_TIME_STALLS));
    if (shut && !in_use) {
        return true;
    }
    s->progress_at = now;
    hw_arm(c, now + timeout);
    return false;
}

size_t
hw_queue_limit(const h2ws_stream *s)
{
    return s->conn->buffered < CONN_QUEUE ? STREAM_QUEUE : STREAM_QUEUE_LEAST;
}

size_t
hw_queue_room(const h2ws_stream *s)
{
    size_t limit = hw_queue_limit(s), queued = hw_buffer_size(&s->out);
    return s->offered || queued >= limit ? 0 : limit - queued;
}
