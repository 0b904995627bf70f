/* Each child's counters and its seat at the board, and what keeps mod_status true. */
#include "child/child.h"

#include <ap_mpm.h>
#include <mpm_common.h>

/* One child's figures. The counters stay when it exits, and its successor goes on from them. */
typedef struct {
    atomic_int pid; /* 0 if free */
    atomic_int connections;
    h2ws_metrics metrics;
} slot_t;

#define BOARD_ALIGNMENT 64

h2ws_board *h2a_board;
h2ws_seat *h2a_seat;

static slot_t *slots, unlisted, *own = &unlisted;
static int slot_count;
static uint32_t generation;

/* A restart may load another version of the module, so each key changes with its layout. */
bool
h2a_status_init(server_rec *s)
{
    static const char key[] = "h2ws_board_" H2WS_BOARD_LAYOUT;
    h2ws_board_limits limits = {0, H2WS_BOARD_SOCKETS, H2WS_BOARD_ZONES};
    void *const *kept = ap_retained_data_get(key);
    const bool is_new = !kept || !*kept;
    char *memory;

    /* The worker MPM lets old children run on outside ServerLimit. */
    ap_mpm_query(AP_MPMQ_HARD_LIMIT_DAEMONS, &slot_count);
    limits.seats = slot_count = 4 * slot_count + 64;
    /* The key names the layout, which is still that of 0.1.0. */
    slots = h2a_shared_memory(s, "h2ws_status_0.1.0", slot_count * sizeof(slot_t));
    memory = h2a_shared_memory(s, key, h2ws_board_size(&limits) + BOARD_ALIGNMENT);
    if (!slots || !memory) {
        return false;
    }
    /* APR keeps a header at the start of the pages. */
    h2a_board = (h2ws_board *)(memory + -(apr_uintptr_t)memory % BOARD_ALIGNMENT);
    if (is_new) {
        h2ws_board_init(h2a_board, &limits);
    }
    generation = h2a_zones_init(s);
    return true;
}

void
h2a_status_child_init(uint64_t (*now)(void *user))
{
    static h2ws_system system;

    system.now = now;
    for (int i = 0; i < slot_count; i++) {
        int vacant = 0;

        if (atomic_compare_exchange_strong(&slots[i].pid, &vacant, h2a_child_pid)) {
            own = &slots[i];
            h2a_seat = h2ws_seat_new(h2a_board, i, h2a_child_pid, generation, &system, NULL);
            return;
        }
    }
    ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                 "h2ws-status and h2ws-control will miss this child: too many old ones still "
                 "run; see H2WSDrain");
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
            h2ws_board_vacate(h2a_board, i, pid);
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
h2a_status_add_children(h2ws_page *page)
{
    for (int i = 0; i < slot_count; i++) {
        h2ws_page_add(page, &slots[i].metrics, slots[i].pid);
    }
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
    if (strcmp(r->handler, "server-status") == 0) {
        correct_scoreboard();
    }
    return DECLINED;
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
