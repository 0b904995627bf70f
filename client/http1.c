/* The text of the opening handshake on HTTP/1.1 (RFC 6455 4.1, RFC 9112). */
#include "cat.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* In the usual letter case, since some servers know no other. */
static char *
spell(const char *name)
{
    char *text = format_text("%s", name);

    for (char *c = text; *c; c++) {
        if (c == text || c[-1] == '-')
            *c = (char)toupper((unsigned char)*c);
    }
    if (!strncmp(text, "Sec-Websocket-", strlen("Sec-Websocket-")))
        text[strlen("Sec-Web")] = 'S';
    return text;
}

char *
format_request(const h2ws_head *head)
{
    char *text =
        format_text("GET %s HTTP/1.1\r\nHost: %s\r\n", head->path.data, head->authority.data);

    for (size_t i = 0; i <= head->count; i++) {
        char *before = text, *name = i < head->count ? spell(head->fields[i].name.data) : NULL;

        text = name ? format_text("%s%s: %s\r\n", before, name, head->fields[i].value.data)
                    : format_text("%s\r\n", before);
        free(name);
        free(before);
    }
    return text;
}

static h2ws_field
parse_field(char *line)
{
    char *value = strchr(line, ':');

    if (!value)
        fail(EXIT_REFUSED, "the server's response has a line that is no header: %s", line);
    *value++ = '\0';
    for (char *c = line; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    value = trim(value);
    return (h2ws_field){{line, strlen(line)}, {value, strlen(value)}};
}

h2ws_head
parse_response(char *text)
{
    h2ws_field *fields = calloc(strlen(text) / 2 + 1, sizeof(*fields));
    const char *start = strtok(text, "\r\n");
    h2ws_head head = {.fields = fields,
                      .status = (int)strtol(start + strcspn(start, " "), NULL, 10)};

    if (!fields)
        fail(EXIT_LOCAL, "out of memory");
    if (head.status < 100 || head.status > 999)
        fail(EXIT_UNSUPPORTED, "the server's response has no status: %s", start);
    for (char *line; (line = strtok(NULL, "\r\n"));)
        fields[head.count++] = parse_field(line);
    return head;
}
