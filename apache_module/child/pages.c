/* The handlers h2ws-status and h2ws-control. */
#include "child/child.h"

static h2ws_text
text_of(const char *text)
{
    return (h2ws_text){text, text ? strlen(text) : 0};
}

static void
set_head(request_rec *r, const h2ws_page_head *head)
{
    if (head->refusal) {
        H2A_LOG_REQUEST(APLOG_INFO, 0, r, "%s", head->refusal);
    }
    if (head->deed) {
        H2A_LOG_REQUEST(APLOG_NOTICE, 0, r, "%s%s%s", head->deed, r->user ? ", user: " : "",
                        r->user ? r->user : "");
    }
    r->status = head->status;
    ap_set_content_type(r, head->type);
    for (size_t i = 0; i < head->count; i++) {
        apr_table_setn(r->headers_out, head->fields[i].name.data, head->fields[i].value.data);
    }
}

static int
send_page(request_rec *r, h2ws_page *page)
{
    bool begun = false;
    h2ws_text text;
    int result;

    if (!page) {
        return HTTP_INTERNAL_SERVER_ERROR;
    }
    h2a_status_add_children(page);
    do {
        if ((result = h2ws_page_next(page, &text)) == H2WS_NO_MEMORY) {
            ap_abort_on_oom();
        }
        if (result != H2WS_AGAIN && !begun) {
            set_head(r, h2ws_page_get_head(page));
            begun = true;
        }
    } while ((!text.size || ap_rwrite(text.data, (int)text.size, r) >= 0) && result != H2WS_END);
    h2ws_page_free(page);
    return OK;
}

static int
serve_status(request_rec *r)
{
    ap_allow_standard_methods(r, REPLACE_ALLOW, M_GET, -1);
    return r->method_number == M_GET ? send_page(r, h2ws_page_metrics(h2a_board, NULL, NULL))
                                     : HTTP_METHOD_NOT_ALLOWED;
}

static bool
is_server_name(const request_rec *r)
{
    const apr_array_header_t *aliases = r->server->names;
    bool found =
        r->server->server_hostname && ap_cstr_casecmp(r->hostname, r->server->server_hostname) == 0;

    for (int i = 0; aliases && i < aliases->nelts; i++) {
        found |= ap_cstr_casecmp(r->hostname, APR_ARRAY_IDX(aliases, i, char *)) == 0;
    }
    return found;
}

static int
serve_control(request_rec *r)
{
    const apr_array_header_t *headers = apr_table_elts(r->headers_in);
    h2ws_field *fields = apr_palloc(r->pool, headers->nelts * sizeof(*fields));
    const h2ws_control request = {
        .method = text_of(r->method),
        .query = text_of(r->args),
        .fields = fields,
        .count = headers->nelts,
        .addresses = {(struct sockaddr *)&r->connection->client_addr->sa,
                      (struct sockaddr *)&r->useragent_addr->sa},
        .name = text_of(r->hostname),
        .name_is_ours = r->hostname && is_server_name(r),
        .remote = h2a_config(r->per_dir_config, H2A_CONTROL_REMOTE),
    };

    /* It would become part of some page. */
    if (r->main) {
        return HTTP_FORBIDDEN;
    }
    for (int i = 0; i < headers->nelts; i++) {
        const apr_table_entry_t *header = &APR_ARRAY_IDX(headers, i, apr_table_entry_t);

        fields[i] = (h2ws_field){text_of(header->key), text_of(header->val)};
    }
    return send_page(r, h2ws_page_control(h2a_board, &request, NULL, NULL));
}

static int
handler(request_rec *r)
{
    return strcmp(r->handler, "h2ws-status") == 0    ? serve_status(r)
           : strcmp(r->handler, "h2ws-control") == 0 ? serve_control(r)
                                                     : DECLINED;
}

void
h2a_pages_hooks(void)
{
    ap_hook_handler(handler, NULL, NULL, APR_HOOK_FIRST);
}
