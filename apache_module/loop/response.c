/* A worker's response, as the loop gives it to the engine. */
#include "worker/worker.h"
#include "loop/timers.h"

bool
h2a_response_overrule(h2a_task *task, int status)
{
    task->answered = true;
    if (h2ws_stream_respond(task->stream, status, NULL, 0, H2WS_NO_BODY) != H2WS_OK) {
        return false;
    }
    task->overruled = status;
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
respond(h2a_task *task, const h2a_head *head, const h2a_ending *ending)
{
    h2ws_stream *stream = task->stream;
    const bool trailers = ending->known || accepts_trailers(task->head);
    int result;

    h2a_time_response(stream, head->timeout, head->relayed);
    if (head->status == HTTP_SWITCHING_PROTOCOLS) {
        h2ws_stream_set(stream, H2WS_OPT_PING, head->ping);
        h2ws_stream_set(stream, H2WS_OPT_DRAIN, head->drain);
        h2ws_stream_set(stream, H2WS_OPT_MAX_MESSAGE, head->max_message);
    }
    result = h2ws_stream_respond(stream, head->status, (h2ws_field *)head->fields->elts,
                                 head->fields->nelts, trailers ? 0 : H2WS_NO_TRAILERS);
    if (result == H2WS_BAD_UPGRADE) {
        task->overruled = HTTP_BAD_GATEWAY;
        task->answered = true;
        h2a_log(APLOG_MARK, APLOG_ERR, 0, task->session->c, task->session->server,
                "sent 502 to the WebSocket request for %s, which was answered with %d%s",
                task->head->path.data, head->status,
                head->status == HTTP_SWITCHING_PROTOCOLS
                    ? " and a wrong Sec-WebSocket-Accept"
                    : ": does its ProxyPass line lack upgrade=websocket?");
    } else if (result == H2WS_INVALID) {
        h2a_response_overrule(task, HTTP_INTERNAL_SERVER_ERROR);
        h2a_log(APLOG_MARK, APLOG_ERR, 0, task->session->c, task->session->server,
                "sent 500 for %s: status %d cannot end a request", task->head->path.data,
                head->status);
    } else if (result == H2WS_OK && head->status == HTTP_SWITCHING_PROTOCOLS) {
        task->upgraded = true;
        h2a_lock();
        h2a_loop_post(&task->shared.post); /* for any input that came early */
        h2a_unlock();
    }
}

/* The chunks' bytes stay in `sending` until the engine frames them. */
void
h2a_response_offer(h2a_task *task, h2a_chunks *fresh, const h2a_ending *ending)
{
    while (fresh->first) {
        h2a_chunk *chunk = fresh->first;
        h2a_chunks one = {chunk, chunk, 0};

        fresh->first = chunk->next;
        chunk->next = NULL;
        if (chunk->head && !task->answered) {
            respond(task, chunk->head, ending);
        } else if (!task->answered && (task->head->websocket ||
                                       h2ws_stream_offer(task->stream, chunk->size) == H2WS_OK)) {
            h2a_chunks_move(&task->sending, &one);
        } else {
            task->unheard = true;
        }
        h2a_chunks_drop(&one);
    }
}

/* There are no file chunks. */
void
h2a_response_write(h2a_task *task)
{
    while (task->sending.first) {
        const h2a_chunk *chunk = task->sending.first;
        ptrdiff_t size = h2ws_stream_write(task->stream, chunk->data + chunk->offset, chunk->size);

        if (size == H2WS_AGAIN || size == 0) {
            return;
        }
        task->unheard |= size < 0;
        h2a_chunks_advance(&task->sending, size < 0 ? chunk->size : size);
    }
}

void
h2a_response_end(h2a_task *task, const h2a_ending *ending)
{
    const apr_array_header_t *trailers = ending->trailers;

    if (task->sending.first && (ending->error || task->head->websocket)) {
        return;
    }
    task->answered = true;
    /* As mod_http2 does. */
    if (ending->error == H2WS_INTERNAL_ERROR &&
        h2a_response_overrule(task, HTTP_INTERNAL_SERVER_ERROR)) {
        return;
    }
    /* However its handler ends, an open WebSocket ends as a closed connection would. */
    if (ending->error && !task->upgraded) {
        h2ws_stream_reset(task->stream, ending->error);
    } else {
        h2ws_stream_end(task->stream, trailers ? (h2ws_field *)trailers->elts : NULL,
                        trailers ? trailers->nelts : 0);
    }
}

apr_size_t
h2a_response_fill(h2a_task *task, uint8_t *data, apr_size_t size)
{
    apr_size_t filled = 0;
    apr_status_t rv = APR_SUCCESS;

    while (filled < size) {
        const h2a_chunk *chunk = task->sending.first;
        apr_size_t part = (apr_size_t)H2A_MIN(chunk->size, (apr_off_t)(size - filled));

        if (!chunk->file) {
            memcpy(data + filled, chunk->data + chunk->offset, part);
        } else if ((rv = h2a_file_read(chunk->file, data + filled, &part)) != APR_SUCCESS) {
            break;
        }
        h2a_chunks_advance(&task->sending, (apr_off_t)part);
        filled += part;
    }
    if (filled == 0 && rv == APR_EAGAIN) {
        h2ws_stream_pause(task->stream, true);
    } else if (filled == 0) {
        h2a_log(APLOG_MARK, APLOG_ERR, rv, task->session->c, task->session->server,
                "cannot read the file for %s", task->head->path.data);
    }
    return filled;
}
