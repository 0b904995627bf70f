#include "speaker.h"

static void
write_frame(speaker *s, uint8_t first_byte, const uint8_t *payload, size_t size)
{
    switch (one_in(s->odd_odds) ? below(3) : 3) {
    case 0:
        ws_write(&s->pending, first_byte, !s->masked, payload, size);
        break;
    case 1:
        ws_write(&s->pending, first_byte | (1 + below(7)) << 4, s->masked, payload, size);
        break;
    case 2: /* The longest form of the length, and a mask that changes nothing. */
        bytes_add_number(&s->pending, first_byte << 8 | (s->masked ? 128 : 0) | 127, 2);
        bytes_add_number(&s->pending, size, 8);
        bytes_add_number(&s->pending, 0, s->masked ? 4 : 0);
        bytes_add(&s->pending, payload, size);
        break;
    default:
        ws_write(&s->pending, first_byte, s->masked, payload, size);
    }
}

static void
say(speaker *s, uint8_t first_byte, size_t size)
{
    uint8_t *payload = zeroed(size + 1);

    memset(payload, 'a' + (int)below(26), size);
    write_frame(s, first_byte, payload, size);
    free(payload);
}

void
say_close(speaker *s)
{
    unsigned code = one_in(s->odd_odds) ? PICK(0, 401, 1005, 2000) : 1000;
    uint8_t payload[] = {code >> 8, code & 255, 'b', 'y', 'e'};

    write_frame(s, WS_FIN | H2WS_CLOSE, payload, PICK(0, 2, sizeof payload));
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
    switch (below(6)) {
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
    case 4:
        for (size_t i = some_size(20); i; i--)
            bytes_add_number(&s->pending, below(256), 1);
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

h2ws_rules
some_rules(void)
{
    h2ws_rules rules = {0};

    rules.strict = one_in(3);
    rules.ping = PICK(0, 0, 1000);
    rules.drain = PICK(0, 1, 3000);
    rules.drain_code = PICK(0, 0, 1001, 4000, H2WS_ABRUPT, H2WS_ABRUPT);
    rules.max_message = PICK(0, 0, 0, 400);
    rules.rate = one_in(3) ? PICK(1, 1, 20, 1000) : 0;
    rules.burst = PICK(1, 3, 10);
    rules.rate_closes = one_in(3);
    return rules;
}
