/* RFC 9113 sections 3 to 6: the preface, and each frame type with its errors. */
#include "script.h"

#define OPENS_THE_WINDOW "WINDOW_UPDATE 33488897" /* to 32 MiB */

TEST(a_server_announces_its_settings)
{
    start(H2WS_SERVER);
    feed(PREFACE "SETTINGS");
    sends("SETTINGS MAX_CONCURRENT_STREAMS=256 MAX_HEADER_LIST_SIZE=65536 "
          "ENABLE_CONNECT_PROTOCOL=1 NO_RFC7540_PRIORITIES=1; " OPENS_THE_WINDOW "; SETTINGS ACK");
}

TEST(options_show_in_the_settings_and_are_fixed_once_sent)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_MAX_STREAMS, 7);
    set(H2WS_OPT_MAX_HEADER_LIST, 9000);
    set(H2WS_OPT_WINDOW, 100000);
    set(H2WS_OPT_WEBSOCKET, 0);
    feed(PREFACE "SETTINGS");
    sends("SETTINGS MAX_CONCURRENT_STREAMS=7 INITIAL_WINDOW_SIZE=100000 MAX_HEADER_LIST_SIZE=9000 "
          "NO_RFC7540_PRIORITIES=1; " OPENS_THE_WINDOW "; SETTINGS ACK");
    equal(h2ws_conn_set(script.conn, H2WS_OPT_MAX_STREAMS, 8), H2WS_INVALID);
    equal(h2ws_conn_set(script.conn, H2WS_OPT_MAX_HEADER_LIST, 8000), H2WS_INVALID);
    equal(h2ws_conn_set(script.conn, H2WS_OPT_WINDOW, WINDOW), H2WS_INVALID);
    equal(h2ws_conn_set(script.conn, H2WS_OPT_WEBSOCKET, 1), H2WS_INVALID);
    set(H2WS_OPT_IDLE_TIMEOUT, 1);
}

TEST(unknown_options_and_values_out_of_range_are_invalid)
{
    server();
    get(1);
    equal(h2ws_conn_set(script.conn, (h2ws_option)99, 1), H2WS_INVALID);
    equal(h2ws_conn_set(script.conn, (h2ws_option)1000, 1), H2WS_INVALID);
    equal(h2ws_conn_set(script.conn, H2WS_OPT_PING, 1ULL << 31), H2WS_INVALID);
    equal(h2ws_conn_set(script.conn, H2WS_OPT_MAX_DATA_FRAME, 0), H2WS_INVALID);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_STRICT, 1), H2WS_INVALID);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_PING, 1ULL << 31), H2WS_INVALID);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_PING, LARGEST), H2WS_OK);
}

TEST(a_client_sends_its_preface_and_a_request_without_waiting)
{
    start(H2WS_CLIENT);
    request(1, GET, H2WS_NO_BODY);
    sends("SETTINGS ENABLE_PUSH=0 MAX_HEADER_LIST_SIZE=65536 "
          "NO_RFC7540_PRIORITIES=1; " OPENS_THE_WINDOW "; HEADERS:1 END_STREAM " GET);
}

TEST_ONCE(the_preface_is_told_from_http_1_at_the_first_byte_that_differs)
{
    for (size_t size = 0; size < H2WS_PREFACE_SIZE; size++) {
        char bytes[] = NGHTTP2_CLIENT_MAGIC;

        equal(h2ws_match_preface(bytes, size), H2WS_AGAIN);
        bytes[size] ^= 1;
        equal(h2ws_match_preface(bytes, size + 1), H2WS_INVALID);
    }
    equal(h2ws_match_preface(NGHTTP2_CLIENT_MAGIC, H2WS_PREFACE_SIZE), H2WS_OK);
    equal(h2ws_match_preface(NGHTTP2_CLIENT_MAGIC "more", H2WS_PREFACE_SIZE + 4), H2WS_OK);
}

TEST(a_wrong_preface_is_a_protocol_error)
{
    const char *rows[] = {"'GET / HTTP/1.1\r\n'", "'PRI * HTTP/2.0\r\n\r\nSM\r\n\r!'"};

    EACH (input, rows) {
        start(H2WS_SERVER);
        output();
        equal(feed("%s", input), H2WS_CLOSED);
        ends_with(0, "PROTOCOL_ERROR");
    }
}

