/* The child's one thread for sockets and timers. */
#include "loop/loop.h"

#include <ap_mpm.h>

#define EVENTS_PER_TURN 512
#define RESTART_CHECK apr_time_from_sec(1)

struct h2a_loop_state h2a_loop;

static apr_pollset_t *pollset;
static APR_RING_HEAD(watches, h2a_watch) watches;
static h2a_jobs deferred;
static bool ending;
static _Atomic h2a_phase wanted_phase;

/* A binary heap on `due`, from index 1. APR's skip list shares unlocked state with the MPM's. */
static h2a_watch **timers;
static apr_size_t timer_count, timer_capacity;

void
h2a_loop_defer(h2a_job *job)
{
    h2a_jobs_append(&deferred, job);
}

/* Puts `watch` where it belongs, given a hole at `at`. */
static void
place_timer(h2a_watch *watch, apr_size_t at)
{
    for (;;) {
        apr_size_t other = 2 * at;

        if (other < timer_count && timers[other + 1]->due < timers[other]->due) {
            other++;
        }
        if (at > 1 && timers[at / 2]->due > watch->due) {
            other = at / 2;
        } else if (other > timer_count || timers[other]->due >= watch->due) {
            break;
        }
        timers[at] = timers[other];
        timers[at]->timer = at;
        at = other;
    }
    timers[at] = watch;
    watch->timer = at;
}

static void
remove_timer(h2a_watch *watch)
{
    h2a_watch *last = timers[timer_count--];

    if (last != watch) {
        place_timer(last, watch->timer);
    }
    watch->timer = 0;
}

static void
set_timer(h2a_watch *watch, uint64_t deadline)
{
    /* A deadline that moves away leaves the timer alone: one early call is cheaper. */
    if (deadline == H2WS_NEVER || (watch->timer && watch->due <= deadline)) {
        return;
    }
    if (!watch->timer) {
        watch->timer = ++timer_count;
        if (timer_count >= timer_capacity) {
            timer_capacity = 2 * timer_count;
            timers = ap_realloc(timers, timer_capacity * sizeof(h2a_watch *));
        }
    }
    watch->due = deadline;
    place_timer(watch, watch->timer);
}

apr_status_t
h2a_loop_watch(h2a_watch *watch, apr_int16_t events, uint64_t deadline)
{
    if (!APR_RING_NEXT(watch, all)) {
        APR_RING_INSERT_TAIL(&watches, watch, h2a_watch, all);
    }
    set_timer(watch, deadline);
    if (events == watch->poll.reqevents) {
        return APR_SUCCESS;
    }
    if (watch->poll.reqevents) {
        apr_pollset_remove(pollset, &watch->poll);
    }
    watch->poll.reqevents = events;
    watch->poll.client_data = watch;
    return events ? apr_pollset_add(pollset, &watch->poll) : APR_SUCCESS;
}

void
h2a_loop_forget(h2a_watch *watch)
{
    h2a_loop_watch(watch, 0, H2WS_NEVER);
    if (watch->timer) {
        remove_timer(watch);
    }
    APR_RING_REMOVE(watch, all);
    APR_RING_NEXT(watch, all) = NULL;
    h2a_job_remove(&watch->job);
}

static void
enter_phase(h2a_job *job)
{
    h2a_loop.phase = wanted_phase;
    for (h2a_watch *watch = APR_RING_FIRST(&watches);
         watch != APR_RING_SENTINEL(&watches, h2a_watch, all); watch = APR_RING_NEXT(watch, all)) {
        h2a_loop_defer(&watch->job);
    }
}

void
h2a_loop_enter(h2a_phase phase)
{
    static h2a_job job = {.run = enter_phase};

    h2a_lock();
    if (phase > wanted_phase) {
        wanted_phase = phase;
        h2a_post_locked(&job);
    }
    h2a_unlock();
}

