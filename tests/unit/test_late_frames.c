/* Stream rules: frames that come after a stream's end, and frames that race with it. */
#include "script.h"

/* A block whose CONTINUATION adds a table entry, and a request that uses the entry. */
#define LATE_BLOCK(id) "HEADERS:" #id " END_STREAM MORE " GET "; CONTINUATION:" #id " [x-sync: 1]"
#define USES_THE_ENTRY GET " <be>"

static void
drops_the_block_and_stays_in_step(void)
{
    sends(NOTHING);
    events(NOTHING);
    feed("HEADERS:7 END_STREAM " USES_THE_ENTRY);
    events("HEAD:7");
    head_is(7, GET "[x-sync: 1]");
    respond(7, 200, "", H2WS_NO_BODY);
    sends("HEADERS:7 END_STREAM " OK);
}

TEST(headers_on_a_stream_reset_in_the_same_read_are_dropped)
{
    server();
    post(1);
    feed("RST_STREAM:1 CANCEL; " LATE_BLOCK(1));
    events("CLOSED:1 peer_reset");
    drops_the_block_and_stays_in_step();
}

TEST(headers_on_a_stream_reset_in_an_earlier_read_are_dropped)
{
    server();
    get(1);
    feed("RST_STREAM:1 CANCEL");
    events("CLOSED:1 peer_reset");
    release(1);
    feed(LATE_BLOCK(1));
    drops_the_block_and_stays_in_step();
}

TEST(headers_on_a_fully_answered_stream_are_dropped)
{
    server();
    serves(1);
    feed(LATE_BLOCK(1));
    drops_the_block_and_stays_in_step();
}

TEST(headers_on_an_id_below_one_in_use_are_dropped)
{
    server();
    get(5);
    feed(LATE_BLOCK(3));
    drops_the_block_and_stays_in_step();
}

TEST(headers_on_an_id_below_a_refused_one_are_dropped)
{
    server_with(H2WS_OPT_MAX_STREAMS, 1);
    get(1);
    feed("HEADERS:5 END_STREAM " GET);
    sends("RST_STREAM:5 REFUSED_STREAM");
    pull_log();
    respond(1, 200, "", H2WS_NO_BODY);
    release(1);
    sends("HEADERS:1 END_STREAM " OK);
    feed(LATE_BLOCK(3));
    drops_the_block_and_stays_in_step();
}

TEST(headers_after_our_reset_are_dropped)
{
    server();
    post(1);
    release(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    feed(LATE_BLOCK(1));
    drops_the_block_and_stays_in_step();
}

TEST(a_block_whose_stream_is_reset_halfway_through_it_is_dropped)
{
    server();
    post(1);
    feed("HEADERS:1 END_STREAM MORE [x-t: 1]");
    release(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    feed("CONTINUATION:1 [x-sync: 1]");
    drops_the_block_and_stays_in_step();
}

TEST(a_client_drops_headers_on_a_closed_stream_and_stays_in_step)
{
    const char *endings[] = {"HEADERS:1 END_STREAM " OK, "RST_STREAM:1 CANCEL"};

    EACH (ending, endings) {
        client();
        request(1, GET, H2WS_NO_BODY);
        request(3, GET, H2WS_NO_BODY);
        sends("HEADERS:1 END_STREAM " GET "; HEADERS:3 END_STREAM " GET);
        feed("%s", ending);
        release(1);
        feed("HEADERS:1 END_STREAM MORE " OK "; CONTINUATION:1 [x-sync: 1]");
        feed("HEADERS:3 END_STREAM " OK " <be>");
        events("HEAD:3 200; CLOSED:3 complete");
        head_is(3, OK "[x-sync: 1]");
        sends(NOTHING);
    }
}

TEST(a_new_odd_id_below_promised_even_ones_is_served)
{
    server();
    get(1);
    push(1, 2, GET);
    push(1, 4, GET);
    push(1, 6, GET);
    sends("PUSH_PROMISE:1 2 " GET "; PUSH_PROMISE:1 4 " GET "; PUSH_PROMISE:1 6 " GET);
    serves(3);
    serves(5);
}

TEST(a_request_reset_in_its_opening_read_is_never_seen)
{
    server();
    feed("HEADERS:1 END_STREAM " GET "[x-sync: 1]; HEADERS:3 " POST "; DATA:3 'body'; "
         "RST_STREAM:1 CANCEL; RST_STREAM:3 CANCEL");
    drops_the_block_and_stays_in_step();
}

TEST(headers_on_a_half_closed_stream_end_the_connection)
{
    server();
    feed("HEADERS:1 END_STREAM " GET "; HEADERS:1 END_STREAM " GET);
    events(NOTHING);
    ends_with(1, "STREAM_CLOSED");
}

TEST(headers_that_beat_a_queued_response_end_the_connection)
{
    server();
    get(1);
    respond(1, 200, "", H2WS_NO_BODY);
    feed("HEADERS:1 END_STREAM [x-t: 1]");
    ends_with(1, "STREAM_CLOSED");
    events("CLOSED:1 connection_error");
}

TEST(headers_after_a_responses_end_end_a_clients_connection)
{
    client();
    request(1, POST, 0);
    sends("HEADERS:1 " POST);
    feed("HEADERS:1 END_STREAM " OK "; HEADERS:1 END_STREAM [x-t: 1]");
    ends_with(0, "STREAM_CLOSED");
}

TEST(data_in_the_read_that_ended_the_request_resets_it_unseen)
{
    server();
    feed("HEADERS:1 END_STREAM " GET "; DATA:1 END_STREAM 'late'");
    events(NOTHING);
    sends("RST_STREAM:1 STREAM_CLOSED");
    serves(3);
}

TEST(data_that_beats_a_queued_response_gets_its_reset)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'done'");
    end_body(1);
    feed("DATA:1 'late'");
    sends("RST_STREAM:1 STREAM_CLOSED");
    events("CLOSED:1 stream_error");
}

TEST(a_queued_reset_is_not_lost_behind_end_stream)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    sends("HEADERS:1 " OK);
    feed("DATA:1 'late'");
    equal(h2ws_stream_end(stream(1), NULL, 0), H2WS_CLOSED);
    release(1);
    sends("RST_STREAM:1 STREAM_CLOSED");
}

