/* When to ping a silent client, and when it has failed to answer. */
#ifndef HW_KEEPALIVE_H
#define HW_KEEPALIVE_H

#include "base/system.h"

#define HW_WS_PING_PAYLOAD "h2ws"

typedef enum {
    HW_PING_NONE,
    HW_PING_DUE, /* it waits for a frame to end */
    HW_PING_OUT
} hw_ping_stage;

typedef struct {
    uint64_t since;    /* the start of the silence, or of the wait for an answer */
    uint64_t ping_end; /* where the Ping ends among all the bytes for the client */
    hw_ping_stage stage;
    bool awaits_answer;
} hw_keepalive;

/* Any byte from the client is an answer. */
void hw_keepalive_heard(hw_keepalive *k, uint64_t now);

void hw_keepalive_sent(hw_keepalive *k, uint64_t ping_end);

/* Whether a client that has been delivered this many bytes has yet to come to the Ping. */
bool hw_keepalive_is_ahead(const hw_keepalive *k, uint64_t delivered);

/* A client that still works through what came before the Ping has not failed to answer it. */
void hw_keepalive_extend(hw_keepalive *k, const hw_env *env);

/* Call when the interval has passed. False if the client has failed to answer. */
bool hw_keepalive_expire(hw_keepalive *k, uint64_t now, bool excused);

#endif
