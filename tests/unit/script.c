#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "script.h"

/* What the host knows of a stream. It is the stream's `user`. */
typedef struct {
    uint32_t id;
    h2ws_stream *handle;
    const h2ws_head *head;
    bool closed, owed;
} record;

enum { LARGEST_PULL = 1 << 18 };

struct script script;

static record records[521];
static h2ws_role our_role;
static uint32_t random_state;
static sheet log_lines, pulled;
static size_t rendered; /* bytes of `pulled`; an unfinished frame may follow them */
static bool preface_due;

static void *
allocate(void *user, size_t size)
{
    assert_ptr_equal(user, &script);
    if (++variation.allocations == variation.failing_allocation) {
        return NULL;
    }
    if (script.failures > 0) {
        script.failures--;
        return NULL;
    }
    script.memory += size;
    script.peak_memory = script.memory > script.peak_memory ? script.memory : script.peak_memory;

    void *memory = malloc(size);
    assert_non_null(memory);
    return memset(memory, 0xa5, size);
}

static void
deallocate(void *user, void *memory, size_t size)
{
    assert_ptr_equal(user, &script);
    assert_true(size <= script.memory);
    script.memory -= size;
    free(memory);
}

static uint64_t
now(void *user)
{
    return ((struct script *)user)->now;
}

static void
fill_random(void *user, void *bytes, size_t size)
{
    (void)user;
    for (size_t i = 0; i < size; i++) {
        random_state = random_state * 1664525 + 1013904223;
        ((uint8_t *)bytes)[i] = random_state >> 24;
    }
}

static const char *const level_names[] = {"TRACE", "INFO", "WARN", "ERROR"};

static void
log_line(void *user, h2ws_log_level level, const char *line)
{
    (void)user;
    for (const char *at = line; *at; at++) {
        assert_in_range(*at, ' ', '~');
    }
    sheet_print(&log_lines, "%s %s\n", level_names[level], line);
}

const char *
text(const char *format, ...)
{
    static char ring[8][4096];
    static size_t next;
    char *result = ring[next++ % COUNT(ring)];
    va_list arguments;

    va_start(arguments, format);
    assert_in_range(vsnprintf(result, sizeof(ring[0]), format, arguments), 0, sizeof(ring[0]) - 1);
    va_end(arguments);
    return result;
}

size_t
occurrences(const char *list, const char *item)
{
    size_t count = 0;

    for (; (list = strstr(list, item)); list++) {
        count++;
    }
    return count;
}

int64_t
sum_after(const char *list, const char *prefix)
{
    int64_t sum = 0;

    for (; (list = strstr(list, prefix)); list++) {
        sum += strtoll(list + strlen(prefix), NULL, 10);
    }
    return sum;
}

static const char *
or_nothing(const sheet *list)
{
    return list->size > 0 ? (const char *)list->data : NOTHING;
}

static void
drop_codecs(void)
{
    if (script.encoder) {
        nghttp2_hd_deflate_del(script.encoder);
        nghttp2_hd_inflate_del(script.decoder);
    }
}

void
script_attach(h2ws_conn *conn)
{
    drop_codecs();
    assert_int_equal(nghttp2_hd_deflate_new(&script.encoder, 4096), 0);
    assert_int_equal(nghttp2_hd_inflate_new(&script.decoder), 0);
    preface_due = our_role == H2WS_CLIENT;
    script.conn = conn;
    if (!conn) {
        mismatch("there is no connection");
    }
}

void
script_start(h2ws_role role)
{
    if (script.encoder) {
        if (allocation_failed()) {
            mismatch("the rest has been run without a failure");
        }
        script_finish();
    }
    script = (struct script){
        .system = {allocate, deallocate, now, fill_random, log_line, &script.metrics, NULL, {NULL}},
        .now = 1000000,
        .piece = LARGEST_PULL,
        .gap_limit = SIZE_MAX};
    our_role = role;
    random_state = 1;
    script_attach(h2ws_conn_new(role, &script.system, &script));
}

void
script_greet(const char *settings)
{
    script_feed("%s SETTINGS %s", our_role == H2WS_SERVER ? PREFACE : "", settings);
    if (!strstr(output(), "; SETTINGS ACK")) {
        mismatch("the settings were not acknowledged");
    }
    script_feed("SETTINGS ACK");
}

static void
feed_exactly(const uint8_t *data, size_t size, int *result)
{
    /* A block of its own, so that AddressSanitizer sees a read past the end or a kept pointer. */
    uint8_t *copy = malloc(size + !size);

    assert_non_null(copy);
    *result = h2ws_conn_feed(script.conn, memcpy(copy, data, size), size);
    free(copy);
}

