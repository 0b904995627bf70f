"""Stock modules that redirect, delay, limit or split a request work on each stream alone."""
import gzip
import time

import pytest

from harness import h2, ws
from harness.backend import chunk, digest, pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.util import until


def include(path):
    return f'<!--# include virtual="{path}" -->'


@configure(nginx="ssi on;", files={
    "page.html": f"[{include('/app/manual')}|{include('/large.bin')}|{include('/inner.html')}]",
    "inner.html": f"({include('/small.bin')})"})
class TestIncludes:
    @pytest.mark.parametrize("window", [1 << 24, 5000])
    def test_they_keep_their_order(self, host, backend, window):
        stream = host.connect(window=window).request("/page.html")
        backend.visit("/app/manual").respond(b"slow")
        assert stream.wait().body == b"[slow|%s|(%s)]" % (FILES["large.bin"], FILES["small.bin"])
        assert stream.ended

    def test_a_reset_ends_them(self, host, client, backend):
        stream = client.request("/page.html")
        visit = backend.visit("/app/manual")
        stream.reset()
        visit.wait_gone()
        host.wait_log("/page.html", "access.log")


@configure(nginx="""
    location = /text.txt {
        addition_types *; add_before_body /small.bin; add_after_body /app/sum;
        sub_filter_types *; sub_filter_once off; sub_filter work rest;
        gzip on; gzip_types *;
    }
    location = /sliced {
        slice 100k;
        proxy_pass http://127.0.0.1:@plain@/large.bin;
        proxy_set_header Range $slice_range;
    }""")
def test_body_filters_that_make_subrequests(client):
    body = gzip.decompress(client.get("/text.txt", [("accept-encoding", "gzip")]).body)
    assert body == FILES["small.bin"] + FILES["text.txt"].replace(b"work", b"rest") + digest(b"")
    assert client.get("/sliced").body == FILES["large.bin"]
    assert client.get("/sliced", [("range", "bytes=100000-399999")]).body == pattern(300000, 100000)


@configure(nginx="location = /app/sum { mirror /app/copy; proxy_pass http://127.0.0.1:@backend@; }")
def test_a_mirror_gets_the_body_too(client, backend):
    assert client.post("/app/sum", body := pattern(100000)).body == digest(body)
    assert backend.visit("/app/copy").wait_gone().body == body


@configure(nginx="""
    auth_request /auth;
    location = /auth {
        auth_request off;
        proxy_pass http://127.0.0.1:@backend@/manual?$http_x_case;
        proxy_pass_request_body off;
        proxy_set_header Content-Length "";
    }""")
class TestAuthRequest:
    def test_a_body_waits_for_the_verdict(self, client, backend):
        stream = client.request("/app/sum", "POST", [("x-case", "a")], pattern(60000), end=False)
        backend.visit("/manual?a").respond()
        stream.send(pattern(200000, 60000), end=True)
        assert stream.wait().body == digest(pattern(260000))

    def test_it_guards_websockets(self, client, backend):
        allowed, denied = (client.extended_connect(f"/ws/echo?{case}", [("x-case", case)])
                           for case in "ab")
        allowed.send_frame(ws.BINARY, b"early")
        backend.visit("/manual?b").respond(status="401 No", fields=[("WWW-Authenticate", "Bearer")])
        backend.visit("/manual?a").respond()
        assert (denied.wait().status, denied.headers["www-authenticate"]) == (401, "Bearer")
        assert allowed.receive() == (ws.BINARY, b"early") and not backend.seen("/ws/echo?b")

    def test_a_reset_while_it_waits_serves_nothing(self, host, client, backend):
        stream = client.request("/app/sum", fields=[("x-case", "a")])
        visit = backend.visit("/manual?a")
        stream.reset()
        visit.wait_gone()
        host.wait_log("/app/sum", "access.log")
        assert not backend.seen("/app/sum")


@configure(nginx="""
    log_not_found off;
    error_page 400 413 414 494 /small.bin;
    error_page 404 = @named;
    error_page 502 =200 /text.txt;
    location @named { proxy_pass http://127.0.0.1:@backend@; }
    location = /tiny { client_max_body_size 1; }
    location = /gone { try_files /nothing =404; }
    location = /down { proxy_pass http://127.0.0.1:@port:dead@; }
    location = /fallback {
        proxy_pass http://127.0.0.1:@port:dead@;
        error_page 502 = /ws/echo;
    }""")
class TestErrorPage:
    def test_it_replaces_errors_of_every_phase(self, host, client):
        host.expect_log("too large", host.BACKEND_REFUSED)
        for response, status, name in (
                (client.get("/../up"), 400, "small.bin"),
                (client.get("/", [("x", "v" * 9000)]), 400, "small.bin"),
                (client.post("/tiny", b"12345", [("content-length", "5")]), 413, "small.bin"),
                (client.post("/down", pattern(100000)), 200, "text.txt")):
            assert (response.status, response.body) == (status, FILES[name])

    def test_a_named_location_gets_the_body(self, client):
        assert client.post("/gone", body := pattern(100000)).body == digest(body)

    def test_a_websocket_can_fall_back(self, host, client):
        host.expect_log(host.BACKEND_REFUSED)
        assert client.websocket("/fallback").echo()

    def test_a_page_with_200_is_no_websocket(self, host, client):
        host.expect_log(host.BACKEND_REFUSED, host.NO_UPGRADE)
        assert client.extended_connect("/down").wait().status == 502


