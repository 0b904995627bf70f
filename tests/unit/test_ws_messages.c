/* The message API, in both roles. */
#include "script.h"

#define EACH_ROLE for (h2ws_role role = H2WS_SERVER; role <= H2WS_CLIENT; role++)

#define send_frame(opcode, bytes, last) h2ws_ws_send(stream(1), opcode, BYTES(bytes), last)
#define send_message(opcode, bytes) equal(send_frame(opcode, bytes, true), H2WS_OK)
#define receives(...) same_text(receive_all(), text(__VA_ARGS__))

static void
ask(void)
{
    equal(h2ws_ws_open(script.conn, FIELDS(TARGET), handle_for(1)), H2WS_OK);
    adopt(1);
}

static void
open_socket(h2ws_role role)
{
    in_row(role == H2WS_SERVER ? "server" : "client");
    if (role == H2WS_SERVER) {
        server();
        feed("HEADERS:1 " WEBSOCKET);
        events("HEAD:1");
        equal(h2ws_ws_accept(stream(1), NULL, 0), H2WS_OK);
        sends("HEADERS:1 " OK);
    } else {
        client();
        ask();
        sends("HEADERS:1 " WEBSOCKET);
        feed("HEADERS:1 " OK);
        events("HEAD:1 200");
    }
}

/* Each message as "TEXT 'hi'", then the result that ended them. */
static const char *
receive_all(void)
{
    static sheet list;
    h2ws_message message;
    int result;

    sheet_clear(&list);
    while ((result = h2ws_ws_receive(stream(1), &message)) == H2WS_OK) {
        render_word(&list, ws_opcodes, message.opcode);
        if (message.opcode == H2WS_CLOSE) {
            sheet_print(&list, " %u", message.close_code);
        }
        render_plain(&list, message.data, message.size);
        render_separator(&list);
    }
    return text("%s%s", list.data, result_name(result));
}

TEST(messages_of_each_length_form_pass_both_ways)
{
    EACH_ROLE {
        open_socket(role);
        feed("DATA:1 (TEXT) (TEXT 'hi') (BINARY #125) (BINARY #126)");
        events("READABLE:1");
        receives("TEXT; TEXT 'hi'; BINARY #125; BINARY #126; AGAIN");
        send_message(H2WS_TEXT, "");
        send_message(H2WS_BINARY, "#125");
        send_message(H2WS_BINARY, "#126");
        sends("DATA:1 (TEXT) (BINARY #125) (BINARY #126)");
        equal(info(1, MESSAGES_IN), 4);
        equal(info(1, MESSAGES_OUT), 3);
    }
}

