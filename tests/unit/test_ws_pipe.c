/* WebSocket rules: a tunnel whose bytes are no frames is a plain pipe. */
#include "tunnel.h"

static void
open_pipe(void)
{
    tunnel(1);
    feed("DATA:1 'SSH-2.0'");
    reads(1, "'SSH-2.0' AGAIN");
    logged(INFO, "client sent an unknown opcode, so its WebSocket is now a plain pipe");
}

TEST(bytes_that_are_no_frames_pass_both_ways_with_one_line_at_info)
{
    const char *rows[] = {NO_FRAMES};

    EACH (bytes, rows) {
        server();
        tunnel(1);
        write_body(1, text("(TEXT 'good') %s #30", bytes));
        sends("DATA:1 (TEXT 'good') %s #30", bytes);
        logged(INFO, "client was sent ");
        feed("DATA:1 (TEXT 'good') %s #30", bytes);
        reads(1, "(TEXT 'good') %s #30 AGAIN", bytes);
        sends(NOTHING);
        logged_nothing();
    }
}

TEST(a_message_inside_a_message_makes_a_pipe)
{
    server();
    tunnel(1);
    feed("DATA:1 (TEXT MORE 'a') (TEXT 'b')");
    reads(1, "(TEXT MORE 'a') (TEXT 'b') AGAIN");
    logged(INFO, "plain pipe");
}

TEST(bytes_that_follow_a_close_pass_and_the_socket_stays_open)
{
    server();
    tunnel(1);
    tunnel(3);
    feed("DATA:1 (CLOSE 1000)");
    write_body(3, "(CLOSE 1000)");
    sends("DATA:3 (CLOSE 1000)");
    elapse(SECOND);
    feed("DATA:1 (TEXT 'after') (CLOSE 1001)");
    write_body(3, "(TEXT 'after') (CLOSE 1001)");
    reads(1, "(CLOSE 1000) (TEXT 'after') (CLOSE 1001) AGAIN");
    sends("DATA:3 (TEXT 'after') (CLOSE 1001)");
    elapse(3600 * SECOND);
    sends(NOTHING);
}

TEST(a_close_that_is_answered_with_no_frame_ends_nothing)
{
    server();
    tunnel(1);
    write_body(1, "(CLOSE)");
    feed("DATA:1 'SSH-2.0'");
    sends("DATA:1 (CLOSE)");
    elapse(3600 * SECOND);
    write_body(1, "'more'");
    sends("DATA:1 'more'");
    reads(1, "'SSH-2.0' AGAIN");
}

TEST(what_looks_like_a_closing_handshake_does_not_end_a_pipe)
{
    server();
    tunnel(1);
    feed("DATA:1 (CLOSE 1000) 'raw'");
    write_body(1, "(CLOSE 1000)");
    sends("DATA:1 (CLOSE 1000)");
    elapse(3600 * SECOND);
    write_body(1, "'raw'");
    sends("DATA:1 'raw'");
}

TEST_ONCE(a_long_write_behind_a_close_waits_for_room_like_any_other)
{
    server();
    tunnel(1);
    ptrdiff_t taken = h2ws_stream_write(stream(1), BYTES("(CLOSE 1000) #1000000"));
    between(taken, 5, 1000000);
    equal(info(1, UNSENT), taken);
}

TEST(a_pipe_is_not_pinged)
{
    server_with(H2WS_OPT_PING, SECOND);
    open_pipe();
    elapse(3600 * SECOND);
    sends(NOTHING);
}

TEST(a_ping_that_was_waiting_for_a_frame_to_end_stays_out_of_a_pipe)
{
    server_with(H2WS_OPT_PING, SECOND);
    tunnel(1);
    write_body(1, "<8102> 'a'");
    elapse(SECOND);
    feed("DATA:1 'SSH-2.0'");
    write_body(1, "'b'");
    sends("DATA:1 (TEXT 'ab')");
}

TEST(the_reset_of_a_pipe_adds_no_close)
{
    server();
    tunnel(1);
    write_body(1, "'SSH-2.0'");
    feed("DATA:1 (TEXT 'last'); RST_STREAM:1 CANCEL");
    reads(1, "(TEXT 'last') CLOSED");
    equal(info(1, CLOSE_CODE), 0);
}

TEST(a_pipe_ends_with_its_backend)
{
    server();
    open_pipe();
    write_body(1, "'bye'");
    end_body(1);
    sends("DATA:1 END_STREAM 'bye'");
}

TEST(the_end_of_a_pipe_still_waits_for_the_answer_to_the_backends_close)
{
    server();
    tunnel(1);
    write_body(1, "(CLOSE 4000) (TEXT 'late')");
    end_body(1);
    sends("DATA:1 (CLOSE 4000) (TEXT 'late')");
    feed("DATA:1 (CLOSE 4000) 'raw'");
    sends("DATA:1 END_STREAM");
    reads(1, "(CLOSE 4000) 'raw' CLOSED");
}

TEST(a_half_closed_pipe_ends_after_five_silent_seconds)
{
    server();
    open_pipe();
    feed("DATA:1 END_STREAM");
    elapse(5 * SECOND - 1);
    write_body(1, "'reply'");
    sends("DATA:1 'reply'");
    elapse(5 * SECOND);
    sends("DATA:1 END_STREAM");
    reads(1, "END");
}

TEST(a_drain_ends_a_pipe_and_still_passes_what_crosses_the_end)
{
    server_with(H2WS_OPT_DRAIN, 1);
    open_pipe();
    h2ws_conn_shutdown(script.conn, true);
    sends(WARNING);
    elapse(1);
    sends("DATA:1 END_STREAM");
    elapse(SECOND - 1);
    feed("DATA:1 'crossed'");
    reads(1, "'crossed' AGAIN");
    pull_events();
    elapse(1);
    events("READABLE:1");
    reads(1, "CLOSED");
    equal(info(1, CLOSE_CODE), H2WS_ABRUPT);
}

TEST(a_drained_pipe_ends_at_once_with_its_client)
{
    server_with(H2WS_OPT_DRAIN, 1);
    open_pipe();
    h2ws_conn_shutdown(script.conn, true);
    elapse(1);
    sends(WARNING "; DATA:1 END_STREAM");
    feed("DATA:1 END_STREAM 'last'");
    reads(1, "'last' END");
}
