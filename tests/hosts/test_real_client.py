"""Behind a load balancer, the error log names the real client, and never blames the balancer."""
import re

import pytest

from harness import h2, ws
from harness.fixtures import places
from harness.http1 import Http1WebSocket

BALANCER, REAL, CLAIMED = "127.0.0.1", "203.0.113.7", "203.0.113.99"
PROXY_HEADER = f"PROXY TCP4 {REAL} 127.0.0.1 40000 443\r\n".encode()
BANNER = b"SSH-2.0-test\r\n"

# How the host is set up, what the balancer sends first, and what it adds to each request.
WAYS = {
    "header": (
        dict(nginx=f"set_real_ip_from {BALANCER}; real_ip_header X-Forwarded-For;",
             apache=dict(modules=["remoteip"], config="RemoteIPHeader X-Forwarded-For\n"
                                                      f"RemoteIPTrustedProxy {BALANCER}")),
        b"", [("x-forwarded-for", REAL)]),
    "proxy-protocol": (
        dict(nginx=dict(listen="proxy_protocol",
                        config=f"set_real_ip_from {BALANCER}; real_ip_header proxy_protocol;"),
             apache=dict(modules=["remoteip"], config="RemoteIPHeader X-Forwarded-For\n"
                                                      "RemoteIPProxyProtocol on")),
        PROXY_HEADER, [("x-forwarded-for", CLAIMED)]),
}

pytestmark = places(small="max_message 1k", slow="message_rate 1/m burst=1",
                    strict="message_rate 1/m burst=1 close", pinged="ping 200ms")


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


def named(host, pattern):
    """Whom the one line that matches names, as (role, address)."""
    line, = host.wait_log(pattern)
    (role, address), = re.findall(r'(?:\[|, |")(client|remote|proxy):? "?([\d.]+)', line)
    return role, address


def test_a_line_about_a_websocket_names_its_client_and_path(make_host, way):
    setup, first, fields = WAYS[way]
    host, message = make_host(**setup).start(), ws.frame(ws.TEXT, b"hi")
    causes = [("small", ws.frame(ws.BINARY, bytes(1025)), "message over 1024 bytes"),
              ("small", BANNER, "broke WebSocket framing"), ("ws", BANNER, "now a plain pipe"),
              ("slow", message * 2, "is slowed down"), ("strict", message * 2, "is closed"),
              ("pinged", b"", "did not answer a WebSocket Ping")]
    lines = []
    for transport in ("h2", "http1"):
        for number, (place, data, words) in enumerate(causes):
            path = f"/{place}/{transport}-{number}/sink"
            host.websocket(transport, f"{path}?token=secret", first=first, fields=fields).send(data)
            lines.append(f"{words}.* {path}")
    assert {named(host, line) for line in lines} == {("client", REAL)}
    # nginx quotes the whole request in each line of its own too.
    assert host.name == "nginx" or not host.lines("secret")


def test_the_same_once_the_stream_is_closed(make_host, backend):
    setup, _, fields = WAYS["header"]
    host = make_host(**setup).start()
    websocket = host.websocket("h2", "/slow/sink", fields=fields)
    with websocket.client.one_write():
        websocket.send(ws.frame(ws.TEXT, b"hi") * 2)
        websocket.reset()
    assert named(host, "is slowed down.* /slow/sink") == ("client", REAL)


def test_a_line_about_a_request_names_its_client_and_path(make_host, way):
    setup, first, fields = WAYS[way]
    host = make_host(**setup).start()
    client = host.connect(first=first)
    assert client.extended_connect("/app/sum?token=secret", fields).wait().status == 502
    stalled = client.request("/app/download", fields=fields).wait_head()
    client.send(h2.window_update(stalled.id, 0))
    with_body = Http1WebSocket(host.http1(first=first).sock, "/small/echo",
                               "%s: %s\r\nContent-Length: 1\r\n" % fields[0], b"x")
    assert with_body.status == 400
    assert {named(host, line) for line in (f"{host.NO_UPGRADE}.* /app/sum",
                                           "WINDOW_UPDATE.* /app/download",
                                           "request (with|has) a body.* /small/echo")} == \
        {("client", REAL)}
    assert host.name == "nginx" or not host.lines("secret")


def provoke(host, fields, **options):
    """Causes lines that come without a request, or before the host has read its fields."""
    client = host.connect(**options)
    client.get("/upper", [*fields, ("X-Upper", "1")])
    assert client.get("/mistake", [*fields, ("connection", "close")]).status == 400
    client.send(h2.frame(h2.RST_STREAM, 0, 1, b"abc"))
    host.connect(tls=False, **options).send(h2.frame(h2.PING, 0, 0, b"short"))
    return {named(host, line) for line in ("on stream 1", " /mistake", "RST_STREAM", "PING")}


def test_a_line_without_a_request_names_the_client_or_says_proxy(make_host, way):
    setup, first, fields = WAYS[way]
    assert provoke(make_host(**setup).start(), fields, first=first) == \
        {{"header": ("proxy", BALANCER), "proxy-protocol": ("client", REAL)}[way]}


def test_a_peer_that_is_not_trusted_is_the_client_whatever_it_claims(make_host):
    host = make_host(
        nginx=dict(listen="proxy_protocol",
                   config="set_real_ip_from 127.0.0.2; real_ip_header proxy_protocol;"),
        apache=dict(modules=["remoteip"],
                    config="RemoteIPHeader X-Forwarded-For\nRemoteIPTrustedProxy 127.0.0.2"))
    host.start()
    first = PROXY_HEADER if host.name == "nginx" else b""
    assert provoke(host, [("x-forwarded-for", CLAIMED)], first=first) == {("client", "127.0.0.1")}


def test_a_hostile_path_stays_text(host, client):
    assert client.get("/raw\x1b[2J\x7f\tend").status == 400
    host.wait_log(r"/raw\S+\[2J\S+end")
    for transport in ("h2", "http1"):
        path = f"/ws/{transport}%0A%1B%5B2J%25s%25n/sink"
        host.websocket(transport, path).send(BANNER)
        host.wait_log(f"plain pipe.* {path}")
    assert not re.search(r"[^\n -~]", host.read("error.log"))
