/* A relay on an HTTP/1.1 connection: what h2/websocket.c does for a stream. */
#include "h2ws_upgrade.h"
#include "status/limits.h"
#include "ws/relay.h"

enum { MOST_STORED = 65535 };

struct h2ws_upgrade {
    h2ws_relay relay;
    hw_env env;
    hw_log log;
    const h2ws_socket *socket;
    hw_buffer waiting[2]; /* by way: what could not go on as it lay */
    uint64_t received;
    uint64_t stall_at; /* when a closing socket's output must have moved, or 0 */
    struct {
        uint64_t delivered;
        size_t queued;
        bool blocked;
    } sample; /* of the socket, when a timer last looked at it */
    uint32_t send_timeout;
    h2ws_cause cause; /* the first that the transport or the host gave */
    bool blocked;     /* `send` has kept some bytes */
    bool client_ended;
    bool client_left_first; /* before anything else had begun to end the socket */
};

h2ws_upgrade *
h2ws_upgrade_new(const h2ws_rules *rules, bool extensions, uint32_t send_timeout,
                 const h2ws_socket *socket, const h2ws_system *system, void *user)
{
    hw_env env = hw_env_of(system, user);
    h2ws_upgrade *u = hw_allocate(&env, sizeof *u);
    if (!u) {
        return NULL;
    }

    *u = (h2ws_upgrade){.env = env,
                        .log = {.env = &u->env, .peer = "client "},
                        .socket = socket,
                        .send_timeout = send_timeout};
    if (rules) {
        hw_relay_set_rules(&u->relay, rules);
    }
    hw_relay_open(&u->relay, &u->log, 0, true, extensions);
    return u;
}

static hw_summary
summarise(const h2ws_upgrade *u)
{
    hw_summary summary = hw_summary_of(u->cause ? u->cause : H2WS_CAUSE_COMPLETE);

    summary.bytes_in = u->received;
    summary.bytes_out = u->relay.given;
    hw_relay_explain(&u->relay, false, &summary);
    if (u->client_left_first) {
        summary.reason = H2WS_CAUSE_CONNECTION_LOST;
        summary.by = HW_BY_PEER;
    }
    return summary;
}

void
h2ws_upgrade_free(h2ws_upgrade *u)
{
    if (u) {
        hw_env env = u->env;

        if (u->relay.listed) {
            hw_summary summary = summarise(u);
            hw_relay_unlist(&u->relay, &summary);
        }
        hw_buffer_clear(&env, &u->waiting[H2WS_TO_BACKEND]);
        hw_buffer_clear(&env, &u->waiting[H2WS_TO_CLIENT]);
        hw_free(&env, u, sizeof *u);
    }
}

/* ---- Endings ---- */

static void
note_cause(h2ws_upgrade *u, h2ws_cause cause)
{
    if (!u->cause && u->relay.verdict < H2WS_RELAY_ENDED) {
        u->cause = cause;
    }
}

static bool
is_over(const h2ws_upgrade *u)
{
    return u->relay.verdict >= H2WS_RELAY_OVER;
}

void
h2ws_upgrade_quit(h2ws_upgrade *u, h2ws_cause cause)
{
    note_cause(u, cause);
    h2ws_relay_tell(&u->relay, H2WS_CLIENT_LOST);
}

/*
 * On this transport the end of input may be a half-close, after which the host decides how long the
 * backend may go on. So the relay, which would start to close, hears of it once it closes anyway.
 */
static void
pass_on_client_end(h2ws_upgrade *u)
{
    if (u->client_ended && !HW_UP(&u->relay)->ended && u->relay.verdict != H2WS_RELAY_OPEN) {
        h2ws_relay_tell(&u->relay, H2WS_CLIENT_ENDED);
    }
}

void
h2ws_upgrade_tell(h2ws_upgrade *u, h2ws_relay_news news)
{
    if (news == H2WS_CLIENT_ENDED || news == H2WS_CLIENT_LOST) {
        note_cause(u, H2WS_CAUSE_CONNECTION_LOST);
        u->client_ended = true;
        u->client_left_first |= u->relay.verdict == H2WS_RELAY_OPEN && !u->relay.closer;
    }
    if (news == H2WS_CLIENT_DEAF) {
        note_cause(u, H2WS_CAUSE_CONNECTION_LOST);
        u->blocked = false;
    }
    if (news != H2WS_CLIENT_ENDED) {
        h2ws_relay_tell(&u->relay, news);
    }
    pass_on_client_end(u);
}

/* ---- Bytes ---- */

static void
keep(h2ws_upgrade *u, h2ws_way way, const uint8_t *data, size_t size)
{
    if (size && !hw_buffer_append(&u->env, &u->waiting[way], data, size)) {
        hw_log_error(&u->log, 0, "out of memory");
        /* Nothing may follow the hole, not even a Close. */
        hw_relay_seal(&u->relay, way);
        h2ws_upgrade_quit(u, H2WS_CAUSE_HOST_RESET);
    }
}

