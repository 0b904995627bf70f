/*
 * A stream that carries a WebSocket (RFC 8441). This is the only place where a stream meets a
 * relay: the other files of this layer tell it what happens, and know no more than the phase.
 */
#ifndef HW_WEBSOCKET_H
#define HW_WEBSOCKET_H

#include "http/head.h"
#include "status/summary.h"
#include "ws/endpoint.h"

/* A refused request is an ordinary exchange again, but for the bytes that its client sent early. */
typedef enum { HW_WS_NONE, HW_WS_REQUESTED, HW_WS_OPEN, HW_WS_REFUSED } hw_ws_phase;

typedef struct {
    uint32_t alive; /* requested or open */
    uint32_t count; /* open, and counted against the stream limit */
    bool draining;
} hw_websockets;

/* It lives behind its stream's record, in so many bytes. */
typedef struct hw_websocket hw_websocket;
extern const size_t hw_websocket_size;

void hw_websocket_start(h2ws_stream *s, void *memory);
void hw_websocket_free(h2ws_stream *s);

const h2ws_rules *hw_websocket_rules(const h2ws_stream *s);
void hw_websocket_set_rules(h2ws_stream *s, const h2ws_rules *rules);
void hw_websockets_drain(h2ws_conn *c);

/* ---- The handshake ---- */

/* Rewrites an extended CONNECT as the upgrade that the host is shown. */
void hw_websocket_translate(h2ws_stream *s, hw_head *request);

/* Whether the fields of a 101 prove that their sender read that request. */
bool hw_websocket_is_accepted(const h2ws_stream *s, const h2ws_field *fields, size_t count);

/* The final response has been queued or has come. Opening lets through what the peer sent early. */
void hw_websocket_open(h2ws_stream *s, const h2ws_field *fields, size_t count);
void hw_websocket_refuse(h2ws_stream *s);

/* ---- In any phase ---- */

void hw_websocket_received(h2ws_stream *s, const uint8_t *data, size_t size);
size_t hw_websocket_readable(h2ws_stream *s);
void hw_websocket_consumed(h2ws_stream *s, size_t size);
void hw_websocket_closed(h2ws_stream *s);

/* Whether a Close has passed each way, after which no end of the stream is a fault. */
bool hw_websocket_is_complete(const h2ws_stream *s);

/* What a read gives when there are no bytes. */
int hw_websocket_await(const h2ws_stream *s);

/* As h2ws_stream_info(), for what only a WebSocket has. */
uint64_t hw_websocket_info(const h2ws_stream *s, h2ws_info info);

/* ---- While it is open ---- */

/* Takes it off the board, if it is there. */
void hw_websocket_unlist(h2ws_stream *s);

/* As h2ws_stream_write(), with room for `fitting` of the bytes. */
ptrdiff_t hw_websocket_write(h2ws_stream *s, const uint8_t *data, size_t fitting, size_t size);

void hw_websocket_peer_ended(h2ws_stream *s);
void hw_websocket_host_ended(h2ws_stream *s);
void hw_websocket_credited(h2ws_stream *s);
void hw_websocket_framed(h2ws_stream *s, size_t size, bool end);
void hw_websocket_write_closed(h2ws_stream *s);
void hw_websocket_expire(h2ws_stream *s);

/* Whether a shut window is no reason to end it. */
bool hw_websocket_may_stall(const h2ws_stream *s);

/* What the access log says of any stream (stream_info.c), and what a relay knows better. */
hw_summary hw_stream_summary(const h2ws_stream *s);
void hw_websocket_explain(const h2ws_stream *s, hw_summary *summary);

/* ---- For the message API, which stands where a backend would ---- */

int hw_websocket_attach_endpoint(h2ws_stream *s);
hw_endpoint *hw_websocket_endpoint(const h2ws_stream *s);

/* Whether a Close has been sent; and whether nothing more can come from the peer. */
bool hw_websocket_output_is_over(const h2ws_stream *s);
bool hw_websocket_input_is_over(const h2ws_stream *s);

/* Queues a frame, unless the output is over. */
void hw_websocket_send(h2ws_stream *s, unsigned opcode, bool final, const void *data, size_t size);

/* Reads no more, and sends Close with `code`. */
void hw_websocket_fail(h2ws_stream *s, unsigned code);

#endif
