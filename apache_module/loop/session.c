/* An HTTP/2 connection on the loop: the engine between a link and its tasks. */
#include "worker/worker.h"
#include "loop/timers.h"

#include <netinet/tcp.h>

/*
 * Output is pulled a batch at a time, in whole TLS records. The batch doubles while the socket
 * takes it all, so that a fast reader costs few writes and a slow one has little queued before an
 * urgent frame.
 */
#define LEAST_BATCH 16384
#define MOST_BATCH 262144
#define BYTES_PER_TURN (2 * (apr_size_t)MOST_BATCH)
#define UNSENT_IN_SOCKET 16384

static void *
allocate(void *user, size_t size)
{
    return malloc(size);
}

static void
release(void *user, void *memory, size_t size)
{
    free(memory);
}

static uint64_t
now(void *user)
{
    return h2a_loop.now;
}

static void
random_bytes(void *user, void *bytes, size_t size)
{
    ap_assert(apr_generate_random_bytes(bytes, size) == APR_SUCCESS);
}

static void
log_line(void *user, h2ws_log_level level, const char *line)
{
    static const int levels[] = {APLOG_DEBUG, APLOG_INFO, APLOG_WARNING, APLOG_ERR};
    const h2a_session *session = user;

    h2a_log(APLOG_MARK, levels[level], 0, session->c, session->server, "%s", line);
}

static void
set(h2a_session *session, h2ws_option option, apr_int64_t value)
{
    h2ws_conn_set(session->engine, option, H2A_MIN(value, APR_INT32_MAX));
}

static void
configure(h2a_session *session)
{
    const server_rec *s = session->server;
    ap_conf_vector_t *config = s->lookup_defaults;
    const apr_int64_t longest_line = H2A_MAX(s->limit_req_fieldsize, s->limit_req_line);

    set(session, H2WS_OPT_MAX_STREAMS, h2a_config(config, H2A_MAX_STREAMS));
    set(session, H2WS_OPT_WEBSOCKET, h2a_config(config, H2A_WEBSOCKET));
    set(session, H2WS_OPT_STRICT, h2a_config(config, H2A_STRICT));
    set(session, H2WS_OPT_WINDOW, h2a_config(config, H2A_WINDOW));
    if (h2a_config(config, H2A_MAX_DATA_FRAME)) {
        set(session, H2WS_OPT_MAX_DATA_FRAME, h2a_config(config, H2A_MAX_DATA_FRAME));
    }
    set(session, H2WS_OPT_MAX_HEADER_LIST, H2A_MAX(65536, 8 * longest_line));
    set(session, H2WS_OPT_PADDING, (1 << h2a_config(config, H2A_PADDING)) - 1);
    set(session, H2WS_OPT_MAX_FLOW_ERRORS, h2a_config(config, H2A_MAX_STREAM_ERRORS));
    set(session, H2WS_OPT_TRACE, APLOG_CS_IS_LEVEL(session->c, s, APLOG_DEBUG));
    h2a_time_connection(session->engine, H2A_MSEC(s->timeout), session->stream_timeout);
}

static bool
pull_events(h2a_session *session)
{
    h2ws_event event;
    bool any = false;

    while (h2ws_conn_event(session->engine, &event)) {
        any = true;
        if (event.type != H2WS_EVENT_HEAD) {
            h2a_task_update(event.user);
            continue;
        }
        h2a_time_request(session->engine, event.stream,
                         H2A_MSEC(session->server->keep_alive_timeout));
        h2a_task_open(session, event.stream, event.head);
    }
    return any;
}

static apr_size_t
pull_output(h2a_session *session, char *buffer)
{
    apr_size_t size = 0, before;
    h2ws_gap gap;

    do {
        before = size;
        size += h2ws_conn_output(session->engine, buffer + size, session->batch - size, &gap);
        if (gap.size) {
            size +=
                h2ws_conn_fill(session->engine, h2a_response_fill(gap.user, gap.data, gap.size));
        }
    } while (pull_events(session) || size > before || gap.size);
    return size;
}

/* False if there is more than one turn's worth. */
static bool
send_output(h2a_session *session)
{
    static char buffer[MOST_BATCH];
    h2a_link *link = session->link;

    for (apr_size_t total = 0; total < BYTES_PER_TURN;) {
        apr_size_t size;
        bool full;

        if (!h2a_link_flush(link)) {
            return true;
        }
        if (link->broken) {
            h2ws_conn_write_closed(session->engine);
        }
        size = pull_output(session, buffer);
        full = session->batch - size < LEAST_BATCH / 4;
        h2a_link_write(link, buffer, size);
        if (link->unsent.size) {
            session->batch = H2A_MAX(session->batch / 4, LEAST_BATCH);
        } else if (full) {
            session->batch = H2A_MIN(session->batch * 2, MOST_BATCH);
        } else if (size == 0) {
            return true;
        }
        total += size;
    }
    return false;
}

