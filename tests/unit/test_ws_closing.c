/* WebSocket rules: every order in which a tunnel can end. */
#include "tunnel.h"

enum { GRACE = 5 * SECOND, BACKENDS_GRACE = 30 * SECOND };

static void
open_tunnel(void)
{
    server();
    tunnel(1);
}

TEST(after_a_page_reload_cleanup_writes_nothing_on_the_dead_stream)
{
    open_tunnel();
    write_body(1, "(TEXT 'unsent')");
    feed("RST_STREAM:1 CANCEL");
    holds(h2ws_stream_closed(stream(1)));
    equal(h2ws_stream_write(stream(1), BYTES("(CLOSE 1000)")), H2WS_CLOSED);
    equal(h2ws_stream_end(stream(1), NULL, 0), H2WS_CLOSED);
    release(1);
    elapse(GRACE);
    sends(NOTHING);
    logged_nothing();
}

TEST(a_backend_that_fails_behind_a_reset_raises_no_event)
{
    open_tunnel();
    feed("RST_STREAM:1 CANCEL");
    events("READABLE:1; CLOSED:1 peer_reset");
    h2ws_stream_fail(stream(1), H2WS_INTERNAL_ERROR);
    events(NOTHING);
}

TEST(a_reset_reaches_the_backend_as_its_messages_then_going_away)
{
    open_tunnel();
    feed("DATA:1 (TEXT 'last') (BINARY MORE 'wor'); DATA:1 (CONTINUE 'ds'); RST_STREAM:1 CANCEL");
    events("READABLE:1; CLOSED:1 peer_reset");
    reads(1, "(TEXT 'last') (BINARY MORE 'wor') (CONTINUE 'ds') (CLOSE 1001) END");
    reads(1, "END");
}

TEST(a_reset_of_a_silent_tunnel_makes_its_close_readable)
{
    open_tunnel();
    feed("RST_STREAM:1 CANCEL");
    events("READABLE:1; CLOSED:1 peer_reset");
    reads(1, "(CLOSE 1001) END");
}

TEST(a_reset_after_the_clients_close_adds_no_second_one)
{
    open_tunnel();
    feed("DATA:1 (CLOSE 4000 'bye'); RST_STREAM:1 CANCEL");
    reads(1, "(CLOSE 4000 'bye') END");
}

TEST(a_reset_inside_a_frame_adds_no_close)
{
    open_tunnel();
    feed("DATA:1 (TEXT 'whole') <81 85 00000000> 'he'; RST_STREAM:1 CANCEL");
    reads(1, "(TEXT 'whole') <818500000000> 'he' CLOSED");
}

TEST(a_reset_between_fragments_may_add_its_close)
{
    open_tunnel();
    feed("DATA:1 (TEXT MORE 'half'); RST_STREAM:1 CANCEL");
    reads(1, "(TEXT MORE 'half') (CLOSE 1001) END");
}

TEST(a_lost_connection_delivers_its_messages_and_no_close)
{
    open_tunnel();
    feed("DATA:1 (TEXT 'last words')");
    h2ws_conn_lost(script.conn);
    events("READABLE:1; CLOSED:1 connection_lost");
    reads(1, "(TEXT 'last words') CLOSED");
}

TEST(the_clients_close_then_the_backends_ends_the_stream_on_that_frame)
{
    open_tunnel();
    feed("DATA:1 (CLOSE 1000)");
    reads(1, "(CLOSE 1000) AGAIN");
    write_body(1, "(TEXT 'reply') (CLOSE 1000)");
    sends("DATA:1 END_STREAM (TEXT 'reply') (CLOSE 1000)");
    reads(1, "END");
    feed("DATA:1 END_STREAM");
    equal(info(1, CAUSE), H2WS_CAUSE_COMPLETE);
    elapse(GRACE);
    sends(NOTHING);
}

