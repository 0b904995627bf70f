/*
 * With "ProxyWebsocketFallbackToProxyHttp Off", mod_proxy_wstunnel relays on its thread, and starts
 * before the backend has answered. No hook could stop it, so mod_proxy_http gets the request.
 */
#include "proxy/proxy.h"

static proxy_HOOK_check_trans_t *wstunnel_checks;
static proxy_HOOK_scheme_handler_t *http_handler;

/* That check declines wherever mod_proxy_wstunnel leaves the work to mod_proxy_http. */
bool
h2a_wstunnel_would_relay(request_rec *r, const char *url)
{
    return wstunnel_checks && http_handler && wstunnel_checks(r, url) == OK;
}

int
h2a_wstunnel_bypass(request_rec *r, proxy_worker *worker, proxy_server_conf *conf, char *url,
                    const char *proxy_host, apr_port_t proxy_port)
{
    return http_handler(r, worker, conf, url, proxy_host, proxy_port);
}

/* Without mod_proxy_http it does relay, and polls the stream's socket, which is always ready. */
void
h2a_wstunnel_let_sleep(h2a_task *task)
{
    apr_os_file_t fd;
    apr_pollfd_t input;

    if (wstunnel_checks && !http_handler &&
        ap_get_pollfd_from_conn(task->c, &input, NULL) == APR_SUCCESS) {
        apr_os_file_get(&fd, input.desc.f);
        h2a_stream_stand_in(&task->loan, fd);
    }
}

/* The entries of all hooks differ only in the type of their function. NULL if it has none. */
static const void *
find_hook(const char *list_name, const char *module)
{
    apr_array_header_t *(*list)(void) = dlsym(RTLD_DEFAULT, list_name);
    const apr_array_header_t *hooks = list ? list() : NULL;

    for (int i = 0; hooks && i < hooks->nelts; i++) {
        const proxy_LINK_check_trans_t *hook = &APR_ARRAY_IDX(hooks, i, proxy_LINK_check_trans_t);

        if (strcmp(hook->szName, module) == 0) {
            return hook;
        }
    }
    return NULL;
}

static int
post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp, server_rec *s)
{
    const proxy_LINK_check_trans_t *check =
        find_hook("proxy_hook_get_check_trans", "mod_proxy_wstunnel.c");
    const proxy_LINK_scheme_handler_t *handler =
        find_hook("proxy_hook_get_scheme_handler", "mod_proxy_http.c");

    wstunnel_checks = check ? check->pFunc : NULL;
    http_handler = handler ? handler->pFunc : NULL;
    return OK;
}

void
h2a_wstunnel_hooks(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}
