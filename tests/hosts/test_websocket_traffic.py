"""An open WebSocket: its frames, the message limit, and idling."""
import random
import time

import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.fixtures import configure, places
from harness.util import IN_FLIGHT, settled, until

limited = configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1024")
pinging = configure(nginx="h2ws_ping 1s;", apache="H2WSPing 1")


def test_any_split_of_the_bytes_passes_unchanged(open_sink):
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

    rng, (websocket, visit) = random.Random(1), open_sink()
    websocket.answers_pings = False
    upward, downward = frames(True), frames(False)
    for piece in split(upward):
        websocket.send(piece)
    for piece in split(downward):
        visit.send(piece)
    websocket.wait_for(lambda: len(websocket.received.frames) == 27)
    assert websocket.raw == downward
    assert len(visit.wait_frames(27)) == 27 and visit.raw == upward


def test_a_frame_flows_before_it_is_complete(open_sink):
    websocket, visit = open_sink()
    websocket.send(ws.head(ws.BINARY, 1 << 40) + b"start")
    visit.send(ws.head(ws.BINARY, 1 << 40, masked=False) + b"start")
    websocket.wait_for(lambda: websocket.received.rest.endswith(b"start"))
    until(lambda: visit.raw.endswith(b"start"))
    assert not websocket.over


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "plain"])
def test_a_frame_that_comes_while_the_backend_decides_needs_no_other(host, backend, transport, tls):
    websocket = host.begin_websocket(transport, "/ws/manual", tls)
    visit = backend.visit("/ws/manual")
    websocket.send_frame(ws.TEXT, b"early")
    assert host.websocket(transport).echo()
    visit.upgrade()
    assert visit.wait_frames(1) == [(ws.TEXT, b"early")]


@configure(nginx="h2ws_strict on;", apache="H2WSStrict on")
def test_a_negotiated_extension_passes_even_in_strict_mode(host, backend, transport):
    extension = [("sec-websocket-extensions", "permessage-deflate")]
    websocket = host.begin_websocket(transport, "/ws/manual", fields=extension)
    visit, frame = backend.visit("/ws/manual"), ws.frame(ws.TEXT, b"\xf2\0\0", reserved=4)
    visit.upgrade(extension, ws.frame(ws.TEXT, b"\xf2\0\0", reserved=4, masked=False))
    websocket.send(frame)
    assert websocket.receive() == (ws.TEXT, b"\xf2\0\0")
    assert visit.wait_frames(1) and visit.raw == frame


@limited
def test_a_message_past_the_limit_closes_with_1009(host, open_sink):
    # The rest of the longest one still comes when the client has long been told.
    for sizes in ([1025], [512, 512, 1], [5 << 20]):
        websocket, visit = open_sink()
        for index, size in enumerate(sizes):
            websocket.send_frame(ws.CONTINUATION if index else ws.BINARY, bytes(size),
                                 last=index == len(sizes) - 1, key=bytes(4))
        assert websocket.receive() == (ws.CLOSE, ws.code(1009))
        websocket.send_close(1009)
        frames = visit.wait_gone().received.frames
        assert [len(data) for _, data in frames[:-1]] == sizes[:-1]
        assert frames[-1] == (ws.CLOSE, ws.code(1009)) and websocket.wait().ended
    assert len(host.wait_log("WebSocket message over 1024 bytes", count=3)) == 3


@limited
def test_the_limit_counts_one_message_from_the_client(open_sink):
    websocket, visit = open_sink()
    for _ in range(3):
        websocket.send_frame(ws.BINARY, bytes(1000), last=False)
        websocket.send_frame(ws.PING, bytes(125))
        websocket.send_frame(ws.CONTINUATION, bytes(24))
    visit.wait_frames(9)
    visit.send_frame(ws.BINARY, bytes(5000))
    assert websocket.receive() == (ws.BINARY, bytes(5000))


@configure(nginx="client_max_body_size 1k; client_body_timeout 1s; client_header_timeout 1s;"
                 "send_timeout 1s; keepalive_timeout 1s;",
           apache=dict(modules=["reqtimeout"],
                       config="LimitRequestBody 1024\nTimeout 1\nKeepAliveTimeout 1\n"
                              "RequestReadTimeout header=1 body=1"))
