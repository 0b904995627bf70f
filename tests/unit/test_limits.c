/* Each limit: its error, its one log line, its metric, and the memory that a peer can cause. */
#include "script.h"

enum { RESETS = 2000, OVERHEAD = 10000, UNREAD = 4096, KIBIBYTE = 1024 };

static void
tripped(const char *limit)
{
    equal(occurrences(pull_log(), "WARN "), 1);
    equal(refusals(limit), 1);
}

/* Feeds the frames, in which each "%1$u" is a new id, and returns which round was the last. */
static uint32_t
flood(const char *frames, bool peer_reads)
{
    uint32_t round = 1;

    for (; round < 4 * OVERHEAD && feed(frames, 2 * round + 1) == H2WS_OK; round++) {
        if (peer_reads) {
            output();
        }
    }
    same_text(strrchr(output(), ' '), " ENHANCE_YOUR_CALM");
    holds(h2ws_conn_finished(script.conn));
    return round;
}

TEST_ONCE(rapid_resets_and_provoked_ones_end_the_connection)
{
    const char *rows[] = {"HEADERS:%1$u END_STREAM " GET "; RST_STREAM:%1$u CANCEL",
                          "HEADERS:%1$u END_STREAM " GET "; WINDOW_UPDATE:%1$u 0",
                          "HEADERS:%1$u END_STREAM " GET "; WINDOW_UPDATE:%1$u 0x7fffffff",
                          "HEADERS:%1$u END_STREAM " GET "; DATA:%1$u 'late'",
                          "HEADERS:%1$u " POST "[content-length: 1]; DATA:%1$u 'long'",
                          "HEADERS:%1$u " POST "; HEADERS:%1$u [x-t: 1]",
                          "HEADERS:%1$u END_STREAM " GET "[X-Upper: 1]"};

    EACH (frames, rows) {
        for (int strict = 0; strict <= 1; strict++) {
            server_with(H2WS_OPT_STRICT, strict);
            equal(flood(frames, true), RESETS + 1 + (strict ? 0 : RESETS / 2 + 1));
            events(NOTHING);
            tripped("resets");
            between(script.peak_memory, 0, 8 * KIBIBYTE);
        }
    }
}

