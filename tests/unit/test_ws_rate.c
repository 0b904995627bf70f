/* WebSocket rules: the rate of a client's messages. */
#include "tunnel.h"

enum { GRACE = 5 * SECOND, MINUTE = 60 * SECOND, MOST = 1000000000, EMPTY_FRAME = 6 };

#define A "(TEXT 'a')"
#define B "(TEXT 'b')"
#define C "(TEXT 'c')"
#define ONE_A_MINUTE .rate = 1, .rate_period = MINUTE

#define open_tunnel(...) (server(), tunnel_under(1, __VA_ARGS__))
#define was_slowed() logged(WARN, "is slowed down on stream 1")
#define was_closed() logged(WARN, "is closed on stream 1")

/* Sends empty messages, which are all of one size. */
static void
send_messages(size_t count)
{
    enum { IN_ONE_READ = 100 };
    static sheet frames;

    for (size_t part; count; count -= part) {
        part = count < IN_ONE_READ ? count : IN_ONE_READ;
        sheet_clear(&frames);
        for (size_t i = 0; i < part; i++) {
            sheet_print(&frames, " (TEXT)");
        }
        feed("DATA:1%s", (const char *)frames.data);
    }
}

static size_t
take_messages(void)
{
    return occurrences(read_all(1), "(TEXT");
}

/* The messages that a host gets in this time, if it reads only when an event tells it to. */
static size_t
messages_within(uint64_t time)
{
    uint64_t end = script.now + time;
    size_t count = 0;

    for (;;) {
        count += strstr(pull_events(), "READABLE:1") ? take_messages() : 0;
        if (script.now == end) {
            return count;
        }
        uint64_t deadline = h2ws_conn_deadline(script.conn);
        elapse((deadline < end ? deadline : end) - script.now);
    }
}

/* ---- Back-pressure ---- */

TEST(a_message_past_the_burst_waits_for_its_token)
{
    open_tunnel(.rate = 4, .burst = 2);
    feed("DATA:1 " A B C);
    events("READABLE:1");
    reads(1, A " " B " AGAIN");
    equal(info(1, WAITING), 1);
    logged(WARN, "client sent more WebSocket messages than 4 in 1000 ms with a burst of 2, and is "
                 "slowed down on stream 1");
    elapse(249);
    events(NOTHING);
    reads(1, "AGAIN");
    elapse(1);
    events("READABLE:1");
    reads(1, C " AGAIN");
    equal(info(1, WAITING), 0);
    sends(NOTHING);
}

TEST_ONCE(a_flood_passes_at_exactly_the_rate)
{
    static const struct {
        uint32_t rate, period, burst, first, time;
    } rows[] = {{1, 0, 0, 1, MINUTE},
                {3, 0, 1, 1, MINUTE},
                {7, 0, 100, 100, MINUTE},
                {100, 0, 0, 100, MINUTE},
                {5000, 0, 1, 1, SECOND},
                {1, MINUTE, 0, 1, 10 * MINUTE},
                {30, MINUTE, 0, 1, MINUTE},
                {61, MINUTE, 0, 2, MINUTE},
                {7, 24 * 60 * MINUTE, 0, 1, 24 * 60 * MINUTE}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        uint64_t period = rows[i].period ? rows[i].period : SECOND;
        size_t due = (size_t)((uint64_t)rows[i].rate * rows[i].time / period);

        open_tunnel(.rate = rows[i].rate, .rate_period = rows[i].period, .burst = rows[i].burst);
        send_messages(rows[i].first + due + 10);
        equal(messages_within(0), rows[i].first);
        equal(messages_within(rows[i].time) + take_messages(), due);
        equal(refusals("message_rate"), 1);
        was_slowed();
    }
}

TEST_ONCE(the_highest_rates_do_not_overflow)
{
    static const h2ws_rules rows[] = {{.rate = MOST},
                                      {.rate = MOST, .rate_period = MINUTE, .burst = MOST},
                                      {.rate = UINT32_MAX, .rate_period = 1},
                                      {.rate = 1, .rate_period = UINT32_MAX, .burst = UINT32_MAX}};

    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        h2ws_rules rules = rows[i / 2];

        rules.rate_closes = i % 2;
        server();
        script_tunnel_under(1, rules);
        for (uint64_t pause = 1; pause < (uint64_t)1 << 50; pause <<= 7) {
            send_messages(1000);
            equal(take_messages(), 1000);
            script.now += pause;
        }
    }
}

TEST(a_quiet_client_saves_no_more_than_its_burst)
{
    open_tunnel(.rate = 10, .burst = 3);
    for (int round = 0; round < 3; round++) {
        elapse(60 * MINUTE);
        send_messages(4);
        equal(messages_within(0), 3);
        equal(messages_within(100), 1);
    }
    was_slowed();
}

