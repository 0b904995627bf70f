"""Every way for a WebSocket to end, from both sides."""
import time

import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.fixtures import configure

GRACE = 5
GOING_AWAY = (ws.CLOSE, ws.code(1001))


@pytest.fixture
def websocket(client):
    return client.websocket("/ws/sink")


@pytest.fixture
def peer(websocket, backend):
    """The backend's end of `websocket`."""
    return backend.visit("/ws/sink")


def assert_clean_end(websocket):
    assert websocket.wait().ended
    websocket.client.sync()
    assert websocket.error is None


def test_the_client_closes_first(websocket, peer):
    websocket.send_close(4000)
    assert peer.wait_frames(1) == [(ws.CLOSE, ws.code(4000))]
    peer.send_frame(ws.TEXT, b"one more")
    assert websocket.receive() == (ws.TEXT, b"one more") and not websocket.ended
    peer.send_frame(ws.CLOSE, ws.code(4000))
    assert_clean_end(websocket)
    assert websocket.received.close_codes == peer.received.close_codes == [4000]


@pytest.mark.parametrize("hangs_up", [False, True], ids=["stays", "hangs-up"])
def test_end_stream_waits_for_the_answer_to_the_backends_close(client, websocket, peer, hangs_up):
    peer.send_frame(ws.BINARY, pattern(300000))
    peer.send_frame(ws.CLOSE, ws.code(4001, b"bye"))
    if hangs_up:
        peer.close()
    assert websocket.receive() == (ws.BINARY, pattern(300000))
    assert websocket.receive() == (ws.CLOSE, ws.code(4001, b"bye"))
    client.idle(0.3)
    assert not websocket.over
    websocket.send_close(4001)
    assert_clean_end(websocket)
    assert hangs_up or peer.wait_frames(1) == [(ws.CLOSE, ws.code(4001))]


def test_both_close_at_once(websocket, peer):
    peer.send_frame(ws.CLOSE, ws.code(4001))
    websocket.send_close(4002)
    assert_clean_end(websocket)
    assert websocket.received.close_codes == [4001]
    assert peer.wait_gone().received.close_codes == [4002]


def test_a_half_closed_client_gets_the_rest(websocket, peer):
    websocket.send(ws.frame(ws.TEXT, b"question") + ws.frame(ws.CLOSE, ws.code(1000)), end=True)
    peer.wait_frames(2)
    peer.send_frame(ws.BINARY, pattern(500000))
    peer.send_frame(ws.CLOSE, ws.code(1000))
    assert_clean_end(websocket)
    assert websocket.received.frames == [(ws.BINARY, pattern(500000)), (ws.CLOSE, ws.code(1000))]


def test_a_client_that_never_finishes_is_given_five_seconds(client, backend):
    unanswered, half_closed, never_ended = streams = [
        client.websocket(path) for path in ("/ws/sink?unanswered", "/ws/sink?half", "/ws/echo")]
    start = time.monotonic()
    backend.visit("/ws/sink?unanswered").send_frame(ws.CLOSE, ws.code(1000))
    half_closed.send(b"", end=True)
    never_ended.send_close()
    client.wait(lambda: unanswered.over or half_closed.over or never_ended.error is not None)
    assert time.monotonic() - start > GRACE - 0.5
    client.wait(lambda: all(stream.over for stream in streams) and never_ended.error is not None)
    assert all(stream.ended for stream in streams) and never_ended.error == h2.NO_ERROR
    assert [visit.wait_gone().received.close_codes for visit in backend.visits] == [[], [], [1000]]


def test_a_slow_answer_to_the_clients_close_arrives(client, backend):
    websockets = [client.websocket(f"/ws/sink?{number}") for number in range(2)]
    for websocket, end in zip(websockets, (False, True)):
        websocket.send_close(end=end)
    client.idle(GRACE + 1)
    for websocket, visit in zip(websockets, backend.visits):
        visit.send_frame(ws.CLOSE, ws.code(1000))
        assert websocket.receive() == (ws.CLOSE, ws.code(1000))
        assert_clean_end(websocket)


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


@pytest.mark.parametrize("leave", ["reset", "fin", "goaway"])
@pytest.mark.parametrize("route", ["sink", "echo"])
def test_last_messages_reach_the_backend(client, backend, route, leave):
    websocket = client.websocket(f"/ws/{route}")
    client.sync()
    messages = [(ws.BINARY, pattern(2000, number)) for number in range(25)]
    with client.one_write():
        websocket.send(b"".join(ws.frame(*message) for message in messages))
        if leave == "reset":
            websocket.reset()
        elif leave == "goaway":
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


@pytest.mark.parametrize("abort", [False, True], ids=["fin", "rst"])
@pytest.mark.parametrize("tail", [b"", ws.head(ws.BINARY, 100, masked=False) + b"cut"],
                         ids=["between-frames", "inside-a-frame"])
def test_a_backend_that_dies_ends_only_its_stream(host, client, websocket, peer, abort, tail):
    if abort:
        host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    sibling = client.websocket()
    peer.send(ws.frame(ws.TEXT, b"last", masked=False) + tail)
    assert websocket.receive() == (ws.TEXT, b"last")
    peer.close(abort)
    assert websocket.wait().ended and websocket.received.rest == tail
    assert websocket.received.close_codes == []
    assert sibling.echo()


def test_a_backends_last_messages_outwait_a_slow_client(host, backend):
    client = host.connect(window=100, refill=False)
    websocket = client.websocket("/ws/sink")
    visit = backend.visit("/ws/sink")
    visit.send_frame(ws.BINARY, pattern(30000))
    visit.send_frame(ws.CLOSE, ws.code(1000))
    visit.close()
    client.idle(GRACE + 1)
    websocket.grant(1 << 20)
    assert websocket.receive() == (ws.BINARY, pattern(30000))
    assert websocket.receive() == (ws.CLOSE, ws.code(1000))
