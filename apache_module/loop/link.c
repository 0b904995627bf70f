/*
 * Sockets on the loop. A link keeps its connection's filters, TLS above all, but replaces the two
 * core filters below them: those may block, read twice for each message, and write once for each
 * record. All links share the buffers here, and own memory only for what a socket would not take.
 */
#include "base/base.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define READ_SIZE 65536
/* Some 150 answers to KeyUpdates, behind one blocked write. */
#define MOST_TLS_REPLIES 4096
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
    if (!h2a_loop_is_this_thread()) {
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

/* Moves the brigade's bytes to `buffer`, but for those that are still in a socket. */
static void
collect(apr_bucket_brigade *bb, h2a_buffer *buffer)
{
    while (!APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);
        const char *data;
        apr_size_t size;

        if (b->length != (apr_size_t)-1 &&
            apr_bucket_read(b, &data, &size, APR_NONBLOCK_READ) == APR_SUCCESS) {
            h2a_buffer_append(buffer, data, size);
        }
        apr_bucket_delete(b);
    }
}

static apr_status_t
output_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    if (!h2a_loop_is_this_thread()) {
        return APR_ECONNABORTED;
    }
    collect(bb, &encoded);
    return APR_SUCCESS;
}

static apr_status_t
cleanup(void *data)
{
    h2a_link *link = data;

    if (link->fd >= 0) {
        close(link->fd);
        link->fd = -1;
    }
    h2a_quota_release(link->quota);
    link->quota = NULL;
    h2a_buffer_drop(&link->unread, link->unread.size);
    h2a_buffer_drop(&link->unsent, link->unsent.size);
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
    apr_os_file_put(&link->poll.desc.f, &link->fd, APR_FOPEN_READ, p);
    link->poll.desc_type = APR_POLL_FILE;
    link->poll.client_data = link;
    apr_socket_timeout_get(socket, &timeout);
    link->timeout = timeout > 0 ? apr_time_as_msec(timeout) : APR_UINT32_MAX;

    link->bb = apr_brigade_create(c->pool, c->bucket_alloc);
    ap_get_brigade(last_filter(c->input_filters), link->bb, AP_MODE_EXHAUSTIVE, APR_NONBLOCK_READ,
                   0);
    collect(link->bb, &link->unread);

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
    link->job.run = run;
    link->readable = true; /* a filter may hold bytes */
    h2a_loop_defer(&link->job);
}

