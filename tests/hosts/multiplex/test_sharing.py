"""What a backend and a client see of a WebSocket that shares its connection to the backend."""
import os

import hpack
import pytest

from harness import board, h2, ws
from harness.backend import Backend, pattern
from harness.fixtures import TRANSPORTS, configure, only
from harness.util import settled, until


@configure(**board.PAGES)
def test_sockets_of_both_transports_share_one_connection(host, client, backend):
    assert client.websocket().echo()
    before = settled(host.descriptors)
    websockets = [client.websocket() for _ in range(40)]
    assert settled(host.descriptors) == before
    websockets += [host.websocket("http1") for _ in range(3)]
    messages = [os.urandom(1 + 2000 * number) for number in range(len(websockets))]
    for websocket, message in zip(websockets, messages):
        websocket.send_frame(ws.BINARY, message)
    assert [websocket.receive()[1] for websocket in websockets] == messages
    assert backend.loads() == [44]
    board.expect(host, dict(backend_connections_open=1, backend_connections_total=1,
                            backend_streams_open=44, backend_streams_total=44), among="backend")
    assert len(board.listed(host, f"backend=127.0.0.1:{backend.port}")) == 44


@configure(nginx="""
    location /ruled/ {
        proxy_pass http://127.0.0.1:@backend@/inside/;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
        proxy_set_header Host $http_host;
        proxy_set_header X-Added yes;
        proxy_set_header X-Secret "";
        proxy_redirect http://$http_host/inside/ /ruled/;
        proxy_cookie_path /inside /ruled;
        proxy_intercept_errors on;
        error_page 404 /text.txt;
    }""", apache=dict(modules=["headers"], config="""
    ProxyPreserveHost On
    ProxyPass /ruled/ http://127.0.0.1:@backend@/inside/ upgrade=websocket
    ProxyPassReverse /ruled/ http://localhost:@port@/inside/
    ProxyPassReverseCookiePath /inside /ruled
    ProxyErrorOverride On 404
    ErrorDocument 404 /text.txt
    RequestHeader set X-Added yes
    RequestHeader unset X-Secret"""))
class TestTheProxysRules:
    def test_for_the_request_and_the_101(self, host, backend, transport):
        offers = {"sec-websocket-protocol": "chat",
                  "sec-websocket-extensions": "permessage-deflate"}
        websocket = host.begin_websocket(transport, "/ruled/manual?a=%20",
                                         fields=[*offers.items(), ("x-secret", "1")])
        visit = backend.visit("/inside/manual?a=%20")
        assert {name: value for name, value in visit.stream.fields if "forwarded" not in name} == {
            ":method": "CONNECT", ":protocol": "websocket", ":scheme": "http",
            ":authority": f"localhost:{host.port}", ":path": "/inside/manual?a=%20",
            "sec-websocket-version": "13", "x-added": "yes", **offers}
        visit.upgrade([*offers.items(), ("Set-Cookie", "a=1; Path=/inside")], then=b"\xc1\x01!")
        assert websocket.wait_head().opened and websocket.receive() == (ws.TEXT, b"!")
        assert {**offers, "set-cookie": "a=1; Path=/ruled"}.items() <= websocket.headers.items()
        if transport == "http1":
            assert websocket.headers["sec-websocket-accept"] == ws.accept(websocket.key)

    def test_for_a_refusal(self, host, client, backend):
        moved, missing = (client.extended_connect(f"/ruled/manual?{n}") for n in (1, 2))
        backend.visit("/inside/manual?1").respond(
            b"", "302 Found", [("Location", f"http://localhost:{host.port}/inside/login")])
        backend.visit("/inside/manual?2").respond(b"the backend's own", "404 Not Found")
        assert moved.wait().headers["location"] == f"https://localhost:{host.port}/ruled/login"
        assert missing.wait().status == 404 and missing.body.startswith(b"All work")


@pytest.mark.parametrize("size, length", [(0, True), (2, False), (1 << 20, True), (1 << 20, False)])
def test_a_refusal_arrives_whole(client, backend, size, length):
    neighbour, refused = client.websocket(), client.extended_connect("/ws/manual")
    visit = backend.visit("/ws/manual")
    visit.send_head("401 No",
                    [("WWW-Authenticate", "Bearer"), *[("Content-Length", size)] * length],
                    pattern(size))
    visit.close()
    assert refused.wait().ended and (refused.status, refused.body) == (401, pattern(size))
    assert refused.headers["www-authenticate"] == "Bearer"
    assert neighbour.echo() and backend.loads() == [2] and not backend.trunks[0].resets


@configure(nginx="proxy_buffering off;")
def test_a_refusal_that_is_cut_short_does_not_pass_for_whole(host, client, backend):
    backend.answers.append(lambda id: h2.headers(id, hpack.Encoder().encode(
        [(":status", "403")]), False) + h2.frame(h2.DATA, 0, id, b"half"))
    refused = client.extended_connect()
    client.wait(lambda: refused.body)
    backend.trunks[0].send(h2.rst_stream(1))
    assert refused.wait().error == h2.INTERNAL_ERROR
    assert len(host.wait_log("cut its response short|was cut short")) == 1


