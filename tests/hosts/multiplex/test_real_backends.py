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
from harness.util import Port, at_once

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
    bind 127.0.0.1:{port} proto h2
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
    command = {"haproxy": ["sh", "-c", f"exec haproxy -q -db -f {config}"],
               "nghttpx": ["sh", "-c", f"exec nghttpx --conf {config}"],
               "node": ["node", BACKENDS / "echo_http2.js"],
               "hypercorn": [sys.executable, BACKENDS / "echo_asgi.py"]}[name]
    with Program(*command, port=port):
        yield port.number


@pytest.fixture(params=["nginx", "apache", "haproxy", "nghttpx", "node", "hypercorn"])
def edge(request, make_host, tmp_path):
    with Backend() as application, origin(request.param, application.port, tmp_path) as port:
        host = make_host(backend_port=port).start()
        host.origin = request.param
        yield host
        problems = host.finish()
    assert not problems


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


def test_an_application_that_stalls(edge):
    neighbour, pusher = edge.websocket("h2"), edge.websocket("h2", "/ws/deaf")
    message = ws.frame(ws.BINARY, bytes(60000))
    assert pusher.send(message * 800, stall=1) < 800 * len(message)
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