def test_request_limits_and_timers_do_not_apply(host):
    idle = [host.websocket(transport) for transport in ("h2", "http1")]
    held = host.connect(window=10, refill=False).websocket()
    held.send_frame(ws.BINARY, pattern(5000))
    assert all(websocket.echo(pattern(100000)) for websocket in idle)
    idle[0].idle(2.5)
    held.grant(10000)
    assert all(websocket.echo() for websocket in idle)
    assert held.receive() == (ws.BINARY, pattern(5000))


@places(pinged="ping 2s")
@configure(proxy_timeout=4, apache="Timeout 4")
def test_the_proxy_timeout_ends_only_a_silent_websocket_without_pings(side_by_side):
    def silent(open_sink):
        websocket, visit = open_sink()
        assert websocket.wait().ended and not websocket.raw and not visit.wait_gone().raw

    def sending(open_sink):
        websocket, visit = open_sink()
        for _ in range(10):
            websocket.send_frame(ws.TEXT)
            assert not websocket.poll(lambda: websocket.over, 0.5)

    def receiving(open_sink):
        websocket, visit = open_sink()
        for _ in range(10):
            visit.send_frame(ws.TEXT)
            assert not websocket.poll(lambda: websocket.over, 0.5)

    def pinged(open_sink):
        websocket, visit = open_sink("/pinged", "echo")
        websocket.wait_for(lambda: len(websocket.received.frames) == 3, "three Pings")
        assert [opcode for opcode, _ in websocket.received.frames] == [ws.PING] * 3
        assert websocket.echo()
        # The client's Pongs reach the backend, which must ignore them (RFC 6455 5.5.3).
        assert [frame for frame in visit.received.frames if frame[0] != ws.PONG] == \
            [(ws.BINARY, b"hello")]

    side_by_side(silent, sending, receiving, pinged)


@pinging
def test_a_client_that_stops_answering_pings_is_dropped(open_sink, transport):
    dead, visit = open_sink()
    dead.answers_pings = False
    assert dead.wait().error == {"h2": h2.CANCEL, "http1": None}[transport]
    assert [opcode for opcode, _ in dead.received.frames] == [ws.PING]
    assert not visit.wait_gone().raw


@pinging
def test_a_ping_never_splits_a_frame(open_sink):
    websocket, visit = open_sink()
    frame = ws.frame(ws.BINARY, pattern(100), masked=False)
    visit.send(frame[:50])
    websocket.idle(1.5)
    visit.send(frame[50:])
    assert websocket.receive() == (ws.BINARY, pattern(100))
    websocket.wait_for(lambda: websocket.received.frames[-1][0] == ws.PING, "the Ping")


def test_a_side_that_does_not_read_holds_the_other_back_and_loses_nothing(host, open_sink):
    assert open_sink(route="echo")[0].echo(bytes(100000))
    before = host.memory()
    (slow, firehose), (fast, deaf) = open_sink(route="firehose"), open_sink(route="deaf")
    data = b"".join(ws.head(ws.BINARY, 50000) + pattern(50000, offset)
                    for offset in range(IN_FLIGHT // 50000))
    sent = fast.send(data, stall=0.5)
    assert sent < len(data) and settled(lambda: firehose.sent, 0.2) < IN_FLIGHT
    host.assert_memory_within(before, 8 << 20)
    deaf.listening.set()
    fast.send(data[sent:sent + 100000])
    until(lambda: len(deaf.raw) == sent + 100000, "the rest at the backend")
    assert deaf.raw == data[:sent + 100000]
    for offset in range(0, firehose.sent + 100000, 50000):
        assert slow.receive() == (ws.BINARY, pattern(50000, offset))


@configure(nginx="h2ws_ping 2s;", apache="H2WSPing 2")
def test_a_ping_does_not_end_a_client_that_cannot_answer_yet(side_by_side):
    def reads_slowly(open_sink):
        """The Ping is far behind in the output."""
        websocket, visit = open_sink(route="firehose", receive_buffer=16384)
        for offset in range(0, 1250000, 50000):
            assert websocket.receive() == (ws.BINARY, pattern(50000, offset))
            time.sleep(0.2)
        assert not visit.gone

    def has_a_backend_that_does_not_read(open_sink):
        """The Pong could not be taken."""
        websocket, visit = open_sink(route="deaf")
        websocket.answers_pings = False
        websocket.send(ws.head(ws.BINARY, 1 << 40) + bytes(30 << 20), stall=0.5)
        assert not websocket.poll(lambda: websocket.over, 4.5)

    side_by_side(reads_slowly, has_a_backend_that_does_not_read)
