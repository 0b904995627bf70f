/* What a child process counts and owns: connections, descriptors, and its place among the others.
 */
#ifndef H2A_CHILD_H
#define H2A_CHILD_H

#include "base/base.h"

/* What a browser could run at once on HTTP/1.1. */
#define H2A_BASIC_SHARE 6

typedef struct h2a_task h2a_task;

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
    bool for_wstunnel;     /* in place of mod_proxy_wstunnel, whose habits then hold */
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

/* In the parent: why connections cannot leave this MPM, or NULL. */
const char *h2a_detach_obstacle(void);
/* Whether the backend connections that this thread opens from now on must be detachable. */
void h2a_detach_backends(bool detachable);
/* Takes a client from the MPM. The loop runs `arrival`, and owes h2a_detach_destroy(). */
void h2a_detach_client(conn_rec *c, h2a_job *arrival);
void h2a_detach_destroy(conn_rec *c);
/* The number of clients that have left the MPM and are not destroyed. */
int h2a_detach_count(void);
void h2a_detach_hooks(void);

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
    int lent;       /* or -1 */
    bool closed;    /* by a module */
    bool stands_in; /* for another descriptor */
} h2a_loan;

/* A client connection's, under the lock. */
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
/* For a module that polls the stream's socket: it is a duplicate of `fd` until it is reclaimed. */
void h2a_stream_stand_in(h2a_loan *loan, int fd);
void h2a_master_init(h2a_master_loan *master, conn_rec *c, int fd);
void h2a_master_lend_locked(h2a_master_loan *master);
/* Waits for the last user. With `for_good`, nothing is lent again. */
void h2a_master_reclaim_locked(h2a_master_loan *master, bool for_good);

/* ---- status.c ---- */

extern h2ws_board *h2a_board;
extern h2ws_seat *h2a_seat; /* the loop's; NULL if too many old children have the seats */

bool h2a_status_init(server_rec *s);
void h2a_status_child_init(uint64_t (*now)(void *user));
h2ws_metrics *h2a_status_metrics(void);
/* Gives a page the counters of every child. */
void h2a_status_add_children(h2ws_page *page);
/* Counts a client connection of any protocol in or out. */
void h2a_status_count(int change);
void h2a_status_hooks(void);

/* ---- zones.c ---- */

/* In the parent. Returns the generation of this configuration. */
uint32_t h2a_zones_init(server_rec *s);
/* For the WebSocket that `r` opens. It lacks the backend and how to wake it. */
h2ws_listing h2a_zones_describe(const request_rec *r);
/* Whether `r` asks for a WebSocket in a server that the module looks after. */
bool h2a_is_handshake(const request_rec *r);
void h2a_zones_hooks(void);

/* ---- pages.c, clients.c ---- */

void h2a_pages_hooks(void);
void h2a_clients_hooks(void);

/* ---- siblings.c ---- */

bool h2a_siblings_init(server_rec *s);
void h2a_siblings_child_init(void);
/* Whether this child should leave new clients to the others. */
void h2a_siblings_set_full_locked(bool full);
/* This child takes no more clients; `for_good` if the whole server may be stopping. */
void h2a_siblings_retire(bool for_good);
/* This child's MPM has ended, and only the module's connections keep it. */
void h2a_siblings_linger(void);
bool h2a_siblings_any_serving(void);
/* If no child can start for want of a slot, how many are to give way before this one; or -1. */
int h2a_siblings_rank(void);
void h2a_siblings_hooks(void);

#endif
