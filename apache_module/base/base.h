/*
 * mod_h2ws: the h2ws engine in Apache httpd.
 *
 * An MPM thread accepts a connection and finishes its TLS handshake. The connection then leaves
 * the MPM (detach.c) for the child's one loop thread (loop.c), which alone touches sockets (link.c)
 * and the engine (session.c). Each request is a task that a worker (workers.c) runs on a secondary
 * connection (request.c); task.h is all that the two threads share. A proxied WebSocket leaves its
 * worker after the handshake (proxy.c), and the loop relays it (tunnel.c).
 *
 * Nothing on the loop's thread may block. It leaves the error log to log.c, the disk to file.c, and
 * the end of a pool, where other modules' code runs, to a worker.
 */
#ifndef MOD_H2WS_H
#define MOD_H2WS_H

#include <semaphore.h>
#include <stdatomic.h>

#include <httpd.h>
#include <http_config.h>
#include <http_connection.h>
#include <http_core.h>
#include <http_log.h>
#include <http_main.h>
#include <http_protocol.h>
#include <http_request.h>
#include <scoreboard.h>
#include <apr_poll.h>
#include <apr_strings.h>

#include "h2ws.h"

#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 129) || AP_SERVER_MINORVERSION_NUMBER != 4
#error "mod_h2ws needs httpd 2.4.58 or a later 2.4; name its apxs with make APXS=..."
#endif

extern __attribute__((visibility("default"))) module h2ws_module;
APLOG_USE_MODULE(h2ws);

/* httpd 2.4.68 and older have no name for it. */
#define H2A_STATUS_EARLY_HINTS 103
/* Logged for a proxied request that its client gave up before the backend answered. */
#define H2A_STATUS_CLIENT_GONE 499

#define H2A_PREFACE_FILTER "H2WS_PREFACE"

#define H2A_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define H2A_MIN(a, b) ((a) < (b) ? (a) : (b))
#define H2A_MAX(a, b) ((a) > (b) ? (a) : (b))

/* A time of httpd's as the engine takes it. */
#define H2A_MSEC(time) ((int)H2A_MIN(apr_time_as_msec(time), APR_INT32_MAX))

typedef struct h2a_task h2a_task;
typedef struct h2a_link h2a_link;
typedef struct h2a_quota h2a_quota;

/* ---- Rings and buffers ---- */

/* Work for a thread. A ring of jobs has one more job as its head; `next` is NULL outside one. */
typedef struct h2a_job {
    struct h2a_job *next, *prev;
    void (*run)(struct h2a_job *job);
} h2a_job;

static inline void
h2a_ring_init(h2a_job *ring)
{
    ring->next = ring->prev = ring;
}

static inline h2a_job *
h2a_ring_first(const h2a_job *ring)
{
    return ring->next == ring ? NULL : ring->next;
}

/* A job that is in a ring already stays where it is. */
static inline void
h2a_ring_append(h2a_job *ring, h2a_job *job)
{
    if (!job->next) {
        job->next = ring;
        job->prev = ring->prev;
        job->prev->next = ring->prev = job;
    }
}

static inline void
h2a_ring_remove(h2a_job *job)
{
    if (job->next) {
        job->prev->next = job->next;
        job->next->prev = job->prev;
        job->next = NULL;
    }
}

/* Bytes on the heap, from `start` to `start + size`. Start it zeroed. */
typedef struct {
    char *memory;
    apr_size_t start, size, capacity;
} h2a_buffer;

void h2a_buffer_append(h2a_buffer *buffer, const void *data, apr_size_t size);
/* Drops the first `size` bytes. The memory goes with the last of them. */
void h2a_buffer_drop(h2a_buffer *buffer, apr_size_t size);

/* ---- config.c ---- */

