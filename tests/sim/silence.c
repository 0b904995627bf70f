/*
 * A server with a module's own timers, and a client that falls silent at a random moment. The host
 * ends only the waits that docs/rules.md gives to it, and nothing may be left.
 */
#include "sim.h"

#include "../../apache_module/loop/timers.h"
#include "../../ngx_module/request/ngx_http_h2ws_timers.h"

enum { LONGEST_TIMEOUT = 20000, LONG_ENOUGH = 10 * LONGEST_TIMEOUT };

static int
some_timeout(void)
{
    return 2000 + (int)below(LONGEST_TIMEOUT - 2000);
}

void
module_connection(side *s)
{
    int first = some_timeout(), second = some_timeout(), third = some_timeout();

    if (s->module == NGINX)
        ngx_http_h2ws_time_connection(s->conn, first, second, third, PICK(0, LONGEST_TIMEOUT));
    else
        h2a_time_connection(s->conn, first, second);
}

void
module_request(handle *h)
{
    if (h->side->module == NGINX)
        ngx_http_h2ws_time_request(h->stream);
    else if (h->side->module == APACHE)
        h2a_time_request(h->side->conn, h->stream, PICK(0, LONGEST_TIMEOUT));
}

void
module_response(handle *h)
{
    if (h->side->module == NO_MODULE)
        return;
    h->proxied = one_in(2);
    if (h->side->module == NGINX)
        ngx_http_h2ws_time_response(h->stream, some_timeout(), h->proxied);
    else
        h2a_time_response(h->stream, some_timeout(), h->proxied);
}

/* Lets the host work and the engine's timers fire, for long enough. */
static void
wait_out(side *s)
{
    for (uint64_t end = s->box.now + LONG_ENOUGH; s->box.now < end;) {
        while (host_work(s))
            continue;
        s->box.now = MAX(s->box.now, MIN(h2ws_conn_deadline(s->conn), end));
        machine_expire(&s->box, s->conn);
        audit_handles(s);
    }
    while (host_work(s))
        continue;
}

static bool
host_has_a_timer(const handle *h)
{
    bool blocked = h2ws_stream_info(h->stream, H2WS_INFO_UNSENT);

    /* A module gives up a request that it cannot answer; this host does not. */
    if (h->side->write_closed)
        return true;
    /* A read of the body has one. */
    if (!h->socket)
        return !blocked && !h->read_all && h->exchange->kind != WEBSOCKET;
    /* So has a silent WebSocket; a blocked write, only in Apache's relay and nginx's scripts. */
    return !blocked || h->writable || h->proxied == (h->side->module == APACHE);
}

/* Returns whether there was any. */
static bool
end_the_hosts_waits(side *s)
{
    bool any = false;

    for (unsigned key = 0; key < sim->count; key++) {
        handle *h = &sim->exchanges[key].ends[s->role];

        CHECK(!h->owed, "exchange %u owes bytes to a silent client for ever", key);
        if (h->stream) {
            CHECK(host_has_a_timer(h), "exchange %u waits without a timer", key);
            tally("waits that a host timed");
            h2ws_stream_time_out(h->stream);
            audit_handles(s);
            any = true;
        }
    }
    return any;
}

/* Some backends talk on, past any window. Pongs may stand anywhere between two frames. */
static void
flood_tunnels(side *s)
{
    static const uint8_t pong[127] = {0x80 | H2WS_PONG, 125};

    for (unsigned key = 0; key < sim->count; key++) {
        handle *h = &sim->exchanges[key].ends[s->role];

        if (h->stream && h->socket == TUNNEL && !h->close_sent && one_in(2)) {
            while (h->to_tunnel.size < 300000)
                bytes_add(&h->to_tunnel, pong, sizeof pong);
        }
    }
}

void
fall_silent(side *server)
{
    if (!server->conn)
        return;
    TRACE("the client falls silent");
    sim->settling = true;
    server->box.fail_odds = 0;
    flood_tunnels(server);
    do
        wait_out(server);
    while (end_the_hosts_waits(server));
    CHECK(h2ws_conn_finished(server->conn), "a silent client keeps its connection");
    tally(server->module == NGINX ? "silent clients of nginx" : "silent clients of Apache");
}
