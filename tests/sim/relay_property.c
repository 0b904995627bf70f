/* Random conversations and endings through a bare relay. relay.c has the checks. */
#include "relay.h"
#include "seeds.h"
#include "speaker.h"

static void
step(bare_relay *b, speaker *s, h2ws_way way, bool ending)
{
    size_t size = some_part(s);

    switch (ending ? 5 + below(3) : below(5)) {
    case 0:
        say_something(s);
        break;
    case 1:
        bare_send(b, way, s->pending.data, size);
        bytes_drop(&s->pending, size);
        break;
    case 2:
        bare_deliver(b, way, some_size(100000));
        break;
    case 3:
        react(s);
        bare_hold(b, one_in(8));
        break;
    case 4:
        bare_wait(b, one_in(8) ? some_size(8000) : 1);
        break;
    case 5:
        say_close(s);
        break;
    case 6:
        say_nonsense(s);
        break;
    default:
        bare_tell(b, below(H2WS_DRAINING + 1));
    }
}

void
run_seed(void)
{
    static const char *const verdicts[] = {"open",  "closing", "ending",
                                           "ended", "over",    "timed out"};
    bare_relay b;
    h2ws_rules rules = some_rules();
    size_t odd_odds = rules.strict ? PICK(0, 0, 50) : PICK(0, 4);
    speaker speakers[] = {{.masked = true, .odd_odds = odd_odds, .most = PICK(8, 300, 70000)},
                          {.odd_odds = odd_odds, .most = PICK(8, 300, 70000)}};
    size_t ending_odds = PICK(15, 40, 150);

    bare_start(&b, rules);
    speakers[H2WS_TO_BACKEND].heard =
        (ws_cursor){.from = &b.ways[H2WS_TO_CLIENT].got, .lenient = true};
    speakers[H2WS_TO_CLIENT].heard =
        (ws_cursor){.from = &b.ways[H2WS_TO_BACKEND].got, .lenient = true};
    for (size_t steps = below(300); steps; steps--) {
        h2ws_way way = below(2);
        step(&b, &speakers[way], way, one_in(ending_odds));
    }
    tally(verdicts[b.verdict]);
    if (b.model.piped)
        tally("pipes");
    if (b.model.drained)
        tally("drains that came first");
    bare_finish(&b);
    bytes_free(&speakers[0].pending);
    bytes_free(&speakers[1].pending);
}
