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

typedef struct {
    h2a_job idle;
    h2a_waiter waiter;
    apr_pool_t *pool;
    apr_thread_t *thread;
    uint64_t counted_in; /* the tick in which it counts as running, or 0 */
} worker_t;

static _Thread_local worker_t *self;

/* Constant. */
static apr_threadattr_t *attributes;
static apr_interval_time_t idle_limit;
static int least, most, most_threads, parallel;

/* Under the lock. */
static struct lane {
    h2a_job chores;
    int running, most;
} lanes[H2A_LANES];
static h2a_job turns, idle;
static int threads, busy, running, starting;
static uint64_t tick = 1;
static worker_t *exited; /* joined by the next one to exit */
static h2a_waiter *joiner;

/* What is left is for one request of each connection. */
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
        h2a_siblings_set_full(!was_full);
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
        if (h2a_ring_first(&lane->chores) && lane->running < lane->most) {
            return lane;
        }
    }
    return NULL;
}

static h2a_share *
next_share(void)
{
    /* As on HTTP/1.1, a log that takes no more lines stops requests once it holds all threads. */
    if (h2a_ring_first(&lanes[H2A_LANE_POOLS].chores)) {
        return NULL;
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a ring has no NULL in it. */
    for (h2a_job *turn = turns.next; busy < most && turn != &turns; turn = turn->next) {
        h2a_share *share = H2A_OWNER(turn, h2a_share, turn);

        if (may_start(share)) {
            return share;
        }
    }
    return NULL;
}

bool
h2a_workers_backlog(void)
{
    return next_lane() || next_share();
}

void
h2a_workers_submit(h2a_share *share, h2a_job *request)
{
    h2a_ring_append(&share->waiting, request);
    h2a_ring_append(&turns, &share->turn);
}

void
h2a_workers_withdraw(h2a_share *share, h2a_job *request)
{
    h2a_ring_remove(request);
    if (!h2a_ring_first(&share->waiting)) {
        h2a_ring_remove(&share->turn);
    }
}

void
h2a_workers_chore(h2a_lane lane, h2a_job *chore)
{
    h2a_ring_append(&lanes[lane].chores, chore);
}

void
h2a_workers_delegate(h2a_lane lane, h2a_job *chore, void (*run)(h2a_job *))
{
    chore->run = run;
    h2a_lock();
    h2a_workers_chore(lane, chore);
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
    sem_init(&worker->waiter.semaphore, 0, 0);
    rv = ap_thread_create(&worker->thread, attributes, work, worker, pool);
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

static void
start_another(void)
{
    if (running + starting >= parallel || !h2a_workers_backlog()) {
        return;
    }
    if (h2a_ring_first(&idle)) {
        /* The latest to rest has the warmest cache, and lets the others expire. */
        worker_t *worker = H2A_OWNER(idle.prev, worker_t, idle);

        h2a_ring_remove(&worker->idle);
        h2a_wake(&worker->waiter);
        starting++;
    } else if (threads < most_threads) {
        spawn();
    }
}

void
h2a_workers_dispatch(uint64_t now)
{
    static atomic_long logged;

    if (now >= tick + TICK) {
        tick = now;
        running = 0;
    }
    start_another();
    if (is_full() && h2a_ring_first(&turns) && !next_share() && h2a_log_is_due(&logged)) {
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
h2a_worker_blocks(void)
{
    stop_counting();
    start_another();
}

bool
h2a_worker_wait(h2a_waiter **slot, apr_interval_time_t timeout)
{
    bool woken;

    h2a_worker_blocks();
    *slot = &self->waiter;
    woken = h2a_wait(&self->waiter, timeout);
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
        job = lane->chores.next;
        h2a_ring_remove(job);
        lane->running++;
        run(job);
        lane->running--;
        h2a_loop_nudge();
        return true;
    }
    share = next_share();
    if (!share) {
        return false;
    }
    job = share->waiting.next;
    h2a_ring_remove(&share->turn);
    h2a_ring_append(&turns, &share->turn);
    h2a_workers_withdraw(share, job);
    share->running++;
    share->started_at = tick;
    count_busy(1);
    h2a_task_start(job);
    run(job);
    count_busy(-1);
    share->running--;
    h2a_task_done(job);
    return true;
}

/* False when the worker is to exit. */
static bool
rest(void)
{
    h2a_socket_worker_rests();
    h2a_ring_append(&idle, &self->idle);
    while (!joiner) {
        if (h2a_wait(&self->waiter, idle_limit) && !self->idle.next) {
            starting--;
            return true;
        }
        if (threads > least) {
            break;
        }
    }
    h2a_ring_remove(&self->idle);
    return false;
}

static void
bury(worker_t *worker)
{
    apr_status_t unused;

    if (worker) {
        apr_thread_join(&unused, worker->thread);
        sem_destroy(&worker->waiter.semaphore);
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
    h2a_wake(joiner);
    h2a_unlock();
    bury(previous);
    apr_thread_exit(thread, APR_SUCCESS);
    return NULL;
}

apr_status_t
h2a_workers_init(server_rec *s)
{
    apr_status_t rv = apr_threadattr_create(&attributes, h2a_pool_create("h2ws_workers"));
    const int idle_setting = h2a_config(s->lookup_defaults, H2A_WORKER_IDLE);

    least = h2a_config(s->lookup_defaults, H2A_MIN_WORKERS);
    most = h2a_config(s->lookup_defaults, H2A_MAX_WORKERS);
    idle_limit = idle_setting ? apr_time_from_msec(idle_setting) : DEFAULT_IDLE;
    parallel = (int)H2A_MAX(1, sysconf(_SC_NPROCESSORS_ONLN) / 2);
    h2a_ring_init(&turns);
    h2a_ring_init(&idle);
    lanes[H2A_LANE_FILES].most = H2A_MAX(most / 4, H2A_BASIC_SHARE);
    lanes[H2A_LANE_POOLS].most = most;
    lanes[H2A_LANE_WEBSOCKET].most = WEBSOCKET_THREADS;
    most_threads = most;
    for (struct lane *lane = lanes; lane < lanes + H2A_LANES; lane++) {
        h2a_ring_init(&lane->chores);
        most_threads += lane->most;
    }

    if (rv == APR_SUCCESS && ap_thread_stacksize) {
        rv = apr_threadattr_stacksize_set(attributes, ap_thread_stacksize);
    }
    return rv;
}

void
h2a_workers_join(void)
{
    static h2a_waiter waiter;

    sem_init(&waiter.semaphore, 0, 0);
    h2a_lock();
    joiner = &waiter;
    for (h2a_job *job = idle.next; job != &idle; job = job->next) {
        h2a_wake(&H2A_OWNER(job, worker_t, idle)->waiter);
    }
    while (threads) {
        h2a_wait(&waiter, -1);
    }
    h2a_unlock();
    bury(exited);
}
