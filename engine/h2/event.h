/* What the host has yet to hear about each stream. */
#ifndef HW_EVENT_H
#define HW_EVENT_H

#include "h2/connection.h"

/* Events of one type merge until they are pulled. */
void hw_raise(h2ws_stream *s, h2ws_event_type type);

/* Gives the stream a head, and raises it. */
void hw_raise_head(h2ws_stream *s, hw_head *head);

void hw_events_drop(h2ws_stream *s);

/* The next event, with `stream` always set; the caller sees to an owed stream. */
bool hw_event_next(h2ws_conn *c, h2ws_event *event);

#endif
