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

TEST(a_frame_that_breaks_the_framing_gets_1002_on_its_stream_alone)
{
    const char *rows[] = {"(TEXT MISMASK 'bare')",
                          "(OP3)",
                          "(OP11)",
                          "(TEXT RSV1 'no extension')",
                          "(CONTINUE 'of nothing')",
                          "(PING MORE)",
                          "(PING #126)",
                          "(CLOSE 1000 #124)",
                          "(CLOSE <03>)",
                          "<82 fe 007d 00000000>",
                          "<82 ff 000000000000ffff 00000000>",
                          "<82 ff 8000000000000000 00000000>"};

    EACH (frame, rows) {
        server();
        tunnel(1);
        tunnel(3);
        feed("DATA:1 (TEXT 'good') %s (TEXT 'after'); DATA:3 (TEXT 'sibling')", frame);
        sends("DATA:1 END_STREAM (CLOSE 1002)");
        reads(1, "(TEXT 'good') (CLOSE 1002) END");
        reads(3, "(TEXT 'sibling') AGAIN");
        logged(INFO, "stream 1");
    }
}

TEST(a_new_message_inside_a_fragmented_one_gets_1002)
{
    server();
    tunnel(1);
    feed("DATA:1 (TEXT MORE 'a') (TEXT 'b')");
    sends("DATA:1 END_STREAM (CLOSE 1002)");
    reads(1, "(TEXT MORE 'a') (CLOSE 1002) END");
}

TEST(no_byte_of_a_bad_header_reaches_the_backend)
{
    server();
    tunnel(1);
    feed("DATA:1 <82 fe 00>");
    reads(1, "AGAIN");
    feed("DATA:1 <01 00000000 ff>");
    reads(1, "(CLOSE 1002) END");
}

TEST(the_close_for_a_bad_frame_waits_for_the_backends_frame_to_end)
{
    server();
    tunnel(1);
    write_body(1, "<8104> 'do'");
    sends("DATA:1 <8104> 'do'");
    feed("DATA:1 (OP3)");
    sends(NOTHING);
    write_body(1, "'wn' (TEXT 'moot')");
    sends("DATA:1 END_STREAM 'wn' <880203ea>");
}

TEST(a_backends_bad_frame_never_reaches_the_client)
{
    const char *rows[] = {"(TEXT MISMASK 'masked')", "(OP3)", "'HTTP/1.1 400 Bad Request'"};

    EACH (frame, rows) {
        server();
        tunnel(1);
        h2ws_stream_write(stream(1), BYTES(text("(TEXT 'good') %s", frame)));
        sends("DATA:1 (TEXT 'good') (CLOSE 1002)");
        reads(1, "(CLOSE 1002) AGAIN");
        logged(ERROR, "stream 1");
    }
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
