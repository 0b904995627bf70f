/* backend PORT: a WebSocket echo server on HTTP/1.1, cheap enough never to be the bottleneck. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "../codec/ws_frame.h"

typedef struct {
    int fd;
    bool open;
    size_t size;
    uint8_t data[65536]; /* one whole frame, or the request */
} peer;

/* upgrade() and echo() return how many bytes they used, and 0 if they need more. */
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
    send(p->fd, text, size, MSG_NOSIGNAL);
    p->open = true;
    return p->size;
}

static size_t
echo(peer *p)
{
    static uint8_t payload[sizeof(p->data)], reply[sizeof(p->data)];
    ws_frame frame;
    size_t used = ws_frame_read(&frame, payload, p->data, p->size);

    if (used) {
        frame.key = NULL;
        send(p->fd, reply, ws_frame_write(reply, frame), MSG_NOSIGNAL);
    }
    return used;
}

static void
on_readable(peer *p)
{
    ssize_t size = read(p->fd, p->data + p->size, sizeof(p->data) - 1 - p->size);

    if (size <= 0) {
        close(p->fd);
        free(p);
        return;
    }
    p->size += size;
    for (size_t used; p->size && (used = p->open ? echo(p) : upgrade(p));) {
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
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    struct epoll_event events[256] = {{EPOLLIN, {NULL}}};

    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 4096))
        err(1, "cannot listen");
    epoll_ctl(poller, EPOLL_CTL_ADD, listener, events);

    for (;;) {
        for (int i = 0, count = epoll_wait(poller, events, 256, -1); i < count; i++) {
            peer *p = events[i].data.ptr;

            if (p) {
                on_readable(p);
                continue;
            }
            if (!(p = malloc(sizeof(*p))) || (p->fd = accept(listener, NULL, NULL)) < 0)
                err(1, "cannot accept");
            p->open = false;
            p->size = 0;
            epoll_ctl(poller, EPOLL_CTL_ADD, p->fd, &(struct epoll_event){EPOLLIN, {p}});
        }
    }
}
