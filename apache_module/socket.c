/*
 * The sockets that other modules find on a connection. A module may close one: mod_lua does that to
 * its own connection, and ModSecurity to the master. So no descriptor that it can reach is ever in
 * use elsewhere. Each is a duplicate, lent while a request runs, and closing it only tells this
 * module to end the stream or the connection.
 *
 * A master's is a duplicate of the client's socket, so that its options and addresses are the real
 * ones. A stream's is not connected.
 */
#include "mod_h2ws.h"

#include <errno.h>
#include <unistd.h>

static apr_os_sock_t unconnected;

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
h2a_socket_create(conn_rec *c)
{
    apr_socket_t *socket = NULL;

    /* APR needs a descriptor to set the first timeout, and none for later ones. */
    apr_os_sock_put(&socket, &unconnected, c->pool);
    apr_socket_timeout_set(socket, c->base_server->timeout);
    set_descriptor(socket, -1);
    return socket;
}

void
h2a_loan_init_stream(h2a_loan *loan, conn_rec *c)
{
    *loan = (h2a_loan){h2a_socket_create(c), H2A_FOR_STREAM, .source = unconnected, .lent = -1};
    ap_set_core_module_config(c->conn_config, loan->socket);
}

void
h2a_loan_init_master(h2a_loan *loan, conn_rec *c, int fd)
{
    *loan = (h2a_loan){h2a_socket_create(c), H2A_FOR_MASTER, .source = fd, .lent = -1};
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

void
h2a_loan_join(h2a_loan *loan)
{
    loan->users++;
}

void
h2a_loan_take(h2a_loan *loan)
{
    h2a_loan_join(loan);
    if (loan->lent < 0 && loan->source >= 0 && !loan->closed) {
        loan->lent = h2a_limits_duplicate(loan->use, loan->source);
        set_descriptor(loan->socket, loan->lent);
    }
}

void
h2a_loan_return(h2a_loan *loan)
{
    if (--loan->users == 0 && !h2a_loan_is_closed(loan) && loan->lent >= 0) {
        set_descriptor(loan->socket, -1);
        close(loan->lent);
        h2a_limits_uncount(loan->use);
        loan->lent = -1;
    }
}