static void
send_now(h2ws_upgrade *u, const uint8_t *data, size_t size)
{
    int result = u->socket->send(u->env.user, data, size);

    if (result == H2WS_OK && u->blocked) {
        u->stall_at = 0;
        h2ws_relay_tell(&u->relay, H2WS_CLIENT_READS);
    } else if (result == H2WS_CLOSED) {
        note_cause(u, H2WS_CAUSE_CONNECTION_LOST);
        h2ws_relay_tell(&u->relay, H2WS_CLIENT_DEAF);
    }
    u->blocked = result == H2WS_AGAIN;
}

static bool
can_send(const h2ws_upgrade *u)
{
    return !u->relay.client_deaf && !is_over(u);
}

/* Runs bytes through the relay, and then the frames that it adds. */
static void
relay(h2ws_upgrade *u, h2ws_way way, const uint8_t *data, size_t size)
{
    h2ws_slice slice;

    while (size || hw_relay_has_frame(&u->relay, way)) {
        size_t used = h2ws_relay_pass(&u->relay, way, data, size, &slice);

        if (used) {
            data += used;
            size -= used;
        }
        if (way == H2WS_TO_BACKEND || u->blocked || hw_buffer_size(&u->waiting[way])) {
            keep(u, way, slice.data, slice.size);
        } else if (slice.size && can_send(u)) {
            send_now(u, slice.data, slice.size);
        }
    }
}

static void
note_delivered(h2ws_upgrade *u)
{
    h2ws_relay *r = &u->relay;

    if (!u->blocked && can_send(u) && r->delivered < r->given) {
        h2ws_relay_delivered(r, H2WS_TO_CLIENT, r->given - r->delivered);
    }
}

static void
flush(h2ws_upgrade *u)
{
    hw_buffer *waiting = &u->waiting[H2WS_TO_CLIENT];

    if (u->blocked && can_send(u)) {
        send_now(u, NULL, 0);
    }
    if (!u->blocked && hw_buffer_size(waiting)) {
        if (can_send(u)) {
            send_now(u, hw_buffer_bytes(waiting), hw_buffer_size(waiting));
        }
        hw_buffer_clear(&u->env, waiting);
    }
    relay(u, H2WS_TO_CLIENT, NULL, 0);
    note_delivered(u);
}

int
h2ws_upgrade_write(h2ws_upgrade *u, const void *data, size_t size)
{
    relay(u, H2WS_TO_CLIENT, data, size);
    note_delivered(u);
    return !can_send(u) ? H2WS_CLOSED : u->blocked ? H2WS_AGAIN : H2WS_OK;
}

size_t
h2ws_upgrade_feed(h2ws_upgrade *u, const void *data, size_t size)
{
    size_t used = 0, passed = 0;
    h2ws_slice slice;

    u->received += size;
    if (size && !hw_buffer_size(&u->waiting[H2WS_TO_BACKEND])) {
        used = h2ws_relay_pass(&u->relay, H2WS_TO_BACKEND, data, size, &slice);
        if (slice.data == data && slice.size) {
            passed = h2ws_relay_admit(&u->relay, slice.data, slice.size);
            h2ws_relay_delivered(&u->relay, H2WS_TO_BACKEND, passed);
        }
        keep(u, H2WS_TO_BACKEND, slice.data + passed, slice.size - passed);
    }
    if (used < size) {
        relay(u, H2WS_TO_BACKEND, (const uint8_t *)data + used, size - used);
    }
    return passed;
}

void
h2ws_upgrade_store(h2ws_upgrade *u, const void *data, size_t size)
{
    u->received += size;
    relay(u, H2WS_TO_BACKEND, data, size);
}

size_t
h2ws_upgrade_room(const h2ws_upgrade *u)
{
    return MOST_STORED - (size_t)hw_min(hw_buffer_size(&u->waiting[H2WS_TO_BACKEND]), MOST_STORED);
}

ptrdiff_t
h2ws_upgrade_peek(h2ws_upgrade *u, const uint8_t **data)
{
    const hw_buffer *waiting = &u->waiting[H2WS_TO_BACKEND];
    h2ws_relay *r = &u->relay;

    relay(u, H2WS_TO_BACKEND, NULL, 0);
    *data = NULL;
    if (!hw_buffer_size(waiting)) {
        /* A host may close both sockets at this end, so the client's output has to be out. */
        bool ends = r->verdict >= H2WS_RELAY_ENDED && h2ws_relay_backend_ends(r);

        if (u->client_ended) {
            hw_relay_seal(r, H2WS_TO_BACKEND);
        }
        return ends || u->client_ended ? H2WS_END : H2WS_AGAIN;
    }

    size_t size = h2ws_relay_admit(r, hw_buffer_bytes(waiting), hw_buffer_size(waiting));
    *data = size ? hw_buffer_bytes(waiting) : NULL;
    return size ? (ptrdiff_t)size : H2WS_AGAIN;
}