def test_a_page_reload_ends_one_stream_without_a_reset(client, backend):
    leaving, neighbour = client.websocket("/ws/sink"), client.websocket()
    with client.one_write():
        leaving.send_frame(ws.TEXT, b"last")
        leaving.reset()
    visit = backend.visit("/ws/sink").wait_gone()
    assert visit.received.frames == [(ws.TEXT, b"last"), (ws.CLOSE, ws.code(1001))]
    assert visit.stream.ended and neighbour.echo() and not visit.stream.trunk.resets


def test_a_stream_that_the_backend_never_ends_is_reset_at_last(client, backend):
    websocket = client.websocket("/ws/deaf")
    websocket.reset()
    stream = backend.visit("/ws/deaf").stream
    until(lambda: stream.error is not None, "a reset")
    assert stream.ended and stream.error == h2.CANCEL


@pytest.mark.parametrize("ours, theirs", [(3, 1000), (100, 3)], ids=["ours", "the backend's"])
def test_a_full_connection_gets_another_beside_it(make_host, backend, ours, theirs):
    backend.settings[h2.MAX_CONCURRENT_STREAMS] = theirs
    client = make_host(multiplex=ours).start().connect()
    with client.one_write():
        websockets = [client.extended_connect() for _ in range(12)]
    assert all(websocket.wait_head().echo() for websocket in websockets)
    assert [load for load in backend.loads() if load] == [3] * 4


@configure(**board.PAGES)
def test_other_requests_and_odd_handshakes_go_on_http1(host, client, backend):
    assert client.get("/app/sum").status == client.get("/ws/sum").status == 200
    assert client.websocket(fields=[("cookie", "a" * 4000), ("x-more", "b" * 4000)]).echo()
    assert client.websocket(fields=[("x-name", "Zoë")]).echo()
    assert len(backend.visits) == 4 and not backend.trunks
    board.expect(host, dict(backend_fallbacks_total=2), among="backend")


@configure(nginx="proxy_next_upstream off;")
@configure(**board.PAGES)
class TestFallingBack:
    def check(self, host, why):
        websockets = [host.begin_websocket(transport) for transport in TRANSPORTS * 3]
        assert all(websocket.wait_head().echo() for websocket in websockets)
        assert host.websocket("h2").echo()
        assert len(host.wait_log(f"backend {why}, so its WebSockets use HTTP/1.1")) == 1
        board.expect(host, dict(backend_fallbacks_total=7, backend_connections_total=1),
                     among="backend")

    def test_without_extended_connect(self, host, backend):
        del backend.settings[h2.ENABLE_CONNECT_PROTOCOL]
        self.check(host, "offers no WebSockets over HTTP/2")

    @pytest.mark.parametrize("route", ["sum", "deaf"], ids=["an answer", "silence"])
    def test_without_http2(self, make_host, route):
        with Backend() as old:
            old.otherwise = old.routes[route]
            host = make_host(backend_port=old.port).start()
            # The backend may close over frames that it has not read.
            host.expect_log(r"recv\(\) failed \(104: Connection reset by peer\), upstream")
            self.check(host, "does not answer in HTTP/2")

    def test_for_one_socket_that_the_backend_wants_on_http1(self, client, backend):
        backend.answers.append(lambda id: h2.rst_stream(id, h2.HTTP_1_1_REQUIRED))
        assert client.websocket().echo() and client.websocket().echo()
        assert [bool(visit.stream) for visit in backend.visits] == [False, True]


def test_a_reload_keeps_open_sockets_and_then_lets_the_old_worker_go(host, backend, transport):
    websocket = host.websocket(transport)
    old = host.reload()
    assert websocket.echo()
    websocket.send_close()
    websocket.wait().disconnect()
    host.wait_exit(old)
    backend.trunks[0].wait_gone()


def test_an_idle_connection_does_not_keep_the_old_worker(host, backend):
    websocket = host.websocket("http1")
    websocket.send_close()
    websocket.wait().disconnect()
    backend.visits[0].stream.wait_ended()
    host.wait_exit(host.reload())
    backend.trunks[0].wait_gone()


@pytest.mark.parametrize("words, good", [("", True), ("ON", True), ("Off", True), ("20", True),
                                         ("-1", False), ("many", False), ("1 2", False)])
def test_the_directives_argument(make_host, words, good):
    passed, said = make_host(multiplex=f" {words}").test_config()
    assert passed == good and (good or "multiplex" in said.lower())


@only("apache")
@configure(apache=dict(mpm="prefork", tuning=""))
def test_prefork_is_warned(make_host):
    assert "H2WSMultiplex has no effect under the prefork MPM" in make_host().test_config()[1]
