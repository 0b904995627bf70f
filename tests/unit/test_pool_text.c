/* What a channel makes of an HTTP/1.1 request, and gives for a response. */
#include "pool.h"

static void
request_sent(void)
{
    pool();
    ask(0);
    connect_for(0, SHARES);
    carries("SETTINGS ACK; HEADERS:1 " CONNECT);
}

TEST(an_upgrade_becomes_an_extended_connect)
{
    pool();
    shared.backend.tls = true;
    equal(pool_try(0, "GET /a?b=c HTTP/1.1\r\nhOST:  b.test:8443 \r\nX-Real-IP: 192.0.2.1\r\n" ASKS
                      "Sec-WebSocket-Protocol: mqtt\r\nContent-Length: 0\r\n\r\n"),
          H2WS_OK);
    connect_for(0, SHARES);
    carries("SETTINGS ACK; HEADERS:1 [:method: CONNECT][:protocol: websocket][:scheme: https]"
            "[:authority: b.test:8443][:path: /a?b=c][x-real-ip: 192.0.2.1]"
            "[sec-websocket-protocol: mqtt]");
}

TEST(no_field_of_one_user_is_compressed_against_another_users)
{
    sockets(1, "HEADER_TABLE_SIZE=4096");
    pool_try(1, UPGRADE_WITH("X-Token: a secret of some length\r\n"));
    carried();
    equal(nghttp2_hd_inflate_get_dynamic_table_size(script.decoder), 0);
}

TEST_ONCE(a_request_that_is_no_websocket_is_left_to_the_host)
{
    const char *rows[] = {
        "",
        "POST / HTTP/1.1\r\nHost: a\r\n" ASKS "\r\n",
        "GET / HTTP/1.0\r\nHost: a\r\n" ASKS "\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nUpgrade: spdy\r\nConnection: upgrade\r\n\r\n"};

    pool();
    EACH (row, rows) {
        equal(pool_try(0, row), H2WS_INVALID);
    }
    equal(backend_metric("fallbacks_total"), 0);
}

TEST_ONCE(a_request_that_a_backend_might_drop_the_connection_for_goes_alone)
{
    const char *rows[] = {UPGRADE_WITH("X-Name: caf\xc3\xa9\r\n"),
                          UPGRADE_WITH("X-Name: a\x01z\r\n"),
                          UPGRADE_WITH("X Name: a\r\n"),
                          UPGRADE_WITH("no colon\r\n"),
                          UPGRADE_WITH("Host: b.test\r\n"),
                          UPGRADE_WITH("Upgrade: websocket\r\n"),
                          UPGRADE_WITH("Connection: close\r\n"),
                          UPGRADE_WITH("Sec-WebSocket-Key: short\r\n"),
                          UPGRADE_WITH("Content-Length: 1\r\n"),
                          UPGRADE_WITH("Transfer-Encoding: chunked\r\n"),
                          UPGRADE_WITH("TE: gzip\r\n"),
                          UPGRADE_WITH("Expect: 100-continue\r\n"),
                          UPGRADE_WITH("") "a body",
                          "GET / HTTP/1.1\r\nHost: a\r\n" ASKS,
                          "GET / HTTP/1.1\r\n" ASKS "\r\n",
                          "GET / HTTP/1.1\r\nHost:\r\n" ASKS "\r\n",
                          "GET / HTTP/1.1\r\nHost: me@a\r\n" ASKS "\r\n",
                          "GET /\xff HTTP/1.1\r\nHost: a\r\n" ASKS "\r\n",
                          "GET /#a HTTP/1.1\r\nHost: a\r\n" ASKS "\r\n",
                          "GET http://a/ HTTP/1.1\r\nHost: a\r\n" ASKS "\r\n"};

    pool();
    EACH (row, rows) {
        equal(pool_try(0, row), H2WS_INVALID);
    }
    equal(backend_metric("fallbacks_total"), COUNT(rows));
}

static const char *
request_with(unsigned fields, int size)
{
    static sheet request;

    sheet_clear(&request);
    sheet_print(&request, "GET / HTTP/1.1\r\nHost: a.test\r\n" ASKS);
    for (unsigned i = 0; i < fields; i++) {
        sheet_print(&request, "x: %0*d\r\n", size, 0);
    }
    sheet_print(&request, "\r\n");
    return (const char *)request.data;
}

TEST_ONCE(a_large_request_goes_alone)
{
    /* The pseudo-headers count 225, and the field 33 and its value. */
    pool();
    equal(pool_try(0, request_with(1, 8000 - 225 - 33)), H2WS_OK);
    equal(pool_try(1, request_with(1, 8001 - 225 - 33)), H2WS_INVALID);
    equal(pool_try(1, request_with(59, 1)), H2WS_OK);
    equal(pool_try(2, request_with(60, 1)), H2WS_INVALID);
}

TEST(a_request_over_the_backends_own_limit_goes_alone)
{
    sockets(1, "MAX_HEADER_LIST_SIZE=300");
    equal(pool_try(1, request_with(1, 50)), H2WS_OK);
    state_is(1, ALONE);
    carries(NOTHING);
}

TEST(any_2xx_reads_as_the_101_that_was_asked_for)
{
    request_sent();
    feed("HEADERS:1 [:status: 103][link: </a>]");
    gives(0, "AGAIN");
    feed("HEADERS:1 [:status: 201][sec-websocket-protocol: mqtt][sec-websocket-accept: wrong]"
         "[content-length: 0][set-cookie: a=b]; DATA:1 'early'");
    gives(0, SWITCHING "Sec-WebSocket-Protocol: mqtt\r\nSet-Cookie: a=b\r\n\r\nearlyAGAIN");
}

TEST(a_refusal_keeps_its_status_and_body_and_its_stream_ends_in_order)
{
    request_sent();
    feed("HEADERS:1 [:status: 403][content-length: 2]; DATA:1 END_STREAM 'no'");
    gives(0, "HTTP/1.1 403 \r\nConnection: close\r\nContent-Length: 2\r\n\r\nnoEND");
    carries("DATA:1 END_STREAM");
    equal(backend_metric("streams_open"), 0);
}

TEST(a_refusal_without_a_body_says_so)
{
    request_sent();
    feed("HEADERS:1 END_STREAM [:status: 302][location: /b]");
    gives(0, "HTTP/1.1 302 \r\nConnection: close\r\nContent-Length: 0\r\nLocation: /b\r\n\r\nEND");
}

TEST(a_refusal_that_is_cut_short_does_not_read_as_whole)
{
    request_sent();
    feed("HEADERS:1 [:status: 500]; DATA:1 'so'; RST_STREAM:1 INTERNAL_ERROR");
    gives(0, "HTTP/1.1 500 \r\nConnection: close\r\n\r\nsoCLOSED");
}

TEST(nothing_can_be_written_before_the_101)
{
    request_sent();
    equal(h2ws_channel_write(channel(0), "x", 1), H2WS_INVALID);
    carries(NOTHING);
}
