/* The handlers of h2ws_status and h2ws_control. */
#include "board/ngx_http_h2ws_board.h"

static ngx_int_t
ngx_http_h2ws_status_handler(ngx_http_request_t *r)
{
    if (!(r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD))) {
        return NGX_HTTP_NOT_ALLOWED;
    }

    ngx_http_h2ws_vacate_dead_workers(ngx_http_get_module_main_conf(r, ngx_http_h2ws_module));

    return ngx_http_h2ws_send_page(
        r, h2ws_page_metrics(ngx_http_h2ws_board, &ngx_http_h2ws_system, NULL));
}

static ngx_int_t
ngx_http_h2ws_copy_fields(ngx_http_request_t *r, h2ws_control *request)
{
    ngx_array_t *fields = ngx_array_create(r->pool, 16, sizeof(h2ws_field));
    ngx_list_part_t *part;
    ngx_table_elt_t *h;
    h2ws_field *field;
    ngx_uint_t i;

    if (fields == NULL) {
        return NGX_ERROR;
    }

    for (part = &r->headers_in.headers.part; part; part = part->next) {
        for (i = 0, h = part->elts; i < part->nelts; i++) {
            if ((field = ngx_array_push(fields)) == NULL) {
                return NGX_ERROR;
            }

            *field =
                (h2ws_field){ngx_http_h2ws_text_of(h[i].key), ngx_http_h2ws_text_of(h[i].value)};
        }
    }

    request->fields = fields->elts;
    request->count = fields->nelts;

    return NGX_OK;
}

ngx_int_t
ngx_http_h2ws_keep_names(ngx_conf_t *cf, ngx_http_h2ws_srv_conf_t *scf)
{
    ngx_http_core_srv_conf_t *cscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_core_module);
    ngx_array_t *names = &cscf->server_names;

    scf->names = *names;
    scf->names.elts = ngx_palloc(cf->pool, names->nelts * names->size);

    if (scf->names.elts == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(scf->names.elts, names->elts, names->nelts * names->size);
    return NGX_OK;
}

static ngx_flag_t
ngx_http_h2ws_is_server_name(ngx_http_request_t *r)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_get_module_srv_conf(r, ngx_http_h2ws_module);
    ngx_http_server_name_t *names = scf->names.elts;
    ngx_str_t *name = &r->headers_in.server;
    ngx_uint_t i;

    for (i = 0; i < scf->names.nelts; i++) {
        if (ngx_memn2cmp(names[i].name.data, name->data, names[i].name.len, name->len) == 0) {
            return 1;
        }
    }

    return 0;
}

/* realip puts what a header claims in the connection's place, and keeps the peer's in a variable.
 */
static ngx_int_t
ngx_http_h2ws_find_peer(ngx_http_request_t *r, ngx_addr_t *peer)
{
    static ngx_str_t name = ngx_string("realip_remote_addr");
    static struct sockaddr local = {.sa_family = AF_UNIX};

    ngx_http_variable_value_t *v =
        ngx_http_get_variable(r, &name, ngx_hash_key(name.data, name.len));

    if (v == NULL) {
        return NGX_ERROR;
    }

    peer->sockaddr = v->not_found ? r->connection->sockaddr : &local;

    return v->not_found || (v->len >= 5 && ngx_strncmp(v->data, "unix:", 5) == 0)
               ? NGX_OK
               : ngx_parse_addr(r->pool, peer, v->data, v->len);
}

static ngx_int_t
ngx_http_h2ws_control_handler(ngx_http_request_t *r)
{
    ngx_http_h2ws_loc_conf_t *lcf = ngx_http_get_module_loc_conf(r, ngx_http_h2ws_module);
    ngx_proxy_protocol_t *proxied = r->connection->proxy_protocol;
    ngx_addr_t peer, source = {.sockaddr = NULL};
    h2ws_control request = {.method = ngx_http_h2ws_text_of(r->method_name),
                            .query = ngx_http_h2ws_text_of(r->args),
                            .name = ngx_http_h2ws_text_of(r->headers_in.server),
                            .name_is_ours = ngx_http_h2ws_is_server_name(r),
                            .remote = lcf->control_remote};

    /* It would become part of some page. */
    if (r != r->main) {
        return NGX_HTTP_FORBIDDEN;
    }

    if (ngx_http_h2ws_copy_fields(r, &request) != NGX_OK ||
        ngx_http_h2ws_find_peer(r, &peer) != NGX_OK ||
        (proxied && ngx_parse_addr(r->pool, &source, proxied->src_addr.data,
                                   proxied->src_addr.len) != NGX_OK)) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    request.addresses[0] = peer.sockaddr;
    request.addresses[1] = r->connection->sockaddr;
    request.addresses[2] = source.sockaddr;

    ngx_http_h2ws_vacate_dead_workers(ngx_http_get_module_main_conf(r, ngx_http_h2ws_module));

    return ngx_http_h2ws_send_page(
        r, h2ws_page_control(ngx_http_h2ws_board, &request, &ngx_http_h2ws_system, NULL));
}

static char *
ngx_http_h2ws_set_handler(ngx_conf_t *cf, ngx_http_handler_pt handler)
{
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_h2ws_module);

    scf->configured = 1;
    clcf->handler = handler;

    return NGX_CONF_OK;
}

char *
ngx_http_h2ws_set_status(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    return ngx_http_h2ws_set_handler(cf, ngx_http_h2ws_status_handler);
}

char *
ngx_http_h2ws_set_control(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_h2ws_loc_conf_t *lcf = conf;
    ngx_str_t *value = cf->args->elts;

    lcf->control_remote = cf->args->nelts > 1;

    if (lcf->control_remote && ngx_strcasecmp(value[1].data, (u_char *)"remote") != 0) {
        return "takes nothing, or \"remote\"";
    }

    return ngx_http_h2ws_set_handler(cf, ngx_http_h2ws_control_handler);
}
