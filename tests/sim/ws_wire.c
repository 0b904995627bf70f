#include "ws_wire.h"

static bool
starts_well(const ws_cursor *at, const uint8_t *start)
{
    uint8_t opcode = start[0] & 15;

    if (!at->lenient && ((start[1] >> 7) != at->masked || start[0] & WS_RESERVED))
        return false;
    if (opcode >= H2WS_CLOSE)
        return opcode <= H2WS_PONG && start[0] & WS_FIN &&
               (at->lenient || (start[1] & 127) <= WS_MAX_CONTROL);
    return opcode <= H2WS_BINARY && (opcode == WS_CONTINUATION) == at->fragmented;
}

/* RFC 6455 7.4. */
static bool
may_be_sent(unsigned code)
{
    return code < 3000 ? code >= 1000 && code <= 1014 && (code < 1004 || code > 1006) : code < 5000;
}

ws_verdict
ws_next(ws_cursor *at, ws_span *span)
{
    size_t left = at->from->size - at->offset;

    *span = (ws_span){0};
    if (left == 0 || at->closed)
        return WS_NOTHING;

    const uint8_t *start = at->from->data + at->offset;
    *span = (ws_span){start, 0, left, start[0] & 15, start[0] & WS_FIN, at->masked};
    if (left < 2)
        return WS_CUT;

    uint64_t length = start[1] & 127;
    unsigned width = length == 127 ? 8 : length == 126 ? 2 : 0;
    span->masked = start[1] & 128;
    span->header = 2 + width + (span->masked ? 4 : 0);
    if (!starts_well(at, start))
        return WS_BROKEN;
    if (left < span->header)
        return WS_CUT;
    if (width) {
        length = read_number(start + 2, width);
        if ((!at->lenient && length < (width == 2 ? 126U : 65536U)) || length >> 63)
            return WS_BROKEN;
    }

    bool data = span->opcode < H2WS_CLOSE;
    if (!data && length > WS_MAX_CONTROL)
        return WS_BROKEN;
    if (data && at->max_message && at->message_size + length > at->max_message)
        return WS_TOO_BIG;
    if (length > left - span->header)
        return WS_CUT;
    span->size = span->header + length;
    if (span->opcode == H2WS_CLOSE && length && !at->lenient && !may_be_sent(ws_close_code(span)))
        return WS_BROKEN;
    at->offset += span->size;
    at->closed = span->opcode == H2WS_CLOSE;
    if (data) {
        at->fragmented = !span->fin;
        at->message_size = span->fin ? 0 : at->message_size + length;
    }
    return WS_WHOLE;
}

ws_verdict
ws_skip(ws_cursor *at)
{
    ws_span span;
    ws_verdict verdict;

    do
        verdict = ws_next(at, &span);
    while (verdict == WS_WHOLE);
    return verdict;
}

static void
add_masked(bytes *to, const uint8_t *data, size_t size, const uint8_t *mask)
{
    bytes_add(to, data, size);
    for (size_t i = 0; mask && i < size; i++)
        to->data[to->size - size + i] ^= mask[i % 4];
}

void
ws_payload(const ws_span *span, bytes *to)
{
    const uint8_t *data = span->start + span->header;

    add_masked(to, data, span->size - span->header, span->masked ? data - 4 : NULL);
}

unsigned
ws_close_code(const ws_span *span)
{
    bytes payload = {0};

    ws_payload(span, &payload);
    unsigned code = payload.size < 2 ? 1005 : (unsigned)read_number(payload.data, 2);
    bytes_free(&payload);
    return code;
}

void
ws_write(bytes *to, uint8_t first_byte, bool masked, const uint8_t *data, size_t size)
{
    unsigned width = size > 65535 ? 8 : size > WS_MAX_CONTROL ? 2 : 0;
    uint8_t mask[4] = {below(256), below(256), below(256), below(256)};

    bytes_add_number(to, first_byte, 1);
    bytes_add_number(to, (masked ? 128 : 0) | (width == 8 ? 127 : width == 2 ? 126 : size), 1);
    bytes_add_number(to, size, width);
    bytes_add(to, mask, masked ? 4 : 0);
    add_masked(to, data, size, masked ? mask : NULL);
}
