/* Lines for the host's log. No format takes a peer's text, so a line needs no escaping. */
#ifndef HW_LOG_H
#define HW_LOG_H

#include <stdarg.h>

#include "status/metrics.h"
#include "h2/connection.h"

#define HW_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* A line that starts with the peer's role, as in "client sent ...". `id` may be 0. */
void hw_vlog_peer(h2ws_conn *c, h2ws_log_level level, uint32_t id, const char *format,
                  va_list arguments);
HW_PRINTF(3) void hw_log_peer(h2ws_conn *c, uint32_t id, const char *format, ...);

/* The same for a limit. Each refusal is counted, and a connection logs each limit once. */
HW_PRINTF(4) void hw_log_limit(h2ws_conn *c, hw_limit limit, uint32_t id, const char *format, ...);

/* A fault on this side. */
HW_PRINTF(3) void hw_log_error(h2ws_conn *c, uint32_t id, const char *format, ...);

/* `payload` may be NULL for DATA and header blocks. */
void hw_log_frame(h2ws_conn *c, const char *direction, hw_frame f, const uint8_t *payload);

static inline void
hw_trace(h2ws_conn *c, const char *direction, hw_frame f, const uint8_t *payload)
{
    if (c->options[H2WS_OPT_TRACE]) {
        hw_log_frame(c, direction, f, payload);
    }
}

#endif
