/* RFC 9113 section 8, as a server applies it to requests. */
#include "script.h"

#define METHOD "[:method: GET]"
#define SCHEME "[:scheme: https]"
#define AUTHORITY "[:authority: a.test]"
#define PATH "[:path: /]"

static void
is_reset(const char *fields, bool strict)
{
    start(H2WS_SERVER);
    set(H2WS_OPT_STRICT, strict);
    set(H2WS_OPT_SHOW_MISTAKES, 1);
    greet("");
    uint64_t before = metric("h2ws_bad_requests_total{answer=\"reset\"}");
    feed("HEADERS:1 END_STREAM %s", in_row(fields));
    events(NOTHING);
    sends("RST_STREAM:1 PROTOCOL_ERROR");
    logged(INFO, "stream 1");
    equal(metric("h2ws_bad_requests_total{answer=\"reset\"}"), before + 1);
    serves(3);
}

static void
each_is_a_fault(const char **rows, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++) {
        is_reset(rows[i / 2], i % 2);
    }
}

static void
each_is_a_mistake(const char **rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        is_reset(rows[i], true);

        server();
        feed("HEADERS:1 END_STREAM %s", rows[i]);
        events(NOTHING);
        sends("HEADERS:1 END_STREAM [:status: 400]");
        logged(INFO, "stream 1");
        equal(metric("h2ws_bad_requests_total{answer=\"400\"}"), 1);

        server_with(H2WS_OPT_SHOW_MISTAKES, 1);
        feed("HEADERS:1 END_STREAM %s", rows[i]);
        events("HEAD:1");
        holds(head(1)->mistake);
        equal(head(1)->count, 0);
        equal(head(1)->content_length, -1);
        equal(metric("h2ws_bad_requests_total{answer=\"400\"}"), 1);
    }
}

TEST(wrong_pseudo_fields_cost_the_stream)
{
    const char *rows[] = {"",
                          SCHEME AUTHORITY PATH,
                          METHOD AUTHORITY PATH,
                          METHOD SCHEME AUTHORITY,
                          GET METHOD,
                          GET SCHEME,
                          GET AUTHORITY,
                          GET PATH,
                          GET OK,
                          GET "[:unknown: 1]",
                          GET "[:protocol: websocket]",
                          METHOD SCHEME AUTHORITY "[x-a: 1]" PATH,
                          METHOD SCHEME AUTHORITY "[x(a): 1]" PATH,
                          METHOD SCHEME AUTHORITY "[:path: ]" PATH,
                          METHOD SCHEME AUTHORITY "[:path: ]",
                          "[:method: ]" TARGET,
                          METHOD "[:scheme: ]" AUTHORITY PATH,
                          METHOD "[:scheme: https://b.test/?]" AUTHORITY PATH,
                          "[:method: CONNECT]",
                          "[:method: CONNECT]" AUTHORITY PATH,
                          "[:method: CONNECT]" SCHEME AUTHORITY,
                          "[:method: CONNECT][:protocol: websocket]" SCHEME AUTHORITY,
                          "[:method: CONNECT][:protocol: websocket]" AUTHORITY PATH};

    each_is_a_fault(rows, COUNT(rows));
}

TEST(upper_case_a_line_break_or_a_length_that_lies_costs_the_stream)
{
    const char *rows[] = {"[:method: GET\r\n]" TARGET,
                          METHOD SCHEME AUTHORITY "[:path: /a\nb]",
                          METHOD SCHEME AUTHORITY "[:path: /a\\0b]",
                          GET "[X-Upper: 1]",
                          GET "[x(A): 1]",
                          GET "[: 1]",
                          GET "[x\\0a: 1]",
                          GET "[x a\r\nb: 1]",
                          GET "[x-a: 1\r\nb]",
                          GET "[x-a: 1\rb]",
                          GET "[x-a: 1\nb]",
                          GET "[x-a: 1\\0b]",
                          GET "[x(a): 1\nb]",
                          GET "[cookie: a\nb]",
                          GET "[connection: close][x-a: 1\nb]",
                          POST "[content-length: 5]"};

    each_is_a_fault(rows, COUNT(rows));
}

