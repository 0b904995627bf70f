/* The request body, as the input filters of a secondary connection. */
#include "worker/worker.h"

ap_filter_rec_t *h2a_input_handle, *h2a_body_handle, *h2a_chunk_handle;

/* Answers a read from `held`, which is not empty. */
static apr_status_t
serve(apr_bucket_brigade *held, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_off_t wanted)
{
    apr_bucket *end, *copy;

    if (mode == AP_MODE_GETLINE) {
        return apr_brigade_split_line(bb, held, APR_BLOCK_READ, HUGE_STRING_LEN);
    }
    if (mode != AP_MODE_READBYTES && mode != AP_MODE_SPECULATIVE) {
        return APR_ENOTIMPL;
    }
    apr_brigade_partition(held, wanted, &end);
    for (apr_bucket *b = APR_BRIGADE_FIRST(held), *next; b != end; b = next) {
        next = APR_BUCKET_NEXT(b);
        if (mode == AP_MODE_SPECULATIVE) {
            apr_bucket_copy(b, &copy);
            APR_BRIGADE_INSERT_TAIL(bb, copy);
        } else {
            APR_BUCKET_REMOVE(b);
            APR_BRIGADE_INSERT_TAIL(bb, b);
        }
    }
    return APR_SUCCESS;
}

static apr_bucket_brigade *
held_by(ap_filter_t *f)
{
    if (!f->ctx) {
        f->ctx = apr_brigade_create(f->c->pool, f->c->bucket_alloc);
    }
    return f->ctx;
}

static apr_status_t
input_filter(ap_filter_t *f, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_read_type_e block,
             apr_off_t wanted)
{
    h2a_task *task = h2a_task_get(f->c);
    apr_bucket_brigade *held = held_by(f);
    apr_interval_time_t timeout = 0;
    h2a_buffer bytes;
    apr_status_t rv;

    if (mode == AP_MODE_INIT) {
        return APR_SUCCESS;
    }
    if (APR_BRIGADE_EMPTY(held)) {
        if (block == APR_BLOCK_READ) {
            apr_socket_timeout_get(ap_get_conn_socket(f->c), &timeout);
        }
        rv = h2a_task_receive(task, timeout, &bytes);
        if (rv != APR_SUCCESS) {
            return rv;
        }
        APR_BRIGADE_INSERT_TAIL(
            held, apr_bucket_heap_create(bytes.memory, bytes.size, free, f->c->bucket_alloc));
    }
    return serve(held, bb, mode, wanted);
}

/*
 * Frames a body without a length for HTTP_IN, which applies the limits and answers Expect. It sits
 * above the connection's filters, so that mod_logio counts only the client's bytes.
 */
static apr_status_t
chunk_filter(ap_filter_t *f, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_read_type_e block,
             apr_off_t wanted)
{
    apr_bucket_brigade *held = held_by(f);
    apr_off_t size;
    apr_status_t rv;
    char line[24];

    if (!APR_BRIGADE_EMPTY(held)) {
        return serve(held, bb, mode, wanted);
    }
    rv = ap_get_brigade(f->next, held, AP_MODE_READBYTES, block, APR_INT32_MAX);
    if (rv == APR_SUCCESS) {
        apr_brigade_length(held, 1, &size);
        if (size == 0) {
            return APR_EAGAIN;
        }
        apr_snprintf(line, sizeof(line), "%" APR_UINT64_T_HEX_FMT CRLF, (apr_uint64_t)size);
        APR_BRIGADE_INSERT_HEAD(held,
                                apr_bucket_heap_create(line, strlen(line), NULL, bb->bucket_alloc));
    } else if (rv == APR_EOF) {
        apr_brigade_puts(held, NULL, NULL, "0" CRLF);
    } else {
        return rv;
    }
    APR_BRIGADE_INSERT_TAIL(held, apr_bucket_immortal_create(CRLF, 2, bb->bucket_alloc));
    return serve(held, bb, mode, wanted);
}

static apr_status_t
take_trailers(request_rec *r, const h2ws_head *trailers)
{
    const core_server_config *core = ap_get_core_module_config(r->server->module_config);

    if (!trailers) {
        return APR_SUCCESS;
    }
    if (h2a_fields_read(r, trailers, r->trailers_in) != OK) {
        return APR_EINVAL;
    }
    if (core->merge_trailers == AP_MERGE_TRAILERS_ENABLE) {
        r->headers_in = apr_table_overlay(r->pool, r->headers_in, r->trailers_in);
    }
    return APR_SUCCESS;
}

/*
 * Above HTTP_IN, it sees how the body ends: with trailers, which HTTP_IN knows only after chunks,
 * or by a timeout. From the end on, `ctx` points at the verdict.
 */
static apr_status_t
body_filter(ap_filter_t *f, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_read_type_e block,
            apr_off_t wanted)
{
    h2a_task *task = h2a_task_get(f->c);
    apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, wanted);

    if (rv != APR_SUCCESS || APR_BRIGADE_EMPTY(bb)) {
        task->ending.timed_out |= APR_STATUS_IS_TIMEUP(rv);
        return rv;
    }
    task->ending.timed_out = false;
    if (!f->ctx && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb))) {
        rv = take_trailers(f->r, h2a_task_trailers(task));
        f->ctx = apr_pmemdup(f->c->pool, &rv, sizeof(rv));
    }
    rv = f->ctx ? *(apr_status_t *)f->ctx : APR_SUCCESS;
    if (rv != APR_SUCCESS) {
        apr_brigade_cleanup(bb);
    }
    return rv;
}

/* A handler that polls its client, as mod_proxy_connect does, gets a pipe in the socket's place. */
static apr_status_t
get_pollfd(conn_rec *c, apr_pollfd_t *pfd, apr_interval_time_t *timeout)
{
    h2a_task *task = h2a_task_get(c);
    apr_file_t *write_end;
    apr_status_t rv;

    if (!task) {
        return APR_ENOTIMPL;
    }
    if (!task->notified) {
        rv = apr_file_pipe_create_ex(&task->notified, &write_end, APR_FULL_NONBLOCK, c->pool);
        if (rv != APR_SUCCESS) {
            return rv;
        }
        apr_file_inherit_unset(task->notified);
        apr_file_inherit_unset(write_end);
        apr_file_putc(0, write_end);
        h2a_lock();
        apr_os_file_get(&task->shared.notify, write_end);
        h2a_worker_blocks_locked();
        h2a_unlock();
    }
    pfd->desc_type = APR_POLL_FILE;
    pfd->desc.f = task->notified;
    if (timeout) {
        apr_socket_timeout_get(ap_get_conn_socket(c), timeout);
    }
    return APR_SUCCESS;
}

void
h2a_input_hooks(void)
{
    h2a_input_handle = ap_register_input_filter("H2WS_IN", input_filter, NULL, AP_FTYPE_NETWORK);
    h2a_body_handle = ap_register_input_filter("H2WS_BODY", body_filter, NULL, AP_FTYPE_PROTOCOL);
    h2a_chunk_handle =
        ap_register_input_filter("H2WS_CHUNK", chunk_filter, NULL, AP_FTYPE_TRANSCODE);
    ap_hook_get_pollfd_from_conn(get_pollfd, NULL, NULL, APR_HOOK_FIRST);
}
