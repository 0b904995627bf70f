"""WebSockets through every way that mod_proxy is configured, from HTTP/2 and HTTP/1.1 clients."""
import socket

import pytest

from harness import ws
from harness.backend import Backend, pattern
from harness.fixtures import configure
from harness.util import IN_FLIGHT, settled

MODULES = ["proxy_wstunnel", "proxy_balancer", "lbmethod_byrequests", "slotmem_shm", "rewrite",
           "headers"]
ROUTES = {
    "upgrade": "ProxyPass /way/ http://127.0.0.1:@backend@/ upgrade=websocket",
    "upgrade-any": "ProxyPass /way/ http://127.0.0.1:@backend@/ upgrade=ANY",
    "ws": "ProxyPass /way/ ws://127.0.0.1:@backend@/",
    "ws-without-wstunnel": "ProxyPass /way/ ws://127.0.0.1:@backend@/",
    "match": "ProxyPassMatch ^/way/(.*) ws://127.0.0.1:@backend@/$1",
    "location": "<Location /way/>\nProxyPass ws://127.0.0.1:@backend@/\n</Location>",
    "rewrite": "RewriteEngine on\n"
               "RewriteCond %{HTTP:Upgrade} =websocket [NC]\n"
               "RewriteCond %{HTTP:Connection} upgrade [NC]\n"
               "RewriteRule ^/way/(.*) ws://127.0.0.1:@backend@/$1 [P]",
}


@pytest.fixture(params=["h2", "http1"])
def open_websocket(request):
    def opener(host, path):
        return host.connect().websocket(path) if request.param == "h2" else \
            host.http1_websocket(path)
    return opener


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_carries_websockets(make_host, backend, open_websocket, route):
    modules = ["rewrite"] if route == "ws-without-wstunnel" else MODULES
    host = make_host(apache=dict(modules=modules, vhost=ROUTES[route])).start()
    websocket = open_websocket(host, "/way/echo?a=%20")
    assert websocket.echo(pattern(300000)) and backend.seen("/echo?a=%20")
    assert not host.lines("/way/", "access.log")
    websocket.send_frame(ws.CLOSE, ws.code(1000))
    assert websocket.receive() == (ws.CLOSE, ws.code(1000))
    host.clients[-1].close()
    assert len(host.wait_log(r'"GET /way/echo\S+ HTTP/(2.0|1.1)" 101', "access.log")) == 1


def test_a_tls_backend(make_host, open_websocket):
    with Backend(tls=True) as secure:
        host = make_host(apache=f"""
            SSLProxyEngine on
            SSLProxyVerify require
            SSLProxyCACertificateFile @cert:localhost@
            ProxyPass /way/ wss://localhost:{secure.port}/""").start()
        websocket = open_websocket(host, "/way/echo")
        assert all(websocket.echo(pattern(size)) for size in (1, 16384, 16385, 50000, 1, 300000))


def test_a_tls_backend_that_fails_verification_is_not_used(make_host):
    with Backend(tls=True) as secure:
        host = make_host(apache=f"""
            SSLProxyEngine on
            SSLProxyVerify require
            SSLProxyCACertificateFile @cert:other@
            ProxyPass /way/ wss://localhost:{secure.port}/""").start()
        host.expect_log("AH02039: Certificate Verification", "AH00898: Error during SSL Handshake",
                        "AH010(84|97): pass request body failed")
        assert host.connect().extended_connect("/way/echo").wait().status == 500
        assert not secure.visits


def test_a_balancer_spreads_websockets_and_skips_the_dead(make_host, backend, open_websocket):
    with Backend() as second:
        host = make_host(apache=dict(modules=MODULES, config=f"""
            <Proxy balancer://pool>
                BalancerMember ws://127.0.0.1:@port:dead@
                BalancerMember ws://127.0.0.1:@backend@
                BalancerMember http://127.0.0.1:{second.port} upgrade=websocket
            </Proxy>
            ProxyPass /way/ balancer://pool/""")).start()
        host.expect_log(host.BACKEND_REFUSED, "AH00959: .* disabling worker")
        websockets = [open_websocket(host, "/way/echo") for _ in range(10)]
        assert all(websocket.echo() for websocket in websockets)
        assert min(len(backend.visits), len(second.visits)) >= 4


