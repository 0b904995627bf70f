/*
 * Watches the frames that go into and come out of one engine. It shares nothing with the engine,
 * and fails the run on a frame that may not be sent.
 */
#ifndef OBSERVER_H
#define OBSERVER_H

#include "wire.h"

enum { MAX_EXCHANGES = 700 };

/* One direction of a stream. Times are steps of the simulation, and 0 is "not yet". */
typedef struct {
    uint64_t head, end, reset;
    uint64_t size;  /* DATA payload so far */
    int64_t credit; /* the window, less its initial size */
} flow;

typedef struct {
    uint32_t id;
    unsigned key; /* from the request's path */
    bool ours;
    flow in, out;
    uint32_t reset_code;  /* of the RST_STREAM that went out */
    uint64_t last_output; /* when HEADERS or DATA last went out */
    uint64_t abandoned;   /* when a GOAWAY left it out */
    bool over_limit;      /* it came while the advertised number of streams was open */
    bool provoked;        /* an illegal frame was put on it */
} watched;

typedef struct {
    const char *name;
    h2ws_role role;
    watched streams[MAX_EXCHANGES];
    size_t count;
    uint32_t highest[2]; /* id opened, by parity */
    int64_t send_window, receive_window, widest_receive_window;
    uint32_t initial_out, initial_in, max_streams;
    uint32_t unacknowledged[64]; /* the initial window that each pending SETTINGS brings */
    size_t pending;
    bool greeted;                 /* SETTINGS has come in */
    uint64_t goaway_in, error_in; /* when the first GOAWAY came in, and one with an error */
    uint64_t error_out;
    uint32_t last_id_out, error_code;
    bool provoked;
} observer;

typedef enum { OPEN, PEER_ENDED, BOTH_ENDED, PEER_RESET, OWN_RESET, ABANDONED } wire_state;

void observer_start(observer *o, const char *name, h2ws_role role, uint32_t max_streams);
void observe_input(observer *o, const frame *f, uint64_t step);
void observe_output(observer *o, const frame *f);

watched *observer_find(observer *o, uint32_t id);
wire_state state_of(const watched *s);
size_t observer_open_streams(const observer *o);

#endif
