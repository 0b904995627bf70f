/* Random conversations and endings on HTTP/1.1. upgrade.c has the checks, and twins.c some more. */
#include "seeds.h"
#include "speaker.h"
#include "twins.h"
#include "upgrade.h"

static void
carry_on(upgrade *u, speaker *client, speaker *backend)
{
    speaker *either = one_in(2) ? client : backend;
    bool store = one_in(3);

    switch (below(8)) {
    case 0:
    case 1:
        say_something(either);
        break;
    case 2:
        bytes_drop(&client->pending,
                   upgrade_client_send(u, client->pending.data, some_part(client), store));
        break;
    case 3:
        bytes_drop(&backend->pending,
                   upgrade_backend_write(u, backend->pending.data, some_part(backend)));
        break;
    case 4:
        upgrade_backend_read(u, one_in(2) ? SIZE_MAX : some_size(1000));
        break;
    case 5:
        upgrade_make_room(u, some_size(100000) - 1);
        break;
    case 6:
        react(either);
        upgrade_hold(u, one_in(8));
        break;
    default:
        upgrade_wait(u, one_in(8) ? some_size(30000) : 1);
    }
}

static void
end_somehow(upgrade *u, speaker *client, speaker *backend)
{
    speaker *either = one_in(2) ? client : backend;

    switch (below(7)) {
    case 0:
    case 1:
        say_close(either);
        break;
    case 2:
        say_nonsense(either);
        break;
    case 3:
        upgrade_end(u, SERVER_DRAINS);
        break;
    default:
        upgrade_end(u, below(UPGRADE_ENDINGS));
    }
}

static void
run_alone(void)
{
    upgrade u;
    h2ws_rules rules = some_rules();
    size_t odd_odds = rules.strict ? PICK(0, 0, 50) : PICK(0, 4);
    speaker client = {.masked = true, .odd_odds = odd_odds, .most = PICK(8, 300, 300, 70000)};
    speaker backend = {.odd_odds = odd_odds, .most = PICK(8, 300, 300, 70000)};
    size_t ending_odds = PICK(15, 40, 150);

    upgrade_start(&u, rules);
    client.heard = (ws_cursor){.from = &u.got, .lenient = true};
    backend.heard = (ws_cursor){.from = &u.read, .lenient = true};
    for (size_t steps = below(300); steps; steps--)
        (one_in(ending_odds) ? end_somehow : carry_on)(&u, &client, &backend);
    upgrade_settle(&u);
    if (u.model.drained)
        tally("drains that came first");
    if (u.model.piped)
        tally("pipes");
    if (u.cut_off)
        tally("clients given up with output unsent");
    if (rules.rate && u.model.pace.arrived > rules.burst)
        tally("more messages than a burst");
    upgrade_stop(&u);
    bytes_free(&client.pending);
    bytes_free(&backend.pending);
}

void
run_seed(void)
{
    (one_in(3) ? run_twins : run_alone)();
}
