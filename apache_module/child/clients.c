/*
 * H2WSMaxPerClient. A request counts from before its handler until its pool goes, so handshakes
 * that race cannot pass the limit. Each child has its own count of each client, which lets the
 * parent take back those of a child that crashed.
 */
#include "child/child.h"

#include <pthread.h>

#include <apr_general.h>
#include <apr_siphash.h>
#include <mpm_common.h>

#define BUCKETS 16384
#define COUNTS H2WS_BOARD_SOCKETS
#define LONGEST_WAIT 5 /* seconds, for a process that was stopped while it had the lock */

/* An index of 0 is none. */
typedef struct {
    uint64_t client; /* a keyed hash of its address and the directive */
    uint32_t next, sockets;
    pid_t child;
} count_t;

typedef struct {
    pthread_mutex_t mutex;
    unsigned char key[APR_SIPHASH_KSIZE];
    bool ready;
    uint32_t used, free, buckets[BUCKETS];
    count_t counts[COUNTS + 1];
} table_t;

static table_t *table;

/* If its holder died, at most one count is lost: each change of a list is a single store. */
static bool
lock_table(void)
{
    const struct timespec deadline = {.tv_sec = time(NULL) + LONGEST_WAIT};
    const int rv = pthread_mutex_timedlock(&table->mutex, &deadline);

    return (rv == EOWNERDEAD ? pthread_mutex_consistent(&table->mutex) : rv) == 0;
}

static void
remove_locked(uint32_t *link)
{
    const uint32_t index = *link;

    __atomic_store_n(link, table->counts[index].next, __ATOMIC_SEQ_CST);
    table->counts[index].next = table->free;
    __atomic_store_n(&table->free, index, __ATOMIC_SEQ_CST);
}

/* 0 if the table is full. */
static uint32_t
add_locked(uint64_t client)
{
    uint32_t *bucket = &table->buckets[client % BUCKETS];
    const uint32_t index = table->free ? table->free : table->used < COUNTS ? ++table->used : 0;

    if (index) {
        __atomic_store_n(&table->free, table->free ? table->counts[index].next : 0,
                         __ATOMIC_SEQ_CST);
        table->counts[index] = (count_t){client, *bucket, 0, h2a_child_pid};
        __atomic_store_n(bucket, index, __ATOMIC_SEQ_CST);
    }
    return index;
}

static int
admit_locked(uint64_t client, uint32_t limit, uint32_t *own)
{
    uint64_t sockets = 0;

    for (uint32_t i = table->buckets[client % BUCKETS]; i; i = table->counts[i].next) {
        if (table->counts[i].client == client) {
            sockets += table->counts[i].sockets;
            *own = table->counts[i].child == h2a_child_pid ? i : *own;
        }
    }
    if (sockets >= limit) {
        return HTTP_TOO_MANY_REQUESTS;
    }
    if (!*own && !(*own = add_locked(client))) {
        return HTTP_SERVICE_UNAVAILABLE;
    }
    table->counts[*own].sockets++;
    return OK;
}

static apr_status_t
release(void *data)
{
    count_t *count = data;

    if (!lock_table()) {
        return APR_SUCCESS;
    }
    if (--count->sockets == 0) {
        uint32_t *link = &table->buckets[count->client % BUCKETS];

        while (&table->counts[*link] != count) {
            link = &table->counts[*link].next;
        }
        remove_locked(link);
    }
    pthread_mutex_unlock(&table->mutex);
    return APR_SUCCESS;
}

static int
fixups(request_rec *r)
{
    const int limit = h2a_config(r->per_dir_config, H2A_MAX_PER_CLIENT);
    int status = HTTP_SERVICE_UNAVAILABLE;
    uint32_t own = 0;
    const char *name;
    void *counted;

    if (!limit || r->status != HTTP_OK || !h2a_is_handshake(r)) {
        return DECLINED;
    }
    /* An internal redirect has the same pool, and may come under the same directive again. */
    name = apr_pstrcat(r->pool, "h2ws ", r->useragent_ip, " ", h2a_config_limit_name(r), NULL);
    if (apr_pool_userdata_get(&counted, name, r->pool) == APR_SUCCESS && counted) {
        return DECLINED;
    }
    if (lock_table()) {
        status = admit_locked(apr_siphash24(name, strlen(name), table->key), limit, &own);
        pthread_mutex_unlock(&table->mutex);
    }
    if (status == HTTP_TOO_MANY_REQUESTS) {
        H2A_LOG_REQUEST(APLOG_WARNING, 0, r,
                        "the client has the %d WebSockets that H2WSMaxPerClient allows", limit);
    } else if (status != OK) {
        H2A_LOG_REQUEST(APLOG_ERR, 0, r, "H2WSMaxPerClient cannot count more than %d clients",
                        COUNTS);
    } else {
        apr_pool_userdata_setn(&table->counts[own], name, release, r->pool);
    }
    return status;
}

/* In the parent. */
static void
child_status(server_rec *s, pid_t pid, ap_generation_t generation, int index,
             mpm_child_status status)
{
    if (status != MPM_CHILD_EXITED || !table || !lock_table()) {
        return;
    }
    for (uint32_t bucket = 0; table->used && bucket < BUCKETS; bucket++) {
        for (uint32_t *link = &table->buckets[bucket]; *link;) {
            if (table->counts[*link].child == pid) {
                remove_locked(link);
            } else {
                link = &table->counts[*link].next;
            }
        }
    }
    pthread_mutex_unlock(&table->mutex);
}

/* APR's mutexes are made for one configuration's children, and old ones share this table. */
static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    pthread_mutexattr_t attributes;

    if (!(table = h2a_shared_memory(s, "h2ws_clients_1", sizeof(*table)))) {
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    /* Checked, since a prefork child destroys its pools in a signal handler. */
    table->ready =
        table->ready || (pthread_mutexattr_init(&attributes) == 0 &&
                         pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED) == 0 &&
                         pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) == 0 &&
                         pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK) == 0 &&
                         pthread_mutex_init(&table->mutex, &attributes) == 0 &&
                         apr_generate_random_bytes(table->key, sizeof(table->key)) == APR_SUCCESS);
    if (!table->ready) {
        ap_log_error(APLOG_MARK, APLOG_CRIT, 0, s, "cannot create the lock of H2WSMaxPerClient");
    }
    return table->ready ? OK : HTTP_INTERNAL_SERVER_ERROR;
}

void
h2a_clients_hooks(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_child_status(child_status, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_REALLY_FIRST);
}
