#include "pages/page.h"

#include <inttypes.h>
#include <stdio.h>

#include "status/metrics.h"

enum { PART = 60000, SHORT_TEXT = 256 };

const char *const hw_transport_names[] = {[H2WS_ON_HTTP2] = "h2", [H2WS_ON_HTTP1] = "http/1.1"};

h2ws_page *
hw_page_new(h2ws_board *board, size_t size, const h2ws_system *system, void *user)
{
    hw_env env = hw_env_of(system, user);
    h2ws_page *page = hw_allocate(&env, size);

    if (page) {
        memset(page, 0, size);
        page->env = env;
        page->size = size;
        page->board = board;
        page->head.status = 200;
        page->census = hw_board_census(board);
    }
    return page;
}

void
h2ws_page_free(h2ws_page *page)
{
    if (page) {
        hw_env env = page->env;

        hw_buffer_clear(&env, &page->text);
        hw_buffer_clear(&env, &page->line);
        hw_buffer_clear(&env, &page->scratch);
        hw_free(&env, page, page->size);
    }
}

void
h2ws_page_add(h2ws_page *page, const h2ws_metrics *part, int pid)
{
    uint64_t sockets = pid ? hw_metric(part, HW_WEBSOCKETS_OPEN) : 0;

    h2ws_metrics_add(&page->metrics, part, pid != 0);

    /* Such a worker runs a version with another layout, or with none. */
    if (sockets && !hw_board_has_worker(page->board, pid)) {
        page->census.old_workers++;
        page->census.unlisted += sockets;
    }
}

int
h2ws_page_next(h2ws_page *page, h2ws_text *text)
{
    hw_buffer_clear(&page->env, &page->text);
    if (page->step && !page->failed) {
        page->step(page);
    }

    size_t size = page->failed ? 0 : hw_buffer_size(&page->text);
    *text = (h2ws_text){size ? (const char *)hw_buffer_bytes(&page->text) : "", size};
    return page->failed ? H2WS_NO_MEMORY : !page->step ? H2WS_END : size ? H2WS_OK : H2WS_AGAIN;
}

const h2ws_page_head *
h2ws_page_get_head(const h2ws_page *page)
{
    return &page->head;
}

/* ---- Text ---- */

bool
hw_page_is_full(const h2ws_page *page)
{
    return page->failed || hw_buffer_size(&page->text) >= PART;
}

void
hw_print(h2ws_page *page, const char *format, ...)
{
    va_list arguments;

    for (size_t room = SHORT_TEXT; !page->failed;) {
        char *to = (char *)hw_buffer_reserve(&page->env, &page->text, room);

        va_start(arguments, format);
        size_t size = (size_t)vsnprintf(to, to ? room : 0, format, arguments);
        va_end(arguments);
        page->failed = !to;
        if (to && size < room) {
            hw_buffer_commit(&page->text, size);
            return;
        }
        room = size + 1;
    }
}

void
hw_print_seconds(h2ws_page *page, uint64_t milliseconds)
{
    hw_print(page, "%" PRIu64 ".%03u", milliseconds / 1000, (unsigned)(milliseconds % 1000));
}

void
hw_print_text(h2ws_page *page, const char *text, hw_context context, bool is_utf8)
{
    /* JSON has HTML's too, in case it is ever taken for a page or pasted into one. */
    static const struct {
        const char *special, *format;
    } escapes[] = {[HW_IN_JSON] = {"\"\\<>&", "\\u%04x"},
                   [HW_IN_HTML] = {"\"'<>&", "&#%d;"},
                   [HW_IN_LABEL] = {"\"\\", "\\%c"},
                   [HW_IN_QUERY] = {"\"'<>&#%+ \\", "%%%02X"},
                   [HW_IN_LOG] = {"\"\\", "%%%02X"}};

    for (const uint8_t *at = (const uint8_t *)text, *start = at;; at++) {
        bool unprintable = *at < ' ' || *at == 0x7f || (*at > 0x7f && !is_utf8);

        if (!unprintable && !strchr(escapes[context].special, *at)) {
            continue;
        }
        page->failed |= !hw_buffer_append(&page->env, &page->text, start, (size_t)(at - start));
        if (!*at) {
            return;
        }
        hw_print(page, unprintable ? "%%%02X" : escapes[context].format, *at);
        start = at + 1;
    }
}

const char *
hw_page_take_line(h2ws_page *page)
{
    HW_ASSERT(!page->line.data);
    page->failed |= !hw_buffer_append(&page->env, &page->text, "", 1);
    page->line = page->text;
    page->text = (hw_buffer){0};
    return page->failed ? "" : (const char *)hw_buffer_bytes(&page->line);
}
