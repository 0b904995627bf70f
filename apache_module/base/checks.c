/* What the configuration adds up to, and its mistakes, which "apachectl -t" reports with a cure. */
#include "base/base.h"

#include <ap_mpm.h>
#include <mod_so.h>

bool h2a_http2, h2a_in_use;

/* The directives that were met. */
static struct met {
    apr_array_header_t *ignored;
    const char *rule;      /* one that turns on a rule for WebSockets */
    const char *for_http2; /* one that has no other use */
    bool own, h2_websockets;
} met;

bool
h2a_mod_http2_is_loaded(void)
{
    return ap_find_linked_module("mod_http2.c");
}

/* Later, directives come from .htaccess files, on any thread. */
static bool
is_starting(void)
{
    return ap_state_query(AP_SQ_MAIN_STATE) != AP_SQ_MS_RUN_MPM;
}

void
h2a_checks_note(const cmd_parms *cmd, h2a_setting setting, int value)
{
    if (!is_starting()) {
        return;
    }
    if (setting == H2A_WEBSOCKET || setting == H2A_MAX_STREAMS) {
        met.for_http2 = cmd->cmd->name;
    } else if (value && (setting == H2A_PING || setting == H2A_DRAIN ||
                         setting == H2A_MAX_MESSAGE || setting == H2A_RATE)) {
        met.rule = cmd->cmd->name;
    }
    met.own |= strncmp(cmd->cmd->name, "H2WS", 4) == 0;
    met.h2_websockets |= setting == H2A_H2_WEBSOCKETS && value;
}

void
h2a_checks_note_ignored(const cmd_parms *cmd)
{
    if (is_starting() && !ap_array_str_contains(met.ignored, cmd->cmd->name)) {
        APR_ARRAY_PUSH(met.ignored, const char *) = cmd->cmd->name;
    }
}

static int
pre_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    met = (struct met){.ignored = apr_array_make(pconf, 0, sizeof(const char *))};
    return OK;
}

static bool
lists_http2(server_rec *s)
{
    for (; s; s = s->next) {
        if (ap_is_allowed_protocol(NULL, NULL, s, "h2") ||
            ap_is_allowed_protocol(NULL, NULL, s, "h2c")) {
            return true;
        }
    }
    return false;
}

static void
warn(const char *directive, const char *reason)
{
    ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_WARNING, 0, NULL, "%s has no effect %s",
                 directive, reason);
}

static void
check_rule(const char *directive)
{
    if (ap_find_linked_module("mod_proxy_http.c")) {
        if (met.h2_websockets && h2a_mod_http2_is_loaded()) {
            warn(directive, "on the WebSockets that mod_http2 carries: remove \"H2WebSockets on\"");
        }
    } else if (ap_find_linked_module("mod_proxy_wstunnel.c")) {
        warn(directive, "while mod_proxy_wstunnel relays by itself: run \"a2enmod proxy_http\" or "
                        "load proxy_http_module");
    } else if (!h2a_http2) {
        warn(directive, "without HTTP/2 or a proxy: load proxy_module and proxy_http_module");
    }
}

static int
check_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const bool on = h2a_config(s->lookup_defaults, H2A_HTTP2);

    h2a_http2 = on && lists_http2(s);
    h2a_in_use = h2a_http2 || met.own;
    if (h2a_http2 && h2a_mod_http2_is_loaded()) {
        ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_CRIT, 0, NULL,
                     "mod_h2ws replaces mod_http2, and both are loaded: run \"a2dismod http2\" or "
                     "remove the line \"LoadModule http2_module\"; or add \"H2WS Off\" to leave "
                     "HTTP/2 to mod_http2");
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    if (met.for_http2 && !h2a_http2) {
        warn(met.for_http2,
             on ? "while HTTP/2 is off: add \"Protocols h2 h2c http/1.1\"" : "with \"H2WS Off\"");
    }
    if (met.rule) {
        check_rule(met.rule);
    }
    return OK;
}

static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    if (met.ignored->nelts && !h2a_mod_http2_is_loaded() &&
        ap_state_query(AP_SQ_MAIN_STATE) != AP_SQ_MS_CREATE_PRE_CONFIG) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, s,
                     "these mod_http2 directives have no effect with mod_h2ws: %s",
                     apr_array_pstrcat(ptemp, met.ignored, ' '));
    }
    return OK;
}

static APR_OPTIONAL_FN_TYPE(ap_find_loaded_module_symbol) * find_in_mod_so;

/*
 * <IfModule> asks this about a name that no module has. Sites keep Protocols and mod_http2's
 * directives in blocks for that module, and would lose them without a word.
 */
static module *
ap_find_loaded_module_symbol(server_rec *s, const char *name)
{
    module *found = find_in_mod_so ? find_in_mod_so(s, name) : NULL;

    if (!found && (strcmp(name, "http2_module") == 0 || strcmp(name, "mod_http2.c") == 0)) {
        return &h2ws_module;
    }
    return found;
}

void
h2a_checks_hooks(void)
{
    find_in_mod_so = APR_RETRIEVE_OPTIONAL_FN(ap_find_loaded_module_symbol);
    APR_REGISTER_OPTIONAL_FN(ap_find_loaded_module_symbol);
    ap_hook_pre_config(pre_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_check_config(check_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}
