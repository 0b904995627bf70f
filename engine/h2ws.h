/*
 * h2ws: HTTP/2 and WebSockets over HTTP/2 (RFC 9113, 7541, 9218, 8441, 6455), without I/O.
 *
 * A host drives each connection from one thread at a time, in this loop:
 *
 *   1. h2ws_conn_feed()      all that one read brought;
 *   2. h2ws_conn_event()     until there is none left;
 *   3. h2ws_stream_*()       to act on streams;
 *   4. h2ws_conn_output()    late in the turn, until it has nothing or the socket blocks;
 *   5. h2ws_conn_deadline()  to arm one timer, and h2ws_conn_expire() when it fires.
 *
 * Any call may raise events, queue output or move the deadline, so steps 2, 4 and 5 follow every
 * batch of calls. A stream's frames are encoded only in step 4: until then a reset retracts them,
 * and END_STREAM joins the last one. h2ws_loop.h has steps 2, 4 and 5 as one call.
 *
 * The engine alone decides when a stream is closed. A handle stays valid, and what arrived stays
 * readable, until h2ws_stream_release(). On a closed stream every write returns H2WS_CLOSED and
 * queues nothing. Arguments are copied unless a comment says otherwise.
 */
#ifndef H2WS_H
#define H2WS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define H2WS_VERSION "0.2.0"

#ifndef H2WS_API
#define H2WS_API __attribute__((visibility("default")))
#endif

typedef struct h2ws_conn h2ws_conn;
typedef struct h2ws_stream h2ws_stream;

/* Results. Functions that count bytes return a count, or one of the negative values. */
enum {
    H2WS_MORE = 1, /* see h2ws_conn_drive() */
    H2WS_OK = 0,
    H2WS_AGAIN = -1,       /* not now; a READABLE or WRITABLE event follows */
    H2WS_END = -2,         /* everything has been read, and nothing is missing */
    H2WS_CLOSED = -3,      /* the stream or the connection can no longer do this */
    H2WS_INVALID = -4,     /* a wrong argument, or a call out of order */
    H2WS_NO_MEMORY = -5,   /* the allocator failed; a stream concerned has been reset */
    H2WS_BAD_UPGRADE = -6, /* see h2ws_stream_respond() */
    H2WS_BAD_STATUS = -7   /* see h2ws_stream_answer() */
};

/* RFC 9113 section 7. */
typedef enum {
    H2WS_NO_ERROR,
    H2WS_PROTOCOL_ERROR,
    H2WS_INTERNAL_ERROR,
    H2WS_FLOW_CONTROL_ERROR,
    H2WS_SETTINGS_TIMEOUT,
    H2WS_STREAM_CLOSED,
    H2WS_FRAME_SIZE_ERROR,
    H2WS_REFUSED_STREAM,
    H2WS_CANCEL,
    H2WS_COMPRESSION_ERROR,
    H2WS_CONNECT_ERROR,
    H2WS_ENHANCE_YOUR_CALM,
    H2WS_INADEQUATE_SECURITY,
    H2WS_HTTP_1_1_REQUIRED
} h2ws_error;

/* Why a stream closed. */
typedef enum {
    H2WS_CAUSE_NONE,             /* it is open */
    H2WS_CAUSE_COMPLETE,         /* both sides ended, or the response did and the rest was moot */
    H2WS_CAUSE_PEER_RESET,       /* RST_STREAM arrived */
    H2WS_CAUSE_HOST_RESET,       /* the host reset it, or released it unfinished */
    H2WS_CAUSE_STREAM_ERROR,     /* the peer broke a rule on this stream */
    H2WS_CAUSE_CONNECTION_ERROR, /* either side ended the connection with an error */
    H2WS_CAUSE_CONNECTION_LOST,  /* the transport went away */
    H2WS_CAUSE_REFUSED,          /* it was never processed, and is safe to retry */
    H2WS_CAUSE_TIMEOUT,          /* a body, a window or a Pong did not come in time */
    H2WS_CAUSE_UNSUPPORTED       /* the server does not offer extended CONNECT */
} h2ws_cause;

/* Names for messages, such as "CANCEL" and "peer_reset". Static text, for any value. */
H2WS_API const char *h2ws_error_name(uint32_t error);
H2WS_API const char *h2ws_cause_name(h2ws_cause cause);

