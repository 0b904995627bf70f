#include "wire.h"

frame *
frame_new(uint8_t type, uint8_t flags, uint32_t id)
{
    frame *f = zeroed(sizeof *f);

    *f = (frame){.type = type, .flags = flags, .id = id};
    return f;
}

frame *
frame_with_number(uint8_t type, uint32_t id, uint32_t number)
{
    frame *f = frame_new(type, 0, id);

    bytes_add_number(&f->payload, number, 4);
    return f;
}

void
frame_free(frame *f)
{
    if (!f)
        return;
    bytes_free(&f->payload);
    bytes_free(&f->fields);
    free(f);
}

void
frame_add_field(frame *f, const char *name, const char *value)
{
    bytes_add(&f->fields, name, strlen(name) + 1);
    bytes_add(&f->fields, value, strlen(value) + 1);
}

/* Reads the field at `*offset`, and moves past it. */
static bool
next_field(const frame *f, size_t *offset, nghttp2_nv *field)
{
    if (*offset == f->fields.size)
        return false;
    field->name = f->fields.data + *offset;
    field->namelen = strlen((char *)field->name);
    field->value = field->name + field->namelen + 1;
    field->valuelen = strlen((char *)field->value);
    field->flags = NGHTTP2_NV_FLAG_NONE;
    *offset += field->namelen + field->valuelen + 2;
    return true;
}

const char *
frame_field(const frame *f, const char *name)
{
    nghttp2_nv field;

    for (size_t offset = 0; next_field(f, &offset, &field);) {
        if (strcmp((char *)field.name, name) == 0)
            return (char *)field.value;
    }
    return NULL;
}

uint32_t
frame_number(const frame *f, size_t offset)
{
    CHECK(offset + 4 <= f->payload.size, "a frame of type %d is too short", f->type);
    return (uint32_t)read_number(f->payload.data + offset, 4);
}

void
frame_trace(const frame *f, const char *who, const char *verb)
{
    static const char *const names[] = {"DATA",       "HEADERS",  "PRIORITY",
                                        "RST_STREAM", "SETTINGS", "PUSH_PROMISE",
                                        "PING",       "GOAWAY",   "WINDOW_UPDATE"};
    bool numbered = f->type == RST_STREAM || f->type == GOAWAY || f->type == WINDOW_UPDATE;

    TRACE("%s: %s %s id=%u flags=%d size=%zu %u %u", who, verb,
          f->type < COUNT(names) ? names[f->type] : "unknown", f->id, f->flags, f->payload.size,
          numbered ? frame_number(f, 0) : 0, f->type == GOAWAY ? frame_number(f, 4) : 0);
}

void
frame_deflate(frame *f, nghttp2_hd_deflater *deflater)
{
    nghttp2_nv fields[32];
    size_t count = 0;

    for (size_t offset = 0; next_field(f, &offset, &fields[count]);)
        CHECK(++count < COUNT(fields), "too many fields for the test");

    size_t bound = nghttp2_hd_deflate_bound(deflater, fields, count);
    bytes_free(&f->payload);
    f->payload = (bytes){.data = zeroed(bound), .capacity = bound};
    f->payload.size = nghttp2_hd_deflate_hd(deflater, f->payload.data, bound, fields, count);
}

static void
write_header(bytes *to, uint8_t type, uint8_t flags, uint32_t id, size_t size)
{
    bytes_add_number(to, size << 16 | type << 8 | flags, 5);
    bytes_add_number(to, id, 4);
}

void
write_frame(bytes *to, uint8_t type, uint8_t flags, uint32_t id, const void *data, size_t size)
{
    write_header(to, type, flags, id, size);
    bytes_add(to, data, size);
}

void
frame_write(const frame *f, bytes *to)
{
    static const uint8_t zeros[256];
    size_t left = f->payload.size, size = left;
    uint8_t flags = f->flags | (f->padding ? PADDED : 0);

    if (f->type == HEADERS) {
        size = one_in(3) ? below(left + 1) : left;
        size = MIN(size, DEFAULT_FRAME - f->padding);
        flags = size == left ? flags | END_HEADERS : flags & ~END_HEADERS;
    }
    write_header(to, f->type, flags, f->id, size + f->padding);
    if (f->padding)
        bytes_add_number(to, f->padding - 1, 1);
    bytes_add(to, f->payload.data, size);
    if (f->padding)
        bytes_add(to, zeros, f->padding - 1);
    for (left -= size; left; left -= size) {
        size = MIN(left, DEFAULT_FRAME);
        write_frame(to, CONTINUATION, size == left ? END_HEADERS : 0, f->id,
                    f->payload.data + f->payload.size - left, size);
    }
}

