/*
 * Writing to the client's socket. With TLS, a BIO between OpenSSL and the socket gathers all the
 * records of a batch for one send(), and spares the read() that would only report EAGAIN.
 */
#include "ngx_http_h2ws.h"

/* Unsent bytes in the kernel, and the batch after it blocked: all that urgent frames wait for. */
#define NGX_HTTP_H2WS_LOW_WATER (32 * 1024)

/* Returns how much the socket took, or NGX_ERROR. If not all, it waits for room or send_timeout. */
static ssize_t
ngx_http_h2ws_transmit(ngx_http_h2ws_connection_t *h2c, u_char *data, size_t size)
{
    ngx_connection_t *c = h2c->connection;
    ngx_http_core_loc_conf_t *clcf;
    size_t sent = 0;
    ssize_t n;

    while (sent < size && c->write->ready) {
        n = (h2c->own_bio ? ngx_send : c->send)(c, data + sent, size - sent);

        if (n == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (n <= 0) {
            break;
        }

        sent += n;
    }

    if (sent == size) {
        if (c->write->timer_set) {
            ngx_del_timer(c->write);
        }

        return sent;
    }

    if (sent || !c->write->timer_set) {
        clcf = ngx_http_get_module_loc_conf(h2c->http_connection->conf_ctx, ngx_http_core_module);
        ngx_add_timer(c->write, clcf->send_timeout);
    }

    return ngx_handle_write_event(c->write, 0) == NGX_OK ? (ssize_t)sent : NGX_ERROR;
}

/* Sends what the socket takes, and keeps the rest in order: then it returns NGX_AGAIN. */
static ngx_int_t
ngx_http_h2ws_put(ngx_http_h2ws_connection_t *h2c, u_char *data, size_t size)
{
    ngx_buf_t *b, *earlier = h2c->unsent;
    size_t kept = earlier ? earlier->last - earlier->pos : 0;
    ssize_t n = earlier ? 0 : ngx_http_h2ws_transmit(h2c, data, size);

    if (n == NGX_ERROR) {
        return NGX_ERROR;
    }

    if ((size_t)n == size) {
        return NGX_OK;
    }

    b = ngx_alloc(sizeof(ngx_buf_t) + kept + size - n, h2c->connection->log);

    if (b == NULL) {
        return NGX_ERROR;
    }

    b->pos = (u_char *)(b + 1);
    b->last = earlier ? ngx_cpymem(b->pos, earlier->pos, kept) : b->pos;
    b->last = ngx_cpymem(b->last, data + n, size - n);

    ngx_free(earlier);
    h2c->unsent = b;

    return NGX_AGAIN;
}

#if (NGX_HTTP_SSL)

/* Some 150 answers to KeyUpdates, behind one blocked write. */
#define NGX_HTTP_H2WS_MAX_TLS_REPLIES 4096

/* With the smallest records of 512 bytes, and the largest overhead of any cipher. */
static u_char ngx_http_h2ws_records[NGX_HTTP_H2WS_MAX_BATCH + NGX_HTTP_H2WS_MAX_BATCH / 4];
static u_char *ngx_http_h2ws_records_end; /* NULL unless a batch is being encrypted */

static int
ngx_http_h2ws_bio_write(BIO *bio, const char *data, int size)
{
    ngx_http_h2ws_connection_t *h2c = BIO_get_data(bio);
    u_char *end = ngx_http_h2ws_records_end;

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
    h2c->tls_replies += h2c->unsent ? size : 0;

    if (h2c->tls_replies > NGX_HTTP_H2WS_MAX_TLS_REPLIES) {
        ngx_log_error(NGX_LOG_INFO, h2c->connection->log, 0,
                      "h2ws: client left the answers to a flood of TLS messages unread");
        h2c->write_failed = 1;
        return -1;
    }

    return ngx_http_h2ws_put(h2c, (u_char *)data, size) == NGX_ERROR ? -1 : size;
}

/* Not ngx_recv(), since ngx_ssl_recv() above it already keeps the event's count of unread bytes. */
static int
ngx_http_h2ws_bio_read(BIO *bio, char *data, int size)
{
    ngx_http_h2ws_connection_t *h2c = BIO_get_data(bio);
    ngx_connection_t *c = h2c->connection;
    ssize_t n = h2c->drained ? -1 : recv(c->fd, data, size, 0);

    BIO_clear_retry_flags(bio);

    if (n == -1 && (h2c->drained || ngx_socket_errno == NGX_EAGAIN)) {
        BIO_set_retry_read(bio);

    } else if (n > 0 && n < size && !c->read->pending_eof && !h2c->write_failed) {
        h2c->drained = 1;
    }

    return (int)n;
}

static long
ngx_http_h2ws_bio_ctrl(BIO *bio, int cmd, long number, void *pointer)
{
    return cmd == BIO_CTRL_FLUSH;
}

static ngx_int_t
ngx_http_h2ws_init_tls(ngx_http_h2ws_connection_t *h2c)
{
    static BIO_METHOD *method;

    ngx_ssl_connection_t *sc = h2c->connection->ssl;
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

    BIO_set_data(bio, h2c);
    BIO_set_init(bio, 1);
    SSL_set_bio(sc->connection, bio, bio);
    h2c->own_bio = 1;

    return NGX_OK;
}

#endif

ngx_int_t
ngx_http_h2ws_init_socket(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->connection;
    ngx_http_core_loc_conf_t *clcf =
        ngx_http_get_module_loc_conf(h2c->http_connection->conf_ctx, ngx_http_core_module);

    h2c->batch = NGX_HTTP_H2WS_LOW_WATER;

#ifdef TCP_NOTSENT_LOWAT
    {
        int low_water = NGX_HTTP_H2WS_LOW_WATER;

        /* This fails on a UNIX-domain socket, which has no such queue. */
        (void)setsockopt(c->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &low_water, sizeof(int));
    }
#endif

    if (clcf->tcp_nodelay && ngx_tcp_nodelay(c) != NGX_OK) {
        return NGX_ERROR;
    }

#if (NGX_HTTP_SSL)
    if (c->ssl) {
        return ngx_http_h2ws_init_tls(h2c);
    }
#endif

    return NGX_OK;
}

/*
 * Takes all of a batch. NGX_AGAIN if some had to be kept for ngx_http_h2ws_write_unsent(). Batches
 * grow while the client keeps up, since a large one is cheaper but delays what comes after it.
 */
ngx_int_t
ngx_http_h2ws_write(ngx_http_h2ws_connection_t *h2c, u_char *data, size_t size)
{
    ngx_int_t rc;

#if (NGX_HTTP_SSL)
    if (h2c->own_bio) {
        ssize_t n;

        ngx_http_h2ws_records_end = ngx_http_h2ws_records;
        n = ngx_ssl_write(h2c->connection, data, size);

        data = ngx_http_h2ws_records;
        size = ngx_http_h2ws_records_end - data;
        ngx_http_h2ws_records_end = NULL;

        if (n < 0) {
            return NGX_ERROR;
        }
    }
#endif

    rc = ngx_http_h2ws_put(h2c, data, size);

    if (rc == NGX_AGAIN) {
        h2c->batch = NGX_HTTP_H2WS_LOW_WATER;

    } else if (size > h2c->batch / 2) {
        h2c->batch = ngx_min(2 * h2c->batch, NGX_HTTP_H2WS_MAX_BATCH);
    }

    return rc;
}

ngx_int_t
ngx_http_h2ws_write_unsent(ngx_http_h2ws_connection_t *h2c)
{
    ngx_buf_t *b = h2c->unsent;
    ssize_t n;

    if (b == NULL) {
        return NGX_OK;
    }

    n = ngx_http_h2ws_transmit(h2c, b->pos, b->last - b->pos);

    if (n == NGX_ERROR) {
        return NGX_ERROR;
    }

    b->pos += n;

    if (b->pos < b->last) {
        return NGX_AGAIN;
    }

    ngx_free(b);
    h2c->unsent = NULL;
    h2c->tls_replies = 0;

    return NGX_OK;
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
