/* The module's directives, and those of mod_http2. */
#include "base/base.h"

#include <apr_lib.h>

#define UNSET (-1)
#define MOST APR_INT32_MAX

typedef struct {
    int values[H2A_SETTINGS];
    apr_table_t *hints;
    const char *zone, *sections;
    const server_rec *limit_server; /* where H2WSMaxPerClient stands, */
    const char *limit_section;      /* and in which section of it */
} config_t;

typedef struct {
    const char *names; /* each between spaces */
    double factor;
} unit_t;

typedef struct {
    const char *advice;
    unit_t units[6];
} quantity_t;

static const quantity_t count = {"a whole number", {{"  ", 1}}};
static const quantity_t bytes = {
    "a size such as 65536, 64k or 1m",
    {{"  b ", 1}, {" k kb kib ", 1 << 10}, {" m mb mib ", 1 << 20}, {" g gb gib ", 1 << 30}}};
static const quantity_t duration = {
    "a time such as 30, 30s, 500ms or 2m",
    {{"  s sec ", 1e3}, {" ms ", 1}, {" m mi min ", 6e4}, {" h ", 36e5}, {" d ", 864e5}}};

/* A flag has no quantity. Where the least is 0, "Off" means 0. */
static const struct {
    const quantity_t *quantity;
    int fallback, least, most;
} settings[H2A_SETTINGS] = {
    [H2A_HTTP2] = {.fallback = 1},
    [H2A_WEBSOCKET] = {.fallback = UNSET},
    [H2A_MAX_STREAMS] = {&count, UNSET, 1, MOST},
    [H2A_MAX_CONNECTIONS] = {&count, 16384, 1, MOST},
    [H2A_PING] = {&duration, 0, 0, MOST},
    [H2A_DRAIN] = {&duration, 0, 0, MOST},
    [H2A_MAX_MESSAGE] = {&bytes, 0, 0, MOST},
    [H2A_STRICT] = {.fallback = 0},
    [H2A_CONTROL_REMOTE] = {.fallback = 0},
    [H2A_MAX_PER_CLIENT] = {&count, 0, 0, MOST},
    [H2A_MULTIPLEX] = {&count, 0, 0, MOST},
    [H2A_H2_WEBSOCKETS] = {.fallback = 1},
    [H2A_H2_MAX_STREAMS] = {&count, 256, 1, MOST},
    [H2A_WINDOW] = {&bytes, 65535, 1024, MOST},
    [H2A_MAX_DATA_FRAME] = {&bytes, 0, 0, MOST},
    [H2A_STREAM_MEMORY] = {&bytes, 32768, 1024, MOST},
    [H2A_STREAM_TIMEOUT] = {&duration, 0, 0, MOST},
    [H2A_MIN_WORKERS] = {&count, 1, 1, 100000},
    [H2A_MAX_WORKERS] = {&count, 512, 1, 100000},
    [H2A_WORKER_IDLE] = {&duration, 0, 0, MOST},
    [H2A_DIRECT] = {.fallback = UNSET},
    [H2A_MODERN_TLS] = {.fallback = 1},
    [H2A_EARLY_HINTS] = {.fallback = 0},
    [H2A_PROXY_REQUESTS] = {.fallback = 0},
    [H2A_COPY_FILES] = {.fallback = 0},
    [H2A_PADDING] = {&count, 0, 0, 8},
    [H2A_MAX_STREAM_ERRORS] = {&count, 8, 0, MOST},
    [H2A_MAX_HEADER_BLOCK] = {&bytes, 0, 0, MOST},
};

void *
h2a_config_create(apr_pool_t *p, char *path)
{
    config_t *config = apr_pcalloc(p, sizeof(*config));

    for (int i = 0; i < H2A_SETTINGS; i++) {
        config->values[i] = UNSET;
    }
    return config;
}

