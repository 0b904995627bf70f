/*
 * An Apache module that does to its connection what other modules may. Under "SetHandler meddle",
 * the query names the deed, and the handler then answers "done".
 */
#include <httpd.h>
#include <http_config.h>
#include <http_connection.h>
#include <http_core.h>
#include <http_protocol.h>
#include <apr_portable.h>
#include <apr_strings.h>

#include <unistd.h>

enum { FILE_SIZE = 300000 };

static apr_status_t
pass(ap_filter_t *filter, request_rec *r, apr_bucket *b)
{
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, r->connection->bucket_alloc);

    APR_BRIGADE_INSERT_TAIL(bb, b);
    return ap_pass_brigade(filter, bb);
}

static void
fill(apr_os_file_t fd, int letter, apr_pool_t *p)
{
    char *text = memset(apr_palloc(p, FILE_SIZE), letter, FILE_SIZE);

    ap_assert(pwrite(fd, text, FILE_SIZE, 0) == FILE_SIZE);
}

/*
 * Sends a file of As, and then overwrites it with Bs. With `foreign`, the file is a bare descriptor
 * wrapped by apr_os_file_put(), which APR does not close.
 */
static int
reuse_file(request_rec *r, int foreign)
{
    apr_os_file_t fd;
    apr_file_t *file;

    ap_assert(!apr_file_mktemp(&file, apr_pstrdup(r->pool, "/tmp/h2ws-XXXXXX"), 0, r->pool));
    apr_os_file_get(&fd, file);
    fill(fd, 'A', r->pool);
    if (foreign) {
        apr_os_file_put(&file, &fd, APR_FOPEN_READ, r->pool);
    }
    pass(r->output_filters, r,
         apr_bucket_file_create(file, 0, FILE_SIZE, r->pool, r->connection->bucket_alloc));
    ap_rflush(r);
    fill(fd, 'B', r->pool);
    return OK;
}

static apr_status_t
swallow(ap_filter_t *f, apr_bucket_brigade *bb)
{
    apr_brigade_cleanup(bb);
    return APR_SUCCESS;
}

static apr_status_t
close_socket(void *c)
{
    apr_socket_close(ap_get_conn_socket(c));
    return APR_SUCCESS;
}

static void
meddle(request_rec *r, conn_rec *c, const char *deed)
{
    apr_socket_t *socket = ap_get_conn_socket(c);
    apr_sockaddr_t *address;
    char *ip;

    if (!strcmp(deed, "close")) {
        apr_socket_close(socket);
    } else if (!strcmp(deed, "close-at-the-end")) {
        apr_pool_cleanup_register(r->pool, c, close_socket, apr_pool_cleanup_null);
    } else if (!strcmp(deed, "shutdown")) {
        apr_socket_shutdown(socket, APR_SHUTDOWN_READWRITE);
    } else if (!strcmp(deed, "linger")) {
        ap_lingering_close(c);
    } else if (!strcmp(deed, "abort")) {
        c->aborted = 1;
    } else if (!strcmp(deed, "block")) {
        apr_socket_timeout_set(socket, -1);
    } else if (!strcmp(deed, "swallow")) {
        ap_add_output_filter("SWALLOW", NULL, r, c);
    } else if (!strcmp(deed, "write")) {
        pass(c->output_filters, r,
             apr_bucket_immortal_create("stray", 5, r->connection->bucket_alloc));
    } else if (!strcmp(deed, "address") && !apr_socket_addr_get(&address, APR_REMOTE, socket) &&
               !apr_sockaddr_ip_get(&ip, address)) {
        ap_rprintf(r, "%s:%d ", ip, address->port);
    }
}

static int
handler(request_rec *r)
{
    if (strcmp(r->handler, "meddle") != 0) {
        return DECLINED;
    }
    if (!strncmp(r->args, "reuse-", 6)) {
        return reuse_file(r, !strcmp(r->args, "reuse-foreign"));
    }
    if (!strncmp(r->args, "master-", 7)) {
        meddle(r, r->connection->master, r->args + 7);
    } else {
        meddle(r, r->connection, r->args);
    }
    ap_rputs("done", r);
    return OK;
}

static void
register_hooks(apr_pool_t *p)
{
    ap_hook_handler(handler, NULL, NULL, APR_HOOK_MIDDLE);
    ap_register_output_filter("SWALLOW", swallow, NULL, AP_FTYPE_CONNECTION);
}

module AP_MODULE_DECLARE_DATA meddle_module = {STANDARD20_MODULE_STUFF,
                                               .register_hooks = register_hooks};
