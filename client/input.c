/* Standard input, from bytes to one message for each line. */
#include "cat.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

void
read_input(session *s)
{
    s->in.end -= s->in.start;
    memmove(s->in.data, s->in.data + s->in.start, s->in.end);
    s->in.start = 0;

    ssize_t size = read(STDIN_FILENO, s->in.data + s->in.end, sizeof(s->in.data) - s->in.end);

    if (size < 0 && errno != EAGAIN)
        fail(EXIT_LOCAL, "cannot read the input: %s", strerror(errno));
    s->in.end += size > 0 ? size : 0;
    s->in.ended = !size;
}

void
send_lines(session *s)
{
    s->in.blocked = false;
    while (s->in.start < s->in.end) {
        char *line = s->in.data + s->in.start;
        size_t left = s->in.end - s->in.start;
        char *newline = memchr(line, '\n', left);
        bool last = newline || s->in.ended;

        if (!last && left < sizeof(s->in.data))
            return;

        /* A line longer than the buffer goes in fragments. One byte stays, as it may be a CR. */
        size_t taken = newline ? (size_t)(newline - line) + 1 : left - !last;
        size_t size = taken - (newline != NULL);

        if (newline && size && newline[-1] == '\r' && !s->opt.binary)
            size--;

        int result =
            h2ws_ws_send(s->stream, s->opt.binary ? H2WS_BINARY : H2WS_TEXT, line, size, last);

        if (result == H2WS_INVALID)
            fail(EXIT_LOCAL, "the input is not UTF-8; -b sends it as binary");
        if (result != H2WS_OK) {
            s->in.blocked = true;
            return;
        }
        s->in.start += taken;
    }
}
