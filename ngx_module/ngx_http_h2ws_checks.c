/* Mistakes in the configuration, reported by "nginx -t" with their cure. */
#include "ngx_http_h2ws.h"

ngx_module_t *
ngx_http_h2ws_find_module(ngx_conf_t *cf, const char *name)
{
    ngx_module_t **module = cf->cycle->modules;

    while (*module && ngx_strcmp((*module)->name, name) != 0) {
        module++;
    }

    return *module;
}

/*
 * Where another module keeps the value of a directive, or NULL if this nginx has no such
 * directive. Most modules keep their structures private, and they differ between versions.
 */
void *
ngx_http_h2ws_find_setting(ngx_conf_t *cf, ngx_http_conf_ctx_t *ctx, const char *module,
                           const char *directive)
{
    ngx_module_t *owner = ngx_http_h2ws_find_module(cf, module);
    ngx_command_t *cmd;
    void **confs;

    for (cmd = owner ? owner->commands : NULL; cmd && cmd->name.len; cmd++) {
        if (ngx_strcmp(cmd->name.data, directive) == 0) {
            confs = *(void ***)((char *)ctx + cmd->conf);
            return (char *)confs[owner->ctx_index] + cmd->offset;
        }
    }

    return NULL;
}

static ngx_flag_t
ngx_http_h2ws_enabled(ngx_http_core_srv_conf_t *cscf)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(cscf->ctx, ngx_http_h2ws_module);

    return scf->enable;
}

static void
ngx_http_h2ws_check_address(ngx_conf_t *cf, ngx_http_conf_addr_t *addr)
{
    ngx_http_core_srv_conf_t **servers = addr->servers.elts;
    ngx_uint_t i;
    ngx_http_h2ws_srv_conf_t *first =
        ngx_http_get_module_srv_conf(addr->default_server->ctx, ngx_http_h2ws_module);

    /* A cleartext port that speaks no HTTP/2 at all is usually meant that way. */
    if (addr->opt.ssl || first->enable || !(addr->opt.http2 || first->http2)) {
        return;
    }

    for (i = 0; i < addr->servers.nelts; i++) {
        if (ngx_http_h2ws_enabled(servers[i])) {
            ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                          "\"h2ws on\" in %s:%ui has no effect on %V, where the default server "
                          "chooses the protocol; add \"h2ws on\" to the server in %s:%ui",
                          servers[i]->file_name, servers[i]->line, &addr->opt.addr_text,
                          addr->default_server->file_name, addr->default_server->line);
            return;
        }
    }
}

void
ngx_http_h2ws_check_ports(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_conf_port_t *port;
    ngx_uint_t p, a;

    for (p = 0; cmcf->ports && p < cmcf->ports->nelts; p++) {
        port = (ngx_http_conf_port_t *)cmcf->ports->elts + p;

        for (a = 0; a < port->addrs.nelts; a++) {
            ngx_http_h2ws_check_address(cf, (ngx_http_conf_addr_t *)port->addrs.elts + a);
        }
    }
}

static ngx_flag_t
ngx_http_h2ws_passes_upgrade(ngx_conf_t *cf)
{
    ngx_array_t **headers =
        ngx_http_h2ws_find_setting(cf, cf->ctx, "ngx_http_proxy_module", "proxy_set_header");
    ngx_keyval_t *header;
    ngx_uint_t i;

    if (headers == NULL || *headers == NULL || *headers == NGX_CONF_UNSET_PTR) {
        return 0;
    }

    header = (*headers)->elts;

    for (i = 0; i < (*headers)->nelts; i++) {
        if (ngx_strcasecmp(header[i].key.data, (u_char *)"Upgrade") == 0) {
            return header[i].value.len != 0;
        }
    }

    return 0;
}

/* For an address without variables. Such a module's settings start with those of any upstream. */
static ngx_flag_t
ngx_http_h2ws_passes_to(ngx_conf_t *cf, const char *name)
{
    ngx_module_t *module = ngx_http_h2ws_find_module(cf, name);
    ngx_http_conf_ctx_t *ctx = cf->ctx;
    ngx_http_upstream_conf_t *conf = module ? ctx->loc_conf[module->ctx_index] : NULL;

    return conf && conf->upstream;
}

static ngx_flag_t
ngx_http_h2ws_cannot_upgrade(ngx_conf_t *cf)
{
    return ngx_http_h2ws_passes_to(cf, "ngx_http_fastcgi_module") ||
           ngx_http_h2ws_passes_to(cf, "ngx_http_grpc_module") ||
           ngx_http_h2ws_passes_to(cf, "ngx_http_memcached_module");
}

/* The proxy's settings are inherited by locations that do not use them, too. */
static ngx_flag_t
ngx_http_h2ws_may_proxy(ngx_conf_t *cf)
{
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    return clcf->handler && ngx_http_h2ws_passes_upgrade(cf) && !ngx_http_h2ws_cannot_upgrade(cf) &&
           !ngx_http_h2ws_passes_to(cf, "ngx_http_uwsgi_module") &&
           !ngx_http_h2ws_passes_to(cf, "ngx_http_scgi_module");
}

