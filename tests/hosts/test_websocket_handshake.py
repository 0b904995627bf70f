"""From the client's request to the backend's upgrade, and back."""
import base64
import os
import time

import pytest

from harness import h2, ws
from harness.backend import Message, chunk, digest, pattern
from harness.fixtures import configure, places
from harness.host import FILES
from harness.util import until


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_websockets_and_requests_share_a_connection(host, tls):
    client = host.connect(tls)
    assert client.settings[h2.ENABLE_CONNECT_PROTOCOL] == 1
    websockets = [client.websocket() for _ in range(30)]
    download = client.request("/large.bin")
    for websocket, size in zip(websockets, [0, 1, 125, 126, 16384, 65535, 65536, 1 << 20] * 4):
        assert websocket.echo(os.urandom(size))
    assert client.post("/app/sum", pattern(99999)).body == digest(pattern(99999))
    assert download.wait().body == FILES["large.bin"]


def test_the_backend_sees_an_http1_upgrade(client, backend):
    fields = [("origin", "https://localhost"), ("sec-websocket-protocol", "chat, news"),
              ("sec-websocket-extensions", "permessage-deflate; client_max_window_bits")]
    client.websocket("/ws/echo?room=1", [*fields, ("cookie", "a=1"), ("cookie", "b=2")])
    visit = backend.visit("/ws/echo?room=1")
    assert (visit.method, visit.version) == ("GET", "HTTP/1.1")
    assert {*fields, ("cookie", "a=1; b=2"), ("sec-websocket-version", "13")} <= set(visit.fields)
    assert visit.headers["upgrade"].lower() == "websocket"
    assert visit.headers["connection"].lower() == "upgrade"
    assert not {"content-length", "transfer-encoding"} & set(visit.headers)


def test_each_websocket_gets_one_fresh_key(client, backend):
    for _ in range(10):
        client.websocket(fields=[("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==")])
    keys = [value for visit in backend.visits for name, value in visit.fields
            if name == "sec-websocket-key"]
    assert len(keys) == len(set(keys)) == 10
    assert {len(base64.b64decode(key)) for key in keys} == {16}


def test_the_101_becomes_a_200_with_the_backends_fields(client, backend):
    fields = [("sec-websocket-protocol", "chat"), ("set-cookie", "a=1"), ("set-cookie", "b=2"),
              ("sec-websocket-extensions", "permessage-deflate")]
    stream = client.extended_connect("/ws/manual")
    backend.visit("/ws/manual").upgrade([*fields, ("Content-Length", 0), ("Keep-Alive", "max=5")],
                                        ws.frame(ws.TEXT, b"with the head", masked=False))
    assert stream.receive() == (ws.TEXT, b"with the head")
    assert stream.status == 200 and set(fields) <= set(stream.fields)
    assert not {"upgrade", "connection", "keep-alive", "sec-websocket-accept", "content-length",
                "transfer-encoding"} & set(stream.headers)


def test_the_101_may_be_spelled_otherwise_and_come_in_pieces(host, backend, transport):
    stream = host.begin_websocket(transport, "/ws/manual")
    visit = backend.visit("/ws/manual")
    accept = ws.accept(visit.headers["sec-websocket-key"]).encode()
    frame = ws.frame(ws.TEXT, b"hi", masked=False)
    for piece in (b"HTTP/1.1 101 Web Socket Protocol Handshake\r\nupgrade:WebSocket\r",
                  b"\nCONNECTION: keep-alive, upgrade\r\nsec-websocket-accept:  ", accept,
                  b" \r\n\r", b"\n" + frame[:1], frame[1:]):
        visit.send(piece)
        stream.idle(0.02)
    assert stream.receive() == (ws.TEXT, b"hi")


def test_a_websocket_is_logged_as_a_101_when_it_ends(host, transport):
    websocket = host.websocket(transport)
    assert websocket.echo() and not host.lines("/ws/echo", "access.log")
    websocket.send_close()
    websocket.wait().disconnect()
    version = {"h2": "2.0", "http1": "1.1"}[transport]
    assert len(host.wait_log(f'"GET /ws/echo HTTP/{version}" 101', "access.log")) == 1


@pytest.mark.parametrize("protocol", ["h2c", "webtransport", "connect-udp"])
def test_another_protocol_gets_501(client, backend, protocol):
    assert client.extended_connect(protocol=protocol).wait().status == 501
    assert client.websocket().echo() and len(backend.visits) == 1