TEST(a_backend_that_has_stalled_gets_no_pile_at_once)
{
    open_tunnel(.rate = 2, .burst = 1);
    send_messages(20);
    for (int i = 0; i < 20; i++) {
        equal(h2ws_stream_peek(stream(1), &(const uint8_t *){NULL}), EMPTY_FRAME);
        equal(info(1, WAITING), 0);
        elapse(SECOND);
    }
    /* The one that it was shown, the burst, and half a second's worth. */
    equal(take_messages(), 3);
    was_slowed();
}

TEST(a_message_counts_once_however_it_is_cut)
{
    open_tunnel(.rate = 1);
    feed("DATA:1 (TEXT MORE 'a') (CONTINUE MORE) <80 82 00000000> 'b'");
    equal(h2ws_stream_read(stream(1), &(char){0}, 1), 1);
    h2ws_stream_consume(stream(1), SIZE_MAX);
    feed("DATA:1 'c' (BINARY MORE #300) (CONTINUE)");
    reads(1, "'c' AGAIN");
    elapse(SECOND);
    reads(1, "(BINARY MORE #300) (CONTINUE) AGAIN");
    was_slowed();
}

TEST(odd_frames_are_counted_like_any_other)
{
    const char *rows[] = {ODD_FRAMES};

    EACH (frame, rows) {
        open_tunnel(.rate = 1, .burst = 2);
        feed("DATA:1 %s " A B, frame);
        equal(occurrences(read_all(1), B), 0);
        elapse(SECOND);
        reads(1, B " AGAIN");
        was_slowed();
    }
}

TEST(pings_and_unsolicited_pongs_count_and_a_close_does_not)
{
    open_tunnel(.rate = 1);
    feed("DATA:1 (PING) (PONG) (CLOSE 1000)");
    reads(1, "(PING) AGAIN");
    elapse(SECOND);
    reads(1, "(PONG) (CLOSE 1000) AGAIN");
    was_slowed();
}

TEST(one_pong_is_free_for_each_ping_from_the_backend_or_the_engine)
{
    open_tunnel(ONE_A_MINUTE, .ping = SECOND);
    write_body(1, "(PING 'x')");
    elapse(SECOND);
    sends("DATA:1 (PING 'x') (PING 'h2ws')");
    feed("DATA:1 " A "(PONG 'x') (PONG 'h2ws') (PONG 'more')");
    reads(1, A " (PONG 'x') (PONG 'h2ws') AGAIN");
    was_slowed();
}

TEST(the_backends_messages_have_no_rate)
{
    open_tunnel(ONE_A_MINUTE);
    feed("DATA:1 " A B);
    reads(1, A " AGAIN");
    write_body(1, A B C);
    sends("DATA:1 " A " " B " " C);
    was_slowed();
}

TEST(bytes_that_came_before_the_answer_are_held_to_the_rate)
{
    for (int closes = 0; closes < 2; closes++) {
        h2ws_rules rules = {.rate = 2, .rate_closes = closes};

        server();
        feed("HEADERS:1 " WEBSOCKET "; DATA:1 " A B C);
        events("HEAD:1");
        elapse(10 * SECOND);
        equal(h2ws_stream_answer(stream(1), 101, FIELDS(upgrade_fields(1)), 0, &rules), H2WS_OK);
        reads(1, A " " B " %sAGAIN", closes ? "(CLOSE 1008) " : "");
        logged(WARN, "more WebSocket messages");
    }
}

TEST(a_rate_is_not_escaped_by_breaking_the_framing)
{
    const char *rows[] = {NO_FRAMES};

    for (int closes = 0; closes < 2; closes++) {
        EACH (bytes, rows) {
            open_tunnel(.rate = 5, .rate_closes = closes);
            feed("DATA:1 " A " %s " B, bytes);
            reads(1, A " (CLOSE 1002) END");
            sends("DATA:1 END_STREAM (CLOSE 1002)");
        }
    }
}

TEST(nor_behind_a_close_or_in_a_pipe_that_the_backend_has_made)
{
    open_tunnel(.rate = 5);
    feed("DATA:1 (CLOSE 1000) " A);
    reads(1, "(CLOSE 1000) END");

    open_tunnel(.rate = 1);
    write_body(1, "'SSH-2.0'");
    logged(INFO, "plain pipe");
    feed("DATA:1 " A B "'SSH-2.0'");
    logged(INFO, "broke WebSocket framing");
    reads(1, A " AGAIN");
    elapse(SECOND);
    reads(1, B " END");
    was_slowed();
}