/* Times are in milliseconds. */
typedef enum {
    H2A_WEBSOCKET,
    H2A_MAX_STREAMS,
    H2A_MAX_CONNECTIONS,
    H2A_PING,
    H2A_DRAIN,
    H2A_MAX_MESSAGE,
    H2A_STRICT,
    H2A_H2_WEBSOCKETS,
    H2A_H2_MAX_STREAMS,
    H2A_WINDOW,
    H2A_MAX_DATA_FRAME,
    H2A_STREAM_MEMORY,
    H2A_STREAM_TIMEOUT,
    H2A_MIN_WORKERS,
    H2A_MAX_WORKERS,
    H2A_WORKER_IDLE,
    H2A_DIRECT,
    H2A_MODERN_TLS,
    H2A_EARLY_HINTS,
    H2A_PROXY_REQUESTS,
    H2A_COPY_FILES,
    H2A_PADDING,
    H2A_MAX_STREAM_ERRORS,
    H2A_MAX_HEADER_BLOCK,
    H2A_SETTINGS
} h2a_setting;

extern const command_rec h2a_commands[];
void *h2a_config_create(apr_pool_t *p, char *path);
void *h2a_config_merge(apr_pool_t *p, void *base, void *add);
/* `config` is a request's per_dir_config, or a server's lookup_defaults. */
int h2a_config(ap_conf_vector_t *vector, h2a_setting setting);
const apr_table_t *h2a_config_hints(ap_conf_vector_t *vector);
/* Whether any server lists h2 or h2c in Protocols. */
bool h2a_config_enabled(server_rec *s);
void h2a_config_hooks(void);

/* ---- log.c ---- */

apr_status_t h2a_log_start(server_rec *s);
/* Writes what is left, and ends the log's thread. */
void h2a_log_join(void);
/* ap_log_cserror() that never blocks, for the loop and under the lock. `c` or `s` may be NULL. */
void h2a_log(const char *file, int line, int module_index, int level, apr_status_t status,
             const conn_rec *c, const server_rec *s, const char *format, ...)
    __attribute__((format(printf, 8, 9)));
/* Does the same for all that other modules log about `c` from now on. */
void h2a_log_divert(conn_rec *c);
/* The base_server that `c` had before that. */
server_rec *h2a_log_base_server(const conn_rec *c);
/* For a line that is worth one a minute. `logged` starts as 0. */
bool h2a_log_is_due(atomic_long *logged);
void h2a_log_hooks(void);

/* ---- detach.c ---- */

/* What the module knows of a conn_rec. */
typedef struct {
    conn_rec *c;
    apr_pool_t *pool;      /* holds the conn_rec, and outlives its maker's pool if `kept` */
    worker_score *score;   /* where its requests count for mod_status */
    const char *protocol;  /* "h2", "h2c" or NULL */
    server_rec *server;    /* the one chosen by SNI */
    h2a_task *task;        /* on a secondary connection */
    h2a_job *arrival;      /* posted to the loop when the MPM has let go */
    bool client;           /* neither secondary nor a backend's */
    bool detachable, kept; /* may leave, and has left, the MPM or mod_proxy */
    bool may_upgrade;      /* mod_proxy is asking a backend for a WebSocket */
} h2a_conn;

static inline h2a_conn *
h2a_conn_get(const conn_rec *c)
{
    return ap_get_module_config(c->conn_config, &h2ws_module);
}

/* NULL unless `c` is one of the module's secondary connections. */
static inline h2a_task *
h2a_task_get(const conn_rec *c)
{
    const h2a_conn *conn = h2a_conn_get(c);

    return conn ? conn->task : NULL;
}

/* Why connections cannot leave this MPM, or NULL. */
const char *h2a_detach_obstacle(void);
void h2a_detach_child_init(apr_pool_t *pchild);
/* A pool that any thread may own. Its memory is recycled among all such pools. */
apr_pool_t *h2a_pool_create(const char *tag);
/* Whether the backend connections that this thread opens from now on must be detachable. */
void h2a_detach_backends(bool detachable);
/* Takes a client from the MPM. The loop runs `arrival`, and owes h2a_detach_destroy(). */
void h2a_detach_client(conn_rec *c, h2a_job *arrival);
void h2a_detach_destroy(conn_rec *c);
/* The number of clients that have left the MPM and are not destroyed. */
int h2a_detach_count(void);
void h2a_detach_hooks(void);

/* ---- loop.c ---- */

typedef enum {
    H2A_RUNNING,
    H2A_RETIRING, /* this child ends when its connections have; the server goes on */
    H2A_DRAINING, /* the same, for a graceful restart or stop */
    H2A_STOPPING
} h2a_phase;

