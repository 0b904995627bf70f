/* One run: random steps, then both hosts work until nothing moves, and everything is freed. */
#include "sim.h"

/* How rarely each kind of step comes in this run; 0 for never. */
typedef struct {
    size_t open, probe, mishap, retune;
} odds;

world *sim;

static void
side_start(h2ws_role role)
{
    static const h2ws_option timeouts[] = {H2WS_OPT_HEADER_TIMEOUT, H2WS_OPT_IDLE_TIMEOUT,
                                           H2WS_OPT_BODY_TIMEOUT,   H2WS_OPT_SEND_TIMEOUT,
                                           H2WS_OPT_PING,           H2WS_OPT_DRAIN};
    side *s = &sim->sides[role];
    uint32_t max_streams = PICK(1, 3, 16, 256, 256);
    const char *name = role == H2WS_SERVER ? "server" : "client";

    s->role = role;
    s->peer = &sim->sides[role == H2WS_SERVER ? H2WS_CLIENT : H2WS_SERVER];
    machine_start(&s->box, name);
    s->conn = h2ws_conn_new(role, &s->box.system, &s->box);
    reader_start(&s->output, role);
    observer_start(&s->watch, name, role, max_streams);
    link_start(s);

    s->strict = one_in(4);
    s->module = role == H2WS_SERVER && !sim->push && one_in(4) ? PICK(NGINX, APACHE) : NO_MODULE;
    s->timed = s->module || one_in(8);
    s->max_window = PICK(DEFAULT_WINDOW, 1 << 21);
    s->distant_window = PICK(0, 30000);
    h2ws_conn_set(s->conn, H2WS_OPT_STRICT, s->strict);
    h2ws_conn_set(s->conn, H2WS_OPT_TRACE, one_in(16));
    h2ws_conn_set(s->conn, H2WS_OPT_MAX_STREAMS, max_streams);
    h2ws_conn_set(s->conn, H2WS_OPT_WINDOW, PICK(DEFAULT_WINDOW, DEFAULT_WINDOW, 100000));
    h2ws_conn_set(s->conn, H2WS_OPT_MAX_WINDOW, s->max_window);
    h2ws_conn_set(s->conn, H2WS_OPT_DISTANT_WINDOW, s->distant_window);
    h2ws_conn_set(s->conn, H2WS_OPT_MAX_DATA_FRAME, PICK(DEFAULT_FRAME, DEFAULT_FRAME, 1000));
    h2ws_conn_set(s->conn, H2WS_OPT_PADDING, PICK(0, 0, 0, 3, 255));
    if (s->module)
        module_connection(s);
    for (size_t i = 0; i < COUNT(timeouts) && !s->module; i++)
        h2ws_conn_set(s->conn, timeouts[i], s->timed && one_in(2) ? 500 + below(20000) : 0);
    h2ws_conn_set(s->conn, H2WS_OPT_MAX_REQUESTS, one_in(16) ? some_size(10) : 0);
    s->box.fail_odds = one_in(10) ? PICK(10, 60, 300) : 0;
}

static void
free_connection(side *s)
{
    h2ws_conn_free(s->conn);
    s->conn = NULL;
    for (unsigned key = 0; key < sim->count; key++)
        sim->exchanges[key].ends[s->role].owed = false;
}

static void
mishap(side *s)
{
    size_t kind = below(8);

    TRACE("%s: mishap %zu", s->box.name, kind);
    if (kind == 0) {
        s->aborted = true;
        h2ws_conn_abort(s->conn, H2WS_INTERNAL_ERROR);
    } else if (kind == 1) {
        s->lost = true;
        h2ws_conn_lost(s->conn);
    } else if (kind == 2) {
        free_connection(s);
    } else if (kind <= 4) {
        s->write_closed = true;
        h2ws_conn_write_closed(s->conn);
    } else {
        s->shut_down = true;
        h2ws_conn_shutdown(s->conn, one_in(2));
    }
}

static void
pass_time(uint64_t time)
{
    for (side *s = sim->sides; s < sim->sides + 2; s++) {
        s->box.now += time;
        if (s->conn)
            machine_expire(&s->box, s->conn);
        audit_handles(s);
    }
}

