/* The life of a child process, which lasts until the connections that left its MPM have ended. */
#include "mpm/mpm.h"

#include <signal.h>

#include <ap_mpm.h>
#include <mpm_common.h>

#define CHECKS_PER_SECOND 20
/* The parent replaces a child within a second or two. */
#define SECONDS_WITHOUT_SUCCESSOR 3
/* How long a child that has given way has to exit, before the next oldest gives way too. */
#define SECONDS_TO_EXIT 2

static bool enabled, started;
static pthread_t main_thread;

/*
 * A thread that ends before its listener stays SERVER_GRACEFUL until the process exits, and the
 * worker MPM starts no successor in a slot whose threads all look like that.
 */
static void
give_up_thread_slots(void)
{
    int children, threads;

    ap_mpm_query(AP_MPMQ_HARD_LIMIT_DAEMONS, &children);
    ap_mpm_query(AP_MPMQ_MAX_THREADS, &threads);
    for (int i = 0; i < children; i++) {
        for (int j = 0; j < threads && ap_get_scoreboard_process(i)->pid == h2a_child_pid; j++) {
            /* A successor may be taking the slot at this moment. */
            __sync_bool_compare_and_swap(&ap_get_scoreboard_worker_from_indexes(i, j)->status,
                                         SERVER_GRACEFUL, SERVER_DEAD);
        }
    }
}

/* Runs on the main thread after the MPM's threads have ended, before any module is cleaned up. */
static apr_status_t
outlive_connections(void *unused)
{
    const struct timespec interval = {0, 1000000000 / CHECKS_PER_SECOND};
    int unserved = 0, blocked = 0;
    bool gave_way = false;
    sigset_t term;

    /* A stopping parent tells its old children by this signal alone. */
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, NULL);

    give_up_thread_slots();
    h2a_siblings_linger();
    while (h2a_detach_count()) {
        const int rank = h2a_siblings_rank();

        unserved = h2a_siblings_any_serving() ? 0 : unserved + 1;
        blocked = rank < 0 ? 0 : blocked + 1;
        /* With no successor in sight, this is a graceful stop. */
        if (h2a_restarted() || unserved >= SECONDS_WITHOUT_SUCCESSOR * CHECKS_PER_SECOND) {
            h2a_loop_enter(H2A_DRAINING);
        }
        if (rank >= 0 && !gave_way && blocked >= (1 + rank * SECONDS_TO_EXIT) * CHECKS_PER_SECOND) {
            h2a_log(APLOG_MARK, APLOG_WARNING, 0, NULL, NULL,
                    "closing %d connections of the oldest child, as no new child can start: "
                    "raise ServerLimit or %s",
                    h2a_detach_count(),
                    h2a_restarted() ? "set H2WSDrain" : "MaxConnectionsPerChild");
            gave_way = true;
            h2a_loop_enter(H2A_STOPPING);
        }
        if (sigtimedwait(&term, NULL, &interval) == SIGTERM) {
            h2a_loop_enter(H2A_STOPPING);
        }
    }
    h2a_loop_join();
    h2a_workers_join();
    h2a_log_join();
    return APR_SUCCESS;
}

static void
child_stopping(apr_pool_t *pchild, int graceful)
{
    if (started) {
        /* The parent's word comes to the main thread; a child's own limits stop its listener. */
        h2a_siblings_retire(!h2a_restarted() && pthread_equal(pthread_self(), main_thread));
        /* MaxSpareThreads and MaxConnectionsPerChild also end children, but drain no one. */
        h2a_loop_enter(!graceful ? H2A_STOPPING : h2a_restarted() ? H2A_DRAINING : H2A_RETIRING);
    }
}

static apr_status_t
start_threads(server_rec *s)
{
    apr_status_t rv;

    if ((rv = h2a_socket_child_init()) != APR_SUCCESS || (rv = h2a_log_start(s)) != APR_SUCCESS ||
        (rv = h2a_workers_init(s)) != APR_SUCCESS) {
        return rv;
    }
    return h2a_loop_start();
}

static void
child_init(apr_pool_t *pchild, server_rec *s)
{
    apr_status_t rv;

    if (!enabled) {
        return;
    }
    main_thread = pthread_self();
    h2a_process_init(pchild);
    h2a_status_child_init(h2a_now);
    h2a_limits_child_init(s);
    h2a_siblings_child_init();
    if ((rv = h2a_loop_init()) != APR_SUCCESS ||
        (h2a_threaded && (rv = start_threads(s)) != APR_SUCCESS)) {
        ap_log_error(APLOG_MARK, APLOG_ALERT, rv, s, "cannot start the loop");
        exit(APEXIT_CHILDSICK);
    }
    started = h2a_threaded;
    if (started) {
        apr_pool_pre_cleanup_register(pchild, NULL, outlive_connections);
    }
}

static int
check_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    ap_version_t running;

    /* httpd itself checks only the major number of its interface. */
    ap_get_server_revision(&running);
    if (running.minor != AP_SERVER_MINORVERSION_NUMBER ||
        running.patch < AP_SERVER_PATCHLEVEL_NUMBER) {
        ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_CRIT, 0, NULL,
                     "mod_h2ws was built for httpd " AP_SERVER_BASEREVISION ", but this is "
                     "%d.%d.%d: build it again with make APXS= naming this httpd's apxs",
                     running.major, running.minor, running.patch);
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    return OK;
}

static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const char *obstacle = h2a_detach_obstacle();

    if (ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, s, "h2ws " H2WS_VERSION " is loaded");
    enabled = h2a_in_use && !(obstacle && h2a_threaded);
    if (obstacle && (h2a_http2 || enabled != h2a_in_use)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s, "%s under the %s MPM: %s",
                     enabled == h2a_in_use ? "serving HTTP/1.1 only" : "doing nothing",
                     ap_show_mpm(), obstacle);
    }
    return h2a_status_init(s) && h2a_siblings_init(s) ? OK : HTTP_INTERNAL_SERVER_ERROR;
}

void
h2a_life_hooks(void)
{
    ap_hook_check_config(check_config, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
    /* Last, since the cleanup registered last runs first. */
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_REALLY_LAST);
    ap_hook_child_stopping(child_stopping, NULL, NULL, APR_HOOK_MIDDLE);
}
