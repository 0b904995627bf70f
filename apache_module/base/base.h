/* What any thread may use. A function whose name ends in _locked needs h2a_lock(). */
#ifndef H2A_BASE_H
#define H2A_BASE_H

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
#include <apr_hash.h>
#include <apr_poll.h>
#include <apr_ring.h>
#include <apr_strings.h>
#include <apr_thread_cond.h>

#include "h2ws_board.h"
#include "h2ws_pool.h"

#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 129) || AP_SERVER_MINORVERSION_NUMBER != 4
#error "mod_h2ws needs httpd 2.4.58 or a later 2.4; name its apxs with make APXS=..."
#endif

extern __attribute__((visibility("default"))) module h2ws_module;
APLOG_USE_MODULE(h2ws);

#define H2A_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define H2A_MIN(a, b) ((a) < (b) ? (a) : (b))
#define H2A_MAX(a, b) ((a) > (b) ? (a) : (b))

/* A time of httpd's as the engine takes it. */
#define H2A_MSEC(time) ((int)H2A_MIN(apr_time_as_msec(time), APR_INT32_MAX))

/* ---- Jobs and buffers ---- */

/* Work for a thread. Start it zeroed. */
typedef struct h2a_job {
    APR_RING_ENTRY(h2a_job) link;
    void (*run)(struct h2a_job *job);
} h2a_job;

typedef APR_RING_HEAD(h2a_jobs, h2a_job) h2a_jobs;

#define h2a_jobs_init(jobs) APR_RING_INIT(jobs, h2a_job, link)
#define h2a_jobs_first(jobs) (APR_RING_EMPTY(jobs, h2a_job, link) ? NULL : APR_RING_FIRST(jobs))
#define h2a_job_is_queued(job) (APR_RING_NEXT(job, link) != NULL)

/* A job that is queued already stays where it is. */
static inline void
h2a_jobs_append(h2a_jobs *jobs, h2a_job *job)
{
    if (!h2a_job_is_queued(job)) {
        APR_RING_INSERT_TAIL(jobs, job, h2a_job, link);
    }
}

/* Returns the job, which may be NULL or in no queue. */
static inline h2a_job *
h2a_job_remove(h2a_job *job)
{
    if (job && h2a_job_is_queued(job)) {
        APR_RING_REMOVE(job, link);
        APR_RING_NEXT(job, link) = NULL;
    }
    return job;
}

#define h2a_jobs_take(jobs) h2a_job_remove(h2a_jobs_first(jobs))

/* Bytes on the heap, from `start` to `start + size`. Start it zeroed. */
typedef struct {
    char *memory;
    apr_size_t start, size, capacity;
} h2a_buffer;

void h2a_buffer_append(h2a_buffer *buffer, const void *data, apr_size_t size);
/* Drops the first `size` bytes. The memory goes with the last of them. */
void h2a_buffer_drop(h2a_buffer *buffer, apr_size_t size);

/* Moves the brigade's bytes to `buffer`, but for those that are still in a socket. */
void h2a_buffer_collect(h2a_buffer *buffer, apr_bucket_brigade *bb);

/* ---- process.c ---- */

extern pid_t h2a_child_pid;
extern apr_pool_t *h2a_root; /* NULL in a process that runs no loop */
extern _Thread_local bool h2a_on_loop;
extern bool h2a_threaded; /* if not, the child's one thread runs the loop for its WebSocket */

void h2a_process_init(apr_pool_t *pchild);
/* Whether the server has been restarted since this child began. */
bool h2a_restarted(void);
/* A pool that any thread may own. Its memory is recycled among all such pools. */
apr_pool_t *h2a_pool_create(const char *tag);
/* In the parent: zeroed memory that outlives restarts, for old children too. NULL on failure.
 * Pages that are never touched cost nothing. */
void *h2a_shared_memory(server_rec *s, const char *key, apr_size_t size);

/* ---- lock.c ---- */

apr_status_t h2a_lock_init(apr_pollset_t *loops_pollset, bool (*has_backlog)(void));
void h2a_lock(void);
void h2a_unlock(void);
/* A negative timeout is none; false means that it passed. */
bool h2a_wait_locked(apr_thread_cond_t *condition, apr_interval_time_t timeout);
/* Has the loop run a job. */
void h2a_post(h2a_job *job);
void h2a_post_locked(h2a_job *job);
/* Has a sleeping loop look at the workers' backlog. */
void h2a_nudge_locked(void);
/* The loop's: how much of `timeout` it may sleep, and what it does on waking. */
apr_interval_time_t h2a_doze_locked(apr_interval_time_t timeout, uint64_t now);
void h2a_run_posted(uint64_t now);

/* ---- config.c ---- */