TEST(only_strict_mode_refuses_an_acknowledgement_as_the_preface)
{
    start(H2WS_SERVER);
    output();
    equal(feed(PREFACE "SETTINGS ACK"), H2WS_OK);
    serves(1);

    start(H2WS_SERVER);
    set(H2WS_OPT_STRICT, 1);
    output();
    equal(feed(PREFACE "SETTINGS ACK"), H2WS_CLOSED);
    ends_with(0, "PROTOCOL_ERROR");
}

TEST(a_client_that_sends_no_settings_is_served_unless_strict)
{
    start(H2WS_SERVER);
    output();
    equal(feed(PREFACE "PING #8"), H2WS_OK);
    sends("PING ACK #8");
    elapse(61 * SECOND);
    serves(1);

    start(H2WS_SERVER);
    set(H2WS_OPT_STRICT, 1);
    output();
    equal(feed(PREFACE "PING #8"), H2WS_CLOSED);
    ends_with(0, "PROTOCOL_ERROR");
}

TEST(a_client_needs_settings_first)
{
    start(H2WS_CLIENT);
    output();
    feed("'HTTP/1.1 400 Bad Request\r\n'");
    ends_with(0, "PROTOCOL_ERROR");
}

/* Stream 1 is open in both directions, and every other stream is idle. */
static void
open_first_stream(h2ws_role role)
{
    if (role == H2WS_SERVER) {
        server();
        post(1);
    } else {
        client();
        request(1, POST, 0);
        sends("HEADERS:1 " POST);
        feed("HEADERS:1 " OK);
        events("HEAD:1 200");
    }
}

static void
each_ends_the_connection(const char **rows, size_t count, const char *error)
{
    for (size_t i = 0; i < 2 * count; i++) {
        open_first_stream(i < count ? H2WS_SERVER : H2WS_CLIENT);
        equal(feed("%s", in_row(rows[i % count])), H2WS_CLOSED);
        ends_with(i < count, error);
        events("CLOSED:1 connection_error");
        logged(INFO, "");
    }
}

TEST(a_frame_of_the_wrong_size_ends_the_connection)
{
    const char *rows[] = {"DATA:1 WHOLE #16385",
                          "HEADERS:1 WHOLE #16385",
                          "UNKNOWN WHOLE #16385",
                          "HEADERS:1 END_STREAM PADDED",
                          "HEADERS:1 END_STREAM PRIORITY 0",
                          "PRIORITY:1 0",
                          "PRIORITY:9 0 <1000>",
                          "RST_STREAM:1 <000008>",
                          "RST_STREAM:1 CANCEL <00>",
                          "SETTINGS <0003000000>",
                          "SETTINGS ACK ENABLE_PUSH=0",
                          "PING #7",
                          "PING ACK #9",
                          "GOAWAY 0 <000000>",
                          "WINDOW_UPDATE <000001>",
                          "WINDOW_UPDATE:1 1 <00>"};

    each_ends_the_connection(rows, COUNT(rows), "FRAME_SIZE_ERROR");
}

TEST(a_frame_on_the_wrong_stream_ends_the_connection)
{
    const char *rows[] = {"DATA 'zero'",
                          ("HEADERS END_STREAM " GET),
                          "PRIORITY 1 <10>",
                          "RST_STREAM CANCEL",
                          "SETTINGS:1",
                          "PING:1 #8",
                          "GOAWAY:1 0 NO_ERROR",
                          "PRIORITY_UPDATE:1 1 'u=1'",
                          "DATA:3 'idle'",
                          "DATA:2 'idle'",
                          "RST_STREAM:3 CANCEL",
                          "RST_STREAM:2 CANCEL",
                          "WINDOW_UPDATE:3 1",
                          "WINDOW_UPDATE:2 1",
                          ("HEADERS:2 END_STREAM " GET),
                          ("PUSH_PROMISE:1 2 " GET)};

    each_ends_the_connection(rows, COUNT(rows), "PROTOCOL_ERROR");
}

TEST(a_frame_with_a_forbidden_value_ends_the_connection)
{
    const char *rows[] = {"DATA:1 PADDED <04> 'abc'",
                          "DATA:1 PADDED",
                          "HEADERS:1 END_STREAM PADDED <02 00>",
                          "HEADERS:1 END_STREAM PADDED PRIORITY <01> 0 <10>",
                          "PRIORITY:1 1 <10>",
                          "PRIORITY:9 0x80000009 <10>",
                          "SETTINGS ENABLE_PUSH=2",
                          "SETTINGS MAX_FRAME_SIZE=16383",
                          "SETTINGS MAX_FRAME_SIZE=16777216",
                          "SETTINGS ENABLE_CONNECT_PROTOCOL=2",
                          "SETTINGS NO_RFC7540_PRIORITIES=2",
                          "WINDOW_UPDATE 0",
                          "WINDOW_UPDATE 0x80000000"};

    each_ends_the_connection(rows, COUNT(rows), "PROTOCOL_ERROR");
}

