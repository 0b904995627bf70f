"""The same configuration and requests give the same answers as on nginx's own HTTP/2."""
import re

import pytest

from harness.fixtures import configure
from harness.util import certificate

RAW_RESPONSES = {
    "own": b"200 OK\r\nServer: other\r\nDate: Mon, 01 Jan 2024 00:00:00 GMT\r\n"
           b"Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\nContent-Length: 0\r\n\r\n",
    "repeated": b"200 OK\r\nSet-Cookie: a=1\r\nX-Empty:\r\nSet-Cookie: b=2\r\nX-Latin: caf\xe9\r\n"
                b"Vary: Cookie\r\nContent-Type: text/html\r\n\r\nuntil the end",
    "charset": b"200 OK\r\nContent-Type: text/html; charset=koi8-r\r\nContent-Length: 1\r\n\r\nx",
    "moved": b"302 Found\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n",
    "odd": b"599 Whatever\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n\r\nodd",
    "none": b"204 No Content\r\nContent-Type: text/plain\r\nContent-Length: 0\r\n\r\n",
    "same": b"304 Not Modified\r\nETag: \"1\"\r\nContent-Length: 50\r\n\r\n",
    "accel": b"200 OK\r\nX-Accel-Redirect: /text.txt\r\nContent-Disposition: inline\r\n\r\n",
}
GZIP = [("accept-encoding", "gzip")]


@pytest.fixture
def twins(make_host, backend):
    """Starts a host with h2ws and one with nginx's own HTTP/2, over the same files."""
    backend.routes["raw"] = lambda visit: visit.send(
        b"HTTP/1.1 " + RAW_RESPONSES[visit.query["name"]])

    def start(config=""):
        ours, native = make_host(nginx=config), make_host(nginx=config, native=True)
        (native.dir / "www").rename(native.dir / "unused")
        (native.dir / "www").symlink_to(ours.dir / "www")
        for host in ours, native:
            host.expect_log(r'/missing" failed \(2: No such file')
        return ours.start(), native.start()

    return start


def without_particulars(host, text):
    text = re.sub(rf"\b({host.port}|{host.plain})\b", "PORT", text)
    return re.sub(r"\b0{8}\d{12}\b", "BOUNDARY", text.replace(str(host.dir), "DIR"))


def answer(host, client, path, fields=(), method="GET", body=None):
    response = client.request(path, method, fields, body).wait()
    seen = [(name, "now" if name == "date" and not value.startswith("Mon, 01 Jan 2024")
             else without_particulars(host, value)) for name, value in response.fields]
    return {"fields": sorted(seen, key=lambda field: field[0]), "trailers": response.trailers,
            "body": without_particulars(host, response.body.decode("latin-1")),
            "ended": response.ended}


def assert_same(hosts, *requests):
    for tls in True, False:
        clients = [(host, host.connect(tls)) for host in hosts]
        for request in requests:
            ours, native = (answer(host, client, *request) for host, client in clients)
            assert ours == native, request


@configure(files={"folder/index.html": "index", "page.html": "<p>page</p>"})
@pytest.mark.parametrize("config", [
    "",
    "server_tokens off; charset utf-8; etag off; sendfile on;",
    "server_tokens build; gzip on; gzip_types *; gzip_vary on; expires max;",
    "gzip on; gzip_types *; chunked_transfer_encoding off; keepalive_timeout 60 30;",
], ids=["default", "charset", "gzip-vary", "gzip"])
def test_files_and_errors(twins, config):
    assert_same(
        twins(config), ["/text.txt"], ["/text.txt", GZIP], ["/text.txt", GZIP, "HEAD"],
        ["/page.html"], ["/empty.bin"], ["/large.bin"], ["/folder"], ["/folder/"], ["/missing"],
        ["/missing", [], "HEAD"], ["/text.txt", [], "DELETE"], ["/text.txt", [], "TRACE"],
        ["/text.txt", [], "POST", b"unread"], ["/text.txt", [("range", "bytes=3-7")]],
        ["/text.txt", [("range", "bytes=0-1,-2")]], ["/text.txt", [("range", "bytes=99999-")]],
        ["/text.txt", [("if-none-match", "*")]], ["/text.txt", [("if-match", '"other"')]],
        ["/a/..//text%2etxt?x=%20"], ["/../up"], ["/bad%zz"])


@pytest.mark.parametrize("config", [
    "", "absolute_redirect off;", "port_in_redirect off;", "server_name_in_redirect on;"])
def test_redirects(twins, config):
    hosts = twins(config + """
        location = /near { return 301 /there?a=1; }
        location = /far { return 308 https://example.com/; }
        location = /relative { return 302 there; }""")
    assert_same(hosts, ["/near"], ["/far"], ["/relative"], ["/app"], ["/app/raw?name=moved"])
    ours, native = (without_particulars(host, host.connect().get("/near", authority="Other.test:1")
                                        .headers["location"]) for host in hosts)
    assert ours == native


