/* The last header filter of a stream. It stands in for nginx's own, and adds all that one adds. */
#include "request/ngx_http_h2ws_stream.h"

/* Server, Date, Content-Type, Content-Length, Last-Modified and Vary. */
#define NGX_HTTP_H2WS_OWN_FIELDS 6

typedef struct {
    h2ws_field *elts;
    size_t count;
    h2ws_field few[32];
} ngx_http_h2ws_fields_t;

static ngx_http_output_header_filter_pt ngx_http_next_header_filter;

static ngx_int_t
ngx_http_h2ws_init_fields(ngx_http_h2ws_fields_t *fields, ngx_list_t *headers)
{
    size_t most = NGX_HTTP_H2WS_OWN_FIELDS;
    ngx_list_part_t *part;

    for (part = &headers->part; part; part = part->next) {
        most += part->nelts;
    }

    most *= sizeof(h2ws_field);
    fields->elts = most <= sizeof(fields->few) ? fields->few : ngx_palloc(headers->pool, most);
    fields->count = 0;

    return fields->elts ? NGX_OK : NGX_ERROR;
}

static void
ngx_http_h2ws_add_field(ngx_http_h2ws_fields_t *fields, ngx_str_t name, ngx_str_t value)
{
    fields->elts[fields->count++] =
        (h2ws_field){{(char *)name.data, name.len}, {(char *)value.data, value.len}};
}

#define ngx_http_h2ws_text(text) ((ngx_str_t)ngx_string(text))

static void
ngx_http_h2ws_add_list(ngx_http_h2ws_fields_t *fields, ngx_list_t *headers)
{
    ngx_list_part_t *part;
    ngx_table_elt_t *h;
    ngx_uint_t i;

    for (part = &headers->part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            if (h[i].hash) {
                ngx_http_h2ws_add_field(fields, h[i].key, h[i].value);
            }
        }
    }
}

#ifdef ANGIE_VERSION
#define NGX_HTTP_H2WS_VER ANGIE_VER
#define NGX_HTTP_H2WS_VER_BUILD ANGIE_VER_BUILD
#else
#define NGX_HTTP_H2WS_VER NGINX_VER
#define NGX_HTTP_H2WS_VER_BUILD NGINX_VER_BUILD
#endif

static ngx_str_t
ngx_http_h2ws_server_name(ngx_http_core_loc_conf_t *clcf)
{
    switch (clcf->server_tokens) {
    case NGX_HTTP_SERVER_TOKENS_ON: /* NOLINT(bugprone-branch-clone): they differ with --build */
        return ngx_http_h2ws_text(NGX_HTTP_H2WS_VER);
    case NGX_HTTP_SERVER_TOKENS_BUILD:
        return ngx_http_h2ws_text(NGX_HTTP_H2WS_VER_BUILD);
    default:
        /* Each fork has a name of its own. */
        return (ngx_str_t){strcspn(NGX_HTTP_H2WS_VER, "/"), (u_char *)NGX_HTTP_H2WS_VER};
    }
}

/* This and the next change headers_out, where the $sent_http_* variables look. */
static ngx_int_t
ngx_http_h2ws_add_charset(ngx_http_request_t *r)
{
    ngx_http_headers_out_t *out = &r->headers_out;
    u_char *p;

    if (out->content_type.len == 0 || out->content_type.len != out->content_type_len ||
        out->charset.len == 0) {
        return NGX_OK;
    }

    p = ngx_pnalloc(r->pool, out->content_type.len + sizeof("; charset=") + out->charset.len);

    if (p == NULL) {
        return NGX_ERROR;
    }

    out->content_type.len = ngx_sprintf(p, "%V; charset=%V", &out->content_type, &out->charset) - p;
    out->content_type.data = p;

    return NGX_OK;
}

