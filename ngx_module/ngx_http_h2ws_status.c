/*
 * Metrics in shared memory. A worker writes only to the part that belongs to its process slot, so
 * there is no lock. The zone outlives reloads; a part's counters outlive its worker.
 */
#include "connection/ngx_http_h2ws_connection.h"

typedef struct {
    ngx_pid_t writers[NGX_MAX_PROCESSES]; /* 0 if the part has none */
    h2ws_metrics parts[NGX_MAX_PROCESSES];
} ngx_http_h2ws_shared_t;

static ngx_int_t
ngx_http_h2ws_init_zone(ngx_shm_zone_t *zone, void *previous)
{
    ngx_slab_pool_t *pool = (ngx_slab_pool_t *)zone->shm.addr;

    zone->data = previous ? previous : ngx_slab_calloc(pool, sizeof(ngx_http_h2ws_shared_t));

    return zone->data ? NGX_OK : NGX_ERROR;
}

ngx_int_t
ngx_http_h2ws_add_zone(ngx_conf_t *cf)
{
    static ngx_str_t name = ngx_string("h2ws_metrics");

    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);

    /* The slab allocator takes a few pages for itself. */
    mcf->zone = ngx_shared_memory_add(cf, &name, sizeof(ngx_http_h2ws_shared_t) + 8 * ngx_pagesize,
                                      &ngx_http_h2ws_module);

    if (mcf->zone == NULL) {
        return NGX_ERROR;
    }

    mcf->zone->init = ngx_http_h2ws_init_zone;
    return NGX_OK;
}

ngx_int_t
ngx_http_h2ws_claim_metrics(ngx_cycle_t *cycle)
{
    ngx_http_h2ws_main_conf_t *mcf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_h2ws_module);
    h2ws_metrics counters = {{0}};
    ngx_http_h2ws_shared_t *shared;
    ngx_uint_t i;

    if (mcf == NULL) {
        return NGX_OK;
    }

    shared = mcf->zone->data;

    /* A dead worker may have had this slot, or this process id. */
    for (i = 0; i < NGX_MAX_PROCESSES; i++) {
        if (shared->writers[i] == ngx_pid) {
            shared->writers[i] = 0;
        }
    }

    ngx_http_h2ws_system.metrics = &shared->parts[ngx_process_slot];
    h2ws_metrics_add(&counters, ngx_http_h2ws_system.metrics, false);
    *ngx_http_h2ws_system.metrics = counters;
    shared->writers[ngx_process_slot] = ngx_pid;

    return NGX_OK;
}

ngx_int_t
ngx_http_h2ws_status_handler(ngx_http_request_t *r)
{
    static ngx_str_t type = ngx_string(H2WS_METRICS_TYPE);

    ngx_http_h2ws_main_conf_t *mcf = ngx_http_get_module_main_conf(r, ngx_http_h2ws_module);
    ngx_http_h2ws_shared_t *shared = mcf->zone->data;
    ngx_http_complex_value_t body = {.lengths = NULL};
    h2ws_metrics total = {{0}};
    ngx_uint_t i;
    ngx_pid_t pid;

    if (!(r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD))) {
        return NGX_HTTP_NOT_ALLOWED;
    }

    for (i = 0; i < NGX_MAX_PROCESSES; i++) {
        pid = shared->writers[i];
        h2ws_metrics_add(&total, &shared->parts[i], pid && kill(pid, 0) == 0);
    }

    body.value.data = ngx_pnalloc(r->pool, H2WS_METRICS_TEXT);

    if (body.value.data == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    body.value.len = h2ws_metrics_format(&total, (char *)body.value.data, H2WS_METRICS_TEXT);

    return ngx_http_send_response(r, NGX_HTTP_OK, &type, &body);
}
