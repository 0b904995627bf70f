/* The options of a connection and of a stream: defaults, ranges, and when they may change. */
#ifndef HW_OPTIONS_H
#define HW_OPTIONS_H

#include "h2ws.h"

enum { HW_CONN_OPTIONS = H2WS_OPT_SHOW_MISTAKES + 1 };

typedef struct {
    uint32_t body, send, trust;
    bool stalls; /* H2WS_OPT_TIME_STALLS */
} hw_timeouts;

typedef struct {
    uint32_t values[HW_CONN_OPTIONS];
    hw_timeouts timeouts; /* with the next, what a new stream starts from */
    h2ws_rules rules;
} hw_conn_options;

/* Sets the defaults, and arms the timers that run from the start. */
void hw_options_init(h2ws_conn *c);
void hw_options_start(h2ws_stream *s);

/* How long a request that the host has not been shown may wait for its END_STREAM. */
uint32_t hw_withheld_timeout(const h2ws_stream *s);

#endif