TEST_ONCE(a_client_that_cancels_too_much_keeps_its_open_streams)
{
    const uint32_t last = 2 * RESETS + 3;

    server();
    get(1);
    for (uint32_t id = 3; id <= last; id += 2) {
        sends(NOTHING);
        feed("HEADERS:%u END_STREAM " GET "; RST_STREAM:%u CANCEL", id, id);
    }
    sends("GOAWAY %u NO_ERROR", last);
    tripped("resets");

    feed("HEADERS:%u END_STREAM " GET, last + 2);
    events(NOTHING);
    respond(1, 200, "", H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " OK);
    holds(h2ws_conn_finished(script.conn));
}

TEST_ONCE(both_kinds_of_reset_share_one_budget_that_time_refills)
{
    server();
    for (uint32_t id = 1; id < 2 * RESETS; id += 2) {
        feed("HEADERS:%u END_STREAM " GET "; %s:%u 0", id,
             id % 4 == 1 ? "RST_STREAM" : "WINDOW_UPDATE", id);
        output();
    }
    elapse(SECOND);
    for (uint32_t i = 0, id = 2 * RESETS + 1; i <= 100; i++, id += 2) {
        feed("HEADERS:%u END_STREAM " GET "; RST_STREAM:%u CANCEL", id, id);
        sends("%s", i < 100 ? NOTHING : text("GOAWAY %u NO_ERROR", id));
    }
    tripped("resets");
}

TEST(handlers_of_reset_streams_make_new_requests_wait)
{
    server_with(H2WS_OPT_MAX_STREAMS, 2);
    get(1);
    get(3);
    feed("RST_STREAM:1 CANCEL; RST_STREAM:3 CANCEL; HEADERS:5 END_STREAM " GET "; HEADERS:7 " POST
         "; DATA:7 END_STREAM 'kept'");
    events("CLOSED:1 peer_reset; CLOSED:3 peer_reset");
    sends(NOTHING);
    release(1);
    events("HEAD:5");
    release(3);
    events("HEAD:7; READABLE:7");
    reads(7, "'kept' END");
}

TEST(a_stream_past_the_advertised_limit_is_refused)
{
    server_with(H2WS_OPT_MAX_STREAMS, 1);
    post(1);
    feed("HEADERS:3 " POST "[x-sync: 1]; DATA:3 'moot'; HEADERS:5 END_STREAM " GET);
    sends("RST_STREAM:3 REFUSED_STREAM; RST_STREAM:5 REFUSED_STREAM");
    logged(WARN, "more than 1 concurrent streams");
    equal(refusals("concurrent_streams"), 2);

    feed("RST_STREAM:1 CANCEL; HEADERS:7 END_STREAM " GET "[x-sync: 1]");
    release(1);
    events("HEAD:7");
    head_is(7, GET "[x-sync: 1]");
}

TEST_ONCE(a_flood_of_frames_that_carry_nothing_ends_the_connection)
{
    const char *rows[] = {"PING #8",
                          "PING ACK #8",
                          "SETTINGS",
                          "SETTINGS ACK",
                          "PRIORITY:%u 0 <10>",
                          "PRIORITY_UPDATE %u 'u=1'",
                          "WINDOW_UPDATE 1",
                          "WINDOW_UPDATE:5 1",
                          "DATA:5",
                          "DATA:5 PADDED <00>",
                          "DATA:3 'x'",
                          "RST_STREAM:3 CANCEL",
                          ("HEADERS:3 END_STREAM " GET),
                          "GOAWAY 0 NO_ERROR",
                          "UNKNOWN"};

    EACH (frame, rows) {
        server();
        post(5);
        equal(flood(frame, true), OVERHEAD + 1);
        tripped("overhead_frames");
        between(script.peak_memory, 0, 8 * KIBIBYTE);
    }
}

TEST_ONCE(a_client_limits_a_servers_flood_too)
{
    client();
    between(flood("PING #8", true), OVERHEAD - 10, OVERHEAD);
    tripped("overhead_frames");
}

TEST_ONCE(large_frames_that_carry_nothing_count_by_their_size)
{
    server();
    between(flood("UNKNOWN #16384", true), 100, 300);
    tripped("overhead_frames");

    /* Dropped header blocks cost less: an honest client's large requests may cross a GOAWAY. */
    server();
    serves(1);
    between(flood("HEADERS:1 END_STREAM [!x-a: #10000]", true), 3000, 4000);
    tripped("overhead_frames");
}

TEST_ONCE(a_peer_that_never_reads_its_replies_is_ended_sooner)
{
    const char *rows[] = {"PING #8", "SETTINGS"};

    EACH (frame, rows) {
        server();
        equal(flood(frame, false), UNREAD + 1);
        tripped("unread_replies");
        between(script.peak_memory, 0, 256 * KIBIBYTE);
    }
}

TEST_ONCE(a_window_opened_a_byte_at_a_time_is_a_flood)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    get(1);
    respond(1, 200, "", 0);
    offer(1, 1000000);
    equal(flood("WINDOW_UPDATE:1 1", true), OVERHEAD + 1);
    tripped("overhead_frames");
}

TEST_ONCE(an_endless_header_block_ends_the_connection)
{
    const char *rows[] = {"CONTINUATION:1 MORE", "CONTINUATION:1 MORE <82>",
                          "CONTINUATION:1 MORE #16384"};

    EACH (frame, rows) {
        server();
        feed("HEADERS:1 MORE " GET);
        between(flood(frame, true), 16, 513);
        tripped("header_block");
        between(script.peak_memory, 0, 1024 * KIBIBYTE);
    }
}

