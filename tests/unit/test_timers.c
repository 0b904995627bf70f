/* Deadlines: a slow preface, head or body, a window held shut, and an idle connection. */
#include "tunnel.h"

enum { MINUTE = 60 * SECOND, IDLE = 75 * SECOND };

static void
quiet_for(uint64_t milliseconds)
{
    elapse(milliseconds);
    sends(NOTHING);
}

TEST(a_preface_that_trickles_is_timed_from_its_start)
{
    start(H2WS_SERVER);
    output();
    quiet_for(MINUTE - 2);
    feed(PREFACE);
    quiet_for(1);
    elapse(1);
    ends_with(0, "ENHANCE_YOUR_CALM");
    logged(INFO, "preface");
}

TEST(a_header_block_that_trickles_is_timed_from_its_start)
{
    const char *rows[] = {"HEADERS:3 MORE " GET "; <000009 09 04 00000003>",
                          "<000009 01 05 00000003>"};

    EACH (beginning, rows) {
        server();
        get(1);
        feed("%s", beginning);
        quiet_for(MINUTE - 1);
        feed("<82>");
        elapse(1);
        ends_with(1, "ENHANCE_YOUR_CALM");
        logged(INFO, "header");
    }
}

TEST(an_idle_connection_is_closed_and_pings_do_not_keep_it)
{
    server();
    quiet_for(IDLE - 1);
    serves(1);
    quiet_for(IDLE - 1);
    feed("PING #8");
    sends("PING ACK #8");
    elapse(1);
    ends_with(1, "NO_ERROR");
}

TEST(an_idle_timeout_that_is_set_on_a_busy_connection_runs_from_its_last_stream)
{
    server();
    get(1);
    quiet_for(60 * MINUTE);
    set(H2WS_OPT_IDLE_TIMEOUT, SECOND);
    equal(h2ws_conn_deadline(script.conn), H2WS_NEVER);
    release(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    elapse(SECOND);
    ends_with(1, "NO_ERROR");
}

TEST(a_slow_handler_keeps_its_connection)
{
    server();
    get(1);
    post(3);
    quiet_for(60 * MINUTE);
    events(NOTHING);
}

TEST(a_client_waits_for_good_by_default)
{
    client();
    quiet_for(60 * MINUTE);
    request(1, GET, H2WS_NO_BODY);
    output();
    feed("HEADERS:1 " OK);
    reads(1, "AGAIN");
    quiet_for(60 * MINUTE);
    equal(h2ws_conn_deadline(script.conn), H2WS_NEVER);
}

TEST(a_timeout_of_zero_is_off_and_an_early_expiry_does_nothing)
{
    start(H2WS_SERVER);
    h2ws_conn_expire(script.conn);
    set(H2WS_OPT_HEADER_TIMEOUT, 0);
    set(H2WS_OPT_IDLE_TIMEOUT, 0);
    elapse(60 * MINUTE);
    greet("");
    quiet_for(60 * MINUTE);
    serves(1);
}

TEST(a_body_that_stops_while_the_host_waits_costs_its_stream)
{
    server();
    post(1);
    reads(1, "AGAIN");
    quiet_for(MINUTE - 1);
    feed("DATA:1 'slow'");
    quiet_for(2 * MINUTE);
    reads(1, "'slow' AGAIN");
    events("READABLE:1");
    quiet_for(MINUTE - 1);

    /* Neither an empty DATA frame nor a read that finds nothing restarts the timer. */
    feed("DATA:1");
    reads(1, "AGAIN");
    elapse(1);
    sends("RST_STREAM:1 CANCEL");
    events("CLOSED:1 timeout");
    logged(INFO, "stream 1");
    serves(3);
}

TEST(each_stream_may_have_its_own_timeout)
{
    server();
    for (uint32_t id = 1; id <= 5; id += 2) {
        post(id);
        equal(h2ws_stream_set(stream(id), H2WS_OPT_BODY_TIMEOUT, (5 - id) * SECOND), H2WS_OK);
        reads(id, "AGAIN");
    }
    elapse(2 * SECOND);
    sends("RST_STREAM:3 CANCEL");
    elapse(2 * SECOND);
    sends("RST_STREAM:1 CANCEL");
    quiet_for(60 * MINUTE);
}

TEST(a_streams_window_held_shut_costs_that_stream)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    get(1);
    respond(1, 200, "", 0);
    offer(1, 100000);
    sends("HEADERS:1 " OK);
    quiet_for(MINUTE - 1);
    feed("WINDOW_UPDATE:1 16384");
    sends("DATA:1 #16384");
    quiet_for(MINUTE - 1);
    elapse(1);
    sends("RST_STREAM:1 CANCEL");
    events("CLOSED:1 timeout");
    logged(INFO, "stream 1");
}

TEST(the_connections_window_held_shut_frees_its_streams)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=1000000");
    for (uint32_t id = 1; id <= 3; id += 2) {
        get(id);
        respond(id, 200, "", 0);
        offer(id, 1000000);
    }
    output();
    quiet_for(MINUTE - 1);
    elapse(1);
    holds(h2ws_stream_closed(stream(1)) && h2ws_stream_closed(stream(3)));
}