TEST(after_the_backends_close_end_stream_waits_for_the_clients)
{
    open_tunnel();
    write_body(1, "(CLOSE 4001 'bye')");
    sends("DATA:1 (CLOSE 4001 'bye')");
    elapse(GRACE - 1);
    feed("DATA:1 (TEXT 'crossed')");
    sends(NOTHING);
    feed("DATA:1 (CLOSE 4001)");
    sends("DATA:1 END_STREAM");
    reads(1, "(TEXT 'crossed') (CLOSE 4001) END");
}

TEST(end_stream_waits_for_the_clients_close_when_the_backend_has_left)
{
    open_tunnel();
    write_body(1, "(CLOSE 1000)");
    end_body(1);
    release(1);
    sends("DATA:1 (CLOSE 1000)");
    feed("DATA:1 END_STREAM (CLOSE 1000)");
    sends("DATA:1 END_STREAM");
    elapse(GRACE);
    sends(NOTHING);
}

TEST(a_close_that_is_not_answered_ends_the_stream_after_five_seconds)
{
    open_tunnel();
    write_body(1, "(CLOSE 1000)");
    sends("DATA:1 (CLOSE 1000)");
    elapse(GRACE - 1);
    sends(NOTHING);
    elapse(1);
    sends("DATA:1 END_STREAM");
    elapse(GRACE);
    sends("RST_STREAM:1 NO_ERROR");
    holds(h2ws_stream_closed(stream(1)));
}

TEST(two_closes_that_cross_end_the_stream)
{
    open_tunnel();
    write_body(1, "(CLOSE 1001)");
    feed("DATA:1 END_STREAM (CLOSE 1000)");
    sends("DATA:1 END_STREAM (CLOSE 1001)");
    reads(1, "(CLOSE 1000) END");
    equal(info(1, CAUSE), H2WS_CAUSE_COMPLETE);
    equal(info(1, CLOSE_CODE), 1001);
}

static void
close_as_firefox_does(uint32_t id)
{
    feed("DATA:%u (CLOSE 1000)", id);
    write_body(id, "(CLOSE 1000)");
    release(id);
    sends("DATA:%u END_STREAM (CLOSE 1000)", id);
}

TEST(a_client_that_never_ends_its_side_is_reset_after_five_seconds)
{
    open_tunnel();
    close_as_firefox_does(1);
    elapse(GRACE - 1);
    sends(NOTHING);
    elapse(1);
    sends("RST_STREAM:1 NO_ERROR");
    logged_nothing();
}

TEST_ONCE(closed_websockets_count_against_neither_concurrency_nor_the_reset_budget)
{
    server_with(H2WS_OPT_MAX_STREAMS, 16);
    for (uint32_t id = 1; id < 10000; id += 2) {
        tunnel(id);
        close_as_firefox_does(id);
        if (id % 100 == 99) {
            elapse(GRACE);
            holds(strstr(output(), text("RST_STREAM:%u NO_ERROR", id)));
        }
    }
    serves(10001);
}

TEST(nothing_follows_a_closing_handshake)
{
    open_tunnel();
    tunnel(3);
    feed("DATA:1 (CLOSE 1000)");
    write_body(1, "(CLOSE 1000) (TEXT 'after') (CLOSE 1001)");
    sends("DATA:1 END_STREAM (CLOSE 1000)");
    write_body(3, "(CLOSE 1000)");
    feed("DATA:3 (CLOSE 1000) (TEXT 'after')");
    reads(3, "(CLOSE 1000) END");
    sends("DATA:3 END_STREAM (CLOSE 1000)");
    logged_nothing();
}

TEST(after_both_closes_a_socket_is_complete_whatever_its_transport_does)
{
    const char *rows[] = {"RST_STREAM:1 CANCEL", "GOAWAY 0 INTERNAL_ERROR", "PING #8"};

    EACH (after, rows) {
        open_tunnel();
        write_body(1, "(CLOSE 1000)");
        sends("DATA:1 (CLOSE 1000)");
        feed("DATA:1 (CLOSE 1000); %s", after);
        h2ws_conn_lost(script.conn);
        equal(info(1, CAUSE), H2WS_CAUSE_COMPLETE);
        equal(metric("h2ws_streams_closed_total{cause=\"complete\"}"), 1);
        reads(1, "(CLOSE 1000) END");
    }
}