/* ---- Metrics ---- */

/*
 * Counters and gauges for any number of connections that one thread drives. Start it zeroed. It
 * holds no pointers, so it may live in shared memory, where others may read it at any time.
 */
typedef struct {
    uint64_t slots[64];
} __attribute__((aligned(8))) h2ws_metrics;

/* Adds `part` to `total`. The gauges of a part whose writer is not `alive` are left out. */
H2WS_API void h2ws_metrics_add(h2ws_metrics *total, const h2ws_metrics *part, bool alive);

/* Writes Prometheus text like snprintf(). H2WS_METRICS_TEXT bytes are enough. */
H2WS_API size_t h2ws_metrics_format(const h2ws_metrics *metrics, char *text, size_t size);
#define H2WS_METRICS_TEXT 8192
#define H2WS_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* ---- Connections ---- */

typedef enum { H2WS_SERVER, H2WS_CLIENT } h2ws_role;

typedef enum {
    H2WS_LOG_TRACE, /* one line for a frame, with H2WS_OPT_TRACE */
    H2WS_LOG_INFO,  /* the peer broke a rule, or timed out */
    H2WS_LOG_WARN,  /* the peer passed a limit */
    H2WS_LOG_ERROR  /* a fault on this side: memory, a handler's response, a backend's frames */
} h2ws_log_level;

/*
 * What the engine needs from outside. These functions must not call the engine. `user` is the
 * pointer given to h2ws_conn_new(). Zero the members that you do not set: the first four then are
 * malloc(), free(), h2ws_now() and OpenSSL's RAND_bytes().
 */
typedef struct {
    void *(*allocate)(void *user, size_t size); /* may return NULL */
    void (*release)(void *user, void *memory, size_t size);
    uint64_t (*now)(void *user);                          /* monotonic milliseconds; called often */
    void (*random)(void *user, void *bytes, size_t size); /* unpredictable */
    /* Optional. `line` is printable ASCII, and names the stream where there is one. */
    void (*log)(void *user, h2ws_log_level level, const char *line);
    h2ws_metrics *metrics; /* optional */
    /* Optional. Takes the lines about a stream that you hold and gave a user pointer. */
    void (*log_stream)(void *stream_user, h2ws_log_level level, const char *line);
    void *reserved[3];
} h2ws_system;

/* The default clock: CLOCK_MONOTONIC in milliseconds. */
H2WS_API uint64_t h2ws_now(void);

/* Times are in milliseconds and sizes in bytes. Defaults are in brackets; (0) means 0 is off. */
typedef enum {
    H2WS_OPT_MAX_STREAMS,     /* concurrent streams, and running handlers [256] */
    H2WS_OPT_MAX_HEADER_LIST, /* decoded fields plus 32 each; a larger request gets 431 [65536] */
    H2WS_OPT_MAX_REQUESTS,    /* h2ws_conn_retire() with this many requests (0) [0] */
    H2WS_OPT_WINDOW,          /* a stream's first receive window [65535] */
    H2WS_OPT_MAX_WINDOW,      /* what it grows to while the host keeps up [2 MiB] */
    H2WS_OPT_WINDOW_GROWTH,   /* the sum of that growth on one connection [8 MiB] */
    H2WS_OPT_MAX_DATA_FRAME,  /* the largest DATA payload sent [16384] */
    H2WS_OPT_HEADER_TIMEOUT,  /* for the preface, and for each header block (0) [60 s] */
    H2WS_OPT_IDLE_TIMEOUT,    /* without a stream (0) [server 75 s, client 0] */
    H2WS_OPT_WEBSOCKET,       /* offer extended CONNECT [1] */
    H2WS_OPT_STRICT,          /* keep the letter of the RFCs; see docs/rules.md [0] */
    H2WS_OPT_TRACE,           /* log each frame [0] */
    H2WS_OPT_PADDING,         /* the most random padding on DATA and HEADERS, up to 255 (0) [0] */
    H2WS_OPT_MAX_FLOW_ERRORS, /* GOAWAY past this many streams that broke flow control (0) [0] */
    H2WS_OPT_DISTANT_WINDOW,  /* further window that the bodies of a distant peer share (0) [0] */
    H2WS_OPT_SHOW_MISTAKES,   /* the host answers a request with a `mistake`, not the engine [0] */

    /* These can also be set for one stream. */
    H2WS_OPT_BODY_TIMEOUT = 16, /* while a read waits for body bytes (0) [server 60 s, client 0] */
    H2WS_OPT_SEND_TIMEOUT,      /* while flow control holds output back (0) [60 s] */
    H2WS_OPT_PING,              /* Ping a silent WebSocket; end it after as long again (0) [0] */
    H2WS_OPT_DRAIN,             /* see h2ws_conn_shutdown() (0) [0] */
    H2WS_OPT_MAX_MESSAGE,       /* from the peer, else Close 1009 (0) [0; message API 16 MiB] */
    H2WS_OPT_TIME_STALLS,       /* the send timeout ends an open WebSocket whose writer waits [0] */
    H2WS_OPT_TRUST_LENGTH, /* a body of its declared length waits this long for its end (0) [0] */
    H2WS_OPT_DRAIN_CODE    /* of the Close that a drain sends, or H2WS_ABRUPT for none [1012] */
} h2ws_option;