TEST(a_stream_that_only_waits_its_turn_does_not_time_out)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=1000000");
    for (uint32_t id = 1; id <= 3; id += 2) {
        feed("HEADERS:%u END_STREAM " GET "[priority: u=%u]", id, id);
        events("HEAD:%u", id);
        respond(id, 200, "", 0);
        offer(id, 1000000);
    }
    output();
    for (int i = 0; i < 10; i++) {
        quiet_for(MINUTE / 2);
        feed("WINDOW_UPDATE 16384");
        sends("DATA:1 #16384");
    }
}

TEST(the_hosts_own_timer_ends_a_stream_in_the_same_way)
{
    server();
    post(1);
    h2ws_stream_time_out(stream(1));
    h2ws_stream_time_out(stream(1));
    sends("RST_STREAM:1 CANCEL");
    events("CLOSED:1 timeout");
    equal(refusals("body_timeout"), 1);
}

TEST(a_shorter_timeout_applies_to_a_wait_that_has_begun)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    post(1);
    get(3);
    reads(1, "AGAIN");
    respond(3, 200, "", 0);
    write_body(3, "'held'");
    sends("HEADERS:3 " OK);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_BODY_TIMEOUT, SECOND), H2WS_OK);
    equal(h2ws_stream_set(stream(3), H2WS_OPT_SEND_TIMEOUT, 2 * SECOND), H2WS_OK);
    elapse(SECOND);
    sends("RST_STREAM:1 CANCEL");
    elapse(SECOND);
    sends("RST_STREAM:3 CANCEL");
}

TEST(a_window_opened_a_byte_at_a_time_does_not_hold_off_the_timeout)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    get(1);
    respond(1, 200, "", 0);
    offer(1, 100000);
    sends("HEADERS:1 " OK);
    for (int second = 0; second < 60; second++) {
        feed("WINDOW_UPDATE:1 1");
        sends("DATA:1 #1");
        elapse(SECOND);
    }
    sends("RST_STREAM:1 CANCEL");
    equal(refusals("send_timeout"), 1);
}

TEST(a_length_of_zero_without_its_end_is_timed_though_the_host_times_bodies_itself)
{
    const uint64_t body_timeouts[] = {5 * SECOND, 0};

    for (size_t i = 0; i < COUNT(body_timeouts); i++) {
        server_with(H2WS_OPT_BODY_TIMEOUT, body_timeouts[i]);
        feed("HEADERS:1 " POST "[content-length: 0]");
        quiet_for((body_timeouts[i] ? body_timeouts[i] : MINUTE) - 1);
        feed("DATA:1");
        holds(h2ws_conn_idle(script.conn));
        elapse(1);
        sends("RST_STREAM:1 CANCEL");
        events(NOTHING);
        logged(INFO, "stream 1");
        equal(refusals("body_timeout"), 1);
        serves(3);
    }
}

TEST(a_request_that_waits_for_a_handler_is_refused_after_the_header_timeout)
{
    server_with(H2WS_OPT_MAX_STREAMS, 1);
    get(1);
    feed("RST_STREAM:1 CANCEL; HEADERS:3 END_STREAM " GET);
    events("CLOSED:1 peer_reset");
    quiet_for(MINUTE - 1);
    elapse(1);
    sends("RST_STREAM:3 REFUSED_STREAM");
    logged(WARN, "handlers");
    release(1);
    events(NOTHING);
    serves(5);
}

TEST(a_noted_timeout_lets_the_response_out_and_is_its_cause)
{
    server();
    post(1);
    h2ws_stream_note_timeout(stream(1));
    h2ws_stream_note_timeout(stream(1));
    respond(1, 408, "", H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM [:status: 408]");

    char reason[H2WS_VARIABLE_SIZE];
    h2ws_stream_variable(stream(1), 1, reason);
    same_text(reason, "timeout");
    release(1);
    sends("RST_STREAM:1 NO_ERROR");
    equal(refusals("body_timeout"), 1);
    equal(metric("h2ws_streams_closed_total{cause=\"timeout\"}"), 1);
}

TEST(a_paused_stream_lets_others_pass_and_is_not_timed)
{
    server();
    for (uint32_t id = 1; id <= 3; id += 2) {
        get(id);
        respond(id, 200, "", 0);
        offer(id, 5);
    }
    h2ws_stream_pause(stream(1), true);
    sends("HEADERS:1 " OK "; HEADERS:3 " OK "; DATA:3 #5");
    quiet_for(60 * MINUTE);
    h2ws_stream_pause(stream(1), false);
    sends("DATA:1 #5");
}

TEST(a_stalled_websocket_is_timed_on_request_once_its_writer_waits_and_its_peer_is_silent)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_TIME_STALLS, 1);
    greet("INITIAL_WINDOW_SIZE=0");
    tunnel(1);
    write_body(1, "(TEXT 'queued')");
    quiet_for(10 * MINUTE);
    holds(h2ws_stream_write(stream(1), BYTES("(BINARY #70000)")) < 70000);
    for (int i = 0; i < 3; i++) {
        feed("DATA:1 (TEXT 'talking')");
        quiet_for(MINUTE - 1);
    }
    elapse(1);
    sends("RST_STREAM:1 CANCEL");
    equal(refusals("send_timeout"), 1);
}
