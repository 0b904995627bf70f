#include "h2/connection.h"

enum {
    SOCKET_RUN = 16 << 10, /* of WebSocket bytes, between two frames of other streams */
    LOW_TURN = 16,         /* one frame in so many ignores urgency (RFC 9218 10) */
    PROGRESS = 1024        /* less than this does not restart the send timeout */
};

static h2ws_stream *
stream_at(const hw_link *link)
{
    return HW_OWNER(link, h2ws_stream, turn.link);
}

static h2ws_stream *
first_of(const hw_link *list)
{
    return hw_list_empty(list) ? NULL : stream_at(list->next);
}

void
hw_scheduler_init(h2ws_conn *c)
{
    hw_scheduler *q = &c->scheduler;

    hw_list_init(&q->opening);
    hw_list_init(&q->heads);
    hw_list_init(&q->sockets);
    for (size_t i = 0; i < HW_URGENCIES; i++) {
        hw_list_init(&q->levels[i][false]);
        hw_list_init(&q->levels[i][true]);
    }
    q->progress.at = hw_now(&c->env);
}

/* Streams that state no priority share the connection evenly. */
void
hw_scheduler_start(h2ws_stream *s)
{
    s->turn.priority = (hw_priority){HW_DEFAULT_URGENCY, true};
    hw_list_init(&s->turn.link);
    if (s->life.local) {
        hw_list_put(&s->conn->scheduler.opening, &s->turn.link);
    }
}

/* Incremental streams take turns; the others go one by one, in the order of their ids. */
static hw_link *
place_in_level(h2ws_stream *s)
{
    hw_scheduler *q = &s->conn->scheduler;
    hw_priority priority = s->turn.priority;
    hw_link *list = &q->levels[priority.urgency][priority.incremental], *place = list;

    q->busy_levels |= 1u << priority.urgency;
    if (priority.incremental || hw_list_empty(list)) {
        return list;
    }
    if (stream_at(list->next)->id > s->id) {
        return list->next;
    }
    while (stream_at(place->prev)->id > s->id) {
        place = place->prev;
    }
    return place;
}

static void
watch_backlog(h2ws_stream *s)
{
    if (!hw_unsent(s)) {
        s->turn.backlogged = false;
    } else if (!s->turn.backlogged && s->timeouts.send) {
        s->turn.backlogged = true;
        s->turn.progress = (hw_progress){hw_now(&s->conn->env), 0};
        hw_arm(&s->conn->timer, s->turn.progress.at + s->timeouts.send);
    }
}

/*
 * A stream may sit in a list that no longer suits it: the sender looks at what it has when its
 * turn comes. Only one that has nothing to send is sure to be in none.
 */
void
hw_schedule(h2ws_stream *s)
{
    hw_scheduler *q = &s->conn->scheduler;

    if (s->state == HW_IDLE || s->state == HW_HALF_CLOSED_LOCAL || s->state == HW_CLOSED) {
        return;
    }
    watch_backlog(s);

    bool has_body = hw_unsent(s) > 0;
    bool held_back = s->flow.send_window <= 0 || (s->out.paused && !hw_buffer_size(&s->out.bytes));
    if (!s->out.heads && (has_body ? held_back : s->out.stage < HW_OUT_ENDS)) {
        hw_unlink(&s->turn.link);
    } else if (!hw_linked(&s->turn.link)) {
        hw_list_put(s->out.heads || !has_body    ? &q->heads
                    : s->websocket == HW_WS_OPEN ? &q->sockets
                                                 : place_in_level(s),
                    &s->turn.link);
    }
}

void
hw_scheduler_remove(h2ws_stream *s)
{
    hw_unlink(&s->turn.link);
    s->turn.backlogged = false;
}

void
hw_scheduler_requeue(h2ws_stream *s)
{
    hw_unlink(&s->turn.link);
    hw_schedule(s);
}

