/* From a host name to a non-blocking BIO that has agreed on the protocol. */
#include "cat.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static const char *volatile timeout_message;

/* A signal, because nothing else interrupts getaddrinfo(). */
static void
on_alarm(int signal)
{
    (void)signal;
    _exit(write(STDERR_FILENO, timeout_message, strlen(timeout_message)) < 0 ? EXIT_LOCAL
                                                                             : EXIT_TIMEOUT);
}

static void
set_alarm(uint64_t ms)
{
    struct itimerval timer = {.it_value = {ms / 1000, ms % 1000 * 1000}};

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

static int
connect_to(address peer)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int fd = -1, error = getaddrinfo(peer.host, peer.port, &hints, &found);

    if (error)
        fail(EXIT_CONNECT, "cannot resolve %s: %s", peer.host, gai_strerror(error));
    timeout_message = "h2ws-cat: timed out while connecting\n";
    for (struct addrinfo *a = found; a && fd < 0; a = a->ai_next) {
        fd = socket(a->ai_family, SOCK_STREAM, 0);
        if (fd < 0 || connect(fd, a->ai_addr, a->ai_addrlen) < 0) {
            error = errno;
            close(fd);
            fd = -1;
        }
    }
    freeaddrinfo(found);
    if (fd < 0)
        fail(EXIT_CONNECT, "cannot connect to %s port %s: %s", peer.host, peer.port,
             strerror(error));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static const char *
tls_reason(void)
{
    unsigned long error = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);

    return reason ? reason : "the server closed the connection";
}

void
check_tls_alert(void)
{
    /* In TLS 1.3, a server judges the client's certificate after the client's handshake is done. */
    if (ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_SSL)
        fail(EXIT_TLS, "TLS failed: %s", tls_reason());
}

static SSL *
new_tls(const options *opt)
{
    const char *alpn = opt->http1 ? "\10http/1.1" : "\2h2";
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    if (!context)
        fail(EXIT_LOCAL, "cannot start TLS: %s", tls_reason());
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* A WebSocket frames its own end, so a missing close_notify hides nothing. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_alpn_protos(context, (const unsigned char *)alpn, strlen(alpn));
    SSL_CTX_set_verify(context, opt->insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    /* RFC 9525 6.3: a wildcard stands for a whole label. */
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!opt->cacert)
        SSL_CTX_set_default_verify_paths(context);
    else if (!SSL_CTX_load_verify_file(context, opt->cacert))
        fail(EXIT_USAGE, "cannot use --cacert %s: %s", opt->cacert, tls_reason());

    if (opt->cert) {
        const char *key = opt->key ? opt->key : opt->cert;

        if (!SSL_CTX_use_certificate_chain_file(context, opt->cert))
            fail(EXIT_USAGE, "cannot use --cert %s: %s", opt->cert, tls_reason());
        if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM))
            fail(EXIT_USAGE, "cannot use the key in %s: %s", key, tls_reason());
    }

    SSL *ssl = SSL_new(context);

    SSL_CTX_free(context);
    /* RFC 6066 3: an address is not sent as the server's name. */
    if (!ssl || !(X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), opt->origin.host) ||
                  (SSL_set1_host(ssl, opt->origin.host) &&
                   SSL_set_tlsext_host_name(ssl, opt->origin.host))))
        fail(EXIT_LOCAL, "cannot start TLS: %s", tls_reason());
    return ssl;
}

static void
handshake(SSL *ssl, const options *opt)
{
    const unsigned char *protocol;
    unsigned size;

    timeout_message = "h2ws-cat: timed out in the TLS handshake\n";
    ERR_clear_error();
    if (SSL_connect(ssl) != 1) {
        int reason = ERR_GET_REASON(ERR_peek_error());

        if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED)
            fail(EXIT_TLS, "the certificate of %s is not trusted: %s (see --cacert and -k)",
                 opt->origin.host, X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
        if (reason == SSL_R_WRONG_VERSION_NUMBER)
            fail(EXIT_TLS, "the server does not speak TLS on this port; try ws://");
        if (reason != SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL)
            fail(EXIT_TLS, "the TLS handshake failed: %s", tls_reason());
        if (opt->http1)
            fail(EXIT_UNSUPPORTED, "the server refused http/1.1 by ALPN");
    }
    SSL_get0_alpn_selected(ssl, &protocol, &size);
    if (!size && !opt->http1)
        fail(EXIT_UNSUPPORTED, "the server did not choose h2 by ALPN: HTTP/2 is off for %s",
             opt->origin.host);
    if (opt->verbose)
        fprintf(stderr, "%s, %s, ALPN %s\n", SSL_get_version(ssl), SSL_get_cipher(ssl),
                !size        ? "none"
                : opt->http1 ? "http/1.1"
                             : "h2");
}

BIO *
open_transport(const options *opt)
{
    SSL *ssl = opt->tls ? new_tls(opt) : NULL;

    timeout_message = "h2ws-cat: timed out while resolving the host's name\n";
    set_alarm(opt->timeout);

    int fd = connect_to(opt->peer);
    BIO *bio = BIO_new(ssl ? BIO_f_ssl() : BIO_s_socket());

    if (!bio || (ssl && !SSL_set_fd(ssl, fd)))
        fail(EXIT_LOCAL, "out of memory");
    if (ssl) {
        handshake(ssl, opt);
        BIO_set_ssl(bio, ssl, BIO_CLOSE);
    } else {
        BIO_set_fd(bio, fd, BIO_CLOSE);
    }
    set_alarm(0);
    BIO_socket_nbio(fd, 1);
    return bio;
}
