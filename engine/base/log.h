/* Lines for the host's log. No format takes a peer's text, so a line needs no escaping. */
#ifndef HW_LOG_H
#define HW_LOG_H

#include <stdarg.h>

#include "base/system.h"

#define HW_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* The log of one connection. */
typedef struct hw_log {
    const hw_env *env;
    const char *peer; /* "client " or "server " */
    uint32_t said;    /* a bit for each line that is worth saying only once */
    /* Optional: the pointer that the host gave this stream, or NULL. */
    void *(*stream_user)(const struct hw_log *log, uint32_t id);
} hw_log;

/* A line that starts with `subject` and names the stream, unless `id` is 0. */
void hw_vlog(const hw_log *log, h2ws_log_level level, const char *subject, uint32_t id,
             const char *format, va_list arguments);

/* A fault of the peer, as in "client sent ...". */
HW_PRINTF(3) void hw_log_peer(const hw_log *log, uint32_t id, const char *format, ...);

/* A fault on this side. */
HW_PRINTF(3) void hw_log_error(const hw_log *log, uint32_t id, const char *format, ...);

HW_PRINTF(2) void hw_log_warning(const hw_log *log, const char *format, ...);
HW_PRINTF(2) void hw_log_trace(const hw_log *log, const char *format, ...);

/* True the first time for each `topic`, which is under 32. */
bool hw_log_is_news(hw_log *log, unsigned topic);

#endif
