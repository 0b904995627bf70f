/* The words that both hosts' directives take after their name or their time. */
#include <strings.h>

#include "h2ws_relay.h"
#include "ws/frame.h"

enum { MOST = 1000000000 };

/* Reads a number from 1 to MOST, and returns what follows it; NULL if there is none. */
static const char *
read_number(const char *text, uint32_t *number)
{
    char *end = NULL;
    unsigned long long value = *text >= '0' && *text <= '9' ? strtoull(text, &end, 10) : 0;

    *number = (uint32_t)value;
    return value && value <= MOST ? end : NULL;
}

static bool
starts_with(const char *word, const char *prefix)
{
    return !strncasecmp(word, prefix, strlen(prefix));
}

/* For a word such as "burst=10". */
static bool
read_value(const char *word, uint32_t *number)
{
    const char *rest = read_number(strchr(word, '=') + 1, number);
    return rest && !*rest;
}

const char *
h2ws_rules_parse_drain(h2ws_rules *rules, const char *word)
{
    uint32_t code = H2WS_ABRUPT;

    if (starts_with(word, "code=")) {
        if (!read_value(word, &code) || !hw_ws_is_close_code(code)) {
            return "takes a close code that may be sent: 1000 to 1003, 1007 to 1014, or 3000 to "
                   "4999";
        }
    } else if (strcasecmp(word, "abrupt") != 0) {
        return "takes \"code=N\" or \"abrupt\" after its time";
    }
    rules->drain_code = (uint16_t)code;
    return NULL;
}

/* The milliseconds of a unit such as "/s" or "r/m"; 0 for any other text. */
static uint32_t
read_period(const char *unit)
{
    static const struct {
        const char *name;
        uint32_t period;
    } units[] = {{"/s", 1000},  {"/sec", 1000},  {"/second", 1000},
                 {"/m", 60000}, {"/min", 60000}, {"/minute", 60000}};

    unit += starts_with(unit, "r");
    for (size_t i = 0; i < HW_COUNT(units); i++) {
        if (!strcasecmp(unit, units[i].name)) {
            return units[i].period;
        }
    }
    return 0;
}

const char *
h2ws_rules_parse_rate(h2ws_rules *rules, const char *const *words, size_t count)
{
    h2ws_rules read = *rules;
    const char *unit = count ? read_number(words[0], &read.rate) : NULL;

    read.rate_period = unit ? read_period(unit) : 0;
    read.burst = 0;
    read.rate_closes = false;
    if (count && !strcasecmp(words[0], "off")) {
        if (count > 1) {
            return "takes nothing after \"off\"";
        }
    } else if (!read.rate_period) {
        return "takes \"off\", or 1 to 1000000000 messages a second or a minute, such as 100/s or "
               "30/m";
    }

    for (size_t i = 1; i < count; i++) {
        if (!strcasecmp(words[i], "close") && !read.rate_closes) {
            read.rate_closes = true;
        } else if (!starts_with(words[i], "burst=") || read.burst) {
            return "takes \"burst=N\" and \"close\" after its rate, each once";
        } else if (!read_value(words[i], &read.burst)) {
            return "takes a burst of 1 to 1000000000 messages";
        }
    }
    *rules = read;
    return NULL;
}
