"""Where the module does what nginx has no interface for.

nginx sees each stream as a connection, and what it does to one must not reach the real socket. A
WebSocket on HTTP/1.1 has its recv() and send() replaced; test_nginx_upgrades.py and
test_nginx_scripting_sockets.py hold those to what nginx's handlers expect of a socket.
"""
import contextlib
import os
import socket
import ssl
import time

import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.client import Client, dial
from harness.fixtures import configure
from harness.host import FILES

both_transports = pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])


@configure(nginx="""
    lingering_close always;
    location = /nested { try_files /nothing @named; }
    location @named { lingering_close always; return 403; }
    location = /tiny { client_max_body_size 1; }""")
@both_transports
def test_lingering_close_does_not_shut_down_the_socket(host, tls):
    host.expect_log("too large")
    client = host.connect(tls)
    witness = client.websocket()
    for path, status in ("/small.bin", 405), ("/nested", 403), ("/tiny", 413), ("/../x", 400):
        stream = client.request(path, "POST", [("content-length", "99")], b"unread", end=False)
        assert stream.wait().status == status
        host.wait_log(f'" {status} ', "access.log")
        assert witness.echo()


@configure(nginx="""
    lingering_close always;
    log_subrequest on;
    if ($uri = /early) { return 204; }
    location = /late { if ($uri) { return 204; } }
    location @late { if ($uri) { return 204; } }
    location = /mirror/early { mirror /early; mirror_request_body off; empty_gif; }
    location = /mirror/late { mirror /late; mirror_request_body off; empty_gif; }
    location = /mirror/slow { mirror /app/manual; empty_gif; }
    location = /action/early { post_action /early; empty_gif; }
    location = /action/late { post_action /late; empty_gif; }
    location = /action/named { post_action @late; empty_gif; }
    location = /action/slow { post_action /app/manual; empty_gif; }""")
@both_transports
@pytest.mark.parametrize("path", ["/mirror/early", "/mirror/late", "/mirror/slow", "/action/early",
                                  "/action/late", "/action/named", "/action/slow"])
def test_work_that_outlasts_the_response_leaves_the_socket_open(host, backend, tls, path):
    client = host.connect(tls)
    witness = client.websocket()
    assert client.get(path).status == 200
    if "slow" in path:
        backend.visit("/app/manual").respond()
    host.wait_log(path, "access.log", 2 if "mirror" in path else 1)
    assert witness.echo()


@configure(nginx="location = /drop { return 444; }")
def test_a_streams_end_does_not_shut_down_tls(host, client, backend):
    witness, crashing = client.websocket(), client.websocket("/ws/sink")
    backend.visit("/ws/sink").close(abort=True)
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    for stream in crashing, client.request("/drop"), client.request("/small.bin"):
        stream.wait()
    host.wait_log("HTTP/2.0", "access.log", 3)
    assert witness.echo()


def few_connections(make_host, count):
    host = make_host()
    host.template = host.render().replace("worker_connections 1000", f"worker_connections {count}")
    return host.start()


def test_streams_neither_take_nor_add_worker_connections(make_host):
    host = few_connections(make_host, 64)
    client = host.connect()
    for _ in range(100):
        client.get("/small.bin")
    # Each WebSocket takes one of nginx's connections, for its backend. Had a finished stream been
    # put on nginx's list of free connections, it would be handed out here.
    sockets = [client.websocket() for _ in range(50)]
    assert all(stream.echo() for stream in sockets)


def test_idle_connections_make_room_and_busy_ones_stay(make_host):
    host = few_connections(make_host, 32)
    host.expect_log("worker_connections are not enough, reusing connections")
    witness = host.connect().websocket()
    for _ in range(60):
        assert host.connect(tls=False).get("/small.bin").status == 200
    assert witness.echo()


@configure(nginx="proxy_buffering off;")
def test_a_stalled_stream_does_not_take_the_sockets_events(host):
    client = host.connect(window=1000, refill=False)
    stalled = [client.request(path) for path in ("/large.bin", "/app/download")]
    stalled.append(client.request("/app/sum", "POST", body=b"part", end=False))
    client.wait(lambda: all(len(stream.body) == 1000 for stream in stalled[:2]), "full windows")
    for stream in stalled:
        assert client.get("/small.bin").body == FILES["small.bin"]
        stream.reset()
    assert client.websocket().echo()


@pytest.mark.parametrize("method", ["poll", "select"])
def test_event_methods_that_cannot_share_a_socket_are_refused(make_host, method):
    host = make_host()
    host.template = host.render().replace("events {", f"events {{ use {method};")
    passed, said = host.test_config()
    # Most builds on Linux leave these methods out, and then nginx refuses them itself.
    assert not passed and ("epoll" in said or "invalid event type" in said)


