/* WebSocket rules: a drain tells the client first, and the backend when the client is done. */
#include "tunnel.h"

enum { GRACE = 5 * SECOND, LAST_WORDS = SECOND, LONGEST = 30 * SECOND };

static void
shut_down(bool drain)
{
    h2ws_conn_shutdown(script.conn, drain);
    output();
    feed(WARNING_SEEN);
    output();
}

static void
open_tunnel(unsigned code)
{
    server();
    tunnel_under(1, .drain = 1, .drain_code = code);
}

/* The drain reaches the socket. */
static void
drain(void)
{
    shut_down(true);
    elapse(1);
}

static void
open_and_drain(void)
{
    open_tunnel(0);
    drain();
    sends("DATA:1 (CLOSE 1012)");
}

TEST(a_reload_keeps_websockets_open_without_a_drain_time)
{
    server();
    tunnel(1);
    h2ws_conn_shutdown(script.conn, true);
    elapse(3600 * SECOND);
    sends(WARNING "; GOAWAY 1 NO_ERROR");
    feed("DATA:1 (TEXT 'up')");
    reads(1, "(TEXT 'up') AGAIN");
    holds(!h2ws_conn_finished(script.conn));
}

TEST(only_a_shutdown_that_asks_for_it_drains_and_only_once)
{
    server_with(H2WS_OPT_DRAIN, SECOND);
    tunnel(1);
    shut_down(false);
    elapse(60 * SECOND);
    sends(NOTHING);

    shut_down(true);
    elapse(SECOND);
    sends("DATA:1 (CLOSE 1012)");
    shut_down(true);
    elapse(SECOND);
    sends(NOTHING);
}

TEST(a_drained_clients_messages_and_close_reach_the_backend)
{
    open_and_drain();
    reads(1, "AGAIN");
    write_body(1, "(TEXT 'moot')");
    feed("DATA:1 (TEXT 'crossed') (PING)");
    reads(1, "(TEXT 'crossed') (PING) AGAIN");
    sends(NOTHING);
    feed("DATA:1 END_STREAM (TEXT 'last') (CLOSE 4000 'bye') (TEXT 'behind')");
    reads(1, "(TEXT 'last') (CLOSE 4000 'bye') END");
    sends("DATA:1 END_STREAM");
    holds(h2ws_conn_finished(script.conn));
    equal(info(1, CLOSE_CODE), 1012);
    equal(info(1, MESSAGES_IN), 2);
    logged_nothing();
}

TEST(the_backend_of_a_client_that_does_not_answer_gets_going_away)
{
    open_and_drain();
    elapse(GRACE - 1);
    events(NOTHING);
    elapse(1);
    events("READABLE:1");
    sends("DATA:1 END_STREAM");
    feed("DATA:1 (TEXT 'late') (CLOSE 1012)");
    reads(1, "(CLOSE 1001) END");
    elapse(GRACE);
    sends("RST_STREAM:1 NO_ERROR");
}

TEST(so_does_the_backend_of_a_drained_client_that_leaves)
{
    const char *rows[] = {"DATA:1 END_STREAM", "RST_STREAM:1 CANCEL", "PING #8"};

    EACH (leaving, rows) {
        open_and_drain();
        feed("DATA:1 (TEXT 'last'); %s", leaving);
        h2ws_conn_lost(script.conn);
        reads(1, "(TEXT 'last') (CLOSE 1001) END");
    }
}

TEST(the_wait_for_a_drained_client_starts_when_its_close_has_left)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    tunnel_under(1, .drain = 1);
    drain();
    elapse(4 * GRACE);
    feed("WINDOW_UPDATE:1 100");
    sends("DATA:1 (CLOSE 1012)");
    elapse(GRACE - 1);
    feed("DATA:1 (TEXT 'last') (CLOSE 1012)");
    reads(1, "(TEXT 'last') (CLOSE 1012) END");
}

TEST(the_drain_code_is_an_option_of_a_connection_and_of_a_stream)
{
    server_with(H2WS_OPT_DRAIN, 1);
    set(H2WS_OPT_DRAIN_CODE, 1001);
    tunnel(1);
    tunnel(3);
    tunnel(5);
    tunnel_under(7, .drain = 1, .drain_code = 3000);
    equal(h2ws_stream_set(stream(3), H2WS_OPT_DRAIN_CODE, 4999), H2WS_OK);
    equal(h2ws_stream_set(stream(5), H2WS_OPT_DRAIN_CODE, H2WS_ABRUPT), H2WS_OK);
    drain();
    sends("DATA:5 END_STREAM; DATA:1 (CLOSE 1001); DATA:3 (CLOSE 4999); DATA:7 (CLOSE 3000)");
}

