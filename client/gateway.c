/*
 * HTTP/1.1. The engine's messages need a stream, so the client talks to a second engine in memory.
 * That one turns the stream into an upgrade and checks the answer, as it does for the modules.
 */
#include "cat.h"

#include <stdlib.h>
#include <string.h>

typedef struct gateway {
    h2ws_conn *conn;
    h2ws_stream *stream;
    char *request;
    const char *unsent; /* of the request */
    bool moved;         /* bytes have passed since this was cleared */
    bool open;
    size_t head_size;
    char head[65536];
} gateway;

void
open_gateway(session *s)
{
    if (!(s->gateway = calloc(1, sizeof(gateway))) ||
        !(s->gateway->conn = h2ws_conn_new(H2WS_SERVER, NULL, s)))
        fail(EXIT_LOCAL, "out of memory");
    s->gateway->unsent = "";
}

static int
carry(session *s, h2ws_conn *to, const void *data, size_t size)
{
    if (size) {
        s->gateway->moved = true;
        h2ws_conn_feed(to, data, size);
    }
    return H2WS_OK;
}

static int
to_gateway(void *user, const void *data, size_t size)
{
    return carry(user, ((session *)user)->gateway->conn, data, size);
}

static int
to_client(void *user, const void *data, size_t size)
{
    return carry(user, ((session *)user)->conn, data, size);
}

static void
on_request(void *user, const h2ws_event *event)
{
    session *s = user;

    if (event->type == H2WS_EVENT_HEAD) {
        s->gateway->stream = event->stream;
        s->gateway->unsent = s->gateway->request = format_request(event->head);
        if (s->opt.verbose)
            print_lines(s->gateway->request);
    }
}

/* Puts the next bytes for the server in the empty output buffer, and returns how many. */
static size_t
take_output(session *s)
{
    gateway *g = s->gateway;
    size_t size = strnlen(g->unsent, sizeof(s->out.data));
    ptrdiff_t got;

    if (size || !g->open) {
        memcpy(s->out.data, g->unsent, size);
        g->unsent += size;
        return size;
    }
    got = h2ws_stream_read(g->stream, s->out.data, sizeof(s->out.data));
    g->moved |= got > 0;
    return got > 0 ? (size_t)got : 0;
}

void
drive_gateway(session *s)
{
    static const h2ws_driver client = {.handle = on_event, .send = to_gateway};
    static const h2ws_driver server = {.handle = on_request, .send = to_client};
    char buffer[16384];

    do {
        s->gateway->moved = false;
        h2ws_conn_drive(s->conn, &client, buffer, sizeof(buffer));
        h2ws_conn_drive(s->gateway->conn, &server, buffer, sizeof(buffer));
        for (size_t size = 0;
             write_transport(s, NULL, size) != H2WS_AGAIN && (size = take_output(s));)
            continue;
    } while (s->gateway->moved);
}

static void
on_response(session *s)
{
    gateway *g = s->gateway;

    if (s->opt.verbose)
        print_lines(g->head);

    h2ws_head head = parse_response(g->head);

    if (head.status >= 200 || head.status == 101) {
        check_upgrade(&head);
        if (h2ws_stream_respond(g->stream, head.status, head.fields, head.count, 0) != H2WS_OK)
            fail(EXIT_REFUSED, "the server's 101 has no Sec-WebSocket-Accept, or a wrong one");
        check_response(s, &head);
        g->open = true;
    }
    free((void *)head.fields);
    g->head_size = 0;
}

static void
add_to_head(session *s, char byte)
{
    static const char version[] = "HTTP/1.";
    gateway *g = s->gateway;
    char *end = g->head + g->head_size;

    if (!byte || (g->head_size < strlen(version) && byte != version[g->head_size]))
        fail(EXIT_UNSUPPORTED, "the server did not answer with HTTP/1.1");
    if (++g->head_size == sizeof(g->head))
        fail(EXIT_REFUSED, "the server's response has a header of over 64 KiB");
    end[0] = byte;
    end[1] = '\0';
    if (byte == '\n' && (end[-1] == '\n' || (end[-1] == '\r' && end[-2] == '\n')))
        on_response(s);
}

/* The stream has room for a whole read, since all of the last one has been printed. */
void
feed_gateway(session *s, const char *data, size_t size)
{
    for (; size && !s->gateway->open; size--)
        add_to_head(s, *data++);
    if (size)
        h2ws_stream_write(s->gateway->stream, data, size);
}

void
end_gateway(session *s)
{
    if (!s->gateway->open)
        fail(s->heard ? EXIT_REFUSED : EXIT_UNSUPPORTED,
             "the server closed the connection without a whole HTTP/1.1 response");
    h2ws_stream_end(s->gateway->stream, NULL, 0);
}
