/* Byte queues that hold no memory while they are empty. */
#ifndef HW_BUFFER_H
#define HW_BUFFER_H

#include <string.h>

#include "base/system.h"

typedef struct {
    uint8_t *data;
    uint32_t start, end, capacity;
    bool borrowed; /* `data` is the caller's stack, used until it is outgrown */
} hw_buffer;

#define HW_BUFFER_ON(array) ((hw_buffer){(uint8_t *)(array), 0, 0, sizeof(array), true})
#define HW_LITERAL(literal)                                                                        \
    {                                                                                              \
        (literal), sizeof(literal) - 1                                                             \
    }
#define HW_TEXT(literal) ((h2ws_text)HW_LITERAL(literal))

static inline size_t
hw_buffer_size(const hw_buffer *b)
{
    return b->end - b->start;
}

/* Only for a buffer that is not empty. */
static inline uint8_t *
hw_buffer_bytes(const hw_buffer *b)
{
    return b->data + b->start;
}

uint8_t *hw_buffer_grow(const hw_env *env, hw_buffer *b, size_t size);

/* Room for `size` more bytes, or NULL. Follow it with hw_buffer_commit(). */
static inline uint8_t *
hw_buffer_reserve(const hw_env *env, hw_buffer *b, size_t size)
{
    return b->data && size <= b->capacity - b->end ? b->data + b->end
                                                   : hw_buffer_grow(env, b, size);
}

static inline void
hw_buffer_commit(hw_buffer *b, size_t size)
{
    HW_ASSERT(size <= b->capacity - b->end);
    b->end += (uint32_t)size;
}

static inline void
hw_buffer_clear(const hw_env *env, hw_buffer *b)
{
    if (!b->borrowed) {
        hw_free(env, b->data, b->capacity);
    }
    *b = (hw_buffer){0};
}

bool hw_buffer_append(const hw_env *env, hw_buffer *b, const void *data, size_t size);
void hw_buffer_consume(const hw_env *env, hw_buffer *b, size_t size);

#endif
