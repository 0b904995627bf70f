/* The life of a fake connection to a backend, and its replacement by a real one. */
#include "upstream/ngx_http_h2ws_upstream.h"

static h2ws_pool *ngx_http_h2ws_pool;

/* nginx asks a new connection's descriptor whether connecting has failed. */
static ngx_socket_t ngx_http_h2ws_sound_socket = (ngx_socket_t)-1;

ngx_http_h2ws_channel_t *
ngx_http_h2ws_get_channel(ngx_connection_t *c)
{
    return c && c->recv == ngx_http_h2ws_channel_recv ? (ngx_http_h2ws_channel_t *)c : NULL;
}

static void
ngx_http_h2ws_notify(void *user)
{
    ngx_http_h2ws_channel_t *ch = user;
    ngx_event_t *ev = ch->answered ? &ch->read : &ch->step, *wev = &ch->write;

    ch->read.ready = 1;
    ngx_post_event(ev, &ngx_posted_events);

    if (ch->answered && !wev->ready) {
        wev->ready = 1;
        ngx_post_event(wev, &ngx_posted_events);
    }
}

static void
ngx_http_h2ws_stop_event(ngx_event_t *ev)
{
    if (ev->timer_set) {
        ngx_del_timer(ev);
    }

    if (ev->posted) {
        ngx_delete_posted_event(ev);
    }
}

void
ngx_http_h2ws_close_channel(ngx_http_h2ws_channel_t *ch)
{
    h2ws_channel_free(ch->channel);
    ch->channel = NULL;

    ngx_http_h2ws_stop_event(&ch->read);
    ngx_http_h2ws_stop_event(&ch->write);
    ngx_http_h2ws_stop_event(&ch->step);

    ch->fake.fd = (ngx_socket_t)-1;
    ch->request->upstream->ssl = ch->target.tls;
}

/* ---- Going on HTTP/1.1 within the same try, which nginx's own retry would count as a failure ----
 */

static void
ngx_http_h2ws_unsend_request(ngx_http_h2ws_channel_t *ch)
{
    ngx_http_upstream_t *u = ch->request->upstream;

    if (ch->send_request) {
        u->request_bufs->buf->pos = u->request_bufs->buf->start;
        u->write_event_handler = ch->send_request;
        u->request_sent = 0;
        u->request_body_sent = 0;
        u->state->connect_time = (ngx_msec_t)-1;
        ch->fake.log->action = "connecting to upstream";
    }
}

/* What ngx_http_upstream_connect() has done to the fake. */
static void
ngx_http_h2ws_replace(ngx_http_h2ws_channel_t *ch, ngx_connection_t *c, ngx_flag_t connected)
{
    ngx_http_upstream_t *u = ch->request->upstream;
    ngx_msec_int_t left = ch->write.timer_set
                              ? (ngx_msec_int_t)(ch->write.timer.key - ngx_current_msec)
                              : (ngx_msec_int_t)u->conf->connect_timeout;

    ngx_http_h2ws_close_channel(ch);

    c->requests++;
    c->data = ch->request;
    c->read->handler = ch->read.handler;
    c->write->handler = ch->write.handler;
    c->sendfile = 0;
    u->peer.connection = c;
    u->writer.connection = c;

    ngx_add_timer(c->write, ngx_max(left, 1));

    if (connected) {
        ngx_post_event(c->write, &ngx_posted_events);
    }
}

static void
ngx_http_h2ws_go_alone(ngx_http_h2ws_channel_t *ch)
{
    ngx_peer_connection_t pc = ch->request->upstream->peer;
    ngx_pool_t *pool = ngx_create_pool(128, pc.log);
    ngx_int_t rc;

    ngx_http_h2ws_unsend_request(ch);

    rc = pool ? ngx_http_h2ws_connect_anew(&pc) : NGX_ERROR;

    if (rc == NGX_OK || rc == NGX_AGAIN) {
        pc.connection->pool = pool;
        ngx_http_h2ws_replace(ch, pc.connection, rc == NGX_OK);
        return;
    }

    if (pool) {
        ngx_destroy_pool(pool);
    }

    /* It has been logged, and nginx learns of it when it sends the request. */
    ch->failed = 1;
    ch->write.ready = 1;
    ch->write.handler(&ch->write);
}

/* ---- Opening ---- */