@pytest.mark.parametrize("missing", [":path", ":scheme"])
def test_an_incomplete_extended_connect_is_malformed(client, backend, missing):
    fields = client.head("/ws/echo", "CONNECT", [(":protocol", "websocket")])
    stream = client.open([field for field in fields if field[0] != missing], end=False).wait()
    assert (stream.status, stream.error) == (None, h2.PROTOCOL_ERROR)
    assert client.websocket().echo() and len(backend.visits) == 1


def test_an_extended_connect_without_an_authority_gets_400(client, backend):
    fields = client.head("/ws/echo", "CONNECT", [(":protocol", "websocket")])
    stream = client.open([field for field in fields if field[0] != ":authority"], end=False)
    assert stream.wait().status == 400
    assert client.websocket().echo() and len(backend.visits) == 1


@pytest.mark.parametrize("answer", [
    b"200 OK\r\nContent-Length: 6\r\n\r\nsecret", b"204 No Content\r\n\r\n",
    b"101 Switching\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\nsecret",
    b"101 Switching\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
    b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\nsecret"],
    ids=["200", "204", "no-accept", "wrong-accept"])
def test_a_success_that_is_no_upgrade_becomes_502(host, client, backend, answer):
    stream = client.extended_connect("/ws/manual")
    visit = backend.visit("/ws/manual")
    visit.send(b"HTTP/1.1 " + answer)
    assert stream.wait().status == 502 and b"secret" not in stream.body
    cause = host.WRONG_ACCEPT if answer.startswith(b"101") else host.NO_UPGRADE
    assert len(host.wait_log(cause)) == 1
    host.wait_log('/ws/manual HTTP/2.0" 502', "access.log")
    visit.close()
    assert client.websocket().echo()


@pytest.mark.parametrize("path", ["/app/sum", "/small.bin"])
def test_a_location_that_does_not_upgrade_is_told_its_cure(host, client, path):
    assert client.extended_connect(path).wait().status == 502
    cure = {"nginx": "proxy_set_header Upgrade", "apache": "upgrade=websocket"}[host.name]
    assert cure in host.wait_log(host.NO_UPGRADE)[0]


@pytest.mark.parametrize("status", ["302 Found", "401 Unauthorized", "426 Upgrade Required",
                                    "503 Service Unavailable"])
def test_a_refusal_reaches_the_client_whole(client, backend, status):
    stream = client.extended_connect("/ws/manual")
    backend.visit("/ws/manual").respond(pattern(200000), status, [("X-Why", "because")])
    assert stream.wait().ended and stream.status == int(status[:3])
    assert stream.body == pattern(200000) and stream.headers["x-why"] == "because"


def test_a_chunked_refusal_is_decoded(client, backend):
    stream = client.extended_connect("/ws/manual")
    backend.visit("/ws/manual").send_head("403 Forbidden", [("Transfer-Encoding", "chunked")],
                                          b"2\r\nno\r\n5\r\n, sir\r\n0\r\n\r\n")
    assert (stream.wait().status, stream.body, stream.ended) == (403, b"no, sir", True)


def test_no_interim_response_is_sent(client):
    stream = client.websocket(fields=[("expect", "100-continue")])
    assert stream.echo() and not stream.interim


def test_early_data_waits_for_the_101(host, backend, transport):
    websocket = host.begin_websocket(transport, "/ws/manual", early=ws.frame(ws.TEXT, b"early"))
    visit = backend.visit("/ws/manual")
    websocket.send_frame(ws.TEXT, b"later")
    websocket.idle(0.2)
    assert not visit.raw
    visit.upgrade()
    assert visit.wait_frames(2) == [(ws.TEXT, b"early"), (ws.TEXT, b"later")]


def test_early_data_never_reaches_a_backend_that_refuses(host, backend, transport):
    websocket = host.begin_websocket(transport, "/ws/manual",
                                     early=b"GET /empty.bin HTTP/1.1\r\nHost: localhost\r\n\r\n")
    visit = backend.visit("/ws/manual")
    visit.respond(b"no", "403 Forbidden")
    assert websocket.wait_head().status == 403 and not visit.wait_gone().raw


def test_a_reset_during_the_handshake_lets_go_of_the_backend(client, backend):
    stream = client.extended_connect("/ws/manual")
    visit = backend.visit("/ws/manual")
    stream.reset()
    assert not visit.wait_gone().raw
    client.sync()
    assert not stream.frames


@configure(proxy_timeout=1)
def test_a_backend_that_never_answers_times_out(host, client):
    host.expect_log(host.BACKEND_TIMED_OUT)
    stream = client.extended_connect("/ws/manual").wait()
    assert stream.status == {"nginx": 504, "apache": 502}[host.name]


@configure(nginx="h2ws_websocket off;", apache="H2WSWebSocket off")
def test_websockets_can_be_turned_off(host, client, backend):
    assert not client.settings.get(h2.ENABLE_CONNECT_PROTOCOL)
    stream = client.extended_connect().wait()
    assert (stream.status, stream.error) == (None, h2.PROTOCOL_ERROR)
    assert not backend.visits and client.get("/small.bin").status == 200
    assert host.http1_websocket().echo()


@configure(nginx="h2ws_max_concurrent_streams 16;", apache="H2WSMaxConcurrentStreams 16")
def test_websockets_that_fill_a_connection_send_the_client_to_another(client):
    assert client.settings[h2.MAX_CONCURRENT_STREAMS] == 16
    websockets = [client.websocket() for _ in range(13)]
    client.sync()
    assert not client.goaways
    websockets.append(client.websocket())
    client.wait(lambda: client.goaways and client.goaways[-1][0] != h2.MAX_ID, "the last GOAWAY")
    assert {error for _, error in client.goaways} == {h2.NO_ERROR}
    assert all(websocket.echo() for websocket in websockets)


@places(small="max_message 1k", slow="message_rate 5/s")
def test_a_request_with_a_body_gets_400_under_a_limit(host, backend):
    """Many backends would take the body for the first frames, which no limit has seen."""
    frame = ws.frame(ws.BINARY, bytes(2000))
    for path in ("/small/echo", "/slow/echo"):
        for fields, body in [(f"Content-Length: {len(frame)}\r\n", frame),
                             ("Transfer-Encoding: chunked\r\n", chunk(frame) + chunk(b""))]:
            assert host.http1_websocket(path, fields=fields, early=body).status == 400
    assert not backend.visits
    assert host.http1_websocket("/small/echo", fields="Content-Length: 0\r\n").echo()


@places(other="max_message 1k; ping 100ms; drain 100ms")
def test_an_upgrade_to_another_protocol_is_left_alone(make_host, backend):
    host = make_host()
    host.template = host.render().replace("/other/ upgrade=websocket", "/other/ upgrade=other")
    sock = host.start().http1().sock
    sock.sendall(b"GET /other/manual HTTP/1.1\r\nHost: localhost\r\nUpgrade: other\r\n"
                 b"Connection: Upgrade\r\n\r\n")
    visit, data = backend.visit("/other/manual"), ws.frame(ws.BINARY, bytes(2000)) + b"more"
    visit.send_head("101 Switching Protocols", [("Upgrade", "other"), ("Connection", "Upgrade")])
    with sock.makefile("rb") as file:
        assert Message(file).line.startswith("HTTP/1.1 101")
        old = host.reload()
        time.sleep(0.4)
        sock.sendall(data)
        until(lambda: len(visit.raw) >= len(data), "the bytes at the backend")
        visit.send(b"answer")
        assert visit.raw == data and file.read(6) == b"answer"
    sock.close()
    visit.close()
    host.wait_exit(old)


@configure(nginx=dict(http="log_format ends '$uri $h2ws_end_reason';"
                           "access_log @dir@/ends.log ends;"),
           apache='CustomLog @dir@/ends.log "%U %{H2WS_END_REASON}e"')
def test_a_server_without_a_directive_is_untouched(make_host, backend):
    """h2ws would end the socket after the two Close frames, and log why."""
    host = make_host()
    host.template = host.render().replace("h2ws on;", "").replace("Protocols h2 h2c ", "Protocols ")
    websocket = host.start().websocket("http1", "/ws/sink")
    visit = backend.visit("/ws/sink")
    visit.send_frame(ws.CLOSE, ws.code(1000))
    websocket.send_frame(*websocket.receive())
    visit.wait_frames(1)
    visit.send_frame(ws.TEXT, b"late")
    assert websocket.receive() == (ws.TEXT, b"late")
    visit.close()
    websocket.wait().disconnect()
    assert host.wait_log("^/ws/sink ", "ends.log") == ["/ws/sink -"]
