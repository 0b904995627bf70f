#include "h2/stream_table.h"

#include <string.h>

static hw_stream_entry **
bucket(const hw_stream_table *t, uint32_t id)
{
    return &t->buckets[id / 2 & (t->bucket_count - 1)];
}

static void
free_buckets(const hw_env *env, hw_stream_table *t, hw_stream_entry **buckets, size_t count)
{
    if (buckets != t->first_buckets) {
        hw_free(env, buckets, count * sizeof(hw_stream_entry *));
    }
}

static void
chain(hw_stream_table *t, hw_stream_entry *entry)
{
    hw_stream_entry **first = bucket(t, entry->id);
    entry->next = *first;
    *first = entry;
}

void
hw_table_init(hw_stream_table *t)
{
    memset(t->first_buckets, 0, sizeof t->first_buckets);
    t->buckets = t->first_buckets;
    t->bucket_count = HW_FIRST_BUCKETS;
}

/* Without memory the chains only get longer. */
static void
grow(const hw_env *env, hw_stream_table *t)
{
    hw_stream_entry **old = t->buckets;
    size_t old_count = t->bucket_count, size = 4 * old_count * sizeof(hw_stream_entry *);
    hw_stream_entry **buckets = hw_allocate(env, size);
    if (!buckets) {
        return;
    }

    t->buckets = memset(buckets, 0, size);
    t->bucket_count *= 4;
    for (size_t i = 0; i < old_count; i++) {
        for (hw_stream_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            chain(t, entry);
        }
    }
    free_buckets(env, t, old, old_count);
}

void
hw_table_insert(const hw_env *env, hw_stream_table *t, hw_stream_entry *entry, uint32_t id)
{
    HW_ASSERT(!hw_id_is_idle(t, id) && !hw_table_find(t, id));
    if (++t->count > 2 * t->bucket_count) {
        grow(env, t);
    }
    entry->id = id;
    chain(t, entry);
}

void
hw_table_remove(const hw_env *env, hw_stream_table *t, hw_stream_entry *entry)
{
    hw_stream_entry **link = bucket(t, entry->id);

    while (*link != entry) {
        link = &(*link)->next;
    }
    *link = entry->next;
    if (--t->count == 0 && t->buckets != t->first_buckets) {
        free_buckets(env, t, t->buckets, t->bucket_count);
        hw_table_init(t);
    }
}

hw_stream_entry *
hw_table_find(const hw_stream_table *t, uint32_t id)
{
    hw_stream_entry *entry = *bucket(t, id);
    while (entry && entry->id != id) {
        entry = entry->next;
    }
    return entry;
}

/* The history is a ring of two bits for each of the latest odd ids. Pushes have no part in it. */
static bool
remembered(const hw_stream_table *t, uint32_t id)
{
    return id & 1 && (t->last_id[1] - id) / 2 < HW_HISTORY;
}

void
hw_past_record(hw_stream_table *t, uint32_t id, hw_past past)
{
    if (remembered(t, id)) {
        uint8_t *byte = &t->history[id / 2 % HW_HISTORY / 4];
        unsigned shift = id / 2 % 4 * 2;
        *byte = (uint8_t)((*byte & ~(3u << shift)) | past << shift);
    }
}

hw_past
hw_past_of(const hw_stream_table *t, uint32_t id)
{
    return remembered(t, id) ? t->history[id / 2 % HW_HISTORY / 4] >> id / 2 % 4 * 2 & 3
                             : HW_PAST_IGNORED;
}

void
hw_table_use(hw_stream_table *t, uint32_t id)
{
    uint32_t skipped = (id - t->last_id[id & 1] - 1) / 2;

    HW_ASSERT(hw_id_is_idle(t, id));
    t->last_id[id & 1] = id;
    for (uint32_t i = 1; id & 1 && i <= hw_min(skipped, HW_HISTORY); i++) {
        hw_past_record(t, id - 2 * i, HW_PAST_SKIPPED);
    }
    hw_past_record(t, id, HW_PAST_IGNORED);
}
