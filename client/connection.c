/* Joins the engine to the transport. */
#include "cat.h"

#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *
allocate(void *user, size_t size)
{
    (void)user;
    return malloc(size);
}

static void
release(void *user, void *memory, size_t size)
{
    (void)user, (void)size;
    free(memory);
}

uint64_t
now(void *user)
{
    struct timespec time;

    (void)user;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void
random_bytes(void *user, void *bytes, size_t size)
{
    (void)user;
    if (RAND_bytes(bytes, size) != 1)
        fail(EXIT_LOCAL, "no random bytes");
}

static void
log_line(void *user, h2ws_log_level level, const char *line)
{
    session *s = user;

    if (s->opt.verbose)
        fprintf(stderr, "%s\n", line);
    if (level != H2WS_LOG_TRACE && !*s->complaint)
        snprintf(s->complaint, sizeof(s->complaint), ": %s", line);
}

void
open_websocket(session *s)
{
    static const h2ws_system system = {.allocate = allocate,
                                       .release = release,
                                       .now = now,
                                       .random = random_bytes,
                                       .log = log_line};

    if (!(s->conn = h2ws_conn_new(H2WS_CLIENT, &system, s)))
        fail(EXIT_LOCAL, "out of memory");
    h2ws_conn_set(s->conn, H2WS_OPT_TRACE, s->opt.verbose);
    if (h2ws_ws_open(s->conn, s->opt.fields, s->opt.field_count, &s->stream) != H2WS_OK)
        fail(EXIT_USAGE, "HTTP/2 does not allow this URL or one of these headers%s", s->complaint);
    s->bio = open_transport(&s->opt);
}

void
write_transport(session *s)
{
    for (;;) {
        if (s->out.start == s->out.end) {
            s->out.start = 0;
            s->out.end = h2ws_conn_output(s->conn, s->out.data, sizeof(s->out.data), NULL);
            if (!s->out.end)
                return;
        }

        int size = BIO_write(s->bio, s->out.data + s->out.start, s->out.end - s->out.start);

        if (size <= 0) {
            if (!BIO_should_retry(s->bio)) {
                s->out.start = s->out.end;
                h2ws_conn_write_closed(s->conn);
            }
            return;
        }
        s->out.start += size;
    }
}

void
read_transport(session *s)
{
    char data[16384]; /* a whole TLS record, so that nothing stays where poll() cannot see it */
    int size = BIO_read(s->bio, data, sizeof(data));

    if (size > 0) {
        if (!s->heard && size >= 5 && !memcmp(data, "HTTP/", 5))
            fail(EXIT_UNSUPPORTED, "the server answered with HTTP/1, not HTTP/2");
        s->heard = true;
        h2ws_conn_feed(s->conn, data, size);
    } else if (!BIO_should_retry(s->bio)) {
        if (s->phase == OPENING)
            check_tls_alert();
        s->lost = true;
        h2ws_conn_lost(s->conn);
    }
}
