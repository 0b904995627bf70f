"""The message rate: by back-pressure, or with Close 1008."""
import time
from functools import partial

from harness import ws
from harness.backend import pattern
from harness.fixtures import configure, places
from harness.util import IN_FLIGHT, at_once, until

SLOWED = r"more WebSocket messages than \d+ in \d+ ms with a burst of \d+, and is slowed down"
CLOSED = r"more WebSocket messages than \d+ in \d+ ms with a burst of \d+, and is closed"
POLICY = (ws.CLOSE, ws.code(1008))


def numbered(count, size=10):
    return [(ws.BINARY, pattern(size, number)) for number in range(count)]


def joined(messages):
    return b"".join(ws.frame(*message) for message in messages)


@places(slow="message_rate 100/s burst=10")
def test_messages_wait_in_order_and_none_is_lost(host, open_sink):
    def stays(websocket, visit):
        assert [websocket.receive() for _ in messages] == messages

    def closes(websocket, visit):
        websocket.send_close()
        assert websocket.wait().received.frames == [*messages, (ws.CLOSE, ws.code(1000))]

    def hangs_up(websocket, visit):
        websocket.hang_up()
        assert visit.wait_gone().received.frames == messages

    def play(case):
        websocket, visit = open_sink("/slow", "echo", tls=case is not hangs_up)
        start = time.monotonic()
        websocket.send(joined(messages))
        case(websocket, visit)
        assert time.monotonic() - start > 0.95

    messages = numbered(110, 2000)
    at_once(play, [stays, closes, hangs_up])
    assert len(host.wait_log(SLOWED, count=3)) == 3


@places(slow="message_rate 1/m burst=3")
def test_a_flood_takes_no_memory_and_holds_up_nobody(host, open_sink, transport):
    assert host.websocket(transport).echo(bytes(100000))
    before, flood = host.memory(), ws.frame(ws.BINARY, bytes(100)) * (IN_FLIGHT // 100)
    websocket, visit = open_sink("/slow")
    assert websocket.send(flood, stall=0.5) < len(flood)
    host.assert_memory_within(before, 2 << 20)
    if transport == "h2":
        assert websocket.client.websocket().echo(pattern(500000))
    visit.send_frame(ws.TEXT, b"the other way")
    assert websocket.receive() == (ws.TEXT, b"the other way")
    assert len(visit.wait_frames(3)) == 3 and not visit.received.rest
    assert len(host.wait_log(SLOWED)) == 1


@places(slow="message_rate 10/m burst=1", pinged="message_rate 10/m burst=1; ping 2s")
@configure(proxy_timeout=3, apache="Timeout 3")
def test_the_wait_is_held_against_nobody(host, side_by_side):
    """The second message waits for 6 s, and any Pong behind it."""
    def stays(place, size, open_sink):
        websocket, visit = open_sink(place, "echo")
        websocket.send(joined(messages := numbered(2, size)))
        assert [websocket.receive() for _ in messages] == messages

    def leaves(open_sink):
        """Its backend would otherwise have 5 s to take the rest."""
        websocket, visit = open_sink("/slow")
        websocket.send(joined(numbered(2)))
        visit.wait_frames(1)
        websocket.disconnect()
        assert visit.wait_gone().received.frames == numbered(2)

    host.expect_log(SLOWED)
    side_by_side(partial(stays, "/slow", 10), partial(stays, "/pinged", 10),
                 partial(stays, "/pinged", 200000), leaves)


@places(strict="message_rate 1/m burst=3 close")
def test_with_close_the_first_message_too_many_brings_1008(host, open_sink):
    fragments = [ws.frame(ws.TEXT, b"a", last=False), ws.frame(ws.CONTINUATION, b"b", last=False),
                 ws.frame(ws.CONTINUATION, b"c")]
    allowed = b"".join([*fragments, ws.frame(ws.PING), ws.frame(ws.BINARY, bytes(100000))])
    websocket, visit = open_sink("/strict")
    websocket.send(allowed)
    until(lambda: len(visit.raw) == len(allowed), "three messages")
    assert not websocket.poll(lambda: websocket.raw, 0.05)
    websocket.send(joined(numbered(20)))
    assert websocket.receive() == POLICY
    websocket.send_frame(*POLICY)
    assert websocket.wait().ended and visit.wait_gone().raw.startswith(allowed)
    assert visit.received.frames[5:] == [POLICY] and len(host.wait_log(CLOSED)) == 1


@places(slow="message_rate 1/m burst=3", strict="message_rate 1/m burst=3 close")
def test_a_rate_holds_from_the_first_byte_and_for_what_is_no_frame(host, backend, transport):
    def early(path, data):
        return host.begin_websocket(transport, path, early=data), backend.visit(path)

    websocket, visit = early("/strict/sink", joined(numbered(9)))
    assert websocket.receive() == POLICY and visit.wait_frames(4) == [*numbered(3), POLICY]
    websocket, visit = early("/slow/sink", joined(numbered(9)))
    host.wait_log(f"{CLOSED}|{SLOWED}", count=2)
    assert visit.wait_frames(3) == numbered(3)
    websocket, visit = early("/slow/broken/sink", b"SSH-2.0-test\r\n" + joined(numbered(9)))
    assert websocket.receive() == (ws.CLOSE, ws.code(1002))
    assert visit.wait_frames(1) == [(ws.CLOSE, ws.code(1002))] and len(visit.raw) == 8
