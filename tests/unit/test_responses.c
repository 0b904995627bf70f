/* RFC 9113 section 8 for responses: as a server sends them, and as a client receives them. */
#include "script.h"

#define HEAD "[:method: HEAD]" TARGET

TEST(a_handlers_fields_are_made_fit_for_http_2)
{
    server();
    get(1);
    respond(1, 200,
            "[Content-Type: text/plain][Connection: keep-alive][Keep-Alive: timeout=5]"
            "[Transfer-Encoding: chunked][Upgrade: h2c][Proxy-Connection: close][bad name: 1]"
            "[: 1][:path: /][X-Split: a\r\nb\\0c][X-Padded:  a\t]",
            H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " OK "[content-type: text/plain][x-split: a  b c][x-padded: a]");
}

TEST(interim_responses_come_before_the_final_one)
{
    server();
    post(1);
    respond(1, 100, "", 0);
    sends("HEADERS:1 [:status: 100]");
    respond(1, 103, "[link: </a>]", 0);
    respond(1, 103, "[link: </b>]", H2WS_NO_BODY);
    respond(1, 200, "", H2WS_NO_BODY);
    sends("HEADERS:1 [:status: 103][link: </a>]; HEADERS:1 [:status: 103][link: </b>]; "
          "HEADERS:1 END_STREAM " OK);
}

TEST(calls_out_of_order_are_invalid_and_send_nothing)
{
    server();
    get(1);
    equal(h2ws_stream_write(stream(1), BYTES("'early'")), H2WS_INVALID);
    equal(h2ws_stream_offer(stream(1), 5), H2WS_INVALID);
    equal(h2ws_stream_end(stream(1), NULL, 0), H2WS_INVALID);
    equal(h2ws_stream_respond(stream(1), 99, NULL, 0, 0), H2WS_INVALID);
    equal(h2ws_stream_respond(stream(1), 101, NULL, 0, 0), H2WS_INVALID);
    equal(h2ws_stream_respond(stream(1), 1000, NULL, 0, 0), H2WS_INVALID);
    equal(h2ws_conn_request(script.conn, FIELDS(GET), 0, handle_for(2)), H2WS_INVALID);
    sends(NOTHING);
    respond(1, 999, "", 0);
    equal(h2ws_stream_respond(stream(1), 200, NULL, 0, 0), H2WS_INVALID);
    equal(h2ws_stream_respond(stream(1), 103, NULL, 0, 0), H2WS_INVALID);
    end_body(1);
    equal(h2ws_stream_write(stream(1), BYTES("'late'")), H2WS_CLOSED);
    sends("HEADERS:1 END_STREAM [:status: 999]");
}

TEST(where_no_body_is_allowed_it_is_dropped)
{
    const struct {
        const char *request;
        int status;
    } rows[] = {{HEAD, 200}, {GET, 304}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        server();
        feed("HEADERS:1 END_STREAM %s", in_row(rows[i].request));
        events("HEAD:1");
        respond(1, rows[i].status, "[content-length: 100]", 0);
        write_body(1, "'dropped'");
        equal(h2ws_stream_offer(stream(1), 5), H2WS_INVALID);
        end_body(1);
        sends("HEADERS:1 END_STREAM [:status: %d][content-length: 100]", rows[i].status);
    }
}

TEST(a_response_longer_than_it_declared_is_cut_with_one_log_line)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 3]", 0);
    write_body(1, "'four'");
    write_body(1, "'more'");
    end_body(1);
    sends("HEADERS:1 " OK "[content-length: 3]; DATA:1 END_STREAM 'fou'");
    logged(ERROR, "was cut");
    events("CLOSED:1 complete");

    get(3);
    respond(3, 200, "[content-length: 3]", 0);
    equal(h2ws_stream_offer(stream(3), 4), H2WS_END);
    equal(info(3, UNSENT), 3);
    sends("HEADERS:3 " OK "[content-length: 3]; DATA:3 END_STREAM #3");
    logged(ERROR, "was cut");
}

TEST(bytes_that_come_after_the_whole_response_has_left_fail_no_call)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 2]", H2WS_NO_TRAILERS);
    write_body(1, "'ok'");
    sends("HEADERS:1 " OK "[content-length: 2]; DATA:1 END_STREAM 'ok'");
    write_body(1, "'\n'");
    equal(h2ws_stream_offer(stream(1), 1), H2WS_END);
    end_body(1);
    sends(NOTHING);
    logged(ERROR, "was cut");
}

TEST(a_handler_that_goes_on_and_on_past_its_length_is_stopped)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 2]", 0);
    write_body(1, "'ok, and more'");
    equal(h2ws_stream_offer(stream(1), 65536), H2WS_END);
    write_body(1, "'x'");
    equal(h2ws_stream_write(stream(1), BYTES("'x'")), H2WS_CLOSED);
    equal(h2ws_stream_offer(stream(1), 1), H2WS_CLOSED);
    sends("HEADERS:1 " OK "[content-length: 2]; DATA:1 END_STREAM 'ok'");
    logged(ERROR, "was cut");
}

