/* Turns a stream into an ordinary request on a secondary connection, on a worker. */
#include "task.h"

#include <apr_lib.h>
#include <mod_core.h>

static conn_rec *
create_connection(h2a_task *task)
{
    static atomic_uint count;
    const conn_rec *master = task->session->c;
    apr_pool_t *pool = h2a_pool_create("h2ws_stream");
    conn_rec *c = apr_pcalloc(pool, sizeof(*c));
    h2a_conn *conn = apr_palloc(pool, sizeof(*conn));

    c->master = task->session->c;
    c->pool = pool;
    c->bucket_alloc = apr_bucket_alloc_create(pool);
    c->conn_config = ap_create_conn_config(pool);
    c->notes = apr_table_make(pool, 5);
    c->base_server = master->base_server;
    c->vhost_lookup_data = master->vhost_lookup_data;
    /* Copies, since a name lookup allocates from the address's pool. */
    apr_sockaddr_info_copy(&c->client_addr, master->client_addr, pool);
    apr_sockaddr_info_copy(&c->local_addr, master->local_addr, pool);
    c->client_ip = master->client_ip;
    c->local_ip = master->local_ip;
    /* mod_cgid tells the scripts of all children apart by this. */
    c->id = (long)(((unsigned long)h2a_child_pid << (sizeof(long) * 4)) + count++);
    c->clogging_input_filters = 1;
    /* So that httpd neither chunks the response nor waits for the rest of an upload. */
    c->keepalive = AP_CONN_CLOSE;

    *conn = (h2a_conn){.c = c, .task = task, .score = h2a_conn_get(master)->score};
    ap_set_module_config(c->conn_config, &h2ws_module, conn);
    h2a_worker_bind(c);
    ap_add_input_filter_handle(h2a_input_handle, NULL, NULL, c);
    ap_add_output_filter_handle(h2a_output_handle, NULL, NULL, c);
    return c;
}

void
h2a_request_run(h2a_job *job)
{
    h2a_task *task = H2A_OWNER(job, h2a_task, shared.work);
    conn_rec *c = task->c = create_connection(task);
    int status = ap_run_pre_connection(c, ap_get_conn_socket(c));

    if (status == OK || status == DONE) {
        ap_run_process_connection(c);
    }
    if (!task->ending.known) {
        task->ending = (h2a_ending){.known = true, .error = H2WS_INTERNAL_ERROR};
    }
}

static char *
request_line(request_rec *r, const h2ws_head *head)
{
    const char *scheme = head->scheme.data, *method = head->method.data;

    if (!head->path.size) {
        return apr_pstrcat(r->pool, method, " ", head->authority.data, " HTTP/2.0", NULL);
    }
    if (h2a_config(r->per_dir_config, H2A_PROXY_REQUESTS) ||
        (ap_cstr_casecmp(scheme, "https") != 0 && ap_cstr_casecmp(scheme, "http") != 0)) {
        return apr_pstrcat(r->pool, method, " ", scheme, "://",
                           head->authority.size ? head->authority.data : "", head->path.data,
                           " HTTP/2.0", NULL);
    }
    return apr_pstrcat(r->pool, method, " ", head->path.data, " HTTP/2.0", NULL);
}

/* Backends that came up on HTTP/1.1 may expect "Content-Type". */
static const char *
capitalize(apr_pool_t *p, h2ws_text name)
{
    char *copy = apr_pstrmemdup(p, name.data, name.size);

    for (size_t i = 0; i < name.size; i++) {
        if (i == 0 || copy[i - 1] == '-') {
            copy[i] = (char)apr_toupper(copy[i]);
        }
    }
    return copy;
}

static int
refuse(request_rec *r, int status, const char *reason)
{
    ap_log_rerror(APLOG_MARK, APLOG_INFO, 0, r, "request failed: %s", reason);
    return status;
}

