/*
 * Prints a Markdown table of the engine beside nghttp2. Both get the same recorded bytes: requests
 * with a browser's fields, each for another path. Both answer with a static file's fields and 1
 * KiB. A time is this process's CPU time in the best of several rounds, in which the two take
 * turns.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../codec/h2_frame.h"
#include "engine.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { REQUESTS = 20000, ROUNDS = 25, IDLE_CONNECTIONS = 1000, MAX_BLOCK = 1024 };

response responses[RESPONSES];
uint8_t body[BODY_SIZE];
struct sink sink;

static const contender *const contenders[] = {&h2ws_contender, &nghttp2_contender};
static size_t field_bytes; /* of all requests */

void
require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench-engine: %s failed\n", what);
        exit(1);
    }
}

static nghttp2_nv
pair(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

static void
make_responses(void)
{
    static const char *const types[] = {"text/css", "application/javascript", "image/webp"};
    static char etags[RESPONSES][24], dates[RESPONSES][32];

    for (unsigned i = 0; i < RESPONSES; i++) {
        snprintf(etags[i], sizeof(etags[i]), "\"%08x-400\"", i * 2654435761U);
        snprintf(dates[i], sizeof(dates[i]), "Tue, 14 Nov 2023 09:41:%02u GMT", i / 8);
        const nghttp2_nv fields[RESPONSE_FIELDS] = {pair(":status", "200"),
                                                    pair("server", "nginx/1.22.1"),
                                                    pair("date", "Mon, 04 Mar 2024 17:20:05 GMT"),
                                                    pair("content-type", types[i % COUNT(types)]),
                                                    pair("content-length", "1024"),
                                                    pair("last-modified", dates[i]),
                                                    pair("etag", etags[i]),
                                                    pair("accept-ranges", "bytes")};

        for (size_t f = 0; f < RESPONSE_FIELDS; f++) {
            responses[i].theirs[f] = fields[f];
            responses[i].ours[f] = (h2ws_field){{(char *)fields[f].name, fields[f].namelen},
                                                {(char *)fields[f].value, fields[f].valuelen}};
        }
    }
}

static recording
new_recording(void)
{
    recording empty = {malloc((size_t)REQUESTS * MAX_BLOCK), calloc(REQUESTS + 1, sizeof(size_t)),
                       0};

    require(empty.data && empty.ends, "malloc");
    return empty;
}

static recording
record_blocks(void)
{
    recording blocks = new_recording();
    nghttp2_hd_deflater *encoder;
    char path[64];

    require(nghttp2_hd_deflate_new(&encoder, 4096) == 0, "encoder");
    for (size_t at = 0; blocks.count < REQUESTS; blocks.ends[blocks.count++] = at) {
        snprintf(path, sizeof(path), "/static/assets/chunk-%08x.js",
                 (unsigned)blocks.count * 2654435761U);
        const nghttp2_nv fields[] = {
            pair(":method", "GET"),
            pair(":authority", "www.example.com"),
            pair(":scheme", "https"),
            pair(":path", path),
            pair("user-agent", "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like "
                               "Gecko) Chrome/122.0.0.0 Safari/537.36"),
            pair("accept", "*/*"),
            pair("sec-fetch-site", "same-origin"),
            pair("sec-fetch-mode", "no-cors"),
            pair("sec-fetch-dest", "script"),
            pair("referer", "https://www.example.com/shop/basket"),
            pair("accept-encoding", "gzip, deflate, br, zstd"),
            pair("accept-language", "en-GB,en;q=0.9"),
            pair("cookie", "session=6f1c0b7e52a94d38b1e07c3a9d5f4e21"),
            pair("cookie", "preferences=dark-compact-gbp"),
            pair("priority", "u=2")};
        ssize_t size =
            nghttp2_hd_deflate_hd(encoder, blocks.data + at, MAX_BLOCK, fields, COUNT(fields));

        require(size > 0, "encode");
        at += size;
        for (size_t f = 0; f < COUNT(fields); f++) {
            field_bytes += fields[f].namelen + fields[f].valuelen;
        }
    }
    nghttp2_hd_deflate_del(encoder);
    return blocks;
}

/* The first read has the preface and SETTINGS; the second starts with an ACK and a large window. */
static recording
record_reads(const recording *blocks, size_t streams)
{
    static const uint8_t setting[] = {0, NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 0, 0, 0, 1};
    static const uint8_t increment[] = {0x7f, 0, 0, 0};
    const h2_frame settings = {NGHTTP2_SETTINGS, 0, 0, setting, sizeof(setting)};
    const h2_frame ack = {NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, NULL, 0};
    const h2_frame window = {NGHTTP2_WINDOW_UPDATE, 0, 0, increment, sizeof(increment)};
    recording reads = new_recording();
    size_t at = NGHTTP2_CLIENT_MAGIC_LEN;

    memcpy(reads.data, NGHTTP2_CLIENT_MAGIC, at);
    at += h2_frame_write(reads.data + at, settings);
    reads.ends[reads.count++] = at;
    at += h2_frame_write(reads.data + at, ack);
    at += h2_frame_write(reads.data + at, window);

    for (size_t i = 0, from = 0; i < blocks->count; from = blocks->ends[i++]) {
        h2_frame request = {NGHTTP2_HEADERS, NGHTTP2_FLAG_END_STREAM | NGHTTP2_FLAG_END_HEADERS,
                            2 * i + 1, blocks->data + from, blocks->ends[i] - from};

        at += h2_frame_write(reads.data + at, request);
        if ((i + 1) % streams == 0) {
            reads.ends[reads.count++] = at;
        }
    }
    return reads;
}

static size_t
whole_responses(void)
{
    size_t count = 0;
    h2_frame frame;

    for (size_t at = 0, used; (used = h2_frame_read(&frame, sink.data + at, sink.size - at));
         at += used) {
        count += frame.type == NGHTTP2_DATA && frame.flags == NGHTTP2_FLAG_END_STREAM &&
                 frame.size == BODY_SIZE;
    }
    return count;
}

/* Plays the first `count` reads to a connection, and returns how many responses came. */
static size_t
play(const contender *who, void *conn, const recording *reads, size_t count)
{
    size_t responses_seen = 0;

    for (size_t i = 0, at = 0; i < count; at = reads->ends[i++]) {
        sink.size = 0;
        who->serve(conn, reads->data + at, reads->ends[i] - at);
        responses_seen += whole_responses();
    }
    return responses_seen;
}

static void
run_requests(const contender *who, const recording *reads)
{
    void *conn = who->open();

    require(play(who, conn, reads, reads->count) == REQUESTS, "answering every request");
    who->close(conn);
}

static void
run_encode(const contender *who, const recording *blocks)
{
    require(who->encode(blocks->count) > 0, "encoding");
}

static void
run_decode(const contender *who, const recording *blocks)
{
    require(who->decode(blocks) == field_bytes, "decoding every field");
}

static double
cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void
print_row(const char *name, const double figures[2])
{
    printf("| %s | %.0f | %.0f | %.2f |\n", name, figures[0], figures[1], figures[0] / figures[1]);
}

static void
print_rate(const char *name, void (*run)(const contender *, const recording *),
           const recording *input)
{
    double best[2] = {0};

    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        double began = cpu_seconds();

        run(contenders[turn % 2], input);
        double rate = REQUESTS / (cpu_seconds() - began) / 1000;
        best[turn % 2] = rate > best[turn % 2] ? rate : best[turn % 2];
    }
    print_row(name, best);
}

