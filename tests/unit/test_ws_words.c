/* The rules as operators write them. */
#include "script.h"

static h2ws_rules rules;

/* The members that these words set, or the complaint. */
static const char *
rate_of(const char *line)
{
    static char copy[100];
    const char *words[5], *complaint;
    size_t count = 0;

    memcpy(copy, line, strlen(line) + 1);
    for (char *next = strtok(copy, " "); next; next = strtok(NULL, " ")) {
        words[count++] = next;
    }
    rules = (h2ws_rules){.ping = 1, .rate = 2, .rate_period = 3, .burst = 4, .rate_closes = true};
    complaint = h2ws_rules_parse_rate(&rules, words, count);
    equal(rules.ping, 1);
    return text("%u %u %u%s%s%s", rules.rate, rules.rate_period, rules.burst,
                rules.rate_closes ? " close" : "", complaint ? ": " : "",
                complaint ? complaint : "");
}

TEST_ONCE(a_rate_has_a_unit_and_may_have_a_burst_and_close)
{
    static const char *const rows[][2] = {{"off", "0 0 0"},
                                          {"OFF", "0 0 0"},
                                          {"1/s", "1 1000 0"},
                                          {"100r/s", "100 1000 0"},
                                          {"010/Sec", "10 1000 0"},
                                          {"1000000000/second", "1000000000 1000 0"},
                                          {"30/m", "30 60000 0"},
                                          {"30R/MIN close", "30 60000 0 close"},
                                          {"30/minute burst=1000000000", "30 60000 1000000000"},
                                          {"5/s burst=7 close", "5 1000 7 close"},
                                          {"5/s Close BURST=7", "5 1000 7 close"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        same_text(rate_of(in_row(rows[i][0])), rows[i][1]);
    }
}

#define refused(line, complaint) holds(strstr(rate_of(line), "2 3 4 close: takes " complaint))

TEST_ONCE(a_wrong_rate_changes_nothing_and_is_told_what_is_wrong)
{
    const char *rates[] = {"",      "100",          "0/s",          "-1/s",
                           "+1/s",  "/s",           "1.5/s",        "1/h",
                           "1rr/s", "1/ss",         "0x1/s",        "close",
                           "on",    "1000000001/s", "4294967297/s", "18446744073709551617/s"};
    const char *words[] = {"1/s off", "1/s burst", "1/s 2/s", "1/s close close",
                           "1/s burst=1 burst=1"};
    const char *bursts[] = {"1/s burst=", "1/s burst=0", "1/s burst=-1", "1/s burst=1k",
                            "1/s burst=1000000001"};

    EACH (line, rates) {
        refused(line, "\"off\", or 1 to 1000000000 messages");
    }
    EACH (line, words) {
        refused(line, "\"burst=N\" and \"close\"");
    }
    EACH (line, bursts) {
        refused(line, "a burst of 1 to");
    }
    refused("off close", "nothing after \"off\"");
}

TEST_ONCE(a_drain_takes_a_code_that_may_be_sent_or_abrupt)
{
    const char *codes[] = {"code=",     "code=0",    "code=999",   "code=1005",  "code=1006",
                           "code=1015", "code=5000", "code=66536", "code=1001x", "code=-1001"};
    const char *words[] = {"", "code", "1001", "abruptly", "off"};

    rules = (h2ws_rules){0};
    holds(!h2ws_rules_parse_drain(&rules, "code=1001") && rules.drain_code == 1001);
    holds(!h2ws_rules_parse_drain(&rules, "Abrupt") && rules.drain_code == H2WS_ABRUPT);
    holds(!h2ws_rules_parse_drain(&rules, "CODE=4999") && rules.drain_code == 4999);
    EACH (code, codes) {
        holds(strstr(h2ws_rules_parse_drain(&rules, code), "a close code that may be sent"));
    }
    EACH (other, words) {
        holds(strstr(h2ws_rules_parse_drain(&rules, other), "\"code=N\" or \"abrupt\""));
    }
    equal(rules.drain_code, 4999);
}
