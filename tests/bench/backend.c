/*
 * backend PORT: a cheap WebSocket server, on HTTP/1.1 and on cleartext HTTP/2. It echoes binary
 * messages, and sends each text to every open socket, as a binary one.
 */
#include <h2ws_loop.h>

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

#include "../codec/ws_frame.h"

enum { BUFFER = 65536, MAX_STREAMS = 16384 };

typedef struct listener {
    TAILQ_ENTRY(listener) link;
    struct peer *peer;
    h2ws_stream *stream; /* NULL on HTTP/1.1 */
} listener;

typedef struct peer {
    int fd;
    h2ws_conn *conn;
    listener own; /* on HTTP/1.1, once it is open */
    size_t size;
    uint8_t data[BUFFER]; /* one whole frame, or the request */
} peer;

static TAILQ_HEAD(, listener) listeners = TAILQ_HEAD_INITIALIZER(listeners);

static int
send_bytes(void *user, const void *data, size_t size)
{
    return !size || send(((peer *)user)->fd, data, size, MSG_NOSIGNAL) > 0 ? H2WS_OK : H2WS_CLOSED;
}

static void
send_frame(peer *p, uint8_t opcode, const uint8_t *payload, size_t size)
{
    static uint8_t wire[BUFFER];
    ws_frame frame = {.opcode = opcode, .fin = true, .payload = payload, .size = size};

    send_bytes(p, wire, ws_frame_write(wire, frame));
}

static void
flush(peer *p)
{
    static uint8_t output[BUFFER];

    for (size_t size; (size = h2ws_conn_output(p->conn, output, sizeof(output), NULL));)
        send_bytes(p, output, size);
}

static void
broadcast(const uint8_t *payload, size_t size)
{
    for (listener *l = TAILQ_FIRST(&listeners), *next; l; l = next) {
        next = TAILQ_NEXT(l, link);
        if (!l->stream) {
            send_frame(l->peer, H2WS_BINARY, payload, size);
            continue;
        }
        h2ws_ws_send(l->stream, H2WS_BINARY, payload, size, true);
        if (!next || next->peer != l->peer)
            flush(l->peer);
    }
}

/* ---- HTTP/1.1. These return how many bytes they used, and 0 if they need more. ---- */

static size_t
upgrade(peer *p)
{
    static const char name[] = "sec-websocket-key: ";
    char text[256], *request = (char *)p->data;
    uint8_t hash[SHA_DIGEST_LENGTH], accept[32];

    request[p->size] = '\0';
    char *key = strcasestr(request, name);

    if (!key || !strstr(request, "\r\n\r\n"))
        return 0;
    int size = sprintf(text, "%.24s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key + strlen(name));

    EVP_EncodeBlock(accept, SHA1((uint8_t *)text, size, hash), sizeof(hash));
    size = sprintf(text,
                   "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                   "Connection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
                   accept);
    send_bytes(p, text, size);
    p->own.peer = p;
    TAILQ_INSERT_TAIL(&listeners, &p->own, link);
    return p->size;
}

static size_t
answer(peer *p)
{
    static uint8_t payload[BUFFER];
    ws_frame frame;
    size_t used = ws_frame_read(&frame, payload, p->data, p->size);

    if (used && frame.opcode == H2WS_TEXT)
        broadcast(frame.payload, frame.size);
    else if (used)
        send_frame(p, frame.opcode, frame.payload, frame.size);
    if (used && frame.opcode == H2WS_CLOSE)
        shutdown(p->fd, SHUT_WR);
    return used;
}

/* ---- HTTP/2 ---- */

static void
on_event(peer *p, const h2ws_event *event)
{
    listener *l = event->user;
    h2ws_message message;

    if (event->type == H2WS_EVENT_HEAD) {
        if (!(l = malloc(sizeof(*l))) || h2ws_ws_accept(event->stream, NULL, 0))
            errx(1, "cannot accept a stream");
        *l = (listener){.peer = p, .stream = event->stream};
        h2ws_stream_set_user(l->stream, l);
        TAILQ_INSERT_TAIL(&listeners, l, link);
    }
    while (h2ws_ws_receive(l->stream, &message) == H2WS_OK) {
        if (message.opcode == H2WS_TEXT)
            broadcast(message.data, message.size);
        else if (message.opcode == H2WS_BINARY)
            h2ws_ws_send(l->stream, H2WS_BINARY, message.data, message.size, true);
    }
    if (event->type == H2WS_EVENT_CLOSED) {
        TAILQ_REMOVE(&listeners, l, link);
        h2ws_stream_release(l->stream);
        free(l);
    }
}

static void
take_turn(peer *p)
{
    for (h2ws_event event;
         h2ws_conn_event(p->conn, &event) || (flush(p), h2ws_conn_event(p->conn, &event));)
        on_event(p, &event);
}

/* ---- Connections ---- */

static void
drop(peer *p)
{
    if (p->conn) {
        h2ws_conn_lost(p->conn);
        take_turn(p);
        h2ws_conn_free(p->conn);
    } else if (p->own.peer) {
        TAILQ_REMOVE(&listeners, &p->own, link);
    }
    close(p->fd);
    free(p);
}

static void
on_readable(peer *p)
{
    ssize_t size = read(p->fd, p->data + p->size, sizeof(p->data) - 1 - p->size);

    if (size <= 0) {
        drop(p);
        return;
    }
    p->size += size;
    if (!p->conn && !p->own.peer && h2ws_match_preface(p->data, p->size) == H2WS_OK) {
        if (!(p->conn = h2ws_conn_new(H2WS_SERVER, NULL, p)) ||
            h2ws_conn_set(p->conn, H2WS_OPT_MAX_STREAMS, MAX_STREAMS))
            errx(1, "cannot serve HTTP/2");
    }
    if (p->conn) {
        h2ws_conn_feed(p->conn, p->data, p->size);
        p->size = 0;
        take_turn(p);
    }
    for (size_t used; p->size && (used = p->own.peer ? answer(p) : upgrade(p));) {
        p->size -= used;
        memmove(p->data, p->data + used, p->size);
    }
}

int
main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: backend PORT");

    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtoul(argv[1], NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int door = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    struct epoll_event events[256] = {{EPOLLIN, {NULL}}};

    setsockopt(door, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(door, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(door, (struct sockaddr *)&address, sizeof(address)) || listen(door, 4096))
        err(1, "cannot listen");
    epoll_ctl(poller, EPOLL_CTL_ADD, door, events);

    for (;;) {
        for (int i = 0, count = epoll_wait(poller, events, 256, -1); i < count; i++) {
            peer *p = events[i].data.ptr;

            if (p) {
                on_readable(p);
                continue;
            }
            if (!(p = malloc(sizeof(*p))))
                err(1, "no memory");
            memset(p, 0, offsetof(peer, data));
            if ((p->fd = accept(door, NULL, NULL)) < 0)
                err(1, "cannot accept");
            epoll_ctl(poller, EPOLL_CTL_ADD, p->fd, &(struct epoll_event){EPOLLIN, {p}});
        }
    }
}