TEST(nothing_may_come_inside_a_header_block)
{
    const char *rows[] = {"CONTINUATION:1 [x-t: 1]",
                          "CONTINUATION [x-t: 1]",
                          "HEADERS:1 END_STREAM MORE; DATA:1 'x'",
                          "HEADERS:1 END_STREAM MORE; HEADERS:1 END_STREAM",
                          "HEADERS:1 END_STREAM MORE; CONTINUATION:3",
                          "HEADERS:1 END_STREAM MORE; CONTINUATION",
                          "HEADERS:1 END_STREAM MORE; PRIORITY:1 0 <10>",
                          "HEADERS:1 END_STREAM MORE; CONTINUATION:1 MORE; PING #8",
                          "HEADERS:1 END_STREAM MORE; UNKNOWN:1"};

    each_ends_the_connection(rows, COUNT(rows), "PROTOCOL_ERROR");
}

TEST(a_window_past_its_maximum_ends_the_connection)
{
    const char *rows[] = {"SETTINGS INITIAL_WINDOW_SIZE=0x80000000", "WINDOW_UPDATE 0x7fff0001",
                          "WINDOW_UPDATE:1 0x7fff0000; SETTINGS INITIAL_WINDOW_SIZE=65536"};

    each_ends_the_connection(rows, COUNT(rows), "FLOW_CONTROL_ERROR");
}

TEST(a_block_that_cannot_be_decoded_ends_the_connection)
{
    const char *rows[] = {"HEADERS:1 END_STREAM <80>",
                          "HEADERS:1 END_STREAM <ff00>",
                          "HEADERS:1 END_STREAM <7f40 01> 'v'",
                          "HEADERS:1 END_STREAM <ff ffffffffffffffffff01>",
                          "HEADERS:1 END_STREAM <ff>",
                          "HEADERS:1 END_STREAM <00 01> 'x'",
                          "HEADERS:1 END_STREAM <00 01> 'x' <05> 'abc'",
                          "HEADERS:1 END_STREAM <00 01> 'x' <82 07ff>",
                          "HEADERS:1 END_STREAM <00 01> 'x' <81 18>",
                          "HEADERS:1 END_STREAM <00 01> 'x' <84 ffffffff>",
                          "HEADERS:1 END_STREAM <3fe21f>",
                          "HEADERS:1 END_STREAM [x-t: 1] <20>"};

    each_ends_the_connection(rows, COUNT(rows), "COMPRESSION_ERROR");
}

TEST(a_server_may_not_send_what_only_a_client_may)
{
    const char *rows[] = {"SETTINGS ENABLE_PUSH=1", "SETTINGS ENABLE_CONNECT_PROTOCOL=0",
                          "PRIORITY_UPDATE 1 'u=1'", ("HEADERS:3 END_STREAM " OK)};

    EACH (frame, rows) {
        open_first_stream(H2WS_CLIENT);
        feed("%s", frame);
        ends_with(0, "PROTOCOL_ERROR");
    }
}

TEST(a_bad_window_update_costs_only_its_stream)
{
    for (h2ws_role role = H2WS_SERVER; role <= H2WS_CLIENT; role++) {
        open_first_stream(role);
        feed("WINDOW_UPDATE:1 0");
        sends("RST_STREAM:1 PROTOCOL_ERROR");
        events("CLOSED:1 stream_error");

        open_first_stream(role);
        feed("WINDOW_UPDATE:1 0x7fff0000; WINDOW_UPDATE 0x7fff0000");
        sends(NOTHING);
        feed("WINDOW_UPDATE:1 1");
        sends("RST_STREAM:1 FLOW_CONTROL_ERROR");
    }
}

TEST(headers_that_depend_on_themselves_cost_their_stream)
{
    server();
    feed("HEADERS:1 END_STREAM PRIORITY 1 <10> " GET);
    events(NOTHING);
    sends("RST_STREAM:1 PROTOCOL_ERROR");
    serves(3);
}