TEST_ONCE(a_slowed_client_is_buffered_for_one_window_and_holds_up_no_sibling)
{
    enum { COUNT_IN_WINDOW = WINDOW / EMPTY_FRAME };
    int64_t credit = WINDOW;

    open_tunnel(.rate = 1000);
    tunnel(3);
    for (int second = 0; second < 60; second++) {
        size_t count = (size_t)credit / EMPTY_FRAME;

        send_messages(count);
        credit -= (int64_t)count * EMPTY_FRAME;
        between(info(1, MESSAGES_IN), 0, 1000 * (second + 1) + COUNT_IN_WINDOW);
        equal(messages_within(SECOND), second ? 1000 : 2000);
        credit += sum_after(output(), "WINDOW_UPDATE:1 ");
        feed("DATA:3 " A);
        reads(3, A " AGAIN");
    }
    between(script.peak_memory, WINDOW, 4 * WINDOW);
    pull_events();
    serves(5);
    was_slowed();
}

/* ---- Waiting is never held against the client ---- */

static void
fill_window(void)
{
    feed("DATA:1 " A "(BINARY #%d)", WINDOW - 7 - 8);
    reads(1, A " AGAIN");
    was_slowed();
}

TEST(a_client_whose_window_is_full_need_not_answer_a_ping)
{
    open_tunnel(ONE_A_MINUTE, .ping = SECOND);
    elapse(1);
    fill_window();
    equal(messages_within(MINUTE - 1), 0);
    sends("DATA:1 (PING 'h2ws')");
    holds(!h2ws_stream_closed(stream(1)));
}

TEST(it_has_a_whole_interval_for_that_once_the_window_opens)
{
    open_tunnel(ONE_A_MINUTE, .ping = 7 * SECOND);
    fill_window();
    equal(messages_within(MINUTE), 0);
    holds(strstr(output(), "WINDOW_UPDATE:1"));
    elapse(7 * SECOND - 1);
    sends(NOTHING);
    elapse(1);
    sends("RST_STREAM:1 CANCEL");
    logged(INFO, "did not answer a WebSocket Ping");
}

TEST(a_pong_that_waits_behind_a_message_has_answered)
{
    open_tunnel(ONE_A_MINUTE, .ping = SECOND);
    feed("DATA:1 " A B);
    for (int i = 0; i < 5; i++) {
        equal(messages_within(SECOND), i == 0);
        sends("DATA:1 (PING 'h2ws')");
        feed("DATA:1 (PONG 'h2ws')");
    }
    was_slowed();
}

TEST(the_backends_time_to_answer_starts_when_the_close_has_reached_it)
{
    open_tunnel(.rate = 3, .rate_period = MINUTE);
    feed("DATA:1 " A B C "(CLOSE 1000)");
    equal(messages_within(40 * SECOND), 3);
    elapse(30 * SECOND - 1);
    sends(NOTHING);
    elapse(1);
    sends("DATA:1 END_STREAM");
    was_slowed();
}

TEST(end_stream_waits_behind_the_messages)
{
    open_tunnel(ONE_A_MINUTE);
    feed("DATA:1 END_STREAM " A B);
    equal(messages_within(MINUTE), 2);
    elapse(GRACE - 1);
    write_body(1, "(TEXT 'reply')");
    sends("DATA:1 (TEXT 'reply')");
    elapse(GRACE);
    reads(1, "END");
    was_slowed();
}

TEST(a_client_that_is_slowed_down_has_time_to_answer_the_backends_close)
{
    open_tunnel(ONE_A_MINUTE);
    fill_window();
    write_body(1, "(CLOSE 1000)");
    sends("DATA:1 (CLOSE 1000)");
    equal(messages_within(MINUTE - 1), 0);
    sends(NOTHING);
    equal(messages_within(1), 0);
    holds(strstr(output(), "WINDOW_UPDATE:1"));
    elapse(GRACE - 1);
    sends(NOTHING);
    feed("DATA:1 (CLOSE 1000)");
    reads(1, "(CLOSE 1000) END");
}

TEST(messages_that_wait_for_a_backend_that_has_left_keep_no_stream)
{
    const char *rows[] = {"(CLOSE 1000)", "(CLOSE 1000) 'raw'"};

    EACH (last, rows) {
        open_tunnel(ONE_A_MINUTE);
        feed("DATA:1 " A B);
        reads(1, A " AGAIN");
        was_slowed();
        write_body(1, last);
        release(1);
        sends("DATA:1 %s", last);
        elapse(GRACE);
        sends("DATA:1 END_STREAM");
    }
}

TEST(a_client_that_leaves_neither_loses_its_messages_nor_escapes_the_rate)
{
    open_tunnel(.rate = 1);
    feed("DATA:1 " A B C "; RST_STREAM:1 CANCEL");
    events("READABLE:1; CLOSED:1 peer_reset");
    h2ws_conn_free(script.conn);
    script.conn = NULL;
    reads(1, A " AGAIN");
    equal(info(1, WAITING), 1);
    script.now += SECOND;
    reads(1, B " AGAIN");
    script.now += SECOND;
    reads(1, C " (CLOSE 1001) END");
    equal(info(1, WAITING), 0);
    was_slowed();
}

