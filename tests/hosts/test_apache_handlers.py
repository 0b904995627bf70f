"""Each stream is a normal request to httpd's handlers, filters and logs."""
import glob
import gzip
import json
import os
import re
from pathlib import Path

import pytest

from harness import h2
from harness.backend import chunk, digest, pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.util import listening, running, until

SCRIPTS = {
    "cgi/env": "#!/bin/sh\nprintf 'Content-Type: text/plain\\n\\n'\nenv\n",
    "cgi/sum": "#!/bin/sh\nprintf '\\n%.64s' \"$(sha256sum)\"\n",
    "cgi/local": "#!/bin/sh\nprintf 'Location: /small.bin\\n\\n'\n",
    "cgi/broken": "#!/bin/sh\necho no head\n",
    "cgi/endless": "#!/bin/sh\nprintf 'X-Pid: %s\\n\\n' $$\nexec yes\n",
    "cgi/nph-silent": "#!/bin/sh\n",
    "cgi/nph-garbage": "#!/bin/sh\nprintf 'hello\\n\\n'\n",
    "cgi/nph-099": "#!/bin/sh\nprintf 'HTTP/1.1 099 Low\\r\\n\\r\\nbody'\n",
    "cgi/nph-101": "#!/bin/sh\nprintf 'HTTP/1.1 101 Unasked\\r\\n\\r\\nbody'\n",
    "cgi/nph-raw": "#!/bin/sh\nprintf 'HTTP/1.1 201 Created\\r\\nX-Raw: 1\\r\\n\\r\\nraw'\n",
}
PHP = """<?php
header("X-Protocol: $_SERVER[SERVER_PROTOCOL] $_SERVER[HTTPS]");
setcookie("a", "1");
setcookie("b", "2");
echo json_encode([hash_file("sha256", "php://input"), $_COOKIE, $_GET]), str_repeat(" ", 300000);
"""


def cgi(module="cgi"):
    return configure(files=SCRIPTS, apache=dict(
        modules=[module, "alias"],
        config="ScriptAlias /cgi/ @dir@/www/cgi/\nSSLOptions +StdEnvVars\n"
               + "ScriptSock @dir@/cgid" * (module == "cgid")))


def environment(client):
    return dict(line.split("=", 1) for line in client.get("/cgi/env?q").body.decode().splitlines())


@pytest.mark.parametrize("module", [pytest.param("cgi", marks=cgi("cgi")),
                                    pytest.param("cgid", marks=cgi("cgid"))])
def test_cgi(host, client, module):
    host.expect_log("malformed header from script 'broken'")
    assert {"SERVER_PROTOCOL": "HTTP/2.0", "QUERY_STRING": "q", "HTTPS": "on", "HTTP2": "on",
            "SSL_PROTOCOL": "TLSv1.3", "SSL_TLS_SNI": "localhost", "REMOTE_ADDR": "127.0.0.1",
            "REMOTE_PORT": str(client.sock.getsockname()[1]), "SERVER_PORT": str(host.port),
            "HTTP_HOST": client.authority}.items() <= environment(client).items()
    body = pattern(500000)
    for fields in ([], [("content-length", "500000")]):
        assert client.post("/cgi/sum", body, fields).body == digest(body)
    assert client.get("/cgi/local").body == FILES["small.bin"]
    assert client.get("/cgi/broken").status == 500
    raw = client.get("/cgi/nph-raw")
    assert (raw.status, raw.headers["x-raw"], raw.body) == (201, "1", b"raw")


@cgi()
@pytest.mark.parametrize("script", ["nph-silent", "nph-garbage"])
def test_a_handler_that_leaves_no_response_gets_500(host, client, script):
    host.expect_log("no valid status line")
    stream = client.get(f"/cgi/{script}")
    assert (stream.status, stream.ended, stream.error) == (500, True, None)
    assert host.wait_log(script, "access.log")[0].endswith('" 500 -')


