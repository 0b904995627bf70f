#include "base/log.h"

#include <stdio.h>

void
hw_vlog(const hw_log *log, h2ws_log_level level, const char *subject, uint32_t id,
        const char *format, va_list arguments)
{
    const h2ws_system *system = log->env->system;
    void *stream = id && system->log_stream && log->stream_user ? log->stream_user(log, id) : NULL;
    char text[200], line[256];

    if (!stream && !system->log) {
        return;
    }
    (void)vsnprintf(text, sizeof text, format, arguments);
    if (id) {
        (void)snprintf(line, sizeof line, "%s%s on stream %u", subject, text, id);
    } else {
        (void)snprintf(line, sizeof line, "%s%s", subject, text);
    }
    if (stream) {
        system->log_stream(stream, level, line);
    } else {
        system->log(log->env->user, level, line);
    }
}

void
hw_log_peer(const hw_log *log, uint32_t id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog(log, H2WS_LOG_INFO, log->peer, id, format, arguments);
    va_end(arguments);
}

void
hw_log_error(const hw_log *log, uint32_t id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog(log, H2WS_LOG_ERROR, "", id, format, arguments);
    va_end(arguments);
}

void
hw_log_warning(const hw_log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog(log, H2WS_LOG_WARN, "", 0, format, arguments);
    va_end(arguments);
}

void
hw_log_trace(const hw_log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog(log, H2WS_LOG_TRACE, "", 0, format, arguments);
    va_end(arguments);
}

bool
hw_log_is_news(hw_log *log, unsigned topic)
{
    bool news = !(log->said & 1u << topic);

    log->said |= 1u << topic;
    return news;
}