@configure(nginx=dict(http="limit_req_zone $binary_remote_addr zone=slow:1m rate=1r/m;",
                      config="limit_req zone=slow burst=1; limit_req_log_level info;"))
def test_limit_req_counts_delays_and_refuses_streams(host, client):
    assert client.websocket().echo()
    delayed = client.request("/small.bin?delayed")
    assert client.get("/small.bin").status == 503
    assert client.extended_connect().wait().status == 503
    assert delayed.status is None
    delayed.reset()
    host.wait_log(r'delayed HTTP/2.0" 499', "access.log")


@configure(nginx=dict(http="limit_req_zone $binary_remote_addr zone=fast:1m rate=5r/s;",
                      config="limit_req zone=fast burst=5; limit_req_log_level info;"))
def test_a_delayed_request_keeps_its_body(client):
    streams = [client.request("/app/sum", "POST", body=pattern(50000, n)) for n in range(3)]
    for number, stream in enumerate(streams):
        assert stream.wait().body == digest(pattern(50000, number))


@configure(nginx=dict(http="limit_conn_zone $binary_remote_addr zone=each:1m;",
                      config="limit_conn each 2; limit_conn_log_level info;"))
def test_limit_conn_counts_open_streams(host, client, backend):
    socket, waiting = client.websocket(), client.request("/app/manual")
    backend.visit("/app/manual")
    assert client.get("/small.bin").status == 503
    for stream in socket, waiting:
        stream.reset()
    host.wait_log("/ws/echo|/app/manual", "access.log", 2)
    assert client.websocket().echo() and client.get("/small.bin").status == 200


@configure(nginx="""
    location = /crawl { limit_rate 100; limit_rate_after 5000; try_files /large.bin =404; }
    location = /walk { limit_rate 700k; try_files /large.bin =404; }""")
@pytest.mark.parametrize("sendfile", ["on", "off"])
def test_limit_rate_slows_its_own_stream_only(make_host, sendfile):
    client = make_host(nginx=f"sendfile {sendfile};").start().connect(tls=False)
    started = time.monotonic()
    crawling = client.request("/crawl")
    assert client.get("/large.bin").body == client.get("/walk").body == FILES["large.bin"]
    # nginx allows one second's worth at once, and counts seconds on the clock's tick.
    assert 4000 < len(crawling.body) <= 5000 + 100 * (time.monotonic() - started + 2)


@configure(nginx=dict(main="thread_pool default threads=2;", config="aio threads; aio_write on;"))
@pytest.mark.parametrize("sendfile", ["on", "off"])
def test_aio_threads_serve_streams_that_are_reset_around_them(make_host, sendfile):
    host = make_host(nginx=f"sendfile {sendfile};").start()
    for tls in True, False:
        client = host.connect(tls, window=100000)
        paths = ["/large.bin", f"/app/download?size={1 << 20}"] * 6
        streams = [client.request(path) for path in paths]
        for stream in streams[4:]:
            stream.wait_head().reset()
        assert all(stream.wait().body == FILES["large.bin"] for stream in streams[:4])
        for path in paths:
            stream = client.request(path)
        stream.wait_head()
        client.close(abort=True)
    host.wait_log("HTTP/2.0", "access.log", 48)
    host.wait_exit(host.reload())


@configure(nginx="location = /status { stub_status; }")
def test_stub_status_counts_connections_and_requests(host, client):
    def status():
        active, _, _, requests, reading, writing, waiting = (
            int(word) for word in client.get("/status").body.split() if word.isdigit())
        return dict(active=active, reading=reading, writing=writing, waiting=waiting), requests

    before = status()[1]
    other = host.connect()
    sockets = [other.websocket() for _ in range(3)]
    for _ in range(20):
        other.get("/small.bin")
    other.get("/../bad")
    assert status()[1] == before + 25
    until(lambda: status()[0] == dict(active=2, reading=0, writing=4, waiting=0), "4 writing")
    for socket in sockets:
        socket.reset()
    until(lambda: status()[0] == dict(active=2, reading=0, writing=1, waiting=1), "1 waiting")
    other.close()
    until(lambda: status()[0] == dict(active=1, reading=0, writing=1, waiting=0), "1 active")


@configure(nginx="proxy_ignore_client_abort on;")
def test_proxy_ignore_client_abort_outlives_the_connection(host, client, backend):
    client.request("/app/manual")
    visit = backend.visit("/app/manual")
    client.send(h2.rst_stream(1))
    client.sync()
    client.close()
    assert host.connect().get("/small.bin").status == 200 and not visit.gone
    visit.start_chunks(then=chunk(b"late") + chunk(b""))
    host.wait_log('/app/manual HTTP/2.0" 200', "access.log")
