/* What other modules learn about a stream, under mod_http2's names. */
#include "worker/worker.h"

#include <mod_http2.h>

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
    return apr_pstrcat(p, apr_ltoa(p, h2a_child_pid), "-", apr_ltoa(p, task->client->id), "-", id,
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
    *least = *most = 1; /* it counts these in place of one thread of the MPM's */
    if (h2a_serves_http2()) {
        *least = h2a_config(ap_server_conf->lookup_defaults, H2A_MIN_WORKERS);
        *most = h2a_config(ap_server_conf->lookup_defaults, H2A_MAX_WORKERS);
    }
}

/* This late, since mod_http2 may be loaded too, before or after this module. */
static int
pre_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    if (!h2a_mod_http2_is_loaded()) {
        APR_REGISTER_OPTIONAL_FN(http2_is_h2);
        APR_REGISTER_OPTIONAL_FN(http2_var_lookup);
        APR_REGISTER_OPTIONAL_FN(http2_get_num_workers);
    }
    return OK;
}

void
h2a_variables_hooks(void)
{
    ap_hook_pre_config(pre_config, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_MIDDLE);
}
