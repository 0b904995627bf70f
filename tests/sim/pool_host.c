/* The host of the pool's simulation. It checks what each channel gives, and why it ends. */
#include <stdio.h>

#include "pool.h"

struct pool_run run;

/* ---- What the pool is given ---- */

static void
notify(void *user)
{
    user_socket *s = user;

    CHECK(!s->freed_at, "socket %u is notified after it was freed", s->key);
    s->notified = true;
}

static void
wake(void *user)
{
    ((trunk *)user)->due = true;
}

void
host_start(void)
{
    static const h2ws_pool_calls calls = {.notify = notify, .wake = wake};

    memset(&run, 0, sizeof run);
    machine_start(&run.box, "pool");
    run.pool = h2ws_pool_new(&calls, machine_only(&run.box));
}

/* ---- Connections ---- */

static void
dial(user_socket *s)
{
    trunk *t = zeroed(sizeof *t);

    CHECK(run.trunk_count < MAX_TRUNKS, "the pool dials without end");
    run.trunks[run.trunk_count++] = t;
    t->backend = s->backend;
    t->due = true;
    reader_start(&t->seen[UP], H2WS_CLIENT);
    reader_start(&t->seen[DOWN], H2WS_SERVER);
    reader_start(&t->parsed, H2WS_CLIENT);
    observer_start(&t->watch, "pool", H2WS_CLIENT, 0);
    CHECK(nghttp2_hd_deflate_new(&t->deflater, 4096) == 0, "the test is out of memory");
    if (!(t->conn = h2ws_channel_dial(s->channel, t)))
        host_free(s);
}

void
host_drop(trunk *t)
{
    if (t->conn)
        h2ws_conn_free(t->conn);
    t->conn = NULL;
}

static int
send_bytes(void *user, const void *data, size_t size)
{
    trunk *t = user;

    if (size) {
        bytes_add(&t->wires[UP], data, size);
        reader_add(&t->seen[UP], data, size, run.step);
    }
    for (frame *f; (f = reader_take(&t->seen[UP])); frame_free(f))
        observe_output(&t->watch, f);
    t->blocked = t->wires[UP].size > 100000;
    return t->blocked ? H2WS_AGAIN : H2WS_OK;
}

bool
host_turn(trunk *t)
{
    static uint8_t buffer[40000];
    const h2ws_driver driver = {.send = send_bytes};

    if (!t->conn || !(t->due || (t->blocked && !t->wires[UP].size) ||
                      h2ws_conn_deadline(t->conn) <= run.box.now))
        return false;
    if (t->backend->kind == UNREACHABLE) {
        host_drop(t);
        return true;
    }
    if (!t->connected)
        backend_greet(t);
    t->connected = true;
    t->due = false;
    run.step++;

    int result = h2ws_conn_drive(t->conn, &driver, buffer, PICK(1000, sizeof buffer));
    t->due |= result == H2WS_MORE;
    CHECK(h2ws_conn_deadline(t->conn) > run.box.now, "the timer would spin");
    if (result == H2WS_END || result == H2WS_CLOSED) {
        backend_read(t, SIZE_MAX);
        host_drop(t);
    }
    return true;
}

bool
host_read(trunk *t, size_t most)
{
    bytes *wire = &t->wires[DOWN];
    size_t size = t->conn ? MIN(most, wire->size) : 0;

    if (!size)
        return false;
    run.step++;
    if (t->backend->kind != SPEAKS_HTTP_1)
        reader_add(&t->seen[DOWN], wire->data, size, run.step);
    for (frame *f; (f = reader_take(&t->seen[DOWN])); frame_free(f))
        observe_input(&t->watch, f, run.step);
    feed_copy(t->conn, wire->data, size);
    bytes_drop(wire, size);
    t->due = true;
    return true;
}

/* ---- Sockets ---- */

void
host_open(backend *b)
{
    user_socket *s = &run.sockets[run.socket_count];
    const h2ws_backend target = {
        .key = {(const char *)&b, sizeof(void *)}, .streams = b->our_limit, .timeout = 5000};
    char request[200];

    if (run.socket_count == MAX_SOCKETS)
        return;
    *s = (user_socket){.key = (unsigned)run.socket_count++,
                       .backend = b,
                       .status = one_in(8) ? 403 : 200,
                       .to_send = one_in(2) ? some_size(100000) : 0,
                       .notified = true};

    int size =
        snprintf(request, sizeof request,
                 "GET /%u HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
                 "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n",
                 s->key);
    TRACE("socket %u opens", s->key);
    h2ws_pool_open(run.pool, &target, (h2ws_text){request, (size_t)size}, s, &s->channel);
}

