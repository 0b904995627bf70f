"""FastCGI, the proxy cache, and unbuffered request bodies."""
import glob
import subprocess

import pytest

from harness import h2
from harness.backend import chunk, digest, pattern
from harness.fixtures import configure
from harness.util import IN_FLIGHT, listening, until

SCRIPT = """<?php
header("X-Protocol: $_SERVER[SERVER_PROTOCOL]");
header("X-Length: $_SERVER[CONTENT_LENGTH]");
setcookie("a", "1");
setcookie("b", "2");
http_response_code(201);
echo hash_file("sha256", "php://input");
"""
POOL = """
[global]
error_log = @dir@/php.log
[www]
listen = 127.0.0.1:@port:php@
pm = static
pm.max_children = 1
"""
FASTCGI = """
    fastcgi_pass 127.0.0.1:@port:php@;
    fastcgi_param SCRIPT_FILENAME @dir@/www/script.php;
    fastcgi_param REQUEST_METHOD $request_method;
    fastcgi_param CONTENT_LENGTH $content_length;
    fastcgi_param SERVER_PROTOCOL $server_protocol;
"""


@pytest.fixture
def php(host):
    config = host.write("php.conf", host.expand(POOL))
    with subprocess.Popen([max(glob.glob("/usr/sbin/php-fpm*")), "-nFRy", config]) as process:
        try:
            until(lambda: listening(host.ports["php"].number), "php-fpm to listen")
            yield
        finally:
            process.terminate()


@configure(files={"script.php": SCRIPT}, nginx=f"""
    location = /buffered {{ {FASTCGI} }}
    location = /unbuffered {{ {FASTCGI} fastcgi_request_buffering off; fastcgi_buffering off; }}""")
def test_fastcgi(client, php):
    for body in b"", b"small", pattern(500000):
        length = [("content-length", str(len(body)))]
        for path, fields in ("/buffered", []), ("/buffered", length), ("/unbuffered", length):
            response = client.request(path, "PUT", fields, body).wait()
            assert (response.status, response.body) == (201, digest(body))
            assert response.headers["x-protocol"] == "HTTP/2.0"
            assert response.headers["x-length"] == str(len(body))
            assert [value for name, value in response.fields if name == "set-cookie"] == \
                ["a=1", "b=2"]


def cache(config=""):
    return configure(nginx=dict(
        http="proxy_cache_path @dir@/cache keys_zone=cache:1m;",
        config="proxy_cache cache; proxy_cache_valid 1h; proxy_cache_key $request_uri;"
               "add_header X-Cache $upstream_cache_status;" + config))


@cache("sendfile on; proxy_force_ranges on;")
@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_the_cache_serves_hits_heads_and_ranges(host, backend, tls):
    client, path = host.connect(tls), "/app/download?size=300000"
    for state in "MISS", "HIT":
        response = client.get(path)
        assert (response.headers["x-cache"], response.body) == (state, pattern(300000))
        host.wait_log("download", "access.log")
    head = client.request(path, "HEAD").wait()
    assert head.headers["content-length"] == "300000" and not head.of(h2.DATA)
    assert client.get(path, [("range", "bytes=1000-1999")]).body == pattern(1000, 1000)
    assert len(backend.visits) == 1


@cache("proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 1m;")
def test_a_reset_neither_spoils_the_cache_nor_strands_those_who_wait_for_it(client, backend):
    first = client.request("/app/manual")
    visit = backend.visit("/app/manual")
    waiting, leaving = client.request("/app/manual"), client.request("/app/manual")
    visit.start_chunks(then=chunk(pattern(50000)))
    first.wait_head().reset()
    leaving.reset()
    client.sync()
    visit.send(chunk(pattern(50000, 50000)) + chunk(b""))
    assert (waiting.wait().headers["x-cache"], waiting.body) == ("HIT", pattern(100000))
    assert len(backend.visits) == 1


@cache("proxy_cache_background_update on; proxy_cache_use_stale updating;")
def test_a_stale_response_ends_while_the_cache_is_updated(client, backend):
    def once(visit):
        if len(backend.visits) > 1:
            return backend.routes["manual"](visit)
        visit.respond(b"old", fields=[("X-Accel-Expires", "1")])

    backend.routes["once"] = once
    until(lambda: client.get("/app/once").headers["x-cache"] == "STALE", "a stale response")
    until(lambda: len(backend.visits) == 2, "the update")
    backend.visits[1].respond(b"new")
    until(lambda: client.get("/app/once").body == b"new", "the new response")


@cache()
def test_websockets_pass_a_cache(client):
    assert client.websocket().echo() and client.websocket().echo()


@configure(nginx="proxy_request_buffering off; proxy_buffering off;")
class TestUnbuffered:
    @pytest.mark.parametrize("fields", [[], [("content-length", "10")]], ids=["bare", "length"])
    def test_the_body_reaches_the_backend_as_it_comes(self, client, backend, fields):
        stream = client.request("/app/manual", "POST", fields, b"first", end=False)
        visit = backend.visit("/app/manual")
        until(lambda: b"first" in visit.raw, "the first piece")
        stream.send(b"later", end=True)
        whole = b"firstlater" if fields else chunk(b"first") + chunk(b"later") + chunk(b"")
        until(lambda: visit.raw == whole, "the whole body")
        visit.respond(b"done")
        assert stream.wait().body == b"done"

    @pytest.mark.parametrize("declared", [True, False], ids=["length", "bare"])
    def test_large_and_empty_bodies_arrive_whole(self, client, declared):
        for body in b"", pattern(5 << 20):
            fields = [("content-length", str(len(body)))] * declared
            assert client.post("/app/sum", body, fields).body == digest(body)

    def test_a_reset_body_never_looks_whole(self, client, backend):
        stream = client.request("/app/sum", "POST", body=b"part", end=False)
        visit = backend.visit("/app/sum")
        stream.reset()
        assert visit.wait_gone().body is None

    def test_a_deaf_backend_holds_back_its_own_stream_only(self, client):
        stream = client.request("/app/deaf", "POST", end=False)
        assert stream.send(bytes(64 << 20), stall=0.5) < IN_FLIGHT
        assert client.post("/app/sum", b"beside").body == digest(b"beside")

    @configure(nginx="client_max_body_size 10k;")
    def test_a_body_without_a_length_is_held_to_the_limit(self, host, client):
        assert client.post("/app/sum", bytes(10240)).status == 200
        assert client.post("/app/sum", bytes(10241)).status == 413
        host.wait_log("too large")


@configure(nginx="location /dav/ { dav_methods PUT; root @dir@/body; create_full_put_path on; }")
def test_a_body_can_be_stored_as_a_file(client):
    body = pattern(200000)
    assert client.request("/dav/file", "PUT", body=body).wait().status == 201
    assert client.get("/dav/file").body == body
