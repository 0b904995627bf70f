/*
 * Both ends take everything at once here, so that neither transport holds anything back. Left out
 * is what only one of them has: a reset, END_STREAM, and a socket that is half closed.
 */
#include "twins.h"

#include "seeds.h"
#include "speaker.h"
#include "tunnel.h"
#include "upgrade.h"

enum { PIECE = 1000 };

typedef struct {
    tunnel h2;
    upgrade h1;
    speaker client, backend;
} twins;

static void
client_sends(twins *t)
{
    size_t size = some_part(&t->client);

    size = tunnel_client_send(&t->h2, t->client.pending.data, MIN(size, PIECE), false);
    CHECK(upgrade_client_send(&t->h1, t->client.pending.data, size, one_in(2)) == size,
          "only HTTP/2 took the client's bytes");
    bytes_drop(&t->client.pending, size);
}

static void
backend_writes(twins *t)
{
    size_t size = some_part(&t->backend);

    size = tunnel_backend_write(&t->h2, t->backend.pending.data, MIN(size, PIECE));
    CHECK(upgrade_backend_write(&t->h1, t->backend.pending.data, size) == size,
          "only HTTP/2 took the backend's bytes");
    bytes_drop(&t->backend.pending, size);
}

static void
carry_on(twins *t, speaker *either)
{
    uint64_t time = one_in(4) ? some_size(8000) : 1;

    switch (below(5)) {
    case 0:
        say_something(either);
        break;
    case 1:
        client_sends(t);
        break;
    case 2:
        backend_writes(t);
        break;
    case 3:
        react(either);
        break;
    default:
        tunnel_wait(&t->h2, time);
        upgrade_wait(&t->h1, time);
    }
}

static void
end_somehow(twins *t, speaker *either)
{
    switch (below(8)) {
    case 0:
        peer_vanish(&t->h2.client);
        upgrade_end(&t->h1, CLIENT_IS_LOST);
        break;
    case 1:
        tunnel_backend_end(&t->h2, false);
        upgrade_end(&t->h1, BACKEND_ENDS);
        t->h1.backend_told = true; /* so that it reads no more either */
        break;
    case 2:
        tunnel_drain(&t->h2);
        upgrade_end(&t->h1, SERVER_DRAINS);
        break;
    case 3:
        if (!t->h2.backend_told && !t->h2.client.got_end) {
            h2ws_stream_time_out(t->h2.client.stream);
            upgrade_end(&t->h1, HOST_TIMES_OUT);
        }
        break;
    case 4:
        say_nonsense(either);
        break;
    default:
        say_close(either);
    }
}

static void
compare_variables(const twins *t)
{
    char on_h2[H2WS_VARIABLE_SIZE], on_h1[H2WS_VARIABLE_SIZE];

    for (unsigned i = 0; h2ws_variable_name(i); i++) {
        h2ws_stream_variable(t->h2.client.stream, i, on_h2);
        h2ws_upgrade_variable(t->h1.engine, i, on_h1);
        CHECK(strcmp(on_h1, strcmp(h2ws_variable_name(i), "stream_id") == 0 ? "" : on_h2) == 0,
              "%s is \"%s\" on HTTP/2 and \"%s\" on HTTP/1.1", h2ws_variable_name(i), on_h2, on_h1);
    }
}

/* Returns whether the socket goes on. */
static bool
compare(twins *t)
{
    const bytes *got = &t->h2.client.got;

    tunnel_wait(&t->h2, 0);
    tunnel_flush(&t->h2);
    upgrade_flush(&t->h1);

    bool over = t->h1.result == H2WS_CLOSED;
    CHECK(over == h2ws_stream_closed(t->h2.client.stream), "only one socket is over");
    CHECK(over || (t->h1.result == H2WS_END) == t->h2.client.got_end,
          "only one client has the end");
    CHECK(got->size == t->h1.got.size &&
              (!got->size || memcmp(got->data, t->h1.got.data, got->size) == 0),
          "the clients got different bytes");

    /* A Close of the engine's has a random mask. */
    CHECK(t->h2.backend_gone ||
              (t->h2.read.size == t->h1.read.size && t->h2.backend_told == t->h1.backend_told),
          "the backends got different bytes, or only one the end");
    compare_variables(t);
    return !over;
}

void
run_twins(void)
{
    twins t = {.client = {.masked = true, .odd_odds = PICK(0, 0, 4), .most = 300},
               .backend = {.most = 300}};
    h2ws_rules rules = some_rules();
    size_t ending_odds = PICK(10, 40);

    /* The moment of a longer drain is random, and only HTTP/2 hears a client whose bytes wait. */
    rules.drain = MIN(rules.drain, 1);
    rules.rate_closes = true;
    tunnel_start(&t.h2, rules, MAX_ID);
    tunnel_upgrade(&t.h2);
    upgrade_start(&t.h1, rules);
    t.client.heard = (ws_cursor){.from = &t.h1.got, .lenient = true};
    t.backend.heard = (ws_cursor){.from = &t.h1.read, .lenient = true};

    for (int steps = 0; compare(&t) && steps < 200; steps++) {
        speaker *either = one_in(2) ? &t.client : &t.backend;
        (one_in(ending_odds) ? end_somehow : carry_on)(&t, either);
    }
    tally("stories on both transports");
    tunnel_stop(&t.h2);
    upgrade_stop(&t.h1);
    bytes_free(&t.client.pending);
    bytes_free(&t.backend.pending);
}
