"""A drain tells each client to come back, loses none of its messages, and lets the worker go."""
import itertools
import threading
import time

import pytest

from harness import ws
from harness.backend import pattern
from harness.fixtures import configure, places
from harness.util import PATIENCE, at_once, until

RESTART, GOING_AWAY = (ws.CLOSE, ws.code(1012)), (ws.CLOSE, ws.code(1001))
BANNER = b"SSH-2.0-test\r\n"


@pytest.fixture
def drain(host, open_sink):
    def run(*cases, **options):
        """Opens a socket for each (function, place), reloads, and runs the functions at once."""
        jobs = [(function, open_sink(place, **options)) for function, place in cases]
        # httpd's new child can take much of the drain to start, so this does not wait for it.
        old = host.begin_reload()
        results = at_once(lambda job: job[0](*job[1]), jobs)
        host.wait_exit(old)
        return results

    return run


@places(drained="drain 2s")
def test_close_1012_is_spread_over_the_time(drain):
    def answer(websocket, peer):
        assert websocket.receive() == RESTART
        told = time.monotonic()
        websocket.send_close(1012)
        assert websocket.wait().ended and websocket.received.frames == [RESTART]
        assert peer.wait_gone().received.frames == [RESTART]
        websocket.disconnect()
        return told

    times = drain(*[(answer, "/drained")] * 40, tls=False)
    assert max(times) - min(times) > 1 and len({round(told * 10) for told in times}) > 5


def keep_sending(websocket, is_done):
    """Returns the messages. Each is in two writes, so that a drain is likely to fall inside one."""
    sent = []
    while not is_done():
        sent.append((ws.BINARY, pattern(3000, len(sent))))
        frame = ws.frame(*sent[-1])
        websocket.send(frame[:1000])
        websocket.idle(0.005)
        websocket.send(frame[1000:])
    return sent


@places(drained="drain 500ms", abrupt="drain 500ms abrupt",
        slow="drain 500ms; message_rate 100/s burst=1")
def test_a_client_that_keeps_sending_loses_no_message(host, drain):
    def with_close(websocket, peer):
        sent = keep_sending(websocket, lambda: websocket.received.frames)
        crossing = [(ws.TEXT, b"%d" % number) for number in range(10)]
        websocket.send(b"".join(ws.frame(*frame) for frame in [*crossing, RESTART]))
        assert websocket.wait().received.frames == [RESTART]
        websocket.disconnect()
        assert peer.wait_gone().received.frames == [*sent, *crossing, RESTART]

    def without(websocket, peer):
        sent = keep_sending(websocket, lambda: websocket.over)
        assert websocket.ended and not websocket.raw
        assert peer.wait_gone().received.frames == [*sent, GOING_AWAY]
        websocket.disconnect()

    host.expect_log("more WebSocket messages than 100 in 1000 ms")
    drain(*[(with_close, "/drained"), (without, "/abrupt"), (with_close, "/slow")] * 2)


@places(drained="drain 500ms")
def test_the_close_comes_between_two_of_the_backends_frames(drain):
    def read(websocket, peer):
        for offset in itertools.count(step=50000):
            if (frame := websocket.receive()) == RESTART:
                break
            assert frame == (ws.BINARY, pattern(50000, offset))
            time.sleep(0.002)
        websocket.send_close(1012)
        assert websocket.wait().received.frames[-1] == RESTART and not websocket.received.rest
        websocket.disconnect()

    drain(*[(read, "/drained")] * 2, route="firehose", receive_buffer=65536)


@places(drained="drain 500ms")
@configure(nginx="send_timeout 3s;", apache="Timeout 3")
def test_no_websocket_keeps_the_old_worker(host, side_by_side):
    """None of the clients reads, answers or leaves."""
    def silent(open_sink):
        websocket, peer = open_sink("/drained")
        wait_exit()
        assert peer.wait_gone().received.frames == [GOING_AWAY]
        assert websocket.wait().received.frames == [RESTART]

    def inside_a_frame(open_sink):
        websocket, peer = open_sink("/drained")
        websocket.send(ws.frame(ws.TEXT, bytes(100))[:50])
        peer.send(ws.head(ws.BINARY, 100, masked=False) + b"half a frame")
        websocket.wait_for(lambda: websocket.raw)
        until(lambda: peer.raw)
        wait_exit()
        assert len(peer.wait_gone().raw) == 50 and websocket.wait().raw.endswith(b"half a frame")

    def pipe(open_sink):
        websocket, peer = open_sink("/drained")
        websocket.send(BANNER)
        until(lambda: peer.raw)
        wait_exit()
        assert peer.wait_gone().raw == BANNER and not websocket.wait().raw

    def flooded(open_sink):
        _, peer = open_sink("/drained", "firehose", receive_buffer=4096)
        wait_exit()
        peer.wait_gone()

    def wait_exit():
        all_ready.wait(PATIENCE)
        host.wait_exit(old)

    old, all_ready = host.workers(), threading.Barrier(8, host.begin_reload)
    side_by_side(silent, inside_a_frame, pipe, flooded)


@places(drained="drain 200ms")
def test_a_websocket_that_opens_in_the_old_worker_is_drained_too(host, backend, transport):
    witness = host.websocket(transport, "/drained/sink")
    websocket = host.begin_websocket(transport, "/drained/manual")
    visit = backend.visit("/drained/manual")
    old = host.begin_reload()
    assert witness.receive() == RESTART
    witness.disconnect()
    visit.upgrade()
    assert websocket.receive() == RESTART
    websocket.disconnect()
    host.wait_exit(old)


@places(drained="drain 200ms")
def test_a_drain_spares_the_websockets_of_other_locations(host, transport):
    drained, spared = host.websocket(transport, "/drained/sink"), host.websocket(transport)
    old = host.begin_reload()
    assert drained.receive() == RESTART
    spared.idle(0.3)
    assert spared.echo()
    drained.disconnect()
    spared.disconnect()
    host.wait_exit(old)