void
h2ws_upgrade_consume(h2ws_upgrade *u, size_t size)
{
    hw_buffer *waiting = &u->waiting[H2WS_TO_BACKEND];

    size = (size_t)hw_min(size, hw_buffer_size(waiting));
    if (size) {
        hw_buffer_consume(&u->env, waiting, size);
        h2ws_relay_delivered(&u->relay, H2WS_TO_BACKEND, size);
    }
}

/* ---- Time ---- */

/* Whether the client was behind with its output at the last look, and has taken some since. */
static bool
is_catching_up(h2ws_upgrade *u)
{
    size_t queued = u->socket->queued ? u->socket->queued(u->env.user) : 0;
    uint64_t written = u->relay.delivered - u->sample.delivered;
    bool was_behind = u->sample.queued || u->sample.blocked;

    /* The socket of a dead client takes output too, until it is full. Then any change is life. */
    bool moved = u->blocked || u->sample.blocked ? written || queued != u->sample.queued
                                                 : queued < u->sample.queued + written;

    u->sample.delivered = u->relay.delivered;
    u->sample.queued = queued;
    u->sample.blocked = u->blocked;
    return was_behind && moved;
}

/* An open socket may stall for as long as the host allows. */
static void
time_stall(h2ws_upgrade *u)
{
    if (!u->blocked || !u->send_timeout || u->relay.verdict == H2WS_RELAY_OPEN) {
        u->stall_at = 0;
    } else if (!u->stall_at) {
        u->stall_at = hw_now(&u->env) + u->send_timeout;
        (void)is_catching_up(u);
    }
}

static uint64_t
stall_deadline(const h2ws_upgrade *u)
{
    return u->stall_at && !is_over(u) ? u->stall_at : H2WS_NEVER;
}

uint64_t
h2ws_upgrade_deadline(const h2ws_upgrade *u)
{
    return hw_min(h2ws_relay_deadline(&u->relay), stall_deadline(u));
}

static void
expire(h2ws_upgrade *u, uint64_t now)
{
    h2ws_relay *r = &u->relay;
    bool pings = r->rules.ping && r->keepalive.since + r->rules.ping <= now;

    if (stall_deadline(u) <= now) {
        u->stall_at = now + u->send_timeout;
        if (!is_catching_up(u)) {
            hw_log_socket_limit(&u->log, HW_LIMIT_SEND_TIMEOUT, 0,
                                "took no output within the timeout");
            h2ws_upgrade_quit(u, H2WS_CAUSE_TIMEOUT);
        }
    } else if (pings && r->verdict == H2WS_RELAY_OPEN && is_catching_up(u)) {
        h2ws_relay_tell(r, H2WS_CLIENT_READS);
    }
    h2ws_relay_expire(r);
    if (r->verdict == H2WS_RELAY_TIMED_OUT && !u->cause) {
        u->cause = H2WS_CAUSE_TIMEOUT;
    }
}

int
h2ws_upgrade_drive(h2ws_upgrade *u, bool held_back)
{
    uint64_t deadline = h2ws_upgrade_deadline(u);
    h2ws_relay *r = &u->relay;

    h2ws_relay_hold(r, held_back || hw_rate_is_waiting(&r->rate));
    if (deadline != H2WS_NEVER && deadline <= hw_now(&u->env)) {
        expire(u, hw_now(&u->env));
    }
    flush(u);
    pass_on_client_end(u);
    time_stall(u);
    if (r->verdict == H2WS_RELAY_ENDING && !u->blocked) {
        h2ws_relay_tell(r, H2WS_END_SENT);
    }
    return is_over(u)                       ? H2WS_CLOSED
           : u->blocked                     ? H2WS_AGAIN
           : r->verdict == H2WS_RELAY_ENDED ? H2WS_END
                                            : H2WS_OK;
}

/* ---- Reports ---- */

uint64_t
h2ws_upgrade_info(const h2ws_upgrade *u, h2ws_info info)
{
    return info == H2WS_INFO_BYTES_IN     ? u->received
           : info == H2WS_INFO_BYTES_OUT  ? u->relay.given
           : info == H2WS_INFO_PEER_ENDED ? u->client_ended
                                          : h2ws_relay_info(&u->relay, info);
}

size_t
h2ws_upgrade_variable(const h2ws_upgrade *u, unsigned index, char text[H2WS_VARIABLE_SIZE])
{
    hw_summary summary = summarise(u);
    return hw_summary_variable(&summary, index, text);
}

int
h2ws_upgrade_list(h2ws_upgrade *u, h2ws_seat *seat, const h2ws_listing *listing)
{
    hw_summary so_far = summarise(u);
    return hw_relay_list(&u->relay, seat, listing, &so_far, NULL);
}
