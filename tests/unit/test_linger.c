/* How long a backend is kept once its client has gone. */
#include "h2ws_relay.h"
#include "script.h"

static h2ws_linger linger;
static uint64_t now;

static void
start_lingering(void)
{
    linger = (h2ws_linger){0};
    h2ws_linger_start(&linger, now = 1);
}

/* Checks at each deadline with the same figures; returns how long that went on, and the result. */
static const char *
outcome(uint64_t written, uint32_t undelivered, bool shut)
{
    uint64_t start = now;
    int result;

    do {
        now = h2ws_linger_deadline(&linger);
        result = h2ws_linger_check(&linger, now, written, undelivered, shut);
    } while (result == H2WS_AGAIN);
    return text("%s after %d", result_name(result), (int)(now - start));
}

TEST_ONCE(a_backend_that_takes_nothing_is_given_up_after_five_seconds)
{
    start_lingering();
    h2ws_linger_start(&linger, 3 * SECOND);
    same_text(outcome(0, 100, false), "CLOSED after 5000");
}

TEST_ONCE(a_backend_that_has_everything_gets_two_seconds_to_close)
{
    start_lingering();
    same_text(outcome(10, 0, true), "END after 2500");
}

TEST_ONCE(a_slow_backend_is_kept_while_its_socket_empties)
{
    start_lingering();
    for (uint32_t left = 100; left > 1; left--) {
        equal(h2ws_linger_check(&linger, now += 4 * SECOND, 100, left, true), H2WS_AGAIN);
    }
    same_text(outcome(100, 2, true), "CLOSED after 5000");
}

TEST_ONCE(a_backend_is_not_blamed_while_its_bytes_wait_for_the_rate)
{
    start_lingering();
    for (int i = 0; i < 100; i++) {
        h2ws_linger_excuse(&linger, now = h2ws_linger_deadline(&linger));
        equal(h2ws_linger_check(&linger, now, 0, 0, false), H2WS_AGAIN);
    }
    same_text(outcome(0, 0, false), "CLOSED after 5000");
}

TEST_ONCE(discarding_pauses_after_each_64_kib)
{
    start_lingering();
    holds(h2ws_linger_discard(&linger, now, 65535));
    holds(!h2ws_linger_discard(&linger, now, 1));
    holds(!h2ws_linger_discard(&linger, now + 9, 0));
    equal(h2ws_linger_deadline(&linger), now += 10);
    equal(h2ws_linger_check(&linger, now, 0, 0, false), H2WS_AGAIN);
    holds(h2ws_linger_discard(&linger, now, 65535));
    equal(h2ws_linger_deadline(&linger), now + 500);
}
