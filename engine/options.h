#ifndef HW_OPTIONS_H
#define HW_OPTIONS_H

#include "state.h"

/* Sets the defaults, and arms the timers that run from the start. */
void hw_options_init(h2ws_conn *c);

#endif
