"""Every way for a WebSocket to end, from both sides."""
import time

import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.fixtures import configure

GRACE = 5
GOING_AWAY = (ws.CLOSE, ws.code(1001))


def assert_clean_end(websocket):
    assert websocket.wait().ended
    if client := getattr(websocket, "client", None):
        client.sync()
    assert websocket.error is None


def test_the_client_closes_first(open_sink):
    websocket, peer = open_sink()
    websocket.send_close(4000)
    assert peer.wait_frames(1) == [(ws.CLOSE, ws.code(4000))]
    peer.send_frame(ws.TEXT, b"one more")
    assert websocket.receive() == (ws.TEXT, b"one more") and not websocket.ended
    peer.send_frame(ws.CLOSE, ws.code(4000))
    assert_clean_end(websocket)
    assert websocket.received.close_codes == peer.wait_gone().received.close_codes == [4000]


def test_the_end_waits_for_the_answer_to_the_backends_close(open_sink):
    for hangs_up in (False, True):
        websocket, peer = open_sink()
        peer.send_frame(ws.BINARY, pattern(30000))
        peer.send_frame(ws.CLOSE, ws.code(4001, b"bye"))
        if hangs_up:
            peer.close()
        assert websocket.receive() == (ws.BINARY, pattern(30000))
        assert websocket.receive() == (ws.CLOSE, ws.code(4001, b"bye"))
        websocket.idle(0.3)
        assert not websocket.over
        websocket.send_close(4001)
        assert_clean_end(websocket)
        assert hangs_up or peer.wait_frames(1) == [(ws.CLOSE, ws.code(4001))]


def test_both_close_at_once(open_sink):
    websocket, peer = open_sink()
    peer.send_frame(ws.CLOSE, ws.code(4001))
    websocket.send_close(4002)
    assert_clean_end(websocket)
    assert websocket.received.close_codes == [4001]
    assert peer.wait_gone().received.close_codes == [4002]


def test_a_half_closed_client_gets_the_rest(host, backend, transport):
    def answer(visit):
        visit.upgrade()
        next(opcode for opcode, _ in visit.read_frames() if opcode == ws.CLOSE)
        visit.send_frame(ws.BINARY, pattern(500000))
        visit.send_frame(ws.CLOSE, ws.code(1000))

    backend.routes["answer"] = answer
    websocket = host.websocket(transport, "/ws/answer", tls=False)
    websocket.send(ws.frame(ws.TEXT, b"question") + ws.frame(ws.CLOSE, ws.code(1000)), end=True)
    assert_clean_end(websocket)
    assert websocket.received.frames == [(ws.BINARY, pattern(500000)), (ws.CLOSE, ws.code(1000))]


def test_only_the_wait_for_a_clients_close_is_short(side_by_side):
    def a_client_that_does_not_answer_is_ended(open_sink):
        websocket, peer = open_sink()
        start = time.monotonic()
        peer.send_frame(ws.CLOSE, ws.code(1000))
        assert websocket.wait().ended and time.monotonic() - start > GRACE - 0.5
        assert not peer.wait_gone().raw

    def a_slow_answer_of_the_backend_arrives(open_sink):
        websocket, peer = open_sink()
        websocket.send_close()
        websocket.idle(GRACE + 1)
        peer.send_frame(ws.CLOSE, ws.code(1000))
        assert websocket.receive() == (ws.CLOSE, ws.code(1000))
        assert_clean_end(websocket)

    def a_backends_last_messages_outwait_a_slow_client(open_sink):
        websocket, peer = open_sink(receive_buffer=4096)
        peer.send_frame(ws.BINARY, pattern(300000))
        peer.send_frame(ws.CLOSE, ws.code(1000))
        peer.close()
        time.sleep(GRACE + 1)
        assert websocket.receive() == (ws.BINARY, pattern(300000))
        assert websocket.receive() == (ws.CLOSE, ws.code(1000))

    side_by_side(a_client_that_does_not_answer_is_ended, a_slow_answer_of_the_backend_arrives,
                 a_backends_last_messages_outwait_a_slow_client)


def test_last_messages_reach_the_backend_when_the_client_hangs_up(open_sink):
    messages = [(ws.BINARY, pattern(2000, number)) for number in range(25)]
    for route in ("sink", "echo"):
        websocket, peer = open_sink(route=route, tls=False)
        websocket.send(b"".join(ws.frame(*message) for message in messages))
        websocket.hang_up()
        assert peer.wait_gone().received.frames == messages


def test_a_lost_connection_closes_the_backend_without_a_close(open_sink):
    for abort in (False, True):
        websocket, peer = open_sink()
        websocket.disconnect(abort)
        assert peer.wait_gone().raw == b""


def test_the_client_gets_all_that_a_backend_sent_before_it_died(host, open_sink):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    for abort in (False, True):
        for tail in (b"", ws.head(ws.BINARY, 100, masked=False) + b"cut"):
            websocket, peer = open_sink()
            peer.send(ws.frame(ws.TEXT, b"last", masked=False) + tail)
            assert websocket.receive() == (ws.TEXT, b"last")
            peer.close(abort)
            assert_clean_end(websocket)
            assert websocket.received.rest == tail and websocket.received.close_codes == []


# ---- What only a stream can do ----

@pytest.fixture
def websocket(client):
    return client.websocket("/ws/sink")


@pytest.fixture
def peer(websocket, backend):
    """The backend's end of `websocket`."""
    return backend.visit("/ws/sink")


