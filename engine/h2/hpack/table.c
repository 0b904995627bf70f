#include "h2/hpack/table.h"

/* clang-format off */
#define ENTRY(name, value, kind) {{{name, sizeof(name) - 1}, {value, sizeof(value) - 1}}, kind}
/* clang-format on */

/* RFC 7541 appendix A. */
const hw_hpack_static_entry hw_hpack_static[HW_HPACK_STATIC] = {
    ENTRY(":authority", "", HW_AUTHORITY),
    ENTRY(":method", "GET", HW_METHOD),
    ENTRY(":method", "POST", HW_METHOD),
    ENTRY(":path", "/", HW_PATH),
    ENTRY(":path", "/index.html", HW_PATH),
    ENTRY(":scheme", "http", HW_SCHEME),
    ENTRY(":scheme", "https", HW_SCHEME),
    ENTRY(":status", "200", HW_STATUS),
    ENTRY(":status", "204", HW_STATUS),
    ENTRY(":status", "206", HW_STATUS),
    ENTRY(":status", "304", HW_STATUS),
    ENTRY(":status", "400", HW_STATUS),
    ENTRY(":status", "404", HW_STATUS),
    ENTRY(":status", "500", HW_STATUS),
    ENTRY("accept-charset", "", HW_ORDINARY),
    ENTRY("accept-encoding", "gzip, deflate", HW_ORDINARY),
    ENTRY("accept-language", "", HW_ORDINARY),
    ENTRY("accept-ranges", "", HW_ORDINARY),
    ENTRY("accept", "", HW_ORDINARY),
    ENTRY("access-control-allow-origin", "", HW_ORDINARY),
    ENTRY("age", "", HW_ORDINARY),
    ENTRY("allow", "", HW_ORDINARY),
    ENTRY("authorization", "", HW_ORDINARY),
    ENTRY("cache-control", "", HW_ORDINARY),
    ENTRY("content-disposition", "", HW_ORDINARY),
    ENTRY("content-encoding", "", HW_ORDINARY),
    ENTRY("content-language", "", HW_ORDINARY),
    ENTRY("content-length", "", HW_CONTENT_LENGTH),
    ENTRY("content-location", "", HW_ORDINARY),
    ENTRY("content-range", "", HW_ORDINARY),
    ENTRY("content-type", "", HW_ORDINARY),
    ENTRY("cookie", "", HW_COOKIE),
    ENTRY("date", "", HW_ORDINARY),
    ENTRY("etag", "", HW_ORDINARY),
    ENTRY("expect", "", HW_ORDINARY),
    ENTRY("expires", "", HW_ORDINARY),
    ENTRY("from", "", HW_ORDINARY),
    ENTRY("host", "", HW_HOST),
    ENTRY("if-match", "", HW_ORDINARY),
    ENTRY("if-modified-since", "", HW_ORDINARY),
    ENTRY("if-none-match", "", HW_ORDINARY),
    ENTRY("if-range", "", HW_ORDINARY),
    ENTRY("if-unmodified-since", "", HW_ORDINARY),
    ENTRY("last-modified", "", HW_ORDINARY),
    ENTRY("link", "", HW_ORDINARY),
    ENTRY("location", "", HW_ORDINARY),
    ENTRY("max-forwards", "", HW_ORDINARY),
    ENTRY("proxy-authenticate", "", HW_ORDINARY),
    ENTRY("proxy-authorization", "", HW_ORDINARY),
    ENTRY("range", "", HW_ORDINARY),
    ENTRY("referer", "", HW_ORDINARY),
    ENTRY("refresh", "", HW_ORDINARY),
    ENTRY("retry-after", "", HW_ORDINARY),
    ENTRY("server", "", HW_ORDINARY),
    ENTRY("set-cookie", "", HW_ORDINARY),
    ENTRY("strict-transport-security", "", HW_ORDINARY),
    ENTRY("transfer-encoding", "", HW_HOP_BY_HOP),
    ENTRY("user-agent", "", HW_ORDINARY),
    ENTRY("vary", "", HW_ORDINARY),
    ENTRY("via", "", HW_ORDINARY),
    ENTRY("www-authenticate", "", HW_ORDINARY)};

/* Where the names with each initial start in it, from 'a' on. The pseudo-fields come before. */
static const uint8_t initials[] = {14, 23, 23, 32, 33, 36, 37, 37, 38, 43, 43, 43, 46, 47,
                                   47, 47, 49, 49, 53, 56, 57, 58, 60, 61, 61, 61, 61};

