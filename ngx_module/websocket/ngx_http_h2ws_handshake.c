/* Which exchanges on HTTP/1.1 open a WebSocket that is looked after. */
#include "websocket/ngx_http_h2ws_upgrade.h"

static ngx_table_elt_t *
ngx_http_h2ws_find_header(ngx_list_t *headers, const char *name)
{
    size_t len = ngx_strlen(name);
    ngx_list_part_t *part;
    ngx_table_elt_t *h;
    ngx_uint_t i;

    for (part = &headers->part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            if (h[i].hash && h[i].key.len == len &&
                ngx_strncasecmp(h[i].key.data, (u_char *)name, len) == 0) {
                return &h[i];
            }
        }
    }

    return NULL;
}

static ngx_flag_t
ngx_http_h2ws_names_websocket(ngx_table_elt_t *upgrade)
{
    return upgrade &&
           h2ws_upgrade_is_websocket((h2ws_text){(char *)upgrade->value.data, upgrade->value.len});
}

static ngx_flag_t
ngx_http_h2ws_may_upgrade(ngx_http_request_t *r)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);

    /* Input that has to wait would keep any other event method spinning. */
    return scf->configured && r == r->main && r->http_version < NGX_HTTP_VERSION_20 &&
           (ngx_event_flags & NGX_USE_CLEAR_EVENT);
}

ngx_int_t
ngx_http_h2ws_upgrade_filter(ngx_http_request_t *r, ngx_http_output_header_filter_pt filter)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_get_module_loc_conf(r, ngx_http_h2ws_module);
    ngx_list_t *headers = &r->headers_out.headers;
    ngx_table_elt_t *upgrade;
    h2ws_rules rules;

    if (r->headers_out.status != NGX_HTTP_SWITCHING_PROTOCOLS || r->header_sent ||
        !ngx_http_h2ws_may_upgrade(r)) {
        return filter(r);
    }

    upgrade = ngx_http_h2ws_find_header(headers, "Upgrade");

    if (!ngx_http_h2ws_names_websocket(upgrade ? upgrade : r->headers_in.upgrade)) {
        return filter(r);
    }

    rules = lcf->rules;
    rules.strict = scf->strict;

    return ngx_http_h2ws_open_upgrade(
        r, &rules, ngx_http_h2ws_find_header(headers, "Sec-WebSocket-Extensions") != NULL, filter);
}

/* The key counts too, since many configurations send "Upgrade: websocket" whatever was asked. */
static ngx_int_t
ngx_http_h2ws_check_handshake(ngx_http_request_t *r)
{
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_get_module_loc_conf(r, ngx_http_h2ws_module);
    ngx_http_headers_in_t *in = &r->headers_in;

    if (in->upgrade == NULL || (in->content_length_n <= 0 && !in->chunked) ||
        !h2ws_upgrade_forbids_body(&lcf->rules) || !ngx_http_h2ws_may_upgrade(r) ||
        !(ngx_http_h2ws_names_websocket(in->upgrade) ||
          ngx_http_h2ws_find_header(&in->headers, "Sec-WebSocket-Key"))) {
        return NGX_DECLINED;
    }

    ngx_log_error(NGX_LOG_INFO, r->connection->log, 0,
                  "h2ws: client sent a WebSocket request with a body");

    /* Or the error page would be refused too. */
    r->headers_in.upgrade = NULL;

    return NGX_HTTP_BAD_REQUEST;
}

ngx_int_t
ngx_http_h2ws_add_handshake_check(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_handler_pt *handler = ngx_array_push(&cmcf->phases[NGX_HTTP_PREACCESS_PHASE].handlers);

    if (handler == NULL) {
        return NGX_ERROR;
    }

    *handler = ngx_http_h2ws_check_handshake;
    return NGX_OK;
}
