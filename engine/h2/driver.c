/* The loop of timers, events, output and gaps that every program needs. */
#include "h2/connection.h"
#include "h2ws_loop.h"

/* So many full buffers are one connection's turn. */
enum { BUFFERS_PER_TURN = 4 };

/* Returns whether there was any. */
static bool
handle_events(h2ws_conn *c, const h2ws_driver *driver)
{
    h2ws_event event;
    bool any = false;

    for (; h2ws_conn_event(c, &event); any = true) {
        if (c->owner) {
            c->owner->handle(&event);
        } else {
            driver->handle(c->env.user, &event);
        }
    }
    if (c->owner) {
        c->owner->review(c);
    }
    return any;
}

/* Events are handled in between, so that an urgent stream can refill within the batch. */
static size_t
gather(h2ws_conn *c, const h2ws_driver *driver, uint8_t *buffer, size_t size)
{
    size_t used = 0, before;
    h2ws_gap gap;

    do {
        before = used;
        used += h2ws_conn_output(c, buffer + used, size - used, &gap);
        if (gap.size) {
            used += h2ws_conn_fill(c, driver->fill ? driver->fill(c->env.user, &gap) : 0);
        }
    } while (handle_events(c, driver) || used > before || gap.size);
    return used;
}

static int
send_output(h2ws_conn *c, const h2ws_driver *driver, uint8_t *buffer, size_t size)
{
    size_t first = driver->first_batch ? (size_t)hw_min(driver->first_batch, size) : size;
    int result = driver->send(c->env.user, buffer, 0);
    bool full = true;

    for (size_t total = 0; result == H2WS_OK && full;) {
        if (total / BUFFERS_PER_TURN >= size) {
            return H2WS_MORE;
        }
        size_t batch = c->batch > first ? (size_t)hw_min(c->batch, size) : first;
        size_t used = gather(c, driver, buffer, batch);

        total += used;
        full = batch - used < H2WS_OUTPUT_MIN;
        result = used ? driver->send(c->env.user, buffer, used) : H2WS_OK;
        c->batch = result != H2WS_OK ? batch / 4 : full ? 2 * batch : batch;
    }
    return result;
}

int
h2ws_conn_drive(h2ws_conn *c, const h2ws_driver *driver, void *buffer, size_t size)
{
    uint64_t deadline = h2ws_conn_deadline(c);
    int result = H2WS_AGAIN;

    if (deadline != H2WS_NEVER && deadline <= hw_now(&c->env)) {
        h2ws_conn_expire(c);
    }
    handle_events(c, driver);
    if (size >= H2WS_OUTPUT_MIN && !c->ending.write_closed) {
        result = send_output(c, driver, buffer, size);
    }
    if (result == H2WS_CLOSED) {
        h2ws_conn_write_closed(c);
        handle_events(c, driver);
    }
    if (c->ending.write_closed) {
        return H2WS_CLOSED;
    }
    return result == H2WS_OK && h2ws_conn_finished(c) ? H2WS_END : result;
}
