/*
 * load h1|h2 PORT[,PORT] CONNECTIONS EACH SIZE
 *
 * Opens EACH WebSockets on each TLS connection; on HTTP/1.1 every socket has a connection. Two
 * ports get half of them each. Then it obeys lines of input. It prints a line when the sockets are
 * open and after each command, and fails on any wrong byte.
 *
 *   echo N        each socket echoes N messages of SIZE bytes, one at a time
 *   broadcast N   the backend sends N to all, one at a time; prints the p99 of delivery, in ms
 *   watch         its one socket echoes every 2 ms until the next line; prints the p99, in ms
 *   close         each socket makes the closing handshake, and its connection is closed
 */
#include <h2ws.h>

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "../codec/ws_frame.h"

enum { MAX_SIZE = 32768, PATIENCE = 30000, OPENING_AT_ONCE = 32, WATCH_EVERY = 2 };

typedef struct {
    SSL *ssl;
    h2ws_conn *conn; /* NULL on HTTP/1.1 */
    const uint8_t *unsent;
    size_t unsent_size;
    size_t reply_offset; /* on HTTP/1.1 */
    unsigned open;       /* sockets */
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

static const uint8_t normal_closure[] = {1000 >> 8, 1000 & 255};

static bytes payload, masked_frame, reply_frame; /* the frames are those on HTTP/1.1 */
static h2ws_opcode opcode;
static websocket *sockets;
static unsigned total, step; /* sockets, and those of one connection */
static unsigned opened, finished;
static double *arrivals; /* during a broadcast */
static int poller;

static double
milliseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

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
choose_message(h2ws_opcode chosen)
{
    bool closes = chosen == H2WS_CLOSE;
    ws_frame frame = {.opcode = opcode = chosen,
                      .fin = true,
                      .key = (const uint8_t *)"mask",
                      .payload = closes ? normal_closure : payload.data,
                      .size = closes ? sizeof(normal_closure) : payload.size};

    masked_frame.size = ws_frame_write(masked_frame.data, frame);
    frame.opcode = closes ? H2WS_CLOSE : H2WS_BINARY;
    frame.key = NULL;
    reply_frame.size = ws_frame_write(reply_frame.data, frame);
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
    if (!w->left) {
        if (arrivals)
            arrivals[finished] = milliseconds();
        w->connection->open -= opcode == H2WS_CLOSE;
        finished++;
        return;
    }
    w->left--;
    if (!w->stream) {
        w->connection->unsent = masked_frame.data;
        w->connection->unsent_size = masked_frame.size;
    } else if (opcode == H2WS_CLOSE
                   ? h2ws_ws_close(w->stream, 1000, NULL)
                   : h2ws_ws_send(w->stream, opcode, payload.data, payload.size, true)) {
        errx(1, "cannot send");
    }
}

static void
on_http1(websocket *w, const uint8_t *data, size_t size)
{
    connection *c = w->connection;

    if (!c->open) {
        if (size < 12 || memcmp(data, "HTTP/1.1 101", 12) || memcmp(data + size - 4, "\r\n\r\n", 4))
            errx(1, "not upgraded: %.*s", (int)size, data);
        c->open++;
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
    websocket *w = event->user;
    h2ws_message message;

    if (event->type == H2WS_EVENT_CLOSED && opcode != H2WS_CLOSE)
        errx(1, "closed: %s", h2ws_cause_name(h2ws_stream_info(event->stream, H2WS_INFO_CAUSE)));
    if (event->type == H2WS_EVENT_HEAD && event->head->status != 200)
        errx(1, "status %d", event->head->status);
    opened += event->type == H2WS_EVENT_HEAD;
    w->connection->open += event->type == H2WS_EVENT_HEAD;

    while (h2ws_ws_receive(event->stream, &message) == H2WS_OK) {
        if (opcode == H2WS_CLOSE
                ? message.close_code != 1000
                : message.size != payload.size || memcmp(message.data, payload.data, payload.size))
            errx(1, "a wrong echo");
        send_next(w);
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
            while (c->conn && h2ws_conn_event(c->conn, &event))
                on_http2(&event);
            if (opcode != H2WS_CLOSE || c->open)
                expect_blocked(c, size);
            flush(c);
            if (opcode == H2WS_CLOSE && !c->open) {
                SSL_shutdown(c->ssl);
                close(SSL_get_fd(c->ssl));
            }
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
        !(c->ssl = SSL_new(context)) || !SSL_set_fd(c->ssl, fd))
        err(1, "cannot connect");
    SSL_set_connect_state(c->ssl);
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
request_http2(connection *c, websocket *first)
{
    static const h2ws_system system = {.now = now, .random = random_bytes};
    static const h2ws_field fields[] = {{{":scheme", 7}, {"https", 5}},
                                        {{":authority", 10}, {"localhost", 9}},
                                        {{":path", 5}, {"/ws/", 4}}};

    c->conn = h2ws_conn_new(H2WS_CLIENT, &system, NULL);
    for (websocket *w = first; w < first + step; w++) {
        if (!c->conn || h2ws_ws_open(c->conn, fields, 3, &w->stream))
            errx(1, "cannot open");
        w->connection = c;
        h2ws_stream_set_user(w->stream, w);
    }
}

static void
open_all(bool http2, const char *ports)
{
    const char *comma = strchr(ports, ',');
    const char *alpn = http2 ? "\2h2" : "\10http/1.1";
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    SSL_CTX_set_alpn_protos(context, (const uint8_t *)alpn, strlen(alpn));
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set1_groups_list(context, "X25519");
    for (unsigned i = 0; i < total; i += step) {
        dial(&sockets[i], context, strtoul(comma && i / step % 2 ? comma + 1 : ports, NULL, 10));
        if (http2)
            request_http2(sockets[i].connection, &sockets[i]);
        else
            request_http1(sockets[i].connection);
        flush(sockets[i].connection);
        if (i + step > OPENING_AT_ONCE)
            run_until(&opened, i + step - OPENING_AT_ONCE);
    }
    run_until(&opened, total);
}

/* The first `senders` sockets send `count` messages each. Returns when all have their last. */
static void
exchange(h2ws_opcode chosen, unsigned senders, unsigned count)
{
    choose_message(chosen);
    finished = 0;
    for (unsigned i = 0; i < senders; i++) {
        sockets[i].left = count;
        send_next(&sockets[i]);
        if ((i + 1) % step == 0 || i + 1 == senders)
            flush(sockets[i].connection);
    }
    run_until(&finished, total);
}

static double
broadcast(unsigned count)
{
    double sum = 0;

    if (!(arrivals = calloc(total, sizeof(*arrivals))))
        err(1, "no memory");
    for (unsigned i = 0; i < count; i++) {
        double start = milliseconds();

        exchange(H2WS_TEXT, 1, 1);
        sum += arrivals[total * 99ULL / 100] - start;
    }
    free(arrivals);
    arrivals = NULL;
    return sum / count;
}

static int
ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* An echo is timed from when it was due, so a stall counts for each one that it put off. */
static double
watch(void)
{
    static double times[1 << 18];
    size_t count = 0;
    double due = milliseconds();
    char line[40];

    do {
        double now = milliseconds();

        if (now < due) {
            usleep((useconds_t)((due - now) * 1000));
            due = milliseconds();
        }
        exchange(H2WS_BINARY, 1, 1);
        times[count++] = milliseconds() - due;
        due += WATCH_EVERY;
    } while (count < sizeof(times) / sizeof(*times) &&
             (due < milliseconds() || !poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0)));

    if (!fgets(line, sizeof(line), stdin))
        errx(1, "no line to end the watch");
    qsort(times, count, sizeof(*times), ascending);
    return times[count * 99 / 100];
}

int
main(int argc, char **argv)
{
    if (argc != 6 || (payload.size = strtoul(argv[5], NULL, 10)) > MAX_SIZE)
        errx(2, "usage: load h1|h2 PORT[,PORT] CONNECTIONS EACH SIZE");

    bool http2 = !strcmp(argv[1], "h2");
    unsigned each = strtoul(argv[4], NULL, 10);
    char line[40];

    signal(SIGPIPE, SIG_IGN);
    total = strtoul(argv[3], NULL, 10) * each;
    step = http2 ? each : 1;
    if (!(sockets = calloc(total, sizeof(*sockets))) || (poller = epoll_create1(0)) < 0)
        err(1, "cannot start");
    RAND_bytes(payload.data, (int)payload.size);
    for (size_t i = 0; i < payload.size; i++)
        payload.data[i] &= 127;
    open_all(http2, argv[2]);

    for (double figure = 0; printf("%f\n", figure) && !fflush(stdout) && fgets(line, 40, stdin);) {
        unsigned count = strtoul(line + strcspn(line, " "), NULL, 10);

        if (line[0] == 'b')
            figure = broadcast(count);
        else if (line[0] == 'w')
            figure = watch();
        else
            exchange(line[0] == 'e' ? H2WS_BINARY : H2WS_CLOSE, total, count ? count : 1);
    }
    return 0;
}
