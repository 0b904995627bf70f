/* Proxied WebSockets on the loop: between a stream and a backend, or two sockets on HTTP/1.1. */
#include "worker/worker.h"

/* ---- Over HTTP/2 ---- */

/* Returns how many bytes are dealt with. Those that have no reader any more are discarded. */
static apr_size_t
write_stream(h2a_task *task, const char *data, apr_size_t size)
{
    ptrdiff_t taken = h2ws_stream_write(task->stream, data, size);

    if (taken >= 0 || taken == H2WS_AGAIN) {
        return H2A_MAX(taken, 0);
    }
    h2a_link_abandon(task->backend);
    return size;
}

static void
to_client(h2a_task *task)
{
    h2a_link *backend = task->backend;
    h2a_buffer *held = &task->held;
    apr_size_t size, taken;
    const char *data;

    if (held->size) {
        h2a_buffer_drop(held, write_stream(task, held->memory + held->start, held->size));
    }
    if (h2ws_stream_closed(task->stream)) {
        h2a_link_abandon(backend);
    }
    if (backend->abandoned) {
        h2a_link_discard(backend);
    } else if (!held->size && backend->readable) {
        /* Without room, a little is read all the same: only a short write earns an event. */
        size = h2ws_stream_info(task->stream, H2WS_INFO_ROOM);
        size = h2a_link_read(backend, H2A_MAX(size, 4096), &data);
        if (size) {
            taken = write_stream(task, data, size);
            h2a_buffer_append(held, data + taken, size - taken);
            task->silent_since = h2a_loop.now;
        }
    }
    if (!held->size && backend->ended && !task->answered) {
        task->answered = true;
        h2ws_stream_end(task->stream, NULL, 0);
    }
}

static void
to_backend(h2a_task *task)
{
    while (h2a_link_flush(task->backend)) {
        const uint8_t *data;
        ptrdiff_t size = h2ws_stream_peek(task->stream, &data);

        if (size < 0) {
            task->input_over = size != H2WS_AGAIN;
            return;
        }
        size = H2A_MIN(size, 65536);
        h2a_link_write(task->backend, (const char *)data, size);
        h2ws_stream_consume(task->stream, size);
        task->silent_since = h2a_loop.now;
    }
}

static void
run_backend(h2a_job *job)
{
    h2a_task *task = H2A_OWNER(job, h2a_link, job)->owner;

    h2a_session_touch(task->session);
    h2a_tunnel_relay(task);
}

void
h2a_tunnel_relay(h2a_task *task)
{
    h2a_link *backend = task->backend;
    uint64_t deadline;

    if (!task->relaying) {
        task->relaying = true;
        task->silent_since = h2a_loop.now;
        h2a_link_start(backend, task, run_backend);
    }
    if (!task->input_over) {
        to_client(task);
        to_backend(task);
    }
    deadline = task->silent_since + backend->timeout;
    if (!task->input_over && h2a_loop.now >= deadline) {
        h2a_log(APLOG_MARK, APLOG_INFO, APR_TIMEUP, task->session->c, task->session->server,
                "closing a silent WebSocket; see ProxyTimeout and H2WSPing");
        h2ws_stream_time_out(task->stream);
        task->input_over = true;
    }
    if (!task->input_over && h2a_loop.phase != H2A_STOPPING) {
        h2a_link_wait(backend, task->held.size ? 0 : APR_POLLIN, deadline);
        return;
    }
    h2a_buffer_drop(&task->held, task->held.size);
    h2ws_stream_end(task->stream, NULL, 0);
    h2a_link_abandon(backend);
    if (h2a_link_finish(backend, true)) {
        h2a_task_finish(task);
    }
}

/* ---- Over HTTP/1.1, as mod_proxy would relay it ---- */

typedef struct {
    h2a_job job;
    request_rec *r;
    h2a_link *client, *backend;
    uint64_t silent_since, timeout, drain_at;
    bool half_close;
    bool over;
} pair_t;

static ap_filter_rec_t *hold_handle;

