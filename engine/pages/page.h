/* What the pages share: their steps, and text that a peer's words cannot break out of. */
#ifndef HW_PAGE_H
#define HW_PAGE_H

#include "base/log.h"
#include "status/board.h"

/* It starts the record of each kind of page. */
struct h2ws_page {
    hw_env env;
    size_t size; /* of that record */
    h2ws_board *board;
    void (*step)(h2ws_page *page); /* NULL once the page is whole */
    h2ws_page_head head;
    h2ws_metrics metrics;
    hw_census census;
    hw_buffer text, line, scratch; /* the body's next part, the log's line, and the kind's own */
    bool failed;                   /* memory ran out */
};

/* A zeroed record of `size` bytes, with status 200. */
h2ws_page *hw_page_new(h2ws_board *board, size_t size, const h2ws_system *system, void *user);

/* Whether this step has written enough. */
bool hw_page_is_full(const h2ws_page *page);

HW_PRINTF(2) void hw_print(h2ws_page *page, const char *format, ...);

/* Milliseconds as seconds. */
void hw_print_seconds(h2ws_page *page, uint64_t milliseconds);

/* Where a text stands. In all but a label, a control byte becomes %XX, as in a URL. */
typedef enum { HW_IN_JSON, HW_IN_HTML, HW_IN_LABEL, HW_IN_QUERY, HW_IN_LOG } hw_context;

/* Bytes past ASCII become %XX too, unless the text is known to be UTF-8. */
void hw_print_text(h2ws_page *page, const char *text, hw_context context, bool is_utf8);

/* Takes all that was printed out of the body, and returns it as a line that the page keeps. */
const char *hw_page_take_line(h2ws_page *page);

extern const char *const hw_transport_names[HW_TRANSPORTS];

#endif
