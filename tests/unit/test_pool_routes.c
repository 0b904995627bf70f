/* Which connection takes a channel, what is tried again, and when a backend is left alone. */
#include "pool.h"

#define FAREWELL "GOAWAY 0 NO_ERROR"

TEST(channels_wait_for_the_first_connection_and_then_share_it)
{
    pool();
    ask(0);
    ask(1);
    state_is(0, DIAL);
    state_is(1, WAITING);
    connect_for(0, SHARES);
    state_is(0, WAITING);
    carries("SETTINGS ACK; HEADERS:1 " CONNECT "; HEADERS:3 " CONNECT);
    state_is(1, SENT);
    holds(h2ws_channel_carrier(channel(1)) == &script);
    equal(backend_metric("connections_total"), 1);
    equal(backend_metric("streams_open"), 2);
    equal(metric("h2ws_connections_open") + metric("h2ws_streams_open"), 0);
}

TEST(another_key_or_tls_never_shares_a_connection)
{
    sockets(1, "");
    shared.backend.key = (h2ws_text){"b", 1};
    ask(1);
    shared.backend = (h2ws_backend){.key = {"a", 1}, .streams = H2WS_POOL_STREAMS, .tls = true};
    ask(2);
    state_is(1, DIAL);
    state_is(2, DIAL);
    carries(NOTHING);
}

TEST(past_the_backends_limit_as_many_connections_are_dialled_as_are_needed)
{
    sockets(2, "MAX_CONCURRENT_STREAMS=2");
    ask(2);
    ask(3);
    ask(4);
    ask(5);
    state_is(2, DIAL);
    state_is(3, DIAL);
    state_is(4, WAITING);
    state_is(5, WAITING);
    carries(NOTHING);
}

TEST(our_own_limit_holds_and_a_freed_place_is_used_again)
{
    pool();
    shared.backend.streams = 1;
    ask(0);
    ask(1);
    connect_for(0, SHARES);
    carries("SETTINGS ACK; HEADERS:1 " CONNECT);
    state_is(1, DIAL);
    ask(2);
    hang_up(1);
    state_is(2, DIAL);
    feed("RST_STREAM:1 CANCEL");
    gives(0, "CLOSED");
    ask(3);
    carries("HEADERS:3 " CONNECT);
}

TEST(after_goaway_open_sockets_go_on_and_unprocessed_ones_move)
{
    sockets(1, "");
    ask(1);
    carried();
    feed("GOAWAY 1 NO_ERROR; DATA:1 'more'");
    gives(0, "moreAGAIN");
    equal(h2ws_channel_write(channel(0), "too", 3), 3);
    carries("DATA:1 'too'");
    gives(1, "AGAIN");
    state_is(1, DIAL);
    connect_for(1, SHARES);
    carries("SETTINGS ACK; HEADERS:1 " CONNECT);
    equal(backend_metric("retries_total"), 1);
}

TEST(a_handshake_that_is_always_refused_goes_alone_after_five_tries)
{
    pool();
    ask(0);
    for (int i = 0; i < 5; i++) {
        connect_for(0, SHARES);
        carried();
        feed("RST_STREAM:1 REFUSED_STREAM");
        carries(FAREWELL);
    }
    state_is(0, ALONE);
    equal(backend_metric("retries_total"), 4);
    equal(backend_metric("fallbacks_total"), 1);
}

TEST(a_backend_that_turns_each_connection_away_is_not_dialled_for_ever)
{
    pool();
    ask(0);
    for (int i = 0; i < 5; i++) {
        connect_for(0, SHARES "; GOAWAY 0 NO_ERROR");
        carries("SETTINGS ACK; " FAREWELL);
    }
    state_is(0, ALONE);
}

TEST(http_1_1_required_sends_only_that_socket_alone)
{
    sockets(1, "");
    ask(1);
    carried();
    feed("RST_STREAM:3 HTTP_1_1_REQUIRED");
    carries(NOTHING);
    state_is(1, ALONE);
    add_socket(2);
}

TEST(a_handshake_that_may_have_been_processed_is_not_repeated)
{
    sockets(1, "");
    ask(1);
    carried();
    feed("DATA:1 'last'");
    lose_connection();
    gives(0, "lastCLOSED");
    gives(1, "CLOSED");
    state_is(1, SENT);
    logged(ERROR, "shared connection was lost, and with it 2 WebSockets");
    equal(backend_metric("connections_lost_total"), 1);
}

TEST(a_handshake_that_had_not_left_is_repeated)
{
    sockets(1, "");
    ask(1);
    lose_connection();
    state_is(1, DIAL);
    logged(ERROR, "and with it 1 WebSocket");
}

TEST(a_handshake_that_crossed_the_end_of_an_idle_connection_is_repeated)
{
    sockets(1, "");
    feed("RST_STREAM:1 CANCEL");
    pass(SECOND);
    ask(1);
    carries("HEADERS:3 " CONNECT);
    lose_connection();
    state_is(1, DIAL);
    logged_nothing();
}

