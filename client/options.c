/* The command line and its URL. What is parsed lives as long as the process. */
#include "cat.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char usage[] =
    "usage: h2ws-cat [OPTION...] wss://HOST[:PORT]/PATH\n"
    "Opens a WebSocket over HTTP/2, sends each line of input and prints each message.\n"
    "ws:// is cleartext HTTP/2 with prior knowledge.\n"
    "\n"
    "      --http1.1               use HTTP/1.1 instead; it never falls back by itself\n"
    "  -H, --header 'NAME: VALUE'  add a request header\n"
    "  -p, --protocol NAME         offer a subprotocol\n"
    "  -b, --binary                send binary messages, not text\n"
    "  -n, --messages N            close after N messages; fewer is a failure\n"
    "  -w, --wait SECONDS          without -n, listen this long after the input ends [1]\n"
    "  -t, --timeout SECONDS       for opening, for closing, and for -n [10]\n"
    "  -k, --insecure              do not verify the server's certificate\n"
    "      --cacert FILE           trust these certificates instead of the system's\n"
    "      --cert FILE, --key FILE present a client certificate\n"
    "      --connect HOST[:PORT]   connect there instead of the URL's host\n"
    "  -v, --verbose               trace frames, or the handshake, on standard error\n"
    "  -h, --help    -V, --version\n"
    "\n"
    "Exit status: 0 closed normally, 1 local error, 2 usage, 3 no connection, 4 TLS,\n"
    "5 the protocol is not offered, 6 refused, 7 closed abnormally, 8 timeout.\n";

enum { OPT_CACERT = 256, OPT_CERT, OPT_KEY, OPT_CONNECT, OPT_HTTP1 };
enum { SCHEME, AUTHORITY, PATH, PSEUDO_FIELDS };