static void
ordinary_step(side *s)
{
    size_t size = one_in(2) ? 2 * DEFAULT_FRAME : some_size(MAX_PIECE);

    switch (below(10)) {
    case 0:
    case 1:
        host_output(s, H2WS_OUTPUT_MIN - 1 + size);
        break;
    case 2:
    case 3:
        link_deliver(s, size);
        break;
    case 4:
    case 5:
        host_events(s);
        break;
    case 6:
        pass_time(one_in(40) ? some_size(6000) : below(20));
        break;
    default:
        for (size_t n = sim->count ? some_size(8) : 0; n; n--) {
            handle *h = &sim->exchanges[sim->count - some_size(sim->count)].ends[s->role];

            if (one_in(sim->whim_odds))
                host_whim(h);
            else
                host_progress(h);
            audit_handles(s);
        }
    }
}

static void
random_step(const odds *chance)
{
    side *s = &sim->sides[below(2)];

    sim->step++;
    if (one_in(chance->open))
        host_open(s);
    else if (one_in(chance->probe))
        probe(s);
    else if (s->conn && one_in(chance->mishap))
        mishap(s);
    else if (s->in.announced && one_in(chance->retune))
        link_set_window(s, some_size(s->in.announced) - 1);
    else
        ordinary_step(s);
    audit_handles(s);
}

/* All that a host can do without waiting. Returns whether anything happened. */
static bool
work(side *s)
{
    const side *peer = s->peer;
    bool moved = link_deliver(s, MAX_PIECE);

    moved |= host_work(s);
    if (moved || !s->conn || s->lost)
        return moved;

    /* The peer's end of the transport is seen once all that it sent has been read. */
    s->lost = !peer->conn || peer->write_closed || h2ws_conn_finished(peer->conn);
    if (s->lost) {
        TRACE("%s: the transport has ended", s->box.name);
        h2ws_conn_lost(s->conn);
        audit_handles(s);
    }
    return s->lost;
}

static uint64_t
next_deadline(const side *s)
{
    return s->conn ? h2ws_conn_deadline(s->conn) : H2WS_NEVER;
}

static void
settle(const odds *chance)
{
    side *server = &sim->sides[H2WS_SERVER], *client = server->peer;

    TRACE("settling");
    sim->settling = true;
    for (side *s = sim->sides; s < sim->sides + 2; s++) {
        s->box.fail_odds = 0;
        if (chance->retune && s->in.announced)
            link_set_window(s, s->in.announced);
    }
    for (int timers = 0; timers < 100; timers++) {
        for (bool moved = true; moved;) {
            moved = work(server);
            moved |= work(client);
        }

        uint64_t deadline = MIN(next_deadline(server), next_deadline(client));
        if (deadline == H2WS_NEVER)
            break;
        pass_time(MAX(deadline, server->box.now) - server->box.now);
    }
}

/* Handles and the connection go in either order. */
static void
side_stop(side *s)
{
    if (s->conn && one_in(2))
        free_connection(s);
    for (unsigned key = 0; key < sim->count; key++) {
        handle *h = &sim->exchanges[key].ends[s->role];

        if (h->stream)
            host_release(h);
        bytes_free(&h->to_tunnel);
        bytes_free(&h->from_tunnel);
    }
    if (s->conn)
        free_connection(s);
    machine_stop(&s->box);
    reader_stop(&s->output);
    link_stop(s);
}

void
run_seed(void)
{
    bool crowded = one_in(100);
    odds chance = {.open = crowded ? 4 : PICK(8, 20, 50),
                   .probe = crowded ? 0 : PICK(0, 0, 15, 60),
                   .mishap = crowded ? 0 : PICK(0, 0, 200, 500),
                   .retune = PICK(0, 0, 0, 100)};

    body_setup();
    sim = zeroed(sizeof *sim);
    sim->largest_body = crowded ? 100 : PICK(100, 3000, 3000, 200000);
    sim->recode = !one_in(3);
    sim->push = sim->recode && one_in(3);
    sim->id_spread = PICK(1, 1, 3, 3, 511);
    sim->whim_odds = PICK(0, 8, 25, 100);
    side_start(H2WS_SERVER);
    side_start(H2WS_CLIENT);

    for (size_t steps = crowded ? 3000 : below(600); steps; steps--)
        random_step(&chance);
    if (sim->sides[H2WS_SERVER].module) {
        fall_silent(&sim->sides[H2WS_SERVER]);
    } else if (!one_in(10)) {
        settle(&chance);
        audit_end(&sim->sides[H2WS_SERVER]);
        audit_end(&sim->sides[H2WS_CLIENT]);
        if (one_in(20))
            probe_connection_credit(&sim->sides[below(2)]);
    }
    side_stop(&sim->sides[H2WS_SERVER]);
    side_stop(&sim->sides[H2WS_CLIENT]);
    free(sim);
}