/* Times are in milliseconds. */
typedef enum {
    H2A_CONFIGURED, /* the server has or inherits an H2WS directive, in any of its locations */
    H2A_HTTP2,
    H2A_WEBSOCKET,
    H2A_MAX_STREAMS,
    H2A_MAX_CONNECTIONS,
    H2A_PING,
    H2A_DRAIN,
    H2A_DRAIN_CODE,
    H2A_MAX_MESSAGE,
    H2A_RATE,
    H2A_RATE_PERIOD,
    H2A_BURST,
    H2A_RATE_CLOSES,
    H2A_STRICT,
    H2A_ZONE,
    H2A_CONTROL_REMOTE,
    H2A_MAX_PER_CLIENT,
    H2A_MULTIPLEX,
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
/* `vector` is a request's per_dir_config, or a server's lookup_defaults. */
int h2a_config(ap_conf_vector_t *vector, h2a_setting setting);
/* How many milliseconds a stream may wait for its client. */
int h2a_config_timeout(const server_rec *s, ap_conf_vector_t *config);
const apr_table_t *h2a_config_hints(ap_conf_vector_t *vector);
/* What a WebSocket that this request opens is held to. */
h2ws_rules h2a_config_rules(const request_rec *r);
/* The name that H2WSZone gives, or NULL; and all such names in the configuration, as keys. */
const char *h2a_config_zone(ap_conf_vector_t *vector);
apr_hash_t *h2a_config_zones(apr_pool_t *pconf);
/* Gives a section a name; and the names of all such that have been merged into `vector`. */
void h2a_config_name_section(apr_pool_t *p, ap_conf_vector_t *section);
const char *h2a_config_sections(ap_conf_vector_t *vector);
/* Names the H2WSMaxPerClient directive that holds, in a way that outlasts a restart. */
const char *h2a_config_limit_name(const request_rec *r);

/* ---- checks.c ---- */

/* Whether HTTP/2 is asked of the module: by Protocols, with H2WS on and without mod_http2. */
extern bool h2a_http2;
/* Whether the module has anything to do. */
extern bool h2a_in_use;

static inline bool
h2a_serves_http2(void)
{
    return h2a_http2 && h2a_threaded;
}

bool h2a_mod_http2_is_loaded(void);
/* While the configuration is read: a directive was met, and has this value or is ignored. */
void h2a_checks_note(const cmd_parms *cmd, h2a_setting setting, int value);
void h2a_checks_note_ignored(const cmd_parms *cmd);
void h2a_checks_hooks(void);

/* ---- log.c ---- */

apr_status_t h2a_log_start(server_rec *s);
/* Writes what is left, and ends the log's thread. */
void h2a_log_join(void);
/* ap_log_cserror() that never blocks, for the loop and under the lock. `c` or `s` may be NULL. */
void h2a_log(const char *file, int line, int module_index, int level, apr_status_t status,
             const conn_rec *c, const server_rec *s, const char *format, ...)
    __attribute__((format(printf, 8, 9)));

typedef struct {
    char ip[INET6_ADDRSTRLEN];
    apr_port_t port;
} h2a_address;

/* Whom a line names. It outlasts a request, if `path` does. */
typedef struct {
    const conn_rec *c;
    const server_rec *server;
    h2a_address client;  /* after mod_remoteip */
    bool is_proxy;       /* `client` is only a trusted proxy, and the real one is not known */
    const char *path;    /* NULL for a connection */
    const char *backend; /* for a shared connection, which has no `c` */
} h2a_subject;

h2a_subject h2a_log_subject(const request_rec *r, const conn_rec *c, const char *path);
/* remoteip.c, from the thread that has `c`: the same for a connection without a request. */
h2a_subject h2a_remoteip_subject(conn_rec *c, server_rec *s);
/* h2a_log() for a line about a client. The path follows the text, without the query. */
void h2a_log_about(const char *file, int line, int module_index, int level, apr_status_t status,
                   const h2a_subject *subject, const char *format, ...)
    __attribute__((format(printf, 7, 8)));
/* The same from the request's own thread, at once and by its location's LogLevel. */
#define H2A_LOG_REQUEST(level, status, r, format, ...)                                             \
    ap_log_rerror(APLOG_MARK, level, status, r, format ", path: %s", ##__VA_ARGS__, h2a_log_path(r))
/* What the client asked for, without the query. */
const char *h2a_log_path(const request_rec *r);
/* httpd's level for one of the engine's. */
int h2a_log_level(h2ws_log_level level);
/* Queues all that other modules log about `c` from now on. */
void h2a_log_divert(conn_rec *c);
/* The base_server that `c` had before that. */
server_rec *h2a_log_base_server(const conn_rec *c);
/* For a line that is worth one a minute. `logged` starts as 0. */
bool h2a_log_is_due(atomic_long *logged);
void h2a_log_hooks(void);

#endif