TEST(a_write_past_the_length_of_a_reset_stream_fails)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 2]", 0);
    feed("RST_STREAM:1 CANCEL");
    equal(h2ws_stream_write(stream(1), BYTES("'four'")), H2WS_CLOSED);
    equal(h2ws_stream_offer(stream(1), 4), H2WS_CLOSED);
}

TEST(in_strict_mode_a_response_longer_than_it_declared_is_reset)
{
    server_with(H2WS_OPT_STRICT, 1);
    get(1);
    respond(1, 200, "[Content-Length: 3]", 0);
    equal(h2ws_stream_write(stream(1), BYTES("'four'")), H2WS_INVALID);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    logged(ERROR, "stream 1");

    events("CLOSED:1 host_reset");
    get(3);
    respond(3, 200, "[content-length: 3]", 0);
    equal(h2ws_stream_offer(stream(3), 4), H2WS_INVALID);
    sends("RST_STREAM:3 INTERNAL_ERROR");
    logged(ERROR, "stream 3");
}

TEST(a_response_shorter_than_it_declared_is_reset_and_never_ended)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 5]", 0);
    write_body(1, "'abc'");
    sends("HEADERS:1 " OK "[content-length: 5]; DATA:1 'abc'");
    equal(h2ws_stream_end(stream(1), NULL, 0), H2WS_INVALID);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    logged(ERROR, "stream 1");

    release(1);
    get(3);
    equal(h2ws_stream_respond(stream(3), 200, FIELDS("[content-length: 5]"), H2WS_NO_BODY),
          H2WS_INVALID);
    sends("RST_STREAM:3 INTERNAL_ERROR");
    logged(ERROR, "stream 3");
}

