/* What a host that runs other people's handlers leaves to the engine. */
#include "tunnel.h"

#define answer(id, status, fields, flags, rules)                                                   \
    HERE(h2ws_stream_answer(stream(id), status, FIELDS(fields), flags, rules))

TEST(a_status_that_cannot_end_a_request_becomes_500)
{
    static const int statuses[] = {-1, 0, 99, 100, 101, 103, 199, 1000};

    server();
    for (uint32_t i = 0, id = 1; i < COUNT(statuses); i++, id += 2) {
        get(id);
        equal(answer(id, statuses[i], "[x-a: 1]", 0, NULL), H2WS_BAD_STATUS);
        sends("HEADERS:%u END_STREAM [:status: 500]", id);
        release(id);
    }
}

TEST(a_second_answer_is_refused)
{
    server();
    get(1);
    equal(answer(1, 200, "", 0, NULL), H2WS_OK);
    equal(answer(1, 0, "", 0, NULL), H2WS_INVALID);
    sends("HEADERS:1 " OK);
}

TEST(the_rules_of_an_answer_hold_for_what_came_before_it)
{
    server();
    feed("HEADERS:1 " WEBSOCKET "; DATA:1 (TEXT 'too long')");
    events("HEAD:1");
    equal(answer(1, 101, upgrade_fields(1), 0, &(h2ws_rules){.max_message = 4}), H2WS_OK);
    reads(1, "(CLOSE 1009) AGAIN");
    logged(WARN, "message over 4 bytes");
}

TEST(a_failed_handler_has_its_bytes_sent_before_the_reset)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'half'");
    offer(1, 3);
    h2ws_stream_fail(stream(1), H2WS_CANCEL);
    equal(h2ws_stream_write(stream(1), "x", 1), H2WS_CLOSED);
    equal(h2ws_stream_end(stream(1), NULL, 0), H2WS_CLOSED);
    sends("HEADERS:1 " OK "; DATA:1 'half'; DATA:1 #3; RST_STREAM:1 CANCEL");
    events("CLOSED:1 host_reset");
}

TEST(a_failure_with_nothing_queued_resets_at_once)
{
    server();
    get(1);
    h2ws_stream_fail(stream(1), H2WS_HTTP_1_1_REQUIRED);
    holds(h2ws_stream_closed(stream(1)));
    sends("RST_STREAM:1 HTTP_1_1_REQUIRED");
}

TEST(a_failure_spares_a_whole_response_and_ends_a_tunnel)
{
    server();
    tunnel(1);
    get(3);
    respond(3, 200, "", H2WS_NO_BODY);
    h2ws_stream_fail(stream(3), H2WS_CANCEL);
    h2ws_stream_fail(stream(1), H2WS_CANCEL);
    sends("HEADERS:3 END_STREAM " OK "; DATA:1 END_STREAM");
}

TEST(a_failed_stream_whose_window_stays_shut_times_out)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=2");
    get(1);
    respond(1, 200, "", H2WS_FAIL_AT_RELEASE);
    write_body(1, "'half'");
    release(1);
    sends("HEADERS:1 " OK "; DATA:1 'ha'");
    elapse(60 * SECOND);
    sends("RST_STREAM:1 CANCEL");
    logged(INFO, "took no output");
}

TEST(release_can_send_what_there_is_and_then_reset)
{
    server();
    get(1);
    respond(1, 200, "", H2WS_FAIL_AT_RELEASE);
    write_body(1, "'half'");
    holds(!release(1));
    sends("HEADERS:1 " OK "; DATA:1 'half'; RST_STREAM:1 INTERNAL_ERROR");
    events(NOTHING);
}

TEST(release_can_end_a_body)
{
    char reason[H2WS_VARIABLE_SIZE];

    server();
    get(1);
    respond(1, 200, "", H2WS_END_AT_RELEASE);
    write_body(1, "'all'");
    h2ws_stream_variable(stream(1), 1, reason);
    same_text(reason, "complete");
    holds(!release(1));
    sends("HEADERS:1 " OK "; DATA:1 END_STREAM 'all'");
}

TEST(with_either_flag_offered_bytes_go_with_the_handle)
{
    server();
    for (uint32_t id = 1; id <= 3; id += 2) {
        get(id);
        respond(id, 200, "", id == 1 ? H2WS_FAIL_AT_RELEASE : H2WS_END_AT_RELEASE);
        offer(id, 10);
        end_body(id);
        holds(!release(id));
        sends("RST_STREAM:%u INTERNAL_ERROR", id);
    }
}
