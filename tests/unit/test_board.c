/* The board: zones and their metrics, the table, workers that come and go, and orders. */
#include "board.h"

#include <stdlib.h>

#define OPEN(zone, transport)                                                                      \
    sample("zone_websockets_open{zone='" zone "',transport='" transport "'}")
#define HANDSHAKES(zone, status)                                                                   \
    sample("zone_handshakes_total{zone='" zone "',transport='h2',status='" status "'}")
#define CLOSED(transport, reason, by)                                                              \
    sample("zone_websockets_closed_total{zone='chat',transport='" transport "',reason='" reason    \
           "',by='" by "'}")
#define TRAFFIC(what, direction)                                                                   \
    sample("zone_" what "_total{zone='chat',direction='" direction "'}")

static void
look_for_orders(h2ws_seat *seat)
{
    elapse(LOOK);
    h2ws_seat_expire(seat);
}

static size_t
draining(void)
{
    return occurrences(ask("GET", ""), "\"draining\"");
}

/* ---- Metrics ---- */

TEST(a_socket_is_counted_and_listed_from_its_first_byte_to_its_release)
{
    open_board(64, 4);
    feed("HEADERS:1 " WEBSOCKET "; DATA:1 (TEXT 'early')");
    events("HEAD:1");
    h2ws_listing listing = usual_listing();
    equal(h2ws_stream_list(stream(1), script.seat, &listing), H2WS_INVALID);
    respond(1, 101, upgrade_fields(1), 0);
    equal(h2ws_stream_list(stream(1), script.seat, &listing), H2WS_OK);
    equal(h2ws_stream_list(stream(1), script.seat, &listing), H2WS_INVALID);
    elapse(1500);
    feed("DATA:1 (TEXT MORE 'a') (CONTINUE 'b')");
    write_body(1, "(TEXT 'c')");
    elapse(250);
    same_text(ask("GET", ""),
              "{\"sockets\": [\n{\"id\": 1, \"zone\": \"chat\", \"transport\": \"h2\", \"state\": "
              "\"open\", \"client\": \"192.0.2.1\", \"host\": \"a.test\", \"path\": \"/ws\", "
              "\"backend\": \"10.0.0.1:80\", \"age\": 1.750, \"idle\": 0.250, \"messages_in\": 2, "
              "\"messages_out\": 1, \"bytes_in\": 25, \"bytes_out\": 3, \"pid\": 100}\n], "
              "\"total\": 1, \"unlisted\": 0, \"next\": null}\n");
    equal(TRAFFIC("bytes", "in"), 25);

    feed("RST_STREAM:1 CANCEL");
    release(1);
    lists("", "");
    const char *page = metrics_page();
    holds(strstr(page, "reason=\"peer_reset\",by=\"client\"} 1\n"));
    holds(strstr(page, "code=\"1001\"} 1\n") && strstr(page, "transport=\"h2\"} 0\n"));
    holds(strstr(page, "le=\"1\"} 0\n") && strstr(page, "le=\"5\"} 1\n"));
    holds(strstr(page, "_sum{zone=\"chat\"} 1.750\n"));
}

TEST_ONCE(pings_leave_a_socket_idle_and_part_of_a_message_does_not)
{
    open_board(64, 4);
    listed_tunnel(1, );
    elapse(3 * SECOND);
    feed("DATA:1 (PING 'x')");
    holds(strstr(ask("GET", ""), "\"idle\": 3.000"));
    feed("DATA:1 <8285000000006162>");
    holds(strstr(ask("GET", ""), "\"idle\": 0.000"));
}

TEST_ONCE(an_endpoints_messages_count_too)
{
    open_board(64, 4);
    feed("HEADERS:1 " WEBSOCKET);
    events("HEAD:1");
    h2ws_listing listing = usual_listing();
    listing.backend = NULL;
    equal(h2ws_ws_accept(stream(1), NULL, 0), H2WS_OK);
    equal(h2ws_stream_list(stream(1), script.seat, &listing), H2WS_OK);
    equal(h2ws_ws_send(stream(1), H2WS_TEXT, "abc", 3, true), H2WS_OK);
    equal(TRAFFIC("messages", "out"), 1);
    equal(TRAFFIC("bytes", "out"), 5);
    holds(strstr(ask("GET", ""), "\"backend\": null"));
}

