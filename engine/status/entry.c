#include "status/entry.h"

enum { LONGEST_HOST = 100 };

_Static_assert(sizeof(hw_entry) % 64 == 0 && sizeof(hw_facts) % 8 == 0, "whole cache lines");
_Static_assert(HW_CLIENT_TEXT + HW_BACKEND_TEXT + LONGEST_HOST + 2 < sizeof((hw_facts){0}.text),
               "room for a path");

/* Adds what comes before any of `ends` or a NUL, up to `most` bytes. Returns the new `used`. */
static size_t
add_fact(hw_facts *facts, size_t used, hw_fact fact, h2ws_text text, size_t most, const char *ends)
{
    size_t size = 0;

    while (size < text.size && size <= most && !strchr(ends, text.data[size])) {
        size++;
    }
    if (size > most) {
        size = most;
        facts->cut |= 1U << fact;
    }
    if (size) {
        memcpy(facts->text + used, text.data, size);
    }
    return used + size + 1;
}

/* A target may be a whole URL, with a password in it. */
static h2ws_text
skip_authority(h2ws_text target)
{
    size_t at = 0;

    if (target.size && target.data[0] != '/') {
        for (unsigned slashes = 0; at < target.size && target.data[at] != '?'; at++) {
            if (target.data[at] == '/' && ++slashes == 3) {
                break;
            }
        }
        return (h2ws_text){target.data + at, target.size - at};
    }
    return target;
}

void
hw_entry_fill(hw_entry *entry, const h2ws_listing *listing, h2ws_transport transport, uint64_t id,
              uint64_t owner, uint64_t now)
{
    hw_facts facts = {.zone = (uint16_t)listing->zone, .transport = (uint8_t)transport};
    uint64_t words[HW_COUNT(entry->facts)];

    hw_client_text(listing->client, facts.text);
    size_t used = strlen(facts.text) + 1;
    hw_backend_text(listing->backend, facts.text + used);
    used += strlen(facts.text + used) + 1;
    used = add_fact(&facts, used, HW_FACT_HOST, listing->host, LONGEST_HOST, "");
    add_fact(&facts, used, HW_FACT_PATH, skip_authority(listing->target),
             sizeof facts.text - used - 1, "?#");
    memcpy(words, &facts, sizeof words);

    hw_publish(&entry->id, 0);
    for (size_t i = 0; i < HW_COUNT(words); i++) {
        hw_publish(&entry->facts[i], words[i]);
    }
    for (unsigned way = 0; way < 2; way++) {
        hw_publish(&entry->messages[way], 0);
        hw_publish(&entry->bytes[way], 0);
    }
    hw_publish(&entry->active_at, now);
    hw_publish(&entry->opened_at, now);
    hw_publish(&entry->state, HW_LISTED_OPEN);
    hw_publish(&entry->owner, owner);
    hw_publish(&entry->id, id);
}

const char *
hw_fact_text(const hw_facts *facts, hw_fact fact)
{
    const char *text = facts->text;

    for (unsigned i = 0; i < fact; i++) {
        text += strlen(text) + 1;
    }
    return text;
}

static bool
has_backend(const char *wanted, const char *backend)
{
    size_t size = strlen(wanted);
    bool any_port = !size || wanted[size - 1] == ':';

    return !strncmp(wanted, backend, size) && (any_port || !backend[size]);
}

static bool
matches(const hw_filter *filter, const hw_facts *facts)
{
    return (filter->zone == HW_ANY_ZONE || filter->zone == facts->zone) &&
           (!filter->client[0] || !strcmp(filter->client, hw_fact_text(facts, HW_FACT_CLIENT))) &&
           has_backend(filter->backend, hw_fact_text(facts, HW_FACT_BACKEND));
}

bool
hw_entry_read(const hw_entry *entry, const hw_filter *filter, hw_row *row)
{
    uint64_t words[HW_COUNT(entry->facts)];

    row->id = entry->id;
    if (!row->id || (filter->id && filter->id != row->id)) {
        return false;
    }
    for (size_t i = 0; i < HW_COUNT(words); i++) {
        words[i] = entry->facts[i];
    }
    for (unsigned way = 0; way < 2; way++) {
        row->messages[way] = entry->messages[way];
        row->bytes[way] = entry->bytes[way];
    }
    row->active_at = entry->active_at;
    row->opened_at = entry->opened_at;
    row->state = entry->state;
    row->owner = entry->owner;
    memcpy(&row->facts, words, sizeof words);

    /* No id is used twice. */
    return entry->id == row->id && matches(filter, &row->facts);
}
