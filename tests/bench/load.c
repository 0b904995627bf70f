/*
 * load h1|h2 PORT CONNECTIONS EACH MESSAGES SIZE
 *
 * Opens EACH WebSockets on each TLS connection; on HTTP/1.1 every socket has a connection. Prints
 * "open" and waits for a line, so that the idle server can be measured. Then each socket echoes
 * MESSAGES messages, one at a time, and it prints "done". It fails on any wrong byte.
 */
#include <h2ws.h>

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "../codec/ws_frame.h"

enum { MAX_SIZE = 32768, PATIENCE = 30000 };

typedef struct {
    SSL *ssl;
    h2ws_conn *conn; /* NULL on HTTP/1.1 */
    const uint8_t *unsent;
    size_t unsent_size;
    size_t reply_offset; /* on HTTP/1.1 */
    bool upgraded;
    uint8_t output[16384];
} connection;

typedef struct {
    connection *connection;
    h2ws_stream *stream;
    unsigned left;
} websocket;

typedef struct {
    uint8_t data[WS_MAX_HEAD + MAX_SIZE];
    size_t size;
} bytes;

static bytes payload, masked_frame, reply_frame;
static unsigned opened, finished;
static int poller;

/* A clock that stands still: no timer is wanted. */
static uint64_t
now(void *user)
{
    (void)user;
    return 1;
}

/* Real masks would cost the load generator more than the server. */
static void
random_bytes(void *user, void *bytes, size_t size)
{
    (void)user;
    memset(bytes, 0x5a, size);
}

static void
make_frame(bytes *to, const uint8_t *key)
{
    ws_frame frame = {.opcode = H2WS_BINARY,
                      .fin = true,
                      .key = key,
                      .payload = payload.data,
                      .size = payload.size};

    to->size = ws_frame_write(to->data, frame);
}

static void
expect_blocked(connection *c, int result)
{
    int error = SSL_get_error(c->ssl, result);

    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
        errx(1, "the server closed a connection");
}

static void
flush(connection *c)
{
    for (;;) {
        if (!c->unsent_size && c->conn) {
            c->unsent = c->output;
            c->unsent_size = h2ws_conn_output(c->conn, c->output, sizeof(c->output), NULL);
        }
        if (!c->unsent_size)
            return;

        int result = SSL_write(c->ssl, c->unsent, (int)c->unsent_size);

        if (result <= 0) {
            expect_blocked(c, result);
            return;
        }
        c->unsent_size = 0;
    }
}

static void
send_next(websocket *w)
{
    if (!w->left--) {
        finished++;
    } else if (!w->stream) {
        w->connection->unsent = masked_frame.data;
        w->connection->unsent_size = masked_frame.size;
    } else if (h2ws_ws_send(w->stream, H2WS_BINARY, payload.data, payload.size, true)) {
        errx(1, "cannot send");
    }
}

static void
on_http1(websocket *w, const uint8_t *data, size_t size)
{
    connection *c = w->connection;

    if (!c->upgraded) {
        if (size < 12 || memcmp(data, "HTTP/1.1 101", 12) || memcmp(data + size - 4, "\r\n\r\n", 4))
            errx(1, "not upgraded: %.*s", (int)size, data);
        c->upgraded = true;
        opened++;
        return;
    }
    if (size > reply_frame.size - c->reply_offset ||
        memcmp(data, reply_frame.data + c->reply_offset, size))
        errx(1, "a wrong echo");
    c->reply_offset = (c->reply_offset + size) % reply_frame.size;
    if (!c->reply_offset)
        send_next(w);
}

static void
on_http2(const h2ws_event *event)
{
    h2ws_message message;

    if (event->type == H2WS_EVENT_CLOSED)
        errx(1, "closed: %s", h2ws_cause_name(h2ws_stream_info(event->stream, H2WS_INFO_CAUSE)));
    if (event->type == H2WS_EVENT_HEAD && event->head->status != 200)
        errx(1, "status %d", event->head->status);
    opened += event->type == H2WS_EVENT_HEAD;

    while (h2ws_ws_receive(event->stream, &message) == H2WS_OK) {
        if (message.size != payload.size || memcmp(message.data, payload.data, payload.size))
            errx(1, "a wrong echo");
        send_next(event->user);
    }
}

