/* What the access log learns about a stream, and about a WebSocket on HTTP/1.1. */
#include "loop/loop.h"

#define MOST_VARIABLES 32

static const char *log_names[MOST_VARIABLES + 1];
static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_in) * add_bytes_in;
static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_out) * add_bytes_out;

void
h2a_record_bytes(conn_rec *c, apr_off_t in, apr_off_t out)
{
    if (add_bytes_in && add_bytes_out) {
        add_bytes_in(c, in);
        add_bytes_out(c, out);
    }
}

static void
set_variable(request_rec *r, unsigned index, const char *text, size_t size)
{
    if (size) {
        apr_table_setn(r->subprocess_env, log_names[index], apr_pstrmemdup(r->pool, text, size));
    }
}

void
h2a_record_upgrade(request_rec *r, const h2ws_upgrade *upgrade)
{
    char text[H2WS_VARIABLE_SIZE];

    for (unsigned i = 0; log_names[i]; i++) {
        set_variable(r, i, text, h2ws_upgrade_variable(upgrade, i, text));
    }
}

void
h2a_record_stream(h2a_stream *stream)
{
    const h2ws_stream *handle = stream->handle;
    h2a_task *task = &stream->task;
    request_rec *r = h2a_final_request(task->r);
    const h2ws_cause cause = h2ws_stream_info(handle, H2WS_INFO_CAUSE);
    uint64_t in = h2ws_stream_info(handle, H2WS_INFO_HEAD_IN);
    uint64_t body = h2ws_stream_info(handle, H2WS_INFO_BYTES_OUT);
    char text[H2WS_VARIABLE_SIZE];

    for (unsigned i = 0; log_names[i]; i++) {
        set_variable(r, i, text, h2ws_stream_variable(handle, i, text));
    }
    if (!h2ws_stream_closed(handle)) {
        body += h2ws_stream_info(handle, H2WS_INFO_UNSENT);
    }
    if (stream->tunnel) {
        /* mod_logio's own filter counts what a worker reads. */
        in += h2ws_stream_info(handle, H2WS_INFO_BYTES_IN);
    }
    /* For %X: the client did not take all of the response. */
    task->c->aborted |= h2ws_stream_closed(handle) && cause != H2WS_CAUSE_COMPLETE &&
                        cause != H2WS_CAUSE_HOST_RESET && !stream->upgraded &&
                        !task->ending.timed_out;
    if (stream->overruled) {
        r->status = stream->overruled;
        r->bytes_sent = 0;
    }
    h2a_record_bytes(task->c, (apr_off_t)in,
                     (apr_off_t)(h2ws_stream_info(handle, H2WS_INFO_HEAD_OUT) + body));
}

static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    add_bytes_in = APR_RETRIEVE_OPTIONAL_FN(ap_logio_add_bytes_in);
    add_bytes_out = APR_RETRIEVE_OPTIONAL_FN(ap_logio_add_bytes_out);
    for (unsigned i = 0; i < MOST_VARIABLES && h2ws_variable_name(i); i++) {
        char *name = apr_pstrcat(pconf, "H2WS_", h2ws_variable_name(i), NULL);

        ap_str_toupper(name);
        log_names[i] = name;
    }
    return OK;
}

void
h2a_record_hooks(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}
