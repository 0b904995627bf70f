/* Who may use the control page: a person or a program on this machine, and never a web page. */
#include <strings.h>
#include <sys/socket.h>

#include "pages/control.h"

static bool
is_local(const h2ws_control *request)
{
    for (size_t i = 0; i < HW_COUNT(request->addresses); i++) {
        if ((i == 0 || request->addresses[i]) && !hw_is_local(request->addresses[i])) {
            return false;
        }
    }
    return true;
}

/* Behind a proxy on the same machine, every client in the world has a loopback address. */
static bool
came_by_proxy(const h2ws_control *request)
{
    static const char *const signs[] = {"forwarded",         "via",
                                        "x-forwarded-for",   "x-forwarded-host",
                                        "x-forwarded-proto", "x-real-ip"};

    for (size_t i = 0; i < HW_COUNT(signs); i++) {
        if (hw_fields_find(request->fields, request->count,
                           (h2ws_text){signs[i], strlen(signs[i])})) {
            return true;
        }
    }
    return false;
}

/* Whoever owns any other name can point it at this machine, and so share the page's origin. */
static bool
has_safe_name(const h2ws_control *request)
{
    char name[HW_CLIENT_TEXT + 2] = "", address[HW_CLIENT_TEXT];
    const struct sockaddr *peer = request->addresses[0];

    if (request->name.size && request->name.size < sizeof name) {
        memcpy(name, request->name.data, request->name.size);
    }
    /* No browser can connect to a UNIX socket, or leave the name out. */
    return (peer && peer->sa_family == AF_UNIX && !request->remote) || !request->name.size ||
           request->name_is_ours || HW_IS(request->name, "localhost") ||
           hw_client_parse(name, address);
}

static bool
is_own_origin(const h2ws_control *request, h2ws_text origin)
{
    const h2ws_field *host = HW_FIELD(request, "host");

    if (!host || host->value.size >= origin.size) {
        return false;
    }
    h2ws_text scheme = {origin.data, origin.size - host->value.size};
    return (HW_IS(scheme, "http://") || HW_IS(scheme, "https://")) &&
           !strncasecmp(origin.data + scheme.size, host->value.data, host->value.size);
}

/* A browser says what it will do with a response, and a page cannot make it lie. */
static bool
is_for_a_page(const h2ws_control *request)
{
    const h2ws_field *use = HW_FIELD(request, "sec-fetch-dest");
    const h2ws_field *site = HW_FIELD(request, "sec-fetch-site");

    for (size_t i = 0; i < request->count; i++) {
        if (HW_IS(request->fields[i].name, "origin") &&
            !is_own_origin(request, request->fields[i].value)) {
            return true;
        }
    }
    return use ? !HW_IS(use->value, "document")
               : site && !HW_IS(site->value, "none") && !HW_IS(site->value, "same-origin");
}

const char *
hw_control_forbids(const h2ws_control *request)
{
    if (!request->remote && !is_local(request)) {
        return "only clients on loopback or a UNIX socket are served";
    }
    if (!request->remote && came_by_proxy(request)) {
        return "a request that came through a proxy is not served";
    }
    if (!has_safe_name(request)) {
        return "Host must be localhost, an address, or a name of this server with no wildcard";
    }
    return is_for_a_page(request) ? "a request that a web page made is not served" : NULL;
}
