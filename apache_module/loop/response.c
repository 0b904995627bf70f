/* A worker's response, as the loop gives it to the engine. */
#include "loop/loop.h"
#include "loop/timers.h"

static void
free_chunk(h2a_chunk *chunk)
{
    if (chunk->file) {
        h2a_file_close(chunk->file);
    }
    free(chunk);
}

/* Moves on in the first chunk that is being sent. */
static void
advance(h2a_stream *stream, apr_off_t size)
{
    h2a_chunk *chunk = stream->sending.first;

    chunk->offset += size;
    chunk->size -= size;
    if (chunk->size == 0) {
        stream->sending.first = chunk->next;
        free_chunk(chunk);
    }
}

void
h2a_response_drop(h2a_stream *stream)
{
    while (stream->sending.first) {
        advance(stream, stream->sending.first->size);
    }
}

bool
h2a_response_needs_file(const h2a_stream *stream)
{
    const h2a_chunk *chunk = stream->sending.first;

    while (chunk && !chunk->file) {
        chunk = chunk->next;
    }
    return chunk;
}

bool
h2a_response_overrule(h2a_stream *stream, int status)
{
    stream->answered = true;
    if (h2ws_stream_respond(stream->handle, status, NULL, 0, H2WS_NO_BODY) != H2WS_OK) {
        return false;
    }
    stream->overruled = status;
    return true;
}

static bool
accepts_trailers(const h2ws_head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        if (strcmp(head->fields[i].name.data, "te") == 0) {
            return true;
        }
    }
    return false;
}

static void
wake(void *connection)
{
    h2a_connection_touch(connection);
}

static void
list(h2a_stream *stream, const h2a_head *head)
{
    h2ws_listing listing = *head->listing;
    struct sockaddr_storage backend;

    listing.backend = head->relayed ? h2a_link_peer(stream->task.backend, &backend) : NULL;
    listing.wake = wake;
    listing.user = &stream->session->connection;
    if (h2a_seat && h2ws_stream_list(stream->handle, h2a_seat, &listing) == H2WS_NO_MEMORY) {
        ap_abort_on_oom();
    }
}

static void
respond(h2a_stream *stream, const h2a_head *head, const h2a_ending *ending)
{
    const h2a_subject subject = h2a_task_subject(&stream->task);
    const h2ws_field *fields = (h2ws_field *)head->fields->elts;
    const bool trailers = ending->known || accepts_trailers(stream->task.head);
    const bool upgrade = head->status == HTTP_SWITCHING_PROTOCOLS;
    int result;

    h2a_time_response(stream->handle, head->timeout, head->relayed);
    if (ap_is_HTTP_INFO(head->status) && !upgrade) {
        h2ws_stream_respond(stream->handle, head->status, fields, head->fields->nelts, 0);
        return;
    }
    result = h2ws_stream_answer(stream->handle, head->status, fields, head->fields->nelts,
                                trailers ? 0 : H2WS_NO_TRAILERS, &head->rules);
    if (result == H2WS_BAD_UPGRADE) {
        stream->overruled = HTTP_BAD_GATEWAY;
        h2a_log_about(APLOG_MARK, APLOG_ERR, 0, &subject,
                      "sent 502 to a WebSocket request that was answered with %d%s", head->status,
                      upgrade ? " and a wrong Sec-WebSocket-Accept"
                              : ": does its ProxyPass line lack upgrade=websocket?");
    } else if (result == H2WS_BAD_STATUS) {
        stream->overruled = HTTP_INTERNAL_SERVER_ERROR;
        h2a_log_about(APLOG_MARK, APLOG_ERR, 0, &subject,
                      "sent 500, as status %d cannot end a request", head->status);
    } else if (result == H2WS_OK && upgrade) {
        stream->upgraded = true;
        list(stream, head);
        h2a_post(&stream->task.shared.post); /* for any input that came early */
    }
    stream->answered = stream->overruled;
}

/* Cuts the chunk to what the engine takes: nothing past the declared length. */
static void
offer(h2a_stream *stream, h2a_chunk *chunk)
{
    const uint64_t before = h2ws_stream_info(stream->handle, H2WS_INFO_UNSENT);
    const int result = h2ws_stream_offer(stream->handle, chunk->size);
    const bool taken = result == H2WS_OK || result == H2WS_END;

    chunk->size =
        taken ? (apr_off_t)(h2ws_stream_info(stream->handle, H2WS_INFO_UNSENT) - before) : 0;
    stream->unheard |= !taken;
}

/* The chunks' bytes stay in `sending` until the engine frames them. */
void
h2a_response_offer(h2a_stream *stream, h2a_chunks *fresh, const h2a_ending *ending)
{
    for (h2a_chunk *chunk; (chunk = fresh->first);) {
        fresh->first = chunk->next;
        chunk->next = NULL;
        chunk->file = chunk->fd < 0 ? NULL : h2a_file_adopt(stream, chunk);
        if (chunk->head && !stream->answered) {
            respond(stream, chunk->head, ending);
        } else if (!stream->answered && !stream->task.head->websocket) {
            offer(stream, chunk);
        }
        if (chunk->size && !stream->answered) {
            h2a_chunks_move(&stream->sending, &(h2a_chunks){chunk, chunk, 0});
        } else {
            free_chunk(chunk);
        }
    }
}

/* There are no file chunks. */
void
h2a_response_write(h2a_stream *stream)
{
    while (stream->sending.first) {
        const h2a_chunk *chunk = stream->sending.first;
        ptrdiff_t size =
            h2ws_stream_write(stream->handle, chunk->data + chunk->offset, chunk->size);

        if (size == H2WS_AGAIN || size == 0) {
            return;
        }
        stream->unheard |= size < 0;
        advance(stream, size < 0 ? chunk->size : size);
    }
}

void
h2a_response_end(h2a_stream *stream, const h2a_ending *ending)
{
    const apr_array_header_t *trailers = ending->trailers;

    if (stream->sending.first && stream->task.head->websocket) {
        return;
    }
    stream->answered = true;
    /* As mod_http2 does. */
    if (ending->error == H2WS_INTERNAL_ERROR &&
        h2a_response_overrule(stream, HTTP_INTERNAL_SERVER_ERROR)) {
        return;
    }
    if (ending->error) {
        h2ws_stream_fail(stream->handle, ending->error);
    } else {
        h2ws_stream_end(stream->handle, trailers ? (h2ws_field *)trailers->elts : NULL,
                        trailers ? trailers->nelts : 0);
    }
}

size_t
h2a_response_fill(void *user, const h2ws_gap *gap)
{
    h2a_stream *stream = gap->user;
    apr_size_t filled = 0;
    apr_status_t rv = APR_SUCCESS;

    while (filled < gap->size) {
        const h2a_chunk *chunk = stream->sending.first;
        apr_size_t part = (apr_size_t)H2A_MIN(chunk->size, (apr_off_t)(gap->size - filled));

        if (!chunk->file) {
            memcpy(gap->data + filled, chunk->data + chunk->offset, part);
        } else if ((rv = h2a_file_read(chunk->file, gap->data + filled, &part)) != APR_SUCCESS) {
            break;
        }
        advance(stream, (apr_off_t)part);
        filled += part;
    }
    if (filled == 0 && rv == APR_EAGAIN) {
        h2ws_stream_pause(stream->handle, true);
    } else if (filled == 0) {
        const h2a_subject subject = h2a_task_subject(&stream->task);

        h2a_log_about(APLOG_MARK, APLOG_ERR, rv, &subject, "cannot read the response's file");
    }
    return filled;
}
