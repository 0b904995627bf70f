/* The engine alone, in memory, beside nghttp2: what both are given and what both must do. */
#ifndef BENCH_ENGINE_H
#define BENCH_ENGINE_H

#include <stddef.h>
#include <stdint.h>

#include <nghttp2/nghttp2.h>

#include "h2ws.h"

enum { RESPONSE_FIELDS = 8, RESPONSES = 256, BODY_SIZE = 1024, MAX_STREAMS = 1000 };

/* The same fields in each library's form. The first is :status. */
typedef struct {
    h2ws_field ours[RESPONSE_FIELDS];
    nghttp2_nv theirs[RESPONSE_FIELDS];
} response;

extern response responses[RESPONSES];
extern uint8_t body[BODY_SIZE];

/* Where output goes, as it would to a TLS buffer. */
extern struct sink {
    uint8_t data[MAX_STREAMS * (BODY_SIZE + 512)];
    size_t size;
} sink;

/* Pieces of input, each of which ends at its `ends`. */
typedef struct {
    uint8_t *data;
    size_t *ends;
    size_t count;
} recording;

typedef struct {
    /* A server connection. */
    void *(*open)(void);
    void (*close)(void *conn);

    /* Takes one read, answers each request in it with the next response, and fills the sink. */
    void (*serve)(void *conn, const uint8_t *input, size_t size);

    /* Both run over one HPACK table. They return the bytes that they made. */
    size_t (*encode)(size_t count);
    size_t (*decode)(const recording *blocks);
} contender;

extern const contender h2ws_contender, nghttp2_contender;

void require(int condition, const char *what);

#endif