/* -1 if nothing is timed. */
static apr_interval_time_t
time_to_timer(void)
{
    const uint64_t orders = h2a_seat ? h2ws_seat_deadline(h2a_seat) : H2WS_NEVER;
    const uint64_t due = timer_count ? H2A_MIN(timers[1]->due, orders) : orders;

    return due == H2WS_NEVER ? -1 : apr_time_from_msec(due - H2A_MIN(due, h2a_loop.now));
}

/* Ends a turn: starts the workers that it has made work for, and says how long to sleep. */
static apr_interval_time_t
prepare_to_sleep(void)
{
    apr_interval_time_t timeout = time_to_timer();

    h2a_lock();
    h2a_workers_dispatch_locked(h2a_loop.now);
    timeout = h2a_doze_locked(timeout, h2a_loop.now);
    h2a_unlock();
    return timeout;
}

static void
take_turn(apr_interval_time_t timeout)
{
    const apr_pollfd_t *ready;
    apr_int32_t count = 0;
    h2a_job *job;

    apr_pollset_poll(pollset, timeout, &count, &ready);
    h2a_loop.now = h2ws_now();

    /* No job runs before all are queued, since one may free another's watch. */
    for (int i = 0; i < count; i++) {
        h2a_watch *watch = ready[i].client_data;

        watch->readable |= (ready[i].rtnevents & ~APR_POLLOUT) != 0;
        watch->writable |= (ready[i].rtnevents & ~APR_POLLIN) != 0;
        h2a_loop_defer(&watch->job);
    }
    while (timer_count && timers[1]->due <= h2a_loop.now) {
        h2a_loop_defer(&timers[1]->job);
        remove_timer(timers[1]);
    }
    if (h2a_seat) {
        h2ws_seat_expire(h2a_seat);
    }
    h2a_run_posted(h2a_loop.now);
    while ((job = h2a_jobs_take(&deferred))) {
        job->run(job);
    }
}

static void *APR_THREAD_FUNC
run(apr_thread_t *thread, void *unused)
{
    h2a_on_loop = true;
    while (!ending) {
        take_turn(prepare_to_sleep());
    }
    return NULL;
}

/* The signal of a restart ends the wait, unless it comes just before: hence RESTART_CHECK. */
void
h2a_loop_run_here(h2a_job *first, apr_thread_t *thread)
{
    apr_interval_time_t timeout = 0;
    int state;

    h2a_loop.thread = thread;
    h2a_on_loop = true;
    h2a_loop_defer(first);
    do {
        ap_mpm_query(AP_MPMQ_MPM_STATE, &state);
        if (h2a_loop.phase == H2A_RUNNING && (h2a_restarted() || state == AP_MPMQ_STOPPING)) {
            h2a_loop_enter(H2A_DRAINING);
            timeout = 0;
        }
        take_turn(timeout);
        timeout = time_to_timer();
        timeout = timeout < 0 ? RESTART_CHECK : H2A_MIN(timeout, RESTART_CHECK);
    } while (!APR_RING_EMPTY(&watches, h2a_watch, all));
    h2a_on_loop = false;
}

apr_status_t
h2a_loop_init(void)
{
    apr_status_t rv = apr_pollset_create(&pollset, EVENTS_PER_TURN, h2a_pool_create("h2ws_poll"),
                                         APR_POLLSET_NOCOPY | APR_POLLSET_WAKEABLE);

    APR_RING_INIT(&watches, h2a_watch, all);
    h2a_jobs_init(&deferred);
    return rv == APR_SUCCESS ? h2a_lock_init(pollset, h2a_workers_backlog_locked) : rv;
}

apr_status_t
h2a_loop_start(void)
{
    return ap_thread_create(&h2a_loop.thread, NULL, run, NULL, h2a_pool_create("h2ws_loop"));
}

static void
end(h2a_job *job)
{
    ending = true;
}

void
h2a_loop_join(void)
{
    static h2a_job job = {.run = end};
    apr_status_t unused;

    h2a_post(&job);
    apr_thread_join(&unused, h2a_loop.thread);
}