static ngx_int_t
ngx_http_h2ws_complete_location(ngx_http_request_t *r, ngx_http_core_loc_conf_t *clcf)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);
    ngx_table_elt_t *location = r->headers_out.location;
    ngx_flag_t tls = r->http_connection->ssl;
    u_char addr[NGX_SOCKADDR_STRLEN], *url, *p;
    ngx_str_t host = {sizeof(addr), addr};
    ngx_uint_t port;

    if (location == NULL || location->value.len == 0) {
        return NGX_OK;
    }

    /* Some modules leave the name, and the mark of a header to be sent, to the header filter. */
    location->hash = 1;
    ngx_str_set(&location->key, "Location");

    if (location->value.data[0] != '/' || !clcf->absolute_redirect) {
        return NGX_OK;
    }

    if (ngx_connection_local_sockaddr(r->connection, &host, 0) != NGX_OK) {
        return NGX_ERROR;
    }

    if (clcf->server_name_in_redirect) {
        host = cscf->server_name;

    } else if (r->headers_in.server.len) {
        host = r->headers_in.server;
    }

    url = ngx_pnalloc(r->pool, sizeof("https://:65535") + host.len + location->value.len);

    if (url == NULL) {
        return NGX_ERROR;
    }

    p = ngx_sprintf(url, "%s://%V", tls ? "https" : "http", &host);
    port = ngx_inet_get_port(r->connection->local_sockaddr);

    if (clcf->port_in_redirect && port && port != (tls ? 443 : 80)) {
        p = ngx_sprintf(p, ":%ui", port);
    }

    location->value.len = ngx_cpymem(p, location->value.data, location->value.len) - url;
    location->value.data = url;

    return NGX_OK;
}

/*
 * A filter that sets the status may leave the backend's status line behind. The line counts only
 * for Nchan, which opens an event stream with 204, header_only and "200 OK".
 */
static ngx_int_t
ngx_http_h2ws_status(ngx_http_request_t *r)
{
    ngx_http_headers_out_t *out = &r->headers_out;

    if (out->status == NGX_HTTP_NO_CONTENT && r->header_only && r->upstream == NULL &&
        out->status_line.len >= 3 && ngx_strncmp(out->status_line.data, "200", 3) == 0) {
        return NGX_HTTP_OK;
    }

    return (ngx_int_t)out->status;
}

static unsigned
ngx_http_h2ws_body_flags(ngx_http_request_t *r, ngx_int_t status)
{
    ngx_flag_t empty = r->headers_out.content_length_n == 0 && !r->expect_trailers;
    ngx_flag_t trailers = r->expect_trailers || (r->upstream && r->upstream->conf->pass_trailers);

    if (empty || r->method == NGX_HTTP_HEAD || status == NGX_HTTP_NO_CONTENT ||
        status == NGX_HTTP_NOT_MODIFIED) {
        return H2WS_NO_BODY;
    }

    /* Nchan sets header_only for a body that the end of the connection delimits. */
    return (r->header_only ? H2WS_END_AT_RELEASE : H2WS_FAIL_AT_RELEASE) |
           (trailers ? 0 : H2WS_NO_TRAILERS);
}

static void
ngx_http_h2ws_stream_ordered(void *h2c)
{
    ngx_http_h2ws_wake(h2c);
}

static ngx_int_t
ngx_http_h2ws_open_websocket(ngx_http_h2ws_stream_t *s)
{
    ngx_http_request_t *r = s->request;
    ngx_http_upstream_t *u = r->upstream;
    h2ws_listing listing = ngx_http_h2ws_describe(r, ngx_http_h2ws_stream_ordered, s->connection);

    if (u && u->upgrade && u->peer.connection &&
        (s->tunnel = ngx_http_h2ws_open_tunnel(r)) == NULL) {
        return NGX_ERROR;
    }

    return h2ws_stream_list(s->stream, ngx_http_h2ws_seat, &listing) == H2WS_OK ? NGX_OK
                                                                                : NGX_ERROR;
}

