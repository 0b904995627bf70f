/* One end of a WebSocket, which makes random frames. */
#ifndef SPEAKER_H
#define SPEAKER_H

#include "ws_wire.h"

typedef struct {
    bytes pending; /* frames that it has made, and not yet sent */
    bool masked, fragmented, closed;
    size_t odd_odds; /* one frame in this many breaks a rule and can be followed; 0 for none */
    size_t most;     /* payload in one frame */
    ws_cursor heard; /* what it has reacted to */
} speaker;

void say_something(speaker *s);
void say_close(speaker *s);
void say_nonsense(speaker *s);

/* Answers Pings, and usually a Close, as an application would. */
void react(speaker *s);

/* Rules for a socket between two speakers, which they may or may not keep to. */
h2ws_rules some_rules(void);

/* How much of `pending` to send next. */
size_t some_part(const speaker *s);

#endif
