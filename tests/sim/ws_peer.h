/* One engine with one WebSocket, and a scripted HTTP/2 peer at the other end of it. */
#ifndef WS_PEER_H
#define WS_PEER_H

#include "wire.h"

typedef struct {
    machine box;
    h2ws_conn *conn;
    h2ws_stream *stream;
    const h2ws_head *head;
    bool readable, writable; /* an event said so, and no call has found otherwise since */
    unsigned closed_events;

    reader output;
    bytes sent, got;        /* DATA payload */
    int64_t window, credit; /* what the peer may send, and what the engine may */
    bool sent_end, left;    /* `left`: the peer reset the stream or dropped the connection */
    bool got_end, got_reset;
    bool got_error; /* in a GOAWAY, for a limit of HTTP/2 that the peer has ignored */
    uint64_t end_time, reset_time;
    uint32_t reset_code;
} ws_peer;

/* Set options on `conn` between these two. After the second, the engine's host has `head`. */
void peer_start(ws_peer *peer, h2ws_role engine_role);
void peer_handshake(ws_peer *peer, h2ws_role engine_role, uint32_t window);

/* Sends as much as flow control allows, cut at random, and returns how much. */
size_t peer_send(ws_peer *peer, const uint8_t *data, size_t size, bool end);
void peer_grant(ws_peer *peer, uint32_t credit);
void peer_reset(ws_peer *peer);
void peer_vanish(ws_peer *peer);

/* Takes up to `size` bytes of the engine's output, and says whether there were any. */
bool peer_pull(ws_peer *peer, size_t size);

/* The host pulls the engine's events. */
void peer_events(ws_peer *peer);

void peer_stop(ws_peer *peer);

#endif
