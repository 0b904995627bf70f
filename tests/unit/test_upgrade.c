/* A WebSocket on HTTP/1.1. The test plays the host, the client's socket and the backend. */
#include <stdlib.h>

#include "tunnel.h"

enum { GRACE = 5 * SECOND, SEND_TIMEOUT = 60 * SECOND, MINUTE = 60 * SECOND };

#define A "(TEXT 'a')"
#define B "(TEXT 'b')"
#define C "(TEXT 'c')"

static sheet taken, backlog, in_place; /* by the socket, for it, and for the backend */

static struct sock {
    size_t room;   /* how much more it takes */
    size_t queued; /* what it holds that the client has not acknowledged */
    bool dead;     /* nothing is acknowledged */
    bool broken, held_back;
} sock;

static int
send_to_client(void *user, const void *data, size_t size)
{
    assert_ptr_equal(user, &script);
    assert_true(!size || !backlog.size);
    if (sock.broken) {
        return H2WS_CLOSED;
    }
    if (size) {
        sheet_add(&backlog, data, size);
    }
    size = backlog.size < sock.room ? backlog.size : sock.room;
    sheet_add(&taken, backlog.data, size);
    memmove(backlog.data, backlog.data + size, backlog.size -= size);
    sock.room -= size;
    sock.queued += sock.dead ? size : 0;
    return backlog.size ? H2WS_AGAIN : H2WS_OK;
}

static size_t
queued(void *user)
{
    assert_ptr_equal(user, &script);
    return sock.queued;
}

static h2ws_socket calls;

static void
open_with(const h2ws_rules *rules, bool extensions, uint32_t send_timeout)
{
    start(H2WS_SERVER);
    sock = (struct sock){.room = SIZE_MAX};
    calls = (h2ws_socket){.send = send_to_client, .queued = queued};
    sheet_clear(&taken);
    sheet_clear(&backlog);
    sheet_clear(&in_place);
    script.upgrade =
        h2ws_upgrade_new(rules, extensions, send_timeout, &calls, &script.system, &script);
    holds(script.upgrade);
}

#define open_upgrade(...) open_with(&(h2ws_rules){__VA_ARGS__}, false, SEND_TIMEOUT)
#define tell(news) h2ws_upgrade_tell(script.upgrade, H2WS_##news)
#define fact(which) h2ws_upgrade_info(script.upgrade, H2WS_INFO_##which)
#define drive() h2ws_upgrade_drive(script.upgrade, sock.held_back)
#define drives(result) same_text(result_name(drive()), #result)

typedef enum { FEED, STORE, WRITE } entrance;

/* Each piece is a block of its own, so that AddressSanitizer sees a stray or a late read. */
static int
hand_over(entrance by, const char *notation)
{
    static sheet bytes;
    int result = H2WS_OK;

    sheet_clear(&bytes);
    compile_bytes(&bytes, notation, by != WRITE);
    for (size_t i = 0, step = variation.bytewise ? 1 : bytes.size; i < bytes.size; i += step) {
        uint8_t *piece = malloc(step);

        assert_non_null(piece);
        memcpy(piece, bytes.data + i, step);
        if (by == FEED) {
            sheet_add(&in_place, piece, h2ws_upgrade_feed(script.upgrade, piece, step));
        } else if (by == STORE) {
            h2ws_upgrade_store(script.upgrade, piece, step);
        } else {
            result = h2ws_upgrade_write(script.upgrade, piece, step);
        }
        free(piece);
    }
    return result;
}

#define client_sends(notation) hand_over(FEED, notation)
#define backend_sends(notation, result) same_text(result_name(hand_over(WRITE, notation)), #result)

static const char *
take_rendered(sheet *bytes, bool masked, int result)
{
    static sheet rendered;

    sheet_clear(&rendered);
    render_bytes(&rendered, bytes->data, bytes->size, masked);
    sheet_print(&rendered, "%s%s", rendered.size ? " " : "", result_name(result));
    sheet_clear(bytes);
    return (const char *)rendered.data;
}

