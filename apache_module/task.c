/* Both sides of the hand-over that task.h describes. */
#include "task.h"

#include <errno.h>
#include <unistd.h>

/* A descriptor weighs as much as this memory, which bounds the files that one response holds. */
#define FILE_WEIGHT 2048

static void
move_chunks(h2a_chunks *to, h2a_chunks *from)
{
    if (from->first) {
        *(to->first ? &to->last->next : &to->first) = from->first;
        to->last = from->last;
        to->weight += from->weight;
        *from = (h2a_chunks){0};
    }
}

static void
drop_first(h2a_chunks *chunks)
{
    h2a_chunk *chunk = chunks->first;

    chunks->first = chunk->next;
    if (chunk->fd >= 0) {
        h2a_limits_return_file(chunk->fd);
    }
    free(chunk);
}

static void
drop_all(h2a_chunks *chunks)
{
    while (chunks->first) {
        drop_first(chunks);
    }
}

static void
advance(h2a_chunks *chunks, apr_off_t size)
{
    chunks->first->offset += size;
    chunks->first->size -= size;
    if (chunks->first->size == 0) {
        drop_first(chunks);
    }
}

/* ---- The worker's side ---- */

h2a_chunk *
h2a_task_stage(h2a_task *task, apr_size_t size, int fd)
{
    h2a_chunk *chunk = ap_malloc(sizeof(*chunk) + size);
    h2a_chunks one = {chunk, chunk, fd < 0 ? sizeof(*chunk) + size : FILE_WEIGHT};

    *chunk = (h2a_chunk){.fd = fd, .size = (apr_off_t)size};
    move_chunks(&task->staged, &one);
    return chunk;
}

static void
publish(h2a_task *task)
{
    move_chunks(&task->shared.output, &task->staged);
    task->shared.ending = task->ending;
    h2a_loop_post(&task->shared.post);
}

/* Releases the lock. */
static apr_status_t
unless_cut(h2a_task *task, apr_status_t rv)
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
        h2a_worker_wait(&task->shared.waiter, -1);
    }
    publish(task);
    return unless_cut(task, APR_SUCCESS);
}

apr_status_t
h2a_task_receive(h2a_task *task, apr_interval_time_t timeout, h2a_buffer *bytes)
{
    const apr_time_t end = apr_time_now() + timeout;
    apr_status_t rv = APR_SUCCESS;

    h2a_lock();
    while (!task->shared.input.size && !task->shared.cut &&
           task->shared.input_status == APR_EAGAIN && timeout != 0 && rv == APR_SUCCESS) {
        if (!h2a_worker_wait(&task->shared.waiter,
                             timeout < 0 ? -1 : H2A_MAX(0, end - apr_time_now()))) {
            rv = APR_TIMEUP;
        }
    }
    *bytes = task->shared.input;
    task->shared.input = (h2a_buffer){0};
    if (bytes->size >= task->buffer_limit) {
        h2a_loop_post(&task->shared.post);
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
    return unless_cut(task, rv == APR_SUCCESS ? task->shared.input_status : rv);
}

apr_status_t
h2a_task_block_on(h2a_task *task, int fd)
{
    h2a_lock();
    task->shared.blocked_on = task->shared.cut ? -1 : fd;
    return unless_cut(task, APR_SUCCESS);
}

void
h2a_task_done(h2a_job *work)
{
    h2a_task *task = H2A_OWNER(work, h2a_task, shared.work);

    task->shared.done = true;
    publish(task);
}

/* ---- The loop's side ---- */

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
        .id = h2ws_stream_info(stream, H2WS_INFO_ID),
        .buffer_limit = h2a_config(session->server->lookup_defaults, H2A_STREAM_MEMORY),
        .stream = stream,
        .input_over = !head->has_body && !head->websocket,
        .shared = {.work.run = h2a_request_run,
                   .post.run = on_post,
                   .blocked_on = -1,
                   .notify = -1},
    };
    task->shared.input_status = task->input_over ? APR_EOF : APR_EAGAIN;
    session->references++;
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
            task->shared.trailers = h2ws_stream_trailers(task->stream);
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
    if (task->shared.work.next) {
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

    return task->overruled || (cause != H2WS_CAUSE_NONE && cause != H2WS_CAUSE_COMPLETE);
}

