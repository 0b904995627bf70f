/* h2ws-cat: lines in, WebSocket messages out, over HTTP/2 or HTTP/1.1. */
#ifndef H2WS_CAT_H
#define H2WS_CAT_H

#include <h2ws_loop.h>
#include <openssl/ssl.h>

/* Exit statuses. Scripts rely on them, and h2ws-cat.1 lists them. */
typedef enum {
    EXIT_LOCAL = 1,
    EXIT_USAGE,
    EXIT_CONNECT,
    EXIT_TLS,
    EXIT_UNSUPPORTED,
    EXIT_REFUSED,
    EXIT_CLOSED,
    EXIT_TIMEOUT
} exit_status;

typedef struct {
    const char *host; /* an IPv6 address has no brackets */
    const char *port;
} address;

typedef struct {
    bool tls, http1, insecure, binary, verbose;
    address origin; /* what the URL names, and the certificate must */
    address peer;   /* where to connect */
    const char *cacert, *cert, *key;
    h2ws_field *fields;
    size_t field_count;
    char *protocols;        /* those offered, between commas; NULL if none */
    uint64_t timeout, wait; /* milliseconds */
    uint64_t messages;      /* 0: any number */
} options;

enum { CLOSE_NORMAL = 1000, CLOSE_NO_CODE = 1005 };

typedef enum {
    OPENING,
    TALKING,
    LISTENING, /* all input has been sent */
    CLOSING,   /* our Close waits for the server's */
    DONE       /* the server's Close has come, and our last frames leave */
} phase;

typedef struct {
    options opt;
    BIO *bio;
    h2ws_conn *conn;
    h2ws_stream *stream;
    struct gateway *gateway; /* with --http1.1 */
    phase phase;
    uint64_t deadline; /* of this phase */
    uint64_t received;
    bool heard; /* any byte from the server */
    bool lost;
    unsigned close_code;
    char close_reason[124];
    char complaint[256]; /* the engine's first, which explains a later failure */

    struct {
        char data[65536];
        size_t start, end;
        bool ended, blocked;
    } in;
    struct {
        char data[16384];
        size_t start, end;
    } out;
} session;

/* No function returns after a failure: it prints the cause and exits. */

/* report.c */
_Noreturn void fail(exit_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* On standard error, as text that cannot steer the terminal. */
void print_lines(const char *text);

/* options.c */
char *trim(char *text);
void parse_options(options *opt, int argc, char **argv);

/* transport.c */
BIO *open_transport(const options *opt);
void check_tls_alert(void);

/* connection.c */
void open_websocket(session *s);
void read_transport(session *s);
void drive(session *s);
int write_transport(void *user, const void *data, size_t size);

/* gateway.c: on HTTP/1.1, these stand between the engine and the transport. */
void open_gateway(session *s);
void drive_gateway(session *s);
void feed_gateway(session *s, const char *data, size_t size);
void end_gateway(session *s);

/* http1.c */
char *format_request(const h2ws_head *head);
/* Takes apart, in place, a head that ends in an empty line and a NUL. Free its `fields`. */
h2ws_head parse_response(char *text);

/* main.c */
void on_event(void *user, const h2ws_event *event);

/* input.c */
void read_input(session *s);
void send_lines(session *s);

/* outcome.c */
void check_upgrade(const h2ws_head *head);
void check_response(const session *s, const h2ws_head *head);
void check_close(const session *s);
_Noreturn void explain_end(session *s);

#endif
