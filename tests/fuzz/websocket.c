/*
 * WebSocket framing. Any bytes go both ways through a tunnel, under the property test's checks, or
 * to the message API in either role, where a second reader says which messages must come out.
 */
#include "../sim/tunnel.h"
#include "input.h"

enum { TUNNEL, SERVER_ENDPOINT, CLIENT_ENDPOINT, MODES };
enum { SEND, SEND_ZEROS, WRITE, WRITE_ZEROS, READ, PULL, GRANT, WAIT, UPGRADE, END, OPERATIONS };
enum { HALF_CLOSE, RESET, VANISH, BACKEND_END, BACKEND_RELEASE, DRAIN, ENDINGS };

static const uint8_t zeros[UINT16_MAX];
static size_t zeros_left;

static void
end_tunnel(tunnel *t, unsigned way)
{
    if (way == HALF_CLOSE)
        tunnel_client_send(t, zeros, 0, true);
    else if (way == RESET)
        tunnel_client_reset(t);
    else if (way == VANISH)
        peer_vanish(&t->client);
    else if (way == DRAIN)
        tunnel_drain(t);
    else
        tunnel_backend_end(t, way == BACKEND_RELEASE);
}

static input
take_payload(input *in, unsigned operation)
{
    return operation == SEND || operation == WRITE ? take_string(in) : take_zeros(in, &zeros_left);
}

static void
tunnel_step(tunnel *t, input *in)
{
    unsigned operation = take(in, 1) % OPERATIONS;
    input text;

    switch (operation) {
    case SEND:
    case SEND_ZEROS:
        text = take_payload(in, operation);
        tunnel_client_send(t, text.data, text.size, false);
        break;
    case WRITE:
    case WRITE_ZEROS:
        text = take_payload(in, operation);
        tunnel_backend_write(t, text.data, text.size);
        break;
    case READ:
        tunnel_backend_read(t, 1 + take(in, 2));
        break;
    case PULL:
        peer_pull(&t->client, H2WS_OUTPUT_MIN + take(in, 2));
        break;
    case GRANT:
        peer_grant(&t->client, take(in, 2));
        break;
    case WAIT:
        tunnel_wait(t, take(in, 2));
        break;
    case UPGRADE:
        tunnel_upgrade(t);
        break;
    default:
        end_tunnel(t, take(in, 1) % ENDINGS);
    }
}

/* By decoding each character, where the engine checks ranges of bytes. */
static bool
is_utf8(const uint8_t *text, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};

    for (size_t at = 0; at < size;) {
        uint32_t code = text[at++];
        unsigned length = __builtin_clz(~(code << 24));

        if (length == 0)
            continue;
        if (length == 1 || length > 4)
            return false;
        code &= 0x7f >> length;
        for (unsigned i = 1; i < length; i++, at++) {
            if (at == size || text[at] >> 6 != 2)
                return false;
            code = code << 6 | (text[at] & 63);
        }
        if (code < least[length] || code > 0x10ffff || code >> 11 == 0xd800 >> 11)
            return false;
    }
    return true;
}

typedef struct {
    ws_peer peer;
    ws_cursor sent;
    bytes message, control; /* what the second reader has put together */
    uint8_t opcode;
    bool invalid_text;
} endpoint;

/* The payload that the API must deliver next, or NULL. */
static const bytes *
next_due(endpoint *e, uint8_t *opcode)
{
    for (ws_span span; !e->invalid_text && ws_next(&e->sent, &span) == WS_WHOLE;) {
        bytes *payload = span.opcode < H2WS_CLOSE ? &e->message : &e->control;

        if (span.opcode != WS_CONTINUATION)
            payload->size = 0;
        if (span.opcode == H2WS_TEXT || span.opcode == H2WS_BINARY)
            e->opcode = span.opcode;
        ws_payload(&span, payload);
        /* The answer to the engine's own Ping is no message. */
        if (!span.fin || (span.opcode == H2WS_PONG && payload->size == 4 &&
                          memcmp(payload->data, "h2ws", 4) == 0))
            continue;
        *opcode = span.opcode < H2WS_CLOSE ? e->opcode : span.opcode;
        if (*opcode == H2WS_CLOSE)
            bytes_drop(payload, MIN(payload->size, 2));
        if (*opcode == H2WS_TEXT || *opcode == H2WS_CLOSE)
            e->invalid_text = !is_utf8(payload->data, payload->size);
        return e->invalid_text ? NULL : payload;
    }
    return NULL;
}

