/* Which zone a request counts in, and the count of the handshakes that open nothing. */
#include "board/ngx_http_h2ws_board.h"

char *
ngx_http_h2ws_set_zone(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_h2ws_module);
    ngx_http_h2ws_loc_conf_t *lcf = conf;
    ngx_str_t *value = cf->args->elts;

    if (lcf->zone) {
        return "is duplicate";
    }

    lcf->zone = ngx_palloc(cf->pool, sizeof(ngx_http_h2ws_zone_t));

    if (lcf->zone == NULL) {
        return NGX_CONF_ERROR;
    }

    *lcf->zone = (ngx_http_h2ws_zone_t){.name = value[1], .chosen = 1};

    /* First, in case there is no room for all. */
    ngx_queue_insert_head(&mcf->zones, &lcf->zone->queue);
    scf->configured = 1;

    return (char *)h2ws_zone_check(ngx_http_h2ws_text_of(value[1]));
}

/* The configuration can no longer fail, so it may become the board's. */
void
ngx_http_h2ws_number_zones(ngx_cycle_t *cycle, ngx_http_h2ws_main_conf_t *mcf)
{
    ngx_http_h2ws_zone_t *zone;
    ngx_uint_t left_out = 0;
    ngx_queue_t *q;

    if (ngx_http_h2ws_board == NULL) {
        return;
    }

    mcf->generation = h2ws_board_configure(ngx_http_h2ws_board);

    for (q = ngx_queue_head(&mcf->zones); q != ngx_queue_sentinel(&mcf->zones);
         q = ngx_queue_next(q)) {
        zone = ngx_queue_data(q, ngx_http_h2ws_zone_t, queue);
        zone->number =
            h2ws_board_zone(ngx_http_h2ws_board, ngx_http_h2ws_text_of(zone->name), zone->chosen);
        left_out += zone->number == H2WS_OTHER_ZONES;
    }

    if (left_out) {
        ngx_log_error(NGX_LOG_WARN, cycle->log, 0,
                      "h2ws: there is room for %d zones, so %ui more count as \"(other)\"; "
                      "\"h2ws_zone\" can give several servers one name",
                      H2WS_BOARD_ZONES, left_out);
    }
}

static unsigned
ngx_http_h2ws_get_zone(ngx_http_request_t *r)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_get_module_loc_conf(r, ngx_http_h2ws_module);

    return (lcf->zone ? lcf->zone : &scf->zone)->number;
}

/* One on a stream of h2ws reads as on HTTP/1.1. */
static ngx_flag_t
ngx_http_h2ws_is_handshake(ngx_http_request_t *r)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);

    return r->headers_in.upgrade && r == r->main && scf->configured &&
           r->http_version < NGX_HTTP_VERSION_20 &&
           h2ws_upgrade_is_websocket(ngx_http_h2ws_text_of(r->headers_in.upgrade->value));
}

typedef struct {
    unsigned zone;
    ngx_flag_t opened;
} ngx_http_h2ws_handshake_t;

/* It marks the cleanup that holds that record, which as a context would not outlast a redirect. */
static void
ngx_http_h2ws_handshake_mark(void *data)
{
}

static ngx_http_h2ws_handshake_t *
ngx_http_h2ws_find_handshake(ngx_http_request_t *r)
{
    return ngx_http_h2ws_find_cleanup(r->pool, ngx_http_h2ws_handshake_mark);
}

/* A failure counts where it happened, not in the location of its error page. */
static ngx_int_t
ngx_http_h2ws_note_zone(ngx_http_request_t *r)
{
    ngx_http_h2ws_handshake_t *handshake;
    ngx_pool_cleanup_t *cln;

    if (!ngx_http_h2ws_is_handshake(r)) {
        return NGX_DECLINED;
    }

    handshake = ngx_http_h2ws_find_handshake(r);

    if (handshake == NULL) {
        if ((cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_h2ws_handshake_t))) == NULL) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }

        cln->handler = ngx_http_h2ws_handshake_mark;
        handshake = cln->data;
        handshake->opened = 0;

    } else if (r->err_status || r->post_action) {
        return NGX_DECLINED;
    }

    handshake->zone = ngx_http_h2ws_get_zone(r);
    return NGX_DECLINED;
}

unsigned
ngx_http_h2ws_note_opening(ngx_http_request_t *r)
{
    ngx_http_h2ws_handshake_t *handshake = ngx_http_h2ws_find_handshake(r);

    /* Its status may yet become an error's, or a post_action's. */
    if (handshake) {
        handshake->opened = 1;
    }

    return ngx_http_h2ws_get_zone(r);
}

void
ngx_http_h2ws_count_refusal(ngx_http_request_t *r, h2ws_transport transport)
{
    ngx_http_h2ws_handshake_t *handshake = r == r->main ? ngx_http_h2ws_find_handshake(r) : NULL;
    ngx_uint_t status = r->err_status ? r->err_status : r->headers_out.status;

    if (handshake ? !handshake->opened : ngx_http_h2ws_is_handshake(r)) {
        h2ws_board_count_refusal(ngx_http_h2ws_board,
                                 handshake ? handshake->zone : ngx_http_h2ws_get_zone(r), transport,
                                 (int)ngx_min(status, 1000));
    }
}

/* Late, so that the first handler runs before the rewrite module's, which may end a request. */
ngx_int_t
ngx_http_h2ws_init_zones(ngx_conf_t *cf, ngx_http_handler_pt log_handler)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_http_core_srv_conf_t **servers = cmcf->servers.elts;
    ngx_http_handler_pt *note, *count;
    ngx_http_h2ws_srv_conf_t *scf;
    ngx_http_h2ws_loc_conf_t *lcf;
    ngx_uint_t i;

    if (!mcf->configured) {
        return NGX_OK;
    }

    for (i = 0; i < cmcf->servers.nelts; i++) {
        scf = ngx_http_get_module_srv_conf(servers[i]->ctx, ngx_http_h2ws_module);
        lcf = ngx_http_get_module_loc_conf(servers[i]->ctx, ngx_http_h2ws_module);

        if (scf->configured && lcf->zone == NULL) {
            scf->zone.name = servers[i]->server_name;
            ngx_queue_insert_tail(&mcf->zones, &scf->zone.queue);
        }
    }

    note = ngx_array_push(&cmcf->phases[NGX_HTTP_REWRITE_PHASE].handlers);
    count = ngx_array_push(&cmcf->phases[NGX_HTTP_LOG_PHASE].handlers);

    if (note == NULL || count == NULL) {
        return NGX_ERROR;
    }

    *note = ngx_http_h2ws_note_zone;
    *count = log_handler;

    return NGX_OK;
}
