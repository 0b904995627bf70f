/* Stream ids: which are in use, which are open, and how the recent ones closed. */
#ifndef HW_STREAM_TABLE_H
#define HW_STREAM_TABLE_H

#include "h2/connection.h"

typedef enum {
    HW_PAST_SKIPPED, /* a higher id was used first */
    HW_PAST_PEER_ENDED,
    HW_PAST_PEER_RESET,
    HW_PAST_IGNORED /* we reset it, or it is too long ago to tell */
} hw_past;

void hw_table_init(h2ws_conn *c);

/* RFC 9113 5.1.1: using an id closes the idle ones below it, of its own parity only. */
void hw_table_use(h2ws_conn *c, uint32_t id);

static inline bool
hw_id_is_idle(const h2ws_conn *c, uint32_t id)
{
    return id > c->last_id[id & 1];
}

void hw_table_insert(h2ws_stream *s);
void hw_table_remove(h2ws_stream *s);

/* NULL for a stream that is idle or closed. */
h2ws_stream *hw_table_find(const h2ws_conn *c, uint32_t id);

void hw_past_record(h2ws_conn *c, uint32_t id, hw_past past);
hw_past hw_past_of(const h2ws_conn *c, uint32_t id);

#endif