@pytest.mark.parametrize("config", [
    "sendfile on; tcp_nopush on; sendfile_max_chunk 10k;",
    "sendfile on; directio 4k; open_file_cache max=10;",
    "sendfile off; output_buffers 1 1k; postpone_output 0;"])
def test_file_buffers_reach_the_stream(make_host, config):
    host = make_host(nginx=config).start()
    for tls in True, False:
        client = host.connect(tls, window=30000)
        spooled = client.request("/app/download?size=2000000")
        assert client.get("/large.bin").body == FILES["large.bin"]
        parts = client.get("/large.bin", [("range", "bytes=5-40004,-7")]).body
        assert pattern(40000, 5) in parts and FILES["large.bin"][-7:] + b"\r\n--" in parts
        assert spooled.wait().body == pattern(2000000)


@configure(nginx="sendfile on;")
@both_transports
def test_a_file_that_shrinks_resets_its_stream(host, tls):
    host.expect_log(host.FILE_SHRANK)
    client = host.connect(tls, window=1000, refill=False)
    stream = client.request("/large.bin").wait_head()
    host.write("www/large.bin", b"")
    stream.grant(1 << 20)
    assert stream.wait().error == h2.INTERNAL_ERROR and FILES["large.bin"].startswith(stream.body)
    assert client.get("/small.bin").status == 200


def test_a_reload_reaches_idle_connections_and_waits_for_silent_ones(host):
    idle, busy = host.connect(), host.connect()
    silent = busy.websocket()
    old = host.reload()
    idle.wait_closed()
    assert idle.goaways[-1] == (0, h2.NO_ERROR)
    busy.wait(lambda: len(busy.goaways) == 2, "the final GOAWAY")
    assert silent.echo() and old <= set(host.workers())
    silent.reset()
    host.wait_exit(old)


@configure(nginx=dict(main="worker_shutdown_timeout 200ms;"))
def test_worker_shutdown_timeout_ends_what_is_still_open(host, client, backend):
    client.websocket()
    client.request("/app/manual")
    backend.visit("/app/manual")
    host.wait_exit(host.reload())
    client.wait_closed()


def test_a_reset_loses_no_message_while_the_backend_is_sending(host, backend):
    client = host.connect(window=1000, refill=False)
    stream = client.websocket("/ws/sink")
    visit = backend.visit("/ws/sink")
    visit.send_frame(ws.BINARY, bytes(60000))
    client.wait(lambda: stream.received.rest, "the backend's output")
    messages = [(ws.BINARY, pattern(1000, number)) for number in range(50)]
    with client.one_write():
        for message in messages:
            stream.send_frame(*message)
        stream.reset()
    assert visit.wait_frames(51) == [*messages, (ws.CLOSE, ws.code(1001))]


def test_end_stream_is_not_reported_to_the_tunnel_as_eof(client, backend):
    stream = client.websocket("/ws/sink")
    stream.send_frame(ws.TEXT, b"question", end=True)
    visit = backend.visit("/ws/sink")
    visit.wait_frames(1)
    client.sync()
    visit.send_frame(ws.TEXT, b"answer")
    assert stream.receive() == (ws.TEXT, b"answer")


@configure(nginx="location = /urgent { output_buffers 1 16k; try_files /large.bin =404; }")
def test_bulk_does_not_overtake_an_urgent_stream_that_is_refilling(host):
    client = host.connect(window=0)
    bulk = client.request("/large.bin", fields=[("priority", "u=7")]).wait_head()
    urgent = client.request("/urgent", fields=[("priority", "u=0")]).wait_head()
    client.set_window(1 << 24)
    urgent.wait()
    before = client.frames[:client.frames.index(urgent.frames[-1])]
    assert sum(len(frame.payload) for frame in before if frame.id == bulk.id) < 100000


@configure(nginx="reset_timedout_connection on; client_body_timeout 100ms;"
                 "location = /drop { return 444; }")
def test_reset_timedout_connection_does_not_make_the_last_close_a_reset(host):
    client = host.connect(tls=False)
    client.request("/app/sum", "POST", end=False).wait()
    client.get("/drop")
    host.wait_log("HTTP/2.0", "access.log", 2)
    client.sync()
    client.sock.shutdown(socket.SHUT_WR)
    # With SO_LINGER set to 0 on nginx's side, this raises ConnectionResetError.
    client.sock.makefile("rb").read()


