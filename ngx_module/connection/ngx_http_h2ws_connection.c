/* The read handler feeds the engine. The posted `turn` event does all the rest. */
#include "connection/ngx_http_h2ws_connection.h"

/* What one connection may read before the others have their turn. */
#define NGX_HTTP_H2WS_READ_BUDGET NGX_HTTP_H2WS_MAX_BATCH

/* A worker that is shutting down exits when no timer is left, so a connection always has one. */
#define NGX_HTTP_H2WS_LONGEST_TIMER ((ngx_msec_t)3600 * 1000)

/* Shared by the worker's connections, none of which leaves anything in it. */
static u_char ngx_http_h2ws_buffer[NGX_HTTP_H2WS_MAX_BATCH];

/* ngx_current_msec wraps after 49 days on a 32-bit system, where this goes on. */
static uint64_t ngx_http_h2ws_clock;

static uint64_t
ngx_http_h2ws_now(void *user)
{
    ngx_http_h2ws_clock += (ngx_msec_t)(ngx_current_msec - (ngx_msec_t)ngx_http_h2ws_clock);
    return ngx_http_h2ws_clock;
}

void
ngx_http_h2ws_start_clock(void)
{
    uint64_t now = h2ws_now();

    ngx_http_h2ws_clock = now + (ngx_msec_int_t)(ngx_current_msec - (ngx_msec_t)now);
}

static void
ngx_http_h2ws_log(ngx_log_t *log, h2ws_log_level level, const char *line)
{
    static const ngx_uint_t levels[] = {NGX_LOG_DEBUG, NGX_LOG_INFO, NGX_LOG_WARN, NGX_LOG_ERR};

    ngx_log_error(levels[level], log, 0, "h2ws: %s", line);
}

static void
ngx_http_h2ws_log_socket(void *user, h2ws_log_level level, const char *line)
{
    ngx_http_h2ws_socket_t *socket = user;

    ngx_http_h2ws_log(socket->connection->log, level, line);
}

/* A stream's `user` starts with its fake connection, whose log names its client and request. */
static void
ngx_http_h2ws_log_stream(void *user, h2ws_log_level level, const char *line)
{
    ngx_connection_t *fake = user;

    ngx_http_h2ws_log(fake->log, level, line);
}

h2ws_system ngx_http_h2ws_system = {
    .now = ngx_http_h2ws_now,
    .log = ngx_http_h2ws_log_socket,
    .log_stream = ngx_http_h2ws_log_stream,
};

void
ngx_http_h2ws_lose(ngx_http_h2ws_connection_t *h2c)
{
    if (h2c->socket.connection->write->timer_set) {
        ngx_del_timer(h2c->socket.connection->write);
    }

    h2c->state = NGX_HTTP_H2WS_GONE;
    h2ws_conn_lost(h2c->engine);
    ngx_http_h2ws_wake(h2c);
}

void
ngx_http_h2ws_close(ngx_http_h2ws_connection_t *h2c)
{
    ngx_event_t *turn = &h2c->turn;

    h2ws_conn_free(h2c->engine);
    h2ws_backlog_clear(&h2c->socket.unsent);

    if (turn->posted) {
        ngx_delete_posted_event(turn);
    }

    /* TLS has been shut down already, or cannot be. */
    h2c->socket.connection->error = 1;
    h2c->role->close(h2c->socket.connection);
}

static void
ngx_http_h2ws_flush(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->socket.connection;
    ngx_event_t *turn = &h2c->turn;
    int rc = h2ws_conn_drive(h2c->engine, &h2c->role->driver, ngx_http_h2ws_buffer,
                             sizeof(ngx_http_h2ws_buffer));

    /* Its requests asked for another turn, but all that they did has been dealt with. */
    if (turn->posted) {
        ngx_delete_posted_event(turn);
    }

    if (rc == H2WS_MORE) {
        ngx_post_event(turn, &ngx_posted_next_events);

    } else if (rc == H2WS_CLOSED) {
        /* What the peer sent before it left is still to be read. */
        h2c->socket.write_failed = 1;
        c->read->ready = 1;
        c->read->available = -1;
        ngx_post_event(c->read, &ngx_posted_events);

    } else if (rc == H2WS_END && ngx_http_h2ws_shutdown_socket(c) != NGX_OK) {
        ngx_http_h2ws_lose(h2c);

    } else if (rc == H2WS_END) {
        h2c->state = NGX_HTTP_H2WS_LINGERING;
        ngx_add_timer(c->read, H2WS_LINGER);
    }
}

void
ngx_http_h2ws_set_deadline(ngx_event_t *ev, uint64_t deadline)
{
    uint64_t now = ngx_http_h2ws_now(NULL);
    ngx_msec_t delay = deadline > now ? ngx_min(deadline - now, NGX_HTTP_H2WS_LONGEST_TIMER) : 1;

    if (ev->timer_set && (ngx_msec_int_t)(ev->timer.key - ngx_current_msec - delay) > 0) {
        ngx_del_timer(ev);
    }

    if (!ev->timer_set) {
        ngx_add_timer(ev, delay);
    }
}

