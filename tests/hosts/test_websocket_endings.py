"""One table of endings: both hosts log the same variables for each, on both transports.

Each socket first carries one message each way, of 8 and 4 bytes. A Close is 8 bytes from the client
and 4 to it. A row is the reason, who ended it, the close code, messages in and out, and bytes in
and out.
"""
import contextlib
import itertools
import re
import threading

import pytest

from harness import ws
from harness.fixtures import configure, places
from harness.util import at_once, until

NAMES = ["end_reason", "ended_by", "ws_close_code", "ws_messages_in", "ws_messages_out",
         "ws_bytes_in", "ws_bytes_out"]
BROKEN_PIPE = r"send\(\) failed \((32|104): .* while proxying upgraded connection"
BANNER = b"SSH-2.0-test\r\n"

pytestmark = configure(
    nginx=dict(http=f"log_format ends '$uri {' '.join(f'$h2ws_{name}' for name in NAMES)}';"
                    "access_log @dir@/ends.log ends;"),
    apache="CustomLog @dir@/ends.log "
           f"\"%U {' '.join(f'%{{H2WS_{name.upper()}}}e' for name in NAMES)}\"")


# ---- Steps: each takes the client's end and the backend's ----

# Here a row waits for all the others, and then the host reloads.
RELOAD = None


def greet(websocket, peer):
    websocket.send_frame(ws.TEXT, b"up")
    peer.wait_frames(1)
    peer.send_frame(ws.TEXT, b"hi")
    assert websocket.receive() == (ws.TEXT, b"hi")


def client_closes(websocket, peer):
    websocket.send_close(4000)
    assert peer.wait_frames(2)[1] == (ws.CLOSE, ws.code(4000))


def backend_closes(websocket, peer):
    peer.send_frame(ws.CLOSE, ws.code(4001))
    assert websocket.receive() == (ws.CLOSE, ws.code(4001))


def client_answers(websocket, peer):
    websocket.send_frame(*websocket.receive())


def client_is_told(websocket, peer):
    assert websocket.receive()[0] == ws.CLOSE


def client_sends(data):
    return lambda websocket, peer: websocket.send(data)


def client_sees_end(websocket, peer):
    assert websocket.wait().ended


def client_fin(websocket, peer):
    websocket.disconnect()


def client_rst(websocket, peer):
    websocket.disconnect(abort=True)


def backend_gets(count):
    return lambda websocket, peer: peer.wait_frames(count)


def backend_fin(websocket, peer):
    peer.close()


def backend_rst(websocket, peer):
    peer.close(abort=True)
    peer.wait_gone()


def backend_floods(websocket, peer):
    with pytest.raises(OSError):
        while True:
            peer.send_frame(ws.BINARY, bytes(50000))


def client_floods(websocket, peer):
    frame = ws.frame(ws.BINARY, bytes(50000))
    with contextlib.suppress(OSError):
        while websocket.send(frame, stall=0.5) == len(frame):
            if websocket.poll(lambda: websocket.over, 0.001):
                break


def client_sees_any_end(websocket, peer):
    """What it still sends may bring a reset."""
    websocket.wait_for(lambda: websocket.over)


def meanwhile(step):
    """Starts a step of the backend's, and goes on once the client has something from it."""
    def start(websocket, peer):
        threading.Thread(target=step, args=[websocket, peer], daemon=True).start()
        websocket.receive()
    return start


def becomes_pipe(websocket, peer):
    peer.send(BANNER)
    websocket.wait_for(lambda: websocket.raw.endswith(BANNER))


def client_pipes(websocket, peer):
    websocket.send(BANNER)
    until(lambda: peer.raw.endswith(BANNER))