int
script_feed(const char *frames, ...)
{
    static char notation[1 << 16];
    static sheet input;
    va_list arguments;
    int result = H2WS_OK;

    va_start(arguments, frames);
    assert_in_range(vsnprintf(notation, sizeof(notation), frames, arguments), 0,
                    sizeof(notation) - 1);
    va_end(arguments);

    sheet_clear(&input);
    compile_frames(&input, notation, script.encoder, our_role == H2WS_SERVER);
    for (size_t i = 0, step = variation.bytewise ? 1 : input.size; i < input.size; i += step) {
        feed_exactly(input.data + i, step, &result);
    }
    return result;
}

/* Returns whether another pull may give more. */
static bool
pull(size_t size)
{
    static uint8_t room[LARGEST_PULL];
    uint8_t *buffer = room + sizeof(room) - size; /* so that an overrun leaves the array */
    h2ws_gap gap;
    size_t used = h2ws_conn_output(script.conn, buffer, size, &gap);
    if (gap.size > 0) {
        const record *owner = gap.user;
        size_t filled = gap.size < script.gap_limit ? gap.size : script.gap_limit;

        assert_true(owner->handle || owner->owed);
        memset(gap.data, FILLER, filled);
        used += h2ws_conn_fill(script.conn, filled);
    }
    assert_true(used <= size);
    sheet_add(&pulled, buffer, used);
    return used > 0 || gap.size > 0;
}

static void
forget_rendered(void)
{
    pulled.size -= rendered;
    memmove(pulled.data, pulled.data + rendered, pulled.size);
    rendered = 0;
}

static const char *
render_pulled(void)
{
    static sheet frames;

    sheet_clear(&frames);
    if (preface_due && pulled.size >= H2WS_PREFACE_SIZE) {
        assert_memory_equal(pulled.data, NGHTTP2_CLIENT_MAGIC, H2WS_PREFACE_SIZE);
        rendered = H2WS_PREFACE_SIZE;
        preface_due = false;
    }
    rendered += render_frames(&frames, pulled.data + rendered, pulled.size - rendered,
                              script.decoder, our_role == H2WS_CLIENT);
    return or_nothing(&frames);
}

const char *
output(void)
{
    forget_rendered();
    while (pull(script.piece)) {
    }

    const char *frames = render_pulled();
    assert_int_equal(rendered, pulled.size);
    return frames;
}

const char *
output_within(size_t size)
{
    forget_rendered();
    pull(size);
    return render_pulled();
}

const sheet *
wire(void)
{
    return &pulled;
}

void
script_elapse(uint64_t milliseconds)
{
    uint64_t end = script.now + milliseconds;

    for (uint64_t due; (due = h2ws_conn_deadline(script.conn)) <= end;) {
        script.now = due > script.now ? due : script.now;
        h2ws_conn_expire(script.conn);
        /* A deadline that stayed in the past would make a host's event loop spin. */
        assert_true(h2ws_conn_deadline(script.conn) > script.now);
    }
    script.now = end;
}

static record *
record_of(uint32_t id)
{
    record *found = &records[id % COUNT(records)];

    if (found->id != id || !found->handle) {
        mismatch("the host does not hold stream %u", id);
    }
    return found;
}

h2ws_stream *
stream(uint32_t id)
{
    return record_of(id)->handle;
}

const h2ws_head *
head(uint32_t id)
{
    return record_of(id)->head;
}

h2ws_stream **
handle_for(uint32_t id)
{
    record *fresh = &records[id % COUNT(records)];

    assert_null(fresh->handle);
    *fresh = (record){.id = id};
    return &fresh->handle;
}

void
adopt(uint32_t id)
{
    h2ws_stream_set_user(stream(id), record_of(id));
}

static void
render_event(sheet *to, const h2ws_event *event)
{
    static const char *const names[] = {"HEAD", "READABLE", "WRITABLE", "CLOSED"};
    record *owner = event->user;

    if (!owner) {
        uint32_t id = h2ws_stream_info(event->stream, H2WS_INFO_ID);

        assert_int_equal(event->type, H2WS_EVENT_HEAD);
        *handle_for(id) = event->stream;
        adopt(id);
        owner = record_of(id);
    }
    assert_false(owner->closed);
    assert_ptr_equal(event->stream, owner->handle);
    assert_true(event->stream || (owner->owed && event->type == H2WS_EVENT_CLOSED));

    render_separator(to);
    sheet_print(to, "%s:%u", names[event->type], owner->id);
    if (event->type == H2WS_EVENT_HEAD) {
        owner->head = event->head;
        if (event->head->status) {
            sheet_print(to, " %d", event->head->status);
        }
    } else if (event->type == H2WS_EVENT_CLOSED) {
        owner->closed = true;
        owner->owed = false;
        assert_true(!event->stream || h2ws_stream_closed(event->stream));
        sheet_print(to, " %s",
                    event->stream ? h2ws_cause_name(info(owner->id, CAUSE)) : "released");
    }
}