static void
receive_all(endpoint *e)
{
    h2ws_message message;
    uint8_t opcode;
    int result;

    while ((result = h2ws_ws_receive(e->peer.stream, &message)) == H2WS_OK) {
        const bytes *due = next_due(e, &opcode);

        CHECK(due && message.opcode == opcode && message.size == due->size &&
                  (due->size == 0 || memcmp(message.data, due->data, due->size) == 0),
              "a message came out that did not go in");
    }
    if (e->peer.box.warnings)
        return;
    if (next_due(e, &opcode)) {
        /* Bad text may be refused before its last fragment, with the control frames after it. */
        e->invalid_text = e->sent.fragmented && e->opcode == H2WS_TEXT &&
                          !is_utf8(e->message.data, e->message.size);
        CHECK(e->invalid_text && result == H2WS_CLOSED, "a message was lost");
    }
    CHECK((result == H2WS_END) == (e->sent.closed && !e->invalid_text),
          "the result is %d, which does not fit the Close", result);
}

static void
endpoint_step(endpoint *e, input *in)
{
    unsigned operation = take(in, 1) % OPERATIONS;
    input text;

    switch (operation) {
    case SEND:
    case SEND_ZEROS:
        text = take_payload(in, operation);
        peer_send(&e->peer, text.data, text.size, false);
        break;
    case WRITE:
    case WRITE_ZEROS:
        text = take_payload(in, operation);
        operation = take(in, 1);
        h2ws_ws_send(e->peer.stream, operation & 15, text.data, text.size, operation & WS_FIN);
        break;
    case READ:
        receive_all(e);
        break;
    case PULL:
        peer_pull(&e->peer, H2WS_OUTPUT_MIN + take(in, 2));
        break;
    case GRANT:
        peer_grant(&e->peer, take(in, 2));
        break;
    case END:
        peer_reset(&e->peer);
        break;
    default:
        h2ws_ws_close(e->peer.stream, take(in, 2), "reason");
    }
}

static void
fuzz_endpoint(input *in, h2ws_role role, uint32_t max_message, uint32_t window)
{
    endpoint e = {.sent = {.from = &e.peer.sent,
                           .masked = role == H2WS_SERVER,
                           .max_message = max_message + 1}};
    ws_cursor got = {.from = &e.peer.got, .masked = role == H2WS_CLIENT};

    peer_start(&e.peer, role);
    h2ws_conn_set(e.peer.conn, H2WS_OPT_MAX_MESSAGE, e.sent.max_message);
    peer_handshake(&e.peer, role, window);
    if (role == H2WS_SERVER)
        h2ws_ws_accept(e.peer.stream, NULL, 0);
    while (in->size)
        endpoint_step(&e, in);
    receive_all(&e);
    peer_pull(&e.peer, sizeof zeros);
    CHECK(ws_skip(&got) <= WS_CUT && (!got.closed || got.offset == e.peer.got.size),
          "the endpoint sent a broken frame, or went on after its Close");
    peer_stop(&e.peer);
    bytes_free(&e.message);
    bytes_free(&e.control);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input in = {data, size};
    unsigned mode = take(&in, 1) % MODES;
    uint32_t window = take(&in, 2);
    h2ws_rules rules = take_rules(&in);
    tunnel t;

    seed_random(0);
    zeros_left = MOST_ZEROS;
    if (mode == SERVER_ENDPOINT || mode == CLIENT_ENDPOINT) {
        fuzz_endpoint(&in, mode == SERVER_ENDPOINT ? H2WS_SERVER : H2WS_CLIENT, rules.max_message,
                      window);
        return 0;
    }
    tunnel_start(&t, rules, window);
    while (in.size)
        tunnel_step(&t, &in);
    tunnel_settle(&t);
    tunnel_stop(&t);
    return 0;
}
