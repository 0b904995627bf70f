#include "h2/hpack/table.h"

/* clang-format off */
#define ENTRY(name, value) {{name, sizeof(name) - 1}, {value, sizeof(value) - 1}}
/* clang-format on */

/* RFC 7541 appendix A. */
static const h2ws_field static_table[HW_HPACK_STATIC] = {ENTRY(":authority", ""),
                                                         ENTRY(":method", "GET"),
                                                         ENTRY(":method", "POST"),
                                                         ENTRY(":path", "/"),
                                                         ENTRY(":path", "/index.html"),
                                                         ENTRY(":scheme", "http"),
                                                         ENTRY(":scheme", "https"),
                                                         ENTRY(":status", "200"),
                                                         ENTRY(":status", "204"),
                                                         ENTRY(":status", "206"),
                                                         ENTRY(":status", "304"),
                                                         ENTRY(":status", "400"),
                                                         ENTRY(":status", "404"),
                                                         ENTRY(":status", "500"),
                                                         ENTRY("accept-charset", ""),
                                                         ENTRY("accept-encoding", "gzip, deflate"),
                                                         ENTRY("accept-language", ""),
                                                         ENTRY("accept-ranges", ""),
                                                         ENTRY("accept", ""),
                                                         ENTRY("access-control-allow-origin", ""),
                                                         ENTRY("age", ""),
                                                         ENTRY("allow", ""),
                                                         ENTRY("authorization", ""),
                                                         ENTRY("cache-control", ""),
                                                         ENTRY("content-disposition", ""),
                                                         ENTRY("content-encoding", ""),
                                                         ENTRY("content-language", ""),
                                                         ENTRY("content-length", ""),
                                                         ENTRY("content-location", ""),
                                                         ENTRY("content-range", ""),
                                                         ENTRY("content-type", ""),
                                                         ENTRY("cookie", ""),
                                                         ENTRY("date", ""),
                                                         ENTRY("etag", ""),
                                                         ENTRY("expect", ""),
                                                         ENTRY("expires", ""),
                                                         ENTRY("from", ""),
                                                         ENTRY("host", ""),
                                                         ENTRY("if-match", ""),
                                                         ENTRY("if-modified-since", ""),
                                                         ENTRY("if-none-match", ""),
                                                         ENTRY("if-range", ""),
                                                         ENTRY("if-unmodified-since", ""),
                                                         ENTRY("last-modified", ""),
                                                         ENTRY("link", ""),
                                                         ENTRY("location", ""),
                                                         ENTRY("max-forwards", ""),
                                                         ENTRY("proxy-authenticate", ""),
                                                         ENTRY("proxy-authorization", ""),
                                                         ENTRY("range", ""),
                                                         ENTRY("referer", ""),
                                                         ENTRY("refresh", ""),
                                                         ENTRY("retry-after", ""),
                                                         ENTRY("server", ""),
                                                         ENTRY("set-cookie", ""),
                                                         ENTRY("strict-transport-security", ""),
                                                         ENTRY("transfer-encoding", ""),
                                                         ENTRY("user-agent", ""),
                                                         ENTRY("vary", ""),
                                                         ENTRY("via", ""),
                                                         ENTRY("www-authenticate", "")};

#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

enum { STATIC_PSEUDO = 14 }; /* the static table starts with so many pseudo-fields */

static char *
text_of(const hw_hpack_table *t)
{
    return (char *)(t->entries + t->slots);
}

static h2ws_field
field_of(const hw_hpack_table *t, const hw_hpack_entry *e)
{
    const char *name = text_of(t) + e->offset;
    return (h2ws_field){{name, e->name_size}, {name + e->name_size, e->value_size}};
}

static bool
same(h2ws_text a, h2ws_text b)
{
    return a.size == b.size && (!a.size || (a.data[a.size - 1] == b.data[a.size - 1] &&
                                            memcmp(a.data, b.data, a.size) == 0));
}

bool
hw_hpack_get(const hw_hpack_table *t, size_t index, h2ws_field *field)
{
    if (index == 0 || index > HW_HPACK_STATIC + (size_t)(t->next - t->oldest)) {
        return false;
    }
    *field = index <= HW_HPACK_STATIC
                 ? static_table[index - 1]
                 : field_of(t, &t->entries[t->next - (index - HW_HPACK_STATIC)]);
    return true;
}

static size_t
find_static(const h2ws_field *field, size_t from, size_t to, size_t *name_index)
{
    for (size_t i = from; i < to; i++) {
        if (same(static_table[i].name, field->name)) {
            if (same(static_table[i].value, field->value)) {
                return i + 1;
            }
            *name_index = i + 1;
        } else if (*name_index) {
            break;
        }
    }
    return 0;
}

