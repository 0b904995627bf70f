#include "http/head.h"

/* Fields on their way into a head. Each record is two sizes, then the two strings with NULs. */
typedef struct {
    hw_buffer records, cookie;
    size_t count;
} collection;

typedef struct {
    uint32_t name, value;
} record;

static hw_head *
head_new(const hw_env *env, size_t count, size_t text)
{
    size_t size = sizeof(hw_head) + count * sizeof(h2ws_field) + text;
    hw_head *head = hw_allocate(env, size);
    if (head) {
        h2ws_text none = HW_TEXT("");
        head->view = (h2ws_head){none, none, none, none, head->fields, 0, -1, 0, false, false};
        head->next = NULL;
        head->size = size;
    }
    return head;
}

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
    c->records.end += (uint32_t)size;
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
    hw_head *head = head_new(env, c->count, c->records.end + c->cookie.end + 1);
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
               size_t limit, hw_head **head, uint64_t *list_size)
{
    uint8_t scratch[1024], records[2048], cookie[1024];
    hw_hpack_block reader = {block, block + size, HW_BUFFER_ON(scratch), false};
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

static bool
may_send(hw_head *head, const h2ws_field *f, unsigned keep)
{
    switch (hw_field_classify(f->name)) {
    case HW_HOP_BY_HOP:
        return false;
    case HW_TE:
        return keep & HW_KEEP_REQUEST && hw_text_is_any_case(f->value, HW_TEXT("trailers"));
    case HW_CONTENT_LENGTH:
        if (!(keep & HW_KEEP_LENGTH) || head->view.content_length >= 0) {
            return false;
        }
        head->view.content_length = hw_parse_number(f->value);
        return head->view.content_length >= 0;
    default:
        return !hw_text_is(f->name, HW_TEXT("sec-websocket-accept"));
    }
}

/* Returns the end of the text that it used. */
static char *
copy_fields(hw_head *head, char *text, const h2ws_field *fields, size_t count, unsigned keep)
{
    for (size_t i = 0; i < count; i++) {
        h2ws_text name = fields[i].name;
        if (!name.size) {
            continue;
        }
        size_t colon = keep & HW_KEEP_REQUEST && name.data[0] == ':';
        text[0] = ':';
        if (!hw_copy_name(text + colon, (h2ws_text){name.data + colon, name.size - colon})) {
            continue;
        }

        h2ws_field *f = &head->fields[head->view.count];
        *f = (h2ws_field){{text, name.size}, hw_copy_value(text + name.size, fields[i].value)};
        if (may_send(head, f, keep)) {
            head->view.count++;
            text += name.size + fields[i].value.size;
        }
    }
    return text;
}

hw_head *
hw_head_copy(const hw_env *env, const h2ws_field *lead, size_t lead_count, const h2ws_field *fields,
             size_t count, unsigned keep)
{
    size_t text_size = 0;
    for (size_t i = 0; i < lead_count + count; i++) {
        const h2ws_field *f = i < lead_count ? &lead[i] : &fields[i - lead_count];
        text_size += f->name.size + f->value.size;
    }

    hw_head *head = head_new(env, lead_count + count + 1, text_size);
    if (head) {
        char *text = (char *)(head->fields + lead_count + count + 1);
        text = copy_fields(head, text, lead, lead_count, HW_KEEP_REQUEST);
        copy_fields(head, text, fields, count, keep);
    }
    return head;
}

void
hw_heads_append(hw_head **list, hw_head *head)
{
    while (*list) {
        list = &(*list)->next;
    }
    *list = head;
}

void
hw_heads_free(const hw_env *env, hw_head **list)
{
    while (*list) {
        hw_head *head = *list;
        *list = head->next;
        hw_release(env, head, head->size);
    }
}
