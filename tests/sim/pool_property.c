/*
 * Random traffic and faults through a pool. At the end, each socket that was not at fault must
 * work within 10 s, whatever its neighbours do.
 */
#include "pool.h"

enum { SOCKET_MEMORY = 200 << 10, TRUNK_MEMORY = 2 << 20 };

static void
settle(void)
{
    for (bool busy = true; busy;) {
        busy = false;
        EACH_SOCKET (s) {
            busy |= host_attend(s);
            busy |= backend_serve(s);
        }
        for (size_t i = 0; i < run.trunk_count; i++) {
            busy |= host_read(run.trunks[i], SIZE_MAX);
            busy |= host_turn(run.trunks[i]);
            busy |= backend_read(run.trunks[i], SIZE_MAX);
        }
    }
}

/* The network is fast: all that can be delivered is, before each timer. */
static void
pass(uint64_t time)
{
    const uint64_t end = run.box.now + time;

    for (settle(); run.box.now < end; settle()) {
        uint64_t next = end;

        for (size_t i = 0; i < run.trunk_count; i++)
            next = run.trunks[i]->conn ? MIN(next, h2ws_conn_deadline(run.trunks[i]->conn)) : next;
        run.box.now = next;
        TRACE("time %llu", (unsigned long long)next);
    }
}

static void
socket_step(user_socket *s, bool fault)
{
    switch (fault ? 7 + below(3) : below(7)) {
    case 0:
        s->wanted += s->shut ? 0 : some_size(200000);
        s->notified = true;
        break;
    case 1:
        s->to_send += s->ended ? 0 : some_size(200000);
        break;
    case 2:
        if (one_in(3))
            host_free(s);
        break;
    case 3:
        if (s->channel && s->opened && one_in(6)) {
            s->shut = true;
            h2ws_channel_shutdown(s->channel);
        }
        break;
    case 7:
        s->reader_stalls = !s->reader_stalls;
        s->notified = true;
        break;
    case 8:
        TRACE("socket %u: its application stalls or goes on", s->key);
        s->application_stalls = !s->application_stalls;
        s->has_stalled = true;
        s->wanted += s->shut ? 0 : 300000;
        s->notified = true;
        break;
    case 9:
        backend_reset(s);
        break;
    default:
        host_attend(s);
        backend_serve(s);
    }
}

static void
trunk_step(trunk *t, bool fault)
{
    switch (fault && t->connected && !t->mute ? 3 + below(6) : below(3)) {
    case 0:
        host_turn(t);
        break;
    case 1:
        host_read(t, some_size(100000));
        break;
    case 2:
        backend_read(t, some_size(100000));
        break;
    case 3:
        t->excused = true;
        host_drop(t);
        break;
    case 4:
        t->excused = t->mute = true;
        break;
    case 5:
        backend_break_protocol(t);
        break;
    default:
        backend_go_away(t);
    }
}

static backend
some_backend(void)
{
    backend b = {.kind = one_in(5) ? below(UNREACHABLE + 1) : SHARES};

    b.credit = below(NEVER_IF_UNREAD + 1);
    b.our_limit = PICK(1, 3, 100, 100);
    b.max_streams = PICK(1, 2, 10, 100, 100);
    b.window = PICK(4000, DEFAULT_WINDOW, DEFAULT_WINDOW, 1 << 20);
    b.connection_window = PICK(DEFAULT_WINDOW, DEFAULT_WINDOW, 1 << 20);
    b.never_ends = one_in(4);
    TRACE("backend: kind %d, credit %d, windows %u and %u", b.kind, b.credit, b.window,
          b.connection_window);
    return b;
}

static bool
should_work(const user_socket *s)
{
    return s->channel && s->opened && s->status == 200 && !s->over && !s->shut && !s->reset &&
           !s->reader_stalls && !s->application_stalls && !s->trunk->excused && !run.box.failures;
}

static void
probe(void)
{
    /* What a backend sends needs no timer, and no write, to get its credit. */
    EACH_SOCKET (s)
        s->to_send += !s->ended && one_in(4) ? 70000 : 0;
    pass(0);
    EACH_SOCKET (s)
        CHECK(!should_work(s) || s->read == s->to_send, "socket %u gets no more", s->key);

    EACH_SOCKET (s) {
        s->wanted += !s->shut;
        s->to_send += !s->ended;
        s->notified = true;
    }
    pass(10000);
    EACH_SOCKET (s) {
        if (should_work(s)) {
            CHECK(s->received == s->wanted && s->read == s->to_send, "socket %u is held up",
                  s->key);
            tally("sockets that worked to the end");
        }
    }

    /* Long enough to find a backend that has fallen silent. */
    pass(46000);
    EACH_SOCKET (s) {
        CHECK(!s->channel || s->reader_stalls || s->over || (s->opened && !s->trunk->mute),
              "socket %u waits for ever", s->key);
    }
}

void
run_seed(void)
{
    host_start();
    for (size_t i = 0; i < BACKENDS; i++)
        run.backends[i] = some_backend();
    run.refusal_odds = PICK(0, 0, 10, 2);
    run.box.fail_odds = one_in(8) ? PICK(30, 300) : 0;

    const size_t socket_faults = PICK(0, 8, 30), trunk_faults = PICK(0, 0, 20, 100);
    for (size_t steps = below(500); steps; steps--) {
        if (!run.socket_count || one_in(16))
            host_open(&run.backends[one_in(4)]);
        else if (one_in(25))
            pass(one_in(3) ? some_size(70000) : 1);
        else if (one_in(2000))
            h2ws_pool_shutdown(run.pool);
        else if (run.trunk_count && one_in(2))
            trunk_step(run.trunks[run.trunk_count - some_size(run.trunk_count)],
                       one_in(trunk_faults));
        else
            socket_step(&run.sockets[below(run.socket_count)], one_in(socket_faults));
        CHECK(run.box.memory <= run.socket_count * SOCKET_MEMORY + run.trunk_count * TRUNK_MEMORY,
              "the pool holds %zu bytes", run.box.memory);
    }
    probe();
    EACH_SOCKET (s)
        host_free(s);
    pass(66000);
    host_stop();
}
