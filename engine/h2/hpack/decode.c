#include "h2/hpack/decode.h"

/* Fields on their way into a head. */
typedef struct {
    hw_buffer records; /* one for each */
    hw_buffer text;    /* each name and value, with a NUL */
    hw_buffer cookie;
    size_t cookie_place; /* its record, or SIZE_MAX */
} collection;

typedef struct {
    uint32_t name, value;
    hw_field_kind kind;
} record;

static record *
records_of(const collection *c)
{
    return (record *)c->records.data;
}

static size_t
count_of(const collection *c)
{
    return c->records.end / sizeof(record);
}

static uint8_t *
put_string(uint8_t *to, h2ws_text text)
{
    memcpy(to, text.data, text.size);
    to[text.size] = '\0';
    return to + text.size + 1;
}

static inline bool
add_record(const hw_env *env, collection *c, h2ws_field f, hw_field_kind kind)
{
    size_t size = f.name.size + f.value.size + 2;
    record *r = (record *)hw_buffer_reserve(env, &c->records, sizeof *r);
    uint8_t *to = hw_buffer_reserve(env, &c->text, size);

    if (!r || !to) {
        return false;
    }
    *r = (record){(uint32_t)f.name.size, (uint32_t)f.value.size, kind};
    hw_buffer_commit(&c->records, sizeof *r);
    hw_buffer_commit(&c->text, size);
    put_string(put_string(to, f.name), f.value);
    return true;
}

/* RFC 9113 8.2.3. The first crumb leaves an empty record, which keeps the joined field's place. */
static bool
add_crumb(const hw_env *env, collection *c, h2ws_field f, hw_field_kind kind)
{
    if (c->cookie_place == SIZE_MAX) {
        c->cookie_place = count_of(c);
        if (!add_record(env, c, (h2ws_field){f.name, HW_TEXT("")}, kind)) {
            return false;
        }
    } else if (kind == HW_IRREGULAR) {
        records_of(c)[c->cookie_place].kind = kind;
    }
    if (f.value.size && c->cookie.end && !hw_buffer_append(env, &c->cookie, "; ", 2)) {
        return false;
    }
    return hw_buffer_append(env, &c->cookie, f.value.data, f.value.size);
}

static hw_head *
assemble(const hw_env *env, const collection *c)
{
    size_t count = count_of(c);
    hw_head *head = hw_head_new(env, count, count + c->text.end + c->cookie.end + 1);
    if (!head) {
        return NULL;
    }

    uint8_t *kinds = (uint8_t *)(head->fields + count);
    char *text = memcpy(kinds + count, c->text.data, c->text.end);
    const record *r = records_of(c);

    for (size_t i = 0; i < count; i++, r++) {
        head->fields[i] = (h2ws_field){{text, r->name}, {text + r->name + 1, r->value}};
        text += r->name + r->value + 2;
        kinds[i] = (uint8_t)r->kind;
    }
    if (c->cookie_place != SIZE_MAX) {
        put_string((uint8_t *)text, (h2ws_text){(const char *)c->cookie.data, c->cookie.end});
        head->fields[c->cookie_place].value = (h2ws_text){text, c->cookie.end};
    }
    head->view.count = count;
    head->kinds = kinds;
    return head;
}

int
hw_head_decode(const hw_env *env, hw_hpack_table *table, const uint8_t *block, size_t size,
               bool lenient, size_t limit, hw_head **head, uint64_t *list_size)
{
    uint8_t scratch[1024], text[2048], cookie[1024];
    record records[32];
    hw_hpack_block reader = {block, block + size, HW_BUFFER_ON(scratch), .lenient = lenient};
    collection c = {HW_BUFFER_ON(records), HW_BUFFER_ON(text), HW_BUFFER_ON(cookie), SIZE_MAX};
    uint64_t total = 0;
    h2ws_field f;
    int result;

    /* Past the limit nothing is kept, so a bomb takes no memory. */
    while ((result = hw_hpack_decode(env, table, &reader, &f)) == H2WS_OK) {
        bool crumb = reader.kind >= HW_COOKIE && hw_text_is(f.name, HW_TEXT("cookie"));

        total += f.name.size + f.value.size + HW_HPACK_OVERHEAD;
        if (total <= limit &&
            !(crumb ? add_crumb(env, &c, f, reader.kind) : add_record(env, &c, f, reader.kind))) {
            result = H2WS_NO_MEMORY;
            break;
        }
    }

    *head = NULL;
    *list_size = total;
    if (result == H2WS_END) {
        result = H2WS_OK;
        if (limit && total <= limit && !(*head = assemble(env, &c))) {
            result = H2WS_NO_MEMORY;
        }
    }
    hw_buffer_clear(env, &reader.scratch);
    hw_buffer_clear(env, &c.records);
    hw_buffer_clear(env, &c.text);
    hw_buffer_clear(env, &c.cookie);
    return result;
}
