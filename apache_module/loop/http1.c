/* A proxied WebSocket whose client is on HTTP/1.1: from the MPM to the loop, and its end. */
#include "loop/loop.h"

/* How often a client whose input is left unread is looked at, to see whether it has gone. */
#define HANG_UP_CHECK 1000

typedef struct {
    h2a_relay relay; /* first, so that the engine's `user` is both */
    h2a_job job;
    request_rec *r;
    h2a_link *client;
    h2ws_upgrade *engine; /* until the relay is over */
    h2a_subject subject;
    h2a_buffer head; /* the 101, which waits so that no client knows of an unlisted socket */
    bool extensions;
    bool in_place; /* the latest peek was of the link's bytes, not the engine's */
} socket_t;

#define SOCKET(relay) ((socket_t *)(relay))

static ap_filter_rec_t *head_handle, *hold_handle;

/* ---- What the engine calls ---- */

static int
send_link(void *socket, const void *data, size_t size)
{
    return h2a_link_send(SOCKET(socket)->client, data, size);
}

static size_t
queued(void *socket)
{
    return h2a_link_undelivered(SOCKET(socket)->client);
}

static void
log_line(void *socket, h2ws_log_level level, const char *line)
{
    h2a_log_about(APLOG_MARK, h2a_log_level(level), 0, &SOCKET(socket)->subject, "%s", line);
}

/* ---- What the relay calls ---- */

static uint64_t
info(const h2a_relay *relay, h2ws_info which)
{
    return which == H2WS_INFO_ROOM ? APR_SIZE_MAX : h2ws_upgrade_info(SOCKET(relay)->engine, which);
}

static int
drive(socket_t *socket)
{
    return h2ws_upgrade_drive(socket->engine, !socket->relay.backend_takes);
}

static int
send_client(h2a_relay *relay, const char *data, apr_size_t size)
{
    const int result =
        size ? h2ws_upgrade_write(SOCKET(relay)->engine, data, size) : drive(SOCKET(relay));

    return result == H2WS_END ? H2WS_OK : result;
}

static void
client_ended(socket_t *socket)
{
    /* The end of a pipe's backend was kept from the engine, and came first. */
    if (socket->client->shut && socket->relay.backend->ended) {
        h2ws_upgrade_tell(socket->engine, H2WS_BACKEND_ENDED);
        drive(socket);
    }
    h2ws_upgrade_tell(socket->engine, H2WS_CLIENT_ENDED);
}

/* The count of bytes that go on as they lie, or else as h2ws_upgrade_peek(). */
static ptrdiff_t
read_client(socket_t *socket, const char **data)
{
    size_t size = h2a_link_read(socket->client, h2ws_upgrade_room(socket->engine), data);

    size = h2ws_upgrade_feed(socket->engine, *data, size);
    socket->in_place = size;
    if (socket->client->ended) {
        client_ended(socket);
    }
    return size ? (ptrdiff_t)size : h2ws_upgrade_peek(socket->engine, (const uint8_t **)data);
}

static ptrdiff_t
peek(h2a_relay *relay, const char **data)
{
    socket_t *socket = SOCKET(relay);
    h2a_link *backend = relay->backend;
    ptrdiff_t size = h2ws_upgrade_peek(socket->engine, (const uint8_t **)data);

    socket->in_place = false;
    if (size == H2WS_AGAIN && !info(relay, H2WS_INFO_WAITING) &&
        (socket->client->watch.readable || socket->client->ended)) {
        size = read_client(socket, data);
    }
    /* As in mod_proxy, a client that has only ended its side still gets what the backend sends. */
    if (size == H2WS_END && socket->client->ended && !socket->client->broken &&
        backend->half_close && !backend->ended && drive(socket) != H2WS_CLOSED) {
        h2a_link_shutdown(backend);
        return H2WS_AGAIN;
    }
    return size;
}

static void
consume(h2a_relay *relay, apr_size_t size)
{
    if (!SOCKET(relay)->in_place) {
        h2ws_upgrade_consume(SOCKET(relay)->engine, size);
    }
}

