/* $http2, and $h2ws_* for each of the engine's variables. */
#include "request/ngx_http_h2ws_stream.h"

static ngx_str_t ngx_http_h2ws_http2_name = ngx_string("http2");
static ngx_http_get_variable_pt ngx_http_h2ws_native_http2;

static ngx_int_t
ngx_http_h2ws_http2_variable(ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t data)
{
    static const ngx_http_variable_value_t h2 = ngx_http_variable("h2");
    static const ngx_http_variable_value_t h2c = ngx_http_variable("h2c");

    if (ngx_http_h2ws_get_stream(r)) {
        *v = r->http_connection->ssl ? h2 : h2c;
        return NGX_OK;
    }

    if (ngx_http_h2ws_native_http2) {
        return ngx_http_h2ws_native_http2(r, v, data);
    }

    *v = ngx_http_variable_null_value;
    return NGX_OK;
}

static ngx_int_t
ngx_http_h2ws_variable(ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t index)
{
    ngx_http_h2ws_stream_t *s = ngx_http_h2ws_get_stream(r);
    ngx_http_h2ws_upgrade_t *up = s ? NULL : ngx_http_h2ws_get_upgrade(r->connection);

    if (s == NULL && up == NULL) {
        v->not_found = 1;
        return NGX_OK;
    }

    v->data = ngx_pnalloc(r->pool, H2WS_VARIABLE_SIZE);

    if (v->data == NULL) {
        return NGX_ERROR;
    }

    v->len = s ? h2ws_stream_variable(s->stream, (unsigned)index, (char *)v->data)
               : h2ws_upgrade_variable(up->engine, (unsigned)index, (char *)v->data);
    v->valid = 1;
    v->not_found = v->len == 0;

    return NGX_OK;
}

ngx_int_t
ngx_http_h2ws_add_variables(ngx_conf_t *cf)
{
    u_char text[64];
    ngx_str_t name = {0, text};
    ngx_http_variable_t *var;
    unsigned i;

    for (i = 0; h2ws_variable_name(i); i++) {
        name.len = ngx_snprintf(text, sizeof(text), "h2ws_%s", h2ws_variable_name(i)) - text;
        var = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOCACHEABLE);

        if (var == NULL) {
            return NGX_ERROR;
        }

        var->get_handler = ngx_http_h2ws_variable;
        var->data = i;
    }

    return NGX_OK;
}

/* Called late, when nginx's own HTTP/2 module, if there is one, has added its $http2. */
ngx_int_t
ngx_http_h2ws_add_http2_variable(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_hash_key_t *key = cmcf->variables_keys->keys.elts;
    ngx_str_t *name = &ngx_http_h2ws_http2_name;
    ngx_http_variable_t *var = NULL;
    ngx_uint_t i;

    for (i = 0; i < cmcf->variables_keys->keys.nelts; i++) {
        if (ngx_memn2cmp(key[i].key.data, name->data, key[i].key.len, name->len) == 0) {
            var = key[i].value;
        }
    }

    if (var == NULL && (var = ngx_http_add_variable(cf, name, 0)) == NULL) {
        return NGX_ERROR;
    }

    /* Without that module, the configuration may have made a $http2 of its own. */
    if (!(var->flags & NGX_HTTP_VAR_CHANGEABLE)) {
        ngx_http_h2ws_native_http2 = var->get_handler;
        var->get_handler = ngx_http_h2ws_http2_variable;
    }

    return NGX_OK;
}
