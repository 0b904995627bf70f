#include "h2/control.h"

#include "status/metrics.h"

void
hw_control_queue(const hw_env *env, hw_control *q, hw_frame f, const void *payload)
{
    HW_ASSERT(HW_FRAME_HEADER + f.length <= H2WS_OUTPUT_MIN);
    if (q->closed) {
        return;
    }
    uint8_t *to = hw_buffer_reserve(env, &q->bytes, HW_FRAME_HEADER + f.length);
    if (!to) {
        q->out_of_memory = true;
        return;
    }
    memcpy(hw_frame_write(to, f), payload, f.length);
    hw_buffer_commit(&q->bytes, HW_FRAME_HEADER + f.length);
    q->frames++;
    q->resets += f.type == HW_RST_STREAM;
}

void
hw_control_reset(const hw_env *env, hw_control *q, uint32_t id, uint32_t error)
{
    uint8_t payload[4];

    HW_ASSERT(id);
    hw_put32(payload, error);
    hw_control_queue(env, q, (hw_frame){sizeof payload, id, HW_RST_STREAM, 0}, payload);
}

/* Accounts for a frame that has gone from the front of the queue. */
static void
drop_first(const hw_env *env, hw_control *q, hw_frame f)
{
    q->frames--;
    q->resets -= f.type == HW_RST_STREAM;
    hw_buffer_consume(env, &q->bytes, HW_FRAME_HEADER + f.length);
    HW_ASSERT(!q->frames == !hw_buffer_size(&q->bytes));
}

void
hw_control_retract(const hw_env *env, hw_control *q, uint32_t id)
{
    for (size_t at = 0; q->resets && at < hw_buffer_size(&q->bytes);) {
        uint8_t *first = hw_buffer_bytes(&q->bytes);
        hw_frame f = hw_frame_read(first + at);
        if (f.type == HW_RST_STREAM && f.id == id) {
            memmove(first + HW_FRAME_HEADER + f.length, first, at);
            drop_first(env, q, f);
            return;
        }
        at += HW_FRAME_HEADER + f.length;
    }
}

uint8_t *
hw_control_drain(const hw_env *env, hw_control *q, const hw_trace *trace, uint8_t *at,
                 const uint8_t *end)
{
    while (q->frames && end - at >= H2WS_OUTPUT_MIN) {
        hw_frame f = hw_frame_read(hw_buffer_bytes(&q->bytes));
        memcpy(at, hw_buffer_bytes(&q->bytes), HW_FRAME_HEADER + f.length);
        hw_trace_frame(trace, "send", f, at + HW_FRAME_HEADER);
        if (f.type == HW_RST_STREAM) {
            hw_count(env, HW_RESETS_SENT, 1);
        }
        at += HW_FRAME_HEADER + f.length;
        drop_first(env, q, f);
    }
    return at;
}

void
hw_control_close(const hw_env *env, hw_control *q)
{
    hw_buffer_clear(env, &q->bytes);
    q->frames = q->resets = 0;
    q->closed = true;
}
