/*
 * The backend of a proxied WebSocket whose client has left. It gets what the client had sent, and
 * then the end, while its own output is discarded; h2ws.h has the limits.
 */
#include "ngx_http_h2ws.h"

struct ngx_http_h2ws_linger_s {
    ngx_event_t timer;
    ngx_msec_t progress_at;
    off_t sent;       /* to the backend's socket, when that was last looked at */
    int undelivered;  /* and what the socket held then */
    size_t discarded; /* since the timer last fired */
    unsigned over : 1;
};

/* A slow backend can take long over what the socket holds, and closing could cost it that. */
static void
ngx_http_h2ws_check_delivery(ngx_http_h2ws_linger_t *linger, ngx_connection_t *backend)
{
    int undelivered = 0;

    (void)ioctl(backend->fd, TIOCOUTQ, &undelivered);

    if (backend->sent != linger->sent || undelivered < linger->undelivered) {
        linger->progress_at = ngx_current_msec;
    }

    linger->sent = backend->sent;
    linger->undelivered = undelivered;
}

/* Lets nginx relay again, or has it end the request. */
static void
ngx_http_h2ws_linger_handler(ngx_event_t *timer)
{
    ngx_http_h2ws_stream_t *s = timer->data;
    ngx_http_h2ws_linger_t *linger = s->linger;
    ngx_connection_t *backend = s->upstream->peer.connection;
    ngx_msec_t idle;

    if (backend == NULL) {
        return;
    }

    ngx_http_h2ws_check_delivery(linger, backend);
    idle = ngx_current_msec - linger->progress_at;

    if (s->lingering && linger->undelivered == 0) {
        linger->over = idle >= H2WS_LINGER;

    } else if (idle >= 5000) {
        backend->write->timedout = 1;
    }

    linger->discarded = 0;
    s->write.ready = 1;
    ngx_post_event(s->fake.write, &ngx_posted_events);
    ngx_post_event(s->fake.read, &ngx_posted_events);
}

static ngx_http_h2ws_linger_t *
ngx_http_h2ws_get_linger(ngx_http_h2ws_stream_t *s)
{
    if (s->linger == NULL && (s->linger = ngx_palloc(s->request->pool, sizeof(*s->linger)))) {
        *s->linger = (ngx_http_h2ws_linger_t){
            .timer = {.data = s, .handler = ngx_http_h2ws_linger_handler, .log = &s->log},
            .progress_at = ngx_current_msec,
        };
    }

    return s->linger;
}

/* In place of a send(): nginx ends a tunnel at a failed one, with the client's messages unread. */
ssize_t
ngx_http_h2ws_discard(ngx_http_h2ws_stream_t *s, size_t size)
{
    ngx_http_h2ws_linger_t *linger = ngx_http_h2ws_get_linger(s);

    if (linger == NULL) {
        return NGX_ERROR;
    }

    linger->discarded += size;

    if (linger->discarded >= 65536) {
        s->write.ready = 0;

        /* nginx would not move a timer that is due within 300 ms. */
        ngx_http_h2ws_del_linger_timer(s);
        ngx_event_add_timer(&linger->timer, 10);
    }

    return (ssize_t)size;
}

/*
 * The client's input has ended; returns whether nginx is to relay on until the backend closes too.
 * It would close at once, and over unread input that is a TCP reset, which costs the backend the
 * client's last messages.
 */
ngx_flag_t
ngx_http_h2ws_await_backend(ngx_http_h2ws_stream_t *s)
{
    ngx_http_upstream_t *u = s->upstream;
    ngx_connection_t *backend = u ? u->peer.connection : NULL;

    if (backend == NULL || backend->read->eof || s->fake.error) {
        return 0;
    }

    if (s->lingering) {
        return s->linger == NULL || !s->linger->over;
    }

    if (u->from_client.pos == u->from_client.last) {
        s->lingering = 1;
        return ngx_http_h2ws_shutdown_socket(backend) == NGX_OK;
    }

    return 1;
}

/* After each event. nginx's own timers do not serve here: any event restarts them. */
ngx_int_t
ngx_http_h2ws_watch_backend(ngx_http_h2ws_stream_t *s)
{
    ngx_http_h2ws_linger_t *linger;

    if (!s->closed && !s->input_ended && s->linger == NULL) {
        return NGX_OK;
    }

    linger = ngx_http_h2ws_get_linger(s);

    if (linger == NULL) {
        return NGX_ERROR;
    }

    if (!linger->timer.timer_set) {
        ngx_event_add_timer(&linger->timer, 500);
    }

    return NGX_OK;
}

void
ngx_http_h2ws_del_linger_timer(ngx_http_h2ws_stream_t *s)
{
    if (s->linger && s->linger->timer.timer_set) {
        ngx_event_del_timer(&s->linger->timer);
    }
}
