/* Flow control of what the peer sends. */
#include "script.h"

enum { MEBIBYTE = 1 << 20 };

/* The sum of the WINDOW_UPDATE frames for this stream. */
static int64_t
credit_in(const char *frames, uint32_t id)
{
    return sum_after(frames, id ? text("WINDOW_UPDATE:%u ", id) : "WINDOW_UPDATE ");
}

/* Returns the connection's window. */
static int64_t
server_and_its_window(void)
{
    feed(PREFACE "SETTINGS; SETTINGS ACK");
    return WINDOW + credit_in(output(), 0);
}

TEST(a_streams_credit_returns_only_as_the_host_consumes)
{
    const uint8_t *data;
    char buffer[10];

    server_with(H2WS_OPT_MAX_WINDOW, WINDOW);
    post(1);
    feed("DATA:1 #%u", WINDOW);
    holds(h2ws_stream_peek(stream(1), &data) > 0);
    sends(NOTHING);
    equal(h2ws_stream_read(stream(1), buffer, sizeof(buffer)), 10);
    sends(NOTHING);
    h2ws_stream_consume(stream(1), 39990);
    sends("WINDOW_UPDATE:1 40000");
    feed("DATA:1 #40000");
    h2ws_stream_consume(stream(1), SIZE_MAX);
    sends("WINDOW_UPDATE:1 %u", WINDOW);
}

TEST(a_stream_that_has_ended_gets_no_credit)
{
    server();
    post(1);
    feed("DATA:1 END_STREAM #%u", WINDOW);
    reads(1, "#%u END", WINDOW);
    sends(NOTHING);
}

TEST(data_past_a_streams_window_costs_that_stream)
{
    server();
    post(1);
    feed("DATA:1 #%u; DATA:1", WINDOW - 1);
    feed("DATA:1 PADDED <00> #1");
    sends("RST_STREAM:1 FLOW_CONTROL_ERROR");
    events("READABLE:1; CLOSED:1 stream_error");
    serves(3);
}

TEST(credit_counts_only_once_it_has_been_sent)
{
    server();
    post(1);
    feed("DATA:1 #%u", WINDOW);
    reads(1, "#%u AGAIN", WINDOW);
    feed("DATA:1 #1");
    sends("RST_STREAM:1 FLOW_CONTROL_ERROR");
}

TEST(padding_is_credited_without_the_host)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_WINDOW, 400);
    set(H2WS_OPT_MAX_WINDOW, 400);
    greet("");
    post(1);
    feed("DATA:1 PADDED <ff> 'x' #255");
    sends("WINDOW_UPDATE:1 256");
}

TEST(a_small_window_binds_only_after_the_peer_has_acknowledged_it)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_WINDOW, 100);
    set(H2WS_OPT_MAX_WINDOW, 100);
    feed(PREFACE "SETTINGS; HEADERS:1 " POST "; DATA:1 #5000");
    events("HEAD:1; READABLE:1");
    output();
    feed("SETTINGS ACK");
    reads(1, "#5000 AGAIN");
    sends("WINDOW_UPDATE:1 5000");
    feed("DATA:1 #100");
    sends(NOTHING);
    feed("DATA:1 #1");
    sends("RST_STREAM:1 FLOW_CONTROL_ERROR");
}

TEST_ONCE(stalled_streams_never_use_up_the_connections_window)
{
    start(H2WS_SERVER);
    int64_t window = server_and_its_window();

    for (uint32_t id = 1; id < 512; id += 2) {
        holds(window >= WINDOW);
        feed("HEADERS:%u " POST "; DATA:%u #%u", id, id, WINDOW);
        window += credit_in(output(), 0) - WINDOW;
    }
    equal(occurrences(pull_events(), "READABLE"), 256);
    between(script.peak_memory, 0, 256 * WINDOW * 3 / 2);
}

TEST_ONCE(data_that_races_with_a_reset_gives_its_credit_back_to_the_connection)
{
    start(H2WS_SERVER);
    int64_t initial = server_and_its_window(), window = initial;

    post(1);
    for (uint32_t id = 3; id < 3 + 2 * initial / WINDOW; id += 2) {
        post(id);
        release(id);
        sends("RST_STREAM:%u INTERNAL_ERROR", id);
        feed("DATA:%u #%u", id, WINDOW);
        window += credit_in(output(), 0) - WINDOW;
        between(window, initial / 4, initial);
    }
}

