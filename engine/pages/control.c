/* The control page's steps: it searches the table, and then lists what it found or drains it. */
#include "pages/control.h"

#include <inttypes.h>

enum { BLOCKS_PER_STEP = 128, ROWS_PER_STEP = 2048 };

const char *const hw_state_names[] = {
    [HW_LISTED_OPEN] = "open", [HW_LISTED_DRAINING] = "draining", [HW_LISTED_CLOSING] = "closing"};

/* The last is only for 405. */
static const h2ws_field fields[] = {
    {HW_LITERAL("Cache-Control"), HW_LITERAL("no-store")},
    {HW_LITERAL("Vary"), HW_LITERAL("Accept")},
    {HW_LITERAL("Content-Security-Policy"),
     HW_LITERAL("default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")},
    {HW_LITERAL("Cross-Origin-Opener-Policy"), HW_LITERAL("same-origin")},
    {HW_LITERAL("Cross-Origin-Resource-Policy"), HW_LITERAL("same-origin")},
    {HW_LITERAL("X-Content-Type-Options"), HW_LITERAL("nosniff")},
    {HW_LITERAL("Allow"), HW_LITERAL("GET, HEAD, DELETE")}};

void
hw_print_fact(h2ws_page *page, const hw_row *row, hw_fact fact, hw_context context)
{
    hw_print_text(page, hw_fact_text(&row->facts, fact), context, false);
    if (row->facts.cut & 1U << fact) {
        hw_print(page, "...");
    }
}

/* ---- Refusing ---- */

static void
print_fault(hw_control *control, hw_context context)
{
    hw_print_text(&control->page, control->culprit, context, false);
    hw_print(&control->page, "%s%s", control->culprit[0] ? " " : "", control->fault);
}

static void
refuse(h2ws_page *page)
{
    hw_print(page, "control refused a request with %d: ", page->head.status);
    print_fault((hw_control *)page, HW_IN_LOG);
    page->head.refusal = hw_page_take_line(page);
    page->head.type = hw_json_list.type;

    hw_print(page, "{\"error\": \"");
    print_fault((hw_control *)page, HW_IN_JSON);
    hw_print(page, "\"}\n");
    page->step = NULL;
}

/* ---- Draining ---- */

static void
drain(hw_control *control)
{
    const hw_order *order = &control->query.order;
    h2ws_page *page = &control->page;

    /* The text comes first, so that no order goes out that could not be logged. */
    hw_print(page, "control drains %" PRIu64 " WebSocket%s with", control->total,
             control->total == 1 ? "" : "s");
    hw_control_print_filter(control, HW_IN_LOG, " ");
    hw_print(page, ", within %" PRIu32 " ms, code %u", order->within, order->code);
    const char *deed = hw_page_take_line(page);
    hw_print(page, "{\"draining\": %" PRIu64 ", \"unlisted\": %" PRIu64 "}\n", control->total,
             page->census.unlisted);
    page->step = NULL;

    if (page->failed || hw_board_post(page->board, order)) {
        page->head.deed = deed;
        return;
    }
    hw_buffer_clear(&page->env, &page->text);
    hw_buffer_clear(&page->env, &page->line);
    page->head.status = 503;
    control->fault = "a worker is too far behind with earlier drains; try again";
    refuse(page);
}

/* ---- Listing, by id ---- */

static size_t
match_count(const h2ws_page *page)
{
    return hw_buffer_size(&page->scratch) / sizeof(hw_match);
}

static void
push_match(h2ws_page *page, hw_match match)
{
    size_t at = match_count(page);

    if (!hw_buffer_append(&page->env, &page->scratch, &match, sizeof match)) {
        page->failed = true;
        return;
    }
    hw_match *heap = (hw_match *)hw_buffer_bytes(&page->scratch);
    for (; at && heap[(at - 1) / 2].id > match.id; at = (at - 1) / 2) {
        heap[at] = heap[(at - 1) / 2];
    }
    heap[at] = match;
}