TEST(a_backends_protocol_error_is_named_in_the_log)
{
    sockets(1, "");
    feed("WINDOW_UPDATE 0");
    carries("GOAWAY 0 PROTOCOL_ERROR");
    holds(strstr(pull_log(), "ERROR shared connection was ended with PROTOCOL_ERROR, and with it"));
}

TEST(a_backend_without_extended_connect_is_left_alone_for_a_minute)
{
    pool();
    ask(0);
    ask(1);
    connect_for(0, "");
    carries("SETTINGS ACK; " FAREWELL);
    state_is(0, ALONE);
    state_is(1, ALONE);
    logged(WARN, "backend offers no WebSockets over HTTP/2, so its WebSockets use HTTP/1.1");
    lose_connection();
    script.now += MINUTE - 1;
    equal(pool_try(2, UPGRADE_WITH("")), H2WS_INVALID);
    equal(backend_metric("fallbacks_total"), 3);
    script.now++;
    ask(2);
    state_is(2, DIAL);
}

TEST(a_backend_that_answers_in_http_1_1_is_left_alone)
{
    pool();
    ask(0);
    dial(0);
    carried();
    feed("'HTTP/1.1 400 Bad Request\r\n\r\n'");
    carried();
    state_is(0, ALONE);
    holds(strstr(pull_log(), "WARN backend does not answer in HTTP/2"));
}

TEST(a_backend_that_does_not_answer_the_preface_has_two_seconds)
{
    pool();
    ask(0);
    dial(0);
    carried();
    pass(2 * SECOND - 1);
    state_is(0, WAITING);
    pass(1);
    state_is(0, ALONE);
    logged(WARN, "backend does not answer in HTTP/2");
}

TEST(one_that_chose_http2_by_alpn_has_the_hosts_timeout_and_is_not_left_alone)
{
    pool();
    shared.backend.sees_alpn = true;
    shared.backend.timeout = 9 * SECOND;
    ask(0);
    dial(0);
    carried();
    pass(9 * SECOND - 1);
    state_is(0, WAITING);
    pass(1);
    state_is(0, UNREACHABLE);
    ask(1);
}

TEST(a_backend_whose_alpn_has_no_http2_is_left_alone)
{
    pool();
    ask(0);
    dial(0);
    h2ws_pool_no_http2(script.conn);
    lose_connection();
    state_is(0, ALONE);
    logged(WARN, "backend does not offer HTTP/2");
}

TEST(a_failure_to_connect_is_not_remembered)
{
    pool();
    ask(0);
    ask(1);
    dial(0);
    lose_connection();
    state_is(0, UNREACHABLE);
    state_is(1, UNREACHABLE);
    gives(1, "CLOSED");
    ask(2);
    state_is(2, DIAL);
    equal(backend_metric("fallbacks_total"), 0);
}

TEST_ONCE(keys_that_clients_choose_take_bounded_memory)
{
    size_t plateau = 0;

    pool();
    for (int i = 0; i < 2000; i++) {
        shared.backend.key = (h2ws_text){text("%04d", i), 4};
        ask(0);
        script.conn = h2ws_channel_dial(channel(0), &script);
        h2ws_pool_no_http2(script.conn);
        lose_connection();
        hang_up(0);
        logged(WARN, "does not offer");
        plateau = i == 1100 ? script.memory : plateau;
    }
    equal(script.memory, plateau);
}

TEST(an_idle_connection_ends_after_a_minute)
{
    sockets(1, "");
    feed("RST_STREAM:1 CANCEL");
    pass(MINUTE - 1);
    carries(NOTHING);
    pass(1);
    carries(FAREWELL);
    holds(h2ws_conn_finished(script.conn));
}

TEST_ONCE(at_most_64_connections_stay_idle)
{
    pool();
    for (unsigned i = 0; i < 65; i++) {
        holds(i < 2 || !h2ws_conn_output(shared.earlier[1], (char[99]){0}, 99, NULL));
        shared.backend.key = (h2ws_text){text("%02u", i), 2};
        ask(0);
        connect_for(0, SHARES);
        hang_up(0);
        carries("SETTINGS ACK");
    }
    holds(h2ws_conn_output(shared.earlier[1], (char[99]){0}, 99, NULL));
    holds(h2ws_conn_finished(shared.earlier[1]));
}

TEST(after_a_shutdown_a_connection_serves_until_it_is_idle)
{
    sockets(1, "");
    h2ws_pool_shutdown(shared.pool);
    add_socket(1);
    feed("RST_STREAM:1 CANCEL");
    carries(NOTHING);
    feed("RST_STREAM:3 CANCEL");
    carries(FAREWELL);
}

TEST(a_shutdown_ends_an_idle_connection_at_once)
{
    sockets(1, "");
    feed("RST_STREAM:1 CANCEL");
    carried();
    h2ws_pool_shutdown(shared.pool);
    holds(shared.woken);
    carries(FAREWELL);
}
