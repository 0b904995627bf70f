/* The loop's side of the hand-over that task.h describes. */
#include "worker/worker.h"

#include <unistd.h>

static void
on_post(h2a_job *job)
{
    h2a_task *task = H2A_OWNER(job, h2a_task, shared.post);

    h2a_session_touch(task->session);
    h2a_task_update(task);
}

void
h2a_task_open(h2a_session *session, h2ws_stream *stream, const h2ws_head *head)
{
    h2a_task *task = ap_malloc(sizeof(*task));

    *task = (h2a_task){
        .session = session,
        .head = head,
        .arrived = apr_time_now(),
        .queued_at = h2a_loop.now,
        .references = 1,
        .id = h2ws_stream_info(stream, H2WS_INFO_ID),
        .buffer_limit = h2a_config(session->server->lookup_defaults, H2A_STREAM_MEMORY),
        .stream = stream,
        .input_over = !head->has_body && !head->websocket,
        .shared = {.work.run = h2a_request_run,
                   .post.run = on_post,
                   .trailers = h2ws_stream_trailers(stream),
                   .blocked_on = -1,
                   .notify = -1},
    };
    task->shared.input_status = task->input_over ? APR_EOF : APR_EAGAIN;
    session->references++;
    session->queue_due = H2A_MIN(session->queue_due, task->queued_at + session->stream_timeout);
    h2ws_stream_set_user(stream, task);
    h2a_lock();
    h2a_workers_submit(&session->share, &task->shared.work);
    h2a_unlock();
}

/* With the lock. True if the worker has anything new. */
static bool
pass_input(h2a_task *task)
{
    h2a_buffer *input = &task->shared.input;
    bool news = false;

    if (task->head->websocket && !task->upgraded) {
        return false;
    }
    /* Now, since a worker that has a declared length does not read on to the end. */
    task->shared.trailers = h2ws_stream_trailers(task->stream);
    while (!task->input_over && input->size < task->buffer_limit) {
        const uint8_t *data;
        ptrdiff_t size = h2ws_stream_peek(task->stream, &data);

        if (size == H2WS_AGAIN) {
            break;
        }
        news = true;
        if (size < 0) {
            task->input_over = true;
            task->shared.input_status = size == H2WS_END ? APR_EOF : APR_ECONNABORTED;
        } else {
            size = H2A_MIN(size, 2 * (ptrdiff_t)task->buffer_limit);
            h2a_buffer_append(input, data, size);
            h2ws_stream_consume(task->stream, size);
        }
    }
    return news;
}

/* With the lock: frees the worker from whatever it waits for, or the task from the queue. */
static void
cut(h2a_task *task)
{
    task->shared.cut = true;
    if (task->shared.work.next && !task->shared.done) {
        h2a_workers_withdraw(&task->session->share, &task->shared.work);
        task->shared.done = true;
    }
    if (task->shared.blocked_on >= 0) {
        shutdown(task->shared.blocked_on, SHUT_RD);
    }
}

static bool
is_cut(const h2a_task *task)
{
    const h2ws_cause cause = h2ws_stream_info(task->stream, H2WS_INFO_CAUSE);

    return task->overruled || task->unheard ||
           (cause != H2WS_CAUSE_NONE && cause != H2WS_CAUSE_COMPLETE);
}

/* Trades with the worker, and says whether it is done. */
static bool
exchange(h2a_task *task, h2a_chunks *fresh, h2a_ending *ending)
{
    bool news, done, dropped;

    h2a_lock();
    done = task->shared.done;
    news = !(done && task->backend) && pass_input(task);
    if (!task->shared.cut && is_cut(task)) {
        cut(task);
        news = true;
        done = task->shared.done;
    }
    if (news && task->shared.notify >= 0) {
        /* It fails only if the pipe is full of earlier notices. */
        (void)!write(task->shared.notify, "", 1);
    }
    dropped = h2a_loan_is_closed(&task->session->master.loan);
    *ending = task->shared.ending;
    if (!task->sending.first || ending->known) {
        news |= task->shared.output.weight >= task->buffer_limit;
        h2a_chunks_move(fresh, &task->shared.output);
    }
    if (news) {
        h2a_wake(task->shared.waiter);
    }
    h2a_unlock();
    task->session->any_done |= done;
    if (dropped) {
        h2a_session_drop(task->session);
    }
    return done;
}

static void
release(h2a_task *task)
{
    if (--task->references == 0) {
        h2a_session_release(task->session);
        free(task->shared.input.memory);
        free(task);
    }
}