void *
h2a_config_merge(apr_pool_t *p, void *base, void *add)
{
    const config_t *outer = base, *inner = add;
    config_t *config = apr_palloc(p, sizeof(*config));

    for (int i = 0; i < H2A_SETTINGS; i++) {
        config->values[i] = inner->values[i] == UNSET ? outer->values[i] : inner->values[i];
    }
    config->zone = inner->zone ? inner->zone : outer->zone;
    config->sections = inner->sections && outer->sections
                           ? apr_pstrcat(p, outer->sections, inner->sections, NULL)
                       : inner->sections ? inner->sections
                                         : outer->sections;
    config->limit_server = (inner->limit_server ? inner : outer)->limit_server;
    config->limit_section = (inner->limit_server ? inner : outer)->limit_section;
    if (inner->hints && outer->hints) {
        config->hints = apr_table_overlay(p, inner->hints, outer->hints);
    } else {
        config->hints = inner->hints ? inner->hints : outer->hints;
    }
    return config;
}

int
h2a_config(ap_conf_vector_t *vector, h2a_setting setting)
{
    const config_t *config = ap_get_module_config(vector, &h2ws_module);

    if (config->values[setting] == UNSET && setting == H2A_WEBSOCKET) {
        setting = H2A_H2_WEBSOCKETS;
    } else if (config->values[setting] == UNSET && setting == H2A_MAX_STREAMS) {
        setting = H2A_H2_MAX_STREAMS;
    }
    return config->values[setting] == UNSET ? settings[setting].fallback : config->values[setting];
}

int
h2a_config_timeout(const server_rec *s, ap_conf_vector_t *config)
{
    const int setting = h2a_config(config, H2A_STREAM_TIMEOUT);

    return setting ? setting : H2A_MSEC(s->timeout);
}

const apr_table_t *
h2a_config_hints(ap_conf_vector_t *vector)
{
    const config_t *config = ap_get_module_config(vector, &h2ws_module);

    return config->hints;
}

h2ws_rules
h2a_config_rules(const request_rec *r)
{
    ap_conf_vector_t *config = r->per_dir_config;

    return (h2ws_rules){
        .ping = h2a_config(config, H2A_PING),
        .drain = h2a_config(config, H2A_DRAIN),
        .drain_code = h2a_config(config, H2A_DRAIN_CODE),
        .max_message = h2a_config(config, H2A_MAX_MESSAGE),
        .rate = h2a_config(config, H2A_RATE),
        .rate_period = h2a_config(config, H2A_RATE_PERIOD),
        .burst = h2a_config(config, H2A_BURST),
        .rate_closes = h2a_config(config, H2A_RATE_CLOSES),
        .strict = h2a_config(config, H2A_STRICT),
    };
}

const char *
h2a_config_zone(ap_conf_vector_t *vector)
{
    const config_t *config = ap_get_module_config(vector, &h2ws_module);

    return config->zone;
}

apr_hash_t *
h2a_config_zones(apr_pool_t *pconf)
{
    void *zones;

    apr_pool_userdata_get(&zones, "h2ws_zones", pconf);
    if (!zones) {
        zones = apr_hash_make(pconf);
        apr_pool_userdata_setn(zones, "h2ws_zones", NULL, pconf);
    }
    return zones;
}

void
h2a_config_name_section(apr_pool_t *p, ap_conf_vector_t *section)
{
    config_t *config = ap_get_module_config(section, &h2ws_module);

    config = config ? config : h2a_config_create(p, NULL);
    config->sections = apr_psprintf(p, " %pp", (void *)section);
    ap_set_module_config(section, &h2ws_module, config);
}

const char *
h2a_config_sections(ap_conf_vector_t *vector)
{
    const config_t *config = ap_get_module_config(vector, &h2ws_module);

    return config->sections ? config->sections : "";
}

/* Without the port, so that a site's virtual hosts for HTTP and HTTPS share a count. */
const char *
h2a_config_limit_name(const request_rec *r)
{
    const config_t *config = ap_get_module_config(r->per_dir_config, &h2ws_module);
    const server_rec *s = config->limit_server;

    return apr_pstrcat(r->pool, s->is_virtual && s->server_hostname ? s->server_hostname : "", " ",
                       config->limit_section, NULL);
}

/* Negative if `text` is no such quantity. ap_timeout_parameter_parse() refuses "2m" and "1.5h". */
static double
parse(apr_pool_t *p, const quantity_t *quantity, char *text)
{
    char *rest;
    double number;

    ap_str_tolower(text);
    if (strcmp(text, "off") == 0) {
        return 0;
    }
    if (!apr_isdigit(*text)) {
        return -1;
    }
    number = strtod(text, &rest);
    rest = apr_pstrcat(p, " ", rest + strspn(rest, " "), " ", NULL);
    for (const unit_t *unit = quantity->units; unit->names; unit++) {
        if (strstr(unit->names, rest)) {
            return number * unit->factor;
        }
    }
    return -1;
}

