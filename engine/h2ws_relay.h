/*
 * The relay: the rules of a WebSocket between a client and a backend, on any transport. An HTTP/2
 * stream of h2ws.h has one built in, and so has an HTTP/1.1 connection of h2ws_upgrade.h. Use it
 * directly for any other.
 *
 * It does no I/O and holds no message. After every call that takes a relay which is not const:
 *
 *   1. h2ws_relay_pass()      with no input, both ways, for frames that the relay adds;
 *   2. h2ws_relay_verdict()   and act on it;
 *   3. h2ws_relay_deadline()  to arm one timer, and h2ws_relay_expire() when it fires.
 */
#ifndef H2WS_RELAY_H
#define H2WS_RELAY_H

#include "h2ws.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct h2ws_relay h2ws_relay;

typedef enum { H2WS_TO_BACKEND, H2WS_TO_CLIENT } h2ws_way;

/*
 * For a socket that has just opened. `extensions` says whether its 101 named any, which only
 * strict rules ask. `rules` may be NULL; `system` and `user` are as for h2ws_conn_new(). Returns
 * NULL without memory.
 */
H2WS_API h2ws_relay *h2ws_relay_new(const h2ws_rules *rules, bool extensions,
                                    const h2ws_system *system, void *user);
H2WS_API void h2ws_relay_free(h2ws_relay *relay);

typedef struct {
    const uint8_t *data;
    size_t size;
} h2ws_slice;

/*
 * Takes some of the bytes that have come for one way, split anywhere, and returns how many. `out`
 * is what to send on next, and may be empty. It is the start of `data`, or a few bytes of the
 * relay's own that stay valid until the next call for this way. Call again with the rest, until
 * none is left and `out` is empty.
 */
H2WS_API size_t h2ws_relay_pass(h2ws_relay *relay, h2ws_way way, const void *data, size_t size,
                                h2ws_slice *out);

/*
 * Under a message rate, bytes for the backend wait in your buffer. Show it all that was given out
 * and not yet delivered, in one piece. It returns how many of them may go now. While that is 0,
 * take no more from the client, and ask again at the deadline. A minute after the client has
 * ended or been drained, all that is left may go.
 */
H2WS_API size_t h2ws_relay_admit(h2ws_relay *relay, const void *data, size_t size);

/* Says whether you have stopped taking the client's bytes. That time is not held against it. */
H2WS_API void h2ws_relay_hold(h2ws_relay *relay, bool held_back);

/* Says that `size` more of the bytes that were given out have left your buffers. */
H2WS_API void h2ws_relay_delivered(h2ws_relay *relay, h2ws_way way, size_t size);

typedef enum {
    H2WS_CLIENT_READS,  /* it has made room for more output */
    H2WS_CLIENT_ENDED,  /* it sends no more, and may still read */
    H2WS_CLIENT_DEAF,   /* nothing more can be sent to it, and its input may go on */
    H2WS_CLIENT_LEFT,   /* on purpose, so the backend gets Close 1001 in its name */
    H2WS_CLIENT_LOST,   /* its transport has gone in any other way */
    H2WS_BACKEND_ENDED, /* it sends no more */
    H2WS_END_SENT,      /* see H2WS_RELAY_ENDING */
    H2WS_DRAINING       /* the server is stopping, and the drain time starts */
} h2ws_relay_news;

H2WS_API void h2ws_relay_tell(h2ws_relay *relay, h2ws_relay_news news);

/*
 * A verdict moves down this list, and the last two are final. The one way back is from CLOSING,
 * when bytes that are no frames, or that follow a Close, show that the socket is a plain pipe.
 */
typedef enum {
    H2WS_RELAY_OPEN,
    H2WS_RELAY_CLOSING,  /* one side has begun to close; go on relaying */
    H2WS_RELAY_ENDING,   /* end the client's transport behind its output; tell H2WS_END_SENT */
    H2WS_RELAY_ENDED,    /* the client has some time to end its side */
    H2WS_RELAY_OVER,     /* close the client's transport now, and the backend's behind its output */
    H2WS_RELAY_TIMED_OUT /* the same, for a client that did not answer a Ping */
} h2ws_verdict;

H2WS_API h2ws_verdict h2ws_relay_verdict(const h2ws_relay *relay);

/*
 * Whether to end the backend's transport behind its output. That comes with H2WS_RELAY_ENDING,
 * except in a drain, which still passes on what the client has under way.
 */
H2WS_API bool h2ws_relay_backend_ends(const h2ws_relay *relay);

/* When to call h2ws_relay_expire(), or H2WS_NEVER. Early calls are safe. */
H2WS_API uint64_t h2ws_relay_deadline(const h2ws_relay *relay);
H2WS_API void h2ws_relay_expire(h2ws_relay *relay);

/* H2WS_INFO_CLOSE_CODE, _MESSAGES_IN, _MESSAGES_OUT, _PIPE or _WAITING; 0 for any other. */
H2WS_API uint64_t h2ws_relay_info(const h2ws_relay *relay, h2ws_info info);

/*
 * ---- Rules as operators write them ----
 *
 * Each sets its members of `rules`. It returns NULL, or static text that says what is wrong.
 * Letter case does not matter.
 */

/* "code=N" or "abrupt". */
H2WS_API const char *h2ws_rules_parse_drain(h2ws_rules *rules, const char *word);

/* "off"; or a rate such as "100/s", "100r/s" or "30/m", then "burst=N" and "close" if wanted. */
H2WS_API const char *h2ws_rules_parse_rate(h2ws_rules *rules, const char *const *words,
                                           size_t count);

/*
 * ---- Lingering on a backend ----
 *
 * Once the client has gone, its backend still gets what the client had sent, and then the end.
 * Closing at once, over unread input, would reset the connection and cost the backend those bytes.
 * Meanwhile its output is read and discarded, since it may have to write in order to read on.
 */

/* Start it zeroed. Times are milliseconds on any monotonic clock. */
typedef struct {
    uint64_t progress_at, check_at, resume_at, written;
    uint32_t undelivered, discarded;
    bool started, shut;
} h2ws_linger;

/* Does nothing the second time. */
H2WS_API void h2ws_linger_start(h2ws_linger *linger, uint64_t now);

/* Counts discarded bytes, and returns whether more may be read now. `size` may be 0. */
H2WS_API bool h2ws_linger_discard(h2ws_linger *linger, uint64_t now, size_t size);

/* Call before a check while H2WS_INFO_WAITING is set: the backend has had nothing to take. */
H2WS_API void h2ws_linger_excuse(h2ws_linger *linger, uint64_t now);

/* When to call h2ws_linger_check(), and to try reading again. */
H2WS_API uint64_t h2ws_linger_deadline(const h2ws_linger *linger);

/*
 * `written` is all that the backend's socket has taken, `undelivered` what it still holds
 * (TIOCOUTQ), and `shut` whether you have shut it down for writing. Returns H2WS_AGAIN to go on.
 * Otherwise close it: it had all and did not close (H2WS_END), or takes nothing (H2WS_CLOSED).
 */
H2WS_API int h2ws_linger_check(h2ws_linger *linger, uint64_t now, uint64_t written,
                               uint32_t undelivered, bool shut);

#ifdef __cplusplus
}
#endif

#endif