void
hw_prioritize_request(h2ws_stream *s, h2ws_text field)
{
    if (s->conn->scheduler.early_id == s->id) {
        s->turn.priority = s->conn->scheduler.early_priority;
    } else if (field.data) {
        s->turn.priority = hw_parse_priority(field);
    }
}

/* RFC 9218 7.1. An update that overtook its request is kept until the next such one. */
void
hw_reprioritize(h2ws_conn *c, uint32_t id, hw_priority priority)
{
    h2ws_stream *s = hw_stream_find(c, id);

    if (s) {
        s->turn.priority = priority;
        if (s->life.head_sent) {
            hw_scheduler_requeue(s);
        }
    } else if (hw_id_is_idle(&c->table, id)) {
        c->scheduler.early_id = id;
        c->scheduler.early_priority = priority;
    }
}

h2ws_stream *
hw_scheduler_next_opening(const h2ws_conn *c)
{
    return first_of(&c->scheduler.opening);
}

h2ws_stream *
hw_scheduler_next_head(const h2ws_conn *c)
{
    return first_of(&c->scheduler.heads);
}

static h2ws_stream *
next_by_urgency(hw_scheduler *q)
{
    unsigned first = q->frames % LOW_TURN == LOW_TURN - 1 ? q->frames / LOW_TURN : 0;

    for (unsigned i = first; q->busy_levels; i++) {
        const hw_link *lists = q->levels[i % HW_URGENCIES];
        h2ws_stream *s = first_of(&lists[!q->served_incremental]);

        if (s || (s = first_of(&lists[q->served_incremental]))) {
            return s;
        }
        q->busy_levels &= ~(1u << i % HW_URGENCIES);
    }
    return NULL;
}

/* WebSockets alternate with all else, whatever its urgency: a download must not silence them. */
h2ws_stream *
hw_scheduler_next_body(h2ws_conn *c)
{
    hw_scheduler *q = &c->scheduler;

    if (c->flow.send_window <= 0) {
        return NULL;
    }
    h2ws_stream *socket = first_of(&q->sockets);
    h2ws_stream *other = socket && q->socket_run < SOCKET_RUN ? NULL : next_by_urgency(q);
    return other ? other : socket;
}

static void
note_progress(const h2ws_conn *c, hw_progress *progress, size_t size)
{
    progress->since += (uint32_t)size;
    if (progress->since >= PROGRESS) {
        *progress = (hw_progress){hw_now(&c->env), 0};
    }
}

void
hw_scheduler_served(h2ws_stream *s, size_t size)
{
    hw_scheduler *q = &s->conn->scheduler;

    if (s->websocket == HW_WS_OPEN) {
        q->socket_run = (uint32_t)hw_min(q->socket_run + size, SOCKET_RUN);
    } else {
        q->socket_run = 0;
        q->served_incremental = s->turn.priority.incremental;
        q->frames++;
    }
    note_progress(s->conn, &q->progress, size);
    note_progress(s->conn, &s->turn.progress, size);
    hw_scheduler_requeue(s);
}

void
hw_scheduler_excuse(h2ws_stream *s)
{
    if (s->turn.backlogged) {
        s->turn.progress.at = hw_now(&s->conn->env);
        hw_arm(&s->conn->timer, s->turn.progress.at + s->timeouts.send);
    }
}

bool
hw_scheduler_stalled(h2ws_stream *s, uint64_t now)
{
    h2ws_conn *c = s->conn;
    uint32_t timeout = s->timeouts.send;

    if (!s->turn.backlogged || !timeout || c->ending.write_closed ||
        !hw_due(&c->timer, s->turn.progress.at + timeout, now)) {
        return false;
    }
    /* A stream that only waits for its turn is not stalled. */
    bool shut = s->flow.send_window <= 0 ||
                (c->flow.send_window <= 0 && c->scheduler.progress.at + timeout <= now);
    if (shut && !(s->websocket == HW_WS_OPEN && hw_websocket_may_stall(s))) {
        return true;
    }
    hw_scheduler_excuse(s);
    return false;
}
