/* How a socket on a shared connection ends, and what keeps it from holding up its neighbours. */
#include "pool.h"

#define ASK "PING 'h2ws ask'"
#define ANSWER "PING ACK 'h2ws ask'"

TEST(a_freed_channel_sends_its_last_bytes_and_then_ends_without_a_reset)
{
    sockets(2, "");
    equal(h2ws_channel_write(channel(0), "bye", 3), 3);
    equal(h2ws_channel_unsent(channel(0)), 3);
    hang_up(0);
    carries("DATA:1 END_STREAM 'bye'");
    feed("DATA:1 END_STREAM 'late'; DATA:3 'yours'");
    gives(1, "yoursAGAIN");
    carries(NOTHING);
    equal(backend_metric("streams_open"), 1);
}

TEST(a_channel_that_is_freed_before_its_request_has_left_sends_nothing)
{
    sockets(1, "");
    ask(1);
    hang_up(1);
    carries(NOTHING);
}

TEST(nothing_is_written_on_a_stream_that_the_backend_has_reset)
{
    sockets(2, "");
    equal(h2ws_channel_write(channel(0), "unsent", 6), 6);
    feed("DATA:1 'last'; RST_STREAM:1 CANCEL");
    gives(0, "lastCLOSED");
    equal(h2ws_channel_write(channel(0), "x", 1), H2WS_CLOSED);
    h2ws_channel_shutdown(channel(0));
    hang_up(0);
    carries(NOTHING);
}

TEST(either_side_may_end_its_way_first)
{
    sockets(2, "");
    h2ws_channel_shutdown(channel(0));
    feed("DATA:1 'on'; DATA:3 END_STREAM");
    gives(0, "onAGAIN");
    gives(1, "END");
    equal(h2ws_channel_write(channel(1), "on", 2), 2);
    carries("DATA:1 END_STREAM; DATA:3 'on'");
}

TEST(a_backend_that_never_ends_its_side_gets_a_reset_after_five_seconds)
{
    sockets(1, "");
    hang_up(0);
    carries("DATA:1 END_STREAM");
    pass(5 * SECOND - 1);
    carries(NOTHING);
    pass(1);
    carries("RST_STREAM:1 CANCEL");
}

static void
meet_hypercorn(void)
{
    sockets(1, "");
    ask(1);
    carried();
    feed("HEADERS:3 [:status: 200][server: hypercorn-h2]");
    carried();
}

TEST(hypercorn_gets_no_end_stream_and_nothing_after_its_own)
{
    meet_hypercorn();
    equal(h2ws_channel_write(channel(0), "bye", 3), 3);
    hang_up(0);
    feed("DATA:3 END_STREAM");
    carries("DATA:1 'bye'");
    equal(h2ws_channel_write(channel(1), "late", 4), 4);
    hang_up(1);
    carries(NOTHING);
    pass(5 * SECOND);
    carries("RST_STREAM:1 CANCEL; RST_STREAM:3 CANCEL");
}

TEST_ONCE(a_connection_to_hypercorn_takes_500_sockets_in_all)
{
    meet_hypercorn();
    for (unsigned n = 2; n < 500; n++) {
        ask(2);
        carried();
        feed("RST_STREAM:%u CANCEL", 2 * n + 1);
        hang_up(2);
    }
    ask(2);
    state_is(2, DIAL);
}

TEST(a_host_that_stops_has_lost_no_connection)
{
    sockets(1, "");
    h2ws_conn_abort(script.conn, H2WS_NO_ERROR);
    lose_connection();
    equal(backend_metric("connections_lost_total"), 0);
}

TEST_ONCE(a_connection_that_has_had_many_resets_takes_no_more_sockets)
{
    sockets(53, "");
    for (unsigned n = 0; n < 50; n++) {
        hang_up(n);
    }
    pass(5 * SECOND);
    equal(occurrences(carried(), "RST_STREAM"), 50);
    add_socket(53);

    sockets(53, "");
    for (unsigned n = 0; n < 51; n++) {
        hang_up(n);
    }
    pass(5 * SECOND);
    ask(53);
    state_is(53, DIAL);
}

