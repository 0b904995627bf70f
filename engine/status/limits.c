#include "status/limits.h"

#include "status/metrics.h"

static h2ws_log_level
level_of(hw_limit limit)
{
    bool timeout = limit >= HW_LIMIT_HEADER_TIMEOUT && limit <= HW_LIMIT_PING_TIMEOUT;
    return timeout ? H2WS_LOG_INFO : H2WS_LOG_WARN;
}

void
hw_log_limit(hw_log *log, hw_limit limit, uint32_t id, const char *format, ...)
{
    hw_count(log->env, HW_REFUSED_BY_LIMIT + limit, 1);
    if (hw_log_is_news(log, limit)) {
        va_list arguments;
        va_start(arguments, format);
        hw_vlog(log, level_of(limit), log->peer, id, format, arguments);
        va_end(arguments);
    }
}

void
hw_log_socket_limit(const hw_log *log, hw_limit limit, uint32_t id, const char *format, ...)
{
    va_list arguments;

    hw_count(log->env, HW_REFUSED_BY_LIMIT + limit, 1);
    va_start(arguments, format);
    hw_vlog(log, level_of(limit), log->peer, id, format, arguments);
    va_end(arguments);
}
