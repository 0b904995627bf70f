#include "h2/event.h"

void
hw_raise(h2ws_stream *s, h2ws_event_type type)
{
    if (s->released && !(s->owed && type == H2WS_EVENT_CLOSED)) {
        return;
    }
    s->events |= 1u << type;
    if (!hw_linked(&s->eventful)) {
        hw_list_put(s->held || s->owed ? &s->conn->eventful : &s->conn->waiting, &s->eventful);
    }
}

void
hw_raise_head(h2ws_stream *s, hw_head *head)
{
    hw_heads_append(&s->heads_in, head);
    if (!s->unseen) {
        s->unseen = head;
    }
    hw_raise(s, H2WS_EVENT_HEAD);
}

void
hw_events_drop(h2ws_stream *s)
{
    s->events = 0;
    hw_unlink(&s->eventful);
}

/* A handler that outlives its stream's reset still counts, so resets buy no extra handlers. */
static bool
admit_request(h2ws_conn *c)
{
    if (hw_list_empty(&c->waiting)) {
        return false;
    }
    h2ws_stream *s = HW_STREAM_OF(c->waiting.next, eventful);
    if (c->handlers >= c->options[H2WS_OPT_MAX_STREAMS]) {
        if (c->options[H2WS_OPT_HEADER_TIMEOUT] && s->state != HW_CLOSED) {
            hw_arm(c, s->arrived_at + c->options[H2WS_OPT_HEADER_TIMEOUT]);
        }
        return false;
    }
    s->held = true;
    c->handles++;
    c->handlers++;
    hw_list_put(&c->eventful, &s->eventful);
    return true;
}

bool
hw_event_next(h2ws_conn *c, h2ws_event *event)
{
    if (hw_list_empty(&c->eventful) && !admit_request(c)) {
        return false;
    }

    h2ws_stream *s = HW_STREAM_OF(c->eventful.next, eventful);
    h2ws_event_type type = H2WS_EVENT_HEAD;
    while (!(s->events & 1u << type)) {
        type++;
    }
    *event = (h2ws_event){type, s, s->user, NULL};

    if (type == H2WS_EVENT_HEAD) {
        event->head = &s->unseen->view;
        s->unseen = s->unseen->next;
    }
    if (!s->unseen) {
        s->events &= ~(1u << type);
    }
    if (!s->events) {
        hw_unlink(&s->eventful);
    }
    return true;
}
