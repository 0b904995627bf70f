/* The ends of a connection: by error, by loss, and gracefully from either side. */
#ifndef HW_ENDING_H
#define HW_ENDING_H

#include "base/log.h"

/* Our graceful GOAWAYs (RFC 9113 6.8). It only moves down this list. */
typedef enum {
    HW_RUNNING,
    HW_WARNING_DUE, /* after the first request */
    HW_WARNED,      /* one with the highest id, and a PING */
    HW_GOING        /* the final one */
} hw_goaway_stage;

typedef struct {
    hw_goaway_stage stage;
    uint64_t warned_at;
    uint32_t last_id; /* in the final GOAWAY */
    uint32_t error, peer_error;
    bool retiring;   /* the GOAWAY waits for the last WebSocket to close */
    bool error_due;  /* our GOAWAY with `error` has yet to be written */
    bool peer_going; /* its GOAWAY has come */
    bool dead;       /* after an error or a loss: no input is parsed, and no stream is open */
    bool write_closed;
    bool out_of_memory; /* hw_end_call() is to fail the connection */
} hw_ending;

/* A connection error (RFC 9113 5.4.1). The first one sticks. */
void hw_conn_fail(h2ws_conn *c, uint32_t error);

/* The same, with a log line as for hw_log_peer(). */
HW_PRINTF(3) void hw_conn_error(h2ws_conn *c, uint32_t error, const char *format, ...);

/* Closes nothing yet, so the caller may go on using its streams. */
void hw_conn_out_of_memory(h2ws_conn *c);

/* Nothing more is sent, not even a GOAWAY. */
void hw_conn_stop_writing(h2ws_conn *c);

/* The same, and every stream closes as timed out. */
void hw_conn_give_up(h2ws_conn *c);

/* The first stage leads to the second by itself. */
void hw_goaway_warn(h2ws_conn *c);
void hw_goaway_final(h2ws_conn *c);
void hw_goaway_ping_answered(h2ws_conn *c, const uint8_t *payload);
void hw_goaway_expire(h2ws_conn *c, uint64_t now);

/* Either stage, as soon as there is no WebSocket; and the check for that, after one has gone. */
void hw_goaway_retire(h2ws_conn *c, bool final);
void hw_goaway_review(h2ws_conn *c);

void hw_goaway_received(h2ws_conn *c, uint32_t last_id, uint32_t error);

/* Writes the GOAWAY of a connection error, which needs no memory, and returns its end. */
uint8_t *hw_goaway_write_error(h2ws_conn *c, uint8_t *at);

#endif
