"""Other people's HTTP/2 clients: curl, nghttp and python-h2."""
import re

import h2.connection
import h2.events
import pytest

from harness import ws
from harness.backend import digest, pattern
from harness.client import dial
from harness.host import FILES
from harness.util import run


def curl(*arguments):
    return run("curl", "-sSk", "--noproxy", "*", "-w", "%{http_version}", *arguments)


@pytest.mark.parametrize("tls, option, version", [
    (True, "--http2", b"2"), (True, "--http1.1", b"1.1"), (True, "--no-alpn", b"1.1"),
    (False, "--http2-prior-knowledge", b"2"),
    pytest.param(False, "--http2", b"1.1", id="the-deprecated-upgrade-stays-on-http1")])
def test_curl_downloads(host, tls, option, version):
    assert curl(option, host.url("/large.bin", tls)) == FILES["large.bin"] + version


def test_curl_on_tls_1_2(host):
    assert curl("--tls-max", "1.2", host.url("/small.bin")) == FILES["small.bin"] + b"2"


def test_curl_uploads(host):
    path = host.write("upload", pattern(5 << 20))
    for fields in ([], ["-H", "Content-Length:"], ["-H", "Expect: 100-continue"]):
        assert curl("-T", path, *fields, host.url("/app/sum")) == digest(pattern(5 << 20)) + b"2"


@pytest.mark.parametrize("options", ["", "-w 10 -W 12", "--padding 200",
                                     "--header-table-size 0", "--encoder-header-table-size 0"])
def test_nghttp(host, options):
    assert run("nghttp", *options.split(), host.url("/large.bin")) == FILES["large.bin"]


def test_nghttp_uploads_with_padding_and_trailers(host):
    path = host.write("upload", pattern(300000))
    assert run("nghttp", "-d", path, "--padding", "255", "--trailer", "x-sum: 1",
               "--no-content-length", host.url("/app/sum")) == digest(pattern(300000))


def test_h2load(host):
    report = run("h2load", "-n", "2000", "-c", "4", "-m", "50", host.url("/small.bin")).decode()
    assert "2000 succeeded" in report and re.search(r"\(2000000\) data", report)


def test_python_h2_mixes_a_websocket_with_a_download(host):
    sock, connection = dial(host.port), h2.connection.H2Connection()
    connection.initiate_connection()

    def events():
        while True:
            sock.sendall(connection.data_to_send())
            data = sock.recv(65536)
            assert data, "the connection closed"
            yield from connection.receive_data(data)

    source = events()
    assert isinstance(next(source), h2.events.RemoteSettingsChanged)
    assert connection.remote_settings.enable_connect_protocol
    origin = [(":scheme", "https"), (":authority", "localhost")]
    connection.send_headers(1, [(":method", "CONNECT"), (":protocol", "websocket"), *origin,
                                (":path", "/ws/echo"), ("sec-websocket-version", "13")])
    connection.send_data(1, ws.frame(ws.TEXT, b"hello") + ws.frame(ws.CLOSE, ws.code(1000)))
    connection.send_headers(3, [(":method", "GET"), *origin, (":path", "/large.bin")], True)
    bodies, ended = {1: b"", 3: b""}, set()
    while ended != {1, 3}:
        event = next(source)
        if isinstance(event, h2.events.DataReceived):
            bodies[event.stream_id] += event.data
            connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            ended.add(event.stream_id)
    sock.close()
    assert ws.Reader().feed(bodies[1]) == [(ws.TEXT, b"hello"), (ws.CLOSE, ws.code(1000))]
    assert bodies[3] == FILES["large.bin"]
