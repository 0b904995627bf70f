/* One WebSocket between standard input and output, from its request to its exit status. */
#include "cat.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;

static void
on_interrupt(int signal)
{
    interrupted = signal;
}

static void
enter(session *s, phase phase, uint64_t limit)
{
    s->phase = phase;
    s->deadline = limit == H2WS_NEVER ? H2WS_NEVER : h2ws_now() + limit;
}

static void
start_closing(session *s)
{
    h2ws_ws_close(s->stream, CLOSE_NORMAL, NULL);
    enter(s, CLOSING, s->opt.timeout);
}

static void
print_messages(session *s)
{
    h2ws_message message;
    int result = H2WS_OK;

    while (s->phase != DONE && (result = h2ws_ws_receive(s->stream, &message)) == H2WS_OK) {
        if (message.opcode == H2WS_CLOSE) {
            s->close_code = message.close_code;
            snprintf(s->close_reason, sizeof(s->close_reason), "%.*s", (int)message.size,
                     message.size ? (const char *)message.data : "");
            enter(s, DONE, H2WS_LINGER);
        } else if (message.opcode < H2WS_CLOSE &&
                   (!s->opt.messages || s->received < s->opt.messages)) {
            if (message.size)
                fwrite(message.data, 1, message.size, stdout);
            putchar('\n');
            if (++s->received == s->opt.messages)
                start_closing(s);
        }
    }
    if (fflush(stdout) || ferror(stdout))
        fail(EXIT_LOCAL, "cannot write the output: %s", strerror(errno));
    if (result != H2WS_OK && result != H2WS_AGAIN)
        explain_end(s);
}

static void
on_deadline(session *s)
{
    switch (s->phase) {
    case OPENING:
        fail(EXIT_TIMEOUT, "timed out waiting for the server's response");
    case LISTENING:
        if (s->opt.messages)
            fail(EXIT_TIMEOUT, "timed out after %" PRIu64 " of %" PRIu64 " messages", s->received,
                 s->opt.messages);
        start_closing(s);
        break;
    case CLOSING:
        fail(EXIT_TIMEOUT, "timed out waiting for the server's Close frame");
    default:
        s->lost = true;
    }
}

void
on_event(void *user, const h2ws_event *event)
{
    session *s = user;

    if (event->type == H2WS_EVENT_HEAD && s->phase == OPENING && event->head->status >= 200) {
        /* The gateway has checked the server's own response. */
        if (!s->gateway || event->head->status >= 300)
            check_response(s, event->head);
        enter(s, TALKING, H2WS_NEVER);
    }
}

static void
advance(session *s)
{
    drive(s);
    if (s->phase != OPENING)
        print_messages(s);
    else if (h2ws_stream_closed(s->stream))
        explain_end(s);

    if (interrupted && s->phase == OPENING)
        raise(interrupted);
    if (interrupted && s->phase < CLOSING)
        start_closing(s);
    if (h2ws_now() >= s->deadline)
        on_deadline(s);
    if (s->phase == TALKING)
        send_lines(s);
    drive(s);
    if (s->phase == TALKING && s->in.ended && !s->in.blocked && s->out.start == s->out.end &&
        !h2ws_stream_info(s->stream, H2WS_INFO_UNSENT))
        enter(s, LISTENING, s->opt.messages ? s->opt.timeout : s->opt.wait);
}

static void
wait_for_io(session *s)
{
    bool talking = s->phase == TALKING;
    bool has_output = s->out.start < s->out.end ||
                      (talking && s->in.blocked && h2ws_stream_info(s->stream, H2WS_INFO_ROOM));
    struct pollfd fds[] = {
        {BIO_get_fd(s->bio, NULL), POLLIN | (has_output ? POLLOUT : 0), 0},
        {talking && !s->in.ended && !s->in.blocked ? STDIN_FILENO : -1, POLLIN, 0},
    };
    uint64_t engine = h2ws_conn_deadline(s->conn), time = h2ws_now();
    uint64_t deadline = engine < s->deadline ? engine : s->deadline;
    uint64_t ms = deadline > time ? deadline - time : 0;

    /* A second at most, for a signal that comes just before the call. */
    poll(fds, 2, ms < 1000 ? ms : 1000);
    if (fds[0].revents)
        read_transport(s);
    if (fds[1].revents)
        read_input(s);
}

/* RFC 6455 7.1.1: on HTTP/1.1 it is for the server to close the connection. */
static bool
is_over(const session *s)
{
    return s->phase == DONE && (s->lost || (!s->gateway && h2ws_stream_closed(s->stream)));
}

int
main(int argc, char **argv)
{
    static session s;
    /* The first signal closes the WebSocket properly, and a second one kills. */
    struct sigaction interrupt = {.sa_handler = on_interrupt,
                                  .sa_flags = SA_RESETHAND | SA_RESTART};

    parse_options(&s.opt, argc, argv);
    signal(SIGPIPE, SIG_IGN);
    enter(&s, OPENING, s.opt.timeout);
    open_websocket(&s);
    sigaction(SIGINT, &interrupt, NULL);
    sigaction(SIGTERM, &interrupt, NULL);

    for (advance(&s); !is_over(&s); advance(&s))
        wait_for_io(&s);
    h2ws_conn_abort(s.conn, H2WS_NO_ERROR);
    drive(&s);
    BIO_free_all(s.bio);

    check_close(&s);
    return 0;
}
