/* Flow control of what this side sends, its bounds, and bytes that the host only offers. */
#include "script.h"

static void
respond_with_window(unsigned window)
{
    start(H2WS_SERVER);
    greet(text("INITIAL_WINDOW_SIZE=%u", window));
    get(1);
    respond(1, 200, "", 0);
    sends("HEADERS:1 " OK);
}

TEST(data_obeys_the_streams_window)
{
    respond_with_window(3);
    write_body(1, "'abcdefgh'");
    sends("DATA:1 'abc'");
    equal(info(1, UNSENT), 5);
    feed("WINDOW_UPDATE 100");
    sends(NOTHING);
    feed("WINDOW_UPDATE:1 1; WINDOW_UPDATE:1 1");
    sends("DATA:1 'de'");
}

TEST(data_obeys_the_connections_window_and_heads_do_not)
{
    respond_with_window(100000);
    offer(1, 70000);
    sends("DATA:1 #16384; DATA:1 #16384; DATA:1 #16384; DATA:1 #16383");
    serves(3);
    feed("WINDOW_UPDATE 10");
    sends("DATA:1 #10");
}

TEST(a_new_initial_window_moves_the_windows_of_open_streams)
{
    respond_with_window(5);
    offer(1, 100);
    sends("DATA:1 #5");
    feed("SETTINGS INITIAL_WINDOW_SIZE=2; WINDOW_UPDATE:1 3");
    sends("SETTINGS ACK");
    feed("WINDOW_UPDATE:1 1");
    sends("DATA:1 #1");
    feed("SETTINGS INITIAL_WINDOW_SIZE=100 INITIAL_WINDOW_SIZE=12");
    sends("SETTINGS ACK; DATA:1 #10");
}

TEST(a_clients_upload_obeys_a_window_that_changes_under_it)
{
    start(H2WS_CLIENT);
    request(1, POST, 0);
    write_body(1, "#10");
    output();
    request(3, POST, 0);
    write_body(3, "#10");
    write_body(1, "#10");
    feed("SETTINGS INITIAL_WINDOW_SIZE=4");
    sends("SETTINGS ACK; HEADERS:3 " POST "; DATA:3 #4");
    feed("WINDOW_UPDATE:1 7");
    sends("DATA:1 #1");
}

TEST(a_data_frame_obeys_the_peers_size_and_ours)
{
    respond_with_window(WINDOW);
    feed("SETTINGS MAX_FRAME_SIZE=20000");
    offer(1, 17000);
    sends("SETTINGS ACK; DATA:1 #16384; DATA:1 #616");
    set(H2WS_OPT_MAX_DATA_FRAME, 30000);
    offer(1, 21000);
    sends("DATA:1 #20000; DATA:1 #1000");
    set(H2WS_OPT_MAX_DATA_FRAME, 4);
    write_body(1, "'abcdef'");
    sends("DATA:1 'abcd'; DATA:1 'ef'");
}

/* Writes until the stream takes no more, and returns how much it took. */
static size_t
write_until_full(uint32_t id)
{
    static const uint8_t piece[10000];
    size_t total = 0;
    ptrdiff_t taken;

    while ((taken = h2ws_stream_write(stream(id), piece, sizeof(piece))) > 0 && total < 1 << 24) {
        total += taken;
    }
    equal(taken, H2WS_AGAIN);
    equal(info(id, ROOM), 0);
    return total;
}

TEST(a_full_stream_takes_no_more_until_it_is_writable)
{
    respond_with_window(0);
    size_t room = info(1, ROOM);

    between(room, 1, 1 << 17);
    equal(write_until_full(1), room);
    events(NOTHING);
    feed("WINDOW_UPDATE:1 %zu; WINDOW_UPDATE %zu", room + 4, room);
    output();
    events("WRITABLE:1");
    write_body(1, "'more'");
    sends("DATA:1 'more'");
    events(NOTHING);
}

TEST_ONCE(a_connection_that_is_never_drained_holds_bounded_output)
{
    size_t total = 0;

    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0x7fffffff");
    for (uint32_t id = 1; id < 512; id += 2) {
        get(id);
        respond(id, 200, "", 0);
        total += write_until_full(id);
    }
    between(total, 1, 6 << 20);
}

