/* From bytes to the notation. */
#include <stdio.h>
#include <string.h>

#include "../codec/ws_frame.h"
#include "check.h"
#include "notation.h"

void
sheet_clear(sheet *to)
{
    to->size = 0;
    to->data[0] = '\0';
}

uint8_t *
sheet_room(sheet *to, size_t most)
{
    assert_true(most < sizeof(to->data) - to->size);
    return to->data + to->size;
}

void
sheet_grow(sheet *to, size_t size)
{
    to->size += size;
    to->data[to->size] = '\0';
}

void
sheet_add(sheet *to, const void *data, size_t size)
{
    if (size > 0) {
        memcpy(sheet_room(to, size), data, size);
    }
    sheet_grow(to, size);
}

void
sheet_print(sheet *to, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    to->size +=
        vsnprintf((char *)to->data + to->size, sizeof(to->data) - to->size, format, arguments);
    va_end(arguments);
    assert_true(to->size < sizeof(to->data));
}

static const char *
word_for(const word *words, uint64_t value)
{
    while (words->text && words->value != value) {
        words++;
    }
    return words->text;
}

void
render_word(sheet *to, const word *words, uint64_t value)
{
    if (word_for(words, value)) {
        sheet_print(to, "%s", word_for(words, value));
    } else {
        sheet_print(to, "%u", (unsigned)value);
    }
}

static void
render_space(sheet *to)
{
    if (to->size > 0 && to->data[to->size - 1] != ' ') {
        sheet_add(to, " ", 1);
    }
}

void
render_separator(sheet *to)
{
    if (to->size > 0) {
        sheet_add(to, "; ", 2);
    }
}

typedef enum { AS_FILLER, AS_TEXT, AS_HEX } style;

static style
style_of(uint8_t byte)
{
    return byte == FILLER ? AS_FILLER : byte >= ' ' && byte < 127 ? AS_TEXT : AS_HEX;
}

static size_t
run_size(const uint8_t *data, size_t size)
{
    size_t run = 1;

    while (run < size && style_of(data[run]) == style_of(data[0])) {
        run++;
    }
    return run;
}

void
render_plain(sheet *to, const uint8_t *data, size_t size)
{
    for (size_t run; size > 0; data += run, size -= run) {
        run = run_size(data, size);
        render_space(to);
        switch (style_of(data[0])) {
        case AS_FILLER:
            sheet_print(to, "#%zu", run);
            break;
        case AS_TEXT:
            sheet_add(to, "'", 1);
            sheet_add(to, data, run);
            sheet_add(to, "'", 1);
            break;
        case AS_HEX:
            sheet_add(to, "<", 1);
            for (size_t i = 0; i < run; i++) {
                sheet_print(to, "%02x", data[i]);
            }
            sheet_add(to, ">", 1);
            break;
        }
    }
}

/* Returns the frame's size, or 0 if `data` does not start with a whole one in its shortest form. */
static size_t
render_ws_frame(sheet *to, const uint8_t *data, size_t size, bool masked)
{
    static sheet payload;
    ws_frame frame;
    size_t used = ws_frame_read(&frame, sheet_room(&payload, size), data, size);

    if (used == 0 || !word_for(ws_opcodes, frame.opcode)) {
        return 0;
    }
    render_space(to);
    sheet_print(to, "(%s%s%s%s%s%s", word_for(ws_opcodes, frame.opcode), frame.fin ? "" : " MORE",
                frame.reserved & WS_RSV1 ? " RSV1" : "", frame.reserved & WS_RSV2 ? " RSV2" : "",
                frame.reserved & WS_RSV3 ? " RSV3" : "",
                (frame.key != NULL) == masked ? "" : " MISMASK");
    size_t code = frame.opcode == H2WS_CLOSE && frame.size >= 2 ? 2 : 0;
    if (code) {
        sheet_print(to, " %u", (unsigned)big_endian(frame.payload, 2));
    }
    render_plain(to, frame.payload + code, frame.size - code);
    sheet_add(to, ")", 1);
    return used;
}

void
render_bytes(sheet *to, const uint8_t *data, size_t size, bool masked)
{
    for (size_t used; (used = render_ws_frame(to, data, size, masked)) > 0;) {
        data += used;
        size -= used;
    }
    render_plain(to, data, size);
}

void
render_field(sheet *to, h2ws_text name, h2ws_text value, bool secret)
{
    if (to->size > 0 && to->data[to->size - 1] != ']') {
        render_space(to);
    }
    sheet_print(to, "[%s%.*s: ", secret ? "!" : "", (int)name.size, name.data);
    for (size_t i = 0, run; i < value.size; i += run) {
        run = run_size((const uint8_t *)value.data + i, value.size - i);
        if (value.data[i] == FILLER) {
            sheet_print(to, "#%zu", run);
        } else {
            assert_null(memchr(value.data + i, '\0', run));
            sheet_add(to, value.data + i, run);
        }
    }
    sheet_add(to, "]", 1);
}

