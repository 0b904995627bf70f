/* Any bytes and any news, straight into a relay, under the property test's checks. */
#include "../sim/relay.h"
#include "input.h"

enum { SEND, SEND_ZEROS, DELIVER, TELL, WAIT, HOLD, OPERATIONS };

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t zeros_left = MOST_ZEROS;
    input in = {data, size};
    bare_relay b;

    seed_random(0);
    bare_start(&b, take_rules(&in));
    while (in.size) {
        unsigned byte = take(&in, 1), operation = byte / 2 % OPERATIONS;
        h2ws_way way = byte % 2;

        if (operation == SEND || operation == SEND_ZEROS) {
            input text = operation == SEND ? take_string(&in) : take_zeros(&in, &zeros_left);
            bare_send(&b, way, text.data, text.size);
        } else if (operation == DELIVER) {
            bare_deliver(&b, way, take(&in, 2));
        } else if (operation == TELL) {
            bare_tell(&b, take(&in, 1) % (H2WS_DRAINING + 1));
        } else if (operation == HOLD) {
            bare_hold(&b, byte % 2);
        } else {
            bare_wait(&b, take(&in, 2));
        }
    }
    bare_finish(&b);
    return 0;
}
