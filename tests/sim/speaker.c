#include "speaker.h"

static void
say(speaker *s, uint8_t first_byte, size_t size)
{
    uint8_t *payload = zeroed(size + 1);

    memset(payload, 'a' + (int)below(26), size);
    ws_write(&s->pending, first_byte, s->masked, payload, size);
    free(payload);
}

void
say_close(speaker *s)
{
    static const uint8_t normal[] = {1000 >> 8, 1000 & 255, 'b', 'y', 'e'};

    ws_write(&s->pending, WS_FIN | H2WS_CLOSE, s->masked, normal, PICK(0, 2, sizeof normal));
    s->closed = true;
}

void
say_something(speaker *s)
{
    if (s->pending.size > s->most || (s->closed && !one_in(10)))
        return;
    if (one_in(6)) {
        say(s, WS_FIN | PICK(H2WS_PING, H2WS_PONG), some_size(WS_MAX_CONTROL));
        return;
    }

    uint8_t opcode = s->fragmented ? WS_CONTINUATION : PICK(H2WS_TEXT, H2WS_BINARY);
    s->fragmented = one_in(4);
    say(s, opcode | (s->fragmented ? 0 : WS_FIN), some_size(s->most) - 1);
}

void
say_nonsense(speaker *s)
{
    switch (below(5)) {
    case 0:
        say(s, WS_FIN | PICK(3, 7, 11, 15), 20);
        break;
    case 1:
        say(s, H2WS_PING, 20);
        break;
    case 2:
        say(s, WS_FIN | H2WS_PONG, WS_MAX_CONTROL + 1);
        break;
    case 3:
        say(s, s->fragmented ? H2WS_TEXT : WS_CONTINUATION, 20);
        break;
    default:
        ws_write(&s->pending, WS_FIN | H2WS_PING, !s->masked, (const uint8_t *)"the wrong way", 13);
    }
}

void
react(speaker *s)
{
    for (ws_span span; ws_next(&s->heard, &span) == WS_WHOLE;) {
        bytes payload = {0};

        ws_payload(&span, &payload);
        if (span.opcode == H2WS_PING)
            ws_write(&s->pending, WS_FIN | H2WS_PONG, s->masked, payload.data, payload.size);
        if (span.opcode == H2WS_CLOSE && !s->closed && !one_in(4))
            say_close(s);
        bytes_free(&payload);
    }
}

size_t
some_part(const speaker *s)
{
    return s->pending.size && one_in(2) ? some_size(s->pending.size) : s->pending.size;
}