@cgi()
@pytest.mark.parametrize("status", ["099", "101"])
def test_a_status_that_http2_cannot_carry_gets_500(host, client, status):
    stream = client.get(f"/cgi/nph-{status}")
    assert (stream.status, stream.body, stream.ended, stream.error) == (500, b"", True, None)
    host.wait_log(f"status {int(status)} cannot end a request")


@cgi()
def test_concurrent_scripts_stay_apart(client):
    streams = {client.request("/cgi/sum", "POST", body=body): body
               for body in (pattern(30000, offset) for offset in range(40))}
    assert all(stream.wait().body == digest(body) for stream, body in streams.items())


@cgi()
def test_a_reset_ends_a_script_that_is_writing(host):
    client = host.connect(window=1000, refill=False)
    stream = client.request("/cgi/endless").wait_head()
    script = Path("/proc", stream.headers["x-pid"])
    assert script.exists()
    stream.reset()
    until(lambda: not script.exists(), "the script to end")
    host.wait_log("/cgi/endless", "access.log")


@cgi()
def test_mod_http2s_variables(host, client):
    first, second, other = environment(client), environment(client), environment(host.connect())
    assert [found["H2_STREAM_ID"] for found in (first, second, other)] == ["1", "3", "1"]
    assert len({found["H2_STREAM_TAG"] for found in (first, second, other)}) == 3
    assert first["H2PUSH"] == "off"
    connection = host.http1()
    connection.request("GET", "/cgi/env")
    assert not re.search(b"^(HTTP2=on|H2_STREAM_ID=.)", connection.getresponse().read(), re.M)


@configure(files={"index.php": PHP}, apache=dict(modules=["proxy_fcgi", "env"], config="""
    SetEnv proxy-sendcl 1
    <Files *.php>
        SetHandler proxy:fcgi://127.0.0.1:@port:php@
    </Files>"""))
def test_php_fpm(host, client):
    port = host.ports["php"].number
    settings = host.write("fpm.conf", f"error_log={host.dir}/fpm.log\n[www]\n"
                          f"listen=127.0.0.1:{port}\npm=static\npm.max_children=2\n")
    with running(max(glob.glob("/usr/sbin/php-fpm*")), "-nFR", "-y", settings):
        until(lambda: listening(port), "php-fpm")
        for size, declared in [(0, True), (1 << 20, True), (5000, False), (1 << 20, False)]:
            response = client.post("/index.php?q=1", pattern(size),
                                   [("cookie", "x=1"), ("cookie", "y=2"),
                                    *[("content-length", str(size))] * declared])
            assert json.loads(response.body) == [digest(pattern(size)).decode(),
                                                 {"x": "1", "y": "2"}, {"q": "1"}]
            assert response.headers["x-protocol"] == "HTTP/2.0 on"
            assert [v for name, v in response.fields if name == "set-cookie"] == ["a=1", "b=2"]


@configure(apache=dict(modules=["rewrite"], config="""
    <Directory @dir@/www>
        AllowOverride All
    </Directory>"""), files={".htaccess": """
        RewriteEngine on
        RewriteCond %{SERVER_PROTOCOL} =HTTP/2.0
        RewriteRule ^inside$ small.bin
        RewriteRule ^outside$ /small.bin [R=308]
        RewriteRule ^proxied$ http://127.0.0.1:%{QUERY_STRING}/app/sum [P]"""})
def test_rewrites_in_htaccess(host, client, backend):
    assert client.get("/inside").body == FILES["small.bin"]
    assert client.get("/outside").headers["location"] == f"https://{client.authority}/small.bin"
    assert client.post(f"/proxied?{backend.port}", b"abc").body == digest(b"abc")


@configure(apache=dict(modules=["filter", "deflate", "substitute"], config="""
    SetInputFilter DEFLATE
    AddOutputFilterByType SUBSTITUTE;DEFLATE text/plain
    Substitute s/work/rest/"""))
def test_input_and_output_filters(client):
    body = os.urandom(100000) * 3
    assert client.post("/app/sum", gzip.compress(body), [("content-encoding", "gzip")]).body == \
        digest(body)
    assert gzip.decompress(client.get("/text.txt", [("accept-encoding", "gzip")]).body) == \
        FILES["text.txt"].replace(b"work", b"rest")


