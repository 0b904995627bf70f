/* recv(), send() and send_chain() of a WebSocket on HTTP/1.1. */
#include "websocket/ngx_http_h2ws_upgrade.h"

/* The most that is handed over in one piece, and so may have to be kept for a blocked socket. */
#define NGX_HTTP_H2WS_PIECE (32 * 1024)

/* Reads the socket. Its end goes to the engine, and the handler learns of it from there. */
static size_t
ngx_http_h2ws_receive(ngx_http_h2ws_upgrade_t *up, u_char *buf, size_t size)
{
    ngx_connection_t *c = up->socket.connection;
    ssize_t n;

    up->socket.drained = 0;
    n = up->recv(c, buf, size);

    if (n == 0 || n == NGX_ERROR) {
        h2ws_upgrade_tell(up->engine, n ? H2WS_CLIENT_LOST : H2WS_CLIENT_ENDED);
        c->read->eof = 0;
        c->read->error = 0;
    }

    if (n <= 0) {
        c->read->ready = 0;
        return 0;
    }

    return n;
}

/* A script may only write for long, while the client answers Pings or closes. */
void
ngx_http_h2ws_read_ahead(ngx_http_h2ws_upgrade_t *up)
{
    ngx_event_t *rev = up->socket.connection->read;
    u_char piece[NGX_HTTP_H2WS_PIECE];
    size_t room, budget = NGX_HTTP_H2WS_MAX_BATCH;
    const uint8_t *data;

    while ((room = h2ws_upgrade_room(up->engine)) && rev->ready &&
           !h2ws_upgrade_info(up->engine, H2WS_INFO_PEER_ENDED)) {
        /* Input behind a refused message is dropped, and takes no room. */
        if (budget < sizeof(piece)) {
            ngx_post_event(rev, &ngx_posted_next_events);
            break;
        }

        room = ngx_http_h2ws_receive(up, piece, ngx_min(room, sizeof(piece)));
        h2ws_upgrade_store(up->engine, piece, room);
        budget -= room;
    }

    up->held_back = room == 0 && rev->ready;
    rev->ready |= h2ws_upgrade_peek(up->engine, &data) != H2WS_AGAIN;
}

/* Returns a count, H2WS_AGAIN or H2WS_END. */
static ssize_t
ngx_http_h2ws_read_input(ngx_http_h2ws_upgrade_t *up, u_char *buf, size_t size)
{
    ngx_event_t *rev = up->socket.connection->read;
    const uint8_t *data;
    size_t total = 0;
    ssize_t n;

    while ((n = h2ws_upgrade_peek(up->engine, &data)) == H2WS_AGAIN) {
        if (!rev->ready || h2ws_upgrade_info(up->engine, H2WS_INFO_WAITING)) {
            rev->ready = 0;
            return H2WS_AGAIN;
        }

        /* Input behind a refused message is dropped, so the handler would never get a turn. */
        if (total >= NGX_HTTP_H2WS_MAX_BATCH) {
            ngx_post_event(rev, &ngx_posted_next_events);
            return H2WS_AGAIN;
        }

        n = ngx_http_h2ws_receive(up, buf, ngx_min(size, NGX_HTTP_H2WS_PIECE));
        total += n;
        n = h2ws_upgrade_feed(up->engine, buf, n);

        if (n) {
            return n;
        }
    }

    if (n > 0) {
        n = ngx_min((size_t)n, size);
        ngx_memcpy(buf, data, n);
        h2ws_upgrade_consume(up->engine, n);

        /* The socket was not read meanwhile, so no event may come for what it holds. */
        rev->ready = 1;
    }

    return n;
}

ssize_t
ngx_http_h2ws_upgrade_recv(ngx_connection_t *c, u_char *buf, size_t size)
{
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_get_upgrade(c);
    ssize_t n;

    if (ngx_http_h2ws_is_lingering(c)) {
        return up->recv(c, buf, size);
    }

    n = ngx_http_h2ws_read_input(up, buf, size);
    ngx_http_h2ws_wake_upgrade(up);
    up->held_back = n > 0 && c->read->ready && up->tunnel;

    if (up->tunnel) {
        up->tunnel->waiting = n == H2WS_AGAIN && h2ws_upgrade_info(up->engine, H2WS_INFO_WAITING);
    }

    if (n != H2WS_END) {
        return n > 0 ? n : NGX_AGAIN;
    }

    c->read->ready = 0;

    if (up->tunnel && ngx_http_h2ws_await_backend(up->tunnel)) {
        return NGX_AGAIN;
    }

    c->read->eof = 1;
    return 0;
}

/* Hands over `size` bytes, which may be none. Returns H2WS_AGAIN if the socket is now blocked. */
static int
ngx_http_h2ws_write_output(ngx_http_h2ws_upgrade_t *up, u_char *data, size_t size)
{
    ngx_connection_t *c = up->socket.connection;
    int rc = up->in_head ? ngx_http_h2ws_write(up, data, size)
                         : h2ws_upgrade_write(up->engine, data, size);

    if (rc == H2WS_AGAIN) {
        c->buffered |= NGX_HTTP_H2WS_BUFFERED;
    }

    return rc;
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
 * come again with the same. A script that ends its request on success thus loses none.
 */
ssize_t
ngx_http_h2ws_upgrade_send(ngx_connection_t *c, u_char *buf, size_t size)
{
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_get_upgrade(c);
    size_t owed = ngx_min(up->owed, size);
    int rc;

    if (ngx_http_h2ws_is_blocked(up)) {
        return NGX_AGAIN;
    }

    size = owed ? owed : ngx_min(size, NGX_HTTP_H2WS_PIECE);
    rc = ngx_http_h2ws_write_output(up, buf, size - owed);
    up->owed = rc == H2WS_AGAIN ? size : 0;

    if (rc == H2WS_CLOSED && up->tunnel) {
        return ngx_http_h2ws_discard(up->tunnel, size);
    }

    if (rc == H2WS_CLOSED) {
        c->write->error = 1;
        return NGX_ERROR;
    }

    return rc == H2WS_OK ? (ssize_t)size : NGX_AGAIN;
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

    /* The proxy has ended, and a client that is gone is not to be lingered on. */
    if (up->tunnel && in && in->buf->last_buf) {
        c->read->eof |= up->closed || h2ws_upgrade_info(up->engine, H2WS_INFO_PEER_ENDED);
    }

    while (!ngx_http_h2ws_is_blocked(up) &&
           (size = ngx_http_h2ws_gather(in, piece, ngx_min(rest, (off_t)sizeof(piece))))) {
        if (ngx_http_h2ws_write_output(up, piece, size) == H2WS_CLOSED) {
            c->write->error = 1;
            return NGX_CHAIN_ERROR;
        }

        in = ngx_chain_update_sent(in, size);
        rest -= size;
    }

    return ngx_chain_update_sent(in, 0);
}
