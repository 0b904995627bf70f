/* The metrics page. Prometheus wants each family whole, so it goes through the zones for each. */
#include <inttypes.h>

#include "pages/page.h"

/* How long a zone that is no longer configured stays, so that its last counts are scraped. */
enum { LAST_SCRAPE = 300000 };

typedef struct {
    uint32_t open[HW_TRANSPORTS];
    bool shown;
} zone_view;

typedef struct {
    h2ws_page page; /* first; its scratch has a zone_view for each zone */
    uint32_t zones;
    unsigned family, zone; /* what comes next */
    const char *name;      /* of that family */
} exposition;

static zone_view *
view_of(exposition *e, unsigned zone)
{
    return (zone_view *)hw_buffer_bytes(&e->page.scratch) + zone;
}

/* Up to the end of the zone's label. */
static void
begin_sample(exposition *e, const char *suffix)
{
    hw_print(&e->page, "h2ws_zone_%s%s{zone=\"", e->name, suffix);
    hw_print_text(&e->page, HW_NAME(e->page.board, e->zone), HW_IN_LABEL, true);
    hw_print(&e->page, "\"");
}

#define SAMPLE(e, value, labels, ...)                                                              \
    (begin_sample(e, ""),                                                                          \
     hw_print(&(e)->page, "," labels "} %" PRIu64 "\n", __VA_ARGS__, (uint64_t)(value)))

static void
print_open(exposition *e, const hw_counters *counters)
{
    (void)counters;
    for (unsigned t = 0; t < HW_TRANSPORTS; t++) {
        SAMPLE(e, view_of(e, e->zone)->open[t], "transport=\"%s\"", hw_transport_names[t]);
    }
}

static void
print_handshakes(exposition *e, const hw_counters *counters)
{
    static const char *const statuses[HW_STATUSES] = {"101", "2xx", "3xx", "4xx", "5xx"};

    for (unsigned t = 0; t < HW_TRANSPORTS; t++) {
        for (unsigned i = 0; i < HW_STATUSES; i++) {
            SAMPLE(e, counters->handshakes[t][i], "transport=\"%s\",status=\"%s\"",
                   hw_transport_names[t], statuses[i]);
        }
    }
}

/* These start at 0, since rate() misses the first event of a series that starts with it. */
static bool
is_usual(h2ws_transport transport, unsigned reason, unsigned by)
{
    switch (reason) {
    case H2WS_CAUSE_COMPLETE:
    case HW_REASON_NO_CLOSE:
        return by != HW_ENDED_BY_SERVER;
    case H2WS_CAUSE_PEER_RESET:
        return by == HW_ENDED_BY_CLIENT && transport == H2WS_ON_HTTP2;
    case H2WS_CAUSE_CONNECTION_LOST:
        return by == HW_ENDED_BY_CLIENT;
    default:
        return by == HW_ENDED_BY_SERVER &&
               (reason == H2WS_CAUSE_HOST_RESET || reason == H2WS_CAUSE_TIMEOUT ||
                reason >= HW_REASON_DRAIN);
    }
}

static void
print_closed(exposition *e, const hw_counters *counters)
{
    for (unsigned t = 0; t < HW_TRANSPORTS; t++) {
        for (unsigned i = 0; i < HW_REASONS * HW_PARTIES; i++) {
            unsigned reason = i / HW_PARTIES, by = i % HW_PARTIES;
            uint64_t count = counters->closed[t][reason][by];

            if (count || is_usual(t, reason, by)) {
                SAMPLE(e, count, "transport=\"%s\",reason=\"%s\",by=\"%s\"", hw_transport_names[t],
                       hw_reason_names[reason], hw_party_names[by]);
            }
        }
    }
}

static void
print_codes(exposition *e, const hw_counters *counters)
{
    for (unsigned i = 0; i < HW_COUNT(hw_close_codes); i++) {
        SAMPLE(e, counters->codes[i], "code=\"%u\"", hw_close_codes[i]);
    }
    SAMPLE(e, counters->codes[HW_CODES - 1], "code=\"%s\"", "other");
}

static void
print_traffic(exposition *e, const hw_counters *counters, bool bytes)
{
    for (h2ws_way way = H2WS_TO_BACKEND; way <= H2WS_TO_CLIENT; way++) {
        uint64_t sum = 0;

        for (unsigned i = 0; i < HW_STRIPES; i++) {
            sum += bytes ? counters->traffic[i].bytes[way] : counters->traffic[i].messages[way];
        }
        SAMPLE(e, sum, "direction=\"%s\"", way == H2WS_TO_BACKEND ? "in" : "out");
    }
}

static void
print_messages(exposition *e, const hw_counters *counters)
{
    print_traffic(e, counters, false);
}

static void
print_bytes(exposition *e, const hw_counters *counters)
{
    print_traffic(e, counters, true);
}

