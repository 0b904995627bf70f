/* Steps that the tests of the board share. The script's connection belongs to the worker of seat 0.
 */
#ifndef BOARD_H
#define BOARD_H

#include "tunnel.h"

enum { PID = 100, CHAT = 1, LOOK = 200 };

extern h2ws_board *board;

/* A server, and a board whose one zone is CHAT. */
void open_board(uint32_t sockets, uint32_t zones);
unsigned add_zone(const char *name, bool chosen);

/* Of an IP address and a port, or of "/path". It lasts until the eighth call after it. */
const struct sockaddr *address(const char *name, unsigned port);

/* From 192.0.2.1 to 10.0.0.1:80, in CHAT. Each wake adds one to `wakes`. */
h2ws_listing usual_listing(void);
extern unsigned wakes;

/* Opens a tunnel, and lists it as usual but for these members. */
void open_listed(uint32_t id, h2ws_listing listing);
#define listed_tunnel(id, ...)                                                                     \
    do {                                                                                           \
        h2ws_listing listing = usual_listing();                                                    \
        __VA_ARGS__;                                                                               \
        HERE(open_listed(id, listing));                                                            \
    } while (0)

/* Another worker with sockets on HTTP/1.1, on the script's clock but not in its memory. */
typedef struct {
    h2ws_seat *seat;
    h2ws_upgrade **sockets;
    size_t count;
} worker;

worker *add_worker(uint32_t seat, uint32_t generation);
void add_sockets(worker *to, size_t count, h2ws_listing listing);
void close_socket(worker *of, size_t index);

/* Frees what it holds and leaves the board as it is, as a crash does. */
void crash(worker *which);

/* The whole body of script.page, and how many steps it took. */
const char *read_page(void);
extern unsigned steps;

/* A request from loopback; and the body for a method and a query, whose status is then `status`. */
h2ws_control local_request(const char *method, const char *query);
const char *ask_with(h2ws_control request);
#define ask(method, query) HERE(ask_with(local_request(method, query)))
#define page_head() h2ws_page_get_head(script.page)

/* The ids in the list for this query, such as "1 3". */
const char *ids_for(const char *query);
#define lists(query, ids) same_text(ids_for(query), ids)

const char *metrics_page(void);

/* The value of a sample, named without h2ws_ and with ' for "; or -1 if there is none. */
int64_t sample(const char *name);

#endif
