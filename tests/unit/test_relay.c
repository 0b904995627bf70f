/* The relay by itself, as a program with a transport of its own uses it. */
#include "h2ws_relay.h"
#include "script.h"

enum { GRACE = 5 * SECOND };

static h2ws_relay *relay;

static void
open_relay(h2ws_rules rules)
{
    server();
    relay = h2ws_relay_new(&rules, false, &script.system, &script);
}

/* All that comes out for these bytes, which are delivered at once. */
static const char *
passed(h2ws_way way, const char *notation)
{
    static sheet in, out, rendered;
    h2ws_slice slice;
    size_t used = 0;

    sheet_clear(&in);
    sheet_clear(&out);
    sheet_clear(&rendered);
    compile_bytes(&in, notation, way == H2WS_TO_BACKEND);
    do {
        used += h2ws_relay_pass(relay, way, in.data + used, in.size - used, &slice);
        sheet_add(&out, slice.data, slice.size);
    } while (used < in.size || slice.size);
    if (out.size) {
        h2ws_relay_delivered(relay, way, out.size);
    }
    render_bytes(&rendered, out.data, out.size, way == H2WS_TO_BACKEND);
    return (const char *)rendered.data;
}

#define up(in, out) same_text(passed(H2WS_TO_BACKEND, in), out)
#define down(in, out) same_text(passed(H2WS_TO_CLIENT, in), out)
#define verdict_is(verdict) equal(h2ws_relay_verdict(relay), H2WS_RELAY_##verdict)

static void
wait_for_deadline(uint64_t expected, bool held_back)
{
    equal(h2ws_relay_deadline(relay) - script.now, expected);
    script.now += expected;
    h2ws_relay_hold(relay, held_back);
    h2ws_relay_expire(relay);
}

TEST_ONCE(whole_frames_come_back_as_one_slice_of_the_input)
{
    const sheet *frames = (server(), host_bytes("(TEXT 'a') (PING 'b') (BINARY #70000)"));
    h2ws_slice slice;

    relay = h2ws_relay_new(NULL, false, NULL, NULL);
    equal(h2ws_relay_pass(relay, H2WS_TO_CLIENT, frames->data, frames->size, &slice), frames->size);
    holds(slice.data == frames->data && slice.size == frames->size);
    equal(h2ws_relay_info(relay, H2WS_INFO_MESSAGES_OUT), 2);
    equal(h2ws_relay_info(relay, H2WS_INFO_MESSAGES_IN), 0);
    holds(h2ws_relay_deadline(relay) == H2WS_NEVER);
    h2ws_relay_free(relay);
}

TEST_ONCE(a_relay_without_memory_is_null)
{
    server();
    script.failures = 1;
    holds(!h2ws_relay_new(NULL, false, &script.system, &script));
}

TEST_ONCE(a_closing_handshake_goes_through_every_verdict)
{
    open_relay((h2ws_rules){0});
    up("(TEXT 'hi')", "(TEXT 'hi')");
    verdict_is(OPEN);
    down("(CLOSE 4000)", "(CLOSE 4000)");
    verdict_is(CLOSING);
    up("(CLOSE 1000)", "(CLOSE 1000)");
    verdict_is(ENDING);
    h2ws_relay_tell(relay, H2WS_END_SENT);
    verdict_is(ENDED);
    wait_for_deadline(GRACE, false);
    verdict_is(OVER);
    equal(h2ws_relay_info(relay, H2WS_INFO_CLOSE_CODE), 4000);
    h2ws_relay_free(relay);
}

TEST_ONCE(only_a_strict_relay_judges_frames)
{
    open_relay((h2ws_rules){0});
    up("(TEXT MISMASK 'bare')", "(TEXT MISMASK 'bare')");
    down("(CLOSE 401 'log in')", "(CLOSE 401 'log in')");
    h2ws_relay_free(relay);

    open_relay((h2ws_rules){.strict = true});
    up("(TEXT MISMASK 'bare')", "(CLOSE 1002)");
    down("", "(CLOSE 1002)");
    verdict_is(ENDING);
    logged(INFO, "client broke WebSocket framing with an unmasked frame");
    h2ws_relay_free(relay);
}

TEST_ONCE(bytes_behind_a_close_take_the_verdict_back_to_open)
{
    open_relay((h2ws_rules){0});
    up("(CLOSE)", "(CLOSE)");
    verdict_is(CLOSING);
    up("'raw'", "'raw'");
    verdict_is(OPEN);
    holds(h2ws_relay_deadline(relay) == H2WS_NEVER);
    h2ws_relay_free(relay);
}