/* What has gone to the backend since the last call, then AGAIN or END. */
static const char *
for_backend(void)
{
    const uint8_t *data;
    ptrdiff_t size;

    while ((size = h2ws_upgrade_peek(script.upgrade, &data)) > 0) {
        size = variation.bytewise ? 1 : size;
        sheet_add(&in_place, data, size);
        h2ws_upgrade_consume(script.upgrade, size);
    }
    assert_null(data);
    return take_rendered(&in_place, true, (int)size);
}

#define backend_gets(...) same_text(for_backend(), text(__VA_ARGS__))

/* What the client's socket has taken since the last call, then the result of a turn. */
#define client_gets(...) same_text(take_rendered(&taken, false, drive()), text(__VA_ARGS__))

/* Takes a turn now, and at each deadline. */
static void
pass_time(uint64_t time)
{
    uint64_t end = script.now + time;

    drive();
    for (uint64_t due; (due = h2ws_upgrade_deadline(script.upgrade)) <= end;) {
        script.now = due > script.now ? due : script.now;
        drive();
        assert_true(h2ws_upgrade_deadline(script.upgrade) > script.now);
    }
    script.now = end;
}

/* The values of the first `count` variables that apply. */
static const char *
variables(unsigned count)
{
    static sheet list;
    char value[H2WS_VARIABLE_SIZE];

    sheet_clear(&list);
    for (unsigned index = 0; count && h2ws_variable_name(index); index++) {
        if (h2ws_upgrade_variable(script.upgrade, index, value)) {
            sheet_print(&list, "%s%s", list.size ? " " : "", value);
            count--;
        }
    }
    return (const char *)list.data;
}

#define ended(reason_and_party) same_text(variables(2), reason_and_party)

/* ---- The handshake ---- */

static bool
is_websocket(const char *value)
{
    return h2ws_upgrade_is_websocket((h2ws_text){value, strlen(value)});
}

TEST_ONCE(an_upgrade_field_names_websocket_in_any_case_and_place)
{
    const char *naming[] = {"websocket", " WebSocket\t", "h2c, websocket", "websocket/13,h2c"};
    const char *others[] = {"", ",", "h2c", "websockets", "web socket", "SPDY/websocket", "tcp/"};

    EACH (value, naming) {
        holds(is_websocket(value));
    }
    EACH (value, others) {
        holds(!is_websocket(value));
    }
    holds(!h2ws_upgrade_is_websocket((h2ws_text){NULL, 0}));
    holds(h2ws_upgrade_is_websocket((h2ws_text){"websockets", 9}));
}

TEST_ONCE(only_a_limit_forbids_a_body)
{
    holds(h2ws_upgrade_forbids_body(&(h2ws_rules){.max_message = 1}));
    holds(h2ws_upgrade_forbids_body(&(h2ws_rules){.rate = 1}));
    holds(!h2ws_upgrade_forbids_body(&(h2ws_rules){.ping = 1, .drain = 1}));
}

/* ---- Bytes ---- */

TEST_ONCE(an_upgrade_passes_whole_frames_as_they_lie)
{
    open_upgrade(.max_message = 100000, .rate = 2);
    size_t memory = script.peak_memory;

    client_sends(A "(BINARY #70000)");
    equal(in_place.size, 7 + 70014);
    backend_sends(B "(BINARY #70000)", OK);
    equal(taken.size, 3 + 70010);
    equal(script.peak_memory, memory);
}