TEST_ONCE(a_backlog_outlasts_its_client_by_a_minute_and_then_passes_at_once)
{
    open_tunnel(.rate = 1);
    send_messages(1000);
    equal(messages_within(100 * SECOND), 101);
    feed("RST_STREAM:1 CANCEL");
    equal(take_messages(), 0);
    script.now += MINUTE - 1;
    equal(take_messages(), 1);
    script.now += 1;
    equal(take_messages(), 898);
    equal(info(1, WAITING), 0);
    was_slowed();
}

TEST_ONCE(nor_does_a_backlog_outlast_a_drain_by_more)
{
    open_tunnel(.rate = 1, .drain = 1);
    send_messages(1000);
    h2ws_conn_shutdown(script.conn, true);
    equal(messages_within(MINUTE), 61);
    equal(messages_within(SECOND), 939);
    was_slowed();
}

TEST(a_drain_loses_no_message_that_waits)
{
    open_tunnel(.rate = 6, .rate_period = MINUTE, .drain = 1);
    feed("DATA:1 " A B);
    h2ws_conn_shutdown(script.conn, true);
    equal(messages_within(1), 1);
    sends(WARNING "; DATA:1 (CLOSE 1012)");
    equal(messages_within(GRACE + SECOND), 0);
    feed("DATA:1 " C "(CLOSE 1012)");
    sends("GOAWAY 1 NO_ERROR; DATA:1 END_STREAM");
    equal(messages_within(4 * SECOND), 1);
    elapse(10 * SECOND);
    reads(1, C " (CLOSE 1012) END");
    was_slowed();
}

TEST(a_drain_does_not_wait_for_messages_whose_backend_has_left)
{
    open_tunnel(ONE_A_MINUTE, .drain = 1);
    feed("DATA:1 " A B);
    h2ws_conn_shutdown(script.conn, true);
    equal(messages_within(1), 1);
    release(1);
    sends(WARNING "; DATA:1 (CLOSE 1012)");
    elapse(GRACE);
    sends("GOAWAY 1 NO_ERROR; DATA:1 END_STREAM");
    was_slowed();
}

/* ---- With `close` ---- */

TEST(a_message_past_the_burst_is_replaced_by_a_close_to_both_sides)
{
    const char *rows[] = {C, "(BINARY MORE)", "(PING)", "(PONG)"};

    EACH (third, rows) {
        open_tunnel(.rate = 2, .rate_closes = true);
        feed("DATA:1 " A "(TEXT MORE) (CONTINUE 'b') %s (PING) (PING)", third);
        reads(1, A " (TEXT MORE) (CONTINUE 'b') (CLOSE 1008) AGAIN");
        equal(info(1, WAITING), 0);
        sends("DATA:1 (CLOSE 1008)");
        feed("DATA:1 (CLOSE 1008)");
        sends("DATA:1 END_STREAM");
        reads(1, "END");
        equal(refusals("message_rate"), 1);
        was_closed();
    }
}

TEST(a_client_that_keeps_to_the_rate_is_not_closed)
{
    open_tunnel(.rate = 4, .burst = 1, .rate_closes = true);
    for (int i = 0; i < 5; i++) {
        elapse(250);
        write_body(1, "(PING)");
        feed("DATA:1 " A "(PONG)");
        reads(1, A " (PONG) AGAIN");
    }
    elapse(249);
    feed("DATA:1 " B);
    reads(1, "(CLOSE 1008) AGAIN");
    was_closed();
}

TEST(messages_that_piled_up_behind_a_slow_backend_do_not_close_the_client)
{
    open_tunnel(.rate = 1, .rate_closes = true);
    feed("DATA:1 (BINARY #%d)", WINDOW - 8);
    elapse(3 * SECOND);
    read_all(1);
    output();
    feed("DATA:1 " A B C A);
    reads(1, A " " B " " C " (CLOSE 1008) AGAIN");
    was_closed();
}

TEST(each_socket_has_a_bucket_and_a_warning_of_its_own)
{
    server();
    for (uint32_t id = 1; id < 6; id += 2) {
        tunnel_under(id, .rate = 1, .rate_closes = true);
        feed("DATA:%u " A B, id);
        events("READABLE:%u", id);
        sends("DATA:%u (CLOSE 1008)", id);
        reads(id, A " (CLOSE 1008) AGAIN");
        logged(WARN, text("is closed on stream %u", id));
    }
    equal(refusals("message_rate"), 3);
}
