#include "cat.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char *
format_list(const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0) {
        perror("h2ws-cat");
        exit(EXIT_LOCAL);
    }
    return text;
}

char *
format_text(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void
print_lines(const char *text)
{
    for (; *text; text++) {
        if (*text != '\r')
            fputc(isprint((unsigned char)*text) || *text == '\n' ? *text : '?', stderr);
    }
}

void
fail(exit_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);

    /* It may quote the server, which must not steer the terminal or add lines to a log. */
    for (char *c = text; *c; c++) {
        if (!isprint((unsigned char)*c))
            *c = '?';
    }
    fprintf(stderr, "h2ws-cat: %s\n", text);
    exit(status);
}
