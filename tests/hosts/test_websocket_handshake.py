"""From extended CONNECT to the backend's upgrade, and back."""
import base64
import os

import pytest

from harness import h2, ws
from harness.backend import digest, pattern
from harness.fixtures import configure
from harness.host import FILES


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


def test_the_101_may_be_spelled_otherwise_and_come_in_pieces(client, backend):
    stream = client.extended_connect("/ws/manual")
    visit = backend.visit("/ws/manual")
    accept = ws.accept(visit.headers["sec-websocket-key"]).encode()
    frame = ws.frame(ws.TEXT, b"hi", masked=False)
    for piece in (b"HTTP/1.1 101 Web Socket Protocol Handshake\r\nupgrade:WebSocket\r",
                  b"\nCONNECTION: keep-alive, upgrade\r\nsec-websocket-accept:  ", accept,
                  b" \r\n\r", b"\n" + frame[:1], frame[1:]):
        visit.send(piece)
        client.idle(0.02)
    assert stream.receive() == (ws.TEXT, b"hi")


def test_a_websocket_is_logged_as_a_101_when_it_ends(host, client):
    websocket = client.websocket()
    assert websocket.echo() and not host.lines("/ws/echo", "access.log")
    websocket.send_close(end=True)
    assert len(host.wait_log('"GET /ws/echo HTTP/2.0" 101', "access.log")) == 1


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


def test_early_data_waits_for_the_101(client, backend):
    stream = client.extended_connect("/ws/manual")
    stream.send_frame(ws.TEXT, b"early")
    visit = backend.visit("/ws/manual")
    client.sync()
    client.idle(0.2)
    assert not visit.raw
    visit.upgrade()
    assert visit.wait_frames(1) == [(ws.TEXT, b"early")]


def test_early_data_never_reaches_a_backend_that_refuses(client, backend):
    with client.one_write():
        stream = client.extended_connect("/ws/manual")
        stream.send(b"GET /app/smuggled HTTP/1.1\r\nHost: localhost\r\n\r\n")
    visit = backend.visit("/ws/manual")
    visit.respond(b"no", "403 Forbidden")
    assert stream.wait().status == 403 and not visit.wait_gone().raw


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


@configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1k")
@pytest.mark.parametrize("early", [1, 100, 5008], ids=["a-byte", "begun", "whole"])
def test_a_message_sent_before_the_101_obeys_the_size_limit(host, client, backend, early):
    message = ws.frame(ws.BINARY, bytes(5000))
    websocket = client.extended_connect("/ws/manual")
    websocket.send(message[:early])
    client.sync()
    backend.visit("/ws/manual").upgrade()
    websocket.wait_head().send(message[early:])
    assert websocket.receive() == (ws.CLOSE, ws.code(1009))
    assert backend.visit("/ws/manual").wait_frames(1) == [(ws.CLOSE, ws.code(1009))]
    assert len(host.wait_log("message over 1024 bytes")) == 1