TEST(a_drain_code_that_may_not_be_sent_is_invalid)
{
    static const unsigned codes[] = {0, 999, 1004, 1005, 1015, 2999, 5000, 65536 + 1000};

    open_tunnel(0);
    for (size_t i = 0; i < COUNT(codes); i++) {
        equal(h2ws_conn_set(script.conn, H2WS_OPT_DRAIN_CODE, codes[i]), H2WS_INVALID);
        equal(h2ws_stream_set(stream(1), H2WS_OPT_DRAIN_CODE, codes[i]), H2WS_INVALID);
    }
    drain();
    sends("DATA:1 (CLOSE 1012)");
}

TEST(an_abrupt_drain_sends_no_close_and_listens_for_a_second)
{
    open_tunnel(H2WS_ABRUPT);
    drain();
    sends("DATA:1 END_STREAM");
    elapse(LAST_WORDS - 1);
    feed("DATA:1 (TEXT 'crossed')");
    reads(1, "(TEXT 'crossed') AGAIN");
    pull_events();
    elapse(1);
    events("READABLE:1");
    reads(1, "(CLOSE 1001) END");
    elapse(GRACE);
    sends("RST_STREAM:1 NO_ERROR");
}

TEST(an_abrupt_drain_is_over_when_the_client_ends_its_side)
{
    open_tunnel(H2WS_ABRUPT);
    drain();
    sends("DATA:1 END_STREAM");
    feed("DATA:1 END_STREAM (TEXT 'crossed')");
    reads(1, "(TEXT 'crossed') (CLOSE 1001) END");
    holds(h2ws_conn_finished(script.conn));
}