TEST_ONCE(refusals_count_by_class)
{
    static const int statuses[] = {101, 200, 302, 400, 499, 502, 0, 100, 999};

    open_board(64, 4);
    for (size_t i = 0; i < COUNT(statuses); i++) {
        h2ws_board_count_refusal(board, CHAT, H2WS_ON_HTTP2, statuses[i]);
    }
    h2ws_board_count_refusal(board, 3, H2WS_ON_HTTP2, 400);
    equal(HANDSHAKES("chat", "101"), 0);
    equal(HANDSHAKES("chat", "2xx"), 1);
    equal(HANDSHAKES("chat", "3xx"), 1);
    equal(HANDSHAKES("chat", "4xx"), 2);
    equal(HANDSHAKES("chat", "5xx"), 4);
}

TEST_ONCE(workers_that_share_a_stripe_add_up)
{
    open_board(1024, 4);
    for (uint32_t seat = 1; seat < 40; seat++) {
        worker *w = add_worker(seat, 1);

        add_sockets(w, 1, usual_listing());
        h2ws_upgrade_write(w->sockets[0], "\x81\x00", 2);
    }
    equal(TRAFFIC("messages", "out"), 39);
    equal(OPEN("chat", "http/1.1"), 39);
}

/* ---- Zones ---- */

TEST_ONCE(a_zone_that_nobody_chose_shows_once_it_is_used)
{
    open_board(64, 4);
    unsigned zone = add_zone("a.test", false);
    equal(add_zone("a.test", false), zone);
    equal(add_zone("chat", false), CHAT);
    equal(OPEN("a.test", "h2"), -1);
    equal(OPEN("chat", "h2"), 0);
    h2ws_board_count_refusal(board, zone, H2WS_ON_HTTP2, 404);
    equal(OPEN("a.test", "h2"), 0);
}

TEST_ONCE(a_servers_name_becomes_a_valid_label)
{
    open_board(64, 4);
    add_zone("", true);
    add_zone("~^\\d\"\n", true);
    add_zone("caf\xe9", true);
    equal(add_zone("(other)", true), H2WS_OTHER_ZONES);
    equal(OPEN("_", "h2"), 0);
    equal(OPEN("~^\\\\d\\\"?", "h2"), 0);
    equal(OPEN("caf?", "h2"), 0);

    static const char *bad[] = {"", "a\tb", "caf\xe9", "$host", "a%{HTTP_HOST}"};
    EACH (name, bad) {
        holds(h2ws_zone_check((h2ws_text){name, strlen(name)}));
    }
    holds(!h2ws_zone_check((h2ws_text){"caf\xc3\xa9 5%", 8}));
}

TEST_ONCE(a_removed_zone_stays_for_its_sockets_and_a_last_scrape)
{
    open_board(64, 4);
    listed_tunnel(1, );
    uint32_t generation = h2ws_board_configure(board);
    add_zone("new", true);
    add_worker(1, generation);
    equal(OPEN("chat", "h2"), 1);
    equal(sample("old_workers"), 1);
    feed("RST_STREAM:1 CANCEL");
    release(1);
    equal(sample("old_workers"), 0);
    script.now += 299 * SECOND;
    equal(CLOSED("h2", "peer_reset", "client"), 1);
    script.now += SECOND;
    equal(OPEN("chat", "h2"), -1);

    h2ws_board_configure(board);
    equal(add_zone("chat", true), CHAT);
    equal(HANDSHAKES("chat", "101"), 1);
}

TEST_ONCE(a_zones_room_is_used_again_only_when_no_worker_knows_it)
{
    open_board(64, 2);
    h2ws_board_count_refusal(board, CHAT, H2WS_ON_HTTP2, 404);
    add_worker(1, h2ws_board_configure(board));
    equal(add_zone("b", true), 2);
    equal(add_zone("c", true), H2WS_OTHER_ZONES);
    h2ws_board_count_refusal(board, H2WS_OTHER_ZONES, H2WS_ON_HTTP2, 404);
    equal(HANDSHAKES("(other)", "4xx"), 1);

    h2ws_board_vacate(board, 0, PID);
    h2ws_board_configure(board);
    equal(add_zone("c", true), CHAT);
    equal(add_zone("d", true), H2WS_OTHER_ZONES);
    equal(HANDSHAKES("c", "4xx"), 0);
}

