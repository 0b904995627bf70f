/* The fake connection's recv(): a request body as nginx expects it on HTTP/1.1, or a tunnel. */
#include "request/ngx_http_h2ws_stream.h"

/*
 * nginx can read a body of unknown length only in chunks. Their framing goes straight to its
 * parser, so that it takes none of client_body_buffer_size.
 */
static void
ngx_http_h2ws_begin_chunk(ngx_http_request_t *r, size_t size)
{
    u_char line[NGX_SIZE_T_LEN + sizeof(CRLF CRLF "\r")];
    ngx_buf_t b = {.pos = line};

    b.last = ngx_sprintf(line, "%s%xz" CRLF "%s", r->headers_in.content_length_n ? CRLF : "", size,
                         size ? "" : "\r");

#if (nginx_version >= 1027002)
    (void)ngx_http_parse_chunked(r, &b, r->request_body->chunked, 0);
#else
    (void)ngx_http_parse_chunked(r, &b, r->request_body->chunked);
#endif
}

/*
 * Has nginx take the last bytes as a body of known length, which ends with them. A last chunk would
 * find no room behind a body that just fits. One that is too long stays with the parser, which says
 * so.
 */
static void
ngx_http_h2ws_end_by_length(ngx_http_request_t *r, size_t rest)
{
    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    off_t total = r->headers_in.content_length_n + (off_t)rest;

    if (clcf->client_max_body_size == 0 || total <= clcf->client_max_body_size) {
        r->headers_in.chunked = 0;
        r->headers_in.content_length_n = total;
        r->request_body->rest = (off_t)rest;
    }
}

/* The engine's results come back. */
static ssize_t
ngx_http_h2ws_read_chunked(ngx_http_h2ws_stream_t *s, u_char *buf, size_t size)
{
    ngx_http_request_t *r = s->request;
    ngx_http_request_body_t *rb = r->request_body;
    const uint8_t *data;
    ssize_t n = h2ws_stream_peek(s->stream, &data);

    if (n == H2WS_END) {
        /* The parser runs only for a read of at least one byte. */
        ngx_http_h2ws_begin_chunk(r, 0);
        *buf = LF;
        r->request_length--;
        return 1;
    }

    if (n < 0) {
        return n;
    }

    if (rb->chunked->size == 0) {
        ngx_http_h2ws_begin_chunk(r, n);
    }

    n = h2ws_stream_read(s->stream, buf, ngx_min((size_t)rb->chunked->size, size));

    if (h2ws_stream_peek(s->stream, &data) == H2WS_END) {
        ngx_http_h2ws_end_by_length(r, n);
    }

    return n;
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

    if (!s->websocket && !r->request_body_no_buffering) {
        ngx_http_h2ws_time_buffered_body(s->stream);
    }

    /* A script that reads the connection itself brings its own buffer, and no parser. */
    n = !s->websocket && r->request_body->chunked && buf == r->request_body->buf->last
            ? ngx_http_h2ws_read_chunked(s, buf, size)
            : h2ws_stream_read(s->stream, buf, size);

    ngx_http_h2ws_wake(s->connection);

    if (s->tunnel) {
        s->tunnel->waiting = n == H2WS_AGAIN && h2ws_stream_info(s->stream, H2WS_INFO_WAITING);
    }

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
