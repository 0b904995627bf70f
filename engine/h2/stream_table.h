/* Stream ids: which are in use, which are open, and how the recent ones closed. */
#ifndef HW_STREAM_TABLE_H
#define HW_STREAM_TABLE_H

#include "base/system.h"

enum { HW_HISTORY = 512, HW_FIRST_BUCKETS = 8 };

typedef struct hw_stream_entry {
    struct hw_stream_entry *next; /* in its bucket */
    uint32_t id;
} hw_stream_entry;

typedef struct {
    hw_stream_entry **buckets, *first_buckets[HW_FIRST_BUCKETS];
    uint32_t bucket_count, count;
    uint32_t last_id[2]; /* the highest even and odd ids in use */
    uint8_t history[HW_HISTORY / 4];
} hw_stream_table;

typedef enum {
    HW_PAST_SKIPPED, /* a higher id was used first */
    HW_PAST_PEER_ENDED,
    HW_PAST_PEER_RESET,
    HW_PAST_IGNORED /* we reset it, or it is too long ago to tell */
} hw_past;

void hw_table_init(hw_stream_table *t);

/* RFC 9113 5.1.1: using an id closes the idle ones below it, of its own parity only. */
void hw_table_use(hw_stream_table *t, uint32_t id);

static inline bool
hw_id_is_idle(const hw_stream_table *t, uint32_t id)
{
    return id > t->last_id[id & 1];
}

void hw_table_insert(const hw_env *env, hw_stream_table *t, hw_stream_entry *entry, uint32_t id);
void hw_table_remove(const hw_env *env, hw_stream_table *t, hw_stream_entry *entry);
hw_stream_entry *hw_table_find(const hw_stream_table *t, uint32_t id);

void hw_past_record(hw_stream_table *t, uint32_t id, hw_past past);
hw_past hw_past_of(const hw_stream_table *t, uint32_t id);

#endif
