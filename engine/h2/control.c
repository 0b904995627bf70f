#include "h2/control.h"

#include "h2/log.h"

void
hw_control_queue(h2ws_conn *c, hw_frame f, const void *payload)
{
    if (c->write_closed || c->dead_input) {
        return;
    }
    uint8_t *to = hw_buffer_reserve(&c->env, &c->control, HW_FRAME_HEADER + f.length);
    if (!to) {
        c->out_of_memory = true;
        return;
    }
    memcpy(hw_frame_write(to, f), payload, f.length);
    c->control.end += HW_FRAME_HEADER + f.length;
    c->control_frames++;
    c->control_resets += f.type == HW_RST_STREAM;
}

void
hw_control_reset(h2ws_conn *c, uint32_t id, uint32_t error)
{
    uint8_t payload[4];
    hw_put32(payload, error);
    hw_control_queue(c, (hw_frame){sizeof payload, id, HW_RST_STREAM, 0}, payload);
}

/* Accounts for a frame that has gone from the front of the queue. */
static void
drop_first(h2ws_conn *c, hw_frame f)
{
    c->control_frames--;
    c->control_resets -= f.type == HW_RST_STREAM;
    hw_buffer_consume(&c->env, &c->control, HW_FRAME_HEADER + f.length);
}

void
hw_control_retract(h2ws_conn *c, uint32_t id)
{
    for (size_t at = 0; c->control_resets && at < hw_buffer_size(&c->control);) {
        uint8_t *first = hw_buffer_bytes(&c->control);
        hw_frame f = hw_frame_read(first + at);
        if (f.type == HW_RST_STREAM && f.id == id) {
            memmove(first + HW_FRAME_HEADER + f.length, first, at);
            drop_first(c, f);
            return;
        }
        at += HW_FRAME_HEADER + f.length;
    }
}

uint8_t *
hw_control_drain(h2ws_conn *c, uint8_t *at, const uint8_t *end)
{
    while (c->control_frames && end - at >= H2WS_OUTPUT_MIN) {
        hw_frame f = hw_frame_read(hw_buffer_bytes(&c->control));
        memcpy(at, hw_buffer_bytes(&c->control), HW_FRAME_HEADER + f.length);
        hw_trace(c, "send", f, at + HW_FRAME_HEADER);
        if (f.type == HW_RST_STREAM) {
            hw_count(&c->env, HW_RESETS_SENT, 1);
        }
        at += HW_FRAME_HEADER + f.length;
        drop_first(c, f);
    }
    return at;
}

void
hw_control_clear(h2ws_conn *c)
{
    hw_buffer_clear(&c->env, &c->control);
    c->control_frames = c->control_resets = 0;
}
