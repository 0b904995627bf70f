/*
 * The loop's thread. Nothing on it may block: it leaves the error log to h2a_log(), the disk and
 * the end of a pool to a worker. The few functions here that other threads call say so.
 */
#ifndef H2A_LOOP_H
#define H2A_LOOP_H

#include "worker/worker.h"

#include "h2ws_loop.h"

#define H2A_PREFACE_FILTER "H2WS_PREFACE"

/* ---- loop.c ---- */

typedef enum {
    H2A_RUNNING,
    H2A_RETIRING, /* this child ends when its connections have; the server goes on */
    H2A_DRAINING, /* the same, for a graceful restart or stop */
    H2A_STOPPING
} h2a_phase;

extern struct h2a_loop_state {
    uint64_t now; /* monotonic milliseconds, as of this turn */
    h2a_phase phase;
    apr_thread_t *thread;
} h2a_loop;

/* A descriptor and a timer, and the job that either runs. */
typedef struct h2a_watch {
    APR_RING_ENTRY(h2a_watch) all;
    h2a_job job;
    apr_pollfd_t poll;
    uint64_t due;
    apr_size_t timer; /* its place in the heap, or 0 */
    bool readable, writable;
} h2a_watch;

/* From other threads. The last moves on to a later phase, and runs every watch's job. */
apr_status_t h2a_loop_init(void);
apr_status_t h2a_loop_start(void);
void h2a_loop_join(void);
void h2a_loop_enter(h2a_phase phase);
/* In a child without threads: runs a job, and then the loop until nothing is watched. */
void h2a_loop_run_here(h2a_job *first, apr_thread_t *thread);
/* Runs a job later in this turn. */
void h2a_loop_defer(h2a_job *job);
/* Runs the job when one of `events` occurs, at `deadline` or earlier, or in a new phase. */
apr_status_t h2a_loop_watch(h2a_watch *watch, apr_int16_t events, uint64_t deadline);
void h2a_loop_forget(h2a_watch *watch);

/* ---- link.c ---- */

/* A socket on the loop, with the connection filters (TLS) above it. */
struct h2a_link {
    h2a_watch watch;
    void *owner;
    const h2a_subject *subject; /* for the log; set it before the start */
    void (*closed)(void *data); /* optional, and called on any thread */
    void *closed_data;

    int fd;                /* -1 once closed, and for a link to a shared connection, */
    h2ws_channel *channel; /* which has this instead */
    const struct sockaddr_storage *peer;
    conn_rec *c;
    ap_filter_t *input, *output;
    apr_bucket_brigade *bb;
    h2a_buffer unread;
    h2ws_backlog unsent;
    h2ws_linger linger;
    uint64_t written;
    uint64_t timeout;   /* the socket's, in milliseconds */
    uint64_t deadline;  /* for a blocked write, or for the peer to close */
    bool ended;         /* nothing more can be read */
    bool broken;        /* nothing more can be written */
    bool timed_out;     /* because the peer stopped reading */
    bool half_close;    /* of a backend: an end is passed on, and the other way stays open */
    bool may_be_silent; /* of a backend: the timeout is only for a side that does not read */
    bool is_backend, closing, shut;
};

#define H2A_LINK_OWNER(run_job) (H2A_OWNER(run_job, h2a_link, watch.job)->owner)

/*
 * From the thread that has `c`: takes over its socket, and what was read ahead from it. With
 * `filtered`, its filters stay in use. The link lives in `p`. NULL if there is no descriptor left.
 */
h2a_link *h2a_link_take(conn_rec *c, apr_pool_t *p, bool filtered);
/* The same for a channel, in a zeroed record. Call the second with each notice of the pool. */
void h2a_link_init_shared(h2a_link *link);
void h2a_link_notify(h2a_link *link);
/* Closes it at once. Only the loop may do that to one with a channel. */
void h2a_link_close(h2a_link *link);
void h2a_link_start(h2a_link *link, void *owner, void (*run)(h2a_job *));
/* What one read of up to `size` bytes brings, which TLS may exceed. Valid until the next call. */
apr_size_t h2a_link_read(h2a_link *link, apr_size_t size, const char **data);
/* As an h2ws_driver's `send`. */
int h2a_link_send(h2a_link *link, const void *data, apr_size_t size);
/* Like h2a_loop_watch(), and also waits for unsent bytes. */
void h2a_link_wait(h2a_link *link, apr_int16_t events, uint64_t deadline);
/* For a backend whose client has left: h2ws_linger times it from now on. */
void h2a_link_abandon(h2a_link *link);
/* Whether the peer has closed, which shows even behind bytes that are not read. */
bool h2a_link_is_hung_up(const h2a_link *link);
/* Returns `address`, or NULL if the peer has reset the connection. */
struct sockaddr *h2a_link_peer(const h2a_link *link, struct sockaddr_storage *address);
/* How much of what was sent the socket still holds. */
apr_size_t h2a_link_undelivered(const h2a_link *link);
/* In place of a read. */
void h2a_link_discard(h2a_link *link);
void h2a_link_shutdown(h2a_link *link);
/* Flushes, lingers and closes; call it from the link's job until it is true. */
bool h2a_link_finish(h2a_link *link, bool close_notify);
void h2a_link_hooks(void);

