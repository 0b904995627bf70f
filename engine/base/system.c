#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include "base/system.h"

#include <openssl/rand.h>
#include <time.h>

hw_env
hw_env_of(const h2ws_system *system, void *user)
{
    static const h2ws_system defaults;

    return (hw_env){system ? system : &defaults, user};
}

uint64_t
h2ws_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

void
hw_random(const hw_env *env, void *bytes, size_t size)
{
    if (env->system->random) {
        env->system->random(env->user, bytes, size);
    } else if (RAND_bytes(bytes, (int)size) != 1) {
        abort(); /* masks and keys that a peer can predict are not safe to go on with */
    }
}
