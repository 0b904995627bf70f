#include "ws_model.h"

enum { SECOND = 1000, GRACE = 5 * SECOND, LONGEST_BACKLOG = 60 * SECOND };

void
model_start(ws_model *m, const bytes *up, const bytes *down, h2ws_rules rules, const machine *box)
{
    *m = (ws_model){.rules = rules, .box = box, .down.guarded = rules.strict};
    m->up.limited = rules.max_message || rules.rate;
    m->up.guarded = rules.strict || m->up.limited;
    m->up.sender = (ws_cursor){
        .from = up, .masked = true, .lenient = !rules.strict, .max_message = rules.max_message};
    m->down.sender = (ws_cursor){.from = down, .lenient = !rules.strict};
    m->pace = (ws_pace){
        .sender = {.from = up, .lenient = true}, .receiver.lenient = true, .started_at = box->now};
}

static bool
may_cost_a_token(const ws_span *span)
{
    return span->opcode != WS_CONTINUATION && span->opcode != H2WS_CLOSE;
}

/* A frame counts from its first byte. */
static bool
is_past_burst(ws_pace *pace, uint32_t burst)
{
    ws_span span;

    while (ws_next(&pace->sender, &span) == WS_WHOLE)
        pace->sent += may_cost_a_token(&span);
    return pace->sent + may_cost_a_token(&span) > burst;
}

void
model_follow(ws_model *m, ws_way *way, bool client_ended)
{
    ws_cursor *sender = &way->sender;
    bool raw = m->piped && !way->guarded;

    if (way == &m->up && m->rules.rate && m->rules.rate_closes && !m->hasty &&
        is_past_burst(&m->pace, m->rules.burst)) {
        m->hasty = m->overtaken = true;
        model_interrupt(m);
    }
    way->state = ws_skip(sender);
    m->client_ended |= client_ended;
    way->was_cut |= m->drained && way->state == WS_CUT;
    m->settled |= !m->strayed && m->down.sender.closed && (m->up.sender.closed || client_ended);

    bool trails = sender->closed && sender->offset < sender->from->size && !m->settled;
    if (way->guarded) {
        way->refused |= way->state > WS_CUT || (trails && way->limited);
    } else if (way->state == WS_BROKEN || trails) {
        m->strayed = true;
        m->piped |= !m->overtaken;
    }
    if (!m->overtaken)
        way->owed =
            way->guarded || m->settled ? MAX(way->owed, sender->offset) : sender->from->size;
    else if (way == &m->up && m->box->now < m->listens_until)
        way->owed = raw ? sender->from->size : MAX(way->owed, sender->offset);
    if (way->refused || (way->state > WS_CUT && !raw))
        model_interrupt(m);
    way->answerable |= way->refused && !m->overtaken;
    m->overtaken |= way->refused;
}

static bool
frames_end_it(const ws_model *m)
{
    return m->up.refused || m->down.refused ||
           (!m->strayed && (m->up.sender.closed || m->down.sender.closed));
}

bool
model_must_end(const ws_model *m)
{
    return frames_end_it(m) || m->draining;
}

static unsigned
drain_code(const ws_model *m)
{
    return m->rules.drain_code ? m->rules.drain_code : 1012;
}

void
model_note_drain(ws_model *m, unsigned close_code)
{
    if (!close_code || !m->draining || m->drained || m->hasty || frames_end_it(m) ||
        m->up.sender.closed || m->down.sender.closed || m->strayed != m->piped)
        return;
    CHECK(close_code == (m->piped ? H2WS_ABRUPT : drain_code(m)), "a drain has the code %u",
          close_code);
    m->drained = m->overtaken = true;
    m->up.was_cut = m->up.state == WS_CUT;
    m->down.was_cut = m->down.state == WS_CUT;
    m->listens_until = m->box->now + (close_code == H2WS_ABRUPT ? SECOND : GRACE);
}

void
model_interrupt(ws_model *m)
{
    m->listens_until = 0;
}

void
model_check_pace(ws_model *m, const bytes *got, size_t size)
{
    const bytes delivered = {got->data, size, size};
    uint64_t rate = m->rules.rate, burst = m->rules.burst, now = m->box->now;
    ws_pace *pace = &m->pace;

    /* What still waits a minute after a socket began to end passes at once. */
    if (now >= pace->started_at + LONGEST_BACKLOG &&
        (m->overtaken || m->left || m->client_ended || model_must_end(m)))
        return;
    pace->level -= MIN(pace->level, (now - pace->level_at) * rate);
    pace->level_at = now;
    pace->receiver.from = &delivered;
    for (ws_span span; rate && ws_next(&pace->receiver, &span) == WS_WHOLE;) {
        if (span.opcode == H2WS_TEXT || span.opcode == H2WS_BINARY || span.opcode == H2WS_PING) {
            pace->arrived++;
            pace->level += SECOND;
        }
    }
    pace->receiver.from = NULL;
    CHECK(pace->arrived <= burst + (now - pace->started_at) * rate / SECOND,
          "more messages have passed than the rate allows");

    /* A backend that has stalled is owed one burst, and may then have the next. */
    CHECK(m->rules.rate_closes || pace->level <= (2 * burst + 1 + rate) * SECOND,
          "too many messages have passed at once");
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

static ws_outcome
compare(const ws_model *m, const ws_way *way, const bytes *got, const char *who)
{
    bool pings = m->rules.ping && way == &m->down;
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
            CHECK(came.opcode == H2WS_CLOSE ? !m->piped : came.opcode == H2WS_PING && pings,
                  "the %s got a frame at byte %zu that nobody sent", who, at);
            if (verdict == WS_CUT)
                return (ws_outcome){sender.offset, 0, false};
            CHECK(came.masked == sender.masked, "the %s got a frame with the wrong mask bit", who);
            code = came.opcode == H2WS_CLOSE ? ws_close_code(&came) : 0;
        }
        receiver = receiver_next;
    }
}

static bool
has_reason(const ws_model *m, const ws_way *way, unsigned code)
{
    if (way == &m->down && m->draining && code == drain_code(m))
        return code != H2WS_ABRUPT;
    return code == 1002   ? (m->up.refused && m->up.state != WS_TOO_BIG) || m->down.refused
           : code == 1008 ? m->hasty
           : code == 1009 ? m->up.state == WS_TOO_BIG
                          : code == 1001 && way == &m->up && (m->draining || m->left);
}

ws_outcome
model_check(const ws_model *m, const ws_way *way, const bytes *got, bool all)
{
    const char *who = way == &m->up ? "backend" : "client";
    ws_outcome outcome = compare(m, way, got, who);
    bool told = way == &m->up || drain_code(m) != H2WS_ABRUPT;

    CHECK(!outcome.added_close || has_reason(m, way, outcome.added_close),
          "the %s got a Close %u for no reason", who, outcome.added_close);
    if (all) {
        CHECK(outcome.arrived >= way->owed, "the %s lost byte %zu", who, outcome.arrived);
        CHECK(outcome.closed || !m->drained || !told || m->strayed || way->was_cut,
              "the %s got no Close in a drain", who);
    }
    return outcome;
}
