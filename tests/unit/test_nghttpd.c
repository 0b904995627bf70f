/* The client role against a real nghttpd, on loopback. */
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "script.h"

enum { PATIENCE = 60 * SECOND, STREAMS = 12, UPLOAD = 300000 };

static pid_t nghttpd;
static int peer;

static uint16_t
free_port(struct sockaddr_in *address)
{
    socklen_t size = sizeof(*address);
    int probe = socket(AF_INET, SOCK_STREAM, 0);

    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    equal(bind(probe, (struct sockaddr *)address, size), 0);
    equal(getsockname(probe, (struct sockaddr *)address, &size), 0);
    close(probe);
    return ntohs(address->sin_port);
}

/* It serves the engine's folder, with padding, trailers, small windows and few streams. */
static void
start_nghttpd(void)
{
    struct sockaddr_in address;
    const char *port = text("%u", free_port(&address));

    nghttpd = fork();
    holds(nghttpd >= 0);
    if (nghttpd == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("/usr/sbin/nghttpd", "nghttpd", "--no-tls", "--address=127.0.0.1", "--htdocs=engine",
              "--echo-upload", "--padding=7", "--trailer=x-t: 1", "--window-bits=12",
              "--max-concurrent-streams=3", "--header-table-size=200", port, (char *)NULL);
        _exit(1);
    }
    for (int waited = 0;; waited += 10) {
        peer = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(peer, (struct sockaddr *)&address, sizeof(address)) == 0) {
            return;
        }
        close(peer);
        holds(waited < PATIENCE && waitpid(nghttpd, NULL, WNOHANG) == 0);
        poll(NULL, 0, 10);
    }
}

static void
stop_nghttpd(void)
{
    close(peer);
    kill(nghttpd, SIGKILL);
    waitpid(nghttpd, NULL, 0);
}

/* Sends all output, and then feeds one read. */
static void
exchange(void)
{
    static uint8_t buffer[65536];
    ssize_t size;

    while ((size = (ssize_t)h2ws_conn_output(script.conn, buffer, sizeof(buffer), NULL)) > 0) {
        equal(send(peer, buffer, size, MSG_NOSIGNAL), size);
    }
    equal(poll(&(struct pollfd){peer, POLLIN, 0}, 1, PATIENCE), 1);
    size = read(peer, buffer, sizeof(buffer));
    holds(size > 0);
    h2ws_conn_feed(script.conn, buffer, size);
    pull_events();
}

/* Writes `upload` bytes of `content` while it reads the response, which must be `size` of them. */
static void
transfer(uint32_t id, const uint8_t *content, size_t upload, size_t size)
{
    for (size_t written = 0, received = 0;; exchange()) {
        uint8_t piece[5000];
        ptrdiff_t count;

        while (written < upload &&
               (count = h2ws_stream_write(stream(id), content + written, upload - written)) > 0) {
            written += count;
        }
        while ((count = h2ws_stream_read(stream(id), piece, sizeof(piece))) > 0) {
            holds(received + count <= size && memcmp(piece, content + received, count) == 0);
            received += count;
        }
        if (count != H2WS_AGAIN) {
            equal(count, H2WS_END);
            equal(received, size);
            equal(info(id, CAUSE), H2WS_CAUSE_COMPLETE);
            equal(head(id)->status, 200);
            return;
        }
    }
}

#define FETCH(method, path)                                                                        \
    "[:method: " method "][:scheme: http][:authority: a.test][:path: " path "]"

TEST_ONCE(a_client_downloads_uploads_and_cancels_against_nghttpd)
{
    static uint8_t content[UPLOAD];
    FILE *file = fopen("engine/h2ws.h", "rb");
    uint32_t id;

    holds(file);
    size_t size = fread(content, 1, sizeof(content), file);
    equal(fclose(file), 0);

    start(H2WS_CLIENT);
    set(H2WS_OPT_WINDOW, 8000);
    start_nghttpd();
    exchange();

    for (id = 1; id < 2 * STREAMS; id += 2) {
        request(id, text(FETCH("GET", "/h2ws.h") "[x-id: %u]", id % 3), H2WS_NO_BODY);
    }
    for (id = 1; id < 2 * STREAMS; id += 2) {
        transfer(id, content, 0, size);
        same_text(head_text(h2ws_stream_trailers(stream(id))), "[x-t: 1]");
    }

    request(id, FETCH("GET", "/h2ws.h"), H2WS_NO_BODY);
    while (!head(id)) {
        exchange();
    }
    release(id);

    for (size_t i = 0; i < UPLOAD; i++) {
        content[i] = i % 251;
    }
    id += 2;
    request(id, text(FETCH("POST", "/") "[content-length: %u][x-big: #20000]", UPLOAD),
            H2WS_NO_TRAILERS);
    transfer(id, content, UPLOAD, UPLOAD);

    id += 2;
    request(id, FETCH("HEAD", "/h2ws.h"), H2WS_NO_BODY);
    transfer(id, content, 0, 0);
    equal(head(id)->content_length, size);

    stop_nghttpd();
    logged_nothing();
}
