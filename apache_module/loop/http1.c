/* A proxied WebSocket whose client is on HTTP/1.1: from the MPM to the loop, and its end. */
#include "loop/loop.h"

typedef struct {
    h2a_job job;
    conn_rec *c;
    h2a_relay relay;
} socket_t;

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
destroy(h2a_job *job)
{
    conn_rec *c = H2A_OWNER(job, socket_t, job)->c;

    h2a_worker_bind(c);
    ap_set_core_module_config(c->conn_config, h2a_socket_create(c, true));
    h2a_detach_destroy(c);
}

static void
run(h2a_job *job)
{
    socket_t *socket = H2A_LINK_OWNER(job);

    if (h2a_relay_run(&socket->relay)) {
        h2a_workers_delegate(H2A_LANE_WEBSOCKET, &socket->job, destroy);
    }
}

static void
arrive(h2a_job *job)
{
    socket_t *socket = H2A_OWNER(job, socket_t, job);

    h2a_relay_start(&socket->relay, socket, run);
}

void
h2a_http1_relay(request_rec *r, h2a_link *backend)
{
    conn_rec *c = r->connection;
    h2a_link *client = c->aborted ? NULL : h2a_link_take(c, c->pool, true);
    socket_t *socket = apr_palloc(c->pool, sizeof(*socket));

    c->keepalive = AP_CONN_CLOSE;
    if (!client) {
        return;
    }
    ap_add_output_filter_handle(hold_handle, NULL, NULL, c);
    client->timeout = backend->timeout = H2A_MAX(client->timeout, backend->timeout);
    *socket = (socket_t){
        .job.run = arrive,
        .c = c,
        .relay = {backend, client, .drain = h2a_config(r->per_dir_config, H2A_DRAIN)},
    };
    h2a_detach_client(c, &socket->job);
}

void
h2a_http1_hooks(void)
{
    hold_handle = ap_register_output_filter("H2WS_HOLD", hold_filter, NULL, AP_FTYPE_NETWORK);
}
