/* What a worker puts into its task, from its first touch to its last. */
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

void
h2a_task_publish_locked(h2a_task *task)
{
    h2a_chunks_move(&task->shared.output, &task->staged);
    task->shared.ending = task->ending;
    h2a_post_locked(&task->shared.post);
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
    h2a_task_publish_locked(task);
}
