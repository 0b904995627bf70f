/* Sends one of the engine's pages, a step in each turn of the event loop. */
#include "board/ngx_http_h2ws_board.h"

typedef struct {
    ngx_event_t step; /* first; its data is the request's connection, as nginx's debug log wants */
    ngx_http_request_t *request;
    h2ws_page *page;
} ngx_http_h2ws_page_t;

static void
ngx_http_h2ws_stop_page(void *data)
{
    ngx_http_h2ws_page_t *p = data;
    ngx_event_t *step = &p->step;

    if (step->posted) {
        ngx_delete_posted_event(step);
    }

    h2ws_page_free(p->page);
}

static void
ngx_http_h2ws_log_page(ngx_http_request_t *r, const h2ws_page_head *head)
{
    ngx_log_t log = *r->connection->log;

    if (head->refusal) {
        ngx_log_error(NGX_LOG_INFO, &log, 0, "h2ws: %s", head->refusal);
    }

    /* Also under the default level, as httpd does with a notice. */
    if (head->deed) {
        log.log_level = ngx_max(log.log_level, NGX_LOG_NOTICE);
        ngx_log_error(NGX_LOG_NOTICE, &log, 0, "h2ws: %s", head->deed);
    }
}

static ngx_int_t
ngx_http_h2ws_send_page_head(ngx_http_request_t *r, const h2ws_page_head *head, off_t length)
{
    ngx_http_headers_out_t *out = &r->headers_out;
    const h2ws_field *field;
    ngx_table_elt_t *h;

    ngx_http_h2ws_log_page(r, head);

    for (field = head->fields; field < head->fields + head->count; field++) {
        if ((h = ngx_list_push(&out->headers)) == NULL) {
            return NGX_ERROR;
        }

        *h = (ngx_table_elt_t){.hash = 1,
                               .key = {field->name.size, (u_char *)field->name.data},
                               .value = {field->value.size, (u_char *)field->value.data}};
    }

    out->status = head->status;
    out->content_length_n = length;
    out->content_type = (ngx_str_t){ngx_strlen(head->type), (u_char *)head->type};
    out->content_type_len = strcspn(head->type, ";");

    return ngx_http_send_header(r);
}

static ngx_int_t
ngx_http_h2ws_send_part(ngx_http_request_t *r, h2ws_text text, ngx_flag_t last)
{
    ngx_buf_t *b = text.size ? ngx_create_temp_buf(r->pool, text.size) : ngx_calloc_buf(r->pool);

    if (b == NULL) {
        return NGX_ERROR;
    }

    if (text.size) {
        b->last = ngx_cpymem(b->last, text.data, text.size);
    }

    b->last_buf = last && r == r->main;
    b->last_in_chain = last;
    b->flush = !b->last_buf;

    return ngx_http_output_filter(r, &(ngx_chain_t){b, NULL});
}

/* NGX_DONE if another step follows; otherwise as a handler. */
static ngx_int_t
ngx_http_h2ws_take_step(ngx_http_h2ws_page_t *p)
{
    ngx_http_request_t *r = p->request;
    ngx_event_t *step = &p->step;
    ngx_int_t rc = NGX_OK;
    h2ws_text text;
    int result = h2ws_page_next(p->page, &text);

    if (result == H2WS_NO_MEMORY) {
        return r->header_sent ? NGX_ERROR : NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (result != H2WS_AGAIN && !r->header_sent) {
        rc = ngx_http_h2ws_send_page_head(r, h2ws_page_get_head(p->page),
                                          result == H2WS_END ? (off_t)text.size : -1);

        if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
            return rc;
        }
    }

    if (result != H2WS_AGAIN) {
        rc = ngx_http_h2ws_send_part(r, text, result == H2WS_END);
    }

    if (rc == NGX_ERROR || result == H2WS_END) {
        return rc;
    }

    ngx_post_event(step, &ngx_posted_next_events);
    return NGX_DONE;
}

static void
ngx_http_h2ws_step_handler(ngx_event_t *step)
{
    ngx_http_h2ws_page_t *p = (ngx_http_h2ws_page_t *)step;
    ngx_connection_t *c = step->data;
    ngx_int_t rc;

    ngx_http_set_log_request(c->log, p->request);
    rc = ngx_http_h2ws_take_step(p);

    if (rc != NGX_DONE) {
        ngx_http_finalize_request(p->request, rc);
    }

    ngx_http_run_posted_requests(c);
}

ngx_int_t
ngx_http_h2ws_send_page(ngx_http_request_t *r, h2ws_page *page)
{
    ngx_pool_cleanup_t *cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_h2ws_page_t));
    ngx_connection_t *c = r->connection;
    ngx_int_t rc;

    if (cln == NULL || page == NULL) {
        h2ws_page_free(page);
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    *(ngx_http_h2ws_page_t *)cln->data = (ngx_http_h2ws_page_t){
        {.data = c, .log = c->log, .handler = ngx_http_h2ws_step_handler}, r, page};
    cln->handler = ngx_http_h2ws_stop_page;

    ngx_http_h2ws_add_workers(ngx_http_get_module_main_conf(r, ngx_http_h2ws_module), page);

    if ((rc = ngx_http_discard_request_body(r)) == NGX_OK &&
        (rc = ngx_http_h2ws_take_step(cln->data)) == NGX_DONE) {
        r->main->count++;
    }

    return rc;
}
