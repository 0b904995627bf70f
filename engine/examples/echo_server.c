/*
 * A WebSocket echo server on HTTP/2 and TLS: the whole embedding loop.
 *
 *   cc -o echo_server echo_server.c $(pkg-config --cflags --libs h2ws openssl)
 *   ./echo_server 8443 cert.pem key.pem
 *   h2ws-cat -k wss://localhost:8443/
 */
#include <h2ws_loop.h>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_CLIENTS = 256 };

typedef struct {
    SSL *ssl; /* NULL in a free slot */
    h2ws_conn *conn;
    uint8_t output[16384];
    size_t unsent;         /* pulled from the engine, and not yet taken by TLS */
    bool has_more;         /* output that had to wait for the next turn */
    uint64_t linger_until; /* 0 until the connection has finished */
} client;

/* `held` keeps a message that found no room. Not receiving the next one is the back-pressure. */
static void
echo(h2ws_stream *stream, h2ws_message *held)
{
    while (held->opcode || h2ws_ws_receive(stream, held) == H2WS_OK) {
        if ((held->opcode == H2WS_TEXT || held->opcode == H2WS_BINARY) &&
            h2ws_ws_send(stream, held->opcode, held->data, held->size, true) == H2WS_AGAIN)
            return;
        *held = (h2ws_message){0};
    }
}

static void
on_request(h2ws_stream *stream, const h2ws_head *head)
{
    static const char page[] = "Open a WebSocket here.\n";
    static const h2ws_field type = {{"content-type", 12}, {"text/plain", 10}};
    h2ws_message *held;

    if (!head->websocket) {
        h2ws_stream_respond(stream, 200, &type, 1, 0);
        h2ws_stream_write(stream, page, sizeof(page) - 1);
        h2ws_stream_end(stream, NULL, 0);
    } else if ((held = calloc(1, sizeof(*held)))) {
        h2ws_stream_set_user(stream, held);
        h2ws_ws_accept(stream, NULL, 0);
        echo(stream, held);
        return;
    }
    /* A finished response still drains; an unfinished one is reset. */
    h2ws_stream_release(stream);
}

static void
on_event(void *user, const h2ws_event *event)
{
    (void)user;
    if (event->type == H2WS_EVENT_HEAD) {
        on_request(event->stream, event->head);
    } else if (event->type == H2WS_EVENT_CLOSED) {
        free(event->user);
        h2ws_stream_release(event->stream);
    } else {
        echo(event->stream, event->user);
    }
}

static bool
would_block(SSL *ssl, int result)
{
    int error = SSL_get_error(ssl, result);

    ERR_clear_error();
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

/* The bytes are in the client's own buffer, which stays as it is until TLS has taken them. */
static int
send_output(void *user, const void *data, size_t size)
{
    client *c = user;
    int result;

    c->unsent += size;
    if (c->unsent && (result = SSL_write(c->ssl, data, (int)c->unsent)) <= 0)
        return would_block(c->ssl, result) ? H2WS_AGAIN : H2WS_CLOSED;
    c->unsent = 0;
    return H2WS_OK;
}

static const h2ws_driver driver = {.handle = on_event, .send = send_output};

/* One turn of a connection. Returns false when it is over. */
static bool
serve(client *c)
{
    uint8_t input[16384];
    int size = SSL_read(c->ssl, input, sizeof(input)); /* a whole record; also the handshake */

    if (size > 0)
        h2ws_conn_feed(c->conn, input, size);
    else if (!would_block(c->ssl, size))
        return false;
    if (c->linger_until)
        return h2ws_now() < c->linger_until;

    if (!SSL_is_init_finished(c->ssl)) {
        h2ws_conn_expire(c->conn); /* the engine's header timeout covers the handshake */
        return h2ws_conn_deadline(c->conn) != H2WS_NEVER;
    }

    int result = h2ws_conn_drive(c->conn, &driver, c->output, sizeof(c->output));
    c->has_more = result == H2WS_MORE;
    if (result == H2WS_END) {
        SSL_shutdown(c->ssl);
        c->linger_until = h2ws_now() + H2WS_LINGER;
    }
    return result != H2WS_CLOSED;
}

static void
close_client(client *c)
{
    if (c->conn) {
        h2ws_conn_lost(c->conn);
        h2ws_conn_drive(c->conn, &driver, NULL, 0); /* CLOSED for each stream, which releases it */
        h2ws_conn_free(c->conn);
    }
    SSL_free(c->ssl);
    *c = (client){0};
}

static void
accept_client(client *c, int listener, SSL_CTX *context)
{
    int fd = accept(listener, NULL, NULL);

    if (fd < 0)
        return;
    BIO_socket_nbio(fd, 1);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    c->conn = h2ws_conn_new(H2WS_SERVER, NULL, c);
    c->ssl = SSL_new(context);
    if (!c->conn || !c->ssl || !SSL_set_fd(c->ssl, fd)) {
        close(fd);
        close_client(c);
        return;
    }
    (void)BIO_set_close(SSL_get_rbio(c->ssl), BIO_CLOSE);
    SSL_set_accept_state(c->ssl);
}

static int
choose_h2(SSL *ssl, const unsigned char **chosen, unsigned char *size, const unsigned char *offered,
          unsigned offered_size, void *user)
{
    (void)ssl, (void)user;
    return SSL_select_next_proto((unsigned char **)chosen, size, (const unsigned char *)"\2h2", 3,
                                 offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static void
run(int listener, SSL_CTX *context)
{
    static client clients[MAX_CLIENTS];
    struct pollfd fds[MAX_CLIENTS + 1];

    for (;;) {
        uint64_t deadlines[MAX_CLIENTS], time = h2ws_now(), wake = time + 60000;
        client *vacant = NULL;

        for (int i = 0; i < MAX_CLIENTS; i++) {
            client *c = &clients[i];

            fds[i] = (struct pollfd){-1, 0, 0};
            deadlines[i] = H2WS_NEVER;
            if (!c->ssl) {
                vacant = c;
                continue;
            }
            fds[i].fd = SSL_get_fd(c->ssl);
            fds[i].events =
                POLLIN | (c->unsent || c->has_more || SSL_want_write(c->ssl) ? POLLOUT : 0);
            deadlines[i] = c->linger_until ? c->linger_until : h2ws_conn_deadline(c->conn);
            wake = deadlines[i] < wake ? deadlines[i] : wake;
        }
        fds[MAX_CLIENTS] = (struct pollfd){vacant ? listener : -1, POLLIN, 0};
        poll(fds, MAX_CLIENTS + 1, wake > time ? (int)(wake - time) : 0);

        time = h2ws_now();
        for (int i = 0; i < MAX_CLIENTS; i++) {
            if ((fds[i].revents || deadlines[i] <= time) && !serve(&clients[i]))
                close_client(&clients[i]);
        }
        if (vacant && fds[MAX_CLIENTS].revents)
            accept_client(vacant, listener, context);
    }
}

int
main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: %s PORT CERTIFICATE KEY\n", argv[0]);
        return 2;
    }

    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(strtoul(argv[1], NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (!context || !SSL_CTX_use_certificate_chain_file(context, argv[2]) ||
        !SSL_CTX_use_PrivateKey_file(context, argv[3], SSL_FILETYPE_PEM)) {
        ERR_print_errors_fp(stderr);
        return 1;
    }
    SSL_CTX_set_alpn_select_cb(context, choose_h2, NULL);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 128)) {
        perror("cannot listen");
        return 1;
    }
    signal(SIGPIPE, SIG_IGN);
    run(listener, context);
}
