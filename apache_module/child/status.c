/* The h2ws-status handler, and what keeps mod_status true. */
#include "base/base.h"

#include <ap_mpm.h>
#include <apr_shm.h>
#include <mpm_common.h>

/* One child's figures. The counters stay when it exits, and its successor goes on from them. */
typedef struct {
    atomic_int pid; /* 0 if free */
    atomic_int connections;
    h2ws_metrics metrics;
} slot_t;

/* Outlives restarts, since old children still write to it. */
typedef struct {
    slot_t *slots;
    int count;
} board_t;

static board_t *board;
static slot_t unlisted, *own = &unlisted;

apr_status_t
h2a_status_init(server_rec *s)
{
    /* An upgraded module must not read the old one's layout. */
    const char *key = "h2ws_status_" H2WS_VERSION;
    apr_status_t rv;
    apr_shm_t *shm;
    int count;

    board = ap_retained_data_get(key);
    if (!board) {
        board = ap_retained_data_create(key, sizeof(*board));
    }
    if (board->slots) {
        return APR_SUCCESS;
    }
    /* The worker MPM lets old children run on outside ServerLimit. */
    ap_mpm_query(AP_MPMQ_HARD_LIMIT_DAEMONS, &count);
    count = 4 * count + 64;
    rv = apr_shm_create(&shm, count * sizeof(slot_t), NULL, s->process->pool);
    if (rv == APR_SUCCESS) {
        board->slots = memset(apr_shm_baseaddr_get(shm), 0, count * sizeof(slot_t));
        board->count = count;
    }
    return rv;
}

void
h2a_status_child_init(void)
{
    for (slot_t *slot = board->slots; slot < board->slots + board->count; slot++) {
        int vacant = 0;

        if (atomic_compare_exchange_strong(&slot->pid, &vacant, h2a_child_pid)) {
            own = slot;
            return;
        }
    }
    ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                 "h2ws-status will miss this child: too many old ones still run; see H2WSDrain");
}

/* In the parent, so it is also called for a child that crashed. */
static void
child_status(server_rec *s, pid_t pid, ap_generation_t generation, int index,
             mpm_child_status status)
{
    for (int i = 0; board && status == MPM_CHILD_EXITED && i < board->count; i++) {
        slot_t *slot = &board->slots[i];
        h2ws_metrics counters = {0};

        if (slot->pid == pid) {
            h2ws_metrics_add(&counters, &slot->metrics, false);
            slot->metrics = counters;
            slot->connections = 0;
            slot->pid = 0;
        }
    }
}

h2ws_metrics *
h2a_status_metrics(void)
{
    return &own->metrics;
}

void
h2a_status_count(int change)
{
    own->connections += change;
}

/* The event MPM reports only the connections that have not left it. */
static void
correct_scoreboard(void)
{
    int limit;

    ap_mpm_query(AP_MPMQ_HARD_LIMIT_DAEMONS, &limit);
    for (int i = 0; i < limit; i++) {
        process_score *child = ap_get_scoreboard_process(i);

        for (int j = 0; child->pid && j < board->count; j++) {
            if (board->slots[j].pid == child->pid) {
                child->connections = board->slots[j].connections;
                break;
            }
        }
    }
}

static int
handler(request_rec *r)
{
    h2ws_metrics total = {0};
    char *text;

    if (strcmp(r->handler, "server-status") == 0) {
        correct_scoreboard();
    }
    if (strcmp(r->handler, "h2ws-status") != 0) {
        return DECLINED;
    }
    ap_allow_standard_methods(r, REPLACE_ALLOW, M_GET, -1);
    if (r->method_number != M_GET) {
        return HTTP_METHOD_NOT_ALLOWED;
    }
    for (int i = 0; i < board->count; i++) {
        h2ws_metrics_add(&total, &board->slots[i].metrics, board->slots[i].pid != 0);
    }
    text = apr_palloc(r->pool, H2WS_METRICS_TEXT);
    h2ws_metrics_format(&total, text, H2WS_METRICS_TEXT);
    ap_set_content_type(r, H2WS_METRICS_TYPE);
    apr_table_setn(r->headers_out, "Cache-Control", "no-store");
    ap_rputs(text, r);
    return OK;
}

/* A request off the MPM has no scoreboard slot, so it counts for the thread that accepted it. */
static int
log_transaction(request_rec *r)
{
    const h2a_conn *conn = h2a_conn_get(r->connection);
    const apr_time_t now = apr_time_now();
    worker_score *score;

    if (!ap_extended_status || !conn || !conn->score || r->connection->sbh) {
        return DECLINED;
    }
    score = conn->score;
    __atomic_fetch_add(&score->access_count, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&score->my_access_count, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&score->duration, now - r->request_time, __ATOMIC_RELAXED);
    if (!r->header_only) {
        __atomic_fetch_add(&score->bytes_served, r->bytes_sent, __ATOMIC_RELAXED);
        __atomic_fetch_add(&score->my_bytes_served, r->bytes_sent, __ATOMIC_RELAXED);
    }
    return DECLINED;
}

void
h2a_status_hooks(void)
{
    ap_hook_child_status(child_status, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_handler(handler, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_log_transaction(log_transaction, NULL, NULL, APR_HOOK_MIDDLE);
}