static ngx_int_t
ngx_http_h2ws_respond(ngx_http_h2ws_stream_t *s, ngx_int_t status, ngx_http_h2ws_fields_t *fields)
{
    ngx_http_request_t *r = s->request;
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_get_module_loc_conf(r, ngx_http_h2ws_module);
    unsigned flags = ngx_http_h2ws_body_flags(r, status);
    size_t i;
    int rc = h2ws_stream_answer(s->stream, (int)ngx_min(status, 1000), fields->elts, fields->count,
                                flags, &lcf->rules);

    ngx_http_h2ws_wake(s->connection);

    if (rc == H2WS_BAD_STATUS) {
        ngx_log_error(NGX_LOG_ERR, &s->log, 0, "h2ws: status %i cannot end a request", status);
        r->headers_out.status = NGX_HTTP_INTERNAL_SERVER_ERROR;

    } else if (rc == H2WS_BAD_UPGRADE) {
        ngx_log_error(
            NGX_LOG_ERR, &s->log, 0,
            status == NGX_HTTP_SWITCHING_PROTOCOLS
                ? "h2ws: status %i to a WebSocket request has a wrong or no "
                  "\"Sec-WebSocket-Accept\"; \"Sec-WebSocket-Key\" must be passed on as it is"
                : "h2ws: a WebSocket request got status %i instead of 101; a proxied location "
                  "needs \"proxy_http_version 1.1\", \"proxy_set_header Upgrade "
                  "$http_upgrade\" and \"proxy_set_header Connection upgrade\"",
            status);
        r->headers_out.status = NGX_HTTP_BAD_GATEWAY;
    }

    if (rc != H2WS_OK) {
        return NGX_ERROR;
    }

    /* The request may be logged before its header is compressed, so this is the size before. */
    for (i = 0; i < fields->count; i++) {
        r->header_size += fields->elts[i].name.size + fields->elts[i].value.size;
    }

    s->fake.sent += r->header_size;
    s->responded = 1;

    /* Or a handler that turns to the body now would have "100 Continue" written into its own. */
    r->expect_tested = 1;

    s->upgraded = status == NGX_HTTP_SWITCHING_PROTOCOLS;
    s->ended = !s->upgraded && flags == H2WS_NO_BODY;

    return s->upgraded ? ngx_http_h2ws_open_websocket(s) : NGX_OK;
}

static void
ngx_http_h2ws_prepare_body(ngx_http_h2ws_stream_t *s, ngx_http_core_loc_conf_t *clcf)
{
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_get_module_loc_conf(s->request, ngx_http_h2ws_module);
    ngx_http_upstream_t *u = s->request->upstream;

    s->chunk_size = lcf->chunk_size;
    ngx_http_h2ws_time_response(s->stream, clcf->send_timeout, u && u->upgrade);

    /* Files come to send_chain() unread, unless nginx is to read them without blocking. */
    if (clcf->aio == NGX_HTTP_AIO_OFF) {
        s->fake.sendfile = 1;

    } else {
        s->request->main_filter_need_in_memory = 1;
    }
}

static ngx_int_t
ngx_http_h2ws_send_header(ngx_http_h2ws_stream_t *s)
{
    ngx_http_request_t *r = s->request;
    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    ngx_http_headers_out_t *out = &r->headers_out;
    ngx_int_t status = ngx_http_h2ws_status(r);
    u_char length[NGX_OFF_T_LEN], modified[sizeof("Thu, 01 Jan 1970 00:00:00 GMT")];
    ngx_http_h2ws_fields_t fields;

    if (r->method == NGX_HTTP_HEAD || status == NGX_HTTP_NO_CONTENT ||
        status == NGX_HTTP_NOT_MODIFIED) {
        r->header_only = 1;
    }

    if (status == NGX_HTTP_NO_CONTENT) {
        ngx_str_null(&out->content_type);
        out->content_length = NULL;
        out->content_length_n = -1;
    }

    if (status != NGX_HTTP_OK && status != NGX_HTTP_PARTIAL_CONTENT &&
        status != NGX_HTTP_NOT_MODIFIED) {
        out->last_modified = NULL;
        out->last_modified_time = -1;
    }

    if (ngx_http_h2ws_add_charset(r) != NGX_OK ||
        ngx_http_h2ws_complete_location(r, clcf) != NGX_OK ||
        ngx_http_h2ws_init_fields(&fields, &out->headers) != NGX_OK) {
        return NGX_ERROR;
    }

    if (out->server == NULL) {
        ngx_http_h2ws_add_field(&fields, ngx_http_h2ws_text("server"),
                                ngx_http_h2ws_server_name(clcf));
    }

    if (out->date == NULL) {
        ngx_http_h2ws_add_field(&fields, ngx_http_h2ws_text("date"), ngx_cached_http_time);
    }

    if (out->content_type.len) {
        ngx_http_h2ws_add_field(&fields, ngx_http_h2ws_text("content-type"), out->content_type);
    }

    if (out->content_length == NULL && out->content_length_n >= 0) {
        ngx_http_h2ws_add_field(
            &fields, ngx_http_h2ws_text("content-length"),
            (ngx_str_t){ngx_sprintf(length, "%O", out->content_length_n) - length, length});
    }

    if (out->last_modified == NULL && out->last_modified_time != -1) {
        ngx_http_h2ws_add_field(
            &fields, ngx_http_h2ws_text("last-modified"),
            (ngx_str_t){ngx_http_time(modified, out->last_modified_time) - modified, modified});
    }

#if (NGX_HTTP_GZIP)
    r->gzip_vary = r->gzip_vary && clcf->gzip_vary;

    if (r->gzip_vary) {
        ngx_http_h2ws_add_field(&fields, ngx_http_h2ws_text("vary"),
                                ngx_http_h2ws_text("Accept-Encoding"));
    }
#endif

    ngx_http_h2ws_add_list(&fields, &out->headers);
    ngx_http_h2ws_prepare_body(s, clcf);

    return ngx_http_h2ws_respond(s, status, &fields);
}

