"""A proxied WebSocket on HTTP/1.1 beside nginx's own features."""
import re
import socket
import struct
import time

import pytest

from harness import h2, ws
from harness.backend import Backend, pattern
from harness.fixtures import configure
from harness.http1 import Http1WebSocket
from harness.util import PATIENCE, settled

UPGRADE = "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;"
PROXY = f"proxy_pass http://127.0.0.1:@backend@; {UPGRADE}"
TOO_LONG = "WebSocket message over"

each_security = pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
pytestmark = configure(nginx=dict(http="""
    log_format ends '$request_uri $status $h2ws_end_reason $h2ws_ended_by $h2ws_ws_close_code';
    access_log @dir@/ends.log ends;"""))


def ending(host, path):
    return host.wait_log(f"^{re.escape(path)} ", "ends.log")[0].split(" ", 1)[1]


def assert_limit(host, websocket, size):
    assert websocket.echo(pattern(size))
    websocket.send_frame(ws.BINARY, bytes(size + 1))
    assert websocket.receive() == (ws.CLOSE, ws.code(1009))
    websocket.hang_up()
    host.wait_log(f"{TOO_LONG} {size} bytes")


def close(websocket):
    websocket.send_close()
    assert websocket.receive() == (ws.CLOSE, ws.code(1000))
    websocket.wait().hang_up()


def leave(host, old, *websockets):
    """An old worker that is stopped with sockets open logs alerts."""
    for websocket in websockets:
        websocket.disconnect()
    host.wait_exit(old)


# ---- Which rules hold ----

@configure(nginx=f"""
    h2ws_max_message 10;
    location /tried/ {{ h2ws_max_message 1; try_files /nothing @named; }}
    location /failed/ {{ h2ws_max_message 1; error_page 418 = @named; return 418; }}
    location /down/ {{ h2ws_max_message 1; error_page 502 = @named;
                      proxy_pass http://127.0.0.1:@port:closed@; {UPGRADE} }}
    location /sent/ {{ h2ws_max_message 1; {PROXY} }}
    location @named {{ h2ws_max_message 20; {PROXY} }}
    location /guarded/ {{ h2ws_max_message 30; auth_request /app/sum; {PROXY} }}
    location /conditional/ {{ h2ws_max_message 40; {UPGRADE}
                             if ($http_upgrade) {{ proxy_pass http://127.0.0.1:@backend@; }} }}""")
def test_the_rules_are_those_of_the_location_that_answers(host, backend, transport):
    host.expect_log(host.BACKEND_REFUSED)
    host.wait_log('has no effect in location "/(tried|failed)/"', count=2)
    backend.routes["onward"] = \
        lambda visit: visit.respond(fields=[("X-Accel-Redirect", "/ws/echo")])
    for path, size in {"/tried/echo": 20, "/failed/echo": 20, "/down/echo": 20, "/sent/onward": 10,
                       "/guarded/echo": 30, "/conditional/echo": 40}.items():
        assert_limit(host, host.websocket(transport, path), size)


@configure(nginx=f"""
    h2ws_ping 1ms; h2ws_max_message 10;
    h2ws_message_rate 1/m burst=2 close; h2ws_drain 1ms code=4000;
    location /off/ {{
        h2ws_ping off; h2ws_max_message off; h2ws_message_rate off; h2ws_drain off; {PROXY}
    }}
    location /inherits/ {{ h2ws_ping off; {PROXY} }}
    location /own/ {{ h2ws_ping off; h2ws_message_rate 50/s; h2ws_drain 1ms; {PROXY} }}""")
def test_a_location_inherits_a_directive_whole_or_replaces_it_whole(host, transport):
    off, own, drained, limited = (host.websocket(transport, f"/{place}/echo")
                                  for place in ("off", "own", "inherits", "inherits"))
    assert limited.echo() and limited.echo()
    limited.send_frame(ws.TEXT)
    assert limited.receive() == (ws.CLOSE, ws.code(1008))
    own.send(ws.frame(ws.TEXT) * 55)
    assert [own.receive() for _ in range(55)] == [(ws.TEXT, b"")] * 55
    host.wait_log("WebSocket messages", count=2)
    old = host.reload()
    assert drained.receive() == (ws.CLOSE, ws.code(4000))
    assert own.receive() == (ws.CLOSE, ws.code(1012))
    assert all(off.echo(bytes(100)) for _ in range(5)) and len(off.received.frames) == 5
    leave(host, old, off, own, drained, limited)


