/* WebSocket rules: what gets Close 1002, in strict mode and from a client under a size limit. */
#include "tunnel.h"

#define strict_server() server_with(H2WS_OPT_STRICT, 1)
#define limited_server() server_with(H2WS_OPT_MAX_MESSAGE, 200)

static void
refuses(const char *frame)
{
    tunnel(1);
    tunnel(3);
    feed("DATA:1 (TEXT 'good') %s (TEXT 'after'); DATA:3 (TEXT 'sibling')", frame);
    sends("DATA:1 END_STREAM (CLOSE 1002)");
    reads(1, "(TEXT 'good') (CLOSE 1002) END");
    reads(3, "(TEXT 'sibling') AGAIN");
    logged(INFO, "client broke WebSocket framing");
}

/* ---- Strict mode ---- */

TEST(a_frame_that_breaks_the_framing_gets_1002_on_its_stream_alone)
{
    const char *rows[] = {ODD_FRAMES,
                          NO_FRAMES,
                          "(CLOSE <03>)",
                          "(CLOSE 401)",
                          "(CLOSE 1005)",
                          "<82 fe 007d 00000000>",
                          "<82 ff 000000000000ffff 00000000>"};

    EACH (frame, rows) {
        strict_server();
        refuses(frame);
    }
}

TEST(a_new_message_inside_a_fragmented_one_gets_1002)
{
    strict_server();
    tunnel(1);
    feed("DATA:1 (TEXT MORE 'a') (TEXT 'b')");
    sends("DATA:1 END_STREAM (CLOSE 1002)");
    reads(1, "(TEXT MORE 'a') (CLOSE 1002) END");
}

TEST(no_byte_of_a_bad_header_reaches_the_backend)
{
    strict_server();
    tunnel(1);
    feed("DATA:1 <82 fe 00>");
    reads(1, "AGAIN");
    feed("DATA:1 <01 00000000 ff>");
    reads(1, "(CLOSE 1002) END");
}

TEST(the_close_for_a_bad_frame_waits_for_the_backends_frame_to_end)
{
    strict_server();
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
        strict_server();
        tunnel(1);
        h2ws_stream_write(stream(1), BYTES(text("(TEXT 'good') %s", frame)));
        sends("DATA:1 (TEXT 'good') (CLOSE 1002)");
        reads(1, "(CLOSE 1002) AGAIN");
        logged(ERROR, "stream 1");
    }
}

TEST(strict_mode_lets_reserved_bits_pass_with_an_extension)
{
    strict_server();
    feed("HEADERS:1 " WEBSOCKET "; DATA:1 (TEXT RSV1 'up')");
    events("HEAD:1");
    respond(1, 101, text("%s[Sec-WebSocket-Extensions: x-any]", upgrade_fields(1)), 0);
    reads(1, "(TEXT RSV1 'up') AGAIN");
    write_body(1, "(TEXT RSV1 'down')");
    sends("HEADERS:1 " OK "[sec-websocket-extensions: x-any]; DATA:1 (TEXT RSV1 'down')");
}

TEST(in_strict_mode_nothing_follows_a_close_in_either_direction)
{
    strict_server();
    tunnel(1);
    tunnel(3);
    feed("DATA:1 (CLOSE 1000) (TEXT 'after') (CLOSE 1001)");
    reads(1, "(CLOSE 1000) AGAIN");
    write_body(3, "(CLOSE 1000) (TEXT 'after') (CLOSE 1001)");
    sends("DATA:3 (CLOSE 1000)");
    logged_nothing();
}

TEST(the_rules_of_an_answer_do_not_lift_strict_mode)
{
    strict_server();
    feed("HEADERS:1 " WEBSOCKET "; DATA:1 (TEXT MISMASK 'early')");
    events("HEAD:1");
    equal(h2ws_stream_answer(stream(1), 101, FIELDS(upgrade_fields(1)), 0, &(h2ws_rules){0}),
          H2WS_OK);
    reads(1, "(CLOSE 1002) END");
}

/* ---- Under a size limit ---- */

TEST(a_client_under_a_limit_gets_1002_for_what_is_no_frame)
{
    const char *rows[] = {NO_FRAMES};

    EACH (bytes, rows) {
        limited_server();
        refuses(bytes);
    }
}

TEST(a_limit_is_not_escaped_by_starting_a_message_inside_a_message)
{
    limited_server();
    tunnel(1);
    feed("DATA:1 (TEXT MORE #200) (TEXT MORE #200)");
    reads(1, "(TEXT MORE #200) (CLOSE 1002) END");
}

TEST(a_limit_is_not_escaped_behind_a_close)
{
    for (uint32_t strict = 0; strict <= 1; strict++) {
        server_with(H2WS_OPT_STRICT, strict);
        set(H2WS_OPT_MAX_MESSAGE, 200);
        tunnel(1);
        feed("DATA:1 (CLOSE 1000) (BINARY #201)");
        reads(1, "(CLOSE 1000) END");
        sends("DATA:1 END_STREAM (CLOSE 1002)");
        logged(INFO, "bytes after a Close");
    }
}

TEST(a_limit_is_not_escaped_by_an_odd_frame)
{
    const char *rows[] = {"(BINARY MISMASK #201)", "(BINARY RSV1 #201)",
                          "<82ff00000000000000c900000000> #201"};

    EACH (frame, rows) {
        limited_server();
        tunnel(1);
        feed("DATA:1 %s", frame);
        reads(1, "(CLOSE 1009) AGAIN");
        logged(WARN, "message over 200 bytes");
    }
}

TEST(a_limit_holds_for_bytes_that_came_before_the_101)
{
    const char *rows[][3] = {{"(BINARY #201)", "(CLOSE 1009) AGAIN", "WARN"},
                             {"'SSH-2.0' #201", "(CLOSE 1002) END", "INFO"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        server();
        feed("HEADERS:1 " WEBSOCKET "; DATA:1 %s", in_row(rows[i][0]));
        events("HEAD:1");
        equal(h2ws_stream_answer(stream(1), 101, FIELDS(upgrade_fields(1)), 0,
                                 &(h2ws_rules){.max_message = 200}),
              H2WS_OK);
        reads(1, "%s", rows[i][1]);
        same_text(text("%.4s", pull_log()), rows[i][2]);
    }
}

TEST(a_limit_holds_when_the_backend_has_made_the_socket_a_pipe)
{
    limited_server();
    tunnel(1);
    write_body(1, "'SSH-2.0'");
    logged(INFO, "plain pipe");
    feed("DATA:1 (BINARY #200) (BINARY #201) (TEXT 'moot')");
    reads(1, "(BINARY #200) END");
    sends("DATA:1 END_STREAM 'SSH-2.0'");
    equal(info(1, CLOSE_CODE), 1009);
    logged(WARN, "message over 200 bytes");
}

TEST(a_limit_that_is_set_late_stops_a_header_or_a_pipe_that_is_under_way)
{
    const char *rows[] = {"<82feffff000000>", "'SSH-2.0'"};

    EACH (start, rows) {
        server();
        tunnel(1);
        feed("DATA:1 %s", start);
        equal(h2ws_stream_set(stream(1), H2WS_OPT_MAX_MESSAGE, 200), H2WS_OK);
        reads(1, "%s AGAIN", start);
        feed("DATA:1 END_STREAM <00> #201");
        reads(1, "END");
        pull_log();
    }
}