/* Why no WebSocket opens in this location, with the cure; NULL if one may. */
static const char *
ngx_http_h2ws_find_obstacle(ngx_conf_t *cf)
{
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    /* Lua can answer in an earlier phase. */
    if ((clcf->handler == NULL && !ngx_http_h2ws_find_module(cf, "ngx_http_lua_module")) ||
        ngx_http_h2ws_cannot_upgrade(cf)) {
        return "serves no WebSocket; move it to the location that answers them";
    }

    if (ngx_http_h2ws_passes_to(cf, "ngx_http_proxy_module") && !ngx_http_h2ws_passes_upgrade(cf)) {
        return "proxies no WebSocket; add \"proxy_set_header Upgrade $http_upgrade\"";
    }

    return NULL;
}

static void
ngx_http_h2ws_check_rule(ngx_conf_t *cf)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_core_module);
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_h2ws_module);
    const char *obstacle = ngx_http_h2ws_find_obstacle(cf);

    if (obstacle) {
        ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                      "\"%V\" has no effect in location \"%V\" of the server in %s:%ui, which %s",
                      lcf->own_rule, &clcf->name, cscf->file_name, cscf->line, obstacle);
    }
}

/* Call once all modules have merged, since Nchan and others set a location's handler only then. */
void
ngx_http_h2ws_check_rules(ngx_conf_t *cf)
{
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_conf_t there = *cf;
    ngx_uint_t i;

    for (i = 0; i < mcf->ruled.nelts; i++) {
        there.ctx = (ngx_http_conf_ctx_t *)mcf->ruled.elts + i;
        ngx_http_h2ws_check_rule(&there);
    }
}

/* Runs as the filter module's merge, when the proxy module's settings are final. */
char *
ngx_http_h2ws_check_location(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_core_module);
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_h2ws_module);
    ngx_http_h2ws_main_conf_t *mcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_h2ws_module);
    ngx_http_conf_ctx_t *ruled;
    ngx_msec_t *timeout;

    mcf->tuned |= lcf->rules.ping || lcf->rules.drain || lcf->rules.max_message || lcf->rules.rate;
    mcf->longest_drain = ngx_max(mcf->longest_drain, lcf->rules.drain);

    /* The locations inside it may well pass WebSockets on. */
    if (lcf->own_rule && clcf->name.len && clcf->locations == NULL) {
        ruled = ngx_array_push(&mcf->ruled);

        if (ruled == NULL) {
            return NGX_CONF_ERROR;
        }

        *ruled = *(ngx_http_conf_ctx_t *)cf->ctx;
    }

    if (lcf->rules.ping == 0 || !ngx_http_h2ws_may_proxy(cf)) {
        return NGX_CONF_OK;
    }

    timeout =
        ngx_http_h2ws_find_setting(cf, cf->ctx, "ngx_http_proxy_module", "proxy_read_timeout");

    if (lcf->rules.ping >= *timeout) {
        ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                      "\"h2ws_ping\" (%Mms) cannot keep WebSockets open in location \"%V\" of the "
                      "server in %s:%ui; make it shorter than \"proxy_read_timeout\" (%Mms)",
                      (ngx_msec_t)lcf->rules.ping, &clcf->name, cscf->file_name, cscf->line,
                      *timeout);
    }

    return NGX_CONF_OK;
}

/* Only a core module runs after the whole file has been read and can still refuse it. */
static char *
ngx_http_h2ws_check_cycle(ngx_cycle_t *cycle, void *conf)
{
    ngx_http_h2ws_main_conf_t *mcf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_h2ws_module);
    ngx_core_conf_t *ccf = (ngx_core_conf_t *)ngx_get_conf(cycle->conf_ctx, ngx_core_module);
    ngx_event_conf_t *ecf;
    ngx_flag_t suits;

    if (mcf == NULL || ngx_get_conf(cycle->conf_ctx, ngx_events_module) == NULL) {
        return NGX_CONF_OK;
    }

    /* With any other method nginx removes a fake connection's events, and so the real socket's. */
    ecf = ngx_event_get_conf(cycle->conf_ctx, ngx_event_core_module);
    suits = ngx_strcmp(ecf->name, "epoll") == 0 || ngx_strcmp(ecf->name, "kqueue") == 0;

    if (!suits && mcf->enabled) {
        ngx_log_error(NGX_LOG_EMERG, cycle->log, 0,
                      "h2ws needs the epoll or kqueue event method; remove \"use %s\" from the "
                      "\"events\" block",
                      ecf->name);
        return NGX_CONF_ERROR;
    }

    if (!suits && mcf->tuned) {
        ngx_log_error(NGX_LOG_WARN, cycle->log, 0,
                      "the \"h2ws_*\" directives have no effect without the epoll or kqueue event "
                      "method; remove \"use %s\" from the \"events\" block",
                      ecf->name);
    }

    if (mcf->for_http2 && !mcf->enabled) {
        ngx_log_error(NGX_LOG_WARN, cycle->log, 0,
                      "\"%s\" has no effect while no server has \"h2ws on\"", mcf->for_http2);
    }

    if (ccf->shutdown_timeout && mcf->longest_drain > ccf->shutdown_timeout) {
        ngx_log_error(
            NGX_LOG_WARN, cycle->log, 0,
            "\"worker_shutdown_timeout\" (%Mms) cuts \"h2ws_drain\" (%Mms) short; make it "
            "the longer of the two",
            ccf->shutdown_timeout, mcf->longest_drain);
    }

    return NGX_CONF_OK;
}

static ngx_core_module_t ngx_h2ws_checks_module_ctx = {
    .name = ngx_string("h2ws_checks"),
    .init_conf = ngx_http_h2ws_check_cycle,
};

ngx_module_t ngx_h2ws_checks_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_h2ws_checks_module_ctx,
    .type = NGX_CORE_MODULE,
};
