/* Translates between extended CONNECT (RFC 8441) and the HTTP/1.1 handshake (RFC 6455 4). */
#ifndef HW_WS_HANDSHAKE_H
#define HW_WS_HANDSHAKE_H

#include "http/head.h"

typedef struct {
    char text[25]; /* 16 bytes in base64, and a NUL */
} hw_ws_key;

/* Rewrites a presented extended CONNECT as an upgrade. `key` must outlive the head's use. */
void hw_ws_translate_request(const hw_env *env, hw_head *head, hw_ws_key *key);

/* The answer to a key, with a NUL. It is empty if SHA-1 fails. */
enum { HW_WS_ACCEPT_SIZE = 29 };
void hw_ws_accept(const hw_ws_key *key, char accept[HW_WS_ACCEPT_SIZE]);

/* Whether the fields of a 101 prove that their sender read `key`. */
bool hw_ws_accepts(const hw_ws_key *key, const h2ws_field *fields, size_t count);

#endif
