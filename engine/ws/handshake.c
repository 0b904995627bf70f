#include "ws/handshake.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <strings.h>

#include "h2ws_upgrade.h"

#define GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

void
hw_ws_translate_request(const hw_env *env, hw_head *head, hw_ws_key *key)
{
    uint8_t nonce[16];
    hw_random(env, nonce, sizeof nonce);
    EVP_EncodeBlock((uint8_t *)key->text, nonce, sizeof nonce);

    /* The key is ours, and nothing may tell the host to read the stream as a body. */
    h2ws_field *to = head->fields;
    for (size_t i = 0; i < head->view.count; i++) {
        h2ws_text name = head->fields[i].name;
        if (!hw_text_is(name, HW_TEXT("sec-websocket-key")) &&
            !hw_text_is(name, HW_TEXT("content-length")) && !hw_text_is(name, HW_TEXT("expect"))) {
            *to++ = head->fields[i];
        }
    }

    /* The pseudo-fields, four at least, have left room for these. */
    *to++ = (h2ws_field){HW_TEXT("upgrade"), HW_TEXT("websocket")};
    *to++ = (h2ws_field){HW_TEXT("connection"), HW_TEXT("Upgrade")};
    *to++ = (h2ws_field){HW_TEXT("sec-websocket-key"), {key->text, sizeof key->text - 1}};

    head->view.count = (size_t)(to - head->fields);
    head->view.method = HW_TEXT("GET");
    head->view.content_length = -1;
    head->view.has_body = false;
    head->view.websocket = true;
}

void
hw_ws_accept(const hw_ws_key *key, char accept[HW_WS_ACCEPT_SIZE])
{
    uint8_t text[sizeof key->text - 1 + sizeof GUID], digest[SHA_DIGEST_LENGTH];

    memcpy(text, key->text, sizeof key->text - 1);
    memcpy(text + sizeof key->text - 1, GUID, sizeof GUID);
    EVP_EncodeBlock((uint8_t *)accept, digest,
                    SHA1(text, sizeof text - 1, digest) ? sizeof digest : 0);
}

bool
hw_ws_accepts(const hw_ws_key *key, const h2ws_field *fields, size_t count)
{
    const h2ws_field *given = hw_fields_find(fields, count, HW_TEXT("sec-websocket-accept"));
    char expected[HW_WS_ACCEPT_SIZE] = "";

    hw_ws_accept(key, expected);
    return given && *expected &&
           hw_text_is(hw_text_trim(given->value), (h2ws_text){expected, sizeof expected - 1});
}

/* RFC 9110 7.8: a list of protocols, each with a version after a slash or without. */
bool
h2ws_upgrade_is_websocket(h2ws_text protocols)
{
    static const char name[] = "websocket";
    size_t start = 0;

    for (size_t i = 0; protocols.size && i <= protocols.size; i++) {
        if (i < protocols.size && protocols.data[i] != ',' && protocols.data[i] != '/') {
            continue;
        }
        h2ws_text word = hw_text_trim((h2ws_text){protocols.data + start, i - start});
        bool is_version = start && protocols.data[start - 1] == '/';

        if (!is_version && word.size == sizeof name - 1 &&
            !strncasecmp(word.data, name, word.size)) {
            return true;
        }
        start = i + 1;
    }
    return false;
}

bool
h2ws_upgrade_forbids_body(const h2ws_rules *rules)
{
    return rules->max_message || rules->rate;
}
