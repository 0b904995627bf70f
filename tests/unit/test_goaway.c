/* Stream rules: GOAWAY in both directions, and a transport that is closed for writing. */
#include "tunnel.h"

TEST(a_server_finishes_its_responses_after_the_clients_goaway)
{
    server();
    get(1);
    post(3);
    feed("GOAWAY 0 NO_ERROR 'bye'; DATA:3 END_STREAM 'body'");
    events("READABLE:3");
    reads(3, "'body' END");
    respond(1, 200, "", H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " OK);
    holds(!h2ws_conn_finished(script.conn));
    respond(3, 200, "", H2WS_NO_BODY);
    sends("HEADERS:3 END_STREAM " OK);
    events("CLOSED:1 complete; CLOSED:3 complete");
    holds(h2ws_conn_finished(script.conn));
}

TEST(goaway_closes_only_our_streams_above_its_id_as_safe_to_retry)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    request(3, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET "; HEADERS:3 END_STREAM " GET);
    request(5, GET, H2WS_NO_BODY);
    feed("GOAWAY 1 NO_ERROR");
    events("CLOSED:3 refused; CLOSED:5 refused");
    equal(h2ws_conn_request(script.conn, FIELDS(GET), 0, handle_for(7)), H2WS_CLOSED);
    sends(NOTHING);
    feed("HEADERS:1 END_STREAM " OK);
    events("HEAD:1 200; CLOSED:1 complete");
    sends(NOTHING);
    holds(h2ws_conn_finished(script.conn));
}

TEST(a_second_goaway_lowers_the_id)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    request(3, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET "; HEADERS:3 END_STREAM " GET);
    feed("GOAWAY %u NO_ERROR; PING 'shutdown'", LARGEST);
    events(NOTHING);
    sends("PING ACK 'shutdown'");
    feed("GOAWAY 1 NO_ERROR");
    events("CLOSED:3 refused");
}

TEST(a_clients_goaway_closes_the_pushes_above_its_id)
{
    server();
    get(1);
    push(1, 2, GET);
    push(1, 4, GET);
    sends("PUSH_PROMISE:1 2 " GET "; PUSH_PROMISE:1 4 " GET);
    feed("GOAWAY 2 NO_ERROR");
    events("CLOSED:4 refused");
    equal(h2ws_stream_push(stream(1), FIELDS(GET), handle_for(6)), H2WS_CLOSED);
    respond(2, 200, "", H2WS_NO_BODY);
    sends("HEADERS:2 END_STREAM " OK);
}

TEST(a_response_after_goaway_is_delivered_whole_and_nothing_is_sent)
{
    const char *transports[] = {"open", "closed for writing"};

    EACH (transport, transports) {
        client();
        request(1, GET, H2WS_NO_BODY);
        sends("HEADERS:1 END_STREAM " GET);
        feed("GOAWAY 1 NO_ERROR");
        if (transport != transports[0]) {
            h2ws_conn_write_closed(script.conn);
        }
        feed("HEADERS:1 " OK "[x-a: 1]; DATA:1 END_STREAM #%u", WINDOW);
        events("HEAD:1 200; READABLE:1; CLOSED:1 complete");
        head_is(1, OK "[x-a: 1]");
        reads(1, "#%u END", WINDOW);
        release(1);
        sends(NOTHING);
        holds(h2ws_conn_finished(script.conn));
    }
}

TEST(a_response_after_goaway_still_gets_the_credit_that_it_needs)
{
    start(H2WS_CLIENT);
    set(H2WS_OPT_MAX_WINDOW, WINDOW);
    greet("");
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    feed("GOAWAY 1 NO_ERROR; HEADERS:1 " OK "; DATA:1 #%u", WINDOW);
    reads(1, "#%u AGAIN", WINDOW);
    sends("WINDOW_UPDATE:1 %u", WINDOW);
}

TEST(credit_that_a_finished_stream_was_owed_is_not_sent)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    feed("GOAWAY 1 NO_ERROR; HEADERS:1 " OK "; DATA:1 #60000");
    reads(1, "#60000 AGAIN");
    feed("DATA:1 END_STREAM 'end'");
    sends(NOTHING);
}

TEST(a_goaway_with_an_error_closes_every_stream)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    request(3, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET "; HEADERS:3 END_STREAM " GET);
    feed("GOAWAY 1 ENHANCE_YOUR_CALM 'too' <0a00ff> 'fast'");
    h2ws_conn_lost(script.conn);
    events("CLOSED:3 refused; CLOSED:1 connection_error");
    equal(info(1, ERROR), H2WS_ENHANCE_YOUR_CALM);
    sends(NOTHING);
}

TEST(nothing_is_queued_once_writing_is_closed_but_input_is_delivered)
{
    server();
    post(1);
    respond(1, 200, "", 0);
    feed("PING #8");
    h2ws_conn_write_closed(script.conn);
    equal(h2ws_stream_write(stream(1), BYTES("'lost'")), H2WS_CLOSED);
    feed("PING #8; SETTINGS; DATA:1 #60000");
    events("READABLE:1");
    reads(1, "#60000 AGAIN");
    feed("DATA:1 'more'; HEADERS:1 END_STREAM [x-t: 1]");
    reads(1, "'more' END");
    same_text(head_text(h2ws_stream_trailers(stream(1))), "[x-t: 1]");
    release(1);
    sends(NOTHING);
    holds(h2ws_conn_finished(script.conn));
}

