/*
 * The pool: WebSockets that share HTTP/2 connections to their backends (RFC 8441).
 *
 * To its host a channel looks like an HTTP/1.1 connection. It is opened with the text of an upgrade
 * request, and gives the text of the response, then that response's body or the WebSocket's bytes.
 * The pool decides which connection carries it, when to open or retire one, what to try again, and
 * when a backend has stalled. The host supplies the sockets and TLS.
 *
 * One thread uses a pool, with all its channels and connections.
 */
#ifndef H2WS_POOL_H
#define H2WS_POOL_H

#include "h2ws_loop.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct h2ws_pool h2ws_pool;
typedef struct h2ws_channel h2ws_channel;

/* What a channel has come to. It only moves down this list, unless it is tried again. */
typedef enum {
    H2WS_CHANNEL_WAITING,    /* for a connection */
    H2WS_CHANNEL_DIAL,       /* it wants a new one: see h2ws_channel_dial() */
    H2WS_CHANNEL_SENT,       /* its request is on one; read the response */
    H2WS_CHANNEL_ALONE,      /* the backend has not seen it: free it, and use HTTP/1.1 */
    H2WS_CHANNEL_UNREACHABLE /* the same, after a connection could not be made */
} h2ws_channel_state;

/* These only note that there is work, and must not call the engine. Zero what you do not set. */
typedef struct {
    /* The channel has another state, more to read, or room to write. */
    void (*notify)(void *channel_user);
    /* The connection is to be driven. */
    void (*wake)(void *conn_user);
    void *reserved[2];
} h2ws_pool_calls;

/*
 * `calls` and `system` are kept; NULL without memory. `log` is given a connection's `user`, and the
 * system's other functions that or NULL. Free the pool after its channels and connections.
 */
H2WS_API h2ws_pool *h2ws_pool_new(const h2ws_pool_calls *calls, const h2ws_system *system);
H2WS_API void h2ws_pool_free(h2ws_pool *pool);

/* From now on a connection ends as soon as it is idle. Open channels go on, and new ones work. */
H2WS_API void h2ws_pool_shutdown(h2ws_pool *pool);

typedef struct {
    /* Any bytes that say where a connection goes and how: only equal keys share one. */
    h2ws_text key;
    uint32_t streams; /* the most channels on one connection */
    uint32_t timeout; /* the host's for connecting, in milliseconds */
    bool tls;
    bool sees_alpn; /* the host drives a connection only if ALPN has chosen HTTP/2 */
    uint32_t reserved[3];
} h2ws_backend;

#define H2WS_POOL_STREAMS 100

/*
 * `request` is the whole head of an HTTP/1.1 request. Returns H2WS_OK, after which the channel's
 * state says what is next; H2WS_NO_MEMORY; or H2WS_INVALID if it is to go on HTTP/1.1. That holds
 * for one that asks for no WebSocket, or is so odd that a backend might drop a connection over it,
 * and for a backend that lately could not share.
 */
H2WS_API int h2ws_pool_open(h2ws_pool *pool, const h2ws_backend *backend, h2ws_text request,
                            void *user, h2ws_channel **channel);

H2WS_API h2ws_channel_state h2ws_channel_get_state(const h2ws_channel *channel);

/*
 * For H2WS_CHANNEL_DIAL: gives an engine for a new connection, or NULL without memory. Once its
 * socket is connected, feed and drive it like any other, and free it at its end. It raises no event
 * of its own. Free it undriven if connecting fails.
 */
H2WS_API h2ws_conn *h2ws_channel_dial(h2ws_channel *channel, void *conn_user);

/* The `conn_user` of the connection that carries it, or NULL. */
H2WS_API void *h2ws_channel_carrier(const h2ws_channel *channel);

/* Says that ALPN has chosen no HTTP/2 for such a connection. Then free it. */
H2WS_API void h2ws_pool_no_http2(h2ws_conn *conn);

/*
 * As the functions of a stream. A 2xx reads as the 101 that the request asked for. The body of any
 * other response has a Content-Length, or lasts until H2WS_END. Write only behind a 101.
 */
H2WS_API ptrdiff_t h2ws_channel_peek(h2ws_channel *channel, const uint8_t **data);
H2WS_API void h2ws_channel_consume(h2ws_channel *channel, size_t size);
H2WS_API ptrdiff_t h2ws_channel_write(h2ws_channel *channel, const void *data, size_t size);

/* As a socket's shutdown for writing; and what it has yet to send, as TIOCOUTQ would say. */
H2WS_API void h2ws_channel_shutdown(h2ws_channel *channel);
H2WS_API size_t h2ws_channel_unsent(const h2ws_channel *channel);

/* In any state. What was written is still sent, then END_STREAM, for up to 5 s. */
H2WS_API void h2ws_channel_free(h2ws_channel *channel);

#ifdef __cplusplus
}
#endif

#endif
