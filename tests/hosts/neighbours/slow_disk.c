/*
 * Preloaded into a host, this makes each file named slow.bin act as on a slow disk: none of it is
 * in the page cache, and a read waits while a file "slow.bin.stuck" exists beside it.
 */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static bool
is_slow(int fd, char path[PATH_MAX])
{
    char link[32];
    ssize_t size;

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    size = readlink(link, path, PATH_MAX - 1);
    path[size < 0 ? 0 : size] = '\0';
    return strstr(path, "/slow.bin") != NULL;
}

static void
wait_for_disk(int fd)
{
    char path[PATH_MAX], flag[PATH_MAX + 8];

    if (is_slow(fd, path)) {
        snprintf(flag, sizeof(flag), "%s.stuck", path);
        while (access(flag, F_OK) == 0) {
            usleep(10000);
        }
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t
pread(int fd, void *data, size_t size, off_t offset)
{
    wait_for_disk(fd);
    return syscall(SYS_pread64, fd, data, size, offset);
}

ssize_t
preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    char path[PATH_MAX];

    if (flags & RWF_NOWAIT && is_slow(fd, path)) {
        errno = EAGAIN;
        return -1;
    }
    wait_for_disk(fd);
    return syscall(SYS_preadv2, fd, parts, count, offset, 0, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
