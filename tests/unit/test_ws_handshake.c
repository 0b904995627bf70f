/* WebSocket rules: from extended CONNECT to an open tunnel. */
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "tunnel.h"

static const char *
field_of(uint32_t id, const char *name)
{
    for (size_t i = 0; i < head(id)->count; i++) {
        if (strcmp(head(id)->fields[i].name.data, name) == 0) {
            return head(id)->fields[i].value.data;
        }
    }
    return "";
}

/* RFC 6455 4.2.2. */
static const char *
accept_for(uint32_t id)
{
    const char *input =
        text("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", field_of(id, "sec-websocket-key"));
    unsigned char digest[SHA_DIGEST_LENGTH], encoded[32];

    SHA1((const unsigned char *)input, strlen(input), digest);
    EVP_EncodeBlock(encoded, digest, sizeof(digest));
    return text("%s", encoded);
}

const char *
upgrade_fields(uint32_t id)
{
    return text("[Upgrade: websocket][Connection: Upgrade][Sec-WebSocket-Accept: %s]",
                accept_for(id));
}

static void
ask(uint32_t id)
{
    feed("HEADERS:%u " WEBSOCKET, id);
    events("HEAD:%u", id);
}

void
script_tunnel(uint32_t id)
{
    ask(id);
    respond(id, 101, upgrade_fields(id), 0);
    sends("HEADERS:%u " OK, id);
}

void
script_tunnel_under(uint32_t id, h2ws_rules rules)
{
    ask(id);
    equal(h2ws_stream_answer(stream(id), 101, FIELDS(upgrade_fields(id)), 0, &rules), H2WS_OK);
    sends("HEADERS:%u " OK, id);
}

TEST(extended_connect_reads_as_an_http_1_upgrade)
{
    server();
    feed("HEADERS:1 " WEBSOCKET "[origin: https://a.test]");
    events("HEAD:1");
    head_is(1,
            GET "[sec-websocket-version: 13][origin: https://a.test][upgrade: websocket]"
                "[connection: Upgrade][sec-websocket-key: %s]",
            field_of(1, "sec-websocket-key"));
    holds(head(1)->websocket && !head(1)->has_body);
    equal(head(1)->content_length, -1);
}

TEST(each_request_gets_a_fresh_key_and_never_the_clients)
{
    unsigned char nonce[18];

    server();
    ask(1);
    feed("HEADERS:3 " WEBSOCKET "[sec-websocket-key: chosen][content-length: 0]");
    events("HEAD:3");
    const char *key = field_of(3, "sec-websocket-key");

    holds(strcmp(key, field_of(1, "sec-websocket-key")) != 0);
    equal(strlen(key), 24);
    same_text(key + 22, "==");
    equal(EVP_DecodeBlock(nonce, (const unsigned char *)key, 24), 18);
    equal(head(3)->count, head(1)->count);
}

TEST(another_protocol_gets_501_and_never_reaches_the_host)
{
    server();
    feed("HEADERS:1 [:method: CONNECT][:protocol: h2c]" TARGET "; DATA:1 'smuggled'");
    events(NOTHING);
    sends("HEADERS:1 END_STREAM [:status: 501]; RST_STREAM:1 NO_ERROR");
    serves(3);
}

TEST(the_protocols_letter_case_does_not_matter)
{
    server();
    feed("HEADERS:1 [:method: CONNECT][:protocol: WebSocket]" TARGET);
    events("HEAD:1");
    holds(head(1)->websocket);
}

TEST(extended_connect_is_malformed_when_it_was_not_offered)
{
    server_with(H2WS_OPT_WEBSOCKET, 0);
    feed("HEADERS:1 " WEBSOCKET);
    events(NOTHING);
    sends("RST_STREAM:1 PROTOCOL_ERROR");
}

TEST(a_right_101_becomes_200_without_hop_by_hop_fields_or_a_length)
{
    server();
    ask(1);
    respond(1, 101,
            text("%s[Content-Length: 0][Transfer-Encoding: chunked][Sec-WebSocket-Protocol: chat]"
                 "[Sec-WebSocket-Extensions: permessage-deflate]",
                 upgrade_fields(1)),
            H2WS_NO_BODY | H2WS_NO_TRAILERS);
    write_body(1, "(TEXT 'hi')");
    sends("HEADERS:1 " OK "[sec-websocket-protocol: chat]"
          "[sec-websocket-extensions: permessage-deflate]; DATA:1 (TEXT 'hi')");
    equal(h2ws_stream_offer(stream(1), 10), H2WS_INVALID);
}