static const struct option long_options[] = {
    {"http1.1", no_argument, NULL, OPT_HTTP1},
    {"header", required_argument, NULL, 'H'},
    {"protocol", required_argument, NULL, 'p'},
    {"binary", no_argument, NULL, 'b'},
    {"messages", required_argument, NULL, 'n'},
    {"wait", required_argument, NULL, 'w'},
    {"timeout", required_argument, NULL, 't'},
    {"insecure", no_argument, NULL, 'k'},
    {"cacert", required_argument, NULL, OPT_CACERT},
    {"cert", required_argument, NULL, OPT_CERT},
    {"key", required_argument, NULL, OPT_KEY},
    {"connect", required_argument, NULL, OPT_CONNECT},
    {"verbose", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {NULL, 0, NULL, 0},
};

static h2ws_field
field(const char *name, const char *value)
{
    return (h2ws_field){{name, strlen(name)}, {value, strlen(value)}};
}

char *
trim(char *text)
{
    char *end = text + strlen(text);

    while (end > text && isblank((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

/* 0 unless all of `text` is a whole number. */
static uint64_t
whole_number(const char *text)
{
    return text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
}

static uint64_t
milliseconds(const char *option, const char *text)
{
    const double year = 365 * 86400e3;
    char *unit;
    double value = strtod(text, &unit);
    bool is_number = unit != text && value >= 0;

    unit += strspn(unit, " ");
    if (!*unit || !strcasecmp(unit, "s"))
        value *= 1000;
    else if (!strcasecmp(unit, "m"))
        value *= 60000;
    else if (strcasecmp(unit, "ms"))
        is_number = false;
    if (!is_number)
        fail(EXIT_USAGE, "%s takes a time such as 2, 0.5s, 200ms or 1m, not \"%s\"", option, text);
    return value < year ? value : year;
}

static address
parse_address(const char *text, const char *default_port)
{
    char *host = format_text("%s", text), *rest = host + strcspn(host, ":");

    if (*host == '[') {
        rest = strchr(++host, ']');
        if (!rest || (rest[1] && rest[1] != ':'))
            fail(EXIT_USAGE, "\"%s\" is not [IPv6 address] or [IPv6 address]:PORT", text);
        *rest++ = '\0';
    }
    if (*rest)
        *rest++ = '\0';
    if (!*host)
        fail(EXIT_USAGE, "no host in \"%s\"", text);
    /* OpenSSL would take it for a pattern, which a certificate for any subdomain matches. */
    if (*host == '.')
        fail(EXIT_USAGE, "the host in \"%s\" starts with a dot", text);
    if (*rest && (whole_number(rest) < 1 || whole_number(rest) > 65535))
        fail(EXIT_USAGE, "the port in \"%s\" is not a number from 1 to 65535", text);
    return (address){host, *rest ? rest : default_port};
}

/* The path and query, with what a browser would percent-encode. */
static char *
parse_path(const char *text)
{
    char *path = format_text("%*s", (int)strlen(text) * 3 + 1, ""), *out = path;

    if (*text != '/')
        *out++ = '/';
    for (; *text && *text != '#'; text++) {
        unsigned char c = *text;

        out += sprintf(out, isgraph(c) ? "%c" : "%%%02X", c);
    }
    *out = '\0';
    return path;
}

static void
parse_url(options *opt, const char *url)
{
    opt->tls = !strncasecmp(url, "wss://", 6) || !strncasecmp(url, "https://", 8);
    if (!opt->tls && strncasecmp(url, "ws://", 5) && strncasecmp(url, "http://", 7))
        fail(EXIT_USAGE, "the URL must start with wss:// or ws://, unlike \"%s\"", url);

    const char *start = strstr(url, "://") + 3;
    int size = strcspn(start, "/?#");
    char *authority = format_text("%.*s", size, start);

    if (strchr(authority, '@'))
        fail(EXIT_USAGE, "the URL cannot hold credentials; use -H 'Authorization: ...'");
    opt->origin = parse_address(authority, opt->tls ? "443" : "80");
    opt->fields[SCHEME] = field(":scheme", opt->tls ? "https" : "http");
    opt->fields[PATH] = field(":path", parse_path(start + size));
    if (!opt->fields[AUTHORITY].name.data)
        opt->fields[AUTHORITY] = field(":authority", authority);
}

static void
add_protocols(options *opt, char *names)
{
    for (char *name = strtok(names, ", \t"); name; name = strtok(NULL, ", \t")) {
        char *earlier = opt->protocols;

        opt->protocols = format_text("%s%s%s", earlier ? earlier : "", earlier ? "," : "", name);
        free(earlier);
    }
}

static void
add_header(options *opt, char *header)
{
    char *colon = strchr(header, ':');

    if (!colon || colon == header)
        fail(EXIT_USAGE, "-H takes 'Name: value', not \"%s\"", header);
    *colon = '\0';

    char *name = trim(header), *value = trim(colon + 1);

    /* The engine would mend these silently, and send something other than what was asked. */
    for (char *c = name; *c; c++) {
        *c = tolower((unsigned char)*c);
        if (!isalnum((unsigned char)*c) && !strchr("!#$%&'*+-.^_`|~", *c))
            fail(EXIT_USAGE, "a header's name cannot hold \"%c\"", *c);
    }
    if (strpbrk(value, "\r\n"))
        fail(EXIT_USAGE, "the header %s holds a line break", name);

    if (!strcmp(name, "host"))
        opt->fields[AUTHORITY] = field(":authority", value);
    else if (!strcmp(name, "sec-websocket-protocol"))
        add_protocols(opt, value);
    else if (!strcmp(name, "sec-websocket-extensions"))
        fail(EXIT_USAGE, "h2ws-cat speaks no WebSocket extension, so it cannot offer one");
    else
        opt->fields[opt->field_count++] = field(name, value);
}

void
parse_options(options *opt, int argc, char **argv)
{
    const char *peer = NULL;
    int option;

    *opt = (options){.timeout = 10000, .wait = 1000, .field_count = PSEUDO_FIELDS};
    opt->fields = calloc(PSEUDO_FIELDS + argc, sizeof(h2ws_field));
    if (!opt->fields)
        fail(EXIT_LOCAL, "out of memory");

    while ((option = getopt_long(argc, argv, "H:p:bn:w:t:kvhV", long_options, NULL)) != -1) {
        switch (option) {
        case OPT_HTTP1:
            opt->http1 = true;
            break;
        case 'H':
            add_header(opt, optarg);
            break;
        case 'p':
            add_protocols(opt, optarg);
            break;
        case 'b':
            opt->binary = true;
            break;
        case 'n':
            if (!(opt->messages = whole_number(optarg)))
                fail(EXIT_USAGE, "--messages takes a number from 1, not \"%s\"", optarg);
            break;
        case 'w':
            opt->wait = milliseconds("--wait", optarg);
            break;
        case 't':
            if (!(opt->timeout = milliseconds("--timeout", optarg)))
                fail(EXIT_USAGE, "--timeout must be at least 1ms; \"inf\" waits for ever");
            break;
        case 'k':
            opt->insecure = true;
            break;
        case OPT_CACERT:
            opt->cacert = optarg;
            break;
        case OPT_CERT:
            opt->cert = optarg;
            break;
        case OPT_KEY:
            opt->key = optarg;
            break;
        case OPT_CONNECT:
            peer = optarg;
            break;
        case 'v':
            opt->verbose = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        case 'V':
            puts("h2ws-cat " H2WS_VERSION);
            exit(0);
        default:
            fail(EXIT_USAGE, "see h2ws-cat --help");
        }
    }
    if (optind != argc - 1)
        fail(EXIT_USAGE, "give one URL, such as wss://example.com/chat; see h2ws-cat --help");
    if (opt->key && !opt->cert)
        fail(EXIT_USAGE, "--key needs --cert");

    parse_url(opt, argv[optind]);
    opt->peer = peer ? parse_address(peer, opt->origin.port) : opt->origin;
    if (opt->protocols)
        opt->fields[opt->field_count++] = field("sec-websocket-protocol", opt->protocols);
}
