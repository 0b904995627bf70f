"""Ports that h2ws shares: with nginx's own HTTP/2, other servers, and the PROXY protocol."""
import contextlib
import http.client
import socket
import ssl
import struct
import subprocess

import pytest

from harness import h2
from harness.client import Client, dial
from harness.fixtures import configure
from harness.util import listening, until

WHO = 'location = /who { return 200 "$server_name $server_protocol $h2ws_stream_id"; }'
OTHER_SERVER = f"""
    server {{
        listen 127.0.0.1:@port@ ssl;
        listen 127.0.0.1:@plain@;
        server_name other.test;
        %s
        {WHO}
    }}"""
PEER = 'location = /peer { return 200 "$remote_addr $proxy_protocol_addr $proxy_protocol_port"; }'


def get_http1(sock, path, name="localhost"):
    connection = http.client.HTTPConnection(name)
    connection.sock = sock
    with contextlib.closing(connection):
        connection.request("GET", path)
        return connection.getresponse().read()


def with_own_http2(make_host, other):
    """nginx's own HTTP/2 is on for both servers, in the way that this version asks for."""
    host = make_host(nginx=dict(config=WHO, http=OTHER_SERVER % other))
    if host.version >= (1, 25, 1):
        host.http += "http2 on;"
    else:
        host.listen = "http2"
    return host.start()


@configure(nginx=dict(listen="http2"))
@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_h2ws_wins_over_listen_http2(host, tls):
    host.expect_log('"listen ... http2" directive is deprecated')
    assert host.connect(tls).websocket().echo()


def test_another_server_keeps_nginxs_own_http2(make_host):
    host = with_own_http2(make_host, "")
    ours, theirs = host.connect(), host.connect(name="other.test")
    assert ours.get("/who").body == b"localhost HTTP/2.0 1" and ours.websocket().echo()
    assert theirs.get("/who").body == b"other.test HTTP/2.0 "
    assert h2.ENABLE_CONNECT_PROTOCOL not in theirs.settings
    for name in "localhost", "other.test":
        sock = dial(host.port, alpn=["http/1.1"], name=name)
        assert get_http1(sock, "/who", name) == f"{name} HTTP/1.1 ".encode()


def test_another_servers_requests_are_served_on_a_shared_connection(make_host):
    host = with_own_http2(make_host, "")
    for tls in True, False:
        response = host.connect(tls).get("/who", authority="other.test")
        assert response.body == b"other.test HTTP/2.0 1"


@configure(nginx=dict(config=WHO, http=OTHER_SERVER % ""))
def test_a_server_without_http2_stays_on_http1(host):
    sock = dial(host.port, alpn=["h2", "http/1.1"], name="other.test")
    assert sock.selected_alpn_protocol() == "http/1.1"
    assert get_http1(sock, "/who", "other.test") == b"other.test HTTP/1.1 "
    assert get_http1(dial(host.plain, False), "/who", "other.test") == b"other.test HTTP/1.1 "
    # 421 tells a browser that shares one connection between the names to open another.
    assert host.connect().get("/who", authority="other.test").status == 421


@configure(nginx=dict(http=f"""
    server {{ listen 127.0.0.1:@port:own@ ssl; server_name first.test; {WHO} }}
    server {{ listen 127.0.0.1:@port:own@ ssl; server_name second.test; h2ws on; {WHO} }}"""))
def test_h2ws_works_on_a_server_that_is_not_the_default(host):
    port = host.ports["own"].number
    assert host.connect(port=port, name="second.test").get("/who").body == b"second.test HTTP/2.0 1"
    sock = dial(port, alpn=["h2", "http/1.1"], name="first.test")
    assert get_http1(sock, "/who", "first.test") == b"first.test HTTP/1.1 "


@configure(nginx=WHO)
def test_the_tls_port_treats_other_clients_as_before(host):
    assert get_http1(dial(host.port, alpn=[]), "/who") == b"localhost HTTP/1.1 "
    assert b"plain HTTP request was sent to HTTPS port" in get_http1(dial(host.port, False), "/")
    with pytest.raises(ssl.SSLError, match="no application protocol|NO_APPLICATION_PROTOCOL"):
        dial(host.port, alpn=["imap"])


@configure(nginx="listen unix:@dir@/socket; listen 127.0.0.1:@port:own@ reuseport deferred;")
def test_other_kinds_of_listening_socket(host):
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(host.dir / "socket"))
        assert Client(sock).websocket().echo()
    assert host.connect(False, host.ports["own"].number).websocket().echo()