static bool
accepts_trailers(const h2ws_head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        if (strcmp(head->fields[i].name.data, "te") == 0) {
            return true;
        }
    }
    return false;
}

static void
respond(h2a_task *task, const h2a_head *head, const h2a_ending *ending)
{
    h2ws_stream *stream = task->stream;
    const bool trailers = ending->known || accepts_trailers(task->head);
    int result;

    h2ws_stream_set(stream, H2WS_OPT_SEND_TIMEOUT, head->timeout);
    if (head->status == HTTP_SWITCHING_PROTOCOLS) {
        h2ws_stream_set(stream, H2WS_OPT_PING, head->ping);
        h2ws_stream_set(stream, H2WS_OPT_DRAIN, head->drain);
        h2ws_stream_set(stream, H2WS_OPT_MAX_MESSAGE, head->max_message);
    }
    result = h2ws_stream_respond(stream, head->status, (h2ws_field *)head->fields->elts,
                                 head->fields->nelts, trailers ? 0 : H2WS_NO_TRAILERS);
    if (result == H2WS_BAD_UPGRADE) {
        task->overruled = HTTP_BAD_GATEWAY;
        task->answered = true;
        ap_log_cserror(APLOG_MARK, APLOG_ERR, 0, task->session->c, task->session->server,
                       "sent 502 to the WebSocket request for %s, which was answered with %d%s",
                       task->head->path.data, head->status,
                       head->status == HTTP_SWITCHING_PROTOCOLS
                           ? " and a wrong Sec-WebSocket-Accept"
                           : ": does its ProxyPass line lack upgrade=websocket?");
    } else if (result == H2WS_INVALID) {
        task->overruled = HTTP_INTERNAL_SERVER_ERROR;
        task->answered = true;
        h2ws_stream_respond(stream, task->overruled, NULL, 0, H2WS_NO_BODY);
        ap_log_cserror(APLOG_MARK, APLOG_ERR, 0, task->session->c, task->session->server,
                       "sent 500 for %s: status %d cannot end a request", task->head->path.data,
                       head->status);
    } else if (result == H2WS_OK && head->status == HTTP_SWITCHING_PROTOCOLS) {
        task->upgraded = true;
        h2a_lock();
        h2a_loop_post(&task->shared.post); /* for any input that came early */
        h2a_unlock();
    }
}

/* Tells the engine of new chunks. Their bytes stay in `sending` until it frames them. */
static void
offer(h2a_task *task, h2a_chunks *fresh, const h2a_ending *ending)
{
    while (fresh->first) {
        h2a_chunk *chunk = fresh->first;
        h2a_chunks one = {chunk, chunk, 0};

        fresh->first = chunk->next;
        chunk->next = NULL;
        if (chunk->head && !task->answered) {
            respond(task, chunk->head, ending);
        } else if (!task->answered && (task->head->websocket ||
                                       h2ws_stream_offer(task->stream, chunk->size) == H2WS_OK)) {
            move_chunks(&task->sending, &one);
        }
        drop_all(&one);
    }
}

/* The answer to a WebSocket request cannot be offered, and has no file chunks. */
static void
write_chunks(h2a_task *task)
{
    while (task->sending.first) {
        const h2a_chunk *chunk = task->sending.first;
        ptrdiff_t size = h2ws_stream_write(task->stream, chunk->data + chunk->offset, chunk->size);

        if (size == H2WS_AGAIN || size == 0) {
            return;
        }
        advance(&task->sending, size < 0 ? chunk->size : size);
    }
}

