/* What real clients do for a long time must trip no limit, and must leave no memory behind. */
#include "tunnel.h"

static void
answer(uint32_t id)
{
    respond(id, 200, "", 0);
    write_body(id, "#1000");
    end_body(id);
    release(id);
}

TEST_ONCE(a_tab_may_reload_all_day)
{
    size_t first_memory = 0;

    server();
    for (uint32_t id = 1, reload = 0; reload < 8640; reload++, id += 8) {
        get(id);
        answer(id);
        sends("HEADERS:%u " OK "; DATA:%u END_STREAM #1000", id, id);
        tunnel(id + 2);
        tunnel(id + 4);
        get(id + 6);
        elapse(10 * SECOND);
        feed("WINDOW_UPDATE 1000; RST_STREAM:%u CANCEL; RST_STREAM:%u CANCEL; "
             "RST_STREAM:%u CANCEL; PING #8",
             id + 2, id + 4, id + 6);
        release(id + 2);
        release(id + 4);
        release(id + 6);
        sends("PING ACK #8");
        first_memory = first_memory ? first_memory : script.memory;
    }
    equal(script.memory, first_memory);
    logged_nothing();
}

TEST_ONCE(a_gallery_may_cancel_hundreds_of_images_at_each_scroll)
{
    server();
    for (uint32_t first = 1, scroll = 0; scroll < 30; scroll++, first += 500) {
        for (uint32_t id = first; id < first + 500; id += 2) {
            get(id);
            feed("PRIORITY:%u 0 <ff>; PRIORITY_UPDATE %u 'u=1, i'", id, id);
        }
        for (uint32_t id = first; id < first + 500; id += 2) {
            feed("RST_STREAM:%u CANCEL", id);
            release(id);
        }
        sends(NOTHING);
        elapse(3 * SECOND);
    }
    serves(15001);
    logged_nothing();
}

TEST_ONCE(a_grpc_client_may_ping_and_give_credit_for_every_message)
{
    server();
    post(1);
    respond(1, 200, "", 0);
    sends("HEADERS:1 " OK);
    for (int i = 0; i < 20000; i++) {
        write_body(1, "#5");
        sends("DATA:1 #5");
        feed("WINDOW_UPDATE 5; WINDOW_UPDATE:1 5; PING #8");
        sends("PING ACK #8");
    }
    logged_nothing();
}

TEST_ONCE(an_uploader_may_be_pinging_all_the_while)
{
    server();
    post(1);
    for (int i = 0; i < 20000; i++) {
        feed("DATA:1 #3; PING #8");
        reads(1, "#3 AGAIN");
        holds(strstr(output(), "PING ACK"));
    }
    logged_nothing();
}

/* Calls the engine directly: compiling and rendering the notation would take most of the time. */
static void
serve_a_hundred(uint32_t first_id)
{
    /* The fields of GET, each as an index into the HPACK tables. */
    static const uint8_t block[] = {0x82, 0x87, 0xbe, 0x84};
    static uint8_t input[100][FRAME_HEAD + sizeof(block)];
    static uint8_t output[100 * (FRAME_HEAD + 1) + H2WS_OUTPUT_MIN];
    h2ws_event event;

    for (uint32_t i = 0, id = first_id; i < 100; i++, id += 2) {
        h2_frame_write(input[i], (h2_frame){NGHTTP2_HEADERS,
                                            NGHTTP2_FLAG_END_STREAM | NGHTTP2_FLAG_END_HEADERS, id,
                                            block, sizeof(block)});
    }
    equal(h2ws_conn_feed(script.conn, input, sizeof(input)), H2WS_OK);
    while (h2ws_conn_event(script.conn, &event)) {
        h2ws_stream_respond(event.stream, 200, NULL, 0, H2WS_NO_BODY);
        h2ws_stream_release(event.stream);
    }
    equal(h2ws_conn_output(script.conn, output, sizeof(output), NULL), 100 * (FRAME_HEAD + 1));
}

TEST_ONCE(a_connection_may_live_for_a_million_requests)
{
    server();
    serves(1);
    size_t first_memory = script.memory;

    for (uint32_t id = 3; id < 2000003; id += 200) {
        serve_a_hundred(id);
    }
    serves(2000003);
    equal(script.memory, first_memory);
    logged_nothing();
}

TEST(an_idle_connection_holds_no_buffers)
{
    server();
    serves(1);
    size_t idle = script.memory;

    between(idle, 1, 2048);
    feed("HEADERS:3 " POST "[!x-big: #30000]; DATA:3 END_STREAM #60000; PING #8");
    events("HEAD:3; READABLE:3");
    respond(3, 200, "[x-big: #30000]", 0);
    write_body(3, "#10000");
    end_body(3);
    release(3);
    output();
    equal(script.memory, idle);
}

TEST(an_idle_stream_holds_no_buffers)
{
    server();
    serves(1);
    size_t before = script.memory;

    tunnel(3);
    size_t idle = script.memory;

    between(idle - before, 1, 2048);
    feed("DATA:3 (BINARY #30000)");
    reads(3, "(BINARY #30000) AGAIN");
    write_body(3, "(BINARY #10000)");
    sends("DATA:3 (BINARY #10000)");
    equal(script.memory, idle);
}

TEST(a_released_stream_that_waits_for_its_window_holds_no_request)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    serves(1);
    size_t before = script.memory;

    feed("HEADERS:3 END_STREAM " GET "[!x-big: #60000]");
    events("HEAD:3");
    respond(3, 200, "", 0);
    offer(3, 1000);
    end_body(3);
    release(3);
    sends("HEADERS:3 " OK);
    between(script.memory - before, 1, 2048);
}
