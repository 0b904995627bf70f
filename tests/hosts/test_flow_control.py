"""Windows, back-pressure and the order in which streams are served."""
import select
import time

import pytest

from harness import h2, ws
from harness.backend import digest, pattern
from harness.client import CONNECTION_WINDOW
from harness.fixtures import configure
from harness.host import FILES
from harness.util import settled, until

MIB = 1 << 20
unbuffered = configure(nginx="proxy_buffering off; proxy_request_buffering off;")


@pytest.fixture
def near(host):
    """A client whose round trip counts as none however busy the machine is, since it acknowledges
    the server's SETTINGS ahead of time. On TLS those would be sent before its preface has come."""
    client = host.connect(tls=False, greet=False)
    client.send(h2.PREFACE + h2.settings({h2.INITIAL_WINDOW_SIZE: client.window})
                + h2.frame(h2.SETTINGS, h2.ACK, 0) + h2.window_update(0, CONNECTION_WINDOW))
    client.sync()
    return client


def test_a_download_follows_its_window_exactly(host):
    client = host.connect(window=10, refill=False)
    stream = client.request("/small.bin")
    for size, widen in [(10, lambda: stream.grant(5)), (15, lambda: client.set_window(100)),
                        (105, lambda: stream.grant(895))]:
        client.wait(lambda: len(stream.body) >= size)
        client.sync()
        assert len(stream.body) == size
        widen()
    assert stream.wait().ended and stream.body == FILES["small.bin"]


def test_settings_can_make_a_window_negative(host):
    client = host.connect(window=100, refill=False)
    stream = client.request("/small.bin")
    client.wait(lambda: len(stream.body) == 100)
    client.set_window(10)
    stream.grant(91)
    client.wait(lambda: len(stream.body) > 100)
    client.sync()
    assert len(stream.body) == 101


def test_the_connection_window_binds_all_streams(host):
    client = host.connect(greet=False)
    client.send(h2.PREFACE + h2.settings({h2.INITIAL_WINDOW_SIZE: client.window}))
    streams = [client.request("/large.bin") for _ in range(3)]
    client.wait(lambda: sum(len(stream.body) for stream in streams) >= h2.DEFAULT_WINDOW)
    client.sync()
    assert sum(len(stream.body) for stream in streams) == h2.DEFAULT_WINDOW
    client.send(h2.window_update(0, 3 * MIB))
    assert all(stream.wait().body == FILES["large.bin"] for stream in streams)


@unbuffered
@pytest.mark.parametrize("path", ["/app/download", "/ws/firehose"])
@pytest.mark.parametrize("stall", ["window", "socket"])
def test_a_stalled_client_holds_the_backend_back(host, backend, path, stall):
    host.connect().get("/small.bin")
    before = host.memory()
    client = host.connect(window=1000 if stall == "window" else h2.MAX_WINDOW, refill=False,
                          receive_buffer=65536)
    stream = client.extended_connect(path) if "/ws/" in path else client.request(path)
    visit = backend.visit(path)
    # The kernel's socket buffers between backend and client hold some megabytes.
    assert settled(lambda: visit.sent) < 24 * MIB
    host.assert_memory_within(before, 8 * MIB)
    if stall == "window":
        assert client.get("/small.bin").body == FILES["small.bin"]
        stream.grant(h2.MAX_WINDOW)
    stalled_at = visit.sent
    client.wait(lambda: visit.sent > stalled_at, "the backend to go on")


@unbuffered
@pytest.mark.parametrize("path", ["/app/deaf", "/ws/deaf"])
def test_a_stalled_backend_holds_only_its_stream_back(host, near, backend, path):
    client = near
    sibling = client.websocket()
    before = host.memory()
    data = ws.frame(ws.BINARY, pattern(40 * MIB))
    stream = client.websocket(path) if "/ws/" in path else client.request(
        path, "POST", [("content-length", str(len(data)))], end=False)
    sent = stream.send(data, stall=1)
    assert sent < 24 * MIB
    host.assert_memory_within(before, 12 * MIB)
    assert sibling.echo(pattern(MIB))
    assert client.post("/app/sum", pattern(MIB)).body == digest(pattern(MIB))
    visit = backend.visit(path)
    visit.listening.set()
    stream.send(data[sent:sent + MIB])
    until(lambda: len(visit.raw) > sent, "the backend to catch up")
    assert data.startswith(bytes(visit.raw))
    host.expect_log(host.UPLOAD_ABANDONED)