TEST(a_drain_waits_for_the_end_of_the_backends_frame)
{
    static const struct {
        unsigned code;
        const char *last;
    } rows[] = {{0, "DATA:1 'wn' <880203f4>"}, {H2WS_ABRUPT, "DATA:1 END_STREAM 'wn'"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        open_tunnel(rows[i].code);
        write_body(1, "<8104> 'do'");
        drain();
        sends(NOTHING);
        write_body(1, "'wn' (TEXT 'moot')");
        sends("%s", rows[i].last);
    }
}

TEST(a_client_that_cannot_be_told_gets_the_end_and_is_listened_to_behind_it)
{
    open_tunnel(0);
    write_body(1, "<8104> 'do'");
    drain();
    elapse(GRACE);
    sends("DATA:1 END_STREAM");
    feed("DATA:1 (TEXT 'crossed')");
    elapse(LAST_WORDS);
    reads(1, "(TEXT 'crossed') (CLOSE 1001) END");
}

TEST(a_drain_gives_way_to_a_close_that_has_begun_to_pass)
{
    open_tunnel(0);
    write_body(1, "<8802>");
    drain();
    write_body(1, "<0fa0>");
    feed("DATA:1 (CLOSE 4000)");
    sends("DATA:1 END_STREAM <0fa0>");
}

TEST(a_drain_leaves_a_socket_that_its_backend_has_closed_alone)
{
    open_tunnel(H2WS_ABRUPT);
    write_body(1, "(CLOSE 4000)");
    drain();
    sends(NOTHING);
    feed("DATA:1 (CLOSE 4000)");
    sends("DATA:1 END_STREAM");
    equal(info(1, CLOSE_CODE), 4000);
}

TEST(a_drain_answers_a_close_that_the_backend_has_not)
{
    open_tunnel(0);
    feed("DATA:1 (CLOSE 1000)");
    drain();
    sends("DATA:1 END_STREAM (CLOSE 1012)");
    reads(1, "(CLOSE 1000) END");
}

TEST(a_drained_client_may_finish_a_slow_message)
{
    open_and_drain();
    feed("DATA:1 <01 82 00000000> 'a'");
    elapse(GRACE);
    feed("DATA:1 'b'");
    elapse(GRACE);
    feed("DATA:1 (CONTINUE 'c')");
    sends(NOTHING);
    elapse(GRACE);
    sends("DATA:1 END_STREAM");
    reads(1, "(TEXT MORE 'ab') (CONTINUE 'c') (CLOSE 1001) END");
}

TEST(a_drained_client_that_stops_inside_a_frame_is_not_waited_for)
{
    open_and_drain();
    feed("DATA:1 <81 82 00000000> 'a'");
    elapse(2 * GRACE);
    sends("DATA:1 END_STREAM");
    reads(1, "<818200000000> 'a' CLOSED");
}

TEST(an_endless_message_is_listened_to_for_thirty_seconds)
{
    open_and_drain();
    feed("DATA:1 (TEXT MORE)");
    for (int left = LONGEST; left; left -= SECOND) {
        sends(NOTHING);
        feed("DATA:1 (CONTINUE MORE 'x')");
        holds(strstr(read_all(1), "(CONTINUE MORE 'x') AGAIN"));
        elapse(SECOND);
    }
    sends("DATA:1 END_STREAM");
    reads(1, "(CLOSE 1001) END");
}

TEST(a_client_that_talks_on_and_ignores_the_close_gets_five_seconds)
{
    open_and_drain();
    for (int left = GRACE; left; left -= SECOND) {
        feed("DATA:1 (TEXT 'x')");
        reads(1, "(TEXT 'x') AGAIN");
        elapse(SECOND);
    }
    sends("DATA:1 END_STREAM");
    reads(1, "(CLOSE 1001) END");
}

TEST(a_drained_client_has_time_to_use_a_window_that_has_only_just_opened)
{
    open_and_drain();
    feed("DATA:1 (BINARY #%d)", WINDOW - 8);
    elapse(2 * GRACE - 1);
    reads(1, "(BINARY #%d) AGAIN", WINDOW - 8);
    holds(strstr(output(), "WINDOW_UPDATE:1"));
    elapse(GRACE - 1);
    feed("DATA:1 (TEXT 'held back') (CLOSE 1012)");
    reads(1, "(TEXT 'held back') (CLOSE 1012) END");
}

TEST(a_backend_that_never_reads_holds_a_drain_for_thirty_seconds)
{
    open_and_drain();
    feed("DATA:1 (BINARY #%d)", WINDOW - 8);
    elapse(LONGEST - 1);
    sends(NOTHING);
    elapse(1);
    sends("DATA:1 END_STREAM");
    reads(1, "(BINARY #%d) (CLOSE 1001) END", WINDOW - 8);
}

TEST(a_backend_that_has_left_holds_no_drain)
{
    open_tunnel(H2WS_ABRUPT);
    drain();
    sends("DATA:1 END_STREAM");
    feed("DATA:1 (BINARY #%d)", WINDOW - 8);
    end_body(1);
    elapse(LAST_WORDS + GRACE);
    sends("RST_STREAM:1 NO_ERROR");
}

TEST(a_drain_listens_to_a_client_that_cannot_be_written_to)
{
    open_tunnel(0);
    shut_down(true);
    h2ws_conn_write_closed(script.conn);
    elapse(GRACE);
    feed("DATA:1 (TEXT 'last')");
    reads(1, "(TEXT 'last') AGAIN");
    elapse(1);
    reads(1, "(CLOSE 1001) END");
    sends(NOTHING);
}

TEST(a_limit_still_holds_while_a_drain_listens)
{
    server();
    tunnel_under(1, .drain = 1, .max_message = 4);
    drain();
    sends("DATA:1 (CLOSE 1012)");
    feed("DATA:1 (TEXT 'fits') (TEXT 'too long') (TEXT 'x') (CLOSE 1012)");
    reads(1, "(TEXT 'fits') (CLOSE 1009) END");
    sends("DATA:1 END_STREAM");
    logged(WARN, "over 4 bytes");
}

TEST(a_websocket_that_opens_during_a_drain_is_drained_too)
{
    server_with(H2WS_OPT_DRAIN, SECOND);
    feed("HEADERS:1 " WEBSOCKET);
    events("HEAD:1");
    shut_down(true);
    elapse(10 * SECOND);
    respond(1, 101, upgrade_fields(1), 0);
    elapse(SECOND);
    sends("HEADERS:1 " OK "; DATA:1 (CLOSE 1012)");
}

TEST_ONCE(a_drain_is_spread_over_its_time)
{
    size_t total = 0;

    server_with(H2WS_OPT_DRAIN, 4 * SECOND);
    for (uint32_t id = 1; id < 400; id += 2) {
        tunnel(id);
    }
    shut_down(true);
    for (int second = 0; second < 4; second++) {
        elapse(SECOND);
        size_t closes = occurrences(output(), "(CLOSE 1012)");
        between(closes, 25, 75);
        total += closes;
    }
    equal(total, 200);
}
