/* RFC 7541. These use the codec directly, since its examples and stories are not all valid HTTP/2.
 */
#include <glob.h>
#include <stdlib.h>

#include <jansson.h>

#include "h2/hpack/hpack.h"
#include "h2/hpack/huffman.h"
#include "script.h"

static const hw_env env = {&script.system, &script};
static hw_hpack_table table;

static void
new_table(void)
{
    start(H2WS_SERVER);
    table = HW_HPACK_TABLE_INIT;
}

static const char *
decode(const uint8_t *data, size_t size)
{
    static sheet fields;
    hw_hpack_block block = {.at = data, .end = data + size};
    h2ws_field field;
    int result;

    sheet_clear(&fields);
    while ((result = hw_hpack_decode(&env, &table, &block, &field)) == H2WS_OK) {
        render_field(&fields, field.name, field.value, false);
    }
    hw_buffer_clear(&env, &block.scratch);
    return result == H2WS_END ? (const char *)fields.data : result_name(result);
}

#define decodes(block, fields, table_size)                                                         \
    (same_text(decode(BYTES(block)), fields), equal(table.size, table_size))

TEST_ONCE(the_rfcs_single_fields_decode)
{
    new_table();
    decodes("<04 0c> '/sample/path'", "[:path: /sample/path]", 0);
    decodes("<10 08> 'password' <06> 'secret'", "[password: secret]", 0);
    decodes("<82>", "[:method: GET]", 0);
    decodes("<40 0a> 'custom-key' <0d> 'custom-header'", "[custom-key: custom-header]", 55);
    hw_hpack_table_free(&env, &table);
}

TEST_ONCE(each_static_entry_is_found_and_has_the_kind_of_its_field)
{
    new_table();
    for (size_t i = 0; i < HW_HPACK_STATIC; i++) {
        size_t name_index;

        equal(hw_hpack_find(&table, &hw_hpack_static[i].field, &name_index), i + 1);
        equal(hw_hpack_static[i].kind, hw_field_examine(&hw_hpack_static[i].field));
    }
}

#define FIRST_REQUEST "[:method: GET][:scheme: http][:path: /][:authority: www.example.com]"
#define THIRD_REQUEST                                                                              \
    "[:method: GET][:scheme: https][:path: /index.html][:authority: www.example.com]"              \
    "[custom-key: custom-value]"

static const char *const plain_requests[] = {"<828684 410f> 'www.example.com'",
                                             "<828684be 5808> 'no-cache'",
                                             "<828785bf 400a> 'custom-key' <0c> 'custom-value'"};
static const char *const huffman_requests[] = {
    "<828684418cf1e3c2e5f23a6ba0ab90f4ff>", "<828684be5886a8eb10649cbf>",
    "<828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf>"};
static const char *const requests[] = {FIRST_REQUEST, FIRST_REQUEST "[cache-control: no-cache]",
                                       THIRD_REQUEST};

TEST_ONCE(the_rfcs_requests_decode)
{
    for (int huffman = 0; huffman < 2; huffman++) {
        const char *const *blocks = huffman ? huffman_requests : plain_requests;

        new_table();
        decodes(blocks[0], requests[0], 57);
        decodes(blocks[1], requests[1], 110);
        decodes(blocks[2], requests[2], 164);
        hw_hpack_table_free(&env, &table);
    }
}

TEST_ONCE(the_rfcs_requests_encode_to_its_bytes)
{
    hw_hpack_encoder encoder = HW_HPACK_ENCODER_INIT;
    uint8_t block[256];

    start(H2WS_CLIENT);
    for (size_t i = 0; i < COUNT(requests); i++) {
        size_t size = hw_hpack_encode(&env, &encoder, FIELDS(requests[i]), block);

        equal(size, host_bytes(huffman_requests[i])->size);
        holds(memcmp(block, BYTES(huffman_requests[i])) == 0);
    }
    hw_hpack_table_free(&env, &encoder.table);
}

#define DATE(second) "Mon, 21 Oct 2013 20:13:" #second " GMT"
#define PLACE "https://www.example.com"
#define REDIRECT(second) "[cache-control: private][date: " DATE(second) "][location: " PLACE "]"
#define COOKIE "foo=ASDJKHQKBZXOQWEOPIUAXQWEOIU; max-age=3600; version=1"

TEST_ONCE(the_rfcs_responses_decode_with_eviction)
{
    const char *blocks[2][3] = {
        {"<4803> '302' <5807> 'private' <611d> '" DATE(21) "' <6e17> '" PLACE "'",
         "<4803> '307' <c1c0bf>",
         "<88c1 611d> '" DATE(22) "' <c0 5a04> 'gzip' <7738> '" COOKIE "'"},
        {"<488264025885aec3771a4b6196d07abe941054d444a8200595040b8166e082a62d1bff6e919d29ad171863c7"
         "8f0b97c8e9ae82ae43d3>",
         "<4883640effc1c0bf>",
         "<88c16196d07abe941054d444a8200595040b8166e084a62d1bffc05a839bd9ab77ad94e7821dd7f2e6c7b335"
         "dfdfcd5b3960d5af27087f3672c1ab270fb5291f9587316065c003ed4ee5b1063d5007>"}};

    for (int huffman = 0; huffman < 2; huffman++) {
        new_table();
        decodes("<3fe101>", "", 0);
        decodes(blocks[huffman][0], "[:status: 302]" REDIRECT(21), 222);
        decodes(blocks[huffman][1], "[:status: 307]" REDIRECT(21), 222);
        decodes(blocks[huffman][2],
                OK REDIRECT(22) "[content-encoding: gzip][set-cookie: " COOKIE "]", 215);
        decodes("<c1>", "INVALID", 215);
        hw_hpack_table_free(&env, &table);
    }
}

