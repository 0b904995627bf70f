/*
 * The error log for threads that must not block. A log may be a full pipe or a slow disk, so their
 * lines are queued, and a thread of its own writes them.
 *
 * Connection filters, mod_ssl above all, run on the loop too, and log to the connection's
 * base_server. So that is replaced by a copy whose log goes nowhere, and the error_log hook queues
 * what was written to it.
 */
#include "base/base.h"

#include <apr_queue.h>
#include <openssl/err.h>

#define MOST_QUEUED 16384
#define MOST_BYTES (4 << 20)
#define REPEAT_SECONDS 60

typedef struct {
    const char *file;
    int line, module_index, level;
    apr_status_t status;
    const server_rec *server;
    bool has_connection; /* which may be gone when the line is written, hence the copies */
    bool has_request;
    h2a_address client, local;
    long connection_id;
    apr_size_t size;
    char text[];
} entry_t;

typedef struct {
    server_rec copy;
    server_rec *real;
} decoy_t;

static apr_file_t *nowhere;
static apr_thread_t *writer;
static apr_queue_t *queue; /* of entries, and at the end NULL */
static atomic_size_t queued, dropped;

static server_rec *
real_server(const server_rec *s)
{
    return nowhere && s->error_log == nowhere ? ((const decoy_t *)s)->real : (server_rec *)s;
}

server_rec *
h2a_log_base_server(const conn_rec *c)
{
    return real_server(c->base_server);
}

void
h2a_log_divert(conn_rec *c)
{
    decoy_t *decoy = ap_get_module_config(c->base_server->module_config, &h2ws_module);

    if (decoy) {
        c->base_server = &decoy->copy;
    }
}

static void
copy_address(h2a_address *to, const char *ip, const apr_sockaddr_t *address)
{
    apr_cpystrn(to->ip, ip, sizeof(to->ip));
    to->port = address->port;
}

static void
write_entry(entry_t *entry, apr_pool_t *p)
{
    apr_sockaddr_t client = {.port = entry->client.port}, local = {.port = entry->local.port};
    conn_rec c = {.pool = p,
                  .base_server = (server_rec *)entry->server,
                  .client_addr = &client,
                  .local_addr = &local,
                  .client_ip = entry->client.ip,
                  .local_ip = entry->local.ip,
                  .id = entry->connection_id,
                  .conn_config = ap_create_conn_config(p),
                  .notes = apr_table_make(p, 0)};

    /* httpd calls the address "client" only with this, and tools that ban one look for that. */
    if (entry->has_request) {
        ap_create_sb_handle((ap_sb_handle_t **)&c.sbh, p, -1, -1);
    }
    ap_log_cserror_(entry->file, entry->line, entry->module_index, entry->level, entry->status,
                    entry->has_connection ? &c : NULL, entry->server, "%s", entry->text);
    apr_pool_clear(p);
    queued -= entry->size;
    free(entry);
}

/* NULL if the line is not to be logged. */
static entry_t *
create_entry(entry_t mark, const h2a_subject *subject, const char *format, va_list arguments)
{
    const conn_rec *c = subject->c;
    const char *path = subject->path;
    char text[MAX_STRING_LEN];
    apr_size_t size;
    entry_t *entry;

    mark.server = real_server(mark.server ? mark.server : c ? c->base_server : ap_server_conf);
    if (!APLOG_MODULE_IS_LEVEL(mark.server, mark.module_index, mark.level)) {
        return NULL;
    }
    size = apr_vsnprintf(text, sizeof(text), format, arguments);
    if (subject->is_proxy) {
        size += apr_snprintf(text + size, sizeof(text) - size, ", proxy: %s", subject->client.ip);
    }
    if (subject->backend) {
        size += apr_snprintf(text + size, sizeof(text) - size, ", backend: %s", subject->backend);
    }
    if (path) {
        size += apr_snprintf(text + size, sizeof(text) - size, ", path: %.*s",
                             (int)strcspn(path, "?"), path);
    }
    entry = ap_malloc(sizeof(*entry) + size + 1);
    *entry = mark;
    entry->size = sizeof(*entry) + size + 1;
    memcpy(entry->text, text, size + 1);
    /* httpd would put a proxy's address where tools that ban one look for it. */
    if (c && !subject->is_proxy) {
        entry->has_connection = true;
        copy_address(&entry->client, c->client_ip, c->client_addr);
        copy_address(&entry->local, c->local_ip, c->local_addr);
        entry->connection_id = c->id;
    }
    return entry;
}

static void
submit(entry_t *entry)
{
    queued += entry->size;
    if (!h2a_threaded) {
        apr_pool_t *pool = h2a_pool_create("h2ws_line");

        write_entry(entry, pool);
        apr_pool_destroy(pool);
    } else if (queued > MOST_BYTES || apr_queue_trypush(queue, entry) != APR_SUCCESS) {
        queued -= entry->size;
        dropped++;
        free(entry);
    }
}

