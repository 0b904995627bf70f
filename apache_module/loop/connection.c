/* An HTTP/2 connection on the loop, whatever its streams are for. */
#include "loop/loop.h"

/* Output is gathered in whole TLS records. */
#define LEAST_BATCH 16384
#define MOST_BATCH 262144

uint64_t
h2a_now(void *user)
{
    return h2a_loop.now;
}

static void
log_line(void *user, h2ws_log_level level, const char *line)
{
    const h2a_connection *connection = user;

    h2a_log_about(APLOG_MARK, h2a_log_level(level), 0, connection->link->subject, "%s", line);
}

static int
send_output(void *user, const void *data, size_t size)
{
    h2a_link *link = ((h2a_connection *)user)->link;
    const int result = h2a_link_send(link, data, size);

    /* The engine would take a failed write for a client that has left. */
    return link->timed_out ? H2WS_AGAIN : result;
}

const h2ws_system *
h2a_connection_system(void)
{
    static h2ws_system system = {.now = h2a_now, .log = log_line, .log_stream = h2a_stream_log};

    system.metrics = h2a_status_metrics();
    return &system;
}

void
h2a_connection_start(h2a_connection *connection, h2ws_role role)
{
    connection->driver.send = send_output;
    connection->driver.first_batch = LEAST_BATCH;
    if (!connection->pool) {
        connection->engine = h2ws_conn_new(role, h2a_connection_system(), connection);
    }
    if (!connection->engine) {
        ap_abort_on_oom();
    }
}

static void
follow_phase(h2a_connection *connection)
{
    if (connection->phase == h2a_loop.phase) {
        return;
    }
    connection->phase = h2a_loop.phase;
    if (connection->phase == H2A_STOPPING) {
        h2ws_conn_abort(connection->engine, H2WS_NO_ERROR);
    } else if (connection->pool) {
        h2ws_pool_shutdown(connection->pool);
    } else {
        h2ws_conn_shutdown(connection->engine, connection->phase == H2A_DRAINING);
    }
}

bool
h2a_connection_drive(h2a_connection *connection)
{
    static char buffer[MOST_BATCH];
    h2ws_conn *engine = connection->engine;
    const char *data;
    const apr_size_t size = h2a_link_read(connection->link, APR_SIZE_MAX, &data);

    if (size) {
        h2ws_conn_feed(engine, data, size);
    }
    follow_phase(connection);
    connection->has_more =
        h2ws_conn_drive(engine, &connection->driver, buffer, sizeof(buffer)) == H2WS_MORE;
    if (!connection->link->ended && connection->phase != H2A_STOPPING &&
        !h2ws_conn_finished(engine)) {
        return true;
    }
    (connection->link->timed_out ? h2ws_conn_time_out : h2ws_conn_lost)(engine);
    h2ws_conn_drive(engine, &connection->driver, NULL, 0);
    h2ws_conn_free(engine);
    connection->engine = NULL;
    return false;
}

void
h2a_connection_wait(h2a_connection *connection, uint64_t deadline)
{
    /* Its streams asked for this turn again, but all that they did has been dealt with. */
    h2a_job_remove(&connection->link->watch.job);
    h2a_link_wait(connection->link, connection->has_more ? APR_POLLIN | APR_POLLOUT : APR_POLLIN,
                  H2A_MIN(h2ws_conn_deadline(connection->engine), deadline));
}

void
h2a_connection_touch(h2a_connection *connection)
{
    if (connection->engine) {
        h2a_loop_defer(&connection->link->watch.job);
    }
}

/* As on the host alone, the peer gets not another byte. */
void
h2a_connection_drop(h2a_connection *connection)
{
    if (connection->engine) {
        h2ws_conn_abort(connection->engine, H2WS_NO_ERROR);
        connection->link->ended = connection->link->broken = true;
    }
}
