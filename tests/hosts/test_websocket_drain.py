"""A drain tells each client to come back, loses none of its messages, and lets the worker go."""
import itertools
import threading
import time

import pytest

from harness import ws
from harness.backend import pattern
from harness.fixtures import configure, places
from harness.util import at_once, until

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


@places(drained="drain 3s")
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
    assert max(times) - min(times) > 1.5 and len({round(told * 10) for told in times}) > 5


def keep_sending(websocket, until):
    """Returns the messages. Each is in two writes, so that a drain is likely to fall inside one."""
    sent = []
    while not until():
        sent.append((ws.BINARY, pattern(3000, len(sent))))
        frame = ws.frame(*sent[-1])
        websocket.send(frame[:1000])
        websocket.idle(0.005)
        websocket.send(frame[1000:])
    return sent


@places(drained="drain 1s", abrupt="drain 1s abrupt", slow="drain 1s; message_rate 50/s burst=1")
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

    host.expect_log("more WebSocket messages than 50 in 1000 ms")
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
def test_no_websocket_keeps_the_old_worker(host, open_sink):
    """None of the clients reads, answers or leaves."""
    def flood(peer):
        with pytest.raises(OSError):
            while True:
                peer.send_frame(ws.BINARY, bytes(50000))

    (silent, told), (stuck, halted), (pipe, piped), (_, flooding) = (
        open_sink("/drained", receive_buffer=4096) for _ in range(4))
    stuck.send(ws.frame(ws.TEXT, bytes(100))[:50])
    halted.send(ws.head(ws.BINARY, 100, masked=False) + b"half a frame")
    pipe.send(BANNER)
    until(lambda: piped.raw and halted.raw)
    threading.Thread(target=flood, args=[flooding], daemon=True).start()
    host.wait_exit(host.begin_reload())
    assert told.wait_gone().received.frames == [GOING_AWAY]
    assert silent.wait().received.frames == [RESTART]
    assert len(halted.wait_gone().raw) == 50 and stuck.wait().raw.endswith(b"half a frame")
    assert piped.wait_gone().raw == BANNER and not pipe.wait().raw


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
