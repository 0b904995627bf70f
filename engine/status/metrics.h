/* The slots of h2ws_metrics. Old and new workers share them across a reload: only append. */
#ifndef HW_METRICS_H
#define HW_METRICS_H

#include "base/system.h"

enum {
    HW_CONNECTIONS_OPEN,
    HW_STREAMS_OPEN,
    HW_WEBSOCKETS_OPEN,
    HW_BACKEND_CONNECTIONS_OPEN,
    HW_BACKEND_STREAMS_OPEN,
    HW_GAUGES = 8,
    HW_CONNECTIONS_TOTAL = HW_GAUGES,
    HW_STREAMS_TOTAL,
    HW_WEBSOCKETS_TOTAL,
    HW_CONNECTION_ERRORS,
    HW_RESETS_RECEIVED,
    HW_RESETS_SENT,
    HW_MISTAKEN_REQUESTS,
    HW_MALFORMED_REQUESTS,
    HW_BACKEND_CONNECTIONS_TOTAL,
    HW_BACKEND_STREAMS_TOTAL,
    HW_BACKEND_FALLBACKS,
    HW_BACKEND_RETRIES,
    HW_BACKEND_STALLS,
    HW_BACKEND_LOSSES,
    HW_CLOSED_BY_CAUSE = 24,
    HW_REFUSED_BY_LIMIT = 40
};

uint64_t hw_metric(const h2ws_metrics *metrics, unsigned slot);
void hw_count(const hw_env *env, unsigned slot, int change);

#endif
