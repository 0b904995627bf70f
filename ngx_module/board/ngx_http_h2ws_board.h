/* The engine's board in nginx's shared memory. */
#ifndef NGX_HTTP_H2WS_BOARD_H
#define NGX_HTTP_H2WS_BOARD_H

#include "connection/ngx_http_h2ws_connection.h"

/* NULL until a server has an h2ws directive. It then stays for as long as the master. */
extern h2ws_board *ngx_http_h2ws_board;
extern h2ws_seat *ngx_http_h2ws_seat;

/* ngx_http_h2ws_board.c */
ngx_int_t ngx_http_h2ws_add_shared_memory(ngx_conf_t *cf);
ngx_int_t ngx_http_h2ws_take_seat(ngx_cycle_t *cycle);
void ngx_http_h2ws_leave_seat(ngx_cycle_t *cycle);

/* For the WebSocket that `r` has just opened, and that is listed in this same turn. */
h2ws_listing ngx_http_h2ws_describe(ngx_http_request_t *r, void (*wake)(void *user), void *user);

/* Before a page is made, and after. */
void ngx_http_h2ws_vacate_dead_workers(ngx_http_h2ws_main_conf_t *mcf);
void ngx_http_h2ws_add_workers(ngx_http_h2ws_main_conf_t *mcf, h2ws_page *page);

/* ngx_http_h2ws_zones.c */
char *ngx_http_h2ws_set_zone(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
void ngx_http_h2ws_number_zones(ngx_cycle_t *cycle, ngx_http_h2ws_main_conf_t *mcf);

/* `log_handler` is to call the second, for any request. */
ngx_int_t ngx_http_h2ws_init_zones(ngx_conf_t *cf, ngx_http_handler_pt log_handler);
void ngx_http_h2ws_count_refusal(ngx_http_request_t *r, h2ws_transport transport);

/* Returns the zone of the WebSocket that `r` has opened. */
unsigned ngx_http_h2ws_note_opening(ngx_http_request_t *r);

/* ngx_http_h2ws_pages.c */
char *ngx_http_h2ws_set_status(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_http_h2ws_set_control(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
ngx_int_t ngx_http_h2ws_keep_names(ngx_conf_t *cf, ngx_http_h2ws_srv_conf_t *scf);

/* ngx_http_h2ws_send_page.c. It takes `page`, which may be NULL, and returns as a handler does. */
ngx_int_t ngx_http_h2ws_send_page(ngx_http_request_t *r, h2ws_page *page);

#endif
