/* Reading and writing on a fake connection to a backend. */
#include "upstream/ngx_http_h2ws_upstream.h"

ssize_t
ngx_http_h2ws_channel_recv(ngx_connection_t *c, u_char *buf, size_t size)
{
    ngx_http_h2ws_channel_t *ch = (ngx_http_h2ws_channel_t *)c;
    const uint8_t *data;
    ptrdiff_t n = h2ws_channel_get_state(ch->channel) == H2WS_CHANNEL_SENT
                      ? h2ws_channel_peek(ch->channel, &data)
                      : H2WS_AGAIN;

    if (n > 0) {
        size = ngx_min((size_t)n, size);
        ngx_memcpy(buf, data, size);
        h2ws_channel_consume(ch->channel, size);

        ch->answered = 1;
        c->read->ready = h2ws_channel_peek(ch->channel, &data) != H2WS_AGAIN;
        return (ssize_t)size;
    }

    c->read->ready = 0;

    if (n == H2WS_AGAIN) {
        return NGX_AGAIN;
    }

    /* A body that lasts until the end must not pass for whole. */
    if (n == H2WS_CLOSED && ch->answered && !ch->request->upstream->upgrade) {
        ngx_log_error(NGX_LOG_ERR, c->log, 0, "h2ws: upstream cut its response short");
        c->read->error = 1;
        return NGX_ERROR;
    }

    c->read->eof = 1;
    return 0;
}

ssize_t
ngx_http_h2ws_channel_recv_chain(ngx_connection_t *c, ngx_chain_t *in, off_t limit)
{
    size_t room = in->buf->end - in->buf->last;

    return ngx_http_h2ws_channel_recv(c, in->buf->last,
                                      limit ? ngx_min(room, (size_t)limit) : room);
}

ssize_t
ngx_http_h2ws_channel_send(ngx_connection_t *c, u_char *buf, size_t size)
{
    ngx_http_h2ws_channel_t *ch = (ngx_http_h2ws_channel_t *)c;
    ptrdiff_t n = h2ws_channel_write(ch->channel, buf, size);

    /* nginx would end the tunnel at a failure, with the backend's last bytes unread. */
    if (n < 0 && n != H2WS_AGAIN) {
        return (ssize_t)size;
    }

    c->write->ready = n == (ptrdiff_t)size;
    c->sent += ngx_max(n, 0);

    return n == H2WS_AGAIN ? NGX_AGAIN : n;
}

/* This is the request, which the channel has had from the start. */
ngx_chain_t *
ngx_http_h2ws_channel_send_chain(ngx_connection_t *c, ngx_chain_t *in, off_t limit)
{
    ngx_http_h2ws_channel_t *ch = (ngx_http_h2ws_channel_t *)c;

    if (ch->failed) {
        return NGX_CHAIN_ERROR;
    }

    ch->send_request = ch->request->upstream->write_event_handler;

    for (; in; in = in->next) {
        c->sent += in->buf->last - in->buf->pos;
        in->buf->pos = in->buf->last;
    }

    return NULL;
}

size_t
ngx_http_h2ws_undelivered(ngx_connection_t *backend)
{
    ngx_http_h2ws_channel_t *ch = ngx_http_h2ws_get_channel(backend);
    int queued = 0;

    if (ch) {
        return h2ws_channel_unsent(ch->channel);
    }

    (void)ioctl(backend->fd, TIOCOUTQ, &queued);
    return (size_t)queued;
}

ngx_int_t
ngx_http_h2ws_shutdown_backend(ngx_connection_t *backend)
{
    ngx_http_h2ws_channel_t *ch = ngx_http_h2ws_get_channel(backend);

    if (ch == NULL) {
        return ngx_http_h2ws_shutdown_socket(backend);
    }

    h2ws_channel_shutdown(ch->channel);
    return NGX_OK;
}