TEST_ONCE(the_static_table_is_nghttp2s)
{
    new_table();
    for (size_t index = 1; index <= HW_HPACK_STATIC; index++) {
        const nghttp2_nv *entry = nghttp2_hd_inflate_get_table_entry(script.decoder, index);

        decodes(text("<%zx>", 0x80 + index), text("[%s: %s]", entry->name, entry->value), 0);
    }
    decodes("<be>", "INVALID", 0);
}

TEST_ONCE(size_updates_evict_and_an_oversize_entry_empties_the_table)
{
    new_table();
    decodes("<40 01> 'a' <01> '1' <40 01> 'b' <01> '2'", "[a: 1][b: 2]", 68);
    decodes("<3f24 be>", "[b: 2]", 34);
    decodes("<20 3f09>", "", 0);
    decodes("<40 01> 'c' <07> '1234567'", "[c: 1234567]", 40);

    /* RFC 7541 4.4: the name comes from the entry that this one evicts. */
    decodes("<7e 02> '89' <be>", "[c: 89][c: 89]", 35);
    decodes("<7e 08> '12345678'", "[c: 12345678]", 0);
    hw_hpack_table_free(&env, &table);
}

/* With enough short codes around the pair, both encoders choose Huffman. */
TEST_ONCE(every_pair_of_symbols_has_nghttp2s_huffman_code)
{
    start(H2WS_SERVER);
    for (unsigned pair = 0; pair < 65536; pair++) {
        uint8_t plain[32], ours[32], theirs[64], back[64];
        size_t size = 24 + pair % 8;
        nghttp2_nv field = {(uint8_t *)"age", plain, 3, size, NGHTTP2_NV_FLAG_NO_INDEX};

        memset(plain, 'e', size);
        plain[pair % (size - 1)] = pair >> 8;
        plain[pair % (size - 1) + 1] = pair & 0xff;
        size_t coded = nghttp2_hd_deflate_hd(script.encoder, theirs, sizeof(theirs), &field, 1) - 3;

        equal(theirs[2], 0x80 | coded);
        equal(hw_huffman_encode(plain, size, ours), coded);
        holds(memcmp(ours, theirs + 3, coded) == 0);
        equal(hw_huffman_decode(ours, coded, back, false), size);
        holds(memcmp(back, plain, size) == 0);
    }
}

TEST_ONCE(every_string_of_two_bytes_is_accepted_or_refused_as_by_nghttp2)
{
    for (unsigned pair = 0; pair < 65536; pair++) {
        uint8_t block[] = {0x01, 0x82, pair >> 8, pair & 0xff}, ours[8];
        ptrdiff_t size = hw_huffman_decode(block + 2, 2, ours, false);
        nghttp2_hd_inflater *decoder;
        nghttp2_nv field;
        int flags;

        equal(nghttp2_hd_inflate_new(&decoder), 0);
        if (nghttp2_hd_inflate_hd2(decoder, &field, &flags, block, sizeof(block), 1) < 0) {
            equal(size, -1);
        } else {
            equal(size, field.valuelen);
            holds(memcmp(ours, field.value, size) == 0);
        }
        nghttp2_hd_inflate_del(decoder);
    }
}

static void
decode_story(const char *path)
{
    static sheet block, expected;
    json_t *story = json_load_file(in_row(path), 0, NULL), *step, *field, *value;
    const char *name;
    size_t i, j;

    new_table();
    holds(json_array_size(json_object_get(story, "cases")) > 0);
    json_array_foreach(json_object_get(story, "cases"), i, step)
    {
        sheet_clear(&block);
        compile_bytes(&block, text("<%s>", json_string_value(json_object_get(step, "wire"))),
                      false);
        sheet_clear(&expected);
        json_array_foreach(json_object_get(step, "headers"), j, field)
        {
            json_object_foreach(field, name, value)
            {
                render_field(&expected, (h2ws_text){name, strlen(name)},
                             (h2ws_text){json_string_value(value), json_string_length(value)},
                             false);
            }
        }
        same_text(decode(block.data, block.size), (const char *)expected.data);
    }
    hw_hpack_table_free(&env, &table);
    json_decref(story);
}

/* The stories of github.com/http2jp/hpack-test-case, where a copy lies beside the project. */
TEST_ONCE(other_encoders_stories_decode)
{
    glob_t stories;

    if (glob("../shared/hpack-test-case/*/story_*.json", 0, NULL, &stories) != 0) {
        skip_test();
    }
    for (size_t i = 0; i < stories.gl_pathc; i++) {
        decode_story(stories.gl_pathv[i]);
    }
    globfree(&stories);
}

TEST_ONCE(the_huffman_table_is_what_its_generator_prints)
{
    /* NOLINTNEXTLINE(cert-env33-c): a fixed command. */
    equal(system("auto/huffman_table.py | cmp - engine/h2/hpack/huffman_table.h"), 0);
}
