/*
 * What the children know of each other: which can take a client, and which is in a new one's way.
 * The MPM knows neither, since it counts only its own threads and connections.
 */
#include "child/child.h"

#include <ap_listen.h>
#include <ap_mpm.h>
#include <mpm_common.h>
#include <unixd.h>

/* How long a full child waits for one with room to take a client, and for a new one to start. */
#define FOR_SIBLING apr_time_from_msec(100)
#define FOR_NEW_CHILD apr_time_from_sec(3)
#define NAP apr_time_from_msec(2)

/* Beside each slot of the scoreboard. It holds while both have the same pid. */
typedef struct {
    atomic_int pid;
    _Atomic apr_time_t full_since;      /* or 0 */
    _Atomic apr_time_t lingers_born_at; /* when it started, once its MPM has ended; or 0 */
} sibling_t;

typedef struct {
    atomic_bool stopping; /* the parent retired a child, and not for a restart */
    atomic_uint accepted; /* clients, by all children */
    sibling_t slots[];
} family_t;

static family_t *family;
static int slot_count, most_serving, is_event;
static apr_time_t born_at;
static atomic_bool full;

/* The key changes with the layout. */
bool
h2a_siblings_init(server_rec *s)
{
    ap_mpm_query(AP_MPMQ_HARD_LIMIT_DAEMONS, &slot_count);
    family =
        h2a_shared_memory(s, "h2ws_siblings_1", sizeof(family_t) + slot_count * sizeof(sibling_t));
    return family;
}

void
h2a_siblings_child_init(void)
{
    born_at = apr_time_now();
    ap_mpm_query(AP_MPMQ_MAX_DAEMONS, &most_serving);
    ap_mpm_query(AP_MPMQ_IS_ASYNC, &is_event);
}

/* -1 once the worker MPM has given the slot to a successor. */
static int
own_slot(void)
{
    for (int i = 0; i < slot_count; i++) {
        if (ap_get_scoreboard_process(i)->pid == h2a_child_pid) {
            return i;
        }
    }
    return -1;
}

static void
publish(apr_time_t full_since, apr_time_t lingers_born_at)
{
    const int slot = own_slot();

    if (slot >= 0) {
        family->slots[slot].full_since = full_since;
        family->slots[slot].lingers_born_at = lingers_born_at;
        family->slots[slot].pid = h2a_child_pid;
    }
}

typedef struct {
    int vacant, serving, with_room, older_lingering;
    apr_time_t last_filled;
} census_t;

static census_t
take_census(void)
{
    census_t census = {0};

    for (int i = 0; i < slot_count; i++) {
        const process_score *child = ap_get_scoreboard_process(i);
        const sibling_t *sibling = &family->slots[i];
        const bool known = sibling->pid == child->pid;
        const apr_time_t full_since = known ? sibling->full_since : 0;
        const apr_time_t born = known ? sibling->lingers_born_at : 0;

        if (!child->pid) {
            census.vacant++;
        } else if (child->quiescing) {
            census.older_lingering += born && born < born_at;
        } else {
            census.serving++;
            census.with_room += !full_since && !child->not_accepting;
            census.last_filled = H2A_MAX(census.last_filled, full_since);
        }
    }
    return census;
}

/* ---- A full child steps back ---- */

static bool
may_grow(const census_t *census)
{
    return is_event && census->vacant && census->serving < most_serving;
}

/* The event MPM starts a child when it lacks idle threads, and leaves out those with this mark. */
static void
mark_not_accepting(bool mark)
{
    const int slot = own_slot();

    if (slot >= 0) {
        ap_get_scoreboard_process(slot)->not_accepting = (char)mark;
    }
}

/* On the MPM's listener. If no one else takes the client, this child does: it may want HTTP/1.1. */
static bool
steps_back(void)
{
    static apr_time_t since, latest;
    static unsigned accepted;
    const census_t census = take_census();
    const apr_time_t now = apr_time_now();

    if (accepted != family->accepted || now > latest + FOR_SIBLING || !census.with_room) {
        accepted = family->accepted;
        since = now;
    }
    latest = now;
    if (census.with_room) {
        return now < since + FOR_SIBLING;
    }
    h2a_lock();
    mark_not_accepting(full && may_grow(&census));
    h2a_unlock();
    return may_grow(&census) && now < census.last_filled + FOR_NEW_CHILD;
}

static apr_status_t
accept_unless_full(void **socket, ap_listen_rec *listener, apr_pool_t *p)
{
    static atomic_long logged;

    if (!full || !steps_back()) {
        return ap_unixd_accept(socket, listener, p);
    }
    if (h2a_log_is_due(&logged)) {
        h2a_log(APLOG_MARK, APLOG_WARNING, 0, NULL, NULL,
                "leaving new clients to other children, as this one's workers are busy: "
                "raise H2MaxWorkers");
    }
    /* The MPM calls again at once while the client waits. */
    apr_sleep(NAP);
    *socket = NULL;
    return APR_EINTR;
}

void
h2a_siblings_set_full_locked(bool is_full)
{
    const process_score *own = ap_get_scoreboard_process(own_slot());
    census_t census;

    if (!own || own->quiescing) {
        return;
    }
    publish(is_full ? apr_time_now() : 0, 0);
    full = is_full;
    census = take_census();
    mark_not_accepting(is_full && may_grow(&census));

    /* The MPM sets these after child_init. With several buckets, no other child sees our queue. */
    for (ap_listen_rec *at = ap_listeners; at && ap_num_listen_buckets <= 1; at = at->next) {
        if (at->accept_func == ap_unixd_accept) {
            at->accept_func = accept_unless_full;
        }
    }
}

static int
count_client(conn_rec *c, void *socket)
{
    const h2a_conn *conn = h2a_conn_get(c);

    if (conn && conn->client) {
        family->accepted++;
    }
    return DECLINED;
}

/* ---- An old child gives way ---- */

void
h2a_siblings_retire(bool for_good)
{
    family->stopping = for_good;
}

/* A parent that runs this is not stopping, so it retired that child for MaxSpareThreads. */
static int
monitor(apr_pool_t *p, server_rec *s)
{
    if (family) {
        family->stopping = false;
    }
    return DECLINED;
}

void
h2a_siblings_linger(void)
{
    h2a_lock();
    publish(0, born_at);
    h2a_unlock();
}

bool
h2a_siblings_any_serving(void)
{
    return take_census().serving > 0;
}

/* The worker MPM needs no vacant slot: it starts a child in that of an old one. */
int
h2a_siblings_rank(void)
{
    const census_t census = take_census();

    return !is_event || family->stopping || census.serving || census.vacant
               ? -1
               : census.older_lingering;
}

void
h2a_siblings_hooks(void)
{
    ap_hook_pre_connection(count_client, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_monitor(monitor, NULL, NULL, APR_HOOK_MIDDLE);
}