static void
follow_phase(h2a_session *session)
{
    if (session->phase == h2a_loop.phase) {
        return;
    }
    session->phase = h2a_loop.phase;
    if (session->phase == H2A_STOPPING) {
        h2ws_conn_abort(session->engine, H2WS_NO_ERROR);
    } else {
        h2ws_conn_shutdown(session->engine, session->phase == H2A_DRAINING);
    }
}

/* False when the engine's part is over. */
static bool
drive(h2a_session *session)
{
    h2ws_conn *engine = session->engine;
    h2a_link *link = session->link;
    const char *data;
    apr_size_t size;
    bool sent_all;

    if (session->c->aborted) {
        h2a_session_drop(session);
    }
    size = h2a_link_read(link, APR_SIZE_MAX, &data);
    if (size) {
        h2ws_conn_feed(engine, data, size);
    }
    follow_phase(session);
    if (h2ws_conn_deadline(engine) <= h2a_loop.now) {
        h2ws_conn_expire(engine);
    }
    if (session->queue_due <= h2a_loop.now) {
        h2a_task_expire_queue(session);
    }
    pull_events(session);
    sent_all = send_output(session);
    if (link->ended || session->phase == H2A_STOPPING || h2ws_conn_finished(engine)) {
        return false;
    }
    /* Once a turn, since a busy connection would lend and reclaim for each request. */
    if (session->any_done) {
        session->any_done = false;
        h2a_lock();
        h2a_master_reclaim(&session->master);
        h2a_unlock();
    }
    /* The tasks asked for this turn again, but all that they did has been dealt with. */
    h2a_ring_remove(&link->job);
    h2a_link_wait(link, sent_all ? APR_POLLIN : APR_POLLIN | APR_POLLOUT,
                  H2A_MIN(h2ws_conn_deadline(engine), session->queue_due));
    return true;
}

static void
run(h2a_job *job)
{
    h2a_link *link = H2A_OWNER(job, h2a_link, job);
    h2a_session *session = link->owner;

    if (session->engine) {
        if (drive(session)) {
            return;
        }
        h2ws_conn_lost(session->engine);
        pull_events(session);
        h2ws_conn_free(session->engine);
        session->engine = NULL;
        h2a_lock();
        session->master.source = -1;
        h2a_unlock();
    }
    /* In some versions, mod_ssl frees at close_notify what running requests still read. */
    if (h2a_link_finish(link, session->references == 1)) {
        h2a_session_release(session);
    }
}

static void
arrive(h2a_job *job)
{
    static h2ws_system system = {allocate, release, now, random_bytes, log_line, NULL, {0}};
    static unsigned count;
    h2a_link *link = H2A_OWNER(job, h2a_link, job);
    h2a_session *session = link->owner;

    system.metrics = h2a_status_metrics();
    session->id = count++;
    session->engine = h2ws_conn_new(H2WS_SERVER, &system, session);
    if (!session->engine) {
        ap_abort_on_oom();
    }
    configure(session);
    if (session->refusal != H2WS_NO_ERROR) {
        h2ws_conn_abort(session->engine, session->refusal);
    } else if (session->first_line.size) {
        h2ws_conn_feed(session->engine, session->first_line.data, session->first_line.size);
    }
    h2a_link_start(link, session, run);
    ap_set_core_module_config(session->c->conn_config, session->master.loan.socket);
}

void
h2a_session_open(conn_rec *c, h2ws_error refusal, h2ws_text first_line)
{
    const int unsent = UNSENT_IN_SOCKET;
    h2a_session *session = apr_pcalloc(c->pool, sizeof(*session));
    h2a_link *link = h2a_link_take(c, c->pool, true);

    if (!link) {
        return;
    }
    setsockopt(link->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof(unsent));
    session->c = c;
    session->server = h2a_conn_get(c)->server;
    session->link = link;
    session->references = 1;
    session->batch = LEAST_BATCH;
    session->refusal = refusal;
    session->first_line = first_line;
    session->queue_due = H2WS_NEVER;
    session->stream_timeout =
        h2a_request_timeout(session->server, session->server->lookup_defaults);
    h2a_ring_init(&session->share.waiting);
    h2a_master_init(&session->master, c, link->fd);
    link->timeout = apr_time_as_msec(session->server->timeout);
    link->owner = session;
    link->job.run = arrive;
    h2a_detach_client(c, &link->job);
}

void
h2a_session_touch(h2a_session *session)
{
    if (session->engine) {
        h2a_loop_defer(&session->link->job);
    }
}

/* As on the host alone, the client gets not another byte. */
void
h2a_session_drop(h2a_session *session)
{
    if (session->engine) {
        h2ws_conn_abort(session->engine, H2WS_NO_ERROR);
        session->link->ended = session->link->broken = true;
    }
}

static void
destroy(h2a_job *job)
{
    conn_rec *c = H2A_OWNER(job, h2a_session, end)->c;

    h2a_worker_bind(c);
    h2a_detach_destroy(c);
}

void
h2a_session_release(h2a_session *session)
{
    if (--session->references == 0) {
        h2a_workers_delegate(H2A_LANE_POOLS, &session->end, destroy);
    }
}
