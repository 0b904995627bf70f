/* What runs inside mod_proxy, on a worker for HTTP/2 and on the MPM's thread for HTTP/1.1. */
#ifndef H2A_PROXY_H
#define H2A_PROXY_H

#include "loop/loop.h"

void h2a_proxy_hooks(void);

/* ---- quota.c ---- */

struct proxy_worker;

/* Waits for a place, if the worker has a `max`. DECLINED, or the status to fail with. */
int h2a_quota_enter(request_rec *r, const struct proxy_worker *worker);
void h2a_quota_leave(request_rec *r);
/* Moves the request's place, if it has one, to its backend's link. */
void h2a_quota_keep(request_rec *r, h2a_link *backend);
void h2a_quota_hooks(void);

#endif
