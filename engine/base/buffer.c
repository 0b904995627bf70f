#include "base/buffer.h"

uint8_t *
hw_buffer_grow(const hw_env *env, hw_buffer *b, size_t size)
{
    size_t held = hw_buffer_size(b);
    if (size > INT32_MAX - held) {
        return NULL;
    }

    /* Half as much again keeps appending linear; the slack takes a frame's short tail. */
    size_t capacity = (size_t)hw_min(held + held / 2 + size + 64, INT32_MAX);
    uint8_t *data = hw_allocate(env, capacity);
    if (!data) {
        return NULL;
    }
    if (held) {
        memcpy(data, hw_buffer_bytes(b), held);
    }
    hw_buffer_clear(env, b);
    *b = (hw_buffer){data, 0, (uint32_t)held, (uint32_t)capacity, false};
    return data + held;
}

bool
hw_buffer_append(const hw_env *env, hw_buffer *b, const void *data, size_t size)
{
    if (!size) {
        return true;
    }
    uint8_t *to = hw_buffer_reserve(env, b, size);
    if (!to) {
        return false;
    }
    memcpy(to, data, size);
    hw_buffer_commit(b, size);
    return true;
}

void
hw_buffer_consume(const hw_env *env, hw_buffer *b, size_t size)
{
    HW_ASSERT(size <= hw_buffer_size(b));
    b->start += (uint32_t)size;
    if (b->start == b->end) {
        hw_buffer_clear(env, b);
    }
}
