#include "pool.h"

struct shared shared;

/* A pool has no `user` of its own to give these. */
static void *
allocate(void *user, size_t size)
{
    (void)user;
    return script.system.allocate(&script, size);
}

static void
deallocate(void *user, void *memory, size_t size)
{
    (void)user;
    (script.system.release)(&script, memory, size);
}

static uint64_t
now(void *user)
{
    (void)user;
    return script.now;
}

static void
notify(void *flag)
{
    assert_non_null(shared.channels[(bool *)flag - shared.notified] ? flag : shared.opening);
    *(bool *)flag = true;
}

static void
wake(void *user)
{
    assert_ptr_equal(user, &script);
    shared.woken = true;
}

void
hang_up(unsigned n)
{
    h2ws_channel_free(shared.channels[n]);
    shared.channels[n] = NULL;
}

void
lose_connection(void)
{
    if (script.conn) {
        h2ws_conn_free(script.conn);
        script.conn = NULL;
    }
}

static void
leave(void)
{
    for (unsigned n = 0; n < CHANNELS; n++) {
        hang_up(n);
    }
    lose_connection();
    for (size_t i = 0; i < shared.dials; i++) {
        if (shared.earlier[i]) {
            h2ws_conn_free(shared.earlier[i]);
        }
    }
    h2ws_pool_free(shared.pool);
}

void
pool_start(void)
{
    static const h2ws_pool_calls calls = {.notify = notify, .wake = wake};
    static h2ws_system system;

    script_start(H2WS_CLIENT);
    lose_connection();
    system = script.system;
    system.allocate = allocate;
    system.release = deallocate;
    system.now = now;
    shared = (struct shared){
        .pool = h2ws_pool_new(&calls, &system),
        .backend = {.key = {"a", 1}, .streams = H2WS_POOL_STREAMS, .timeout = MINUTE}};
    script.leave = leave;
    if (!shared.pool) {
        mismatch("there is no pool");
    }
}

int
pool_try(unsigned n, const char *request)
{
    assert_null(shared.channels[n]);
    shared.opening = &shared.notified[n];

    int result = h2ws_pool_open(shared.pool, &shared.backend, (h2ws_text){request, strlen(request)},
                                &shared.notified[n], &shared.channels[n]);
    shared.opening = NULL;
    return result;
}

h2ws_channel *
channel(unsigned n)
{
    if (!shared.channels[n]) {
        mismatch("there is no channel %u", n);
    }
    return shared.channels[n];
}

void
pool_dial(unsigned n)
{
    h2ws_conn *conn = h2ws_channel_dial(channel(n), &script);

    shared.earlier[shared.dials++] = script.conn;
    script_attach(conn);
}

/* Without a buffer, a turn has only timers and events. */
static void
take_turn(void)
{
    h2ws_conn_drive(script.conn, &(h2ws_driver){0}, NULL, 0);
}

const char *
carried(void)
{
    static sheet frames;

    sheet_clear(&frames);
    for (const char *more; take_turn(), strcmp(more = output(), NOTHING) != 0;) {
        render_separator(&frames);
        sheet_print(&frames, "%s", more);
    }
    shared.woken = false;
    return frames.size ? (const char *)frames.data : NOTHING;
}

void
pool_connect(unsigned n, const char *settings)
{
    pool_dial(n);
    carried();
    script_feed("SETTINGS %s; SETTINGS ACK", settings);
}

static void
accept_socket(unsigned n)
{
    script_feed("HEADERS:%u " OK, 2 * n + 1);
    compare_text(pool_read(n), SWITCHING "\r\nAGAIN");
}

void
pool_add(unsigned n)
{
    compare_number("opening", pool_try(n, UPGRADE_WITH("")), H2WS_OK);
    compare_text(carried(), text("HEADERS:%u " CONNECT, 2 * n + 1));
    accept_socket(n);
}

void
pool_with(unsigned count, const char *settings)
{
    pool_start();
    pool_try(0, UPGRADE_WITH(""));
    pool_connect(0, text(SHARES "%s", settings));
    compare_text(carried(), "SETTINGS ACK; HEADERS:1 " CONNECT);
    accept_socket(0);
    for (unsigned n = 1; n < count; n++) {
        pool_add(n);
    }
}

const char *
pool_read(unsigned n)
{
    static sheet bytes;
    const uint8_t *data;
    ptrdiff_t size;

    if (script.conn) {
        take_turn();
    }
    sheet_clear(&bytes);
    while ((size = h2ws_channel_peek(channel(n), &data)) > 0) {
        sheet_add(&bytes, data, (size_t)size);
        h2ws_channel_consume(channel(n), (size_t)size);
    }
    sheet_print(&bytes, "%s", result_name(size));
    return (const char *)bytes.data;
}

size_t
push_bytes(unsigned n, size_t most)
{
    static char filler[4096];
    size_t total = 0;

    memset(filler, FILLER, sizeof filler);
    for (ptrdiff_t taken = 1; taken > 0 && total < most;) {
        size_t size = most - total < sizeof filler ? most - total : sizeof filler;

        taken = h2ws_channel_write(channel(n), filler, size);
        total += taken > 0 ? (size_t)taken : 0;
        carried();
    }
    return total;
}

void
pool_pass(uint64_t milliseconds)
{
    uint64_t end = script.now + milliseconds;

    take_turn();
    for (uint64_t due; (due = h2ws_conn_deadline(script.conn)) <= end;) {
        script.now = due > script.now ? due : script.now;
        take_turn();
        assert_true(h2ws_conn_deadline(script.conn) > script.now);
    }
    script.now = end;
}
