/* The ready-made loop, between two connections that use the default system. */
#include "h2ws_loop.h"
#include "script.h"

enum { BUFFER = 4096, FIRST_BATCH = 1024 };

typedef struct end {
    h2ws_conn *conn;
    struct end *peer;
    h2ws_backlog backlog;
    ptrdiff_t socket_room; /* negative once writing fails */
    uint64_t offer;        /* what a request is answered with */
    size_t received;
    bool fills;
    h2ws_cause cause;
} end;

static end ends[2], *const front = &ends[0], *const back = &ends[1];
static sheet batches;

static ptrdiff_t
transmit(void *user, const void *data, size_t size)
{
    end *e = user;
    ptrdiff_t taken = e->socket_room < (ptrdiff_t)size ? e->socket_room : (ptrdiff_t)size;

    if (taken > 0) {
        e->socket_room -= taken;
        h2ws_conn_feed(e->peer->conn, data, (size_t)taken);
    }
    return taken;
}

static int
send_bytes(void *user, const void *data, size_t size)
{
    end *e = user;

    if (e == back && size) {
        holds(!e->backlog.size);
        sheet_print(&batches, "%zu ", size);
    }
    return h2ws_backlog_send(&e->backlog, data, size);
}

static void
handle(void *user, const h2ws_event *event)
{
    end *e = user;
    uint8_t bytes[BUFFER];

    if (event->type == H2WS_EVENT_HEAD && e == back) {
        h2ws_stream_respond(event->stream, 200, NULL, 0, 0);
        h2ws_stream_offer(event->stream, e->offer);
        h2ws_stream_end(event->stream, NULL, 0);
    }
    for (ptrdiff_t size; (size = h2ws_stream_read(event->stream, bytes, sizeof bytes)) > 0;) {
        e->received += (size_t)size;
    }
    if (event->type == H2WS_EVENT_CLOSED) {
        e->cause = h2ws_stream_info(event->stream, H2WS_INFO_CAUSE);
        h2ws_stream_release(event->stream);
    }
}

static size_t
fill(void *user, const h2ws_gap *gap)
{
    memset(gap->data, FILLER, gap->size);
    return ((end *)user)->fills ? gap->size : 0;
}

static int
drive(end *e)
{
    static const h2ws_driver driver = {handle, send_bytes, fill, FIRST_BATCH, {NULL}};
    static uint8_t buffer[BUFFER];

    return h2ws_conn_drive(e->conn, &driver, buffer, sizeof buffer);
}

/* The client has asked for `size` bytes, and the server has yet to run. */
static void
ask_for(uint64_t size)
{
    h2ws_stream *handle;

    for (end *e = ends; e < ends + 2; e++) {
        *e = (end){.peer = e == front ? back : front, .socket_room = LARGEST, .fills = true};
        e->conn = h2ws_conn_new(e == front ? H2WS_CLIENT : H2WS_SERVER, NULL, e);
        e->backlog = (h2ws_backlog){.transmit = transmit, .user = e};
    }
    for (int i = 0; i < 3; i++) {
        equal(drive(&ends[i % 2]), H2WS_OK);
    }
    back->offer = size;
    sheet_clear(&batches);
    equal(h2ws_conn_request(front->conn, FIELDS(GET), H2WS_NO_BODY, &handle), H2WS_OK);
    equal(drive(front), H2WS_OK);
}

static void
hang_up(void)
{
    for (end *e = ends; e < ends + 2; e++) {
        h2ws_conn_lost(e->conn);
        equal(drive(e), H2WS_CLOSED);
        h2ws_conn_free(e->conn);
        h2ws_backlog_clear(&e->backlog);
    }
}

TEST_ONCE(batches_double_until_the_turn_is_used_up)
{
    ask_for(20000);
    equal(drive(back), H2WS_MORE);
    same_text((char *)batches.data, "1024 2048 4096 4096 4096 4096 ");
    equal(drive(back), H2WS_OK);
    equal(drive(front), H2WS_OK);
    equal(front->received, 20000);
    equal(front->cause, H2WS_CAUSE_COMPLETE);
    hang_up();
}

TEST_ONCE(a_blocked_socket_gets_no_more_and_then_small_batches_again)
{
    ask_for(5000);
    back->socket_room = 2000;
    equal(drive(back), H2WS_AGAIN);
    equal(drive(back), H2WS_AGAIN);
    back->socket_room = LARGEST;
    equal(drive(back), H2WS_OK);
    same_text((char *)batches.data, "1024 2048 1024 950 ");
    equal(drive(front), H2WS_OK);
    equal(front->received, 5000);
    hang_up();
}

TEST_ONCE(the_reset_for_a_gap_that_cannot_be_filled_is_sent_in_the_same_call)
{
    ask_for(10);
    back->fills = false;
    equal(drive(back), H2WS_OK);
    equal(back->cause, H2WS_CAUSE_HOST_RESET);
    equal(drive(front), H2WS_OK);
    equal(front->cause, H2WS_CAUSE_PEER_RESET);
    hang_up();
}

TEST_ONCE(a_failed_write_closes_the_streams_that_only_send)
{
    ask_for(5000);
    back->socket_room = -1;
    equal(drive(back), H2WS_CLOSED);
    equal(back->cause, H2WS_CAUSE_CONNECTION_LOST);
    hang_up();
}

TEST_ONCE(a_connection_ends_once_its_goaway_has_left)
{
    ask_for(1);
    h2ws_conn_abort(back->conn, H2WS_NO_ERROR);
    back->socket_room = 1;
    equal(drive(back), H2WS_AGAIN);
    back->socket_room = LARGEST;
    equal(drive(back), H2WS_END);
    hang_up();
}

TEST_ONCE(replies_are_bounded_only_behind_a_blocked_write)
{
    static const uint8_t reply[1024];

    ask_for(1);
    h2ws_conn_lost(front->conn);
    for (int i = 0; i < 10; i++) {
        equal(h2ws_backlog_reply(&back->backlog, reply, sizeof reply), H2WS_OK);
    }
    back->socket_room = 0;
    equal(h2ws_backlog_send(&back->backlog, reply, 1), H2WS_AGAIN);
    for (int i = 0; i < 4; i++) {
        equal(h2ws_backlog_reply(&back->backlog, reply, sizeof reply), H2WS_AGAIN);
    }
    equal(h2ws_backlog_reply(&back->backlog, reply, 1), H2WS_INVALID);
    hang_up();
}