/* For the loop's thread. */
extern struct h2a_loop_state {
    uint64_t now; /* monotonic milliseconds, as of this turn */
    h2a_phase phase;
    apr_thread_t *thread;
} h2a_loop;

apr_status_t h2a_loop_start(void);
void h2a_loop_join(void);
bool h2a_loop_is_this_thread(void);
/* Any thread: moves on to a later phase, and runs every link's job. */
void h2a_loop_enter(h2a_phase phase);
/* Runs a job later in this turn. */
void h2a_loop_defer(h2a_job *job);
/* Runs the link's job when one of `events` occurs, at `deadline` or earlier, or in a new phase. */
void h2a_loop_watch(h2a_link *link, apr_int16_t events, uint64_t deadline);
void h2a_loop_forget(h2a_link *link);

/* The one lock between threads. Wake-ups happen as it is released. */
typedef struct h2a_waiter {
    sem_t semaphore;
    struct h2a_waiter *next;
    bool woken;
} h2a_waiter;

void h2a_lock(void);
void h2a_unlock(void);
/* These four need the lock. A negative timeout is none; false means that it passed. */
void h2a_loop_post(h2a_job *job);
/* Has a sleeping loop look at the workers' backlog. */
void h2a_loop_nudge(void);
bool h2a_wait(h2a_waiter *waiter, apr_interval_time_t timeout);
void h2a_wake(h2a_waiter *waiter);

/* ---- link.c ---- */

/* A socket on the loop, with the connection filters (TLS) above it. */
struct h2a_link {
    void *owner;
    h2a_job job;    /* the owner's */
    h2a_job member; /* the loop's, as are the next three */
    apr_pollfd_t poll;
    uint64_t due;
    apr_size_t timer;

    int fd; /* -1 once closed */
    conn_rec *c;
    ap_filter_t *input, *output;
    apr_bucket_brigade *bb;
    h2a_buffer unread, unsent;
    apr_size_t tls_replies; /* the bytes of `unsent` that TLS has added by itself */
    apr_size_t discarded;   /* since `resume_at` */
    h2a_quota *quota;       /* in which a backend's link has a place, or NULL */
    uint64_t timeout;       /* the socket's, in milliseconds */
    uint64_t deadline;      /* for a blocked write, or for lingering */
    uint64_t resume_at;     /* when discarding may go on */
    uint64_t check_at;      /* when to ask an abandoned socket again */
    int undelivered;        /* what it said; INT_MAX after a write, which is progress */
    bool readable, writable;
    bool ended;  /* nothing more can be read */
    bool broken; /* nothing more can be written */
    bool abandoned, closing, shut;
};

/*
 * Takes over the socket of `c`, and what was read ahead from it. With `filtered`, the filters of
 * `c` stay in use. The link lives in `p`. NULL if there is no descriptor left.
 */
h2a_link *h2a_link_take(conn_rec *c, apr_pool_t *p, bool filtered);
/* The functions below are the loop's. */
void h2a_link_start(h2a_link *link, void *owner, void (*run)(h2a_job *));
/* What one read of up to `size` bytes brings, which TLS may exceed. Valid until the next call. */
apr_size_t h2a_link_read(h2a_link *link, apr_size_t size, const char **data);
/* Takes all of the bytes. Write no more while h2a_link_flush() is false. */
void h2a_link_write(h2a_link *link, const char *data, apr_size_t size);
bool h2a_link_flush(h2a_link *link);
/* Like h2a_loop_watch(), and also waits for unsent bytes. */
void h2a_link_wait(h2a_link *link, apr_int16_t events, uint64_t deadline);
/* For a backend whose client has left: the limits of h2ws_stream_peek() hold from now on. */
void h2a_link_abandon(h2a_link *link);
/* In place of a read. */
void h2a_link_discard(h2a_link *link);
void h2a_link_shutdown(h2a_link *link);
/* Flushes, lingers and closes; call it from the link's job until it is true. */
bool h2a_link_finish(h2a_link *link, bool close_notify);
void h2a_link_close(h2a_link *link);
void h2a_link_hooks(void);

/* ---- limits.c ---- */

void h2a_limits_child_init(server_rec *s);
/* Whether there is room for what `c` asks to keep open; logs why not. */
bool h2a_limits_admit(conn_rec *c);
/* Whether the descriptor is among the very last that this process may open. */
bool h2a_limits_critical(int fd);

