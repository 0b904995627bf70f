/* What runs inside mod_proxy, on a worker for HTTP/2 and on the MPM's thread for HTTP/1.1. */
#ifndef H2A_PROXY_H
#define H2A_PROXY_H

#include "loop/loop.h"

#include <mod_proxy.h>

void h2a_proxy_hooks(void);

/* ---- quota.c ---- */

/* Waits for a place, if the worker has a `max`. DECLINED, or the status to fail with. */
int h2a_quota_enter(request_rec *r, const proxy_worker *worker);
void h2a_quota_leave(request_rec *r);
/* Moves the request's place, if it has one, to its backend's link. */
void h2a_quota_keep(request_rec *r, h2a_link *backend);
void h2a_quota_hooks(void);

/* ---- wstunnel.c ---- */

/* Whether mod_proxy_wstunnel would take this request, and mod_proxy_http can in its place. */
bool h2a_wstunnel_would_relay(request_rec *r, const char *url);
/* A scheme handler that gives the request to mod_proxy_http. */
int h2a_wstunnel_bypass(request_rec *r, proxy_worker *worker, proxy_server_conf *conf, char *url,
                        const char *proxy_host, apr_port_t proxy_port);
void h2a_wstunnel_hooks(void);

#endif
