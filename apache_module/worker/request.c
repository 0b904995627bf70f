/* Turns a stream into an ordinary request on a secondary connection, on a worker. */
#include "worker/worker.h"

#include <http_vhost.h>
#include <mod_core.h>

static bool
has_input(const h2ws_head *head)
{
    return head->has_body || head->websocket;
}

static conn_rec *
create_connection(h2a_task *task)
{
    static atomic_uint count;
    const conn_rec *master = task->client->c;
    apr_pool_t *pool = h2a_pool_create("h2ws_stream");
    conn_rec *c = apr_pcalloc(pool, sizeof(*c));
    h2a_conn *conn = apr_palloc(pool, sizeof(*conn));

    c->master = task->client->c;
    c->pool = pool;
    c->bucket_alloc = apr_bucket_alloc_create(pool);
    c->conn_config = ap_create_conn_config(pool);
    c->notes = apr_table_make(pool, 5);
    c->base_server = h2a_log_base_server(master);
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
    /* As under mod_http2, no stream is a first request, which proxy-initial-not-pooled asks. */
    c->keepalives = 1;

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
    int status;

    h2a_stream_lend(&task->loan, c, has_input(task->head));
    status = ap_run_pre_connection(c, task->loan.socket);
    if (status == OK || status == DONE) {
        ap_run_process_connection(c);
    }
    c->keepalives = 2; /* so %k is 1, as under mod_http2 */
    h2a_task_fail(task, h2a_loan_is_closed(&task->loan) ? H2WS_CANCEL : H2WS_INTERNAL_ERROR);
    h2a_stream_reclaim(&task->loan);
    if (task->own_file) {
        apr_file_close(task->own_file);
    }
}

static char *
request_line(request_rec *r, const h2ws_head *head)
{
    const char *scheme = head->scheme.data, *method = head->method.data;

    if (!head->path.size) {
        return apr_pstrcat(r->pool, method, " ", head->authority.data, " HTTP/2.0", NULL);
    }
    if (head->path.data[0] == '/' &&
        (h2a_config(r->per_dir_config, H2A_PROXY_REQUESTS) ||
         (ap_cstr_casecmp(scheme, "https") != 0 && ap_cstr_casecmp(scheme, "http") != 0))) {
        return apr_pstrcat(r->pool, method, " ", scheme, "://",
                           head->authority.size ? head->authority.data : "", head->path.data,
                           " HTTP/2.0", NULL);
    }
    return apr_pstrcat(r->pool, method, " ", head->path.data, " HTTP/2.0", NULL);
}

static void
attach_body(request_rec *r, const h2ws_head *head)
{
    apr_table_t *headers = r->headers_in;

    if (head->has_body || head->content_length == 0) {
        ap_add_input_filter_handle(h2a_body_handle, NULL, r, r->connection);
    }
    ap_add_input_filter_handle(ap_http_input_filter_handle, NULL, r, r->connection);
    /* httpd knows that there is a body only by one of these two. */
    if (head->content_length < 0 && head->has_body && head->path.size) {
        apr_table_setn(headers, "Transfer-Encoding", "chunked");
        ap_add_input_filter_handle(h2a_chunk_handle, NULL, r, r->connection);
    } else if (head->content_length < 0 && !head->websocket &&
               apr_table_get(headers, "Content-Type")) {
        apr_table_setn(headers, "Content-Length", "0");
    }
}

/* For the input filter. It is kept in the socket, where a handler may change it. */
static void
set_timeout(const request_rec *r)
{
    const h2a_task *task = h2a_task_get(r->connection);

    if (has_input(task->head)) {
        apr_socket_timeout_set(task->loan.socket, apr_time_from_msec(h2a_config_timeout(
                                                      r->server, r->per_dir_config)));
    }
}

/*
 * Fills in what the log and the error page need. ap_parse_request_line() would split the method
 * or the path at a space, and take the rest for a protocol.
 */
