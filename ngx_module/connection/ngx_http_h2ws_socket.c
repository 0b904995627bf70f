/*
 * Reading and writing. With TLS, a BIO between OpenSSL and the socket gathers all the
 * records of a batch for one send(), and spares the read() that would only report EAGAIN.
 */
#include "connection/ngx_http_h2ws_socket.h"

/* Returns how much the socket took, or NGX_ERROR. If not all, it waits for room or send_timeout. */
static ptrdiff_t
ngx_http_h2ws_transmit(void *user, const void *data, size_t size)
{
    ngx_http_h2ws_socket_t *socket = user;
    ngx_connection_t *c = socket->connection;
    off_t counted = c->sent;
    size_t sent = 0;
    ssize_t n;

    while (sent < size && c->write->ready) {
        n = socket->send(c, (u_char *)data + sent, size - sent);

        /* ngx_ssl_write() has counted the bytes that are in these records. */
        if (socket->own_bio) {
            c->sent = counted;
        }

        if (n == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (n <= 0) {
            break;
        }

        sent += n;
    }

    if (sent == size) {
        if (socket->send_timeout && c->write->timer_set) {
            ngx_del_timer(c->write);
        }

        return sent;
    }

    if (socket->send_timeout && (sent || !c->write->timer_set)) {
        ngx_add_timer(c->write, socket->send_timeout);
    }

    return ngx_handle_write_event(c->write, 0) == NGX_OK ? (ssize_t)sent : NGX_ERROR;
}

#if (NGX_HTTP_SSL)

/* With the smallest records of 512 bytes, and the largest overhead of any cipher. */
static u_char ngx_http_h2ws_records[NGX_HTTP_H2WS_MAX_BATCH + NGX_HTTP_H2WS_MAX_BATCH / 4];
static u_char *ngx_http_h2ws_records_end; /* NULL unless a batch is being encrypted */

static int
ngx_http_h2ws_bio_write(BIO *bio, const char *data, int size)
{
    ngx_http_h2ws_socket_t *socket = BIO_get_data(bio);
    u_char *end = ngx_http_h2ws_records_end;
    int rc;

    BIO_clear_retry_flags(bio);

    if (end) {
        if (size > ngx_http_h2ws_records + sizeof(ngx_http_h2ws_records) - end) {
            return -1;
        }

        ngx_http_h2ws_records_end = ngx_cpymem(end, data, size);
        return size;
    }

    /*
     * An alert, or the answer to a KeyUpdate. It is never put off: nginx would then take over the
     * write event, and the records that wait ahead of it would stay unsent.
     */
    rc = h2ws_backlog_reply(&socket->unsent, data, size);

    /* OpenSSL may try once more. */
    if (rc == H2WS_INVALID && !socket->write_failed) {
        ngx_log_error(NGX_LOG_INFO, socket->connection->log, 0,
                      "h2ws: client left the answers to a flood of TLS messages unread");
        socket->write_failed = 1;
    }

    return rc == H2WS_OK || rc == H2WS_AGAIN ? size : -1;
}

/* Not ngx_recv(), since ngx_ssl_recv() above it already keeps the event's count of unread bytes. */
static int
ngx_http_h2ws_bio_read(BIO *bio, char *data, int size)
{
    ngx_http_h2ws_socket_t *socket = BIO_get_data(bio);
    ngx_connection_t *c = socket->connection;
    ssize_t n = socket->drained ? -1 : recv(c->fd, data, size, 0);

    BIO_clear_retry_flags(bio);

    if (n == -1 && (socket->drained || ngx_socket_errno == NGX_EAGAIN)) {
        BIO_set_retry_read(bio);

    } else if (n > 0 && n < size && !c->read->pending_eof && !socket->write_failed) {
        socket->drained = 1;
    }

    return (int)n;
}

static long
ngx_http_h2ws_bio_ctrl(BIO *bio, int cmd, long number, void *pointer)
{
    return cmd == BIO_CTRL_FLUSH;
}

static ngx_int_t
ngx_http_h2ws_init_tls(ngx_http_h2ws_socket_t *socket)
{
    static BIO_METHOD *method;

    ngx_ssl_connection_t *sc = socket->connection->ssl;
    BIO *bio;

    SSL_set_mode(sc->connection, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);

    if (sc->buffer_size < SSL3_RT_MAX_PLAIN_LENGTH) {
        SSL_set_max_send_fragment(sc->connection, ngx_max(sc->buffer_size, 512));
    }

    /* A handshake that early data left unfinished keeps OpenSSL's own BIO. */
    if (sc->in_early) {
        return NGX_OK;
    }

    /* Kernel TLS is tied to that BIO too. */
#ifdef SSL_OP_ENABLE_KTLS
    if (SSL_get_options(sc->connection) & SSL_OP_ENABLE_KTLS) {
        return NGX_OK;
    }
#endif

    if (method == NULL) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "h2ws");

        if (method == NULL) {
            return NGX_ERROR;
        }

        BIO_meth_set_write(method, ngx_http_h2ws_bio_write);
        BIO_meth_set_read(method, ngx_http_h2ws_bio_read);
        BIO_meth_set_ctrl(method, ngx_http_h2ws_bio_ctrl);
    }

    bio = BIO_new(method);

    if (bio == NULL) {
        return NGX_ERROR;
    }

    BIO_set_data(bio, socket);
    BIO_set_init(bio, 1);
    SSL_set_bio(sc->connection, bio, bio);
    socket->own_bio = 1;
    socket->send = ngx_send;

    return NGX_OK;
}