TEST(an_upgrade_without_rules_passes_anything_and_has_no_timer)
{
    const char *rows[] = {NO_FRAMES};

    EACH (bytes, rows) {
        open_with(NULL, false, 0);
        client_sends(text("(TEXT MISMASK 'x') %s #30", bytes));
        backend_gets("(TEXT MISMASK 'x') %s #30 AGAIN", bytes);
        backend_sends(text("(PING RSV2) %s #30", bytes), OK);
        client_gets("(PING RSV2) %s #30 OK", bytes);
        equal(fact(PIPE), 1);
        holds(h2ws_upgrade_deadline(script.upgrade) == H2WS_NEVER);
        logged(INFO, "so its WebSocket is now a plain pipe\n");
    }
}

TEST(a_strict_upgrade_takes_reserved_bits_only_with_an_extension)
{
    open_with(&(h2ws_rules){.strict = true}, true, 0);
    client_sends("(TEXT RSV1 'x')");
    backend_gets("(TEXT RSV1 'x') AGAIN");

    open_upgrade(.strict = true);
    client_sends("(TEXT RSV1 'x')");
    client_gets("(CLOSE 1002) END");
    backend_gets("(CLOSE 1002) END");
    ended("ws_error server");
}

TEST(stored_bytes_come_first_and_take_room)
{
    open_upgrade(0);
    equal(h2ws_upgrade_room(script.upgrade), WINDOW);
    hand_over(STORE, A);
    client_sends(B);
    equal(in_place.size, 0);
    equal(h2ws_upgrade_room(script.upgrade), WINDOW - 14);
    backend_gets(A " " B " AGAIN");
    h2ws_upgrade_consume(script.upgrade, 1);
    equal(h2ws_upgrade_room(script.upgrade), WINDOW);
    equal(fact(BYTES_IN), 14);
}

TEST_ONCE(more_than_the_room_is_stored_all_the_same)
{
    open_upgrade(0);
    hand_over(STORE, "(BINARY #70000)");
    equal(h2ws_upgrade_room(script.upgrade), 0);
    backend_gets("(BINARY #70000) AGAIN");
}

TEST(output_waits_in_order_for_a_socket_that_takes_little)
{
    open_upgrade(.ping = SECOND);
    sock.room = 4;
    backend_sends(A B, AGAIN);
    pass_time(SECOND);
    backend_sends(C, AGAIN);
    sock.room = 4;
    drives(AGAIN);
    sock.room = SIZE_MAX;
    client_gets(A " " B " (PING 'h2ws') " C " OK");
    equal(fact(BYTES_OUT), 15);
}

TEST(the_size_limit_holds_for_bytes_that_are_fed_or_stored)
{
    for (entrance by = FEED; by <= STORE; by++) {
        open_upgrade(.max_message = 4);
        hand_over(by, "(TEXT 'fits') (TEXT MORE 'to') (CONTINUE 'o long') " A);
        backend_gets("(TEXT 'fits') (TEXT MORE 'to') (CLOSE 1009) AGAIN");
        backend_sends(B, OK);
        client_gets("(CLOSE 1009) OK");
        client_sends("(CLOSE 1009)");
        client_gets("END");
        backend_gets("END");
        ended("ws_too_big server");
        logged(WARN, "client sent a WebSocket message over 4 bytes\n");
    }
}

TEST_ONCE(an_upgrade_without_memory_ends_and_sends_nothing_behind_the_hole)
{
    open_upgrade(.drain = 1);
    tell(DRAINING);
    pass_time(1);
    script.failures = 1;
    hand_over(STORE, A);
    client_sends(B);
    backend_gets("END");
    client_gets("(CLOSE 1012) CLOSED");
    logged(ERROR, "out of memory");

    open_upgrade(0);
    sock.room = 0;
    backend_sends(A, AGAIN);
    script.failures = 1;
    backend_sends(B, CLOSED);
    sock.room = SIZE_MAX;
    backend_sends(C, CLOSED);
    client_gets("CLOSED");
    ended("host_reset server");
    logged(ERROR, "out of memory");

    script.failures = 1;
    holds(!h2ws_upgrade_new(NULL, false, 0, &calls, &script.system, &script));
}

/* ---- Endings ---- */

