#include "relay.h"

enum { LONGEST_HELD = 14 + WS_MAX_CONTROL };

#define UP(b) (&(b)->ways[H2WS_TO_BACKEND])
#define DOWN(b) (&(b)->ways[H2WS_TO_CLIENT])
#define TOLD(b, news) ((b)->told >> (news)&1)

void
bare_start(bare_relay *b, h2ws_rules rules)
{
    *b = (bare_relay){.rules = rules};
    machine_start(&b->box, "relay");
    b->relay = h2ws_relay_new(&rules, false, &b->box.system, &b->box);
    model_start(&b->model, &UP(b)->sent, &DOWN(b)->sent, rules.strict, rules.max_message);
}

/* The input is a copy of exactly its size, so that AddressSanitizer sees a stray read. */
static void
pass(bare_relay *b, h2ws_way way, const uint8_t *data, size_t size)
{
    uint8_t *copy = size ? memcpy(zeroed(size), data, size) : NULL;
    const uint8_t *at = copy;
    size_t memory = b->box.memory;
    h2ws_slice out;

    do {
        size_t used = h2ws_relay_pass(b->relay, way, at, size, &out);

        CHECK(used <= size, "the relay took more than it was given");
        CHECK(out.data == at ? out.size <= used : out.size <= LONGEST_HELD,
              "the relay gave %zu bytes that are no slice of its input", out.size);
        bytes_add(&b->ways[way].got, out.data, out.size);
        at = used ? at + used : at;
        size -= used;
    } while (size || out.size);
    CHECK(b->box.memory == memory, "the relay took memory for bytes");
    free(copy);
}

static size_t
all_that_came(const bare_relay *b)
{
    return UP(b)->got.size + DOWN(b)->got.size;
}

/* The steps that follow every call. */
static void
obey(bare_relay *b)
{
    size_t before = all_that_came(b);

    pass(b, H2WS_TO_BACKEND, NULL, 0);
    pass(b, H2WS_TO_CLIENT, NULL, 0);
    CHECK(!b->model.piped || all_that_came(b) == before, "a frame was added to a pipe");

    h2ws_verdict verdict = h2ws_relay_verdict(b->relay);
    bool reopened = b->model.strayed && b->verdict == H2WS_RELAY_CLOSING;
    CHECK((verdict >= b->verdict || reopened) &&
              (b->verdict < H2WS_RELAY_OVER || verdict == b->verdict),
          "the verdict went from %d to %d", b->verdict, verdict);
    b->verdict = verdict;
    b->model.overtaken |= verdict >= H2WS_RELAY_ENDING;
}

void
bare_send(bare_relay *b, h2ws_way way, const uint8_t *data, size_t size)
{
    bare_way *w = &b->ways[way];
    ws_way *expected = way == H2WS_TO_BACKEND ? &b->model.up : &b->model.down;
    size_t before = w->got.size;
    bool was_piped = b->model.piped;

    if (TOLD(b, way == H2WS_TO_BACKEND ? H2WS_CLIENT_ENDED : H2WS_BACKEND_ENDED))
        return;
    TRACE("%s sends %zu", way == H2WS_TO_BACKEND ? "client" : "backend", size);
    bytes_add(&w->sent, data, size);
    model_follow(&b->model, expected, TOLD(b, H2WS_CLIENT_ENDED));
    pass(b, way, data, size);
    CHECK(w->got.size >= expected->owed, "bytes did not pass at once");
    if (was_piped && !expected->guarded && !b->model.overtaken)
        CHECK(w->got.size == before + size, "a pipe changed the number of bytes");
    obey(b);
}

void
bare_deliver(bare_relay *b, h2ws_way way, size_t size)
{
    bare_way *w = &b->ways[way];

    size = MIN(size, w->got.size - w->delivered);
    if (size) {
        w->delivered += size;
        h2ws_relay_delivered(b->relay, way, size);
        obey(b);
    }
}

void
bare_tell(bare_relay *b, h2ws_relay_news news)
{
    TRACE("news %d", news);
    b->told |= 1U << news;
    b->model.overtaken |= news == H2WS_CLIENT_DEAF;
    h2ws_relay_tell(b->relay, news);
    obey(b);
}

void
bare_wait(bare_relay *b, uint64_t time)
{
    bool due = h2ws_relay_deadline(b->relay) <= (b->box.now += time);
    size_t before = all_that_came(b);
    h2ws_verdict verdict = b->verdict;

    h2ws_relay_expire(b->relay);
    obey(b);
    CHECK(due || (verdict == b->verdict && before == all_that_came(b)),
          "something happened before the deadline");
    b->model.overtaken |= due && b->verdict != H2WS_RELAY_OPEN;
}

static void
check_way(const bare_relay *b, const ws_way *way, const bytes *got, const char *who)
{
    const ws_model *m = &b->model;
    ws_outcome outcome = model_check(m, way, got, b->rules.ping);
    unsigned code = outcome.added_close;
    bool going_away = TOLD(b, H2WS_DRAINING) || (way == &m->up && TOLD(b, H2WS_CLIENT_LEFT));

    CHECK(outcome.arrived >= way->owed, "the %s lost byte %zu", who, outcome.arrived);
    CHECK(code == 1002   ? (m->up.refused && m->up.state != WS_TOO_BIG) || m->down.refused
          : code == 1009 ? m->up.state == WS_TOO_BIG
          : code == 1001 ? going_away
                         : code == 0,
          "the %s got a Close %u for no reason", who, code);
}

static bool
must_end(const bare_relay *b)
{
    const ws_model *m = &b->model;
    unsigned endings = 1U << H2WS_CLIENT_ENDED | 1U << H2WS_CLIENT_LEFT | 1U << H2WS_CLIENT_LOST |
                       1U << H2WS_BACKEND_ENDED;
    /* A backend that stops inside a frame leaves no place for a Ping. */
    bool pinged = b->rules.ping && m->down.state != WS_CUT && !m->overtaken && !m->strayed;

    return b->told & endings || (TOLD(b, H2WS_DRAINING) && b->rules.drain) || pinged ||
           model_must_end(m);
}

void
bare_finish(bare_relay *b)
{
    for (int round = 0; round < 20; round++) {
        bare_deliver(b, H2WS_TO_BACKEND, SIZE_MAX);
        bare_deliver(b, H2WS_TO_CLIENT, SIZE_MAX);
        if (b->verdict == H2WS_RELAY_ENDING)
            bare_tell(b, H2WS_END_SENT);

        uint64_t deadline = h2ws_relay_deadline(b->relay);
        if (deadline != H2WS_NEVER)
            bare_wait(b, MAX(deadline, b->box.now) - b->box.now);
    }
    if (must_end(b))
        CHECK(b->verdict >= H2WS_RELAY_OVER, "the socket stays open for good");
    else if (b->model.piped || (!b->rules.ping && !b->model.strayed))
        CHECK(b->verdict == H2WS_RELAY_OPEN, "an idle socket was ended");
    check_way(b, &b->model.up, &UP(b)->got, "backend");
    check_way(b, &b->model.down, &DOWN(b)->got, "client");

    h2ws_relay_free(b->relay);
    machine_stop(&b->box);
    for (bare_way *w = b->ways; w < b->ways + COUNT(b->ways); w++) {
        bytes_free(&w->sent);
        bytes_free(&w->got);
    }
}
