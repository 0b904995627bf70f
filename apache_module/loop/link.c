/*
 * Sockets on the loop. A link keeps its connection's filters, TLS above all, but replaces the two
 * core filters below them: those may block, read twice for each message, and write once for each
 * record. All links share the buffers here, and own memory only for what a socket would not take.
 */
#include "loop/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define READ_SIZE 65536
/* The most messages that one TLS record can hold. */
#define MOST_TLS_MESSAGES 4096

static ap_filter_rec_t *input_handle, *output_handle;

static char received[READ_SIZE];
static h2ws_text undecoded; /* what the filters have yet to ask for, during a read */
static bool starved;        /* they asked for more */
static h2a_buffer decoded, encoded;

static apr_status_t
input_filter(ap_filter_t *f, apr_bucket_brigade *bb, ap_input_mode_t mode, apr_read_type_e block,
             apr_off_t wanted)
{
    apr_size_t size;

    /* A request can reach these filters through its master, but the buffers are every client's. */
    if (!h2a_on_loop) {
        return APR_ECONNABORTED;
    }
    size = H2A_MIN(undecoded.size, (apr_size_t)wanted);
    if (size == 0) {
        starved = true;
        return APR_EAGAIN;
    }
    APR_BRIGADE_INSERT_TAIL(bb,
                            apr_bucket_transient_create(undecoded.data, size, bb->bucket_alloc));
    undecoded.data += size;
    undecoded.size -= size;
    return APR_SUCCESS;
}

static apr_status_t
output_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    if (!h2a_on_loop) {
        return APR_ECONNABORTED;
    }
    h2a_buffer_collect(&encoded, bb);
    return APR_SUCCESS;
}

static bool
is_open(const h2a_link *link)
{
    return link->fd >= 0 || link->channel;
}

void
h2a_link_close(h2a_link *link)
{
    if (link->fd >= 0) {
        close(link->fd);
    }
    if (is_open(link) && link->closed) {
        link->closed(link->closed_data);
    }
    h2ws_channel_free(link->channel);
    link->channel = NULL;
    link->fd = -1;
    h2a_buffer_drop(&link->unread, link->unread.size);
    h2ws_backlog_clear(&link->unsent);
}

static apr_status_t
cleanup(void *link)
{
    h2a_link_close(link);
    return APR_SUCCESS;
}

static ap_filter_t *
last_filter(ap_filter_t *f)
{
    while (f->next) {
        f = f->next;
    }
    return f;
}

