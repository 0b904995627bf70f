/* One deadline for many waits. None is cancelled: whoever finds its time not yet come arms again.
 */
#ifndef HW_TIMER_H
#define HW_TIMER_H

#include "base/system.h"

typedef struct {
    uint64_t deadline; /* no wait ends earlier */
} hw_timer;

static inline void
hw_disarm(hw_timer *timer)
{
    timer->deadline = H2WS_NEVER;
}

static inline void
hw_arm(hw_timer *timer, uint64_t when)
{
    timer->deadline = hw_min(timer->deadline, when);
}

/* Whether `when` has come. If not, it is armed. */
static inline bool
hw_due(hw_timer *timer, uint64_t when, uint64_t now)
{
    if (when > now) {
        hw_arm(timer, when);
    }
    return when <= now;
}

#endif