static void
backend_ended(h2a_relay *relay)
{
    socket_t *socket = SOCKET(relay);

    /* In a pipe the backend may read on, as it may behind mod_proxy. */
    if (relay->backend->half_close && info(relay, H2WS_INFO_PIPE) && !relay->backend->broken &&
        !socket->client->ended) {
        h2a_link_shutdown(socket->client);
    } else {
        h2ws_upgrade_tell(socket->engine, H2WS_BACKEND_ENDED);
    }
}

static void
time_out(h2a_relay *relay)
{
    h2ws_upgrade_quit(SOCKET(relay)->engine, H2WS_CAUSE_TIMEOUT);
}

/* ---- Turns ---- */

/* Whether the engine has come to bytes for the backend, or to their end, since the relay looked. */
static bool
has_news(socket_t *socket, int result)
{
    const h2a_relay *relay = &socket->relay;
    const uint8_t *data;

    if (!relay->backend_takes) {
        return false;
    }
    if (relay->backend->shut) {
        return result == H2WS_CLOSED;
    }
    return h2ws_upgrade_peek(socket->engine, &data) != H2WS_AGAIN;
}

static void
wait_for_client(socket_t *socket)
{
    h2a_relay *relay = &socket->relay;
    h2a_link *client = socket->client;
    uint64_t deadline;

    /* Its end waits behind input that a stalled backend may never take. */
    if (!relay->backend_takes && !info(relay, H2WS_INFO_PIPE) && !relay->backend->linger.started &&
        h2a_loop.now >= relay->silent_since + HANG_UP_CHECK && h2a_link_is_hung_up(client)) {
        h2ws_upgrade_tell(socket->engine, H2WS_CLIENT_DEAF);
        h2a_link_abandon(relay->backend);
        h2a_loop_defer(&client->watch.job);
    }
    deadline = H2A_MIN(h2ws_upgrade_deadline(socket->engine),
                       relay->backend_takes ? H2WS_NEVER : h2a_loop.now + HANG_UP_CHECK);
    h2a_link_wait(client, relay->backend_takes && !info(relay, H2WS_INFO_WAITING) ? APR_POLLIN : 0,
                  deadline);
}

static void
take_turn(socket_t *socket)
{
    h2a_relay *relay = &socket->relay;
    int result;

    if (h2a_loop.phase == H2A_DRAINING) {
        h2ws_upgrade_tell(socket->engine, H2WS_DRAINING);
    } else if (h2a_loop.phase == H2A_STOPPING) {
        h2ws_upgrade_quit(socket->engine, H2WS_CAUSE_HOST_RESET);
    }
    h2a_relay_take_turn(relay);
    if (relay->over) {
        return;
    }
    result = drive(socket);
    if (has_news(socket, result)) {
        h2a_loop_defer(&socket->client->watch.job);
    } else if (result == H2WS_END) {
        /* Without close_notify, after which mod_ssl would read no more. */
        h2a_link_shutdown(socket->client);
    }
    wait_for_client(socket);
}

static void
end_relay(socket_t *socket)
{
    h2a_link *client = socket->client;

    /* A client that is given up gets no more time for its output. */
    if (drive(socket) == H2WS_CLOSED && client->unsent.size) {
        client->broken = true;
    }
    client->timeout = socket->relay.backend->timeout;
    client->deadline = h2a_loop.now + client->timeout;
    h2a_record_upgrade(socket->r, socket->engine);
    h2ws_upgrade_free(socket->engine);
    socket->engine = NULL;
}

static void
destroy(h2a_job *job)
{
    conn_rec *c = H2A_OWNER(job, socket_t, job)->r->connection;

    h2a_worker_bind(c);
    ap_set_core_module_config(c->conn_config, h2a_socket_create(c, true));
    h2a_detach_destroy(c);
}

