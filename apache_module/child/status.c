/* The h2ws-status handler, and what keeps mod_status true. */
#include "child/child.h"

#include <ap_mpm.h>
#include <mpm_common.h>

/* One child's figures. The counters stay when it exits, and its successor goes on from them. */
typedef struct {
    atomic_int pid; /* 0 if free */
    atomic_int connections;
    h2ws_metrics metrics;
} slot_t;

static slot_t *slots, unlisted, *own = &unlisted;
static int slot_count;

/* The key changes with the layout. */
bool
h2a_status_init(server_rec *s)
{
    /* The worker MPM lets old children run on outside ServerLimit. */
    ap_mpm_query(AP_MPMQ_HARD_LIMIT_DAEMONS, &slot_count);
    slot_count = 4 * slot_count + 64;
    slots = h2a_shared_memory(s, "h2ws_status_" H2WS_VERSION, slot_count * sizeof(slot_t));
    return slots;
}

void
h2a_status_child_init(void)
{
    for (slot_t *slot = slots; slot < slots + slot_count; slot++) {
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
    for (int i = 0; slots && status == MPM_CHILD_EXITED && i < slot_count; i++) {
        slot_t *slot = &slots[i];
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

        for (int j = 0; child->pid && j < slot_count; j++) {
            if (slots[j].pid == child->pid) {
                child->connections = slots[j].connections;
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
    for (int i = 0; i < slot_count; i++) {
        h2ws_metrics_add(&total, &slots[i].metrics, slots[i].pid != 0);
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
