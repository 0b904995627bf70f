/*
 * A bare relay with no transport, and what must hold whatever it is given. The property test and
 * the relay's fuzz target both drive it.
 */
#ifndef RELAY_H
#define RELAY_H

#include "h2ws_relay.h"
#include "ws_model.h"

typedef struct {
    bytes sent, got;
    size_t delivered;
} bare_way;

typedef struct {
    machine box;
    h2ws_rules rules;
    h2ws_relay *relay;
    h2ws_verdict verdict;
    bare_way ways[2];
    ws_model model;
    unsigned told; /* a bit for each piece of news */
    bool held_back;
} bare_relay;

void bare_start(bare_relay *b, h2ws_rules rules);
void bare_send(bare_relay *b, h2ws_way way, const uint8_t *data, size_t size);
void bare_deliver(bare_relay *b, h2ws_way way, size_t size);
void bare_hold(bare_relay *b, bool held_back);
void bare_tell(bare_relay *b, h2ws_relay_news news);
void bare_wait(bare_relay *b, uint64_t time);

/* Delivers everything and lets the timers run out. Then it checks, and frees. */
void bare_finish(bare_relay *b);

#endif
