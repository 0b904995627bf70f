/* A client's message rate: a token bucket, and the gate at which its bytes wait for tokens. */
#ifndef HW_RATE_H
#define HW_RATE_H

#include "base/system.h"

/* Start it zeroed. A message costs the rate's period, and each millisecond earns the rate. */
typedef struct {
    uint64_t credit, filled_at;
    uint64_t frame_left; /* of the frame that the gate is in */
    uint64_t resume_at;  /* or 0 */
    uint64_t lifted_at;  /* when the gate opens for good, or 0 */
    uint32_t admitted;   /* bytes that are past the gate, and not yet delivered */
    uint16_t pongs_owed;
    bool short_of_tokens; /* the gate has stopped at a message */
    bool exceeded;        /* ever */
} hw_rate;

/* The rules with their defaults filled in. */
void hw_rate_complete(h2ws_rules *rules);

void hw_rate_start(hw_rate *rate, const h2ws_rules *rules, uint64_t now);

/* Adds the time since the last call. A client that was `held_back` could not spend, and saves. */
void hw_rate_fill(hw_rate *rate, const h2ws_rules *rules, uint64_t now, bool held_back);

/* A Ping has gone to the client, whose answer is free. */
void hw_rate_pinged(hw_rate *rate);

/* Pays for a frame. False if it starts a message for which there is no token. */
bool hw_rate_pay(hw_rate *rate, const h2ws_rules *rules, unsigned opcode);

/* The socket is ending. What waits keeps to the rate for a minute more, and then passes at once. */
void hw_rate_wind_down(hw_rate *rate, uint64_t now);

/* As h2ws_relay_admit(), for bytes in which every header is whole. */
size_t hw_rate_admit(hw_rate *rate, const h2ws_rules *rules, uint64_t now, const uint8_t *data,
                     size_t size);
void hw_rate_delivered(hw_rate *rate, size_t size);

static inline bool
hw_rate_is_waiting(const hw_rate *rate)
{
    return rate->short_of_tokens && !rate->admitted;
}

/* When to try the gate again. hw_rate_expire() forgets a time that has come. */
static inline uint64_t
hw_rate_deadline(const hw_rate *rate)
{
    return rate->resume_at ? rate->resume_at : H2WS_NEVER;
}

void hw_rate_expire(hw_rate *rate, uint64_t now);

#endif