/* The code that a client reports when its WebSocket ends without a Close. */
#define H2WS_ABRUPT 1006

/* The values that the modules use for the options of these names. */
#define H2WS_TRUST_LENGTH 2000
#define H2WS_DISTANT_WINDOW (16 << 20)

/*
 * Returns NULL without memory. `system` and `user` are kept, and must outlive the last stream. A
 * NULL `system` has all the defaults.
 */
H2WS_API h2ws_conn *h2ws_conn_new(h2ws_role role, const h2ws_system *system, void *user);

/*
 * Closes every stream silently and gives up the handle. The memory goes with the last stream
 * handle. To get the CLOSED events first, call h2ws_conn_lost() and pull them.
 */
H2WS_API void h2ws_conn_free(h2ws_conn *conn);

/*
 * H2WS_INVALID for an unknown option or a value out of range (the most is 2^31 - 1), and for one
 * that SETTINGS carries (streams, header list, window, WebSocket) after the first input or output.
 */
H2WS_API int h2ws_conn_set(h2ws_conn *conn, h2ws_option option, uint64_t value);

/* For cleartext ports: H2WS_OK if these first bytes are HTTP/2, H2WS_INVALID, or H2WS_AGAIN. */
H2WS_API int h2ws_match_preface(const void *data, size_t size);
#define H2WS_PREFACE_SIZE 24

/* Takes all of the input, preface included, split anywhere. H2WS_CLOSED once it takes no more. */
H2WS_API int h2ws_conn_feed(h2ws_conn *conn, const void *data, size_t size);

typedef struct {
    const char *data; /* followed by a NUL when the engine made it */
    size_t size;
} h2ws_text;

typedef struct {
    h2ws_text name;
    h2ws_text value;
} h2ws_field;

/*
 * A checked request, response or trailer section. It belongs to its stream, and the engine does
 * not touch it again before h2ws_stream_release(). Names are lower-case tokens, and values hold no
 * CR, LF or NUL. Cookie crumbs are joined. Host is not among the fields: it is `authority`.
 *
 * A WebSocket request reads as on HTTP/1.1: GET with Upgrade, Connection, a fresh
 * Sec-WebSocket-Key and no body. A plain CONNECT has no scheme and no path.
 */
typedef struct {
    h2ws_text method, scheme, authority, path; /* of a request; empty otherwise */
    const h2ws_field *fields;
    size_t count;
    int64_t content_length; /* -1 if not given */
    int status;             /* of a response; 0 otherwise */
    bool has_body;          /* DATA or trailers may follow */
    bool websocket;

    /*
     * Only with H2WS_OPT_SHOW_MISTAKES: what is wrong with this request, as words that follow
     * "sent". Answer 400 and pass it to no one. Its method and path may be any text without CR, LF
     * or NUL; a field or an authority that is at fault has been left out.
     */
    const char *mistake;
} h2ws_head;

