/* The limits that a peer can pass. Their order is that of their metric slots: only append. */
#ifndef HW_LIMITS_H
#define HW_LIMITS_H

#include "base/log.h"

typedef enum {
    HW_LIMIT_STREAMS,
    HW_LIMIT_HEADER_LIST,
    HW_LIMIT_HEADER_BLOCK,
    HW_LIMIT_RESETS,
    HW_LIMIT_OVERHEAD,
    HW_LIMIT_UNREAD,
    HW_LIMIT_MESSAGE,
    HW_LIMIT_HEADER_TIMEOUT,
    HW_LIMIT_BODY_TIMEOUT,
    HW_LIMIT_SEND_TIMEOUT,
    HW_LIMIT_PING_TIMEOUT,
    HW_LIMIT_MESSAGE_RATE,
    HW_LIMITS
} hw_limit;

/* Counts the refusal, and logs it like hw_log_peer(), once for each limit and connection. */
HW_PRINTF(4) void hw_log_limit(hw_log *log, hw_limit limit, uint32_t id, const char *format, ...);

/* The same for a limit that a WebSocket passes once. Each may be another client's. */
HW_PRINTF(4)
void hw_log_socket_limit(const hw_log *log, hw_limit limit, uint32_t id, const char *format, ...);

#endif
