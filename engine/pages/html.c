/* The list of sockets for people: a table without any script. */
#include <inttypes.h>

#include "pages/control.h"

static void
begin(hw_control *control)
{
    const hw_filter *filter = &control->query.order.filter;
    h2ws_page *page = &control->page;

    hw_print(page,
             "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
             "<meta name=\"viewport\" content=\"width=device-width\">\n"
             "<meta http-equiv=\"refresh\" content=\"5\">\n<title>Open WebSockets</title>\n"
             "<style>\n:root { color-scheme: light dark; font: 14px system-ui, sans-serif }\n"
             "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
             "th, td { padding: .3em .7em; border-bottom: 1px solid #8884; text-align: left; "
             "white-space: nowrap }\n"
             "tr > :first-child, tr > :nth-child(n+9) { text-align: right }\n"
             "td:nth-child(7) { white-space: normal; overflow-wrap: anywhere; min-width: 12em }\n"
             "</style>\n<h1>Open WebSockets</h1>\n<p>%" PRIu64 " open",
             control->total);
    if (filter->id || filter->zone != HW_ANY_ZONE || filter->client[0] || filter->backend[0]) {
        hw_print(page, " with<code>");
        hw_control_print_filter(control, HW_IN_HTML, " ");
        hw_print(page, "</code> (<a href=\"?\">show all</a>)");
    }
    if (page->census.unlisted) {
        hw_print(page, "; %" PRIu64 " more are not in the table", page->census.unlisted);
    }
    hw_print(page, ". This page refreshes every 5 seconds.</p>\n<table>\n<tr><th>Id<th>Zone"
                   "<th>Transport<th>State<th>Client<th>Host<th>Path<th>Backend<th>Age<th>Idle"
                   "<th>Messages in<th>out<th>Bytes in<th>out\n");
}

/* A cell that leads to all sockets with the same value. */
static void
print_link(h2ws_page *page, const char *parameter, const char *value, bool is_utf8)
{
    hw_print(page, "<td>");
    if (*value) {
        hw_print(page, "<a href=\"?%s=", parameter);
        hw_print_text(page, value, HW_IN_QUERY, false);
        hw_print(page, "\">");
        hw_print_text(page, value, HW_IN_HTML, is_utf8);
        hw_print(page, "</a>");
    }
}

static void
print_time_since(h2ws_page *page, uint64_t then, uint64_t now)
{
    uint64_t seconds = (now - hw_min(then, now)) / 1000;

    hw_print(page, "<td>%" PRIu64 ":%02u:%02u", seconds / 3600, (unsigned)(seconds / 60 % 60),
             (unsigned)(seconds % 60));
}

static void
print_row(hw_control *control, const hw_row *row, uint64_t now)
{
    h2ws_page *page = &control->page;

    hw_print(page, "<tr><td>%" PRIu64, row->id);
    print_link(page, "zone", HW_NAME(page->board, row->facts.zone), true);
    hw_print(page, "<td>%s<td>%s", hw_transport_names[row->facts.transport],
             hw_state_names[row->state]);
    print_link(page, "client", hw_fact_text(&row->facts, HW_FACT_CLIENT), false);
    for (hw_fact fact = HW_FACT_HOST; fact <= HW_FACT_PATH; fact++) {
        hw_print(page, "<td>");
        hw_print_fact(page, row, fact, HW_IN_HTML);
    }
    print_link(page, "backend", hw_fact_text(&row->facts, HW_FACT_BACKEND), false);
    print_time_since(page, row->opened_at, now);
    print_time_since(page, row->active_at, now);
    hw_print(page, "<td>%" PRIu64 "<td>%" PRIu64 "<td>%" PRIu64 "<td>%" PRIu64 "\n",
             row->messages[H2WS_TO_BACKEND], row->messages[H2WS_TO_CLIENT],
             row->bytes[H2WS_TO_BACKEND], row->bytes[H2WS_TO_CLIENT]);
}

static void
end(hw_control *control, bool more)
{
    h2ws_page *page = &control->page;

    hw_print(page, "</table>\n");
    if (more) {
        hw_print(page, "<p><a href=\"?after=%" PRIu64 "&amp;limit=%" PRIu64, control->last_id,
                 control->query.limit);
        hw_control_print_filter(control, HW_IN_QUERY, "&amp;");
        hw_print(page, "\">Next page</a></p>\n");
    }
    hw_print(page, "</html>\n");
}

const hw_list_format hw_html_list = {"text/html; charset=utf-8", 200, begin, print_row, end};
