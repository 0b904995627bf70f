/*
 * The board: metrics by zone, a table of the open WebSockets, and orders to drain some of them. It
 * lies in memory that a server's processes share, and holds no pointer and no lock, so any of them
 * may die at any moment. They must all have the same clock.
 *
 *   the parent   makes the board once, and names its zones each time it reads its configuration;
 *   a worker     takes a seat, and lists each WebSocket that it opens;
 *   any thread   counts refused handshakes, and serves the two pages.
 */
#ifndef H2WS_BOARD_H
#define H2WS_BOARD_H

#include "h2ws_upgrade.h"

#ifdef __cplusplus
extern "C" {
#endif

struct sockaddr;

/* ---- The parent ---- */

typedef struct h2ws_board h2ws_board;

/* Versions of the engine may share a board only if they agree on this. */
#define H2WS_BOARD_LAYOUT "1"

/* What the modules give room for. */
#define H2WS_BOARD_SOCKETS 262144
#define H2WS_BOARD_ZONES 8192

typedef struct {
    uint32_t seats, sockets, zones; /* at most 2^24, 2^24 and 2^16 */
} h2ws_board_limits;

/* `memory` is zeroed, and aligned to 64. Only the pages that are in use are ever touched. */
H2WS_API size_t h2ws_board_size(const h2ws_board_limits *limits);
H2WS_API h2ws_board *h2ws_board_init(void *memory, const h2ws_board_limits *limits);

/* Starts a configuration, and returns its generation. Workers of earlier ones are "old". */
H2WS_API uint32_t h2ws_board_configure(h2ws_board *board);

/*
 * Adds a zone to that configuration, and returns its number. A name keeps its counters from one
 * configuration to the next. One that the operator has not `chosen` has no metrics until it is
 * used. Those that find no room are counted together, in H2WS_OTHER_ZONES.
 */
H2WS_API unsigned h2ws_board_zone(h2ws_board *board, h2ws_text name, bool chosen);
#define H2WS_OTHER_ZONES 0

/* For a name that an operator has chosen: NULL, or static text that says what is wrong. */
H2WS_API const char *h2ws_zone_check(h2ws_text name);

/*
 * From any process: the worker `pid` of this seat has gone. Its sockets count as closed by the
 * server. Nothing happens if the seat has another holder by now.
 */
H2WS_API void h2ws_board_vacate(h2ws_board *board, uint32_t seat, int pid);

/* ---- A worker ---- */

/* One thread uses a seat, and drives all the WebSockets that are listed on it. */
typedef struct h2ws_seat h2ws_seat;

/* Whoever had this seat must have gone. `system` and `user` are kept. NULL without memory. */
H2WS_API h2ws_seat *h2ws_seat_new(h2ws_board *board, uint32_t seat, int pid, uint32_t generation,
                                  const h2ws_system *system, void *user);

/* Once its WebSockets have been released. It vacates the seat. */
H2WS_API void h2ws_seat_free(h2ws_seat *seat);

/* When to look for orders. It is H2WS_NEVER until a WebSocket is listed. Early calls are safe. */
H2WS_API uint64_t h2ws_seat_deadline(const h2ws_seat *seat);
H2WS_API void h2ws_seat_expire(h2ws_seat *seat);

typedef struct {
    unsigned zone;
    const struct sockaddr *client, *backend; /* either may be NULL */
    h2ws_text host, target;                  /* a target's query is left out */

    /* An order has moved the WebSocket's deadline. This must not call the engine. */
    void (*wake)(void *user);
    void *user;
} h2ws_listing;

/*
 * Counts the handshake of a WebSocket that has just opened, and keeps it on the board until it is
 * released or freed. H2WS_INVALID if it is not open or is listed already; or H2WS_NO_MEMORY.
 */
H2WS_API int h2ws_stream_list(h2ws_stream *stream, h2ws_seat *seat, const h2ws_listing *listing);
H2WS_API int h2ws_upgrade_list(h2ws_upgrade *upgrade, h2ws_seat *seat, const h2ws_listing *listing);

/* ---- Any thread ---- */

typedef enum { H2WS_ON_HTTP2, H2WS_ON_HTTP1 } h2ws_transport;

/* Counts a handshake that ended with this status and opened nothing. A 101 is not counted here. */
H2WS_API void h2ws_board_count_refusal(h2ws_board *board, unsigned zone, h2ws_transport transport,
                                       int status);

/* A response that is made in short steps, so that a long one holds up no traffic. */
typedef struct h2ws_page h2ws_page;

/* Prometheus text. `system` and `user` are kept. NULL without memory. */
H2WS_API h2ws_page *h2ws_page_metrics(h2ws_board *board, const h2ws_system *system, void *user);

typedef struct {
    h2ws_text method, query;
    const h2ws_field *fields; /* Host among them */
    size_t count;

    /* The socket's peer, then whom it claims to speak for. Any but the first may be NULL. */
    const struct sockaddr *addresses[3];
    h2ws_text name;    /* the host that the request names, without its port */
    bool name_is_ours; /* the configuration has this very name, and no mere pattern for it */
    bool remote;       /* the operator leaves it to the host's rules who is served */
} h2ws_control;

/* Lists or drains sockets, or refuses to. `request` is not kept. NULL without memory. */
H2WS_API h2ws_page *h2ws_page_control(h2ws_board *board, const h2ws_control *request,
                                      const h2ws_system *system, void *user);

/* Before the first step, give it each worker's counters. `pid` is 0 for one that has gone. */
H2WS_API void h2ws_page_add(h2ws_page *page, const h2ws_metrics *part, int pid);

/*
 * Takes a step. `text` is the next part of the body, until the next call. It returns H2WS_AGAIN
 * with no text yet, H2WS_OK, H2WS_END with the last part, or H2WS_NO_MEMORY.
 */
H2WS_API int h2ws_page_next(h2ws_page *page, h2ws_text *text);

typedef struct {
    int status;
    const char *type;
    const h2ws_field *fields; /* static, like `type` */
    size_t count;
    const char *deed;    /* a line about a drain that was ordered, to log at any level; or NULL */
    const char *refusal; /* a line about a request that was refused; or NULL */
} h2ws_page_head;

/* It is known once a step has given H2WS_OK or H2WS_END. */
H2WS_API const h2ws_page_head *h2ws_page_get_head(const h2ws_page *page);
H2WS_API void h2ws_page_free(h2ws_page *page);

#ifdef __cplusplus
}
#endif

#endif
