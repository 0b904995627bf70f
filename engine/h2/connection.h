/* The records behind the two handles. Each group of members names the file that looks after it. */
#ifndef HW_STATE_H
#define HW_STATE_H

#include "h2/frame.h"
#include "http/head.h"
#include "base/list.h"
#include "ws/frame.h"
#include "ws/handshake.h"

enum {
    HW_CONN_OPTIONS = H2WS_OPT_MAX_FLOW_ERRORS + 1,
    HW_STREAM_OPTIONS = H2WS_OPT_TIME_STALLS - H2WS_OPT_BODY_TIMEOUT + 1,
    HW_HISTORY = 512,
    HW_FIRST_BUCKETS = 8
};

/* RFC 9113 5.1. Only a stream that we open is ever idle: it waits for its first frame. */
typedef enum {
    HW_IDLE,
    HW_RESERVED,
    HW_OPEN,
    HW_HALF_CLOSED_LOCAL,
    HW_HALF_CLOSED_REMOTE,
    HW_CLOSED
} hw_stream_state;

typedef enum { HW_WS_REQUESTED, HW_WS_OPEN, HW_WS_REFUSED } hw_ws_phase;
typedef enum { HW_BY_NOBODY, HW_BY_PEER, HW_BY_HOST, HW_BY_ENGINE } hw_party;

/* One direction of a tunnel. */
typedef struct {
    hw_ws_scanner scanner;
    uint64_t messages;
    uint16_t close_due; /* the code of our own Close, which waits for a frame to end */
    bool inside;        /* a frame has begun to pass, and nothing may be put into it */
    bool closed;        /* a Close has gone this way, and nothing may follow it */
} hw_ws_way;

typedef struct hw_endpoint hw_endpoint;

/* ws_tunnel.c and ws_timer.c */
typedef struct {
    hw_ws_way in, out; /* toward the host, and toward the peer */
    hw_endpoint *endpoint;
    size_t endpoint_size;
    hw_buffer message; /* the endpoint's, as it is put together */
    uint64_t heard_at, pinged_at, active_at, drain_at;
    uint64_t ping_offset; /* where the Ping ends among the stream's DATA bytes */
    hw_ws_key key;
    hw_ws_phase phase;
    hw_party closer;
    uint16_t close_code;
    bool pinged, ping_due;
    bool peer_done; /* its Close has come, or none can */
    bool host_done; /* the backend is gone */
} hw_ws;

struct h2ws_stream {
    h2ws_conn *conn;
    void *user;
    hw_ws *ws;
    uint32_t options[HW_STREAM_OPTIONS];

    /* stream.c */
    hw_link member; /* of conn->streams, or conn->dead */
    h2ws_stream *same_bucket;
    uint32_t id, parent_id, error;
    hw_stream_state state;
    h2ws_cause cause;
    bool local;      /* we opened it */
    bool counted;    /* against the concurrency limit */
    bool tunnel;     /* counted as an open WebSocket */
    bool peer_ended; /* its whole message has come; this outlasts the state */
    bool held;       /* the host has the handle */
    bool released;   /* nobody will read */
    bool owed;       /* released with offered bytes, so the host awaits CLOSED */
    bool timed_out;  /* by a timer of the host, which went on to answer */

    /* event.c */
    hw_link eventful;
    hw_head *unseen;     /* the first of `heads_in` that the host has not had */
    uint64_t arrived_at; /* of a request: since when it has waited to be shown to the host */
    uint8_t events;

    /* What arrived: receive_*.c, flow.c and stream_read.c */
    hw_head *heads_in, *trailers_in;
    hw_buffer in;
    hw_link creditor;
    int64_t length_in; /* the DATA bytes that must come in all, or -1 */
    uint64_t bytes_in, head_bytes_in, starved_at, credited_at;
    int32_t receive_window, window_size, window_growth;
    uint8_t interim_heads;
    bool has_head; /* the request, or the final response */
    bool admitted; /* the request is the host's to answer */
    bool starved;  /* a read waits for bytes */
    bool connect, head_request;

    /* What is to leave: stream_write.c, scheduler.c and send.c */
    hw_head *heads_out, *trailers_out;
    hw_buffer out;
    hw_link ready;
    int64_t length_out; /* the declared bytes that are not yet written, or -1 */
    uint64_t offered, bytes_out, head_bytes_out, progress_at;
    int32_t send_window;
    uint32_t progress;
    hw_priority priority;
    bool answered;   /* the request, or the final response, is queued */
    bool head_sent;  /* and has been framed */
    bool ended;      /* END_STREAM follows what is queued */
    bool backlogged; /* `progress_at` runs */
    bool paused;     /* its offered bytes are not at hand */
    bool wants_room, ends_at_length, bodiless;
};

