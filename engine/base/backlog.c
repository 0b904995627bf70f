/* Output that a socket has not taken yet. */
#include "base/buffer.h"
#include "h2ws_loop.h"

/* Some 150 answers to KeyUpdates, behind one blocked write. */
enum { MOST_REPLIES = 4096 };

void
h2ws_backlog_clear(h2ws_backlog *b)
{
    free(b->memory);
    b->memory = NULL;
    b->start = b->size = b->replies = 0;
}

static bool
keep(h2ws_backlog *b, const uint8_t *data, size_t size)
{
    uint8_t *memory = realloc(b->memory, b->start + b->size + size);

    if (memory) {
        memcpy(memory + b->start + b->size, data, size);
        b->memory = memory;
        b->size += size;
    }
    return memory;
}

int
h2ws_backlog_send(h2ws_backlog *b, const void *data, size_t size)
{
    ptrdiff_t sent = b->size ? b->transmit(b->user, b->memory + b->start, b->size) : 0;

    if (sent > 0) {
        b->start += (size_t)sent;
        b->size -= (size_t)sent;
        if (!b->size) {
            h2ws_backlog_clear(b);
        }
    }
    if (sent >= 0) {
        sent = size && !b->size ? b->transmit(b->user, data, size) : 0;
    }
    if (sent < 0 || ((size_t)sent < size && !keep(b, (const uint8_t *)data + sent, size - sent))) {
        h2ws_backlog_clear(b);
        return H2WS_CLOSED;
    }
    return b->size ? H2WS_AGAIN : H2WS_OK;
}

int
h2ws_backlog_reply(h2ws_backlog *b, const void *data, size_t size)
{
    b->replies += b->size ? size : 0;
    return b->replies > MOST_REPLIES ? H2WS_INVALID : h2ws_backlog_send(b, data, size);
}
