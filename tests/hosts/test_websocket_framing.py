"""Frames that break RFC 6455, and bytes that are no frames: who passes them, and who refuses."""
import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.fixtures import configure, only
from harness.util import until

strict = configure(nginx="h2ws_strict on;", apache="H2WSStrict on")
limited = configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1024")

BANNER = b"SSH-2.0-test\r\n"
ODD_FRAMES = {
    "unmasked": ws.frame(ws.TEXT, b"odd", masked=False),
    "reserved-bit-without-an-extension": ws.frame(ws.TEXT, b"odd", reserved=4),
    "padded-length": b"\x81\xfe\0\3\0\0\0\0odd",
}
ODD_CLOSES = {"one-byte": b"\3", "401": ws.code(401, b"log in"), "1005": ws.code(1005),
              "2000": ws.code(2000, b"\xff")}
NO_FRAMES = {
    "banner": BANNER,
    "reserved-opcode": ws.frame(3, b"bad"),
    "reserved-control-opcode": ws.frame(11, b"bad"),
    "fragmented-ping": ws.frame(ws.PING, b"bad", last=False),
    "long-ping": ws.frame(ws.PING, b"bad" * 42),
    "continuation-of-nothing": ws.frame(ws.CONTINUATION, b"bad"),
    "negative-length": ws.head(ws.BINARY, 1 << 63),
}


def open_sink(client, backend, name):
    websocket = client.websocket(f"/ws/sink?{name}")
    websocket.answers_pings = False
    return websocket, backend.visit(f"/ws/sink?{name}")


def came(websocket):
    return b"".join(frame.payload for frame in websocket.of(h2.DATA))


def exchange(websocket, visit, data):
    """Sends `data` each way. Each end must get just that, behind what it had."""
    up, down = visit.raw + data, came(websocket) + data
    websocket.send(data)
    until(lambda: len(visit.raw) >= len(up), "the bytes at the backend")
    visit.send(data)
    websocket.client.wait(lambda: len(came(websocket)) >= len(down) or websocket.over)
    assert visit.raw == up and came(websocket) == down


def assert_refused(client, backend, name, data):
    websocket, visit = open_sink(client, backend, name)
    websocket.send(ws.frame(ws.TEXT, b"good") + data)
    assert websocket.wait().received.frames == [(ws.CLOSE, ws.code(1002))], name
    received = visit.wait_gone().received
    assert received.frames == [(ws.TEXT, b"good"), (ws.CLOSE, ws.code(1002))], name
    assert not received.rest


@limited
def test_odd_frames_pass_unchanged_even_under_a_limit(client, backend):
    websocket, visit = open_sink(client, backend, "odd")
    for frame in ODD_FRAMES.values():
        exchange(websocket, visit, frame)


def test_any_close_code_passes_with_its_reason(client, backend):
    for name, payload in ODD_CLOSES.items():
        websocket, visit = open_sink(client, backend, name)
        visit.send_frame(ws.CLOSE, payload)
        assert websocket.receive() == (ws.CLOSE, payload)
        websocket.send_frame(ws.CLOSE, payload)
        assert visit.wait_gone().received.frames == [(ws.CLOSE, payload)]
        assert websocket.wait().ended


def test_bytes_that_are_no_frames_pass_unchanged(client, backend):
    for name, data in NO_FRAMES.items():
        websocket, visit = open_sink(client, backend, name)
        exchange(websocket, visit, data)
        exchange(websocket, visit, pattern(200000))
        visit.close()
        assert websocket.wait().ended


def test_a_single_byte_passes_at_once(client, backend):
    exchange(*open_sink(client, backend, "byte"), b"\x05")


def test_what_follows_a_close_passes(client, backend):
    websocket, visit = open_sink(client, backend, "close")
    exchange(websocket, visit, ws.frame(ws.CLOSE, ws.code(1000)) + b"more")
    exchange(websocket, visit, pattern(200000))


