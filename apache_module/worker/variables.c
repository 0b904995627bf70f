/* What other modules and the access log learn about a stream. */
#include "worker/worker.h"

#include <mod_http2.h>

#define MOST_VARIABLES 32

static const char *log_names[MOST_VARIABLES + 1];
static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_in) * add_bytes_in;
static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_out) * add_bytes_out;

/* mod_http2's variables. Those without a value here name the stream. */
static const struct {
    const char *name, *value;
} variables[] = {
    {"HTTP2", "on"},      {"H2PUSH", "off"},      {"H2_PUSH", "off"},      {"H2_PUSHED", ""},
    {"H2_PUSHED_ON", ""}, {"H2_STREAM_ID", NULL}, {"H2_STREAM_TAG", NULL}, {"H2WS_STREAM_ID", NULL},
};

static const char *
value_of(apr_pool_t *p, const h2a_task *task, size_t index)
{
    const char *id;

    if (variables[index].value) {
        return variables[index].value;
    }
    id = apr_ltoa(p, task->id);
    if (strcmp(variables[index].name, "H2_STREAM_TAG") != 0) {
        return id;
    }
    return apr_pstrcat(p, apr_ltoa(p, h2a_child_pid), "-", apr_ltoa(p, task->session->id), "-", id,
                       NULL);
}

static int
fixups(request_rec *r)
{
    const h2a_task *task = h2a_task_get(r->connection);

    for (size_t i = 0; task && i < sizeof(variables) / sizeof(*variables); i++) {
        apr_table_setn(r->subprocess_env, variables[i].name, value_of(r->pool, task, i));
    }
    return DECLINED;
}

/* The next three go by mod_http2's names, under which httpd and its modules look for them. */
static int
http2_is_h2(conn_rec *c)
{
    const h2a_conn *conn = h2a_conn_get(c->master ? c->master : c);

    return conn && conn->protocol;
}

static char *
http2_var_lookup(apr_pool_t *p, server_rec *s, conn_rec *c, request_rec *r, char *name)
{
    const h2a_task *task = c ? h2a_task_get(c) : NULL;

    for (size_t i = 0; task && i < sizeof(variables) / sizeof(*variables); i++) {
        if (strcmp(name, variables[i].name) == 0) {
            return (char *)value_of(p, task, i);
        }
    }
    return strcmp(name, "HTTP2") != 0 ? "" : c && http2_is_h2(c) ? "on" : "off";
}

/* mod_proxy sizes its pools of connections by this. An open WebSocket is not in one. */
static void
http2_get_num_workers(server_rec *s, int *least, int *most)
{
    *least = h2a_config(ap_server_conf->lookup_defaults, H2A_MIN_WORKERS);
    *most = h2a_config(ap_server_conf->lookup_defaults, H2A_MAX_WORKERS);
}

void
h2a_variables_count(conn_rec *c, apr_off_t in, apr_off_t out)
{
    if (add_bytes_in && add_bytes_out) {
        add_bytes_in(c, in);
        add_bytes_out(c, out);
    }
}

void
h2a_variables_record(h2a_task *task)
{
    const h2ws_stream *stream = task->stream;
    request_rec *r = h2a_final_request(task->r);
    const h2ws_cause cause = h2ws_stream_info(stream, H2WS_INFO_CAUSE);
    uint64_t in = h2ws_stream_info(stream, H2WS_INFO_HEAD_IN);
    uint64_t body = h2ws_stream_info(stream, H2WS_INFO_BYTES_OUT);

    for (unsigned i = 0; log_names[i]; i++) {
        char text[H2WS_VARIABLE_SIZE];
        size_t size = h2ws_stream_variable(stream, i, text);

        if (size) {
            apr_table_setn(r->subprocess_env, log_names[i], apr_pstrmemdup(r->pool, text, size));
        }
    }
    if (!h2ws_stream_closed(stream)) {
        body += h2ws_stream_info(stream, H2WS_INFO_UNSENT);
    }
    if (task->relaying) {
        /* mod_logio's own filter counts what a worker reads. */
        in += h2ws_stream_info(stream, H2WS_INFO_BYTES_IN);
    }
    /* For %X: the client did not take all of the response. */
    task->c->aborted |= h2ws_stream_closed(stream) && cause != H2WS_CAUSE_COMPLETE &&
                        cause != H2WS_CAUSE_HOST_RESET && !task->upgraded &&
                        !task->ending.timed_out;
    if (task->overruled) {
        r->status = task->overruled;
        r->bytes_sent = 0;
    }
    h2a_variables_count(task->c, (apr_off_t)in,
                        (apr_off_t)(h2ws_stream_info(stream, H2WS_INFO_HEAD_OUT) + body));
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
h2a_variables_hooks(void)
{
    APR_REGISTER_OPTIONAL_FN(http2_is_h2);
    APR_REGISTER_OPTIONAL_FN(http2_var_lookup);
    APR_REGISTER_OPTIONAL_FN(http2_get_num_workers);
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_MIDDLE);
}
