#ifndef HW_OPTIONS_H
#define HW_OPTIONS_H

#include "h2/connection.h"

/* Sets the defaults, and arms the timers that run from the start. */
void hw_options_init(h2ws_conn *c);

#endif
