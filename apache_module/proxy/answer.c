/* A response from a shared connection, treated as mod_proxy_http treats one. */
#include "proxy/proxy.h"

static proxy_dir_conf *
dir_conf(const request_rec *r)
{
    return ap_get_module_config(r->per_dir_config, ap_find_linked_module("mod_proxy.c"));
}

static int
add_field(void *table, const char *name, const char *value)
{
    apr_table_addn(table, name, value);
    return 1;
}

/* The engine has written the head, so each line is a name, ": " and a value. */
static void
read_fields(request_rec *r, char *lines)
{
    apr_table_t *fields = apr_table_make(r->pool, 10);
    proxy_dir_conf *conf = dir_conf(r);

    /* Of what other modules have set so far, mod_proxy keeps only cookies. */
    apr_table_do(add_field, fields, r->headers_out, "Set-Cookie", NULL);
    for (char *state, *name = apr_strtok(lines, CRLF, &state); name;
         name = apr_strtok(NULL, CRLF, &state)) {
        char *colon = strchr(name, ':');
        const char *value = colon + strlen(": ");
        char *lower = apr_pstrmemdup(r->pool, name, colon - name);

        *colon = '\0';
        ap_str_tolower(lower);
        if (ap_find_list_item(r->pool, "location, content-location, uri, destination", lower)) {
            value = H2A_PROXY(ap_proxy_location_reverse_map)(r, conf, value);
        } else if (ap_cstr_casecmp(name, "Set-Cookie") == 0) {
            value = H2A_PROXY(ap_proxy_cookie_reverse_map)(r, conf, value);
        }
        if (!ap_find_list_item(r->pool, "connection, proxy-authenticate, trailer", lower)) {
            apr_table_addn(fields, name, value);
        }
    }
    r->headers_out = fields;
}

static void
add_via(const h2a_attempt *attempt)
{
    request_rec *r = attempt->r;
    const char *name = ap_get_server_name(r);

    if (attempt->conf->viaopt == via_on || attempt->conf->viaopt == via_full) {
        apr_table_addn(
            r->headers_out, "Via",
            apr_psprintf(r->pool, "%d.%d %s%s%s", HTTP_VERSION_MAJOR(r->proto_num),
                         HTTP_VERSION_MINOR(r->proto_num),
                         name == r->hostname ? r->server->server_hostname : name, attempt->port,
                         attempt->conf->viaopt == via_full ? " (" AP_SERVER_BASEVERSION ")" : ""));
    }
}

/* ProxyErrorOverride. */
static int
use_own_page(request_rec *r, int status)
{
    const char *challenge = apr_table_get(r->headers_out, "WWW-Authenticate");

    if (challenge && status == HTTP_UNAUTHORIZED) {
        apr_table_setn(r->err_headers_out, "WWW-Authenticate", challenge);
    }
    apr_table_setn(r->notes, "proxy-error-override", "1");
    return status;
}

static int
pass_body(const h2a_attempt *attempt)
{
    request_rec *r = attempt->r;
    apr_bucket_brigade *bb = apr_brigade_create(r->pool, r->connection->bucket_alloc);
    h2a_outcome outcome;
    h2ws_text bytes;

    r->sent_bodyct = 1;
    while ((outcome = h2a_call_wait(attempt->call, &bytes)) == H2A_CALL_BYTES) {
        H2A_COUNT_BYTES(attempt, read, bytes.size);
        APR_BRIGADE_INSERT_TAIL(
            bb, apr_bucket_heap_create(bytes.data, bytes.size, NULL, bb->bucket_alloc));
        if (ap_fflush(r->output_filters, bb) != APR_SUCCESS || r->connection->aborted) {
            return DONE;
        }
        apr_brigade_cleanup(bb);
    }
    if (outcome == H2A_CALL_CLIENT_GONE) {
        return DONE;
    }
    if (outcome == H2A_CALL_END) {
        APR_BRIGADE_INSERT_TAIL(bb, apr_bucket_eos_create(bb->bucket_alloc));
    } else {
        H2A_LOG_REQUEST(APLOG_ERR, outcome == H2A_CALL_TIMED_OUT ? APR_TIMEUP : 0, r,
                        "the response from %s was cut short", attempt->name);
        H2A_PROXY(ap_proxy_backend_broke)(r, bb);
    }
    ap_pass_brigade(r->output_filters, bb);
    apr_brigade_cleanup(bb);
    return outcome == H2A_CALL_END ? OK : DONE;
}

int
h2a_answer_pass(const h2a_attempt *attempt, h2ws_text head)
{
    request_rec *r = attempt->r;
    char *text = apr_pstrmemdup(r->pool, head.data, head.size);
    const int status = (int)apr_atoi64(text + strlen("HTTP/1.1 "));
    const char *type;
    int result;

    H2A_COUNT_BYTES(attempt, read, head.size);
    apr_table_setn(r->notes, "proxy-status", apr_itoa(r->pool, status));
    read_fields(r, strchr(text, '\n'));
    add_via(attempt);
    if (status == HTTP_SWITCHING_PROTOCOLS) {
        apr_table_setn(r->headers_out, "Connection", "Upgrade");
        return h2a_proxy_upgrade(r, h2a_call_link(attempt->call));
    }
    if (H2A_PROXY(ap_proxy_should_override)(dir_conf(r), status)) {
        result = use_own_page(r, status);
    } else {
        if ((type = apr_table_get(r->headers_out, "Content-Type"))) {
            ap_set_content_type(r, type);
        }
        /* httpd would make a 500 of a status that it has no name for. */
        r->status = status;
        r->status_line = apr_atoi64(ap_get_status_line(status)) == status
                             ? NULL
                             : apr_psprintf(r->pool, "%d ", status);
        result = pass_body(attempt);
    }
    h2a_call_close(attempt->call);
    return result;
}
