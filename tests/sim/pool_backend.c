/* A backend of the pool's simulation. It checks each socket's bytes, and each reset that it gets.
 */
#include <stdio.h>

#include "pool.h"

enum { ENABLE_CONNECT_PROTOCOL = 8 };

uint8_t
byte_of(const user_socket *s, int way, uint64_t offset)
{
    return (uint8_t)(offset + offset / 251 + 4 * s->key + (unsigned)way);
}

static void
emit(trunk *t, frame *f)
{
    frame_write(f, &t->wires[DOWN]);
    frame_free(f);
}

void
backend_greet(trunk *t)
{
    const backend *b = t->backend;

    t->window = DEFAULT_WINDOW;
    t->mute = b->kind == SILENT || b->kind == SPEAKS_HTTP_1;
    if (b->kind == SPEAKS_HTTP_1)
        bytes_add(&t->wires[DOWN], "HTTP/1.1 400 Bad Request\r\n\r\n", 28);
    if (t->mute)
        return;

    frame *f = frame_new(SETTINGS, 0, 0);
    bytes_add_number(&f->payload, (uint64_t)MAX_CONCURRENT_STREAMS << 32 | b->max_streams, 6);
    bytes_add_number(&f->payload, (uint64_t)INITIAL_WINDOW_SIZE << 32 | b->window, 6);
    bytes_add_number(&f->payload, (uint64_t)ENABLE_CONNECT_PROTOCOL << 32 | (b->kind == SHARES), 6);
    emit(t, f);
    if (b->connection_window > DEFAULT_WINDOW)
        emit(t, frame_with_number(WINDOW_UPDATE, 0, b->connection_window - DEFAULT_WINDOW));
}

static void
credit_connection(trunk *t, uint64_t size)
{
    t->uncredited += size;
    if (t->uncredited >= t->backend->connection_window / 2) {
        emit(t, frame_with_number(WINDOW_UPDATE, 0, (uint32_t)t->uncredited));
        t->uncredited = 0;
    }
}

static void
forget(user_socket *s)
{
    s->reset = true;
    credit_connection(s->trunk, s->backend->credit == AS_READ ? s->unread : 0);
    s->unread = 0;
}

static bool
is_open(const user_socket *s)
{
    return s->trunk && s->trunk->conn && !s->reset && !(s->ended && s->peer_ended);
}

static void
on_request(trunk *t, const frame *f)
{
    user_socket *s = &run.sockets[strtoul(frame_field(f, ":path") + 1, NULL, 10)];
    size_t open = 0;
    char status[8];

    EACH_SOCKET (other)
        open += other->trunk == t && is_open(other);
    CHECK(s->backend == t->backend, "socket %u has reached another backend", s->key);
    CHECK(open < MIN(t->backend->max_streams, t->backend->our_limit), "too many streams");
    if (t->going)
        return;
    CHECK(!s->trunk || !s->trunk->conn || s->trunk->excused, "socket %u is processed twice",
          s->key);
    t->last_id = f->id;
    if (one_in(run.refusal_odds)) {
        s->refused = true;
        emit(t, frame_with_number(RST_STREAM, f->id,
                                  one_in(4) ? H2WS_HTTP_1_1_REQUIRED : H2WS_REFUSED_STREAM));
        return;
    }
    s->trunk = t;
    s->id = f->id;
    s->window = DEFAULT_WINDOW;
    s->sent = 0;
    s->ended = s->reset = false;
    s->peer_ended = f->flags & END_STREAM;

    frame *answer = frame_new(HEADERS, END_HEADERS, f->id);
    snprintf(status, sizeof status, "%d", s->status);
    frame_add_field(answer, ":status", status);
    frame_deflate(answer, t->deflater);
    emit(t, answer);
}

static void
on_data(user_socket *s, const frame *f)
{
    for (size_t i = 0; i < f->payload.size; i++)
        CHECK(f->payload.data[i] == byte_of(s, UP, s->received++), "socket %u: a wrong byte came",
              s->key);
    s->unread += f->payload.size;
    s->peer_ended |= f->flags & END_STREAM;
    CHECK(!s->peer_ended || s->received == s->written, "socket %u ended before its last bytes",
          s->key);
}

