/* The queue of small frames that go out before any stream's. */
#ifndef HW_CONTROL_H
#define HW_CONTROL_H

#include "h2/connection.h"

/* These never close anything: without memory they set `out_of_memory`, for hw_conn_settle(). */
void hw_control_queue(h2ws_conn *c, hw_frame f, const void *payload);
void hw_control_reset(h2ws_conn *c, uint32_t id, uint32_t error);

/* Takes back a RST_STREAM that has not left. */
void hw_control_retract(h2ws_conn *c, uint32_t id);

/* Moves whole frames to the output while they fit, and returns its new end. */
uint8_t *hw_control_drain(h2ws_conn *c, uint8_t *at, const uint8_t *end);

void hw_control_clear(h2ws_conn *c);

#endif
