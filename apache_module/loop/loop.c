/* The child's one thread for sockets and timers, and the lock by which others reach it. */
#include "base/base.h"

#include <errno.h>
#include <time.h>

#define EVENTS_PER_TURN 512

struct h2a_loop_state h2a_loop;

static apr_pollset_t *pollset;
static h2a_job links, deferred;
static bool ending;
static _Thread_local bool is_loop;

/* A binary heap on `due`, from index 1. */
static h2a_link **timers;
static apr_size_t timer_count, timer_capacity;

static struct {
    apr_thread_mutex_t *mutex;
    h2a_job posted;
    h2a_waiter *waiters;
    /* A napping loop is back within a millisecond, so busy workers need not wake it. */
    enum { AWAKE, NAPPING, ASLEEP } state;
    h2a_phase phase;
} shared;

void
h2a_lock(void)
{
    apr_thread_mutex_lock(shared.mutex);
}

void
h2a_unlock(void)
{
    h2a_waiter *waiter = shared.waiters;
    bool wake_loop = shared.state != AWAKE && h2a_ring_first(&shared.posted) &&
                     (shared.state == ASLEEP || !h2a_workers_backlog());

    shared.waiters = NULL;
    if (wake_loop) {
        shared.state = AWAKE;
    }
    apr_thread_mutex_unlock(shared.mutex);

    while (waiter) {
        h2a_waiter *next = waiter->next;

        sem_post(&waiter->semaphore);
        waiter = next;
    }
    if (wake_loop) {
        apr_pollset_wakeup(pollset);
    }
}

void
h2a_wake(h2a_waiter *waiter)
{
    if (waiter && !waiter->woken) {
        waiter->woken = true;
        waiter->next = shared.waiters;
        shared.waiters = waiter;
    }
}

static bool
take(sem_t *semaphore, apr_interval_time_t timeout)
{
    const apr_time_t end = timeout < 0 ? 0 : apr_time_now() + timeout;
    const struct timespec until = {apr_time_sec(end), apr_time_usec(end) * 1000};
    int result;

    do {
        result = timeout < 0 ? sem_wait(semaphore) : sem_timedwait(semaphore, &until);
    } while (result != 0 && errno == EINTR);
    return result == 0;
}

bool
h2a_wait(h2a_waiter *waiter, apr_interval_time_t timeout)
{
    bool taken;

    waiter->woken = false;
    h2a_unlock();
    taken = take(&waiter->semaphore, timeout);
    h2a_lock();
    if (!taken && waiter->woken) {
        /* Its waker has released the lock, and is about to post. */
        taken = take(&waiter->semaphore, -1);
    }
    return taken;
}

void
h2a_loop_post(h2a_job *job)
{
    h2a_ring_append(&shared.posted, job);
}

static void
do_nothing(h2a_job *job)
{
}

void
h2a_loop_nudge(void)
{
    static h2a_job job = {.run = do_nothing};

    if (shared.state == ASLEEP && h2a_workers_backlog()) {
        h2a_loop_post(&job);
    }
}

void
h2a_loop_defer(h2a_job *job)
{
    h2a_ring_append(&deferred, job);
}

/* Puts `link` where it belongs, given a hole at `at`. */
static void
place_timer(h2a_link *link, apr_size_t at)
{
    for (;;) {
        apr_size_t other = 2 * at;

        if (other < timer_count && timers[other + 1]->due < timers[other]->due) {
            other++;
        }
        if (at > 1 && timers[at / 2]->due > link->due) {
            other = at / 2;
        } else if (other > timer_count || timers[other]->due >= link->due) {
            break;
        }
        timers[at] = timers[other];
        timers[at]->timer = at;
        at = other;
    }
    timers[at] = link;
    link->timer = at;
}

static void
remove_timer(h2a_link *link)
{
    h2a_link *last = timers[timer_count--];

    if (last != link) {
        place_timer(last, link->timer);
    }
    link->timer = 0;
}

void
h2a_loop_watch(h2a_link *link, apr_int16_t events, uint64_t deadline)
{
    h2a_ring_append(&links, &link->member);

    if (events != link->poll.reqevents) {
        if (link->poll.reqevents) {
            apr_pollset_remove(pollset, &link->poll);
        }
        link->poll.reqevents = events;
        if (events && apr_pollset_add(pollset, &link->poll) != APR_SUCCESS) {
            h2a_log(APLOG_MARK, APLOG_ERR, errno, link->c, NULL, "cannot poll a socket");
            link->ended = link->broken = true;
            h2a_loop_defer(&link->job);
        }
    }

    /* A deadline that moves away leaves the timer alone: one early call is cheaper. */
    if (deadline == H2WS_NEVER || (link->timer && link->due <= deadline)) {
        return;
    }
    if (!link->timer) {
        link->timer = ++timer_count;
        if (timer_count >= timer_capacity) {
            timer_capacity = 2 * timer_count;
            timers = ap_realloc(timers, timer_capacity * sizeof(h2a_link *));
        }
    }
    link->due = deadline;
    place_timer(link, link->timer);
}

