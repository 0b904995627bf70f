/*
 * How much one child may keep open. The MPM no longer counts what has left it, and it ends a child
 * whose accept() finds no descriptor, so some are always left over.
 */
#include "mod_h2ws.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_RESERVED 1024
#define LOG_INTERVAL 60

static int max_connections, max_files, reserved;
static atomic_int files_lent;

void
h2a_limits_child_init(server_rec *s)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    max_files = (int)H2A_MIN(limit.rlim_cur, APR_INT32_MAX);
    reserved = H2A_MIN(max_files / 4, MOST_RESERVED);
    max_connections = h2a_config(s->lookup_defaults, H2A_MAX_CONNECTIONS);
}

static bool
time_to_log(void)
{
    static atomic_long logged;
    long now = (long)apr_time_sec(apr_time_now()), before = logged;

    return now >= before + LOG_INTERVAL && atomic_compare_exchange_strong(&logged, &before, now);
}

bool
h2a_limits_admit(conn_rec *c)
{
    /* A new descriptor gets the lowest free number, so all below it are in use. */
    int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

    if (fd >= 0) {
        close(fd);
    }
    if (fd < 0 || fd >= max_files - reserved) {
        if (time_to_log()) {
            ap_log_cerror(APLOG_MARK, APLOG_ERR, 0, c,
                          "refusing new clients near the limit of %d open files: raise ulimit -n "
                          "(on Debian, APACHE_ULIMIT_MAX_FILES in envvars)",
                          max_files);
        }
        return false;
    }
    if (!c->master && h2a_detach_count() >= max_connections) {
        if (time_to_log()) {
            ap_log_cerror(APLOG_MARK, APLOG_ERR, 0, c,
                          "refusing new clients at %d connections: raise H2WSMaxConnections",
                          max_connections);
        }
        return false;
    }
    return true;
}

bool
h2a_limits_critical(int fd)
{
    return fd >= max_files - reserved / 2;
}

int
h2a_limits_lend_file(int fd)
{
    /* Its request holds the original open too, so files take up to a quarter of the limit. */
    int copy = ++files_lent <= max_files / 8 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;

    if (copy >= max_files - reserved) {
        close(copy);
        copy = -1;
    }
    if (copy < 0) {
        files_lent--;
    }
    return copy;
}

void
h2a_limits_return_file(int fd)
{
    close(fd);
    files_lent--;
}