TEST(what_would_break_an_http_1_request_line_gets_400)
{
    const char *rows[] = {"[:method: GET /x HTTP/1.1]" TARGET,
                          METHOD SCHEME PATH,
                          METHOD SCHEME "[:authority: a.test/x]" PATH,
                          METHOD SCHEME "[:authority: a.test\\\\x]" PATH,
                          METHOD SCHEME "[:authority: a.test b]" PATH,
                          METHOD SCHEME "[:authority: user@a.test]" PATH,
                          METHOD SCHEME AUTHORITY "[:path: x]",
                          METHOD SCHEME AUTHORITY "[:path: *]",
                          METHOD SCHEME AUTHORITY "[:path: http://b.test/]",
                          METHOD SCHEME AUTHORITY "[:path: / HTTP/1.1]",
                          METHOD SCHEME AUTHORITY "[:path: /a\tb]"};

    each_is_a_mistake(rows, COUNT(rows));
}

TEST(hop_by_hop_fields_and_mistyped_names_get_400)
{
    const char *rows[] = {GET "[connection: close]",
                          GET "[keep-alive: 1]",
                          GET "[proxy-connection: close]",
                          GET "[upgrade: websocket]",
                          GET "[transfer-encoding: chunked]",
                          GET "[te: gzip]",
                          GET "[te: trailers, gzip]",
                          GET "[transfer-encoding : chunked]",
                          GET "[x:a: 1]"};

    each_is_a_mistake(rows, COUNT(rows));
}

TEST(two_different_hosts_get_400)
{
    const char *rows[] = {GET "[host: b.test]", GET "[host: a.test:8443]",
                          METHOD SCHEME PATH "[host: a.test][host: b.test]",
                          METHOD SCHEME PATH "[host: a.test/x]"};

    each_is_a_mistake(rows, COUNT(rows));
}

TEST(a_length_that_is_no_single_number_gets_400)
{
    const char *rows[] = {POST "[content-length: ]",
                          POST "[content-length: -0]",
                          POST "[content-length: +0]",
                          POST "[content-length: 0x0]",
                          POST "[content-length: 0, 0]",
                          POST "[content-length: 18446744073709551616]",
                          POST "[content-length: x][content-length: 0]",
                          POST "[content-length: 1][content-length: 0]"};

    each_is_a_mistake(rows, COUNT(rows));
}

TEST(a_websocket_request_with_a_mistake_cannot_be_upgraded)
{
    server_with(H2WS_OPT_SHOW_MISTAKES, 1);
    feed("HEADERS:1 " WEBSOCKET "[connection: upgrade]; DATA:1 'early'");
    events("HEAD:1");
    holds(head(1)->mistake && !head(1)->websocket);
    head_is(1, GET "[sec-websocket-version: 13]");
    equal(h2ws_stream_respond(stream(1), 101, NULL, 0, 0), H2WS_BAD_UPGRADE);
    sends("HEADERS:1 END_STREAM [:status: 502]");
}

TEST(values_are_trimmed_and_odd_names_left_out_unless_strict)
{
    const char *rows[][2] = {
        {GET "[x-a:  lead][x-b: trail\t ][x-c:  ]", GET "[x-a: lead][x-b: trail][x-c: ]"},
        {GET "[cookie: a=1][cookie: b=2; ]", GET "[cookie: a=1; b=2;]"},
        {GET "[te: trailers ][host: a.test ]", GET "[te: trailers]"},
        {POST "[content-length: 0 ]", POST "[content-length: 0]"},
        {GET "[x(0): 1][x-a: 2][x\xe9: 3]", GET "[x-a: 2]"},
        {METHOD SCHEME "[:authority: caf\xc3\xa9.test]" PATH,
         METHOD SCHEME "[:authority: caf\xc3\xa9.test]" PATH}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        is_reset(rows[i][0], true);
        server();
        feed("HEADERS:1 END_STREAM %s", rows[i][0]);
        events("HEAD:1");
        head_is(1, "%s", rows[i][1]);
        for (size_t n = 0; n < head(1)->count; n++) {
            equal(strlen(head(1)->fields[n].value.data), head(1)->fields[n].value.size);
        }
    }
}

TEST(a_malformed_field_is_still_malformed_when_it_comes_from_the_table)
{
    const char *rows[] = {"[X-Upper: 1]", "[x-a: 1\n2]", "[connection: close]"};

    EACH (field, rows) {
        server_with(H2WS_OPT_STRICT, 1);
        feed("HEADERS:1 END_STREAM " GET "%s; HEADERS:3 END_STREAM " GET " <be>", field);
        events(NOTHING);
        sends("RST_STREAM:1 PROTOCOL_ERROR; RST_STREAM:3 PROTOCOL_ERROR");
    }
}

