/* Answers the request on standard input with a file that cannot be read, by the manual's loop. */
#include <h2ws.h>

#include <stdlib.h>
#include <unistd.h>

#define file_of(user) (-1)

static void *
allocate(void *user, size_t size)
{
    (void)user;
    return malloc(size);
}

static void
release(void *user, void *memory, size_t size)
{
    (void)user, (void)size;
    free(memory);
}

static uint64_t
now(void *user)
{
    (void)user;
    return 0;
}

static void
flush(h2ws_conn *conn)
{
    uint8_t buffer[1024];

    /* The test cuts it from docs/embedding.md; the linter has none. */
#if __has_include("loop.inc")
#include "loop.inc"
#else
    size_t used = h2ws_conn_output(conn, buffer, sizeof buffer, NULL);
#endif
    if (write(STDOUT_FILENO, buffer, used) < 0)
        exit(1);
}

int
main(void)
{
    static const h2ws_system system = {.allocate = allocate, .release = release, .now = now};
    h2ws_conn *conn = h2ws_conn_new(H2WS_SERVER, &system, NULL);
    char request[256];
    h2ws_event event;

    h2ws_conn_feed(conn, request, read(STDIN_FILENO, request, sizeof request));
    if (!h2ws_conn_event(conn, &event))
        return 1;
    h2ws_stream_respond(event.stream, 200, NULL, 0, 0);
    flush(conn);
    h2ws_stream_offer(event.stream, 100);
    flush(conn);
    return 0;
}
