/*
 * The loop of h2ws.h, written once. A program feeds what it reads, and calls h2ws_conn_drive()
 * after that, after acting on a stream, when the socket can take more, and at the deadline.
 */
#ifndef H2WS_LOOP_H
#define H2WS_LOOP_H

#include "h2ws.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * `user` is the pointer given to h2ws_conn_new(). These functions may call anything but
 * h2ws_conn_drive() and h2ws_conn_free(). Zero the members that you do not set.
 */
typedef struct {
    void (*handle)(void *user, const h2ws_event *event);

    /*
     * Sends what earlier calls left, then `size` more bytes, which may be none. It returns H2WS_OK
     * when the socket has taken it all, H2WS_AGAIN when it has kept some, or H2WS_CLOSED. After
     * H2WS_AGAIN the buffer stays as it is, and no bytes come, until it has returned H2WS_OK.
     */
    int (*send)(void *user, const void *data, size_t size);

    /* If you offer bytes: fills a gap, and returns what h2ws_conn_fill() is to be told. */
    size_t (*fill)(void *user, const h2ws_gap *gap);

    /*
     * Optional. Output is gathered in batches of this size, which double up to the buffer's while
     * the socket keeps up. A large batch is cheaper, and a small one delays an urgent frame less.
     */
    size_t first_batch;

    void *reserved[4];
} h2ws_driver;

/*
 * Fires the timers that are due, handles every event, and sends the output through `buffer`, unless
 * its `size` is under H2WS_OUTPUT_MIN. Arm a timer for h2ws_conn_deadline() afterwards. It returns:
 *
 *   H2WS_OK      all is sent;
 *   H2WS_AGAIN   call again when the socket can take more, or with a buffer;
 *   H2WS_MORE    call again when other connections have had their turn;
 *   H2WS_END     all is sent, and h2ws_conn_finished() says what to do;
 *   H2WS_CLOSED  writing has failed: read what the peer had sent, then call h2ws_conn_lost().
 */
H2WS_API int h2ws_conn_drive(h2ws_conn *conn, const h2ws_driver *driver, void *buffer, size_t size);

/*
 * What a socket has not taken yet, for a `send` whose buffer is shared or holds TLS records. Set
 * the first two members and zero the others. The bytes are kept in memory from malloc().
 */
typedef struct {
    /* Returns how many bytes the socket took, which may be 0, or a negative number on failure. */
    ptrdiff_t (*transmit)(void *user, const void *data, size_t size);
    void *user;
    size_t size; /* how much waits */
    size_t start, replies;
    uint8_t *memory;
} h2ws_backlog;

/* Does what h2ws_driver asks of `send`. After H2WS_CLOSED the backlog is empty. */
H2WS_API int h2ws_backlog_send(h2ws_backlog *backlog, const void *data, size_t size);

/*
 * The same for what TLS sends by itself, such as its answer to a KeyUpdate. H2WS_INVALID once
 * 4 KiB of that wait behind one blocked write: the peer asks without reading, so drop it.
 */
H2WS_API int h2ws_backlog_reply(h2ws_backlog *backlog, const void *data, size_t size);

H2WS_API void h2ws_backlog_clear(h2ws_backlog *backlog);

#ifdef __cplusplus
}
#endif

#endif
