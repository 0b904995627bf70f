/*
 * A WebSocket on HTTP/1.1 between a scripted client and a scripted backend, and what must hold
 * whatever the two do. The property test and the upgrade's fuzz target both drive it.
 */
#ifndef UPGRADE_H
#define UPGRADE_H

#include "h2ws_upgrade.h"
#include "ws_model.h"

typedef enum {
    CLIENT_ENDS,
    CLIENT_IS_LOST,
    WRITES_FAIL,
    BACKEND_ENDS,
    SERVER_DRAINS,
    HOST_TIMES_OUT,
    HOST_STOPS,
    UPGRADE_ENDINGS
} upgrade_ending;

typedef struct {
    machine box; /* first, so that the engine's `user` is both */
    h2ws_upgrade *engine;
    ws_model model;
    bytes sent, got;     /* by the client */
    bytes written, read; /* by the backend */
    bytes backlog;       /* what the client's socket has not taken */
    size_t room;         /* how much more it takes */
    int result;          /* of the latest turn */
    unsigned endings;    /* a bit for each that has happened */
    bool held_back, backend_told;
    bool cut_off; /* the client was given up with output unsent, or for its silence */
} upgrade;

void upgrade_start(upgrade *u, h2ws_rules rules);

/* These return how many bytes were taken. */
size_t upgrade_client_send(upgrade *u, const uint8_t *data, size_t size, bool store);
size_t upgrade_backend_write(upgrade *u, const uint8_t *data, size_t size);
size_t upgrade_backend_read(upgrade *u, size_t size);

/* The client's socket takes this much more, and no more than that. */
void upgrade_make_room(upgrade *u, size_t room);

void upgrade_hold(upgrade *u, bool held_back);
void upgrade_end(upgrade *u, upgrade_ending ending);
void upgrade_wait(upgrade *u, uint64_t time);

/* Both ends read all there is. */
void upgrade_flush(upgrade *u);

/* They also send nothing more, and timers run out. Then it checks. */
void upgrade_settle(upgrade *u);
void upgrade_stop(upgrade *u);

#endif
