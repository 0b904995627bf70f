#include "status/limits.h"

#include "status/metrics.h"

void
hw_log_limit(hw_log *log, hw_limit limit, uint32_t id, const char *format, ...)
{
    hw_count(log->env, HW_REFUSED_BY_LIMIT + limit, 1);
    if (hw_log_is_news(log, limit)) {
        va_list arguments;
        va_start(arguments, format);
        hw_vlog(log, limit < HW_LIMIT_HEADER_TIMEOUT ? H2WS_LOG_WARN : H2WS_LOG_INFO, log->peer, id,
                format, arguments);
        va_end(arguments);
    }
}
