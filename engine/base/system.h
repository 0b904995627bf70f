/* Memory, time and random bytes: the host's own where it gave them, and the defaults otherwise. */
#ifndef HW_SYSTEM_H
#define HW_SYSTEM_H

#include <stdlib.h>

#include "base/assert.h"
#include "h2ws.h"

#define HW_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define HW_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

typedef struct {
    const h2ws_system *system;
    void *user;
} hw_env;

/* `system` may be NULL. */
hw_env hw_env_of(const h2ws_system *system, void *user);

void hw_random(const hw_env *env, void *bytes, size_t size);

static inline uint64_t
hw_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Has the processor fetch a record in one go, where its use would wait for each line in turn. */
static inline void
hw_prefetch(const void *record, size_t size)
{
    for (size_t at = 0; at < size; at += 64) {
        __builtin_prefetch((const char *)record + at);
    }
}

static inline void *
hw_allocate(const hw_env *env, size_t size)
{
    return env->system->allocate ? env->system->allocate(env->user, size) : malloc(size);
}

static inline void
hw_free(const hw_env *env, void *memory, size_t size)
{
    if (memory && env->system->release) {
        env->system->release(env->user, memory, size);
    } else if (memory) {
        free(memory);
    }
}

static inline uint64_t
hw_now(const hw_env *env)
{
    return env->system->now ? env->system->now(env->user) : h2ws_now();
}

#endif
