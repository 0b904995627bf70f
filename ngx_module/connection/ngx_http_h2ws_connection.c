/*
 * The engine's loop for one connection. The read handler feeds it; the posted `turn` event does
 * all the rest, and is the only place where a stream or the connection is freed.
 */
#include "ngx_http_h2ws.h"

#include <openssl/rand.h>

/* What one connection may read and write before the others have their turn. */
#define NGX_HTTP_H2WS_READ_BUDGET (256 * 1024)
#define NGX_HTTP_H2WS_WRITE_BUDGET (2 * 1024 * 1024)

/* A worker that is shutting down exits when no timer is left, so a connection always has one. */
#define NGX_HTTP_H2WS_LONGEST_TIMER ((ngx_msec_t)3600 * 1000)

/* Shared by the worker's connections, none of which leaves anything in it. */
static u_char ngx_http_h2ws_buffer[ngx_max(NGX_HTTP_H2WS_READ_BUDGET, NGX_HTTP_H2WS_MAX_BATCH)];

static void *
ngx_http_h2ws_allocate(void *user, size_t size)
{
    return malloc(size);
}

static void
ngx_http_h2ws_release(void *user, void *memory, size_t size)
{
    free(memory);
}

/* ngx_current_msec wraps after 49 days on a 32-bit system. */
static uint64_t
ngx_http_h2ws_now(void *user)
{
    static uint64_t now;

    now += (ngx_msec_t)(ngx_current_msec - (ngx_msec_t)now);
    return now;
}

static void
ngx_http_h2ws_random(void *user, void *bytes, size_t size)
{
    ngx_http_h2ws_connection_t *h2c = user;

    if (RAND_bytes(bytes, (int)size) != 1) {
        ngx_log_error(NGX_LOG_ALERT, h2c->connection->log, 0, "RAND_bytes() failed");
        ngx_memzero(bytes, size);
    }
}

static void
ngx_http_h2ws_log(void *user, h2ws_log_level level, const char *line)
{
    static const ngx_uint_t levels[] = {
        [H2WS_LOG_TRACE] = NGX_LOG_DEBUG,
        [H2WS_LOG_INFO] = NGX_LOG_INFO,
        [H2WS_LOG_WARN] = NGX_LOG_WARN,
        [H2WS_LOG_ERROR] = NGX_LOG_ERR,
    };
    ngx_http_h2ws_connection_t *h2c = user;

    ngx_log_error(levels[level], h2c->connection->log, 0, "h2ws: %s", line);
}

static h2ws_system ngx_http_h2ws_system = {
    .allocate = ngx_http_h2ws_allocate,
    .release = ngx_http_h2ws_release,
    .now = ngx_http_h2ws_now,
    .random = ngx_http_h2ws_random,
    .log = ngx_http_h2ws_log,
};

static void
ngx_http_h2ws_lose(ngx_http_h2ws_connection_t *h2c)
{
    ngx_event_t *wev = h2c->connection->write;

    if (wev->timer_set) {
        ngx_del_timer(wev);
    }

    h2c->state = NGX_HTTP_H2WS_GONE;
    h2ws_conn_lost(h2c->engine);
}

static void
ngx_http_h2ws_dispatch(ngx_http_h2ws_connection_t *h2c)
{
    h2ws_event event;

    while (h2ws_conn_event(h2c->engine, &event)) {
        ngx_http_h2ws_handle_event(h2c, &event);
    }
}

/* Gathers one batch of output. Requests run in between, so that an urgent one can refill. */
static size_t
ngx_http_h2ws_pull(ngx_http_h2ws_connection_t *h2c)
{
    size_t size = 0, n;
    h2ws_gap gap;

    do {
        ngx_http_h2ws_dispatch(h2c);

        n = h2ws_conn_output(h2c->engine, ngx_http_h2ws_buffer + size, h2c->batch - size, &gap);

        if (gap.size) {
            n += h2ws_conn_fill(h2c->engine, ngx_http_h2ws_fill(&gap));
        }

        size += n;
    } while (n || gap.size);

    return size;
}

