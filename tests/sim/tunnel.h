/*
 * A server engine between a scripted client and a scripted backend, and what must hold at the end
 * whatever the two did. The property test and the WebSocket fuzz target both drive it.
 */
#ifndef TUNNEL_H
#define TUNNEL_H

#include "ws_model.h"
#include "ws_peer.h"

typedef struct {
    h2ws_rules rules;
    ws_peer client;
    bytes written, read; /* by the backend */
    ws_model model;
    uint64_t close_time; /* of the backend's Close */
    bool open, backend_gone, backend_told;
    bool close_owed; /* to the backend, since the reset was the first ending */
} tunnel;

void tunnel_start(tunnel *t, h2ws_rules rules, uint32_t window);
void tunnel_upgrade(tunnel *t);

/* These return how many bytes were taken. */
size_t tunnel_client_send(tunnel *t, const uint8_t *data, size_t size, bool end);
size_t tunnel_backend_write(tunnel *t, const uint8_t *data, size_t size);
size_t tunnel_backend_read(tunnel *t, size_t size);

void tunnel_client_reset(tunnel *t);
void tunnel_backend_end(tunnel *t, bool release);
void tunnel_drain(tunnel *t);
void tunnel_wait(tunnel *t, uint64_t time);

/* Both ends read all there is. */
void tunnel_flush(tunnel *t);

/* Both ends read all there is and send nothing more, and timers run out. Then it checks. */
void tunnel_settle(tunnel *t);
void tunnel_stop(tunnel *t);

#endif
