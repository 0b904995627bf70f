/*
 * The directives. This module stands before ngx_http_v2_module, so that it sees which http2_*
 * directives were written before that module fills in its defaults.
 */
#include "server/ngx_http_h2ws_server.h"

static ngx_conf_num_bounds_t ngx_http_h2ws_streams_bounds = {ngx_conf_check_num_bounds, 1,
                                                             INT32_MAX};

#define NGX_HTTP_H2WS_SRV (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF)
#define NGX_HTTP_H2WS_LOC (NGX_HTTP_H2WS_SRV | NGX_HTTP_LOC_CONF)

static ngx_command_t ngx_http_h2ws_commands[] = {
    {ngx_string("h2ws"), NGX_HTTP_H2WS_SRV | NGX_CONF_FLAG, ngx_conf_set_flag_slot,
     NGX_HTTP_SRV_CONF_OFFSET, offsetof(ngx_http_h2ws_srv_conf_t, enable), NULL},

    {ngx_string("h2ws_websocket"), NGX_HTTP_H2WS_SRV | NGX_CONF_FLAG, ngx_conf_set_flag_slot,
     NGX_HTTP_SRV_CONF_OFFSET, offsetof(ngx_http_h2ws_srv_conf_t, websocket), NULL},

    {ngx_string("h2ws_strict"), NGX_HTTP_H2WS_SRV | NGX_CONF_FLAG, ngx_conf_set_flag_slot,
     NGX_HTTP_SRV_CONF_OFFSET, offsetof(ngx_http_h2ws_srv_conf_t, strict), NULL},

    {ngx_string("h2ws_max_concurrent_streams"), NGX_HTTP_H2WS_SRV | NGX_CONF_TAKE1,
     ngx_conf_set_num_slot, NGX_HTTP_SRV_CONF_OFFSET,
     offsetof(ngx_http_h2ws_srv_conf_t, max_streams), &ngx_http_h2ws_streams_bounds},

    {ngx_string("h2ws_ping"), NGX_HTTP_H2WS_LOC | NGX_CONF_TAKE1, ngx_http_h2ws_set_rule,
     NGX_HTTP_LOC_CONF_OFFSET, ngx_http_h2ws_rule(ping), NULL},

    {ngx_string("h2ws_drain"), NGX_HTTP_H2WS_LOC | NGX_CONF_TAKE123, ngx_http_h2ws_set_drain,
     NGX_HTTP_LOC_CONF_OFFSET, ngx_http_h2ws_rule(drain), NULL},

    {ngx_string("h2ws_max_message"), NGX_HTTP_H2WS_LOC | NGX_CONF_TAKE1, ngx_http_h2ws_set_rule,
     NGX_HTTP_LOC_CONF_OFFSET, ngx_http_h2ws_rule(max_message), NULL},

    {ngx_string("h2ws_message_rate"), NGX_HTTP_H2WS_LOC | NGX_CONF_TAKE123, ngx_http_h2ws_set_rate,
     NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},

    {ngx_string("h2ws_status"), NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS,
     ngx_http_h2ws_set_status, 0, 0, NULL},

    {ngx_string("h2ws_control"), NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS | NGX_CONF_TAKE1,
     ngx_http_h2ws_set_control, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},

    {ngx_string("h2ws_zone"), NGX_HTTP_H2WS_LOC | NGX_CONF_TAKE1, ngx_http_h2ws_set_zone,
     NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},

    {ngx_string("h2ws_multiplex"), NGX_HTTP_UPS_CONF | NGX_CONF_NOARGS | NGX_CONF_TAKE1,
     ngx_http_h2ws_set_multiplex, NGX_HTTP_SRV_CONF_OFFSET, 0, NULL},

    ngx_null_command};

static void *
ngx_http_h2ws_create_main_conf(ngx_conf_t *cf)
{
    ngx_http_h2ws_main_conf_t *conf = ngx_pcalloc(cf->pool, sizeof(ngx_http_h2ws_main_conf_t));

    if (conf == NULL ||
        ngx_array_init(&conf->ruled, cf->temp_pool, 4, sizeof(ngx_http_conf_ctx_t)) != NGX_OK) {
        return NULL;
    }

    ngx_queue_init(&conf->zones);

    return conf;
}

static void *
ngx_http_h2ws_create_srv_conf(ngx_conf_t *cf)
{
    ngx_http_h2ws_srv_conf_t *conf = ngx_pcalloc(cf->pool, sizeof(ngx_http_h2ws_srv_conf_t));

    if (conf == NULL) {
        return NULL;
    }

    conf->enable = NGX_CONF_UNSET;
    conf->websocket = NGX_CONF_UNSET;
    conf->strict = NGX_CONF_UNSET;
    conf->max_streams = NGX_CONF_UNSET_UINT;
    conf->multiplex = NGX_CONF_UNSET_UINT;

    return conf;
}