def test_response_trailers(client, backend):
    backend.routes["trailed"] = lambda visit: visit.start_chunks(
        [("Trailer", "X-Sum")], chunk(b"body") + b"0\r\nX-Sum: 7\r\n\r\n")
    response = client.get("/app/trailed", [("te", "trailers")])
    assert (response.body, response.trailers) == (b"body", {"x-sum": "7"})
    assert response.frames[-1].flags == h2.END_HEADERS | h2.END_STREAM


declared = pytest.mark.parametrize("size, fields", [
    (4, []), (0, [("content-length", "0")]), (4, [("content-length", "4")]),
    (200000, [("content-length", "200000")])], ids=["chunked", "empty", "declared", "large"])


@configure(apache='MergeTrailers on\nCustomLog @dir@/trailers.log '
                  '"%{X-Sum}^ti %{X-Sum}i %{Authorization}^ti %{Authorization}i %{Cookie}i"')
@declared
def test_request_trailers(host, client, size, fields):
    stream = client.request("/app/sum", "POST", fields, end=False)
    stream.send(pattern(size))
    stream.send_trailers([("x-sum", "7"), ("authorization", "Basic eDp5"), ("cookie", "a=1")])
    assert stream.wait().status == 200
    assert host.wait_log(".", "trailers.log") == ["7 7 - - -"]


@configure(apache='CustomLog @dir@/trailers.log "%{X-Sum}^ti %{X-Sum}i"')
def test_request_trailers_are_not_merged_by_default(host, client):
    stream = client.request("/app/sum", "POST", body=b"body", end=False)
    stream.send_trailers([("x-sum", "7")])
    assert stream.wait().body == digest(b"body")
    assert host.wait_log(".", "trailers.log") == ["7 -"]


@declared
def test_trailers_obey_the_field_size_limit(host, client, backend, size, fields):
    stream = client.request("/app/sum", "POST", fields, end=False)
    stream.send(pattern(size))
    stream.send_trailers([("x-sum", "7" * 3000)] * 3)
    assert stream.wait().status == 400
    assert all(visit.wait_gone().body is None for visit in backend.visits)
    host.expect_log("AH01097")  # follows AH02608, which a large body gets
    assert len(host.wait_log("Invalid argument.*AH0(1095|2608)")) == 1


@configure(apache="LimitRequestFieldSize 1000")
def test_repeated_fields_obey_the_field_size_limit_once_merged(client, backend):
    others = [(f"x-{number}", "v" * 900) for number in range(3)]
    assert client.get("/app/sum?fits", [("x-a", "v" * 496), *others, ("x-a", "v" * 497)]).ended
    assert len("x-a: " + backend.visit("/app/sum?fits").headers["x-a"]) == 1000
    assert client.get("/app/sum", [("x-a", "v" * 497), *others, ("x-a", "v" * 497)]).status == 431
    assert client.get("/app/sum", authority="a" * 1000).status == 431


@configure(apache="H2Padding 8")
def test_h2padding(client):
    streams = [client.get("/small.bin") for _ in range(20)]
    assert all(stream.body == FILES["small.bin"] for stream in streams)
    for kind in h2.HEADERS, h2.DATA:
        assert len({len(frame.payload) - len(frame.content)
                    for stream in streams for frame in stream.of(kind)}) > 5
    assert client.get("/large.bin").body == FILES["large.bin"] and client.websocket().echo()


@configure(apache="H2MaxStreamErrors 2")
def test_h2maxstreamerrors(host, client):
    for last in False, False, True:
        stream = client.request("/app/manual")
        stream.grant(h2.MAX_WINDOW)
        if not last:
            assert stream.wait().error == h2.FLOW_CONTROL_ERROR
    client.wait_closed()
    assert client.goaways == [(5, h2.ENHANCE_YOUR_CALM)]
    assert len(host.wait_log("broke flow control on more than 2 streams")) == 1