static void
ngx_http_h2ws_channel_step(ngx_event_t *step)
{
    ngx_http_h2ws_channel_t *ch = step->data;
    h2ws_channel_state state = h2ws_channel_get_state(ch->channel);
    ngx_event_t *ev = ch->connected ? &ch->read : &ch->write;

    ngx_http_set_log_request(ch->fake.log, ch->request);

    if (state == H2WS_CHANNEL_SENT) {
        ch->connected = 1;
        ev->ready = 1;
        ev->handler(ev);

    } else if (state > H2WS_CHANNEL_SENT ||
               (state == H2WS_CHANNEL_DIAL &&
                ngx_http_h2ws_dial(ch, ngx_http_h2ws_pool) != NGX_OK)) {
        ngx_http_h2ws_go_alone(ch);
    }
}

static ngx_int_t
ngx_http_h2ws_create_pool(void)
{
    static const h2ws_pool_calls calls = {.notify = ngx_http_h2ws_notify,
                                          .wake = ngx_http_h2ws_wake_trunk};

    if (ngx_http_h2ws_sound_socket == (ngx_socket_t)-1) {
        ngx_http_h2ws_sound_socket = ngx_socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }

    if (ngx_http_h2ws_pool == NULL) {
        ngx_http_h2ws_pool = h2ws_pool_new(&calls, &ngx_http_h2ws_system);
    }

    return ngx_http_h2ws_pool && ngx_http_h2ws_sound_socket != (ngx_socket_t)-1 ? NGX_OK
                                                                                : NGX_ERROR;
}

static void
ngx_http_h2ws_init_fake(ngx_http_h2ws_channel_t *ch)
{
    ngx_log_t *log = ch->request->connection->log;

    /* nginx leaves events that are active alone, and would add any others to epoll. */
    ch->read = (ngx_event_t){.data = ch, .log = log, .active = 1};
    ch->write = (ngx_event_t){.data = ch, .log = log, .active = 1, .write = 1};
    ch->step = (ngx_event_t){.data = ch, .log = log, .handler = ngx_http_h2ws_channel_step};

    ch->fake = (ngx_connection_t){.fd = ngx_http_h2ws_sound_socket,
                                  .type = SOCK_STREAM,
                                  .read = &ch->read,
                                  .write = &ch->write,
                                  .recv = ngx_http_h2ws_channel_recv,
                                  .send = ngx_http_h2ws_channel_send,
                                  .recv_chain = ngx_http_h2ws_channel_recv_chain,
                                  .send_chain = ngx_http_h2ws_channel_send_chain,
                                  .pool = ch->request->pool,
                                  .log = log,
                                  .sndlowat = 1,
                                  .tcp_nodelay = NGX_TCP_NODELAY_DISABLED,
                                  .tcp_nopush = NGX_TCP_NOPUSH_DISABLED};
}

ngx_int_t
ngx_http_h2ws_open_channel(ngx_http_request_t *r, ngx_uint_t streams)
{
    ngx_http_upstream_t *u = r->upstream;
    ngx_buf_t *head = u->request_bufs && !u->request_bufs->next ? u->request_bufs->buf : NULL;
    ngx_http_h2ws_channel_t *ch;
    ngx_event_t *step;
    h2ws_backend backend;

    /* Without memory or a descriptor, nginx's own attempt will say what is missing. */
    if (head == NULL || !head->temporary || r->request_body_no_buffering ||
        ngx_http_h2ws_create_pool() != NGX_OK ||
        (ch = ngx_pcalloc(r->pool, sizeof(ngx_http_h2ws_channel_t))) == NULL ||
        ngx_http_h2ws_find_target(r, &ch->target) != NGX_OK) {
        return NGX_OK;
    }

    ch->request = r;
    ngx_http_h2ws_init_fake(ch);

    backend = (h2ws_backend){.key = {(char *)ch->target.key, sizeof(ch->target.key)},
                             .streams = streams,
                             .timeout = ngx_min(u->conf->connect_timeout, INT32_MAX),
                             .tls = ch->target.tls,
                             .sees_alpn = ch->target.tls};

    /* An earlier try has moved `pos`. */
    if (h2ws_pool_open(ngx_http_h2ws_pool, &backend,
                       (h2ws_text){(char *)head->start, head->last - head->start}, ch,
                       &ch->channel) != H2WS_OK) {
        ngx_pfree(r->pool, ch);
        return NGX_OK;
    }

    /* Or nginx would start TLS on the fake. */
    u->ssl = 0;
    u->peer.connection = &ch->fake;

    step = &ch->step;
    ngx_post_event(step, &ngx_posted_events);

    return NGX_AGAIN;
}
