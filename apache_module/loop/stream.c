/* The loop's side of the hand-over that worker.h describes. */
#include "loop/loop.h"

#include <unistd.h>

static void
on_post(h2a_job *job)
{
    h2a_stream *stream = H2A_OWNER(job, h2a_stream, task.shared.post);

    h2a_connection_touch(&stream->session->connection);
    h2a_stream_update(stream);
}

void
h2a_stream_open(h2a_session *session, h2ws_stream *handle, const h2ws_head *head)
{
    h2a_stream *stream = ap_malloc(sizeof(*stream));
    h2a_client *client = &session->client;
    const bool has_input = head->has_body || head->websocket;

    *stream = (h2a_stream){
        .task = {.client = client,
                 .head = head,
                 .arrived = apr_time_now(),
                 .id = h2ws_stream_info(handle, H2WS_INFO_ID),
                 .buffer_limit = h2a_config(client->server->lookup_defaults, H2A_STREAM_MEMORY),
                 .references = 1,
                 .shared = {.work.run = h2a_request_run,
                            .post.run = on_post,
                            .input_status = has_input ? APR_EAGAIN : APR_EOF,
                            .trailers = h2ws_stream_trailers(handle),
                            .blocked_on = -1,
                            .notify = -1}},
        .session = session,
        .handle = handle,
        .queued_at = h2a_loop.now,
        .input_over = !has_input,
    };
    client->references++;
    session->queue_due = H2A_MIN(session->queue_due, h2a_loop.now + session->stream_timeout);
    h2ws_stream_set_user(handle, stream);
    h2a_lock();
    h2a_workers_submit_locked(&client->share, &stream->task.shared.work);
    h2a_unlock();
}

void
h2a_stream_log(void *stream, h2ws_log_level level, const char *line)
{
    const h2a_subject subject = h2a_task_subject(&((h2a_stream *)stream)->task);

    h2a_log_about(APLOG_MARK, h2a_log_level(level), 0, &subject, "%s", line);
}

/* True if the worker has anything new. */
static bool
pass_input_locked(h2a_stream *stream)
{
    h2a_buffer *input = &stream->task.shared.input;
    bool news = false;

    if (stream->task.head->mistake || (stream->task.head->websocket && !stream->upgraded)) {
        return false;
    }
    /* Now, since a worker that has a declared length does not read on to the end. */
    stream->task.shared.trailers = h2ws_stream_trailers(stream->handle);
    while (!stream->input_over && input->size < stream->task.buffer_limit) {
        const uint8_t *data;
        ptrdiff_t size = h2ws_stream_peek(stream->handle, &data);

        if (size == H2WS_AGAIN) {
            break;
        }
        news = true;
        if (size < 0) {
            stream->input_over = true;
            stream->task.shared.input_status = size == H2WS_END ? APR_EOF : APR_ECONNABORTED;
        } else {
            size = H2A_MIN(size, 2 * (ptrdiff_t)stream->task.buffer_limit);
            h2a_buffer_append(input, data, size);
            h2ws_stream_consume(stream->handle, size);
        }
    }
    return news;
}

/* Frees the worker from whatever it waits for, or the task from the queue. */
static void
cut_locked(h2a_stream *stream)
{
    stream->task.shared.cut = true;
    if (h2a_job_is_queued(&stream->task.shared.work) && !stream->task.shared.done) {
        h2a_workers_withdraw_locked(&stream->session->client.share, &stream->task.shared.work);
        stream->task.shared.done = true;
    }
    if (stream->task.shared.blocked_on >= 0) {
        shutdown(stream->task.shared.blocked_on, SHUT_RD);
    }
}

static bool
is_cut(const h2a_stream *stream)
{
    const h2ws_cause cause = h2ws_stream_info(stream->handle, H2WS_INFO_CAUSE);

    return stream->overruled || stream->unheard ||
           (cause != H2WS_CAUSE_NONE && cause != H2WS_CAUSE_COMPLETE);
}

/* Trades with the worker, and says whether it is done. */
static bool
exchange(h2a_stream *stream, h2a_chunks *fresh, h2a_ending *ending)
{
    bool news, done, dropped;

    h2a_lock();
    done = stream->task.shared.done;
    news = !(done && stream->task.backend) && pass_input_locked(stream);
    if (!stream->task.shared.cut && is_cut(stream)) {
        cut_locked(stream);
        news = true;
        done = stream->task.shared.done;
    }
    if (news && stream->task.shared.notify >= 0) {
        /* It fails only if the pipe is full of earlier notices. */
        (void)!write(stream->task.shared.notify, "", 1);
    }
    dropped = h2a_loan_is_closed(&stream->session->client.master.loan);
    *ending = stream->task.shared.ending;
    if (!stream->sending.first || ending->known) {
        news |= stream->task.shared.output.weight >= stream->task.buffer_limit;
        h2a_chunks_move(fresh, &stream->task.shared.output);
    }
    if (news && stream->task.shared.waiter) {
        apr_thread_cond_signal(stream->task.shared.waiter);
    }
    h2a_unlock();
    stream->session->any_done |= done;
    if (dropped) {
        h2a_connection_drop(&stream->session->connection);
    }
    return done;
}

