#include "ws_model.h"

void
model_start(ws_model *m, const bytes *up, const bytes *down, bool strict, uint32_t max_message)
{
    *m = (ws_model){.up.guarded = strict || max_message, .down.guarded = strict};
    m->up.sender =
        (ws_cursor){.from = up, .masked = true, .lenient = !strict, .max_message = max_message};
    m->down.sender = (ws_cursor){.from = down, .lenient = !strict};
}

void
model_follow(ws_model *m, ws_way *way, bool client_ended)
{
    ws_cursor *sender = &way->sender;

    way->state = ws_skip(sender);
    m->settled |= !m->strayed && m->down.sender.closed && (m->up.sender.closed || client_ended);

    bool trails = sender->closed && sender->offset < sender->from->size && !m->settled;
    if (way->guarded) {
        way->refused |= way->state > WS_CUT || (trails && sender->max_message);
    } else if (way->state == WS_BROKEN || trails) {
        m->strayed = true;
        m->piped |= !m->overtaken;
    }
    if (!m->overtaken)
        way->owed =
            way->guarded || m->settled ? MAX(way->owed, sender->offset) : sender->from->size;
    m->overtaken |= way->refused;
}

bool
model_must_end(const ws_model *m)
{
    return m->up.refused || m->down.refused ||
           (!m->strayed && (m->up.sender.closed || m->down.sender.closed));
}

static bool
starts(const uint8_t *whole, size_t whole_size, const uint8_t *part, size_t size)
{
    return size <= whole_size && (size == 0 || memcmp(whole, part, size) == 0);
}

/* Whether the rest of `got` is the start of what its sender sent next, as far as that may pass. */
static bool
ends_as_sent(const ws_way *way, ws_cursor sender, const ws_cursor *got)
{
    const uint8_t *sent = sender.from->data;
    size_t at = sender.offset, size = sender.from->size - at;
    size_t rest = got->from->size - got->offset;
    ws_span span;

    if (way->guarded)
        size = ws_next(&sender, &span) <= WS_CUT ? span.size : 0;
    return rest == 0 || (size && starts(sent + at, size, got->from->data + got->offset, rest));
}

ws_outcome
model_check(const ws_model *m, const ws_way *way, const bytes *got, bool pings)
{
    const char *who = way == &m->up ? "backend" : "client";
    ws_cursor sender = {.from = way->sender.from,
                        .masked = way->sender.masked,
                        .lenient = way->sender.lenient,
                        .max_message = way->sender.max_message};
    ws_cursor receiver = {.from = got, .masked = sender.masked, .lenient = sender.lenient};
    unsigned code = 0;

    for (;;) {
        ws_cursor sender_next = sender, receiver_next = receiver;
        size_t at = receiver.offset;
        ws_span sent, came;
        ws_verdict verdict = ws_next(&receiver_next, &came);

        if (verdict == WS_WHOLE && ws_next(&sender_next, &sent) == WS_WHOLE &&
            starts(sent.start, sent.size, came.start, came.size)) {
            sender = sender_next;
        } else if (code ? at == got->size : ends_as_sent(way, sender, &receiver)) {
            return (ws_outcome){sender.offset + got->size - at, code, receiver.closed};
        } else {
            CHECK(verdict != WS_NOTHING, "the %s got bytes after a Close", who);
            CHECK(verdict != WS_BROKEN, "the %s got a broken frame at byte %zu", who, at);
            CHECK(came.opcode == H2WS_CLOSE ? !m->piped
                                            : came.opcode == H2WS_PING && pings && way == &m->down,
                  "the %s got a frame at byte %zu that nobody sent", who, at);
            if (verdict == WS_CUT)
                return (ws_outcome){sender.offset, 0, false};
            CHECK(came.masked == sender.masked, "the %s got a frame with the wrong mask bit", who);
            code = came.opcode == H2WS_CLOSE ? ws_close_code(&came) : 0;
        }
        receiver = receiver_next;
    }
}
