/*
 * The backend of a proxied WebSocket whose client has left. It gets what the client had sent, and
 * then the end, while its own output is discarded; h2ws.h has the limits.
 */
#include "ngx_http_h2ws.h"

struct ngx_http_h2ws_linger_s {
    ngx_event_t timer;
    off_t sent;         /* to the backend, */
    ngx_msec_t sent_at; /* and when that last grew */
    size_t discarded;   /* since the timer last fired */
};

/* Lets nginx relay again, in both directions, or tells it that the backend has timed out. */
static void
ngx_http_h2ws_linger_handler(ngx_event_t *timer)
{
    ngx_connection_t *fc = timer->data;
    ngx_http_h2ws_stream_t *s = (ngx_http_h2ws_stream_t *)fc;
    ngx_connection_t *backend = s->upstream->peer.connection;

    if (backend == NULL) {
        return;
    }

    s->linger->discarded = 0;
    s->write.ready = 1;
    backend->write->ready = 1;

    if (!s->lingering && ngx_current_msec - s->linger->sent_at >= H2WS_BACKEND_PATIENCE) {
        backend->write->timedout = 1;
    }

    ngx_post_event(fc->write, &ngx_posted_events);
    ngx_post_event(backend->write, &ngx_posted_events);
}

static ngx_http_h2ws_linger_t *
ngx_http_h2ws_get_linger(ngx_http_h2ws_stream_t *s)
{
    if (s->linger == NULL && (s->linger = ngx_palloc(s->request->pool, sizeof(*s->linger)))) {
        *s->linger = (ngx_http_h2ws_linger_t){
            .timer = {.data = &s->fake, .handler = ngx_http_h2ws_linger_handler, .log = &s->log},
            .sent_at = ngx_current_msec,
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

    if (linger->discarded >= H2WS_DISCARD_SIZE) {
        s->write.ready = 0;

        /* nginx would not move a timer that is due within 300 ms. */
        ngx_http_h2ws_del_linger_timer(s);
        ngx_event_add_timer(&linger->timer, H2WS_DISCARD_PAUSE);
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
        return s->read.timer_set;
    }

    if (u->from_client.pos == u->from_client.last) {
        s->lingering = 1;
        ngx_add_timer(&s->read, H2WS_LINGER);
        return ngx_http_h2ws_shutdown_socket(backend) == NGX_OK;
    }

    return 1;
}

/* After each event. nginx's own timers do not serve here: any event restarts them. */
ngx_int_t
ngx_http_h2ws_watch_backend(ngx_http_h2ws_stream_t *s)
{
    ngx_connection_t *backend = s->upstream->peer.connection;
    ngx_http_h2ws_linger_t *linger;

    if (backend == NULL || s->lingering || !(s->closed || s->input_ended || s->linger)) {
        return NGX_OK;
    }

    linger = ngx_http_h2ws_get_linger(s);

    if (linger == NULL) {
        return NGX_ERROR;
    }

    if (linger->sent != backend->sent) {
        linger->sent = backend->sent;
        linger->sent_at = ngx_current_msec;
    }

    if (!linger->timer.timer_set) {
        ngx_event_add_timer(&linger->timer, H2WS_BACKEND_RETRY);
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
