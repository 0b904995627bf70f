/*
 * The simulation of a pool: users with their sockets, and backends that speak HTTP/2 frame by
 * frame. The host acts only when the pool tells it to, so a call that is missing is a hang.
 */
#ifndef POOL_H
#define POOL_H

#include "h2ws_pool.h"
#include "observer.h"
#include "seeds.h"

enum { MAX_SOCKETS = 60, MAX_TRUNKS = 400, BACKENDS = 2 };
enum { UP, DOWN }; /* to the backend, and from it */

typedef enum { SHARES, NO_CONNECT, SPEAKS_HTTP_1, SILENT, UNREACHABLE } backend_kind;

/* When a backend returns the connection's credit. */
typedef enum { ON_RECEIPT, AS_READ, NEVER_IF_UNREAD } credit_kind;

typedef struct {
    backend_kind kind;
    credit_kind credit;
    uint32_t our_limit, max_streams, window, connection_window;
    bool never_ends; /* its side of a stream */
} backend;

typedef struct trunk trunk;

typedef struct {
    unsigned key;
    backend *backend;
    int status; /* that its request is to get */

    h2ws_channel *channel;
    bytes head;
    uint64_t written, wanted, read;
    uint64_t freed_at;
    bool notified, opened, shut, over, reader_stalls;

    /* Its stream at the backend that has processed it. */
    trunk *trunk;
    uint32_t id;
    int64_t window;
    uint64_t received, unread, uncredited, sent, to_send;
    bool peer_ended, ended, reset, application_stalls, has_stalled;
    bool refused; /* it was told to use HTTP/1.1 */
} user_socket;

struct trunk {
    backend *backend;
    h2ws_conn *conn;
    bool connected, due, blocked;
    bool excused; /* its backend has done something that ends it */

    bytes wires[2];
    reader seen[2], parsed; /* by the observer, and by the backend */
    observer watch;
    nghttp2_hd_deflater *deflater;
    int64_t window;
    uint64_t uncredited;
    uint32_t last_id, goaway_id;
    bool going, mute;
};

extern struct pool_run {
    machine box;
    h2ws_pool *pool;
    backend backends[BACKENDS];
    user_socket sockets[MAX_SOCKETS];
    trunk *trunks[MAX_TRUNKS];
    size_t socket_count, trunk_count;
    size_t refusal_odds;
    uint64_t step;
} run;

#define EACH_SOCKET(s) for (user_socket *s = run.sockets; s < run.sockets + run.socket_count; s++)

/* The byte at this place in one direction of a socket. */
uint8_t byte_of(const user_socket *s, int way, uint64_t offset);

/* ---- pool_host.c. Those that return a bool tell whether anything happened. ---- */

void host_start(void);
void host_open(backend *b);
bool host_attend(user_socket *s);
void host_free(user_socket *s);
bool host_turn(trunk *t);
bool host_read(trunk *t, size_t most);
void host_drop(trunk *t);
void host_stop(void);

/* Whether a stalled application on its connection may have taken all of the credit. */
bool may_be_jammed(const trunk *t);

/* ---- pool_backend.c ---- */

void backend_greet(trunk *t);
bool backend_read(trunk *t, size_t most);
bool backend_serve(user_socket *s);
void backend_reset(user_socket *s);
void backend_go_away(trunk *t);
void backend_break_protocol(trunk *t);

#endif
