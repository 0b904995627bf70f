/* Memory from the host, and byte queues that hold none of it while they are empty. */
#ifndef HW_BUFFER_H
#define HW_BUFFER_H

#include <string.h>

#include "h2ws.h"

typedef struct {
    const h2ws_system *system;
    void *user;
} hw_env;

typedef struct {
    uint8_t *data;
    uint32_t start, end, capacity;
    bool borrowed; /* `data` is the caller's stack, used until it is outgrown */
} hw_buffer;

#define HW_BUFFER_ON(array) ((hw_buffer){(array), 0, 0, sizeof(array), true})
#define HW_TEXT(literal) ((h2ws_text){(literal), sizeof(literal) - 1})
#define HW_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t
hw_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline void *
hw_allocate(const hw_env *env, size_t size)
{
    return env->system->allocate(env->user, size);
}

static inline void
hw_release(const hw_env *env, void *memory, size_t size)
{
    if (memory) {
        env->system->release(env->user, memory, size);
    }
}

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

/* Room for `size` more bytes, or NULL. The caller adds what it used to `end`. */
static inline uint8_t *
hw_buffer_reserve(const hw_env *env, hw_buffer *b, size_t size)
{
    return b->data && size <= b->capacity - b->end ? b->data + b->end
                                                   : hw_buffer_grow(env, b, size);
}

bool hw_buffer_append(const hw_env *env, hw_buffer *b, const void *data, size_t size);
void hw_buffer_consume(const hw_env *env, hw_buffer *b, size_t size);
void hw_buffer_clear(const hw_env *env, hw_buffer *b);

#endif
