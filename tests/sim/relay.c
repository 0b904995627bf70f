#include "relay.h"

#include "ws_prefix.h"

enum { LONGEST_HELD = 6 + WS_MAX_CONTROL };

#define UP(b) (&(b)->ways[H2WS_TO_BACKEND])
#define DOWN(b) (&(b)->ways[H2WS_TO_CLIENT])
#define TOLD(b, news) ((b)->told >> (news)&1)

void
bare_start(bare_relay *b, h2ws_rules rules)
{
    *b = (bare_relay){.rules = rules};
    machine_start(&b->box, "relay");
    b->relay = h2ws_relay_new(&rules, false, &b->box.system, &b->box);
    UP(b)->sender =
        (ws_cursor){.from = &UP(b)->sent, .masked = true, .max_message = rules.max_message};
    DOWN(b)->sender = (ws_cursor){.from = &DOWN(b)->sent};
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

/* The steps that follow every call. */
static void
obey(bare_relay *b)
{
    pass(b, H2WS_TO_BACKEND, NULL, 0);
    pass(b, H2WS_TO_CLIENT, NULL, 0);

    h2ws_verdict verdict = h2ws_relay_verdict(b->relay);
    CHECK(verdict >= b->verdict && (b->verdict < H2WS_RELAY_OVER || verdict == b->verdict),
          "the verdict went from %d to %d", b->verdict, verdict);
    b->verdict = verdict;
    b->overtaken |= verdict >= H2WS_RELAY_ENDING;
}

void
bare_send(bare_relay *b, h2ws_way way, const uint8_t *data, size_t size)
{
    bare_way *w = &b->ways[way];

    if (TOLD(b, way == H2WS_TO_BACKEND ? H2WS_CLIENT_ENDED : H2WS_BACKEND_ENDED))
        return;
    TRACE("%s sends %zu", way == H2WS_TO_BACKEND ? "client" : "backend", size);
    bytes_add(&w->sent, data, size);
    if (!w->sender.closed)
        w->state = ws_skip(&w->sender);
    if (!b->overtaken)
        w->owed = w->sender.offset;
    b->overtaken |= w->state > WS_CUT;
    pass(b, way, data, size);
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
    b->overtaken |= news == H2WS_CLIENT_DEAF;
    h2ws_relay_tell(b->relay, news);
    obey(b);
}

void
bare_wait(bare_relay *b, uint64_t time)
{
    bool due = h2ws_relay_deadline(b->relay) <= (b->box.now += time);
    size_t before = UP(b)->got.size + DOWN(b)->got.size;
    h2ws_verdict verdict = b->verdict;

    h2ws_relay_expire(b->relay, false);
    obey(b);
    CHECK(due || (verdict == b->verdict && before == UP(b)->got.size + DOWN(b)->got.size),
          "something happened before the deadline");
    b->overtaken |= due && b->verdict != H2WS_RELAY_OPEN;
}

static void
check_way(const bare_relay *b, const bare_way *w, const char *who)
{
    ws_cursor receiver = {.from = &w->got, .masked = w->sender.masked};
    unsigned code;
    size_t arrived = check_prefix(&w->sender, &receiver, w == DOWN(b) && b->rules.ping, who, &code);
    bool going_away = TOLD(b, H2WS_DRAINING) || (w == UP(b) && TOLD(b, H2WS_CLIENT_LEFT));

    CHECK(arrived >= w->owed, "the %s lost the whole frame at byte %zu", who, arrived);
    CHECK(code == 1002   ? UP(b)->state == WS_BROKEN || DOWN(b)->state == WS_BROKEN
          : code == 1009 ? UP(b)->state == WS_TOO_BIG
          : code == 1001 ? going_away
                         : code == 0,
          "the %s got a Close %u for no reason", who, code);
}

static bool
has_reason_to_end(const bare_relay *b)
{
    unsigned endings = 1U << H2WS_CLIENT_ENDED | 1U << H2WS_CLIENT_LEFT | 1U << H2WS_CLIENT_LOST |
                       1U << H2WS_BACKEND_ENDED;

    return b->told & endings || (TOLD(b, H2WS_DRAINING) && b->rules.drain) ||
           UP(b)->sender.closed || DOWN(b)->sender.closed || UP(b)->state > WS_CUT ||
           DOWN(b)->state > WS_CUT;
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
    /* A backend that stops inside a frame leaves no place for a Ping. */
    if (has_reason_to_end(b) || (b->rules.ping && DOWN(b)->state != WS_CUT && !b->overtaken))
        CHECK(b->verdict >= H2WS_RELAY_OVER, "the socket stays open for good");
    else if (!b->rules.ping)
        CHECK(b->verdict == H2WS_RELAY_OPEN, "an idle socket was ended");
    check_way(b, UP(b), "backend");
    check_way(b, DOWN(b), "client");

    h2ws_relay_free(b->relay);
    machine_stop(&b->box);
    for (bare_way *w = b->ways; w < b->ways + COUNT(b->ways); w++) {
        bytes_free(&w->sent);
        bytes_free(&w->got);
    }
}