#endif

ngx_int_t
ngx_http_h2ws_init_socket(ngx_http_h2ws_socket_t *socket, ngx_connection_t *c,
                          ngx_msec_t send_timeout)
{
    *socket = (ngx_http_h2ws_socket_t){
        .connection = c,
        .recv = c->recv,
        .send = c->send,
        .send_timeout = send_timeout,
        .unsent = {.transmit = ngx_http_h2ws_transmit, .user = socket},
    };

#if (NGX_HTTP_SSL)
    if (c->ssl) {
        return ngx_http_h2ws_init_tls(socket);
    }
#endif

    return NGX_OK;
}

#if (NGX_HTTP_SSL && !defined LIBRESSL_VERSION_NUMBER)

/*
 * nginx calls SSL_read() until it fails, and that failure is a tenth of a short message's cost. So
 * the first record is read here, and nginx gets its turn only if there may be more.
 */
static ssize_t
ngx_http_h2ws_read_records(ngx_http_h2ws_socket_t *socket, u_char *buf, size_t size)
{
    ngx_connection_t *c = socket->connection;
    SSL *ssl = c->ssl->connection;
    ssize_t rest, first = SSL_read(ssl, buf, (int)size);

    if (first <= 0) {
        socket->drained = SSL_want_read(ssl) && BIO_should_retry(SSL_get_rbio(ssl));

        if (!socket->drained && ERR_peek_error()) {
            ngx_ssl_error(NGX_LOG_INFO, c->log, 0, "SSL_read() failed");
        }

        return socket->recv(c, buf, size);
    }

    if (socket->drained && !SSL_has_pending(ssl)) {
        c->read->ready = 0;
        return first;
    }

    /* nginx remembers an end or an error, and reports it again. */
    rest = socket->recv(c, buf + first, size - first);
    c->read->ready |= rest == 0 || rest == NGX_ERROR;

    return first + ngx_max(rest, 0);
}

#endif

ssize_t
ngx_http_h2ws_read_socket(ngx_http_h2ws_socket_t *socket, u_char *buf, size_t size)
{
#if (NGX_HTTP_SSL && !defined LIBRESSL_VERSION_NUMBER)
    if (socket->own_bio && size > SSL3_RT_MAX_PLAIN_LENGTH) {
        return ngx_http_h2ws_read_records(socket, buf, size);
    }
#endif

    return socket->recv(socket->connection, buf, size);
}

int
ngx_http_h2ws_write(void *user, const void *data, size_t size)
{
    ngx_http_h2ws_socket_t *socket = user;

#if (NGX_HTTP_SSL)
    if (socket->own_bio && size) {
        ssize_t n;

        ngx_http_h2ws_records_end = ngx_http_h2ws_records;
        n = ngx_ssl_write(socket->connection, (u_char *)data, size);

        data = ngx_http_h2ws_records;
        size = ngx_http_h2ws_records_end - ngx_http_h2ws_records;
        ngx_http_h2ws_records_end = NULL;

        if (n < 0) {
            return H2WS_CLOSED;
        }
    }
#endif

    return h2ws_backlog_send(&socket->unsent, data, size);
}

/* Ends the output. The TLS object stays, for the variables of requests that still run. */
ngx_int_t
ngx_http_h2ws_shutdown_socket(ngx_connection_t *c)
{
#if (NGX_HTTP_SSL)
    if (c->ssl && !SSL_in_init(c->ssl->connection)) {
        /* If close_notify does not fit, the GOAWAY or Close before it has said the same. */
        (void)SSL_shutdown(c->ssl->connection);
        ERR_clear_error();
    }
#endif

    return ngx_shutdown_socket(c->fd, NGX_WRITE_SHUTDOWN) == -1 ? NGX_ERROR : NGX_OK;
}