TEST_ONCE(data_past_the_connections_window_ends_it)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_WINDOW, LARGEST);
    int64_t window = server_and_its_window();

    post(1);
    for (; window > 0; window -= MEBIBYTE) {
        equal(feed("DATA:1 #%u", window < MEBIBYTE ? (unsigned)window : MEBIBYTE), H2WS_OK);
        h2ws_stream_consume(stream(1), SIZE_MAX);
    }
    feed("DATA:1 #1");
    ends_with(1, "FLOW_CONTROL_ERROR");
}

/* The peer fills the window and the host takes it all, again and again. Returns the last window. */
static int64_t
upload_eagerly(uint32_t id)
{
    int64_t window = WINDOW;

    post(id);
    for (int round = 0; round < 10; round++) {
        for (; window > 0; window -= MEBIBYTE) {
            feed("DATA:%u #%u", id, window < MEBIBYTE ? (unsigned)window : MEBIBYTE);
        }
        events("READABLE:%u", id);
        h2ws_stream_consume(stream(id), SIZE_MAX);
        window = credit_in(output(), id);
    }
    return window;
}

TEST_ONCE(a_window_grows_while_the_host_keeps_up)
{
    server();
    equal(upload_eagerly(1), 2 * MEBIBYTE);
}

TEST(a_window_does_not_grow_for_a_host_that_lags)
{
    server();
    post(1);
    feed("DATA:1 #%u", WINDOW);
    for (int round = 0; round < 3; round++) {
        h2ws_stream_consume(stream(1), 40000);
        sends("WINDOW_UPDATE:1 40000");
        feed("DATA:1 #40000");
    }
}

TEST_ONCE(growth_is_capped_for_the_connection_and_returns_with_its_stream)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_MAX_WINDOW, WINDOW + 200000);
    set(H2WS_OPT_WINDOW_GROWTH, 300000);
    greet("");
    equal(upload_eagerly(1), WINDOW + 200000);
    equal(upload_eagerly(3), WINDOW + 100000);
    equal(upload_eagerly(5), WINDOW);
    release(1);
    equal(upload_eagerly(7), WINDOW + 200000);
}

TEST_ONCE(a_slow_peer_gives_its_growth_back)
{
    server();
    int64_t window = upload_eagerly(1);

    for (int round = 0; round < 20; round++) {
        int64_t size = window < MEBIBYTE ? window : MEBIBYTE;

        elapse(10 * SECOND);
        feed("DATA:1 #%u", (unsigned)size);
        h2ws_stream_consume(stream(1), SIZE_MAX);
        window += credit_in(output(), 1) - size;
    }
    equal(window, WINDOW);
}

/* ---- A distant peer ---- */

enum { FAR = 100, OWN = 2 * MEBIBYTE, LOAN = 16 * MEBIBYTE };

static void
distant_server(unsigned round_trip, unsigned loan)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_DISTANT_WINDOW, loan);
    feed(PREFACE "SETTINGS");
    output();
    elapse(round_trip);
    feed("SETTINGS ACK");
}

/* Returns the credit that comes back. The host takes each part at once, or nothing. */
static int64_t
send_body(uint32_t id, int64_t size, bool taken)
{
    int64_t credit = 0;

    for (; size > 0; size -= MEBIBYTE / 4) {
        feed("DATA:%u #%u", id, size < MEBIBYTE / 4 ? (unsigned)size : MEBIBYTE / 4);
        h2ws_stream_consume(stream(id), taken ? SIZE_MAX : 0);
        credit += credit_in(output(), id);
    }
    pull_events();
    return credit;
}

/* Opens an upload, and returns its window once the host has taken the first one. */
static int64_t
second_window(uint32_t id, const char *fields)
{
    feed("HEADERS:%u " POST "%s", id, fields);
    events("HEAD:%u", id);
    return send_body(id, WINDOW, true);
}

TEST_ONCE(a_distant_body_of_50_mebibytes_takes_four_round_trips_and_no_memory)
{
    int64_t left = 50 * MEBIBYTE, window = WINDOW;
    int round_trips = 0;

    distant_server(FAR, LOAN);
    post(1);
    for (; left > 0; round_trips++) {
        left -= window;
        window = send_body(1, window, true);
        elapse(FAR);
    }
    equal(round_trips, 4);
    between(script.peak_memory, 0, MEBIBYTE);
}

TEST_ONCE(a_loan_follows_the_round_trip)
{
    static const unsigned cases[][2] = {
        {0, 0}, {8, 0}, {20, 3 * MEBIBYTE}, {FAR, LOAN}, {50 * SECOND, LOAN}};

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        distant_server(cases[i][0], LOAN);
        equal(second_window(1, ""), 2 * WINDOW + cases[i][1]);
    }
}

