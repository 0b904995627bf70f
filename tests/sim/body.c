/* Bodies. Every byte follows from its stream and its offset, so none can be lost or moved. */
#include "sim.h"

enum { PERIOD = 65521 };
static uint8_t text[PERIOD + MAX_PIECE + 1];

void
body_setup(void)
{
    if (text[0])
        return;
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = '!' + scramble(i % PERIOD + 1) % 94;
}

const uint8_t *
body_at(const handle *sender, uint64_t offset)
{
    uint64_t start = scramble(sender->exchange->key * 2 + sender->side->role) % PERIOD;

    return text + (start + offset) % PERIOD;
}

handle *
other_end(const handle *h)
{
    return &h->exchange->ends[h->side->peer->role];
}

void
body_check(handle *reader, const uint8_t *data, size_t size)
{
    for (size_t part; size; size -= part, data += part, reader->read += part) {
        part = MIN(size, MAX_PIECE);
        CHECK(memcmp(data, body_at(other_end(reader), reader->read), part) == 0,
              "%s: wrong bytes in exchange %u", reader->side->box.name, reader->exchange->key);
    }
}

void
body_end(handle *h)
{
    h2ws_field trailer = FIELD("x-trailer", "last");
    bool short_body = h->declared && h->accepted < h->planned;
    int result = h2ws_stream_end(h->stream, &trailer, h->trailers);

    if (short_body && result != H2WS_CLOSED) {
        CHECK(result == H2WS_INVALID && h2ws_stream_closed(h->stream), "a short body was ended");
        h->gave_up = true;
    } else if (host_took(h, result, "end")) {
        h->ended = ++sim->step;
    }
}

bool
body_may_overrun(const handle *h)
{
    return h->declared && h->side->role == H2WS_SERVER && !h->side->strict &&
           !h->side->write_closed;
}

bool
body_send(handle *h)
{
    uint64_t left = h->planned - h->accepted;
    ptrdiff_t taken;

    if (!h->head_sent || h->ended || !h->writable)
        return false;
    if (left == 0) {
        body_end(h);
        return true;
    }

    size_t size = one_in(2) ? MIN(left, MAX_PIECE) : some_size(MIN(left, MAX_PIECE));
    bool stray =
        size == left && size < MAX_PIECE && body_may_overrun(h) && !h->trailers && one_in(4);
    if (one_in(3)) {
        taken = h2ws_stream_offer(h->stream, size + stray);
        CHECK(taken != (stray ? H2WS_OK : H2WS_END), "an offer gave %td", taken);
        taken = taken == H2WS_END ? H2WS_OK : taken;
        taken = host_took(h, taken, "offer") ? (ptrdiff_t)size : 0;
    } else {
        taken = h2ws_stream_write(h->stream, body_at(h, h->accepted), size + stray);
        taken = host_took(h, taken, "write") ? MIN(taken, (ptrdiff_t)size) : 0;
    }
    h->accepted += taken;
    h->writable = taken == (ptrdiff_t)size;
    if (h->accepted < h->planned)
        return true;
    if (stray)
        tally("bodies cut at their length");
    if (h->ends_by_length || stray)
        h->ended = ++sim->step;
    else if (one_in(2))
        body_end(h);
    return true;
}

static void
check_end(handle *h, ptrdiff_t result)
{
    const handle *sender = other_end(h);
    const char *name = h->side->box.name;
    unsigned key = h->exchange->key;
    bool spared = h->side->box.failures || h->exchange->kind == WEBSOCKET;

    if (result == H2WS_CLOSED) {
        CHECK(h2ws_stream_closed(h->stream), "%s: open exchange %u reads as closed", name, key);
        /* The last byte of a declared length is held back until END_STREAM confirms it. */
        CHECK(spared || (h->read + sender->declared >= h->arrived && !h->arrived_whole),
              "%s: exchange %u lost what had arrived", name, key);
        return;
    }
    CHECK(result == H2WS_END, "%s: a read gave %td", name, result);
    if (h->exchange->kind == PUSH || (h->exchange->kind == WEBSOCKET && !sender->head_sent))
        return;
    /* With a module's timers, a declared length is trusted after a wait for the end. */
    if (h->side->module && sender->declared && !h->arrived_whole) {
        CHECK(h->read == sender->planned, "%s: exchange %u was trusted short", name, key);
        tally("lengths trusted");
        return;
    }
    CHECK(sender->ended && h->read == sender->accepted, "%s: exchange %u ended short", name, key);
    CHECK(!h2ws_stream_trailers(h->stream) == !sender->trailers,
          "%s: exchange %u has the wrong trailers", name, key);
    tally("messages read to their end");
}

bool
body_read(handle *h)
{
    static uint8_t copy[MAX_PIECE];
    const uint8_t *data = copy;
    size_t size = one_in(2) ? MAX_PIECE : some_size(MAX_PIECE);
    bool in_place = one_in(2);

    if (!h->readable || h->read_all)
        return false;

    ptrdiff_t count =
        in_place ? h2ws_stream_peek(h->stream, &data) : h2ws_stream_read(h->stream, copy, size);
    TRACE("%s: exchange %u: read: %td", h->side->box.name, h->exchange->key, count);
    if (count > 0) {
        body_check(h, data, MIN(size, (size_t)count));
        if (in_place)
            h2ws_stream_consume(h->stream, size);
    } else if (count == H2WS_AGAIN) {
        CHECK(!h2ws_stream_closed(h->stream), "a read waits on a closed stream");
        h->readable = false;
    } else {
        check_end(h, count);
        h->read_all = true;
    }
    return true;
}
