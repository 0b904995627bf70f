"""No socket sees, delays or ends another on its connection, whatever goes wrong."""
import os

import hpack
import pytest

from harness import board, h2, ws
from harness.backend import pattern
from harness.fixtures import TRANSPORTS, configure
from harness.util import IN_FLIGHT, at_once, settled, until

pytestmark = configure(**board.PAGES)

NO_RESPONSE = {"nginx": "upstream prematurely closed connection while reading response header",
               "apache": "no response came from|AH00898"}


def test_after_goaway_open_sockets_go_on_and_new_ones_go_elsewhere(host, client, backend):
    old = client.websocket()
    backend.trunks[0].go_away()
    assert all(client.websocket().echo() for _ in range(3))
    assert old.echo(os.urandom(300000)) and backend.loads() == [1, 3]
    old.send_close()
    backend.trunks[0].wait_gone()
    board.expect(host, dict(backend_connections_open=1, backend_connections_lost_total=0))


@configure(nginx="proxy_next_upstream off;")
@pytest.mark.parametrize("answer", [lambda id: h2.rst_stream(id, h2.REFUSED_STREAM),
                                    lambda id: h2.goaway(id - 2)], ids=["refused", "goaway"])
def test_an_unprocessed_handshake_is_tried_again_unseen(host, backend, transport, answer):
    neighbour = host.websocket(transport)
    backend.answers.append(answer)
    websocket = host.websocket(transport, early=ws.frame(ws.TEXT, b"early"))
    assert websocket.receive() == (ws.TEXT, b"early") and neighbour.echo()
    assert backend.loads() == [1, 1]
    board.expect(host, dict(backend_retries_total=1, backend_fallbacks_total=0))


@pytest.mark.parametrize("answer", [
    lambda id: h2.rst_stream(id, h2.INTERNAL_ERROR),
    lambda id: h2.headers(id, hpack.Encoder().encode(
        [(":status", "200"), hpack.NeverIndexedHeaderTuple("x", "a\r\nSet-Cookie: b")]), False),
    lambda id: h2.frame(h2.DATA, 0, id, b"no head")], ids=["reset", "injection", "no head"])
def test_a_fault_on_one_stream_costs_that_handshake_alone(host, client, backend, answer):
    host.expect_log(r"h2ws: .*server sent")
    neighbour = client.websocket()
    backend.answers.append(answer)
    assert client.extended_connect().wait().status == 502
    host.wait_log(NO_RESPONSE[host.name])
    assert neighbour.echo() and client.websocket().echo() and backend.loads() == [2]


@pytest.mark.parametrize("end, said", [
    (lambda trunk: trunk.close(), "was lost"),
    (lambda trunk: trunk.send(h2.window_update(0, 0)), "was ended with PROTOCOL_ERROR"),
    (lambda trunk: trunk.close(h2.goaway(99, h2.INTERNAL_ERROR)),
     "was ended by the backend with INTERNAL_ERROR")], ids=["lost", "broken", "failed"])
def test_a_connection_that_ends_takes_only_its_own_sockets(make_host, backend, end, said):
    host = make_host(multiplex=2).start()
    host.expect_log(r"server sent WINDOW_UPDATE")
    *lost, spared = (host.websocket(transport) for transport in (*TRANSPORTS, "h2"))
    end(backend.trunks[0])
    assert all(websocket.wait().ended and not websocket.received.frames for websocket in lost)
    assert len(host.wait_log(f"shared connection {said}, and with it 2 WebSockets")) == 1
    assert spared.echo() and host.websocket("h2").echo()
    board.expect(host, dict(backend_connections_lost_total=1, backend_connections_open=1))


@configure(proxy_timeout=1)
def test_a_handshake_that_times_out_costs_no_other(host, client, backend):
    assert client.extended_connect("/ws/manual").wait().status == {"nginx": 504,
                                                                   "apache": 502}[host.name]
    host.wait_log({"nginx": host.BACKEND_TIMED_OUT, "apache": NO_RESPONSE["apache"]}[host.name])
    assert client.websocket().echo() and backend.loads() == [2]


def test_readers_that_stall_hold_up_nobody_and_take_little_memory(host, backend):
    neighbour = host.websocket("h2")
    before = host.memory()
    stalled = [host.websocket(transport, f"/ws/firehose?{n}", receive_buffer=4096)
               for n, transport in enumerate(TRANSPORTS * 5)]
    settled(lambda: sum(visit.sent for visit in backend.visits))
    assert neighbour.echo(os.urandom(300000)) and backend.loads() == [11]
    host.assert_memory_within(before, 8 << 20)
    assert [stalled[0].receive()[1] for _ in range(9)] == \
        [pattern(50000, 50000 * n) for n in range(9)]


def push(websocket):
    return websocket.send(ws.frame(ws.BINARY, bytes(IN_FLIGHT), key=bytes(4)), stall=1)


def test_an_application_that_stalls_holds_up_nobody_and_loses_nothing(host, backend, transport):
    neighbour, pusher = host.websocket(transport), host.websocket(transport, "/ws/deaf")
    before = host.memory()
    sent = push(pusher)
    assert sent < IN_FLIGHT and neighbour.echo(os.urandom(300000))
    host.assert_memory_within(before, 12 << 20)
    (visit := backend.visit("/ws/deaf")).listening.set()
    until(lambda: len(visit.raw) >= sent, "all that was sent")


class TestABackendThatReturnsCreditOnlyAsItReads:
    @pytest.fixture(autouse=True)
    def tighten(self, backend):
        backend.credits_as_read = True

    def test_one_stalled_application_leaves_credit_to_the_others(self, host, backend):
        neighbour, pusher = host.websocket("h2"), host.websocket("h2", "/ws/deaf")
        assert push(pusher) < IN_FLIGHT and neighbour.echo(os.urandom(300000))
        board.expect(host, dict(backend_stalls_total=0))

    def test_of_two_that_take_it_all_one_is_ended(self, host, backend):
        neighbour, *pushers = (host.websocket("h2", f"/ws/{route}")
                               for route in ("echo", "deaf?1", "deaf?2"))
        at_once(push, pushers)
        assert neighbour.echo()
        assert len(host.wait_log("ending a WebSocket that the backend does not read")) == 1
        assert [visit.stream.error for visit in backend.visits].count(h2.CANCEL) == 1
        board.expect(host, dict(backend_stalls_total=1))


def test_churn_sends_the_backend_no_reset(host, client, backend):
    neighbour = host.websocket("http1")
    for _ in range(30):
        websockets = [client.extended_connect() for _ in range(10)]
        for websocket in websockets:
            websocket.wait_head().reset()
    assert neighbour.echo()
    board.expect(host, dict(backend_streams_open=1, backend_streams_total=301))
    assert not any(trunk.resets for trunk in backend.trunks)
