/*
 * An open WebSocket. Frames are checked in both directions as they stream by, and the engine adds
 * its own Close and Ping frames between them. "In" is from the peer to the host.
 */
#ifndef HW_WS_TUNNEL_H
#define HW_WS_TUNNEL_H

#include "h2/connection.h"

/* How long a closing WebSocket waits for the other side. */
enum { HW_WS_PATIENCE = 5000 };

#define HW_WS_PING_PAYLOAD "h2ws"

/* Opens the tunnel, and lets through what the peer sent early. */
void hw_tunnel_open(h2ws_stream *s, bool extensions);

void hw_tunnel_from_peer(h2ws_stream *s, const uint8_t *data, size_t size);
void hw_tunnel_peer_ended(h2ws_stream *s);
void hw_tunnel_from_host(h2ws_stream *s, const uint8_t *data, size_t size);
void hw_tunnel_host_ended(h2ws_stream *s);

/* Queues a frame for a host that is the endpoint. */
void hw_tunnel_send(h2ws_stream *s, unsigned opcode, bool final, const void *data, size_t size);

/* The engine's own Close, to both sides, and its Ping: each as soon as no frame is under way. */
void hw_tunnel_close(h2ws_stream *s, unsigned code);
void hw_tunnel_ping(h2ws_stream *s);

/* END_STREAM follows what is queued, and the host is told to drop the backend. */
void hw_tunnel_finish(h2ws_stream *s);

/* Call before the host reads: adds the Close that a reset owes the backend. */
void hw_tunnel_after_reset(h2ws_stream *s);

/* Restarts the wait of a closing tunnel. */
void hw_tunnel_active(h2ws_stream *s);

#endif
