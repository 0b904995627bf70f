/* What time does to an open WebSocket: keep-alive Pings, draining, and the waits of a close. */
#ifndef HW_WS_TIMER_H
#define HW_WS_TIMER_H

#include "h2/connection.h"

/* Call when the tunnel opens, one of its options changes, or the connection starts to drain. */
void hw_ws_timers_start(h2ws_stream *s);

/* Call after each DATA frame, and when the peer gives credit. */
void hw_ws_timers_sent(h2ws_stream *s, size_t size);
void hw_ws_timers_credited(h2ws_stream *s);

void hw_ws_timers_expire(h2ws_stream *s, uint64_t now);

#endif