TEST(what_no_rfc_defines_is_ignored)
{
    for (h2ws_role role = H2WS_SERVER; role <= H2WS_CLIENT; role++) {
        open_first_stream(role);
        feed("UNKNOWN #16384; UNKNOWN:1 FLAGS; UNKNOWN:9 'x'; SETTINGS FLAGS UNKNOWN=7; "
             "PING:0x80000000 FLAGS '12345678'; DATA:0x80000001 FLAGS 'abc'");
        sends("SETTINGS ACK; PING ACK '12345678'");
        reads(1, "'abc' AGAIN");
        feed("RST_STREAM:1 0xffff");
        events("READABLE:1; CLOSED:1 peer_reset");
        equal(info(1, ERROR), 0xffff);
    }
}

TEST(a_ping_is_answered_ahead_of_data_and_an_answer_is_not)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'body'");
    feed("PING 'first   '; PING ACK 'unasked '; PING 'second  '");
    sends("PING ACK 'first   '; PING ACK 'second  '; HEADERS:1 " OK "; DATA:1 'body'");
}

TEST(priority_frames_open_nothing_and_close_nothing)
{
    server();
    feed("PRIORITY:9 0 <10>; PRIORITY:3 0x80000009 <ff>; PRIORITY:2 0 <00>");
    serves(1);
    serves(3);
}

TEST(padding_and_priority_are_taken_off)
{
    server();
    feed("HEADERS:1 PADDED PRIORITY <03> 0x80000000 <ff> " POST " <000000>; "
         "DATA:1 PADDED <02> 'ab' <0000>; DATA:1 PADDED <00> 'c'; DATA:1 PADDED <ff> #255");
    events("HEAD:1; READABLE:1");
    head_is(1, POST);
    reads(1, "'abc' AGAIN");
    feed("DATA:1 END_STREAM PADDED <01> 'd' <00>");
    reads(1, "'d' END");
}

TEST(a_block_may_be_cut_inside_a_field)
{
    server();
    feed("HEADERS:1 END_STREAM MORE; CONTINUATION:1 MORE " GET
         " <40 03> 'x-'; CONTINUATION:1 MORE");
    events(NOTHING);
    feed("CONTINUATION:1 MORE 'a' <02> 'o'; CONTINUATION:1 MORE 'k'; CONTINUATION:1");
    events("HEAD:1");
    head_is(1, GET "[x-a: ok]");
}

TEST(a_large_head_is_sent_in_continuations_with_nothing_between)
{
    server();
    get(1);
    respond(1, 200, "[x-big: #40000]", H2WS_NO_BODY);
    same_text(output_within(20000), "HEADERS:1 END_STREAM MORE " OK);
    feed("PING #8");
    sends("CONTINUATION:1 MORE; CONTINUATION:1 [x-big: #40000]; PING ACK #8");
}

TEST(a_block_that_has_begun_is_finished_after_a_reset)
{
    server();
    get(1);
    respond(1, 200, "[x-big: #20000]", 0);
    same_text(output_within(17000), "HEADERS:1 MORE " OK);
    release(1);
    sends("CONTINUATION:1 [x-big: #20000]; RST_STREAM:1 INTERNAL_ERROR");
    serves(3);
}

TEST(the_highest_stream_id_is_served)
{
    server();
    serves(LARGEST);
}

#define UPLOAD                                                                                     \
    PREFACE "SETTINGS INITIAL_WINDOW_SIZE=9; HEADERS:1 MORE PADDED PRIORITY <01> 0 <10> " POST     \
            " <00>; CONTINUATION:1 [x-a: 1]; PING '12345678'; DATA:1 PADDED <02> 'up' <0000>; "    \
            "UNKNOWN 'x'; WINDOW_UPDATE 5; DATA:1 'load'; HEADERS:1 END_STREAM [x-t: 2]"

TEST_ONCE(a_conversation_may_be_cut_at_any_two_bytes)
{
    static sheet input;

    start(H2WS_SERVER);
    compile_frames(&input, UPLOAD, script.encoder, true);
    for (size_t first = 0; first < input.size; first++) {
        for (size_t second = first; second <= input.size; second += 7) {
            start(H2WS_SERVER);
            output();
            h2ws_conn_feed(script.conn, input.data, first);
            h2ws_conn_feed(script.conn, input.data + first, second - first);
            h2ws_conn_feed(script.conn, input.data + second, input.size - second);
            events("HEAD:1; READABLE:1");
            head_is(1, POST "[x-a: 1]");
            reads(1, "'upload' END");
            same_text(head_text(h2ws_stream_trailers(stream(1))), "[x-t: 2]");
            sends("SETTINGS ACK; PING ACK '12345678'");
        }
    }
}
