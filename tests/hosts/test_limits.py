"""Past a limit: a specific error, one log line, bounded memory, and other clients still served."""
import contextlib
import time

import pytest

from harness import h2
from harness.backend import pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.util import settled, until

MIB = 1 << 20

# The hosts' own cap on requests would end some floods before the limit under test does.
pytestmark = configure(nginx="keepalive_requests 1000000;", apache="MaxKeepAliveRequests 0")


def requests(client, then):
    """A hundred requests, each followed by then(its id)."""
    ids = range(client.next_id, client.next_id + 200, 2)
    client.next_id += 200
    client.encoder.header_table_size = 0
    block = client.encoder.encode(client.head("/app/manual"))
    return b"".join(h2.headers(number, block) + then(number) for number in ids)


def once(client, frames):
    """Returns `frames` the first time that it is called for this client, and then nothing."""
    first, client.next_id = client.next_id == 1, 3
    return frames * first


def opened(client, flags):
    return once(client, h2.frame(h2.HEADERS, flags, 1,
                                 client.encoder.encode(client.head("/app/manual", "POST"))))


FLOODS = {
    "rapid-reset": lambda client: requests(client, h2.rst_stream),
    "provoked-reset": lambda client: requests(client, lambda number: h2.window_update(number, 0)),
    "data-after-the-end": lambda client: requests(
        client, lambda number: h2.frame(h2.DATA, 0, number, b"x")),
    "empty-continuation": lambda client: (opened(client, 0)
                                          + h2.frame(h2.CONTINUATION, 0, 1) * 1000),
    "full-continuation": lambda client: (opened(client, 0)
                                         + h2.frame(h2.CONTINUATION, 0, 1, b"\0\1a\1b" * 3000)),
    "ping": lambda client: h2.frame(h2.PING, 0, 0, bytes(8)) * 1000,
    "settings": lambda client: h2.settings({h2.HEADER_TABLE_SIZE: 4096}) * 1000,
    "priority": lambda client: h2.frame(h2.PRIORITY, 0, 7, bytes(5)) * 1000,
    "priority-update": lambda client: h2.priority_update(1, b"u=1") * 1000,
    "window-update": lambda client: h2.window_update(0, 1) * 1000,
    "empty-data": lambda client: opened(client, h2.END_HEADERS) + h2.frame(h2.DATA, 0, 1) * 1000,
    "padding": lambda client: (opened(client, h2.END_HEADERS)
                               + h2.frame(h2.DATA, h2.PADDED, 1, b"\0") * 1000),
    "unknown": lambda client: h2.frame(99, 0, 0, b"x") * 1000,
    "dropped-headers": lambda client: (opened(client, h2.END_HEADERS) + h2.rst_stream(1)
                                       + h2.headers(1, b"\x82") * 1000),
}
RESETS = "client caused more than 2000 stream resets"
ENDLESS_BLOCK = "client sent an endless header block"
OVERHEAD = "client sent a flood of frames that carry nothing"
LARGE_HEADER = "client sent header fields of more than 65536 bytes"

# Every other flood is logged as OVERHEAD.
WARNINGS = {"rapid-reset": RESETS, "provoked-reset": RESETS, "data-after-the-end": RESETS,
            "empty-continuation": ENDLESS_BLOCK, "full-continuation": ENDLESS_BLOCK}


@contextlib.contextmanager
def unharmed(host, bound=16 * MIB):
    bystander = host.connect()
    websocket = bystander.websocket()
    before = host.memory()
    yield
    assert websocket.echo() and bystander.get("/small.bin").status == 200
    assert host.connect().get("/app/sum").status == 200
    host.assert_memory_within(before, bound)


@pytest.mark.parametrize("name", FLOODS)
def test_a_flood_ends_its_connection(host, name):
    if name in ("empty-data", "padding", "dropped-headers"):
        host.expect_log(host.UPLOAD_ABANDONED)
    with unharmed(host):
        client, errors = host.connect(), [h2.ENHANCE_YOUR_CALM]
        if WARNINGS.get(name) == RESETS:
            # The first GOAWAY is graceful, and would end a connection without streams.
            client.websocket()
            errors.insert(0, h2.NO_ERROR)
            # The client keeps in step until then, as an error replaces a GOAWAY that is unsent.
            for _ in range(200):
                client.send(FLOODS[name](client))
                client.sync()
                if client.goaways:
                    break
        for _ in range(200):
            client.send(FLOODS[name](client))
            if client.poll(lambda: len(client.goaways) == len(errors), 0.002):
                break
        client.wait_closed()
        assert [error for _, error in client.goaways] == errors
    assert len(host.wait_log(WARNINGS.get(name, OVERHEAD))) == 1