TEST(a_head_one_byte_over_the_limit_gets_431_and_the_table_stays_in_step)
{
    /* RFC 9113 6.5.2: a field counts its name, its value and 32. GET is 172, and x-a 35 + 794. */
    server_with(H2WS_OPT_MAX_HEADER_LIST, 1000);
    feed("HEADERS:1 END_STREAM " GET "[x-a: #794]; HEADERS:3 " POST "[x-a: #900][x-sync: 1]");
    events(NOTHING);
    sends("HEADERS:1 END_STREAM [:status: 431]; HEADERS:3 END_STREAM [:status: 431]; "
          "RST_STREAM:3 NO_ERROR");
    logged(WARN, "more than 1000 bytes");
    equal(refusals("header_list"), 2);

    feed("HEADERS:5 END_STREAM " GET "[x-a: #793]; HEADERS:7 END_STREAM " GET "[x-sync: 1]");
    events("HEAD:5; HEAD:7");
    head_is(7, GET "[x-sync: 1]");
}

TEST_ONCE(an_hpack_bomb_costs_its_stream_and_little_memory)
{
    const char *rows[] = {"[x-a: #3000]", "[cookie: #3000]", "<60 01> 'a'", "<60 00>",
                          "<40 01> 'a' <00>"};
    static char references[2 * 12000 + 1];

    for (size_t i = 0; i < sizeof(references) - 1; i++) {
        references[i] = "be"[i % 2];
    }
    EACH (entry, rows) {
        server();
        feed("HEADERS:1 END_STREAM " GET "%s <%s>", entry, references);
        events(NOTHING);
        sends("HEADERS:1 END_STREAM [:status: 431]");
        tripped("header_list");
        between(script.peak_memory, 0, 256 * KIBIBYTE);
    }
}

TEST(oversize_trailers_and_responses_cost_their_stream)
{
    server_with(H2WS_OPT_MAX_HEADER_LIST, 1000);
    post(1);
    feed("HEADERS:1 END_STREAM [x-t: #1000]");
    sends("RST_STREAM:1 ENHANCE_YOUR_CALM");
    reads(1, "CLOSED");
    tripped("header_list");

    client();
    request(1, GET, H2WS_NO_BODY);
    output();
    feed("HEADERS:1 " OK "[x-a: #40000][x-b: #40000]");
    sends("RST_STREAM:1 ENHANCE_YOUR_CALM");
    tripped("header_list");
}

TEST(endless_interim_responses_cost_their_stream)
{
    client();
    request(1, GET, H2WS_NO_BODY);
    output();
    for (int i = 0; i < 32; i++) {
        feed("HEADERS:1 [:status: 103]");
    }
    sends(NOTHING);
    feed("HEADERS:1 [:status: 103]");
    sends("RST_STREAM:1 PROTOCOL_ERROR");
}

TEST_ONCE(hints_for_a_peer_that_does_not_read_are_left_out)
{
    server();
    get(1);
    for (int i = 0; i < 1000; i++) {
        respond(1, 103, "[link: </a>]", 0);
    }
    respond(1, 200, "", H2WS_NO_BODY);
    const char *frames = output();

    equal(occurrences(frames, "103"), 16);
    same_text(strrchr(frames, ';'), "; HEADERS:1 END_STREAM " OK);
}

TEST(flow_control_errors_past_their_own_limit_end_the_connection)
{
    server_with(H2WS_OPT_MAX_FLOW_ERRORS, 2);
    for (uint32_t id = 1; id <= 3; id += 2) {
        feed("HEADERS:%u " POST "; WINDOW_UPDATE:%u %u", id, id, LARGEST);
        sends("RST_STREAM:%u FLOW_CONTROL_ERROR", id);
    }
    pull_log();
    feed("HEADERS:5 " POST "; WINDOW_UPDATE:5 %u", LARGEST);
    ends_with(5, "ENHANCE_YOUR_CALM");
    equal(occurrences(pull_log(), "broke flow control on more than 2 streams"), 1);
}