/* Not in the write handler, which nginx replaces while TLS has to write in order to read. */
static void
ngx_http_h2ws_send_timed_out(ngx_http_h2ws_connection_t *h2c)
{
    static const struct linger reset = {.l_onoff = 1, .l_linger = 0};

    ngx_connection_t *c = h2c->socket.connection;

    c->write->timedout = 0;
    ngx_log_error(NGX_LOG_INFO, c->log, NGX_ETIMEDOUT, "%s timed out",
                  h2c->role->role == H2WS_SERVER ? "client" : "upstream");

    if (h2c->clcf->reset_timedout_connection &&
        setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) == -1) {
        ngx_log_error(NGX_LOG_ALERT, c->log, ngx_socket_errno, "setsockopt(SO_LINGER) failed");
    }

    h2ws_conn_time_out(h2c->engine);
    ngx_http_h2ws_lose(h2c);
}

static void
ngx_http_h2ws_turn(ngx_event_t *turn)
{
    ngx_connection_t *c = turn->data;
    ngx_http_h2ws_connection_t *h2c = c->data;

    if (c->write->timedout) {
        ngx_http_h2ws_send_timed_out(h2c);
    }

    if (h2c->state == NGX_HTTP_H2WS_OPEN && !h2c->socket.write_failed) {
        ngx_http_h2ws_flush(h2c);

    } else {
        h2ws_conn_drive(h2c->engine, &h2c->role->driver, NULL, 0);
    }

    if (ngx_queue_empty(&h2c->streams) && h2c->state == NGX_HTTP_H2WS_GONE) {
        ngx_http_h2ws_close(h2c);
        return;
    }

    if (h2c->state != NGX_HTTP_H2WS_LINGERING) {
        ngx_http_h2ws_set_deadline(c->read, h2ws_conn_deadline(h2c->engine));
    }

    /* A response outlives its request while the socket or a window holds it back. */
    if (ngx_queue_empty(&h2c->streams) && !c->reusable && h2c->socket.unsent.size == 0 &&
        h2ws_conn_idle(h2c->engine)) {
        ngx_reusable_connection(c, 1);
    }
}

static void
ngx_http_h2ws_read(ngx_http_h2ws_connection_t *h2c)
{
    ngx_connection_t *c = h2c->socket.connection;
    ngx_flag_t open = h2c->state == NGX_HTTP_H2WS_OPEN;
    size_t total = 0;
    ssize_t n = NGX_AGAIN;

    h2c->socket.drained = 0;

    while (c->read->ready) {
        if (total >= NGX_HTTP_H2WS_READ_BUDGET) {
            ngx_post_event(c->read, &ngx_posted_next_events);
            return;
        }

        n = open ? ngx_http_h2ws_read_socket(&h2c->socket, ngx_http_h2ws_buffer,
                                             NGX_HTTP_H2WS_READ_BUDGET)
                 : ngx_recv(c, ngx_http_h2ws_buffer, NGX_HTTP_H2WS_READ_BUDGET);

        if (n <= 0) {
            break;
        }

        if (open) {
            h2ws_conn_feed(h2c->engine, ngx_http_h2ws_buffer, n);
        }

        total += n;
    }

    if (n == 0 || n == NGX_ERROR || h2c->socket.write_failed ||
        ngx_handle_read_event(c->read, 0) != NGX_OK) {
        ngx_http_h2ws_lose(h2c);
    }
}

static void
ngx_http_h2ws_read_handler(ngx_event_t *rev)
{
    ngx_connection_t *c = rev->data;
    ngx_http_h2ws_connection_t *h2c = c->data;

    if (c->close) {
        c->close = 0;
        h2c->role->asked_to_close(c);
        return;
    }

    if (h2c->state != NGX_HTTP_H2WS_GONE) {
        ngx_http_h2ws_read(h2c);
    }

    if (rev->timedout && h2c->state == NGX_HTTP_H2WS_LINGERING) {
        ngx_http_h2ws_lose(h2c);
    }

    rev->timedout = 0;
    h2ws_conn_drive(h2c->engine, &h2c->role->driver, NULL, 0);
    ngx_http_h2ws_wake(h2c);
}

static void
ngx_http_h2ws_write_handler(ngx_event_t *wev)
{
    ngx_connection_t *c = wev->data;

    ngx_http_h2ws_wake(c->data);
}

ngx_int_t
ngx_http_h2ws_init_connection(ngx_http_h2ws_connection_t *h2c, ngx_connection_t *c)
{
#ifdef TCP_NOTSENT_LOWAT
    /* This fails on a UNIX-domain socket, which has no such queue. */
    (void)setsockopt(c->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){NGX_HTTP_H2WS_MIN_BATCH},
                     sizeof(int));
#endif

    if ((h2c->clcf->tcp_nodelay && ngx_tcp_nodelay(c) != NGX_OK) ||
        ngx_http_h2ws_init_socket(&h2c->socket, c, ngx_max(h2c->clcf->send_timeout, 1)) != NGX_OK ||
        (h2c->engine == NULL &&
         (h2c->engine = h2ws_conn_new(h2c->role->role, &ngx_http_h2ws_system, h2c)) == NULL)) {
        return NGX_ERROR;
    }

    h2c->turn = (ngx_event_t){.data = c, .log = c->log, .handler = ngx_http_h2ws_turn};
    ngx_queue_init(&h2c->streams);

    c->data = h2c;
    c->read->handler = ngx_http_h2ws_read_handler;
    c->write->handler = ngx_http_h2ws_write_handler;
    c->read->ready = 1;
    ngx_reusable_connection(c, 0);

    return NGX_OK;
}
