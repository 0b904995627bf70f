/* Stream rules: closing, using a closed stream, and releasing one. */
#include "script.h"

static void
refuses_every_write(uint32_t id)
{
    holds(h2ws_stream_closed(stream(id)));
    equal(h2ws_stream_write(stream(id), BYTES("'late'")), H2WS_CLOSED);
    equal(h2ws_stream_offer(stream(id), 10), H2WS_CLOSED);
    equal(h2ws_stream_end(stream(id), FIELDS("[x-t: 1]")),
          info(id, CAUSE) == H2WS_CAUSE_COMPLETE ? H2WS_OK : H2WS_CLOSED);
    equal(info(id, ROOM), 0);
    reset(id, H2WS_INTERNAL_ERROR);
    sends(NOTHING);
}

TEST(a_reset_closes_the_stream_before_any_event_is_pulled)
{
    server();
    get(1);
    holds(!h2ws_stream_closed(stream(1)));
    equal(info(1, CAUSE), H2WS_CAUSE_NONE);

    feed("RST_STREAM:1 CANCEL");
    holds(h2ws_stream_closed(stream(1)));
    equal(info(1, ERROR), H2WS_CANCEL);
    equal(h2ws_stream_respond(stream(1), 200, NULL, 0, 0), H2WS_CLOSED);
    refuses_every_write(1);
    events("CLOSED:1 peer_reset");
    release(1);
    sends(NOTHING);
    logged_nothing();
}

TEST(a_reset_closes_a_clients_stream_at_once)
{
    client();
    request(1, POST, 0);
    sends("HEADERS:1 " POST);
    write_body(1, "'unsent'");
    feed("RST_STREAM:1 INTERNAL_ERROR");
    refuses_every_write(1);
    events("CLOSED:1 peer_reset");
    equal(info(1, ERROR), H2WS_INTERNAL_ERROR);
    reads(1, "CLOSED");
}

TEST(a_reset_drops_the_unsent_response)
{
    server();
    get(1);
    respond(1, 103, "[link: </a>]", 0);
    respond(1, 200, "[x-new: entry]", 0);
    write_body(1, "'body'");
    equal(h2ws_stream_end(stream(1), FIELDS("[x-t: 1]")), H2WS_OK);
    feed("RST_STREAM:1 CANCEL");
    sends(NOTHING);
    events("CLOSED:1 peer_reset");

    /* The dropped block must not have entered the HPACK table. */
    get(3);
    respond(3, 200, "[x-new: entry]", H2WS_NO_BODY);
    sends("HEADERS:3 END_STREAM " OK "[x-new: entry]");
}

TEST(the_hosts_reset_replaces_its_unsent_frames)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'body'");
    reset(1, H2WS_INTERNAL_ERROR);
    holds(h2ws_stream_closed(stream(1)));
    sends("RST_STREAM:1 INTERNAL_ERROR");
    events("CLOSED:1 host_reset");
    refuses_every_write(1);
}

TEST(a_request_reset_before_it_is_framed_uses_no_id)
{
    client();
    request(99, GET, H2WS_NO_BODY);
    equal(info(99, ID), 0);
    reset(99, H2WS_CANCEL);
    sends(NOTHING);
    events("CLOSED:99 host_reset");
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    equal(info(1, ID), 1);
}

TEST(a_stream_that_closes_in_several_ways_gets_one_event)
{
    server();
    post(1);
    feed("RST_STREAM:1 CANCEL; RST_STREAM:1 CANCEL");
    reset(1, H2WS_CANCEL);
    h2ws_conn_abort(script.conn, H2WS_INTERNAL_ERROR);
    h2ws_conn_lost(script.conn);
    events("CLOSED:1 peer_reset");
    events(NOTHING);
    pull_log();
}

TEST(a_finished_exchange_closes_as_complete)
{
    server();
    get(1);
    respond(1, 204, "", H2WS_NO_BODY);
    holds(!h2ws_stream_closed(stream(1)));
    sends("HEADERS:1 END_STREAM [:status: 204]");
    events("CLOSED:1 complete");
    refuses_every_write(1);
    reads(1, "END");
}

TEST(what_arrived_stays_readable_after_a_reset)
{
    server();
    post(1);
    feed("DATA:1 'last words'; RST_STREAM:1 CANCEL");
    events("READABLE:1; CLOSED:1 peer_reset");
    head_is(1, POST);
    reads(1, "'last words' CLOSED");
    sends(NOTHING);
}

TEST(a_body_that_ended_before_the_reset_reads_as_whole)
{
    server();
    post(1);
    feed("DATA:1 END_STREAM 'all'; RST_STREAM:1 CANCEL");
    events("READABLE:1; CLOSED:1 peer_reset");
    reads(1, "'all' END");
}

TEST(a_client_gets_head_readable_closed_in_that_order)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    feed("HEADERS:1 " OK "; DATA:1 'part'; RST_STREAM:1 INTERNAL_ERROR");
    events("HEAD:1 200; READABLE:1; CLOSED:1 peer_reset");
    reads(1, "'part' CLOSED");
}

TEST(a_handle_outlives_its_connection)
{
    server();
    post(1);
    feed("DATA:1 'kept'");
    h2ws_conn_free(script.conn);
    script.conn = NULL;
    holds(h2ws_stream_closed(stream(1)));
    equal(h2ws_stream_respond(stream(1), 200, NULL, 0, 0), H2WS_CLOSED);
    head_is(1, POST);
    reads(1, "'kept' CLOSED");
    release(1);
    equal(script.memory, 0);
}