/* Has the request logged and destroyed, if it ever ran. */
static void
retire(h2a_stream *stream)
{
    if (stream->retired || !stream->task.c) {
        return;
    }
    if (stream->task.r) {
        h2a_record_stream(stream);
    }
    if (stream->waiting) {
        h2a_limits_uncount(H2A_FOR_RESPONSE);
    }
    stream->retired = true;
    h2a_task_retire(&stream->task, stream->upgraded ? H2A_LANE_WEBSOCKET : H2A_LANE_POOLS);
}

/*
 * A request stays until its client has the response, so that the log says how the stream ended.
 * But its pool may hold any descriptor, so past their share, those that need no file go early.
 */
static void
await_client(h2a_stream *stream)
{
    if (stream->waiting || stream->retired || !stream->answered || stream->task.own_file) {
        return;
    }
    stream->waiting = true;
    if (!h2a_limits_count(H2A_FOR_RESPONSE) && !h2a_response_needs_file(stream)) {
        retire(stream);
    }
}

static void
finish(h2a_stream *stream)
{
    retire(stream);
    h2ws_stream_release(stream->handle);
    h2a_connection_touch(&stream->session->connection);
    h2a_response_drop(stream);
    h2a_lock();
    h2a_job_remove(&stream->task.shared.post);
    h2a_unlock();
    h2a_task_release(&stream->task);
}

static void
on_backend(h2a_job *job)
{
    h2a_stream *stream = H2A_LINK_OWNER(job);

    on_post(&stream->task.shared.post);
}

static void
relay(h2a_stream *stream)
{
    if (h2a_tunnel_run(stream, on_backend)) {
        finish(stream);
    }
}

void
h2a_stream_update(h2a_stream *stream)
{
    h2a_chunks fresh = {0};
    h2a_ending ending;
    bool done;

    if (stream->tunnel) {
        relay(stream);
        return;
    }
    if (h2ws_stream_closed(stream->handle)) {
        h2a_response_drop(stream);
    } else if (stream->task.head->websocket) {
        h2a_response_write(stream);
    }
    done = exchange(stream, &fresh, &ending);
    if (ending.known && ending.timed_out) {
        h2ws_stream_note_timeout(stream->handle);
    }
    h2a_response_offer(stream, &fresh, &ending);
    if (stream->task.head->websocket) {
        h2a_response_write(stream);
    }
    if (done && stream->task.backend && stream->upgraded) {
        relay(stream);
        return;
    }
    if (ending.known && !stream->answered) {
        h2a_response_end(stream, &ending);
    }
    /* If the client is still sending, the stream does not close until it is released. */
    if (done && (h2ws_stream_closed(stream->handle) ||
                 (stream->answered && !stream->sending.first &&
                  !h2ws_stream_info(stream->handle, H2WS_INFO_PEER_ENDED)))) {
        finish(stream);
    } else if (done) {
        await_client(stream);
    }
}

/* A request that only waits for its connection's earlier ones is not late. */
static uint64_t
queue_deadline_locked(const h2a_stream *stream)
{
    const h2a_share *share = &stream->session->client.share;
    const uint64_t since = h2a_limits_allow_download(share->downloads)
                               ? H2A_MAX(stream->queued_at, share->started_at)
                               : h2a_loop.now;

    return since + stream->session->stream_timeout;
}

/* The first of the queue, taken out of it if it is late. */
static h2a_stream *
take_late(h2a_session *session)
{
    h2a_stream *stream = NULL;
    h2a_job *first;

    h2a_lock();
    first = h2a_jobs_first(&session->client.share.waiting);
    session->queue_due =
        first ? queue_deadline_locked(H2A_OWNER(first, h2a_stream, task.shared.work)) : H2WS_NEVER;
    if (first && session->queue_due <= h2a_loop.now) {
        stream = H2A_OWNER(first, h2a_stream, task.shared.work);
        cut_locked(stream);
        h2a_post_locked(&stream->task.shared.post);
    }
    h2a_unlock();
    return stream;
}

void
h2a_streams_expire(h2a_session *session)
{
    int count = 0;

    for (h2a_stream *stream; (stream = take_late(session)); count++) {
        h2a_response_overrule(stream, HTTP_SERVICE_UNAVAILABLE);
    }
    if (count) {
        h2a_log_about(
            APLOG_MARK, APLOG_ERR, 0, &session->client.subject,
            "sent 503 to %d requests that found no worker within %d ms: raise H2MaxWorkers", count,
            session->stream_timeout);
    }
}