/* What malloc() has handed out, its own overhead included. */
static void
print_memory(const char *name, const recording *reads, size_t count)
{
    static void *conns[IDLE_CONNECTIONS];
    double bytes[2];

    for (size_t c = 0; c < COUNT(contenders); c++) {
        size_t before = mallinfo2().uordblks;

        for (size_t i = 0; i < IDLE_CONNECTIONS; i++) {
            conns[i] = contenders[c]->open();
            play(contenders[c], conns[i], reads, count);
        }
        bytes[c] = (double)(mallinfo2().uordblks - before) / IDLE_CONNECTIONS;
        for (size_t i = 0; i < IDLE_CONNECTIONS; i++) {
            contenders[c]->close(conns[i]);
        }
    }
    print_row(name, bytes);
}

static void
forget(recording *input)
{
    free(input->data);
    free(input->ends);
}

int
main(void)
{
    recording blocks = record_blocks(), reads;
    char name[64];

    make_responses();
    printf("| | h2ws | nghttp2 %s | ratio |\n|---|--:|--:|--:|\n", nghttp2_version(0)->version_str);
    for (size_t streams = 1; streams <= MAX_STREAMS; streams *= 10) {
        reads = record_reads(&blocks, streams);
        snprintf(name, sizeof(name), "thousand requests a second, %zu at a time", streams);
        print_rate(name, run_requests, &reads);
        forget(&reads);
    }
    print_rate("thousand response heads encoded a second", run_encode, &blocks);
    print_rate("thousand request heads decoded a second", run_decode, &blocks);

    reads = record_reads(&blocks, 100);
    print_memory("bytes per idle connection, before a request", &reads, 1);
    print_memory("bytes per idle connection, after 100 requests", &reads, 2);
    forget(&reads);
    forget(&blocks);
    return 0;
}