# The name, the place, the steps and the row. How much a stalled socket holds is up to the kernel.
ENDINGS = {
    "the client closes": (
        "/ws", [client_closes, backend_closes, client_sees_end, client_fin],
        "complete client 4000 1 1 16 8"),
    "the backend closes": (
        "/ws", [backend_closes, client_closes, client_sees_end, client_fin],
        "complete backend 4001 1 1 16 8"),
    "the client closes, and then hangs up": (
        "/ws", [client_closes, backend_closes, client_fin], "complete client 4000 1 1 16 8"),
    "the client closes, and then resets": (
        "/ws", [client_closes, backend_closes, client_rst], "complete client 4000 1 1 16 8"),
    "the client answers, and then hangs up": (
        "/ws", [backend_closes, client_closes, client_fin], "complete backend 4001 1 1 16 8"),
    "the client answers, and then resets": (
        "/ws", [backend_closes, client_closes, client_rst], "complete backend 4001 1 1 16 8"),
    "the backend closes and hangs up before the answer": (
        "/ws", [backend_closes, backend_fin, client_sends(ws.frame(ws.CLOSE, ws.code(4001))),
                client_sees_end, client_fin],
        # nginx logs a request when its backend has gone, which may be before the answer is read.
        "complete backend 4001 1 1 (8|16) 8"),
    "the client closes, and leaves before the answer": (
        "/ws", [client_closes, client_fin], "connection_lost client 4000 1 1 16 4"),
    "the client leaves in place of an answer": (
        "/ws", [backend_closes, client_fin], "connection_lost backend 4001 1 1 8 8"),
    "the backend leaves in place of an answer": (
        "/ws", [client_closes, backend_fin, client_sees_end, client_fin],
        "complete client 4000 1 1 16 4"),
    "the client is gone with FIN": ("/ws", [client_fin], "connection_lost client - 1 1 8 4"),
    "the client is gone with RST": ("/ws", [client_rst], "connection_lost client - 1 1 8 4"),
    "the client is gone inside a frame": (
        "/ws", [client_sends(ws.head(ws.TEXT, 9)), client_fin],
        "connection_lost client - 1 1 14 4"),
    "the client is gone while the backend sends": (
        "/ws", [meanwhile(backend_floods), client_rst], r"connection_lost client - 1 \d+ 8 \d+"),
    "the client is gone while the backend does not read": (
        "/deaf", [client_floods, client_rst], r"connection_lost client - \d+ 1 \d+ 4"),
    "the client never answers a Close": (
        "/ws", [backend_closes, client_sees_end, client_fin], "complete backend 4001 1 1 8 8"),
    "the backend is gone while the client sends": (
        "/ws", [backend_rst, client_floods, client_sees_any_end, client_fin],
        r"ws_no_close backend - \d+ 1 \d+ 4"),
    "the backend is gone with FIN": (
        "/ws", [backend_fin, client_sees_end, client_fin], "ws_no_close backend - 1 1 8 4"),
    "the backend is gone with RST": (
        "/ws", [backend_rst, client_sees_end, client_fin], "ws_no_close backend - 1 1 8 4"),
    "a Ping is not answered": ("/pinged", [], "timeout server - 1 1 8 10"),
    "a message is too long": (
        "/small", [client_sends(ws.frame(ws.BINARY, bytes(1025))), client_answers, client_sees_end,
                   client_fin], "ws_too_big server 1009 1 1 1049 8"),
    "a message is too long, and the client leaves": (
        "/small", [client_sends(ws.frame(ws.BINARY, bytes(1025))), client_is_told, client_rst],
        "ws_too_big server 1009 1 1 1041 8"),
    "messages come too fast": (
        "/slow", [client_sends(ws.frame(ws.TEXT, b"up") * 3), client_answers, client_sees_end,
                  client_fin], "ws_too_fast server 1008 2 1 40 8"),
    "the backend is gone while messages wait": (
        "/held", [client_sends(ws.frame(ws.TEXT, b"up") * 9), backend_gets(2), backend_fin,
                  client_sees_end, client_fin], "ws_no_close backend - 10 1 80 4"),
    "the framing breaks under a limit": (
        "/small", [client_sends(BANNER), client_is_told, client_sees_end, client_fin],
        "ws_error server 1002 1 1 22 8"),
    "the client ends a pipe": (
        "/ws", [becomes_pipe, client_pipes, client_fin], "connection_lost client - 1 1 22 18"),
    "the backend ends a pipe": (
        "/ws", [becomes_pipe, client_pipes, backend_fin, client_sees_end, client_fin],
        "ws_no_close backend - 1 1 22 18"),
}
TIMEOUTS = {
    "the socket is silent": ("/ws", [client_sees_end, client_fin], "timeout server - 1 1 8 4"),
    "a Close is not answered": (
        "/ws", [client_closes, client_sees_end, client_fin], "timeout server 4000 1 1 16 4"),
    "a pipe is silent": (
        "/ws", [becomes_pipe, client_sees_end, client_fin], "timeout server - 1 1 8 18"),
    # On HTTP/2 the whole connection stalls, which on httpd has the shorter timeout.
    "the client stops reading": ("/ws", [backend_floods], r"timeout server - 1 \d+ 8 \d+"),
    "the backend stops reading": (
        "/deaf", [client_floods, client_sees_any_end, client_fin],
        r"timeout server - \d+ 1 \d+ 4"),
}
DRAINS = {
    "the client answers": ("/drained", [RELOAD, client_answers, client_sees_end, client_fin],
                           "ws_drain server 1012 1 1 16 8"),
    "the client leaves": (
        "/drained", [RELOAD, client_is_told, client_rst], "ws_drain server 1012 1 1 8 8"),
    "the client never answers": ("/drained", [RELOAD, client_is_told, client_sees_end, client_fin],
                                 "ws_drain server 1012 1 1 8 8"),
    "another code": ("/coded", [RELOAD, client_answers, client_sees_end, client_fin],
                     "ws_drain server 4012 1 1 16 8"),
    "abrupt": ("/abrupt", [RELOAD, client_sees_end, client_fin], "ws_drain server 1006 1 1 8 4"),
    "abrupt, and the client stays": (
        "/abrupt", [RELOAD, client_sees_end], "ws_drain server 1006 1 1 8 4"),
    "a pipe": ("/drained", [becomes_pipe, RELOAD, client_sees_end, client_fin],
               "ws_drain server 1006 1 1 8 18"),
}


