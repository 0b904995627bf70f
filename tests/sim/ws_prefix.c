#include "ws_prefix.h"

static bool
same_start(const ws_span *got, const ws_span *sent)
{
    return got->size <= sent->size && memcmp(got->start, sent->start, got->size) == 0;
}

size_t
check_prefix(const ws_cursor *origin, ws_cursor *receiver, bool pings, const char *who,
             unsigned *added_close)
{
    ws_cursor sender = {
        .from = origin->from, .masked = origin->masked, .max_message = origin->max_message};
    ws_span got, sent;

    *added_close = 0;
    for (;;) {
        ws_cursor ahead = sender;
        size_t offset = receiver->offset;
        ws_verdict next = ws_next(&ahead, &sent), verdict = ws_next(receiver, &got);

        CHECK(verdict != WS_BROKEN, "the %s got a broken frame at byte %zu", who, offset);
        if (verdict != WS_NOTHING && next <= WS_CUT && same_start(&got, &sent)) {
            if (verdict == WS_CUT)
                return sender.offset;
            sender = ahead;
        } else if (verdict == WS_NOTHING) {
            CHECK(receiver->offset == receiver->from->size, "the %s got bytes after a Close", who);
            return sender.offset;
        } else if (got.opcode == H2WS_CLOSE) {
            if (verdict == WS_CUT)
                return sender.offset;
            *added_close = ws_close_code(&got);
        } else {
            CHECK(got.opcode == H2WS_PING && pings && !got.masked,
                  "the %s got a frame at byte %zu that nobody sent", who, offset);
            if (verdict == WS_CUT)
                return sender.offset;
        }
    }
}