@pytest.mark.parametrize("name", ["ping", "settings", "provoked-reset"])
def test_a_flood_from_a_client_that_never_reads(host, name):
    with unharmed(host):
        client = host.connect(tls=False, receive_buffer=4096)
        client.request("/large.bin")
        with contextlib.suppress(ConnectionError):
            for _ in range(300):
                client.send(FLOODS[name](client))
        assert len(host.wait_log(WARNINGS.get(name, "more than 4096 replies .* unread"))) == 1


def test_a_client_that_cancels_too_many_requests_keeps_its_other_streams(host, backend):
    with unharmed(host, 48 * MIB):
        client = host.connect()
        websocket = client.websocket()
        for _ in range(200):
            with client.one_write():
                streams = [client.request("/app/manual") for _ in range(50)]
            client.idle(0.005)
            client.send(b"".join(h2.rst_stream(stream.id) for stream in streams))
            client.sync()
            if client.goaways:
                break
        assert websocket.echo() and [error for _, error in client.goaways] == [h2.NO_ERROR]
    assert len(host.wait_log(RESETS)) == 1


@configure(nginx="h2ws_max_concurrent_streams 4; proxy_ignore_client_abort on;",
           apache=dict(modules=["cgi", "alias"],
                       config="H2WSMaxConcurrentStreams 4\nScriptAlias /run/ @dir@/www/"),
           files={"busy": "#!/bin/sh\nexec curl -si --noproxy '*' \"$QUERY_STRING\" | sed 1d\n"})
def test_requests_wait_while_reset_ones_still_run(host, client, backend):
    path = {"nginx": "/app/manual",
            "apache": f"/run/busy?http://127.0.0.1:{backend.port}/app/manual"}[host.name]
    for count in range(1, 5):
        stream = client.request(path)
        until(lambda: len(backend.visits) == count)
        stream.reset()
    waiting = client.request("/app/sum")
    client.idle(0.3)
    assert [visit.gone for visit in backend.visits] == [False] * 4 and not waiting.frames
    for visit in backend.seen("/app/manual"):
        visit.respond()
        visit.close()
    assert waiting.wait().status == 200


@configure(nginx="h2ws_max_concurrent_streams 4;", apache="H2WSMaxConcurrentStreams 4")
def test_a_stream_past_the_advertised_limit_is_refused(host, client, backend):
    host.expect_log("client opened more than 4 concurrent streams")
    streams = [client.request(f"/app/manual?{number}") for number in range(5)]
    assert streams.pop().wait().error == h2.REFUSED_STREAM
    for number, stream in enumerate(streams):
        backend.visit(f"/app/manual?{number}").respond()
        assert stream.wait().status == 200
    assert len(backend.visits) == 4 and client.get("/small.bin").status == 200


@pytest.mark.parametrize("field, goaways", [
    (("x-bomb", "b" * 3500), [h2.ENHANCE_YOUR_CALM]),
    (("cookie", "a=" + "b" * 3000), [h2.ENHANCE_YOUR_CALM]),
    (("cookie", "a"), [])], ids=["hpack", "cookie", "crumbs"])
def test_a_header_bomb_is_not_unpacked(host, backend, field, goaways):
    host.expect_log(LARGE_HEADER, OVERHEAD)
    with unharmed(host):
        client = host.connect(window=0)
        block = client.encoder.encode([*client.head("/app/bomb"), field])
        client.send(h2.headers(client.new_stream().id, block))
        backend.visit("/app/bomb")
        block = client.encoder.encode([*client.head("/app/bomb"), field])
        streams = [client.new_stream() for _ in range(100)]
        with contextlib.suppress(OSError):
            client.send(b"".join(h2.headers(s.id, block + block[-1:] * 16000) for s in streams))
        client.wait(lambda: client.goaways or all(s.status == 431 for s in streams))
        assert [error for _, error in client.goaways] == goaways
    assert len(backend.seen("/app/bomb")) == len(host.lines(LARGE_HEADER)) == 1
    assert len(host.lines(OVERHEAD)) == len(goaways)


@pytest.mark.parametrize("fields, statuses", [
    ([("x-big", "~" * 20000)], {"nginx": 400, "apache": 431}),
    ([(f"x-{number}", "~" * 7000) for number in range(12)], {"nginx": 431, "apache": 431}),
    ([(":path", "/" + "a" * 20000)], {"nginx": 414, "apache": 414})],
    ids=["one-field", "in-all", "path"])
def test_an_oversize_header_costs_one_stream(host, client, backend, fields, statuses):
    if len(fields) > 1:
        host.expect_log(LARGE_HEADER)
    websocket = client.websocket()
    head = {**dict(client.head("/app/sum")), **dict(fields), "x-indexed": "kept"}
    assert client.open(list(head.items())).wait().status == statuses[host.name]
    assert client.get("/app/sum?next", [("x-indexed", "kept")]).status == 200 and websocket.echo()
    assert backend.visit("/app/sum?next").headers["x-indexed"] == "kept"
    assert not backend.seen("/app/sum")


