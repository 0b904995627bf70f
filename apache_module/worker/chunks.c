/* Queues of the pieces of a response. */
#include "worker/worker.h"

/* A descriptor weighs as much as this memory, which bounds the files that one response holds. */
#define FILE_WEIGHT 2048

void
h2a_chunks_move(h2a_chunks *to, h2a_chunks *from)
{
    if (from->first) {
        *(to->first ? &to->last->next : &to->first) = from->first;
        to->last = from->last;
        to->weight += from->weight;
        *from = (h2a_chunks){0};
    }
}

h2a_chunk *
h2a_chunks_add(h2a_chunks *chunks, apr_size_t size, h2a_file *file)
{
    h2a_chunk *chunk = ap_malloc(sizeof(*chunk) + size);
    h2a_chunks one = {chunk, chunk, file ? FILE_WEIGHT : sizeof(*chunk) + size};

    *chunk = (h2a_chunk){.file = file, .size = (apr_off_t)size};
    h2a_chunks_move(chunks, &one);
    return chunk;
}

static void
drop_first(h2a_chunks *chunks)
{
    h2a_chunk *chunk = chunks->first;

    chunks->first = chunk->next;
    if (chunk->file) {
        h2a_file_close(chunk->file);
    }
    free(chunk);
}

void
h2a_chunks_drop(h2a_chunks *chunks)
{
    while (chunks->first) {
        drop_first(chunks);
    }
}

void
h2a_chunks_advance(h2a_chunks *chunks, apr_off_t size)
{
    chunks->first->offset += size;
    chunks->first->size -= size;
    if (chunks->first->size == 0) {
        drop_first(chunks);
    }
}

bool
h2a_chunks_have_file(const h2a_chunks *chunks)
{
    for (const h2a_chunk *chunk = chunks->first; chunk; chunk = chunk->next) {
        if (chunk->file) {
            return true;
        }
    }
    return false;
}
