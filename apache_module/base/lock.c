/* The one lock between threads, and the jobs that they post to the loop under it. */
#include "base/base.h"

static apr_thread_mutex_t *mutex;
static apr_pollset_t *pollset;
static bool (*workers_have_backlog)(void);

static h2a_jobs posted;
static uint64_t ran_at; /* when the loop last ran any */
/* A napping loop is back within a millisecond, so busy workers need not wake it. */
static enum { AWAKE, NAPPING, ASLEEP } state;

apr_status_t
h2a_lock_init(apr_pollset_t *loops_pollset, bool (*has_backlog)(void))
{
    pollset = loops_pollset;
    workers_have_backlog = has_backlog;
    h2a_jobs_init(&posted);
    return apr_thread_mutex_create(&mutex, APR_THREAD_MUTEX_DEFAULT, h2a_pool_create("h2ws_lock"));
}

void
h2a_lock(void)
{
    apr_thread_mutex_lock(mutex);
}

static bool
loop_needs_waking(void)
{
    if (state == AWAKE || !h2a_jobs_first(&posted) ||
        (state == NAPPING && workers_have_backlog())) {
        return false;
    }
    state = AWAKE;
    return true;
}

void
h2a_unlock(void)
{
    const bool wake = loop_needs_waking();

    apr_thread_mutex_unlock(mutex);
    if (wake) {
        apr_pollset_wakeup(pollset);
    }
}

bool
h2a_wait_locked(apr_thread_cond_t *condition, apr_interval_time_t timeout)
{
    if (loop_needs_waking()) {
        apr_pollset_wakeup(pollset);
    }
    return apr_thread_cond_timedwait(condition, mutex, timeout) == APR_SUCCESS;
}

void
h2a_post_locked(h2a_job *job)
{
    h2a_jobs_append(&posted, job);
}

void
h2a_post(h2a_job *job)
{
    h2a_lock();
    h2a_post_locked(job);
    h2a_unlock();
}

static void
do_nothing(h2a_job *job)
{
}

void
h2a_nudge_locked(void)
{
    static h2a_job job = {.run = do_nothing};

    if (state == ASLEEP && workers_have_backlog()) {
        h2a_post_locked(&job);
    }
}

/*
 * While workers have a backlog, what they post is gathered for up to a millisecond. The loop would
 * else wake for each new request, and make a TLS record and a write of each response.
 */
static bool
is_gathering(uint64_t now)
{
    return now == ran_at && workers_have_backlog();
}

apr_interval_time_t
h2a_doze_locked(apr_interval_time_t timeout, uint64_t now)
{
    if (timeout == 0 || (h2a_jobs_first(&posted) && !is_gathering(now))) {
        return 0;
    }
    state = workers_have_backlog() ? NAPPING : ASLEEP;
    return state == NAPPING ? apr_time_from_msec(1) : timeout;
}

/* Later posts wait a turn, so that sockets get theirs. */
void
h2a_run_posted(uint64_t now)
{
    h2a_job end = {0}, *job;

    h2a_lock();
    state = AWAKE;
    if (!h2a_jobs_first(&posted) || is_gathering(now)) {
        h2a_unlock();
        return;
    }
    ran_at = now;
    h2a_post_locked(&end);
    while ((job = h2a_jobs_take(&posted)) != &end) {
        h2a_unlock();
        job->run(job);
        h2a_lock();
    }
    h2a_unlock();
}
