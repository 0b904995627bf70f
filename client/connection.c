/* Joins the engine to the transport. */
#include "cat.h"

#include <stdio.h>
#include <string.h>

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
    static const h2ws_system system = {.log = log_line};

    if (!(s->conn = h2ws_conn_new(H2WS_CLIENT, &system, s)))
        fail(EXIT_LOCAL, "out of memory");
    h2ws_conn_set(s->conn, H2WS_OPT_TRACE, s->opt.verbose && !s->opt.http1);
    if (h2ws_ws_open(s->conn, s->opt.fields, s->opt.field_count, &s->stream) != H2WS_OK)
        fail(EXIT_USAGE, "HTTP does not allow this URL or one of these headers%s", s->complaint);
    if (s->opt.http1)
        open_gateway(s);
    s->bio = open_transport(&s->opt);
}

int
write_transport(void *user, const void *data, size_t size)
{
    session *s = user;

    (void)data; /* it is `out.data`, which stays as it is while some of it is unsent */
    for (s->out.end += size; s->out.start < s->out.end;) {
        int sent = BIO_write(s->bio, s->out.data + s->out.start, s->out.end - s->out.start);

        if (sent <= 0 && BIO_should_retry(s->bio))
            return H2WS_AGAIN;
        if (sent <= 0) {
            s->out.start = s->out.end;
            return H2WS_CLOSED;
        }
        s->out.start += sent;
    }
    s->out.start = s->out.end = 0;
    return H2WS_OK;
}

void
drive(session *s)
{
    static const h2ws_driver driver = {.handle = on_event, .send = write_transport};

    if (s->gateway) {
        drive_gateway(s);
        return;
    }
    while (h2ws_conn_drive(s->conn, &driver, s->out.data, sizeof(s->out.data)) == H2WS_MORE)
        continue;
}

void
read_transport(session *s)
{
    char data[16384]; /* a whole TLS record, so that nothing stays where poll() cannot see it */
    int size = BIO_read(s->bio, data, sizeof(data));

    if (size > 0 && s->gateway) {
        s->heard = true;
        feed_gateway(s, data, size);
    } else if (size > 0) {
        if (!s->heard && size >= 5 && !memcmp(data, "HTTP/", 5))
            fail(EXIT_UNSUPPORTED, "the server answered with HTTP/1, not HTTP/2; see --http1.1");
        s->heard = true;
        h2ws_conn_feed(s->conn, data, size);
    } else if (!BIO_should_retry(s->bio)) {
        if (s->phase == OPENING)
            check_tls_alert();
        s->lost = true;
        if (s->gateway)
            end_gateway(s);
        else
            h2ws_conn_lost(s->conn);
    }
}
