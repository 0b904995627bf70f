/* The directives that say what a WebSocket is held to. */
#include "ngx_http_h2ws.h"

#define NGX_HTTP_H2WS_UNSET_RULE UINT32_MAX

void
ngx_http_h2ws_init_rules(h2ws_rules *rules)
{
    rules->ping = NGX_HTTP_H2WS_UNSET_RULE;
    rules->drain = NGX_HTTP_H2WS_UNSET_RULE;
    rules->max_message = NGX_HTTP_H2WS_UNSET_RULE;
    rules->rate = NGX_HTTP_H2WS_UNSET_RULE;
}

static uint32_t
ngx_http_h2ws_merge_rule(uint32_t rule, uint32_t prev)
{
    return rule != NGX_HTTP_H2WS_UNSET_RULE ? rule : prev != NGX_HTTP_H2WS_UNSET_RULE ? prev : 0;
}

/* A directive is inherited with all its parameters, or not at all. */
void
ngx_http_h2ws_merge_rules(h2ws_rules *rules, const h2ws_rules *prev)
{
    if (rules->drain == NGX_HTTP_H2WS_UNSET_RULE) {
        rules->drain_code = prev->drain_code;
    }

    if (rules->rate == NGX_HTTP_H2WS_UNSET_RULE) {
        rules->rate_period = prev->rate_period;
        rules->burst = prev->burst;
        rules->rate_closes = prev->rate_closes;
    }

    rules->ping = ngx_http_h2ws_merge_rule(rules->ping, prev->ping);
    rules->drain = ngx_http_h2ws_merge_rule(rules->drain, prev->drain);
    rules->max_message = ngx_http_h2ws_merge_rule(rules->max_message, prev->max_message);
    rules->rate = ngx_http_h2ws_merge_rule(rules->rate, prev->rate);
}

static void
ngx_http_h2ws_note_rule(ngx_conf_t *cf, ngx_command_t *cmd, ngx_http_h2ws_loc_conf_t *lcf,
                        uint32_t rule)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_h2ws_module);

    scf->configured = 1;

    if (rule) {
        lcf->own_rule = &cmd->name;
    }
}

/* "off", or a size or a time. */
char *
ngx_http_h2ws_set_rule(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t *value = cf->args->elts;
    uint32_t *rule = (uint32_t *)((char *)conf + cmd->offset);
    ngx_flag_t is_size = cmd->offset == ngx_http_h2ws_rule(max_message);
    off_t n = is_size ? ngx_parse_offset(&value[1]) : ngx_parse_time(&value[1], 0);

    if (*rule != NGX_HTTP_H2WS_UNSET_RULE) {
        return "is duplicate";
    }

    if (ngx_strcasecmp(value[1].data, (u_char *)"off") == 0) {
        n = 0;
    }

    if (n < 0 || n > INT32_MAX) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid value \"%V\" in \"%V\" directive, it must be \"off\" or %s",
                           &value[1], &value[0],
                           is_size ? "a size under 2g, such as \"1m\""
                                   : "a time of up to 24d, such as \"30s\"");
        return NGX_CONF_ERROR;
    }

    *rule = (uint32_t)n;
    ngx_http_h2ws_note_rule(cf, cmd, conf, *rule);

    return NGX_CONF_OK;
}

char *
ngx_http_h2ws_set_drain(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_h2ws_loc_conf_t *lcf = conf;
    ngx_str_t *value = cf->args->elts;
    char *rv = ngx_http_h2ws_set_rule(cf, cmd, conf);

    if (rv != NGX_CONF_OK || cf->args->nelts == 2) {
        return rv;
    }

    if (lcf->rules.drain == 0) {
        return "takes nothing after \"off\"";
    }

    if (cf->args->nelts > 3) {
        return "takes either \"code=N\" or \"abrupt\"";
    }

    return (char *)h2ws_rules_parse_drain(&lcf->rules, (char *)value[2].data);
}

char *
ngx_http_h2ws_set_rate(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_h2ws_loc_conf_t *lcf = conf;
    ngx_str_t *value = cf->args->elts;
    const char *words[3], *fault;
    ngx_uint_t i;

    if (lcf->rules.rate != NGX_HTTP_H2WS_UNSET_RULE) {
        return "is duplicate";
    }

    for (i = 1; i < cf->args->nelts; i++) {
        words[i - 1] = (char *)value[i].data;
    }

    fault = h2ws_rules_parse_rate(&lcf->rules, words, cf->args->nelts - 1);
    ngx_http_h2ws_note_rule(cf, cmd, lcf, lcf->rules.rate);

    return (char *)fault;
}