static void
print_lifetimes(exposition *e, const hw_counters *counters)
{
    uint64_t count = 0;

    for (unsigned i = 0; i < HW_LIFETIMES; i++) {
        count += counters->lifetimes[i];
        begin_sample(e, "_bucket");
        if (i < HW_COUNT(hw_lifetimes)) {
            hw_print(&e->page, ",le=\"%" PRIu32 "\"} %" PRIu64 "\n", hw_lifetimes[i], count);
        } else {
            hw_print(&e->page, ",le=\"+Inf\"} %" PRIu64 "\n", count);
        }
    }
    begin_sample(e, "_sum");
    hw_print(&e->page, "} ");
    hw_print_seconds(&e->page, counters->milliseconds);
    hw_print(&e->page, "\n");
    begin_sample(e, "_count");
    hw_print(&e->page, "} %" PRIu64 "\n", count);
}

static void
print_families(h2ws_page *page)
{
    static const struct {
        const char *name, *type, *help;
        void (*print)(exposition *e, const hw_counters *counters);
    } families[] = {
        {"websockets_open", "gauge", "WebSockets open now.", print_open},
        {"handshakes_total", "counter", "WebSocket requests, by their answer.", print_handshakes},
        {"websockets_closed_total", "counter", "WebSockets ended, why and by whom.", print_closed},
        {"close_codes_total", "counter", "WebSockets ended, by the code of their first Close.",
         print_codes},
        {"messages_total", "counter", "WebSocket messages from and to clients.", print_messages},
        {"bytes_total", "counter", "WebSocket bytes from and to clients.", print_bytes},
        {"websocket_seconds", "histogram", "Lifetimes of WebSockets.", print_lifetimes}};
    exposition *e = (exposition *)page;

    for (; e->family < HW_COUNT(families); e->family++, e->zone = 0) {
        if (e->name != families[e->family].name) {
            e->name = families[e->family].name;
            hw_print(page, "# HELP h2ws_zone_%s %s\n# TYPE h2ws_zone_%s %s\n", e->name,
                     families[e->family].help, e->name, families[e->family].type);
        }
        for (; e->zone < e->zones; e->zone++) {
            if (hw_page_is_full(page)) {
                return;
            }
            if (view_of(e, e->zone)->shown) {
                families[e->family].print(e, HW_COUNTERS(page->board, e->zone));
            }
        }
    }
    page->step = NULL;
}

static void
survey_zones(exposition *e)
{
    const h2ws_board *board = e->page.board;
    uint64_t now = hw_now(&e->page.env);

    for (uint32_t i = 0; i < e->zones; i++) {
        const hw_zone *zone = HW_ZONE(board, i);
        bool configured = zone->generation >= e->page.census.newest;
        bool lately = zone->closed_at && zone->closed_at + LAST_SCRAPE > now;

        *view_of(e, i) = (zone_view){.shown = configured ? zone->chosen || zone->used : lately};
    }
    for (uint32_t i = 0, used = board->used[HW_TALLIES]; i < used; i++) {
        const hw_tally *tally = HW_TALLY(board, i);
        uint64_t owner = tally->owner;
        uint32_t open[] = {tally->open[H2WS_ON_HTTP2], tally->open[H2WS_ON_HTTP1]};
        uint32_t zone = tally->zone;

        if (hw_is_alive(board, owner) && zone < e->zones) {
            view_of(e, zone)->open[H2WS_ON_HTTP2] += open[H2WS_ON_HTTP2];
            view_of(e, zone)->open[H2WS_ON_HTTP1] += open[H2WS_ON_HTTP1];
            view_of(e, zone)->shown |= open[H2WS_ON_HTTP2] || open[H2WS_ON_HTTP1];
        }
    }
}

static void
print_gauge(h2ws_page *page, const char *name, const char *labels, const char *help, uint64_t value)
{
    hw_print(page, "# HELP h2ws_%s %s\n# TYPE h2ws_%s gauge\nh2ws_%s%s %" PRIu64 "\n", name, help,
             name, name, labels, value);
}

static void
begin(h2ws_page *page)
{
    exposition *e = (exposition *)page;
    char *text = (char *)hw_buffer_reserve(&page->env, &page->text, H2WS_METRICS_TEXT);

    e->zones = page->board->used[HW_ZONES];
    if (!text || !hw_buffer_reserve(&page->env, &page->scratch, e->zones * sizeof(zone_view))) {
        page->failed = true;
        return;
    }
    hw_buffer_commit(&page->text, h2ws_metrics_format(&page->metrics, text, H2WS_METRICS_TEXT));
    print_gauge(page, "build_info", "{version=\"" H2WS_VERSION "\"}", "The version that runs.", 1);
    print_gauge(page, "old_workers", "", "Workers from before a reload that still hold WebSockets.",
                page->census.old_workers);
    print_gauge(page, "websockets_unlisted", "", "Open WebSockets that the table leaves out.",
                page->census.unlisted);
    survey_zones(e);
    page->step = print_families;
    print_families(page);
}

h2ws_page *
h2ws_page_metrics(h2ws_board *board, const h2ws_system *system, void *user)
{
    static const h2ws_field fields[] = {{HW_LITERAL("Cache-Control"), HW_LITERAL("no-store")}};
    h2ws_page *page = hw_page_new(board, sizeof(exposition), system, user);

    if (page) {
        page->step = begin;
        page->head.type = H2WS_METRICS_TYPE;
        page->head.fields = fields;
        page->head.count = HW_COUNT(fields);
    }
    return page;
}
