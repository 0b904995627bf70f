/* The property that every relayed WebSocket has, whatever carries it. */
#ifndef WS_PREFIX_H
#define WS_PREFIX_H

#include "ws_wire.h"

/*
 * Checks that what `receiver` has is what `origin` sent, up to some point, but for the engine's
 * Pings between frames and one Close at the end. Returns how much of what was sent that covers,
 * and sets `added_close` to the code of a Close that the engine added, or 0.
 */
size_t check_prefix(const ws_cursor *origin, ws_cursor *receiver, bool pings, const char *who,
                    unsigned *added_close);

#endif
