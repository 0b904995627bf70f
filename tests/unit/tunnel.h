/* Steps that the tests of tunnels share. The peer is a browser, and the host writes for a backend.
 */
#ifndef TUNNEL_H
#define TUNNEL_H

#include "script.h"

/* The fields of a backend's 101 to the request on this stream. */
const char *upgrade_fields(uint32_t id);

/* A request and its 101, after which the stream is a tunnel. */
void script_tunnel(uint32_t id);
#define tunnel(id) HERE(script_tunnel(id))

#endif