TEST(nothing_is_lent_by_default)
{
    start(H2WS_SERVER);
    feed(PREFACE "SETTINGS");
    output();
    elapse(FAR);
    feed("SETTINGS ACK");
    equal(second_window(1, ""), 2 * WINDOW);
}

TEST(nothing_is_lent_while_the_host_lags)
{
    distant_server(FAR, LOAN);
    post(1);
    feed("DATA:1 #%u", WINDOW);
    h2ws_stream_consume(stream(1), WINDOW - 1);
    sends("WINDOW_UPDATE:1 %u", WINDOW - 1);
}

TEST(nothing_is_lent_to_a_slow_peer)
{
    distant_server(FAR, LOAN);
    post(1);
    elapse(2 * FAR + 1);
    equal(send_body(1, WINDOW, true), 2 * WINDOW);
}

TEST(nothing_is_lent_to_a_tunnel)
{
    distant_server(FAR, LOAN);
    feed("HEADERS:1 [:method: CONNECT][:authority: a.test:443]");
    events("HEAD:1");
    respond(1, 200, "", 0);
    equal(send_body(1, WINDOW, true), 2 * WINDOW);
}

TEST(uploads_borrow_only_what_their_lengths_need)
{
    distant_server(FAR, LOAN);
    equal(second_window(1, "[content-length: 10000000]"), 10000000 - WINDOW);
    equal(second_window(3, "[content-length: 100000]"), 2 * WINDOW);
    equal(second_window(5, ""), 2 * WINDOW + LOAN - (10000000 - 3 * WINDOW));
}

TEST_ONCE(a_window_still_grows_beside_an_upload_that_has_the_whole_loan)
{
    distant_server(FAR, LOAN);
    equal(second_window(1, ""), 2 * WINDOW + LOAN);
    equal(upload_eagerly(3), OWN);
}

TEST(a_loan_returns_once_the_host_has_the_whole_body)
{
    distant_server(FAR, LOAN);
    equal(second_window(1, ""), 2 * WINDOW + LOAN);
    feed("DATA:1 END_STREAM 'last'");
    events("READABLE:1");
    equal(second_window(3, ""), 2 * WINDOW);
    reads(1, "'last' END");
    equal(second_window(5, ""), 2 * WINDOW + LOAN);
    feed("DATA:5 END_STREAM");
    events("READABLE:5");
    equal(second_window(7, ""), 2 * WINDOW + LOAN);
}

TEST(a_reset_stream_keeps_its_loan_as_long_as_its_bytes)
{
    distant_server(FAR, LOAN);
    equal(second_window(1, ""), 2 * WINDOW + LOAN);
    feed("DATA:1 'unread'; RST_STREAM:1 CANCEL");
    pull_events();
    equal(second_window(3, ""), 2 * WINDOW);
    release(1);
    equal(second_window(5, ""), 2 * WINDOW + LOAN);
}

TEST_ONCE(a_slow_host_pays_the_loan_back_before_its_peer_gets_credit)
{
    distant_server(FAR, LOAN);
    int64_t window = second_window(1, "");

    equal(send_body(1, window, false), 0);
    for (int paid = 0; paid < LOAN; paid += MEBIBYTE) {
        elapse(2 * FAR + 1);
        h2ws_stream_consume(stream(1), MEBIBYTE);
        sends(NOTHING);
    }
    elapse(2 * FAR + 1);
    h2ws_stream_consume(stream(1), WINDOW);
    sends("WINDOW_UPDATE:1 %u", WINDOW);
    equal(second_window(3, ""), 2 * WINDOW + LOAN);
}

/* The peer holds its acknowledgement back to seem distant, and each handler reads, then stalls. */
TEST_ONCE(stalled_handlers_leave_at_most_40_mebibytes_unread)
{
    int64_t unread = 0;

    distant_server(10 * SECOND, LOAN);
    for (uint32_t id = 1; id < 512; id += 2) {
        int64_t window = second_window(id, "");

        window = id < 16 ? send_body(id, send_body(id, window, true), true) : window;
        equal(send_body(id, window, false), 0);
        unread += window;
    }
    between(unread, 36 * MEBIBYTE, 40 * MEBIBYTE);
    between(script.peak_memory, unread, 60 * MEBIBYTE);
}

TEST_ONCE(no_loan_takes_a_window_past_the_largest)
{
    distant_server(50 * SECOND, LARGEST);
    equal(second_window(1, ""), LARGEST);
    equal(send_body(1, 2 * WINDOW, true), 2 * WINDOW);
}