static bool
is_own(const cmd_parms *cmd)
{
    return strncmp(cmd->cmd->name, "H2WS", 4) == 0;
}

static const char *
store(cmd_parms *cmd, void *dir, int value)
{
    const h2a_setting setting = (apr_uintptr_t)cmd->info;
    const char *error = setting == H2A_MAX_CONNECTIONS || setting == H2A_HTTP2
                            ? ap_check_cmd_context(cmd, GLOBAL_ONLY)
                            : NULL;

    if (is_own(cmd)) {
        config_t *server = ap_get_module_config(cmd->server->lookup_defaults, &h2ws_module);

        /* A virtual host has no record until a directive stands directly in it. */
        if (!server) {
            server = h2a_config_create(cmd->pool, NULL);
            ap_set_module_config(cmd->server->lookup_defaults, &h2ws_module, server);
        }
        server->values[H2A_CONFIGURED] = 1;
    }
    h2a_checks_note(cmd, setting, value);
    ((config_t *)dir)->values[setting] = value;
    return error;
}

static const char *
set_value(cmd_parms *cmd, void *dir, const char *number, const char *unit)
{
    const h2a_setting setting = (apr_uintptr_t)cmd->info;
    const quantity_t *quantity = settings[setting].quantity;
    const int least = settings[setting].least, most = settings[setting].most;
    const char *name = cmd->cmd->name;
    const char *text = apr_pstrcat(cmd->temp_pool, number, unit ? " " : NULL, unit, NULL);
    double value = parse(cmd->temp_pool, quantity, apr_pstrdup(cmd->temp_pool, text));

    /* It is for mod_http2 to judge. */
    if (!is_own(cmd) && h2a_mod_http2_is_loaded()) {
        return NULL;
    }
    if (value < 0 || (value > 0 && value < 1) || (quantity == &count && strchr(text, '.'))) {
        return apr_psprintf(cmd->pool, "%s takes %s, not \"%s\"", name, quantity->advice, text);
    }
    if (value < least || value > most) {
        return apr_psprintf(cmd->pool, "%s must be from %d to %d%s, not \"%s\"", name, least, most,
                            quantity == &duration ? "ms" : "", text);
    }
    return store(cmd, dir, (int)value);
}

static const char *
explain(cmd_parms *cmd, const char *fault)
{
    return apr_pstrcat(cmd->pool, cmd->cmd->name, " ", fault, NULL);
}

/* A time, whose unit may be a word of its own, and then how the client is told. */
static const char *
set_drain(cmd_parms *cmd, void *dir, const char *number, const char *second, const char *third)
{
    const bool has_unit = second && parse(cmd->temp_pool, &duration,
                                          apr_pstrcat(cmd->temp_pool, "1 ", second, NULL)) > 0;
    const char *error = set_value(cmd, dir, number, has_unit ? second : NULL);
    const char *word = has_unit ? third : second;
    int *values = ((config_t *)dir)->values;
    h2ws_rules rules = {0};

    if (error) {
        return error;
    }
    if (word && !values[H2A_DRAIN]) {
        return explain(cmd, "takes nothing after \"off\"");
    }
    if (word && (error = h2ws_rules_parse_drain(&rules, word))) {
        return explain(cmd, error);
    }
    values[H2A_DRAIN_CODE] = rules.drain_code;
    return third && !has_unit ? explain(cmd, "takes either \"code=N\" or \"abrupt\"") : NULL;
}

static const char *
set_rate(cmd_parms *cmd, void *dir, int argc, char *const argv[])
{
    int *values = ((config_t *)dir)->values;
    h2ws_rules rules = {0};
    const char *fault = h2ws_rules_parse_rate(&rules, (const char *const *)argv, argc);

    values[H2A_RATE_PERIOD] = (int)rules.rate_period;
    values[H2A_BURST] = (int)rules.burst;
    values[H2A_RATE_CLOSES] = rules.rate_closes;
    return fault ? explain(cmd, fault) : store(cmd, dir, (int)rules.rate);
}