static void
read_mistake(request_rec *r, const h2ws_head *head)
{
    r->method = apr_pstrdup(r->pool, head->method.data);
    r->method_number = ap_method_number_of(r->method);
    r->header_only = strcmp(r->method, "HEAD") == 0;
    r->protocol = apr_pstrdup(r->pool, "HTTP/2.0");
    r->proto_num = HTTP_VERSION(2, 0);
    ap_parse_uri(r, head->path.size ? head->path.data : head->authority.data);
    r->hostname = NULL;
    r->status = HTTP_OK;
    ap_update_vhost_from_headers(r);
}

static int
read_head(request_rec *r, const h2a_task *task)
{
    const h2ws_head *head = task->head;
    const size_t longest = task->client->server->limit_req_line;
    /* First, so that the log has the fields of a request that fails by its line. */
    const int status = h2a_fields_read(r, head, r->headers_in);

    r->request_time = task->arrived;
    r->the_request = request_line(r, head);
    if (head->mistake) {
        read_mistake(r, head);
        return h2a_refuse(r, HTTP_BAD_REQUEST,
                          apr_pstrcat(r->pool, "client sent ", head->mistake, NULL));
    }
    if (!ap_parse_request_line(r)) {
        return r->status;
    }
    /* mod_http2 applies the limit to each part of the line. */
    if (head->path.size > longest || head->method.size > longest || head->scheme.size > longest) {
        return h2a_refuse(r, HTTP_REQUEST_URI_TOO_LARGE, "the URI is longer than LimitRequestLine");
    }
    return status != OK || ap_check_request_header(r) ? status : r->status;
}

static int
read_request(request_rec *r, h2a_task *task)
{
    int status = read_head(r, task);

    r->per_dir_config = r->server->lookup_defaults;
    if (status != OK) {
        /* A script that makes the error page finds an empty body. */
        apr_table_unset(r->headers_in, "Content-Length");
        ap_add_input_filter_handle(ap_http_input_filter_handle, NULL, r, r->connection);
        return status;
    }
    attach_body(r, task->head);
    set_timeout(r);
    status = ap_post_read_request(r);
    task->subject = h2a_log_subject(r, task->client->c, task->head->path.data);
    atomic_store_explicit(&task->has_subject, true, memory_order_release);
    if (status == OK && task->head->websocket && !h2a_config(r->per_dir_config, H2A_WEBSOCKET)) {
        /* Another virtual host made the offer. After a 421 a browser tries a new connection. */
        return h2a_refuse(r,
                          strcmp(ap_http_scheme(r), "https") == 0 ? HTTP_MISDIRECTED_REQUEST
                                                                  : HTTP_NOT_IMPLEMENTED,
                          "H2WSWebSocket is off for this virtual host");
    }
    return status;
}

/* The request goes early if a module keeps its last bucket from the output filter. */
static apr_status_t
forget_request(void *data)
{
    h2a_task *task = data;

    task->r = NULL;
    task->own_file = NULL;
    return APR_SUCCESS;
}

static int
process_connection(conn_rec *c)
{
    h2a_task *task = h2a_task_get(c);
    apr_bucket_brigade *bb;
    request_rec *r;
    int status;

    if (!task) {
        return DECLINED;
    }
    r = task->r = ap_create_request(c);
    apr_pool_cleanup_register(r->pool, task, forget_request, apr_pool_cleanup_null);
    ap_run_pre_read_request(r, c);
    status = read_request(r, task);
    if (status == OK) {
        ap_process_async_request(r);
        return OK;
    }
    r->status = HTTP_OK; /* or ap_die() takes it for an error within an error */
    ap_die(status, r);
    bb = apr_brigade_create(c->pool, c->bucket_alloc);
    APR_BRIGADE_INSERT_TAIL(bb, ap_bucket_eor_create(c->bucket_alloc, r));
    ap_pass_brigade(c->output_filters, bb);
    return OK;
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
        set_timeout(r);
        send_early_hints(r);
    }
    return DECLINED;
}

void
h2a_request_hooks(void)
{
    /* Before mod_reqtimeout's, whose rules do not apply to the streams of mod_http2 either. */
    ap_hook_process_connection(process_connection, NULL, NULL, APR_HOOK_FIRST - 1);
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_LAST);
}
