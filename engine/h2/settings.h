/* The SETTINGS of both sides (RFC 9113 6.5). */
#ifndef HW_SETTINGS_H
#define HW_SETTINGS_H

#include "h2/connection.h"

/* Fixes our settings and queues the preface. */
void hw_settings_start(h2ws_conn *c);

void hw_settings_receive(h2ws_conn *c, const uint8_t *payload);

#endif
