#include "base/base.h"

void
h2a_buffer_append(h2a_buffer *buffer, const void *data, apr_size_t size)
{
    apr_size_t end = buffer->start + buffer->size;

    if (size == 0) {
        return;
    }
    if (end + size > buffer->capacity) {
        buffer->capacity = H2A_MAX(end + size, 2 * end);
        buffer->memory = ap_realloc(buffer->memory, buffer->capacity);
    }
    memcpy(buffer->memory + end, data, size);
    buffer->size += size;
}

void
h2a_buffer_drop(h2a_buffer *buffer, apr_size_t size)
{
    buffer->start += size;
    buffer->size -= size;
    if (buffer->size == 0) {
        free(buffer->memory);
        *buffer = (h2a_buffer){0};
    }
}

void
h2a_buffer_collect(h2a_buffer *buffer, apr_bucket_brigade *bb)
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
