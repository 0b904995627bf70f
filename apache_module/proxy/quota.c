/*
 * A proxy worker's `max`. mod_proxy counts the connections in its pool, which a relayed WebSocket
 * has left. So for a worker that may upgrade, they are all counted again here.
 */
#include "proxy/proxy.h"

/* How often a waiting request looks whether its stream has been reset. */
#define CHECK_INTERVAL apr_time_from_msec(200)

typedef struct {
    const proxy_worker *worker;
    int most, used;
    apr_thread_mutex_t *mutex;
    apr_thread_cond_t *vacancy;
} quota_t;

static apr_hash_t *quotas; /* by the worker's address */

static void
add_quota(apr_pool_t *p, const proxy_worker *worker)
{
    quota_t *quota;

    if (worker->s->hmax <= 0 || apr_hash_get(quotas, &worker, sizeof(void *))) {
        return;
    }
    quota = apr_palloc(p, sizeof(*quota));
    *quota = (quota_t){.worker = worker, .most = worker->s->hmax};
    if (apr_thread_mutex_create(&quota->mutex, APR_THREAD_MUTEX_DEFAULT, p) != APR_SUCCESS ||
        apr_thread_cond_create(&quota->vacancy, p) != APR_SUCCESS) {
        ap_abort_on_oom();
    }
    apr_hash_set(quotas, &quota->worker, sizeof(void *), quota);
}

/* This early, since mod_proxy later gives each other worker a `max` for its threads. */
static int
check_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const module *proxy = ap_find_linked_module("mod_proxy.c");

    quotas = apr_hash_make(pconf);
    for (; s && proxy; s = s->next) {
        const proxy_server_conf *conf = ap_get_module_config(s->module_config, proxy);

        for (int i = 0; i < conf->workers->nelts; i++) {
            add_quota(pconf, &APR_ARRAY_IDX(conf->workers, i, proxy_worker));
        }
        for (int i = 0; i < conf->balancers->nelts; i++) {
            const proxy_balancer *balancer = &APR_ARRAY_IDX(conf->balancers, i, proxy_balancer);

            for (int j = 0; j < balancer->workers->nelts; j++) {
                add_quota(pconf, APR_ARRAY_IDX(balancer->workers, j, proxy_worker *));
            }
        }
    }
    return OK;
}

static void
vacate(void *data)
{
    quota_t *quota = data;

    if (quota) {
        apr_thread_mutex_lock(quota->mutex);
        quota->used--;
        apr_thread_cond_signal(quota->vacancy);
        apr_thread_mutex_unlock(quota->mutex);
    }
}

void
h2a_quota_keep(request_rec *r, h2a_link *backend)
{
    backend->closed = vacate;
    backend->closed_data = ap_get_module_config(r->request_config, &h2ws_module);
    ap_set_module_config(r->request_config, &h2ws_module, NULL);
}

void
h2a_quota_leave(request_rec *r)
{
    vacate(ap_get_module_config(r->request_config, &h2ws_module));
    ap_set_module_config(r->request_config, &h2ws_module, NULL);
}

static bool
take_place(quota_t *quota, apr_interval_time_t patience)
{
    bool taken;

    apr_thread_mutex_lock(quota->mutex);
    if (quota->used == quota->most) {
        apr_thread_cond_timedwait(quota->vacancy, quota->mutex, patience);
    }
    taken = quota->used < quota->most;
    quota->used += taken;
    apr_thread_mutex_unlock(quota->mutex);
    return taken;
}

int
h2a_quota_enter(request_rec *r, const proxy_worker *worker)
{
    quota_t *quota = apr_hash_get(quotas, &worker, sizeof(void *));
    h2a_task *task = h2a_task_get(r->connection);
    apr_interval_time_t left;
    apr_time_t end;

    if (!quota) {
        return DECLINED;
    }
    left = worker->s->acquire_set ? worker->s->acquire : r->server->timeout;
    for (end = apr_time_now() + left; left > 0; left = end - apr_time_now()) {
        if (take_place(quota, H2A_MIN(left, CHECK_INTERVAL))) {
            ap_set_module_config(r->request_config, &h2ws_module, quota);
            return DECLINED;
        }
        if (task && h2a_task_block_on(task, -1) != APR_SUCCESS) {
            r->status = H2A_STATUS_CLIENT_GONE;
            return DONE;
        }
    }
    H2A_LOG_REQUEST(APLOG_ERR, APR_TIMEUP, r,
                    "all %d connections to %s:%d are in use: raise max= in its ProxyPass or "
                    "BalancerMember line",
                    quota->most, worker->s->hostname_ex, (int)worker->s->port);
    return HTTP_SERVICE_UNAVAILABLE;
}

void
h2a_quota_hooks(void)
{
    ap_hook_check_config(check_config, NULL, NULL, APR_HOOK_MIDDLE);
}
