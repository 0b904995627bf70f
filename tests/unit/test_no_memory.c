/*
 * Every TEST also runs with each of its allocations failing, to show that nothing leaks or crashes.
 * These show what the host and the peer are told.
 */
#include "tunnel.h"

static void
fail_next_allocation(void)
{
    script.failures = 1;
}

TEST_ONCE(a_write_without_memory_resets_its_stream_alone)
{
    server();
    get(1);
    respond(1, 200, "", 0);
    write_body(1, "'begun'");
    sends("HEADERS:1 " OK "; DATA:1 'begun'");
    fail_next_allocation();
    equal(h2ws_stream_write(stream(1), BYTES("'lost'")), H2WS_NO_MEMORY);
    equal(h2ws_stream_end(stream(1), NULL, 0), H2WS_CLOSED);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    logged(ERROR, "out of memory");
    release(1);
    serves(3);
}

TEST_ONCE(a_body_that_could_not_be_kept_never_reads_as_whole)
{
    server();
    post(1);
    fail_next_allocation();
    feed("DATA:1 'lost'; DATA:1 END_STREAM 'rest'");
    reads(1, "CLOSED");
    sends("RST_STREAM:1 INTERNAL_ERROR");
    logged(ERROR, "out of memory");
}

TEST_ONCE(a_tunnel_that_lost_bytes_passes_no_more)
{
    server();
    tunnel(1);
    fail_next_allocation();
    feed("DATA:1 (TEXT 'lost') (TEXT 'rest')");
    holds(h2ws_stream_peek(stream(1), &(const uint8_t *){NULL}) < H2WS_AGAIN);
    sends("RST_STREAM:1 INTERNAL_ERROR");
    logged(ERROR, "out of memory");
}

TEST_ONCE(a_table_that_could_not_be_kept_in_step_ends_the_connection)
{
    server();
    fail_next_allocation();
    equal(feed("HEADERS:1 END_STREAM " GET), H2WS_CLOSED);
    events(NOTHING);
    ends_with(1, "INTERNAL_ERROR");
    logged(ERROR, "out of memory");
}

TEST_ONCE(a_field_that_could_not_be_indexed_is_sent_as_a_literal)
{
    server();
    get(1);
    get(3);
    respond(1, 200, "[x-a: 1]", H2WS_NO_BODY);
    respond(3, 200, "[x-a: 1]", H2WS_NO_BODY);
    fail_next_allocation();
    sends("HEADERS:1 END_STREAM " OK "[x-a: 1]; HEADERS:3 END_STREAM " OK "[x-a: 1]");
    equal(script.failures, 0);
}

TEST_ONCE(the_goaway_needs_no_memory)
{
    server();
    get(1);
    script.failures = SIZE_MAX;
    equal(h2ws_stream_respond(stream(1), 200, NULL, 0, 0), H2WS_NO_MEMORY);
    ends_with(1, "INTERNAL_ERROR");
    pull_log();
}