#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

static bool
same(h2ws_text a, h2ws_text b)
{
    return a.size == b.size && (!a.size || (a.data[a.size - 1] == b.data[a.size - 1] &&
                                            memcmp(a.data, b.data, a.size) == 0));
}

static size_t
find_static(const h2ws_field *field, size_t from, size_t to, size_t *name_index)
{
    for (size_t i = from; i < to; i++) {
        if (same(hw_hpack_static[i].field.name, field->name)) {
            if (same(hw_hpack_static[i].field.value, field->value)) {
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
uint8_t
hw_hpack_tag(const h2ws_field *field)
{
    h2ws_text value = field->value;
    uint64_t end = value.size ? (uint8_t)value.data[value.size - 1] : 0;

    if (value.size >= sizeof end) {
        memcpy(&end, value.data + value.size - sizeof end, sizeof end);
    }
    return (uint8_t)((end + (field->name.size << 16) + (value.size << 8)) * HASH_FACTOR >> 56);
}

static size_t
find_dynamic(const hw_hpack_table *t, const h2ws_field *field)
{
    uint8_t tag = hw_hpack_tag(field);

    for (size_t slot = t->oldest; slot < t->next; slot++) {
        const uint8_t *found = memchr(hw_hpack_notes(t) + slot, tag, t->next - slot);
        if (!found) {
            break;
        }
        slot = (size_t)(found - hw_hpack_notes(t));

        h2ws_field entry = hw_hpack_field(t, slot);
        if (same(entry.value, field->value) && same(entry.name, field->name)) {
            return HW_HPACK_STATIC + t->next - slot;
        }
    }
    return 0;
}

static size_t
find_dynamic_name(const hw_hpack_table *t, h2ws_text name)
{
    for (size_t i = t->next; i > t->oldest; i--) {
        if (same(hw_hpack_field(t, i - 1).name, name)) {
            return HW_HPACK_STATIC + 1 + t->next - i;
        }
    }
    return 0;
}

/* Likeliest first: pseudo-fields are mostly static, and others mostly repeat. */
size_t
hw_hpack_find(const hw_hpack_table *t, const h2ws_field *field, size_t *name_index)
{
    int initial = field->name.size ? field->name.data[0] : 0;
    size_t index = 0;

    *name_index = 0;
    if (initial == ':') {
        index = find_static(field, 0, initials[0], name_index);
    }
    if (!index) {
        index = find_dynamic(t, field);
    }
    if (!index && initial >= 'a' && initial <= 'z') {
        index =
            find_static(field, initials[initial - 'a'], initials[initial - 'a' + 1], name_index);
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

static size_t
memory_size(const hw_hpack_table *t)
{
    return t->slots * (sizeof *t->entries + 1) + t->text_room;
}

/* Moves the live entries to new memory, with room to spare. The old memory is left alone. */
static bool
relocate(const hw_env *env, hw_hpack_table *t, size_t more_text)
{
    size_t count = t->next - t->oldest, text = t->size - count * HW_HPACK_OVERHEAD;
    size_t slots = count + count / 2 + 8, room = text + text / 2 + more_text + 160;
    hw_hpack_table moved = {NULL, 0, count, slots, text, room, t->size, t->limit};

    if (!(moved.entries = hw_allocate(env, memory_size(&moved)))) {
        return false;
    }

    size_t dead = t->text_used - text;
    for (size_t i = 0; i < count; i++) {
        moved.entries[i] = t->entries[t->oldest + i];
        moved.entries[i].offset -= dead;
        hw_hpack_notes(&moved)[i] = hw_hpack_notes(t)[t->oldest + i];
    }
    if (text) {
        memcpy(hw_hpack_text(&moved), hw_hpack_text(t) + dead, text);
    }
    *t = moved;
    return true;
}

bool
hw_hpack_insert(const hw_env *env, hw_hpack_table *t, h2ws_field *field, uint8_t note)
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

    char *to = hw_hpack_text(t) + t->text_used;
    memcpy(to, field->name.data, field->name.size);
    memcpy(to + field->name.size, field->value.data, field->value.size);
    t->entries[t->next] = (hw_hpack_entry){t->text_used, field->name.size, field->value.size};
    hw_hpack_notes(t)[t->next] = note;
    t->text_used += text;
    t->size += text + HW_HPACK_OVERHEAD;
    *field = hw_hpack_field(t, t->next++);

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
    hw_free(env, t->entries, memory_size(t));
    *t = HW_HPACK_TABLE_INIT;
}