TEST_ONCE(stalled_streams_leave_their_sibling_room_to_write)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    for (uint32_t id = 1; id < 510; id += 2) {
        get(id);
        respond(id, 200, "", 0);
        write_until_full(id);
    }
    get(511);
    respond(511, 200, "", 0);
    output();
    feed("WINDOW_UPDATE:511 1000");
    write_body(511, "#1000");
    sends("DATA:511 #1000");
}

TEST(offered_bytes_follow_written_ones_and_hold_further_writes_back)
{
    respond_with_window(WINDOW);
    write_body(1, "'head'");
    offer(1, 10);
    offer(1, 0);
    offer(1, 5);
    equal(h2ws_stream_write(stream(1), BYTES("'tail'")), H2WS_AGAIN);
    equal(info(1, UNSENT), 19);
    sends("DATA:1 'head'; DATA:1 #15");
    events("WRITABLE:1");
    write_body(1, "'tail'");
    end_body(1);
    sends("DATA:1 END_STREAM 'tail'");
}

TEST(an_offer_of_any_size_takes_no_memory)
{
    respond_with_window(10);
    size_t before = script.memory;

    offer(1, 1ULL << 40);
    equal(script.memory, before);
    sends("DATA:1 #10");
    equal(info(1, UNSENT), (1ULL << 40) - 10);
}

TEST(a_gap_that_is_filled_in_part_makes_a_shorter_frame_that_does_not_end_the_stream)
{
    respond_with_window(10);
    script.gap_limit = 4;
    offer(1, 10);
    end_body(1);
    sends("DATA:1 #4; DATA:1 #4; DATA:1 END_STREAM #2");
}

TEST(a_gap_that_cannot_be_filled_resets_the_stream_and_costs_no_window)
{
    respond_with_window(WINDOW);
    script.gap_limit = 0;
    offer(1, 10);
    end_body(1);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    events("CLOSED:1 host_reset");

    script.gap_limit = SIZE_MAX;
    get(3);
    respond(3, 200, "", 0);
    offer(3, WINDOW);
    output();
    equal(info(3, UNSENT), 0);
}

TEST(offered_bytes_outlive_the_release_until_a_closed_event)
{
    const char *endings[] = {"WINDOW_UPDATE:1 10", "RST_STREAM:1 CANCEL", "PING:1 #8"};
    const char *answers[] = {"DATA:1 END_STREAM #6", NOTHING, "GOAWAY 1 PROTOCOL_ERROR"};

    for (size_t i = 0; i < COUNT(endings); i++) {
        respond_with_window(4);
        offer(1, 10);
        end_body(1);
        holds(release(1));
        sends("DATA:1 #4");
        events(NOTHING);
        feed("%s", in_row(endings[i]));
        sends("%s", answers[i]);
        events("CLOSED:1 released");
    }
}

TEST(offered_bytes_of_an_unfinished_response_are_not_owed)
{
    respond_with_window(4);
    offer(1, 10);
    holds(!release(1));
    sends("RST_STREAM:1 INTERNAL_ERROR");
    events(NOTHING);
}

TEST(a_connection_that_is_freed_forgets_what_it_was_owed)
{
    respond_with_window(0);
    offer(1, 10);
    end_body(1);
    holds(release(1));
    h2ws_conn_free(script.conn);
    script.conn = NULL;
    equal(script.memory, 0);
}

TEST(a_buffer_under_the_minimum_gets_nothing)
{
    server();
    feed("PING #8");
    same_text(output_within(H2WS_OUTPUT_MIN - 1), NOTHING);
    same_text(output_within(H2WS_OUTPUT_MIN), "PING ACK #8");
}

TEST_ONCE(output_may_be_pulled_in_pieces_of_any_size)
{
    for (size_t piece = H2WS_OUTPUT_MIN; piece < 400; piece++) {
        start(H2WS_SERVER);
        script.piece = piece;
        greet("");
        get(1);
        feed("PING #8; PING #8");
        respond(1, 200, "[x-a: #100]", 0);
        write_body(1, "#150");
        offer(1, 150);
        equal(h2ws_stream_end(stream(1), FIELDS("[x-t: #50]")), H2WS_OK);

        const char *frames = output();
        holds(strstr(frames, "PING ACK #8; PING ACK #8; HEADERS:1 " OK "[x-a: #100]; DATA:1 #") ==
              frames);
        same_text(strrchr(frames, ';'), "; HEADERS:1 END_STREAM [x-t: #50]");
        equal(sum_after(frames, "DATA:1 #"), 300);
    }
}
