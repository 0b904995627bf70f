/* The record behind h2ws_relay.h, and what the engine's own transport may do with it besides. */
#ifndef HW_RELAY_H
#define HW_RELAY_H

#include "base/log.h"
#include "h2ws_relay.h"
#include "ws/frame.h"
#include "ws/keepalive.h"

typedef enum { HW_BY_NOBODY, HW_BY_CLIENT, HW_BY_BACKEND, HW_BY_RELAY } hw_ws_party;

/* One direction. */
typedef struct {
    hw_ws_scanner scanner;
    uint64_t messages;
    uint16_t close_due; /* the code of the relay's own Close, which waits for a frame to end */
    bool inside;        /* a frame has begun to pass, and nothing may be put into it */
    bool holds;         /* the piece that is being scanned passes only once it has been checked */
    bool closed;        /* a Close has gone this way, */
    bool said_close;    /* and its sender has sent one, whether that passed or not */
    bool sender_done;   /* it has ended; or, if it is the client, its Close has come or cannot */
    bool pipe;          /* its bytes pass unread */
    uint8_t own[HW_WS_HEADER]; /* the relay's latest frame */
} hw_ws_way;

struct h2ws_relay {
    hw_log *log;
    uint32_t id; /* of the stream, for the log */
    h2ws_verdict verdict;
    h2ws_rules rules;
    hw_ws_way ways[2];
    hw_keepalive keepalive;
    uint64_t given, delivered; /* bytes for the client */
    uint64_t active_at;        /* the latest progress of a close */
    uint64_t drain_at;         /* or 0 */
    hw_ws_party closer;        /* who sent the first Close, */
    uint16_t close_code;       /* and with what */
    bool endpoint;             /* the message API stands where the backend would */
    bool piped;                /* either way is a pipe, so this is no WebSocket to add frames to */
    bool client_ended, client_deaf;
};

/*
 * Opens a zeroed relay, whose rules may have been set. For the engine's client role, "the client"
 * is the server at the other end, and then `client_masks` is false.
 */
void hw_relay_open(h2ws_relay *r, hw_log *log, uint32_t id, bool client_masks, bool extensions);
void hw_relay_set_rules(h2ws_relay *r, const h2ws_rules *rules);

/* Whether the client has sent its Close, and been delivered one. */
bool hw_relay_is_complete(const h2ws_relay *r);

/* Whether the backend's further bytes go nowhere. */
bool hw_relay_drops_output(const h2ws_relay *r);

/* Whether a frame of the relay's own is the next thing that this way gives. */
static inline bool
hw_relay_has_frame(const h2ws_relay *r, h2ws_way which)
{
    const hw_ws_way *way = &r->ways[which];

    return !way->inside && !way->closed && !way->pipe &&
           (way->close_due ||
            (which == H2WS_TO_CLIENT && r->keepalive.stage == HW_PING_DUE && !r->piped));
}

/* ---- For the message API ---- */

void hw_relay_set_endpoint(h2ws_relay *r);

/* The endpoint has queued a frame of its own, of `size` bytes in all; 0 if it could not. */
void hw_relay_endpoint_sent(h2ws_relay *r, unsigned opcode, bool final, size_t size,
                            unsigned close_code);

/* The endpoint reads no more, and the client is to get Close with `code`. */
void hw_relay_endpoint_failed(h2ws_relay *r, unsigned code);

#endif