@configure(apache="H2MaxHeaderBlockLen 2000")
def test_h2maxheaderblocklen(host, client, backend):
    backend.routes["head"] = lambda visit: visit.respond(
        fields=[("X-Long", "v" * int(visit.query["size"]))])
    assert [client.get(f"/app/head?size={size}").status for size in (1500, 2000)] == [200, 500]
    assert len(host.wait_log("head is over 2000 bytes")) == 1


@configure(apache="H2EarlyHints on\nH2EarlyHint Link </a.css>;rel=preload")
def test_early_hints(client, backend):
    assert client.get("/small.bin").interim == [{":status": "103", "link": "</a.css>;rel=preload"}]
    stream = client.request("/app/manual")
    backend.visit("/app/manual").send_head("103 Early Hints", [("Link", "</b.js>; rel=preload")])
    client.wait(lambda: any("b.js" in head["link"] for head in stream.interim), "the backend's 103")
    backend.visit("/app/manual").respond(b"page")
    assert stream.wait().body == b"page"


@configure(apache='CustomLog @dir@/io.log "%U %I %O %B"')
def test_mod_logio_counts_each_stream(host, client):
    with client.one_write():
        download, upload = client.request("/large.bin"), client.request("/app/sum", "POST",
                                                                        end=False)
    upload.send(pattern(200000), end=True)
    assert download.wait().ended and upload.wait().ended
    lines = {path: list(map(int, sizes))
             for path, *sizes in map(str.split, host.wait_log("^/", "io.log", 2))}
    for path, taken, given in [("/large.bin", 0, 1 << 20), ("/app/sum", 200000, 64)]:
        assert lines[path][2] == given
        assert taken < lines[path][0] < taken + 2000 and given < lines[path][1] < given + 2000


@configure(apache=dict(modules=["remoteip"], config='RemoteIPHeader X-Client\n'
                                                    'CustomLog @dir@/ip.log "%U %a %{c}a"'))
def test_mod_remoteip_is_per_stream(host, client):
    websocket = client.websocket(fields=[("x-client", "192.0.2.1")])
    client.get("/small.bin", [("x-client", "192.0.2.2")])
    client.get("/text.txt")
    websocket.reset()
    assert sorted(host.wait_log("^/", "ip.log", 3)) == [
        "/small.bin 192.0.2.2 127.0.0.1", "/text.txt 127.0.0.1 127.0.0.1",
        "/ws/echo 192.0.2.1 127.0.0.1"]


@configure(apache=dict(modules=["remoteip"], config="RemoteIPProxyProtocol on"))
def test_the_proxy_protocol(host):
    client = host.connect(tls=False, greet=False)
    client.send(b"PROXY TCP4 192.0.2.9 127.0.0.1 1000 80\r\n" + h2.PREFACE + h2.settings({}))
    assert client.get("/small.bin").status == 200 and client.websocket().echo()
    host.wait_log("^192.0.2.9 .*/small.bin", "access.log")


@configure(apache=dict(modules=["status"],
                       config="<Location /status>\nSetHandler server-status\n</Location>"))
def test_mod_status_counts_accesses_and_connections(host, client):
    def status(name):
        return int(re.search(rf"^{name}: (\d+)", client.get("/status?auto").body.decode(), re.M)[1])

    for _ in range(50):
        client.get("/small.bin")
    until(lambda: status("Total Accesses") >= 50, "the accesses to be counted")
    assert status("Total Accesses") < 100 and status("Total kBytes") >= 48


@configure(apache=dict(modules=["cache", "cache_socache", "socache_shmcb"], config="""
    CacheSocache shmcb
    CacheEnable socache /app/
    CacheHeader on"""))
def test_mod_cache(client, backend):
    backend.routes["kept"] = lambda visit: visit.respond(
        pattern(50000), fields=[("Cache-Control", "max-age=600")])
    for verdict in ("MISS", "HIT"):
        response = client.get("/app/kept")
        assert response.body == pattern(50000) and response.headers["x-cache"].startswith(verdict)
    assert len(backend.visits) == 1