/* Hashes only the sizes and the value's end, where dates, numbers and file names differ. */
static uint16_t
tag_of(const h2ws_field *field)
{
    h2ws_text value = field->value;
    uint64_t end = value.size ? (uint8_t)value.data[value.size - 1] : 0;

    if (value.size >= sizeof end) {
        memcpy(&end, value.data + value.size - sizeof end, sizeof end);
    }
    return (uint16_t)((end + (field->name.size << 16) + (value.size << 8)) * HASH_FACTOR >> 48);
}

static size_t
find_dynamic(const hw_hpack_table *t, const h2ws_field *field)
{
    uint16_t tag = tag_of(field);

    /* Oldest first, since the fields that every message repeats were added by the first one. */
    for (size_t i = t->oldest; i < t->next; i++) {
        if (t->entries[i].tag == tag) {
            h2ws_field entry = field_of(t, &t->entries[i]);
            if (same(entry.value, field->value) && same(entry.name, field->name)) {
                return HW_HPACK_STATIC + t->next - i;
            }
        }
    }
    return 0;
}

static size_t
find_dynamic_name(const hw_hpack_table *t, h2ws_text name)
{
    for (size_t i = t->next; i > t->oldest; i--) {
        if (same(field_of(t, &t->entries[i - 1]).name, name)) {
            return HW_HPACK_STATIC + 1 + t->next - i;
        }
    }
    return 0;
}

/* Likeliest first: pseudo-fields are mostly static, and others mostly repeat. */
size_t
hw_hpack_find(const hw_hpack_table *t, const h2ws_field *field, size_t *name_index)
{
    bool pseudo = field->name.size && field->name.data[0] == ':';
    size_t index = 0;

    *name_index = 0;
    if (pseudo) {
        index = find_static(field, 0, STATIC_PSEUDO, name_index);
    }
    if (!index) {
        index = find_dynamic(t, field);
    }
    if (!index && !pseudo) {
        index = find_static(field, STATIC_PSEUDO, HW_HPACK_STATIC, name_index);
    }
    if (!index && !*name_index) {
        *name_index = find_dynamic_name(t, field->name);
    }
    return index;
}

/* Evicted text stays in place, so a name taken from it survives (RFC 7541 4.4). */
static void
evict(hw_hpack_table *t, size_t size)
{
    while (t->size > size) {
        const hw_hpack_entry *e = &t->entries[t->oldest++];
        t->size -= e->name_size + e->value_size + HW_HPACK_OVERHEAD;
    }
}

/* Moves the live entries to new memory, with room to spare. The old memory is left alone. */
static bool
relocate(const hw_env *env, hw_hpack_table *t, size_t more_text)
{
    size_t count = t->next - t->oldest, text = t->size - count * HW_HPACK_OVERHEAD;
    size_t slots = count + count / 2 + 8, room = text + text / 2 + more_text + 160;
    hw_hpack_entry *entries = hw_allocate(env, slots * sizeof *entries + room);
    if (!entries) {
        return false;
    }

    size_t dead = t->text_used - text;
    for (size_t i = 0; i < count; i++) {
        entries[i] = t->entries[t->oldest + i];
        entries[i].offset -= dead;
    }
    if (text) {
        memcpy(entries + slots, text_of(t) + dead, text);
    }
    *t = (hw_hpack_table){entries, 0, count, slots, text, room, t->size, t->limit};
    return true;
}

bool
hw_hpack_insert(const hw_env *env, hw_hpack_table *t, h2ws_field *field)
{
    size_t text = field->name.size + field->value.size;
    if (text + HW_HPACK_OVERHEAD > t->limit) {
        evict(t, 0);
        return true;
    }

    hw_hpack_table before = *t;
    evict(t, t->limit - text - HW_HPACK_OVERHEAD);
    bool full = t->next == t->slots || text > (size_t)(t->text_room - t->text_used);
    if (full && !relocate(env, t, text)) {
        *t = before;
        return false;
    }

    hw_hpack_entry *e = &t->entries[t->next++];
    *e = (hw_hpack_entry){t->text_used, field->name.size, field->value.size, tag_of(field)};
    memcpy(text_of(t) + e->offset, field->name.data, e->name_size);
    memcpy(text_of(t) + e->offset + e->name_size, field->value.data, e->value_size);
    t->text_used += text;
    t->size += text + HW_HPACK_OVERHEAD;
    *field = field_of(t, e);

    if (full) {
        hw_hpack_table_free(env, &before);
    }
    return true;
}

void
hw_hpack_resize(hw_hpack_table *t, size_t limit)
{
    t->limit = (uint16_t)limit;
    evict(t, limit);
}

void
hw_hpack_table_free(const hw_env *env, hw_hpack_table *t)
{
    hw_free(env, t->entries, t->slots * sizeof *t->entries + t->text_room);
    *t = HW_HPACK_TABLE_INIT;
}
