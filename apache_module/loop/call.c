/*
 * Where a thread in mod_proxy meets the loop over a channel. The thread asks for one thing at a
 * time, and waits for it. Only the loop touches the channel, and it frees the record when the
 * request's pool has gone.
 */
#include "loop/loop.h"

/* How often a waiting request looks whether its stream has been reset. */
#define CHECK_INTERVAL apr_time_from_msec(200)

struct h2a_call {
    h2a_link link; /* first, so that the pool's `user` is both */
    h2a_job ask, release;
    struct sockaddr_storage peer;

    /* The thread's. */
    request_rec *r;
    apr_thread_cond_t *condition;

    /* The loop's while the outcome is pending, and the thread's otherwise. */
    h2ws_backend backend;
    h2a_buffer bytes; /* the key and the request, and then what has been read */
    h2a_trunk *trunk;
    bool opened, dialled, sent;

    /* The loop's. */
    uint64_t deadline;
    bool asked;

    /* Under the lock. */
    h2a_outcome outcome;
    apr_thread_cond_t *waiter;
};

static h2ws_pool *pool;

/* ---- The loop's side ---- */

static void
notify(void *link)
{
    h2a_link_notify(link);
}

/* A connection that could not be made has no `user`. */
static void
wake(void *connection)
{
    if (connection) {
        h2a_connection_touch(connection);
    }
}

static h2a_outcome
take_bytes(h2a_call *call)
{
    const h2a_trunk *trunk = h2ws_channel_carrier(call->link.channel);
    const uint8_t *data;
    const ptrdiff_t size = h2ws_channel_peek(call->link.channel, &data);

    if (trunk) {
        call->peer = *h2a_trunk_peer(trunk);
    }
    if (size < 0) {
        return size == H2WS_AGAIN ? H2A_CALL_PENDING
               : size == H2WS_END ? H2A_CALL_END
                                  : H2A_CALL_BROKEN;
    }
    h2a_buffer_append(&call->bytes, data, size);
    h2ws_channel_consume(call->link.channel, size);
    return H2A_CALL_BYTES;
}

static h2a_outcome
look(h2a_call *call)
{
    const h2ws_channel_state state =
        call->link.channel ? h2ws_channel_get_state(call->link.channel) : H2WS_CHANNEL_ALONE;
    const h2a_outcome outcome = state == H2WS_CHANNEL_WAITING ? H2A_CALL_PENDING
                                : state == H2WS_CHANNEL_DIAL  ? H2A_CALL_DIAL
                                : state == H2WS_CHANNEL_SENT  ? take_bytes(call)
                                                              : H2A_CALL_ALONE;

    if (state == H2WS_CHANNEL_SENT && !call->sent) {
        call->sent = true;
        call->deadline = h2a_loop.now + call->link.timeout;
    }
    if (outcome || (h2a_loop.now < call->deadline && h2a_loop.phase != H2A_STOPPING)) {
        return outcome;
    }
    return call->sent ? H2A_CALL_TIMED_OUT : H2A_CALL_NOT_CONNECTED;
}

/* The job of the link, until a relay has it. */
static void
answer(h2a_job *job)
{
    h2a_call *call = H2A_OWNER(job, h2a_call, link.watch.job);
    const h2a_outcome outcome = call->asked ? look(call) : H2A_CALL_PENDING;

    if (!outcome) {
        h2a_loop_watch(&call->link.watch, 0, call->asked ? call->deadline : H2WS_NEVER);
        return;
    }
    call->asked = false;
    h2a_lock();
    call->outcome = outcome;
    if (call->waiter) {
        apr_thread_cond_signal(call->waiter);
    }
    h2a_unlock();
}

static void
open_channel(h2a_call *call)
{
    static const h2ws_pool_calls calls = {.notify = notify, .wake = wake};
    const apr_size_t key_size = call->backend.key.size;
    const h2ws_text request = {call->bytes.memory + key_size, call->bytes.size - key_size};

    if (!pool && !(pool = h2ws_pool_new(&calls, h2a_connection_system()))) {
        ap_abort_on_oom();
    }
    call->opened = true;
    call->backend.key.data = call->bytes.memory;
    h2ws_pool_open(pool, &call->backend, request, call, &call->link.channel);
}

static void
finish_dial(h2a_call *call)
{
    h2ws_conn *unmade;

    if (call->trunk) {
        h2a_trunk_start(call->trunk, pool, call->link.channel);
    } else if (call->dialled && (unmade = h2ws_channel_dial(call->link.channel, NULL))) {
        h2ws_conn_free(unmade);
    }
    call->trunk = NULL;
    call->dialled = false;
}

static void
on_ask(h2a_job *job)
{
    h2a_call *call = H2A_OWNER(job, h2a_call, ask);

    if (!call->opened) {
        open_channel(call);
    }
    finish_dial(call);
    h2a_buffer_drop(&call->bytes, call->bytes.size);
    call->deadline = h2a_loop.now + (call->sent ? call->link.timeout : call->backend.timeout);
    call->asked = true;
    answer(&call->link.watch.job);
}

static void
on_release(h2a_job *job)
{
    h2a_call *call = H2A_OWNER(job, h2a_call, release);

    finish_dial(call);
    h2a_loop_forget(&call->link.watch);
    h2a_link_close(&call->link);
    h2a_buffer_drop(&call->bytes, call->bytes.size);
    free(call);
}

/* ---- The request's side ---- */

static apr_status_t
release(void *data)
{
    h2a_post(&((h2a_call *)data)->release);
    return APR_SUCCESS;
}

h2a_call *
h2a_call_open(request_rec *r, const h2ws_backend *backend, h2ws_text request, uint64_t timeout)
{
    h2a_call *call = ap_malloc(sizeof(*call));

    *call = (h2a_call){.link = {.watch.job.run = answer, .peer = &call->peer, .timeout = timeout},
                       .ask.run = on_ask,
                       .release.run = on_release,
                       .r = r,
                       .backend = *backend};
    h2a_link_init_shared(&call->link);
    h2a_buffer_append(&call->bytes, backend->key.data, backend->key.size);
    h2a_buffer_append(&call->bytes, request.data, request.size);
    if (apr_thread_cond_create(&call->condition, r->pool) != APR_SUCCESS) {
        ap_abort_on_oom();
    }
    apr_pool_cleanup_register(r->pool, call, release, apr_pool_cleanup_null);
    return call;
}

h2a_outcome
h2a_call_wait(h2a_call *call, h2ws_text *bytes)
{
    const h2a_task *task = h2a_task_get(call->r->connection);
    h2a_outcome outcome;

    h2a_lock();
    call->outcome = H2A_CALL_PENDING;
    call->waiter = call->condition;
    h2a_post_locked(&call->ask);
    while (!call->outcome && !(task && task->shared.cut)) {
        h2a_wait_locked(call->condition, CHECK_INTERVAL);
    }
    call->waiter = NULL;
    outcome = call->outcome ? call->outcome : H2A_CALL_CLIENT_GONE;
    h2a_unlock();
    *bytes = outcome == H2A_CALL_BYTES ? (h2ws_text){call->bytes.memory, call->bytes.size}
                                       : (h2ws_text){"", 0};
    return outcome;
}

void
h2a_call_dialled(h2a_call *call, h2a_trunk *trunk)
{
    call->trunk = trunk;
    call->dialled = true;
}

h2a_link *
h2a_call_link(h2a_call *call)
{
    h2a_buffer_drop(&call->bytes, call->bytes.size);
    return &call->link;
}

void
h2a_call_close(h2a_call *call)
{
    apr_pool_cleanup_run(call->r->pool, call, release);
}
