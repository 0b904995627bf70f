/*
 * The response, as the last output filter of a secondary connection.
 *
 * It reads the head as httpd wrote it for HTTP/1.1. So every header rule of the host applies as it
 * is, and interim responses and scripts that write their own head need no second path.
 */
#include "worker/worker.h"

#include <errno.h>
#include <unistd.h>

#include <apr_date.h>
#include <util_varbuf.h>

#define LONGEST_HEAD (1 << 20)
/* A file up to this size is read at once; a larger one is left for the loop to read. */
#define SMALL_FILE 16384

ap_filter_rec_t *h2a_output_handle;

typedef struct {
    h2a_task *task;
    struct ap_varbuf text; /* the head so far */
    apr_size_t line;       /* the length of its unfinished line */
    bool responded;
} output_t;

static int
add_field(void *fields, const char *name, const char *value)
{
    APR_ARRAY_PUSH((apr_array_header_t *)fields, h2ws_field) =
        (h2ws_field){{name, strlen(name)}, {value, strlen(value)}};
    return 1;
}

/* mod_ssl refuses with 403 what needs another handshake, which only HTTP/1.1 can have. */
static bool
needs_http1(const request_rec *r)
{
    for (; r; r = r->next) {
        if (apr_table_get(r->notes, "ssl-renegotiate-forbidden")) {
            return true;
        }
    }
    return false;
}

/* RFC 9112 5.2: a line break that white space follows stands for one space. */
static void
unfold(char *text)
{
    for (const char *from = text; (*text = *from); text++) {
        const char *end = from + (*from == '\r');
        const size_t blanks = *end == '\n' ? strspn(end + 1, " \t") : 0;

        from = blanks ? end + 1 + blanks : from + 1;
        if (blanks) {
            *text = ' ';
        }
    }
}

static int
status_of(request_rec *r, const char *text)
{
    const int status = (int)strtol(strchr(text, ' '), NULL, 10);

    /* httpd writes the line of a 500 for any status that it has no reason phrase for. */
    if (status != HTTP_INTERNAL_SERVER_ERROR || !r->status_line) {
        return status;
    }
    if (r->status < HTTP_OK) {
        r->status = status; /* for the access log */
    }
    return r->status;
}

static void
stage_head(output_t *out, char *text)
{
    h2a_task *task = out->task;
    request_rec *r = h2a_final_request(task->r);
    h2a_head *head = apr_palloc(task->c->pool, sizeof(*head));
    char *rest;

    if (!apr_date_checkmask(text, "HTTP/#.# ###*") && !apr_date_checkmask(text, "HTTP/# ###*")) {
        H2A_LOG_REQUEST(APLOG_ERR, 0, r, "the response has no valid status line");
        h2a_task_fail(task, H2WS_INTERNAL_ERROR);
        return;
    }
    *head = (h2a_head){
        .status = status_of(r, text),
        .fields = apr_array_make(task->c->pool, 10, sizeof(h2ws_field)),
        .relayed = task->backend != NULL,
        .timeout = h2a_config_timeout(r->server, r->per_dir_config),
        .rules = h2a_config_rules(r),
    };
    if (head->status == HTTP_SWITCHING_PROTOCOLS) {
        *(head->listing = apr_palloc(r->pool, sizeof(h2ws_listing))) = h2a_zones_describe(r);
    }
    if (head->status == HTTP_FORBIDDEN && needs_http1(task->r)) {
        h2a_task_fail(task, H2WS_HTTP_1_1_REQUIRED);
        return;
    }
    if (head->status == H2A_STATUS_EARLY_HINTS && !h2a_config(r->per_dir_config, H2A_EARLY_HINTS)) {
        return;
    }
    unfold(text);
    for (char *line = strchr(text, '\n'); line && (rest = strchr(++line, '\n')); line = rest) {
        const char *colon = memchr(line, ':', rest - line), *value;

        if (colon) {
            value = colon + 1 + strspn(colon + 1, " \t");
            APR_ARRAY_PUSH(head->fields, h2ws_field) =
                (h2ws_field){{line, colon - line}, {value, rest - value - (rest[-1] == '\r')}};
        }
    }
    out->responded = !ap_is_HTTP_INFO(head->status) || head->status == HTTP_SWITCHING_PROTOCOLS;
    h2a_task_stage(task, 0)->head = head;
}

/* Returns how many of the bytes belong to a head. */
static apr_size_t
read_head(output_t *out, const char *data, apr_size_t size)
{
    struct ap_varbuf *text = &out->text;
    const int setting =
        h2a_config(out->task->client->server->lookup_defaults, H2A_MAX_HEADER_BLOCK);
    const apr_size_t longest = setting ? setting : LONGEST_HEAD;
    apr_size_t used = 0, line = out->line;
    const char *newline;
    bool whole = false;

    if (!text->pool) {
        ap_varbuf_init(out->task->c->pool, text, 0);
        text->strlen = 0;
    }
    /* A blank line has at most a CR. */
    while (!whole && (newline = memchr(data + used, '\n', size - used))) {
        whole = line + (newline - data) - used <= 1;
        used = newline - data + 1;
        line = 0;
    }
    if (!whole) {
        line += size - used;
        used = size;
    }
    out->line = line;
    if (text->strlen + used > longest) {
        H2A_LOG_REQUEST(APLOG_ERR, 0, out->task->r,
                        "the response head is over %" APR_SIZE_T_FMT
                        " bytes; see H2MaxHeaderBlockLen",
                        longest);
        h2a_task_fail(out->task, H2WS_INTERNAL_ERROR);
        return size;
    }
    ap_varbuf_strmemcat(text, data, (int)used);
    if (whole) {
        text->pool = NULL; /* the fields point into it */
        stage_head(out, text->buf);
    }
    return used;
}

