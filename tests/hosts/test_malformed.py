"""Requests that could mean something else on HTTP/1.1. None reaches a backend as it came."""
import pytest

from harness import h2
from harness.backend import digest
from harness.fixtures import configure

# Faults in HTTP/2 itself, as further fields and as other values of the pseudo-headers.
FAULTS = [
    [("x-a", "1\r\nx-b: 2")], [("x-a", "1\nx-b: 2")], [("x-a", "1\r2")], [("x-a", "1\0")],
    [("x-a\r\nx-b", "1")], [("", "1")], [("X-Upper", "1")], [("content-length", "1")],
    [(":path", "/app/again")], [(":status", "200")], [(":other", "1")],
    [("x-a", "1"), (":protocol", "websocket")], [(":protocol", "websocket")],
    {":method": "GET /app/other HTTP/1.1\r\nx:"}, {":method": ""}, {":method": None},
    {":scheme": None}, {":scheme": "https://other.test/?"}, {":path": None}, {":path": ""},
    {":path": "/app/sum HTTP/1.1\r\nx: "}, {":authority": "localhost\r\nx: 1"},
]
# What a user can type.
MISTAKES = [
    [("x-a: 1", "2")], [("x a", "1")], [("content-length ", "0")], [("connection", "upgrade")],
    [("keep-alive", "1")], [("proxy-connection", "close")], [("upgrade", "websocket")],
    [("transfer-encoding", "chunked")], [("te", "chunked")],
    [("host", "other.test")], [("host", "localhost"), ("host", "other.test")],
    [("content-length", "+0")], [("content-length", "0x0")], [("content-length", "0, 1")],
    [("content-length", "0"), ("content-length", "1")], [("content-length", str(2**64))],
    [("content-length", "")],
    {":method": "GET /app/other"}, {":method": "GET "}, {":path": "app/sum"}, {":path": "*"},
    {":path": "http://other.test/app/sum"}, {":path": "/app/a b"}, {":path": "/app/a\tb"},
    {":path": "/app/sum HTTP/1.1"}, {":authority": "user@localhost"},
    {":authority": "localhost/app"}, {":authority": "local host"}, {":authority": None},
]
IRREGULAR = [[("x-a", " 1")], [("x-a", "1\t")], [("x-\u00e9", "1")], [("x-a[0]", "1")]]


def send(client, change):
    head = client.head("/app/sum", "POST", [] if isinstance(change, dict) else change)
    if isinstance(change, dict):
        head = [field for field in {**dict(head), **change}.items() if field[1] is not None]
    return client.open(head).wait()


def assert_each_is_reset(client, backend, changes):
    for change in changes:
        stream = send(client, change)
        assert (stream.status, stream.error) == (None, h2.PROTOCOL_ERROR), change
    assert not backend.visits
    assert client.get("/app/sum", [("te", "trailers"), ("host", client.authority)]).status == 200


def test_a_fault_in_the_protocol_resets_its_stream(client, backend):
    assert_each_is_reset(client, backend, FAULTS)


@configure(nginx="h2ws_strict on;", apache="H2WSStrict on")
def test_strict_mode_resets_whatever_breaks_the_rfc(client, backend):
    assert_each_is_reset(client, backend, FAULTS + MISTAKES + IRREGULAR)


def test_a_mistake_gets_the_hosts_400_and_its_log_lines(host, client, backend):
    for count, change in enumerate(MISTAKES, 1):
        stream = send(client, change)
        assert (stream.status, stream.ended) == (400, True), change
        assert b"<title>400 Bad Request</title>" in stream.body, change
        assert len(host.wait_log('HTTP/2.0" 400 ', "access.log", count)) == count, change
    assert not backend.visits and client.get("/app/sum").status == 200


def test_values_are_trimmed_and_odd_names_left_out(client, backend):
    fields = [("user-agent", "app/1.0 "), ("authorization", "Bearer "), ("cookie", "a=1; "),
              ("x-a", "\t1"), ("x-b[0]", "1"), ("x-\u00e9", "1")]
    assert client.get("/app/sum", fields).status == 200
    seen = backend.visit("/app/sum").headers
    assert [seen.get(name) for name, _ in fields] == ["app/1.0", "Bearer", "a=1;", "1", None, None]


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


@configure(nginx="proxy_request_buffering off;")
@pytest.mark.parametrize("body", [b"", b"body"])
def test_a_client_may_wait_for_the_answer_before_it_ends_a_declared_body(client, body):
    stream = client.request("/app/sum", "POST", [("content-length", str(len(body)))], end=False)
    stream.send(body)
    assert stream.wait().body == digest(body)
    client.wait(lambda: stream.error is not None, "the reset that stops the upload")
    assert stream.error == h2.NO_ERROR