static const char *
set_zone(cmd_parms *cmd, void *dir, const char *name)
{
    const char *fault = h2ws_zone_check((h2ws_text){name, strlen(name)});

    ((config_t *)dir)->zone = name;
    apr_hash_set(h2a_config_zones(cmd->pool), name, APR_HASH_KEY_STRING, name);
    return fault ? explain(cmd, fault) : store(cmd, dir, 1);
}

static const char *
set_limit(cmd_parms *cmd, void *dir, const char *number)
{
    ((config_t *)dir)->limit_server = cmd->server;
    ((config_t *)dir)->limit_section = cmd->path;
    return set_value(cmd, dir, number, NULL);
}

static const char *
set_multiplex(cmd_parms *cmd, void *dir, int argc, char *const argv[])
{
    if (argc > 1) {
        return explain(cmd, "takes On, Off, or the most WebSockets on one connection");
    }
    return argc == 0 || ap_cstr_casecmp(argv[0], "on") == 0 ? store(cmd, dir, H2WS_POOL_STREAMS)
                                                            : set_value(cmd, dir, argv[0], NULL);
}

static const char *
add_hint(cmd_parms *cmd, void *dir, const char *name, const char *value)
{
    config_t *config = dir;

    if (!*name || *ap_scan_http_token(name) || !*value || *ap_scan_http_field_content(value)) {
        return apr_psprintf(cmd->pool, "%s needs a header's name and a value without control bytes",
                            cmd->cmd->name);
    }
    if (!config->hints) {
        config->hints = apr_table_make(cmd->pool, 2);
    }
    apr_table_add(config->hints, name, value);
    return NULL;
}

/* Nothing is pushed, but the resource is still announced in Early Hints. */
static const char *
add_resource(cmd_parms *cmd, void *dir, const char *first, const char *second, const char *third)
{
    const bool add = second && ap_cstr_casecmp(first, "add") == 0;
    const char *option = add ? third : second;

    if ((third && !add) || (option && ap_cstr_casecmp(option, "critical") != 0)) {
        return "H2PushResource takes [add] path [critical]";
    }
    return add_hint(cmd, dir, "Link",
                    apr_psprintf(cmd->temp_pool, "<%s>; rel=preload%s", add ? second : first,
                                 option ? "; critical" : ""));
}

static const char *
ignore(cmd_parms *cmd, void *dir, const char *arguments)
{
    h2a_checks_note_ignored(cmd);
    return NULL;
}

#define VALUE(name, setting, where, help)                                                          \
    AP_INIT_TAKE12(name, set_value, (void *)(apr_uintptr_t)(setting), where, help)
#define FLAG(name, setting, where, help)                                                           \
    AP_INIT_FLAG(name, store, (void *)(apr_uintptr_t)(setting), where, help)
#define IGNORED(name, where) AP_INIT_RAW_ARGS(name, ignore, NULL, where, "has no effect")
#define ANYWHERE (RSRC_CONF | ACCESS_CONF)