const char *
pull_events(void)
{
    static sheet list;
    h2ws_event event;

    sheet_clear(&list);
    while (h2ws_conn_event(script.conn, &event)) {
        render_event(&list, &event);
    }
    return or_nothing(&list);
}

const sheet *
host_bytes(const char *notation)
{
    static sheet bytes;

    sheet_clear(&bytes);
    compile_bytes(&bytes, notation, our_role == H2WS_CLIENT);
    return &bytes;
}

bool
script_release(uint32_t id)
{
    record *owner = record_of(id);

    owner->owed = h2ws_stream_release(owner->handle);
    owner->handle = NULL;
    return owner->owed;
}

const char *
result_name(ptrdiff_t result)
{
    static const char *const names[] = {"OK", "AGAIN", "END", "CLOSED", "INVALID", "NO_MEMORY"};

    assert_in_range(-result, 0, COUNT(names) - 1);
    return names[-result];
}

const char *
read_all(uint32_t id)
{
    static sheet bytes, result;
    const uint8_t *data;
    ptrdiff_t size;

    sheet_clear(&bytes);
    while ((size = h2ws_stream_peek(stream(id), &data)) > 0) {
        sheet_add(&bytes, data, size);
        h2ws_stream_consume(stream(id), size);
    }
    sheet_clear(&result);
    render_bytes(&result, bytes.data, bytes.size, our_role == H2WS_SERVER);
    sheet_print(&result, "%s%s", result.size > 0 ? " " : "", result_name(size));
    return (const char *)result.data;
}

const char *
head_text(const h2ws_head *head)
{
    static sheet fields;

    sheet_clear(&fields);
    if (head) {
        render_head(&fields, head);
    }
    return or_nothing(&fields);
}

const char *
pull_log(void)
{
    static sheet lines;

    sheet_clear(&lines);
    sheet_add(&lines, log_lines.data, log_lines.size);
    sheet_clear(&log_lines);
    return (const char *)lines.data;
}

void
script_logged(h2ws_log_level level, const char *words)
{
    const char *lines = pull_log(), *name = level_names[level];

    if (strncmp(lines, name, strlen(name)) != 0 || !strstr(lines, words) ||
        strchr(lines, '\n')[1] != '\0') {
        mismatch("expected one %s line with \"%s\", got:\n%.600s", name, words, lines);
    }
}

static const char *
metrics_text(const h2ws_metrics *metrics, char page[H2WS_METRICS_TEXT])
{
    assert_true(h2ws_metrics_format(metrics, page, H2WS_METRICS_TEXT) < H2WS_METRICS_TEXT);
    return page;
}

uint64_t
metric(const char *name)
{
    char page[H2WS_METRICS_TEXT];
    const char *sample = strstr(metrics_text(&script.metrics, page), text("\n%s ", name));

    if (!sample) {
        mismatch("there is no metric %s", name);
    }
    return strtoull(sample + strlen(name) + 2, NULL, 10);
}

void
script_serves(uint32_t id)
{
    script_feed("HEADERS:%u END_STREAM " GET, id);
    compare_text(pull_events(), text("HEAD:%u", id));
    compare_number("respond", h2ws_stream_respond(stream(id), 200, NULL, 0, H2WS_NO_BODY), H2WS_OK);
    script_release(id);
    compare_text(output(), text("HEADERS:%u END_STREAM " OK, id));
}

/* After a failed allocation the wire must still parse, and each stream must still get its end. */
void
script_recover(void)
{
    if (script.conn && !script.leave) {
        pull_events();
        output();
        h2ws_conn_lost(script.conn);
        pull_events();
        for (size_t i = 0; i < COUNT(records); i++) {
            assert_true(!records[i].handle || records[i].closed);
        }
    }
}

void
script_finish(void)
{
    for (size_t i = 0; i < COUNT(records); i++) {
        if (records[i].handle) {
            script_release(records[i].id);
        }
    }
    if (script.leave) {
        script.leave();
    } else if (script.conn) {
        h2ws_conn_free(script.conn);
    }
    h2ws_upgrade_free(script.upgrade);
    h2ws_seat_free(script.seat);
    h2ws_page_free(script.page);
    assert_int_equal(script.memory, 0);

    h2ws_metrics counters = {{0}};
    h2ws_metrics_add(&counters, &script.metrics, false);
    assert_memory_equal(&counters, &script.metrics, sizeof(counters));

    for (const char *line = pull_log(); *line; line = strchr(line, '\n') + 1) {
        if ((*line == 'W' || *line == 'E') && !allocation_failed()) {
            fail_msg("unexpected in the log: %.200s", line);
        }
    }
    script_abandon();
}

void
script_abandon(void)
{
    drop_codecs();
    script = (struct script){0};
    memset(records, 0, sizeof(records));
    sheet_clear(&log_lines);
    sheet_clear(&pulled);
    rendered = 0;
}
