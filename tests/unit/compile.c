/* From the notation to bytes. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../codec/ws_frame.h"
#include "check.h"
#include "notation.h"

enum { END_STREAM = 1, END_HEADERS = 4, MORE = 0x100, WHOLE = 0x200, MISMASK = 0x400 };
enum { MAX_PAYLOAD = 16384, MAX_FIELDS = 64 };

const word frame_types[] = {{"DATA", 0},
                            {"HEADERS", 1},
                            {"PRIORITY", 2},
                            {"RST_STREAM", 3},
                            {"SETTINGS", 4},
                            {"PUSH_PROMISE", 5},
                            {"PING", 6},
                            {"GOAWAY", 7},
                            {"WINDOW_UPDATE", 8},
                            {"CONTINUATION", 9},
                            {"PRIORITY_UPDATE", 16},
                            {"UNKNOWN", 0xee},
                            {NULL, 0}};

const word error_codes[] = {{"NO_ERROR", 0},
                            {"PROTOCOL_ERROR", 1},
                            {"INTERNAL_ERROR", 2},
                            {"FLOW_CONTROL_ERROR", 3},
                            {"SETTINGS_TIMEOUT", 4},
                            {"STREAM_CLOSED", 5},
                            {"FRAME_SIZE_ERROR", 6},
                            {"REFUSED_STREAM", 7},
                            {"CANCEL", 8},
                            {"COMPRESSION_ERROR", 9},
                            {"CONNECT_ERROR", 10},
                            {"ENHANCE_YOUR_CALM", 11},
                            {"INADEQUATE_SECURITY", 12},
                            {"HTTP_1_1_REQUIRED", 13},
                            {NULL, 0}};

const word setting_ids[] = {{"HEADER_TABLE_SIZE", 1},
                            {"ENABLE_PUSH", 2},
                            {"MAX_CONCURRENT_STREAMS", 3},
                            {"INITIAL_WINDOW_SIZE", 4},
                            {"MAX_FRAME_SIZE", 5},
                            {"MAX_HEADER_LIST_SIZE", 6},
                            {"ENABLE_CONNECT_PROTOCOL", 8},
                            {"NO_RFC7540_PRIORITIES", 9},
                            {"UNKNOWN", 0xeeee},
                            {NULL, 0}};

const word ws_opcodes[] = {{"CONTINUE", 0}, {"TEXT", 1},  {"BINARY", 2}, {"OP3", 3}, {"CLOSE", 8},
                           {"PING", 9},     {"PONG", 10}, {"OP11", 11},  {NULL, 0}};

static const word frame_flags[] = {{"END_STREAM", END_STREAM}, {"ACK", 1},      {"PADDED", 8},
                                   {"PRIORITY", 0x20},         {"FLAGS", 0xd2}, {"MORE", MORE},
                                   {"WHOLE", WHOLE},           {NULL, 0}};

static const word ws_flags[] = {{"RSV1", WS_RSV1}, {"RSV2", WS_RSV2},    {"RSV3", WS_RSV3},
                                {"MORE", MORE},    {"MISMASK", MISMASK}, {NULL, 0}};

static void
add_number(sheet *to, uint64_t value, size_t size)
{
    put_big_endian(sheet_room(to, size), value, size);
    sheet_grow(to, size);
}

static unsigned long
take_number(const char **at)
{
    char *end;
    unsigned long value = strtoul(*at, &end, 0);

    *at = end;
    return value;
}

static bool
take_word(const char **at, const word *words, unsigned *value)
{
    *at += strspn(*at, " ");
    size_t size = strcspn(*at, " :;=)[");

    for (; words->text; words++) {
        if (strlen(words->text) == size && memcmp(words->text, *at, size) == 0) {
            *at += size;
            *value = words->value;
            return true;
        }
    }
    return false;
}

static unsigned
take_flags(const char **at, const word *words)
{
    unsigned flags = 0, flag;

    while (take_word(at, words, &flag)) {
        flags |= flag;
    }
    return flags;
}

static void
take_filler(sheet *to, const char **at)
{
    (*at)++;
    size_t size = take_number(at);

    assert_true(size < sizeof(to->data) - to->size);
    memset(to->data + to->size, FILLER, size);
    to->size += size;
}

static h2ws_field
take_field(sheet *to, const char **at)
{
    const char *start = (const char *)to->data + to->size;
    size_t name_size = strstr(*at, ": ") - *at - 1;

    (*at)++;
    for (int depth = 0; **at != ']' || depth > 0;) {
        assert_true(**at);
        depth += (**at == '[') - (**at == ']');
        if (**at == '#' && isdigit((unsigned char)(*at)[1])) {
            take_filler(to, at);
        } else if (strncmp(*at, "\\0", 2) == 0) {
            name_size -= (const char *)to->data + to->size < start + name_size;
            sheet_add(to, "", 1);
            *at += 2;
        } else {
            sheet_add(to, (*at)++, 1);
        }
    }
    (*at)++;

    const char *value = start + name_size + 2;
    return (h2ws_field){{start, name_size}, {value, (const char *)to->data + to->size - value}};
}

static void
take_encoded_field(sheet *to, const char **at, nghttp2_hd_deflater *encoder)
{
    static sheet text;

    sheet_clear(&text);
    h2ws_field field = take_field(&text, at);
    bool secret = field.name.data[0] == '!';
    nghttp2_nv pair = {(uint8_t *)field.name.data + secret, (uint8_t *)field.value.data,
                       field.name.size - secret, field.value.size,
                       secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
    ssize_t size =
        nghttp2_hd_deflate_hd(encoder, to->data + to->size, sizeof(to->data) - to->size, &pair, 1);

    assert_true(size > 0);
    to->size += size;
}

/* Text, hexadecimal and filler, up to anything else. */
static void
take_plain(sheet *to, const char **at)
{
    for (;;) {
        *at += strspn(*at, " ");
        if (**at == '\'') {
            size_t size = strcspn(++*at, "'");
            sheet_add(to, *at, size);
            *at += size + 1;
        } else if (**at == '<') {
            for (++*at; *(*at += strspn(*at, " ")) != '>'; *at += 2) {
                add_number(to, strtoul((char[]){(*at)[0], (*at)[1], 0}, NULL, 16), 1);
            }
            (*at)++;
        } else if (**at == '#') {
            take_filler(to, at);
        } else {
            return;
        }
    }
}

