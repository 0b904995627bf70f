#include "status/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>

#define UNIX "unix:"

static void
ipv6_text(const struct in6_addr *address, char text[HW_CLIENT_TEXT])
{
    bool mapped = IN6_IS_ADDR_V4MAPPED(address);

    inet_ntop(mapped ? AF_INET : AF_INET6, address->s6_addr + (mapped ? 12 : 0), text,
              HW_CLIENT_TEXT);
}

void
hw_client_text(const struct sockaddr *address, char text[HW_CLIENT_TEXT])
{
    int family = address ? address->sa_family : AF_UNSPEC;

    if (family == AF_INET) {
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, text, HW_CLIENT_TEXT);
    } else if (family == AF_INET6) {
        ipv6_text(&((const struct sockaddr_in6 *)address)->sin6_addr, text);
    } else {
        snprintf(text, HW_CLIENT_TEXT, "%s", family == AF_UNIX ? UNIX : "");
    }
}

static void
join(const char *ip, unsigned port, char text[HW_BACKEND_TEXT])
{
    /* With a precision of 0, a port of 0 has no digits. */
    snprintf(text, HW_BACKEND_TEXT, strchr(ip, ':') ? "[%s]:%.0u" : "%s:%.0u", ip, port);
}

void
hw_backend_text(const struct sockaddr *address, char text[HW_BACKEND_TEXT])
{
    const struct sockaddr_un *local = (const struct sockaddr_un *)address;
    int family = address ? address->sa_family : AF_UNSPEC;
    char ip[HW_CLIENT_TEXT];

    hw_client_text(address, ip);
    if (family == AF_INET) {
        join(ip, ntohs(((const struct sockaddr_in *)address)->sin_port), text);
    } else if (family == AF_INET6) {
        join(ip, ntohs(((const struct sockaddr_in6 *)address)->sin6_port), text);
    } else if (family == AF_UNIX) {
        snprintf(text, HW_BACKEND_TEXT, UNIX "%.*s", (int)sizeof local->sun_path, local->sun_path);
    } else {
        text[0] = '\0';
    }
}

static bool
parse_ip(const char *typed, size_t size, char text[HW_CLIENT_TEXT])
{
    bool brackets = size >= 2 && typed[0] == '[' && typed[size - 1] == ']';
    struct in6_addr address;

    size -= brackets ? 2 : 0;
    if (size >= HW_CLIENT_TEXT) {
        return false;
    }
    snprintf(text, HW_CLIENT_TEXT, "%.*s", (int)size, typed + brackets);
    if (inet_pton(AF_INET6, text, &address) == 1) {
        ipv6_text(&address, text);
        return true;
    }
    return inet_pton(AF_INET, text, &address) == 1 &&
           inet_ntop(AF_INET, &address, text, HW_CLIENT_TEXT);
}

bool
hw_client_parse(const char *typed, char text[HW_CLIENT_TEXT])
{
    memcpy(text, UNIX, sizeof UNIX);
    return !strcasecmp(typed, UNIX) || parse_ip(typed, strlen(typed), text);
}

bool
hw_backend_parse(const char *typed, char text[HW_BACKEND_TEXT])
{
    const char *colon = strrchr(typed, ':');
    char ip[HW_CLIENT_TEXT], *end = NULL;
    unsigned long port = 0;

    if (!strncasecmp(typed, UNIX, strlen(UNIX))) {
        const char *path = typed + strlen(UNIX);

        /* A colon may end it, as in nginx's proxy_pass. */
        int size = (int)strlen(path) - (colon >= path && !colon[1]);
        return size && snprintf(text, HW_BACKEND_TEXT, UNIX "%.*s", size, path) < HW_BACKEND_TEXT;
    }
    if (!parse_ip(typed, strlen(typed), ip)) {
        port = colon && colon[1] >= '0' && colon[1] <= '9' ? strtoul(colon + 1, &end, 10) : 0;
        if (!port || port > UINT16_MAX || *end || !parse_ip(typed, (size_t)(colon - typed), ip)) {
            return false;
        }
    }
    join(ip, (unsigned)port, text);
    return true;
}

bool
hw_is_local(const struct sockaddr *address)
{
    char text[HW_CLIENT_TEXT];

    hw_client_text(address, text);
    return !strncmp(text, "127.", 4) || !strcmp(text, "::1") || !strcmp(text, UNIX);
}