@configure(apache=dict(modules=["headers"], config="""
    ProxyPreserveHost on
    ProxyPassReverseCookiePath /inside /outside
    RequestHeader set X-Added yes
    RequestHeader unset X-Secret
    Header set X-Usual yes
    Header always set X-Always yes
    Header unset X-Internal"""))
def test_header_rules_apply_to_the_handshake(client, backend):
    websocket = client.extended_connect("/ws/manual", [("x-secret", "1")])
    visit = backend.visit("/ws/manual")
    assert {"host": client.authority, "x-added": "yes", "x-forwarded-for": "127.0.0.1",
            "x-forwarded-host": client.authority}.items() <= visit.headers.items()
    assert "x-secret" not in visit.headers
    visit.upgrade([("X-Internal", "1"), ("Set-Cookie", "a=1; path=/inside")])
    assert {"x-usual": "yes", "x-always": "yes",
            "set-cookie": "a=1; path=/outside"}.items() <= websocket.wait_head().headers.items()
    assert "x-internal" not in websocket.headers


@configure(apache="ProxyPass /way/ http://127.0.0.1:@backend@/ upgrade=websocket timeout=1\n"
                  "Timeout 1")
def test_a_workers_timeout_wins_over_proxytimeout(host, backend, open_websocket):
    """Timeout is short too, since a WebSocket gets the longer of it and timeout=."""
    patient = open_websocket(host, "/ws/echo")
    open_websocket(host, "/way/echo")
    assert backend.visit("/echo").wait_gone() and patient.echo()


@pytest.mark.parametrize("route", ["upgrade", "ws"])
def test_a_silent_websocket_lives_for_the_longer_of_the_two_timeouts(make_host, backend, route):
    host = make_host(proxy_timeout=1, apache=dict(modules=MODULES, vhost=ROUTES[route] + """
        Timeout 3
        CustomLog @dir@/end.log "%H %{H2WS_END_REASON}e %{H2WS_ENDED_BY}e %{ms}T"
    """)).start()
    http1, stream = host.http1_websocket("/way/echo"), host.connect().websocket("/way/echo")
    stream.wait().send(b"", end=True)
    http1.wait()
    http1.sock.close()
    lines = sorted(map(str.split, host.wait_log(".", "end.log", 2)))
    assert lines[1][:3] == ["HTTP/2.0", "timeout", "server"] and stream.ended
    assert all(int(line[3]) > 2900 for line in lines), lines
    assert all(visit.wait_gone() for visit in backend.visits)


@configure(apache="ProxyErrorOverride on\nErrorDocument 403 /small.bin")
def test_proxyerroroverride_applies_to_a_refusal(client, backend):
    stream = client.extended_connect("/ws/manual")
    backend.visit("/ws/manual").respond(b"internal details", "403 Forbidden")
    assert (stream.wait().status, stream.body) == (403, pattern(1000))


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_http1_websockets_are_unchanged_on_the_wire(make_host, backend, tls):
    def greet(visit):
        visit.upgrade([("Sec-WebSocket-Protocol", "chat")], ws.frame(ws.TEXT, b"hi", masked=False))
        visit.file.read(len(garbage))
        visit.send_frame(ws.TEXT, b"bye")

    def exchange(host):
        websocket = host.http1_websocket("/ws/greet", tls,
                                         fields="Sec-WebSocket-Protocol: chat\r\n")
        websocket.sock.sendall(garbage)
        websocket.wait()
        head = websocket.head.replace(ws.accept(websocket.key), "KEY").split("\r\n")
        asked = {name: value for name, value in backend.visits[-1].fields
                 if name not in ("sec-websocket-key", "x-forwarded-host")}
        return (sorted(line for line in head if not line.startswith("Date")), asked,
                websocket.received.frames)

    garbage, backend.routes["greet"] = b"not a frame at all", greet
    assert exchange(make_host().start()) == exchange(make_host(native=True).start())