void
host_free(user_socket *s)
{
    if (s->channel) {
        TRACE("socket %u is freed", s->key);
        s->freed_at = run.box.now;
        h2ws_channel_free(s->channel);
        s->channel = NULL;
    }
}

bool
may_be_jammed(const trunk *t)
{
    EACH_SOCKET (s) {
        if (s->trunk == t && s->has_stalled && t->backend->credit != ON_RECEIPT)
            return true;
    }
    return false;
}

static void
check_bytes(user_socket *s, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (s->opened) {
            CHECK(data[i] == byte_of(s, DOWN, s->read++), "socket %u read a wrong byte", s->key);
            continue;
        }
        bytes_add(&s->head, data + i, 1);
        s->opened = s->head.size > 12 && !memcmp(s->head.data + s->head.size - 4, "\r\n\r\n", 4);
        CHECK(!s->opened ||
                  !memcmp(s->head.data, s->status == 200 ? "HTTP/1.1 101" : "HTTP/1.1 403", 12),
              "socket %u got a wrong status", s->key);
    }
}

static void
check_end(const user_socket *s, ptrdiff_t result)
{
    const trunk *t = s->trunk;

    if (result == H2WS_END) {
        CHECK(s->ended && s->read == s->sent, "socket %u ended before its last bytes", s->key);
        tally("sockets that ended in order");
    } else if (t && !s->reset && !s->has_stalled && !t->excused && !run.box.failures) {
        CHECK(may_be_jammed(t), "socket %u was cut off for no fault", s->key);
        tally("sockets lost with a jammed connection");
    }
}

static void
read_some(user_socket *s)
{
    const uint8_t *data;
    ptrdiff_t size;

    while ((size = h2ws_channel_peek(s->channel, &data)) > 0) {
        size_t part = one_in(2) ? (size_t)size : some_size((size_t)size);

        check_bytes(s, data, part);
        h2ws_channel_consume(s->channel, part);
    }
    if (size != H2WS_AGAIN && !s->over) {
        s->over = true;
        check_end(s, size);
    }
}

static void
write_some(user_socket *s)
{
    static uint8_t data[20000];

    for (bool room = true; room && s->written < s->wanted;) {
        size_t size = some_size((size_t)MIN(s->wanted - s->written, sizeof data));

        for (size_t i = 0; i < size; i++)
            data[i] = byte_of(s, UP, s->written + i);

        ptrdiff_t taken = h2ws_channel_write(s->channel, data, size);
        s->written += (uint64_t)MAX(taken, 0);
        room = taken == (ptrdiff_t)size;
    }
}

bool
host_attend(user_socket *s)
{
    if (!s->channel || !s->notified)
        return false;
    s->notified = false;

    h2ws_channel_state state = h2ws_channel_get_state(s->channel);
    if (state == H2WS_CHANNEL_DIAL) {
        dial(s);
    } else if (state > H2WS_CHANNEL_SENT) {
        CHECK(!s->trunk || s->trunk->excused, "socket %u goes alone, though it was processed",
              s->key);
        tally(state == H2WS_CHANNEL_ALONE ? "sockets that went alone" : "unreachable backends");
        host_free(s);
    } else if (state == H2WS_CHANNEL_SENT) {
        if (!s->reader_stalls)
            read_some(s);
        if (s->opened && s->status == 200 && !s->shut)
            write_some(s);
    }
    return true;
}

void
host_stop(void)
{
    EACH_SOCKET (s)
        bytes_free(&s->head);
    for (size_t i = 0; i < run.trunk_count; i++) {
        trunk *t = run.trunks[i];

        CHECK(!t->conn, "a connection without sockets has not ended");
        reader_stop(&t->seen[UP]);
        reader_stop(&t->seen[DOWN]);
        reader_stop(&t->parsed);
        bytes_free(&t->wires[UP]);
        bytes_free(&t->wires[DOWN]);
        nghttp2_hd_deflate_del(t->deflater);
        free(t);
    }
    h2ws_pool_free(run.pool);
    machine_stop(&run.box);
}
