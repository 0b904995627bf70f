/*
 * The fake connection's send() and send_chain(). What is small is copied into the engine, so that
 * the request can finish at once. The rest is only offered, and goes from nginx's buffer or file
 * straight into the output when the engine frames it.
 */
#include "request/ngx_http_h2ws_stream.h"

/* The most that is read from a file in order to be copied. */
#define NGX_HTTP_H2WS_SMALL_FILE 8192

static ngx_int_t
ngx_http_h2ws_read_buf(ngx_http_h2ws_stream_t *s, ngx_buf_t *b, off_t skip, u_char *to, size_t size)
{
    ssize_t n;

    if (ngx_buf_in_memory(b)) {
        ngx_memcpy(to, b->pos + skip, size);
        return NGX_OK;
    }

    /* Not ngx_read_file(), which moves the offset that a temporary file is being written at. */
    n = pread(b->file->fd, to, size, b->file_pos + skip);

    if (n == -1) {
        ngx_log_error(NGX_LOG_CRIT, &s->log, ngx_errno, "pread() \"%V\" failed", &b->file->name);
        return NGX_ERROR;
    }

    if ((size_t)n != size) {
        ngx_log_error(NGX_LOG_ALERT, &s->log, 0, "pread() read only %z of %uz from \"%V\"", n, size,
                      &b->file->name);
        return NGX_ERROR;
    }

    return NGX_OK;
}

/*
 * Returns how much of the gap it filled. The buffers are not advanced here: their owners would
 * reuse them while they are still in r->out.
 */
size_t
ngx_http_h2ws_fill(void *user, const h2ws_gap *gap)
{
    ngx_http_h2ws_stream_t *s = gap->user;
    size_t size = s->chunk_size ? ngx_min(gap->size, s->chunk_size) : gap->size;
    size_t done, n;
    off_t rest;

    if (s->fake.error) {
        return 0;
    }

    for (done = 0; done < size; done += n) {
        while ((rest = ngx_buf_size(s->out->buf) - s->skip) == 0) {
            s->out = s->out->next;
            s->skip = 0;
        }

        n = (size_t)ngx_min(rest, (off_t)(size - done));

        if (ngx_http_h2ws_read_buf(s, s->out->buf, s->skip, gap->data + done, n) != NGX_OK) {
            return 0;
        }

        s->skip += n;
    }

    s->offered -= size;
    s->filled += size;

    /* Progress frees buffers, and restarts send_timeout. */
    s->write.ready = 1;
    ngx_post_event(s->fake.write, &ngx_posted_events);

    return size;
}

/*
 * nginx runs send_timeout for a blocked write, but only the engine knows whether the client holds
 * the output back or the stream just waits for its turn. So the engine times queued output, and
 * nginx takes its own timer for an ordinary event, after which it sets the timer again.
 */
static void
ngx_http_h2ws_blocked_handler(ngx_event_t *wev)
{
    ngx_http_h2ws_stream_t *s = wev->data;

    if (wev->timedout && !wev->delayed && (!s->upgraded || s->tunnel) &&
        h2ws_stream_info(s->stream, H2WS_INFO_UNSENT)) {
        wev->timedout = 0;
    }

    s->write_handler(wev);
}

/* nginx puts its own handler back for an error page, so this looks each time. */
static void
ngx_http_h2ws_block(ngx_http_h2ws_stream_t *s)
{
    s->write.ready = 0;

    if (s->write.handler != ngx_http_h2ws_blocked_handler) {
        s->write_handler = s->write.handler;
        s->write.handler = ngx_http_h2ws_blocked_handler;
    }
}

static ssize_t
ngx_http_h2ws_copy(ngx_http_h2ws_stream_t *s, u_char *data, size_t size)
{
    ssize_t n = h2ws_stream_write(s->stream, data, size);

    ngx_http_h2ws_wake(s->connection);

    if (n == H2WS_CLOSED && s->tunnel) {
        return ngx_http_h2ws_discard(s->tunnel, size);
    }

    if (n < 0 && n != H2WS_AGAIN) {
        s->write.error = 1;
        return NGX_ERROR;
    }

    if (n < (ssize_t)size) {
        ngx_http_h2ws_block(s);
    }

    if (n <= 0) {
        return NGX_AGAIN;
    }

    s->fake.sent += n;
    return n;
}