TEST(a_lost_connection_closes_every_stream_silently)
{
    server();
    get(1);
    post(3);
    respond(1, 200, "", 0);
    feed("HEADERS:5 END_STREAM " GET);
    h2ws_conn_lost(script.conn);
    events("CLOSED:1 connection_lost; CLOSED:3 connection_lost");
    sends(NOTHING);
    holds(h2ws_conn_finished(script.conn));
    equal(feed("PING #8"), H2WS_CLOSED);
}

TEST(a_connection_that_times_out_gives_that_cause_to_every_stream)
{
    server();
    get(1);
    post(3);
    respond(1, 200, "", 0);
    h2ws_conn_time_out(script.conn);
    h2ws_conn_lost(script.conn);
    events("CLOSED:1 timeout; CLOSED:3 timeout");
    sends(NOTHING);
    holds(h2ws_conn_finished(script.conn));
}

TEST(a_finished_response_drains_after_its_release)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=2");
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'hello'");
    end_body(1);
    holds(!release(1));
    sends("HEADERS:1 " OK "; DATA:1 'he'");
    feed("WINDOW_UPDATE:1 100");
    sends("DATA:1 END_STREAM 'llo'");
    events(NOTHING);
}

TEST(an_unanswered_request_is_reset_by_its_release)
{
    server();
    get(1);
    release(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    events(NOTHING);
}

TEST(a_truncated_response_is_reset_by_its_release_and_never_ended)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'part'");
    sends("HEADERS:1 " OK "; DATA:1 'part'");
    release(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
}

TEST(a_client_cancels_a_stream_that_it_releases_early)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    release(1);
    sends("RST_STREAM:1 CANCEL");
    feed("HEADERS:1 " OK "; DATA:1 END_STREAM 'moot'");
    events(NOTHING);
    sends(NOTHING);
}

TEST(a_release_withdraws_the_events_that_were_waiting)
{
    server();
    post(1);
    feed("DATA:1 'unread'; RST_STREAM:1 CANCEL");
    release(1);
    events(NOTHING);
    sends(NOTHING);
}

TEST(an_early_refusal_stops_the_upload_with_no_error)
{
    server();
    post(1);
    respond(1, 413, "", 0);
    write_body(1, "'too large'");
    end_body(1);
    release(1);
    sends("HEADERS:1 [:status: 413]; DATA:1 END_STREAM 'too large'; RST_STREAM:1 NO_ERROR");
    feed("DATA:1 'in flight'; DATA:1 END_STREAM");
    sends(NOTHING);
    serves(3);
}

TEST(an_upload_goes_on_after_the_response_while_the_host_holds_it)
{
    server();
    post(1);
    respond(1, 200, "", H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " OK);
    feed("DATA:1 END_STREAM 'rest'");
    events("READABLE:1; CLOSED:1 complete");
    reads(1, "'rest' END");
    sends(NOTHING);
}

TEST(an_upload_that_ends_before_the_refusal_leaves_is_not_reset)
{
    server();
    post(1);
    respond(1, 403, "", H2WS_NO_BODY);
    release(1);
    feed("DATA:1 END_STREAM 'rest'");
    sends("HEADERS:1 END_STREAM [:status: 403]");
}

TEST(a_client_keeps_a_response_that_stops_its_upload)
{
    client();
    request(1, POST, 0);
    sends("HEADERS:1 " POST);
    write_body(1, "'moot'");
    feed("HEADERS:1 [:status: 413]; DATA:1 END_STREAM 'no'; RST_STREAM:1 NO_ERROR");
    events("HEAD:1 413; READABLE:1; CLOSED:1 complete");
    reads(1, "'no' END");
    sends(NOTHING);
}

TEST(a_connection_error_sticks)
{
    server();
    get(1);
    post(3);
    respond(1, 200, "", 0);
    equal(feed("PING:1 #8; HEADERS:5 END_STREAM " GET "; PING #8"), H2WS_CLOSED);
    holds(!h2ws_conn_finished(script.conn));
    events("CLOSED:1 connection_error; CLOSED:3 connection_error");
    equal(info(3, ERROR), H2WS_PROTOCOL_ERROR);
    ends_with(3, "PROTOCOL_ERROR");
    logged(INFO, "PING");

    equal(feed("SETTINGS:1; PING #8"), H2WS_CLOSED);
    h2ws_conn_abort(script.conn, H2WS_INTERNAL_ERROR);
    h2ws_conn_shutdown(script.conn, true);
    refuses_every_write(1);
    equal(h2ws_conn_deadline(script.conn), H2WS_NEVER);
    logged_nothing();
}

TEST(a_clients_connection_error_sticks)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " GET);
    request(3, GET, H2WS_NO_BODY);
    feed("WINDOW_UPDATE 0; HEADERS:1 END_STREAM " OK);
    events("CLOSED:1 connection_error; CLOSED:3 connection_error");
    ends_with(0, "PROTOCOL_ERROR");
    equal(h2ws_conn_request(script.conn, FIELDS(GET), 0, handle_for(5)), H2WS_CLOSED);
}

TEST(the_host_can_abort_a_connection)
{
    server();
    get(1);
    h2ws_conn_abort(script.conn, H2WS_INADEQUATE_SECURITY);
    events("CLOSED:1 connection_error");
    ends_with(1, "INADEQUATE_SECURITY");
}

TEST(an_abort_before_any_input_still_starts_with_settings)
{
    start(H2WS_SERVER);
    h2ws_conn_abort(script.conn, H2WS_INADEQUATE_SECURITY);
    const char *frames = output();
    holds(strstr(frames, "SETTINGS ") == frames);
    same_text(strrchr(frames, ';'), "; GOAWAY 0 INADEQUATE_SECURITY");
}
