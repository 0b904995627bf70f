/*
 * For any split of the bytes and any interleaving of endings, each end of a tunnel gets a prefix of
 * what the other sent, and at most one Close of the engine's. tunnel.c has the checks; this file
 * makes the runs.
 */
#include "seeds.h"
#include "speaker.h"
#include "tunnel.h"

static void
carry_on(tunnel *t, speaker *client, speaker *backend)
{
    speaker *either = one_in(2) ? client : backend;

    switch (below(10)) {
    case 0:
    case 1:
        say_something(either);
        break;
    case 2:
        bytes_drop(&client->pending,
                   tunnel_client_send(t, client->pending.data, some_part(client), false));
        break;
    case 3:
        bytes_drop(&backend->pending,
                   tunnel_backend_write(t, backend->pending.data, some_part(backend)));
        break;
    case 4:
        tunnel_backend_read(t, one_in(2) ? SIZE_MAX : some_size(1000));
        break;
    case 5:
        peer_pull(&t->client, H2WS_OUTPUT_MIN - 1 + some_size(70000));
        break;
    case 6:
        peer_grant(&t->client, some_size(100000));
        break;
    case 7:
        react(either);
        break;
    case 8:
        tunnel_upgrade(t);
        break;
    default:
        tunnel_wait(t, one_in(8) ? some_size(8000) : 1);
    }
}

static void
end_somehow(tunnel *t, speaker *client, speaker *backend)
{
    switch (below(11)) {
    case 0:
    case 1:
        say_close(client);
        break;
    case 2:
    case 3:
        say_close(backend);
        break;
    case 4:
        bytes_drop(&client->pending,
                   tunnel_client_send(t, client->pending.data, some_part(client), true));
        break;
    case 5:
        tunnel_client_reset(t);
        break;
    case 6:
        peer_vanish(&t->client);
        break;
    case 7:
        tunnel_backend_end(t, one_in(2));
        break;
    case 8:
        tunnel_drain(t);
        break;
    default:
        say_nonsense(one_in(2) ? client : backend);
    }
}

static void
tally_endings(const tunnel *t)
{
    if (t->model.up.sender.closed && t->model.down.sender.closed)
        tally("closing handshakes");
    if (t->model.piped)
        tally("pipes");
    if (t->close_owed)
        tally("resets of an open WebSocket");
    if (t->client.sent_end)
        tally("half-closes");
    if (t->backend_gone)
        tally("backends gone");
    if (t->model.draining)
        tally("drains");
    if (t->rules.rate && t->model.pace.arrived > t->rules.burst)
        tally("more messages than a burst");
    if (t->model.up.state == WS_CUT || t->model.down.state == WS_CUT)
        tally("frames cut short");
    if (t->model.up.refused || t->model.down.refused)
        tally("bad or oversize frames refused");
}

void
run_seed(void)
{
    tunnel t;
    h2ws_rules rules = some_rules();
    size_t odd_odds = rules.strict ? PICK(0, 0, 50) : PICK(0, 4);
    speaker client = {.masked = true, .odd_odds = odd_odds, .most = PICK(8, 300, 300, 70000)};
    speaker backend = {.odd_odds = odd_odds, .most = PICK(8, 300, 300, 70000)};
    size_t ending_odds = PICK(15, 40, 150);

    tunnel_start(&t, rules, PICK(0, 10, DEFAULT_WINDOW, DEFAULT_WINDOW));
    client.heard = (ws_cursor){.from = &t.client.got, .lenient = true};
    backend.heard = (ws_cursor){.from = &t.read, .lenient = true};
    if (!one_in(4))
        tunnel_upgrade(&t);
    for (size_t steps = below(300); steps; steps--)
        (one_in(ending_odds) ? end_somehow : carry_on)(&t, &client, &backend);
    tunnel_settle(&t);
    tally_endings(&t);
    tunnel_stop(&t);
    bytes_free(&client.pending);
    bytes_free(&backend.pending);
}