/* What the module keeps descriptors for, besides connections. */
typedef enum {
    H2A_FOR_FILE,     /* a download that the loop sends */
    H2A_FOR_RESPONSE, /* a request that waits for its client, and may have one open */
    H2A_FOR_STREAM,   /* the next two are loans, of socket.c */
    H2A_FOR_MASTER,
    H2A_USES
} h2a_use;

/* Counts one more, and says whether that is within the share of its use. */
bool h2a_limits_count(h2a_use use);
void h2a_limits_uncount(h2a_use use);
/* A counted duplicate of `fd`, or -1 if none can be spared. */
int h2a_limits_duplicate(h2a_use use, int fd);
/* Whether a connection that has this many downloads may start another request. */
bool h2a_limits_allow_download(int downloads);

/* ---- socket.c ---- */

/* A conn_rec's socket, and the descriptor that it has for now. */
typedef struct {
    apr_socket_t *socket;
    h2a_use use;
    int lent;    /* or -1 */
    bool closed; /* by a module */
} h2a_loan;

/* A client connection's. All but h2a_master_init() need the lock. */
typedef struct {
    h2a_loan loan;
    int source; /* the link's descriptor, or -1 once that may be closed */
    int users;  /* the jobs that run other modules' code for this connection */
} h2a_master_loan;

apr_status_t h2a_socket_child_init(void);
void h2a_socket_worker_rests(void);
/* A socket with no descriptor. Its timeout can be set only if it is `timed`. */
apr_socket_t *h2a_socket_create(conn_rec *c, bool timed);
bool h2a_loan_is_closed(h2a_loan *loan);
/* A worker's: gives a secondary connection its socket, with a descriptor until the second call. */
void h2a_stream_lend(h2a_loan *loan, conn_rec *c, bool timed);
void h2a_stream_reclaim(h2a_loan *loan);
void h2a_master_init(h2a_master_loan *master, conn_rec *c, int fd);
void h2a_master_lend(h2a_master_loan *master);
/* Does nothing while there are users. */
void h2a_master_reclaim(h2a_master_loan *master);

/* ---- workers.c ---- */

/* What a browser could run at once on HTTP/1.1. */
#define H2A_BASIC_SHARE 6

/* One connection's claim on the workers. */
typedef struct {
    h2a_job turn, waiting;
    int running, unlogged;
    atomic_int downloads; /* its files that the loop holds */
    uint64_t started_at;  /* its latest request, on the loop's clock */
} h2a_share;

/* Jobs that are no requests. Each kind has threads of its own, so none can hold up another. */
typedef enum {
    H2A_LANE_FILES,     /* reading and closing */
    H2A_LANE_POOLS,     /* the end of a request, with its log line, or of a connection */
    H2A_LANE_WEBSOCKET, /* the same for WebSockets, which can end by the thousand */
    H2A_LANES
} h2a_lane;

apr_status_t h2a_workers_init(server_rec *s);
void h2a_workers_join(void);
/* Without the lock: has a worker call `run` on the chore. */
void h2a_workers_delegate(h2a_lane lane, h2a_job *chore, void (*run)(h2a_job *));
/* These need the lock. Chores go before requests. */
void h2a_workers_submit(h2a_share *share, h2a_job *request);
void h2a_workers_withdraw(h2a_share *share, h2a_job *request);
void h2a_workers_chore(h2a_lane lane, h2a_job *chore);
/* Starts workers as needed. Call it every millisecond while there is a backlog. */
void h2a_workers_dispatch(uint64_t now);
bool h2a_workers_backlog(void);
/* Says that the calling worker is about to block, so that another may start. */
void h2a_worker_blocks(void);
/* h2a_wait() for the calling worker, whose waiter is in `*slot` meanwhile. */
bool h2a_worker_wait(h2a_waiter **slot, apr_interval_time_t timeout);

/* Makes the calling worker the connection's thread. */
void h2a_worker_bind(conn_rec *c);

/* ---- session.c ---- */