static void
on_reset(user_socket *s)
{
    bool overdue = s->freed_at && run.box.now >= s->freed_at + 5000;
    const backend *b = s->backend;

    /* Such a backend's credit does not tell which socket has stalled. */
    bool guess = may_be_jammed(s->trunk) &&
                 (b->credit == NEVER_IF_UNREAD || b->window > b->connection_window);

    CHECK(overdue || s->has_stalled || guess || run.box.failures,
          "socket %u was reset for no fault", s->key);
    tally(overdue ? "resets after a socket's end" : "resets of open sockets");
    forget(s);
}

static void
on_frame(trunk *t, const frame *f)
{
    user_socket *s = NULL;

    EACH_SOCKET (other)
        s = other->trunk == t && other->id == f->id && is_open(other) ? other : s;
    if (f->type == HEADERS) {
        on_request(t, f);
    } else if (f->type == DATA) {
        credit_connection(t, !s || t->backend->credit == ON_RECEIPT ? f->payload.size : 0);
        if (s)
            on_data(s, f);
    } else if (f->type == RST_STREAM && s) {
        on_reset(s);
    } else if (f->type == WINDOW_UPDATE && (s || !f->id)) {
        *(s ? &s->window : &t->window) += frame_number(f, 0);
    } else if ((f->type == PING || f->type == SETTINGS) && !(f->flags & ACK)) {
        write_frame(&t->wires[DOWN], f->type, ACK, 0, f->payload.data, f->type == PING ? 8 : 0);
    }
}

bool
backend_read(trunk *t, size_t most)
{
    size_t size = t->mute || !t->conn ? 0 : MIN(most, t->wires[UP].size);

    if (!size)
        return false;
    reader_add(&t->parsed, t->wires[UP].data, size, run.step);
    bytes_drop(&t->wires[UP], size);
    for (frame *f; (f = reader_take(&t->parsed)); frame_free(f))
        on_frame(t, f);
    return true;
}

static bool
consume(user_socket *s)
{
    if (!s->unread || s->application_stalls)
        return false;
    credit_connection(s->trunk, s->backend->credit == ON_RECEIPT ? 0 : s->unread);
    s->uncredited += s->unread;
    s->unread = 0;
    if (s->uncredited >= s->backend->window / 2 && !s->peer_ended) {
        emit(s->trunk, frame_with_number(WINDOW_UPDATE, s->id, (uint32_t)s->uncredited));
        s->uncredited = 0;
    }
    return true;
}

static bool
produce(user_socket *s)
{
    trunk *t = s->trunk;
    uint64_t room = (uint64_t)MIN(MIN(s->window, t->window), DEFAULT_FRAME);
    size_t size = (size_t)MIN(s->to_send - s->sent, room);
    bool last = s->sent + size == s->to_send &&
                (s->status != 200 || (s->peer_ended && !s->backend->never_ends));
    uint8_t data[DEFAULT_FRAME];

    if (s->ended || (!size && !last))
        return false;
    for (size_t i = 0; i < size; i++)
        data[i] = byte_of(s, DOWN, s->sent++);
    write_frame(&t->wires[DOWN], DATA, last ? END_STREAM : 0, s->id, data, size);
    s->window -= (int64_t)size;
    t->window -= (int64_t)size;
    s->ended = last;
    return true;
}

bool
backend_serve(user_socket *s)
{
    if (!s->trunk || !s->trunk->conn || s->trunk->mute || s->reset)
        return false;

    bool consumed = consume(s);
    return produce(s) || consumed;
}

void
backend_reset(user_socket *s)
{
    if (is_open(s) && !s->trunk->mute) {
        emit(s->trunk, frame_with_number(RST_STREAM, s->id, H2WS_CANCEL));
        forget(s);
    }
}

void
backend_go_away(trunk *t)
{
    frame *f = frame_with_number(GOAWAY, 0, t->last_id);

    bytes_add_number(&f->payload, H2WS_NO_ERROR, 4);
    emit(t, f);
    t->going = true;
}

void
backend_break_protocol(trunk *t)
{
    emit(t, frame_with_number(WINDOW_UPDATE, 0, 0));
    t->excused = t->mute = true;
}