void
reader_start(reader *r, h2ws_role writer)
{
    *r = (reader){.preface = writer == H2WS_CLIENT ? H2WS_PREFACE_SIZE : 0};
    CHECK(nghttp2_hd_inflate_new(&r->inflater) == 0, "the test is out of memory");
}

static void
inflate(reader *r, frame *f)
{
    size_t offset = f->type == PUSH_PROMISE ? 4 : 0;

    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t used = nghttp2_hd_inflate_hd2(r->inflater, &field, &flags, f->payload.data + offset,
                                              f->payload.size - offset, 1);

        CHECK(used >= 0, "nghttp2 cannot decode the header block of stream %u", f->id);
        offset += used;
        if (flags & NGHTTP2_HD_INFLATE_EMIT) {
            CHECK(nghttp2_check_header_name(field.name, field.namelen) &&
                      strcspn((char *)field.value, "\r\n") == field.valuelen,
                  "a malformed field was sent on stream %u", f->id);
            frame_add_field(f, (char *)field.name, (char *)field.value);
        }
    }
    nghttp2_hd_inflate_end_headers(r->inflater);
}

static bool
well_formed(uint8_t type, uint32_t id, size_t size)
{
    switch (type) {
    case DATA:
    case HEADERS:
    case CONTINUATION:
        return id != 0;
    case PUSH_PROMISE:
        return id != 0 && size >= 4;
    case RST_STREAM:
        return id != 0 && size == 4;
    case SETTINGS:
        return id == 0 && size % 6 == 0;
    case PING:
        return id == 0 && size == 8;
    case GOAWAY:
        return id == 0 && size >= 8;
    case WINDOW_UPDATE:
        return size == 4;
    default:
        return false;
    }
}

static void
add_payload(frame *f, uint8_t flags, const uint8_t *data, size_t size)
{
    if (flags & PADDED) {
        CHECK(size && data[0] < size, "more padding than the frame holds");
        f->flags &= ~PADDED;
        f->padding = 1 + *data++;
        size -= f->padding;
        for (size_t i = 1; i < f->padding; i++)
            CHECK(data[size + i - 1] == 0, "padding that is not zero");
    }
    bytes_add(&f->payload, data, size);
}

static void
finish_frame(reader *r)
{
    uint8_t type = r->partial.data[3], flags = r->partial.data[4];
    uint32_t id = (uint32_t)read_number(r->partial.data + 5, 4);
    size_t size = r->partial.size - FRAME_HEADER;
    frame *f = r->block;

    CHECK(id <= MAX_ID && well_formed(type, id, size), "a malformed frame of type %d", type);
    CHECK(f ? type == CONTINUATION && id == f->id : type != CONTINUATION,
          "a header block is broken by a frame of type %d", type);
    if (!f) {
        f = frame_new(type, flags, id);
        f->begun = r->begun;
    }
    add_payload(f, flags, r->partial.data + FRAME_HEADER, size);
    r->partial.size = 0;
    r->block = NULL;
    if (f->type == HEADERS || f->type == PUSH_PROMISE) {
        if (!(flags & END_HEADERS)) {
            r->block = f;
            return;
        }
        inflate(r, f);
    }
    *(r->first ? &r->last->next : &r->first) = f;
    r->last = f;
}

static size_t
bytes_missing(const bytes *partial)
{
    size_t payload = partial->size < FRAME_HEADER ? 0 : read_number(partial->data, 3);

    return FRAME_HEADER + payload - partial->size;
}

void
reader_add(reader *r, const uint8_t *data, size_t size, uint64_t step)
{
    for (; size && r->preface; size--, r->preface--)
        CHECK(*data++ == (uint8_t)NGHTTP2_CLIENT_MAGIC[H2WS_PREFACE_SIZE - r->preface],
              "a wrong preface");
    while (size) {
        size_t part = MIN(size, bytes_missing(&r->partial));

        if (r->partial.size == 0)
            r->begun = step;
        bytes_add(&r->partial, data, part);
        data += part;
        size -= part;
        if (bytes_missing(&r->partial) == 0)
            finish_frame(r);
    }
}

frame *
reader_take(reader *r)
{
    frame *f = r->first;

    if (f) {
        r->first = f->next;
        f->next = NULL;
    }
    return f;
}

bool
reader_between_frames(const reader *r)
{
    return r->partial.size == 0 && !r->block;
}

void
reader_stop(reader *r)
{
    while (r->first)
        frame_free(reader_take(r));
    frame_free(r->block);
    bytes_free(&r->partial);
    nghttp2_hd_inflate_del(r->inflater);
}
