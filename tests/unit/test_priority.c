/* RFC 9218, and how streams share a connection. */
#include "script.h"

/* Opens streams 1, 3, ... with these Priority values, each with two frames of body ready. */
static void
respond_to(const char *first, const char *second, const char *third)
{
    const char *priorities[] = {first, second, third};

    server_with(H2WS_OPT_MAX_DATA_FRAME, 2);
    for (uint32_t i = 0, id = 1; i < COUNT(priorities); i++, id += 2) {
        feed("HEADERS:%u END_STREAM " GET "%s", id,
             priorities[i] ? text("[priority: %s]", priorities[i]) : "");
        events("HEAD:%u", id);
        respond(id, 200, "", 0);
        sends("HEADERS:%u " OK, id);
    }
    for (uint32_t id = 1; id <= 5; id += 2) {
        write_body(id, "'aabb'");
    }
}

/* The stream of each DATA frame, in order. */
static const char *
order_of(const char *frames)
{
    static sheet ids;

    sheet_clear(&ids);
    while ((frames = strstr(frames, "DATA:"))) {
        frames += strlen("DATA:");
        sheet_add(&ids, frames, 1);
    }
    return (const char *)ids.data;
}

#define sends_in_order(ids) same_text(order_of(output()), ids)

TEST(streams_without_a_priority_take_turns)
{
    respond_to(NULL, NULL, NULL);
    sends_in_order("135135");
}

TEST(a_more_urgent_stream_goes_first)
{
    respond_to("u=5", NULL, "u=0");
    sends_in_order("553311");
}

TEST(equally_urgent_streams_go_one_after_the_other_unless_incremental)
{
    respond_to("u=2", "u=2", "u=2");
    sends_in_order("113355");
    respond_to("u=2, i", "i=?1,u=2", "u=2;x=1, other=\"a\", i");
    sends_in_order("135135");
}

TEST(a_priority_that_is_out_of_range_or_garbled_is_the_default)
{
    const char *rows[] = {"u=8", "u=-1", "u=10", "u=", "u", "uu=0", ",,;", "u=0.5"};

    EACH (priority, rows) {
        respond_to("u=4", priority, "u=2");
        sends_in_order("553311");
    }
}

TEST(priority_update_moves_a_stream_that_is_waiting)
{
    respond_to("u=1", "u=2", "u=3");
    feed("PRIORITY_UPDATE 5 'u=0'; PRIORITY_UPDATE 1 'u=7'");
    sends_in_order("553311");
}

TEST(priority_update_may_come_before_its_request_and_after_its_end)
{
    respond_to("u=1", "u=1", "u=1");
    feed("RST_STREAM:5 CANCEL; PRIORITY_UPDATE 5 'u=0'; PRIORITY_UPDATE 7 'u=0'");
    events("CLOSED:5 peer_reset");
    feed("HEADERS:7 END_STREAM " GET "[priority: u=7]");
    events("HEAD:7");
    respond(7, 200, "", 0);
    write_body(7, "'aabb'");
    sends_in_order("771133");
}

TEST(a_malformed_priority_update_ends_the_connection)
{
    const char *rows[] = {"PRIORITY_UPDATE 0 'u=1'", "PRIORITY_UPDATE 2 'u=1'"};

    EACH (frame, rows) {
        server();
        feed("%s", frame);
        ends_with(0, "PROTOCOL_ERROR");
    }
    server();
    feed("PRIORITY_UPDATE <000001>");
    ends_with(0, "FRAME_SIZE_ERROR");
}

TEST(an_urgent_stream_without_window_does_not_hold_up_the_others)
{
    respond_to("u=0", "u=3", "u=7");
    feed("SETTINGS INITIAL_WINDOW_SIZE=0; WINDOW_UPDATE:5 4; WINDOW_UPDATE:3 2");
    sends_in_order("355");
    feed("WINDOW_UPDATE:3 2; WINDOW_UPDATE:1 4");
    sends_in_order("113");
}

TEST(streams_take_turns_at_a_connection_window_that_opens_in_steps)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=1000000");
    for (uint32_t id = 1; id <= 5; id += 2) {
        get(id);
        respond(id, 200, "", 0);
        offer(id, 1000000);
    }
    sends_in_order("1351");
    for (int round = 1; round <= 6; round++) {
        feed("WINDOW_UPDATE 16384");
        sends("DATA:%d #16384", 1 + 2 * (round % 3));
    }
}

TEST(a_websocket_message_does_not_wait_for_a_download)
{
    const char *rows[] = {"", "[priority: u=3]", "[priority: u=0, i]"};

    EACH (priority, rows) {
        server();
        feed("HEADERS:1 END_STREAM " GET "%s; HEADERS:3 " WEBSOCKET, priority);
        events("HEAD:1; HEAD:3");
        equal(h2ws_ws_accept(stream(3), NULL, 0), H2WS_OK);
        respond(1, 200, "", 0);
        output();
        offer(1, 1000000);
        equal(h2ws_ws_send(stream(3), H2WS_TEXT, "echo", 4, true), H2WS_OK);
        between(strcspn(order_of(output()), "3"), 0, 1);
    }
}

TEST(the_least_urgent_stream_is_not_starved)
{
    respond_to("u=0", "u=7", "u=7");
    write_body(1, "#1000");
    const char *order = order_of(output());

    holds(strncmp(order, "1111111111", 10) == 0);
    between(strcspn(order, "3"), 10, 200);
}

TEST(a_busy_websocket_does_not_starve_a_download)
{
    server();
    feed("HEADERS:1 END_STREAM " GET "; HEADERS:3 " WEBSOCKET);
    events("HEAD:1; HEAD:3");
    equal(h2ws_ws_accept(stream(3), NULL, 0), H2WS_OK);
    respond(1, 200, "", 0);
    offer(1, 1000000);
    equal(h2ws_ws_send(stream(3), H2WS_BINARY, BYTES("#60000"), true), H2WS_OK);
    sends_in_order("3131");
}