def test_a_reload_turns_h2ws_off_and_on(make_host):
    host = make_host(nginx=dict(http="server { listen 127.0.0.1:@port:own@ ssl; h2ws on; }"))
    host.start()
    for before, after, protocol in ("on", "off", "http/1.1"), ("off", "on", "h2"):
        host.http = host.http.replace(f"h2ws {before}", f"h2ws {after}")
        host.wait_exit(host.reload())
        with dial(host.ports["own"].number, alpn=["h2", "http/1.1"]) as sock:
            assert sock.selected_alpn_protocol() == protocol


@configure(nginx=PEER + "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;")
def test_realip_changes_one_stream_only(client, backend):
    waiting = client.request("/app/manual", fields=[("x-forwarded-for", "192.0.2.1")])
    visit = backend.visit("/app/manual")
    assert client.get("/peer").body == b"127.0.0.1  "
    assert client.get("/peer", [("x-forwarded-for", "2001:db8::2")]).body == b"2001:db8::2  "
    visit.respond()
    assert waiting.wait().status == 200 and client.get("/peer").body == b"127.0.0.1  "


PROXY_HEADERS = {
    "v1": b"PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\r\n",
    "v2": b"\r\n\r\n\0\r\nQUIT\n\x21\x11"
          + struct.pack(">H8B2H", 12, 192, 0, 2, 1, 192, 0, 2, 2, 1234, 443)}


@configure(nginx=dict(listen="proxy_protocol", config=PEER))
@pytest.mark.parametrize("version", PROXY_HEADERS)
def test_a_proxy_header_may_share_a_read_with_what_follows(host, version):
    header = PROXY_HEADERS[version]
    with dial(host.plain, False) as sock:
        sock.sendall(header + h2.PREFACE + h2.settings({}))
        assert Client(sock, greet=False).get("/peer").body == b"127.0.0.1 192.0.2.1 1234"
    with dial(host.plain, False) as sock:
        sock.sendall(header + b"GET /peer HTTP/1.0\r\n\r\n")
        assert sock.makefile("rb").read().endswith(b"127.0.0.1 192.0.2.1 1234")


@configure(nginx=dict(listen="proxy_protocol"))
def test_a_missing_proxy_header_is_refused(host):
    with dial(host.plain, False) as sock, contextlib.suppress(ConnectionResetError):
        sock.sendall(h2.PREFACE)
        assert sock.recv(100) == b""
    host.wait_log("broken header")
    host.expect_log("^SM$", "while reading PROXY protocol")


HAPROXY = """
defaults
    mode tcp
    timeout connect 20s
    timeout client 60s
    timeout server 60s
listen tls
    bind 127.0.0.1:@port:front@
    server nginx 127.0.0.1:@port@ send-proxy-v2
listen plain
    bind 127.0.0.1:@port:front_plain@
    server nginx 127.0.0.1:@plain@ send-proxy
"""


@pytest.fixture
def haproxy(host):
    config = host.write("haproxy.conf", host.expand(HAPROXY))
    ports = {True: host.ports["front"].number, False: host.ports["front_plain"].number}
    with subprocess.Popen(["/usr/sbin/haproxy", "-db", "-n", "200", "-f", config]) as process:
        try:
            until(lambda: all(map(listening, ports.values())), "HAProxy to listen")
            yield ports
        finally:
            process.terminate()


@configure(nginx=dict(
    listen="proxy_protocol reuseport", processes=3,
    http="""upstream group {
        zone group 64k;
        server 127.0.0.1:@port:dead@ max_fails=0;
        server 127.0.0.1:@backend@;
    }""",
    config=PEER + """
        set_real_ip_from 127.0.0.1;
        real_ip_header proxy_protocol;
        location /group/ {
            proxy_pass http://group;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
            proxy_set_header X-Peer $remote_addr:$remote_port;
            proxy_set_header X-Worker $pid;
        }"""))
def test_behind_haproxy_with_several_workers_and_an_upstream_group(host, haproxy, backend):
    sockets = []
    for number in range(40):
        tls = bool(number % 2)
        client = host.connect(tls, haproxy[tls])
        sockets.append(client.websocket(f"/group/echo?{number}"))
        peer = backend.visit(f"/group/echo?{number}").headers["x-peer"]
        assert peer == "%s:%d" % client.sock.getsockname()
    assert all(stream.echo() for stream in sockets)
    assert len({visit.headers["x-worker"] for visit in backend.visits}) > 1
    host.wait_log("Connection refused")

    for tls, port in haproxy.items():
        sock = dial(port, tls, ["http/1.1"])
        expected = b"127.0.0.1 127.0.0.1 %d" % sock.getsockname()[1]
        assert get_http1(sock, "/peer") == expected
