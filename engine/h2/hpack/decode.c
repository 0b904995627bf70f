#include "h2/hpack/decode.h"

/* Fields on their way into a head. Each record is two sizes, then the two strings with NULs. */
typedef struct {
    hw_buffer records, cookie;
    size_t count;
} collection;

typedef struct {
    uint32_t name, value;
} record;

static uint8_t *
put_string(uint8_t *to, h2ws_text text)
{
    memcpy(to, text.data, text.size);
    to[text.size] = '\0';
    return to + text.size + 1;
}

static bool
add_record(const hw_env *env, collection *c, const h2ws_field *f)
{
    record sizes = {(uint32_t)f->name.size, (uint32_t)f->value.size};
    size_t size = sizeof sizes + sizes.name + sizes.value + 2;
    uint8_t *to = hw_buffer_reserve(env, &c->records, size);
    if (!to) {
        return false;
    }
    memcpy(to, &sizes, sizeof sizes);
    put_string(put_string(to + sizeof sizes, f->name), f->value);
    hw_buffer_commit(&c->records, size);
    c->count++;
    return true;
}

/* RFC 9113 8.2.3. The first crumb leaves an empty record, which keeps the joined field's place. */
static bool
add_crumb(const hw_env *env, collection *c, const h2ws_field *f, size_t *place)
{
    if (*place == SIZE_MAX) {
        *place = c->count;
        if (!add_record(env, c, &(h2ws_field){f->name, HW_TEXT("")})) {
            return false;
        }
    }
    if (f->value.size && c->cookie.end && !hw_buffer_append(env, &c->cookie, "; ", 2)) {
        return false;
    }
    return hw_buffer_append(env, &c->cookie, f->value.data, f->value.size);
}

static hw_head *
assemble(const hw_env *env, const collection *c, size_t cookie_place)
{
    hw_head *head = hw_head_new(env, c->count, c->records.end + c->cookie.end + 1);
    if (!head) {
        return NULL;
    }

    char *text = memcpy(head->fields + c->count, c->records.data, c->records.end);
    for (size_t i = 0; i < c->count; i++) {
        record sizes;
        memcpy(&sizes, text, sizeof sizes);
        text += sizeof sizes;
        head->fields[i] = (h2ws_field){{text, sizes.name}, {text + sizes.name + 1, sizes.value}};
        text += sizes.name + sizes.value + 2;
    }
    if (cookie_place != SIZE_MAX) {
        put_string((uint8_t *)text, (h2ws_text){(const char *)c->cookie.data, c->cookie.end});
        head->fields[cookie_place].value = (h2ws_text){text, c->cookie.end};
    }
    head->view.count = c->count;
    return head;
}

int
hw_head_decode(const hw_env *env, hw_hpack_table *table, const uint8_t *block, size_t size,
               bool lenient, size_t limit, hw_head **head, uint64_t *list_size)
{
    uint8_t scratch[1024], records[2048], cookie[1024];
    hw_hpack_block reader = {block, block + size, HW_BUFFER_ON(scratch), lenient, false};
    collection c = {HW_BUFFER_ON(records), HW_BUFFER_ON(cookie), 0};
    size_t cookie_place = SIZE_MAX;
    uint64_t total = 0;
    h2ws_field f;
    int result;

    /* Past the limit nothing is kept, so a bomb takes no memory. */
    while ((result = hw_hpack_decode(env, table, &reader, &f)) == H2WS_OK) {
        total += f.name.size + f.value.size + HW_HPACK_OVERHEAD;
        if (total <= limit &&
            !(hw_text_is(f.name, HW_TEXT("cookie")) ? add_crumb(env, &c, &f, &cookie_place)
                                                    : add_record(env, &c, &f))) {
            result = H2WS_NO_MEMORY;
            break;
        }
    }

    *head = NULL;
    *list_size = total;
    if (result == H2WS_END) {
        result = H2WS_OK;
        if (limit && total <= limit && !(*head = assemble(env, &c, cookie_place))) {
            result = H2WS_NO_MEMORY;
        }
    }
    hw_buffer_clear(env, &reader.scratch);
    hw_buffer_clear(env, &c.records);
    hw_buffer_clear(env, &c.cookie);
    return result;
}