/* On a worker, since logging and the cleanups of other modules may block. */
static void
destroy_pool(h2a_job *job)
{
    h2a_task *task = H2A_OWNER(job, h2a_task, shared.work);

    h2a_worker_bind(task->c);
    apr_pool_destroy(task->c->pool);
    h2a_lock();
    task->session->share.unlogged--;
    task->session->master.users--;
    h2a_master_reclaim(&task->session->master);
    h2a_unlock();
    release(task);
}

/* Has the request logged and destroyed, if it ever ran. */
static void
retire(h2a_task *task)
{
    if (task->retired || !task->c) {
        return;
    }
    if (task->r) {
        h2a_variables_record(task);
    }
    if (task->waiting) {
        h2a_limits_uncount(H2A_FOR_RESPONSE);
    }
    task->retired = true;
    task->references++;
    task->shared.work.run = destroy_pool;
    h2a_lock();
    task->session->share.unlogged++;
    task->session->master.users++;
    h2a_workers_chore(task->upgraded ? H2A_LANE_WEBSOCKET : H2A_LANE_POOLS, &task->shared.work);
    h2a_unlock();
}

/*
 * A request stays until its client has the response, so that the log says how the stream ended.
 * But its pool may hold any descriptor, so past their share, those that need no file go early.
 */
static void
await_client(h2a_task *task)
{
    if (task->waiting || task->retired || !task->answered || task->own_file) {
        return;
    }
    task->waiting = true;
    if (!h2a_limits_count(H2A_FOR_RESPONSE) && !h2a_chunks_have_file(&task->sending)) {
        retire(task);
    }
}

void
h2a_task_update(h2a_task *task)
{
    h2a_chunks fresh = {0};
    h2a_ending ending;
    bool done;

    if (task->relaying) {
        h2a_tunnel_relay(task);
        return;
    }
    if (h2ws_stream_closed(task->stream)) {
        h2a_chunks_drop(&task->sending);
    } else if (task->head->websocket) {
        h2a_response_write(task);
    }
    done = exchange(task, &fresh, &ending);
    if (ending.known && ending.timed_out) {
        h2ws_stream_note_timeout(task->stream);
    }
    h2a_response_offer(task, &fresh, &ending);
    if (task->head->websocket) {
        h2a_response_write(task);
    }
    if (done && task->backend && task->upgraded) {
        h2a_tunnel_relay(task);
        return;
    }
    if (ending.known && !task->answered) {
        h2a_response_end(task, &ending);
    }
    /* A stream whose request has ended closes with its response; any other, when released. */
    if (done && (h2ws_stream_closed(task->stream) ||
                 (task->answered && !task->sending.first && !task->input_over))) {
        h2a_task_finish(task);
    } else if (done) {
        await_client(task);
    }
}

void
h2a_task_finish(h2a_task *task)
{
    retire(task);
    h2ws_stream_release(task->stream);
    h2a_session_touch(task->session);
    h2a_chunks_drop(&task->sending);
    h2a_lock();
    h2a_ring_remove(&task->shared.post);
    h2a_unlock();
    release(task);
}

/* A request that only waits for its connection's earlier ones is not late. With the lock. */
static uint64_t
queue_deadline(const h2a_task *task)
{
    const h2a_share *share = &task->session->share;
    const uint64_t since = h2a_limits_allow_download(share->downloads)
                               ? H2A_MAX(task->queued_at, share->started_at)
                               : h2a_loop.now;

    return since + task->session->stream_timeout;
}

/* The first of the queue, taken out of it if it is late. */
static h2a_task *
take_late(h2a_session *session)
{
    h2a_task *task = NULL;
    h2a_job *first;

    h2a_lock();
    first = h2a_ring_first(&session->share.waiting);
    session->queue_due =
        first ? queue_deadline(H2A_OWNER(first, h2a_task, shared.work)) : H2WS_NEVER;
    if (first && session->queue_due <= h2a_loop.now) {
        task = H2A_OWNER(first, h2a_task, shared.work);
        cut(task);
        h2a_loop_post(&task->shared.post);
    }
    h2a_unlock();
    return task;
}

void
h2a_task_expire_queue(h2a_session *session)
{
    int count = 0;

    for (h2a_task *task; (task = take_late(session)); count++) {
        h2a_response_overrule(task, HTTP_SERVICE_UNAVAILABLE);
    }
    if (count) {
        h2a_log(APLOG_MARK, APLOG_ERR, 0, session->c, session->server,
                "sent 503 to %d requests that found no worker within %d ms: raise H2MaxWorkers",
                count, session->stream_timeout);
    }
}
