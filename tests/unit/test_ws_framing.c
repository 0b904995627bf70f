/* WebSocket rules: frames as they stream through a tunnel, its limit and its Pings. */
#include "tunnel.h"

#define EVERY_KIND                                                                                 \
    "(TEXT) (BINARY #125) (BINARY #126) (TEXT MORE RSV1 'a') (PING #125) (CONTINUE MORE 'b') "     \
    "(PONG) (CONTINUE 'c') (BINARY RSV1 RSV2 RSV3 <ff>)"

static void
tunnel_with_an_extension(void)
{
    feed("HEADERS:1 " WEBSOCKET);
    events("HEAD:1");
    respond(1, 101, text("%s[Sec-WebSocket-Extensions: x-any]", upgrade_fields(1)), 0);
    sends("HEADERS:1 " OK "[sec-websocket-extensions: x-any]");
}

TEST(every_kind_of_frame_passes_unchanged)
{
    server();
    tunnel_with_an_extension();
    feed("DATA:1 " EVERY_KIND);
    reads(1, EVERY_KIND " AGAIN");
    write_body(1, EVERY_KIND);
    sends("DATA:1 " EVERY_KIND);
    equal(info(1, MESSAGES_IN), 5);
    equal(info(1, MESSAGES_OUT), 5);
}

TEST(a_backend_may_write_a_byte_at_a_time)
{
    server();
    tunnel_with_an_extension();
    const sheet *bytes = host_bytes(EVERY_KIND " (CLOSE 4000 'bye')");

    for (size_t i = 0; i < bytes->size; i++) {
        equal(h2ws_stream_write(stream(1), bytes->data + i, 1), 1);
    }
    sends("DATA:1 " EVERY_KIND " (CLOSE 4000 'bye')");
    equal(info(1, CLOSE_CODE), 4000);
}

TEST(a_huge_message_streams_through_without_being_buffered)
{
    server();
    tunnel(1);
    feed("DATA:1 <82 ff 0000000100000005 00000000> #1000");
    reads(1, "<82ff000000010000000500000000> #1000 AGAIN");
    feed("DATA:1 #1000");
    reads(1, "#1000 AGAIN");
    equal(info(1, MESSAGES_IN), 0);
}

TEST(an_odd_frame_passes_unchanged_and_the_frames_behind_it_are_followed)
{
    const char *rows[] = {ODD_FRAMES};

    EACH (frame, rows) {
        for (uint32_t limit = 0; limit <= 10; limit += 10) {
            server_with(H2WS_OPT_MAX_MESSAGE, limit);
            tunnel(1);
            feed("DATA:1 %s", frame);
            reads(1, "%s AGAIN", frame);
            write_body(1, frame);
            sends("DATA:1 %s", frame);
            feed("DATA:1 (CLOSE 1000)");
            write_body(1, "(CLOSE 1000)");
            sends("DATA:1 END_STREAM (CLOSE 1000)");
            logged_nothing();
        }
    }
}

TEST(any_close_code_passes_with_its_reason)
{
    const struct {
        const char *frame;
        unsigned code;
    } rows[] = {{"(CLOSE 401 'log in')", 401}, {"(CLOSE 2000 <ff>)", 2000},
                {"(CLOSE 1005)", 1005},        {"(CLOSE 65535)", 65535},
                {"(CLOSE <03>)", 1005},        {"<88fe0002000000000fa0>", 4000},
                {"(CLOSE MISMASK 4001)", 4001}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        server();
        tunnel(1);
        write_body(1, in_row(rows[i].frame));
        sends("DATA:1 %s", rows[i].frame);
        feed("DATA:1 %s", rows[i].frame);
        reads(1, "%s END", rows[i].frame);
        sends("DATA:1 END_STREAM");
        equal(info(1, CLOSE_CODE), rows[i].code);
        logged_nothing();
    }
}

TEST(the_start_of_a_header_or_of_a_control_frame_passes_at_once)
{
    server();
    tunnel(1);
    feed("DATA:1 <82>");
    reads(1, "<82> AGAIN");
    write_body(1, "<8902> 'a'");
    sends("DATA:1 <8902> 'a'");
}

TEST(a_ping_does_not_land_inside_a_header_that_has_begun_to_pass)
{
    server_with(H2WS_OPT_PING, SECOND);
    tunnel(1);
    write_body(1, "<81>");
    elapse(SECOND);
    sends("DATA:1 <81>");
    write_body(1, "<00>");
    sends("DATA:1 <008904> 'h2ws'");
}