TEST_ONCE(a_reader_that_stalls_holds_up_nobody)
{
    sockets(20, "");
    for (unsigned n = 0; n < 19; n++) {
        feed("DATA:%u #65535", 2 * n + 1);
    }
    carries("WINDOW_UPDATE %u", 19 * WINDOW);
    feed("DATA:39 'yours'");
    gives(19, "yoursAGAIN");
}

TEST(one_socket_cannot_take_all_of_the_connections_credit)
{
    sockets(2, "");
    equal(push_bytes(0, WINDOW), WINDOW / 2 + 1);
    equal(push_bytes(1, 100), 100);
    ask(2);
    state_is(2, DIAL);

    shared.notified[0] = false;
    feed("WINDOW_UPDATE 32868; WINDOW_UPDATE:1 32768");
    carried();
    holds(shared.notified[0]);
    equal(push_bytes(0, 100), 100);
}

/* Stream 1 has all of the connection's credit, and stream 3 has a byte that waits for some. */
static void
starve(unsigned count)
{
    sockets(count, "INITIAL_WINDOW_SIZE=1000000");
    push_bytes(0, WINDOW + 10);
    equal(h2ws_channel_write(channel(1), "x", 1), 1);
    pass(2 * SECOND);
    carries(ASK);
    feed(ANSWER);
}

TEST(a_socket_whose_unread_bytes_starve_another_is_ended)
{
    starve(2);
    pass(2 * SECOND - 1);
    carries(NOTHING);
    pass(1);
    carries(ASK "; RST_STREAM:1 CANCEL");
    logged(ERROR, "ending a WebSocket that the backend does not read");
    gives(0, "CLOSED");
    feed("WINDOW_UPDATE 65535");
    carries("DATA:3 'x'");
    equal(backend_metric("stalls_total"), 1);
}

TEST(a_connection_whose_credit_does_not_come_back_with_that_is_given_up)
{
    starve(2);
    pass(2 * SECOND);
    carries(ASK "; RST_STREAM:1 CANCEL");
    feed(ANSWER);
    pass(1499);
    gives(1, "AGAIN");
    pass(1);
    gives(1, "CLOSED");
    holds(strstr(pull_log(), "WARN backend lets one WebSocket hold up a whole connection"));
}

TEST(a_socket_that_starves_only_itself_is_left_to_the_hosts_timeout)
{
    sockets(2, "INITIAL_WINDOW_SIZE=1000000");
    push_bytes(0, WINDOW + 10);
    for (int i = 0; i < 10; i++) {
        pass(2 * SECOND);
        carries(ASK);
        feed(ANSWER);
    }
}

TEST(a_backend_that_pauses_as_a_whole_loses_no_socket)
{
    sockets(2, "INITIAL_WINDOW_SIZE=1000000");
    push_bytes(0, WINDOW + 10);
    equal(h2ws_channel_write(channel(1), "x", 1), 1);
    pass(20 * SECOND);
    carries(ASK);
    feed(ANSWER "; WINDOW_UPDATE 100");
    equal(occurrences(carried(), "DATA"), 2);
}

TEST(a_connection_that_stays_jammed_is_given_up_and_its_backend_left_alone)
{
    sockets(2, "");
    push_bytes(0, WINDOW);
    pass(9 * SECOND - 1);
    gives(1, "AGAIN");
    pass(1);
    gives(1, "CLOSED");
    holds(strstr(pull_log(), "WARN backend lets one WebSocket hold up a whole connection"));
    equal(pool_try(2, UPGRADE_WITH("")), H2WS_INVALID);
}

TEST(a_quiet_connection_is_checked_by_ping)
{
    sockets(1, "");
    pass(15 * SECOND - 1);
    carries(NOTHING);
    pass(1);
    carries(ASK);
    feed(ANSWER);
    pass(15 * SECOND);
    carries(ASK);
    pass(30 * SECOND - 1);
    gives(0, "AGAIN");
    pass(1);
    gives(0, "CLOSED");
    holds(strstr(pull_log(), "ERROR backend did not answer a PING within 30 s"));
}

TEST(a_connection_that_does_not_answer_takes_no_new_socket_until_it_does)
{
    sockets(1, "");
    push_bytes(0, 1);
    pass(4 * SECOND);
    carries(ASK);
    ask(1);
    state_is(1, DIAL);
    hang_up(1);
    feed(ANSWER);
    carried();
    add_socket(1);
}
