/* What each end of a relayed WebSocket must get for what the other sent, whatever carries it. */
#ifndef WS_MODEL_H
#define WS_MODEL_H

#include "ws_wire.h"

/* Until a socket has settled. A Ping that finds no place is due again and again in a drain. */
enum { MOST_TIMERS = 300 };

typedef struct {
    ws_cursor sender; /* follows what was sent, up to a Close or a fault */
    ws_verdict state; /* of the frame at which it stands */
    size_t owed;      /* the bytes before this offset must arrive */
    bool limited;     /* in size or rate */
    bool guarded;     /* in strict mode, or under a limit: only good frames pass */
    bool refused;     /* it has sent what ends the socket with 1002 or 1009 */
    bool answerable;  /* and that before anything else could have ended it */
    bool was_cut;     /* it has paused inside a frame during a drain, where no Close fits */
} ws_way;

/* The messages that the client has sent, and those that have reached the backend. */
typedef struct {
    ws_cursor sender, receiver;
    uint64_t sent, arrived, started_at;
    uint64_t level, level_at; /* of a leaky bucket, in thousandths of a message */
} ws_pace;

typedef struct {
    h2ws_rules rules; /* a rate is one of a second, and has its burst given */
    const machine *box;
    ws_way up, down;
    ws_pace pace;
    bool overtaken; /* the relay may have ended the socket, so nothing more is owed */
    bool settled;   /* the backend's Close has met the client's, or its end */
    bool strayed;   /* before that, a way that is not guarded stopped being frames, */
    bool piped;     /* and nothing had overtaken it */
    bool hasty;     /* the client has sent more than a burst, so a rate may have closed it */
    bool left;      /* the client has left on purpose */
    bool client_ended;
    bool draining;          /* the server has said that it stops, and the socket has a drain time */
    bool drained;           /* the drain has reached it before any other ending */
    uint64_t listens_until; /* the client's bytes are owed before this time, though overtaken */
} ws_model;

void model_start(ws_model *m, const bytes *up, const bytes *down, h2ws_rules rules,
                 const machine *box);

/* Takes account of the bytes that have been added to one way. */
void model_follow(ws_model *m, ws_way *way, bool client_ended);

/* Whether what was sent, or a drain, is enough to end the socket. */
bool model_must_end(const ws_model *m);

/* Call when time has passed on a socket that no transport has ended, with its close code. */
void model_note_drain(ws_model *m, unsigned close_code);

/* A transport has ended or failed, so a drain need not listen any longer. */
void model_interrupt(ws_model *m);

/* Checks the rate, when the backend has been delivered the first `size` bytes of `got`. */
void model_check_pace(ws_model *m, const bytes *got, size_t size);

typedef struct {
    size_t arrived;       /* how much of what was sent */
    unsigned added_close; /* the code of a Close that the engine added, or 0 */
    bool closed;          /* a whole Close came, from anyone */
} ws_outcome;

/*
 * Checks that `got` is what was sent, up to some point, but for the engine's Pings between frames
 * and one Close at the end. On a guarded way, that point is before any bad frame. The Close
 * must have a reason. If the receiver has been given `all`, nothing that is owed may be missing.
 */
ws_outcome model_check(const ws_model *m, const ws_way *way, const bytes *got, bool all);

#endif
