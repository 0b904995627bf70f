/* The control page's parameters. A drain cannot be undone, so all that is unclear is refused. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "pages/control.h"
#include "ws/frame.h"

enum { LONGEST_VALUE = HW_ZONE_NAME };

typedef enum {
    ID,
    ZONE,
    CLIENT,
    BACKEND,
    LIMIT,
    AFTER,
    WITHIN,
    CODE,
    ABRUPT,
    PARAMETERS
} parameter;

static const struct {
    const char *name, *advice;
} parameters[PARAMETERS] = {
    [ID] = {"id", "takes the id of a socket"},
    [ZONE] = {"zone", "takes the name of a zone"},
    [CLIENT] = {"client", "takes an IP address"},
    [BACKEND] = {"backend", "takes an IP address, with or without a port, or unix:/path, as in the "
                            "list; a host name does not work"},
    [LIMIT] = {"limit", "takes a number from 1 up"},
    [AFTER] = {"after", "takes the id of a socket"},
    [WITHIN] = {"within", "takes a time of up to 24 days, such as 30s, 500ms or 2m"},
    [CODE] = {"code", "takes a close code that may be sent: 1000 to 1003, 1007 to 1014, or 3000 "
                      "to 4999"},
    [ABRUPT] = {"abrupt", "takes no value"}};

/* Undoes a form's encoding, and trims spaces. False if it is too long, or has a NUL. */
static bool
decode(const char *at, const char *end, char *text, size_t size)
{
    size_t used = 0;

    for (; at < end && used < size - 1; at++) {
        char c = *at == '+' ? ' ' : *at;

        if (c == '%' && end - at > 2 && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            c = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        if (!c) {
            end = NULL;
            break;
        }
        text[used] = c;
        used += used || c != ' ';
    }
    while (used && text[used - 1] == ' ') {
        used--;
    }
    text[used] = '\0';
    return at == end;
}

static bool
read_number(const char *text, uint64_t *number)
{
    size_t digits = strspn(text, "0123456789");

    *number = strtoull(text, NULL, 10);
    return digits && digits < 20 && !text[digits];
}

/* Milliseconds, or 0 for no unit. */
static double
read_unit(const char *unit, size_t size)
{
    static const struct {
        const char *names;
        double factor;
    } units[] = {{" ms ", 1},
                 {" s sec secs second seconds ", 1e3},
                 {" m min mins minute minutes ", 6e4},
                 {" h hour hours ", 36e5},
                 {" d day days ", 864e5}};
    char word[12] = " ";

    for (size_t i = 0; i < size && size < sizeof word - 2; i++) {
        word[i + 1] = (char)tolower((uint8_t)unit[i]);
        word[i + 2] = ' ';
    }
    for (size_t i = 0; word[1] && i < HW_COUNT(units); i++) {
        if (strstr(units[i].names, word)) {
            return units[i].factor;
        }
    }
    return 0;
}

/* Such as "30", "1.5m" or "1m 30s". */
static bool
read_time(const char *text, uint32_t *time)
{
    double sum = 0;

    do {
        size_t digits = strspn(text, "0123456789.");
        char *rest = NULL;
        double number = strtod(text, &rest);

        if (!digits || rest != text + digits) {
            return false;
        }
        rest += strspn(rest, " ");
        size_t size = strcspn(rest, "0123456789. ");
        double factor = *rest ? read_unit(rest, size) : 1e3;

        sum += number * factor;
        if (!factor || sum > INT32_MAX) {
            return false;
        }
        text = rest + size + strspn(rest + size, " ");
    } while (*text);

    *time = (uint32_t)sum;
    return true;
}

static bool
read_value(hw_control *control, parameter which, const char *value)
{
    hw_query *query = &control->query;
    hw_filter *filter = &query->order.filter;
    uint64_t code;

    switch (which) {
    case ID:
        return read_number(value, &filter->id) && filter->id;
    case ZONE:
        snprintf(query->zone, sizeof query->zone, "%s", value);
        filter->zone = hw_zone_find(control->page.board, value);
        return *value;
    case CLIENT:
        return hw_client_parse(value, filter->client);
    case BACKEND:
        return hw_backend_parse(value, filter->backend);
    case LIMIT:
        return read_number(value, &query->limit) && query->limit;
    case AFTER:
        return read_number(value, &query->after);
    case WITHIN:
        return read_time(value, &query->order.within);
    case CODE:
        query->order.code = read_number(value, &code) ? (uint16_t)hw_min(code, UINT16_MAX) : 0;
        return hw_ws_is_close_code(query->order.code);
    default:
        query->order.code = H2WS_ABRUPT;
        return !*value;
    }
}

/* Returns NULL, or what is wrong with the parameter. `seen` has a bit for each. */
static const char *
read_parameter(hw_control *control, const char *at, const char *end, unsigned *seen)
{
    const char *equals = memchr(at, '=', (size_t)(end - at));
    bool whole = decode(at, equals ? equals : end, control->culprit, sizeof control->culprit);
    bool drains = control->query.drains;
    char value[LONGEST_VALUE];
    parameter which = ID;

    while (which < PARAMETERS && strcasecmp(parameters[which].name, control->culprit) != 0) {
        which++;
    }
    if (!whole || which == PARAMETERS || (which > BACKEND && drains != (which >= WITHIN))) {
        return drains ? "is no parameter of DELETE, which takes id, zone, client, backend, within, "
                        "code and abrupt"
                      : "is no parameter of GET, which takes id, zone, client, backend, limit and "
                        "after";
    }
    if (*seen & 1U << which) {
        return "is given twice";
    }
    *seen |= 1U << which;
    if (*seen & 1U << CODE && *seen & 1U << ABRUPT) {
        return "says how to close, which has been said already";
    }
    return decode(equals ? equals + 1 : end, end, value, sizeof value) &&
                   read_value(control, which, value)
               ? NULL
               : parameters[which].advice;
}

void
hw_control_read_query(hw_control *control, h2ws_text query)
{
    unsigned seen = 0;

    control->query.order = (hw_order){.filter.zone = HW_ANY_ZONE, .code = HW_WS_RESTART};
    for (size_t at = 0, end; at < query.size; at = end + 1) {
        const char *next = memchr(query.data + at, '&', query.size - at);

        end = next ? (size_t)(next - query.data) : query.size;
        if (end > at &&
            (control->fault = read_parameter(control, query.data + at, query.data + end, &seen))) {
            return;
        }
    }
    control->culprit[0] = '\0';
    if (control->query.drains && !(seen & ((1U << LIMIT) - 1))) {
        control->fault = "DELETE needs a filter: id, zone, client or backend";
    }
}

void
hw_control_print_filter(hw_control *control, hw_context context, const char *separator)
{
    const hw_filter *filter = &control->query.order.filter;
    char id[H2WS_VARIABLE_SIZE], backend[HW_BACKEND_TEXT];
    const char *values[] = {
        [ID] = id, [ZONE] = control->query.zone, [CLIENT] = filter->client, [BACKEND] = backend};
    size_t size = strlen(filter->backend);

    snprintf(id, sizeof id, "%.0" PRIu64, filter->id);
    snprintf(backend, sizeof backend, "%.*s",
             (int)size - (size && filter->backend[size - 1] == ':'), filter->backend);
    for (parameter which = ID; which <= BACKEND; which++) {
        if (*values[which]) {
            hw_print(&control->page, "%s%s=", separator, parameters[which].name);
            hw_print_text(&control->page, values[which], context, false);
        }
    }
}