TEST_ONCE(a_backends_stray_bytes_behind_the_end_do_not_reopen_the_clients_way)
{
    open_relay((h2ws_rules){0});
    up("(CLOSE)", "(CLOSE)");
    wait_for_deadline(30 * SECOND, false);
    up("(TEXT 'dropped')", "");
    down("'SSH'", "");
    up("(TEXT 'behind a hole')", "");
    h2ws_relay_free(relay);
}

TEST_ONCE(a_backend_whose_client_cannot_hear_the_answer_gets_only_five_seconds)
{
    open_relay((h2ws_rules){0});
    up("(CLOSE 1000)", "(CLOSE 1000)");
    equal(h2ws_relay_deadline(relay) - script.now, 30 * SECOND);
    h2ws_relay_tell(relay, H2WS_CLIENT_DEAF);
    wait_for_deadline(GRACE, false);
    verdict_is(OVER);
    h2ws_relay_free(relay);
}

TEST_ONCE(a_drain_that_comes_with_a_closing_sockets_deadline_leaves_no_timer_due)
{
    open_relay((h2ws_rules){.drain = 1});
    down("<8105>", "<8105>");
    h2ws_relay_tell(relay, H2WS_CLIENT_ENDED);
    h2ws_relay_tell(relay, H2WS_DRAINING);
    script.now += GRACE;
    h2ws_relay_expire(relay);
    wait_for_deadline(GRACE, false);
    verdict_is(ENDING);
    h2ws_relay_free(relay);
}

TEST_ONCE(a_message_over_the_limit_is_replaced_by_a_close_to_both_sides)
{
    open_relay((h2ws_rules){.max_message = 4});
    up("(TEXT 'fits') (TEXT 'too long') (TEXT 'x')", "(TEXT 'fits') (CLOSE 1009)");
    down("", "(CLOSE 1009)");
    logged(WARN, "client sent a WebSocket message over 4 bytes");
    equal(refusals("message_size"), 1);
    h2ws_relay_free(relay);
}

TEST_ONCE(a_client_that_is_held_back_is_not_blamed_for_its_silence)
{
    open_relay((h2ws_rules){.ping = SECOND});
    wait_for_deadline(SECOND, false);
    down("", "(PING 'h2ws')");
    wait_for_deadline(SECOND, true);
    verdict_is(OPEN);
    script.now += SECOND - 1;
    h2ws_relay_hold(relay, false);
    wait_for_deadline(SECOND, false);
    verdict_is(TIMED_OUT);
    logged(INFO, "client did not answer a WebSocket Ping within 1000 ms");
    h2ws_relay_free(relay);
}

TEST_ONCE(a_relay_admits_whole_messages_at_its_rate_and_no_more_until_they_are_delivered)
{
    static sheet two;
    h2ws_slice slice;

    open_relay((h2ws_rules){.rate = 2, .burst = 1});
    sheet_clear(&two);
    compile_bytes(&two, "(TEXT 'a') (TEXT 'b')", true);
    equal(h2ws_relay_pass(relay, H2WS_TO_BACKEND, two.data, two.size, &slice), 14);
    equal(h2ws_relay_admit(relay, two.data, 14), 7);
    logged(WARN, "is slowed down");
    h2ws_relay_delivered(relay, H2WS_TO_BACKEND, 3);
    equal(h2ws_relay_admit(relay, two.data + 3, 11), 4);
    h2ws_relay_delivered(relay, H2WS_TO_BACKEND, 4);
    equal(h2ws_relay_admit(relay, two.data + 7, 7), 0);
    equal(h2ws_relay_info(relay, H2WS_INFO_WAITING), 1);
    equal(h2ws_relay_info(relay, H2WS_INFO_BYTES_IN), 0);
    wait_for_deadline(SECOND / 2, true);
    equal(h2ws_relay_admit(relay, two.data + 7, 7), 7);
    h2ws_relay_free(relay);
}

TEST_ONCE(only_a_client_that_left_on_purpose_says_goodbye)
{
    open_relay((h2ws_rules){0});
    h2ws_relay_tell(relay, H2WS_CLIENT_LEFT);
    up("", "(CLOSE 1001)");
    verdict_is(OVER);
    h2ws_relay_free(relay);

    open_relay((h2ws_rules){0});
    h2ws_relay_tell(relay, H2WS_CLIENT_LOST);
    up("", "");
    verdict_is(OVER);
    h2ws_relay_free(relay);
}
