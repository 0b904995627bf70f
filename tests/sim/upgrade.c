#include "upgrade.h"

enum { SEND_TIMEOUT = 20000, LONGEST_WAIT = 500 };

#define HAS(u, ending) ((u)->endings >> (ending)&1)
#define IS_ABORTED(u) (HAS(u, CLIENT_IS_LOST) || HAS(u, HOST_TIMES_OUT) || HAS(u, HOST_STOPS))

static int
send_to_client(void *user, const void *data, size_t size)
{
    upgrade *u = user;

    CHECK(!size || !u->backlog.size, "bytes were sent to a blocked socket");
    CHECK(u->result != H2WS_END && u->result != H2WS_CLOSED, "bytes were sent behind the end");
    if (HAS(u, WRITES_FAIL)) {
        u->backlog.size = 0;
        return H2WS_CLOSED;
    }
    bytes_add(&u->backlog, data, size);
    size = MIN(u->backlog.size, u->room);
    bytes_add(&u->got, u->backlog.data, size);
    bytes_drop(&u->backlog, size);
    u->room -= size;
    return u->backlog.size ? H2WS_AGAIN : H2WS_OK;
}

void
upgrade_start(upgrade *u, h2ws_rules rules)
{
    static const h2ws_socket socket = {.send = send_to_client};

    *u = (upgrade){0};
    machine_start(&u->box, "upgrade");
    u->engine = h2ws_upgrade_new(&rules, false, SEND_TIMEOUT, &socket, &u->box.system, u);
    model_start(&u->model, &u->sent, &u->written, rules, &u->box);
}

static bool
is(const upgrade *u, h2ws_info info)
{
    return h2ws_upgrade_info(u->engine, info);
}

/* It follows every call. A write that fails in one turn may make a timer due for the next. */
static void
take_turn(upgrade *u)
{
    int turns = 0;

    do {
        int result = h2ws_upgrade_drive(u->engine, u->held_back);

        CHECK(++turns <= 2, "the timer would spin");
        CHECK(result == u->result || result == H2WS_CLOSED || u->result >= H2WS_AGAIN,
              "a turn gave %d after %d", result, u->result);
        CHECK(result == H2WS_CLOSED || (result == H2WS_AGAIN) == (u->backlog.size != 0),
              "a turn gave %d with %zu bytes unsent", result, u->backlog.size);
        u->cut_off |= result == H2WS_CLOSED && u->result == H2WS_AGAIN;
        u->result = result;
    } while (h2ws_upgrade_deadline(u->engine) <= u->box.now);
    u->model.overtaken |= u->result == H2WS_END || u->result == H2WS_CLOSED;
}

size_t
upgrade_client_send(upgrade *u, const uint8_t *data, size_t size, bool store)
{
    size = MIN(size, h2ws_upgrade_room(u->engine));
    if (HAS(u, CLIENT_ENDS) || HAS(u, CLIENT_IS_LOST) || size == 0)
        return 0;

    /* A copy of exactly this size, so that AddressSanitizer sees a stray or a late read. */
    uint8_t *copy = memcpy(zeroed(size), data, size);

    TRACE("client sends %zu", size);
    bytes_add(&u->sent, data, size);
    model_follow(&u->model, &u->model.up, false);
    if (store || u->backend_told) {
        h2ws_upgrade_store(u->engine, copy, size);
    } else {
        size_t passed = h2ws_upgrade_feed(u->engine, copy, size);

        CHECK(passed <= size, "more bytes passed than were fed");
        bytes_add(&u->read, copy, passed);
        model_check_pace(&u->model, &u->read, u->read.size);
    }
    free(copy);
    take_turn(u);
    return size;
}

size_t
upgrade_backend_write(upgrade *u, const uint8_t *data, size_t size)
{
    if (HAS(u, BACKEND_ENDS) || u->result == H2WS_AGAIN || size == 0)
        return 0;

    uint8_t *copy = memcpy(zeroed(size), data, size);

    TRACE("backend sends %zu", size);
    bytes_add(&u->written, data, size);
    model_follow(&u->model, &u->model.down, false);
    CHECK(h2ws_upgrade_write(u->engine, copy, size) != H2WS_CLOSED || HAS(u, WRITES_FAIL) ||
              u->result == H2WS_CLOSED,
          "an open socket refused a write");
    free(copy);
    take_turn(u);
    return size;
}

size_t
upgrade_backend_read(upgrade *u, size_t size)
{
    const uint8_t *data;

    if (u->backend_told)
        return 0;

    ptrdiff_t count = h2ws_upgrade_peek(u->engine, &data);
    TRACE("backend reads %zu of %td", size, count);
    u->backend_told = count == H2WS_END;
    size = count > 0 ? MIN(size, (size_t)count) : 0;
    bytes_add(&u->read, data, size);
    h2ws_upgrade_consume(u->engine, size);
    model_check_pace(&u->model, &u->read, u->read.size);
    take_turn(u);
    return size;
}

