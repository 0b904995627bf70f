/* What runs inside mod_proxy, on a worker for HTTP/2 and on the MPM's thread for HTTP/1.1. */
#ifndef H2A_PROXY_H
#define H2A_PROXY_H

#include "loop/loop.h"

#include <dlfcn.h>

#include <mod_proxy.h>

/* Sends the 101 whose fields are in `r`, and has the loop relay to `backend`. Returns OK. */
int h2a_proxy_upgrade(request_rec *r, h2a_link *backend);
void h2a_proxy_hooks(void);

/* ---- multiplex.c, answer.c: mod_proxy_http's work, for a WebSocket on a shared connection ---- */

/* One of mod_proxy's functions. By name, because it may be loaded later, or not at all. */
#define H2A_PROXY(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

typedef struct {
    request_rec *r;
    proxy_worker *worker;
    proxy_server_conf *conf;
    char *url;
    const char *name; /* of the backend, for the log */
    char port[32];    /* ours, with its colon, unless it is the default */
    h2a_call *call;
    bool tls;
} h2a_attempt;

/* For lbmethod=bytraffic. All threads and children share the worker's record. */
#define H2A_COUNT_BYTES(attempt, field, size)                                                      \
    __atomic_fetch_add(&(attempt)->worker->s->field, (apr_off_t)(size), __ATOMIC_RELAXED)

/* A scheme handler for a request that may upgrade. */
int h2a_multiplex_serve(request_rec *r, proxy_worker *worker, proxy_server_conf *conf, char *url);
void h2a_multiplex_hooks(void);
/* Passes on the response that starts with `head`, and returns as a scheme handler does. */
int h2a_answer_pass(const h2a_attempt *attempt, h2ws_text head);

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
void h2a_wstunnel_let_sleep(h2a_task *task);
void h2a_wstunnel_hooks(void);

#endif