/* Returns how much the socket took; all of it once the link is broken. */
static apr_size_t
transmit(h2a_link *link, const char *data, apr_size_t size)
{
    ssize_t sent = link->broken ? -1 : send(link->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    link->writable = false;
    if (sent > 0 && link->c) {
        h2a_variables_count(link->c, 0, sent);
    }
    if (sent > 0 || !link->unsent.size) {
        link->deadline = h2a_loop.now + (link->abandoned ? 5000 : link->timeout);
        link->undelivered = INT_MAX;
    }
    if (sent < 0 && (link->broken || errno != EAGAIN)) {
        link->broken = true;
        return size;
    }
    return H2A_MAX(sent, 0);
}

static void
put(h2a_link *link, const char *data, apr_size_t size)
{
    if (size) {
        apr_size_t sent = link->unsent.size ? 0 : transmit(link, data, size);

        h2a_buffer_append(&link->unsent, data + sent, size - sent);
    }
}

static void
put_encoded(h2a_link *link)
{
    put(link, encoded.memory, encoded.size);
    encoded.size = 0;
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
    put_encoded(link);
}

void
h2a_link_write(h2a_link *link, const char *data, apr_size_t size)
{
    if (size && link->c && link->output->next) {
        encode(link, apr_bucket_transient_create(data, size, link->c->bucket_alloc));
    } else {
        put(link, data, size);
    }
}

/* A slow backend can take long over what the socket holds, and closing could cost it that. */
static void
check_delivery(h2a_link *link)
{
    int undelivered = 0;

    link->check_at = h2a_loop.now + 500;
    ioctl(link->fd, TIOCOUTQ, &undelivered);
    if (undelivered < link->undelivered) {
        link->deadline =
            h2a_loop.now + (link->shut && !undelivered ? H2WS_LINGER : 5000);
    }
    link->undelivered = undelivered;
}

bool
h2a_link_flush(h2a_link *link)
{
    h2a_buffer *unsent = &link->unsent;

    if (link->abandoned && h2a_loop.now >= link->check_at) {
        check_delivery(link);
    }
    if (unsent->size && (link->writable || link->broken)) {
        h2a_buffer_drop(unsent, transmit(link, unsent->memory + unsent->start, unsent->size));
    }
    if (unsent->size && h2a_loop.now >= link->deadline) {
        if (link->c) {
            h2a_log(APLOG_MARK, APLOG_INFO, APR_TIMEUP, link->c, NULL, "the peer stopped reading");
        }
        link->ended = link->broken = true;
        h2a_buffer_drop(unsent, unsent->size);
    }
    if (unsent->size == 0) {
        link->tls_replies = 0;
    }
    return unsent->size == 0;
}

static apr_size_t
receive(h2a_link *link, apr_size_t size)
{
    ssize_t got = recv(link->fd, received, H2A_MIN(size, READ_SIZE), MSG_DONTWAIT);

    link->readable = false;
    link->ended = got == 0 || (got < 0 && errno != EAGAIN);
    return H2A_MAX(got, 0);
}

/* TLS may answer what it has read. */
static void
put_replies(h2a_link *link)
{
    link->tls_replies += link->unsent.size ? encoded.size : 0;
    if (link->tls_replies > MOST_TLS_REPLIES) {
        h2a_log(APLOG_MARK, APLOG_INFO, 0, link->c, NULL,
                "the peer left the answers to a flood of TLS messages unread");
        link->ended = link->broken = true;
    }
    put_encoded(link);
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
        collect(link->bb, &decoded);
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
    if (!link->readable || link->ended) {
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
    if (link->ended) {
        events &= ~APR_POLLIN;
    }
    if (link->unsent.size) {
        events |= APR_POLLOUT;
        deadline = H2A_MIN(deadline, link->deadline);
    }
    if (link->abandoned) {
        deadline = H2A_MIN(deadline, link->check_at);
    }
    if (h2a_loop.now < link->resume_at) {
        events &= ~APR_POLLIN;
        deadline = H2A_MIN(deadline, link->resume_at);
    }
    h2a_loop_watch(link, events, deadline);
}

void
h2a_link_abandon(h2a_link *link)
{
    if (!link->abandoned) {
        link->abandoned = true;
        link->deadline = h2a_loop.now + 5000;
        link->check_at = h2a_loop.now + 500;
        link->undelivered = INT_MAX;
    }
}

void
h2a_link_discard(h2a_link *link)
{
    if (!link->readable || link->ended || h2a_loop.now < link->resume_at) {
        return;
    }
    link->discarded += receive(link, READ_SIZE);
    if (link->abandoned && link->discarded >= 65536) {
        link->discarded = 0;
        link->resume_at = h2a_loop.now + 10;
    }
}

void
h2a_link_shutdown(h2a_link *link)
{
    if (!link->shut) {
        link->shut = true;
        shutdown(link->fd, SHUT_WR);
    }
}

bool
h2a_link_finish(h2a_link *link, bool close_notify)
{
    const bool hurry = h2a_loop.phase == H2A_STOPPING || h2a_limits_critical(link->fd);
    bool flushed;

    if (link->fd < 0) {
        return true;
    }
    if (!link->closing && close_notify && link->c && !link->shut) {
        encode(link, ap_bucket_eoc_create(link->c->bucket_alloc));
    }
    flushed = h2a_link_flush(link);
    if (flushed && !(link->closing && link->shut)) {
        h2a_link_shutdown(link);
        link->deadline = h2a_loop.now + H2WS_LINGER;
        link->undelivered = INT_MAX;
    }
    link->closing = true;

    /* Closing over unread input would reset the connection, and the peer could lose our last. */
    h2a_link_discard(link);
    if (hurry || (flushed && (link->ended || h2a_loop.now >= link->deadline))) {
        h2a_link_close(link);
        return true;
    }
    h2a_link_wait(link, APR_POLLIN, link->deadline);
    return false;
}

void
h2a_link_close(h2a_link *link)
{
    h2a_loop_forget(link);
    cleanup(link);
}

void
h2a_link_hooks(void)
{
    input_handle = ap_register_input_filter("H2WS_LINK_IN", input_filter, NULL, AP_FTYPE_NETWORK);
    output_handle =
        ap_register_output_filter("H2WS_LINK_OUT", output_filter, NULL, AP_FTYPE_NETWORK);
}