typedef enum {
    H2WS_EVENT_HEAD,     /* a request, which hands you the stream; or a response, 1xx included */
    H2WS_EVENT_READABLE, /* more bytes, or their end; not raised for a head without a body */
    H2WS_EVENT_WRITABLE, /* after a short write, and when the last offered byte is taken */
    H2WS_EVENT_CLOSED    /* exactly once, and last */
} h2ws_event_type;

typedef struct {
    h2ws_event_type type;
    h2ws_stream *stream;   /* NULL in the one case that h2ws_stream_release() describes */
    void *user;            /* from h2ws_stream_set_user() */
    const h2ws_head *head; /* with H2WS_EVENT_HEAD */
} h2ws_event;

/*
 * False when there is no event. A request that closed before it was pulled is never seen. While
 * the host holds H2WS_OPT_MAX_STREAMS handles, closed ones too, further requests wait, and are
 * refused after the header timeout.
 *
 * A request with a Content-Length of 0 waits for its END_STREAM, for the connection's body timeout
 * or, if that is off, its header timeout.
 */
H2WS_API bool h2ws_conn_event(h2ws_conn *conn, h2ws_event *event);

/* Room in the output for the next `size` bytes that a stream offered. */
typedef struct {
    void *user; /* the stream's */
    uint8_t *data;
    size_t size; /* 0: there is no gap */
} h2ws_gap;

/*
 * Writes output to `buffer` and returns its size; those bytes are committed. A `size` under
 * H2WS_OUTPUT_MIN gets nothing. It may stop early, so that an urgent stream can refill: pull
 * events, and call again until it returns 0 with no gap.
 *
 * It also stops at a frame of offered bytes, and describes it in `gap`, which may be NULL if you
 * never offer. Copy the bytes there and call h2ws_conn_fill() before anything else; or, if they
 * are not at hand yet, h2ws_stream_pause().
 */
H2WS_API size_t h2ws_conn_output(h2ws_conn *conn, void *buffer, size_t size, h2ws_gap *gap);
#define H2WS_OUTPUT_MIN 32

/*
 * Commits the first `size` bytes of the gap, and returns how much longer the output has become.
 * A `size` of 0 says that they cannot be had, and resets the stream.
 */
H2WS_API size_t h2ws_conn_fill(h2ws_conn *conn, size_t size);

/* When to call h2ws_conn_expire(), on the system's clock, or H2WS_NEVER. Early calls are safe. */
H2WS_API uint64_t h2ws_conn_deadline(const h2ws_conn *conn);
H2WS_API void h2ws_conn_expire(h2ws_conn *conn);
#define H2WS_NEVER UINT64_MAX

/*
 * Starts a graceful end: GOAWAY in two stages, after which open streams finish. WebSockets stay
 * open, unless `drain` is true and they have an H2WS_OPT_DRAIN time: then each gets a Close with
 * its H2WS_OPT_DRAIN_CODE at a random moment within it. It may be called again.
 */
H2WS_API void h2ws_conn_shutdown(h2ws_conn *conn, bool drain);

/*
 * For a connection that has served long enough: the same without a drain, once it carries no
 * WebSocket. Some browsers drop their sockets at any GOAWAY.
 */
H2WS_API void h2ws_conn_retire(h2ws_conn *conn);

/* Ends the connection now: one GOAWAY with `error`, and every stream closed. */
H2WS_API void h2ws_conn_abort(h2ws_conn *conn, h2ws_error error);

/* Writing failed or was shut down. Nothing more is queued; open streams still get input. */
H2WS_API void h2ws_conn_write_closed(h2ws_conn *conn);

/* Reading met the end or failed, or the host gives up. Every stream closes. */
H2WS_API void h2ws_conn_lost(h2ws_conn *conn);

/* The same, for a peer that has taken no output for too long: the cause is H2WS_CAUSE_TIMEOUT. */
H2WS_API void h2ws_conn_time_out(h2ws_conn *conn);

/*
 * True while no stream is open. Released ones that still drain count, but not a request that is
 * kept from the host until its END_STREAM.
 */
H2WS_API bool h2ws_conn_idle(const h2ws_conn *conn);

/*
 * True when the connection is over and all output has been pulled. Flush it, shut down writing,
 * and discard input for up to H2WS_LINGER milliseconds so that the GOAWAY arrives.
 */
