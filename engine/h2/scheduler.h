/* Which stream sends next, and whether flow control has held one back for too long. */
#ifndef HW_SCHEDULER_H
#define HW_SCHEDULER_H

#include "base/list.h"
#include "http/fields.h"

/* Bytes sent, as far as they restart a send timeout. */
typedef struct {
    uint64_t at;
    uint32_t since; /* bytes, too few to count yet */
} hw_progress;

typedef struct {
    hw_link opening;                 /* our streams that have no id yet */
    hw_link heads;                   /* those with a frame that flow control does not apply to */
    hw_link sockets;                 /* WebSockets with bytes */
    hw_link levels[HW_URGENCIES][2]; /* all others with bytes, by urgency and if incremental */
    hw_progress progress;
    uint32_t socket_run, frames;
    uint32_t early_id; /* of a request that its PRIORITY_UPDATE has overtaken */
    hw_priority early_priority;
    uint8_t busy_levels;
    bool served_incremental;
} hw_scheduler;

typedef struct {
    hw_link link;
    hw_progress progress;
    hw_priority priority;
    bool backlogged; /* the send timeout runs */
} hw_turn;

void hw_scheduler_init(h2ws_conn *c);
void hw_scheduler_start(h2ws_stream *s);

/* Call after any change to what a stream has queued, or to its window. */
void hw_schedule(h2ws_stream *s);

/* The stream sends no more. */
void hw_scheduler_remove(h2ws_stream *s);

/* RFC 9218: a request's field, whose data may be NULL, and a PRIORITY_UPDATE for any id. */
void hw_prioritize_request(h2ws_stream *s, h2ws_text field);
void hw_reprioritize(h2ws_conn *c, uint32_t id, hw_priority priority);

/* The next of each kind, or NULL. Asking does not change the order. */
h2ws_stream *hw_scheduler_next_opening(const h2ws_conn *c);
h2ws_stream *hw_scheduler_next_head(const h2ws_conn *c);
h2ws_stream *hw_scheduler_next_body(h2ws_conn *c);

/* The stream has had its turn, and goes to the end of the list that suits it now. */
void hw_scheduler_requeue(h2ws_stream *s);

/* The same, after a DATA frame of `size` bytes. */
void hw_scheduler_served(h2ws_stream *s, size_t size);

/* Starts the send timeout anew. */
void hw_scheduler_excuse(h2ws_stream *s);

/* Whether flow control has held the stream back for its send timeout. If not, it is armed. */
bool hw_scheduler_stalled(h2ws_stream *s, uint64_t now);

#endif
