"""Ordinary requests and their bodies."""
import gzip
import os

import pytest

from harness import h2
from harness.backend import chunk, digest, pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.util import Port

both_transports = pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
compressed = configure(nginx="gzip on; gzip_types text/plain;",
                       apache=dict(modules=["filter", "deflate"],
                                   config="AddOutputFilterByType DEFLATE text/plain"))


@both_transports
def test_files_are_served_and_logged(host, tls):
    client = host.connect(tls)
    for name, content in FILES.items():
        response = client.get(f"/{name}")
        assert (response.status, response.body) == (200, content)
        host.wait_log(f'"GET /{name} HTTP/2.0" 200 {len(content) or "[-0]"}( |$)', "access.log")


@both_transports
def test_http1_shares_the_port(host, tls):
    connection = host.http1(tls)
    for _ in range(2):
        connection.request("GET", "/small.bin")
        assert connection.getresponse().read() == FILES["small.bin"]


@both_transports
@pytest.mark.parametrize("setting", [
    pytest.param("sendfile", marks=configure(nginx="sendfile on; tcp_nopush on;",
                                             apache="EnableSendfile on")),
    pytest.param("read", marks=configure(nginx="sendfile off;", apache="EnableMMAP off"))])
def test_downloads_share_a_connection(host, tls, setting):
    client = host.connect(tls, window=50000)
    paths = ["/large.bin", f"/app/download?size={1 << 20}",
             f"/app/download?size={1 << 20}&chunked=1"]
    for stream in [client.request(path) for path in paths * 3]:
        assert stream.wait().ended and stream.body == FILES["large.bin"]


def test_ranges(client):
    large = FILES["large.bin"]
    response = client.get("/large.bin", [("range", "bytes=100000-199999")])
    assert (response.status, response.body) == (206, large[100000:200000])
    response = client.get("/large.bin", [("range", "bytes=10-19,900000-")])
    assert response.status == 206 and len(response.body) == int(response.headers["content-length"])
    assert b"\r\n\r\n" + large[10:20] + b"\r\n--" in response.body
    assert b"\r\n\r\n" + large[900000:] + b"\r\n--" in response.body


@compressed
def test_compression(client):
    response = client.get("/text.txt", [("accept-encoding", "gzip")])
    assert gzip.decompress(response.body) == FILES["text.txt"]


@compressed
def test_end_stream_rides_on_the_last_frame(host, client, backend):
    host.expect_log(r'/missing" failed \(2: No such file')
    backend.routes["chunks"] = lambda visit: visit.start_chunks(then=chunk(b"abc") + chunk(b""))
    for path in ("/small.bin", "/large.bin", "/text.txt", "/missing", "/app/sum", "/app/chunks"):
        frames = client.get(path, [("accept-encoding", "gzip")]).of(h2.DATA)
        assert frames[-1].flags == h2.END_STREAM and frames[-1].payload, path


def test_a_response_without_a_body_is_one_frame(client, backend):
    backend.routes["none"] = lambda visit: visit.send_head("204 No Content")
    tag = client.get("/small.bin").headers["etag"]
    for status, stream in [(200, client.request("/empty.bin")),
                           (200, client.request("/small.bin", "HEAD")),
                           (200, client.request("/app/sum", "HEAD")),
                           (204, client.request("/app/none")),
                           (304, client.request("/small.bin", fields=[("if-none-match", tag)]))]:
        assert stream.wait().status == status
        assert [(f.type, f.flags) for f in stream.frames] == [
            (h2.HEADERS, h2.END_HEADERS | h2.END_STREAM)], stream


@pytest.mark.parametrize("declared", [True, False], ids=["length", "no-length"])
def test_uploads_arrive_whole(client, declared):
    for size in (0, 1, 16384, 65535, 65536, 3 << 20):
        body = os.urandom(size)
        response = client.post("/app/sum", body, [("content-length", str(size))] * declared)
        assert (response.status, response.body) == (200, digest(body))


def test_interleaved_uploads_stay_apart(client):
    bodies = {client.request("/app/sum", "POST", end=False): os.urandom(300000) for _ in range(8)}
    for offset in range(0, 300000, 7500):
        for stream, body in bodies.items():
            stream.send(body[offset:offset + 7500], end=offset == 292500)
    for stream, body in bodies.items():
        assert stream.wait().body == digest(body)


def test_trailers_may_end_an_upload(client):
    for fields in ([], [("content-length", "3")]):
        stream = client.request("/app/sum", "POST", fields, b"abc", end=False)
        stream.send_trailers([("x-sum", "1")])
        assert stream.wait().body == digest(b"abc")


def test_the_backend_gets_the_request_as_sent(client, backend):
    client.get("/app/sum?q=%20a&b", [("cookie", "a=1"), ("x-empty", ""), ("cookie", "b=2"),
                                     ("x-text", "caf\u00e9")])
    visit = backend.visit("/app/sum?q=%20a&b")
    assert visit.headers["cookie"] == "a=1; b=2"
    assert visit.headers["x-text"].encode("latin-1").decode() == "caf\u00e9"
    assert not {"content-length", "transfer-encoding"} & set(visit.headers)