short_timeouts = configure(
    nginx="client_header_timeout 2s; client_body_timeout 2s; send_timeout 2s; proxy_buffering off;",
    apache="Timeout 2")


@short_timeouts
@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_a_slow_preface_is_cut_off(host, tls):
    client = host.connect(tls, greet=False)
    client.send(h2.PREFACE[:10])
    client.wait_closed()


@short_timeouts
def test_a_header_block_that_trickles_is_cut_off(host, client):
    # Without a first request, httpd's wait for one would run out in the same instant.
    client.get("/small.bin")
    client.send(h2.frame(h2.HEADERS, 0, 3, b"\x82"))
    with contextlib.suppress(ConnectionError):
        for _ in range(50):
            if not client.poll(lambda: client.goaways, 0.3):
                client.send(h2.frame(h2.CONTINUATION, 0, 3, b"\0\1a\1b"))
    client.wait_closed()
    assert client.goaways == [(1, h2.ENHANCE_YOUR_CALM)]


@short_timeouts
def test_a_body_that_stops_costs_its_stream(host, client, backend):
    host.expect_log(host.UPLOAD_TIMED_OUT)
    websocket = client.websocket()
    stream = client.request("/app/sum", "POST", body=b"start", end=False).wait()
    if host.name == "nginx":
        assert (stream.status, stream.error) == (None, h2.CANCEL)
    else:
        assert (stream.status, stream.ended) == (408, True)
    assert websocket.echo() and all(visit.body is None for visit in backend.visits)


@short_timeouts
def test_a_slow_but_steady_transfer_is_not_cut_off(host):
    client = host.connect(window=20000, refill=False)
    upload, download = client.request("/app/sum", "POST", end=False), client.request("/large.bin")
    for _ in range(12):
        client.idle(0.25)
        upload.send(pattern(2000))
        download.grant(20000)
    upload.send(b"", end=True)
    download.grant(MIB)
    assert upload.wait().status == 200 and download.wait().body == FILES["large.bin"]


@short_timeouts
@pytest.mark.parametrize("path", ["/large.bin", "/app/download"])
def test_a_window_held_shut_costs_its_stream(host, backend, path):
    client = host.connect(window=0)
    websocket = client.websocket()
    stream = client.request(path).wait()
    assert stream.error == h2.CANCEL
    host.wait_log(path, "access.log")
    websocket.grant(100)
    assert websocket.echo() and all(visit.wait_gone() for visit in backend.seen(path))


@short_timeouts
def test_a_window_opened_a_byte_at_a_time_is_cut_off(host):
    client = host.connect(window=1, refill=False)
    stream, deadline = client.request("/large.bin"), time.monotonic() + 15
    with contextlib.suppress(ConnectionError):
        while not client.poll(lambda: stream.over or client.goaways, 0.01):
            assert time.monotonic() < deadline, f"it still runs after {len(stream.body)} bytes"
            stream.grant(1)
    assert stream.error == h2.CANCEL and not stream.ended and not client.goaways


@short_timeouts
def test_a_client_that_never_reads_its_socket_is_cut_off(host, backend):
    client = host.connect(window=h2.MAX_WINDOW, receive_buffer=4096)
    client.request("/app/download")
    backend.visit("/app/download").wait_gone()
    client.wait_closed()


@configure(nginx="keepalive_timeout 1s;", apache="KeepAliveTimeout 1")
def test_an_idle_connection_is_closed_with_goaway(client):
    assert client.get("/small.bin").status == 200
    client.wait_closed()
    assert client.goaways[-1] == (1, h2.NO_ERROR)


def test_stalled_downloads_cost_little_and_starve_no_one(host):
    with unharmed(host, 32 * MIB):
        for client in [host.connect(window=0) for _ in range(4)]:
            for stream in [client.request("/large.bin") for _ in range(100)]:
                stream.wait_head()


def test_clients_that_vanish_leave_nothing_behind(host, backend):
    def churn(rounds):
        for number in range(rounds):
            client = host.connect(tls=number % 4 == 0, window=20000)
            with client.one_write():
                streams = [client.extended_connect(), client.request("/large.bin"),
                           client.request("/app/download"), client.request("/app/manual")]
            streams[number % 3].wait_head()
            client.close(abort=number % 2)
        host.wait_log("/large.bin", "access.log", rounds)
        for visit in backend.visits:
            visit.wait_gone()
        return settled(host.descriptors)

    descriptors = churn(40)
    before = host.memory()
    assert churn(120) <= descriptors
    host.assert_memory_within(before, 4 * MIB)