TEST(an_upgrade_ends_behind_its_closing_handshake)
{
    open_upgrade(0);
    client_sends(A B "(CLOSE 4000)");
    client_gets("OK");
    backend_gets(A " " B " (CLOSE 4000) AGAIN");
    backend_sends(C "(CLOSE 1000) " A, OK);
    client_gets(C " (CLOSE 1000) END");
    backend_gets("END");
    pass_time(GRACE - 1);
    drives(END);
    pass_time(1);
    drives(CLOSED);
    same_text(variables(99), "complete client 4000 2 1 22 7");
    holds(h2ws_upgrade_deadline(script.upgrade) == H2WS_NEVER);
}

TEST(an_upgrade_is_complete_if_the_client_hangs_up_behind_its_answer)
{
    for (int lost = 0; lost < 2; lost++) {
        open_upgrade(0);
        backend_sends("(CLOSE 1001)", OK);
        client_sends("(CLOSE 1001)");
        h2ws_upgrade_tell(script.upgrade, lost ? H2WS_CLIENT_LOST : H2WS_CLIENT_ENDED);
        client_gets("(CLOSE 1001) CLOSED");
        backend_gets("(CLOSE 1001) END");
        ended("complete backend");
    }
}

TEST(the_backends_end_waits_until_the_clients_output_is_out)
{
    open_upgrade(0);
    sock.room = 0;
    backend_sends(A, AGAIN);
    tell(BACKEND_ENDED);
    drives(AGAIN);
    backend_gets("AGAIN");
    sock.room = SIZE_MAX;
    client_gets(A " END");
    backend_gets("END");
    tell(CLIENT_LOST);
    ended("ws_no_close backend");
}

TEST(a_client_that_ends_without_a_close_is_still_written_to)
{
    open_upgrade(0);
    client_sends(A);
    tell(CLIENT_ENDED);
    equal(fact(PEER_ENDED), 1);
    backend_gets(A " END");
    pass_time(60 * MINUTE);
    backend_sends(B, OK);
    client_gets(B " OK");
    ended("connection_lost client");
}

TEST(a_backend_that_follows_its_clients_end_is_not_the_cause)
{
    const char *rows[] = {"", "(CLOSE 1001)"};

    EACH (last, rows) {
        open_upgrade(0);
        tell(CLIENT_ENDED);
        backend_sends(last, OK);
        tell(BACKEND_ENDED);
        drives(CLOSED);
        ended("connection_lost client");
    }
}

TEST(a_client_that_hangs_up_instead_of_answering_is_lost)
{
    open_upgrade(0);
    backend_sends("(CLOSE 1001)", OK);
    tell(CLIENT_ENDED);
    drives(CLOSED);
    ended("connection_lost backend");
}

TEST(no_close_is_made_for_a_backend_that_has_been_given_the_end)
{
    open_upgrade(.drain = 1);
    tell(CLIENT_ENDED);
    backend_gets("END");
    tell(DRAINING);
    pass_time(1);
    client_gets("(CLOSE 1012) CLOSED");
    backend_gets("END");
}

TEST(a_client_that_cannot_be_written_to_is_still_read)
{
    open_upgrade(0);
    sock.room = 1;
    backend_sends(A B, AGAIN);
    sock.broken = true;
    drives(OK);
    backend_sends(C, CLOSED);
    client_sends("(TEXT 'last')");
    backend_gets("(TEXT 'last') AGAIN");
    tell(CLIENT_LOST);
    backend_gets("END");
    client_gets("<81> CLOSED");
    ended("connection_lost client");
}

TEST(a_socket_whose_client_is_said_to_be_deaf_is_not_waited_for)
{
    open_upgrade(0);
    sock.room = 0;
    backend_sends(A B, AGAIN);
    tell(CLIENT_DEAF);
    drives(OK);
    tell(BACKEND_ENDED);
    client_gets("END");
    backend_gets("END");
    ended("connection_lost client");
}