/* NOLINTBEGIN(performance-no-int-to-ptr): httpd's way to pass a number to a directive. */
const command_rec h2a_commands[] = {
    FLAG("H2WS", H2A_HTTP2, RSRC_CONF, "whether this module serves HTTP/2"),
    FLAG("H2WSWebSocket", H2A_WEBSOCKET, RSRC_CONF, "whether to offer WebSockets over HTTP/2"),
    VALUE("H2WSMaxConcurrentStreams", H2A_MAX_STREAMS, RSRC_CONF, "the streams of a connection"),
    VALUE("H2WSMaxConnections", H2A_MAX_CONNECTIONS, RSRC_CONF, "the connections of a child"),
    VALUE("H2WSPing", H2A_PING, ANYWHERE, "the silence after which a WebSocket is pinged"),
    AP_INIT_TAKE123("H2WSDrain", set_drain, (void *)H2A_DRAIN, ANYWHERE,
                    "the time in which a restart closes WebSockets, then code=N or abrupt"),
    VALUE("H2WSMaxMessage", H2A_MAX_MESSAGE, ANYWHERE, "the largest message from a client"),
    AP_INIT_TAKE_ARGV("H2WSMessageRate", set_rate, (void *)H2A_RATE, ANYWHERE,
                      "a client's messages, such as 100/s, then burst=N and close"),
    AP_INIT_TAKE1("H2WSMaxPerClient", set_limit, (void *)H2A_MAX_PER_CLIENT, ANYWHERE,
                  "the WebSockets of one client address"),
    AP_INIT_TAKE1("H2WSZone", set_zone, (void *)H2A_ZONE, ANYWHERE,
                  "the name under which WebSockets are counted"),
    FLAG("H2WSControlRemote", H2A_CONTROL_REMOTE, ANYWHERE,
         "whether h2ws-control serves any client that the access rules admit"),
    AP_INIT_TAKE_ARGV("H2WSMultiplex", set_multiplex, (void *)H2A_MULTIPLEX, ANYWHERE,
                      "the WebSockets that share one connection to a backend"),
    FLAG("H2WSStrict", H2A_STRICT, RSRC_CONF, "whether to keep the letter of the RFCs"),

    FLAG("H2WebSockets", H2A_H2_WEBSOCKETS, RSRC_CONF, "see H2WSWebSocket"),
    VALUE("H2MaxSessionStreams", H2A_H2_MAX_STREAMS, RSRC_CONF, "see H2WSMaxConcurrentStreams"),
    VALUE("H2WindowSize", H2A_WINDOW, RSRC_CONF, "a stream's first receive window"),
    VALUE("H2MaxDataFrameLen", H2A_MAX_DATA_FRAME, RSRC_CONF, "the largest DATA frame sent"),
    VALUE("H2StreamMaxMemSize", H2A_STREAM_MEMORY, RSRC_CONF, "the size of a stream's buffers"),
    VALUE("H2StreamTimeout", H2A_STREAM_TIMEOUT, ANYWHERE, "replaces Timeout for streams"),
    VALUE("H2MinWorkers", H2A_MIN_WORKERS, RSRC_CONF, "the idle workers that a child keeps"),
    VALUE("H2MaxWorkers", H2A_MAX_WORKERS, RSRC_CONF, "the requests that a child runs at once"),
    VALUE("H2MaxWorkerIdleSeconds", H2A_WORKER_IDLE, RSRC_CONF, "the life of an idle worker"),
    FLAG("H2Direct", H2A_DIRECT, RSRC_CONF, "whether to take HTTP/2 by prior knowledge"),
    FLAG("H2ModernTLSOnly", H2A_MODERN_TLS, RSRC_CONF, "whether HTTP/2 needs modern TLS"),
    FLAG("H2EarlyHints", H2A_EARLY_HINTS, RSRC_CONF, "whether to send 103 responses"),
    FLAG("H2ProxyRequests", H2A_PROXY_REQUESTS, OR_FILEINFO, "whether to be a forward proxy"),
    FLAG("H2CopyFiles", H2A_COPY_FILES, OR_FILEINFO, "whether a handler's files are read at once"),
    VALUE("H2Padding", H2A_PADDING, RSRC_CONF, "the bits of a frame's random padding"),
    VALUE("H2MaxStreamErrors", H2A_MAX_STREAM_ERRORS, RSRC_CONF, "the flow-control errors allowed"),
    VALUE("H2MaxHeaderBlockLen", H2A_MAX_HEADER_BLOCK, RSRC_CONF, "the largest response head"),
    AP_INIT_TAKE2("H2EarlyHint", add_hint, NULL, OR_FILEINFO | OR_AUTHCFG,
                  "a header's name and value for the 103 response"),
    AP_INIT_TAKE123("H2PushResource", add_resource, NULL, OR_FILEINFO | OR_AUTHCFG,
                    "[add] path [critical]"),

    IGNORED("H2OutputBuffering", RSRC_CONF),
    IGNORED("H2Push", RSRC_CONF | OR_AUTHCFG),
    IGNORED("H2PushDiarySize", RSRC_CONF),
    IGNORED("H2PushPriority", RSRC_CONF),
    IGNORED("H2SerializeHeaders", RSRC_CONF),
    IGNORED("H2SessionExtraFiles", RSRC_CONF),
    IGNORED("H2TLSCoolDownSecs", RSRC_CONF),
    IGNORED("H2TLSWarmUpSize", RSRC_CONF),
    IGNORED("H2Upgrade", RSRC_CONF | OR_AUTHCFG),
    {0}};
/* NOLINTEND(performance-no-int-to-ptr) */
