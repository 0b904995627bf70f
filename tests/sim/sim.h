/*
 * A client engine joined to a server engine.
 *
 *   host.c, body.c, messages.c   what each side's host does, and what it must get back
 *   link.c                       the network between them
 *   probe.c                      frames that a correct peer never sends, and the due answers
 *   observer.c                   what may be on the wire
 *   audit.c                      what the host was told, against what was on the wire
 *   silence.c                    the modules' timers, against a client that falls silent
 *   sim.c                        one run
 */
#ifndef SIM_H
#define SIM_H

#include "observer.h"
#include "seeds.h"
#include "ws_wire.h"

enum { NO_KEY = MAX_EXCHANGES, MAX_PIECE = 70000 };

typedef struct side side;
typedef struct exchange exchange;

typedef enum { PLAIN, HEAD_REQUEST, PUSH, WEBSOCKET } exchange_kind;
typedef enum { NO_SOCKET, ENDPOINT, TUNNEL } socket_use;
typedef enum { NO_MODULE, NGINX, APACHE } module_kind;

/* A host's record of one stream. Times are steps, and 0 is "not yet". */
typedef struct {
    side *side;
    exchange *exchange;
    h2ws_stream *stream; /* NULL before it is known, and after its release */
    const h2ws_head *request;
    bool readable, writable;
    bool known, got_head, read_all, got_closed;
    bool owed;       /* released while offered bytes were still to be filled in */
    bool gave_up;    /* the host reset it, released it unfinished, or broke its length */
    bool timed;      /* a timeout is set on it */
    bool paused;     /* at a gap */
    bool proxied;    /* as its module tells the engine */
    uint64_t closed; /* when the engine first said so */
    uint64_t released;

    bool head_sent, declared, ends_by_length, trailers;
    uint64_t planned, accepted, framed, ended; /* of the body that it sends */
    uint64_t read;
    uint64_t arrived; /* body bytes that came in while it was open */
    bool arrived_whole;

    socket_use socket;
    unsigned messages_sent, messages_read;
    size_t message_left; /* of the one that is being sent */
    bool close_sent, close_read;
    bytes to_tunnel, from_tunnel;
    ws_cursor heard;
} handle;

struct exchange {
    unsigned key;
    exchange_kind kind;
    int status;
    handle ends[2]; /* by role */
};

/* Frames on their way to one side. */
typedef struct {
    frame *first, *last;
    frame *arriving; /* partly delivered */
    bytes staged;    /* the rest of it */
    nghttp2_hd_deflater *deflater;
    uint64_t added;     /* flow-controlled bytes that the link put in, and takes credit back for */
    bool acknowledged;  /* the real SETTINGS; later ACKs answer the link's own */
    uint32_t announced; /* the sender's real initial window */
} inbox;

struct side {
    h2ws_role role;
    side *peer;
    machine box;
    h2ws_conn *conn; /* NULL once freed */
    reader output;
    observer watch;
    inbox in;
    uint32_t max_window, distant_window;
    module_kind module; /* whose timers it has */
    bool strict, timed;
    bool write_closed, lost, aborted, shut_down;
};

typedef struct {
    side sides[2]; /* by role */
    exchange exchanges[MAX_EXCHANGES];
    unsigned count;
    uint64_t step;
    size_t largest_body;
    bool recode;        /* the link encodes header blocks anew, so it can add and drop some */
    bool push;          /* the link turns push on, and stands in for the client on pushed streams */
    uint32_t id_spread; /* the server sees the client's ids times this, so some are skipped */
    size_t whim_odds;   /* how rarely a host does something out of order; 0 for never */
    bool settling;
} world;

extern world *sim;

/* host.c */
void host_open(side *s);
bool host_events(side *s);
bool host_output(side *s, size_t size);
void host_flush(side *s);
bool host_advance(handle *h);  /* takes the next proper step; false if it must wait */
bool host_progress(handle *h); /* the same, or releases a stream that is done */
bool host_work(side *s);       /* events, each stream, output; false if there was nothing to do */
void host_whim(handle *h);
void host_release(handle *h);
bool host_took(handle *h, ptrdiff_t result, const char *call);

/* body.c */
void body_setup(void);
const uint8_t *body_at(const handle *sender, uint64_t offset); /* MAX_PIECE bytes */
handle *other_end(const handle *h);
void body_check(handle *reader, const uint8_t *data, size_t size);
bool body_may_overrun(const handle *h);
bool body_send(handle *h);
void body_end(handle *h);
bool body_read(handle *h);

/* messages.c */
bool messages_progress(handle *h);
void messages_close(handle *h);

/* link.c */
void link_start(side *to);
void link_send(side *to, frame *f);
bool link_deliver(side *to, size_t size);
void link_finish_frame(side *to);
void link_inject(side *to, frame *f);
void link_set_window(side *to, uint32_t window);
void link_stop(side *to);

/* probe.c */
void probe(side *s);
void probe_connection_credit(side *s);

/* silence.c */
void module_connection(side *s);
void module_request(handle *h);
void module_response(handle *h);
void fall_silent(side *server);

/* audit.c */
handle *handle_of(side *s, const watched *stream);
watched *watched_of(const handle *h);
bool working(const side *s);
void audit_output(side *s, const uint8_t *data, size_t size);
void audit_handles(side *s);
void audit_end(side *s);

#endif
