/*
 * Lets a connection outlive the MPM's, or mod_proxy's, hold on it. This file has all that the
 * module assumes about an MPM.
 *
 * httpd 2.4 cannot give a connection away, so each conn_rec is built in a pool of the module's,
 * which normally goes with the pool of its maker. To keep one, the module duplicates the socket and
 * marks the connection aborted. The maker then closes its own descriptor without a shutdown, stops
 * counting the connection, and clears its pool: the sure sign that it will not touch it again.
 */
#include "child/child.h"

#include <ap_mpm.h>

/* The event MPM keeps its state in its own pool, yet its request hooks read and write it. */
#define MPM_STATE_SIZE 384

static module *event_mpm;
static atomic_int detached;
static _Thread_local bool detachable_backends;

const char *
h2a_detach_obstacle(void)
{
    const char *mpm = ap_show_mpm();

    event_mpm = ap_find_linked_module("event.c");
    if (strcmp(mpm, "event") != 0 && strcmp(mpm, "worker") != 0) {
        return "HTTP/2 needs the event or the worker MPM (a2enmod mpm_event)";
    }
    if (strcmp(mpm, "event") == 0 && !event_mpm) {
        return "this event MPM is not the one that httpd 2.4 ships";
    }
    return NULL;
}

void
h2a_detach_backends(bool detachable)
{
    detachable_backends = detachable;
}

static void
destroy(h2a_conn *conn)
{
    if (conn->client) {
        h2a_status_count(-1);
    }
    apr_pool_destroy(conn->pool);
}

static apr_status_t
let_go(void *data)
{
    h2a_conn *conn = data;
    conn_rec *c = conn->c;

    if (!conn->kept) {
        destroy(conn);
    } else if (conn->client) {
        c->sbh = NULL;
        c->cs = apr_pcalloc(c->pool, sizeof(*c->cs));
        if (event_mpm) {
            ap_set_module_config(c->conn_config, event_mpm, apr_pcalloc(c->pool, MPM_STATE_SIZE));
        }
        h2a_post(conn->arrival);
    }
    return APR_SUCCESS;
}

static conn_rec *
create_connection(apr_pool_t *p, server_rec *s, apr_socket_t *socket, long id, void *sbh,
                  apr_bucket_alloc_t *unused)
{
    apr_pool_t *pool;
    conn_rec *c;
    h2a_conn *conn;

    if (!h2a_root || apr_pool_allocator_get(p) == apr_pool_allocator_get(h2a_root) ||
        (!sbh && !detachable_backends)) {
        return NULL;
    }
    pool = h2a_pool_create("h2ws_connection");
    c = ap_run_create_connection(pool, s, socket, id, sbh, apr_bucket_alloc_create(pool));
    if (!c) {
        apr_pool_destroy(pool);
        return NULL;
    }
    /* The addresses belong to the maker's socket. */
    apr_sockaddr_info_copy(&c->client_addr, c->client_addr, pool);
    apr_sockaddr_info_copy(&c->local_addr, c->local_addr, pool);
    c->client_ip = apr_pstrdup(pool, c->client_ip);
    c->local_ip = apr_pstrdup(pool, c->local_ip);

    conn = apr_palloc(pool, sizeof(*conn));
    *conn = (h2a_conn){.c = c, .pool = pool, .server = s, .client = sbh != NULL};
    ap_set_module_config(c->conn_config, &h2ws_module, conn);
    apr_pool_cleanup_register(p, conn, let_go, apr_pool_cleanup_null);
    if (conn->client) {
        /* Until pre_connection: the event MPM counts a connection while `c->pool` lives. */
        c->pool = p;
        conn->score = ap_get_scoreboard_worker(sbh);
        h2a_status_count(1);
    } else {
        conn->detachable = true;
    }
    return c;
}

/* `c->cs` lies near the end of the event MPM's private record, so its offset tells that size. */
static bool
mpm_state_fits(const conn_rec *c)
{
    apr_uintptr_t state = (apr_uintptr_t)ap_get_module_config(c->conn_config, event_mpm);

    return (apr_uintptr_t)c->cs - state <= MPM_STATE_SIZE / 2;
}

static int
pre_connection(conn_rec *c, void *socket)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    h2a_conn *conn = h2a_conn_get(c);

    if (!conn || !conn->client) {
        return DECLINED;
    }
    c->pool = conn->pool;
    conn->detachable = !event_mpm || mpm_state_fits(c);
    if (!conn->detachable && !atomic_flag_test_and_set(&warned)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, c->base_server,
                     "serving HTTP/1.1 only: this mod_h2ws does not know the event MPM of %s",
                     ap_get_server_description());
    }
    return DECLINED;
}

void
h2a_detach_client(conn_rec *c, h2a_job *arrival)
{
    h2a_conn *conn = h2a_conn_get(c);

    conn->kept = true;
    conn->arrival = arrival;
    c->keepalive = AP_CONN_CLOSE;
    detached++;
}

void
h2a_detach_destroy(conn_rec *c)
{
    destroy(h2a_conn_get(c));
    detached--;
}

int
h2a_detach_count(void)
{
    return detached;
}

void
h2a_detach_hooks(void)
{
    ap_hook_create_connection(create_connection, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_pre_connection(pre_connection, NULL, NULL, APR_HOOK_REALLY_FIRST - 1);
}
