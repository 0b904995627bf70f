/*
 * A task is one request, and the only hand-over between the loop and a worker.
 *
 * The loop creates it and queues it. From then until `done`, the worker owns the secondary
 * connection and its pool, the loop owns the engine's stream, and the two meet in `shared`, under
 * h2a_lock(). Only heap memory and descriptors cross; no bucket does. After `done` the loop owns
 * everything. When the stream has ended too, it releases the handle, and a worker destroys the
 * pool, which writes the access log. If descriptors are short, that does not wait for the stream.
 */
#ifndef H2A_TASK_H
#define H2A_TASK_H

#include "base/base.h"

/* A response head, in the worker's pool, with the settings of the location that answered. */
typedef struct {
    int status;
    apr_array_header_t *fields; /* of h2ws_field */
    int timeout, ping, drain, max_message;
    bool relayed; /* a 101 whose backend goes to the loop */
} h2a_head;

typedef struct h2a_file h2a_file;

/* A piece of the response: a head, a range of a file, or `data`. */
typedef struct h2a_chunk {
    struct h2a_chunk *next;
    const h2a_head *head;
    h2a_file *file;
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
    h2a_session *session;
    const h2ws_head *head;
    apr_time_t arrived;
    uint64_t queued_at; /* the same, on the loop's clock */
    unsigned id;
    apr_size_t buffer_limit; /* for each queue of body bytes */

    atomic_int references; /* the loop's, and that of the worker that destroys the pool */

    /* The loop's. */
    h2ws_stream *stream;
    h2a_chunks sending;
    int overruled;   /* the status that was sent in place of the handler's, or 0 */
    bool answered;   /* the engine has the whole response, or wants no more of it */
    bool upgraded;   /* it has the 101 */
    bool input_over; /* it has no more input */
    bool unheard;    /* output came that the stream could not take */
    bool waiting;    /* the request is done, and counts as H2A_FOR_RESPONSE */
    bool retired;    /* its pool has gone to a worker, to be destroyed */
    bool relaying;   /* tunnel.c has the task, and the next two */
    h2a_buffer held; /* from the backend */
    uint64_t silent_since;

    struct {
        h2a_job work, post;
        h2a_waiter *waiter;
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

/* chunks.c */
h2a_chunk *h2a_chunks_add(h2a_chunks *chunks, apr_size_t size, h2a_file *file);
void h2a_chunks_move(h2a_chunks *to, h2a_chunks *from);
/* These three are the loop's. */
void h2a_chunks_advance(h2a_chunks *chunks, apr_off_t size);
void h2a_chunks_drop(h2a_chunks *chunks);
bool h2a_chunks_have_file(const h2a_chunks *chunks);

/* file.c. A worker opens one, on a duplicate of `fd`; NULL if there is none to spare. */
h2a_file *h2a_file_open(h2a_task *task, int fd, apr_off_t offset);
/* The loop's. After APR_EAGAIN the stream may be paused: it is resumed when the bytes have come. */
apr_status_t h2a_file_read(h2a_file *file, uint8_t *data, apr_size_t *size);
void h2a_file_close(h2a_file *file);

/* task.c: the loop's side. */
void h2a_task_open(h2a_session *session, h2ws_stream *stream, const h2ws_head *head);
void h2a_task_update(h2a_task *task);
void h2a_task_finish(h2a_task *task);
/* Answers 503 to the requests that have waited too long for a worker, and sets `queue_due`. */
void h2a_task_expire_queue(h2a_session *session);

/* response.c: the loop tells the engine what the worker has sent. */
void h2a_response_offer(h2a_task *task, h2a_chunks *fresh, const h2a_ending *ending);
/* For a WebSocket request, whose answer cannot be offered. */
void h2a_response_write(h2a_task *task);
void h2a_response_end(h2a_task *task, const h2a_ending *ending);
/* Copies offered bytes into a gap, and returns how many. */
apr_size_t h2a_response_fill(h2a_task *task, uint8_t *data, apr_size_t size);
/* Answers in the handler's place. False if a response has begun. */
bool h2a_response_overrule(h2a_task *task, int status);

/* handover.c: the worker's side. Each fails with APR_ECONNABORTED once the stream is cut. */
h2a_chunk *h2a_task_stage(h2a_task *task, apr_size_t size, h2a_file *file);
/* Ends the response with an error, unless it has an ending. */
void h2a_task_fail(h2a_task *task, h2ws_error error);
/* Passes on what is staged, and the ending if known. May wait until the loop has room. */
apr_status_t h2a_task_send(h2a_task *task);
/* Moves all waiting input to `bytes`; else APR_EOF, APR_EAGAIN (timeout 0) or APR_TIMEUP. */
apr_status_t h2a_task_receive(h2a_task *task, apr_interval_time_t timeout, h2a_buffer *bytes);
/* Names the socket that the worker is about to block on, or -1 afterwards. */
apr_status_t h2a_task_block_on(h2a_task *task, int fd);
/* Once the body has been read to its end. */
const h2ws_head *h2a_task_trailers(h2a_task *task);
/* With the lock: the worker's first and last touch. */
void h2a_task_start(h2a_job *work);
void h2a_task_done(h2a_job *work);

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
