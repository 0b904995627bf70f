/* What the host has yet to hear about each stream. */
#ifndef HW_EVENT_H
#define HW_EVENT_H

#include "base/list.h"
#include "http/head.h"

typedef struct {
    hw_link due;     /* streams that the host knows, with events */
    hw_link waiting; /* requests that it has not been shown */
} hw_conn_events;

typedef struct {
    hw_link link;
    const hw_head *unseen; /* the first head in the inbox that the host has not had */
    uint8_t raised;        /* a bit for each type */
} hw_stream_events;

void hw_events_init(h2ws_conn *c);
void hw_events_start(h2ws_stream *s);

/* Events of one type merge until they are pulled. */
void hw_raise(h2ws_stream *s, h2ws_event_type type);

/* The next H2WS_EVENT_HEAD is for this head, unless an earlier one waits. */
void hw_events_add_head(h2ws_stream *s, const hw_head *head);

void hw_events_drop(h2ws_stream *s);

/* Withdraws the requests that wait; and, for the second, every other event too. */
void hw_events_withdraw(h2ws_conn *c);
void hw_events_abandon(h2ws_conn *c);

#endif
