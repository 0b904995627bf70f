/* A log line for each frame, with H2WS_OPT_TRACE. */
#ifndef HW_TRACE_H
#define HW_TRACE_H

#include "base/log.h"
#include "h2/frame.h"

typedef struct {
    const hw_log *log; /* NULL while it is off */
} hw_trace;

static inline void
hw_trace_to(hw_trace *trace, const hw_log *log)
{
    trace->log = log;
}

void hw_log_frame(const hw_log *log, const char *direction, hw_frame f, const uint8_t *payload);

/* `payload` may be NULL for DATA and header blocks. */
static inline void
hw_trace_frame(const hw_trace *trace, const char *direction, hw_frame f, const uint8_t *payload)
{
    if (trace->log) {
        hw_log_frame(trace->log, direction, f, payload);
    }
}

#endif