def test_a_stream_that_is_half_ended_is_given_five_seconds(host, client, backend):
    half_closed, never_ended, slow = map(client.websocket,
                                         ["/ws/sink?half", "/ws/echo", "/ws/sink?slow"])
    held = host.connect(window=100, refill=False).websocket("/ws/sink?held")
    visit = backend.visit("/ws/sink?held")
    visit.send_frame(ws.BINARY, pattern(30000))
    visit.send_frame(ws.CLOSE, ws.code(1000))
    visit.close()
    start = time.monotonic()
    slow.send_close(end=True)
    half_closed.send(b"", end=True)
    never_ended.send_close()
    client.wait(lambda: half_closed.over or never_ended.error is not None)
    assert time.monotonic() - start > GRACE - 0.5
    client.wait(lambda: half_closed.over and never_ended.error is not None)
    assert half_closed.ended and never_ended.ended and never_ended.error == h2.NO_ERROR
    assert [visit.wait_gone().received.close_codes for visit in backend.visits[:2]] == [[], [1000]]

    # Neither a backend that owes an answer nor a client whose window is shut has that limit.
    client.idle(1)
    backend.visit("/ws/sink?slow").send_frame(ws.CLOSE, ws.code(1000))
    assert slow.receive() == (ws.CLOSE, ws.code(1000))
    assert_clean_end(slow)
    held.grant(1 << 20)
    assert held.receive() == (ws.BINARY, pattern(30000))
    assert held.receive() == (ws.CLOSE, ws.code(1000))


@configure(nginx=dict(http="log_format ends '$uri $h2ws_end_reason $h2ws_ws_close_code';"
                           "access_log @dir@/ends.log ends;"),
           apache='CustomLog @dir@/ends.log "%U %{H2WS_END_REASON}e %{H2WS_WS_CLOSE_CODE}e"')
def test_a_reset_after_both_closes_is_logged_as_complete(host, client, websocket, peer):
    peer.send_frame(ws.CLOSE, ws.code(4000))
    assert websocket.receive() == (ws.CLOSE, ws.code(4000))
    with client.one_write():
        websocket.send_close(4000)
        websocket.reset()
    assert peer.wait_gone().received.close_codes == [4000]
    assert host.wait_log("^/ws/sink ", "ends.log") == ["/ws/sink complete 4000"]


@configure(nginx="h2ws_max_concurrent_streams 8;", apache="H2WSMaxConcurrentStreams 8")
def test_a_closed_websocket_that_the_client_never_ends_frees_its_place(client):
    for _ in range(30):
        websocket = client.websocket()
        websocket.send_close()
        assert websocket.wait().ended
    assert not client.goaways


def test_a_page_reload_is_silent_and_tells_the_backend(host, client, backend):
    for count in range(1, 31):
        websocket = client.websocket()
        assert websocket.echo()
        earlier = list(websocket.frames)
        websocket.reset()
        assert backend.visits[-1].wait_gone().received.frames[1:] == [GOING_AWAY]
        host.wait_log("/ws/echo", "access.log", count)
        client.sync()
        assert websocket.frames == earlier


@pytest.mark.parametrize("leave", ["reset", "goaway"])
@pytest.mark.parametrize("route", ["sink", "echo"])
def test_last_messages_reach_the_backend(client, backend, route, leave):
    websocket = client.websocket(f"/ws/{route}")
    client.sync()
    messages = [(ws.BINARY, pattern(2000, number)) for number in range(25)]
    with client.one_write():
        websocket.send(b"".join(ws.frame(*message) for message in messages))
        if leave == "reset":
            websocket.reset()
        else:
            client.send(h2.goaway(error=h2.INTERNAL_ERROR))
    if leave != "reset":
        client.hang_up()
    received = backend.visit(f"/ws/{route}").wait_gone().received
    assert received.frames == messages + [GOING_AWAY] * (leave == "reset")


def test_last_messages_outwait_a_slow_backend(client, backend):
    websocket = client.websocket("/ws/deaf")
    frame = ws.frame(ws.BINARY, pattern(1000))
    sent = websocket.send(frame * 30000, stall=0.5)
    websocket.reset()
    client.sync()
    visit = backend.visit("/ws/deaf")
    visit.listening.set()
    whole, cut = divmod(sent, len(frame))
    assert visit.wait_gone().received.frames == \
        [(ws.BINARY, pattern(1000))] * whole + [GOING_AWAY] * (not cut)


def test_a_reset_after_close_adds_no_second_close(client, websocket, peer):
    with client.one_write():
        websocket.send_close(4000)
        websocket.reset()
    assert peer.wait_gone().received.frames == [(ws.CLOSE, ws.code(4000))]


@pytest.mark.parametrize("size", [10, 150])
def test_a_reset_inside_a_frame_adds_nothing(client, websocket, peer, size):
    part = ws.frame(ws.TEXT, b"x" * 200)[:size]
    websocket.send(part)
    client.sync()
    websocket.reset()
    assert peer.wait_gone().raw == part


def test_a_reset_between_fragments_adds_close(websocket, peer):
    websocket.send_frame(ws.TEXT, b"unfinished", last=False)
    websocket.reset()
    assert peer.wait_gone().received.frames == [(ws.TEXT, b"unfinished"), GOING_AWAY]


def test_a_lost_connection_closes_every_backend_without_a_close(client, backend):
    for _ in range(10):
        client.websocket("/ws/sink")
    client.close(abort=True)
    assert [visit.wait_gone().raw for visit in backend.visits] == [b""] * 10


def test_a_backend_that_dies_ends_only_its_stream(host, client, websocket, peer):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    sibling = client.websocket()
    peer.close(abort=True)
    assert websocket.wait().ended and sibling.echo()