void
render_head(sheet *to, const h2ws_head *head)
{
    const h2ws_field pseudo[] = {{{":method", 7}, head->method},
                                 {{":scheme", 7}, head->scheme},
                                 {{":authority", 10}, head->authority},
                                 {{":path", 5}, head->path}};

    for (size_t i = 0; i < COUNT(pseudo); i++) {
        if (pseudo[i].value.size > 0) {
            assert_int_equal(pseudo[i].value.data[pseudo[i].value.size], '\0');
            render_field(to, pseudo[i].name, pseudo[i].value, false);
        }
    }
    if (head->status) {
        sheet_print(to, "[:status: %d]", head->status);
    }
    for (const h2ws_field *field = head->fields; field < head->fields + head->count; field++) {
        assert_int_equal(strlen(field->name.data), field->name.size);
        assert_int_equal(strlen(field->value.data), field->value.size);
        render_field(to, field->name, field->value, false);
    }
}

static void
render_block(sheet *to, const uint8_t *data, size_t size, bool last, nghttp2_hd_inflater *decoder)
{
    for (;;) {
        nghttp2_nv pair;
        int flags = 0;
        ssize_t used = nghttp2_hd_inflate_hd2(decoder, &pair, &flags, data, size, last);

        if (used < 0) {
            fail_msg("nghttp2 cannot decode the block after: %s", to->data);
        }
        data += used;
        size -= used;
        if (flags & NGHTTP2_HD_INFLATE_EMIT) {
            render_field(to, (h2ws_text){(char *)pair.name, pair.namelen},
                         (h2ws_text){(char *)pair.value, pair.valuelen},
                         pair.flags & NGHTTP2_NV_FLAG_NO_INDEX);
        } else if (flags & NGHTTP2_HD_INFLATE_FINAL) {
            nghttp2_hd_inflate_end_headers(decoder);
            return;
        } else if (size == 0) {
            return;
        }
    }
}

static void
render_frame(sheet *to, const h2_frame *frame, nghttp2_hd_inflater *decoder, bool masked)
{
    const uint8_t *payload = frame->payload;
    size_t size = frame->size;
    unsigned type = frame->type, flags = frame->flags, id = frame->id;

    render_word(to, frame_types, type);
    if (id) {
        sheet_print(to, ":%u", id);
    }
    assert_int_equal(flags & ~(NGHTTP2_FLAG_END_STREAM | NGHTTP2_FLAG_END_HEADERS), 0);
    if (flags & 1) {
        sheet_print(to, type <= NGHTTP2_HEADERS ? " END_STREAM" : " ACK");
    }

    switch (type) {
    case NGHTTP2_DATA:
        render_bytes(to, payload, size, masked);
        break;
    case NGHTTP2_PUSH_PROMISE:
    case NGHTTP2_HEADERS:
    case NGHTTP2_CONTINUATION:
        if (!(flags & NGHTTP2_FLAG_END_HEADERS)) {
            sheet_print(to, " MORE");
        }
        if (type == NGHTTP2_PUSH_PROMISE) {
            sheet_print(to, " %u", (unsigned)big_endian(payload, 4));
            payload += 4;
            size -= 4;
        }
        render_block(to, payload, size, flags & NGHTTP2_FLAG_END_HEADERS, decoder);
        break;
    case NGHTTP2_SETTINGS:
        assert_int_equal(size % 6, 0);
        for (size_t i = 0; i < size; i += 6) {
            render_space(to);
            render_word(to, setting_ids, big_endian(payload + i, 2));
            sheet_print(to, "=%u", (unsigned)big_endian(payload + i + 2, 4));
        }
        break;
    case NGHTTP2_GOAWAY:
        assert_true(size >= 8);
        sheet_print(to, " %u ", (unsigned)big_endian(payload, 4));
        render_word(to, error_codes, big_endian(payload + 4, 4));
        break;
    case NGHTTP2_RST_STREAM:
        assert_int_equal(size, 4);
        render_space(to);
        render_word(to, error_codes, big_endian(payload, 4));
        break;
    case NGHTTP2_WINDOW_UPDATE:
        assert_int_equal(size, 4);
        sheet_print(to, " %u", (unsigned)big_endian(payload, 4));
        break;
    default:
        render_plain(to, payload, size);
    }
}

size_t
render_frames(sheet *to, const uint8_t *data, size_t size, nghttp2_hd_inflater *decoder,
              bool masked)
{
    size_t done = 0;
    h2_frame frame;

    for (size_t used; (used = h2_frame_read(&frame, data + done, size - done)) > 0; done += used) {
        render_separator(to);
        render_frame(to, &frame, decoder, masked);
    }
    return done;
}
