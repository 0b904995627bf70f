/* The lives of a client and of its tasks, which the last thread to let go of them ends. */
#include "worker/worker.h"

void
h2a_client_init(h2a_client *client, conn_rec *c, int fd)
{
    *client = (h2a_client){.c = c, .server = h2a_conn_get(c)->server, .references = 1};
    client->subject = h2a_remoteip_subject(c, client->server);
    h2a_jobs_init(&client->share.waiting);
    h2a_master_init(&client->master, c, fd);
}

static void
destroy_client(h2a_job *job)
{
    conn_rec *c = H2A_OWNER(job, h2a_client, end)->c;

    h2a_worker_bind(c);
    h2a_detach_destroy(c);
}

void
h2a_client_release(h2a_client *client)
{
    if (--client->references == 0) {
        h2a_workers_delegate(H2A_LANE_POOLS, &client->end, destroy_client);
    }
}

void
h2a_task_release(h2a_task *task)
{
    if (--task->references == 0) {
        h2a_client_release(task->client);
        free(task->shared.input.memory);
        free(task);
    }
}

h2a_subject
h2a_task_subject(const h2a_task *task)
{
    h2a_subject subject;

    if (atomic_load_explicit(&task->has_subject, memory_order_acquire)) {
        return task->subject;
    }
    subject = task->client->subject;
    subject.path = task->head->path.data;
    return subject;
}

static void
destroy_pool(h2a_job *job)
{
    h2a_task *task = H2A_OWNER(job, h2a_task, shared.work);

    h2a_worker_bind(task->c);
    apr_pool_destroy(task->c->pool);
    h2a_lock();
    task->client->share.unlogged--;
    task->client->master.users--;
    h2a_master_reclaim_locked(&task->client->master, false);
    h2a_unlock();
    h2a_task_release(task);
}

void
h2a_task_retire(h2a_task *task, h2a_lane lane)
{
    task->references++;
    task->shared.work.run = destroy_pool;
    h2a_lock();
    task->client->share.unlogged++;
    task->client->master.users++;
    h2a_workers_chore_locked(lane, &task->shared.work);
    h2a_unlock();
}