@pytest.fixture
def check(host, backend, openers):
    def deaf(visit):
        visit.upgrade()
        next(visit.read_frames())
        done.wait()

    def run(table):
        """Plays every row at once, with and without TLS."""
        def play(job):
            name, transport, tls = job
            place, steps, row = table[name]
            ready = steps.index(RELOAD) if RELOAD in steps else 0
            where = ("/ws", "deaf") if place == "/deaf" else (place, "sink")
            try:
                websocket, peer = openers[transport](*where, tls=tls, receive_buffer=16384)
                websocket.answers_pings = False
                for step in [greet, *steps[:ready]]:
                    step(websocket, peer)
            finally:
                if RELOAD in steps:
                    all_ready.wait()
            for step in filter(None, steps[ready:]):
                step(websocket, peer)
            line, = host.wait_log(f"^{peer.target} ", "ends.log")
            assert place == "/deaf" or peer.wait_gone()
            return None if re.fullmatch(f"{peer.target} {row}", line) else f"{job}: {line}"

        jobs = list(itertools.product(table, openers, [True, False]))
        all_ready = threading.Barrier(len(jobs), host.begin_reload)
        wrong = list(filter(None, at_once(play, jobs)))
        assert not wrong, "\n".join(wrong)

    done, backend.routes["deaf"] = threading.Event(), deaf
    yield run
    done.set()


@places(pinged="ping 2500ms", small="max_message 1k", slow="message_rate 1/m burst=2 close",
        held="message_rate 1/m burst=2")
def test_by_the_client_the_backend_or_a_rule(host, check):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST, BROKEN_PIPE, "WebSocket message over 1024 bytes",
                    "more WebSocket messages than 1 in 60000 ms")
    check(ENDINGS)


@configure(proxy_timeout=4, nginx="send_timeout 3s; proxy_send_timeout 3s;", apache="Timeout 3")
def test_by_a_timeout_of_the_hosts(host, check):
    host.expect_log("upstream timed out .* while proxying upgraded connection")
    check(TIMEOUTS)


@places(drained="drain 500ms", coded="drain 500ms code=4012", abrupt="drain 500ms abrupt")
def test_by_a_drain(host, check):
    old = host.workers()
    check(DRAINS)
    for client in host.clients:
        client.close()
    host.wait_exit(old)