/* Keeps the request, and so its log line, until the connection's pool goes. */
static apr_status_t
hold_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    if (bb && !APR_BRIGADE_EMPTY(bb) && AP_BUCKET_IS_EOR(APR_BRIGADE_FIRST(bb))) {
        apr_bucket *eor = APR_BRIGADE_FIRST(bb);

        APR_BUCKET_REMOVE(eor);
    }
    return APR_SUCCESS;
}

static void
forward(pair_t *pair, h2a_link *from, h2a_link *to)
{
    const char *data;
    apr_size_t size;

    if (!h2a_link_flush(to)) {
        return;
    }
    if (from->abandoned) {
        h2a_link_discard(from);
        return;
    }
    size = h2a_link_read(from, APR_SIZE_MAX, &data);
    if (size) {
        h2a_link_write(to, data, size);
        pair->silent_since = h2a_loop.now;
    }
    if (from->ended && !to->unsent.size && pair->half_close) {
        h2a_link_shutdown(to);
    }
}

/* The loop does not follow these frames, so a drain can only close the connection. */
static uint64_t
pair_deadline(pair_t *pair)
{
    const int drain = h2a_config(pair->r->per_dir_config, H2A_DRAIN);

    if (h2a_loop.phase == H2A_DRAINING && drain && pair->drain_at == H2WS_NEVER) {
        pair->drain_at = h2a_loop.now + ap_random_pick(0, drain);
    }
    return H2A_MIN(pair->silent_since + pair->timeout, pair->drain_at);
}

static void
destroy_pair(h2a_job *job)
{
    conn_rec *c = H2A_OWNER(job, pair_t, job)->r->connection;

    h2a_worker_bind(c);
    ap_set_core_module_config(c->conn_config, h2a_socket_create(c, true));
    h2a_detach_destroy(c);
}

static void
run_pair(h2a_job *job)
{
    pair_t *pair = H2A_OWNER(job, h2a_link, job)->owner;
    h2a_link *client = pair->client, *backend = pair->backend;
    uint64_t deadline;
    bool closed;

    if (!pair->over) {
        forward(pair, client, backend);
        forward(pair, backend, client);
        if (client->broken) {
            h2a_link_abandon(backend);
        }
        deadline = pair_deadline(pair);
        pair->over = (pair->half_close ? client->ended && backend->ended
                                       : client->ended || backend->ended) ||
                     (client->broken && client->ended) || (backend->broken && backend->ended) ||
                     h2a_loop.now >= deadline || h2a_loop.phase == H2A_STOPPING;
        if (!pair->over) {
            h2a_link_wait(client, backend->unsent.size ? 0 : APR_POLLIN, deadline);
            h2a_link_wait(backend, client->unsent.size ? 0 : APR_POLLIN, H2WS_NEVER);
            return;
        }
    }
    h2a_link_abandon(backend);
    closed = h2a_link_finish(backend, true);
    if (h2a_link_finish(client, true) && closed) {
        h2a_workers_delegate(H2A_LANE_WEBSOCKET, &pair->job, destroy_pair);
    }
}

static void
arrive(h2a_job *job)
{
    pair_t *pair = H2A_OWNER(job, pair_t, job);

    pair->silent_since = h2a_loop.now;
    h2a_link_start(pair->client, pair, run_pair);
    h2a_link_start(pair->backend, pair, run_pair);
}

void
h2a_tunnel_http1(request_rec *r, h2a_link *backend)
{
    conn_rec *c = r->connection;
    h2a_link *client = c->aborted ? NULL : h2a_link_take(c, c->pool, true);
    pair_t *pair = apr_pcalloc(c->pool, sizeof(*pair));

    c->keepalive = AP_CONN_CLOSE;
    if (!client) {
        return;
    }
    ap_add_output_filter_handle(hold_handle, NULL, NULL, c);
    pair->job.run = arrive;
    pair->r = r;
    pair->client = client;
    pair->backend = backend;
    pair->timeout = client->timeout = backend->timeout = H2A_MAX(client->timeout, backend->timeout);
    pair->drain_at = H2WS_NEVER;
    pair->half_close = !apr_table_get(r->subprocess_env, "proxy-nohalfclose");
    h2a_detach_client(c, &pair->job);
}

void
h2a_tunnel_hooks(void)
{
    hold_handle = ap_register_output_filter("H2WS_HOLD", hold_filter, NULL, AP_FTYPE_NETWORK);
}
