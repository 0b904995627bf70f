/*
 * The threads that run requests, and the order in which connections get them.
 *
 * Most requests never block, and one thread runs a queue of those faster than many would. So only
 * a few workers are kept running. One stops counting as such when it says that it will block, or
 * when its job outlasts a tick, and then the next one starts.
 */
#include "worker/worker.h"

#include <unistd.h>

#include <mpm_common.h>

#define TICK 2
#define DEFAULT_IDLE apr_time_from_sec(10)
/* Enough to keep a log busy. More would only wait for it, ahead of the lines of requests. */
#define WEBSOCKET_THREADS 4
/* A connection whose log lines are this far behind starts no request. */
#define MOST_UNLOGGED 1024

typedef struct worker_t {
    APR_RING_ENTRY(worker_t) link; /* in `idle`, if `resting` */
    bool resting;
    apr_thread_cond_t *called;
    apr_pool_t *pool;
    apr_thread_t *thread;
    uint64_t counted_in; /* the tick in which it counts as running, or 0 */
} worker_t;

static _Thread_local worker_t *self;

/* Constant. */
static apr_threadattr_t *attributes;
static apr_interval_time_t idle_limit;
static int least, most, most_threads, parallel;

/* Under the lock, which all the static functions here need but bury() and work(). */
static struct lane {
    h2a_jobs chores;
    int running, most;
} lanes[H2A_LANES];
static APR_RING_HEAD(shares, h2a_share) turns;
static APR_RING_HEAD(workers, worker_t) idle;
static int threads, busy, running, starting;
static uint64_t tick = 1;
static worker_t *exited; /* joined by the next one to exit */
static apr_thread_cond_t *one_exited;
static bool ending;

/* The last eighth of the pool is kept for connections that run no request yet. */
static bool
is_full(void)
{
    return busy >= most - most / 8;
}

static void
count_busy(int change)
{
    const bool was_full = is_full();

    busy += change;
    if (is_full() != was_full) {
        h2a_siblings_set_full_locked(!was_full);
    }
}

/*
 * A connection may take half of what others have left of three quarters of the pool. The rest is
 * for those that run little or nothing, so a few stalled connections cannot starve the others.
 */
static bool
has_threads(const h2a_share *share)
{
    if (share->running == 0) {
        return busy < most;
    }
    if (share->running < H2A_BASIC_SHARE) {
        return !is_full();
    }
    return share->running < most - most / 4 - busy;
}

static bool
may_start(const h2a_share *share)
{
    return has_threads(share) && share->unlogged < MOST_UNLOGGED &&
           h2a_limits_allow_download(share->downloads);
}

static struct lane *
next_lane(void)
{
    for (struct lane *lane = lanes; lane < lanes + H2A_LANES; lane++) {
        if (h2a_jobs_first(&lane->chores) && lane->running < lane->most) {
            return lane;
        }
    }
    return NULL;
}

static h2a_share *
next_share(void)
{
    /* As on HTTP/1.1, a log that takes no more lines stops requests once it holds all threads. */
    if (h2a_jobs_first(&lanes[H2A_LANE_POOLS].chores)) {
        return NULL;
    }
    for (h2a_share *share = APR_RING_FIRST(&turns);
         busy < most && share != APR_RING_SENTINEL(&turns, h2a_share, turn);
         share = APR_RING_NEXT(share, turn)) {
        if (may_start(share)) {
            return share;
        }
    }
    return NULL;
}

bool
h2a_workers_backlog_locked(void)
{
    return next_lane() || next_share();
}

void
h2a_workers_submit_locked(h2a_share *share, h2a_job *request)
{
    if (!h2a_jobs_first(&share->waiting)) {
        APR_RING_INSERT_TAIL(&turns, share, h2a_share, turn);
    }
    h2a_jobs_append(&share->waiting, request);
}

void
h2a_workers_withdraw_locked(h2a_share *share, h2a_job *request)
{
    h2a_job_remove(request);
    if (!h2a_jobs_first(&share->waiting)) {
        APR_RING_REMOVE(share, turn);
    }
}

void
h2a_workers_chore_locked(h2a_lane lane, h2a_job *chore)
{
    h2a_jobs_append(&lanes[lane].chores, chore);
}

void
h2a_workers_delegate(h2a_lane lane, h2a_job *chore, void (*run)(h2a_job *))
{
    chore->run = run;
    h2a_lock();
    h2a_workers_chore_locked(lane, chore);
    h2a_unlock();
}

static void *APR_THREAD_FUNC work(apr_thread_t *thread, void *data);

static void
spawn(void)
{
    static bool failing;
    apr_pool_t *pool = h2a_pool_create("h2ws_worker");
    worker_t *worker = apr_pcalloc(pool, sizeof(*worker));
    apr_status_t rv;

    worker->pool = pool;
    if ((rv = apr_thread_cond_create(&worker->called, pool)) == APR_SUCCESS) {
        rv = ap_thread_create(&worker->thread, attributes, work, worker, pool);
    }
    if (rv == APR_SUCCESS) {
        threads++;
        starting++;
    } else {
        apr_pool_destroy(pool);
        if (!failing) {
            h2a_log(APLOG_MARK, APLOG_ERR, rv, NULL, NULL,
                    "cannot start worker %d, so requests wait: raise the limit on threads "
                    "(ulimit -u, TasksMax) or lower H2MaxWorkers",
                    threads + 1);
        }
    }
    failing = rv != APR_SUCCESS;
}

