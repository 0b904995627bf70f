/*
 * mod_ssl's access check answers 403 if the connection is in a handshake. To OpenSSL, it is while
 * the loop deals with a KeyUpdate, which may be just when a worker checks a request. Hooks stop at
 * the first refusal, so this takes the place of mod_ssl's, and asks it again.
 */
#include "worker/worker.h"

/* In microseconds. The pauses double, and add up to 0.4 s. */
#define FIRST_PAUSE 100
#define LAST_PAUSE 204800

static ap_HOOK_access_checker_t *ssl_checks;

/* For a refusal that its configuration asks for, mod_ssl leaves a note. */
static bool
has_reason(const request_rec *r)
{
    return apr_table_get(r->notes, "ssl-access-forbidden") ||
           apr_table_get(r->notes, "ssl-renegotiate-forbidden");
}

static int
check_access(request_rec *r)
{
    for (apr_interval_time_t pause = FIRST_PAUSE;; pause *= 2) {
        const int status = ssl_checks(r);

        if (status != HTTP_FORBIDDEN || !h2a_task_get(r->connection) || has_reason(r) ||
            pause > LAST_PAUSE) {
            return status;
        }
        apr_sleep(pause);
    }
}

/* httpd makes its lists of hooks anew each time that it reads its configuration. */
static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const apr_array_header_t *hooks = ap_hook_get_access_checker();

    for (int i = 0; hooks && i < hooks->nelts; i++) {
        ap_LINK_access_checker_t *hook = &APR_ARRAY_IDX(hooks, i, ap_LINK_access_checker_t);

        if (strcmp(hook->szName, "mod_ssl.c") == 0) {
            ssl_checks = hook->pFunc;
            hook->pFunc = check_access;
        }
    }
    return OK;
}

void
h2a_tls_hooks(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}