H2WS_API bool h2ws_conn_finished(const h2ws_conn *conn);
#define H2WS_LINGER 2000

/* ---- Streams ---- */

/* Flags for a head that is sent. */
enum {
    H2WS_NO_BODY = 1,     /* the message ends here */
    H2WS_NO_TRAILERS = 2, /* so the last byte of a declared Content-Length ends the message */

    /* These change what h2ws_stream_release() does to a response. It then never returns true. */
    H2WS_FAIL_AT_RELEASE = 4, /* one that is unfinished gets h2ws_stream_fail() */
    H2WS_END_AT_RELEASE = 8   /* it gets h2ws_stream_end(), as when an HTTP/1.1 connection closes */
};

/*
 * Client role: opens a stream, which you must release. `fields` start with :method, :scheme,
 * :authority and :path. It waits while the server's stream limit is reached. H2WS_CLOSED after
 * GOAWAY; H2WS_INVALID for a malformed request.
 */
H2WS_API int h2ws_conn_request(h2ws_conn *conn, const h2ws_field *fields, size_t count,
                               unsigned flags, h2ws_stream **stream);

/*
 * Server role: promises a request like the above on `parent`. Respond on the new stream, and
 * release it. H2WS_CLOSED if the client takes no more pushes, or `parent` has ended.
 */
H2WS_API int h2ws_stream_push(h2ws_stream *parent, const h2ws_field *fields, size_t count,
                              h2ws_stream **stream);

/*
 * Sends a 1xx or the final response. Pass fields as on HTTP/1.1: names are lower-cased, hop-by-hop
 * fields and names that are not tokens are left out, and CR, LF and NUL become spaces.
 *
 * To a WebSocket request, a 101 with the right Sec-WebSocket-Accept opens the tunnel, whatever the
 * flags. From then on the stream is a byte pipe for WebSocket frames. Any 2xx or other 101 returns
 * H2WS_BAD_UPGRADE: the engine has answered 502, and the host logs why and releases the stream.
 */
H2WS_API int h2ws_stream_respond(h2ws_stream *stream, int status, const h2ws_field *fields,
                                 size_t count, unsigned flags);

/* What a WebSocket is held to. See the options of these names; zero what you do not set. */
typedef struct {
    uint32_t ping, drain, max_message;
    uint32_t rate, rate_period; /* the client may send `rate` messages in `rate_period` [1000], */
    uint32_t burst;             /* and so many at once [those of one second] */
    uint16_t drain_code;
    bool rate_closes; /* a faster client gets Close 1008, where otherwise its messages wait */
    bool strict;      /* for a relay of your own; a stream has its connection's H2WS_OPT_STRICT */
    uint32_t reserved[3];
} h2ws_rules;

/*
 * Sends the final response of a handler or a backend, as above, and sees that the client gets one.
 * A WebSocket opens under `rules`, unless that is NULL. For a status that cannot end this request,
 * the engine answers 500 and returns H2WS_BAD_STATUS.
 */
H2WS_API int h2ws_stream_answer(h2ws_stream *stream, int status, const h2ws_field *fields,
                                size_t count, unsigned flags, const h2ws_rules *rules);

/*
 * Copies body bytes, and returns how many. If that is short, or H2WS_AGAIN, WRITABLE follows.
 * Nothing is taken while offered bytes wait. Where no body is allowed (HEAD, 204, 304), the head
 * ends the response and bytes are dropped. So are those past a response's Content-Length, which is
 * logged, until after 64 KiB more the result is H2WS_CLOSED. Past a request's, or in strict mode,
 * they reset the stream with H2WS_INVALID.
 */
H2WS_API ptrdiff_t h2ws_stream_write(h2ws_stream *stream, const void *data, size_t size);

/*
 * Appends `size` body bytes that the host keeps, and copies into gaps when they are framed.
 * H2WS_INVALID on a WebSocket, whose bytes the engine must see, and where no body is allowed.
 * H2WS_END if they pass a response's Content-Length: only those within it get gaps.
 */
H2WS_API int h2ws_stream_offer(h2ws_stream *stream, uint64_t size);

/*
 * While a stream is paused, its offered bytes get no gap and other streams go first. Pausing it at
 * a gap leaves that gap out. The wait is the host's: no timer of the engine runs for it.
 */
