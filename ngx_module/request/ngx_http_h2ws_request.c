/*
 * Makes an nginx request of a head that the engine has checked, under nginx's own limits. A
 * function that returns NGX_ERROR has finalized the request.
 */
#include "request/ngx_http_h2ws_stream.h"

/* Upgrade, Connection and Sec-WebSocket-Key, which the engine adds to a WebSocket request. */
#define NGX_HTTP_H2WS_UPGRADE_FIELDS 3

static ngx_int_t
ngx_http_h2ws_refuse(ngx_http_request_t *r, ngx_int_t status, const char *reason)
{
    ngx_log_error(NGX_LOG_INFO, r->connection->log, 0, "client %s", reason);
    ngx_http_finalize_request(r, status);
    return NGX_ERROR;
}

static ngx_int_t
ngx_http_h2ws_no_memory(ngx_http_request_t *r)
{
    ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
    return NGX_ERROR;
}

static ngx_int_t
ngx_http_h2ws_make_request_line(ngx_http_request_t *r, const h2ws_head *head)
{
    static const char version[] = "HTTP/2.0";

    const h2ws_text *target = head->path.size ? &head->path : &head->authority;
    u_char *line = ngx_pnalloc(r->pool, head->method.size + target->size + 2 + sizeof(version));
    u_char *p;

    if (line == NULL) {
        return ngx_http_h2ws_no_memory(r);
    }

    p = ngx_cpymem(line, head->method.data, head->method.size);
    *p++ = ' ';
    p = ngx_cpymem(p, target->data, target->size);
    *p++ = ' ';
    ngx_memcpy(p, version, sizeof(version));

    r->method_name = (ngx_str_t){head->method.size, line};
    r->http_protocol = (ngx_str_t){sizeof(version) - 1, p};
    r->request_line = (ngx_str_t){p + sizeof(version) - 1 - line, line};
    r->schema = (ngx_str_t){head->scheme.size, (u_char *)head->scheme.data};

    /* nginx's parser knows the methods and the rules for a path, but no version above 1.x. */
    if (target->data[0] == '/') {
        ngx_buf_t b = {.pos = line, .last = ngx_cpymem(p, "HTTP/1.1\n", sizeof(version))};

        r->valid_unparsed_uri = ngx_http_parse_request_line(r, &b) == NGX_OK &&
                                r->uri_start == p - 1 - target->size && r->uri_end == p - 1 &&
                                r->method_end == r->uri_start - 2;
        ngx_memcpy(p, version, sizeof(version));
    }

    /* Lua's WebSocket server insists on 1.1, and nginx drops a backend's Upgrade for any later. */
    r->http_version = head->websocket ? NGX_HTTP_VERSION_11 : NGX_HTTP_VERSION_20;

    return NGX_OK;
}

static ngx_int_t
ngx_http_h2ws_process_target(ngx_http_request_t *r, const h2ws_head *head)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);

    /* Its error page and log line get the path only if that is sound. */
    if (head->mistake && !r->valid_unparsed_uri) {
        return NGX_OK;
    }

    if (head->path.size == 0) {
        return ngx_http_h2ws_refuse(r, NGX_HTTP_NOT_ALLOWED, "sent CONNECT method");
    }

    if (head->path.size > cscf->large_client_header_buffers.size) {
        return ngx_http_h2ws_refuse(r, NGX_HTTP_REQUEST_URI_TOO_LARGE, "sent too long URI");
    }

    if (!r->valid_unparsed_uri) {
        return ngx_http_h2ws_refuse(r, NGX_HTTP_BAD_REQUEST, "sent invalid method or path");
    }

    return ngx_http_process_request_uri(r);
}

/* NGX_DECLINED for a field that nginx ignores. */
static ngx_int_t
ngx_http_h2ws_add_header(ngx_http_request_t *r, const h2ws_field *field)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_get_module_main_conf(r, ngx_http_core_module);
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);
    ngx_str_t name = {field->name.size, (u_char *)field->name.data};
    ngx_uint_t i, hash = 0;
    ngx_http_header_t *hh;
    ngx_table_elt_t *h;
    u_char ch;

    for (i = 0; i < name.len; i++) {
        ch = name.data[i];
        hash = ngx_hash(hash, ch);

        if ((ch >= 'a' && ch <= 'z') || ch == '-' || (ch >= '0' && ch <= '9') ||
            (ch == '_' && cscf->underscores_in_headers) || !cscf->ignore_invalid_headers) {
            continue;
        }

        ngx_log_error(NGX_LOG_INFO, r->connection->log, 0, "client sent invalid header: \"%V\"",
                      &name);
        return NGX_DECLINED;
    }

    h = ngx_list_push(&r->headers_in.headers);

    if (h == NULL) {
        return ngx_http_h2ws_no_memory(r);
    }

    *h = (ngx_table_elt_t){
        .hash = hash,
        .key = name,
        .value = {field->value.size, (u_char *)field->value.data},
        .lowcase_key = name.data,
    };

    hh = ngx_hash_find(&cmcf->headers_in_hash, hash, name.data, name.len);

    return hh && hh->handler(r, h, hh->offset) != NGX_OK ? NGX_ERROR : NGX_OK;
}