TEST(a_client_whose_upload_cannot_be_written_still_gets_the_response)
{
    client();
    request(1, POST, 0);
    sends("HEADERS:1 " POST);
    write_body(1, "'unsent'");
    h2ws_conn_write_closed(script.conn);
    equal(h2ws_conn_request(script.conn, FIELDS(GET), 0, handle_for(3)), H2WS_CLOSED);
    feed("HEADERS:1 [:status: 413]; DATA:1 END_STREAM 'no'");
    reads(1, "'no' END");
    holds(h2ws_stream_closed(stream(1)));
    sends(NOTHING);
}

static void
begin_shutdown(void)
{
    h2ws_conn_shutdown(script.conn, false);
    sends(WARNING);
}

TEST(a_shutdown_serves_the_requests_that_cross_it)
{
    server();
    get(1);
    begin_shutdown();
    get(3);
    feed(WARNING_SEEN);
    sends("GOAWAY 3 NO_ERROR");
    respond(1, 200, "", H2WS_NO_BODY);
    respond(3, 200, "", H2WS_NO_BODY);
    holds(!h2ws_conn_finished(script.conn));
    sends("HEADERS:1 END_STREAM " OK "; HEADERS:3 END_STREAM " OK);
    holds(h2ws_conn_finished(script.conn));
}

TEST(a_new_connection_is_warned_only_after_its_first_request)
{
    server();
    h2ws_conn_shutdown(script.conn, false);
    elapse(2 * SECOND - 1);
    sends(NOTHING);
    get(1);
    sends(WARNING);
}

TEST(a_new_connection_that_asks_nothing_is_warned_after_two_seconds)
{
    server();
    h2ws_conn_shutdown(script.conn, false);
    sends(NOTHING);
    elapse(2 * SECOND);
    sends(WARNING);
}

TEST(the_final_goaway_comes_after_two_seconds_without_an_answer)
{
    server();
    elapse(2 * SECOND);
    begin_shutdown();
    h2ws_conn_shutdown(script.conn, false);
    feed("PING ACK 'not ours'");
    elapse(2 * SECOND - 1);
    sends(NOTHING);
    holds(!h2ws_conn_finished(script.conn));
    elapse(1);
    ends_with(0, "NO_ERROR");
}

TEST(requests_above_the_final_goaway_are_ignored_but_decoded)
{
    server();
    post(1);
    begin_shutdown();
    feed(WARNING_SEEN);
    sends("GOAWAY 1 NO_ERROR");
    feed("HEADERS:3 " POST "[x-sync: 1]; DATA:3 'moot'; RST_STREAM:3 CANCEL");
    events(NOTHING);
    feed("HEADERS:1 END_STREAM <be>");
    same_text(head_text(h2ws_stream_trailers(stream(1))), "[x-sync: 1]");
    sends(NOTHING);

    /* RFC 9113 6.8: the id must not rise. */
    feed("PING:1 #8");
    ends_with(1, "PROTOCOL_ERROR");
}

TEST(the_last_allowed_request_is_served_with_a_goaway)
{
    server_with(H2WS_OPT_MAX_REQUESTS, 2);
    serves(1);
    get(3);
    sends("GOAWAY 3 NO_ERROR");
    respond(3, 200, "", H2WS_NO_BODY);
    sends("HEADERS:3 END_STREAM " OK);
    holds(h2ws_conn_finished(script.conn));
}

TEST(a_connection_retires_only_when_its_last_websocket_has_closed)
{
    for (int by_count = 0; by_count <= 1; by_count++) {
        server_with(H2WS_OPT_MAX_REQUESTS, by_count ? 2 : 0);
        tunnel(1);
        tunnel(3);
        if (!by_count) {
            h2ws_conn_retire(script.conn);
        }
        serves(5);
        feed("RST_STREAM:1 CANCEL");
        sends(NOTHING);
        feed("RST_STREAM:3 CANCEL");
        sends(WARNING);
    }
}

TEST(a_refused_websocket_holds_no_goaway_back)
{
    server_with(H2WS_OPT_MAX_REQUESTS, 1);
    feed("HEADERS:1 " WEBSOCKET);
    events("HEAD:1");
    sends(NOTHING);
    respond(1, 403, "", 0);
    sends(WARNING "; HEADERS:1 [:status: 403]");
}

TEST(a_reload_does_not_wait_for_websockets_as_a_retirement_does)
{
    server();
    tunnel(1);
    h2ws_conn_retire(script.conn);
    sends(NOTHING);
    h2ws_conn_shutdown(script.conn, true);
    sends(WARNING);
}

TEST(a_clients_shutdown_lets_its_requests_finish)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    h2ws_conn_shutdown(script.conn, false);
    sends("GOAWAY 0 NO_ERROR");
    equal(h2ws_conn_request(script.conn, FIELDS(GET), 0, handle_for(3)), H2WS_CLOSED);
    feed("HEADERS:1 END_STREAM " OK);
    events("HEAD:1 200; CLOSED:1 complete");
    holds(h2ws_conn_finished(script.conn));
}

TEST(an_upload_that_cannot_be_written_does_not_time_its_response_out)
{
    start(H2WS_CLIENT);
    greet("INITIAL_WINDOW_SIZE=0");
    request(1, POST, 0);
    write_body(1, "'unsent'");
    sends("HEADERS:1 " POST);
    h2ws_conn_write_closed(script.conn);
    feed("HEADERS:1 " OK);
    elapse(120 * SECOND);
    feed("DATA:1 END_STREAM 'slow'");
    reads(1, "'slow' END");
}

TEST(a_request_that_arrives_after_writing_is_closed_is_not_started)
{
    server();
    post(1);
    h2ws_conn_write_closed(script.conn);
    feed("HEADERS:3 " POST "; DATA:3 END_STREAM 'beacon'");
    events(NOTHING);
    sends(NOTHING);
}
