/* What each end of a relayed WebSocket must get for what the other sent, whatever carries it. */
#ifndef WS_MODEL_H
#define WS_MODEL_H

#include "ws_wire.h"

typedef struct {
    ws_cursor sender; /* follows what was sent, up to a Close or a fault */
    ws_verdict state; /* of the frame at which it stands */
    size_t owed;      /* the bytes before this offset must arrive */
    bool guarded;     /* in strict mode, or under a limit: only good frames pass */
    bool refused;     /* it has sent what ends the socket with 1002 or 1009 */
} ws_way;

typedef struct {
    ws_way up, down;
    bool overtaken; /* the relay may have ended the socket, so nothing more is owed */
    bool settled;   /* the backend's Close has met the client's, or its end */
    bool strayed;   /* before that, a way that is not guarded stopped being frames, */
    bool piped;     /* and nothing had overtaken it */
} ws_model;

void model_start(ws_model *m, const bytes *up, const bytes *down, bool strict,
                 uint32_t max_message);

/* Takes account of the bytes that have been added to one way. */
void model_follow(ws_model *m, ws_way *way, bool client_ended);

/* Whether what was sent is enough to end the socket. */
bool model_must_end(const ws_model *m);

typedef struct {
    size_t arrived;       /* how much of what was sent */
    unsigned added_close; /* the code of a Close that the engine added, or 0 */
    bool closed;          /* a whole Close came, from anyone */
} ws_outcome;

/*
 * Checks that `got` is what was sent, up to some point, but for the engine's Pings between frames
 * and one Close at the end. On a guarded way, that point is before any bad frame.
 */
ws_outcome model_check(const ws_model *m, const ws_way *way, const bytes *got, bool pings);

#endif