/* The handler of Host picks the server, whose settings then hold for the rest. */
static ngx_int_t
ngx_http_h2ws_process_authority(ngx_http_request_t *r, const h2ws_head *head)
{
    h2ws_field host = {{"host", sizeof("host") - 1}, head->authority};
    ngx_http_h2ws_srv_conf_t *scf;

    /* That is a mistake, which the default server answers. */
    if (head->authority.size == 0) {
        return NGX_OK;
    }

    if (ngx_http_h2ws_add_header(r, &host) != NGX_OK) {
        return NGX_ERROR;
    }

    scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);

    /* A browser reuses a connection for every name in the certificate, and retries after 421. */
    if (head->websocket ? !(scf->enable && scf->websocket)
                        : !(scf->enable || scf->http2 || r->http_connection->addr_conf->http2)) {
        return ngx_http_h2ws_refuse(r, NGX_HTTP_MISDIRECTED_REQUEST,
                                    "attempted to request the server name for which the "
                                    "negotiated protocol is disabled");
    }

    return NGX_OK;
}

static ngx_int_t
ngx_http_h2ws_process_fields(ngx_http_request_t *r, const h2ws_head *head)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);
    ngx_bufs_t *limit = &cscf->large_client_header_buffers;
    size_t size, total = head->path.size + head->authority.size;
    ngx_uint_t lines = 0, most = scf->max_headers;
    const h2ws_field *field;
    ngx_flag_t cookie;
    ngx_int_t rc;

    most += head->websocket ? NGX_HTTP_H2WS_UPGRADE_FIELDS : 0;

    for (field = head->fields; field < head->fields + head->count; field++) {
        size = ngx_max(field->name.size, field->value.size);
        total += field->name.size + field->value.size;

        /* Cookies come as many fields, which the engine has joined. nginx counts none of them. */
        cookie = field->name.size == 6 && ngx_strcmp(field->name.data, "cookie") == 0;

        if (total > limit->num * limit->size || (size > limit->size && !cookie)) {
            return ngx_http_h2ws_refuse(r, NGX_HTTP_REQUEST_HEADER_TOO_LARGE,
                                        "sent too large header");
        }

        rc = ngx_http_h2ws_add_header(r, field);

        if (rc == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (rc == NGX_OK && !cookie && ++lines > most) {
            return ngx_http_h2ws_refuse(r, NGX_HTTP_REQUEST_HEADER_TOO_LARGE,
                                        "sent too many header lines");
        }
    }

    return NGX_OK;
}

/*
 * Lua's ngx.req.raw_header() and $echo_client_request_headers copy what lies behind the request
 * line in the connection's buffer, so this puts the head there as HTTP/1.1 would.
 */
static ngx_int_t
ngx_http_h2ws_make_raw_header(ngx_http_request_t *r, const h2ws_head *head)
{
    size_t size = r->request_line.len + sizeof(CRLF "host: " CRLF CRLF) + head->authority.size;
    const h2ws_field *field;
    ngx_buf_t *b;

    for (field = head->fields; field < head->fields + head->count; field++) {
        size += field->name.size + field->value.size + sizeof(": " CRLF) - 1;
    }

    if ((b = ngx_create_temp_buf(r->pool, size)) == NULL) {
        return ngx_http_h2ws_no_memory(r);
    }

    b->last =
        ngx_sprintf(b->last, "%V" CRLF "host: %s" CRLF, &r->request_line, head->authority.data);

    for (field = head->fields; field < head->fields + head->count; field++) {
        b->last = ngx_sprintf(b->last, "%s: %s" CRLF, field->name.data, field->value.data);
    }

    b->pos = b->end = b->last = ngx_sprintf(b->last, CRLF);
    r->request_line.data = b->start;
    r->connection->buffer = r->header_in = b;

    return NGX_OK;
}

void
ngx_http_h2ws_run_request(ngx_http_request_t *r, const h2ws_head *head)
{
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_get_module_main_conf(r, ngx_http_h2ws_module);

    if (ngx_list_init(&r->headers_in.headers, r->pool, head->count + 1, sizeof(ngx_table_elt_t)) !=
        NGX_OK) {
        ngx_http_finalize_request(r, NGX_ERROR);
        return;
    }

    if (ngx_http_h2ws_make_request_line(r, head) != NGX_OK ||
        (mcf->raw_header && ngx_http_h2ws_make_raw_header(r, head) != NGX_OK) ||
        ngx_http_h2ws_process_authority(r, head) != NGX_OK ||
        ngx_http_h2ws_process_target(r, head) != NGX_OK ||
        ngx_http_h2ws_process_fields(r, head) != NGX_OK) {
        return;
    }

    r->http_state = NGX_HTTP_PROCESS_REQUEST_STATE;
    r->headers_in.content_length_n = head->content_length;
    r->headers_in.connection_type = NGX_HTTP_CONNECTION_CLOSE;

    /* It counts as having no body, so that not even a proxied error page gets one. */
    if (head->mistake) {
        ngx_log_error(NGX_LOG_INFO, r->connection->log, 0, "client sent %s", head->mistake);
        ngx_http_finalize_request(r, NGX_HTTP_BAD_REQUEST);
        return;
    }

    r->headers_in.chunked = head->has_body && head->content_length < 0;

    if (r->method == NGX_HTTP_TRACE) {
        ngx_http_h2ws_refuse(r, NGX_HTTP_NOT_ALLOWED, "sent TRACE method");
        return;
    }

    ngx_http_h2ws_release_log(r->connection->log);
    ngx_http_process_request(r);
}