TEST_ONCE(many_zones_come_in_steps_with_each_family_whole)
{
    open_board(64, 200);
    for (unsigned i = 0; i < 199; i++) {
        add_zone(text("zone%u", i), true);
    }
    const char *page = metrics_page();
    between(steps, 10, 30);
    equal(occurrences(page, "# TYPE h2ws_zone_"), 7);
    equal(occurrences(page, "code=\"other\""), 200);
    holds(!strstr(strstr(page, "# TYPE h2ws_zone_bytes_total"), "h2ws_zone_messages_total"));
}

/* ---- Workers ---- */

TEST_ONCE(a_crashed_workers_sockets_count_as_closed_once_and_its_room_is_free)
{
    open_board(32, 4);
    worker *w = add_worker(1, 1);
    add_sockets(w, 32, usual_listing());
    crash(w);
    h2ws_board_vacate(board, 1, PID + 2);
    equal(OPEN("chat", "http/1.1"), 32);
    h2ws_board_vacate(board, 1, PID + 1);
    h2ws_board_vacate(board, 1, PID + 1);
    equal(OPEN("chat", "http/1.1"), 0);
    equal(CLOSED("http/1.1", "host_reset", "server"), 32);

    listed_tunnel(1, );
    lists("", "33");
    equal(OPEN("chat", "http/1.1"), 0);
}

TEST_ONCE(whoever_takes_a_seat_clears_it)
{
    open_board(32, 4);
    worker *w = add_worker(1, 1);
    add_sockets(w, 40, usual_listing());
    crash(w);
    add_sockets(add_worker(1, 1), 1, usual_listing());
    lists("", "41");
    equal(sample("websockets_unlisted"), 0);
    equal(CLOSED("http/1.1", "host_reset", "server"), 40);
    holds(!h2ws_seat_new(board, 40, PID, 1, NULL, NULL));
}

TEST_ONCE(a_worker_of_another_version_counts_as_old_and_its_sockets_as_unlisted)
{
    open_board(32, 4);
    listed_tunnel(1, );
    script.page = h2ws_page_metrics(board, &script.system, &script);
    h2ws_page_add(script.page, &script.metrics, PID);
    h2ws_page_add(script.page, &script.metrics, 0);
    h2ws_page_add(script.page, &script.metrics, 999);
    const char *page = read_page();
    holds(strstr(page, "\nh2ws_websockets_open 2\n") &&
          strstr(page, "\nh2ws_websockets_total 3\n"));
    holds(strstr(page, "\nh2ws_old_workers 1\n") && strstr(page, "\nh2ws_websockets_unlisted 1\n"));
}

TEST(past_a_full_table_a_socket_works_is_counted_and_can_be_drained)
{
    open_board(16, 4);
    add_sockets(add_worker(1, 1), 16, usual_listing());
    listed_tunnel(1, listing.client = address("192.0.2.7", 5));
    feed("DATA:1 (TEXT 'a')");
    reads(1, "(TEXT 'a') AGAIN");
    equal(OPEN("chat", "h2"), 1);
    same_text(ask("DELETE", "client=192.0.2.7"), "{\"draining\": 0, \"unlisted\": 1}\n");
    look_for_orders(script.seat);
    elapse(1);
    sends("DATA:1 (CLOSE 1012)");
    release(1);
    holds(strstr(ask("GET", "limit=1"), "\"total\": 16, \"unlisted\": 0"));
}

TEST_ONCE(a_worker_gives_back_the_room_that_it_no_longer_needs)
{
    open_board(64, 4);
    worker *w = add_worker(1, 1);
    add_sockets(w, 64, usual_listing());
    for (size_t i = 0; i < 63; i++) {
        close_socket(w, i * 5 % 63);
    }
    add_sockets(add_worker(2, 1), 33, usual_listing());
    between(sample("websockets_unlisted"), 0, 1);
    holds(!strncmp(ids_for(""), "64 65 66 ", 9));
}

/* ---- Orders ---- */

