#include "engine.h"
#include "h2/hpack/hpack.h"

/* A host passes its cached time, so reading it costs as little as this. */
static uint64_t
now(void *user)
{
    (void)user;
    return 1;
}

static h2ws_metrics metrics;
static const h2ws_system host = {.now = now, .metrics = &metrics};
static const hw_env env = {&host, NULL};
static size_t answered;

static void *
open_conn(void)
{
    h2ws_conn *conn = h2ws_conn_new(H2WS_SERVER, &host, NULL);

    require(conn && h2ws_conn_set(conn, H2WS_OPT_MAX_STREAMS, MAX_STREAMS) == H2WS_OK, "new");
    answered = 0;
    return conn;
}

static void
close_conn(void *conn)
{
    h2ws_conn_free(conn);
}

static void
answer_requests(h2ws_conn *conn)
{
    h2ws_event event;

    while (h2ws_conn_event(conn, &event)) {
        if (event.type == H2WS_EVENT_HEAD) {
            const h2ws_field *fields = responses[answered++ % RESPONSES].ours;

            h2ws_stream_respond(event.stream, 200, fields + 1, RESPONSE_FIELDS - 1, 0);
            h2ws_stream_offer(event.stream, BODY_SIZE);
            h2ws_stream_end(event.stream, NULL, 0);
            h2ws_stream_release(event.stream);
        }
    }
}

static void
serve(void *conn, const uint8_t *input, size_t size)
{
    h2ws_gap gap;

    require(h2ws_conn_feed(conn, input, size) == H2WS_OK, "feed");
    do {
        answer_requests(conn);
        size = h2ws_conn_output(conn, sink.data + sink.size, sizeof(sink.data) - sink.size, &gap);
        if (gap.size) {
            memcpy(gap.data, body, gap.size);
            size += h2ws_conn_fill(conn, gap.size);
        }
        sink.size += size;
    } while (size);
    require(h2ws_conn_deadline(conn) > 1, "deadline");
}

static size_t
encode(size_t count)
{
    hw_hpack_encoder encoder = HW_HPACK_ENCODER_INIT;
    size_t total = 0;

    for (size_t i = 0; i < count; i++) {
        const h2ws_field *fields = responses[i % RESPONSES].ours;

        require(hw_hpack_bound(fields, RESPONSE_FIELDS) <= sizeof(sink.data), "bound");
        total += hw_hpack_encode(&env, &encoder, fields, RESPONSE_FIELDS, sink.data);
    }
    hw_hpack_table_free(&env, &encoder.table);
    return total;
}

static size_t
decode(const recording *blocks)
{
    hw_hpack_table table = HW_HPACK_TABLE_INIT;
    uint8_t scratch[1024];
    size_t total = 0;

    for (size_t i = 0, at = 0; i < blocks->count; at = blocks->ends[i++]) {
        hw_hpack_block block = {.at = blocks->data + at,
                                .end = blocks->data + blocks->ends[i],
                                .scratch = HW_BUFFER_ON(scratch)};
        h2ws_field field;

        while (hw_hpack_decode(&env, &table, &block, &field) == H2WS_OK) {
            total += field.name.size + field.value.size;
        }
        hw_buffer_clear(&env, &block.scratch);
    }
    hw_hpack_table_free(&env, &table);
    return total;
}

const contender h2ws_contender = {open_conn, close_conn, serve, encode, decode};
