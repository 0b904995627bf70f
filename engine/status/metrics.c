#include "status/metrics.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "status/limits.h"

typedef struct {
    char *text;
    size_t size, used;
} page;

/* A slot has one writer, so it needs only to be read and written whole. */
uint64_t
hw_metric(const h2ws_metrics *metrics, unsigned slot)
{
    return atomic_load_explicit((_Atomic uint64_t *)&metrics->slots[slot], memory_order_relaxed);
}

static void
add(h2ws_metrics *metrics, unsigned slot, uint64_t change)
{
    atomic_store_explicit((_Atomic uint64_t *)&metrics->slots[slot],
                          hw_metric(metrics, slot) + change, memory_order_relaxed);
}

void
hw_count(const hw_env *env, unsigned slot, int change)
{
    if (env->system->metrics) {
        add(env->system->metrics, slot, (uint64_t)change);
    }
}

void
h2ws_metrics_add(h2ws_metrics *total, const h2ws_metrics *part, bool alive)
{
    for (unsigned slot = alive ? 0 : HW_GAUGES; slot < HW_COUNT(total->slots); slot++) {
        add(total, slot, hw_metric(part, slot));
    }
}

__attribute__((format(printf, 2, 3))) static void
print(page *p, const char *format, ...)
{
    bool fits = p->used < p->size;
    va_list arguments;

    va_start(arguments, format);
    p->used += (size_t)vsnprintf(fits ? p->text + p->used : NULL, fits ? p->size - p->used : 0,
                                 format, arguments);
    va_end(arguments);
}

static void
describe(page *p, const char *name, unsigned slot, const char *help)
{
    print(p, "# HELP h2ws_%s %s\n# TYPE h2ws_%s %s\n", name, help, name,
          slot < HW_GAUGES ? "gauge" : "counter");
}

size_t
h2ws_metrics_format(const h2ws_metrics *metrics, char *text, size_t size)
{
    static const struct {
        unsigned slot;
        const char *name, *help;
    } plain[] = {
        {HW_CONNECTIONS_OPEN, "connections_open", "HTTP/2 connections open now."},
        {HW_CONNECTIONS_TOTAL, "connections_total", "HTTP/2 connections opened."},
        {HW_CONNECTION_ERRORS, "connection_errors_total", "Connections ended with an error."},
        {HW_STREAMS_OPEN, "streams_open", "Streams open now, WebSockets included."},
        {HW_STREAMS_TOTAL, "streams_total", "Streams opened."},
        {HW_WEBSOCKETS_OPEN, "websockets_open", "WebSockets over HTTP/2 open now."},
        {HW_WEBSOCKETS_TOTAL, "websockets_total", "WebSockets over HTTP/2 opened."},
        {HW_BACKEND_CONNECTIONS_OPEN, "backend_connections_open", "Shared connections open now."},
        {HW_BACKEND_CONNECTIONS_TOTAL, "backend_connections_total", "Shared connections dialled."},
        {HW_BACKEND_LOSSES, "backend_connections_lost_total",
         "Shared connections that ended with WebSockets on them."},
        {HW_BACKEND_STREAMS_OPEN, "backend_streams_open", "Streams on shared connections now."},
        {HW_BACKEND_STREAMS_TOTAL, "backend_streams_total",
         "Streams opened on shared connections."},
        {HW_BACKEND_FALLBACKS, "backend_fallbacks_total", "WebSockets that could not share one."},
        {HW_BACKEND_RETRIES, "backend_retries_total", "Unprocessed handshakes tried again."},
        {HW_BACKEND_STALLS, "backend_stalls_total", "Times that one WebSocket held up others."}};
    static const char *const limits[HW_LIMITS] = {
        "concurrent_streams", "header_list",    "header_block", "resets",
        "overhead_frames",    "unread_replies", "message_size", "header_timeout",
        "body_timeout",       "send_timeout",   "ping_timeout", "message_rate"};
    page p = {text, size, 0};

    for (size_t i = 0; i < HW_COUNT(plain); i++) {
        describe(&p, plain[i].name, plain[i].slot, plain[i].help);
        print(&p, "h2ws_%s %" PRIu64 "\n", plain[i].name, hw_metric(metrics, plain[i].slot));
    }

    describe(&p, "streams_closed_total", HW_CLOSED_BY_CAUSE, "Streams closed, by cause.");
    for (h2ws_cause cause = H2WS_CAUSE_COMPLETE; cause <= H2WS_CAUSE_UNSUPPORTED; cause++) {
        print(&p, "h2ws_streams_closed_total{cause=\"%s\"} %" PRIu64 "\n", h2ws_cause_name(cause),
              hw_metric(metrics, HW_CLOSED_BY_CAUSE + cause));
    }

    describe(&p, "resets_total", HW_RESETS_SENT, "RST_STREAM frames, by direction.");
    print(&p, "h2ws_resets_total{direction=\"received\"} %" PRIu64 "\n",
          hw_metric(metrics, HW_RESETS_RECEIVED));
    print(&p, "h2ws_resets_total{direction=\"sent\"} %" PRIu64 "\n",
          hw_metric(metrics, HW_RESETS_SENT));

    describe(&p, "bad_requests_total", HW_MISTAKEN_REQUESTS, "Requests refused for their form.");
    print(&p, "h2ws_bad_requests_total{answer=\"400\"} %" PRIu64 "\n",
          hw_metric(metrics, HW_MISTAKEN_REQUESTS));
    print(&p, "h2ws_bad_requests_total{answer=\"reset\"} %" PRIu64 "\n",
          hw_metric(metrics, HW_MALFORMED_REQUESTS));

    describe(&p, "refusals_total", HW_REFUSED_BY_LIMIT, "Times that a peer passed a limit.");
    for (unsigned limit = 0; limit < HW_LIMITS; limit++) {
        print(&p, "h2ws_refusals_total{limit=\"%s\"} %" PRIu64 "\n", limits[limit],
              hw_metric(metrics, HW_REFUSED_BY_LIMIT + limit));
    }
    return p.used;
}