TEST(a_host_that_quits_is_the_cause_and_the_backend_still_gets_what_came)
{
    open_upgrade(0);
    hand_over(STORE, A);
    h2ws_upgrade_quit(script.upgrade, H2WS_CAUSE_HOST_RESET);
    backend_sends(B, CLOSED);
    client_gets("CLOSED");
    backend_gets(A " END");
    tell(CLIENT_LOST);
    ended("host_reset server");
}

TEST(a_hosts_timeout_is_the_servers_doing_unless_the_socket_was_complete)
{
    const char *rows[][3] = {{"", "", "timeout server"},
                             {"(CLOSE)", "", "timeout server"},
                             {"(CLOSE)", "(CLOSE)", "complete client"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        open_upgrade(0);
        client_sends(rows[i][0]);
        backend_sends(rows[i][1], OK);
        h2ws_upgrade_quit(script.upgrade, H2WS_CAUSE_TIMEOUT);
        ended(rows[i][2]);
    }
}

TEST_ONCE(a_closing_upgrade_gives_up_a_client_that_takes_nothing)
{
    open_upgrade(0);
    sock.room = 0;
    backend_sends("(BINARY #100)", AGAIN);
    pass_time(10 * SEND_TIMEOUT);
    tell(BACKEND_ENDED);
    sock.dead = true;
    for (int i = 0; i < 3; i++) {
        pass_time(SEND_TIMEOUT - 1);
        sock.room = 1;
        drives(AGAIN);
        pass_time(1);
    }
    pass_time(SEND_TIMEOUT - 1);
    drives(AGAIN);
    pass_time(1);
    drives(CLOSED);
    backend_gets("END");
    ended("timeout server");
    equal(refusals("send_timeout"), 1);
    logged(INFO, "client took no output within the timeout");
}

/* ---- Ping ---- */

TEST(a_silent_upgrade_is_pinged_and_then_given_up)
{
    open_upgrade(.ping = SECOND);
    calls.queued = NULL;
    pass_time(SECOND);
    client_gets("(PING 'h2ws') OK");
    client_sends("(PONG 'h2ws')");
    pass_time(2 * SECOND - 1);
    client_gets("(PING 'h2ws') OK");
    pass_time(1);
    client_gets("CLOSED");
    backend_gets("(PONG 'h2ws') END");
    ended("timeout server");
    logged(INFO, "client did not answer a WebSocket Ping within 1000 ms");
}

TEST(a_client_that_is_not_read_is_not_blamed_for_its_silence)
{
    open_upgrade(.ping = SECOND);
    sock.held_back = true;
    pass_time(MINUTE);
    client_gets("(PING 'h2ws') OK");
}

TEST(a_client_that_works_through_its_output_has_not_failed_to_answer)
{
    open_upgrade(.ping = SECOND);
    sock.dead = true;
    backend_sends("(BINARY #1000)", OK);
    pass_time(SECOND);
    for (int i = 0; i < 10; i++) {
        sock.queued -= 50;
        backend_sends("(BINARY #60)", OK);
        pass_time(SECOND);
    }
    drives(OK);
    pass_time(SECOND);
    drives(CLOSED);
}

TEST(output_that_only_piles_up_in_the_socket_is_no_sign_of_life)
{
    open_upgrade(.ping = SECOND);
    sock.dead = true;
    for (int i = 0; i < 2; i++) {
        backend_sends(A, OK);
        sock.queued += 22; /* as TLS adds */
        pass_time(SECOND);
    }
    drives(CLOSED);
    ended("timeout server");
}

/* ---- A drain ---- */

static void
drain(void)
{
    tell(DRAINING);
    pass_time(1);
}

TEST(a_drained_upgrade_passes_the_clients_messages_and_close)
{
    open_upgrade(.drain = 1);
    backend_sends("<8102> 'a'", OK);
    drain();
    backend_sends("'b' " C, OK);
    client_gets("(TEXT 'ab') (CLOSE 1012) OK");
    client_sends(A "(CLOSE 1012)");
    client_gets("END");
    backend_gets(A " (CLOSE 1012) END");
    same_text(variables(3), "ws_drain server 1012");
}

TEST(the_backend_of_a_drained_upgrade_gets_going_away_otherwise)
{
    open_upgrade(.drain = 1, .drain_code = 4000);
    drain();
    pass_time(GRACE - 1);
    client_gets("(CLOSE 4000) OK");
    backend_gets("AGAIN");
    pass_time(1);
    client_gets("END");
    backend_gets("(CLOSE 1001) END");

    open_upgrade(.drain = 1);
    drain();
    tell(CLIENT_ENDED);
    backend_gets("(CLOSE 1001) END");
}

TEST(an_upgrade_that_is_drained_abruptly_listens_for_a_second)
{
    open_upgrade(.drain = 1, .drain_code = H2WS_ABRUPT);
    drain();
    client_gets("END");
    pass_time(SECOND - 1);
    client_sends(A);
    backend_gets(A " AGAIN");
    pass_time(1);
    backend_gets("(CLOSE 1001) END");
    same_text(variables(3), "ws_drain server 1006");
}

TEST(a_backend_that_talks_on_does_not_keep_a_drained_pipe)
{
    open_upgrade(.drain = 1);
    client_sends("'SSH-2.0'");
    drain();
    client_gets("END");
    pass_time(SECOND - 1);
    backend_sends(A, OK);
    pass_time(1);
    backend_gets("'SSH-2.0' END");
}

/* ---- The rate ---- */

TEST(an_upgrades_messages_wait_for_the_rate_and_its_end_behind_them)
{
    for (entrance by = FEED; by <= STORE; by++) {
        open_upgrade(.rate = 4, .burst = 1);
        hand_over(by, A B C);
        tell(CLIENT_ENDED);
        backend_gets(A " AGAIN");
        equal(fact(WAITING), 1);
        equal(h2ws_upgrade_deadline(script.upgrade), script.now + 250);
        pass_time(250);
        backend_gets(B " AGAIN");
        tell(CLIENT_LOST);
        equal(h2ws_upgrade_deadline(script.upgrade), script.now + 250);
        pass_time(250);
        backend_gets(C " END");
        equal(fact(WAITING), 0);
        logged(WARN, "and is slowed down\n");
    }
}

TEST(a_client_that_waits_for_the_rate_is_not_blamed_for_its_silence)
{
    open_upgrade(.rate = 1, .rate_period = MINUTE, .ping = SECOND);
    client_sends(A B);
    backend_gets(A " AGAIN");
    pass_time(MINUTE);
    backend_gets(B " AGAIN");
    pass_time(SECOND - 1);
    client_gets("(PING 'h2ws') OK");
    logged(WARN, "and is slowed down");
}

TEST(nor_for_a_close_that_is_not_read_meanwhile)
{
    open_upgrade(.rate = 3, .rate_period = MINUTE, .drain = 1);
    client_sends(A B);
    backend_gets(A " AGAIN");
    drain();
    pass_time(20 * SECOND - 1);
    backend_gets(B " AGAIN");
    pass_time(1);
    client_sends("(CLOSE 1012)");
    client_gets("(CLOSE 1012) END");
    backend_gets("(CLOSE 1012) END");
    logged(WARN, "and is slowed down");
}

TEST(an_upgrade_that_is_too_fast_is_closed_unless_it_was_held_back)
{
    open_upgrade(.rate = 1, .rate_closes = true);
    sock.held_back = true;
    pass_time(SECOND);
    sock.held_back = false;
    drives(OK);
    client_sends(A B C);
    backend_gets(A " " B " (CLOSE 1008) AGAIN");
    client_gets("(CLOSE 1008) OK");
    ended("ws_too_fast server");
    logged(WARN, "and is closed\n");
}