@pytest.mark.parametrize("config", [
    "", "proxy_pass_header Server; proxy_pass_header Date; charset utf-8; proxy_buffering off;"])
def test_proxied_responses(twins, config):
    assert_same(twins(config), *([f"/app/raw?name={name}"] for name in RAW_RESPONSES))


@configure(nginx="""
    add_trailer X-Status $status always;
    add_trailer X-Empty "";
    add_header X-Twice 1 always;
    add_header X-Twice 2 always;
    location = /none { return 204; }
    location = /gif { empty_gif; }
    location = /closed { auth_basic "the realm"; auth_basic_user_file /dev/null; }
""")
def test_added_headers_and_trailers(twins):
    assert_same(twins(), ["/text.txt"], ["/empty.bin"], ["/missing"], ["/none"], ["/gif"],
                ["/closed"], ["/text.txt", [], "HEAD"], ["/text.txt", [("if-none-match", "*")]],
                ["/app/download?size=70000"], ["/app/download?size=0&chunked=1"])


REQUEST_VARIABLES = """
    http2 server_protocol request request_method request_uri uri args arg_a is_args scheme https
    host http_host server_name server_addr server_port remote_addr remote_user content_type
    content_length http_cookie cookie_b http_x_thing http_user_agent http_te http_connection
    http_upgrade http_transfer_encoding connection_requests request_body pipe ssl_protocol
    ssl_cipher ssl_server_name ssl_alpn_protocol ssl_session_reused ssl_client_s_dn
    ssl_client_verify""".split()
RESPONSE_VARIABLES = """
    status body_bytes_sent request_completion sent_http_content_type sent_http_content_length
    sent_http_location sent_http_last_modified sent_http_vary sent_http_transfer_encoding
    sent_http_connection sent_http_keep_alive sent_trailer_x_sum upstream_status""".split()


@configure(nginx=dict(
    http="log_format all '%s'; access_log @dir@/variables.log all;"
         % "|".join(f"{name}=${name}" for name in REQUEST_VARIABLES + RESPONSE_VARIABLES),
    config="""
        ssl_verify_client optional_no_ca;
        charset utf-8;
        gzip on; gzip_types text/plain; gzip_vary on;
        location = /moved { add_trailer X-Sum 1; return 302 /there; }
    """))
def test_logged_variables(twins):
    fields = [("cookie", "a=1"), ("cookie", "b=2"), ("x-thing", "yes"), ("user-agent", "test"),
              ("authorization", "Basic bWU6c2VjcmV0"), ("te", "trailers")]
    requests = [("/text.txt?a=1", "GET", fields), ("/text.txt", "GET", GZIP), ("/moved", "GET"),
                ("/large.bin", "HEAD"), ("/large.bin", "GET"), ("/app/sum", "POST", [], b"bare"),
                ("/app/sum", "PUT", [("content-length", "5"), ("content-type", "a/b")], b"sized")]

    def logged(host):
        count = 0
        for client in host.connect(identity=certificate("client")), host.connect(tls=False):
            for request in requests:
                client.request(*request).wait()
                lines = host.wait_log("^http2=", "variables.log", count := count + 1)
        return [dict(pair.split("=", 1) for pair in without_particulars(host, line).split("|"))
                for line in lines]

    for ours, native in zip(*map(logged, twins()), strict=True):
        assert ours == native


@configure(nginx=dict(http="""
    log_format sizes '$connection $request_length $bytes_sent $body_bytes_sent';
    access_log @dir@/sizes.log sizes;"""))
def test_sizes_count_the_stream_alone(host, client):
    for _ in range(2):
        client.post("/app/download?size=50000", b"u" * 3000, [("content-length", "3000")])
    first, second = ([*map(int, line.split())] for line in host.wait_log(r"^\d", "sizes.log", 2))
    assert first[0] == second[0]
    for _, received, sent, body in first, second:
        assert 3000 < received < 3200 and 50000 < sent < 50400 and body == 50000


def test_the_backend_gets_the_same_request(twins, backend):
    fields = [("cookie", "a=1"), ("x-twice", "1"), ("cookie", "b=2"), ("x-twice", "2"),
              ("under_score", "dropped"), ("dot.ted", "dropped"), ("te", "trailers")]
    for host in twins():
        client = host.connect()
        client.get("/app/sum?get", fields)
        client.post("/app/sum?post", b"body", fields)
        client.request("/app/sum?bodiless", "POST").wait()
        client.post("/app/sum?empty", b"")
    for name in "get", "post", "bodiless", "empty":
        ours, native = backend.seen(f"/app/sum?{name}")
        assert (sorted(ours.fields), ours.body) == (sorted(native.fields), native.body), name
