/* The network. It delays and splits, and changes frames in ways that another peer might. */
#include "sim.h"

void
link_start(side *to)
{
    CHECK(nghttp2_hd_deflate_new(&to->in.deflater, 4096) == 0, "the test is out of memory");
    if (to->role == H2WS_SERVER)
        bytes_add(&to->in.staged, NGHTTP2_CLIENT_MAGIC, H2WS_PREFACE_SIZE);
}

static void
enqueue(side *to, frame *f)
{
    *(to->in.first ? &to->in.last->next : &to->in.first) = f;
    to->in.last = f;
}

static void
set_number(frame *f, uint32_t number)
{
    for (int i = 4; i--; number >>= 8)
        f->payload.data[i] = (uint8_t)number;
}

static void
add_setting(frame *f, unsigned id, uint32_t value)
{
    bytes_add_number(&f->payload, (uint64_t)id << 32 | value, 6);
}

static void
take_pushed(side *server, const frame *f)
{
    uint32_t size = (uint32_t)(f->payload.size + f->padding);

    if (f->type == DATA && size) {
        enqueue(server, frame_with_number(WINDOW_UPDATE, 0, size));
        enqueue(server, frame_with_number(WINDOW_UPDATE, f->id, size));
    }
    if (f->type == PUSH_PROMISE && one_in(sim->whim_odds / 8))
        enqueue(server, frame_with_number(RST_STREAM, frame_number(f, 0), H2WS_CANCEL));
}

/* Returns false for a frame that only concerns the link. */
static bool
translate(side *to, frame *f)
{
    if (f->type == PUSH_PROMISE || (f->id && f->id % 2 == 0)) {
        take_pushed(to->peer, f);
        return false;
    }
    f->id = to->role == H2WS_SERVER ? f->id * sim->id_spread : f->id / sim->id_spread;
    if (f->type == GOAWAY && frame_number(f, 0) != MAX_ID)
        set_number(f, frame_number(f, 0) / sim->id_spread);
    if (f->type == SETTINGS && f->flags & ACK) {
        bool first = !to->in.acknowledged;

        to->in.acknowledged = true;
        return first;
    }
    if (f->type == SETTINGS) {
        to->in.announced = to->peer->watch.initial_in;
        if (sim->push && to->role == H2WS_SERVER) {
            add_setting(f, ENABLE_PUSH, 1);
            add_setting(f, MAX_CONCURRENT_STREAMS, PICK(2, 100));
        }
    }
    if (f->type == WINDOW_UPDATE && f->id == 0) {
        uint32_t back = MIN(frame_number(f, 0), to->peer->in.added);

        to->peer->in.added -= back;
        set_number(f, frame_number(f, 0) - back);
        return frame_number(f, 0) != 0;
    }
    return true;
}

void
link_send(side *to, frame *f)
{
    if (translate(to, f))
        enqueue(to, f);
    else
        frame_free(f);
}

/* SETTINGS in mid-stream, which the engine itself never sends. */
void
link_set_window(side *to, uint32_t window)
{
    frame *f = frame_new(SETTINGS, 0, 0);

    add_setting(f, INITIAL_WINDOW_SIZE, window);
    add_setting(f, NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, PICK(0, 100, 4096));
    enqueue(to, f);
}

/* The sender knows nothing of padding, so only a stream's last DATA gets any, if it has room. */
static void
pad(side *to, frame *f)
{
    const watched *s = observer_find(&to->watch, f->id);
    size_t padding = some_size(256), size = f->payload.size + padding;

    if (f->type == HEADERS) {
        f->padding = padding;
    } else if (f->type == DATA && f->flags & END_STREAM && s && size <= DEFAULT_FRAME &&
               (int64_t)size <= to->watch.initial_in + s->in.credit) {
        f->padding = padding;
        to->in.added += padding;
    }
}

static void
stage(side *to, frame *f)
{
    if (f->type == HEADERS && sim->recode)
        frame_deflate(f, to->in.deflater);
    if (!f->padding && one_in(8))
        pad(to, f);
    frame_write(f, &to->in.staged);
    to->in.arriving = f;
}

/* One read of up to `size` bytes. */
bool
link_deliver(side *to, size_t size)
{
    inbox *in = &to->in;
    bytes read = {0};

    if (!to->conn || to->lost || (!in->first && !in->arriving))
        return false;
    sim->step++;
    while (read.size < size && (in->arriving || in->first)) {
        if (!in->arriving) {
            frame *f = in->first;

            in->first = f->next;
            stage(to, f);
        }
        size_t part = MIN(size - read.size, in->staged.size);
        bytes_add(&read, in->staged.data, part);
        bytes_drop(&in->staged, part);
        if (in->staged.size == 0) {
            observe_input(&to->watch, in->arriving, sim->step);
            frame_free(in->arriving);
            in->arriving = NULL;
        }
    }
    TRACE("%s: reads %zu bytes", to->box.name, read.size);
    feed_copy(to->conn, read.data, read.size);
    bytes_free(&read);
    audit_handles(to);
    return true;
}

void
link_finish_frame(side *to)
{
    while (to->in.arriving)
        link_deliver(to, some_size(to->in.staged.size));
}

/* Delivers a frame that the peer never sent, now. No other frame may be half delivered. */
void
link_inject(side *to, frame *f)
{
    if (f->type == DATA)
        to->in.added += f->payload.size;
    stage(to, f);
    if (one_in(2))
        link_deliver(to, to->in.staged.size);
    link_finish_frame(to);
}

void
link_stop(side *to)
{
    for (frame *f; (f = to->in.first); frame_free(f))
        to->in.first = f->next;
    frame_free(to->in.arriving);
    bytes_free(&to->in.staged);
    nghttp2_hd_deflate_del(to->in.deflater);
}