void
h2a_log(const char *file, int line, int module_index, int level, apr_status_t status,
        const conn_rec *c, const server_rec *s, const char *format, ...)
{
    const entry_t mark = {file, line, module_index, level, status, .server = s};
    va_list arguments;
    entry_t *entry;

    va_start(arguments, format);
    entry = create_entry(mark, &(h2a_subject){.c = c}, format, arguments);
    va_end(arguments);
    if (entry) {
        submit(entry);
    }
}

const char *
h2a_log_path(const request_rec *r)
{
    const char *target;

    while (r->prev || r->main) {
        r = r->prev ? r->prev : r->main;
    }
    target = r->unparsed_uri ? r->unparsed_uri : "-";
    return apr_pstrmemdup(r->pool, target, strcspn(target, "?"));
}

h2a_subject
h2a_log_subject(const request_rec *r, const conn_rec *c, const char *path)
{
    h2a_subject subject = {.c = c, .server = r->server, .path = path};

    copy_address(&subject.client, r->useragent_ip, r->useragent_addr);
    return subject;
}

void
h2a_log_about(const char *file, int line, int module_index, int level, apr_status_t status,
              const h2a_subject *subject, const char *format, ...)
{
    const entry_t mark = {file, line, module_index, level, status, .server = subject->server};
    va_list arguments;
    entry_t *entry;

    va_start(arguments, format);
    entry = create_entry(mark, subject, format, arguments);
    va_end(arguments);
    if (entry) {
        entry->has_request = true;
        entry->client = subject->client;
        submit(entry);
    }
}

int
h2a_log_level(h2ws_log_level level)
{
    static const int levels[] = {APLOG_DEBUG, APLOG_INFO, APLOG_WARNING, APLOG_ERR};

    return levels[level];
}

static void
error_log(const ap_errorlog_info *info, const char *text)
{
    unsigned long error;
    char reason[256];

    if (!info->s || real_server(info->s) == info->s) {
        return;
    }
    h2a_log(info->file, info->line, info->module_index, info->level, info->status, info->c, info->s,
            "%s", text);
    /* mod_ssl would go on to write these straight to the real log. */
    while (h2a_on_loop && (error = ERR_get_error())) {
        ERR_error_string_n(error, reason, sizeof(reason));
        h2a_log(info->file, info->line, info->module_index, info->level, 0, info->c, info->s,
                "SSL Library Error: %s", reason);
    }
}

static void *APR_THREAD_FUNC
write_lines(apr_thread_t *thread, void *pool)
{
    for (void *entry;;) {
        if (apr_queue_pop(queue, &entry) != APR_SUCCESS) {
            continue; /* a spurious wake-up */
        }
        if (entry) {
            write_entry(entry, pool);
        }
        if (dropped && !queued) {
            ap_log_error(APLOG_MARK, APLOG_ERR, 0, ap_server_conf,
                         "%" APR_SIZE_T_FMT " lines are missing: the error log was too slow",
                         atomic_exchange(&dropped, 0));
        }
        if (!entry) {
            return NULL;
        }
    }
}

apr_status_t
h2a_log_start(server_rec *s)
{
    apr_pool_t *pool = h2a_pool_create("h2ws_log");
    apr_os_file_t none = -1;
    apr_status_t rv;

    apr_os_file_put(&nowhere, &none, APR_FOPEN_WRITE, pool);
    for (; s; s = s->next) {
        decoy_t *decoy = apr_palloc(pool, sizeof(*decoy));

        *decoy = (decoy_t){*s, s};
        decoy->copy.error_log = nowhere;
        ap_set_module_config(s->module_config, &h2ws_module, decoy);
    }
    rv = apr_queue_create(&queue, MOST_QUEUED, pool);
    if (rv == APR_SUCCESS) {
        rv = ap_thread_create(&writer, NULL, write_lines, h2a_pool_create("h2ws_line"), pool);
    }
    return rv;
}

void
h2a_log_join(void)
{
    apr_status_t unused;

    while (apr_queue_push(queue, NULL) == APR_EINTR) {
    }
    apr_thread_join(&unused, writer);
}

bool
h2a_log_is_due(atomic_long *logged)
{
    long now = (long)apr_time_sec(apr_time_now()), before = *logged;

    return now >= before + REPEAT_SECONDS && atomic_compare_exchange_strong(logged, &before, now);
}

void
h2a_log_hooks(void)
{
    ap_hook_error_log(error_log, NULL, NULL, APR_HOOK_REALLY_FIRST);
}