static void
take_ws_frame(sheet *to, const char **at, bool masked)
{
    static const uint8_t key[WS_KEY_SIZE] = {0x37, 0xfa, 0x21, 0x3d};
    static sheet payload;
    unsigned opcode = 0;

    (*at)++;
    assert_true(take_word(at, ws_opcodes, &opcode));
    unsigned flags = take_flags(at, ws_flags);

    sheet_clear(&payload);
    if (isdigit((unsigned char)**at)) {
        add_number(&payload, take_number(at), 2);
    }
    take_plain(&payload, at);
    assert_int_equal(*(*at)++, ')');

    masked ^= (flags & MISMASK) != 0;
    ws_frame frame = {.opcode = opcode,
                      .reserved = flags & WS_RSV_ALL,
                      .fin = !(flags & MORE),
                      .key = masked ? key : NULL,
                      .payload = payload.data,
                      .size = payload.size};

    sheet_grow(to, ws_frame_write(sheet_room(to, WS_MAX_HEAD + frame.size), frame));
}

static void
take_payload(sheet *to, const char **at, nghttp2_hd_deflater *encoder, bool masked)
{
    for (take_plain(to, at); **at && **at != ';'; take_plain(to, at)) {
        unsigned value;

        if (**at == '[') {
            take_encoded_field(to, at, encoder);
        } else if (**at == '(') {
            take_ws_frame(to, at, masked);
        } else if (isdigit((unsigned char)**at)) {
            add_number(to, take_number(at), 4);
        } else if (take_word(at, error_codes, &value)) {
            add_number(to, value, 4);
        } else if (take_word(at, setting_ids, &value)) {
            (*at)++;
            add_number(to, value, 2);
            add_number(to, take_number(at), 4);
        } else {
            fail_msg("bad notation at: %s", *at);
        }
    }
}

static void
add_frames(sheet *to, unsigned type, unsigned flags, uint32_t id, const sheet *payload)
{
    size_t done = 0;

    do {
        size_t size = payload->size - done;
        bool last = size <= MAX_PAYLOAD || (flags & WHOLE);
        bool block =
            type == NGHTTP2_HEADERS || type == NGHTTP2_PUSH_PROMISE || type == NGHTTP2_CONTINUATION;
        unsigned bits = flags & 0xff;

        if (block && last && !(flags & MORE)) {
            bits |= END_HEADERS;
        } else if (!block && !last) {
            bits &= ~END_STREAM;
        }
        size = last ? size : MAX_PAYLOAD;
        h2_frame frame = {type, bits, id, payload->data + done, size};

        sheet_grow(to, h2_frame_write(sheet_room(to, FRAME_HEAD + size), frame));
        done += size;
        if (block) {
            type = NGHTTP2_CONTINUATION;
            flags &= MORE;
        }
    } while (done < payload->size);
}

void
compile_frames(sheet *to, const char *text, nghttp2_hd_deflater *encoder, bool masked)
{
    static sheet payload;

    /* Bytes that stand where a frame would are sent as they are. */
    for (take_plain(to, &text); *text; take_plain(to, &text)) {
        unsigned type = 0;
        uint32_t id = 0;

        if (*text == ';') {
            text++;
            continue;
        }
        if (!take_word(&text, frame_types, &type)) {
            fail_msg("bad frame type at: %s", text);
        }
        if (*text == ':') {
            text++;
            id = take_number(&text);
        }
        unsigned flags = take_flags(&text, frame_flags);

        sheet_clear(&payload);
        take_payload(&payload, &text, encoder, masked);
        add_frames(to, type, flags, id, &payload);
    }
}

void
compile_bytes(sheet *to, const char *text, bool masked)
{
    take_payload(to, &text, NULL, masked);
}

static h2ws_field fields[MAX_FIELDS];

size_t
count_fields(const char *text)
{
    static sheet storage;
    size_t count = 0;

    sheet_clear(&storage);
    while (*text) {
        assert_true(count < MAX_FIELDS);
        fields[count++] = take_field(&storage, &text);
    }
    return count;
}

const h2ws_field *
compile_fields(const char *text)
{
    return count_fields(text) ? fields : NULL;
}
