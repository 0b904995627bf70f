/* What the simulation, the WebSocket property test and the fuzz targets have in common. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdlib.h>
#include <string.h>

#include "h2ws.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define FIELD(name, value) ((h2ws_field){{name, strlen(name)}, {value, strlen(value)}})

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define CHECK(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))

/* Prints one step of a run, when `tracing` is set. */
extern bool tracing;
void trace_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define TRACE(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

/* One generator decides everything, so a seed names a run. */
void seed_random(uint64_t seed);
uint64_t scramble(uint64_t value);
size_t below(size_t limit);
bool one_in(size_t odds);      /* never, if `odds` is 0 */
size_t some_size(size_t most); /* 1 to `most`, every magnitude equally likely */
#define PICK(...) ((const uint64_t[]){__VA_ARGS__}[below(COUNT(((const uint64_t[]){__VA_ARGS__})))])

/* Zeroed memory for the tests themselves. Never NULL. */
void *zeroed(size_t size);

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} bytes;

void bytes_add(bytes *to, const void *data, size_t size);
void bytes_add_number(bytes *to, uint64_t value, unsigned width);
void bytes_drop(bytes *from, size_t size);
void bytes_free(bytes *buffer);
uint64_t read_number(const uint8_t *data, unsigned width);

/* An engine's surroundings: a clock that the test moves, and an allocator that keeps accounts. */
typedef struct {
    h2ws_system system;
    h2ws_metrics metrics;
    const char *name;
    uint64_t now;
    size_t memory;     /* bytes held */
    size_t fail_odds;  /* one allocation in this many fails; 0 for none */
    unsigned failures; /* allocations that did */
    unsigned warnings; /* limits that the engine said were passed */
} machine;

void machine_start(machine *box, const char *name);

/* Its system, which from now on serves it whatever `user` is. A pool has none to give. */
const h2ws_system *machine_only(machine *box);

/* Feeds a copy of exactly this size, so that AddressSanitizer sees a stray or a late read. */
int feed_copy(h2ws_conn *conn, const uint8_t *data, size_t size);

/* Fires the timer if it is due. */
void machine_expire(machine *box, h2ws_conn *conn);

/* With the connection and its streams freed: no memory is left, and every gauge is back at 0. */
void machine_stop(const machine *box);

/* The value of a field, or NULL. */
const char *find_field(const h2ws_field *fields, size_t count, const char *name);

/* Answers a WebSocket request as an HTTP/1.1 backend would. `rules` may be NULL. */
int respond_with_upgrade(h2ws_stream *stream, const h2ws_head *request, const h2ws_rules *rules);

#endif
