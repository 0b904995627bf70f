/* The life of a WebSocket on HTTP/1.1: its events, its timer and its end. */
#include "websocket/ngx_http_h2ws_upgrade.h"

static void
ngx_http_h2ws_free_upgrade(void *data)
{
    ngx_http_h2ws_upgrade_t *up = data;

    h2ws_upgrade_free(up->engine);
    h2ws_backlog_clear(&up->socket.unsent);
}

/* A request's context would not outlast a redirect, and the connection has no place for one. */
ngx_http_h2ws_upgrade_t *
ngx_http_h2ws_get_upgrade(ngx_connection_t *c)
{
    return ngx_http_h2ws_find_cleanup(c->pool, ngx_http_h2ws_free_upgrade);
}

static void
ngx_http_h2ws_raise(ngx_event_t *ev)
{
    ev->ready = 1;
    ngx_post_event(ev, &ngx_posted_events);
}

int
ngx_http_h2ws_drive_upgrade(ngx_http_h2ws_upgrade_t *up)
{
    ngx_connection_t *c = up->socket.connection;
    int rc = h2ws_upgrade_drive(up->engine, up->held_back);

    /* The engine knows nothing of the 101, or of what TLS sends by itself. */
    if (rc == H2WS_OK && up->socket.unsent.size) {
        rc = ngx_http_h2ws_write(up, NULL, 0) == H2WS_AGAIN ? H2WS_AGAIN : H2WS_OK;
    }

    if (up->closing && (rc == H2WS_END || rc == H2WS_CLOSED)) {
        up->closing = 0;
        c->read->eof |= rc == H2WS_CLOSED || h2ws_upgrade_info(up->engine, H2WS_INFO_PEER_ENDED);
        ngx_http_h2ws_raise(c->write);
    }

    /* This keeps nginx from ending the request over unsent bytes, or an unanswered Close. */
    if (rc == H2WS_AGAIN || up->closing) {
        c->buffered |= NGX_HTTP_H2WS_BUFFERED;

    } else {
        c->buffered &= ~NGX_HTTP_H2WS_BUFFERED;
    }

    return rc;
}

/* The descriptor stays until the handler has read what is left, and ends the request. */
static void
ngx_http_h2ws_drop_client(ngx_http_h2ws_upgrade_t *up)
{
    ngx_connection_t *c = up->socket.connection;

    up->closed = 1;
    (void)ngx_shutdown_socket(c->fd, SHUT_RDWR);

    if (up->tunnel) {
        up->tunnel->client_left = 1;
    }

    ngx_http_h2ws_raise(c->read);
    ngx_http_h2ws_raise(c->write);
}

static void
ngx_http_h2ws_upgrade_turn(ngx_event_t *turn)
{
    ngx_http_h2ws_upgrade_t *up = turn->data;
    ngx_connection_t *c = up->socket.connection;
    ngx_flag_t waited = turn->timedout && h2ws_upgrade_info(up->engine, H2WS_INFO_WAITING);
    const uint8_t *data;
    ptrdiff_t due;
    int rc;

    turn->timedout = 0;

    if (ngx_http_h2ws_is_lingering(c)) {
        return;
    }

    if (up->tunnel == NULL || up->closing) {
        ngx_http_h2ws_read_ahead(up);
    }

    /* No backend takes what comes before the answer. */
    if (up->closing && (due = h2ws_upgrade_peek(up->engine, &data)) > 0) {
        h2ws_upgrade_consume(up->engine, due);
        ngx_post_event(c->read, &ngx_posted_next_events);
    }

    rc = ngx_http_h2ws_drive_upgrade(up);

    if (rc == H2WS_END && !up->shut) {
        up->shut = 1;
        (void)ngx_http_h2ws_shutdown_socket(c);

    } else if (rc == H2WS_CLOSED && !up->closed) {
        ngx_http_h2ws_drop_client(up);
    }

    /* Any event restarts the handler's timers, so it gets one only if the client has spoken. */
    due = h2ws_upgrade_peek(up->engine, &data);

    if (due == H2WS_END && (c->read->eof || (up->tunnel && up->tunnel->input_ended))) {
        due = H2WS_AGAIN;
    }

    if (waited || (due != H2WS_AGAIN && !c->read->ready)) {
        ngx_http_h2ws_raise(c->read);
    }

    ngx_http_h2ws_set_deadline(turn, h2ws_upgrade_deadline(up->engine));
}