def own_http2(host):
    host.listen, host.switch = ("", "h2ws off; http2 on;") if host.version >= (1, 25, 1) else \
        ("http2", "h2ws off;")
    return host.start()


@configure(nginx="h2ws_max_message 1k; h2ws_ping 1s; h2ws_drain 1ms;")
def test_the_rules_hold_beside_nginxs_own_http2(make_host):
    host = own_http2(make_host())
    client = host.connect()
    assert client.get("/small.bin").status == 200
    assert h2.ENABLE_CONNECT_PROTOCOL not in client.settings
    assert ending(host, "/small.bin") == "200 - - -"
    client.close()
    assert_limit(host, host.websocket("http1"), 1024)
    websocket = host.websocket("http1")
    websocket.wait_for(lambda: websocket.received.frames, "a Ping")
    assert websocket.received.frames[0][0] == ws.PING
    old = host.reload()
    assert websocket.receive() == (ws.CLOSE, ws.code(1012))
    leave(host, old, websocket)


def with_bare_server(host):
    """Adds a server without any h2ws directive, on the same ports, and starts the host."""
    host.http += f"""server {{
        listen 127.0.0.1:@port@; listen 127.0.0.1:@plain@; server_name untouched;
        location /ws/ {{ {PROXY} }}
    }}"""
    return host.start()


def named_websocket(host, path, tls, name, tls_name=None):
    """A request's target names its server, whatever its Host says."""
    return Http1WebSocket(host.http1(tls, name=tls_name or name).sock, f"http://{name}{path}")


@configure(nginx="h2ws_max_message 10; h2ws_drain 1ms;")
def test_the_server_of_the_request_decides_and_one_without_directives_is_untouched(make_host):
    host = with_bare_server(make_host())
    bare = [named_websocket(host, "/ws/echo?bare", tls, "untouched", tls_name)
            for tls, tls_name in ((False, None), (True, "untouched"), (True, "localhost"))]
    assert_limit(host, named_websocket(host, "/ws/echo", True, "localhost", "untouched"), 10)
    witness = host.websocket("http1")
    old = host.reload()
    assert witness.receive() == (ws.CLOSE, ws.code(1012))
    for websocket in bare:
        assert websocket.echo(bytes(100))
        close(websocket)
    assert host.wait_log("bare", "ends.log", 3) == ["/ws/echo?bare 101 - - -"] * 3
    leave(host, old, witness)


# ---- As without h2ws ----

COUNTS = ("status request_length bytes_sent body_bytes_sent request_completion upstream_status "
          "upstream_bytes_sent upstream_bytes_received upstream_response_length "
          "upstream_http_upgrade sent_http_upgrade sent_http_connection").split()


@configure(nginx=dict(http="log_format counts '%s'; access_log @dir@/counts.log counts;"
                           % " ".join(f"{name}=${name}" for name in COUNTS)))
@each_security
def test_nginxs_own_log_variables_are_as_without_h2ws(make_host, tls):
    host = with_bare_server(make_host())
    for count, name in enumerate(["localhost", "untouched"], 1):
        websocket = named_websocket(host, "/ws/echo", tls, name)
        assert websocket.echo() and websocket.echo(pattern(200000))
        close(websocket)
        lines = host.wait_log("status=101", "counts.log", count)
    assert lines[0] == lines[1] and " body_bytes_sent=200021 " in lines[0]


@configure(nginx="limit_rate 100;")
@pytest.mark.parametrize("head", [0, 3000], ids=["short-head", "long-head"])
def test_limit_rate_delays_neither_the_101_nor_the_end(host, backend, transport, head):
    websocket = host.begin_websocket(transport, "/ws/manual")
    visit = backend.visit("/ws/manual")
    visit.upgrade([("X-Filler", "x" * head)], ws.frame(ws.BINARY, bytes(100000), masked=False))
    assert websocket.wait_head().receive() == (ws.BINARY, bytes(100000))
    visit.close()
    websocket.wait().hang_up()
    assert ending(host, "/ws/manual") == "101 ws_no_close backend -"


@configure(nginx=dict(http="limit_conn_zone $server_name zone=one:64k;",
                      config=f"""limit_conn one 1; h2ws_max_message 10;
                                 location /pinged/ {{ h2ws_ping 20ms; {PROXY} }}"""))
