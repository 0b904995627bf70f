/*
 * A test plays both the peer and the host of one connection, in the notation of notation.h.
 * Functions named for an act check that it succeeds; for another result, call the engine with
 * stream(), FIELDS() and BYTES(). Text arguments that end a call are printf() formats.
 *
 * When a test ends or starts another connection, the host releases what it holds. No memory and no
 * gauge may be left, and no warning or error that the test did not expect with logged().
 */
#ifndef SCRIPT_H
#define SCRIPT_H

#include "check.h"
#include "h2ws_board.h"
#include "notation.h"

#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

#define NOTHING "nothing"
#define PREFACE "'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'"
#define TARGET "[:scheme: https][:authority: a.test][:path: /]"
#define GET "[:method: GET]" TARGET
#define POST "[:method: POST]" TARGET
#define WEBSOCKET "[:method: CONNECT][:protocol: websocket]" TARGET "[sec-websocket-version: 13]"
#define WARNING "GOAWAY 2147483647 NO_ERROR; PING 'h2ws end'"
#define WARNING_SEEN "PING ACK 'h2ws end'"
#define OK "[:status: 200]"

enum { SECOND = 1000, WINDOW = 65535, LARGEST = 0x7fffffff };

extern struct script {
    h2ws_conn *conn;
    h2ws_upgrade *upgrade; /* of a test that makes one; it is freed with the connection */
    h2ws_seat *seat;       /* the same, */
    h2ws_page *page;       /* and the same */
    void (*leave)(void);   /* of a test whose streams a pool holds: it frees all that, `conn` too */
    h2ws_system system;
    h2ws_metrics metrics;
    uint64_t now;
    size_t memory, peak_memory; /* what the engine holds */
    size_t failures;            /* how many of the next allocations fail */
    size_t piece;               /* the buffer that output is pulled into */
    size_t gap_limit;           /* the most that the host can fill of one gap */
    nghttp2_hd_deflater *encoder;
    nghttp2_hd_inflater *decoder;
} script;

/* ---- Starting ---- */

/* A connection on which nothing has passed. */
void script_start(h2ws_role role);
#define start(role) HERE(script_start(role))
#define set(option, value) equal(h2ws_conn_set(script.conn, option, value), H2WS_OK)

/* From now on the script is the peer of this new connection, in the same role. */
void script_attach(h2ws_conn *conn);

/* Exchanges the prefaces and their acknowledgements, with these settings from the peer. */
void script_greet(const char *settings);
#define greet(settings) HERE(script_greet(settings))

#define server() (start(H2WS_SERVER), greet(""))
#define client() (start(H2WS_CLIENT), greet("ENABLE_CONNECT_PROTOCOL=1"))
#define server_with(option, value) (start(H2WS_SERVER), set(option, value), greet(""))

/* ---- The peer ---- */

/* One read. */
int script_feed(const char *frames, ...) PRINTF(1);
#define feed(...) HERE(script_feed(__VA_ARGS__))

/* All the output there is, or what one pull of `size` bytes gives. */
const char *output(void);
const char *output_within(size_t size);
#define sends(...) same_text(output(), text(__VA_ARGS__))

/* The bytes behind the last output(). */
const sheet *wire(void);

/* Moves the clock, and fires the timer whenever its deadline passes. */
void script_elapse(uint64_t milliseconds);
#define elapse(milliseconds) HERE(script_elapse(milliseconds))

/* ---- The host ---- */

/* All events, as "HEAD:1; HEAD:3 200; READABLE:1; WRITABLE:1; CLOSED:1 peer_reset". */
const char *pull_events(void);
#define events(...) same_text(pull_events(), text(__VA_ARGS__))

h2ws_stream *stream(uint32_t id);
const h2ws_head *head(uint32_t id);

/* Keeps the handle of a stream that this side opens, under the id that it is going to get. */
h2ws_stream **handle_for(uint32_t id);
void adopt(uint32_t id);

/* A pointer and a size, as two arguments. WebSocket frames are masked as the host would. */
const sheet *host_bytes(const char *notation);
#define BYTES(notation) host_bytes(notation)->data, host_bytes(notation)->size
#define FIELDS(notation) compile_fields(notation), count_fields(notation)

#define request(id, fields, flags)                                                                 \
    (equal(h2ws_conn_request(script.conn, FIELDS(fields), flags, handle_for(id)), H2WS_OK),        \
     adopt(id))
#define push(parent, id, fields)                                                                   \
    (equal(h2ws_stream_push(stream(parent), FIELDS(fields), handle_for(id)), H2WS_OK), adopt(id))
#define respond(id, status, fields, flags)                                                         \
    equal(HERE(h2ws_stream_respond(stream(id), status, FIELDS(fields), flags)), H2WS_OK)
#define write_body(id, bytes)                                                                      \
    equal(HERE(h2ws_stream_write(stream(id), BYTES(bytes))), host_bytes(bytes)->size)
#define offer(id, size) equal(HERE(h2ws_stream_offer(stream(id), size)), H2WS_OK)
#define end_body(id) equal(HERE(h2ws_stream_end(stream(id), NULL, 0)), H2WS_OK)
#define reset(id, error) HERE(h2ws_stream_reset(stream(id), error))
#define info(id, which) h2ws_stream_info(stream(id), H2WS_INFO_##which)

bool script_release(uint32_t id);
#define release(id) HERE(script_release(id))

/* Consumes all that is readable: its bytes, then AGAIN, END or CLOSED. */
const char *read_all(uint32_t id);
#define reads(id, ...) same_text(read_all(id), text(__VA_ARGS__))

const char *head_text(const h2ws_head *head);
#define head_is(id, ...) same_text(head_text(head(id)), text(__VA_ARGS__))

/* Exactly one line was logged since the last such check, at this level and holding these words. */
void script_logged(h2ws_log_level level, const char *words);
#define logged(level, words) HERE(script_logged(H2WS_LOG_##level, words))

/* The lines since then, each as "LEVEL line\n". */
const char *pull_log(void);
#define logged_nothing() same_text(pull_log(), "")

/* The value of a sample, named with its labels. */
uint64_t metric(const char *name);
#define refusals(limit) metric(text("h2ws_refusals_total{limit=\"%s\"}", limit))

size_t occurrences(const char *list, const char *item);
int64_t sum_after(const char *list, const char *prefix);
const char *result_name(ptrdiff_t result);

/* Lasts until the eighth call after it. */
const char *text(const char *format, ...) PRINTF(1);

/* ---- Common steps ---- */

/* The peer opens a request, which the host receives. */
#define get(id) (feed("HEADERS:%u END_STREAM " GET, id), events("HEAD:%u", id))
#define post(id) (feed("HEADERS:%u " POST, id), events("HEAD:%u", id))

/* The connection is sound: a whole exchange on this new stream, and nothing else. */
void script_serves(uint32_t id);
#define serves(id) HERE(script_serves(id))

/* The only output is this GOAWAY, and the connection is over. */
#define ends_with(last, error)                                                                     \
    (sends("GOAWAY %u %s", last, error), holds(h2ws_conn_finished(script.conn)))

/* ---- For main.c ---- */

void script_recover(void);
void script_finish(void);
void script_abandon(void);

#endif
