/*
 * mod_h2ws: the h2ws engine in Apache httpd.
 *
 * An MPM thread accepts a connection and finishes its TLS handshake. The connection then leaves the
 * MPM for the child's one loop thread, which alone touches its socket and its engine. Each request
 * is a task that a worker runs on a secondary connection. A proxied WebSocket leaves its worker
 * after the handshake, and the loop relays it. So does one on HTTP/1.1; under prefork, the child's
 * one thread runs the loop for it.
 *
 * The folders go by thread, and each includes only the header of the one before it:
 *
 *   base/    any thread: settings, the error log, and the one lock;
 *   child/   any thread: what a child process counts and owns;
 *   worker/  the workers, and the task that they share with the loop;
 *   loop/    the loop's thread;
 *   proxy/   whichever thread runs mod_proxy, a worker or the MPM's;
 *   mpm/     the MPM's threads and the parent.
 */
#include "mpm/mpm.h"

static void
register_hooks(apr_pool_t *p)
{
    h2a_protocol_hooks();
    h2a_checks_hooks();
    h2a_log_hooks();
    h2a_siblings_hooks();
    h2a_quota_hooks();
    h2a_life_hooks();
    h2a_detach_hooks();
    h2a_link_hooks();
    h2a_request_hooks();
    h2a_input_hooks();
    h2a_output_hooks();
    h2a_tls_hooks();
    h2a_proxy_hooks();
    h2a_http1_hooks();
    h2a_variables_hooks();
    h2a_record_hooks();
    h2a_status_hooks();
    h2a_zones_hooks();
    h2a_pages_hooks();
    h2a_clients_hooks();
}

module h2ws_module = {
    STANDARD20_MODULE_STUFF,
    .create_dir_config = h2a_config_create,
    .merge_dir_config = h2a_config_merge,
    .cmds = h2a_commands,
    .register_hooks = register_hooks,
};
