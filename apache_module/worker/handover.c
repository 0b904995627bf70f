/* Where a worker meets the loop in a task, and may have to wait for it. */
#include "worker/worker.h"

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
    h2a_task_publish_locked(task);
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
