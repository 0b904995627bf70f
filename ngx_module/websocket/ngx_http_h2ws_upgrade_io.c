/* recv(), send() and send_chain() of a WebSocket on HTTP/1.1. */
#include "websocket/ngx_http_h2ws_upgrade.h"

/* The most that is handed over in one piece, and so may have to be kept for a blocked socket. */
#define NGX_HTTP_H2WS_PIECE (32 * 1024)

/* Reads the socket. Its end goes to the engine, and the handler learns of it from there. */
static size_t
ngx_http_h2ws_receive(ngx_http_h2ws_upgrade_t *up, u_char *buf, size_t size)
{
    ngx_connection_t *c = up->socket.connection;
    ngx_event_t *rev = c->read;
    unsigned shown = rev->pending_eof;
    ssize_t n;

    /* nginx's recv() reads on to the end only if it sees this flag. */
    rev->pending_eof |= up->hung_up;
    rev->ready = 1;
    up->socket.drained = 0;
    n = ngx_http_h2ws_read_socket(&up->socket, buf, ngx_min(size, NGX_HTTP_H2WS_PIECE));
    rev->pending_eof = shown;
    rev->eof = 0;
    rev->error = 0;

    if (n == 0 || n == NGX_ERROR) {
        h2ws_upgrade_tell(up->engine, n ? H2WS_CLIENT_LOST : H2WS_CLIENT_ENDED);
    }

    up->unread = n > 0 && rev->ready;

    return n > 0 ? n : 0;
}

/* A script may only write for long, while the client answers Pings or closes. */
void
ngx_http_h2ws_read_ahead(ngx_http_h2ws_upgrade_t *up)
{
    ngx_event_t *rev = up->socket.connection->read;
    u_char piece[NGX_HTTP_H2WS_PIECE];
    size_t size, total = 0;
    unsigned ready = rev->ready;

    while (up->unread && (size = h2ws_upgrade_room(up->engine))) {
        /* Input behind a refused message is dropped, and takes no room. */
        if (total >= NGX_HTTP_H2WS_MAX_BATCH) {
            ngx_post_event(rev, &ngx_posted_next_events);
            break;
        }

        size = ngx_http_h2ws_receive(up, piece, size);
        h2ws_upgrade_store(up->engine, piece, size);
        total += size;
    }

    up->held_back = up->unread && h2ws_upgrade_room(up->engine) == 0;

    /* A script that has found nothing to read must hear of more by an event. */
    rev->ready = ready;
}

/*
 * Returns a count, H2WS_AGAIN or H2WS_END. A count under `size` means that no more has come, as on
 * a socket: Nchan waits for an event then.
 */
static ssize_t
ngx_http_h2ws_read_input(ngx_http_h2ws_upgrade_t *up, u_char *buf, size_t size)
{
    ngx_event_t *rev = up->socket.connection->read;
    size_t filled = 0, received = 0;
    ngx_flag_t more = 1;
    const uint8_t *data;
    ssize_t n = H2WS_AGAIN;

    while (filled < size && (n = h2ws_upgrade_peek(up->engine, &data)) != H2WS_END) {
        if (n > 0) {
            n = ngx_min((size_t)n, size - filled);
            ngx_memcpy(buf + filled, data, n);
            h2ws_upgrade_consume(up->engine, n);
            filled += n;

        } else if (!more || h2ws_upgrade_info(up->engine, H2WS_INFO_WAITING)) {
            break;

        } else if (received >= filled + NGX_HTTP_H2WS_MAX_BATCH) {
            /* Input behind a refused message is dropped, so no other client would get a turn. */
            ngx_post_event(rev, &ngx_posted_next_events);
            break;

        } else {
            n = ngx_http_h2ws_receive(up, buf + filled, size - filled);
            received += n;
            filled += h2ws_upgrade_feed(up->engine, buf + filled, n);
            more = up->unread;
        }
    }

    rev->ready = filled == size && (up->unread || h2ws_upgrade_peek(up->engine, &data) > 0);

    return filled ? (ssize_t)filled : n;
}

ssize_t
ngx_http_h2ws_upgrade_recv(ngx_connection_t *c, u_char *buf, size_t size)
{
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_get_upgrade(c);
    ssize_t n;

    if (ngx_http_h2ws_is_lingering(c)) {
        return up->socket.recv(c, buf, size);
    }

    n = ngx_http_h2ws_read_input(up, buf, size);
    ngx_http_h2ws_wake_upgrade(up);

    if (up->tunnel) {
        up->held_back = c->read->ready;
        up->tunnel->waiting = !c->read->ready && h2ws_upgrade_info(up->engine, H2WS_INFO_WAITING);
    }

    if (n != H2WS_END) {
        return n > 0 ? n : NGX_AGAIN;
    }

    if (up->tunnel && ngx_http_h2ws_await_backend(up->tunnel)) {
        return NGX_AGAIN;
    }

    c->read->eof = 1;
    return 0;
}