/* How much was taken, or a negative number on failure. */
static ssize_t
send_some(const h2a_link *link, const void *data, size_t size)
{
    ssize_t sent;

    if (link->channel) {
        sent = h2ws_channel_write(link->channel, data, size);
        return sent == H2WS_AGAIN ? 0 : sent;
    }
    sent = send(link->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 && errno == EAGAIN ? 0 : sent;
}

static ptrdiff_t
transmit(void *user, const void *data, size_t size)
{
    h2a_link *link = user;
    ssize_t sent;

    if (link->broken || (link->unsent.size && !link->watch.writable)) {
        return link->broken ? -1 : 0;
    }
    link->watch.writable = false;
    if ((sent = send_some(link, data, size)) < 0) {
        return -1;
    }
    if (sent > 0 || !link->unsent.size) {
        link->deadline = h2a_loop.now + link->timeout;
    }
    if (sent > 0 && link->c) {
        h2a_record_bytes(link->c, 0, sent);
    }
    link->written += sent;
    return sent;
}

h2a_link *
h2a_link_take(conn_rec *c, apr_pool_t *p, bool filtered)
{
    apr_socket_t *socket = ap_get_conn_socket(c);
    h2a_link *link = apr_pcalloc(p, sizeof(*link));
    apr_interval_time_t timeout;
    apr_os_sock_t fd;

    apr_os_sock_get(&fd, socket);
    link->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (link->fd < 0) {
        ap_log_cerror(APLOG_MARK, APLOG_ERR, errno, c, "cannot keep a socket; see ulimit -n");
        return NULL;
    }
    apr_pool_cleanup_register(p, link, cleanup, apr_pool_cleanup_null);
    apr_os_file_put(&link->watch.poll.desc.f, &link->fd, APR_FOPEN_READ, p);
    link->watch.poll.desc_type = APR_POLL_FILE;
    link->unsent = (h2ws_backlog){.transmit = transmit, .user = link};
    apr_socket_timeout_get(socket, &timeout);
    link->timeout = timeout > 0 ? apr_time_as_msec(timeout) : APR_UINT32_MAX;

    link->bb = apr_brigade_create(c->pool, c->bucket_alloc);
    ap_get_brigade(last_filter(c->input_filters), link->bb, AP_MODE_EXHAUSTIVE, APR_NONBLOCK_READ,
                   0);
    h2a_buffer_collect(&link->unread, link->bb);

    if (filtered) {
        ap_remove_input_filter_byhandle(c->input_filters, H2A_PREFACE_FILTER);
        /* One would end an idle connection, and the other hold back small writes. */
        ap_remove_input_filter_byhandle(c->input_filters, "reqtimeout");
        ap_remove_output_filter_byhandle(c->output_filters, "reqtimeout");
        ap_remove_output_filter_byhandle(c->output_filters, "SSL/TLS Coalescing Filter");
        last_filter(c->input_filters)->frec = input_handle;
        last_filter(c->output_filters)->frec = output_handle;
        link->c = c;
        link->input = c->input_filters;
        link->output = c->output_filters;
        /* What its maker sends as it closes the connection must not reach TLS. */
        c->output_filters = NULL;
    }
    c->aborted = 1;
    return link;
}

void
h2a_link_init_shared(h2a_link *link)
{
    link->fd = -1;
    link->unsent = (h2ws_backlog){.transmit = transmit, .user = link};
}

void
h2a_link_notify(h2a_link *link)
{
    link->watch.readable = link->watch.writable = true;
    h2a_loop_defer(&link->watch.job);
}

void
h2a_link_start(h2a_link *link, void *owner, void (*run)(h2a_job *))
{
    if (link->c) {
        link->c->aborted = 0;
        link->c->current_thread = h2a_loop.thread;
        link->c->output_filters = link->output;
        ap_set_core_module_config(link->c->conn_config, NULL);
        h2a_log_divert(link->c);
    }
    link->owner = owner;
    link->watch.job.run = run;
    link->watch.readable = true; /* a filter may hold bytes */
    h2a_loop_defer(&link->watch.job);
}

static void
put(h2a_link *link, const char *data, apr_size_t size)
{
    link->broken |= h2ws_backlog_send(&link->unsent, data, size) == H2WS_CLOSED;
}

static void
encode(h2a_link *link, apr_bucket *b)
{
    static const struct ap_logconf quiet = {NULL, APLOG_EMERG};

    /* mod_ssl's lines about a connection's end name their server, so they cannot be diverted. */
    if (link->ended || AP_BUCKET_IS_EOC(b)) {
        link->c->log = &quiet;
    }
    APR_BRIGADE_INSERT_TAIL(link->bb, b);
    if (ap_pass_brigade(link->output, link->bb) != APR_SUCCESS) {
        link->broken = true;
    }
    apr_brigade_cleanup(link->bb);
    put(link, encoded.memory, encoded.size);
    encoded.size = 0;
}

struct sockaddr *
h2a_link_peer(const h2a_link *link, struct sockaddr_storage *address)
{
    struct sockaddr *peer = memset(address, 0, sizeof(*address));

    if (link->peer) {
        return memcpy(address, link->peer, sizeof(*address));
    }
    return getpeername(link->fd, peer, &(socklen_t){sizeof(*address)}) == 0 ? peer : NULL;
}

apr_size_t
h2a_link_undelivered(const h2a_link *link)
{
    int size = 0;

    if (link->channel) {
        return h2ws_channel_unsent(link->channel);
    }
    ioctl(link->fd, TIOCOUTQ, &size);
    return size;
}

bool
h2a_link_is_hung_up(const h2a_link *link)
{
    return poll(&(struct pollfd){.fd = link->fd, .events = POLLRDHUP}, 1, 0) == 1;
}

static const char *
role(const h2a_link *link)
{
    return link->is_backend ? "backend" : "client";
}

static bool
is_late(h2a_link *link)
{
    if (!link->linger.started) {
        return link->unsent.size && h2a_loop.now >= link->deadline;
    }
    if (h2a_loop.now < h2ws_linger_deadline(&link->linger)) {
        return false;
    }
    return h2ws_linger_check(&link->linger, h2a_loop.now, link->written, h2a_link_undelivered(link),
                             link->shut) != H2WS_AGAIN;
}

int
h2a_link_send(h2a_link *link, const void *data, apr_size_t size)
{
    if (size && link->c && link->output->next) {
        encode(link, apr_bucket_transient_create(data, size, link->c->bucket_alloc));
    } else {
        put(link, data, size);
    }
    if (is_late(link)) {
        if (!link->linger.started) {
            h2a_log_about(APLOG_MARK, APLOG_INFO, APR_TIMEUP, link->subject,
                          "the %s stopped reading", role(link));
            link->timed_out = true;
        }
        link->ended = link->broken = true;
    }
    if (link->broken) {
        h2ws_backlog_clear(&link->unsent);
    }
    return link->broken ? H2WS_CLOSED : link->unsent.size ? H2WS_AGAIN : H2WS_OK;
}

/* A channel tells of new bytes only, so it stays readable until it is empty. */
static apr_size_t
receive_shared(h2a_link *link, apr_size_t size)
{
    const uint8_t *data;
    const ptrdiff_t have = h2ws_channel_peek(link->channel, &data);

    size = have > 0 ? H2A_MIN((apr_size_t)have, size) : 0;
    if (size) {
        memcpy(received, data, size);
        h2ws_channel_consume(link->channel, size);
    }
    link->ended = have < 0 && have != H2WS_AGAIN;
    link->watch.readable = size && h2ws_channel_peek(link->channel, &data) != H2WS_AGAIN;
    return size;
}

static apr_size_t
receive(h2a_link *link, apr_size_t size)
{
    ssize_t got;

    if (link->channel) {
        return receive_shared(link, H2A_MIN(size, READ_SIZE));
    }
    got = recv(link->fd, received, H2A_MIN(size, READ_SIZE), MSG_DONTWAIT);
    link->watch.readable = false;
    link->ended = got == 0 || (got < 0 && errno != EAGAIN);
    return H2A_MAX(got, 0);
}

/* TLS may answer what it has read. */
static void
put_replies(h2a_link *link)
{
    const int result = h2ws_backlog_reply(&link->unsent, encoded.memory, encoded.size);

    encoded.size = 0;
    if (result == H2WS_INVALID) {
        h2a_log_about(APLOG_MARK, APLOG_INFO, 0, link->subject,
                      "the %s left the answers to a flood of TLS messages unread", role(link));
        link->ended = true;
    }
    link->broken |= result == H2WS_INVALID || result == H2WS_CLOSED;
}

/*
 * mod_ssl says EAGAIN after each message that is no data, such as a KeyUpdate or a session ticket.
 * Only a filter's asking for more shows that all of the bytes have been dealt with.
 */
static void
decode(h2a_link *link, const char *data, apr_size_t size)
{
    apr_size_t fruitless = 0;
    apr_status_t rv;

    if (!link->c) {
        h2a_buffer_append(&decoded, data, size);
        return;
    }
    undecoded = (h2ws_text){data, size};
    do {
        const apr_size_t left = undecoded.size;

        size = decoded.size;
        starved = false;
        rv = ap_get_brigade(link->input, link->bb, AP_MODE_READBYTES, APR_NONBLOCK_READ, READ_SIZE);
        h2a_buffer_collect(&decoded, link->bb);
        fruitless = decoded.size > size || undecoded.size < left ? 0 : fruitless + 1;
        link->ended |= (rv != APR_SUCCESS && !APR_STATUS_IS_EAGAIN(rv));
    } while ((rv == APR_SUCCESS || APR_STATUS_IS_EAGAIN(rv)) && (!starved || decoded.size > size) &&
             fruitless < MOST_TLS_MESSAGES);
    /* What follows a lost byte must not pass. */
    link->ended |= undecoded.size > 0;
    undecoded.size = 0;
    put_replies(link);
}

apr_size_t
h2a_link_read(h2a_link *link, apr_size_t size, const char **data)
{
    if (!link->watch.readable || link->ended) {
        return 0;
    }
    size = receive(link, size);
    if (!link->unread.size && !(link->c && link->input->next)) {
        *data = received;
        return size;
    }
    decoded.size = 0;
    if (link->unread.size) {
        h2a_buffer_append(&link->unread, received, size);
        decode(link, link->unread.memory, link->unread.size);
        h2a_buffer_drop(&link->unread, link->unread.size);
    } else {
        decode(link, received, size);
    }
    *data = decoded.memory;
    return decoded.size;
}

void
h2a_link_wait(h2a_link *link, apr_int16_t events, uint64_t deadline)
{
    apr_status_t rv;

    if (link->ended || !h2ws_linger_discard(&link->linger, h2a_loop.now, 0)) {
        events &= ~APR_POLLIN;
    }
    if (link->unsent.size) {
        events |= APR_POLLOUT;
    }
    if (link->linger.started) {
        deadline = H2A_MIN(deadline, h2ws_linger_deadline(&link->linger));
    } else if (link->unsent.size || link->closing) {
        deadline = H2A_MIN(deadline, link->deadline);
    }
    if (link->channel && events & APR_POLLIN && link->watch.readable) {
        h2a_loop_defer(&link->watch.job);
    }
    if ((rv = h2a_loop_watch(&link->watch, link->channel ? 0 : events, deadline)) != APR_SUCCESS) {
        h2a_log_about(APLOG_MARK, APLOG_ERR, rv, link->subject, "cannot poll a socket");
        link->ended = link->broken = true;
        h2a_loop_defer(&link->watch.job);
    }
}

void
h2a_link_abandon(h2a_link *link)
{
    h2ws_linger_start(&link->linger, h2a_loop.now);
}

void
h2a_link_discard(h2a_link *link)
{
    if (link->watch.readable && !link->ended &&
        h2ws_linger_discard(&link->linger, h2a_loop.now, 0)) {
        const apr_size_t size = receive(link, READ_SIZE);

        h2ws_linger_discard(&link->linger, h2a_loop.now, link->linger.started ? size : 0);
    }
}

void
h2a_link_shutdown(h2a_link *link)
{
    if (!link->shut && link->channel) {
        h2ws_channel_shutdown(link->channel);
    } else if (!link->shut) {
        shutdown(link->fd, SHUT_WR);
    }
    link->shut = true;
}

bool
h2a_link_finish(h2a_link *link, bool close_notify)
{
    const bool hurry = h2a_loop.phase == H2A_STOPPING || h2a_limits_critical(link->fd);
    bool flushed;

    if (!is_open(link)) {
        return true;
    }
    if (!link->closing && close_notify && link->c && !link->shut) {
        encode(link, ap_bucket_eoc_create(link->c->bucket_alloc));
    }
    flushed = h2a_link_send(link, NULL, 0) != H2WS_AGAIN;
    if (flushed && !(link->closing && link->shut)) {
        h2a_link_shutdown(link);
        link->deadline = h2a_loop.now + H2WS_LINGER;
    }
    link->closing = true;

    /* Closing over unread input would reset the connection, and the peer could lose our last. */
    h2a_link_discard(link);
    if (hurry ||
        (flushed && (link->ended || (!link->linger.started && h2a_loop.now >= link->deadline)))) {
        h2a_loop_forget(&link->watch);
        h2a_link_close(link);
        return true;
    }
    h2a_link_wait(link, APR_POLLIN, H2WS_NEVER);
    return false;
}

void
h2a_link_hooks(void)
{
    input_handle = ap_register_input_filter("H2WS_LINK_IN", input_filter, NULL, AP_FTYPE_NETWORK);
    output_handle =
        ap_register_output_filter("H2WS_LINK_OUT", output_filter, NULL, AP_FTYPE_NETWORK);
}
