"""A request that is refused for its head gets httpd's own error page and log lines."""
import pytest

from harness.fixtures import configure

pytestmark = configure(
    files={"cgi/error": "#!/bin/sh\nprintf '\\n%s [%s]' \"$REDIRECT_STATUS\" \"$(cat)\"\n"},
    apache=dict(modules=["cgi", "alias"], config="ScriptAlias /cgi/ @dir@/www/cgi/", vhost="""
        ErrorDocument 400 /cgi/error
        ErrorDocument 414 /cgi/error
        ErrorDocument 431 /cgi/error
        CustomLog @dir@/site.log "%r|%m|%U|%q|%H|%{User-Agent}i|%>s"
    """))


@pytest.mark.parametrize("method, path, fields, mistake, logged", [
    ("GET", "/app/sum?a", [("connection", "close")], "a connection-specific field",
     "GET /app/sum?a HTTP/2.0|GET|/app/sum"),
    ("GET", "/app/sum", [("host", "other")], "a Host that differs",
     "GET /app/sum HTTP/2.0|GET|/app/sum"),
    ("GET", "/app/sum HTTP/1.1 x", [], ":path",
     "GET /app/sum HTTP/1.1 x HTTP/2.0|GET|/app/sum HTTP/1.1 x"),
    ("GET", '/app/"\t\x1b', [], ":path", r'GET /app/\"\t\x1b HTTP/2.0|GET|/app/\"\t\x1b'),
    ("GET", "app", [], ":path", "GET app HTTP/2.0|GET|app"),
    ("GET /app/sum", "/x", [], ":method", "GET /app/sum /x HTTP/2.0|GET|/x"),
], ids=["connection", "host", "space", "control", "relative", "method"])
def test_a_mistake_gets_the_sites_error_page(host, client, backend, method, path, fields, mistake,
                                             logged):
    stream = client.request(path, method, [("user-agent", "me"), *fields]).wait()
    assert (stream.status, stream.body, stream.ended) == (400, b"400 []", True)
    assert host.wait_log(".", "site.log") == [f"{logged}||HTTP/2.0|me|400"]
    assert len(host.wait_log(f"h2ws:info.*client sent .*{mistake}")) == 1
    assert not backend.visits


@pytest.mark.parametrize("status, path, fields", [
    (400, "/app/sum", [("te", "gzip")]), (400, "/app/sum", [("content-length", "4")]),
    (400, "/app/sum", [("transfer-encoding", "chunked")]), (414, "/" + "a" * 9000, []),
    (400, "/app/sum", [("x-control", "\x01")]), (431, "/app/sum", [("x-long", "v" * 9000)]),
], ids=["te", "length", "chunked", "line", "control", "field"])
def test_the_error_page_finds_no_body(client, backend, status, path, fields):
    stream = client.post(path, b"body", [("content-length", "4"), *fields])
    assert (stream.status, stream.body) == (status, b"%d []" % status)
    assert not backend.visits


def test_a_mistake_in_a_head_request_gets_no_body(client):
    stream = client.request("/a b", "HEAD").wait()
    assert (stream.status, stream.body, stream.ended) == (400, b"", True)


def test_a_mistake_in_a_websocket_request_opens_none(host, client, backend):
    stream = client.extended_connect(fields=[("upgrade", "websocket")]).wait()
    assert (stream.status, stream.body) == (400, b"400 []")
    host.wait_log(r"^GET /ws/echo HTTP/2.0\|.*\|400$", "site.log")
    assert not backend.visits


@pytest.mark.parametrize("head", [
    [(":method", "GET"), (":scheme", "http"), (":path", "/small.bin")],
    [(":method", "GET"), (":scheme", "http"), (":authority", "me@localhost"), (":path", "/")],
    [(":method", "CONNECT"), (":authority", "me@localhost:1")],
], ids=["none", "user", "connect"])
def test_a_request_without_a_usable_authority_gets_the_stock_page(host, head):
    stream = host.connect(tls=False).open(head).wait()
    assert stream.status == 400 and b"<h1>Bad Request</h1>" in stream.body
    host.wait_log('HTTP/2.0" 400', "access.log")
