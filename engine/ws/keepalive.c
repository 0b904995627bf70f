#include "ws/keepalive.h"

void
hw_keepalive_heard(hw_keepalive *k, uint64_t now)
{
    k->since = now;
    k->awaits_answer = false;
}

void
hw_keepalive_sent(hw_keepalive *k, uint64_t ping_end)
{
    HW_ASSERT(k->stage == HW_PING_DUE);
    k->stage = HW_PING_OUT;
    k->ping_end = ping_end;
}

bool
hw_keepalive_is_ahead(const hw_keepalive *k, uint64_t delivered)
{
    return k->stage == HW_PING_DUE || delivered < k->ping_end;
}

void
hw_keepalive_extend(hw_keepalive *k, const hw_env *env)
{
    if (k->awaits_answer) {
        k->since = hw_now(env);
    }
}

bool
hw_keepalive_expire(hw_keepalive *k, uint64_t now, bool excused)
{
    if (k->awaits_answer && !excused) {
        return false;
    }
    if (!k->awaits_answer) {
        k->stage = HW_PING_DUE;
    }
    k->awaits_answer = true;
    k->since = now;
    return true;
}