@each_security
def test_limit_conn_is_released_by_every_ending(host, backend, tls):
    def refused(websocket):
        websocket.send_frame(ws.TEXT, bytes(11))
        assert websocket.receive() == (ws.CLOSE, ws.code(1009))
        websocket.hang_up()

    host.expect_log("limiting connections", TOO_LONG, "did not answer")
    ends = {"/ws/1/echo": close, "/ws/2/echo": Http1WebSocket.disconnect, "/ws/3/echo": refused,
            "/ws/4/echo": lambda websocket: websocket.disconnect(abort=True),
            "/pinged/echo": lambda websocket: None}
    for count, (path, end) in enumerate(ends.items()):
        websocket = host.websocket("http1", path, tls)
        if count == 0:
            assert host.begin_websocket("http1").wait_head().status == 503
        end(websocket)
        host.wait_log(path, "access.log")
    assert host.websocket("http1").echo()


@configure(nginx=f"location /noted/ {{ post_action /app/sum; {PROXY} }}")
def test_a_post_action_follows_the_end(host, backend):
    close(host.websocket("http1", "/noted/echo"))
    backend.visit("/app/sum")
    assert ending(host, "/noted/echo").endswith(" complete client 1000")


@configure(nginx="h2ws_max_message 1k; sendfile on; tcp_nopush on;")
@each_security
def test_a_request_and_frames_may_be_pipelined_behind_a_download(host, tls):
    sock = host.http1(tls, receive_buffer=4096).sock
    sock.sendall(b"GET /large.bin HTTP/1.1\r\nHost: localhost\r\n\r\n")
    early = ws.frame(ws.TEXT, b"first") + ws.frame(ws.BINARY, pattern(1024))
    websocket = Http1WebSocket(sock, "/ws/echo", early=early, wait=False)
    data = b""
    while not data.endswith(b"\r\n\r\n"):
        data += sock.recv(1)
    data = b""
    while len(data) < 1 << 20:
        data += sock.recv((1 << 20) - len(data))
    assert data == pattern(1 << 20) and websocket.wait_head().opened
    assert [websocket.receive(), websocket.receive()] == \
        [(ws.TEXT, b"first"), (ws.BINARY, pattern(1024))]
    assert_limit(host, websocket, 1024)


# ---- Other backends ----

def test_a_backend_may_speak_tls(make_host, transport):
    with Backend(tls=True) as backend:
        host = make_host(nginx=f"""location /secure/ {{
            proxy_pass https://127.0.0.1:{backend.port}; {UPGRADE} h2ws_max_message 1m;
        }}""").start()
        close(host.websocket(transport, "/secure/echo"))
        assert_limit(host, host.websocket(transport, "/secure/refused/echo"), 1 << 20)
        assert backend.visit("/secure/refused/echo").wait_frames(2)[1] == (ws.CLOSE, ws.code(1009))
        websocket = host.websocket(transport, "/secure/sink")
        websocket.send_frame(ws.BINARY, pattern(300000))
        websocket.hang_up()
        assert backend.visit("/secure/sink").wait_gone().received.frames == \
            [(ws.BINARY, pattern(300000))]


def read_gateway_key(file, protocol):
    if protocol == "uwsgi":
        block = file.read(struct.unpack("<xHx", file.read(4))[0])
    else:
        block = file.read(int(b"".join(iter(lambda: file.read(1), b":"))) + 1)
    return re.search(rb"HTTP_SEC_WEBSOCKET_KEY\x18?\0(.{24})", block)[1].decode()


@pytest.mark.parametrize("protocol", ["uwsgi", "scgi"])
def test_uwsgi_and_scgi_upgrade_too(make_host, transport, protocol):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        host = make_host(nginx=f"""location /gateway {{
            {protocol}_pass 127.0.0.1:{listener.getsockname()[1]}; h2ws_max_message 4;
        }}""").start()
        websocket = host.begin_websocket(transport, "/gateway")
        with listener.accept()[0] as sock, sock.makefile("rb") as file:
            sock.settimeout(PATIENCE)
            sock.sendall(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                         b"Sec-WebSocket-Accept: %s\r\n\r\n\x81\x02hi"
                         % ws.accept(read_gateway_key(file, protocol)).encode())
            assert websocket.wait_head().receive() == (ws.TEXT, b"hi")
            websocket.send(ws.frame(ws.TEXT, b"four") + ws.frame(ws.TEXT, b"five!"))
            assert websocket.receive() == (ws.CLOSE, ws.code(1009))
            websocket.disconnect()
            assert ws.Reader().feed(file.read()) == [(ws.TEXT, b"four"), (ws.CLOSE, ws.code(1009))]
    host.wait_log(TOO_LONG)