static void
ask(const char *fields)
{
    client();
    request(1, fields, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM %s", fields);
}

TEST(a_client_gets_interim_responses_the_body_and_trailers)
{
    ask(GET);
    feed("HEADERS:1 [:status: 100]; HEADERS:1 [:status: 103][link: </a>]");
    events("HEAD:1 100; HEAD:1 103");
    const h2ws_head *hints = head(1);
    reads(1, "AGAIN");

    feed("HEADERS:1 " OK "[content-length: 2]; DATA:1 'ok'; HEADERS:1 END_STREAM [x-t: 1]");
    events("HEAD:1 200; READABLE:1; CLOSED:1 complete");
    same_text(head_text(hints), "[:status: 103][link: </a>]");
    equal(head(1)->content_length, 2);
    reads(1, "'ok' END");
    same_text(head_text(h2ws_stream_trailers(stream(1))), "[x-t: 1]");
}

TEST(a_malformed_response_costs_its_stream)
{
    const char *rows[] = {"HEADERS:1 [x-a: 1]",
                          "HEADERS:1 " OK OK,
                          "HEADERS:1 " OK "[:path: /]",
                          "HEADERS:1 [x-a: 1]" OK,
                          "HEADERS:1 [:status: 20]",
                          "HEADERS:1 [:status: 2000]",
                          "HEADERS:1 [:status: 2x0]",
                          "HEADERS:1 [:status: 099]",
                          "HEADERS:1 [:status: 101]",
                          "HEADERS:1 END_STREAM [:status: 100]",
                          "HEADERS:1 " OK "[connection: close]",
                          "HEADERS:1 " OK "[X-Upper: 1]",
                          "DATA:1 'before the head'",
                          "HEADERS:1 [:status: 100]; DATA:1 'before the final head'",
                          "HEADERS:1 " OK "; HEADERS:1 " OK,
                          "HEADERS:1 " OK "[content-length: 1]; DATA:1 'ab'"};

    EACH (frames, rows) {
        ask(GET);
        feed("%s", frames);
        sends("RST_STREAM:1 PROTOCOL_ERROR");
        equal(info(1, CAUSE), H2WS_CAUSE_STREAM_ERROR);
        reads(1, "CLOSED");
    }
}

TEST(a_response_that_ends_short_of_its_length_is_not_whole)
{
    const char *rows[] = {"HEADERS:1 END_STREAM " OK "[content-length: 5]",
                          "HEADERS:1 " OK "[content-length: 5]; DATA:1 END_STREAM",
                          "HEADERS:1 " OK "[content-length: 5]; HEADERS:1 END_STREAM [x-t: 1]"};

    EACH (frames, rows) {
        ask(GET);
        feed("%s", frames);
        equal(info(1, CAUSE), H2WS_CAUSE_STREAM_ERROR);
        reads(1, "CLOSED");
    }
}

TEST(a_length_without_a_body_is_right_for_head_and_304)
{
    ask(HEAD);
    feed("HEADERS:1 END_STREAM " OK "[content-length: 100]");
    events("HEAD:1 200; CLOSED:1 complete");

    ask(GET);
    feed("HEADERS:1 [:status: 304][content-length: 100]; DATA:1 END_STREAM");
    equal(info(1, CAUSE), H2WS_CAUSE_COMPLETE);
    reads(1, "END");
}

TEST(a_body_for_a_head_request_costs_its_stream)
{
    ask(HEAD);
    feed("HEADERS:1 " OK "[content-length: 2]; DATA:1 'no'");
    sends("RST_STREAM:1 PROTOCOL_ERROR");
}

TEST(a_client_refuses_to_send_a_malformed_request)
{
    const char *rows[] = {"", TARGET, (GET OK), ("[:method: GET][x-a: 1]" TARGET),
                          "[:method: GET][:scheme: https][:authority: a.test][:path: /a b]"};

    client();
    EACH (fields, rows) {
        equal(h2ws_conn_request(script.conn, FIELDS(fields), 0, handle_for(1)), H2WS_INVALID);
        logged(ERROR, "request not sent");
    }
    equal(h2ws_conn_request(script.conn, FIELDS(POST "[content-length: 1]"), H2WS_NO_BODY,
                            handle_for(1)),
          H2WS_INVALID);
    sends(NOTHING);
    request(1, GET, 0);
    equal(h2ws_stream_respond(stream(1), 200, NULL, 0, 0), H2WS_INVALID);
    equal(h2ws_stream_push(stream(1), FIELDS(GET), handle_for(2)), H2WS_INVALID);
}

TEST(requests_wait_for_the_servers_stream_limit)
{
    start(H2WS_CLIENT);
    greet("MAX_CONCURRENT_STREAMS=1");
    request(1, GET, H2WS_NO_BODY);
    request(3, GET, H2WS_NO_BODY);
    request(5, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    feed("HEADERS:1 END_STREAM " OK);
    sends("HEADERS:3 END_STREAM " GET);
    feed("SETTINGS MAX_CONCURRENT_STREAMS=2");
    sends("SETTINGS ACK; HEADERS:5 END_STREAM " GET);
}

TEST(a_refused_stream_is_safe_to_retry)
{
    ask(GET);
    feed("RST_STREAM:1 REFUSED_STREAM");
    events("CLOSED:1 refused");
}

TEST(a_promise_comes_before_the_response_that_refers_to_it)
{
    server();
    get(1);
    push(1, 2, GET "[x-a: 1]");
    respond(2, 200, "", 0);
    write_body(2, "'pushed'");
    end_body(2);
    respond(1, 200, "", H2WS_NO_BODY);
    sends("PUSH_PROMISE:1 2 " GET "[x-a: 1]; HEADERS:1 END_STREAM " OK "; HEADERS:2 " OK
          "; DATA:2 END_STREAM 'pushed'");
    events("CLOSED:1 complete; CLOSED:2 complete");
}

TEST(a_push_needs_a_willing_client_an_open_parent_and_a_safe_request)
{
    server();
    get(1);
    get(3);
    equal(h2ws_stream_push(stream(1), FIELDS(POST), handle_for(2)), H2WS_INVALID);
    push(1, 2, GET);
    equal(h2ws_stream_push(stream(2), FIELDS(GET), handle_for(4)), H2WS_INVALID);
    respond(1, 200, "", H2WS_NO_BODY);
    equal(h2ws_stream_push(stream(1), FIELDS(GET), handle_for(4)), H2WS_CLOSED);
    feed("SETTINGS ENABLE_PUSH=0");
    equal(h2ws_stream_push(stream(3), FIELDS(GET), handle_for(4)), H2WS_CLOSED);

    /* RFC 9113 6.5.2: after this ACK no PUSH_PROMISE may be sent, even one already queued. */
    sends("SETTINGS ACK; HEADERS:1 END_STREAM " OK);
    holds(h2ws_stream_closed(stream(2)));
}

TEST(a_promise_is_retracted_with_its_parent)
{
    server();
    get(1);
    push(1, 2, GET);
    respond(2, 200, "", H2WS_NO_BODY);
    feed("RST_STREAM:1 CANCEL");
    sends(NOTHING);
    holds(h2ws_stream_closed(stream(2)));
}

TEST(a_push_released_before_its_promise_leaves_no_trace)
{
    server();
    get(1);
    push(1, 2, GET);
    release(2);
    respond(1, 200, "", H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " OK);
}

TEST(a_client_may_refuse_a_promise)
{
    server();
    get(1);
    push(1, 2, GET);
    sends("PUSH_PROMISE:1 2 " GET);
    respond(2, 200, "", 0);
    feed("WINDOW_UPDATE:2 10; RST_STREAM:2 CANCEL");
    events("CLOSED:2 peer_reset");
    sends(NOTHING);
}

TEST(a_client_may_not_send_on_a_reserved_stream)
{
    server();
    get(1);
    push(1, 2, GET);
    sends("PUSH_PROMISE:1 2 " GET);
    feed("DATA:2 'x'");
    ends_with(1, "PROTOCOL_ERROR");
}

TEST(pushes_stay_within_the_clients_stream_limit)
{
    start(H2WS_SERVER);
    greet("MAX_CONCURRENT_STREAMS=1");
    get(1);
    push(1, 2, GET);
    push(1, 4, GET);
    sends("PUSH_PROMISE:1 2 " GET);
    events("CLOSED:4 refused");
    equal(h2ws_stream_push(stream(1), FIELDS(GET), handle_for(6)), H2WS_CLOSED);
}
