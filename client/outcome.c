/* What the server did, as a message and an exit status. */
#include "cat.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *
find_field(const h2ws_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++) {
        if (!strcmp(head->fields[i].name.data, name))
            return head->fields[i].value.data;
    }
    return NULL;
}

static bool
was_offered(const char *list, const char *name)
{
    for (size_t size; list; list = list[size] ? list + size + 1 : NULL) {
        size = strcspn(list, ",");
        if (size == strlen(name) && !memcmp(list, name, size))
            return true;
    }
    return false;
}

static _Noreturn void
refused(const h2ws_head *head)
{
    const char *location = find_field(head, "location");

    fail(EXIT_REFUSED, "the server refused the WebSocket with status %d%s%s", head->status,
         location ? ", to " : "", location ? location : "");
}

void
check_upgrade(const h2ws_head *head)
{
    const char *upgrade = find_field(head, "upgrade"), *connection = find_field(head, "connection");

    if (head->status != 101)
        refused(head);
    if (!upgrade || strcasecmp(upgrade, "websocket") || !connection ||
        !strcasestr(connection, "upgrade"))
        fail(EXIT_REFUSED, "the server's 101 lacks Upgrade: websocket or Connection: Upgrade");
}

void
check_response(const session *s, const h2ws_head *head)
{
    const char *protocol = find_field(head, "sec-websocket-protocol");

    if (head->status >= 300)
        refused(head);
    if (protocol && !was_offered(s->opt.protocols, protocol))
        fail(EXIT_REFUSED, "the server chose the subprotocol \"%s\", which was not offered",
             protocol);
    if (s->opt.protocols && !protocol)
        fail(EXIT_REFUSED, "the server chose none of the subprotocols %s", s->opt.protocols);
    if (s->opt.verbose)
        fprintf(stderr, "open, status %d%s%s\n", head->status, protocol ? ", subprotocol " : "",
                protocol ? protocol : "");
}

_Noreturn void
explain_end(session *s)
{
    h2ws_cause cause = h2ws_stream_info(s->stream, H2WS_INFO_CAUSE);
    const char *error = h2ws_error_name(h2ws_stream_info(s->stream, H2WS_INFO_ERROR));
    unsigned code = h2ws_stream_info(s->stream, H2WS_INFO_CLOSE_CODE);
    exit_status status = s->phase == OPENING ? EXIT_REFUSED : EXIT_CLOSED;
    const char *what = s->phase == OPENING ? "the WebSocket did not open" : "closed with code 1006";

    drive(s);
    if (!s->heard)
        fail(EXIT_UNSUPPORTED, "the server closed the connection without speaking HTTP/2");
    if (code && code != CLOSE_NORMAL)
        fail(status, "closed with code %u%s", code, s->complaint);
    if (s->opt.http1)
        fail(status, "%s: the server ended the connection without a Close frame", what);
    switch (cause) {
    case H2WS_CAUSE_UNSUPPORTED:
        fail(EXIT_UNSUPPORTED, "the server speaks HTTP/2, but offers no extended CONNECT "
                               "(RFC 8441), which WebSockets need");
    case H2WS_CAUSE_PEER_RESET:
        fail(status, "%s: the server reset the stream with %s", what, error);
    case H2WS_CAUSE_REFUSED:
        fail(status, "%s: the server refused the stream, or is shutting down", what);
    case H2WS_CAUSE_CONNECTION_LOST:
        fail(status, "%s: the connection was lost", what);
    case H2WS_CAUSE_STREAM_ERROR:
    case H2WS_CAUSE_CONNECTION_ERROR:
        fail(status, "%s: HTTP/2 error %s%s", what, error, s->complaint);
    case H2WS_CAUSE_TIMEOUT:
        fail(EXIT_TIMEOUT, "timed out%s", s->complaint);
    default:
        fail(status, "%s: the server ended the stream without a Close frame", what);
    }
}

void
check_close(const session *s)
{
    if (s->close_code != CLOSE_NORMAL && s->close_code != CLOSE_NO_CODE)
        fail(EXIT_CLOSED, "closed with code %u%s%s", s->close_code, *s->close_reason ? ": " : "",
             s->close_reason);
    if (s->received < s->opt.messages)
        fail(EXIT_CLOSED, "closed after %" PRIu64 " of %" PRIu64 " messages", s->received,
             s->opt.messages);
}
