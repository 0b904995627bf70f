/*
 * The nginx module, and its settings. Its folders include one another only upward in this list:
 *
 *   connection/  drives one engine connection on a socket, in either role;
 *   board/       has the metrics and the table of WebSockets, and serves their pages;
 *   upstream/    puts proxied WebSockets on shared connections to their backends;
 *   websocket/   looks after a proxied WebSocket, and any WebSocket on HTTP/1.1;
 *   request/     runs a stream as an ordinary request, on a fake ngx_connection_t;
 *   server/      takes a client from accept() to HTTP/2.
 */
#ifndef NGX_HTTP_H2WS_H
#define NGX_HTTP_H2WS_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>
#include <nginx.h>

#include "h2ws_board.h"
#include "h2ws_pool.h"

#if (nginx_version < 1022000)
#error h2ws needs nginx 1.22 or later
#endif

extern ngx_module_t ngx_http_h2ws_module;

typedef struct {
    ngx_str_t name;
    ngx_flag_t chosen; /* by h2ws_zone */
    unsigned number;
    ngx_queue_t queue;
} ngx_http_h2ws_zone_t;

typedef struct {
    ngx_flag_t configured; /* in any server, */
    ngx_flag_t enabled;    /* like this */
    ngx_flag_t tuned;      /* a WebSocket directive is in force somewhere */
    ngx_flag_t raw_header; /* a module is loaded that reads a request's head as it came */
    const char *for_http2; /* a directive that is written somewhere, and has no other use */
    ngx_array_t ruled;     /* the ngx_http_conf_ctx_t of innermost locations with an own rule */
    ngx_msec_t longest_drain;
    ngx_shm_zone_t *metrics;
    ngx_queue_t zones;
    uint32_t generation; /* of this configuration on the board */
} ngx_http_h2ws_main_conf_t;

typedef struct {
    ngx_flag_t configured; /* it has or inherits an h2ws directive, in any of its locations */
    ngx_flag_t enable;
    ngx_flag_t websocket;
    ngx_flag_t strict;
    ngx_uint_t max_streams;
    ngx_http_h2ws_zone_t zone; /* for its locations that name none */
    ngx_array_t names;         /* of ngx_http_server_name_t, which nginx itself does not keep */

    /* In an upstream block. */
    ngx_uint_t multiplex;
    ngx_http_upstream_init_peer_pt init_peer; /* the balancer's */

    /* From directives of nginx's own, which not every nginx has. */
    ngx_uint_t http2_max_streams;
    size_t preread_size;
    ngx_uint_t max_headers;
    ngx_flag_t http2;
    ngx_flag_t http3;
    ngx_flag_t http3_hq;
} ngx_http_h2ws_srv_conf_t;

typedef struct {
    h2ws_rules rules;
    ngx_str_t *own_rule; /* the name of a directive that this very block turns on */
    size_t chunk_size;   /* http2_chunk_size, or 0 */
    void **stream_loc_conf;
    ngx_http_h2ws_zone_t *zone; /* or NULL */
    ngx_flag_t control_remote;
} ngx_http_h2ws_loc_conf_t;

/* ngx_http_h2ws_rules.c */
#define ngx_http_h2ws_rule(name) offsetof(ngx_http_h2ws_loc_conf_t, rules.name)
void ngx_http_h2ws_init_rules(h2ws_rules *rules);
void ngx_http_h2ws_merge_rules(h2ws_rules *rules, const h2ws_rules *prev);
char *ngx_http_h2ws_set_rule(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_http_h2ws_set_drain(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_http_h2ws_set_rate(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

/* ngx_http_h2ws_checks.c */
ngx_module_t *ngx_http_h2ws_find_module(ngx_conf_t *cf, const char *name);
void *ngx_http_h2ws_find_setting(ngx_conf_t *cf, ngx_http_conf_ctx_t *ctx, const char *module,
                                 const char *directive);
void ngx_http_h2ws_check_ports(ngx_conf_t *cf);
void ngx_http_h2ws_check_rules(ngx_conf_t *cf);
char *ngx_http_h2ws_check_location(ngx_conf_t *cf, void *parent, void *child);

/* ngx_http_h2ws_version.c */
void ngx_http_h2ws_log_version(ngx_log_t *log);

static ngx_inline h2ws_text
ngx_http_h2ws_text_of(ngx_str_t text)
{
    return (h2ws_text){(char *)text.data, text.len};
}

/* The data of the latest cleanup with this handler, or NULL. */
static ngx_inline void *
ngx_http_h2ws_find_cleanup(ngx_pool_t *pool, ngx_pool_cleanup_pt handler)
{
    ngx_pool_cleanup_t *cln = pool->cleanup;

    while (cln && cln->handler != handler) {
        cln = cln->next;
    }

    return cln ? cln->data : NULL;
}

#endif
