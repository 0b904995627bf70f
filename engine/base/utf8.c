#include "base/utf8.h"

/* RFC 3629 section 4: the second byte's range excludes overlong forms, surrogates and the excess.
 */
static bool
begin(hw_utf8 *state, uint8_t lead)
{
    state->missing = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    state->low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    state->high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    return lead >= 0xc2 && lead <= 0xf4;
}

bool
hw_utf8_check(hw_utf8 *state, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (state->missing) {
            if (data[i] < state->low || data[i] > state->high) {
                return false;
            }
            *state = (hw_utf8){state->missing - 1, 0x80, 0xbf};
        } else if (data[i] >= 0x80 && !begin(state, data[i])) {
            return false;
        }
    }
    return true;
}

bool
hw_is_utf8(const uint8_t *data, size_t size)
{
    hw_utf8 state = {0};
    return hw_utf8_check(&state, data, size) && !state.missing;
}
