"""One site, served by h2ws and by the host's own HTTP/2, gives the same responses."""
import re

import pytest

from harness.backend import chunk
from harness.fixtures import configure

NGINX = """
    charset utf-8;
    gzip on; gzip_types text/plain; gzip_vary on;
    expires 1h;
    error_page 404 /text.txt;
    add_header X-Request "$request|$scheme|$https|$http2|$host|$http_cookie|$ssl_protocol" always;
    location /folder/ { autoindex on; }
    location = /moved { return 301 /there?a=b; }
    location = /gone { return 410; }
    location = /rewritten { rewrite ^ /small.bin last; }
    location = /private { deny all; }
    location = /included.html { ssi on; }
"""
APACHE = """
    AddDefaultCharset utf-8
    AddOutputFilterByType DEFLATE text/plain
    ErrorDocument 404 /text.txt
    Header always set X-Request "expr=%{THE_REQUEST}|%{REQUEST_SCHEME}|%{HTTPS}|%{HTTP2}|\\
        %{SERVER_PROTOCOL}|%{HTTP_HOST}|%{HTTP_COOKIE}|%{SSL_PROTOCOL}"
    Header append Vary Origin
    Redirect 301 /moved /there?a=b
    Redirect gone /gone
    <Location /rewritten>
        RewriteEngine on
        RewriteRule ^ /small.bin
    </Location>
    <Location /private>
        Require all denied
    </Location>
    <Location /included.html>
        Options +Includes
        SetOutputFilter INCLUDES
    </Location>
    <Location /folder/>
        Options +Indexes
    </Location>
"""
REQUESTS = [
    ("GET", "/text.txt"), ("HEAD", "/text.txt"), ("GET", "/empty.bin"), ("GET", "/large.bin"),
    ("GET", "/text.txt", ("accept-encoding", "gzip")),
    ("HEAD", "/text.txt", ("accept-encoding", "gzip")),
    ("GET", "/text.txt", ("range", "bytes=-10")), ("GET", "/text.txt", ("range", "bytes=9000-")),
    ("GET", "/text.txt", ("if-match", '"other"')), ("GET", "/text.txt", ("if-none-match", "*")),
    ("GET", "/text.txt", ("cookie", "a=1"), ("cookie", "b=2")),
    ("GET", "/folder"), ("GET", "/folder/"), ("GET", "/moved"), ("GET", "/gone"),
    ("GET", "/rewritten?q"), ("GET", "/private"), ("HEAD", "/private"), ("GET", "/missing"),
    ("GET", "/included.html"), ("GET", "//text.txt"), ("GET", "/folder/../text%2Etxt"),
    ("GET", "/%00"), ("GET", "/%zz"), ("GET", "/../outside"),
    ("OPTIONS", "/text.txt"), ("PUT", "/text.txt"), ("TRACE", "/text.txt"), ("BREW", "/text.txt"),
    ("GET", "/app/download?size=70000"), ("GET", "/app/download?size=70000&chunked=1"),
    ("HEAD", "/app/sum"), ("POST", "/app/sum"), ("GET", "/app/odd"),
]


def odd(visit):
    visit.send_head("299 Odd", [("Transfer-Encoding", "chunked"), ("Connection", "close"),
                                ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-Empty", ""),
                                ("Server", "backend"), ("Content-Type", "text/html"),
                                ("Location", "/elsewhere")], chunk(b"odd") + chunk(b""))


def answer(host, client, method, path, *fields):
    """Without what depends on the time or the port."""
    stream = client.request(path, method, fields, authority="localhost").wait()
    # Whole numbers only: the files hold "0123456789", and a port may be 45678.
    ports = rf"(?<!\d)({host.port}|{host.plain})(?!\d)"
    varying = ["date", "expires", "etag", "last-modified"]
    if stream.status == 400:
        varying.append("x-request")  # nginx's own HTTP/2 has no $request for a path it cannot parse
    head = sorted((name, "" if name in varying else re.sub(ports, "PORT", value))
                  for name, value in stream.fields)
    if stream.status == 416:
        head = sorted(set(head))  # mod_http2 applies "Header always" twice here
    head = [(name, sorted(value.split(",")) if name == "allow" else value) for name, value in head]
    return head, re.sub(ports.encode() + rb"|\d\d:\d\d", b"", stream.body), stream.ended


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
@configure(nginx=NGINX, apache=dict(config=APACHE, modules=[
    "filter", "deflate", "headers", "alias", "rewrite", "include", "dir", "autoindex"]),
    files={"folder/a.txt": "a", "included.html": '<p><!--#include virtual="/app/sum" --></p>'})
def test_responses_match_the_hosts_own(make_host, backend, tls):
    backend.routes["odd"] = odd
    ours, theirs = make_host().start(), make_host(native=True).start()
    for host in (ours, theirs):
        host.expect_log(r"/missing|access forbidden|AH01630|AH10244|AH00135")
    our_client = ours.connect(tls)
    for request in REQUESTS:
        expected = answer(theirs, theirs.connect(tls), *request)
        assert answer(ours, our_client, *request) == expected, request
