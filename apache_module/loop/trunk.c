/* A connection to a backend that WebSockets share. It lives in the pool of its conn_rec. */
#include "loop/loop.h"

#include <netinet/tcp.h>

/* The pool's PING finds a backend that does not read sooner. */
#define SEND_TIMEOUT 60000

struct h2a_trunk {
    h2a_connection connection; /* first, so that the engine's `user` is both */
    h2a_subject subject;
    h2a_job end;
    conn_rec *c;
    struct sockaddr_storage peer;
};

h2a_trunk *
h2a_trunk_take(conn_rec *c, server_rec *s, bool tls, const char *name)
{
    h2a_conn *conn = h2a_conn_get(c);
    h2a_link *link = conn ? h2a_link_take(c, conn->pool, tls) : NULL;
    h2a_trunk *trunk;

    if (!link) {
        return NULL;
    }
    trunk = apr_palloc(conn->pool, sizeof(*trunk));
    *trunk = (h2a_trunk){.connection = {link},
                         .subject = {.server = s, .backend = apr_pstrdup(conn->pool, name)},
                         .c = c};
    conn->kept = true;
    link->subject = &trunk->subject;
    link->is_backend = true;
    link->timeout = SEND_TIMEOUT;
    h2a_link_peer(link, &trunk->peer);
    /* This fails on a UNIX socket, which has no such delay. */
    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return trunk;
}

const struct sockaddr_storage *
h2a_trunk_peer(const h2a_trunk *trunk)
{
    return &trunk->peer;
}

static void
destroy(h2a_job *job)
{
    conn_rec *c = H2A_OWNER(job, h2a_trunk, end)->c;

    h2a_worker_bind(c);
    apr_pool_destroy(h2a_conn_get(c)->pool);
}

static void
run(h2a_job *job)
{
    h2a_trunk *trunk = H2A_LINK_OWNER(job);
    h2a_connection *connection = &trunk->connection;

    if (connection->engine && h2a_connection_drive(connection)) {
        h2a_connection_wait(connection, H2WS_NEVER);
    } else if (h2a_link_finish(connection->link, true)) {
        h2a_workers_delegate(H2A_LANE_WEBSOCKET, &trunk->end, destroy);
    }
}

void
h2a_trunk_start(h2a_trunk *trunk, h2ws_pool *pool, h2ws_channel *channel)
{
    h2a_link_start(trunk->connection.link, trunk, run);
    trunk->connection.pool = pool;
    trunk->connection.engine = h2ws_channel_dial(channel, trunk);
    h2a_connection_start(&trunk->connection, H2WS_CLIENT);
}
