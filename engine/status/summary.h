/* What the access log says of a stream or a WebSocket, on any transport. */
#ifndef HW_SUMMARY_H
#define HW_SUMMARY_H

#include "base/system.h"

/* An h2ws_cause, or one of these. */
typedef enum {
    HW_REASON_NO_CLOSE = H2WS_CAUSE_UNSUPPORTED + 1,
    HW_REASON_DRAIN,
    HW_REASON_TOO_BIG,
    HW_REASON_TOO_FAST,
    HW_REASON_ERROR,
    HW_REASONS
} hw_reason;

typedef enum { HW_BY_PEER, HW_BY_ENGINE, HW_BY_HOST } hw_party;

typedef struct {
    unsigned reason;
    hw_party by;
    bool peer_serves; /* the engine is in the client role */
    bool stream, websocket;
    uint32_t stream_id;
    unsigned close_code;
    uint64_t messages_in, messages_out, bytes_in, bytes_out;
} hw_summary;

/* Its reason is `cause`, by the party that such a cause usually has. */
hw_summary hw_summary_of(h2ws_cause cause);

/* Who ended it, as an index into hw_party_names. */
unsigned hw_summary_party(const hw_summary *s);

enum { HW_ENDED_BY_CLIENT, HW_ENDED_BY_SERVER, HW_ENDED_BY_BACKEND };
extern const char *const hw_party_names[3], *const hw_reason_names[HW_REASONS];

/* As h2ws_stream_variable(). */
size_t hw_summary_variable(const hw_summary *s, unsigned index, char text[H2WS_VARIABLE_SIZE]);

#endif