ssize_t
ngx_http_h2ws_send(ngx_connection_t *fc, u_char *buf, size_t size)
{
    static const char go_on[] = "HTTP/1.1 100 Continue" CRLF CRLF;

    ngx_http_h2ws_stream_t *s = (ngx_http_h2ws_stream_t *)fc;

    if (s->responded) {
        return ngx_http_h2ws_copy(s, buf, size);
    }

    if (size == sizeof(go_on) - 1 && ngx_memcmp(buf, go_on, size) == 0) {
        /* nginx also says this before it discards a body, so it waits for a real read. */
        s->expects_continue = 1;
        return size;
    }

    ngx_log_error(NGX_LOG_ERR, fc->log, 0,
                  "h2ws: a handler wrote to the raw connection before sending a response header");
    fc->write->error = 1;
    return NGX_ERROR;
}

static ngx_flag_t
ngx_http_h2ws_worth_copying(ngx_http_h2ws_stream_t *s, ngx_buf_t *b, off_t size)
{
    return s->offered == 0 && s->chunk_size == 0 &&
           (ngx_buf_in_memory(b) || size <= NGX_HTTP_H2WS_SMALL_FILE) &&
           (uint64_t)size <= h2ws_stream_info(s->stream, H2WS_INFO_ROOM);
}

/* Copies up to `limit` bytes off the front of the chain, and returns how many, or NGX_ERROR. */
static off_t
ngx_http_h2ws_copy_chain(ngx_http_h2ws_stream_t *s, ngx_chain_t **in, off_t limit)
{
    u_char piece[NGX_HTTP_H2WS_SMALL_FILE], *data;
    off_t size, done = 0;
    ngx_buf_t *b;
    ssize_t n;

    while (done < limit && s->write.ready) {
        b = (*in)->buf;
        data = b->pos;
        size = ngx_min(ngx_buf_size(b), limit - done);

        if (!s->upgraded && !ngx_http_h2ws_worth_copying(s, b, size)) {
            break;
        }

        if (!ngx_buf_in_memory(b)) {
            data = piece;
            size = ngx_min(size, (off_t)sizeof(piece));

            if (ngx_http_h2ws_read_buf(s, b, 0, piece, (size_t)size) != NGX_OK) {
                return NGX_ERROR;
            }
        }

        n = ngx_http_h2ws_copy(s, data, (size_t)size);

        if (n == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (n > 0) {
            *in = ngx_chain_update_sent(*in, n);
            done += n;
        }
    }

    return done;
}

/* The engine may take less, and end the response at its declared length. */
static ngx_int_t
ngx_http_h2ws_offer(ngx_http_h2ws_stream_t *s, off_t size)
{
    uint64_t before = h2ws_stream_info(s->stream, H2WS_INFO_UNSENT);
    int rc = h2ws_stream_offer(s->stream, size);

    ngx_http_h2ws_wake(s->connection);

    if (rc != H2WS_OK && rc != H2WS_END) {
        return NGX_ERROR;
    }

    s->offered += (off_t)(h2ws_stream_info(s->stream, H2WS_INFO_UNSENT) - before);
    s->cut = rc == H2WS_END;

    return NGX_OK;
}

ngx_chain_t *
ngx_http_h2ws_send_chain(ngx_connection_t *fc, ngx_chain_t *in, off_t limit)
{
    ngx_http_h2ws_stream_t *s = (ngx_http_h2ws_stream_t *)fc;
    off_t taken = s->filled + s->offered, fresh = -taken, size, n;
    ngx_flag_t last = 0;
    ngx_chain_t *cl;

    for (cl = in; cl; cl = cl->next) {
        fresh += ngx_buf_size(cl->buf);
        last |= cl->buf->last_buf;
    }

    in = ngx_chain_update_sent(in, s->filled);
    fc->sent += s->filled;
    s->filled = 0;

    size = limit ? ngx_min(fresh, ngx_max(limit - taken, 0)) : fresh;

    if (s->ended || (s->cut && s->offered)) {
        size = 0;
    }

    fc->write->ready = 1;
    n = ngx_http_h2ws_copy_chain(s, &in, size);

    if (n == NGX_ERROR) {
        return NGX_CHAIN_ERROR;
    }

    /* The engine has to see a WebSocket's bytes, and Nchan marks messages with last_buf. */
    if (s->upgraded) {
        return in;
    }

    if (size > n && ngx_http_h2ws_offer(s, size - n) != NGX_OK) {
        return NGX_CHAIN_ERROR;
    }

    /* No body is allowed, or all of its declared length has been taken. */
    if ((s->ended || s->cut) && s->offered == 0) {
        fc->write->ready = 1;
        return ngx_chain_update_sent(in, fresh - n);
    }

    s->out = in;
    s->skip = 0;
    fc->write->ready = 1;

    if (s->offered) {
        ngx_http_h2ws_block(s);
    }

    if (last && size == fresh && !s->ended && ngx_http_h2ws_end_response(s) != NGX_OK) {
        return NGX_CHAIN_ERROR;
    }

    return in;
}