H2WS_API void h2ws_stream_pause(h2ws_stream *stream, bool paused);

/*
 * Ends the body, with trailers if `count` is not 0. Short of a declared Content-Length, it resets
 * the stream and returns H2WS_INVALID. Ending a message that has ended is H2WS_OK. On a tunnel it
 * says that the backend is gone.
 */
H2WS_API int h2ws_stream_end(h2ws_stream *stream, const h2ws_field *trailers, size_t count);

/*
 * Points `data` at the unread bytes, until the next call on this connection, and returns their
 * count. With none: H2WS_AGAIN, H2WS_END, or H2WS_CLOSED if the body was cut short. The last byte
 * of a request's declared length waits for END_STREAM, so a length that lies never looks whole.
 * With H2WS_OPT_TRUST_LENGTH, and unless strict, the body counts as ended after that wait.
 *
 * A tunnel gives nothing before it opens, then what the peer sent and any Close that the engine
 * adds. It gives H2WS_END or H2WS_CLOSED only when the backend's connection is to be closed. If
 * writes return H2WS_CLOSED before that, keep reading, and linger on the backend (see
 * h2ws_relay.h). No event tells when a closed stream's H2WS_INFO_WAITING ends: read again at each
 * check of that lingering.
 */
H2WS_API ptrdiff_t h2ws_stream_peek(h2ws_stream *stream, const uint8_t **data);

/* Drops up to `size` of those bytes. This is what returns flow-control credit. */
H2WS_API void h2ws_stream_consume(h2ws_stream *stream, size_t size);

/* Peek, copy and consume in one call. */
H2WS_API ptrdiff_t h2ws_stream_read(h2ws_stream *stream, void *buffer, size_t size);

/* The trailers that arrived, or NULL. A request's lack those that only a head may carry. */
H2WS_API const h2ws_head *h2ws_stream_trailers(const h2ws_stream *stream);

/* Closes the stream and drops its unsent frames. On a closed stream it does nothing. */
H2WS_API void h2ws_stream_reset(h2ws_stream *stream, h2ws_error error);

/*
 * For a handler that has failed: what it had written or offered is sent, and then the reset. A
 * response that has ended is left to drain, and an open tunnel ends as if its backend had gone.
 */
H2WS_API void h2ws_stream_fail(h2ws_stream *stream, h2ws_error error);

/* A reset with CANCEL, for a host whose own timer ran out: the cause is H2WS_CAUSE_TIMEOUT. */
H2WS_API void h2ws_stream_time_out(h2ws_stream *stream);

/*
 * For a host whose own timer ran out while it waited for the peer, and that still answers, as with
 * 408, or ends a WebSocket in order. The timeout is the cause when the stream ends.
 */
H2WS_API void h2ws_stream_note_timeout(h2ws_stream *stream);

H2WS_API bool h2ws_stream_closed(const h2ws_stream *stream);

/*
 * Gives up the handle, in any state; this is all that a cleanup hook does. A finished response
 * still drains, and an upload that outlasts it is stopped with NO_ERROR. An open tunnel drains and
 * ends. Anything else unfinished is reset. A closed stream sends nothing.
 *
 * No event follows, unless it returns true: offered bytes are still owed, so gaps go on naming the
 * stream's `user` until a CLOSED event with a NULL `stream` (or h2ws_conn_free()). With a flag
 * H2WS_*_AT_RELEASE, offered bytes go with the handle instead, and the stream is reset.
 */
H2WS_API bool h2ws_stream_release(h2ws_stream *stream);

H2WS_API void h2ws_stream_set_user(h2ws_stream *stream, void *user);

/*
 * Overrides a per-stream option. H2WS_INVALID for any other, or a value out of range. Set
 * H2WS_OPT_MAX_MESSAGE before a WebSocket opens, which lets through what the peer sent early.
 */
H2WS_API int h2ws_stream_set(h2ws_stream *stream, h2ws_option option, uint64_t value);