/* The latest to rest has the warmest cache, and taking it lets the others expire. */
static bool
call_idle(void)
{
    worker_t *worker = APR_RING_LAST(&idle);

    if (APR_RING_EMPTY(&idle, worker_t, link)) {
        return false;
    }
    APR_RING_REMOVE(worker, link);
    worker->resting = false;
    apr_thread_cond_signal(worker->called);
    starting++;
    return true;
}

static void
start_another(void)
{
    if (running + starting < parallel && h2a_workers_backlog_locked() && !call_idle() &&
        threads < most_threads) {
        spawn();
    }
}

void
h2a_workers_dispatch_locked(uint64_t now)
{
    static atomic_long logged;

    if (now >= tick + TICK) {
        tick = now;
        running = 0;
    }
    start_another();
    if (is_full() && !APR_RING_EMPTY(&turns, h2a_share, turn) && !next_share() &&
        h2a_log_is_due(&logged)) {
        h2a_log(APLOG_MARK, APLOG_WARNING, 0, NULL, NULL,
                "requests wait, as %d of this child's %d workers are busy: raise H2MaxWorkers",
                busy, most);
    }
}

static void
stop_counting(void)
{
    running -= self->counted_in == tick;
    self->counted_in = 0;
}

void
h2a_worker_blocks_locked(void)
{
    stop_counting();
    start_another();
}

bool
h2a_worker_wait_locked(apr_thread_cond_t **slot, apr_interval_time_t timeout)
{
    bool woken;

    h2a_worker_blocks_locked();
    *slot = self->called;
    woken = h2a_wait_locked(self->called, timeout);
    *slot = NULL;
    return woken;
}

void
h2a_worker_bind(conn_rec *c)
{
    c->current_thread = self->thread;
}

static void
run(h2a_job *job)
{
    running++;
    self->counted_in = tick;
    start_another();
    h2a_unlock();
    job->run(job);
    h2a_lock();
    stop_counting();
}

static bool
run_next(void)
{
    struct lane *lane = next_lane();
    h2a_share *share;
    h2a_job *job;

    if (lane) {
        lane->running++;
        run(h2a_jobs_take(&lane->chores));
        lane->running--;
        h2a_nudge_locked();
        return true;
    }
    share = next_share();
    if (!share) {
        return false;
    }
    job = APR_RING_FIRST(&share->waiting);
    APR_RING_REMOVE(share, turn);
    APR_RING_INSERT_TAIL(&turns, share, h2a_share, turn);
    h2a_workers_withdraw_locked(share, job);
    share->running++;
    share->started_at = tick;
    count_busy(1);
    h2a_task_start_locked(job);
    run(job);
    count_busy(-1);
    share->running--;
    h2a_task_done_locked(job);
    return true;
}

/* False when the worker is to exit. */
static bool
rest(void)
{
    h2a_socket_worker_rests();
    APR_RING_INSERT_TAIL(&idle, self, worker_t, link);
    self->resting = true;
    while (self->resting && !ending &&
           (h2a_wait_locked(self->called, idle_limit) || threads <= least)) {
    }
    if (self->resting) {
        APR_RING_REMOVE(self, link);
        return false;
    }
    starting--;
    return true;
}

static void
bury(worker_t *worker)
{
    apr_status_t unused;

    if (worker) {
        apr_thread_join(&unused, worker->thread);
        apr_pool_destroy(worker->pool);
    }
}

static void *APR_THREAD_FUNC
work(apr_thread_t *thread, void *data)
{
    worker_t *previous;

    self = data;
    h2a_lock();
    starting--;
    while ((running < parallel && run_next()) || rest()) {
    }
    previous = exited;
    exited = self;
    threads--;
    apr_thread_cond_signal(one_exited);
    h2a_unlock();
    bury(previous);
    apr_thread_exit(thread, APR_SUCCESS);
    return NULL;
}

apr_status_t
h2a_workers_init(server_rec *s)
{
    apr_pool_t *pool = h2a_pool_create("h2ws_workers");
    apr_status_t rv = apr_threadattr_create(&attributes, pool);
    const int idle_setting = h2a_config(s->lookup_defaults, H2A_WORKER_IDLE);

    least = h2a_config(s->lookup_defaults, H2A_MIN_WORKERS);
    most = h2a_config(s->lookup_defaults, H2A_MAX_WORKERS);
    idle_limit = idle_setting ? apr_time_from_msec(idle_setting) : DEFAULT_IDLE;
    parallel = (int)H2A_MAX(1, sysconf(_SC_NPROCESSORS_ONLN) / 2);
    APR_RING_INIT(&turns, h2a_share, turn);
    APR_RING_INIT(&idle, worker_t, link);
    lanes[H2A_LANE_FILES].most = H2A_MAX(most / 4, H2A_BASIC_SHARE);
    lanes[H2A_LANE_POOLS].most = most;
    lanes[H2A_LANE_WEBSOCKET].most = WEBSOCKET_THREADS;
    most_threads = most;
    for (struct lane *lane = lanes; lane < lanes + H2A_LANES; lane++) {
        h2a_jobs_init(&lane->chores);
        most_threads += lane->most;
    }

    if (rv == APR_SUCCESS && ap_thread_stacksize) {
        rv = apr_threadattr_stacksize_set(attributes, ap_thread_stacksize);
    }
    return rv == APR_SUCCESS ? apr_thread_cond_create(&one_exited, pool) : rv;
}

void
h2a_workers_join(void)
{
    h2a_lock();
    ending = true;
    while (threads) {
        if (!call_idle()) {
            h2a_wait_locked(one_exited, -1);
        }
    }
    h2a_unlock();
    bury(exited);
}