/* ---- connection.c ---- */

/* The engine on a link, in either role. */
typedef struct {
    h2a_link *link;
    h2ws_conn *engine; /* NULL once its part is over */
    h2ws_pool *pool;   /* of a shared connection to a backend */
    h2ws_driver driver;
    h2a_phase phase;
    bool has_more; /* output that has to wait for the next turn */
} h2a_connection;

/* Set the link, and the driver's `handle` and `fill`. It is the engine's `user`.
 * A shared connection has its `engine` already. */
void h2a_connection_start(h2a_connection *connection, h2ws_role role);
/* For the engine of any connection. */
const h2ws_system *h2a_connection_system(void);
/* An h2ws_system's `now`. */
uint64_t h2a_now(void *user);
/* One turn. False if it was the engine's last, and then every stream has had its CLOSED event. */
bool h2a_connection_drive(h2a_connection *connection);
void h2a_connection_wait(h2a_connection *connection, uint64_t deadline);
/* Call after acting on a stream. */
void h2a_connection_touch(h2a_connection *connection);
/* Ends it at once, for a module that has closed or aborted the connection. */
void h2a_connection_drop(h2a_connection *connection);

/* ---- trunk.c, call.c: shared connections to backends ---- */

typedef struct h2a_trunk h2a_trunk;

/* From the thread that has connected `c`, which must be detachable. NULL on failure. */
h2a_trunk *h2a_trunk_take(conn_rec *c, server_rec *s, bool tls, const char *name);
/* Makes it the connection that `channel` wanted. */
void h2a_trunk_start(h2a_trunk *trunk, h2ws_pool *pool, h2ws_channel *channel);
const struct sockaddr_storage *h2a_trunk_peer(const h2a_trunk *trunk);

/* A request's use of a channel, from its own thread. It lasts as long as the request's pool. */
typedef struct h2a_call h2a_call;

typedef enum {
    H2A_CALL_PENDING,
    H2A_CALL_DIAL, /* follow it with h2a_call_dialled() */
    H2A_CALL_ALONE,
    H2A_CALL_BYTES,
    H2A_CALL_END,
    H2A_CALL_BROKEN,
    H2A_CALL_NOT_CONNECTED, /* in time */
    H2A_CALL_TIMED_OUT,
    H2A_CALL_CLIENT_GONE
} h2a_outcome;

/* `timeout` is for each wait once the request is sent, in milliseconds. */
h2a_call *h2a_call_open(request_rec *r, const h2ws_backend *backend, h2ws_text request,
                        uint64_t timeout);
/* Waits for what comes next. The first bytes are the whole head; any last until the next wait. */
h2a_outcome h2a_call_wait(h2a_call *call, h2ws_text *bytes);
/* `trunk` is NULL if connecting has failed. */
void h2a_call_dialled(h2a_call *call, h2a_trunk *trunk);
/* After a 101: the link to relay on. After anything else, the call is closed. */
h2a_link *h2a_call_link(h2a_call *call);
void h2a_call_close(h2a_call *call);

/* ---- relay.c, http1.c ---- */

typedef struct h2a_relay h2a_relay;

/* The client's side of a relay. */
typedef struct {
    /* As an h2ws_driver's `send`. */
    int (*send)(h2a_relay *relay, const char *data, apr_size_t size);
    /* As h2ws_stream_peek() and h2ws_stream_consume(): any end says to close the backend. */
    ptrdiff_t (*peek)(h2a_relay *relay, const char **data);
    void (*consume)(h2a_relay *relay, apr_size_t size);
    uint64_t (*info)(const h2a_relay *relay, h2ws_info info);
    void (*backend_ended)(h2a_relay *relay);
    void (*time_out)(h2a_relay *relay);
} h2a_transport;

