/* Stream rules: where END_STREAM goes. */
#include "script.h"

TEST(a_response_without_a_body_ends_on_headers)
{
    server();
    get(1);
    get(3);
    respond(1, 200, "", H2WS_NO_BODY);
    respond(3, 200, "", 0);
    end_body(3);
    sends("HEADERS:1 END_STREAM " OK "; HEADERS:3 END_STREAM " OK);
}

TEST(write_then_end_in_one_turn_is_one_data_frame)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'hello, '");
    write_body(1, "'world'");
    end_body(1);
    end_body(1);
    sends("HEADERS:1 " OK "; DATA:1 END_STREAM 'hello, world'");
}

TEST(a_body_that_fills_its_last_frame_ends_on_it)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    offer(1, 32768);
    end_body(1);
    sends("HEADERS:1 " OK "; DATA:1 #16384; DATA:1 END_STREAM #16384");
}

TEST(a_body_that_fills_the_window_ends_on_its_last_frame)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=5");
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'hello'");
    end_body(1);
    sends("HEADERS:1 " OK "; DATA:1 END_STREAM 'hello'");
}

TEST(an_end_that_comes_after_the_last_byte_is_an_empty_frame_that_needs_no_window)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=5");
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'hello'");
    sends("HEADERS:1 " OK "; DATA:1 'hello'");
    write_body(1, "");
    sends(NOTHING);
    end_body(1);
    sends("DATA:1 END_STREAM");
}

TEST(trailers_carry_the_end)
{
    server();
    get(1);
    get(3);
    respond(1, 200, "", 0);
    write_body(1, "'body'");
    equal(h2ws_stream_end(stream(1), FIELDS("[Grpc-Status: 0]")), H2WS_OK);
    sends("HEADERS:1 " OK "; DATA:1 'body'; HEADERS:1 END_STREAM [grpc-status: 0]");
    respond(3, 200, "", 0);
    equal(h2ws_stream_end(stream(3), FIELDS("[grpc-status: 5]")), H2WS_OK);
    sends("HEADERS:3 " OK "; HEADERS:3 END_STREAM [grpc-status: 5]");
}

TEST(trailers_wait_for_a_body_that_flow_control_holds)
{
    start(H2WS_SERVER);
    greet("INITIAL_WINDOW_SIZE=0");
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'body'");
    equal(h2ws_stream_end(stream(1), FIELDS("[x-t: 1]")), H2WS_OK);
    sends("HEADERS:1 " OK);
    feed("WINDOW_UPDATE:1 4");
    sends("DATA:1 'body'; HEADERS:1 END_STREAM [x-t: 1]");
}

TEST(the_last_declared_byte_ends_a_message_without_trailers)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 5]", H2WS_NO_TRAILERS);
    write_body(1, "'hel'");
    sends("HEADERS:1 " OK "[content-length: 5]; DATA:1 'hel'");
    write_body(1, "'lo'");
    sends("DATA:1 END_STREAM 'lo'");
    end_body(1);
    sends(NOTHING);
    release(1);

    get(3);
    respond(3, 200, "[content-length: 0]", H2WS_NO_TRAILERS);
    sends("HEADERS:3 END_STREAM " OK "[content-length: 0]");
}

TEST(a_declared_length_alone_leaves_room_for_trailers)
{
    server();
    get(1);
    respond(1, 200, "[content-length: 2]", 0);
    write_body(1, "'ok'");
    sends("HEADERS:1 " OK "[content-length: 2]; DATA:1 'ok'");
    equal(h2ws_stream_end(stream(1), FIELDS("[x-t: 1]")), H2WS_OK);
    sends("HEADERS:1 END_STREAM [x-t: 1]");
}

TEST(a_clients_body_ends_on_its_last_frame)
{
    client();
    request(1, POST, 0);
    end_body(1);
    sends("HEADERS:1 END_STREAM " POST);

    request(3, POST, 0);
    write_body(3, "'form'");
    end_body(3);
    sends("HEADERS:3 " POST "; DATA:3 END_STREAM 'form'");

    request(5, POST, 0);
    write_body(5, "'form'");
    equal(h2ws_stream_end(stream(5), FIELDS("[x-t: 1]")), H2WS_OK);
    sends("HEADERS:5 " POST "; DATA:5 'form'; HEADERS:5 END_STREAM [x-t: 1]");

    request(7, POST, 0);
    write_body(7, "'form'");
    sends("HEADERS:7 " POST "; DATA:7 'form'");
    end_body(7);
    sends("DATA:7 END_STREAM");
}
