/*
 * Any requests and any frames of a backend through a pool. Neither side's text may add a line or a
 * field to what the other gets.
 */
#include "../codec/h2_frame.h"
#include "input.h"
#include "pool/pool.h"

enum { OPEN, FRAME, READ, WRITE, SHUT, FREE, WAIT, LOSE, OPERATIONS };
enum { SOCKETS = 8 };

typedef struct {
    h2ws_channel *channel;
    bool answered;
} user_socket;

static machine box;
static h2ws_pool *pool;
static h2ws_conn *conn; /* a further one cannot be made */
static user_socket sockets[SOCKETS];

static void
ignore(void *user)
{
    (void)user;
}

static int
discard(void *user, const void *data, size_t size)
{
    (void)user, (void)data, (void)size;
    return H2WS_OK;
}

static void
check_request(h2ws_text request)
{
    hw_connect connect;

    if (hw_translate_request(request, false, &connect) != HW_SHAREABLE)
        return;
    for (const h2ws_field *f = connect.fields; f < connect.fields + connect.count; f++) {
        CHECK(f->name.size && !memchr(f->name.data + 1, ':', f->name.size - 1), "a bad name");
        for (size_t i = 0; i < f->value.size; i++)
            CHECK(f->value.data[i] >= ' ' && f->value.data[i] <= '~', "a bad value");
    }
}

static void
check_response(const uint8_t *head, size_t size)
{
    CHECK(size > 16 && !memcmp(head, "HTTP/1.1 ", 9), "no status line");
    for (size_t i = 1; i < size; i++) {
        CHECK(head[i] && (head[i] == '\n') == (head[i - 1] == '\r'), "a bare CR, LF or NUL");
        CHECK(head[i - 1] != '\n' || (head[i] == '\r' ? i == size - 2 : head[i] > ' '),
              "an empty or a folded line");
    }
    CHECK(!memcmp(head + size - 4, "\r\n\r\n", 4), "a head without an end");
}

static void
read_some(user_socket *s, size_t most)
{
    const uint8_t *data;
    ptrdiff_t size = h2ws_channel_peek(s->channel, &data);

    if (size > 0 && !s->answered)
        check_response(data, most = (size_t)size);
    if (size > 0)
        h2ws_channel_consume(s->channel, MIN(most, (size_t)size));
    s->answered |= size > 0;
}

static void
lose(void)
{
    if (conn)
        h2ws_conn_free(conn);
    conn = NULL;
}

static void
turn(void)
{
    static const h2ws_driver driver = {.send = discard};
    static uint8_t buffer[20000];

    for (user_socket *s = sockets; s < sockets + SOCKETS && !conn; s++) {
        if (s->channel)
            conn = h2ws_channel_dial(s->channel, &box);
    }
    int result = conn ? h2ws_conn_drive(conn, &driver, buffer, sizeof buffer) : H2WS_OK;
    if (result == H2WS_END)
        lose();
}

static void
open_socket(user_socket *s, input request)
{
    static const h2ws_backend backend = {.key = {"", 0}, .streams = 4, .timeout = 5000};
    char *copy = memcpy(zeroed(MAX(request.size, 1)), request.data, request.size);

    check_request((h2ws_text){copy, request.size});
    h2ws_channel_free(s->channel);
    *s = (user_socket){0};
    h2ws_pool_open(pool, &backend, (h2ws_text){copy, request.size}, s, &s->channel);
    free(copy);
}

static void
feed_frame(input *in)
{
    static uint8_t wire[FRAME_HEAD + UINT16_MAX];
    h2_frame frame = {.type = take(in, 1)};

    frame.flags = take(in, 1);
    frame.id = take(in, 1);

    input payload = take_string(in);
    frame.payload = payload.data;
    frame.size = payload.size;
    if (conn)
        feed_copy(conn, wire, h2_frame_write(wire, frame));
}

static void
step(input *in)
{
    static const uint8_t zeros[UINT16_MAX];
    unsigned choice = take(in, 1), operation = choice % OPERATIONS;
    user_socket *s = &sockets[choice / OPERATIONS % SOCKETS];

    if (operation == OPEN) {
        open_socket(s, take_string(in));
    } else if (operation == FRAME) {
        feed_frame(in);
    } else if (operation == WAIT) {
        box.now += take(in, 2);
    } else if (operation == LOSE) {
        lose();
    } else if (operation == FREE) {
        h2ws_channel_free(s->channel);
        s->channel = NULL;
    } else if (s->channel && operation == READ) {
        read_some(s, take(in, 2));
    } else if (s->channel && operation == WRITE) {
        h2ws_channel_write(s->channel, zeros, take(in, 2));
    } else if (s->channel) {
        h2ws_channel_shutdown(s->channel);
    }
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const h2ws_pool_calls calls = {.notify = ignore, .wake = ignore};
    input in = {data, size};

    machine_start(&box, "pool");
    pool = h2ws_pool_new(&calls, machine_only(&box));
    while (in.size) {
        step(&in);
        turn();
    }
    for (user_socket *s = sockets; s < sockets + SOCKETS; s++) {
        h2ws_channel_free(s->channel);
        s->channel = NULL;
    }
    lose();
    h2ws_pool_free(pool);
    machine_stop(&box);
    return 0;
}
