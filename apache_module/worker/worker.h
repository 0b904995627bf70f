/*
 * The workers, and the two records that they share with the loop: a client, and a task for each of
 * its requests.
 *
 * The loop creates a task and queues it. From then until `done`, the worker owns the secondary
 * connection and its pool, the loop owns the engine's stream, and the two meet in `shared`, under
 * h2a_lock(). Only heap memory and descriptors cross; no bucket does. After `done` the loop owns
 * everything. When the stream has ended too, it releases the handle, and a worker destroys the
 * pool, which writes the access log. If descriptors are short, that does not wait for the stream.
 */
#ifndef H2A_WORKER_H
#define H2A_WORKER_H

#include "child/child.h"

/* httpd 2.4.68 and older have no name for it. */
#define H2A_STATUS_EARLY_HINTS 103
/* Logged for a proxied request that its client gave up before the backend answered. */
#define H2A_STATUS_CLIENT_GONE 499

/* The loop's records, which a worker only carries. */
typedef struct h2a_link h2a_link;
typedef struct h2a_file h2a_file;

/* ---- workers.c ---- */

/* One connection's claim on the workers, under the lock. */
typedef struct h2a_share {
    APR_RING_ENTRY(h2a_share) turn; /* in use while any request is `waiting` */
    h2a_jobs waiting;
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
/* Has a worker run a chore. Chores go before requests. */
void h2a_workers_delegate(h2a_lane lane, h2a_job *chore, void (*run)(h2a_job *));
void h2a_workers_chore_locked(h2a_lane lane, h2a_job *chore);
void h2a_workers_submit_locked(h2a_share *share, h2a_job *request);
void h2a_workers_withdraw_locked(h2a_share *share, h2a_job *request);
/* Starts workers as needed. Call it every millisecond while there is a backlog. */
void h2a_workers_dispatch_locked(uint64_t now);
bool h2a_workers_backlog_locked(void);
/* Says that the calling worker is about to block, so that another may start. */
void h2a_worker_blocks_locked(void);
/* h2a_wait_locked() for the calling worker, whose condition is in `*slot` meanwhile. */
bool h2a_worker_wait_locked(apr_thread_cond_t **slot, apr_interval_time_t timeout);
/* Makes the calling worker the connection's thread. */
void h2a_worker_bind(conn_rec *c);

/* ---- client.c ---- */

/* A client's HTTP/2 connection, as its requests see it. */
typedef struct {
    conn_rec *c;
    server_rec *server;
    h2a_subject subject;
    unsigned id;
    atomic_int references;
    h2a_share share;
    h2a_master_loan master;
    h2a_job end;
} h2a_client;

void h2a_client_init(h2a_client *client, conn_rec *c, int fd);
void h2a_client_release(h2a_client *client);
/* Has a worker log the request and destroy its pool, where other modules' code may block. */
void h2a_task_retire(h2a_task *task, h2a_lane lane);
void h2a_task_release(h2a_task *task);
/* From any thread: whom a line about the task names. */
h2a_subject h2a_task_subject(const h2a_task *task);

/* ---- task.c ---- */

/* A response head, in the worker's pool, with the settings of the location that answered. */
typedef struct {
    int status, timeout;
    apr_array_header_t *fields; /* of h2ws_field */
    h2ws_rules rules;
    h2ws_listing *listing; /* of a 101 */
    bool relayed;          /* a 101 whose backend goes to the loop */
} h2a_head;

/* A piece of the response: a head, a range of a file, or `data`. */
typedef struct h2a_chunk {
    struct h2a_chunk *next;
    const h2a_head *head;
    int fd;         /* or -1 */
    h2a_file *file; /* the loop's reader of it */
    apr_off_t offset, size;
    char data[];
} h2a_chunk;

typedef struct {
    h2a_chunk *first, *last;
    apr_size_t weight; /* roughly the memory that they held when they were added */
} h2a_chunks;

/* How the response ends. */
typedef struct {
    bool known;
    bool timed_out;               /* the latest read of the request's body did */
    h2ws_error error;             /* unless H2WS_NO_ERROR, the stream is reset */
    apr_array_header_t *trailers; /* of h2ws_field, or NULL */
} h2a_ending;

struct h2a_task {
    /* Constant. */
    h2a_client *client;
    const h2ws_head *head;
    apr_time_t arrived;
    unsigned id;
    apr_size_t buffer_limit; /* for each queue of body bytes */

    atomic_int references; /* the loop's, and that of the worker that destroys the pool */

    /* The worker writes the first once, when httpd knows the real client, and sets the second. */
    h2a_subject subject;
    atomic_bool has_subject;

    struct {
        h2a_job work, post;
        apr_thread_cond_t *waiter;
        int blocked_on; /* a backend's socket to shut down if the stream is cut, or -1 */
        int notify;     /* a pipe to write to when input comes, or -1 */
        h2a_chunks output;
        h2a_ending ending;
        h2a_buffer input;
        apr_status_t input_status; /* after those bytes: APR_EAGAIN, APR_EOF or an error */
        const h2ws_head *trailers;
        bool cut; /* the stream closed early */
        bool done;
    } shared;

    /* The worker's. */
    conn_rec *c;
    request_rec *r;
    h2a_loan loan;
    apr_file_t *own_file; /* r->filename, which is closed when the handler has returned */
    h2a_chunks staged;
    h2a_ending ending;
    h2a_link *backend; /* of a proxied WebSocket */
    apr_file_t *notified;
    bool has_sent_file;
    bool prompt; /* the handler flushes before it blocks, and returns as the response ends */
};

void h2a_chunks_move(h2a_chunks *to, h2a_chunks *from);
/* Adds a chunk with room for `size` bytes; or one for part of a file, if a descriptor is spare. */
h2a_chunk *h2a_task_stage(h2a_task *task, apr_size_t size);
bool h2a_task_stage_file(h2a_task *task, int fd, apr_off_t offset, apr_off_t size);
/* Ends the response with an error, unless it has an ending. */
void h2a_task_fail(h2a_task *task, h2ws_error error);
/* Passes what is staged, and the ending, to the loop. */
void h2a_task_publish_locked(h2a_task *task);
/* The worker's first and last touch. */
void h2a_task_start_locked(h2a_job *work);
void h2a_task_done_locked(h2a_job *work);

/* ---- handover.c. The first three fail with APR_ECONNABORTED once the stream is cut. ---- */

/* Publishes, once the loop has room. */
apr_status_t h2a_task_send(h2a_task *task);
/* Moves all waiting input to `bytes`; else APR_EOF, APR_EAGAIN (timeout 0) or APR_TIMEUP. */
apr_status_t h2a_task_receive(h2a_task *task, apr_interval_time_t timeout, h2a_buffer *bytes);
/* Names the socket that the worker is about to block on, or -1 afterwards. */
apr_status_t h2a_task_block_on(h2a_task *task, int fd);
/* Once the body has been read to its end. */
const h2ws_head *h2a_task_trailers(h2a_task *task);

/* ---- request.c, fields.c, input.c, output.c, tls.c, variables.c ---- */

void h2a_request_run(h2a_job *job);
void h2a_request_hooks(void);
/* Adds a request's fields or trailers to `table`, within the limits. OK, or the status to fail. */
int h2a_fields_read(request_rec *r, const h2ws_head *head, apr_table_t *table);
/* Logs why, and returns `status`. */
int h2a_refuse(request_rec *r, int status, const char *reason);
extern ap_filter_rec_t *h2a_input_handle, *h2a_body_handle, *h2a_chunk_handle, *h2a_output_handle;
void h2a_input_hooks(void);
void h2a_output_hooks(void);
void h2a_tls_hooks(void);
void h2a_variables_hooks(void);

/* The request that answers, after any internal redirects. */
static inline request_rec *
h2a_final_request(request_rec *r)
{
    while (r->next) {
        r = r->next;
    }
    return r;
}

#endif
