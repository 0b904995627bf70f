/* Which stream sends next, and how much a stream may queue. */
#ifndef HW_SCHEDULER_H
#define HW_SCHEDULER_H

#include "h2/connection.h"

void hw_scheduler_init(h2ws_conn *c);

/* Call after any change to what a stream has queued, or to its window. */
void hw_schedule(h2ws_stream *s);
void hw_reprioritize(h2ws_stream *s, hw_priority priority);

/* The stream whose body may be framed next, or NULL. Asking does not change the order. */
h2ws_stream *hw_scheduler_next(h2ws_conn *c);

/* Accounts for a DATA frame of `size` bytes, and schedules the stream again. */
void hw_scheduler_served(h2ws_stream *s, size_t size);

/* Whether flow control has held the stream back for its send timeout. If not, it is armed. */
bool hw_scheduler_stalled(h2ws_stream *s, uint64_t now);

/* The most that `out` may hold now, and what is left of that. */
size_t hw_queue_limit(const h2ws_stream *s);
size_t hw_queue_room(const h2ws_stream *s);

#endif