static void *
ngx_http_h2ws_create_loc_conf(ngx_conf_t *cf)
{
    ngx_http_h2ws_loc_conf_t *conf = ngx_pcalloc(cf->pool, sizeof(ngx_http_h2ws_loc_conf_t));

    if (conf == NULL) {
        return NULL;
    }

    ngx_http_h2ws_init_rules(&conf->rules);

    return conf;
}

/* A flag, number or size of nginx's own in the current block, or `otherwise`. */
static ngx_uint_t
ngx_http_h2ws_setting(ngx_conf_t *cf, ngx_http_conf_ctx_t *ctx, const char *module,
                      const char *directive, ngx_uint_t otherwise)
{
    ngx_uint_t *value = ngx_http_h2ws_find_setting(cf, ctx, module, directive);

    return value && *value != NGX_CONF_UNSET_UINT ? *value : otherwise;
}

static ngx_uint_t
ngx_http_h2ws_v2_setting(ngx_conf_t *cf, const char *directive, ngx_uint_t otherwise)
{
    return ngx_http_h2ws_setting(cf, cf->ctx, "ngx_http_v2_module", directive, otherwise);
}

static char *
ngx_http_h2ws_init_main_conf(ngx_conf_t *cf, void *conf)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_h2ws_module);
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_h2ws_module);

    scf->http2_max_streams = ngx_http_h2ws_v2_setting(cf, "http2_max_concurrent_streams", 256);
    scf->preread_size = ngx_http_h2ws_v2_setting(cf, "http2_body_preread_size", 65536);
    lcf->chunk_size = ngx_http_h2ws_v2_setting(cf, "http2_chunk_size", 0);

    return NGX_CONF_OK;
}

static ngx_flag_t
ngx_http_h2ws_has_directive(ngx_http_h2ws_srv_conf_t *scf)
{
    return scf->configured || scf->enable != NGX_CONF_UNSET || scf->websocket != NGX_CONF_UNSET ||
           scf->strict != NGX_CONF_UNSET || scf->max_streams != NGX_CONF_UNSET_UINT;
}

static char *
ngx_http_h2ws_merge_srv_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_http_h2ws_srv_conf_t *prev = parent;
    ngx_http_h2ws_srv_conf_t *conf = child;

    conf->http2_max_streams =
        ngx_http_h2ws_v2_setting(cf, "http2_max_concurrent_streams", prev->http2_max_streams);
    conf->preread_size =
        ngx_http_h2ws_v2_setting(cf, "http2_body_preread_size", prev->preread_size);

    conf->configured = ngx_http_h2ws_has_directive(conf) || ngx_http_h2ws_has_directive(prev);

    if (conf->websocket == 1 || prev->websocket == 1) {
        mcf->for_http2 = "h2ws_websocket";
    }

    if (conf->max_streams != NGX_CONF_UNSET_UINT || prev->max_streams != NGX_CONF_UNSET_UINT) {
        mcf->for_http2 = "h2ws_max_concurrent_streams";
    }

    ngx_conf_merge_value(conf->enable, prev->enable, 0);
    ngx_conf_merge_value(conf->websocket, prev->websocket, 1);
    ngx_conf_merge_value(conf->strict, prev->strict, 0);
    ngx_conf_merge_uint_value(conf->max_streams, prev->max_streams, conf->http2_max_streams);

    mcf->configured |= conf->configured;
    mcf->enabled |= conf->enable;

    return ngx_http_h2ws_keep_names(cf, conf) == NGX_OK ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static char *
ngx_http_h2ws_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_loc_conf_t *prev = parent;
    ngx_http_h2ws_loc_conf_t *conf = child;

    conf->chunk_size = ngx_http_h2ws_v2_setting(cf, "http2_chunk_size", prev->chunk_size);

    conf->zone = conf->zone ? conf->zone : prev->zone;

    /* An "if" or a "limit_except" is a part of its location. */
    conf->control_remote = conf->control_remote || (clcf->noname && prev->control_remote);

    ngx_http_h2ws_merge_rules(&conf->rules, &prev->rules);

    return NGX_CONF_OK;
}