static void
ngx_http_h2ws_flush(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->connection;
    ngx_event_t *turn = &h2c->turn;
    ngx_int_t rc = ngx_http_h2ws_write_unsent(h2c);
    size_t size, total = 0;
    ngx_flag_t full = 1;

    while (rc == NGX_OK && full) {
        if (total >= NGX_HTTP_H2WS_WRITE_BUDGET) {
            if (turn->posted) {
                ngx_delete_posted_event(turn);
            }

            ngx_post_event(turn, &ngx_posted_next_events);
            return;
        }

        size = ngx_http_h2ws_pull(h2c);
        full = size > h2c->batch / 2;
        total += size;

        if (size) {
            rc = ngx_http_h2ws_write(h2c, ngx_http_h2ws_buffer, size);
        }
    }

    if (rc == NGX_ERROR) {
        /* What the client sent before it left is still to be read. */
        h2c->write_failed = 1;
        h2ws_conn_write_closed(h2c->engine);
        c->read->ready = 1;
        c->read->available = -1;
        ngx_post_event(c->read, &ngx_posted_events);

    } else if (rc == NGX_OK && h2ws_conn_finished(h2c->engine)) {
        if (ngx_http_h2ws_shutdown_socket(c) != NGX_OK) {
            ngx_http_h2ws_lose(h2c);
            return;
        }

        h2c->state = NGX_HTTP_H2WS_LINGERING;
        ngx_add_timer(c->read, H2WS_LINGER);
    }
}

/* Not done when the request is freed, since nginx still reads `destroyed` after that. */
static void
ngx_http_h2ws_free_finished(ngx_http_h2ws_connection_t *h2c)
{
    ngx_http_h2ws_stream_t *s;
    ngx_queue_t *q, *next;

    for (q = ngx_queue_head(&h2c->finished); q != ngx_queue_sentinel(&h2c->finished); q = next) {
        next = ngx_queue_next(q);
        s = ngx_queue_data(q, ngx_http_h2ws_stream_t, queue);

        if (s->stream) {
            h2ws_stream_release(s->stream);
            ngx_http_h2ws_wake(h2c);
        }

        ngx_free(s);
    }

    ngx_queue_init(&h2c->finished);
}

/* The timer is only ever brought forward: firing early is safe, and cheaper than moving it. */
static void
ngx_http_h2ws_arm_timer(ngx_http_h2ws_connection_t *h2c)
{
    ngx_event_t *rev = h2c->connection->read;
    uint64_t deadline = h2ws_conn_deadline(h2c->engine);
    uint64_t now = ngx_http_h2ws_now(h2c);
    ngx_msec_t delay = deadline > now ? ngx_min(deadline - now, NGX_HTTP_H2WS_LONGEST_TIMER) : 1;

    if (rev->timer_set) {
        if ((ngx_msec_int_t)(rev->timer.key - ngx_current_msec) <= (ngx_msec_int_t)delay) {
            return;
        }

        ngx_del_timer(rev);
    }

    ngx_add_timer(rev, delay);
}

static void
ngx_http_h2ws_close(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->connection;
    ngx_event_t *turn = &h2c->turn;

    if (turn->posted) {
        ngx_delete_posted_event(turn);
    }

    h2ws_conn_free(h2c->engine);
    ngx_free(h2c->unsent);
    h2c->unsent = NULL;

    /* TLS has been shut down already, or cannot be. */
    c->error = 1;
    ngx_http_close_connection(c);
}

/* Not in the write handler, which nginx replaces while TLS has to write in order to read. */
static void
ngx_http_h2ws_send_timed_out(ngx_http_h2ws_connection_t *h2c)
{
    static const struct linger reset = {.l_onoff = 1, .l_linger = 0};

    ngx_connection_t *c = h2c->connection;
    ngx_http_core_loc_conf_t *clcf =
        ngx_http_get_module_loc_conf(h2c->http_connection->conf_ctx, ngx_http_core_module);

    c->write->timedout = 0;
    ngx_log_error(NGX_LOG_INFO, c->log, NGX_ETIMEDOUT, "client timed out");

    if (clcf->reset_timedout_connection &&
        setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) == -1) {
        ngx_log_error(NGX_LOG_ALERT, c->log, ngx_socket_errno, "setsockopt(SO_LINGER) failed");
    }

    ngx_http_h2ws_lose(h2c);
}

