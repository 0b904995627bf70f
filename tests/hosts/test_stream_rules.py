"""The stream rules of docs/rules.md, as a client sees them."""
import socket
import struct
import time

import pytest

from harness import h2
from harness.backend import digest, pattern
from harness.fixtures import configure
from harness.host import FILES

strict = configure(nginx="h2ws_strict on;", apache="H2WSStrict on")


def reset_in_the_same_read(client):
    stream = client.request("/app/manual")
    client.sync()
    return stream, h2.rst_stream(stream.id)


def reset_earlier(client):
    stream = client.request("/app/manual")
    client.sync()
    stream.reset()
    client.sync()
    return stream, b""


def answered(client):
    return client.get("/small.bin"), b""


def skipped(client):
    stream = client.new_stream()
    client.get("/small.bin")
    return stream, b""


WAYS_TO_CLOSE = [reset_in_the_same_read, reset_earlier, answered, skipped]


def late_headers(client, stream):
    """A block whose CONTINUATION adds x-late to the HPACK table."""
    block = client.encoder.encode([*client.head("/app/late"), ("x-late", "in step")])
    return h2.headers(stream.id, block, size=4)


def assert_connection_error(client, error):
    client.wait_closed()
    assert [code for _, code in client.goaways] == [error]
    assert client.frames[-1].type == h2.GOAWAY


@pytest.mark.parametrize("close", WAYS_TO_CLOSE)
def test_headers_on_a_closed_stream_are_decoded_and_dropped(client, backend, close):
    stream, before = close(client)
    earlier = list(stream.frames)
    client.send(before + late_headers(client, stream))
    assert client.get("/app/next", [("x-late", "in step")]).status == 200
    assert backend.visit("/app/next").headers["x-late"] == "in step"
    assert stream.frames == earlier and not client.goaways and not backend.seen("/app/late")


@strict
@pytest.mark.parametrize("close", WAYS_TO_CLOSE)
def test_strict_mode_ends_the_connection_for_late_headers(client, close):
    stream, before = close(client)
    client.send(before + late_headers(client, stream))
    assert_connection_error(client, h2.PROTOCOL_ERROR if close is skipped else h2.STREAM_CLOSED)


@strict
def test_strict_mode_ends_the_connection_for_data_after_a_reset(client):
    stream, _ = reset_earlier(client)
    client.send(h2.frame(h2.DATA, 0, stream.id, b"late"))
    assert_connection_error(client, h2.STREAM_CLOSED)


@strict
def test_strict_mode_still_drops_frames_after_the_servers_reset(host, client):
    host.expect_log(host.UPLOAD_ABANDONED)
    stream = client.request("/app/manual", "POST", end=False)
    client.send(h2.window_update(stream.id, 0))
    assert stream.wait().error == h2.PROTOCOL_ERROR
    client.send(h2.frame(h2.DATA, 0, stream.id, b"in flight"))
    stream.send_trailers([("x-late", "1")])
    assert client.get("/small.bin").status == 200 and not client.goaways


def test_a_request_reset_in_its_opening_read_is_never_seen(host, client, backend):
    with client.one_write():
        streams = [client.request(path) for path in ("/small.bin", "/app/cancelled") * 10]
        for stream in streams:
            stream.reset()
    client.get("/app/sum")
    host.wait_log("/app/sum", "access.log")
    assert not any(stream.frames for stream in streams)
    assert len(backend.visits) == len(host.lines("GET", "access.log")) == 1


def test_headers_on_a_half_closed_stream_end_the_connection(client):
    client.send(late_headers(client, client.request("/app/manual")))
    assert_connection_error(client, h2.STREAM_CLOSED)


def test_data_after_end_stream_that_beats_the_response_resets_the_stream(client):
    for _ in range(20):
        with client.one_write():
            stream = client.request("/small.bin")
            client.send(h2.frame(h2.DATA, 0, stream.id, b"late"))
        assert stream.wait().error == h2.STREAM_CLOSED and len(stream.frames) == 1


def test_data_after_end_stream_that_follows_the_response_ends_the_connection(client):
    client.send(h2.frame(h2.DATA, 0, client.get("/small.bin").id, b"late"))
    assert_connection_error(client, h2.STREAM_CLOSED)


