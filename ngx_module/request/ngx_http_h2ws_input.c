/* The fake connection's recv(): a request body as nginx expects it on HTTP/1.1, or a tunnel. */
#include "request/ngx_http_h2ws_stream.h"

static void
ngx_http_h2ws_set_framing(ngx_http_h2ws_stream_t *s, const char *format, size_t size)
{
    s->framing.data = s->chunk_line;
    s->framing.len = ngx_sprintf(s->chunk_line, format, size) - s->chunk_line;
}

/* nginx can read a body of unknown length only in chunks. The engine's results come back. */
static ssize_t
ngx_http_h2ws_read_chunked(ngx_http_h2ws_stream_t *s, u_char *buf, size_t size)
{
    const uint8_t *data;
    size_t done = 0;
    ssize_t n = H2WS_AGAIN;

    while (done < size) {
        if (s->framing.len) {
            n = ngx_min(s->framing.len, size - done);
            ngx_memcpy(buf + done, s->framing.data, n);
            s->framing.data += n;
            s->framing.len -= n;
            s->request->request_length -= n;
            done += n;

        } else if (s->chunk_rest) {
            n = h2ws_stream_read(s->stream, buf + done, ngx_min(s->chunk_rest, size - done));

            if (n < 0) {
                break;
            }

            s->chunk_rest -= n;
            done += n;

            if (s->chunk_rest == 0) {
                ngx_http_h2ws_set_framing(s, CRLF, 0);
            }

        } else if ((n = h2ws_stream_peek(s->stream, &data)) > 0) {
            s->chunk_rest = n;
            ngx_http_h2ws_set_framing(s, "%xz" CRLF, n);

        } else if (n == H2WS_END && !s->last_chunk) {
            s->last_chunk = 1;
            ngx_http_h2ws_set_framing(s, "0" CRLF CRLF, 0);

        } else {
            break;
        }
    }

    return done ? (ssize_t)done : n;
}

/* ngx_http_discard_request_body() reads with no request_body, or one without a buffer. */
static ngx_flag_t
ngx_http_h2ws_discarding(ngx_http_request_t *r)
{
    return r->request_body == NULL || (r->request_body->chunked && r->request_body->buf == NULL);
}

ssize_t
ngx_http_h2ws_recv(ngx_connection_t *fc, u_char *buf, size_t size)
{
    ngx_http_h2ws_stream_t *s = (ngx_http_h2ws_stream_t *)fc;
    ngx_http_request_t *r = s->request;
    ssize_t n;

    if (!s->websocket && ngx_http_h2ws_discarding(r)) {
        /* Nothing has to be read to get past it: the engine stops the upload after the response. */
        r->headers_in.content_length_n = 0;
        r->headers_in.chunked = 0;
        return 0;
    }

    if (s->expects_continue) {
        s->expects_continue = 0;
        h2ws_stream_respond(s->stream, NGX_HTTP_CONTINUE, NULL, 0, 0);
    }

    n = s->chunked ? ngx_http_h2ws_read_chunked(s, buf, size)
                   : h2ws_stream_read(s->stream, buf, size);

    ngx_http_h2ws_wake(s->connection);

    if (n >= 0) {
        if (h2ws_stream_closed(s->stream)) {
            /* No other event will bring a reader that stops here back for the end. */
            ngx_post_event(fc->read, &ngx_posted_events);
        }

        return n;
    }

    fc->read->ready = 0;

    if (n == H2WS_AGAIN || (s->tunnel && ngx_http_h2ws_await_backend(s->tunnel))) {
        return NGX_AGAIN;
    }

    fc->read->eof = 1;
    return 0;
}
