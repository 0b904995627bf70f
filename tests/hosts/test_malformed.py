"""Requests that could mean something else on HTTP/1.1. Each costs its stream, and nothing more."""
import pytest

from harness import h2
from harness.fixtures import configure

EXTRA_FIELDS = [
    [("x-a", "1\r\nx-b: 2")], [("x-a", "1\nx-b: 2")], [("x-a", "1\r2")], [("x-a", "1\0")],
    [("x-a", " 1")], [("x-a", "1\t")], [("x-a\r\nx-b", "1")], [("x-a: 1", "2")], [("x a", "1")],
    [("", "1")], [("X-Upper", "1")], [("x-\u00e9", "1")],
    [("connection", "upgrade")], [("keep-alive", "1")], [("proxy-connection", "close")],
    [("upgrade", "websocket")], [("transfer-encoding", "chunked")], [("te", "chunked")],
    [("host", "other.test")], [("host", "localhost"), ("host", "other.test")],
    [("content-length", "1")], [("content-length", "+0")], [("content-length", "0x0")],
    [("content-length", "0, 1")], [("content-length", "0"), ("content-length", "1")],
    [("content-length", str(2**64))], [("content-length", "")],
    [(":path", "/app/again")], [(":status", "200")], [(":other", "1")],
    [("x-a", "1"), (":protocol", "websocket")], [(":protocol", "websocket")],
]
PSEUDO_FIELDS = [
    (":method", "GET /app/other HTTP/1.1\r\nx:"), (":method", "GET /app/other"), (":method", ""),
    (":method", None), (":scheme", None), (":scheme", "https://other.test/?"),
    (":path", None), (":path", ""), (":path", "app/sum"), (":path", "http://other.test/app/sum"),
    (":path", "/app/sum HTTP/1.1\r\nx: "), (":path", "/app/a b"), (":path", "/app/a\tb"),
    (":path", "*"), (":authority", "localhost\r\nx: 1"), (":authority", "user@localhost"),
    (":authority", "localhost/app"), (":authority", "local host"), (":authority", None),
]


def assert_refused(client, backend, fields):
    stream = client.open(fields).wait()
    assert (stream.status, stream.error) == (None, h2.PROTOCOL_ERROR), fields
    assert not backend.visits and not client.goaways, fields


def test_malformed_fields(client, backend):
    for fields in EXTRA_FIELDS:
        assert_refused(client, backend, client.head("/app/sum", "POST", fields))
    assert client.get("/app/sum", [("te", "trailers"), ("host", client.authority)]).status == 200


def test_malformed_pseudo_fields(client, backend):
    for name, value in PSEUDO_FIELDS:
        fields = {**dict(client.head("/app/sum")), name: value}
        assert_refused(client, backend, [item for item in fields.items() if item[1] is not None])
    assert client.get("/app/sum").status == 200


def test_a_plain_connect_opens_no_tunnel(client, backend):
    stream = client.open([(":method", "CONNECT"), (":authority", f"127.0.0.1:{backend.port}")],
                         end=False)
    assert stream.wait().status == 405
    assert not backend.visits and client.get("/small.bin").status == 200


@pytest.mark.parametrize("streamed", [
    pytest.param(False, id="buffered"),
    pytest.param(True, id="streamed", marks=configure(nginx="proxy_request_buffering off;"))])
def test_a_body_that_goes_wrong_never_arrives_as_whole(host, client, backend, streamed):
    host.expect_log(host.UPLOAD_ABANDONED)
    endings = {
        "short": (30005, lambda stream: stream.send(b"x", end=True)),
        "short-by-trailers": (30005, lambda stream: stream.send_trailers([("x-a", "1")])),
        "long": (30005, lambda stream: stream.send(b"12345GET / HTTP/1.1\r\n\r\n", end=True)),
        "bad-trailer": (None, lambda stream: stream.send_trailers([("x-a", "1\r\n\r\nGET /")])),
        "pseudo-trailer": (None, lambda stream: stream.send_trailers([(":path", "/")])),
        "reset": (None, lambda stream: stream.reset()),
    }
    for name, (length, end) in endings.items():
        fields = [("content-length", str(length))] * bool(length)
        stream = client.request(f"/app/sum?{name}", "POST", fields, bytes(30000), end=False)
        if streamed:
            backend.visit(f"/app/sum?{name}")
        end(stream)
        assert name == "reset" or stream.wait().error == h2.PROTOCOL_ERROR, name
    assert client.get("/small.bin").status == 200
    assert [visit.target for visit in backend.visits if visit.wait_gone().body is not None] == []


@configure(nginx="proxy_request_buffering off;")
def test_a_body_that_looks_like_chunks_stays_data(client, backend):
    body = b"0\r\n\r\nGET /app/smuggled HTTP/1.1\r\nHost: localhost\r\n\r\n"
    for method in ("POST", "GET"):
        stream = client.request(f"/app/sum?{method}", method, body=body, end=False)
        stream.send(b"")
        stream.send(body, end=True)
        assert stream.wait().status == 200
        assert backend.visit(f"/app/sum?{method}").body == body * 2