TEST(an_order_drains_a_stream_with_its_own_code)
{
    open_board(64, 4);
    equal(h2ws_seat_deadline(script.seat), H2WS_NEVER);
    listed_tunnel(1, );
    listed_tunnel(3, );
    equal(h2ws_seat_deadline(script.seat), script.now + LOOK);
    same_text(ask("DELETE", "id=2&code=4000"), "{\"draining\": 1, \"unlisted\": 0}\n");
    same_text(page_head()->deed, "control drains 1 WebSocket with id=2, within 0 ms, code 4000");
    h2ws_seat_expire(script.seat);
    equal(wakes, 0);
    look_for_orders(script.seat);
    equal(wakes, 1);
    elapse(1);
    sends("DATA:3 (CLOSE 4000)");
    holds(strstr(ask("GET", "id=2"), "\"closing\""));
}

TEST_ONCE(a_socket_that_opens_after_an_order_is_spared)
{
    open_board(64, 4);
    worker *early = add_worker(1, 1), *late = add_worker(2, 1);
    add_sockets(early, 1, usual_listing());
    ask("DELETE", "zone=chat&within=1h");
    add_sockets(early, 1, usual_listing());
    add_sockets(late, 1, usual_listing());
    look_for_orders(early->seat);
    look_for_orders(late->seat);
    equal(wakes, 1);
    holds(strstr(ask("GET", "id=1"), "\"draining\""));
}

TEST_ONCE(of_an_order_and_a_reload_the_earlier_holds)
{
    static const char *orders[] = {"id=1&code=4000", "id=1&code=4000&within=24d"};

    EACH (order, orders) {
        open_board(64, 4);
        tunnel_under(1, .drain = 60 * SECOND, .drain_code = 4999);
        h2ws_listing listing = usual_listing();
        equal(h2ws_stream_list(stream(1), script.seat, &listing), H2WS_OK);
        ask("DELETE", order);
        look_for_orders(script.seat);
        h2ws_conn_shutdown(script.conn, true);
        elapse(60 * SECOND);
        holds(strstr(output(), order == orders[0] ? "(CLOSE 4000)" : "(CLOSE 4999)"));
    }
}

TEST_ONCE(an_order_does_not_touch_a_stream_whose_connection_is_gone)
{
    open_board(64, 4);
    listed_tunnel(1, );
    h2ws_conn_lost(script.conn);
    ask("DELETE", "id=1");
    look_for_orders(script.seat);
    equal(wakes, 0);
}

TEST_ONCE(many_sockets_are_listed_and_drained_in_short_steps)
{
    enum { MANY = 6000 };

    open_board(8192, 4);
    worker *w = add_worker(1, 1);
    add_sockets(w, MANY, usual_listing());
    for (size_t i = 0; i < MANY; i += 3) {
        close_socket(w, i);
    }
    add_sockets(w, MANY / 3, usual_listing());
    char *at = (char *)ids_for("");
    between(steps, 20, 40);
    for (long id = 1; id <= MANY + MANY / 3; id++) {
        holds((id <= MANY && id % 3 == 1) || strtol(at, &at, 10) == id);
    }

    same_text(ask("DELETE", "backend=10.0.0.1&within=1h"),
              "{\"draining\": 6000, \"unlisted\": 0}\n");
    equal(steps, 3);
    look_for_orders(w->seat);
    equal(wakes, 2048);

    /* The one that it had come to. */
    close_socket(w, 2048 / 2 * 3 + 1);
    for (int i = 0; i < 2; i++) {
        equal(h2ws_seat_deadline(w->seat), ++script.now);
        h2ws_seat_expire(w->seat);
    }
    equal(h2ws_seat_deadline(w->seat), script.now + LOOK);
    equal(draining(), MANY - 1);
}

TEST_ONCE(no_order_is_lost_on_a_worker_that_is_far_behind)
{
    open_board(64, 4);
    worker *w = add_worker(1, 1);
    add_sockets(w, 2, usual_listing());
    for (int i = 0; i < 1024; i++) {
        ask("DELETE", i ? "id=9" : "id=1&within=1h");
        equal(page_head()->status, 200);
    }
    holds(strstr(ask("DELETE", "id=2&within=1h"), "try again"));
    holds(page_head()->status == 503 && !page_head()->deed);
    look_for_orders(w->seat);
    equal(draining(), 1);
    ask("DELETE", "id=2&within=1h");
    look_for_orders(w->seat);
    equal(draining(), 2);
}