/* An HTTP/2 connection. It lives in the pool of `c` until its link and its tasks are gone. */
typedef struct {
    conn_rec *c;
    server_rec *server;
    h2a_link *link;
    h2ws_conn *engine;
    h2a_share share; /* under the lock, as is the next */
    h2a_master_loan master;
    h2a_job end;
    h2ws_text first_line; /* of the preface, if it was read before the link was taken */
    uint64_t queue_due;   /* when to look for requests that have waited too long for a worker */
    int stream_timeout;   /* in milliseconds */
    atomic_int references;
    unsigned id;
    apr_size_t batch; /* the most output to pull for one write */
    h2a_phase phase;
    h2ws_error refusal;
    bool any_done; /* a request has left its worker since the last turn */
} h2a_session;

/* From the MPM's thread. Unless `refusal` is H2WS_NO_ERROR, the client gets only that GOAWAY. */
void h2a_session_open(conn_rec *c, h2ws_error refusal, h2ws_text first_line);
/* The loop's, after acting on a stream. */
void h2a_session_touch(h2a_session *session);
/* The loop's: ends the connection for a module that has closed or aborted it. */
void h2a_session_drop(h2a_session *session);
/* The loop's or a worker's. */
void h2a_session_release(h2a_session *session);

/* ---- quota.c ---- */

struct proxy_worker;

/* Waits for a place, if the worker has a `max`. DECLINED, or the status to fail with. */
int h2a_quota_enter(request_rec *r, const struct proxy_worker *worker);
void h2a_quota_leave(request_rec *r);
/* Takes the request's place from it, to be given to h2a_quota_release(). NULL if it has none. */
h2a_quota *h2a_quota_keep(request_rec *r);
void h2a_quota_release(h2a_quota *quota);
void h2a_quota_hooks(void);

/* ---- proxy.c, tunnel.c ---- */

void h2a_proxy_hooks(void);

/* The loop's: relays a task's WebSocket, starting on the first call, and finishes the task. */
void h2a_tunnel_relay(h2a_task *task);
/* From the MPM's thread, after the 101: takes an HTTP/1.1 client to the loop. */
void h2a_tunnel_http1(request_rec *r, h2a_link *backend);
void h2a_tunnel_hooks(void);

/* ---- request.c, fields.c, input.c, output.c ---- */

void h2a_request_run(h2a_job *job);
/* The process_connection hook's work on a secondary connection. */
void h2a_request_process(h2a_task *task);
/* How many milliseconds a stream may wait for its client. */
int h2a_request_timeout(const server_rec *s, ap_conf_vector_t *config);
void h2a_request_hooks(void);
/* Adds a request's fields or trailers to `table`, within the limits. OK, or the status to fail. */
int h2a_fields_read(request_rec *r, const h2ws_head *head, apr_table_t *table);
/* Logs why, and returns `status`. */
int h2a_refuse(request_rec *r, int status, const char *reason);
extern ap_filter_rec_t *h2a_input_handle, *h2a_body_handle, *h2a_chunk_handle, *h2a_output_handle;
void h2a_input_hooks(void);
void h2a_output_hooks(void);

/* ---- variables.c ---- */

/* The loop's, once the worker is done: records for the access log how the stream went. */
void h2a_variables_record(h2a_task *task);
/* Counts bytes for mod_logio, if it is loaded. */
void h2a_variables_count(conn_rec *c, apr_off_t in, apr_off_t out);
void h2a_variables_hooks(void);

/* ---- status.c ---- */

apr_status_t h2a_status_init(server_rec *s);
void h2a_status_child_init(void);
h2ws_metrics *h2a_status_metrics(void);
/* Counts a client connection of any protocol in or out. */
void h2a_status_count(int change);
void h2a_status_hooks(void);

/* ---- siblings.c ---- */

apr_status_t h2a_siblings_init(server_rec *s);
void h2a_siblings_child_init(void);
/* With the lock: whether this child should leave new clients to the others. */
void h2a_siblings_set_full(bool full);
/* This child takes no more clients; `for_good` if the whole server may be stopping. */
void h2a_siblings_retire(bool for_good);
/* This child's MPM has ended, and only the module's connections keep it. */
void h2a_siblings_linger(void);
bool h2a_siblings_any_serving(void);
/* If no child can start for want of a slot, how many are to give way before this one; or -1. */
int h2a_siblings_rank(void);
void h2a_siblings_hooks(void);

/* ---- child.c ---- */

extern pid_t h2a_child_pid;
void h2a_child_hooks(void);

#endif
