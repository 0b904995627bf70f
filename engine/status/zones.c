/* The board's zones: their names, and what is counted in them. */
#include <strings.h>

#include "base/utf8.h"
#include "status/board.h"

/* Those in IANA's registry that a socket can end with. */
const uint16_t hw_close_codes[] = {1000, 1001, 1002, 1003, 1005, 1006, 1007, 1008, 1009,
                                   1010, 1011, 1012, 1013, 1014, 1015, 3000, 3003, 3008};

const uint32_t hw_lifetimes[] = {1, 5, 30, 60, 120, 300, 900, 3600, 21600, 86400};

static bool
is_control(char c)
{
    return (uint8_t)c < ' ' || c == 0x7f;
}

const char *
h2ws_zone_check(h2ws_text name)
{
    bool plain = hw_is_utf8((const uint8_t *)name.data, name.size);

    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == '$' ||
            (name.data[i] == '%' && name.size - i > 1 && name.data[i + 1] == '{')) {
            return "takes a fixed name, with no variable in it";
        }
        plain &= !is_control(name.data[i]);
    }
    return plain && name.size && name.size < HW_ZONE_NAME
               ? NULL
               : "takes a name of 1 to 255 bytes of UTF-8, with no control character";
}

/* A server's name may be anything, but a label is UTF-8, and an empty one counts as missing. */
static uint32_t
make_label(h2ws_text name, char label[HW_ZONE_NAME])
{
    name = name.size ? name : HW_TEXT("_");
    size_t size = (size_t)hw_min(name.size, HW_ZONE_NAME - 1);
    bool utf8 = hw_is_utf8((const uint8_t *)name.data, size);
    uint32_t hash = 0;

    for (size_t i = 0; i < size; i++) {
        label[i] = is_control(name.data[i]) || (!utf8 && name.data[i] & 0x80) ? '?' : name.data[i];
        hash = hash * 31 + (uint8_t)label[i];
    }
    label[size] = '\0';
    return hash;
}

/* One that was never used if there is any, or else one that no living worker knows of. */
static unsigned
find_room(h2ws_board *board)
{
    uint32_t used = board->used[HW_ZONES];

    if (used <= board->limits.zones) {
        return used;
    }
    uint32_t oldest = hw_board_census(board).oldest;
    for (unsigned i = H2WS_OTHER_ZONES + 1; i < used; i++) {
        if (HW_ZONE(board, i)->generation < oldest) {
            HW_ZONE(board, i)->used = false;
            HW_ZONE(board, i)->closed_at = 0;
            memset(HW_COUNTERS(board, i), 0, sizeof(hw_counters));
            return i;
        }
    }
    return H2WS_OTHER_ZONES;
}

unsigned
h2ws_board_zone(h2ws_board *board, h2ws_text name, bool chosen)
{
    char label[HW_ZONE_NAME] = "";
    uint32_t hash = make_label(name, label), used = board->used[HW_ZONES];
    unsigned index = H2WS_OTHER_ZONES + 1;

    if (!strcmp(label, HW_NAME(board, H2WS_OTHER_ZONES))) {
        return H2WS_OTHER_ZONES;
    }
    while (index < used &&
           (HW_ZONE(board, index)->hash != hash || strcmp(HW_NAME(board, index), label) != 0)) {
        index++;
    }
    if (index == used) {
        if ((index = find_room(board)) == H2WS_OTHER_ZONES) {
            return index;
        }
        memcpy(HW_NAME(board, index), label, HW_ZONE_NAME);
        HW_ZONE(board, index)->hash = hash;
        board->used[HW_ZONES] += index == used;
    }

    hw_zone *zone = HW_ZONE(board, index);
    zone->chosen = chosen || (zone->chosen && zone->generation == board->generation);
    zone->generation = board->generation;
    return index;
}

int32_t
hw_zone_find(const h2ws_board *board, const char *name)
{
    int32_t found = HW_NO_ZONE, alike = 0;

    for (int32_t i = 0, used = (int32_t)board->used[HW_ZONES]; i < used; i++) {
        if (!strcmp(HW_NAME(board, i), name)) {
            return i;
        }
        if (!strcasecmp(HW_NAME(board, i), name)) {
            found = alike++ ? HW_NO_ZONE : i;
        }
    }
    return found;
}

/* ---- Counting ---- */

void
hw_zone_count_handshake(h2ws_board *board, unsigned zone, h2ws_transport transport, int status)
{
    /* A status outside these is a failure of the server's. */
    unsigned class = status == 101 || (status >= 200 && status < 500) ? (unsigned)status / 100 : 5;

    if (!HW_ZONE(board, zone)->used) {
        HW_ZONE(board, zone)->used = true;
    }
    HW_COUNTERS(board, zone)->handshakes[transport][class - 1]++;
}

void
h2ws_board_count_refusal(h2ws_board *board, unsigned zone, h2ws_transport transport, int status)
{
    if (status != 101 && zone < board->used[HW_ZONES]) {
        hw_zone_count_handshake(board, zone, transport, status);
    }
}

void
hw_zone_count_end(h2ws_board *board, unsigned zone, h2ws_transport transport,
                  const hw_summary *summary, uint64_t opened_at, uint64_t now)
{
    hw_counters *counters = HW_COUNTERS(board, zone);
    unsigned close_code = summary->close_code ? summary->close_code : H2WS_ABRUPT;
    uint64_t lifetime = now - hw_min(opened_at, now);
    size_t code = 0, bucket = 0;

    while (code < HW_COUNT(hw_close_codes) && hw_close_codes[code] != close_code) {
        code++;
    }
    while (bucket < HW_COUNT(hw_lifetimes) && hw_lifetimes[bucket] * 1000ULL < lifetime) {
        bucket++;
    }
    counters->closed[transport][summary->reason][hw_summary_party(summary)]++;
    counters->codes[code]++;
    counters->lifetimes[bucket]++;
    counters->milliseconds += lifetime;
    HW_ZONE(board, zone)->closed_at = now;
}