void
h2a_loop_forget(h2a_link *link)
{
    h2a_loop_watch(link, 0, H2WS_NEVER);
    if (link->timer) {
        remove_timer(link);
    }
    h2a_ring_remove(&link->member);
    h2a_ring_remove(&link->job);
}

static void
enter_phase(h2a_job *job)
{
    h2a_lock();
    h2a_loop.phase = shared.phase;
    h2a_unlock();
    for (h2a_job *member = links.next; member != &links; member = member->next) {
        h2a_loop_defer(&H2A_OWNER(member, h2a_link, member)->job);
    }
}

void
h2a_loop_enter(h2a_phase phase)
{
    static h2a_job job = {.run = enter_phase};

    h2a_lock();
    if (phase > shared.phase) {
        shared.phase = phase;
        h2a_loop_post(&job);
    }
    h2a_unlock();
}

static void
read_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    h2a_loop.now = (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Ends a turn: starts the workers that it has made work for, and says how long to sleep. */
static apr_interval_time_t
prepare_to_sleep(void)
{
    apr_interval_time_t timeout = -1;

    if (timer_count) {
        timeout = apr_time_from_msec(timers[1]->due - H2A_MIN(timers[1]->due, h2a_loop.now));
    }
    h2a_lock();
    h2a_workers_dispatch(h2a_loop.now);
    if (h2a_ring_first(&shared.posted) || timeout == 0) {
        timeout = 0;
    } else if (h2a_workers_backlog()) {
        shared.state = NAPPING;
        timeout = apr_time_from_msec(1);
    } else {
        shared.state = ASLEEP;
    }
    h2a_unlock();
    return timeout;
}

/* Runs what was posted up to now. Later posts wait a turn, so that sockets get theirs. */
static void
run_posted(void)
{
    h2a_job end = {0};

    h2a_lock();
    shared.state = AWAKE;
    h2a_ring_append(&shared.posted, &end);
    while (shared.posted.next != &end) {
        h2a_job *job = shared.posted.next;

        h2a_ring_remove(job);
        h2a_unlock();
        job->run(job);
        h2a_lock();
    }
    h2a_ring_remove(&end);
    h2a_unlock();
}

static void *APR_THREAD_FUNC
run(apr_thread_t *thread, void *unused)
{
    is_loop = true;
    while (!ending) {
        const apr_pollfd_t *ready;
        apr_int32_t count = 0;
        h2a_job *job;

        apr_pollset_poll(pollset, prepare_to_sleep(), &count, &ready);
        read_clock();

        /* No job runs before all are queued, since one may free another's link. */
        for (int i = 0; i < count; i++) {
            h2a_link *link = ready[i].client_data;

            link->readable |= (ready[i].rtnevents & ~APR_POLLOUT) != 0;
            link->writable |= (ready[i].rtnevents & ~APR_POLLIN) != 0;
            h2a_loop_defer(&link->job);
        }
        while (timer_count && timers[1]->due <= h2a_loop.now) {
            h2a_loop_defer(&timers[1]->job);
            remove_timer(timers[1]);
        }
        run_posted();
        while ((job = h2a_ring_first(&deferred))) {
            h2a_ring_remove(job);
            job->run(job);
        }
    }
    return NULL;
}

bool
h2a_loop_is_this_thread(void)
{
    return is_loop;
}

apr_status_t
h2a_loop_start(void)
{
    apr_pool_t *pool = h2a_pool_create("h2ws_loop");
    apr_status_t rv;

    h2a_ring_init(&links);
    h2a_ring_init(&deferred);
    h2a_ring_init(&shared.posted);
    rv = apr_thread_mutex_create(&shared.mutex, APR_THREAD_MUTEX_DEFAULT, pool);
    if (rv == APR_SUCCESS) {
        rv = apr_pollset_create(&pollset, EVENTS_PER_TURN, pool,
                                APR_POLLSET_NOCOPY | APR_POLLSET_WAKEABLE);
    }
    return rv == APR_SUCCESS ? ap_thread_create(&h2a_loop.thread, NULL, run, NULL, pool) : rv;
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

    h2a_lock();
    h2a_loop_post(&job);
    h2a_unlock();
    apr_thread_join(&unused, h2a_loop.thread);
}