void
upgrade_make_room(upgrade *u, size_t room)
{
    TRACE("the socket has room for %zu", room);
    u->room = room;
    take_turn(u);
}

void
upgrade_hold(upgrade *u, bool held_back)
{
    u->held_back = held_back;
    take_turn(u);
}

void
upgrade_end(upgrade *u, upgrade_ending ending)
{
    static const h2ws_relay_news news[] = {[CLIENT_ENDS] = H2WS_CLIENT_ENDED,
                                           [CLIENT_IS_LOST] = H2WS_CLIENT_LOST,
                                           [BACKEND_ENDS] = H2WS_BACKEND_ENDED,
                                           [SERVER_DRAINS] = H2WS_DRAINING};

    TRACE("ending %d", ending);
    u->endings |= 1U << ending;
    if (ending == SERVER_DRAINS)
        u->model.draining = u->model.rules.drain;
    else
        model_interrupt(&u->model);
    u->model.overtaken |= ending == WRITES_FAIL || ending == BACKEND_ENDS;

    if (ending == HOST_TIMES_OUT || ending == HOST_STOPS)
        h2ws_upgrade_quit(u->engine,
                          ending == HOST_STOPS ? H2WS_CAUSE_HOST_RESET : H2WS_CAUSE_TIMEOUT);
    else if (ending != WRITES_FAIL)
        h2ws_upgrade_tell(u->engine, news[ending]);
    take_turn(u);
}

/* The client's end is not among these: the host decides how long a backend may go on. */
static bool
must_end(const upgrade *u)
{
    return model_must_end(&u->model) || IS_ABORTED(u) || HAS(u, BACKEND_ENDS);
}

void
upgrade_wait(upgrade *u, uint64_t time)
{
    bool was_open = u->result != H2WS_CLOSED && !must_end(u) && !u->model.hasty;
    bool excused = u->held_back || is(u, H2WS_INFO_WAITING);

    TRACE("%llu ms pass", (unsigned long long)time);
    if (h2ws_upgrade_deadline(u->engine) <= (u->box.now += time))
        u->model.overtaken |= must_end(u);
    take_turn(u);
    CHECK(!was_open || !excused || u->model.strayed || u->result != H2WS_CLOSED,
          "a client that was not read has timed out");
    if (!(u->endings & ~(1U << SERVER_DRAINS)))
        model_note_drain(&u->model, h2ws_upgrade_info(u->engine, H2WS_INFO_CLOSE_CODE));
    if (u->cut_off)
        model_interrupt(&u->model);
}

void
upgrade_flush(upgrade *u)
{
    upgrade_make_room(u, SIZE_MAX);
    while (upgrade_backend_read(u, SIZE_MAX)) {
    }
}

static void
run_out_timers(upgrade *u)
{
    for (int round = 0; round < MOST_TIMERS;
         round += u->backend_told || !is(u, H2WS_INFO_WAITING)) {
        upgrade_flush(u);

        uint64_t deadline = h2ws_upgrade_deadline(u->engine);
        CHECK(u->backend_told || !is(u, H2WS_INFO_WAITING) || deadline - u->box.now <= LONGEST_WAIT,
              "a message waits with no deadline");
        if (deadline == H2WS_NEVER)
            break;
        upgrade_wait(u, deadline - u->box.now);
    }
}

void
upgrade_settle(upgrade *u)
{
    const ws_model *m = &u->model;
    const uint8_t *data;

    TRACE("settling");
    upgrade_hold(u, false);
    run_out_timers(u);

    /* A backend that stops inside a frame leaves no place for a Ping, and a pipe gets none. */
    bool pinged = m->rules.ping && m->down.state != WS_CUT && !m->strayed && !HAS(u, WRITES_FAIL);
    bool may_end = m->rules.ping || m->hasty || m->strayed != m->piped || u->cut_off ||
                   (HAS(u, CLIENT_ENDS) && (m->up.sender.closed || m->down.sender.closed));

    if (must_end(u) || pinged)
        CHECK(u->result == H2WS_CLOSED && u->backend_told, "the socket stays open for good");
    else if (!may_end)
        CHECK(u->result == H2WS_OK && u->backend_told == HAS(u, CLIENT_ENDS),
              "an idle socket was ended");
    if (HAS(u, CLIENT_ENDS) && !must_end(u))
        CHECK(h2ws_upgrade_peek(u->engine, &data) == H2WS_END, "bytes follow the backend's end");

    model_check(m, &m->up, &u->read, true);
    model_check(m, &m->down, &u->got, !IS_ABORTED(u) && !HAS(u, WRITES_FAIL) && !u->cut_off);
}

void
upgrade_stop(upgrade *u)
{
    h2ws_upgrade_free(u->engine);
    machine_stop(&u->box);
    bytes_free(&u->sent);
    bytes_free(&u->got);
    bytes_free(&u->written);
    bytes_free(&u->read);
    bytes_free(&u->backlog);
}
