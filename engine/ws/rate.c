#include "ws/rate.h"

#include "ws/frame.h"

enum {
    SECOND = 1000,
    SHORTEST_WAIT = 10, /* so that a high rate passes its messages in batches */
    LONGEST_WAIT = 500, /* so that the host sees life, and its own timers do not end the socket */
    LONGEST_BACKLOG = 60 * SECOND,
    LONGEST_SAVING = 3600 * SECOND /* keeps the arithmetic in range */
};

void
hw_rate_complete(h2ws_rules *rules)
{
    if (rules->rate && !rules->rate_period) {
        rules->rate_period = SECOND;
    }
    if (rules->rate && !rules->burst) {
        uint64_t per_second = ((uint64_t)rules->rate * SECOND - 1) / rules->rate_period + 1;
        rules->burst = (uint32_t)hw_min(per_second, INT32_MAX);
    }
}

static uint64_t
capacity(const h2ws_rules *rules)
{
    return (uint64_t)rules->burst * rules->rate_period;
}

void
hw_rate_start(hw_rate *rate, const h2ws_rules *rules, uint64_t now)
{
    rate->credit = capacity(rules);
    rate->filled_at = now;
}

void
hw_rate_fill(hw_rate *rate, const h2ws_rules *rules, uint64_t now, bool held_back)
{
    /* Tokens that fall due between two tries of the gate would have been spent. */
    uint64_t saving = held_back ? LONGEST_SAVING : hw_rate_is_waiting(rate) ? LONGEST_WAIT : 0;
    uint64_t most = capacity(rules) + saving * rules->rate;
    uint64_t earned = hw_min(now - rate->filled_at, INT32_MAX) * rules->rate;

    if (rate->credit < most) {
        rate->credit += hw_min(earned, most - rate->credit);
    }
    rate->filled_at = now;
}

void
hw_rate_pinged(hw_rate *rate)
{
    rate->pongs_owed += rate->pongs_owed < UINT16_MAX;
}

bool
hw_rate_pay(hw_rate *rate, const h2ws_rules *rules, unsigned opcode)
{
    if (opcode == HW_WS_CONTINUATION || opcode == H2WS_CLOSE) {
        return true;
    }
    if (opcode == H2WS_PONG && rate->pongs_owed) {
        rate->pongs_owed--;
        return true;
    }
    if (rate->credit < rules->rate_period) {
        rate->exceeded = true;
        return false;
    }
    rate->credit -= rules->rate_period;
    return true;
}

static void
wait_for_token(hw_rate *rate, const h2ws_rules *rules, uint64_t now)
{
    uint64_t wait = (rules->rate_period - rate->credit - 1) / rules->rate + 1;

    rate->short_of_tokens = true;
    if (rate->resume_at <= now) {
        rate->resume_at = now + (wait < SHORTEST_WAIT ? SHORTEST_WAIT : hw_min(wait, LONGEST_WAIT));
    }
}

/* A window of small messages could keep an old worker for hours. */
void
hw_rate_wind_down(hw_rate *rate, uint64_t now)
{
    if (!rate->lifted_at) {
        rate->lifted_at = now + LONGEST_BACKLOG;
    }
}

size_t
hw_rate_admit(hw_rate *rate, const h2ws_rules *rules, uint64_t now, const uint8_t *data,
              size_t size)
{
    /* Nothing piles up behind the gate, for a stalled backend to get at once. */
    if (rate->admitted) {
        return rate->admitted;
    }
    hw_rate_fill(rate, rules, now, false);
    rate->short_of_tokens = false;
    size = (size_t)hw_min(size, UINT32_MAX);
    if (rate->lifted_at && now >= rate->lifted_at) {
        rate->admitted = (uint32_t)size;
    }

    while (rate->admitted < size) {
        uint64_t frame = rate->frame_left;

        if (!frame && !hw_rate_pay(rate, rules, hw_ws_measure(data + rate->admitted, &frame))) {
            wait_for_token(rate, rules, now);
            break;
        }
        uint64_t part = hw_min(frame, size - rate->admitted);
        rate->admitted += (uint32_t)part;
        rate->frame_left = frame - part;
    }
    return rate->admitted;
}

void
hw_rate_delivered(hw_rate *rate, size_t size)
{
    rate->admitted -= (uint32_t)hw_min(size, rate->admitted);
}

void
hw_rate_expire(hw_rate *rate, uint64_t now)
{
    if (rate->resume_at <= now) {
        rate->resume_at = 0;
    }
}
