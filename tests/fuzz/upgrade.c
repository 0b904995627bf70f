/* Any bytes and any ending through a WebSocket on HTTP/1.1, under the property test's checks. */
#include "../sim/upgrade.h"
#include "input.h"

enum { FEED, STORE, WRITE, ZEROS, READ, MAKE_ROOM, HOLD, WAIT, END, OPERATIONS };

static void
hand_over(upgrade *u, unsigned operation, input text)
{
    if (operation == WRITE)
        upgrade_backend_write(u, text.data, text.size);
    else
        upgrade_client_send(u, text.data, text.size, operation == STORE);
}

static void
step(upgrade *u, input *in, size_t *zeros_left)
{
    unsigned operation = take(in, 1) % OPERATIONS;

    switch (operation) {
    case ZEROS:
        operation = take(in, 1) % ZEROS;
        hand_over(u, operation, take_zeros(in, zeros_left));
        break;
    case READ:
        upgrade_backend_read(u, 1 + take(in, 2));
        break;
    case MAKE_ROOM:
        upgrade_make_room(u, take(in, 2));
        break;
    case HOLD:
        upgrade_hold(u, take(in, 1) % 2);
        break;
    case WAIT:
        upgrade_wait(u, take(in, 2));
        break;
    case END:
        upgrade_end(u, take(in, 1) % UPGRADE_ENDINGS);
        break;
    default:
        hand_over(u, operation, take_string(in));
    }
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t zeros_left = MOST_ZEROS;
    input in = {data, size};
    upgrade u;

    seed_random(0);
    upgrade_start(&u, take_rules(&in));
    while (in.size)
        step(&u, &in, &zeros_left);
    upgrade_settle(&u);
    upgrade_stop(&u);
    return 0;
}
