#include "relay.h"

enum {
    LONGEST_HELD = 14 + WS_MAX_CONTROL,
    ENDINGS = 1U << H2WS_CLIENT_ENDED | 1U << H2WS_CLIENT_LEFT | 1U << H2WS_CLIENT_LOST |
              1U << H2WS_BACKEND_ENDED
};

#define UP(b) (&(b)->ways[H2WS_TO_BACKEND])
#define DOWN(b) (&(b)->ways[H2WS_TO_CLIENT])
#define TOLD(b, news) ((b)->told >> (news)&1)

void
bare_start(bare_relay *b, h2ws_rules rules)
{
    *b = (bare_relay){.rules = rules};
    machine_start(&b->box, "relay");
    b->relay = h2ws_relay_new(&rules, false, &b->box.system, &b->box);
    model_start(&b->model, &UP(b)->sent, &DOWN(b)->sent, rules, &b->box);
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
    size_t ready = w->got.size - w->delivered;

    if (ready && way == H2WS_TO_BACKEND) {
        size_t admitted = h2ws_relay_admit(b->relay, w->got.data + w->delivered, ready);

        CHECK(admitted <= ready, "the relay admitted more than it was shown");
        CHECK((admitted == 0) == h2ws_relay_info(b->relay, H2WS_INFO_WAITING),
              "waiting is misreported");
        ready = admitted;
    }
    if ((size = MIN(size, ready))) {
        w->delivered += size;
        h2ws_relay_delivered(b->relay, way, size);
        model_check_pace(&b->model, &UP(b)->got, UP(b)->delivered);
    }
    obey(b);
}

void
bare_hold(bare_relay *b, bool held_back)
{
    b->held_back = held_back;
    h2ws_relay_hold(b->relay, held_back);
    obey(b);
}

void
bare_tell(bare_relay *b, h2ws_relay_news news)
{
    TRACE("news %d", news);
    b->told |= 1U << news;
    b->model.overtaken |= news == H2WS_CLIENT_DEAF;
    b->model.left |= news == H2WS_CLIENT_LEFT;
    b->model.draining |= news == H2WS_DRAINING && b->rules.drain;
    if (b->told & (ENDINGS | 1U << H2WS_CLIENT_DEAF))
        model_interrupt(&b->model);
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
    CHECK(!b->held_back || b->verdict != H2WS_RELAY_TIMED_OUT || verdict == b->verdict,
          "a client that was held back has timed out");
    if (!(b->told & (ENDINGS | 1U << H2WS_CLIENT_DEAF)))
        model_note_drain(&b->model, h2ws_relay_info(b->relay, H2WS_INFO_CLOSE_CODE));
    b->model.overtaken |= due && b->verdict != H2WS_RELAY_OPEN;
}

static bool
must_end(const bare_relay *b)
{
    const ws_model *m = &b->model;
    /* A backend that stops inside a frame leaves no place for a Ping. */
    bool pinged = b->rules.ping && m->down.state != WS_CUT && !m->overtaken && !m->strayed;

    return b->told & ENDINGS || pinged || model_must_end(m);
}

void
bare_finish(bare_relay *b)
{
    bare_hold(b, false);
    for (int round = 0; round < MOST_TIMERS; round += UP(b)->delivered == UP(b)->got.size) {
        bare_deliver(b, H2WS_TO_BACKEND, SIZE_MAX);
        bare_deliver(b, H2WS_TO_BACKEND, SIZE_MAX);
        bare_deliver(b, H2WS_TO_CLIENT, SIZE_MAX);
        if (b->verdict == H2WS_RELAY_ENDING)
            bare_tell(b, H2WS_END_SENT);

        uint64_t deadline = h2ws_relay_deadline(b->relay);
        CHECK(deadline != H2WS_NEVER || !h2ws_relay_info(b->relay, H2WS_INFO_WAITING),
              "a message waits with no deadline");
        if (deadline != H2WS_NEVER)
            bare_wait(b, MAX(deadline, b->box.now) - b->box.now);
    }
    if (must_end(b))
        CHECK(b->verdict >= H2WS_RELAY_OVER, "the socket stays open for good");
    else if (!b->model.hasty && (b->model.piped || (!b->rules.ping && !b->model.strayed)))
        CHECK(b->verdict == H2WS_RELAY_OPEN, "an idle socket was ended");
    model_check(&b->model, &b->model.up, &UP(b)->got, true);
    model_check(&b->model, &b->model.down, &DOWN(b)->got, true);

    h2ws_relay_free(b->relay);
    machine_stop(&b->box);
    for (bare_way *w = b->ways; w < b->ways + COUNT(b->ways); w++) {
        bytes_free(&w->sent);
        bytes_free(&w->got);
    }
}
