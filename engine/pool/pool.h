/*
 * The pool's records. A route is all that has one key: the channels that wait, and the shared
 * connections, which are called trunks here.
 */
#ifndef HW_POOL_H
#define HW_POOL_H

#include "h2/connection.h"
#include "h2ws_pool.h"
#include "ws/handshake.h"

enum { HW_ROUTE_BUCKETS = 256 };

struct h2ws_pool {
    hw_env env;
    h2ws_system quiet; /* for the trunks, which are not to count among the clients' connections */
    const h2ws_pool_calls *calls;
    hw_link buckets[HW_ROUTE_BUCKETS];
    hw_link idle, unused; /* trunks without channels, and routes without either: oldest first */
    uint32_t idle_count, unused_count;
    bool closing;
};

typedef struct {
    h2ws_pool *pool;
    hw_link link, unused;
    hw_link waiting, roomy; /* channels, and trunks that take one */
    uint32_t users;         /* channels that have no answer yet, and trunks */
    uint32_t waiting_count;
    uint32_t dials; /* trunks that are not ready, and channels that are to dial one */
    uint32_t streams, timeout;
    uint32_t backend_streams; /* what its latest trunk allowed; 0 until one has worked */
    uint64_t alone_until;
    bool tls, sees_alpn;
    size_t key_size;
    char key[];
} hw_route;

/* Times are 0 for none. */
typedef struct {
    uint32_t input;     /* the connection's count, as last seen */
    uint64_t ping_at;   /* when to ask, unless it is heard from */
    uint64_t pinged_at; /* and it has not been heard from since */
    uint64_t starved_at;
    int32_t widest; /* connection window */
    unsigned strikes;
    bool answered; /* since it was starved */
    bool silent;
} hw_health;

typedef struct {
    hw_owner owner; /* first */
    h2ws_conn *conn;
    hw_route *route;
    hw_link roomy, idle;
    hw_link throttled; /* channels that wait for their share of the window */
    uint32_t channels; /* whose streams are open */
    uint32_t joined;   /* ever */
    uint32_t lost;     /* channels that the connection's end has cut off */
    uint64_t ready_by; /* once it is connected */
    uint64_t idle_since, resets_paid_at;
    hw_health health;
    bool ready, retired, settled;
    bool brittle; /* see hw_trunk_recognise() */
} hw_trunk;

struct h2ws_channel {
    h2ws_pool *pool;
    void *user;
    hw_link link;    /* in `waiting`, or in `throttled` */
    hw_route *route; /* until it has an answer, or can get none */
    hw_trunk *trunk; /* while its stream is open */
    h2ws_stream *stream;
    hw_buffer text;  /* the request, and then what is unread of the response's head */
    uint64_t end_by; /* once the host has freed it */
    h2ws_channel_state state;
    uint8_t tries;
    bool answered;
    bool after_idle; /* it went on a trunk that had been idle for a while */
    bool blocked;    /* a write fell short */
};

#define HW_CHANNEL_OF(stream) ((h2ws_channel *)(stream)->user)

/* ---- route.c ---- */

/* A route with one more user, or NULL without memory. */
hw_route *hw_route_get(h2ws_pool *pool, const h2ws_backend *backend);
void hw_route_put(hw_route *route);

void hw_route_enqueue(h2ws_channel *channel, bool first);
void hw_route_dequeue(h2ws_channel *channel);

/* Gives waiting channels the room there is, and has some dial for the rest. */
void hw_route_serve(hw_route *route);

/* Every waiting channel goes without the pool; or has had one more try. */
void hw_route_dismiss(hw_route *route, h2ws_channel_state state);
void hw_route_retry(hw_route *route);

/* Its sockets go on HTTP/1.1 for a minute. `why` follows "the backend". */
void hw_route_stop_sharing(hw_trunk *trunk, const char *why);

/* ---- trunk.c ---- */

hw_trunk *hw_trunk_new(hw_route *route, void *user);
void hw_trunk_wake(const hw_trunk *trunk);
void hw_trunk_join(hw_trunk *trunk, h2ws_channel *channel);
void hw_trunk_leave(h2ws_channel *channel);

/* Brings its place in the lists up to date. Returns whether it takes a channel. */
bool hw_trunk_sort(hw_trunk *trunk);

/*
 * Hypercorn drops a connection, and all its sockets, at DATA for a stream that it is done with,
 * even an empty END_STREAM; and at its 1,000th stream. It takes resets well. So it gets no
 * END_STREAM, nothing after its own, and fewer streams.
 */
void hw_trunk_recognise(hw_trunk *trunk, const h2ws_head *response);

/* A reset, which backends allow only so many of. */
void hw_trunk_reset(hw_trunk *trunk, h2ws_stream *s, h2ws_error error);

/* ---- health.c ---- */

/* Something has been sent, so the backend should not stay silent for long. */
void hw_health_sent(hw_trunk *trunk);
void hw_health_review(hw_trunk *trunk);
void hw_health_expire(hw_trunk *trunk, uint64_t now);
bool hw_health_allows_more(const hw_trunk *trunk);

/* How much a channel may write now, and leave its neighbours some of the connection's window. */
size_t hw_health_share(const h2ws_channel *channel);

/* ---- channel.c ---- */

void hw_channel_enter(h2ws_channel *channel, h2ws_channel_state state);

/* Sends its request on this trunk. */
void hw_channel_place(h2ws_channel *channel, hw_trunk *trunk);

/* Counts a try, and returns whether it may have another. If not, it goes alone. */
bool hw_channel_may_retry(h2ws_channel *channel);
void hw_channel_event(const h2ws_event *event);
void hw_channel_expire(h2ws_channel *channel, uint64_t now);

/* ---- translate.c ---- */

enum { HW_MOST_FIELDS = 64 };

/* An upgrade request as an extended CONNECT. It points into the request's text. */
typedef struct {
    h2ws_field fields[HW_MOST_FIELDS];
    size_t count, size; /* the latter as SETTINGS_MAX_HEADER_LIST_SIZE counts it */
    hw_ws_key key;
} hw_connect;

typedef enum { HW_SHAREABLE, HW_TOO_ODD, HW_NO_WEBSOCKET } hw_request_kind;

hw_request_kind hw_translate_request(h2ws_text request, bool tls, hw_connect *connect);

/* Appends the HTTP/1.1 head that stands for this one. False without memory. */
bool hw_translate_response(const hw_env *env, const h2ws_head *head, const hw_ws_key *key,
                           hw_buffer *text);

#endif
