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

/* The same under these members of h2ws_rules. */
void script_tunnel_under(uint32_t id, h2ws_rules rules);
#define tunnel_under(id, ...) HERE(script_tunnel_under(id, (h2ws_rules){__VA_ARGS__}))

/* Frames that break RFC 6455 and can still be followed, as rows of a table. #1 is the byte 126. */
#define ODD_FRAMES                                                                                 \
    "(TEXT MISMASK 'x')", "(BINARY RSV1 RSV2 RSV3 'x')", "(PING RSV2)", "<82> #1 <0001ff>",        \
        "<827f0000000000000001ff>", "<82fe000100000000ff>", "<82ff000000000000000100000000ff>",    \
        "<89> #1 <0001ff>", "<89fe000100000000ff>"

/* The starts of bytes that cannot. */
#define NO_FRAMES                                                                                  \
    "'SSH-2.0-test'", "(OP3)", "(OP11)", "(CONTINUE 'of nothing')", "(PING MORE)", "(PING #126)",  \
        "(CLOSE 1000 #124)", "<82ff800000000000000000000000>"

#endif
