/* What every thread of a child has. */
#include "base/base.h"

#include <unistd.h>

#include <ap_mpm.h>
#include <mpm_common.h>

/* How many threads' MaxMemFree the one shared allocator may keep. */
#define SHARED_BY 8

pid_t h2a_child_pid;
apr_pool_t *h2a_root;
_Thread_local bool h2a_on_loop;
bool h2a_threaded;

static ap_generation_t generation;

/* The root is never destroyed: the MPM's pools may go after the child's, and refer to it. */
void
h2a_process_init(apr_pool_t *pchild)
{
    apr_thread_mutex_t *mutex;
    apr_allocator_t *allocator;

    if (apr_pool_create_unmanaged_ex(&h2a_root, apr_pool_abort_get(pchild), NULL) != APR_SUCCESS ||
        apr_thread_mutex_create(&mutex, APR_THREAD_MUTEX_DEFAULT, h2a_root) != APR_SUCCESS) {
        ap_abort_on_oom();
    }
    allocator = apr_pool_allocator_get(h2a_root);
    /* A prefork child destroys its pools in a signal handler, where a lock might be held. */
    apr_allocator_mutex_set(allocator, h2a_threaded ? mutex : NULL);
    apr_allocator_max_free_set(allocator, (apr_size_t)ap_max_mem_free * SHARED_BY);
    h2a_child_pid = getpid();
    ap_mpm_query(AP_MPMQ_GENERATION, &generation);
}

bool
h2a_restarted(void)
{
    return ap_get_scoreboard_global()->running_generation != generation;
}

apr_pool_t *
h2a_pool_create(const char *tag)
{
    apr_pool_t *pool;

    apr_pool_create(&pool, h2a_root);
    apr_pool_tag(pool, tag);
    return pool;
}

void *
h2a_shared_memory(server_rec *s, const char *key, apr_size_t size)
{
    void **kept = ap_retained_data_get(key);
    apr_status_t rv;
    apr_shm_t *shm;

    if (!kept) {
        kept = ap_retained_data_create(key, sizeof(*kept));
    }
    if (*kept) {
        return *kept;
    }
    if ((rv = apr_shm_create(&shm, size, NULL, s->process->pool)) != APR_SUCCESS) {
        ap_log_error(APLOG_MARK, APLOG_CRIT, rv, s, "cannot create shared memory for mod_h2ws");
        return NULL;
    }
    return *kept = apr_shm_baseaddr_get(shm);
}
