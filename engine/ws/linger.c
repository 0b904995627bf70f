/* How long to stay with a backend whose client has gone, and how fast to discard its output. */
#include "h2ws_relay.h"

enum {
    PATIENCE = 5000, /* for a backend that takes nothing */
    CHECK_INTERVAL = 500,
    DISCARD_SIZE = 65536, /* after so many bytes comes a pause, so that a flood costs little */
    DISCARD_PAUSE = 10
};

void
h2ws_linger_start(h2ws_linger *l, uint64_t now)
{
    if (!l->started) {
        *l = (h2ws_linger){.progress_at = now, .check_at = now + CHECK_INTERVAL, .started = true};
    }
}

bool
h2ws_linger_discard(h2ws_linger *l, uint64_t now, size_t size)
{
    if (size >= DISCARD_SIZE - l->discarded) {
        l->discarded = 0;
        l->resume_at = now + DISCARD_PAUSE;
    } else {
        l->discarded += (uint32_t)size;
    }
    return now >= l->resume_at;
}

void
h2ws_linger_excuse(h2ws_linger *l, uint64_t now)
{
    l->progress_at = now;
}

uint64_t
h2ws_linger_deadline(const h2ws_linger *l)
{
    return l->resume_at ? l->resume_at : l->check_at;
}

/* A slow backend can take long over what its socket holds, so that counts as progress too. */
int
h2ws_linger_check(h2ws_linger *l, uint64_t now, uint64_t written, uint32_t undelivered, bool shut)
{
    if (written != l->written || undelivered < l->undelivered || shut != l->shut) {
        l->progress_at = now;
    }
    l->written = written;
    l->undelivered = undelivered;
    l->shut = shut;
    l->check_at = now + CHECK_INTERVAL;
    l->resume_at = now < l->resume_at ? l->resume_at : 0;

    if (shut && !undelivered) {
        return now - l->progress_at >= H2WS_LINGER ? H2WS_END : H2WS_AGAIN;
    }
    return now - l->progress_at >= PATIENCE ? H2WS_CLOSED : H2WS_AGAIN;
}