static void
becomes_502(int status, const char *fields)
{
    equal(h2ws_stream_respond(stream(1), status, FIELDS(fields), 0), H2WS_BAD_UPGRADE);
    equal(h2ws_stream_write(stream(1), BYTES("'page'")), H2WS_CLOSED);
    release(1);
    sends("HEADERS:1 END_STREAM [:status: 502]; RST_STREAM:1 NO_ERROR");
}

TEST(a_101_with_a_wrong_accept_becomes_502)
{
    const char *rows[] = {"", "[Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=]",
                          "[Sec-WebSocket-Accept: ]"};

    EACH (accept, rows) {
        server();
        ask(1);
        becomes_502(101, text("[Upgrade: websocket][Connection: Upgrade]%s", accept));
    }
}

TEST(a_2xx_becomes_502_even_with_the_right_accept)
{
    const int statuses[] = {200, 204, 299};

    for (size_t i = 0; i < COUNT(statuses); i++) {
        server();
        ask(1);
        becomes_502(statuses[i], upgrade_fields(1));
    }
}

TEST(a_refusal_passes_with_its_body_and_no_1xx_is_sent)
{
    server();
    ask(1);
    respond(1, 100, "", 0);
    respond(1, 103, "[link: </a>]", 0);
    sends(NOTHING);
    respond(1, 403, "[Content-Length: 6]", 0);
    write_body(1, "'den'");
    offer(1, 3);
    end_body(1);
    release(1);
    sends("HEADERS:1 [:status: 403][content-length: 6]; DATA:1 'den'; DATA:1 END_STREAM #3; "
          "RST_STREAM:1 NO_ERROR");
}

TEST(data_before_the_101_waits_for_it)
{
    server();
    feed("HEADERS:1 " WEBSOCKET "; DATA:1 (TEXT 'early')");
    events("HEAD:1");
    reads(1, "AGAIN");
    respond(1, 101, upgrade_fields(1), 0);
    events("READABLE:1");
    reads(1, "(TEXT 'early') AGAIN");
}

TEST(early_data_never_reaches_a_backend_that_did_not_upgrade)
{
    const int statuses[] = {200, 101, 403, 0};

    for (size_t i = 0; i < COUNT(statuses); i++) {
        const uint8_t *data;

        server();
        ask(1);
        feed("DATA:1 (TEXT 'early') 'GET /admin HTTP/1.1'");
        if (statuses[i]) {
            h2ws_stream_respond(stream(1), statuses[i], NULL, 0, 0);
        }
        feed("DATA:1 END_STREAM (TEXT 'later')");
        equal(h2ws_stream_peek(stream(1), &data), statuses[i] ? H2WS_END : H2WS_AGAIN);
        feed("RST_STREAM:1 CANCEL");
        equal(h2ws_stream_peek(stream(1), &data), statuses[i] ? H2WS_END : H2WS_CLOSED);
    }
}

TEST(early_data_is_checked_when_the_tunnel_opens)
{
    server_with(H2WS_OPT_STRICT, 1);
    ask(1);
    feed("DATA:1 (TEXT 'good') (TEXT MISMASK 'bad')");
    sends(NOTHING);
    respond(1, 101, upgrade_fields(1), 0);
    reads(1, "(TEXT 'good') (CLOSE 1002) END");
    sends("HEADERS:1 " OK "; DATA:1 END_STREAM (CLOSE 1002)");
}

TEST(a_101_after_a_reset_opens_nothing)
{
    server();
    ask(1);
    feed("RST_STREAM:1 CANCEL");
    equal(h2ws_stream_respond(stream(1), 101, FIELDS(upgrade_fields(1)), 0), H2WS_CLOSED);
    reads(1, "CLOSED");
    sends(NOTHING);
}

TEST(websockets_at_seven_eighths_of_the_limit_bring_a_graceful_goaway)
{
    server_with(H2WS_OPT_MAX_STREAMS, 8);
    for (uint32_t id = 1; id < 13; id += 2) {
        tunnel(id);
    }
    ask(13);
    respond(13, 101, upgrade_fields(13), 0);
    sends(WARNING "; HEADERS:13 " OK);
    serves(15);
    feed(WARNING_SEEN);
    sends("GOAWAY 15 NO_ERROR");

    elapse(3600 * SECOND);
    write_body(1, "(TEXT 'still here')");
    sends("DATA:1 (TEXT 'still here')");
    pull_log();
}
