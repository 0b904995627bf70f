/* A request's fields and trailers, from the engine to httpd's tables, under httpd's limits. */
#include "worker/worker.h"

#include <apr_lib.h>

int
h2a_refuse(request_rec *r, int status, const char *reason)
{
    const h2a_task *task = h2a_task_get(r->connection);

    /* mod_remoteip does not see a request that fails by its head. */
    if (task && !task->has_subject) {
        h2a_subject subject = h2a_task_subject(task);

        subject.server = r->server;
        h2a_log_about(APLOG_MARK, APLOG_INFO, 0, &subject, "request failed: %s", reason);
    } else {
        H2A_LOG_REQUEST(APLOG_INFO, 0, r, "request failed: %s", reason);
    }
    return status;
}

/* Backends that came up on HTTP/1.1 may expect "Content-Type". */
static const char *
capitalize(apr_pool_t *p, h2ws_text name)
{
    char *copy = apr_pstrmemdup(p, name.data, name.size);

    for (size_t i = 0; i < name.size; i++) {
        if (i == 0 || copy[i - 1] == '-') {
            copy[i] = (char)apr_toupper(copy[i]);
        }
    }
    return copy;
}

/*
 * Whether each "Name: value, value" is within the limit once repeated fields are merged. This comes
 * before any copy, since HPACK lets one byte repeat a long field.
 */
static bool
fits(apr_pool_t *p, const h2ws_head *head, size_t limit)
{
    const h2ws_field *field, *end = head->fields + head->count;
    apr_hash_t *sizes;
    size_t total = 0;

    if (strlen("Host: ") + head->authority.size > limit) {
        return false;
    }
    for (field = head->fields; field < end; field++) {
        total += field->name.size + 2 + field->value.size;
    }
    if (total <= limit) {
        return true;
    }
    sizes = apr_hash_make(p);
    for (field = head->fields; field < end; field++) {
        size_t *size = apr_hash_get(sizes, field->name.data, APR_HASH_KEY_STRING);

        if (!size) {
            size = apr_pmemdup(p, &field->name.size, sizeof(*size));
            apr_hash_set(sizes, field->name.data, APR_HASH_KEY_STRING, size);
        }
        *size += 2 + field->value.size;
        if (*size > limit) {
            return false;
        }
    }
    return true;
}

/* Copies them, since the request is logged after the stream is released. */
int
h2a_fields_read(request_rec *r, const h2ws_head *head, apr_table_t *table)
{
    const server_rec *limits = h2a_task_get(r->connection)->client->server;

    if (head->authority.size) {
        apr_table_addn(table, "Host", apr_pstrdup(r->pool, head->authority.data));
    }
    if (limits->limit_req_fields && head->count > (size_t)limits->limit_req_fields) {
        return h2a_refuse(r, HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "more than LimitRequestFields");
    }
    if (!fits(r->pool, head, limits->limit_req_fieldsize)) {
        return h2a_refuse(r, HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
                          "a field is longer than LimitRequestFieldSize");
    }
    for (const h2ws_field *field = head->fields; field < head->fields + head->count; field++) {
        if (*ap_scan_http_field_content(field->value.data)) {
            return h2a_refuse(r, HTTP_BAD_REQUEST, "a field has a control character");
        }
        /* As mod_http2 has it: an empty repetition would only add a comma. */
        if ((field->value.size || !apr_table_get(table, field->name.data)) &&
            strcmp(field->name.data, "http2-settings") != 0) {
            apr_table_addn(table, capitalize(r->pool, field->name),
                           apr_pstrmemdup(r->pool, field->value.data, field->value.size));
        }
    }
    apr_table_compress(table, APR_OVERLAP_TABLES_MERGE);
    return OK;
}