def test_data_past_the_window_is_a_flow_control_error(client, backend):
    stream = client.extended_connect("/ws/manual")
    client.sync()
    client.send(h2.frame(h2.DATA, 0, stream.id, bytes(16384)) * (stream.room // 16384 + 1))
    assert stream.wait().error == h2.FLOW_CONTROL_ERROR
    assert client.get("/small.bin").status == 200 and not client.goaways


def test_upload_windows_grow_with_demand_within_a_bound(host, near):
    client = near
    host.expect_log(host.UPLOAD_ABANDONED)
    streams, widest = [client.request("/app/sum", "POST", end=False) for _ in range(12)], []
    for stream in streams:
        rooms = [stream.room]
        for _ in range(10):
            stream.send(bytes(min(stream.room, MIB) or 1))
            client.wait(lambda: stream.room)
            client.sync()
            rooms.append(stream.room)
        assert rooms[0] <= 65536
        widest.append(max(rooms))
    assert widest[0] >= MIB // 2
    assert sum(stream.credit for stream in streams) <= 8 * MIB


@unbuffered
def test_a_distant_client_is_lent_a_wide_window_within_a_bound(host, backend):
    host.expect_log(host.UPLOAD_ABANDONED)
    client = host.connect(greet=False)
    client.send(h2.PREFACE + h2.settings({}))
    until(lambda: select.select([client.sock], [], [], 0)[0], "the server's SETTINGS")
    # Reading them sends the acknowledgement, so this pause is the round trip.
    time.sleep(1)
    client.sync()
    before = host.memory()
    data = memoryview(bytes(60 * MIB))
    streams = [client.request(f"/app/deaf?{n}", "POST", [("content-length", str(len(data)))],
                              end=False) for n in range(3)]
    rooms = []
    for stream in streams:
        stream.send(data[:stream.room])
        client.wait(lambda: stream.room)
        rooms.append(stream.room)
    assert [size > 16 * MIB for size in rooms] == [True, False, False]
    for stream in streams:
        stream.send(data[:50 * MIB], stall=0.3)
    # Three windows of 2 MiB and the loan, in buffers that are up to half as large again.
    host.assert_memory_within(before, 36 * MIB)
    assert client.get("/small.bin").status == 200
    # httpd cannot stop while a worker is held up by its backend.
    for visit in backend.visits:
        visit.listening.set()


def race(host, priorities, updates=()):
    """Starts a download for each priority, and opens all their windows at once.

    Returns, for each, the share of the other downloads' bytes that came before its last frame.
    """
    client = host.connect(window=0, refill=False, settings={h2.NO_RFC7540_PRIORITIES: 1})
    streams = [client.request("/large.bin", fields=[("priority", text)] * bool(text)).wait_head()
               for text in priorities]
    for index, text in updates:
        client.send(h2.priority_update(streams[index].id, text))
    client.sync()
    client.set_window(2 * MIB)
    shares = []
    for stream in streams:
        assert stream.wait().body == FILES["large.bin"]
        earlier = client.frames[:client.frames.index(stream.frames[-1])]
        others = sum(len(f.payload) for f in earlier if f.type == h2.DATA and f.id != stream.id)
        shares.append(others / MIB / (len(streams) - 1))
    return shares


def test_an_urgent_response_overtakes_earlier_ones(host):
    assert race(host, ["u=7", "", "u=1"])[2] < 0.2


def test_priority_update_overrides_the_header(host):
    assert race(host, ["u=1", "u=5"], [(1, b"u=0")])[1] < 0.2


def test_incremental_responses_share_the_connection(host):
    assert min(race(host, ["u=3, i"] * 3)) > 0.7


def test_other_responses_of_one_urgency_come_in_order(host):
    first, second = race(host, ["u=3", "u=3"])
    assert first < 0.2 and second == 1


def test_a_websocket_is_not_starved_by_an_endless_download(host, client):
    websocket = client.websocket()
    download = client.request("/app/download")
    client.wait(lambda: download.body)
    assert websocket.echo() and client.get("/small.bin").status == 200
    download.reset()