static void
run_until(const unsigned *counter, unsigned goal)
{
    struct epoll_event ready[256];
    uint8_t data[16384];
    h2ws_event event;

    while (*counter < goal) {
        int size, count = epoll_wait(poller, ready, 256, PATIENCE);

        if (count <= 0)
            errx(1, "stalled at %u of %u sockets", *counter, goal);
        for (int i = 0; i < count; i++) {
            websocket *first = ready[i].data.ptr;
            connection *c = first->connection;

            while ((size = SSL_read(c->ssl, data, sizeof(data))) > 0) {
                if (c->conn)
                    h2ws_conn_feed(c->conn, data, size);
                else
                    on_http1(first, data, size);
            }
            expect_blocked(c, size);
            while (c->conn && h2ws_conn_event(c->conn, &event))
                on_http2(&event);
            flush(c);
        }
    }
}

static void
dial(websocket *first, SSL_CTX *context, unsigned port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    connection *c = first->connection = calloc(1, sizeof(*c));

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!c || connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
        !(c->ssl = SSL_new(context)) || !SSL_set_fd(c->ssl, fd) || SSL_connect(c->ssl) != 1)
        err(1, "cannot connect");
    BIO_socket_nbio(fd, 1);
    epoll_ctl(poller, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){EPOLLIN | EPOLLOUT | EPOLLET, {first}});
}

static void
request_http1(connection *c)
{
    static const char request[] = "GET /ws/ HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
                                  "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                                  "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

    c->unsent = (const uint8_t *)request;
    c->unsent_size = sizeof(request) - 1;
}

static void
request_http2(connection *c, websocket *sockets, unsigned count)
{
    static const h2ws_system system = {.now = now, .random = random_bytes};
    static const h2ws_field fields[] = {{{":scheme", 7}, {"https", 5}},
                                        {{":authority", 10}, {"localhost", 9}},
                                        {{":path", 5}, {"/ws/", 4}}};

    c->conn = h2ws_conn_new(H2WS_CLIENT, &system, NULL);
    for (websocket *w = sockets; w < sockets + count; w++) {
        if (!c->conn || h2ws_ws_open(c->conn, fields, 3, &w->stream))
            errx(1, "cannot open");
        w->connection = c;
        h2ws_stream_set_user(w->stream, w);
    }
}

int
main(int argc, char **argv)
{
    if (argc != 7 || (payload.size = strtoul(argv[6], NULL, 10)) > MAX_SIZE)
        errx(2, "usage: load h1|h2 PORT CONNECTIONS EACH MESSAGES SIZE");

    bool http2 = !strcmp(argv[1], "h2");
    const char *alpn = http2 ? "\2h2" : "\10http/1.1";
    unsigned each = strtoul(argv[4], NULL, 10), total = strtoul(argv[3], NULL, 10) * each;
    unsigned step = http2 ? each : 1;
    websocket *sockets = calloc(total, sizeof(*sockets));
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    if (!sockets || !context || (poller = epoll_create1(0)) < 0)
        err(1, "cannot start");
    SSL_CTX_set_alpn_protos(context, (const uint8_t *)alpn, strlen(alpn));
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    RAND_bytes(payload.data, (int)payload.size);
    make_frame(&masked_frame, (const uint8_t *)"mask");
    make_frame(&reply_frame, NULL);

    for (unsigned i = 0; i < total; i += step) {
        dial(&sockets[i], context, strtoul(argv[2], NULL, 10));
        if (http2)
            request_http2(sockets[i].connection, &sockets[i], each);
        else
            request_http1(sockets[i].connection);
        run_until(&opened, i + step);
    }
    puts("open");
    if (fflush(stdout) || getchar() == EOF)
        exit(1);

    for (unsigned i = 0; i < total; i++) {
        sockets[i].left = strtoul(argv[5], NULL, 10);
        send_next(&sockets[i]);
        if ((i + 1) % step == 0)
            flush(sockets[i].connection);
    }
    run_until(&finished, total);

    /* The sockets stay until the server has been measured again. */
    puts("done");
    exit(fflush(stdout) || getchar() == EOF);
}