typedef struct {
    uint64_t filled_at;
    uint32_t spent;
} hw_budget;

typedef enum { HW_RUNNING, HW_WARNING_DUE, HW_WARNED, HW_GOING } hw_goaway_stage;

struct h2ws_conn {
    hw_env env;
    uint32_t options[HW_CONN_OPTIONS], stream_options[HW_STREAM_OPTIONS];
    uint64_t deadline; /* no timer is earlier */
    uint16_t limits_logged;
    bool server, started, freed;

    /* stream.c and stream_table.c */
    hw_link streams, dead;
    h2ws_stream **buckets, *first_buckets[HW_FIRST_BUCKETS];
    uint32_t bucket_count, indexed;
    uint32_t last_id[2]; /* the highest even and odd ids in use */
    uint32_t peer_streams, local_streams, tunnels, handles, handlers;
    uint64_t requests, idle_at;
    uint8_t history[HW_HISTORY / 4];

    /* event.c */
    hw_link eventful, waiting;

    /* receive*.c */
    hw_hpack_table decoder;
    hw_buffer partial, block;
    hw_frame frame;       /* the one being read */
    hw_frame block_frame; /* the HEADERS of an unfinished block; id 0 without one */
    uint64_t block_at;    /* when the preface or that block began, or H2WS_NEVER */
    uint32_t frame_left, padding, continuations;
    uint32_t early_priority_id;
    hw_priority early_priority;
    uint8_t preface_left, header_size, header[HW_FRAME_HEADER + 1];
    bool in_frame, self_dependent;

    /* settings.c */
    uint32_t peer_window, peer_frame_size, peer_max_streams;
    bool has_settings, settings_acked, peer_takes_push, peer_takes_connect;

    /* flow.c and budget.c */
    hw_link creditors;
    int32_t receive_window, send_window;
    uint32_t window_growth, flow_errors;
    hw_budget resets, overhead;

    /* scheduler.c */
    hw_link opening, heads, sockets, levels[HW_URGENCIES][2];
    uint64_t progress_at;
    uint32_t progress, socket_run, turn;
    uint8_t busy_levels;
    bool served_incremental;

    /* control.c and send.c */
    hw_hpack_encoder encoder;
    hw_buffer control;   /* whole small frames */
    hw_buffer committed; /* the rest of something that has begun to leave */
    size_t buffered;     /* in the streams' `out` */
    uint32_t control_frames, control_resets;
    h2ws_stream *gap_stream;
    uint8_t *gap_frame;
    size_t gap_size, gap_padding;
    bool out_of_memory, write_closed;

    /* goaway.c */
    hw_goaway_stage stage;
    uint64_t warned_at;
    uint32_t goaway_id, error, peer_error;
    bool draining, peer_going, dead_input, error_due;
};

#define HW_STREAM_OF(link, member) ((h2ws_stream *)((char *)(link)-offsetof(h2ws_stream, member)))

/* Visits each stream that is not closed. The body may close the one that it is given. */
#define HW_EACH_STREAM(c, s)                                                                       \
    for (hw_link *link_ = (c)->streams.next, *next_ = link_->next;                                 \
         link_ != &(c)->streams && ((s) = HW_STREAM_OF(link_, member));                            \
         link_ = next_, next_ = link_->next)

static inline uint64_t
hw_now(const h2ws_conn *c)
{
    return c->env.system->now(c->env.user);
}

/* Timers are not cancelled: h2ws_conn_expire() looks at the state, and arms what still runs. */
static inline void
hw_arm(h2ws_conn *c, uint64_t when)
{
    c->deadline = hw_min(c->deadline, when);
}

/* Whether `when` has come. If not, it is armed. */
static inline bool
hw_due(h2ws_conn *c, uint64_t when, uint64_t now)
{
    if (when > now) {
        hw_arm(c, when);
    }
    return when <= now;
}

static inline uint32_t
hw_option(const h2ws_stream *s, h2ws_option option)
{
    return s->options[option - H2WS_OPT_BODY_TIMEOUT];
}

/* How long a request that the host has not been shown may wait for its END_STREAM. */
static inline uint32_t
hw_withheld_timeout(const h2ws_stream *s)
{
    uint32_t body = hw_option(s, H2WS_OPT_BODY_TIMEOUT);
    return body ? body : s->conn->options[H2WS_OPT_HEADER_TIMEOUT];
}

static inline uint64_t
hw_unsent(const h2ws_stream *s)
{
    return hw_buffer_size(&s->out) + s->offered;
}

static inline bool
hw_ws_is(const h2ws_stream *s, hw_ws_phase phase)
{
    return s->ws && s->ws->phase == phase;
}

static inline bool
hw_tunnel_closing(const h2ws_stream *s)
{
    return s->ws->closer || s->ws->peer_done || s->ws->host_done || s->ended;
}

#endif