def test_every_handshake_leads_to_http2_however_soon_it_ends(host):
    """A resumed TLS 1.2 handshake, sent without pause, can finish within nginx's first call."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["h2"])
    session = None
    for _ in range(150):
        with context.wrap_socket(dial(host.port, False), session=session) as sock:
            assert Client(sock).settings[h2.ENABLE_CONNECT_PROTOCOL] == 1
            session = sock.session


@configure(nginx="client_header_timeout 200ms;")
def test_connections_that_never_speak_are_closed(host):
    for port, first in (host.port, b""), (host.port, b"\x16"), (host.plain, h2.PREFACE[:10]):
        with dial(port, False) as sock, contextlib.suppress(ConnectionResetError):
            sock.sendall(first)
            assert sock.makefile("rb").read() == b""


# ---- A WebSocket on HTTP/1.1 ----

@configure(nginx="h2ws_message_rate 1/m;")
@both_transports
def test_a_client_that_is_still_sending_is_not_reset_at_the_backends_end(host, backend, tls):
    websocket = host.websocket("http1", "/ws/sink", tls)
    visit = backend.visit("/ws/sink")
    visit.send_frame(ws.CLOSE, ws.code(4000))
    visit.close()
    assert websocket.wait().received.close_codes == [4000]
    websocket.send(ws.frame(ws.BINARY, bytes(1000)) * 10000)
    websocket.hang_up()
    host.wait_log("/ws/sink", "access.log")


@both_transports
def test_nginx_does_not_linger_on_a_client_that_is_gone(host, tls):
    host.websocket("http1", tls=tls).disconnect(abort=True)
    host.wait_log("/ws/echo", "access.log")
    assert not host.lines(r"shutdown\(\) failed")


@configure(nginx="h2ws_ping 100ms;")
@both_transports
def test_no_ping_is_written_while_nginx_lingers(host, backend, tls):
    websocket = host.begin_websocket("http1", "/ws/manual", tls)
    visit = backend.visit("/ws/manual")
    visit.upgrade()
    visit.close()
    websocket.wait_head().wait()
    time.sleep(0.3)
    assert not host.lines("/ws/manual", "access.log")
    websocket.disconnect()
    assert host.wait_log("/ws/manual", "access.log") and not host.lines("failed|Ping")


@configure(nginx="h2ws_max_message 1k; error_page 400 /text.txt;")
def test_a_handshake_with_a_body_gets_the_error_page(host):
    websocket = host.begin_websocket("http1", fields=[("Content-Length", 1)], early=b"x")
    websocket.wait_for(lambda: websocket.raw == FILES["text.txt"], "the page")
    assert websocket.status == 400


@contextlib.contextmanager
def one_segment(sock):
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    yield
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)


def test_records_that_come_together_are_all_read(host, backend):
    websocket, visit = host.websocket("http1", "/ws/sink"), backend.visit("/ws/sink")
    messages = [(ws.BINARY, pattern(number * 100)) for number in range(20)]
    with one_segment(websocket.sock):
        for message in messages:
            websocket.send_frame(*message)
    assert visit.wait_frames(20) == messages
    with one_segment(websocket.sock), contextlib.suppress(ssl.SSLWantReadError):
        websocket.send_frame(ws.TEXT, b"last")
        websocket.sock.setblocking(False)
        websocket.sock.unwrap()
    assert visit.wait_gone().received.frames == [*messages, (ws.TEXT, b"last")]


def test_an_end_without_close_notify_reaches_the_backend(host):
    websocket = host.websocket("http1", "/ws/tally")
    websocket.send(b"", end=True)
    assert websocket.wait().raw == b"0 bytes"


def test_a_damaged_record_ends_its_socket_and_no_other(host, backend):
    witness, websocket = host.websocket("http1"), host.websocket("http1", "/ws/sink")
    os.write(websocket.sock.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
    assert backend.visit("/ws/sink").wait_gone().raw == b"" and witness.echo()
    assert len(host.wait_log(r"\[info\].* SSL_read\(\) failed .*bad record mac")) == 1


def test_an_idle_socket_holds_no_buffers(make_host):
    """What TLS itself keeps depends on OpenSSL's version, so the bound is from nginx alone."""
    def open_30(host):
        assert host.websocket("http1").echo(bytes(20000))
        before = host.memory()
        assert all(host.websocket("http1").echo(bytes(20000)) for _ in range(30))
        return before

    alone, host = make_host(native=True).start(), make_host().start()
    before = open_30(alone)
    grown = alone.memory() - before
    host.assert_memory_within(open_30(host), grown - (30 * 11 << 10))