def test_http1_frames_behind_the_request_are_kept(host):
    websocket = host.http1_websocket(early=ws.frame(ws.TEXT, b"early"))
    assert websocket.receive() == (ws.TEXT, b"early")


def test_an_http1_refusal_arrives_whole(host, backend):
    backend.routes["deny"] = lambda visit: visit.respond(pattern(99999), "401 Unauthorized")
    connection = host.http1()
    connection.request("GET", "/ws/deny", headers={"Upgrade": "websocket", "Connection": "Upgrade",
                                                   "Sec-WebSocket-Key": "A" * 22 + "=="})
    response = connection.getresponse()
    assert (response.status, response.read()) == (401, pattern(99999))


def test_an_http1_half_close_still_gets_the_reply(host):
    websocket = host.http1_websocket(tls=False)
    websocket.send_frame(ws.BINARY, pattern(50000))
    websocket.sock.shutdown(socket.SHUT_WR)
    websocket.wait()
    assert websocket.received.frames == [(ws.BINARY, pattern(50000))]


def test_a_stalled_http1_client_holds_the_backend_back(host, backend):
    assert host.http1_websocket().echo()
    before = host.memory()
    websocket = host.http1_websocket("/ws/firehose")
    assert settled(lambda: backend.visit("/ws/firehose").sent) < IN_FLIGHT
    host.assert_memory_within(before, 8 << 20)
    for offset in range(0, 30000000, 50000):
        assert websocket.receive() == (ws.BINARY, pattern(50000, offset))


@pytest.mark.parametrize("route", [
    "ProxyPass /few/ http://localhost:@backend@/ upgrade=websocket max=2 acquire=200",
    "<Proxy balancer://few>\nBalancerMember ws://localhost:@backend@ max=2 acquire=200 retry=0\n"
    "</Proxy>\nProxyPass /few/ balancer://few/"], ids=["worker", "balancer"])
def test_max_counts_websockets_and_requests_alike(make_host, backend, open_websocket, route):
    host = make_host(apache=dict(modules=MODULES, config=route)).start()
    host.expect_log("all 2 connections to localhost")
    client = host.connect()
    assert all(client.get("/few/sum").status == 200 for _ in range(5))
    first, second = (open_websocket(host, "/few/echo") for _ in range(2))
    assert client.extended_connect("/few/echo").wait().status == 503
    assert host.http1_websocket("/few/echo").status == client.get("/few/sum").status == 503
    first.send_frame(ws.CLOSE, ws.code(1000))
    host.clients[1].close()
    host.wait_log('/few/echo .*" 101', "access.log")
    assert open_websocket(host, "/few/echo").echo() and second.echo()


@configure(apache="ProxyPass /one/ http://localhost:@backend@/ upgrade=websocket max=1")
def test_without_acquire_a_request_waits_for_a_place_until_it_is_reset(host, client):
    websocket = client.websocket("/one/echo")
    cancelled, waiting = client.request("/one/sum?cancelled"), client.request("/one/sum")
    client.idle(0.5)
    cancelled.reset()
    host.wait_log(r'cancelled .*" 499', "access.log")
    assert waiting.status is None
    websocket.reset()
    assert waiting.wait().status == 200


@pytest.mark.parametrize("config", [
    "ProxyPass /way/ http://localhost:@backend@/ upgrade=other",
    "ProxyPass /way/ ws://localhost:@backend@/ upgrade=other",
    "ProxyPass /way/ ws://localhost:@backend@/\nRequestHeader unset Upgrade",
    "ProxyPass /way/ ws://localhost:@backend@/\nSetEnv force-proxy-request-1.0 1"],
    ids=["other", "ws-other", "unset", "http1.0"])
def test_a_101_that_was_not_asked_for_opens_no_tunnel(make_host, backend, config):
    host = make_host(apache=dict(modules=["headers", "env"], config=config)).start()
    assert host.connect().extended_connect("/way/echo").wait().status == 502
    assert host.http1_websocket("/way/echo").status == 502
    assert not any("upgrade" in visit.headers for visit in backend.visits)
    assert len(host.wait_log("Unexpected Upgrade", count=2)) == 2