static void
ngx_http_h2ws_turn(ngx_event_t *turn)
{
    ngx_connection_t *c = turn->data;
    ngx_http_h2ws_connection_t *h2c = c->data;
    ngx_flag_t idle;

    if (c->write->timedout) {
        ngx_http_h2ws_send_timed_out(h2c);
    }

    if (h2c->state == NGX_HTTP_H2WS_OPEN && !h2c->write_failed) {
        ngx_http_h2ws_flush(h2c);
    }

    ngx_http_h2ws_dispatch(h2c);
    ngx_http_h2ws_free_finished(h2c);

    idle = ngx_queue_empty(&h2c->streams);

    if (idle && h2c->state == NGX_HTTP_H2WS_GONE) {
        ngx_http_h2ws_close(h2c);
        return;
    }

    if (h2c->state != NGX_HTTP_H2WS_LINGERING) {
        ngx_http_h2ws_arm_timer(h2c);
    }

    /* A response outlives its request while the socket or a window holds it back. */
    if (idle && !c->reusable && h2c->unsent == NULL && h2ws_conn_idle(h2c->engine)) {
        ngx_reusable_connection(c, 1);
    }
}

static void
ngx_http_h2ws_read(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->connection;
    ngx_event_t *rev = c->read;
    ngx_flag_t open = h2c->state == NGX_HTTP_H2WS_OPEN;
    size_t total = 0;
    ssize_t n;

    h2c->drained = 0;

    while (rev->ready) {
        if (total >= NGX_HTTP_H2WS_READ_BUDGET) {
            ngx_post_event(rev, &ngx_posted_next_events);
            return;
        }

        n = (open ? c->recv : ngx_recv)(c, ngx_http_h2ws_buffer, NGX_HTTP_H2WS_READ_BUDGET);

        if (n == NGX_AGAIN) {
            break;
        }

        if (n <= 0) {
            ngx_http_h2ws_lose(h2c);
            return;
        }

        if (open) {
            h2ws_conn_feed(h2c->engine, ngx_http_h2ws_buffer, n);
        }

        total += n;
    }

    if (h2c->write_failed || ngx_handle_read_event(rev, 0) != NGX_OK) {
        ngx_http_h2ws_lose(h2c);
    }
}

/* nginx sets `close` on a reload, at worker_shutdown_timeout, and to reuse an idle connection. */
static void
ngx_http_h2ws_asked_to_close(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->connection;
    ngx_event_t *turn = &h2c->turn;
    ngx_http_h2ws_stream_t *s;
    ngx_queue_t *q;
    size_t size;

    c->close = 0;

    if (c->error) {
        for (q = ngx_queue_head(&h2c->streams); q != ngx_queue_sentinel(&h2c->streams);
             q = ngx_queue_next(q)) {
            s = ngx_queue_data(q, ngx_http_h2ws_stream_t, queue);
            s->fake.close = 1;
            s->fake.error = 1;
            ngx_post_event(s->fake.read, &ngx_posted_events);
        }

        ngx_http_h2ws_lose(h2c);
        ngx_http_h2ws_wake(h2c);

    } else if (ngx_exiting && c->idle) {
        c->idle = 0;
        h2ws_conn_shutdown(h2c->engine, true);

        /* This is outside the event loop, which would sleep on an event posted as usual. */
        ngx_post_event(turn, &ngx_posted_next_events);

    } else if (c->reusable) {
        /* The caller needs the connection at once, and may be filling the shared buffer. */
        u_char goaway[4 * H2WS_OUTPUT_MIN];

        h2ws_conn_abort(h2c->engine, H2WS_NO_ERROR);
        size = h2ws_conn_output(h2c->engine, goaway, sizeof(goaway), NULL);

        if (size && h2c->state == NGX_HTTP_H2WS_OPEN && h2c->unsent == NULL) {
            (void)ngx_http_h2ws_write(h2c, goaway, size);
        }

        ngx_http_h2ws_close(h2c);
    }
}

