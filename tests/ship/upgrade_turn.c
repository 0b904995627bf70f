/*
 * Relays a WebSocket on HTTP/1.1 by the manual's turn. The client is standard input and output, and
 * the backend is standard error.
 */
#include <h2ws_upgrade.h>

#include <string.h>
#include <unistd.h>

typedef struct {
    h2ws_upgrade *upgrade;
    bool backend_is_full, backend_is_done, reads_client;
} proxy;

static void
send_to_backend(proxy *p, const void *data, size_t size)
{
    p->backend_is_full = write(STDERR_FILENO, data, size) != (ssize_t)size;
}

/* The test cuts it from docs/embedding.md; the linter has none. */
#if __has_include("turn.inc")
#include "turn.inc"
#else
void on_client_bytes(proxy *p, const void *data, size_t size);
int take_turn(proxy *p);
#endif

static int
send_to_client(void *user, const void *data, size_t size)
{
    (void)user;
    return write(STDOUT_FILENO, data, size) == (ssize_t)size ? H2WS_OK : H2WS_CLOSED;
}

static void
fixed_mask(void *user, void *bytes, size_t size)
{
    (void)user;
    memset(bytes, '*', size);
}

int
main(void)
{
    static const h2ws_socket socket = {.send = send_to_client};
    static const h2ws_system system = {.random = fixed_mask};
    const h2ws_rules rules = {.max_message = 4};
    proxy p = {.upgrade = h2ws_upgrade_new(&rules, false, 0, &socket, &system, NULL)};
    char input[3];
    int result;

    while ((result = take_turn(&p)) == H2WS_OK && p.reads_client) {
        ssize_t size = read(STDIN_FILENO, input, sizeof input);

        if (size > 0) {
            on_client_bytes(&p, input, (size_t)size);
        } else {
            h2ws_upgrade_tell(p.upgrade, H2WS_CLIENT_ENDED);
        }
    }
    h2ws_upgrade_free(p.upgrade);
    return result != H2WS_CLOSED || !p.backend_is_done;
}
