/* What the configuration adds up to, and its mistakes, which "apachectl -t" reports with a cure. */
#include "base/base.h"

#include <ap_mpm.h>
#include <mod_so.h>

bool h2a_http2, h2a_in_use;

/* The directives that were met, by name. */
static struct met {
    apr_array_header_t *ignored;
    apr_array_header_t *rules;     /* those that turn on a rule for WebSockets */
    apr_array_header_t *for_http2; /* those that have no other use */
    bool own, h2_websockets, max_connections, multiplex;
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

static void
add_name(apr_array_header_t *names, const cmd_parms *cmd)
{
    if (!ap_array_str_contains(names, cmd->cmd->name)) {
        APR_ARRAY_PUSH(names, const char *) = cmd->cmd->name;
    }
}

void
h2a_checks_note(const cmd_parms *cmd, h2a_setting setting, int value)
{
    if (!is_starting()) {
        return;
    }
    if (setting == H2A_MAX_STREAMS || setting == H2A_WEBSOCKET || (setting == H2A_HTTP2 && value)) {
        add_name(met.for_http2, cmd);
    } else if (value && (setting == H2A_PING || setting == H2A_DRAIN ||
                         setting == H2A_MAX_MESSAGE || setting == H2A_RATE)) {
        add_name(met.rules, cmd);
    }
    met.own |= strncmp(cmd->cmd->name, "H2WS", 4) == 0;
    met.h2_websockets |= setting == H2A_H2_WEBSOCKETS && value;
    met.multiplex |= setting == H2A_MULTIPLEX && value;
    met.max_connections |= setting == H2A_MAX_CONNECTIONS;
}

void
h2a_checks_note_ignored(const cmd_parms *cmd)
{
    if (is_starting()) {
        add_name(met.ignored, cmd);
    }
}

static int
pre_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    met = (struct met){.ignored = apr_array_make(pconf, 0, sizeof(const char *)),
                       .rules = apr_array_make(pconf, 0, sizeof(const char *)),
                       .for_http2 = apr_array_make(pconf, 0, sizeof(const char *))};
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

#define WARN(...) ap_log_error(APLOG_MARK, APLOG_STARTUP | APLOG_WARNING, 0, NULL, __VA_ARGS__)

static void
warn_of_each(const apr_array_header_t *names, const char *reason)
{
    for (int i = 0; reason && i < names->nelts; i++) {
        WARN("%s has no effect %s", APR_ARRAY_IDX(names, i, const char *), reason);
    }
}

/* NULL if the module serves HTTP/2. */
static const char *
why_no_http2(bool on, bool listed)
{
    if (!on) {
        return "with \"H2WS Off\"";
    }
    if (!listed) {
        return "while HTTP/2 is off: add \"Protocols h2 h2c http/1.1\"";
    }
    if (!h2a_threaded) {
        return "under the prefork MPM, which cannot serve HTTP/2: use mpm_event";
    }
    return h2a_http2 ? NULL : "while mod_http2 serves HTTP/2";
}

/* NULL if the rules hold for every proxied WebSocket. */
static const char *
why_no_rules(bool listed)
{
    if (ap_find_linked_module("mod_proxy_http.c")) {
        return met.h2_websockets && listed && h2a_threaded && h2a_mod_http2_is_loaded()
                   ? "on the WebSockets that mod_http2 carries: remove \"H2WebSockets on\""
                   : NULL;
    }
    if (ap_find_linked_module("mod_proxy_wstunnel.c")) {
        return "on HTTP/1.1 while mod_proxy_wstunnel relays by itself: run \"a2enmod proxy_http\" "
               "or load proxy_http_module";
    }
    return h2a_serves_http2() ? NULL
                              : "without HTTP/2 or a proxy: run \"a2enmod proxy_http\" or load "
                                "proxy_module and proxy_http_module";
}

static int
check_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const bool on = h2a_config(s->lookup_defaults, H2A_HTTP2), listed = lists_http2(s);
    int threaded;

    ap_mpm_query(AP_MPMQ_IS_THREADED, &threaded);
    h2a_threaded = threaded != AP_MPMQ_NOT_SUPPORTED;
    h2a_http2 = on && listed && !h2a_mod_http2_is_loaded();
    h2a_in_use = h2a_serves_http2() || met.own;

    /* No error, so that enabling the module never keeps a server from starting. */
    if (on && listed && h2a_mod_http2_is_loaded()) {
        WARN("mod_http2 is loaded too, so HTTP/2 stays with it. To move it to mod_h2ws, remove "
             "\"LoadModule http2_module\", on Debian by \"rm /etc/apache2/mods-enabled/http2.*\"; "
             "to keep it there, add \"H2WS Off\"");
    }
    warn_of_each(met.for_http2, why_no_http2(on, listed));
    warn_of_each(met.rules, why_no_rules(listed));
    if (met.multiplex && !h2a_threaded) {
        WARN("H2WSMultiplex has no effect under the prefork MPM, whose children have one socket "
             "each");
    }
    if (met.max_connections && !h2a_threaded) {
        WARN("H2WSMaxConnections has no effect under the prefork MPM: see MaxRequestWorkers");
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