static ngx_int_t
ngx_http_h2ws_header_filter(ngx_http_request_t *r)
{
    ngx_http_h2ws_stream_t *s = ngx_http_h2ws_get_stream(r);

    if (s == NULL) {
        return ngx_http_h2ws_upgrade_filter(r, ngx_http_next_header_filter);
    }

    if (r->header_sent) {
        return NGX_OK;
    }

    r->header_sent = 1;

    if (ngx_http_h2ws_guard_socket(r) == NGX_ERROR ||
        (r == r->main && (s->fake.error || ngx_http_h2ws_send_header(s) != NGX_OK))) {
        s->fake.error = 1;
        return NGX_ERROR;
    }

    return NGX_OK;
}

ngx_int_t
ngx_http_h2ws_end_response(ngx_http_h2ws_stream_t *s)
{
    ngx_list_t *trailers = &s->request->headers_out.trailers;
    ngx_http_h2ws_fields_t fields;

    if (ngx_http_h2ws_init_fields(&fields, trailers) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_http_h2ws_add_list(&fields, trailers);
    ngx_http_h2ws_wake(s->connection);
    s->ended = 1;

    return h2ws_stream_end(s->stream, fields.elts, fields.count) == H2WS_OK ? NGX_OK : NGX_ERROR;
}

#if (nginx_version >= 1029000)

static ngx_http_output_header_filter_pt ngx_http_next_early_hints_filter;

static ngx_int_t
ngx_http_h2ws_early_hints_filter(ngx_http_request_t *r)
{
    ngx_http_h2ws_stream_t *s = ngx_http_h2ws_get_stream(r);
    ngx_http_h2ws_fields_t fields;
    int rc = H2WS_OK;

    if (s == NULL) {
        return ngx_http_next_early_hints_filter(r);
    }

    if (r != r->main) {
        return NGX_OK;
    }

    if (ngx_http_h2ws_init_fields(&fields, &r->headers_out.headers) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_http_h2ws_add_list(&fields, &r->headers_out.headers);

    if (fields.count) {
        rc = h2ws_stream_respond(s->stream, NGX_HTTP_EARLY_HINTS, fields.elts, fields.count, 0);
        ngx_http_h2ws_wake(s->connection);
    }

    return rc == H2WS_OK ? NGX_OK : NGX_ERROR;
}

#endif

ngx_int_t
ngx_http_h2ws_add_filters(ngx_conf_t *cf)
{
    ngx_http_next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = ngx_http_h2ws_header_filter;

#if (nginx_version >= 1029000)
    ngx_http_next_early_hints_filter = ngx_http_top_early_hints_filter;
    ngx_http_top_early_hints_filter = ngx_http_h2ws_early_hints_filter;
#endif

    return ngx_http_h2ws_add_guards(cf);
}