/* Copies the fields, since the request is logged after the stream is released. */
static int
read_fields(request_rec *r, const h2ws_head *head, const server_rec *limits)
{
    apr_table_t *headers = r->headers_in;

    if (head->authority.size) {
        apr_table_addn(headers, "Host", apr_pstrdup(r->pool, head->authority.data));
    }
    if (limits->limit_req_fields && head->count > (size_t)limits->limit_req_fields) {
        return refuse(r, HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "more than LimitRequestFields");
    }
    for (const h2ws_field *field = head->fields; field < head->fields + head->count; field++) {
        if (field->name.size + 2 + field->value.size > (size_t)limits->limit_req_fieldsize) {
            return refuse(r, HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
                          "a field is longer than LimitRequestFieldSize");
        }
        if (*ap_scan_http_field_content(field->value.data)) {
            return refuse(r, HTTP_BAD_REQUEST, "a field has a control character");
        }
        apr_table_addn(headers, capitalize(r->pool, field->name),
                       apr_pstrmemdup(r->pool, field->value.data, field->value.size));
    }
    apr_table_compress(headers, APR_OVERLAP_TABLES_MERGE);

    ap_add_input_filter_handle(ap_http_input_filter_handle, NULL, r, r->connection);
    /* httpd knows that there is a body only by one of these two. */
    if (head->content_length < 0 && head->has_body && head->path.size) {
        apr_table_setn(headers, "Transfer-Encoding", "chunked");
        ap_add_input_filter_handle(h2a_chunk_handle, NULL, r, r->connection);
    } else if (head->content_length < 0 && !head->websocket &&
               apr_table_get(headers, "Content-Type")) {
        apr_table_setn(headers, "Content-Length", "0");
    }
    return OK;
}

static int
read_request(request_rec *r, const h2a_task *task)
{
    const server_rec *limits = task->session->server;
    int status;

    r->request_time = task->arrived;
    r->the_request = request_line(r, task->head);
    if (!ap_parse_request_line(r)) {
        return r->status;
    }
    if (strlen(r->the_request) > (size_t)limits->limit_req_line) {
        return refuse(r, HTTP_REQUEST_URI_TOO_LARGE, "the URI is longer than LimitRequestLine");
    }
    status = read_fields(r, task->head, limits);
    if (status != OK) {
        return status;
    }
    status = ap_check_request_header(r) ? OK : r->status;
    r->per_dir_config = r->server->lookup_defaults;
    apr_socket_timeout_set(ap_get_conn_socket(r->connection), h2a_request_timeout(r));
    if (status == OK && task->head->websocket && !h2a_config(r->per_dir_config, H2A_WEBSOCKET)) {
        /* Another virtual host made the offer. After a 421 a browser tries a new connection. */
        return refuse(r,
                      strcmp(ap_http_scheme(r), "https") == 0 ? HTTP_MISDIRECTED_REQUEST
                                                              : HTTP_NOT_IMPLEMENTED,
                      "H2WSWebSocket is off for this virtual host");
    }
    return status == OK ? ap_post_read_request(r) : status;
}

void
h2a_request_process(h2a_task *task)
{
    conn_rec *c = task->c;
    request_rec *r = task->r = ap_create_request(c);
    apr_bucket_brigade *bb;
    int status;

    ap_run_pre_read_request(r, c);
    status = read_request(r, task);
    if (status == OK) {
        ap_process_async_request(r);
        return;
    }
    r->status = HTTP_OK; /* or ap_die() takes it for an error within an error */
    ap_die(status, r);
    bb = apr_brigade_create(c->pool, c->bucket_alloc);
    APR_BRIGADE_INSERT_TAIL(bb, ap_bucket_eor_create(c->bucket_alloc, r));
    ap_pass_brigade(c->output_filters, bb);
}

apr_interval_time_t
h2a_request_timeout(const request_rec *r)
{
    const int setting = h2a_config(r->per_dir_config, H2A_STREAM_TIMEOUT);

    return setting ? apr_time_from_msec(setting) : r->server->timeout;
}

static void
send_early_hints(request_rec *r)
{
    const apr_table_t *hints = h2a_config_hints(r->per_dir_config);
    request_rec interim;

    if (hints && !r->expecting_100) {
        interim = *r;
        interim.status = H2A_STATUS_EARLY_HINTS;
        interim.status_line = "103 Early Hints";
        interim.headers_out = apr_table_copy(r->pool, hints);
        ap_send_interim_response(&interim, 1);
    }
}

static int
fixups(request_rec *r)
{
    if (h2a_task_get(r->connection) && !r->main) {
        apr_socket_timeout_set(ap_get_conn_socket(r->connection), h2a_request_timeout(r));
        send_early_hints(r);
    }
    return DECLINED;
}

void
h2a_request_hooks(void)
{
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_LAST);
}
