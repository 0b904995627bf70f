/* HPACK on a connection, with nghttp2 as the peer's codec. */
#include "script.h"

/* The block of a response with these fields, as bytes. */
static const char *
block_for(uint32_t id, const char *fields)
{
    static sheet block;

    get(id);
    respond(id, 200, fields, H2WS_NO_BODY);
    release(id);
    sends("HEADERS:%u END_STREAM " OK "%s", id, fields);
    sheet_clear(&block);
    render_plain(&block, wire()->data + FRAME_HEAD, wire()->size - FRAME_HEAD);
    return (const char *)block.data;
}

TEST(a_repeated_field_costs_one_byte)
{
    server();
    block_for(1, "[server: h2ws][x-a: 1]");
    same_text(block_for(3, "[server: h2ws][x-a: 1]"), "<88bfbe>");
}

TEST(credentials_and_cookies_stay_out_of_the_table)
{
    client();
    for (uint32_t id = 1; id <= 3; id += 2) {
        request(id, GET "[Authorization: Basic YTpi][proxy-authorization: x][cookie: id=#40]",
                H2WS_NO_BODY);
        sends("HEADERS:%u END_STREAM " GET
              "[!authorization: Basic YTpi][!proxy-authorization: x][!cookie: id=#40]",
              id);
    }

    server();
    get(1);
    respond(1, 200, "[Set-Cookie: id=1][set-cookie: id=1]", H2WS_NO_BODY);
    sends("HEADERS:1 END_STREAM " OK "[set-cookie: id=1][set-cookie: id=1]");
    equal(nghttp2_hd_inflate_get_dynamic_table_size(script.decoder), 0);
}

static void
change_table_size(const char *settings)
{
    feed("SETTINGS %s", settings);
    sends("SETTINGS ACK");
}

TEST(a_smaller_table_is_announced_in_the_next_block_and_obeyed)
{
    server();
    block_for(1, "[x-a: 1]");
    change_table_size("HEADER_TABLE_SIZE=0");
    same_text(block_for(3, ""), "' ' <88>");
    block_for(5, "[x-a: 1]");
    block_for(7, "[x-a: 1]");
    equal(nghttp2_hd_inflate_get_dynamic_table_size(script.decoder), 0);
}

TEST(a_table_that_shrank_and_grew_between_blocks_announces_both)
{
    server();
    block_for(1, "[x-a: 1]");
    change_table_size("HEADER_TABLE_SIZE=0 HEADER_TABLE_SIZE=4096");
    same_text(block_for(3, ""), "' ?' <e11f88>");
    block_for(5, "[x-a: 1]");
}

TEST(a_larger_table_is_not_taken_up)
{
    server();
    change_table_size("HEADER_TABLE_SIZE=0xffffffff");
    same_text(block_for(1, ""), "<88>");
}

TEST_ONCE(both_tables_stay_in_step_through_thousands_of_evictions)
{
    uint32_t seed = 1;

    server();
    for (uint32_t id = 1; id < 6000; id += 2) {
        seed = seed * 69069 + 1;
        const char *fields = text("[x-%u: #%u][etag: %u][x-same: 1][x-%u: ]", seed >> 27,
                                  1 + (seed >> 8) % (id % 97 ? 60 : 5000), seed >> 24, seed >> 29);

        if (id % 401 == 0) {
            change_table_size(text("HEADER_TABLE_SIZE=%u", seed >> 20));
            equal(nghttp2_hd_inflate_change_table_size(script.decoder, seed >> 20), 0);
            equal(nghttp2_hd_deflate_change_table_size(script.encoder, seed >> 20), 0);
        }
        feed("HEADERS:%u END_STREAM " GET "%s", id, fields);
        events("HEAD:%u", id);
        head_is(id, GET "%s", fields);
        respond(id, 200, fields, H2WS_NO_BODY);
        release(id);
        sends("HEADERS:%u END_STREAM " OK "%s", id, fields);
    }
}

TEST(a_whole_byte_of_huffman_padding_passes_unless_strict)
{
    /* Eight zeros take five bits each. */
    const char *request = "HEADERS:1 END_STREAM " GET " <00 01> 'x' <86 0000000000 ff>";

    server();
    feed("%s", request);
    events("HEAD:1");
    head_is(1, GET "[x: 00000000]");

    server_with(H2WS_OPT_STRICT, 1);
    feed("%s", request);
    ends_with(1, "COMPRESSION_ERROR");
}
