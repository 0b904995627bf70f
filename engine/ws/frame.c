#include "ws/frame.h"

enum { FIN = 0x80, RESERVED = 0x70, OPCODE = 0x0f, CONTROL = 0x08, MASKED = 0x80, LENGTH = 0x7f };

#define BAD_CONTROL "a fragmented or oversize control frame"

static size_t
length_bytes(const uint8_t *header)
{
    unsigned length = header[1] & LENGTH;
    return length == 127 ? 8 : length == 126 ? 2 : 0;
}

static size_t
header_size(const uint8_t *header)
{
    return 2 + length_bytes(header) + (header[1] & MASKED ? 4 : 0);
}

static uint64_t
payload_size(const uint8_t *header)
{
    size_t extra = length_bytes(header);
    uint64_t length = extra ? 0 : header[1] & LENGTH;

    for (size_t i = 0; i < extra; i++) {
        length = length << 8 | header[2 + i];
    }
    return length;
}

/* What the first two bytes can show. */
static const char *
check_start(const hw_ws_scanner *s)
{
    unsigned opcode = s->held[0] & OPCODE;

    if (!(s->held[1] & MASKED) == s->masked && !s->lenient) {
        return s->masked ? "an unmasked frame" : "a masked frame";
    }
    if (s->held[0] & RESERVED && !s->extensions && !s->lenient) {
        return "reserved bits without an extension";
    }
    if ((opcode & ~CONTROL) > H2WS_BINARY) {
        return "an unknown opcode";
    }
    if (opcode & CONTROL) {
        return s->held[0] & FIN && (s->lenient || !length_bytes(s->held)) ? NULL : BAD_CONTROL;
    }
    if ((opcode == HW_WS_CONTINUATION) != s->fragmented) {
        return s->fragmented ? "a message inside a message" : "a continuation of no message";
    }
    return NULL;
}

static const char *
check_length(const hw_ws_scanner *s, uint64_t length)
{
    size_t extra = length_bytes(s->held);
    bool padded = (extra == 2 && length < 126) || (extra == 8 && length <= 0xffff);

    if (length > INT64_MAX || (padded && !s->lenient)) {
        return "a frame length in the wrong form";
    }
    return s->held[0] & CONTROL && length > HW_WS_CONTROL_PAYLOAD ? BAD_CONTROL : NULL;
}

static const char *
check_close(const hw_ws_scanner *s, const hw_ws_piece *piece, uint64_t length)
{
    bool valid = s->lenient || !length || hw_ws_is_close_code(hw_ws_close_code(piece));
    return valid ? NULL : "a Close frame with an invalid code";
}

/* Returns whether `wanted` bytes are held. */
static bool
hold(hw_ws_scanner *s, size_t wanted, const uint8_t *data, size_t size, size_t *used)
{
    while (s->held_size < wanted && *used < size) {
        s->held[s->held_size++] = data[(*used)++];
    }
    return s->held_size >= wanted;
}

size_t
hw_ws_scan(hw_ws_scanner *s, const uint8_t *data, size_t size, hw_ws_piece *piece)
{
    size_t used = 0;

    *piece = (hw_ws_piece){HW_WS_NOTHING, NULL, 0, NULL, 0, false};
    if (s->left) {
        used = (size_t)hw_min(s->left, size);
        s->left -= used;
        *piece = (hw_ws_piece){HW_WS_DATA_PAYLOAD, data, used, NULL, 0, !s->left && !s->fragmented};
        return used;
    }

    if (s->fault || !hold(s, 2, data, size, &used) || (s->fault = check_start(s))) {
        return size;
    }
    size_t header = header_size(s->held);
    if (!hold(s, header, data, size, &used)) {
        return size;
    }
    bool control = s->held[0] & CONTROL;
    uint64_t length = payload_size(s->held);
    if ((s->fault = check_length(s, length)) ||
        (control && !hold(s, header + (size_t)length, data, size, &used))) {
        return size;
    }

    piece->data = s->held;
    piece->size = s->held_size;
    piece->mask = s->held[1] & MASKED ? s->held + header - 4 : NULL;
    piece->opcode = s->held[0] & OPCODE;
    if (piece->opcode == H2WS_CLOSE && (s->fault = check_close(s, piece, length))) {
        return size;
    }
    if (!control) {
        s->message = hw_min((s->fragmented ? s->message : 0) + length, INT64_MAX);
        s->fragmented = !(s->held[0] & FIN);
        s->left = length;
        piece->ends_message = !length && !s->fragmented;
    }
    s->held_size = 0;
    piece->kind = control ? HW_WS_CONTROL_FRAME : HW_WS_DATA_HEADER;
    return used;
}

unsigned
hw_ws_measure(const uint8_t *header, uint64_t *frame_size)
{
    *frame_size = header_size(header) + payload_size(header);
    return header[0] & OPCODE;
}

size_t
hw_ws_control_payload(const hw_ws_piece *piece, uint8_t payload[HW_WS_CONTROL_PAYLOAD])
{
    size_t size = piece->size - header_size(piece->data);
    hw_ws_mask(payload, piece->data + piece->size - size, size, piece->mask, 0);
    return size;
}

unsigned
hw_ws_close_code(const hw_ws_piece *piece)
{
    uint8_t payload[HW_WS_CONTROL_PAYLOAD] = {0};
    return hw_ws_control_payload(piece, payload) < 2 ? HW_WS_NO_CODE : payload[0] << 8 | payload[1];
}

/* RFC 6455 7.4, and IANA's additions up to 1014. */
bool
hw_ws_is_close_code(unsigned code)
{
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
           (code >= 3000 && code <= 4999);
}

void
hw_ws_mask(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *mask, size_t offset)
{
    uint8_t turned[8] = {0};
    uint64_t key, word;
    size_t i = 0;

    for (size_t k = 0; mask && k < sizeof turned; k++) {
        turned[k] = mask[(offset + k) % 4];
    }
    memcpy(&key, turned, sizeof key);
    for (; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, from + i, sizeof word);
        word ^= key;
        memcpy(to + i, &word, sizeof word);
    }
    for (; i < size; i++) {
        to[i] = from[i] ^ turned[i % 4];
    }
}

size_t
hw_ws_write(uint8_t *to, unsigned opcode, bool final, const hw_env *masker, const void *payload,
            size_t size)
{
    uint8_t *at = to + 2, *mask = NULL;

    to[0] = (uint8_t)(opcode | (final ? FIN : 0));
    to[1] = (uint8_t)((size > 0xffff ? 127 : hw_min(size, 126)) | (masker ? MASKED : 0));
    for (size_t i = length_bytes(to); i > 0; i--) {
        *at++ = (uint8_t)((uint64_t)size >> 8 * (i - 1));
    }
    if (masker) {
        mask = at;
        hw_random(masker, mask, 4);
        at += 4;
    }
    hw_ws_mask(at, payload, size, mask, 0);
    return (size_t)(at - to) + size;
}
