/* The list of sockets for programs, one to a line. */
#include <inttypes.h>

#include "pages/control.h"

static void
begin(hw_control *control)
{
    hw_print(&control->page, "{\"sockets\": [");
}

static void
print_fact(h2ws_page *page, const char *name, const hw_row *row, hw_fact fact)
{
    if (fact == HW_FACT_BACKEND && !*hw_fact_text(&row->facts, fact)) {
        hw_print(page, ", \"%s\": null", name);
        return;
    }
    hw_print(page, ", \"%s\": \"", name);
    hw_print_fact(page, row, fact, HW_IN_JSON);
    hw_print(page, "\"");
}

static void
print_row(hw_control *control, const hw_row *row, uint64_t now)
{
    h2ws_page *page = &control->page;

    hw_print(page, "%s\n{\"id\": %" PRIu64 ", \"zone\": \"", control->listed ? "," : "", row->id);
    hw_print_text(page, HW_NAME(page->board, row->facts.zone), HW_IN_JSON, true);
    hw_print(page, "\", \"transport\": \"%s\", \"state\": \"%s\"",
             hw_transport_names[row->facts.transport], hw_state_names[row->state]);
    print_fact(page, "client", row, HW_FACT_CLIENT);
    print_fact(page, "host", row, HW_FACT_HOST);
    print_fact(page, "path", row, HW_FACT_PATH);
    print_fact(page, "backend", row, HW_FACT_BACKEND);
    hw_print(page, ", \"age\": ");
    hw_print_seconds(page, now - hw_min(row->opened_at, now));
    hw_print(page, ", \"idle\": ");
    hw_print_seconds(page, now - hw_min(row->active_at, now));
    hw_print(page,
             ", \"messages_in\": %" PRIu64 ", \"messages_out\": %" PRIu64 ", \"bytes_in\": %" PRIu64
             ", \"bytes_out\": %" PRIu64 ", \"pid\": %d}",
             row->messages[H2WS_TO_BACKEND], row->messages[H2WS_TO_CLIENT],
             row->bytes[H2WS_TO_BACKEND], row->bytes[H2WS_TO_CLIENT],
             hw_seat_of(page->board, row->owner)->pid);
}

static void
end(hw_control *control, bool more)
{
    h2ws_page *page = &control->page;

    hw_print(page,
             "\n], \"total\": %" PRIu64 ", \"unlisted\": %" PRIu64 ", \"next\": ", control->total,
             page->census.unlisted);
    if (more) {
        hw_print(page, "%" PRIu64 "}\n", control->last_id);
    } else {
        hw_print(page, "null}\n");
    }
}

const hw_list_format hw_json_list = {"application/json", UINT64_MAX, begin, print_row, end};
