/* The worker's side of the hand-over that worker.h describes. */
#include "worker/worker.h"

/* A descriptor weighs as much as this memory, which bounds the files that one response holds. */
#define FILE_WEIGHT 2048

void
h2a_chunks_move(h2a_chunks *to, h2a_chunks *from)
{
    if (from->first) {
        *(to->first ? &to->last->next : &to->first) = from->first;
        to->last = from->last;
        to->weight += from->weight;
        *from = (h2a_chunks){0};
    }
}

h2a_chunk *
h2a_task_stage(h2a_task *task, apr_size_t size)
{
    h2a_chunk *chunk = ap_malloc(sizeof(*chunk) + size);

    *chunk = (h2a_chunk){.fd = -1, .size = (apr_off_t)size};
    h2a_chunks_move(&task->staged, &(h2a_chunks){chunk, chunk, sizeof(*chunk) + size});
    return chunk;
}

bool
h2a_task_stage_file(h2a_task *task, int fd, apr_off_t offset, apr_off_t size)
{
    h2a_share *share = &task->client->share;

    /* A request starts only with room for one file, but a response of many ranges needs more. */
    if ((task->has_sent_file && !h2a_limits_allow_download(share->downloads)) ||
        (fd = h2a_limits_duplicate(H2A_FOR_FILE, fd)) < 0) {
        return false;
    }
    *h2a_task_stage(task, 0) = (h2a_chunk){.fd = fd, .offset = offset, .size = size};
    task->staged.weight += FILE_WEIGHT - sizeof(h2a_chunk);
    task->has_sent_file = true;
    share->downloads++;
    return true;
}

void
h2a_task_fail(h2a_task *task, h2ws_error error)
{
    if (!task->ending.known) {
        task->ending.known = true;
        task->ending.error = error;
    }
}

static void
publish_locked(h2a_task *task)
{
    h2a_chunks_move(&task->shared.output, &task->staged);
    task->shared.ending = task->ending;
    h2a_post_locked(&task->shared.post);
}

static apr_status_t
unlock_and_check(h2a_task *task, apr_status_t rv)
{
    if (task->shared.cut) {
        task->c->aborted = 1;
        rv = APR_ECONNABORTED;
    }
    h2a_unlock();
    return rv;
}

/* No timeout: the engine and the link have theirs, and cut the stream. */
apr_status_t
h2a_task_send(h2a_task *task)
{
    h2a_lock();
    while (!task->shared.cut && !task->ending.known &&
           task->shared.output.weight >= task->buffer_limit) {
        h2a_worker_wait_locked(&task->shared.waiter, -1);
    }
    publish_locked(task);
    return unlock_and_check(task, APR_SUCCESS);
}

apr_status_t
h2a_task_receive(h2a_task *task, apr_interval_time_t timeout, h2a_buffer *bytes)
{
    const apr_time_t end = apr_time_now() + timeout;
    apr_status_t rv = APR_SUCCESS;

    h2a_lock();
    while (!task->shared.input.size && !task->shared.cut &&
           task->shared.input_status == APR_EAGAIN && timeout != 0 && rv == APR_SUCCESS) {
        if (!h2a_worker_wait_locked(&task->shared.waiter,
                                    timeout < 0 ? -1 : H2A_MAX(0, end - apr_time_now()))) {
            rv = APR_TIMEUP;
        }
    }
    *bytes = task->shared.input;
    task->shared.input = (h2a_buffer){0};
    if (bytes->size >= task->buffer_limit) {
        h2a_post_locked(&task->shared.post);
    }
    if (bytes->size) {
        h2a_unlock();
        return APR_SUCCESS;
    }
    if (task->notified && task->shared.input_status == APR_EAGAIN) {
        char signals[256];
        apr_size_t size = sizeof(signals);

        apr_file_read(task->notified, signals, &size);
    }
    return unlock_and_check(task, rv == APR_SUCCESS ? task->shared.input_status : rv);
}

apr_status_t
h2a_task_block_on(h2a_task *task, int fd)
{
    h2a_lock();
    task->shared.blocked_on = task->shared.cut ? -1 : fd;
    return unlock_and_check(task, APR_SUCCESS);
}

const h2ws_head *
h2a_task_trailers(h2a_task *task)
{
    const h2ws_head *trailers;

    h2a_lock();
    trailers = task->shared.trailers;
    h2a_unlock();
    return trailers;
}

void
h2a_task_start_locked(h2a_job *work)
{
    h2a_master_loan *master = &H2A_OWNER(work, h2a_task, shared.work)->client->master;

    master->users++;
    h2a_master_lend_locked(master);
}

void
h2a_task_done_locked(h2a_job *work)
{
    h2a_task *task = H2A_OWNER(work, h2a_task, shared.work);

    task->client->master.users--;
    task->shared.notify = -1;
    task->shared.done = true;
    publish_locked(task);
}
