/*
 * The record behind h2ws_relay.h, and what the engine's own transport may do with it besides.
 * way.c moves the bytes of each direction. relay.c decides from both when the socket ends,
 * and drain.c when a server that stops ends it.
 */
#ifndef HW_RELAY_H
#define HW_RELAY_H

#include "base/log.h"
#include "base/timer.h"
#include "h2ws_board.h"
#include "status/summary.h"
#include "ws/frame.h"
#include "ws/keepalive.h"
#include "ws/rate.h"

typedef enum { HW_BY_NOBODY, HW_BY_CLIENT, HW_BY_BACKEND, HW_BY_RELAY } hw_ws_party;

/*
 * Where the receiver of one direction stands.
 *
 *   BETWEEN <--> INSIDE     as frames pass
 *   either   --> CLOSED     with a Close, or where the relay ends the socket and can add none
 *   any      --> PIPE       with bytes that are no frames, or that follow their sender's Close
 */
typedef enum {
    HW_WAY_BETWEEN, /* the only place for a frame of the relay's own */
    HW_WAY_INSIDE,
    HW_WAY_CLOSED,
    HW_WAY_PIPE
} hw_way_stage;

typedef struct {
    hw_ws_scanner scanner; /* follows the sender, whether its bytes pass or not */
    uint64_t messages;
    hw_way_stage stage;
    uint16_t close_due;        /* the code of the relay's own Close, until it is given out */
    bool said_close;           /* the sender has sent a Close */
    bool got_close;            /* the receiver has been given one, the sender's or the relay's */
    bool ended;                /* the sender sends no more */
    uint8_t own[HW_WS_HEADER]; /* the relay's latest frame */
} hw_ws_way;

typedef struct {
    uint64_t at;      /* when it reaches the socket, or 0 */
    uint64_t ends_at; /* when listening can be prolonged no further, or 0 */
    uint16_t code;    /* of its Close, or 0 for that of the rules */
    bool restarting;  /* the server has said that it stops */
    bool listening;   /* it has reached the socket, and the client's bytes still pass */
    bool abrupt;      /* the client gets no Close, so it owes no answer */
    bool heard;       /* bytes have come since listening was last prolonged */
} hw_drain;

struct h2ws_relay {
    hw_log *log;
    uint32_t id; /* of the stream, for the log */
    h2ws_verdict verdict;
    h2ws_rules rules;
    hw_ws_way ways[2];
    hw_keepalive keepalive;
    hw_rate rate;
    hw_drain drain;
    struct hw_listed_relay *listed; /* or NULL */
    uint64_t given, delivered;      /* bytes for the client */
    uint64_t active_at;             /* the latest progress of a close */
    hw_ws_party closer;             /* who sent the first Close, */
    uint16_t close_code;            /* and with what */
    bool endpoint;                  /* the message API stands where the backend would */
    bool piped; /* a way has become a pipe: no frame is added, and no Close ends it */
    bool cut;   /* the relay itself has decided to end the socket */
    bool client_deaf, client_ended_first, held_back, end_sent;
    bool let_go;    /* the client has stopped being held back since `active_at` */
    uint8_t reason; /* a hw_reason, if the relay is the `closer` */
};

#define HW_UP(r) (&(r)->ways[H2WS_TO_BACKEND])
#define HW_DOWN(r) (&(r)->ways[H2WS_TO_CLIENT])

/*
 * Opens a zeroed relay, whose rules may have been set. For the engine's client role, "the client"
 * is the server at the other end, and then `client_masks` is false.
 */
void hw_relay_open(h2ws_relay *r, hw_log *log, uint32_t id, bool client_masks, bool extensions);
void hw_relay_set_rules(h2ws_relay *r, const h2ws_rules *rules);

/* Whether the client has sent its Close, and been delivered one. */
bool hw_relay_is_complete(const h2ws_relay *r);

/* Whether no Close can still come from the client. */
bool hw_relay_client_is_done(const h2ws_relay *r);

/* Whether the backend's further bytes go nowhere. */
bool hw_relay_drops_output(const h2ws_relay *r);

/* The transport can take no frame of the relay's own for this way any more. */
void hw_relay_seal(h2ws_relay *r, h2ws_way way);

/* Completes a transport's summary. `timed_out` says that a timer of the host began the end. */
void hw_relay_explain(const h2ws_relay *r, bool timed_out, hw_summary *summary);

/* Whether a frame of the relay's own is the next thing that this way gives. */
static inline bool
hw_relay_has_frame(const h2ws_relay *r, h2ws_way which)
{
    const hw_ws_way *way = &r->ways[which];

    return way->stage == HW_WAY_BETWEEN && !r->piped &&
           (way->close_due || (which == H2WS_TO_CLIENT && r->keepalive.stage == HW_PING_DUE));
}

/* ---- For way.c and drain.c ---- */

/* Brings the verdict up to date. It follows every change of the record. */
void hw_relay_review(h2ws_relay *r);

/* Restarts the wait of a closing socket. */
void hw_relay_progress(h2ws_relay *r);

/* The sender of this way has sent a Close. */
void hw_relay_saw_close(h2ws_relay *r, hw_ws_way *way, unsigned code);

/* Passes nothing more of this way's sender, and ends the socket with `code`. */
void hw_relay_refuse(h2ws_relay *r, hw_ws_way *way, unsigned code);

/* Decides to end the socket. The client gets Close with `code` at its next frame boundary. */
void hw_relay_cut(h2ws_relay *r, hw_reason reason, unsigned code);

/* The receiver of this way gets a Close at its next frame boundary, unless it is owed one. */
void hw_relay_owe_close(hw_ws_way *way, unsigned code);

/* ---- drain.c ---- */

/* Picks the socket's moment within its drain time. */
void hw_drain_start(h2ws_relay *r);

/* The same for any time. Of several drains, the one that comes first holds. */
void hw_drain_within(h2ws_relay *r, uint32_t time, uint16_t code);
uint64_t hw_drain_deadline(const h2ws_relay *r);
void hw_drain_expire(h2ws_relay *r);

/* Stops listening if the client has no more to say. */
void hw_drain_review(h2ws_relay *r);

/* A listening drain has waited its time. Returns whether it goes on listening. */
bool hw_drain_prolong(h2ws_relay *r, uint64_t now);

/* ---- listing.c ---- */

/* As h2ws_stream_list(), for one that has had `so_far`. An order arms `timer`, unless it is NULL.
 */
int hw_relay_list(h2ws_relay *r, h2ws_seat *seat, const h2ws_listing *listing,
                  const hw_summary *so_far, hw_timer *timer);

/* The next four are only for a relay that is listed. */
void hw_relay_unlist(h2ws_relay *r, const hw_summary *summary);
void hw_relay_prefetch_entry(const h2ws_relay *r);
void hw_relay_count(h2ws_relay *r, h2ws_way way, uint64_t messages, uint64_t bytes);
void hw_relay_show_state(h2ws_relay *r);

/* ---- For the message API ---- */

void hw_relay_set_endpoint(h2ws_relay *r);

/* The endpoint has queued a frame of its own, of `size` bytes in all; 0 if it could not. */
void hw_relay_endpoint_sent(h2ws_relay *r, unsigned opcode, bool final, size_t size,
                            unsigned close_code);

#endif
