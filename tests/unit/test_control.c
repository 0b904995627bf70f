/* The control page: its parameters, who may use it, and a peer's text. */
#include "board.h"

static void
open_four(void)
{
    open_board(64, 4);
    listed_tunnel(1, );
    listed_tunnel(3, listing.client = address("::ffff:192.0.2.2", 5),
                  listing.backend = address("10.0.0.1", 8080),
                  listing.zone = add_zone("Two", true));
    listed_tunnel(5, listing.client = address("2001:db8::1", 5),
                  listing.backend = address("fd00::1", 80), listing.zone = add_zone("TWO", true));
    listed_tunnel(7, listing.client = address("/", 0), listing.backend = address("/run/a", 0));
}

TEST_ONCE(filters_take_what_people_type)
{
    open_four();
    lists("", "1 2 3 4");
    lists("&ID=+2+&", "2");
    lists("zone=CHAT", "1 4");
    lists("zone=Two", "2");
    lists("zone=two", "");
    lists("zone=none", "");
    lists("client=192.0.2.2", "2");
    lists("client=::FFFF:192.0.2.1", "1");
    lists("client=192.0.2.20", "");
    lists("client=%5B2001:DB8:0::1%5d", "3");
    lists("client=unix:", "4");
    lists("backend=10.0.0.1:80", "1");
    lists("backend=10.0.0.1%3A8080", "2");
    lists("backend=10.0.0.1", "1 2");
    lists("backend=10.0.0.1:8", "");
    lists("backend=[fd00:0::1]:80", "3");
    lists("backend=fd00::1", "3");
    lists("backend=unix:/run/a", "4");
    lists("backend=unix:/run/a:", "4");
    lists("backend=unix:/run", "");
    lists("backend=10.0.0.1&zone=chat", "1");
}

TEST_ONCE(a_page_goes_on_after_the_last_id_whatever_has_closed)
{
    open_four();
    lists("limit=2", "1 2");
    holds(strstr(ask("GET", "limit=2"), "\"total\": 4, \"unlisted\": 0, \"next\": 2}"));
    release(3);
    lists("limit=2&after=2", "3 4");
    holds(strstr(ask("GET", "limit=2&after=2"), "\"next\": null}"));
}

TEST_ONCE(times_are_read_in_the_usual_forms)
{
    static const char *rows[] = {
        "0 0",         "30000 30",       "30000 30S",         "500 500ms",     "90000 1.5m",
        "90000 1m30s", "90000 1+min+30", "7200000 2%20hours", "2073600000 24d"};

    open_board(64, 4);
    EACH (row, rows) {
        const char *typed = strchr(row, ' ');

        ask("DELETE", text("backend=10.0.0.1&zone=a%%22%%0a&abrupt&within=%s", typed + 1));
        same_text(page_head()->deed,
                  text("control drains 0 WebSockets with zone=a%%22%%0A backend=10.0.0.1, within "
                       "%.*s ms, code 1006",
                       (int)(typed - row), row));
    }
}

TEST_ONCE(what_is_unclear_is_refused_by_name_and_drains_nothing)
{
    static const char *rows[] = {"|needs a filter",
                                 "within=1s&code=4000|needs a filter",
                                 "zome=chat|zome is no parameter",
                                 "id=1&limit=1|limit is no parameter",
                                 "id=1&id=2|id is given twice",
                                 "id=0|id takes",
                                 "id|id takes",
                                 "id=1x|id takes",
                                 "id=-1|id takes",
                                 "id=1%00|id takes",
                                 "id%00=1|no param",
                                 "id=99999999999999999999|id takes",
                                 "zone=|zone takes",
                                 "zone=+|zone takes",
                                 "client=|client takes",
                                 "client=192.0.2|client takes",
                                 "client=192.0.2.0/24|client takes",
                                 "backend=|backend takes",
                                 "backend=app:80|backend takes",
                                 "backend=unix:|backend takes",
                                 "backend=10.0.0.1:|backend takes",
                                 "backend=10.0.0.1:0|backend takes",
                                 "backend=10.0.0.1:65616|backend takes",
                                 "backend=10.0.0.1:80/|backend takes",
                                 "id=1&within=|within takes",
                                 "id=1&within=-1|within takes",
                                 "id=1&within=25d|within takes",
                                 "id=1&within=1e3|within takes",
                                 "id=1&within=1.2.3|within takes",
                                 "id=1&within=3+fortnights|within takes",
                                 "id=1&code=1005|code takes",
                                 "id=1&code=66548|code takes",
                                 "id=1&abrupt=no|abrupt takes",
                                 "id=1&abrupt&code=4000|code says how",
                                 "id=1&%3Cb%3E%22|\\u003cb\\u003e\\u0022 is no"};

    open_four();
    EACH (row, rows) {
        const char *bar = strchr(row, '|');

        holds(strstr(ask("DELETE", text("%.*s", (int)(bar - row), row)), bar + 1));
        holds(page_head()->status == 400 && page_head()->refusal && !page_head()->deed);
    }
    holds(strstr(ask("DELETE", text("zone=%0300d", 0)), "zone takes"));
    holds(strstr(ask("GET", "within=1s"), "within is no parameter of GET"));
    holds(strstr(ask("GET", "limit=0"), "limit takes"));
    ask("POST", "id=1");
    equal(page_head()->status, 405);
    same_text(page_head()->fields[page_head()->count - 1].name.data, "Allow");
    elapse(LOOK);
    h2ws_seat_expire(script.seat);
    equal(wakes, 0);
}

static int
status_with(h2ws_control request, const char *fields)
{
    request.fields = compile_fields(fields);
    request.count = count_fields(fields);
    ask_with(request);
    return page_head()->status;
}