static void
run(h2a_job *job)
{
    socket_t *socket = H2A_LINK_OWNER(job);
    bool closed;

    if (!socket->relay.over) {
        take_turn(socket);
    }
    if (!socket->relay.over) {
        return;
    }
    if (socket->engine) {
        end_relay(socket);
    }
    closed = h2a_relay_finish(&socket->relay);
    if (h2a_link_finish(socket->client, true) && closed && h2a_threaded) {
        h2a_workers_delegate(H2A_LANE_WEBSOCKET, &socket->job, destroy);
    }
}

/* ---- Taking the client ---- */

static void
wake(void *socket)
{
    h2a_loop_defer(&SOCKET(socket)->client->watch.job);
}

static bool
list(socket_t *socket)
{
    h2ws_listing listing = h2a_zones_describe(socket->r);
    struct sockaddr_storage backend;

    listing.backend = h2a_link_peer(socket->relay.backend, &backend);
    listing.wake = wake;
    listing.user = socket;
    return !h2a_seat || h2ws_upgrade_list(socket->engine, h2a_seat, &listing) == H2WS_OK;
}

static void
arrive(h2a_job *job)
{
    static const h2ws_socket calls = {.send = send_link, .queued = queued};
    static h2ws_system system = {.now = h2a_now, .log = log_line};
    socket_t *socket = H2A_OWNER(job, socket_t, job);
    const h2ws_rules rules = h2a_config_rules(socket->r);

    system.metrics = h2a_status_metrics();
    socket->engine = h2ws_upgrade_new(
        &rules, socket->extensions, H2A_MSEC(socket->r->server->timeout), &calls, &system, socket);
    if (!socket->engine || !list(socket)) {
        ap_abort_on_oom();
    }
    h2a_relay_start(&socket->relay, socket, run);
    socket->client->subject = &socket->subject;
    h2a_link_start(socket->client, socket, run);
    h2a_link_send(socket->client, socket->head.memory, socket->head.size);
    h2a_buffer_drop(&socket->head, socket->head.size);
}

static apr_status_t
head_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    h2a_buffer_collect(f->ctx, bb);
    return APR_SUCCESS;
}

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
relay_here(socket_t *socket)
{
    conn_rec *c = socket->r->connection;
    apr_socket_t *own = ap_get_conn_socket(c);

    h2a_loop_run_here(&socket->job, c->current_thread);
    ap_set_core_module_config(c->conn_config, own);
    c->output_filters = NULL;
    /* The link has lingered already, and the log would take `c->aborted` for a lost client. */
    apr_socket_shutdown(own, APR_SHUTDOWN_READWRITE);
}

void
h2a_http1_relay(request_rec *r, h2a_link *backend, bool extensions)
{
    static const h2a_transport transport = {send_client, peek,          consume,
                                            info,        backend_ended, time_out};
    conn_rec *c = r->connection;
    h2a_link *client = c->aborted ? NULL : h2a_link_take(c, c->pool, true);
    socket_t *socket = apr_palloc(c->pool, sizeof(*socket));

    c->keepalive = AP_CONN_CLOSE;
    if (!client) {
        return;
    }
    /* The relay and the engine time the client's output. */
    backend->timeout = H2A_MAX(client->timeout, backend->timeout);
    client->timeout = APR_UINT32_MAX;
    *socket = (socket_t){
        .relay = {&transport, backend, &socket->subject, .backend_takes = true},
        .job.run = arrive,
        .r = r,
        .client = client,
        .subject = h2a_log_subject(r, c, h2a_log_path(r)),
        .extensions = extensions,
    };
    ap_add_output_filter_handle(head_handle, &socket->head, NULL, c);
    ap_send_interim_response(r, 1);
    c->output_filters = NULL;
    if (h2a_threaded) {
        h2a_detach_client(c, &socket->job);
    } else {
        relay_here(socket);
    }
    ap_add_output_filter_handle(hold_handle, NULL, NULL, c);
}

void
h2a_http1_hooks(void)
{
    head_handle = ap_register_output_filter("H2WS_101", head_filter, NULL, AP_FTYPE_NETWORK);
    hold_handle = ap_register_output_filter("H2WS_HOLD", hold_filter, NULL, AP_FTYPE_NETWORK);
}