typedef enum {
    H2WS_INFO_ID,          /* 0 until a stream that we open has been framed */
    H2WS_INFO_CAUSE,       /* an h2ws_cause */
    H2WS_INFO_ERROR,       /* the code of the RST_STREAM or GOAWAY that closed it */
    H2WS_INFO_UNSENT,      /* body bytes written or offered, and not yet framed */
    H2WS_INFO_ROOM,        /* how much a write would take now */
    H2WS_INFO_HEAD_IN,     /* size of the header blocks received */
    H2WS_INFO_HEAD_OUT,    /* size of the header blocks framed */
    H2WS_INFO_BYTES_IN,    /* DATA payload received */
    H2WS_INFO_BYTES_OUT,   /* DATA payload framed */
    H2WS_INFO_CLOSE_CODE,  /* of a WebSocket's first Close: 1005 if empty, 0 if there was none */
    H2WS_INFO_MESSAGES_IN, /* whole WebSocket messages from the peer */
    H2WS_INFO_MESSAGES_OUT,
    H2WS_INFO_PEER_ENDED, /* 1 once its END_STREAM has come */
    H2WS_INFO_PIPE,       /* 1 once a WebSocket has carried bytes that are no frames */
    H2WS_INFO_WAITING     /* 1 while a WebSocket's next message waits for the message rate */
} h2ws_info;

/* Works on a closed stream too. 0 for an unknown `info`. */
H2WS_API uint64_t h2ws_stream_info(const h2ws_stream *stream, h2ws_info info);

/*
 * Access-log variables, the same in every host. Names ("stream_id", "end_reason", "ended_by",
 * "ws_close_code", ...) are numbered from 0 until NULL. A value describes the stream as if it were
 * released now; its size is returned, and is 0 where it does not apply.
 */
H2WS_API const char *h2ws_variable_name(unsigned index);
#define H2WS_VARIABLE_SIZE 24
H2WS_API size_t h2ws_stream_variable(const h2ws_stream *stream, unsigned index,
                                     char text[H2WS_VARIABLE_SIZE]);

/* ---- WebSocket messages, for programs that are the endpoint ---- */

typedef enum {
    H2WS_TEXT = 1,
    H2WS_BINARY = 2,
    H2WS_CLOSE = 8,
    H2WS_PING = 9,
    H2WS_PONG = 10
} h2ws_opcode;

typedef struct {
    h2ws_opcode opcode;
    unsigned close_code; /* with H2WS_CLOSE: 1005 if none was given; `data` is the reason */
    const uint8_t *data; /* valid until the next h2ws_ws_receive() or the stream's release */
    size_t size;
} h2ws_message;

/*
 * Client role: opens a WebSocket, with results as for h2ws_conn_request(). `fields` are :scheme,
 * :authority, :path and any others. It is open once a HEAD event has a 2xx status; after another
 * status, read the body as usual. No extension is negotiated.
 */
H2WS_API int h2ws_ws_open(h2ws_conn *conn, const h2ws_field *fields, size_t count,
                          h2ws_stream **stream);

/* Server role: accepts a WebSocket request with 200 and `fields`, for the functions below. */
H2WS_API int h2ws_ws_accept(h2ws_stream *stream, const h2ws_field *fields, size_t count);

/*
 * Queues one frame, whole or not at all: H2WS_AGAIN while earlier ones fill the stream's buffer.
 * `last` is false for all but the last fragment of a message; each names the message's opcode.
 * H2WS_INVALID for text that is not UTF-8, and a Ping or Pong over 125 bytes.
 */
H2WS_API int h2ws_ws_send(h2ws_stream *stream, h2ws_opcode opcode, const void *data, size_t size,
                          bool last);

/*
 * Takes the next whole message, Ping, Pong or Close. Ping and Close are answered for you. Returns
 * H2WS_AGAIN; H2WS_END after the peer's Close; or H2WS_CLOSED when it ended without one, or broke
 * a rule and was sent Close 1002, 1007 or 1009.
 */
H2WS_API int h2ws_ws_receive(h2ws_stream *stream, h2ws_message *message);

/*
 * Starts the closing handshake; `reason` may be NULL. H2WS_CLOSED, with nothing written, after a
 * reset or an earlier Close. H2WS_INVALID for a code that may not be sent, or a bad reason.
 */
H2WS_API int h2ws_ws_close(h2ws_stream *stream, unsigned code, const char *reason);

#ifdef __cplusplus
}
#endif

#endif