static ngx_flag_t
ngx_http_h2ws_is_blocked(ngx_http_h2ws_upgrade_t *up)
{
    ngx_connection_t *c = up->socket.connection;

    ngx_http_h2ws_wake_upgrade(up);

    if (up->in_head || !(c->buffered & NGX_HTTP_H2WS_BUFFERED) ||
        ngx_http_h2ws_drive_upgrade(up) != H2WS_AGAIN) {
        return 0;
    }

    c->write->ready = 0;
    return 1;
}

/*
 * Bytes that wait are reported as sent only once they have left, as on TLS, where a caller must
 * come again with the same. A script that ends its request on success thus loses none, and Nchan
 * runs its send_timeout for just as long as they wait.
 */
static ssize_t
ngx_http_h2ws_write_output(ngx_http_h2ws_upgrade_t *up, u_char *buf, size_t size)
{
    ngx_connection_t *c = up->socket.connection;
    size_t owed = ngx_min(up->owed, size);
    int rc;

    size = owed ? owed : size;
    rc = up->in_head ? ngx_http_h2ws_write(up, buf, size)
                     : h2ws_upgrade_write(up->engine, buf, size - owed);
    up->owed -= owed;

    if (rc == H2WS_CLOSED && up->tunnel && !up->in_head) {
        return ngx_http_h2ws_discard(up->tunnel, size);
    }

    if (rc == H2WS_CLOSED) {
        /* Lua words its error by this. */
        ngx_set_socket_errno(NGX_EPIPE);
        c->write->error = 1;
        return NGX_ERROR;
    }

    if (rc == H2WS_AGAIN) {
        c->buffered |= NGX_HTTP_H2WS_BUFFERED;
    }

    if (rc == H2WS_AGAIN && !up->in_head) {
        up->owed += size;
        return NGX_AGAIN;
    }

    return (ssize_t)size;
}

/* A count under `size` means that the socket is full: the proxy waits for an event then. */
ssize_t
ngx_http_h2ws_upgrade_send(ngx_connection_t *c, u_char *buf, size_t size)
{
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_get_upgrade(c);
    size_t sent = 0;
    ssize_t n;

    if (ngx_http_h2ws_is_blocked(up)) {
        return NGX_AGAIN;
    }

    do {
        n = ngx_http_h2ws_write_output(up, buf + sent, ngx_min(size - sent, NGX_HTTP_H2WS_PIECE));
        sent += ngx_max(n, 0);
    } while (n > 0 && sent < size);

    return sent && n != NGX_ERROR ? (ssize_t)sent : n;
}

/* Copies the front of the chain, so that a frame's header and payload leave together. */
static size_t
ngx_http_h2ws_gather(ngx_chain_t *in, u_char *piece, size_t most)
{
    size_t n, size = 0;

    for (; in && size < most; in = in->next) {
        n = ngx_min((size_t)(in->buf->last - in->buf->pos), most - size);

        if (n) {
            ngx_memcpy(piece + size, in->buf->pos, n);
            size += n;
        }
    }

    return size;
}

ngx_chain_t *
ngx_http_h2ws_upgrade_send_chain(ngx_connection_t *c, ngx_chain_t *in, off_t limit)
{
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_get_upgrade(c);
    off_t rest = limit && !up->in_head ? limit : NGX_MAX_OFF_T_VALUE;
    u_char piece[NGX_HTTP_H2WS_PIECE];
    size_t size;
    ssize_t n;

    /* The proxy has ended, and a client that is gone is not to be lingered on. */
    if (up->tunnel && in && in->buf->last_buf) {
        c->read->eof |= up->closed || h2ws_upgrade_info(up->engine, H2WS_INFO_PEER_ENDED);

        /* nginx would end now, and Firefox takes a Close that it cannot answer for unclean. */
        if (!c->read->eof && h2ws_upgrade_info(up->engine, H2WS_INFO_CLOSE_CODE)) {
            h2ws_upgrade_tell(up->engine, H2WS_BACKEND_ENDED);
            up->closing = 1;
            c->buffered |= NGX_HTTP_H2WS_BUFFERED;
        }
    }

    while (!ngx_http_h2ws_is_blocked(up) &&
           (size = ngx_http_h2ws_gather(in, piece, ngx_min(rest, (off_t)sizeof(piece))))) {
        n = ngx_http_h2ws_write_output(up, piece, size);

        if (n == NGX_ERROR) {
            return NGX_CHAIN_ERROR;
        }

        if (n == NGX_AGAIN) {
            break;
        }

        in = ngx_chain_update_sent(in, n);
        rest -= n;
    }

    return ngx_chain_update_sent(in, 0);
}
