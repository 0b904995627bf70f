"""Each wait has a deadline, and only the side that causes it is timed (docs/rules.md)."""
import itertools
import threading
import time

import pytest

from harness import h2, ws
from harness.backend import pattern
from harness.fixtures import configure, only
from harness.host import FILES
from harness.util import IN_FLIGHT, until


@configure(nginx="client_body_timeout 1s;", apache="H2StreamTimeout 1")
def test_a_length_of_zero_without_its_end_costs_its_stream(host, client, backend):
    stream = client.request("/app/sum", "POST", [("content-length", "0")], end=False)
    assert stream.wait().error == h2.CANCEL and not backend.visits
    assert len(host.wait_log("no body bytes within the timeout on stream 1")) == 1
    assert client.get("/small.bin").status == 200


def test_a_length_of_zero_without_its_end_keeps_no_old_worker(host, client):
    client.request("/app/sum", "POST", [("content-length", "0")], end=False)
    client.sync()
    host.wait_exit(host.reload())


@only("nginx")
@configure(connections=32)
def test_lengths_of_zero_without_their_end_lock_no_one_out(host):
    host.expect_log("worker_connections are not enough, reusing connections")
    for _ in range(40):
        client = host.connect(tls=False, greet=False)
        with client.one_write():
            client.send(h2.PREFACE + h2.settings({}))
            client.request("/app/sum", "POST", [("content-length", "0")], end=False)
        client.sync()
    assert host.connect().get("/small.bin").status == 200


@configure(nginx="client_body_timeout 1s; location /app/slow/ { client_body_timeout 60s; "
                 "proxy_pass http://127.0.0.1:@backend@; }",
           apache="H2StreamTimeout 1\n<Location /app/slow/>\nH2StreamTimeout 60\n</Location>")
def test_a_locations_longer_body_timeout_holds(client):
    stream = client.request("/app/slow/sum", "POST", body=b"start", end=False)
    client.idle(2)
    stream.send(b"", end=True)
    assert stream.wait().status == 200


@only("apache")
@configure(apache=dict(modules=["reqtimeout"], config="RequestReadTimeout header=1\nTimeout 300"))
@pytest.mark.parametrize("size", [1, 15])
def test_the_first_line_of_a_preface_obeys_mod_reqtimeout(host, size):
    client = host.connect(tls=False, greet=False)
    client.send(h2.PREFACE[:size])
    client.wait_closed()
    assert len(host.wait_log('" 408 ', "access.log")) == 1


@only("apache")
@configure(apache="Timeout 300")
def test_the_rest_of_a_preface_holds_no_thread(host):
    clients = [host.connect(tls=False, greet=False) for _ in range(60)]
    for client in clients:
        client.send(h2.PREFACE[:20])
    for client in clients[::-1]:
        client.send(h2.PREFACE[20:] + h2.settings({}))
        assert client.get("/small.bin").status == 200


@configure(nginx="send_timeout 2s; location /app/raw/ { proxy_buffering off; "
                 "proxy_pass http://127.0.0.1:@backend@; }", apache="Timeout 2")
def test_responses_that_wait_for_their_turn_are_not_timed_out(host):
    """The first download uses up the connection's window for twice as long as the timeout."""
    client = host.connect(greet=False)
    client.send(h2.PREFACE + h2.settings({h2.INITIAL_WINDOW_SIZE: client.window}))
    paths = ["/large.bin", "/large.bin", f"/app/download?size={1 << 20}",
             f"/app/raw/download?size={1 << 20}"]
    streams = [client.request(path, fields=[("priority", "u=3")]) for path in paths]
    for _ in range(18):
        client.idle(0.25)
        client.send(h2.window_update(0, 16384))
    client.send(h2.window_update(0, 8 << 20))
    assert [stream.wait().body == FILES["large.bin"] for stream in streams] == [True] * 4


@only("nginx")
@configure(nginx="send_timeout 2s;")
def test_a_websocket_that_is_read_slowly_stays_and_one_that_is_not_read_ends(host, backend):
    client = host.connect(window=0, refill=False)
    slow, stalled = client.websocket("/ws/firehose"), client.websocket("/ws/firehose?stalled")
    for _ in range(18):
        slow.grant(1500)
        client.idle(0.25)
    assert stalled.wait().error == h2.CANCEL and not slow.over


@only("apache")
@configure(files={"talk.lua": "function handle(r) r:wsupgrade() "
                              "while r:wswrite(string.rep('x', 60000)) do end "
                              "return apache2.DONE end"},
           apache=dict(modules=["lua"],
                       config="AddHandler lua-script .lua\nTimeout 2\nH2WSMaxMessage 1k"))
@pytest.mark.parametrize("window", [0, 1 << 24], ids=["stalled", "closed"])
def test_a_script_that_only_writes_to_its_websocket_ends(host, window):
    client = host.connect(window=window)
    websocket = client.websocket("/talk.lua")
    if window:
        websocket.send_frame(3)  # a reserved opcode, which under a limit closes the WebSocket
        websocket.wait()
    else:
        assert websocket.wait().error == h2.CANCEL
    host.wait_log("/talk.lua", "access.log")


def fill_the_way(websocket):
    """Sends to a backend that does not read, until no more is taken. Returns what was sent."""
    frame, sent = ws.frame(ws.BINARY, pattern(60000)), bytearray()
    while (size := websocket.send(frame, stall=1)) == len(frame):
        sent += frame
    return sent + frame[:size]


@pytest.mark.parametrize("leave", ["reset", "connection"])
def test_a_backend_that_only_sends_is_closed_when_its_client_has_left(host, client, backend, leave):
    websocket = client.websocket("/ws/deaf")
    visit = backend.visit("/ws/deaf")
    fill_the_way(websocket)
    websocket.reset() if leave == "reset" else client.hang_up()
    assert_cut_off_and_throttled(visit)


def test_the_same_on_http1(host, backend):
    websocket = host.http1_websocket("/ws/deaf", tls=False)
    websocket.sock.settimeout(1)
    with pytest.raises(TimeoutError):
        while True:
            websocket.send_frame(ws.BINARY, pattern(60000))
    websocket.sock.close()
    assert_cut_off_and_throttled(backend.visit("/ws/deaf"))


def assert_cut_off_and_throttled(visit):
    start = time.monotonic()
    with pytest.raises(ConnectionError):
        while time.monotonic() < start + 20:
            visit.send_frame(ws.BINARY, bytes(60000))
    # The host discards at most 128 KiB in each 10 ms (13 MiB/s); socket buffers hold the rest.
    assert visit.sent < (time.monotonic() - start) * (13 << 20) + IN_FLIGHT


def test_a_slow_backend_that_talks_on_gets_all_that_its_client_left(host, client, backend):
    def slow(visit):
        visit.upgrade()
        left.wait()
        for step in itertools.count():
            if step < 28:  # 7 s, past the 5 s that a backend may go without reading
                time.sleep(0.25)
                visit.send_frame(ws.BINARY, bytes(200000))
            if not (data := visit.file.read(65536)):
                return
            visit.raw += data

    left, backend.routes["slow"] = threading.Event(), slow
    sent = fill_the_way(client.websocket("/ws/slow"))
    client.sync()
    client.close()
    left.set()
    until(lambda: backend.visit("/ws/slow").gone)
    assert backend.visit("/ws/slow").raw == sent
