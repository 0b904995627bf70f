/* Answers the request on standard input with a file that cannot be read, by the manual's loop. */
#include <h2ws_loop.h>

#include <stdlib.h>
#include <unistd.h>

#define file_of(user) (-1)

typedef struct {
    h2ws_conn *conn;
    h2ws_backlog backlog;
} connection;

static h2ws_stream *stream;

static void
on_event(void *user, const h2ws_event *event)
{
    (void)user;
    if (event->type == H2WS_EVENT_HEAD) {
        stream = event->stream;
        h2ws_stream_respond(stream, 200, NULL, 0, 0);
        h2ws_stream_offer(stream, 100);
    }
}

static ptrdiff_t
transmit(void *user, const void *data, size_t size)
{
    (void)user;
    return write(STDOUT_FILENO, data, size);
}

/* The test cuts it from docs/embedding.md; the linter has none. */
#if __has_include("loop.inc")
#include "loop.inc"
#else
int take_turn(connection *c);
#endif

int
main(void)
{
    connection c = {.backlog.transmit = transmit};
    char request[256];

    c.conn = h2ws_conn_new(H2WS_SERVER, NULL, &c);
    h2ws_conn_feed(c.conn, request, read(STDIN_FILENO, request, sizeof request));
    return take_turn(&c) != H2WS_OK || !stream;
}