/*
 * Whether the file's bytes stay as they are after the handler has passed them. One without a name
 * was not opened through APR but by an application, which is free to use it again.
 */
static bool
may_read_later(const h2a_task *task, const request_rec *r, const char *name)
{
    return name && !task->head->websocket && !h2a_config(r->per_dir_config, H2A_COPY_FILES);
}

static apr_status_t
stage_file(h2a_task *task, apr_bucket *b, apr_file_t *file)
{
    const request_rec *r = h2a_final_request(task->r);
    apr_size_t size = H2A_MIN(b->length, SMALL_FILE);
    const char *name;
    h2a_chunk *chunk;
    apr_os_file_t fd;
    ssize_t got;

    apr_os_file_get(&fd, file);
    apr_file_name_get(&name, file);
    if (name && r->filename && apr_file_pool_get(file) == r->pool && !strcmp(name, r->filename)) {
        task->own_file = file;
    }
    if (b->length > size && may_read_later(task, r, name) &&
        h2a_task_stage_file(task, fd, b->start, (apr_off_t)b->length)) {
        return APR_SUCCESS;
    }
    chunk = h2a_task_stage(task, size);
    got = pread(fd, chunk->data, size, b->start);
    chunk->size = H2A_MAX(got, 0);
    if (got <= 0) {
        return got < 0 ? errno : APR_EOF;
    }
    return (apr_size_t)got < b->length ? apr_bucket_split(b, got) : APR_SUCCESS;
}

/* Takes the start of a bucket, and splits off any rest. */
static apr_status_t
stage_bytes(output_t *out, apr_bucket *b)
{
    h2a_task *task = out->task;
    apr_file_t *file = APR_BUCKET_IS_FILE(b) ? ((apr_bucket_file *)b->data)->fd : NULL;
    apr_size_t size, used;
    const char *data;
    apr_status_t rv;

    if (file && out->responded && !(apr_file_flags_get(file) & APR_FOPEN_BUFFERED)) {
        return stage_file(task, b, file);
    }
    rv = apr_bucket_read(b, &data, &size, APR_NONBLOCK_READ);
    if (APR_STATUS_IS_EAGAIN(rv) && (rv = h2a_task_send(task)) == APR_SUCCESS) {
        rv = apr_bucket_read(b, &data, &size, APR_BLOCK_READ);
    }
    if (rv != APR_SUCCESS || size == 0) {
        return rv;
    }
    if (out->responded) {
        used = H2A_MIN(size, task->buffer_limit);
        memcpy(h2a_task_stage(task, used)->data, data, used);
    } else {
        used = read_head(out, data, size);
    }
    return used < size ? apr_bucket_split(b, used) : APR_SUCCESS;
}

static void
stage_end(output_t *out)
{
    h2a_task *task = out->task;
    const apr_table_t *trailers = h2a_final_request(task->r)->trailers_out;

    if (!out->responded) {
        h2a_task_fail(task, H2WS_INTERNAL_ERROR);
        return;
    }
    task->ending.known = true;
    if (!apr_is_empty_table(trailers)) {
        task->ending.trailers = apr_array_make(task->c->pool, 2, sizeof(h2ws_field));
        apr_table_do(add_field, task->ending.trailers, trailers, NULL);
    }
}

static apr_status_t
output_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    output_t *out = f->ctx;
    h2a_task *task = h2a_task_get(f->c);
    bool urgent = false;
    apr_status_t rv;

    /* Nothing can be sent on a socket that a module has closed. */
    f->c->aborted |= h2a_loan_is_closed(&task->loan) || !task->r;
    rv = f->c->aborted ? APR_ECONNABORTED : APR_SUCCESS;
    if (!out) {
        out = f->ctx = apr_pcalloc(f->c->pool, sizeof(*out));
        out->task = task;
    }
    while (bb && !APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);

        if (AP_BUCKET_IS_EOR(b)) {
            /* Destroying it would log now. The pool's end does that too, once the stream has. */
            APR_BUCKET_REMOVE(b);
            continue;
        }
        if (rv != APR_SUCCESS || task->ending.known) {
            /* Nothing more can be sent. */
        } else if (APR_BUCKET_IS_FLUSH(b)) {
            urgent = true;
        } else if (APR_BUCKET_IS_EOS(b)) {
            stage_end(out);
            urgent = !task->prompt;
        } else if (AP_BUCKET_IS_ERROR(b) || AP_BUCKET_IS_EOC(b)) {
            h2a_task_fail(task, H2WS_INTERNAL_ERROR);
            urgent = true;
        } else if (b->length != 0 && task->staged.weight >= task->buffer_limit) {
            rv = h2a_task_send(task);
            continue;
        } else if (b->length != 0) {
            urgent |= out->responded && !task->prompt;
            rv = stage_bytes(out, b);
        }
        apr_bucket_delete(b);
    }
    if (rv != APR_SUCCESS && !f->c->aborted) {
        H2A_LOG_REQUEST(APLOG_ERR, rv, task->r, "cannot read the response");
        h2a_task_fail(task, H2WS_INTERNAL_ERROR);
        f->c->aborted = 1;
    }
    /* A tunnel's 101 waits until its backend can go with it. */
    return rv == APR_SUCCESS && urgent && !task->backend ? h2a_task_send(task) : rv;
}

void
h2a_output_hooks(void)
{
    h2a_output_handle =
        ap_register_output_filter("H2WS_OUT", output_filter, NULL, AP_FTYPE_NETWORK);
}