static hw_match
pop_match(h2ws_page *page)
{
    hw_match *heap = (hw_match *)hw_buffer_bytes(&page->scratch);
    size_t count = match_count(page) - 1, at = 0;
    hw_match first = heap[0], last = heap[count];

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].id < heap[child].id;
        if (last.id < heap[child].id) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = last;
    page->scratch.end -= sizeof(hw_match);
    return first;
}

static void
list(h2ws_page *page)
{
    hw_control *control = (hw_control *)page;
    uint64_t now = hw_now(&page->env);
    hw_row row;

    for (unsigned i = 0; match_count(page) && control->listed < control->query.limit; i++) {
        if (i == ROWS_PER_STEP || hw_page_is_full(page)) {
            return;
        }
        hw_match match = pop_match(page);

        /* It may have closed since the search. */
        if (hw_entry_read(HW_ENTRY(page->board, match.entry),
                          &(hw_filter){.id = match.id, .zone = HW_ANY_ZONE}, &row)) {
            control->format->row(control, &row, now);
            control->listed++;
        }
        control->last_id = match.id;
    }
    control->format->end(control, match_count(page));
    page->step = NULL;
}

/* ---- Searching ---- */

static void
search_block(hw_control *control, uint32_t block)
{
    const hw_query *query = &control->query;
    const h2ws_board *board = control->page.board;
    hw_row row;

    for (uint32_t i = block * HW_BLOCK; i < (block + 1) * HW_BLOCK; i++) {
        if (hw_entry_read(HW_ENTRY(board, i), &query->order.filter, &row) &&
            row.id <= query->order.newest && hw_is_alive(board, row.owner)) {
            control->total++;
            if (!query->drains && row.id > query->after) {
                push_match(&control->page, (hw_match){row.id, i});
            }
        }
    }
}

static void
search(h2ws_page *page)
{
    hw_control *control = (hw_control *)page;

    for (unsigned i = 0; control->block < page->board->used[HW_BLOCK_OWNERS]; control->block++) {
        if (!hw_is_alive(page->board, *HW_BLOCK_OWNER(page->board, control->block))) {
            continue;
        }
        if (i++ == BLOCKS_PER_STEP) {
            return;
        }
        search_block(control, control->block);
    }
    if (control->query.drains) {
        drain(control);
    } else {
        control->format->begin(control);
        page->step = list;
        list(page);
    }
}

/* ---- The request ---- */

/* Browsers name it first. */
static bool
wants_html(const h2ws_control *request)
{
    const h2ws_field *accept = HW_FIELD(request, "accept");
    const h2ws_text html = HW_TEXT("text/html");

    return accept && accept->value.size >= html.size &&
           hw_text_is_any_case((h2ws_text){accept->value.data, html.size}, html);
}

/* Returns the status. */
static int
read_request(hw_control *control, const h2ws_control *request)
{
    const h2ws_field *length = HW_FIELD(request, "content-length");

    control->query.drains = hw_text_is(request->method, HW_TEXT("DELETE"));
    control->format = !control->query.drains && wants_html(request) ? &hw_html_list : &hw_json_list;
    control->query.limit = control->format->default_limit;

    if ((control->fault = hw_control_forbids(request))) {
        return 403;
    }
    if (!control->query.drains && !hw_text_is(request->method, HW_TEXT("GET")) &&
        !hw_text_is(request->method, HW_TEXT("HEAD"))) {
        control->fault = "the method must be GET or DELETE";
        return 405;
    }
    if (length && hw_parse_number(length->value) > 0) {
        control->fault = "parameters go in the query, not in a body";
    } else {
        hw_control_read_query(control, request->query);
    }
    return control->fault ? 400 : 200;
}

h2ws_page *
h2ws_page_control(h2ws_board *board, const h2ws_control *request, const h2ws_system *system,
                  void *user)
{
    h2ws_page *page = hw_page_new(board, sizeof(hw_control), system, user);
    hw_control *control = (hw_control *)page;

    if (page) {
        page->head.status = read_request(control, request);
        page->head.type = control->format->type;
        page->head.fields = fields;
        page->head.count = HW_COUNT(fields) - (page->head.status != 405);
        page->step = control->fault ? refuse : search;
        control->query.order.newest = board->last_id;
    }
    return page;
}
