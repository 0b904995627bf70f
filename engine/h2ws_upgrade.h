/*
 * A WebSocket whose client is on HTTP/1.1, from its 101 on. It is held to the same rules as one on
 * an HTTP/2 stream, and ends with the same log variables. The host reads both sockets and writes to
 * the backend's; the engine writes to the client's, through `send`.
 *
 * Call h2ws_upgrade_drive() after each batch of other calls, when the client's socket can take
 * more, and at the deadline. Then look at h2ws_upgrade_peek(), since bytes may be due.
 */
#ifndef H2WS_UPGRADE_H
#define H2WS_UPGRADE_H

#include "h2ws_relay.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct h2ws_upgrade h2ws_upgrade;

/*
 * Whether the value of an Upgrade field names WebSocket. Ask about the 101's field, or about the
 * request's if the 101 has none, and leave any other protocol alone.
 */
H2WS_API bool h2ws_upgrade_is_websocket(h2ws_text protocols);

/*
 * Whether to answer 400 to a WebSocket request that has a body. Many backends would take it for the
 * first frames, and it passes before there is a relay to enforce a limit.
 */
H2WS_API bool h2ws_upgrade_forbids_body(const h2ws_rules *rules);

/* The client's socket. These functions must not call the engine. Zero what you do not set. */
typedef struct {
    /*
     * Sends what earlier calls left, then `size` more bytes, which may be none. It returns H2WS_OK
     * when the socket has taken it all, H2WS_AGAIN when it has kept a copy of some, or H2WS_CLOSED.
     * After H2WS_AGAIN no bytes come until it has returned H2WS_OK. See h2ws_backlog_send().
     */
    int (*send)(void *user, const void *data, size_t size);

    /* Optional: what the socket still holds (TIOCOUTQ), which tells a slow client from a dead one.
     */
    size_t (*queued)(void *user);

    void *reserved[2];
} h2ws_socket;

/*
 * For a 101 to `Upgrade: websocket`; see h2ws_relay_new(). `socket`, `system` and `user` are kept.
 * A client that takes no output for `send_timeout` while its WebSocket closes is given up.
 */
H2WS_API h2ws_upgrade *h2ws_upgrade_new(const h2ws_rules *rules, bool extensions,
                                        uint32_t send_timeout, const h2ws_socket *socket,
                                        const h2ws_system *system, void *user);
H2WS_API void h2ws_upgrade_free(h2ws_upgrade *upgrade);

/*
 * Takes all of these bytes from the client, and returns how many at their start go on to the
 * backend as they lie, which is usually all. Whatever else is to follow them is kept for
 * h2ws_upgrade_peek().
 */
H2WS_API size_t h2ws_upgrade_feed(h2ws_upgrade *upgrade, const void *data, size_t size);

/*
 * The same, but all is kept: for the bytes that came behind the request, and to hear the client
 * while the backend does not read. Read no more than the room for that, which is a stream's window.
 */
H2WS_API void h2ws_upgrade_store(h2ws_upgrade *upgrade, const void *data, size_t size);
H2WS_API size_t h2ws_upgrade_room(const h2ws_upgrade *upgrade);

/*
 * Points `data` at bytes for the backend, until the next call, and returns their count. With none:
 *
 *   H2WS_AGAIN   read the client, unless H2WS_INFO_WAITING is set;
 *   H2WS_END     the backend gets nothing more, so shut its socket down and linger on it.
 */
H2WS_API ptrdiff_t h2ws_upgrade_peek(h2ws_upgrade *upgrade, const uint8_t **data);
H2WS_API void h2ws_upgrade_consume(h2ws_upgrade *upgrade, size_t size);

/*
 * Takes all of these bytes from the backend. After H2WS_AGAIN some wait, so write no more while
 * h2ws_upgrade_drive() says the same. H2WS_CLOSED if the client is gone: keep reading it, and
 * linger on the backend. Bytes behind the relay's own Close are dropped, with H2WS_OK.
 */
H2WS_API int h2ws_upgrade_write(h2ws_upgrade *upgrade, const void *data, size_t size);

/*
 * H2WS_CLIENT_ENDED when reading meets the end, H2WS_CLIENT_LOST when it fails, H2WS_CLIENT_DEAF
 * for one that has gone with input unread, H2WS_BACKEND_ENDED and H2WS_DRAINING. A client that ends
 * without a Close may still be written to, for as long as the host likes.
 */
H2WS_API void h2ws_upgrade_tell(h2ws_upgrade *upgrade, h2ws_relay_news news);

/* The host ends it at once: H2WS_CAUSE_TIMEOUT by a timer of its own, or H2WS_CAUSE_HOST_RESET. */
H2WS_API void h2ws_upgrade_quit(h2ws_upgrade *upgrade, h2ws_cause cause);

/*
 * Fires the timers that are due, and sends what waits. `held_back` says that you have stopped
 * reading the client, for a slow backend. Arm a timer for the deadline afterwards. It returns:
 *
 *   H2WS_OK      all is sent;
 *   H2WS_AGAIN   call again when the socket can take more;
 *   H2WS_END     all is sent and nothing follows: shut the socket down for writing, and read on;
 *   H2WS_CLOSED  the client is of no more use. The backend still gets what peek gives.
 */
H2WS_API int h2ws_upgrade_drive(h2ws_upgrade *upgrade, bool held_back);
H2WS_API uint64_t h2ws_upgrade_deadline(const h2ws_upgrade *upgrade);

/* As h2ws_relay_info(), and H2WS_INFO_BYTES_IN, _BYTES_OUT and _PEER_ENDED. */
H2WS_API uint64_t h2ws_upgrade_info(const h2ws_upgrade *upgrade, h2ws_info info);

/* As h2ws_stream_variable(). There is no "stream_id". */
H2WS_API size_t h2ws_upgrade_variable(const h2ws_upgrade *upgrade, unsigned index,
                                      char text[H2WS_VARIABLE_SIZE]);

#ifdef __cplusplus
}
#endif

#endif
