/* Stands round an upstream's balancer, which goes on choosing and counting each socket. */
#include "upstream/ngx_http_h2ws_upstream.h"

typedef struct {
    ngx_http_request_t *request;
    ngx_http_upstream_t *upstream;
    ngx_event_get_peer_pt get;
    ngx_event_free_peer_pt free;
    ngx_uint_t streams;
} ngx_http_h2ws_peer_t;

char *
ngx_http_h2ws_set_multiplex(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_h2ws_srv_conf_t *scf = conf;
    ngx_str_t *value = cf->args->elts;
    ngx_int_t n;

    if (scf->multiplex != NGX_CONF_UNSET_UINT) {
        return "is duplicate";
    }

    n = cf->args->nelts == 1 || ngx_strcasecmp(value[1].data, (u_char *)"on") == 0
            ? H2WS_POOL_STREAMS
        : ngx_strcasecmp(value[1].data, (u_char *)"off") == 0
            ? 0
            : ngx_atoi(value[1].data, value[1].len);

    if (n < 0 || n > INT32_MAX) {
        return "takes \"on\", \"off\", or the most WebSockets on one connection";
    }

    scf->multiplex = n;
    return NGX_CONF_OK;
}

ngx_int_t
ngx_http_h2ws_connect_anew(ngx_peer_connection_t *pc)
{
    pc->get = ngx_event_get_peer;
    pc->connection = NULL;

#ifdef ANGIE_VERSION
    /* Its "keepalive" would hand out a cached connection here. */
    pc->connect = NULL;
#endif

    return ngx_event_connect_peer(pc);
}

/* It marks the cleanup that holds the record. Some balancers expect their own in `peer.data`. */
static void
ngx_http_h2ws_peer_mark(void *data)
{
}

static ngx_http_h2ws_peer_t *
ngx_http_h2ws_find_peer(ngx_peer_connection_t *pc)
{
    ngx_http_upstream_t *u =
        (ngx_http_upstream_t *)((u_char *)pc - offsetof(ngx_http_upstream_t, peer));
    ngx_pool_cleanup_t *cln = u->output.pool->cleanup;

    while (cln->handler != ngx_http_h2ws_peer_mark ||
           ((ngx_http_h2ws_peer_t *)cln->data)->upstream != u) {
        cln = cln->next;
    }

    return cln->data;
}

static ngx_int_t
ngx_http_h2ws_get_peer(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_h2ws_peer_t *peer = ngx_http_h2ws_find_peer(pc);
    ngx_int_t chosen = peer->get(pc, data), rc;
    ngx_connection_t *cached = chosen == NGX_DONE ? pc->connection : NULL;

    if (chosen != NGX_OK && chosen != NGX_DONE) {
        return chosen;
    }

    rc = ngx_http_h2ws_open_channel(peer->request, peer->streams);

    if (rc == NGX_OK) {
        return chosen;
    }

    /* One that "keepalive" had cached. A WebSocket would have used it up. */
    if (cached && rc != NGX_ERROR) {
        pc->cached = 0;
        ngx_http_h2ws_close_backend(cached);
    }

    return rc;
}

static void
ngx_http_h2ws_free_peer(ngx_peer_connection_t *pc, void *data, ngx_uint_t state)
{
    ngx_http_h2ws_channel_t *ch = ngx_http_h2ws_get_channel(pc->connection);

    /* nginx must neither cache nor close it. */
    if (ch) {
        ngx_http_h2ws_close_channel(ch);
        pc->connection = NULL;
    }

    ngx_http_h2ws_find_peer(pc)->free(pc, data, state);
}

static ngx_int_t
ngx_http_h2ws_init_peer(ngx_http_request_t *r, ngx_http_upstream_srv_conf_t *uscf)
{
    ngx_http_h2ws_srv_conf_t *scf = ngx_http_conf_upstream_srv_conf(uscf, ngx_http_h2ws_module);
    ngx_http_upstream_t *u = r->upstream;
    ngx_pool_cleanup_t *cln;

    if (scf->init_peer(r, uscf) != NGX_OK) {
        return NGX_ERROR;
    }

    /* Any other event method would be asked about the fake connection. */
    if (r->headers_in.upgrade == NULL || r != r->main || !(ngx_event_flags & NGX_USE_CLEAR_EVENT)) {
        return NGX_OK;
    }

    if ((cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_h2ws_peer_t))) == NULL) {
        return NGX_ERROR;
    }

    *(ngx_http_h2ws_peer_t *)cln->data =
        (ngx_http_h2ws_peer_t){r, u, u->peer.get, u->peer.free, scf->multiplex};
    cln->handler = ngx_http_h2ws_peer_mark;
    u->peer.get = ngx_http_h2ws_get_peer;
    u->peer.free = ngx_http_h2ws_free_peer;

    return NGX_OK;
}

/* This late, so as to be outside "keepalive" and every other wrapper. */
void
ngx_http_h2ws_wrap_balancers(ngx_conf_t *cf)
{
    ngx_http_upstream_main_conf_t *umcf =
        ngx_http_conf_get_module_main_conf(cf, ngx_http_upstream_module);
    ngx_http_upstream_srv_conf_t **uscf = umcf->upstreams.elts;
    ngx_http_h2ws_srv_conf_t *scf;
    ngx_uint_t i;

    for (i = 0; i < umcf->upstreams.nelts; i++) {
        scf = uscf[i]->srv_conf ? ngx_http_conf_upstream_srv_conf(uscf[i], ngx_http_h2ws_module)
                                : NULL;

        if (scf && scf->multiplex && scf->multiplex != NGX_CONF_UNSET_UINT) {
            scf->init_peer = uscf[i]->peer.init;
            uscf[i]->peer.init = ngx_http_h2ws_init_peer;
        }
    }
}