static void
end_response(h2a_task *task, const h2a_ending *ending)
{
    const apr_array_header_t *trailers = ending->trailers;

    if (task->sending.first && (ending->error || task->head->websocket)) {
        return;
    }
    task->answered = true;
    /* As mod_http2 does. The engine refuses this once a response has begun. */
    if (ending->error == H2WS_INTERNAL_ERROR &&
        h2ws_stream_respond(task->stream, HTTP_INTERNAL_SERVER_ERROR, NULL, 0, H2WS_NO_BODY) ==
            H2WS_OK) {
        return;
    }
    if (ending->error) {
        h2ws_stream_reset(task->stream, ending->error);
    } else {
        h2ws_stream_end(task->stream, trailers ? (h2ws_field *)trailers->elts : NULL,
                        trailers ? trailers->nelts : 0);
    }
}

/* Trades with the worker, and says whether it is done. */
static bool
exchange(h2a_task *task, h2a_chunks *fresh, h2a_ending *ending)
{
    bool news, done;

    h2a_lock();
    done = task->shared.done;
    news = !(done && task->backend) && pass_input(task);
    if (!task->shared.cut && is_cut(task)) {
        cut(task);
        news = true;
        done = task->shared.done;
    }
    if (news && task->shared.notify >= 0 && write(task->shared.notify, "", 1) < 0) {
        ap_log_cerror(APLOG_MARK, APLOG_TRACE1, errno, task->session->c, "notifying a worker");
    }
    *ending = task->shared.ending;
    if (!task->sending.first || ending->known) {
        news |= task->shared.output.weight >= task->buffer_limit;
        move_chunks(fresh, &task->shared.output);
    }
    if (news) {
        h2a_wake(task->shared.waiter);
    }
    h2a_unlock();
    return done;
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
        drop_all(&task->sending);
    } else if (task->head->websocket) {
        write_chunks(task);
    }
    done = exchange(task, &fresh, &ending);
    offer(task, &fresh, &ending);
    if (task->head->websocket) {
        write_chunks(task);
    }
    if (done && task->backend && task->upgraded) {
        h2a_tunnel_relay(task);
        return;
    }
    if (ending.known && !task->answered) {
        end_response(task, &ending);
    }
    /* A stream whose request has ended closes with its response; any other, when released. */
    if (done && (h2ws_stream_closed(task->stream) ||
                 (task->answered && !task->sending.first && !task->input_over))) {
        h2a_task_finish(task);
    }
}

apr_size_t
h2a_task_fill(h2a_task *task, uint8_t *data, apr_size_t size)
{
    apr_size_t filled = 0;

    while (filled < size) {
        const h2a_chunk *chunk = task->sending.first;
        ssize_t part = (ssize_t)H2A_MIN(chunk->size, (apr_off_t)(size - filled));

        if (chunk->fd < 0) {
            memcpy(data + filled, chunk->data + chunk->offset, part);
        } else if ((part = pread(chunk->fd, data + filled, part, chunk->offset)) <= 0) {
            if (filled == 0) {
                ap_log_cerror(APLOG_MARK, APLOG_ERR, part < 0 ? errno : APR_EOF, task->session->c,
                              "cannot read the file for %s", task->head->path.data);
            }
            break;
        }
        advance(&task->sending, part);
        filled += part;
    }
    return filled;
}

/* On a worker, since logging and the cleanups of other modules may block. */
static void
destroy(h2a_job *job)
{
    h2a_task *task = H2A_OWNER(job, h2a_task, shared.work);

    if (task->c) {
        h2a_worker_bind(task->c);
        apr_pool_destroy(task->c->pool);
    }
    h2a_session_release(task->session);
    free(task->shared.input.memory);
    free(task);
}

void
h2a_task_finish(h2a_task *task)
{
    if (task->r) {
        h2a_variables_record(task);
    }
    h2ws_stream_release(task->stream);
    h2a_session_touch(task->session);
    drop_all(&task->sending);
    task->shared.work.run = destroy;
    h2a_lock();
    h2a_ring_remove(&task->shared.post);
    h2a_workers_chore(&task->shared.work);
    h2a_unlock();
}
