/*
 * How much one child may keep open. The MPM no longer counts what has left it, and it ends a child
 * whose accept() finds no descriptor, so some are always left over.
 */
#include "child/child.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_RESERVED 1024
#define RAISE_LIMIT "raise ulimit -n (on Debian, APACHE_ULIMIT_MAX_FILES in envvars)"

static int max_connections, max_files, reserved;
static atomic_int counts[H2A_USES];
static atomic_long refusal_logged;

void
h2a_limits_child_init(server_rec *s)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    max_files = (int)H2A_MIN(limit.rlim_cur, APR_INT32_MAX);
    reserved = H2A_MIN(max_files / 4, MOST_RESERVED);
    max_connections = h2a_config(s->lookup_defaults, H2A_MAX_CONNECTIONS);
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
        if (h2a_log_is_due(&refusal_logged)) {
            ap_log_cerror(APLOG_MARK, APLOG_ERR, 0, c,
                          "refusing new clients near the limit of %d open files: " RAISE_LIMIT,
                          max_files);
        }
        return false;
    }
    if (!c->master && h2a_detach_count() >= max_connections) {
        if (h2a_log_is_due(&refusal_logged)) {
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

/* A file has no share to pass, since h2a_limits_allow_download() keeps requests from starting. */
bool
h2a_limits_count(h2a_use use)
{
    return ++counts[use] <= max_files / (use == H2A_FOR_MASTER ? 8 : 16) || use == H2A_FOR_FILE;
}

void
h2a_limits_uncount(h2a_use use)
{
    counts[use]--;
}

int
h2a_limits_duplicate(h2a_use use, int fd)
{
    int copy = h2a_limits_count(use) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;

    if (copy >= 0 && h2a_limits_critical(copy)) {
        close(copy);
        copy = -1;
    }
    if (copy < 0) {
        h2a_limits_uncount(use);
    }
    return copy;
}

/*
 * As with threads, a connection may take half of what others have left of a quarter of the limit.
 * An eighth more is for those that have few downloads, and one that has none is never held back.
 */
bool
h2a_limits_allow_download(int downloads)
{
    static atomic_long logged;
    const int held = counts[H2A_FOR_FILE] + counts[H2A_FOR_RESPONSE];

    if (downloads == 0 || downloads + held < max_files / 4 ||
        (downloads < H2A_BASIC_SHARE && held < max_files / 8 * 3)) {
        return true;
    }
    if (h2a_log_is_due(&logged)) {
        h2a_log(APLOG_MARK, APLOG_WARNING, 0, NULL, NULL,
                "requests wait for their connection's downloads, as %d of %d open files are in use "
                "for slow clients: " RAISE_LIMIT,
                held, max_files);
    }
    return false;
}
