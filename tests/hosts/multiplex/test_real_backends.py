"""Other people's servers, and h2ws itself, as the backend. docs/sharing.md has the findings."""
import contextlib
import os
import sys

import pytest

from harness import board, ws
from harness.apache import Apache
from harness.backend import Backend
from harness.fixtures import TRANSPORTS, configure
from harness.nginx import Nginx
from harness.programs import BACKENDS, Program
from harness.util import IN_FLIGHT, Port, at_once

pytestmark = configure(**board.PAGES)

HAPROXY = """
global
    nbthread 1
    maxconn 500
defaults
    mode http
    timeout connect 10s
    timeout client 120s
    timeout server 120s
listen origin
    bind 127.0.0.1:{port}
    server application 127.0.0.1:{application}
"""
NGHTTPX = """
frontend=127.0.0.1,{port};no-tls
backend=127.0.0.1,{application}
single-thread=yes
log-level=FATAL
frontend-http2-connection-window-size=64M
"""


@contextlib.contextmanager
def origin(name, application, folder):
    """Yields its port."""
    if name in ("nginx", "apache"):
        with {"nginx": Nginx, "apache": Apache}[name](application) as host:
            yield host.plain
        return
    port, config = Port(), folder / "config"
    config.write_text({"haproxy": HAPROXY, "nghttpx": NGHTTPX}.get(name, "").format(
        port=port.number, application=application))
    command = {"haproxy": ["sh", "-c", f"exec /usr/sbin/haproxy -q -db -f {config}"],
               "nghttpx": ["sh", "-c", f"exec /usr/sbin/nghttpx --conf {config}"],
               "node": ["node", BACKENDS / "echo_http2.js"],
               "hypercorn": [sys.executable, BACKENDS / "echo_asgi.py"]}[name]
    with Program(*command, port=port):
        yield port.number


@pytest.fixture
def edge(request, make_host, tmp_path):
    with Backend() as application, origin(request.param, application.port, tmp_path) as port, \
            make_host(backend_port=port) as host:
        yield host


@pytest.mark.parametrize("edge", ["nginx", "apache", "haproxy", "nghttpx", "node", "hypercorn"],
                         indirect=True)
def test_sockets_share_and_come_and_go(edge):
    websockets = [edge.websocket(transport) for transport in TRANSPORTS * 2]
    assert all(at_once(lambda websocket: websocket.echo(os.urandom(300000)), websockets))
    client = edge.connect()
    for number in range(40):
        websocket = client.websocket()
        assert websocket.echo()
        if number % 2:
            websocket.reset()
        else:
            websocket.send_close(4000)
            assert websocket.receive() == (ws.CLOSE, ws.code(4000))
            websocket.send(b"", end=True)
    assert all(websocket.echo() for websocket in websockets)
    board.expect(edge, dict(backend_connections_total=1, backend_streams_total=44,
                            backend_streams_open=4), among="backend_(?!connections_open)")


def stall(edge):
    """Returns a socket beside one that its application does not read."""
    neighbour, pusher = edge.websocket("h2"), edge.websocket("h2", "/ws/deaf")
    flood = ws.frame(ws.BINARY, bytes(60000)) * (IN_FLIGHT // 60000)
    assert pusher.send(flood, stall=1) < len(flood)
    return neighbour


@pytest.mark.parametrize("edge", ["nginx", "apache", "nghttpx", "node"], indirect=True)
def test_an_application_that_stalls_holds_up_nobody(edge):
    assert stall(edge).echo()


@pytest.mark.parametrize("edge", ["haproxy", "hypercorn"], indirect=True)
def test_a_backend_that_freezes_a_whole_connection_is_not_shared_for_a_while(edge):
    neighbour = stall(edge)
    neighbour.send_frame(ws.TEXT, b"anybody?")
    assert neighbour.wait().ended and not neighbour.received.frames
    edge.wait_log("backend lets one WebSocket hold up a whole connection")
    edge.wait_log("shared connection was lost, and with it 2 WebSockets")
    edge.expect_log("ending a WebSocket that the backend does not read")
    assert edge.websocket("h2").echo()
    board.expect(edge, dict(backend_fallbacks_total=1))


@pytest.mark.parametrize("edge", ["hypercorn"], indirect=True)
def test_hypercorn_outlives_refusals_and_its_applications_closes(edge):
    client = edge.connect()
    neighbour = client.websocket()
    for _ in range(5):
        assert client.extended_connect("/ws/refuse").wait().status == 403
        websocket = client.websocket("/ws/close")
        assert websocket.receive() == (ws.CLOSE, ws.code(4001))
        client.idle(0.2)
        websocket.send_close(4001, end=True)
        assert neighbour.echo()
    board.expect(edge, dict(backend_streams_open=1, backend_connections_total=1))
    assert neighbour.echo()


@pytest.mark.parametrize("name", [Nginx, Apache])
def test_reloads_of_the_origin_fail_no_handshake(make_host, name):
    with Backend() as application, name(application.port) as behind:
        with make_host(backend_port=behind.plain) as host:
            client = host.connect()
            websockets = []
            for _ in range(3):
                old = behind.begin_reload()
                while not set(behind.workers()) - old:
                    websockets.append(client.websocket())
                    client.idle(0.02)
                websockets.append(client.websocket())
            assert all(websocket.echo() for websocket in websockets)
            board.expect(host, dict(backend_fallbacks_total=0, backend_connections_lost_total=0))
