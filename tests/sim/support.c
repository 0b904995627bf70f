#include "support.h"

#include <stdarg.h>
#include <stdio.h>

#include <openssl/evp.h>
#include <openssl/sha.h>

bool tracing;
static uint64_t random_state;

void
fail(const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    fputs("FAULT: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

void
trace_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void
seed_random(uint64_t seed)
{
    random_state = scramble(seed);
}

/* The output function of SplitMix64. */
uint64_t
scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

size_t
below(size_t limit)
{
    random_state += 0x9e3779b97f4a7c15;
    return scramble(random_state) % limit;
}

bool
one_in(size_t odds)
{
    return odds && below(odds) == 0;
}

size_t
some_size(size_t most)
{
    size_t limit = (size_t)2 << below(64 - __builtin_clzll(most));

    return 1 + below(MIN(limit, most));
}

void *
zeroed(size_t size)
{
    void *memory = calloc(1, size);

    CHECK(memory, "the test is out of memory");
    return memory;
}

void
bytes_add(bytes *to, const void *data, size_t size)
{
    if (!to->data || to->size + size > to->capacity) {
        to->capacity = MAX(2 * to->capacity, to->size + size + 32);
        to->data = realloc(to->data, to->capacity);
        CHECK(to->data, "the test is out of memory");
    }
    if (size)
        memcpy(to->data + to->size, data, size);
    to->size += size;
}

void
bytes_add_number(bytes *to, uint64_t value, unsigned width)
{
    uint8_t digits[8];

    for (unsigned i = width; i--; value >>= 8)
        digits[i] = (uint8_t)value;
    bytes_add(to, digits, width);
}

void
bytes_drop(bytes *from, size_t size)
{
    from->size -= size;
    if (size)
        memmove(from->data, from->data + size, from->size);
}

void
bytes_free(bytes *buffer)
{
    free(buffer->data);
    *buffer = (bytes){0};
}

uint64_t
read_number(const uint8_t *data, unsigned width)
{
    uint64_t value = 0;

    while (width--)
        value = value << 8 | *data++;
    return value;
}

static machine *only;

static machine *
machine_of(void *user)
{
    return only ? only : user;
}

const h2ws_system *
machine_only(machine *box)
{
    only = box;
    return &box->system;
}

static void *
allocate(void *user, size_t size)
{
    machine *box = machine_of(user);

    if (one_in(box->fail_odds)) {
        TRACE("%s: no memory for %zu bytes", box->name, size);
        box->failures++;
        return NULL;
    }
    box->memory += size;
    return malloc(size);
}

static void
release(void *user, void *memory, size_t size)
{
    machine *box = machine_of(user);

    CHECK(size <= box->memory, "%s: more memory released than allocated", box->name);
    box->memory -= size;
    free(memory);
}

static uint64_t
now(void *user)
{
    return machine_of(user)->now;
}

static void
random_bytes(void *user, void *to, size_t size)
{
    (void)user;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)to)[i] = (uint8_t)below(256);
}

static void
log_line(void *user, h2ws_log_level level, const char *line)
{
    machine *box = machine_of(user);

    for (const char *at = line; *at; at++)
        CHECK(*at >= ' ' && *at <= '~', "%s: byte %d in a log line", box->name, *at);
    box->warnings += level == H2WS_LOG_WARN;
    if (level != H2WS_LOG_TRACE)
        TRACE("%s: log: %s", box->name, line);
}

void
machine_start(machine *box, const char *name)
{
    *box = (machine){.name = name, .now = 1000};
    box->system = (h2ws_system){.allocate = allocate,
                                .release = release,
                                .now = now,
                                .random = random_bytes,
                                .log = log_line,
                                .metrics = &box->metrics};
}

int
feed_copy(h2ws_conn *conn, const uint8_t *data, size_t size)
{
    uint8_t *copy = memcpy(zeroed(MAX(size, 1)), data, size);
    int result = h2ws_conn_feed(conn, copy, size);

    free(copy);
    return result;
}

void
machine_expire(machine *box, h2ws_conn *conn)
{
    if (h2ws_conn_deadline(conn) > box->now)
        return;
    TRACE("%s: timer at %llu", box->name, (unsigned long long)box->now);
    h2ws_conn_expire(conn);
    CHECK(h2ws_conn_deadline(conn) > box->now, "%s: the timer would spin", box->name);
}

void
machine_stop(const machine *box)
{
    h2ws_metrics counters = {0};

    CHECK(box->memory == 0, "%s: %zu bytes of memory are left", box->name, box->memory);
    h2ws_metrics_add(&counters, &box->metrics, false);
    CHECK(memcmp(&counters, &box->metrics, sizeof counters) == 0, "%s: a gauge is not back at 0",
          box->name);
}

const char *
find_field(const h2ws_field *fields, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(fields[i].name.data, name) == 0)
            return fields[i].value.data;
    }
    return NULL;
}

int
respond_with_upgrade(h2ws_stream *stream, const h2ws_head *request, const h2ws_rules *rules)
{
    const char *key = find_field(request->fields, request->count, "sec-websocket-key");
    uint8_t digest[SHA_DIGEST_LENGTH];
    char text[64], accept[32];

    CHECK(key && strlen(key) == 24, "a WebSocket request has no proper key");
    snprintf(text, sizeof text, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    SHA1((const uint8_t *)text, strlen(text), digest);
    EVP_EncodeBlock((uint8_t *)accept, digest, sizeof digest);

    h2ws_field fields[] = {FIELD("Upgrade", "websocket"), FIELD("Connection", "Upgrade"),
                           FIELD("Sec-WebSocket-Accept", accept)};
    return rules ? h2ws_stream_answer(stream, 101, fields, COUNT(fields), 0, rules)
                 : h2ws_stream_respond(stream, 101, fields, COUNT(fields), 0);
}