TEST(unusual_requests_that_are_valid_arrive_as_they_were_sent)
{
    const char *rows[] = {"[:method: OPTIONS]" SCHEME AUTHORITY "[:path: *]",
                          "[:method: M-SEARCH]" TARGET,
                          "[:method: CONNECT][:authority: a.test:443]",
                          METHOD "[:scheme: http][:authority: [::1]:8080][:path: //a?b=%20|{}]",
                          METHOD SCHEME AUTHORITY "[:path: /caf\xc3\xa9]",
                          GET "[te: trailers]",
                          GET "[te: Trailers]",
                          GET "[x-empty: ][x-a: 1][x-a: 2]",
                          GET "[x_a.b!$: in\tner \xff]",
                          POST "[content-length: 0]"};

    EACH (fields, rows) {
        server();
        feed("HEADERS:1 END_STREAM %s", fields);
        events("HEAD:1");
        head_is(1, "%s", fields);
    }
}

TEST(host_becomes_the_authority)
{
    const char *rows[] = {GET "[host: a.test]", GET "[host: A.Test]", GET "[host: a.test:443]",
                          PATH SCHEME METHOD "[host: a.test]"};

    EACH (fields, rows) {
        server();
        feed("HEADERS:1 END_STREAM %s", fields);
        events("HEAD:1");
        head_is(1, GET);
    }
}

TEST(cookie_crumbs_are_joined)
{
    server();
    feed("HEADERS:1 END_STREAM " GET "[x-a: 1][cookie: a=1][x-b: 2][cookie: b=2][cookie: c=3]");
    events("HEAD:1");
    head_is(1, GET "[x-a: 1][cookie: a=1; b=2; c=3][x-b: 2]");
}

TEST(a_head_says_whether_a_body_follows_and_how_long)
{
    server();
    get(1);
    holds(!head(1)->has_body && !head(1)->websocket);
    equal(head(1)->content_length, -1);
    reads(1, "END");
    equal(info(1, PEER_ENDED), 1);
    feed("HEADERS:3 " POST "[content-length: 5000000000]");
    events("HEAD:3");
    holds(head(3)->has_body);
    equal(head(3)->content_length, 5000000000);
    reads(3, "AGAIN");
}

TEST(a_body_that_belies_its_length_is_never_read_as_whole)
{
    const char *rows[] = {"DATA:1 END_STREAM", "DATA:1 'def'", "DATA:1 END_STREAM 'def'",
                          "HEADERS:1 END_STREAM [x-t: 1]"};

    EACH (ending, rows) {
        server();
        feed("HEADERS:1 " POST "[content-length: 5]; DATA:1 'abc'");
        events("HEAD:1; READABLE:1");
        reads(1, "'abc' AGAIN");
        feed("%s", ending);
        sends("RST_STREAM:1 PROTOCOL_ERROR");
        reads(1, "CLOSED");
        holds(!h2ws_stream_trailers(stream(1)));
    }
}

TEST(padding_does_not_count_towards_the_length)
{
    server();
    feed("HEADERS:1 " POST "[content-length: 3]; DATA:1 PADDED <02> 'abc' <0000>");
    events("HEAD:1; READABLE:1");
    feed("DATA:1 END_STREAM");
    events("READABLE:1");
    reads(1, "'abc' END");
}

TEST(request_trailers_end_the_body)
{
    server();
    post(1);
    feed("DATA:1 'abc'");
    holds(!h2ws_stream_trailers(stream(1)));
    feed("HEADERS:1 END_STREAM [x-sum: 6][x-t: 1]");
    events("READABLE:1");
    reads(1, "'abc' END");
    same_text(head_text(h2ws_stream_trailers(stream(1))), "[x-sum: 6][x-t: 1]");
    head_is(1, POST);
}

TEST(trailers_that_only_a_head_may_carry_are_left_out)
{
    server();
    post(1);
    feed("HEADERS:1 END_STREAM [authorization: a][x-kept: 1][cache-control: a][cookie: a=1]"
         "[expect: a][max-forwards: 1][pragma: a][proxy-authorization: a][range: a][te: trailers]");
    same_text(head_text(h2ws_stream_trailers(stream(1))), "[x-kept: 1]");
}

TEST(malformed_trailers_cost_the_stream)
{
    const char *rows[] = {"[x-t: 1]",
                          ("END_STREAM " PATH),
                          "END_STREAM [x-t: 1\r\n2]",
                          "END_STREAM [transfer-encoding: chunked]",
                          "END_STREAM [content-length: 0]",
                          "END_STREAM [host: b.test]"};

    EACH (trailers, rows) {
        server();
        post(1);
        feed("HEADERS:1 %s", trailers);
        sends("RST_STREAM:1 PROTOCOL_ERROR");
        events("CLOSED:1 stream_error");
        reads(1, "CLOSED");
    }
}