@configure(nginx="h2ws_ping 1s;", apache="H2WSPing 1")
def test_nothing_is_added_to_a_pipe(client, backend):
    """The backend has sent nothing, so a Ping or a Close would find a place between frames."""
    pipe, visit = open_sink(client, backend, "pipe")
    pipe.send(BANNER)
    pinged = client.websocket("/ws/sink")
    client.wait(lambda: len(pinged.received.frames) == 2, "two Pings on the other socket")
    assert not came(pipe) and not pipe.over
    pipe.reset()
    assert visit.wait_gone().raw == BANNER


@only("apache")
def test_the_end_of_a_pipes_input_reaches_a_backend_that_waits_for_it(client, backend):
    """mod_proxy passes it on too. nginx ends the whole tunnel."""
    pipe = client.websocket("/ws/tally")
    pipe.send(BANNER, end=True)
    assert came(pipe.wait()) == b"%d bytes" % len(BANNER)


@limited
def test_a_client_under_a_limit_gets_1002_for_what_is_no_frame(client, backend):
    for name, data in NO_FRAMES.items():
        assert_refused(client, backend, name, data + bytes(2000))


@limited
@pytest.mark.parametrize("early, code", [(ws.frame(ws.BINARY, bytes(1025)), 1009),
                                         (BANNER + bytes(1025), 1002)], ids=["long", "no-frame"])
def test_a_limit_holds_for_what_comes_before_the_101(host, client, backend, early, code):
    websocket = client.extended_connect("/ws/manual")
    websocket.send(early)
    client.sync()
    visit = backend.visit("/ws/manual")
    visit.upgrade()
    assert websocket.receive() == (ws.CLOSE, ws.code(code))
    websocket.send_close(code, end=True)
    assert len(visit.wait_gone().raw) == 8 and visit.received.close_codes == [code]
    if code == 1009:
        host.wait_log("WebSocket message over 1024 bytes")


@limited
def test_a_limit_holds_when_the_backend_sends_no_frames(host, client, backend):
    websocket, visit = open_sink(client, backend, "banner")
    visit.send(BANNER)
    client.wait(lambda: came(websocket))
    websocket.send_frame(ws.BINARY, bytes(1025))
    assert websocket.wait().ended and came(websocket) == BANNER
    assert visit.wait_gone().raw == b""
    host.wait_log("WebSocket message over 1024 bytes")


@strict
def test_in_strict_mode_a_bad_frame_closes_its_websocket_with_1002(client, backend):
    sibling = client.websocket()
    closes = {name: ws.frame(ws.CLOSE, payload) for name, payload in ODD_CLOSES.items()}
    for name, data in {**ODD_FRAMES, **closes, **NO_FRAMES}.items():
        assert_refused(client, backend, name, data)
    assert sibling.echo()


@strict
def test_in_strict_mode_a_bad_frame_from_the_backend_is_not_passed_on(host, client, backend):
    websocket, visit = open_sink(client, backend, "bad")
    visit.send(ws.frame(ws.TEXT, b"good", masked=False) + b"HTTP/1.1 500")
    assert websocket.receive() == (ws.TEXT, b"good")
    assert websocket.receive() == (ws.CLOSE, ws.code(1002))
    assert visit.wait_frames(1) == [(ws.CLOSE, ws.code(1002))]
    assert not websocket.received.rest and client.websocket().echo()
    host.wait_log("backend broke WebSocket framing with reserved bits")


@limited
def test_close_waits_for_the_end_of_the_frame_in_flight(client, backend):
    websocket, visit = open_sink(client, backend, "flight")
    frame = ws.frame(ws.BINARY, pattern(5000), masked=False)
    visit.send(frame[:2000])
    client.wait(lambda: websocket.received.rest)
    websocket.send(BANNER)
    client.sync()
    visit.send(frame[2000:])
    assert websocket.receive() == (ws.BINARY, pattern(5000))
    assert websocket.receive() == (ws.CLOSE, ws.code(1002))