/* A proxied WebSocket. Set the first three members, in a record of the transport's. */
struct h2a_relay {
    const h2a_transport *transport;
    h2a_link *backend;
    const h2a_subject *subject;
    uint64_t silent_since;
    bool backend_takes; /* as of the last turn */
    bool over;
};

/* `run` becomes the job of the backend's link. */
void h2a_relay_start(h2a_relay *relay, void *owner, void (*run)(h2a_job *));
/* Moves what can be moved. Unless that sets `over`, the backend's link waits for the next turn. */
void h2a_relay_take_turn(h2a_relay *relay);
/* Once it is over: call this in each turn, until it says that the backend is closed. */
bool h2a_relay_finish(h2a_relay *relay);

/* From the MPM's thread: takes an HTTP/1.1 client to the loop, which sends it the 101. */
void h2a_http1_relay(request_rec *r, h2a_link *backend, bool extensions);
void h2a_http1_hooks(void);

/* ---- session.c, stream.c: the server role ---- */

/* It lives in the pool of its conn_rec until its link and its tasks are gone. */
typedef struct {
    h2a_connection connection; /* first, so that the engine's `user` is both */
    h2a_client client;
    h2ws_text first_line; /* of the preface, if it was read before the link was taken */
    uint64_t queue_due;   /* when to look for requests that have waited too long for a worker */
    int stream_timeout;   /* in milliseconds */
    h2ws_error refusal;
    bool any_done; /* a request has left its worker since the last turn */
} h2a_session;

/* From the MPM's thread. Unless `refusal` is H2WS_NO_ERROR, the client gets only that GOAWAY. */
void h2a_session_open(conn_rec *c, h2ws_error refusal, h2ws_text first_line);

/* A task, with the part of it that no worker sees. */
typedef struct {
    h2a_task task; /* first, since h2a_task_release() frees the whole */
    h2a_session *session;
    h2ws_stream *handle;
    struct h2a_tunnel *tunnel;
    h2a_chunks sending;
    uint64_t queued_at;
    int overruled;   /* the status that was sent in place of the handler's, or 0 */
    bool answered;   /* the engine has the whole response, or wants no more of it */
    bool upgraded;   /* it has the 101 */
    bool input_over; /* it has no more input */
    bool unheard;    /* output came that the stream could not take */
    bool waiting;    /* the request is done, and counts as H2A_FOR_RESPONSE */
    bool retired;    /* its pool has gone to a worker, to be destroyed */
} h2a_stream;

void h2a_stream_open(h2a_session *session, h2ws_stream *handle, const h2ws_head *head);
void h2a_stream_update(h2a_stream *stream);
/* Answers 503 to the requests that have waited too long for a worker, and sets `queue_due`. */
void h2a_streams_expire(h2a_session *session);

/* An h2ws_system's `log_stream`. */
void h2a_stream_log(void *stream, h2ws_log_level level, const char *line);

/* ---- tunnel.c: the relay of a stream ---- */

/* `run` becomes the job of the backend's link, and calls this again until it says that it is done.
 */
bool h2a_tunnel_run(h2a_stream *stream, void (*run)(h2a_job *));

/* ---- response.c: tells the engine what the worker has sent ---- */

void h2a_response_offer(h2a_stream *stream, h2a_chunks *fresh, const h2a_ending *ending);
/* For a WebSocket request, whose answer cannot be offered. */
void h2a_response_write(h2a_stream *stream);
void h2a_response_end(h2a_stream *stream, const h2a_ending *ending);
/* An h2ws_driver's `fill`. */
size_t h2a_response_fill(void *user, const h2ws_gap *gap);
/* Answers in the handler's place. False if a response has begun. */
bool h2a_response_overrule(h2a_stream *stream, int status);
bool h2a_response_needs_file(const h2a_stream *stream);
void h2a_response_drop(h2a_stream *stream);

/* ---- file.c ---- */

/* Takes over the chunk's descriptor. */
h2a_file *h2a_file_adopt(h2a_stream *stream, const h2a_chunk *chunk);
/* After APR_EAGAIN the stream may be paused: it is resumed when the bytes have come. */
apr_status_t h2a_file_read(h2a_file *file, uint8_t *data, apr_size_t *size);
void h2a_file_close(h2a_file *file);

/* ---- record.c ---- */

/* Once the worker is done: records for the access log how the stream went. */
void h2a_record_stream(h2a_stream *stream);
void h2a_record_upgrade(request_rec *r, const h2ws_upgrade *upgrade);
/* Counts bytes for mod_logio, if it is loaded. */
void h2a_record_bytes(conn_rec *c, apr_off_t in, apr_off_t out);
void h2a_record_hooks(void);

#endif