TEST(the_message_limit_counts_across_fragments)
{
    server_with(H2WS_OPT_MAX_MESSAGE, 10);
    tunnel(1);
    feed("DATA:1 (TEXT #10) (TEXT MORE #5) (PING #100) (CONTINUE #5)");
    reads(1, "(TEXT #10) (TEXT MORE #5) (PING #100) (CONTINUE #5) AGAIN");
    write_body(1, "(TEXT #100)");
    sends("DATA:1 (TEXT #100)");

    feed("DATA:1 (TEXT MORE #5) (CONTINUE MORE #5) (CONTINUE #1)");
    sends("DATA:1 (CLOSE 1009)");
    feed("DATA:1 (TEXT 'moot') (CLOSE 1009)");
    sends("DATA:1 END_STREAM");
    reads(1, "(TEXT MORE #5) (CONTINUE MORE #5) (CLOSE 1009) END");
    logged(WARN, "stream 1");
}

TEST(a_streams_own_message_limit_refuses_on_the_header_alone)
{
    server();
    tunnel(1);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_MAX_MESSAGE, 1000), H2WS_OK);
    feed("DATA:1 <82 ff 0000000100000000 00000000>");
    sends("DATA:1 (CLOSE 1009)");
    logged(WARN, "stream 1");
}

TEST(request_timers_do_not_apply_to_an_idle_websocket)
{
    server();
    tunnel(1);
    reads(1, "AGAIN");
    elapse(86400 * SECOND);
    sends(NOTHING);
    events(NOTHING);
    equal(h2ws_conn_deadline(script.conn), H2WS_NEVER);
}

TEST(a_stalled_websocket_does_not_hold_up_its_sibling)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    tunnel(1);
    tunnel(3);
    write_body(1, "(TEXT 'stalled')");
    feed("DATA:1 (BINARY #65527); DATA:3 (TEXT 'up'); WINDOW_UPDATE:3 100");
    reads(3, "(TEXT 'up') AGAIN");
    write_body(3, "(TEXT 'down')");
    sends("DATA:3 (TEXT 'down')");
    elapse(3600 * SECOND);
    holds(!h2ws_stream_closed(stream(1)));
}

TEST(a_silent_websocket_is_pinged_and_its_pong_keeps_the_proxy_awake)
{
    server_with(H2WS_OPT_PING, 30 * SECOND);
    tunnel(1);
    for (int i = 0; i < 3; i++) {
        elapse(30 * SECOND - 1);
        sends(NOTHING);
        elapse(1);
        sends("DATA:1 (PING 'h2ws')");
        feed("DATA:1 (PONG 'h2ws')");
        reads(1, "(PONG 'h2ws') AGAIN");
    }
    equal(info(1, MESSAGES_IN), 0);
}

TEST(a_client_that_talks_is_not_pinged)
{
    server();
    tunnel(1);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_PING, SECOND), H2WS_OK);
    for (int i = 0; i < 3; i++) {
        elapse(SECOND - 1);
        feed("DATA:1 (TEXT 'here')");
    }
    sends(NOTHING);
    elapse(SECOND);
    sends("DATA:1 (PING 'h2ws')");
}

TEST(a_client_that_stops_answering_is_ended)
{
    server_with(H2WS_OPT_PING, SECOND);
    tunnel(1);
    elapse(SECOND);
    sends("DATA:1 (PING 'h2ws')");
    elapse(SECOND - 1);
    sends(NOTHING);
    elapse(1);
    sends("RST_STREAM:1 CANCEL");
    equal(info(1, CAUSE), H2WS_CAUSE_TIMEOUT);
    logged(INFO, "stream 1");
}

TEST(a_ping_waits_for_the_end_of_the_backends_frame)
{
    server_with(H2WS_OPT_PING, SECOND);
    tunnel(1);
    write_body(1, "<8104> 'do'");
    elapse(SECOND);
    sends("DATA:1 <8104> 'do'");
    write_body(1, "'wn' <8100>");
    sends("DATA:1 'wn' <8904> 'h2ws' <8100>");
}

TEST(a_client_is_not_blamed_for_a_backend_that_does_not_read)
{
    server_with(H2WS_OPT_PING, SECOND);
    tunnel(1);
    feed("DATA:1 (BINARY #65527)");
    for (int i = 0; i < 10; i++) {
        elapse(SECOND);
        output();
    }
    holds(!h2ws_stream_closed(stream(1)));
}