TEST(data_that_loses_to_the_response_ends_the_connection)
{
    server();
    serves(1);
    feed("DATA:1 'late'");
    ends_with(1, "STREAM_CLOSED");
}

TEST(a_client_answers_data_after_the_end_with_stream_closed_in_both_orders)
{
    client();
    request(1, POST, 0);
    request(3, GET, H2WS_NO_BODY);
    sends("HEADERS:1 " POST "; HEADERS:3 END_STREAM " GET);
    end_body(1);
    feed("HEADERS:1 END_STREAM " OK "; DATA:1 'late'");
    sends("RST_STREAM:1 STREAM_CLOSED");
    feed("HEADERS:3 END_STREAM " OK "; DATA:3 'late'");
    ends_with(0, "STREAM_CLOSED");
}

#define RACERS                                                                                     \
    "DATA:1 'late'; WINDOW_UPDATE:1 10; PRIORITY:1 0 <10>; HEADERS:1 END_STREAM [x-t: 1]; "        \
    "RST_STREAM:1 CANCEL"

TEST(frames_that_race_with_a_reset_are_dropped)
{
    server();
    post(1);
    feed("RST_STREAM:1 CANCEL; " RACERS);
    events("CLOSED:1 peer_reset");
    reads(1, "CLOSED");
    sends(NOTHING);

    client();
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    reset(1, H2WS_CANCEL);
    sends("RST_STREAM:1 CANCEL");
    feed("HEADERS:1 " OK "; " RACERS);
    events("CLOSED:1 host_reset");
    reads(1, "CLOSED");
    sends(NOTHING);
}

TEST(the_peers_reset_retracts_ours_that_has_not_left)
{
    server();
    get(1);
    get(3);
    get(5);
    release(1);
    release(3);
    release(5);
    feed("RST_STREAM:3 CANCEL");
    sends("RST_STREAM:1 INTERNAL_ERROR; RST_STREAM:5 INTERNAL_ERROR");
}

TEST(window_update_and_reset_after_a_finished_exchange_are_dropped)
{
    server_with(H2WS_OPT_STRICT, 1);
    serves(1);
    feed("WINDOW_UPDATE:1 100; PRIORITY:1 0 <10>; RST_STREAM:1 CANCEL");
    sends(NOTHING);
    serves(3);
}

TEST(strict_mode_ends_the_connection_for_frames_after_the_peers_end)
{
    const char *rows[] = {
        "RST_STREAM:1 CANCEL; DATA:1 'late'", "RST_STREAM:1 CANCEL; HEADERS:1 END_STREAM " GET,
        "DATA:1 END_STREAM; DATA:1 'late'", "DATA:1 END_STREAM; HEADERS:1 END_STREAM " GET};

    EACH (frames, rows) {
        server_with(H2WS_OPT_STRICT, 1);
        post(1);
        respond(1, 200, "", H2WS_NO_BODY);
        sends("HEADERS:1 END_STREAM " OK);
        feed("%s", frames);
        ends_with(1, "STREAM_CLOSED");

        start(H2WS_CLIENT);
        set(H2WS_OPT_STRICT, 1);
        greet("");
        request(1, GET, H2WS_NO_BODY);
        sends("HEADERS:1 END_STREAM " GET);
        feed("HEADERS:1 " OK "; %s", frames);
        ends_with(0, "STREAM_CLOSED");
    }
}

TEST(strict_mode_ends_the_connection_for_an_id_that_goes_backwards)
{
    server_with(H2WS_OPT_STRICT, 1);
    serves(5);
    feed("HEADERS:3 END_STREAM " GET);
    ends_with(5, "PROTOCOL_ERROR");
}

TEST(strict_mode_drops_frames_after_our_own_reset)
{
    server_with(H2WS_OPT_STRICT, 1);
    post(1);
    release(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    feed(RACERS);
    sends(NOTHING);
    serves(3);
}

static void
serve_many(uint32_t count)
{
    server_with(H2WS_OPT_STRICT, 1);
    for (uint32_t i = 0; i < count; i++) {
        serves(2 * i + 1);
    }
}

TEST_ONCE(how_the_last_two_hundred_streams_closed_is_remembered)
{
    serve_many(200);
    feed("DATA:1 'late'");
    ends_with(399, "STREAM_CLOSED");
}

TEST_ONCE(frames_on_a_stream_that_closed_long_ago_are_dropped_in_strict_mode_too)
{
    serve_many(2000);
    feed("DATA:1 'late'; HEADERS:3 END_STREAM " GET);
    sends(NOTHING);
    serves(4001);
}

TEST_ONCE(an_old_stream_that_closes_late_does_not_disturb_the_memory_of_newer_ones)
{
    for (uint32_t span = 256; span <= 2048; span *= 2) {
        server_with(H2WS_OPT_STRICT, 1);
        get(1);
        post(1 + span);
        release(1 + span);
        respond(1, 200, "", H2WS_NO_BODY);
        sends("RST_STREAM:%u INTERNAL_ERROR; HEADERS:1 END_STREAM " OK, 1 + span);
        feed("DATA:%u 'in flight'", 1 + span);
        sends(NOTHING);
    }
}