# ---- A full socket ----

# Kernel TLS keeps OpenSSL's own BIO, so a blocked write stays pending inside OpenSSL.
each_writer = pytest.mark.parametrize("tls, config", [
    (False, ""), (True, ""), (True, "ssl_buffer_size 1k;"),
    (True, "ssl_conf_command Options KTLS;")],
    ids=["cleartext", "tls", "small-records", "ktls"])


@configure(nginx="proxy_buffer_size 64k; proxy_buffering off; proxy_buffers 4 64k;")
@each_security
def test_all_that_came_with_the_101_is_sent_without_another_event(host, backend, tls):
    websocket = host.begin_websocket("http1", "/ws/manual", tls)
    backend.visit("/ws/manual").upgrade(then=ws.frame(ws.BINARY, pattern(60000), masked=False))
    assert websocket.wait_head().receive() == (ws.BINARY, pattern(60000))


@pytest.fixture
def narrow(make_host, config):
    """Starts a host whose sockets fill at once, under further rules."""
    return lambda rules: make_host(
        nginx=dict(listen="sndbuf=128k rcvbuf=128k", config=config + rules)).start()


def assert_firehose(frames):
    assert frames == [(ws.BINARY, pattern(50000, 50000 * n)) for n in range(len(frames))] != []


@each_writer
def test_a_close_waits_for_a_blocked_write_and_its_frame(narrow, backend, tls):
    host = narrow("h2ws_max_message 10;")
    websocket = host.websocket("http1", "/ws/firehose", tls)
    settled(lambda: backend.visit("/ws/firehose").sent, 0.1)
    websocket.send_frame(ws.TEXT, bytes(11))
    host.wait_log(TOO_LONG)
    websocket.wait_for(lambda: websocket.received.close_codes, "the Close")
    *messages, last = websocket.received.frames
    assert last == (ws.CLOSE, ws.code(1009)) and not websocket.received.rest
    assert_firehose(messages)


@each_writer
def test_a_ping_waits_for_a_blocked_write_and_its_frame(narrow, tls):
    websocket = narrow("h2ws_ping 700ms;").websocket("http1", "/ws/firehose", tls)
    frames, began = websocket.received.frames, time.monotonic()

    def passed_a_ping():
        time.sleep(max(0, began + len(websocket.raw) / 4e6 - time.monotonic()))
        return any(opcode == ws.PING for opcode, _ in frames[:-1])

    websocket.wait_for(passed_a_ping, "a Ping")
    assert_firehose([frame for frame in frames if frame[0] != ws.PING])


@each_writer
def test_heavy_traffic_both_ways_reaches_a_slow_reader(narrow, tls):
    messages = [(ws.BINARY, pattern(size, size)) for size in range(1, 400000, 7001)]
    data = memoryview(b"".join(ws.head(ws.BINARY, len(body)) + body for _, body in messages))
    websocket = narrow("h2ws_max_message 1m;").websocket("http1", tls=tls)
    while data := data[websocket.send(data, stall=0.02):]:
        # It reads only when it can send no more.
        enough = len(websocket.raw) + (2 << 20)
        websocket.poll(lambda: len(websocket.raw) > enough, 0.1)
    assert [websocket.receive() for _ in messages] == messages


# ---- Stopping ----

@configure(nginx=dict(main="worker_shutdown_timeout 100ms;", config="h2ws_ping 1m;"))
@each_security
def test_worker_shutdown_timeout_ends_a_socket(host, backend, tls):
    websocket = host.websocket("http1", tls=tls)
    host.wait_exit(host.reload())
    assert websocket.wait().raw == b"" and backend.visit("/ws/echo").wait_gone()
    assert ending(host, "/ws/echo") == "101 host_reset server -"


@configure(nginx="h2ws_drain 1h;")
def test_a_fast_stop_does_not_wait_for_a_drain(host):
    websocket = host.websocket("http1")
    assert host.stop() and host.process.returncode == 0 and websocket.wait().raw == b""


@configure(nginx="h2ws_drain 1ms;")
def test_a_socket_that_opens_in_an_old_worker_is_drained(host, backend):
    websocket = host.begin_websocket("http1", "/ws/manual")
    visit = backend.visit("/ws/manual")
    old = host.reload()
    visit.upgrade()
    assert websocket.wait_head().receive() == (ws.CLOSE, ws.code(1012))
    leave(host, old, websocket)
