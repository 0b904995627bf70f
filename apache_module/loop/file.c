/*
 * A file that the loop sends. The loop reads only what the kernel has in memory; for the rest, a
 * worker reads ahead while the stream is paused. The record is the worker's during that read, and
 * the loop's at all other times.
 */
#include "loop/loop.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

/* Reads ahead double from the first gap's size, so a stalled client holds as little as it took. */
#define LEAST_AHEAD 4096
#define MOST_AHEAD 262144

struct h2a_file {
    h2a_job job;
    h2a_stream *stream; /* NULL once it wants no more */
    int fd;
    apr_off_t offset; /* of the next read */
    apr_size_t step;  /* the size of the latest read ahead */
    h2a_buffer ahead;
    apr_status_t status;
    bool reading;
};

h2a_file *
h2a_file_adopt(h2a_stream *stream, const h2a_chunk *chunk)
{
    h2a_file *file = ap_malloc(sizeof(*file));

    *file = (h2a_file){.stream = stream, .fd = chunk->fd, .offset = chunk->offset};
    return file;
}

/* On a worker: the last close of a deleted or a remote file can take long. */
static void
destroy(h2a_job *job)
{
    h2a_file *file = H2A_OWNER(job, h2a_file, job);

    close(file->fd);
    h2a_limits_uncount(H2A_FOR_FILE);
    free(file->ahead.memory);
    free(file);
}

void
h2a_file_close(h2a_file *file)
{
    file->stream->session->client.share.downloads--;
    file->stream = NULL;
    if (!file->reading) {
        h2a_workers_delegate(H2A_LANE_FILES, &file->job, destroy);
    }
}

static void
resume(h2a_job *job)
{
    h2a_file *file = H2A_OWNER(job, h2a_file, job);

    file->reading = false;
    if (file->stream) {
        h2ws_stream_pause(file->stream->handle, false);
        h2a_connection_touch(&file->stream->session->connection);
    } else {
        h2a_workers_delegate(H2A_LANE_FILES, &file->job, destroy);
    }
}

static void
read_ahead(h2a_job *job)
{
    h2a_file *file = H2A_OWNER(job, h2a_file, job);
    char *memory = ap_malloc(file->step);
    const ssize_t got = pread(file->fd, memory, file->step, file->offset);

    file->status = got > 0 ? APR_SUCCESS : got < 0 ? errno : APR_EOF;
    file->ahead = (h2a_buffer){memory, 0, H2A_MAX(got, 0), file->step};
    file->offset += H2A_MAX(got, 0);
    file->job.run = resume;
    h2a_post(&file->job);
}

/* Not every file system can tell what it has in memory, and then every read is a worker's. */
static ssize_t
read_cached(const h2a_file *file, uint8_t *data, apr_size_t size)
{
#ifdef RWF_NOWAIT
    return preadv2(file->fd, &(struct iovec){data, size}, 1, file->offset, RWF_NOWAIT);
#else
    return -1;
#endif
}

apr_status_t
h2a_file_read(h2a_file *file, uint8_t *data, apr_size_t *size)
{
    ssize_t got;

    if (file->reading) {
        return APR_EAGAIN;
    }
    if (file->status != APR_SUCCESS) {
        return file->status;
    }
    if (file->ahead.size) {
        *size = H2A_MIN(*size, file->ahead.size);
        memcpy(data, file->ahead.memory + file->ahead.start, *size);
        h2a_buffer_drop(&file->ahead, *size);
        return APR_SUCCESS;
    }
    got = read_cached(file, data, *size);
    if (got > 0) {
        *size = got;
        file->offset += got;
        return APR_SUCCESS;
    }
    file->step = H2A_MIN(H2A_MAX(2 * file->step, H2A_MAX(*size, LEAST_AHEAD)), MOST_AHEAD);
    file->reading = true;
    h2a_workers_delegate(H2A_LANE_FILES, &file->job, read_ahead);
    return APR_EAGAIN;
}
