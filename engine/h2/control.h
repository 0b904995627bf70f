/* The queue of small frames that go out before any stream's. */
#ifndef HW_CONTROL_H
#define HW_CONTROL_H

#include "base/buffer.h"
#include "h2/trace.h"

typedef struct {
    hw_buffer bytes; /* whole frames */
    uint32_t frames, resets;
    bool closed;
    bool out_of_memory; /* a frame was lost, so the connection must end */
} hw_control;

void hw_control_queue(const hw_env *env, hw_control *q, hw_frame f, const void *payload);
void hw_control_reset(const hw_env *env, hw_control *q, uint32_t id, uint32_t error);

/* Takes back a RST_STREAM that has not left. */
void hw_control_retract(const hw_env *env, hw_control *q, uint32_t id);

/* Moves whole frames to the output while they fit, and returns its new end. */
uint8_t *hw_control_drain(const hw_env *env, hw_control *q, const hw_trace *trace, uint8_t *at,
                          const uint8_t *end);

/* Drops what is queued, and all that is queued later. */
void hw_control_close(const hw_env *env, hw_control *q);

#endif
