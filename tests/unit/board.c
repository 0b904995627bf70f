#include "board.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/un.h>

enum { SEATS = 40 };

h2ws_board *board;
unsigned wakes, steps;

static size_t board_size;
static worker workers[SEATS];

static uint64_t
script_clock(void *user)
{
    (void)user;
    return script.now;
}

static const h2ws_system elsewhere = {.now = script_clock};

static void
stop(worker *which)
{
    for (size_t i = 0; i < which->count; i++) {
        close_socket(which, i);
    }
    h2ws_seat_free(which->seat);
    free(which->sockets);
    *which = (worker){0};
}

void
crash(worker *which)
{
    void *before = malloc(board_size);

    assert_non_null(before);
    memcpy(before, board, board_size);
    stop(which);
    memcpy(board, before, board_size);
    free(before);
}

void
open_board(uint32_t sockets, uint32_t zones)
{
    const h2ws_board_limits limits = {SEATS, sockets, zones};

    server();
    for (size_t i = 0; i < SEATS; i++) {
        stop(&workers[i]);
    }
    free(board);
    board_size = h2ws_board_size(&limits);
    board = aligned_alloc(64, board_size);
    assert_non_null(board);
    h2ws_board_init(memset(board, 0, board_size), &limits);
    wakes = 0;

    uint32_t generation = h2ws_board_configure(board);
    equal(add_zone("chat", true), CHAT);
    script.seat = h2ws_seat_new(board, 0, PID, generation, &script.system, &script);
    holds(script.seat);
}

unsigned
add_zone(const char *name, bool chosen)
{
    return h2ws_board_zone(board, (h2ws_text){name, strlen(name)}, chosen);
}

const struct sockaddr *
address(const char *name, unsigned port)
{
    static union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } ring[8], *made = ring;

    made = memset(ring + (made - ring + 1) % COUNT(ring), 0, sizeof *made);
    if (*name == '/') {
        made->local.sun_family = AF_UNIX;
        memcpy(made->local.sun_path, name, strlen(name));
    } else if (strchr(name, ':')) {
        made->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        assert_int_equal(inet_pton(AF_INET6, name, &made->v6.sin6_addr), 1);
    } else {
        made->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        assert_int_equal(inet_pton(AF_INET, name, &made->v4.sin_addr), 1);
    }
    return &made->any;
}

static void
wake(void *user)
{
    ++*(unsigned *)user;
}

h2ws_listing
usual_listing(void)
{
    return (h2ws_listing){CHAT,          address("192.0.2.1", 5), address("10.0.0.1", 80),
                          {"a.test", 6}, {"/ws?secret", 10},      wake,
                          &wakes};
}

void
open_listed(uint32_t id, h2ws_listing listing)
{
    script_tunnel(id);
    compare_number("list", h2ws_stream_list(stream(id), script.seat, &listing), H2WS_OK);
}

worker *
add_worker(uint32_t seat, uint32_t generation)
{
    workers[seat].seat = h2ws_seat_new(board, seat, PID + (int)seat, generation, &elsewhere, NULL);
    return &workers[seat];
}

static int
send_anything(void *user, const void *data, size_t size)
{
    (void)user, (void)data, (void)size;
    return H2WS_OK;
}

void
add_sockets(worker *to, size_t count, h2ws_listing listing)
{
    static const h2ws_socket calls = {.send = send_anything};
    h2ws_upgrade **sockets = realloc(to->sockets, (to->count + count) * sizeof(h2ws_upgrade *));

    assert_non_null(sockets);
    for (to->sockets = sockets; count--; to->count++) {
        sockets[to->count] = h2ws_upgrade_new(NULL, false, 0, &calls, &elsewhere, NULL);
        assert_int_equal(h2ws_upgrade_list(sockets[to->count], to->seat, &listing), H2WS_OK);
    }
}

void
close_socket(worker *of, size_t index)
{
    h2ws_upgrade_free(of->sockets[index]);
    of->sockets[index] = NULL;
}

/* ---- Pages ---- */

const char *
read_page(void)
{
    static char body[4 << 20];
    size_t size = 0;
    int result;

    holds(script.page);
    steps = 0;
    do {
        h2ws_text part;

        result = h2ws_page_next(script.page, &part);
        holds(result != H2WS_NO_MEMORY);
        assert_true(part.size < 70000 && size + part.size < sizeof body);
        assert_true(result == H2WS_END || (result == H2WS_AGAIN) == !part.size);
        memcpy(body + size, part.data, part.size);
        size += part.size;
        steps++;
    } while (result != H2WS_END);
    body[size] = '\0';
    return body;
}

h2ws_control
local_request(const char *method, const char *query)
{
    return (h2ws_control){.method = {method, strlen(method)},
                          .query = {query, strlen(query)},
                          .addresses = {address("127.0.0.1", 5)},
                          .name = {"localhost", 9}};
}

const char *
ask_with(h2ws_control request)
{
    h2ws_page_free(script.page);
    script.page = h2ws_page_control(board, &request, &script.system, &script);
    return read_page();
}

const char *
ids_for(const char *query)
{
    static sheet ids;
    const char *at = ask_with(local_request("GET", query));

    compare_number("status", page_head()->status, 200);
    sheet_clear(&ids);
    while ((at = strchr(at + 1, '{'))) {
        sheet_print(&ids, "%s%ld", ids.size ? " " : "", strtol(at + strlen("{\"id\":"), NULL, 10));
    }
    return ids.size ? (const char *)ids.data : "";
}

const char *
metrics_page(void)
{
    h2ws_page_free(script.page);
    script.page = h2ws_page_metrics(board, &script.system, &script);
    return read_page();
}

int64_t
sample(const char *name)
{
    char *wanted = (char *)text("\nh2ws_%s ", name);

    for (char *quote = wanted; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    const char *found = strstr(metrics_page(), wanted);
    return found ? strtoll(found + strlen(wanted), NULL, 10) : -1;
}
