#include "h2/log.h"

#include <stdio.h>

static void
emit(h2ws_conn *c, h2ws_log_level level, const char *subject, uint32_t id, const char *format,
     va_list arguments)
{
    char text[200], line[256];

    if (c->env.system->log) {
        (void)vsnprintf(text, sizeof text, format, arguments);
        if (id) {
            (void)snprintf(line, sizeof line, "%s%s on stream %u", subject, text, id);
        } else {
            (void)snprintf(line, sizeof line, "%s%s", subject, text);
        }
        c->env.system->log(c->env.user, level, line);
    }
}

void
hw_vlog_peer(h2ws_conn *c, h2ws_log_level level, uint32_t id, const char *format, va_list arguments)
{
    emit(c, level, c->server ? "client " : "server ", id, format, arguments);
}

void
hw_log_peer(h2ws_conn *c, uint32_t id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    hw_vlog_peer(c, H2WS_LOG_INFO, id, format, arguments);
    va_end(arguments);
}

void
hw_log_limit(h2ws_conn *c, hw_limit limit, uint32_t id, const char *format, ...)
{
    hw_count(&c->env, HW_REFUSED_BY_LIMIT + limit, 1);
    if (c->limits_logged & 1u << limit) {
        return;
    }
    c->limits_logged |= 1u << limit;

    va_list arguments;
    va_start(arguments, format);
    hw_vlog_peer(c, limit < HW_LIMIT_HEADER_TIMEOUT ? H2WS_LOG_WARN : H2WS_LOG_INFO, id, format,
                 arguments);
    va_end(arguments);
}

void
hw_log_error(h2ws_conn *c, uint32_t id, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit(c, H2WS_LOG_ERROR, "", id, format, arguments);
    va_end(arguments);
}

HW_PRINTF(2)
static void
trace(h2ws_conn *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    emit(c, H2WS_LOG_TRACE, "", 0, format, arguments);
    va_end(arguments);
}

void
hw_log_frame(h2ws_conn *c, const char *direction, hw_frame f, const uint8_t *payload)
{
    bool blocks = f.type == HW_HEADERS || f.type == HW_PUSH_PROMISE || f.type == HW_CONTINUATION;
    bool ends = (f.type == HW_DATA || f.type == HW_HEADERS) && f.flags & HW_END_STREAM;
    bool acks = (f.type == HW_SETTINGS || f.type == HW_PING) && f.flags & HW_ACK;
    char detail[64] = "";

    if (f.type == HW_RST_STREAM && f.length == 4) {
        (void)snprintf(detail, sizeof detail, " error=%s", h2ws_error_name(hw_get32(payload)));
    } else if (f.type == HW_WINDOW_UPDATE && f.length == 4) {
        (void)snprintf(detail, sizeof detail, " increment=%u", hw_get31(payload));
    } else if (f.type == HW_GOAWAY && f.length >= 8) {
        (void)snprintf(detail, sizeof detail, " last=%u error=%s", hw_get31(payload),
                       h2ws_error_name(hw_get32(payload + 4)));
    }
    trace(c, "%s %s stream=%u length=%u%s%s%s%s", direction, hw_frame_name(f.type), f.id, f.length,
          ends ? " END_STREAM" : "", blocks && f.flags & HW_END_HEADERS ? " END_HEADERS" : "",
          acks ? " ACK" : "", detail);
}
