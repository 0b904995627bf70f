"""Frames that break RFC 6455, and bytes that are no frames: who passes them, and who refuses."""
from harness import ws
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


def exchange(websocket, visit, data):
    """Sends `data` each way. Each end must get just that, behind what it had."""
    websocket.answers_pings = False
    up, down = visit.raw + data, websocket.raw + data
    websocket.send(data)
    until(lambda: len(visit.raw) >= len(up), "the bytes at the backend")
    visit.send(data)
    websocket.wait_for(lambda: len(websocket.raw) >= len(down) or websocket.over)
    assert visit.raw == up and websocket.raw == down


def assert_refused(open_sink, name, data):
    websocket, visit = open_sink()
    websocket.send(ws.frame(ws.TEXT, b"good") + data)
    assert websocket.wait().received.frames == [(ws.CLOSE, ws.code(1002))], name
    received = visit.wait_gone().received
    assert received.frames == [(ws.TEXT, b"good"), (ws.CLOSE, ws.code(1002))], name
    assert not received.rest


@limited
def test_odd_frames_pass_unchanged_even_under_a_limit(open_sink):
    websocket, visit = open_sink()
    for frame in ODD_FRAMES.values():
        exchange(websocket, visit, frame)


def test_any_close_code_passes_with_its_reason(open_sink):
    for name, payload in ODD_CLOSES.items():
        websocket, visit = open_sink()
        visit.send_frame(ws.CLOSE, payload)
        assert websocket.receive() == (ws.CLOSE, payload)
        websocket.send_frame(ws.CLOSE, payload)
        assert visit.wait_gone().received.frames == [(ws.CLOSE, payload)]
        assert websocket.wait().ended


def test_bytes_that_are_no_frames_pass_unchanged(open_sink):
    for name, data in NO_FRAMES.items():
        websocket, visit = open_sink()
        exchange(websocket, visit, data)
        exchange(websocket, visit, pattern(200000))
        visit.close()
        assert websocket.wait().ended


def test_a_single_byte_passes_at_once(open_sink):
    exchange(*open_sink(), b"\x05")


def test_what_follows_a_close_passes(open_sink):
    websocket, visit = open_sink()
    exchange(websocket, visit, ws.frame(ws.CLOSE, ws.code(1000)) + b"more")
    exchange(websocket, visit, pattern(200000))


@configure(nginx="h2ws_ping 1s;", apache="H2WSPing 1")
def test_nothing_is_added_to_a_pipe(open_sink, transport):
    """The backend has sent nothing, so a Ping or a Close would find a place between frames."""
    pipe, visit = open_sink()
    pipe.send(BANNER)
    pinged, _ = open_sink()
    pinged.wait_for(lambda: len(pinged.received.frames) == 2, "two Pings on the other socket")
    pipe.idle(0.05)
    assert not pipe.raw and not pipe.over
    pipe.reset() if transport == "h2" else pipe.disconnect()
    assert visit.wait_gone().raw == BANNER


@only("apache")
def test_the_end_of_a_pipes_input_reaches_a_backend_that_waits_for_it(open_sink):
    """mod_proxy passes it on too. nginx ends the whole tunnel."""
    pipe, _ = open_sink(route="tally", tls=False)
    pipe.send(BANNER, end=True)
    assert pipe.wait().raw == b"%d bytes" % len(BANNER)


@limited
def test_a_client_under_a_limit_gets_1002_for_what_is_no_frame(open_sink):
    for name, data in NO_FRAMES.items():
        assert_refused(open_sink, name, data + bytes(2000))


@limited
def test_a_limit_holds_for_what_comes_before_the_101(host, backend, transport):
    long = ws.frame(ws.BINARY, bytes(5000))
    cases = [(long, 1, 1009), (long, 100, 1009), (long, 5008, 1009), (BANNER + long, 5022, 1002)]
    for number, (data, early, code) in enumerate(cases):
        websocket = host.begin_websocket(transport, f"/ws/{number}/manual", early=data[:early])
        visit = backend.visit(f"/ws/{number}/manual")
        visit.upgrade()
        websocket.wait_head().send(data[early:])
        assert websocket.receive() == (ws.CLOSE, ws.code(code))
        assert visit.wait_frames(1) == [(ws.CLOSE, ws.code(code))] and len(visit.raw) == 8
    assert len(host.wait_log("WebSocket message over 1024 bytes", count=3)) == 3


@limited
def test_a_limit_holds_when_the_backend_sends_no_frames(host, open_sink):
    websocket, visit = open_sink()
    visit.send(BANNER)
    websocket.wait_for(lambda: websocket.raw)
    websocket.send_frame(ws.BINARY, bytes(1025))
    assert websocket.wait().ended and websocket.raw == BANNER
    assert visit.wait_gone().raw == b""
    host.wait_log("WebSocket message over 1024 bytes")


@strict
def test_in_strict_mode_a_bad_frame_closes_its_websocket_with_1002(open_sink):
    closes = {name: ws.frame(ws.CLOSE, payload) for name, payload in ODD_CLOSES.items()}
    for name, data in {**ODD_FRAMES, **closes, **NO_FRAMES}.items():
        assert_refused(open_sink, name, data)


@strict
def test_in_strict_mode_a_bad_frame_from_the_backend_is_not_passed_on(host, open_sink):
    websocket, visit = open_sink()
    visit.send(ws.frame(ws.TEXT, b"good", masked=False) + b"HTTP/1.1 500")
    assert websocket.receive() == (ws.TEXT, b"good")
    assert websocket.receive() == (ws.CLOSE, ws.code(1002))
    assert visit.wait_frames(1) == [(ws.CLOSE, ws.code(1002))]
    assert not websocket.received.rest
    host.wait_log("backend broke WebSocket framing with reserved bits")


@limited
def test_close_waits_for_the_end_of_the_frame_in_flight(host, open_sink):
    websocket, visit = open_sink()
    frame = ws.frame(ws.BINARY, pattern(5000), masked=False)
    visit.send(frame[:2000])
    websocket.wait_for(lambda: websocket.received.rest)
    websocket.send(BANNER)
    host.wait_log("broke WebSocket framing")
    visit.send(frame[2000:])
    assert websocket.receive() == (ws.BINARY, pattern(5000))
    assert websocket.receive() == (ws.CLOSE, ws.code(1002))


@strict
@limited
def test_a_refusal_spares_the_other_streams(host, client):
    host.expect_log("WebSocket message over 1024 bytes")
    sibling = client.websocket()
    for data, code in [(BANNER, 1002), (ws.frame(ws.BINARY, bytes(1025)), 1009)]:
        websocket = client.websocket("/ws/sink")
        websocket.send(data)
        assert websocket.receive() == (ws.CLOSE, ws.code(code)) and sibling.echo()
