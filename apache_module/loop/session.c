/* A client's HTTP/2 connection: its settings, its requests and its end. */
#include "loop/loop.h"
#include "loop/timers.h"

#include <netinet/tcp.h>

#define UNSENT_IN_SOCKET 16384

static void
configure(h2a_session *session)
{
    const server_rec *s = session->client.server;
    h2ws_conn *engine = session->connection.engine;
    ap_conf_vector_t *config = s->lookup_defaults;
    const apr_int64_t longest_line = H2A_MAX(s->limit_req_fieldsize, s->limit_req_line);

    h2ws_conn_set(engine, H2WS_OPT_MAX_STREAMS, h2a_config(config, H2A_MAX_STREAMS));
    h2ws_conn_set(engine, H2WS_OPT_WEBSOCKET, h2a_config(config, H2A_WEBSOCKET));
    h2ws_conn_set(engine, H2WS_OPT_STRICT, h2a_config(config, H2A_STRICT));
    h2ws_conn_set(engine, H2WS_OPT_WINDOW, h2a_config(config, H2A_WINDOW));
    /* An H2WindowSize below the default asks for small buffers. */
    h2ws_conn_set(engine, H2WS_OPT_DISTANT_WINDOW,
                  h2a_config(config, H2A_WINDOW) < 65535 ? 0 : H2WS_DISTANT_WINDOW);
    h2ws_conn_set(engine, H2WS_OPT_SHOW_MISTAKES, 1);
    if (h2a_config(config, H2A_MAX_DATA_FRAME)) {
        h2ws_conn_set(engine, H2WS_OPT_MAX_DATA_FRAME, h2a_config(config, H2A_MAX_DATA_FRAME));
    }
    h2ws_conn_set(engine, H2WS_OPT_MAX_HEADER_LIST,
                  H2A_MIN(H2A_MAX(65536, 8 * longest_line), APR_INT32_MAX));
    h2ws_conn_set(engine, H2WS_OPT_PADDING, (1 << h2a_config(config, H2A_PADDING)) - 1);
    h2ws_conn_set(engine, H2WS_OPT_MAX_FLOW_ERRORS, h2a_config(config, H2A_MAX_STREAM_ERRORS));
    h2ws_conn_set(engine, H2WS_OPT_TRACE, APLOG_CS_IS_LEVEL(session->client.c, s, APLOG_DEBUG));
    h2a_time_connection(engine, H2A_MSEC(s->timeout), session->stream_timeout);
}

static void
handle_event(void *user, const h2ws_event *event)
{
    h2a_session *session = user;

    if (event->type == H2WS_EVENT_HEAD) {
        h2a_time_request(session->connection.engine, event->stream,
                         H2A_MSEC(session->client.server->keep_alive_timeout));
        h2a_stream_open(session, event->stream, event->head);
    } else {
        h2a_stream_update(event->user);
    }
}

/* False when the engine's part is over. */
static bool
serve(h2a_session *session)
{
    bool goes_on;

    if (session->client.c->aborted) {
        h2a_connection_drop(&session->connection);
    }
    if (session->queue_due <= h2a_loop.now) {
        h2a_streams_expire(session);
    }
    goes_on = h2a_connection_drive(&session->connection);

    /* Once a turn, since a busy connection would lend and reclaim for each request. */
    if (session->any_done || !goes_on) {
        session->any_done = false;
        h2a_lock();
        h2a_master_reclaim_locked(&session->client.master, !goes_on);
        h2a_unlock();
    }
    return goes_on;
}

static void
run(h2a_job *job)
{
    h2a_session *session = H2A_LINK_OWNER(job);

    if (session->connection.engine && serve(session)) {
        h2a_connection_wait(&session->connection, session->queue_due);
        return;
    }
    /* In some versions, mod_ssl frees at close_notify what running requests still read. */
    if (h2a_link_finish(session->connection.link, session->client.references == 1)) {
        h2a_client_release(&session->client);
    }
}

static void
arrive(h2a_job *job)
{
    static unsigned count;
    h2a_session *session = H2A_LINK_OWNER(job);
    h2a_connection *connection = &session->connection;

    session->client.id = count++;
    h2a_connection_start(connection, H2WS_SERVER);
    configure(session);
    if (session->refusal != H2WS_NO_ERROR) {
        h2ws_conn_abort(connection->engine, session->refusal);
    } else if (session->first_line.size) {
        h2ws_conn_feed(connection->engine, session->first_line.data, session->first_line.size);
    }
    h2a_link_start(connection->link, session, run);
    ap_set_core_module_config(session->client.c->conn_config, session->client.master.loan.socket);
}

void
h2a_session_open(conn_rec *c, h2ws_error refusal, h2ws_text first_line)
{
    const server_rec *s = h2a_conn_get(c)->server;
    h2a_session *session = apr_palloc(c->pool, sizeof(*session));
    h2a_link *link = h2a_link_take(c, c->pool, true);

    if (!link) {
        return;
    }
    setsockopt(link->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_IN_SOCKET}, sizeof(int));
    *session = (h2a_session){
        .connection = {link, .driver = {.handle = handle_event, .fill = h2a_response_fill}},
        .first_line = first_line,
        .queue_due = H2WS_NEVER,
        .stream_timeout = h2a_config_timeout(s, s->lookup_defaults),
        .refusal = refusal,
    };
    h2a_client_init(&session->client, c, link->fd);
    link->timeout = apr_time_as_msec(s->timeout);
    link->owner = session;
    link->subject = &session->client.subject;
    link->watch.job.run = arrive;
    h2a_detach_client(c, &link->watch.job);
}