/* Nchan gives up on seeing that the client has closed, with its last messages unread. */
static void
ngx_http_h2ws_defer_eof(ngx_http_h2ws_upgrade_t *up)
{
    const uint8_t *data;

    up->hung_up = 1;
    ngx_http_h2ws_read_ahead(up);

    if (h2ws_upgrade_peek(up->engine, &data) > 0 ||
        h2ws_upgrade_info(up->engine, H2WS_INFO_WAITING)) {
        up->socket.connection->read->pending_eof = 0;
    }
}

/* Returns whether the handler is to see the event. */
static ngx_flag_t
ngx_http_h2ws_note_read_event(ngx_http_h2ws_upgrade_t *up)
{
    ngx_connection_t *c = up->socket.connection;
    ngx_event_t *turn = &up->turn;

    if (c->close && !c->error && c->idle) {
        c->close = 0;
        c->idle = 0;
        h2ws_upgrade_tell(up->engine, H2WS_DRAINING);

        /* This is outside the event loop, which would sleep on an event posted as usual. */
        ngx_post_event(turn, &ngx_posted_next_events);
        return 0;
    }

    up->unread = !h2ws_upgrade_info(up->engine, H2WS_INFO_PEER_ENDED);

    if (c->close) {
        h2ws_upgrade_quit(up->engine, H2WS_CAUSE_HOST_RESET);

    } else if (up->closing) {
        ngx_http_h2ws_wake_upgrade(up);
        return 0;

    } else if (c->read->pending_eof && up->tunnel) {
        up->tunnel->client_left = 1;

    } else if (c->read->pending_eof) {
        ngx_http_h2ws_defer_eof(up);
    }

    return 1;
}

/* Stands before nginx's handler, for both of the client's events. */
static void
ngx_http_h2ws_upgrade_handler(ngx_event_t *ev)
{
    ngx_connection_t *c = ev->data;
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_get_upgrade(c);

    if (!ev->write && !ngx_http_h2ws_note_read_event(up)) {
        return;
    }

    up->handler(ev);

    if (c->destroyed || ngx_http_h2ws_is_lingering(c)) {
        return;
    }

    if (up->tunnel) {
        up->held_back = c->read->ready;
    }

    ngx_http_h2ws_wake_upgrade(up);
}

/* Runs before the request is logged. */
static void
ngx_http_h2ws_report_ending(void *data)
{
    ngx_http_h2ws_upgrade_t *up = data;
    ngx_connection_t *c = up->socket.connection;

    if (c->timedout || (up->tunnel && up->tunnel->timed_out)) {
        h2ws_upgrade_quit(up->engine, H2WS_CAUSE_TIMEOUT);

    } else if (up->tunnel && up->tunnel->client_left) {
        h2ws_upgrade_tell(up->engine, H2WS_CLIENT_LOST);
    }
}

static void
ngx_http_h2ws_stop_turns(void *data)
{
    ngx_event_t *turn = data;

    if (turn->timer_set) {
        ngx_del_timer(turn);
    }

    if (turn->posted) {
        ngx_delete_posted_event(turn);
    }
}

static size_t
ngx_http_h2ws_queued(void *user)
{
    return ngx_http_h2ws_undelivered(((ngx_http_h2ws_socket_t *)user)->connection);
}

static void
ngx_http_h2ws_upgrade_ordered(void *up)
{
    ngx_http_h2ws_wake_upgrade(up);
}