static void
ngx_http_h2ws_init_server(ngx_conf_t *cf, ngx_http_conf_ctx_t *ctx)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(ctx, ngx_http_h2ws_module);

    /* Debian's backport of max_headers is a module of its own. */
    scf->max_headers = ngx_http_h2ws_setting(cf, ctx, "ngx_http_header_count_module", "max_headers",
                                             NGX_MAX_INT32_VALUE);
    scf->max_headers =
        ngx_http_h2ws_setting(cf, ctx, "ngx_http_core_module", "max_headers", scf->max_headers);
    scf->http2 = ngx_http_h2ws_setting(cf, ctx, "ngx_http_v2_module", "http2", 0);
    scf->http3 = ngx_http_h2ws_setting(cf, ctx, "ngx_http_v3_module", "http3", 0);
    scf->http3_hq = ngx_http_h2ws_setting(cf, ctx, "ngx_http_v3_module", "http3_hq", 0);

    ngx_http_h2ws_offer_alpn(ctx);
}

static ngx_int_t
ngx_http_h2ws_init(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_http_core_srv_conf_t **servers = cmcf->servers.elts;
    ngx_uint_t i;

    if (ngx_http_h2ws_add_shared_memory(cf) != NGX_OK ||
        ngx_http_h2ws_add_http2_variable(cf) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_http_h2ws_wrap_balancers(cf);

    /* Room for this module's variables, so that loading it never makes nginx ask for more. */
    cmcf->variables_hash_max_size *= 2;

    if (mcf->tuned && ngx_http_h2ws_add_handshake_check(cf) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_http_h2ws_check_rules(cf);

    if (!mcf->enabled) {
        return NGX_OK;
    }

    mcf->raw_header = ngx_http_h2ws_find_module(cf, "ngx_http_lua_module") ||
                      ngx_http_h2ws_find_module(cf, "ngx_http_echo_module");

    for (i = 0; i < cmcf->servers.nelts; i++) {
        ngx_http_h2ws_init_server(cf, servers[i]->ctx);
    }

    ngx_http_h2ws_check_ports(cf);

    return NGX_OK;
}

static ngx_int_t
ngx_http_h2ws_init_module(ngx_cycle_t *cycle)
{
    ngx_http_h2ws_main_conf_t *mcf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_h2ws_module);
    ngx_listening_t *ls = cycle->listening.elts;
    ngx_uint_t i;

    ngx_http_h2ws_log_version(cycle->log);

    if (mcf == NULL) {
        return NGX_OK;
    }

    ngx_http_h2ws_number_zones(cycle, mcf);

    for (i = 0; mcf->enabled && i < cycle->listening.nelts; i++) {
        if (ls[i].handler == ngx_http_init_connection && ls[i].type == SOCK_STREAM) {
            ls[i].handler = ngx_http_h2ws_accept;
        }
    }

    return NGX_OK;
}

static ngx_http_module_t ngx_http_h2ws_module_ctx = {
    .preconfiguration = ngx_http_h2ws_add_variables,
    .postconfiguration = ngx_http_h2ws_init,
    .create_main_conf = ngx_http_h2ws_create_main_conf,
    .init_main_conf = ngx_http_h2ws_init_main_conf,
    .create_srv_conf = ngx_http_h2ws_create_srv_conf,
    .merge_srv_conf = ngx_http_h2ws_merge_srv_conf,
    .create_loc_conf = ngx_http_h2ws_create_loc_conf,
    .merge_loc_conf = ngx_http_h2ws_merge_loc_conf,
};

ngx_module_t ngx_http_h2ws_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_http_h2ws_module_ctx,
    .commands = ngx_http_h2ws_commands,
    .type = NGX_HTTP_MODULE,
    .init_module = ngx_http_h2ws_init_module,
    .init_process = ngx_http_h2ws_take_seat,
    .exit_process = ngx_http_h2ws_leave_seat,
};

static ngx_int_t
ngx_http_h2ws_log_handler(ngx_http_request_t *r)
{
    ngx_http_h2ws_count_refusal(r, ngx_http_h2ws_get_stream(r) ? H2WS_ON_HTTP2 : H2WS_ON_HTTP1);
    return NGX_OK;
}

static ngx_int_t
ngx_http_h2ws_init_late(ngx_conf_t *cf)
{
    return ngx_http_h2ws_init_zones(cf, ngx_http_h2ws_log_handler) == NGX_OK
               ? ngx_http_h2ws_add_filters(cf)
               : NGX_ERROR;
}

/* A module of its own, since it has to stand among nginx's last filters. */
static ngx_http_module_t ngx_http_h2ws_filter_module_ctx = {
    .postconfiguration = ngx_http_h2ws_init_late,
    .merge_loc_conf = ngx_http_h2ws_check_location,
};

ngx_module_t ngx_http_h2ws_filter_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_http_h2ws_filter_module_ctx,
    .type = NGX_HTTP_MODULE,
};