def test_a_queued_reset_is_not_lost_behind_end_stream(host):
    client = host.connect(window=0)
    stream = client.request("/small.bin").wait_head()
    with client.one_write():
        stream.grant(5000)
        client.send(h2.frame(h2.DATA, 0, stream.id, b"late"))
    assert stream.wait().error == h2.STREAM_CLOSED and not stream.ended


def test_data_that_races_with_a_reset_returns_its_credit(host, client):
    host.expect_log(host.UPLOAD_ABANDONED)
    client.sync()
    for _ in range(client.room // 60000 + 20):
        stream = client.request("/app/manual", "POST", end=False)
        stream.reset()
        stream.send(bytes(60000))
    assert client.post("/app/sum", pattern(99999)).body == digest(pattern(99999))
    assert not client.goaways


@pytest.mark.parametrize("path", ["/large.bin", "/app/download"])
def test_nothing_follows_a_reset_download(host, backend, path):
    client = host.connect(window=20000, refill=False)
    stream = client.request(path)
    client.wait(lambda: len(stream.body) == 20000)
    earlier = list(stream.frames)
    with client.one_write():
        stream.grant(1 << 20)
        stream.reset()
    host.wait_log(path, "access.log")
    for visit in backend.visits:
        visit.wait_gone()
    assert client.get("/small.bin").status == 200 and stream.frames == earlier


def test_a_reset_lets_go_of_a_backend_that_has_not_answered(client, backend):
    stream = client.request("/app/manual")
    visit = backend.visit("/app/manual")
    stream.reset()
    visit.wait_gone()
    client.sync()
    assert not stream.frames


@pytest.mark.parametrize("payload, error", [(b"\0\0\0\0", h2.FRAME_SIZE_ERROR),
                                            (b"\0\0\0\5\7", h2.PROTOCOL_ERROR)],
                         ids=["short", "on-itself"])
def test_a_bad_priority_frame_ends_the_connection(client, payload, error):
    client.send(h2.frame(h2.PRIORITY, 0, 5, payload))
    assert_connection_error(client, error)


def test_open_streams_finish_after_the_clients_goaway(client, backend):
    stream, websocket = client.request("/app/manual"), client.websocket()
    client.send(h2.goaway())
    client.sync()
    backend.visit("/app/manual").respond(pattern(200000))
    assert stream.wait().ended and stream.body == pattern(200000) and websocket.echo()


def test_a_connection_error_closes_every_stream_and_sticks(client, backend):
    client.request("/app/manual")
    client.websocket()
    backend.visit("/app/manual")
    with client.one_write():
        client.send(h2.frame(h2.PING, 0, 0, b"short"))
        client.request("/app/late")
    assert_connection_error(client, h2.FRAME_SIZE_ERROR)
    assert client.goaways[0][0] == 3
    assert {visit.wait_gone().target for visit in backend.visits} == {"/app/manual", "/ws/echo"}


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_goaway_reaches_a_client_that_keeps_sending(host, tls):
    client = host.connect(tls)
    client.send(h2.frame(h2.DATA, 0, 0, b"x") + bytes(1 << 20))
    assert_connection_error(client, h2.PROTOCOL_ERROR)


def test_a_cleartext_client_that_half_closes_is_let_go(host, backend):
    client = host.connect(tls=False)
    client.websocket()
    client.sock.shutdown(socket.SHUT_WR)
    client.wait_closed()
    backend.visit("/ws/echo").wait_gone()


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
def test_input_may_come_a_byte_at_a_time(host, tls):
    client = host.connect(tls, greet=False)
    stream = client.new_stream()
    block = client.encoder.encode(client.head("/app/sum", "POST"))
    for byte in (h2.PREFACE + h2.settings({})
                 + h2.frame(h2.HEADERS, h2.PADDED | h2.HAS_PRIORITY, 1,
                            b"\3" + struct.pack(">IB", 0, 9) + block[:5] + bytes(3))
                 + h2.frame(h2.CONTINUATION, h2.END_HEADERS, 1, block[5:])
                 + h2.frame(h2.DATA, h2.PADDED | h2.END_STREAM, 1, b"\2abc\0\0")):
        client.send(bytes([byte]))
        time.sleep(0.002)
    assert stream.wait().body == digest(b"abc")


def test_unknown_frames_and_settings_are_ignored(client):
    client.send(h2.frame(200, 255, 0, b"?") + h2.frame(200, 0, 1) + h2.settings({0x1234: 5}))
    assert client.get("/small.bin").body == FILES["small.bin"]
