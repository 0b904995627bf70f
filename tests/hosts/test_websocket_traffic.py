"""An open WebSocket: its frames, the message limit, and idling."""
import random

import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.fixtures import configure
from harness.util import until

limited = configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1024")
pinging = configure(nginx="h2ws_ping 2s;", apache="H2WSPing 2")


def test_any_split_of_the_bytes_passes_unchanged(client, backend):
    def frames(masked):
        return b"".join([ws.frame(ws.TEXT, b"frag", masked=masked, last=False),
                         ws.frame(ws.PING, b"between", masked=masked),
                         ws.frame(ws.CONTINUATION, b"ment", masked=masked),
                         ws.frame(ws.PONG, b"unasked", masked=masked),
                         *(ws.frame(ws.BINARY, pattern(size), masked=masked)
                           for size in (0, 125, 126, 65535, 65536))]) * 3

    def split(data):
        at = 0
        while at < len(data):
            size = rng.choice([1, 2, 3, 7, 100, 9000])
            yield data[at:at + size]
            at += size

    rng, websocket = random.Random(1), client.websocket("/ws/sink")
    websocket.answers_pings = False
    visit, upward, downward = backend.visit("/ws/sink"), frames(True), frames(False)
    for piece in split(upward):
        websocket.send(piece)
    for piece in split(downward):
        visit.send(piece)
    client.wait(lambda: len(websocket.received.frames) == 27)
    assert b"".join(frame.payload for frame in websocket.of(h2.DATA)) == downward
    assert len(visit.wait_frames(27)) == 27 and visit.raw == upward


def test_a_frame_flows_before_it_is_complete(client, backend):
    websocket = client.websocket("/ws/sink")
    visit = backend.visit("/ws/sink")
    websocket.send(ws.head(ws.BINARY, 1 << 40) + b"start")
    visit.send(ws.head(ws.BINARY, 1 << 40, masked=False) + b"start")
    client.wait(lambda: websocket.received.rest.endswith(b"start"))
    until(lambda: visit.raw.endswith(b"start"))
    assert not websocket.over


def test_a_negotiated_extension_passes_through(client, backend):
    extension = [("sec-websocket-extensions", "permessage-deflate")]
    websocket = client.extended_connect("/ws/manual", extension)
    visit, frame = backend.visit("/ws/manual"), ws.frame(ws.TEXT, b"\xf2\0\0", reserved=4)
    visit.upgrade(extension, ws.frame(ws.TEXT, b"\xf2\0\0", reserved=4, masked=False))
    websocket.send(frame)
    assert websocket.receive() == (ws.TEXT, b"\xf2\0\0")
    assert visit.wait_frames(1) and visit.raw == frame


@limited
@pytest.mark.parametrize("sizes", [[1025], [512, 512, 1]], ids=["one-frame", "fragments"])
def test_a_message_past_the_limit_closes_with_1009(host, client, backend, sizes):
    host.expect_log("WebSocket message over 1024 bytes")
    sibling, websocket = client.websocket(), client.websocket("/ws/sink")
    for index, size in enumerate(sizes):
        websocket.send_frame(ws.CONTINUATION if index else ws.BINARY, bytes(size),
                             last=index == len(sizes) - 1)
    assert websocket.receive()[1][:2] == ws.code(1009)
    websocket.send_close(1009, end=True)
    frames = backend.visit("/ws/sink").wait_gone().received.frames
    assert [len(data) for _, data in frames[:-1]] == sizes[:-1]
    assert frames[-1] == (ws.CLOSE, ws.code(1009))
    assert sibling.echo()


@limited
def test_the_limit_counts_one_message_from_the_client(client, backend):
    websocket = client.websocket("/ws/sink")
    for _ in range(3):
        websocket.send_frame(ws.BINARY, bytes(1000), last=False)
        websocket.send_frame(ws.PING, bytes(125))
        websocket.send_frame(ws.CONTINUATION, bytes(24))
    visit = backend.visit("/ws/sink")
    visit.wait_frames(9)
    visit.send_frame(ws.BINARY, bytes(5000))
    assert websocket.receive() == (ws.BINARY, bytes(5000))


@configure(nginx="client_max_body_size 1k; client_body_timeout 1s; client_header_timeout 1s;"
                 "send_timeout 1s; keepalive_timeout 1s;",
           apache=dict(modules=["reqtimeout"],
                       config="LimitRequestBody 1024\nTimeout 1\nKeepAliveTimeout 1\n"
                              "RequestReadTimeout header=1 body=1"))
def test_request_limits_and_timers_do_not_apply(host):
    idle, stalled = host.connect(), host.connect(window=10, refill=False)
    websocket, held = idle.websocket(), stalled.websocket()
    held.send_frame(ws.BINARY, pattern(5000))
    assert websocket.echo(pattern(100000))
    idle.idle(2.5)
    held.grant(10000)
    assert websocket.echo() and held.receive() == (ws.BINARY, pattern(5000))


@configure(proxy_timeout=3, apache="Timeout 3")
def test_the_proxy_timeout_ends_only_a_silent_websocket(host, client, backend):
    sending, receiving = client.websocket("/ws/sink?up"), client.websocket("/ws/sink?down")
    silent = client.websocket("/ws/sink?silent")
    for _ in range(60):
        sending.send_frame(ws.TEXT)
        backend.visit("/ws/sink?down").send_frame(ws.TEXT)
        if client.poll(lambda: silent.over, 0.25):
            break
    assert (silent.ended, silent.error) == (True, None)
    assert backend.visit("/ws/sink?silent").wait_gone()
    client.sync()
    assert not sending.over and not receiving.over


@pinging
@configure(proxy_timeout=4, apache="Timeout 4")
def test_pings_carry_an_idle_websocket_past_the_proxy_timeout(client, backend):
    websocket = client.websocket()
    client.wait(lambda: len(websocket.received.frames) == 3, "three Pings")
    assert [opcode for opcode, _ in websocket.received.frames] == [ws.PING] * 3
    assert websocket.echo()
    # The client's Pongs reach the backend, which must ignore them (RFC 6455 5.5.3).
    frames = backend.visit("/ws/echo").received.frames
    assert [frame for frame in frames if frame[0] != ws.PONG] == [(ws.BINARY, b"hello")]


@pinging
def test_a_client_that_stops_answering_pings_is_dropped(client, backend):
    alive, dead = client.websocket(), client.websocket("/ws/sink")
    dead.answers_pings = False
    assert dead.wait().error == h2.CANCEL
    assert [opcode for opcode, _ in dead.received.frames] == [ws.PING]
    assert backend.visit("/ws/sink").wait_gone() and alive.echo()


@pinging
def test_a_ping_never_splits_a_frame(client, backend):
    websocket = client.websocket("/ws/sink")
    visit, frame = backend.visit("/ws/sink"), ws.frame(ws.BINARY, pattern(100), masked=False)
    visit.send(frame[:50])
    client.idle(2.5)
    visit.send(frame[50:])
    assert websocket.receive() == (ws.BINARY, pattern(100))