static ngx_http_h2ws_upgrade_t *
ngx_http_h2ws_create_upgrade(ngx_http_request_t *r, const h2ws_rules *rules, ngx_flag_t extensions)
{
    static const h2ws_socket socket = {.send = ngx_http_h2ws_write, .queued = ngx_http_h2ws_queued};

    ngx_http_core_loc_conf_t *clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    ngx_connection_t *c = r->connection;
    ngx_pool_cleanup_t *release = ngx_pool_cleanup_add(c->pool, sizeof(ngx_http_h2ws_upgrade_t));
    ngx_pool_cleanup_t *stop = ngx_pool_cleanup_add(r->pool, 0);
    ngx_http_cleanup_t *report = ngx_http_cleanup_add(r, 0);
    ngx_http_h2ws_upgrade_t *up;
    h2ws_listing listing;

    if (release == NULL || stop == NULL || report == NULL) {
        return NULL;
    }

    up = release->data;
    *up = (ngx_http_h2ws_upgrade_t){.request = r, .in_head = 1, .unread = 1};

    /* Only a drain is a reason for an old worker to stay. */
    up->turn = (ngx_event_t){.data = up,
                             .log = c->log,
                             .handler = ngx_http_h2ws_upgrade_turn,
                             .cancelable = rules->drain == 0};

    if (ngx_http_h2ws_init_socket(&up->socket, c, 0) != NGX_OK) {
        return NULL;
    }

    up->engine = h2ws_upgrade_new(rules, extensions, ngx_min(clcf->send_timeout, INT32_MAX),
                                  &socket, &ngx_http_h2ws_system, up);

    if (up->engine == NULL) {
        return NULL;
    }

    release->handler = ngx_http_h2ws_free_upgrade;
    stop->handler = ngx_http_h2ws_stop_turns;
    stop->data = &up->turn;
    report->handler = ngx_http_h2ws_report_ending;
    report->data = up;

    listing = ngx_http_h2ws_describe(r, ngx_http_h2ws_upgrade_ordered, up);

    return h2ws_upgrade_list(up->engine, ngx_http_h2ws_seat, &listing) == H2WS_OK ? up : NULL;
}

/* The 101 leaves at once, so that all later output is the WebSocket's. */
static ngx_int_t
ngx_http_h2ws_send_upgrade(ngx_http_h2ws_upgrade_t *up, ngx_http_output_header_filter_pt filter)
{
    ngx_http_request_t *r = up->request;
    ngx_connection_t *c = r->connection;
    ngx_int_t rc = filter(r);

    /* Not through the write filter, which limit_rate may stop. */
    if (rc != NGX_ERROR && r->out) {
        rc = c->send_chain(c, r->out, 0) == NGX_CHAIN_ERROR ? NGX_ERROR : NGX_OK;
        r->out = NULL;
        c->buffered &= ~NGX_HTTP_WRITE_BUFFERED;
    }

    up->in_head = 0;

    return rc;
}

ngx_int_t
ngx_http_h2ws_open_upgrade(ngx_http_request_t *r, const h2ws_rules *rules, ngx_flag_t extensions,
                           ngx_http_output_header_filter_pt filter)
{
    ngx_http_h2ws_upgrade_t *up = ngx_http_h2ws_create_upgrade(r, rules, extensions);
    ngx_connection_t *c = r->connection;
    ngx_http_upstream_t *u = r->upstream;
    ngx_buf_t *early = r->header_in;

    if (up == NULL) {
        return NGX_ERROR;
    }

    if (u && u->upgrade && u->peer.connection &&
        (up->tunnel = ngx_http_h2ws_open_tunnel(r)) == NULL) {
        return NGX_ERROR;
    }

    up->handler = c->read->handler;
    c->read->handler = ngx_http_h2ws_upgrade_handler;
    c->write->handler = ngx_http_h2ws_upgrade_handler;
    c->recv = ngx_http_h2ws_upgrade_recv;
    c->send = ngx_http_h2ws_upgrade_send;
    c->send_chain = ngx_http_h2ws_upgrade_send_chain;

    /* The engine has to see every byte, and the proxy's end. */
    r->main_filter_need_in_memory = 1;
    c->need_last_buf = up->tunnel != NULL;

    /* No request may follow, even if the handler has not said so. */
    r->keepalive = 0;

    /* Closing over unread input would reset the connection, and cost the client its Close. */
    r->lingering_close = 1;

    /* nginx tells a connection that it takes for idle of a reload. */
    c->idle = rules->drain && !ngx_exiting;

    if (ngx_exiting) {
        h2ws_upgrade_tell(up->engine, H2WS_DRAINING);
    }

    /* Handlers would take these from the buffer, past recv(). */
    h2ws_upgrade_store(up->engine, early->pos, early->last - early->pos);
    early->pos = early->last;

    /* After a deferred accept, nginx has not yet asked for read events. */
    c->read->ready &= c->read->active;

    if (ngx_handle_read_event(c->read, 0) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_http_h2ws_wake_upgrade(up);

    return ngx_http_h2ws_send_upgrade(up, filter);
}
