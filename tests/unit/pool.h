/*
 * Steps that the tests of the pool share. The script is the backend on the connection that was
 * dialled last, and the host of the channels, which it names by number.
 */
#ifndef POOL_H
#define POOL_H

#include "h2ws_pool.h"
#include "script.h"

/* The key and its Accept are the example of RFC 6455 section 1.3. */
#define ASKS                                                                                       \
    "Upgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define UPGRADE_WITH(fields) "GET / HTTP/1.1\r\nHost: a.test\r\n" ASKS fields "\r\n"
#define CONNECT                                                                                    \
    "[:method: CONNECT][:protocol: websocket][:scheme: http][:authority: a.test][:path: /]"
#define SWITCHING                                                                                  \
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"            \
    "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
#define SHARES "ENABLE_CONNECT_PROTOCOL=1 "

enum { CHANNELS = 80, MINUTE = 60 * SECOND };

extern struct shared {
    h2ws_pool *pool;
    h2ws_backend backend; /* that channels are opened to */
    h2ws_channel *channels[CHANNELS];
    bool notified[CHANNELS], *opening, woken;
    h2ws_conn *earlier[CHANNELS];
    size_t dials;
} shared;

/* An empty pool. */
void pool_start(void);
#define pool() HERE(pool_start())

/* Returns what h2ws_pool_open() does. */
int pool_try(unsigned n, const char *request);
#define ask(n) equal(pool_try(n, UPGRADE_WITH("")), H2WS_OK)

h2ws_channel *channel(unsigned n);
#define state_is(n, state) equal(h2ws_channel_get_state(channel(n)), H2WS_CHANNEL_##state)

void pool_dial(unsigned n);
#define dial(n) HERE(pool_dial(n))

/* Drives the connection, and gives all of its output. */
const char *carried(void);
#define carries(...) same_text(carried(), text(__VA_ARGS__))

/* Dials, and answers the preface with these settings. The pool's answer is still to be pulled. */
void pool_connect(unsigned n, const char *settings);
#define connect_for(n, settings) HERE(pool_connect(n, settings))

/* A pool whose one connection has `count` open WebSockets. Channel n is stream 2n + 1. */
void pool_with(unsigned count, const char *settings);
#define sockets(count, settings) HERE(pool_with(count, settings))

/* One more on that connection. */
void pool_add(unsigned n);
#define add_socket(n) HERE(pool_add(n))

/* Consumes all that is readable: its text, then AGAIN, END or CLOSED. */
const char *pool_read(unsigned n);
#define gives(n, ...) same_text(pool_read(n), text(__VA_ARGS__))

/* Writes filler until the channel takes no more or has `most`, pulls it, and returns how much. */
size_t push_bytes(unsigned n, size_t most);

/* Moves the clock, and drives the connection whenever its deadline passes. */
void pool_pass(uint64_t milliseconds);
#define pass(milliseconds) HERE(pool_pass(milliseconds))

void hang_up(unsigned n);   /* frees a channel */
void lose_connection(void); /* and frees it */

#define backend_metric(name) metric("h2ws_backend_" name)

#endif
