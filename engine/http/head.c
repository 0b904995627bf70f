#include "http/head.h"

hw_head *
hw_head_new(const hw_env *env, size_t count, size_t text)
{
    size_t size = sizeof(hw_head) + count * sizeof(h2ws_field) + text;
    hw_head *head = hw_allocate(env, size);
    if (head) {
        h2ws_text none = HW_TEXT("");
        head->view = (h2ws_head){none, none, none, none, head->fields, .content_length = -1};
        head->next = NULL;
        head->size = size;
        head->kinds = NULL;
    }
    return head;
}

static bool
may_send(hw_head *head, const h2ws_field *f, unsigned keep)
{
    switch (hw_field_classify(f->name)) {
    case HW_HOP_BY_HOP:
        return false;
    case HW_TE:
        return keep & HW_KEEP_REQUEST && HW_IS(f->value, "trailers");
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

    hw_head *head = hw_head_new(env, lead_count + count + 1, text_size);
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
        hw_free(env, head, head->size);
    }
}