static void
ngx_http_h2ws_read_handler(ngx_event_t *rev)
{
    ngx_connection_t *c = rev->data;
    ngx_http_h2ws_connection_t *h2c = c->data;

    if (c->close) {
        ngx_http_h2ws_asked_to_close(h2c);
        return;
    }

    if (h2c->state != NGX_HTTP_H2WS_GONE) {
        ngx_http_h2ws_read(h2c);
    }

    if (rev->timedout) {
        rev->timedout = 0;

        if (h2c->state == NGX_HTTP_H2WS_LINGERING) {
            ngx_http_h2ws_lose(h2c);
        }

        h2ws_conn_expire(h2c->engine);
    }

    ngx_http_h2ws_dispatch(h2c);
    ngx_http_h2ws_wake(h2c);
}

static void
ngx_http_h2ws_write_handler(ngx_event_t *wev)
{
    ngx_connection_t *c = wev->data;

    ngx_http_h2ws_wake(c->data);
}

static void
ngx_http_h2ws_configure(h2ws_conn *engine, ngx_http_conf_ctx_t *ctx, ngx_log_t *log)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(ctx, ngx_http_h2ws_module);
    ngx_http_core_srv_conf_t *cscf = ngx_http_get_module_srv_conf(ctx, ngx_http_core_module);
    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(ctx, ngx_http_core_module);
    ngx_bufs_t *headers = &cscf->large_client_header_buffers;
    ngx_uint_t i;

    const struct {
        h2ws_option option;
        uint64_t value;
    } options[] = {
        {H2WS_OPT_MAX_STREAMS, scf->max_streams},
        /* Above nginx's limit, which the request enforces so that error_page and the log apply. */
        {H2WS_OPT_MAX_HEADER_LIST, (uint64_t)2 * headers->num * headers->size},
        {H2WS_OPT_MAX_REQUESTS, clcf->keepalive_timeout ? ngx_max(clcf->keepalive_requests, 1) : 1},
        {H2WS_OPT_WINDOW, scf->preread_size},
        {H2WS_OPT_WEBSOCKET, scf->websocket},
        {H2WS_OPT_STRICT, scf->strict},
        {H2WS_OPT_TRACE, (log->log_level & NGX_LOG_DEBUG_HTTP) != 0},
    };

    for (i = 0; i < sizeof(options) / sizeof(options[0]); i++) {
        h2ws_conn_set(engine, options[i].option, ngx_http_h2ws_option(options[i].value));
    }

    ngx_http_h2ws_time_connection(engine, cscf->client_header_timeout, clcf->client_body_timeout,
                                  clcf->send_timeout, clcf->keepalive_timeout);
}

void
ngx_http_h2ws_init_connection(ngx_connection_t *c)
{
    ngx_http_h2ws_connection_t *h2c = ngx_pcalloc(c->pool, sizeof(ngx_http_h2ws_connection_t));

    if (h2c == NULL) {
        ngx_http_close_connection(c);
        return;
    }

    h2c->connection = c;
    h2c->http_connection = c->data;
    h2c->turn.data = c;
    h2c->turn.log = c->log;
    h2c->turn.handler = ngx_http_h2ws_turn;
    ngx_queue_init(&h2c->streams);
    ngx_queue_init(&h2c->finished);

    c->log->action = "processing HTTP/2 connection";
    ngx_http_h2ws_system.metrics = ngx_http_h2ws_metrics;

    if (ngx_http_h2ws_init_socket(h2c) == NGX_OK) {
        h2c->engine = h2ws_conn_new(H2WS_SERVER, &ngx_http_h2ws_system, h2c);
    }

    if (h2c->engine == NULL) {
        ngx_http_close_connection(c);
        return;
    }

    ngx_http_h2ws_configure(h2c->engine, h2c->http_connection->conf_ctx, c->log);

    c->data = h2c;
    c->read->handler = ngx_http_h2ws_read_handler;
    c->write->handler = ngx_http_h2ws_write_handler;
    c->read->ready = 1;
    ngx_reusable_connection(c, 0);

    if (ngx_exiting) {
        h2ws_conn_shutdown(h2c->engine, true);

    } else {
        /* So that nginx tells it of a reload. */
        c->idle = 1;
    }

    ngx_http_h2ws_read_handler(c->read);
}
