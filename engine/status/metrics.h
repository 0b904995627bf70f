/* The slots of h2ws_metrics. Old and new workers share them across a reload: only append. */
#ifndef HW_METRICS_H
#define HW_METRICS_H

#include "base/buffer.h"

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
    HW_LIMITS
} hw_limit;

enum {
    HW_CONNECTIONS_OPEN,
    HW_STREAMS_OPEN,
    HW_WEBSOCKETS_OPEN,
    HW_GAUGES = 8,
    HW_CONNECTIONS_TOTAL = HW_GAUGES,
    HW_STREAMS_TOTAL,
    HW_WEBSOCKETS_TOTAL,
    HW_CONNECTION_ERRORS,
    HW_RESETS_RECEIVED,
    HW_RESETS_SENT,
    HW_CLOSED_BY_CAUSE = 24,
    HW_REFUSED_BY_LIMIT = 40
};

void hw_count(const hw_env *env, unsigned slot, int change);

#endif
