/* Who a connection's client is. mod_remoteip tells only a request, so it is shown a made-up one. */
#include "base/base.h"

#define SOURCE "mod_remoteip.c"
/* From RFC 5737. No real peer has it, and mod_remoteip does not refuse it as private. */
#define PROBE "192.0.2.1"

static ap_HOOK_post_read_request_t *
find_hook(void)
{
    const apr_array_header_t *hooks = ap_hook_get_post_read_request();

    for (int i = 0; i < hooks->nelts; i++) {
        const ap_LINK_post_read_request_t *hook =
            &APR_ARRAY_IDX(hooks, i, ap_LINK_post_read_request_t);

        if (strcmp(hook->szName, SOURCE) == 0) {
            return hook->pFunc;
        }
    }
    return NULL;
}

/* The argument of RemoteIPHeader, with which that module's private configuration begins. */
static const char *
header_name(const server_rec *s)
{
    const module *remoteip = ap_find_linked_module(SOURCE);

    return remoteip ? *(const char **)ap_get_module_config(s->module_config, remoteip) : NULL;
}

h2a_subject
h2a_remoteip_subject(conn_rec *c, server_rec *s)
{
    static const struct ap_logconf quiet = {NULL, APLOG_EMERG};
    ap_HOOK_post_read_request_t *hook = find_hook();
    request_rec r = {.connection = c,
                     .server = s,
                     .log = &quiet,
                     .useragent_addr = c->client_addr,
                     .useragent_ip = c->client_ip};
    h2a_subject subject = h2a_log_subject(&r, c, NULL);
    const char *header;

    if (!hook) {
        return subject;
    }
    apr_pool_create(&r.pool, c->pool);
    r.headers_in = apr_table_make(r.pool, 2);
    r.notes = apr_table_make(r.pool, 1);
    if ((header = header_name(s))) {
        apr_table_setn(r.headers_in, header, PROBE);
    }
    hook(&r);

    /* A header is believed only from a trusted proxy, and never beside a PROXY header. */
    if (header && !apr_table_get(r.headers_in, header)) {
        subject.is_proxy = true;
    } else {
        subject = h2a_log_subject(&r, c, NULL);
    }
    apr_pool_destroy(r.pool);
    return subject;
}
