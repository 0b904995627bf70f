#include "h2/stream_table.h"

static h2ws_stream **
bucket(const h2ws_conn *c, uint32_t id)
{
    return &c->buckets[id / 2 & (c->bucket_count - 1)];
}

static void
free_buckets(h2ws_conn *c, h2ws_stream **buckets, size_t count)
{
    if (buckets != c->first_buckets) {
        hw_release(&c->env, buckets, count * sizeof(h2ws_stream *));
    }
}

static void
chain(h2ws_stream *s)
{
    h2ws_stream **first = bucket(s->conn, s->id);
    s->same_bucket = *first;
    *first = s;
}

void
hw_table_init(h2ws_conn *c)
{
    memset(c->first_buckets, 0, sizeof c->first_buckets);
    c->buckets = c->first_buckets;
    c->bucket_count = HW_FIRST_BUCKETS;
}

/* Without memory the chains only get longer. */
static void
grow(h2ws_conn *c)
{
    h2ws_stream **old = c->buckets;
    size_t old_count = c->bucket_count, size = 4 * old_count * sizeof(h2ws_stream *);
    h2ws_stream **buckets = hw_allocate(&c->env, size);
    if (!buckets) {
        return;
    }

    c->buckets = memset(buckets, 0, size);
    c->bucket_count *= 4;
    for (size_t i = 0; i < old_count; i++) {
        for (h2ws_stream *s = old[i], *next; s; s = next) {
            next = s->same_bucket;
            chain(s);
        }
    }
    free_buckets(c, old, old_count);
}

void
hw_table_insert(h2ws_stream *s)
{
    if (++s->conn->indexed > 2 * s->conn->bucket_count) {
        grow(s->conn);
    }
    chain(s);
}

void
hw_table_remove(h2ws_stream *s)
{
    h2ws_conn *c = s->conn;
    h2ws_stream **link = bucket(c, s->id);

    while (*link != s) {
        link = &(*link)->same_bucket;
    }
    *link = s->same_bucket;
    if (--c->indexed == 0 && c->buckets != c->first_buckets) {
        free_buckets(c, c->buckets, c->bucket_count);
        hw_table_init(c);
    }
}

h2ws_stream *
hw_table_find(const h2ws_conn *c, uint32_t id)
{
    h2ws_stream *s = *bucket(c, id);
    while (s && s->id != id) {
        s = s->same_bucket;
    }
    return s;
}

/* The history is a ring of two bits for each of the latest odd ids. Pushes have no part in it. */
static bool
remembered(const h2ws_conn *c, uint32_t id)
{
    return id & 1 && (c->last_id[1] - id) / 2 < HW_HISTORY;
}

void
hw_past_record(h2ws_conn *c, uint32_t id, hw_past past)
{
    if (remembered(c, id)) {
        uint8_t *byte = &c->history[id / 2 % HW_HISTORY / 4];
        unsigned shift = id / 2 % 4 * 2;
        *byte = (uint8_t)((*byte & ~(3u << shift)) | past << shift);
    }
}

hw_past
hw_past_of(const h2ws_conn *c, uint32_t id)
{
    return remembered(c, id) ? c->history[id / 2 % HW_HISTORY / 4] >> id / 2 % 4 * 2 & 3
                             : HW_PAST_IGNORED;
}

void
hw_table_use(h2ws_conn *c, uint32_t id)
{
    uint32_t skipped = (id - c->last_id[id & 1] - 1) / 2;

    c->last_id[id & 1] = id;
    for (uint32_t i = 1; id & 1 && i <= hw_min(skipped, HW_HISTORY); i++) {
        hw_past_record(c, id - 2 * i, HW_PAST_SKIPPED);
    }
    hw_past_record(c, id, HW_PAST_IGNORED);
}
