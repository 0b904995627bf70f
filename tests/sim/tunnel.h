/*
 * A server engine between a scripted client and a scripted backend, and what must hold at the end
 * whatever the two did. The property test and the WebSocket fuzz target both drive it.
 */
#ifndef TUNNEL_H
#define TUNNEL_H

#include "ws_peer.h"
#include "ws_wire.h"

typedef struct {
    uint32_t window, ping, drain, max_message;
} tunnel_options;

typedef struct {
    ws_cursor sender; /* follows what was sent, up to a Close or a fault */
    ws_verdict state; /* of the frame at which it stands */
    size_t owed;      /* the frames before this offset must arrive */
    uint64_t close_time;
} tunnel_direction;

typedef struct {
    tunnel_options options;
    ws_peer client;
    bytes written, read; /* by the backend */
    tunnel_direction up, down;
    bool open, draining, backend_gone, backend_told, was_reset;
    bool close_owed; /* to the backend, since the reset was the first ending */
    bool overtaken;  /* the engine may have ended the WebSocket, so nothing more is owed */
} tunnel;

void tunnel_start(tunnel *t, tunnel_options options);
void tunnel_upgrade(tunnel *t);

/* These return how many bytes were taken. */
size_t tunnel_client_send(tunnel *t, const uint8_t *data, size_t size, bool end);
size_t tunnel_backend_write(tunnel *t, const uint8_t *data, size_t size);
size_t tunnel_backend_read(tunnel *t, size_t size);

void tunnel_client_reset(tunnel *t);
void tunnel_backend_end(tunnel *t, bool release);
void tunnel_drain(tunnel *t);
void tunnel_wait(tunnel *t, uint64_t time);

/* Both ends read all there is and send nothing more, and timers run out. Then it checks. */
void tunnel_settle(tunnel *t);
void tunnel_stop(tunnel *t);

#endif