TEST_ONCE(masking_is_right_at_every_length_and_every_cut)
{
    const char *letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-+=/*!?.";
    static sheet frame;

    for (int size = 1; size <= (int)strlen(letters); size++) {
        open_socket(H2WS_CLIENT);
        send_message(H2WS_BINARY, text("'%.*s'", size, letters));
        sends("DATA:1 (BINARY '%.*s')", size, letters);

        open_socket(H2WS_SERVER);
        sheet_clear(&frame);
        compile_frames(&frame, text("DATA:1 (BINARY '%.*s')", size, letters), NULL, true);
        for (size_t cut = 0; cut < frame.size; cut++) {
            h2ws_conn_feed(script.conn, frame.data, cut);
            receives("AGAIN");
            h2ws_conn_feed(script.conn, frame.data + cut, frame.size - cut);
            receives("BINARY '%.*s'; AGAIN", size, letters);
        }
    }
}

TEST(a_client_masks_each_frame_with_a_new_key)
{
    open_socket(H2WS_CLIENT);
    send_message(H2WS_TEXT, "");
    send_message(H2WS_TEXT, "");
    sends("DATA:1 (TEXT) (TEXT)");
    holds(memcmp(wire()->data + FRAME_HEAD + 2, wire()->data + FRAME_HEAD + 8, 4) != 0);
}

TEST_ONCE(a_message_larger_than_the_window_arrives_whole)
{
    open_socket(H2WS_CLIENT);
    feed("DATA:1 <82 7f 0000000000030d40>");
    for (int i = 0; i < 5; i++) {
        receives("AGAIN");
        output();
        feed("DATA:1 #40000");
    }
    receives("BINARY #200000; AGAIN");
}

TEST(a_frame_is_queued_whole_or_not_at_all)
{
    open_socket(H2WS_SERVER);
    send_message(H2WS_BINARY, "#200000");
    equal(send_frame(H2WS_TEXT, "'next'", true), H2WS_AGAIN);
    equal(info(1, UNSENT), 200010);
    feed("WINDOW_UPDATE 200000; WINDOW_UPDATE:1 200000");
    output();
    equal(info(1, BYTES_OUT), 200010);
    events("WRITABLE:1");
    send_message(H2WS_TEXT, "'next'");
    sends("DATA:1 (TEXT 'next')");
}

TEST(fragments_are_joined_around_a_ping_that_is_answered)
{
    EACH_ROLE {
        open_socket(role);
        feed("DATA:1 (TEXT MORE 'caf' <c3>) (PING 'p') (CONTINUE MORE) (PONG 'q')");
        receives("PING 'p'; PONG 'q'; AGAIN");
        sends("DATA:1 (PONG 'p')");
        feed("DATA:1 (CONTINUE <a9>)");
        receives("TEXT 'caf' <c3a9>; AGAIN");
    }
}

TEST(fragments_are_sent_with_control_frames_between)
{
    EACH_ROLE {
        open_socket(role);
        equal(send_frame(H2WS_TEXT, "'caf' <c3>", false), H2WS_OK);
        send_message(H2WS_PING, "'p'");
        equal(send_frame(H2WS_BINARY, "'other'", true), H2WS_INVALID);
        equal(send_frame(H2WS_TEXT, "'x'", true), H2WS_INVALID);
        send_message(H2WS_TEXT, "<a9>");
        sends("DATA:1 (TEXT MORE 'caf' <c3>) (PING 'p') (CONTINUE <a9>)");
    }
}

TEST(what_may_not_be_sent_is_invalid)
{
    const unsigned codes[] = {0, 999, 1004, 1006, 1015, 2999, 5000, 66536};

    open_socket(H2WS_SERVER);
    equal(send_frame(H2WS_PING, "#126", true), H2WS_INVALID);
    equal(send_frame(H2WS_PONG, "", false), H2WS_INVALID);
    equal(send_frame(H2WS_CLOSE, "", true), H2WS_INVALID);
    equal(send_frame((h2ws_opcode)3, "", true), H2WS_INVALID);
    for (size_t i = 0; i < COUNT(codes); i++) {
        equal(h2ws_ws_close(stream(1), codes[i], NULL), H2WS_INVALID);
    }
    equal(h2ws_ws_close(stream(1), 1000, "\xff"), H2WS_INVALID);
    equal(h2ws_ws_close(stream(1), 1000, text("%124s", "")), H2WS_INVALID);
    sends(NOTHING);
    equal(h2ws_ws_close(stream(1), 4999, text("%123s", "")), H2WS_OK);
}

TEST(text_that_is_not_utf_8_is_neither_sent_nor_received)
{
    const char *rows[] = {"<80>",     "<c080>",       "<c1bf>",         "<c2>",
                          "<c2> 'a'", "<e09fbf>",     "<eda080>",       "<edbfbf>",
                          "<e282>",   "<f08fbfbf>",   "<f4908080>",     "<f5808080>",
                          "<ff>",     "#16 <80> #16", "#7 <c2> #8 <80>"};

    EACH (bytes, rows) {
        open_socket(H2WS_SERVER);
        in_row(bytes);
        equal(send_frame(H2WS_TEXT, bytes, true), H2WS_INVALID);
        feed("DATA:1 (BINARY %s) (TEXT %s)", bytes, bytes);
        receives("BINARY %s; CLOSED", bytes);
        sends("DATA:1 (CLOSE 1007)");
    }
}

TEST(the_edges_of_utf_8_are_valid)
{
    const char *edges = "<007fc280dfbfe0a080ed9fbfee8080efbfbff0908080f48fbfbf>";

    open_socket(H2WS_SERVER);
    feed("DATA:1 (TEXT %s)", edges);
    receives("TEXT %s; AGAIN", edges);
    send_message(H2WS_TEXT, edges);
}

TEST(a_broken_rule_is_answered_with_its_close_code)
{
    const struct {
        const char *frames;
        unsigned code;
    } rows[] = {{"(TEXT MISMASK 'x')", 1002}, {"(TEXT RSV1 'x')", 1002}, {"(CONTINUE 'x')", 1002},
                {"(CLOSE <03>)", 1002},       {"(CLOSE 1005)", 1002},    {"(CLOSE 999)", 1002},
                {"(CLOSE 1000 <ff>)", 1007},  {"(TEXT MORE <ff>)", 1007}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        EACH_ROLE {
            open_socket(role);
            feed("DATA:1 (TEXT 'good') %s (CLOSE 1000)", in_row(rows[i].frames));
            receives("TEXT 'good'; CLOSED");
            sends("DATA:1 END_STREAM (CLOSE %u)", rows[i].code);
            equal(send_frame(H2WS_TEXT, "'late'", true), H2WS_CLOSED);
        }
    }
}

TEST(a_message_over_sixteen_mebibytes_gets_1009)
{
    open_socket(H2WS_CLIENT);
    feed("DATA:1 <82 7f 0000000001000001>");
    receives("CLOSED");
    sends("DATA:1 (CLOSE 1009)");
    logged(WARN, "stream 1");
}

TEST(a_declared_length_alone_reserves_no_memory)
{
    open_socket(H2WS_CLIENT);
    feed("DATA:1 <82 7f 0000000001000000> 'x'");
    receives("AGAIN");
    between(script.peak_memory, 0, 65536);
}

TEST(the_peers_close_is_answered)
{
    EACH_ROLE {
        open_socket(role);
        feed("DATA:1 (TEXT 'last') (CLOSE 4000 'bye')");
        receives("TEXT 'last'; CLOSE 4000 'bye'; END");
        equal(h2ws_ws_close(stream(1), 1000, NULL), H2WS_CLOSED);
        sends("DATA:1 END_STREAM (CLOSE 4000)");
        feed("DATA:1 END_STREAM");
        equal(info(1, CAUSE), H2WS_CAUSE_COMPLETE);

        open_socket(role);
        feed("DATA:1 (CLOSE)");
        receives("CLOSE 1005; END");
        sends("DATA:1 END_STREAM (CLOSE)");
        equal(info(1, CLOSE_CODE), 1005);
    }
}

TEST(a_reply_can_be_sent_before_the_peers_close_is_taken)
{
    EACH_ROLE {
        h2ws_message message;

        open_socket(role);
        feed("DATA:1 END_STREAM (TEXT 'ask') (CLOSE 1000)");
        equal(h2ws_ws_receive(stream(1), &message), H2WS_OK);
        send_message(H2WS_TEXT, "'reply'");
        receives("CLOSE 1000; END");
        sends("DATA:1 END_STREAM (TEXT 'reply') (CLOSE 1000)");
    }
}

TEST(our_close_waits_for_the_peers)
{
    EACH_ROLE {
        open_socket(role);
        equal(h2ws_ws_close(stream(1), 1000, "done"), H2WS_OK);
        equal(h2ws_ws_close(stream(1), 1001, NULL), H2WS_CLOSED);
        equal(send_frame(H2WS_TEXT, "'late'", true), H2WS_CLOSED);
        sends("DATA:1 (CLOSE 1000 'done')");
        feed("DATA:1 (TEXT 'crossed') (PING) (CLOSE 1000)");
        receives("TEXT 'crossed'; PING; CLOSE 1000; END");
        sends("DATA:1 END_STREAM");
    }
}

TEST(after_a_reset_the_socket_is_closed_at_once_and_closing_it_writes_nothing)
{
    EACH_ROLE {
        open_socket(role);
        feed("DATA:1 (TEXT 'last') (PING); RST_STREAM:1 CANCEL");
        holds(h2ws_stream_closed(stream(1)));
        equal(h2ws_ws_close(stream(1), 1000, NULL), H2WS_CLOSED);
        equal(send_frame(H2WS_TEXT, "'late'", true), H2WS_CLOSED);
        receives("TEXT 'last'; PING; CLOSED");
        release(1);
        sends(NOTHING);
    }
}

TEST(an_end_without_a_close_is_reported_and_answered)
{
    EACH_ROLE {
        open_socket(role);
        feed("DATA:1 END_STREAM (TEXT 'whole') (TEXT MORE 'half')");
        receives("TEXT 'whole'; CLOSED");
        elapse(5 * SECOND);
        sends("DATA:1 END_STREAM");
    }
}

TEST_ONCE(pings_from_a_peer_that_never_reads_cost_bounded_memory)
{
    open_socket(H2WS_SERVER);
    feed("SETTINGS INITIAL_WINDOW_SIZE=0");
    for (int i = 0; i < 20000; i++) {
        feed("DATA:1 (PING #125)");
        receive_all();
        output();
    }
    between(script.peak_memory, 0, 512 * 1024);
    equal(info(1, CLOSE_CODE), 1008);
}

TEST(a_server_accepts_with_its_fields_and_reads_what_came_early)
{
    server();
    feed("HEADERS:1 " WEBSOCKET "; DATA:1 (TEXT 'early')");
    events("HEAD:1");
    equal(h2ws_ws_accept(stream(1), FIELDS("[sec-websocket-protocol: chat]")), H2WS_OK);
    equal(h2ws_ws_accept(stream(1), NULL, 0), H2WS_INVALID);
    sends("HEADERS:1 " OK "[sec-websocket-protocol: chat]");
    events("READABLE:1");
    receives("TEXT 'early'; AGAIN");
}

TEST(the_message_api_is_invalid_on_other_streams)
{
    h2ws_message message;

    server();
    post(1);
    equal(h2ws_ws_accept(stream(1), NULL, 0), H2WS_INVALID);
    equal(send_frame(H2WS_TEXT, "'x'", true), H2WS_INVALID);
    equal(h2ws_ws_receive(stream(1), &message), H2WS_INVALID);
    equal(h2ws_ws_close(stream(1), 1000, NULL), H2WS_INVALID);
    equal(h2ws_ws_open(script.conn, FIELDS(TARGET), handle_for(2)), H2WS_INVALID);
}

TEST(a_client_waits_for_the_servers_offer_of_extended_connect)
{
    start(H2WS_CLIENT);
    ask();
    holds(!strstr(output(), "HEADERS"));
    feed("SETTINGS ENABLE_CONNECT_PROTOCOL=1");
    sends("SETTINGS ACK; HEADERS:1 " WEBSOCKET);

    start(H2WS_CLIENT);
    ask();
    output();
    feed("SETTINGS");
    sends("SETTINGS ACK");
    events("CLOSED:1 unsupported");
}

TEST(a_client_reads_a_refusal_as_an_ordinary_response)
{
    client();
    ask();
    sends("HEADERS:1 " WEBSOCKET);
    equal(send_frame(H2WS_TEXT, "'early'", true), H2WS_AGAIN);
    feed("HEADERS:1 [:status: 403]; DATA:1 END_STREAM 'denied'");
    events("HEAD:1 403; READABLE:1; WRITABLE:1");
    receives("CLOSED");
    reads(1, "'denied' END");
    equal(send_frame(H2WS_TEXT, "'late'", true), H2WS_CLOSED);
}

TEST(the_engines_own_ping_and_its_pong_stay_out_of_sight)
{
    open_socket(H2WS_CLIENT);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_PING, SECOND), H2WS_OK);
    elapse(SECOND);
    sends("DATA:1 (PING 'h2ws')");
    feed("DATA:1 (PONG 'h2ws')");
    receives("AGAIN");
}

TEST(a_websocket_that_was_ended_before_it_opened_sends_nothing_more)
{
    client();
    ask();
    end_body(1);
    sends("HEADERS:1 END_STREAM " WEBSOCKET);
    feed("HEADERS:1 " OK "; DATA:1 (OP3)");
    logged(INFO, "broke WebSocket framing");
    sends(NOTHING);
    elapse(5 * SECOND);
    sends("RST_STREAM:1 NO_ERROR");
}

static void
drain_with(unsigned code)
{
    equal(h2ws_stream_set(stream(1), H2WS_OPT_DRAIN, 1), H2WS_OK);
    equal(h2ws_stream_set(stream(1), H2WS_OPT_DRAIN_CODE, code), H2WS_OK);
    h2ws_conn_shutdown(script.conn, true);
    output();
    elapse(1);
}

TEST(a_drained_endpoint_receives_until_the_peers_close)
{
    EACH_ROLE {
        open_socket(role);
        drain_with(4000);
        sends("DATA:1 (CLOSE 4000)");
        equal(send_frame(H2WS_TEXT, "'late'", true), H2WS_CLOSED);
        feed("DATA:1 (TEXT 'crossed') (CLOSE 4000)");
        receives("TEXT 'crossed'; CLOSE 4000; END");
        sends("DATA:1 END_STREAM");
    }
}

TEST(an_abrupt_drain_shows_an_endpoint_no_close)
{
    EACH_ROLE {
        open_socket(role);
        feed("DATA:1 (TEXT 'before')");
        drain_with(H2WS_ABRUPT);
        sends("DATA:1 END_STREAM");
        receives("TEXT 'before'; CLOSED");
        equal(send_frame(H2WS_TEXT, "'late'", true), H2WS_CLOSED);
    }
}