TEST(a_plain_connect_is_a_byte_pipe)
{
    server();
    feed("HEADERS:1 [:method: CONNECT][:authority: a.test:443]; DATA:1 'up'");
    events("HEAD:1; READABLE:1");
    respond(1, 200, "", 0);
    write_body(1, "'down'");
    sends("HEADERS:1 " OK "; DATA:1 'down'");
    reads(1, "'up' AGAIN");
}

/* The engine checks several bytes of a value at a time, so each position is a case. */
TEST_ONCE(each_byte_is_judged_the_same_at_each_place_in_a_value)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        bool forbidden = byte == '\0' || byte == '\r' || byte == '\n';

        server();
        for (uint32_t place = 1, id = 1; place < 36; place++, id += 2) {
            feed("HEADERS:%u END_STREAM " GET " <00 01> 'x' <25> #%u <%02x> #%u", id, place, byte,
                 36 - place);
            events("%s", forbidden ? NOTHING : text("HEAD:%u", id));
        }
    }
}

TEST_ONCE(only_a_name_of_lower_case_token_bytes_reaches_the_host)
{
    const char *allowed = "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyz";

    for (unsigned byte = 0; byte < 256; byte++) {
        server();
        for (uint32_t place = 1, id = 1; place < 20; place++, id += 2) {
            feed("HEADERS:%u END_STREAM " GET " <00 14> #%u <%02x> #%u <00>", id, place, byte,
                 19 - place);
            bool served = strcmp(pull_events(), NOTHING) != 0;
            equal(served, byte > ' ' && byte != ':' && byte != 0x7f && (byte < 'A' || byte > 'Z'));
            equal(served && head(id)->count, byte && strchr(allowed, (int)byte));
        }
    }
}

TEST(the_last_declared_byte_waits_for_the_end_that_proves_the_length)
{
    server();
    feed("HEADERS:1 " POST "[content-length: 3]; DATA:1 'abc'");
    events("HEAD:1; READABLE:1");
    reads(1, "'ab' AGAIN");
    feed("DATA:1 END_STREAM 'smuggled'");
    reads(1, "CLOSED");
    sends("RST_STREAM:1 PROTOCOL_ERROR");
}

TEST(a_request_that_declares_no_bytes_waits_for_its_end)
{
    server();
    feed("HEADERS:1 " POST "[content-length: 0]; HEADERS:3 " POST "[content-length: 0]; "
         "HEADERS:5 " POST "[content-length: 0]");
    events(NOTHING);
    feed("DATA:1 END_STREAM; DATA:3 'smuggled'");
    events("HEAD:1");
    holds(!head(1)->has_body);
    sends("RST_STREAM:3 PROTOCOL_ERROR");
    elapse(60 * SECOND);
    sends("RST_STREAM:5 CANCEL");
    events(NOTHING);
}

TEST(a_declared_length_is_trusted_after_a_wait_for_the_end)
{
    server_with(H2WS_OPT_TRUST_LENGTH, 2 * SECOND);
    feed("HEADERS:1 " POST "[content-length: 3]; DATA:1 'a'; HEADERS:3 " POST
         "[content-length: 0]");
    events("HEAD:1; READABLE:1");
    elapse(SECOND);
    feed("DATA:1 'bc'");
    events("READABLE:1");
    elapse(SECOND);
    events("HEAD:3");
    reads(3, "END");
    elapse(SECOND - 1);
    reads(1, "'ab' AGAIN");
    elapse(1);
    events("READABLE:1");
    reads(1, "'c' END");
    equal(info(1, PEER_ENDED), 0);

    feed("DATA:1 'smuggled'");
    sends("RST_STREAM:1 PROTOCOL_ERROR");
    reads(1, "CLOSED");
    respond(3, 200, "", H2WS_NO_BODY);
    release(3);
    sends("HEADERS:3 END_STREAM " OK "; RST_STREAM:3 NO_ERROR");
}

TEST(a_stream_or_strict_mode_can_insist_on_the_end)
{
    for (int strict = 0; strict <= 1; strict++) {
        server_with(H2WS_OPT_TRUST_LENGTH, SECOND);
        set(H2WS_OPT_STRICT, strict);
        feed("HEADERS:1 " POST "[content-length: 3]; DATA:1 'abc'");
        events("HEAD:1; READABLE:1");
        equal(h2ws_stream_set(stream(1), H2WS_OPT_TRUST_LENGTH, strict ? SECOND : 0), H2WS_OK);
        elapse(10 * SECOND);
        events(NOTHING);
        reads(1, "'ab' AGAIN");
    }
}