TEST_ONCE(every_address_must_be_local_unless_the_operator_says_remote)
{
    static const char *local[] = {"127.8.9.10", "::1", "::ffff:127.0.0.1", "/run/a"};
    static const char *foreign[] = {"192.0.2.1", "12.7.0.1", "::", "::1:1", "::ffff:192.0.2.1"};

    open_board(64, 4);
    for (size_t i = 0; i < 3; i++) {
        EACH (name, local) {
            h2ws_control request = local_request("GET", "");

            request.addresses[i] = address(name, 5);
            equal(status_with(request, ""), 200);
        }
        EACH (name, foreign) {
            h2ws_control request = local_request("GET", "");

            request.addresses[i] = address(name, 5);
            equal(status_with(request, ""), 403);
            request.remote = true;
            equal(status_with(request, "[via: 1.1 a]"), 200);
        }
    }
    h2ws_control unknown = local_request("GET", "");
    unknown.addresses[0] = NULL;
    equal(status_with(unknown, ""), 403);
}

TEST_ONCE(web_pages_and_proxies_are_refused)
{
    static const char *served[] = {"[host: localhost:1][Origin: HTTPS://localhost:1]",
                                   "[sec-fetch-site: none]", "[sec-fetch-mode: cors]",
                                   "[sec-fetch-site: cross-site][sec-fetch-dest: document]",
                                   "[content-length: 0]"};
    static const char *refused[] = {"[origin: http://localhost]",
                                    "[host: localhost][origin: null]",
                                    "[host: localhost][origin: http://localhost:2]",
                                    "[host: localhost][origin: http://notlocalhost]",
                                    "[host: localhost][origin: http://localhost][origin: http://b]",
                                    "[sec-fetch-site: same-site]",
                                    "[sec-fetch-site: same-origin][sec-fetch-dest: iframe]",
                                    "[Forwarded: for=a]",
                                    "[X-Real-IP: 127.0.0.1]"};

    open_board(64, 4);
    EACH (fields, served) {
        equal(status_with(local_request("DELETE", "id=1"), fields), 200);
    }
    EACH (fields, refused) {
        equal(status_with(local_request("DELETE", "id=1"), fields), 403);
    }
    equal(status_with(local_request("DELETE", "id=1"), "[content-length: 9]"), 400);
}

TEST_ONCE(a_name_that_a_stranger_may_own_is_refused)
{
    static const char *safe[] = {"", "LocalHost", "192.0.2.1", "[::1]", "::1"};
    static const char *unsafe[] = {"b.test", "localhost.b.test", "127.0.0.1.b.test",
                                   "a-name-that-is-longer-than-any-address-could-be.test"};

    open_board(64, 4);
    EACH (name, safe) {
        h2ws_control request = local_request("GET", "");

        request.name = (h2ws_text){name, strlen(name)};
        equal(status_with(request, ""), 200);
    }
    EACH (name, unsafe) {
        h2ws_control request = local_request("GET", "");

        request.name = (h2ws_text){name, strlen(name)};
        equal(status_with(request, ""), 403);
        request.addresses[0] = address("/", 0);
        equal(status_with(request, ""), 200);
        request.remote = true;
        equal(status_with(request, ""), 403);
        request.name_is_ours = true;
        equal(status_with(request, ""), 200);
    }
}

TEST(a_peers_text_stays_text_in_json_and_html)
{
    static const char target[] = "/<b>\"'&\\\n\xff#token";
    h2ws_control request = local_request("GET", "zone=a%26%22b&limit=1");

    open_board(64, 4);
    for (uint32_t id = 1; id <= 3; id += 2) {
        listed_tunnel(id, listing.target = (h2ws_text){target, sizeof target - 1},
                      listing.host = (h2ws_text){"<i>", 3}, listing.zone = add_zone("a&\"b", true));
    }
    holds(strstr(ask("GET", "limit=1"), "\"host\": \"\\u003ci\\u003e\", \"path\": "
                                        "\"/\\u003cb\\u003e\\u0022'\\u0026\\u005c%0A%FF\","));
    script.now += 3723 * SECOND;
    request.fields = compile_fields("[Accept: text/html,*/*]");
    request.count = 1;
    const char *page = ask_with(request);
    holds(strstr(page, "<td>&#60;i&#62;<td>/&#60;b&#62;&#34;&#39;&#38;\\%0A%FF<td>"));
    holds(strstr(page, "<a href=\"?zone=a%26%22b\">a&#38;&#34;b</a>") && strstr(page, "1:02:03"));
    holds(strstr(page, "<a href=\"?after=1&amp;limit=1&amp;zone=a%26%22b\">Next page"));
    holds(strstr(page, "2 open with<code> zone=a&#38;&#34;b</code>"));
}

TEST_ONCE(long_facts_are_cut_and_a_urls_authority_is_left_out)
{
    open_board(64, 4);
    char filler[401] = "/";
    memset(filler + 1, '0', 400);
    listed_tunnel(1, listing.host = listing.target = (h2ws_text){filler, 401},
                  listing.client = address("1111:2222:3333:4444:5555:6666:7777:8888", 5),
                  listing.backend = address(text("/%0106d", 0), 0));
    holds(strstr(ask("GET", ""), text("\"host\": \"/%099d...\", \"path\": \"/%052d...\", "
                                      "\"backend\": \"unix:/%0106d\"",
                                      0, 0, 0)));
    listed_tunnel(3, listing.target = (h2ws_text){"http://me:secret@a.test/ws", 26});
    holds(strstr(ask("GET", "id=2"), "\"path\": \"/ws\""));
}