def test_the_backends_hop_by_hop_fields_stay_behind(client, backend):
    backend.routes["fields"] = lambda visit: visit.start_chunks(
        [("Keep-Alive", "timeout=5"), ("Proxy-Connection", "close"), ("Upgrade", "h2"),
         ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-MiXed", "Case")], chunk(b""))
    response = client.get("/app/fields")
    assert not {"connection", "keep-alive", "proxy-connection", "upgrade",
                "transfer-encoding"} & set(response.headers)
    assert [value for name, value in response.fields if name == "set-cookie"] == ["a=1", "b=2"]
    assert response.headers["x-mixed"] == "Case"


@configure(nginx="proxy_buffer_size 64k; proxy_buffers 4 64k;")
def test_large_response_headers_take_continuation_frames(client, backend):
    fields = [(f"x-{index}", os.urandom(3000).hex()) for index in range(7)]
    backend.routes["fields"] = lambda visit: visit.respond(b"ok", fields=fields)
    for response in [client.request("/app/fields") for _ in range(3)]:
        assert set(fields) <= set(response.wait().fields) and response.of(h2.CONTINUATION)


@configure(nginx="proxy_buffering off;")
def test_each_event_is_sent_before_the_next_exists(client, backend):
    stream = client.request("/app/manual")
    visit = backend.visit("/app/manual")
    visit.start_chunks([("Content-Type", "text/event-stream")])
    for number in range(5):
        event = b"data: %d\n\n" % number
        visit.send(chunk(event))
        client.wait(lambda: stream.body.endswith(event), "the event")
    visit.send(chunk(b""))
    assert stream.wait().ended


@pytest.mark.parametrize("abort", [False, True], ids=["fin", "rst"])
@pytest.mark.parametrize("framing", [b"Content-Length: 9\r\n\r\nabc",
                                     b"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"],
                         ids=["length", "chunks"])
@configure(nginx="proxy_buffering off;")
def test_a_truncated_response_is_reset(host, client, backend, framing, abort):
    host.expect_log(host.RESPONSE_CUT_BY_RST if abort else host.RESPONSE_CUT_BY_FIN)
    stream = client.request("/app/manual")
    visit = backend.visit("/app/manual")
    visit.send(b"HTTP/1.1 200 OK\r\n" + framing)
    client.poll(lambda: stream.body, 0.3)
    visit.close(abort)
    assert stream.wait().error == h2.INTERNAL_ERROR and not stream.ended
    assert client.get("/small.bin").status == 200


@configure(nginx="proxy_buffering off;")
def test_a_response_that_ends_with_its_connection_is_whole(client, backend):
    backend.routes["old"] = lambda visit: visit.send(b"HTTP/1.0 200 OK\r\n\r\n" + pattern(99999))
    response = client.get("/app/old")
    assert response.ended and response.body == pattern(99999)


@both_transports
@configure(nginx="sendfile on;", apache="EnableSendfile on\nEnableMMAP off")
def test_a_file_that_shrinks_costs_its_stream(host, tls):
    path = host.write("www/shrinking.bin", pattern(4 << 20))
    client = host.connect(tls, window=1000, refill=False)
    stream = client.request("/shrinking.bin")
    client.wait(lambda: stream.body)
    os.truncate(path, 2 << 20)
    stream.grant(8 << 20)
    assert stream.wait().error == h2.INTERNAL_ERROR and not stream.ended
    assert stream.body == pattern(len(stream.body))
    assert len(host.wait_log(host.FILE_SHRANK + r"\S*/shrinking\.bin")) == 1
    assert client.get("/small.bin").body == FILES["small.bin"]


def test_expect_100_continue(client):
    stream = client.request("/app/sum", "POST", [("expect", "100-continue")], end=False)
    client.wait(lambda: stream.interim, "100 Continue")
    stream.send(b"abc", end=True)
    assert stream.wait().body == digest(b"abc")
    assert [head[":status"] for head in stream.interim] == ["100"]


@configure(nginx="location /private { deny all; }",
           apache="<Location /private>\nRequire all denied\n</Location>")
@pytest.mark.parametrize("fields", [[], [("content-length", "90000000")],
                                    [("expect", "100-continue")]],
                         ids=["no-length", "length", "expect"])
def test_an_early_refusal_ends_the_upload_with_no_error(host, client, fields):
    host.expect_log("access forbidden|AH01630")
    stream = client.request("/private", "POST", fields, end=False)
    stream.send(pattern(1 << 20))
    client.wait(lambda: stream.error is not None, "RST_STREAM")
    assert (stream.status, stream.ended, stream.error) == (403, True, h2.NO_ERROR)
    assert b"Forbidden" in stream.body
    assert client.post("/app/sum", pattern(200000)).body == digest(pattern(200000))


def test_a_dead_backend_is_a_gateway_error(make_host):
    closed = Port()
    host = make_host(backend_port=closed.number).start()
    host.expect_log(host.BACKEND_REFUSED)
    client = host.connect()
    for stream in (client.request("/app/sum"), client.extended_connect()):
        assert stream.wait().status == {"nginx": 502, "apache": 503}[host.name] and stream.ended
