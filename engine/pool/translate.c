/* Between the HTTP/1.1 text that a host speaks to its backend, and extended CONNECT. */
#include <ctype.h>
#include <stdio.h>

#include "h2ws_upgrade.h"
#include "http/rules.h"
#include "pool/pool.h"

/*
 * Many servers answer a head that they cannot take with a connection error, which would let one
 * client end its neighbours' sockets. Any server takes this much, in ASCII.
 */
enum { LARGEST_REQUEST = 8000, FIELD_OVERHEAD = 32 };

enum { METHOD, PROTOCOL, SCHEME, AUTHORITY, PATH, PSEUDO_FIELDS };

static bool
is_within(h2ws_text text, char least, const char *but)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < least || text.data[i] > '~' || (*but && strchr(but, text.data[i]))) {
            return false;
        }
    }
    return true;
}

/* Cuts off what comes before `end`. False if that is missing. */
static bool
take(h2ws_text *rest, char end, h2ws_text *taken)
{
    const char *at = rest->size ? memchr(rest->data, end, rest->size) : NULL;

    if (at) {
        *taken = (h2ws_text){rest->data, (size_t)(at - rest->data)};
        *rest = (h2ws_text){at + 1, rest->size - taken->size - 1};
    }
    return at;
}

static bool
take_line(h2ws_text *rest, h2ws_text *line)
{
    return take(rest, '\n', line) && line->size && line->data[--line->size] == '\r';
}

typedef struct {
    unsigned hosts, keys, upgrades, connections;
    bool websocket, odd;
} findings;

static void
read_field(h2ws_field field, hw_connect *connect, findings *found)
{
    h2ws_text name = field.name, value = field.value;

    found->odd |= !hw_is_token(name) || !is_within(value, ' ', "");
    if (HW_IS(name, "host")) {
        found->hosts++;
        found->odd |= !value.size || !is_within(value, '!', "@/?#\\\"<>^`{|}");
        connect->fields[AUTHORITY].value = value;
    } else if (HW_IS(name, "sec-websocket-key")) {
        found->keys++;
        found->odd |= value.size != sizeof connect->key.text - 1;
        memcpy(connect->key.text, value.data, hw_min(value.size, sizeof connect->key.text - 1));
    } else if (HW_IS(name, "upgrade")) {
        found->upgrades++;
        found->websocket |= h2ws_upgrade_is_websocket(value);
        found->odd |= !HW_IS(value, "websocket");
    } else if (HW_IS(name, "connection")) {
        found->connections++;
        found->odd |= !HW_IS(value, "upgrade") && !HW_IS(value, "keep-alive, upgrade");
    } else if (HW_IS(name, "content-length")) {
        found->odd |= hw_parse_number(value) != 0;
    } else if (HW_IS(name, "transfer-encoding") || HW_IS(name, "expect") || HW_IS(name, "te") ||
               connect->count == HW_MOST_FIELDS) {
        found->odd = true;
    } else {
        connect->fields[connect->count++] = field;
    }
}

hw_request_kind
hw_translate_request(h2ws_text request, bool tls, hw_connect *connect)
{
    h2ws_text rest = request, line, method, path;
    findings found = {0};
    h2ws_field field;

    if (!take_line(&rest, &line) || !take(&line, ' ', &method) || !take(&line, ' ', &path) ||
        !hw_text_is(method, HW_TEXT("GET")) || !hw_text_is(line, HW_TEXT("HTTP/1.1"))) {
        return HW_NO_WEBSOCKET;
    }
    *connect = (hw_connect){
        .fields = {[METHOD] = {HW_LITERAL(":method"), HW_LITERAL("CONNECT")},
                   [PROTOCOL] = {HW_LITERAL(":protocol"), HW_LITERAL("websocket")},
                   [SCHEME] = {HW_LITERAL(":scheme"), tls ? HW_TEXT("https") : HW_TEXT("http")},
                   [AUTHORITY] = {.name = HW_LITERAL(":authority")},
                   [PATH] = {HW_LITERAL(":path"), path}},
        .count = PSEUDO_FIELDS};

    bool whole;
    while ((whole = take_line(&rest, &line)) && line.size) {
        if (take(&line, ':', &field.name)) {
            field.value = hw_text_trim(line);
            read_field(field, connect, &found);
        } else {
            found.odd = true;
        }
    }
    for (size_t i = 0; i < connect->count; i++) {
        field = connect->fields[i];
        connect->size += field.name.size + field.value.size + FIELD_OVERHEAD;
    }

    /* Some configurations add Upgrade to every request. */
    if (!found.websocket || !found.keys) {
        return HW_NO_WEBSOCKET;
    }
    return found.odd || !whole || rest.size || found.hosts != 1 || found.keys != 1 ||
                   found.upgrades != 1 || found.connections != 1 || !path.size ||
                   path.data[0] != '/' || !is_within(path, '!', "#") ||
                   connect->size > LARGEST_REQUEST
               ? HW_TOO_ODD
               : HW_SHAREABLE;
}

/* ---- The response ---- */

/* In the usual letter case, since some clients on HTTP/1.1 know no other. */
static bool
add_field(const hw_env *env, hw_buffer *text, h2ws_text name, h2ws_text value)
{
    const h2ws_text family = HW_TEXT("sec-websocket-");
    char *to = (char *)hw_buffer_reserve(env, text, name.size + value.size + 5);

    if (!to) {
        return false;
    }
    for (size_t i = 0; i < name.size; i++) {
        to[i] =
            (char)(i && name.data[i - 1] != '-' ? name.data[i] : toupper((uint8_t)name.data[i]));
    }
    if (name.size > family.size && !memcmp(name.data, family.data, family.size)) {
        to[strlen("Sec-Web")] = 'S';
    }
    int size = snprintf(to + name.size, value.size + 5, ": %.*s\r\n", (int)value.size, value.data);
    hw_buffer_commit(text, name.size + (size_t)size);
    return true;
}

bool
hw_translate_response(const hw_env *env, const h2ws_head *head, const hw_ws_key *key,
                      hw_buffer *text)
{
    bool opens = head->status < 300, empty = !head->has_body && head->content_length < 0;
    char start[160], accept[HW_WS_ACCEPT_SIZE];
    int size;

    if (opens) {
        hw_ws_accept(key, accept);
        size = snprintf(start, sizeof start,
                        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                        "Connection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n",
                        accept);
    } else {
        size =
            snprintf(start, sizeof start, "HTTP/1.1 %d \r\nConnection: close\r\n%s", head->status,
                     empty && !hw_status_has_no_body(head->status) ? "Content-Length: 0\r\n" : "");
    }

    bool added = hw_buffer_append(env, text, start, (size_t)size);
    for (const h2ws_field *f = head->fields; added && f < head->fields + head->count; f++) {
        if (!opens ||
            !(HW_IS(f->name, "content-length") || HW_IS(f->name, "sec-websocket-accept"))) {
            added = add_field(env, text, f->name, f->value);
        }
    }
    return added && hw_buffer_append(env, text, "\r\n", 2);
}
