#include "h2/connection.h"

static h2ws_stream *
first_of(const hw_link *list)
{
    return hw_list_empty(list) ? NULL : HW_OWNER(list->next, h2ws_stream, events.link);
}

void
hw_events_init(h2ws_conn *c)
{
    hw_list_init(&c->events.due);
    hw_list_init(&c->events.waiting);
}

void
hw_events_start(h2ws_stream *s)
{
    hw_list_init(&s->events.link);
}

void
hw_raise(h2ws_stream *s, h2ws_event_type type)
{
    hw_conn_events *all = &s->conn->events;

    if (hw_stream_is_released(s) && !(s->life.handle == HW_OWED && type == H2WS_EVENT_CLOSED)) {
        return;
    }
    HW_ASSERT(type != H2WS_EVENT_CLOSED || s->state == HW_CLOSED);
    if (type == H2WS_EVENT_CLOSED) {
        s->events.raised &= ~(1u << H2WS_EVENT_WRITABLE);
    }
    s->events.raised |= 1u << type;
    if (!hw_linked(&s->events.link)) {
        hw_list_put(s->life.handle == HW_UNSEEN ? &all->waiting : &all->due, &s->events.link);
    }
}

void
hw_events_add_head(h2ws_stream *s, const hw_head *head)
{
    if (!s->events.unseen) {
        s->events.unseen = head;
    }
}

void
hw_events_drop(h2ws_stream *s)
{
    s->events.raised = 0;
    s->events.unseen = NULL;
    hw_unlink(&s->events.link);
}

void
hw_events_withdraw(h2ws_conn *c)
{
    for (h2ws_stream *s; (s = first_of(&c->events.waiting));) {
        hw_stream_give_up(s, false);
    }
}

void
hw_events_abandon(h2ws_conn *c)
{
    for (h2ws_stream *s; (s = first_of(&c->events.due));) {
        if (s->life.handle == HW_OWED) {
            hw_stream_give_up(s, false);
        } else {
            hw_events_drop(s);
        }
    }
}

/* A handler that outlives its stream's reset still counts, so resets buy no extra handlers. */
static h2ws_stream *
admit_request(h2ws_conn *c)
{
    uint32_t timeout = hw_option(c, H2WS_OPT_HEADER_TIMEOUT);
    h2ws_stream *s = first_of(&c->events.waiting);

    if (s && c->streams.handlers >= hw_option(c, H2WS_OPT_MAX_STREAMS)) {
        if (timeout && s->state != HW_CLOSED) {
            hw_arm(&c->timer, s->head.arrived_at + timeout);
        }
        return NULL;
    }
    if (s) {
        hw_stream_hand_over(s);
        hw_list_put(&c->events.due, &s->events.link);
    }
    return s;
}

bool
h2ws_conn_event(h2ws_conn *c, h2ws_event *event)
{
    h2ws_stream *s = first_of(&c->events.due);
    if (!s && !(s = admit_request(c))) {
        return false;
    }

    hw_stream_events *e = &s->events;
    h2ws_event_type type = H2WS_EVENT_HEAD;
    HW_ASSERT(e->raised);
    while (!(e->raised & 1u << type)) {
        type++;
    }
    *event = (h2ws_event){type, s, s->user, NULL};

    if (type == H2WS_EVENT_HEAD) {
        event->head = &e->unseen->view;
        e->unseen = e->unseen->next;
    }
    if (!e->unseen) {
        e->raised &= ~(1u << type);
    }
    if (!e->raised) {
        hw_unlink(&e->link);
    }
    if (s->life.handle == HW_OWED) {
        event->stream = NULL;
        hw_stream_give_up(s, false);
        hw_end_call(c);
    }
    return true;
}