TEST(a_close_that_never_left_does_not_make_a_socket_complete)
{
    open_tunnel();
    feed("DATA:1 (CLOSE 1000)");
    write_body(1, "(CLOSE 1000)");
    feed("RST_STREAM:1 CANCEL");
    equal(info(1, CAUSE), H2WS_CAUSE_PEER_RESET);
}

TEST(after_the_clients_end_stream_the_backends_output_still_arrives)
{
    open_tunnel();
    feed("DATA:1 END_STREAM (TEXT 'one') (CLOSE 1000)");
    reads(1, "(TEXT 'one') (CLOSE 1000) AGAIN");
    write_body(1, "(TEXT 'one')");
    sends("DATA:1 (TEXT 'one')");
    write_body(1, "(CLOSE 1000)");
    sends("DATA:1 END_STREAM (CLOSE 1000)");
    reads(1, "END");
}

TEST(five_silent_seconds_after_the_clients_end_stream_close_both_sides)
{
    open_tunnel();
    feed("DATA:1 END_STREAM");
    for (int i = 0; i < 3; i++) {
        elapse(GRACE - 1);
        reads(1, "AGAIN");
        write_body(1, "(TEXT 'more')");
        sends("DATA:1 (TEXT 'more')");
    }
    pull_events();
    elapse(GRACE);
    sends("DATA:1 END_STREAM");
    events("READABLE:1; CLOSED:1 complete");
    reads(1, "END");
}

TEST(a_backend_that_never_answers_the_clients_close_does_not_hold_the_stream)
{
    open_tunnel();
    feed("DATA:1 (CLOSE 1000)");
    reads(1, "(CLOSE 1000) AGAIN");
    elapse(BACKENDS_GRACE - 1);
    sends(NOTHING);
    elapse(1);
    sends("DATA:1 END_STREAM");
    reads(1, "END");
}

TEST(a_backend_has_thirty_seconds_to_answer_a_close)
{
    const char *rows[] = {"DATA:1", "DATA:1 END_STREAM"};

    EACH (data, rows) {
        open_tunnel();
        feed("%s (CLOSE 1000)", data);
        elapse(BACKENDS_GRACE - 1);
        write_body(1, "(CLOSE 1000)");
        sends("DATA:1 END_STREAM (CLOSE 1000)");
    }
}

TEST(a_backends_crash_delivers_its_messages_and_no_close)
{
    open_tunnel();
    tunnel(3);
    write_body(1, "(TEXT 'last')");
    end_body(1);
    sends("DATA:1 END_STREAM (TEXT 'last')");
    write_body(3, "(TEXT 'last')");
    release(3);
    sends("DATA:3 END_STREAM (TEXT 'last')");
    elapse(GRACE);
    sends("RST_STREAM:1 NO_ERROR; RST_STREAM:3 NO_ERROR");
}

TEST(a_backends_crash_inside_a_frame_adds_nothing_to_it)
{
    open_tunnel();
    write_body(1, "(TEXT 'whole') <8105> 'he'");
    release(1);
    sends("DATA:1 END_STREAM (TEXT 'whole') <8105> 'he'");
}

TEST(a_slow_client_gets_all_that_came_before_the_backends_close)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    tunnel(1);
    write_body(1, "(TEXT 'last') (CLOSE 1000)");
    release(1);
    elapse(4 * GRACE);
    feed("WINDOW_UPDATE:1 100");
    sends("DATA:1 (TEXT 'last') (CLOSE 1000)");
    elapse(GRACE - 1);
    sends(NOTHING);
    feed("DATA:1 (CLOSE 1000)");
    sends("DATA:1 END_STREAM");
}

TEST(a_released_tunnel_whose_client_never_reads_is_not_kept_for_good)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    tunnel(1);
    write_body(1, "(TEXT 'last')");
    release(1);
    sends(NOTHING);
    elapse(60 * SECOND);
    sends("RST_STREAM:1 CANCEL");
}
