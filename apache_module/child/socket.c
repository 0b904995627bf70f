/*
 * The sockets that other modules find on a connection. A module may close one: mod_lua does that to
 * its own connection, and ModSecurity to the master. So no descriptor that it can reach is ever in
 * use elsewhere. Each is a duplicate, lent while a request runs, and closing it only tells this
 * module to end the stream or the connection.
 *
 * A master's is a duplicate of the client's socket, so that its options and addresses are the real
 * ones. A stream's is not connected.
 */
#include "child/child.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static apr_os_sock_t unconnected;
static _Thread_local int spare = -1; /* what a worker lends to each of its requests in turn */

apr_status_t
h2a_socket_child_init(void)
{
    unconnected = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return unconnected < 0 ? errno : APR_SUCCESS;
}

static void
set_descriptor(apr_socket_t *socket, apr_os_sock_t fd)
{
    apr_os_sock_put(&socket, &fd, NULL);
}

apr_socket_t *
h2a_socket_create(conn_rec *c, bool timed)
{
    apr_socket_t *socket = NULL;

    apr_os_sock_put(&socket, &unconnected, c->pool);
    /* APR needs a descriptor and two system calls for the first timeout only. */
    if (timed) {
        apr_socket_timeout_set(socket, c->base_server->timeout);
    }
    set_descriptor(socket, -1);
    return socket;
}

bool
h2a_loan_is_closed(h2a_loan *loan)
{
    apr_os_sock_t fd;

    if (loan->lent >= 0 && apr_os_sock_get(&fd, loan->socket) == APR_SUCCESS && fd < 0) {
        h2a_limits_uncount(loan->use);
        loan->lent = -1;
        loan->closed = true;
    }
    return loan->closed;
}

static void
lend(h2a_loan *loan, int fd)
{
    loan->lent = fd;
    set_descriptor(loan->socket, fd);
}

/* Returns the descriptor, or -1 if there is none any more. */
static int
reclaim(h2a_loan *loan)
{
    const int fd = h2a_loan_is_closed(loan) ? -1 : loan->lent;

    lend(loan, -1);
    return fd;
}

static void
discard(h2a_use use, int fd)
{
    if (fd >= 0) {
        close(fd);
        h2a_limits_uncount(use);
    }
}

void
h2a_stream_lend(h2a_loan *loan, conn_rec *c, bool timed)
{
    *loan = (h2a_loan){h2a_socket_create(c, timed), .use = H2A_FOR_STREAM};
    lend(loan, spare >= 0 ? spare : h2a_limits_duplicate(loan->use, unconnected));
    ap_set_core_module_config(c->conn_config, loan->socket);
}

void
h2a_stream_reclaim(h2a_loan *loan)
{
    spare = reclaim(loan);
    if (loan->stands_in && spare >= 0 && dup3(unconnected, spare, O_CLOEXEC) < 0) {
        h2a_socket_worker_rests();
    }
}

void
h2a_stream_stand_in(h2a_loan *loan, int fd)
{
    if (!h2a_loan_is_closed(loan) && loan->lent >= 0) {
        loan->stands_in = dup3(fd, loan->lent, O_CLOEXEC) >= 0;
    }
}

void
h2a_socket_worker_rests(void)
{
    discard(H2A_FOR_STREAM, spare);
    spare = -1;
}

void
h2a_master_init(h2a_master_loan *master, conn_rec *c, int fd)
{
    *master =
        (h2a_master_loan){{h2a_socket_create(c, true), H2A_FOR_MASTER, .lent = -1}, .source = fd};
}

void
h2a_master_lend_locked(h2a_master_loan *master)
{
    if (master->loan.lent < 0 && master->source >= 0 && !master->loan.closed) {
        lend(&master->loan, h2a_limits_duplicate(H2A_FOR_MASTER, master->source));
    }
}

void
h2a_master_reclaim_locked(h2a_master_loan *master, bool for_good)
{
    if (for_good) {
        master->source = -1;
    }
    if (master->users == 0) {
        discard(H2A_FOR_MASTER, reclaim(&master->loan));
    }
}
