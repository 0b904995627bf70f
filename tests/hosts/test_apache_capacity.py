"""A child that runs out of descriptors, workers or scoreboard slots still lets newcomers in."""
import signal

import pytest

from harness.backend import pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.util import until


def assert_newcomer_is_served(host):
    client = host.connect()
    assert client.get("/large.bin").body == FILES["large.bin"] and client.websocket().echo()


@configure(open_files=1024, apache=dict(modules=["filter", "deflate"],
                                        config="AddOutputFilterByType DEFLATE text/plain"))
@pytest.mark.parametrize("path", ["/small.bin", "/text.txt"], ids=["plain", "filtered"])
def test_stalled_small_responses_leave_the_descriptors_to_others(host, path):
    fields = [("accept-encoding", "gzip")]
    whole = host.connect().get(path, fields).body
    streams = [client.request(path, fields=fields).wait_head()
               for client in [host.connect(window=0) for _ in range(5)] for _ in range(250)]
    assert {stream.status for stream in streams} == {200} and host.descriptors() < 200
    assert_newcomer_is_served(host)
    for stream in streams[::50]:
        stream.grant(1 << 20)
        assert stream.wait().body == whole


@configure(open_files=1024, apache="H2MaxWorkers 64")
def test_stalled_downloads_on_many_connections_starve_no_newcomer(host):
    clients = [host.connect(window=0, refill=False) for _ in range(120)]
    for client in clients:
        first, *_ = [client.request("/large.bin") for _ in range(20)]
        assert first.wait_head().status == 200
    assert_newcomer_is_served(host)
    assert len(host.wait_log("wait for their connection's downloads.*ulimit")) == 1
    clients[-1].set_window(1 << 20)
    assert all(stream.wait().body == FILES["large.bin"] for stream in clients[-1].streams.values())


@configure(open_files=1024)
def test_stalled_downloads_of_many_ranges_starve_no_newcomer(host):
    ranges = ",".join(f"{start}-{start + 17000}" for start in range(0, 800000, 20000))
    for _ in range(60):
        client = host.connect(window=0, refill=False)
        stream = client.request("/large.bin", fields=[("range", f"bytes={ranges}")]).wait_head()
    assert_newcomer_is_served(host)
    assert len(host.wait_log("wait for their connection's downloads")) == 1
    stream.grant(1 << 20)
    assert stream.status == 206 and pattern(17001, 780000) in stream.wait().body


def occupy(host, backend, count):
    """Requests that hold a worker each, on connections of their own."""
    for number in range(len(backend.visits), len(backend.visits) + count):
        host.connect().request(f"/app/manual?{number}")
        backend.visit(f"/app/manual?{number}")


def children(count, most):
    return (f"StartServers {count}\nServerLimit 8\nThreadsPerChild 5\nMinSpareThreads 1\n"
            f"MaxSpareThreads 100\nMaxRequestWorkers {5 * most}")


@pytest.mark.parametrize("mpm, started", [("event", 3), ("event", 1), ("worker", 3)])
def test_a_full_child_leaves_new_clients_to_others(make_host, backend, mpm, started):
    host = make_host(apache=dict(mpm=mpm, tuning=children(started, 3),
                                 config="H2MaxWorkers 4")).start()
    until(lambda: len(host.workers()) == started)
    host.expect_log("leaving new clients to other children.*H2MaxWorkers")
    greedy = host.connect()
    for number in range(4):
        greedy.request(f"/app/manual?{number}")
        backend.visit(f"/app/manual?{number}")
    occupy(host, backend, 8)
    assert len(host.workers()) == 3
    if started == 1:
        host.wait_log("leaving new clients")


@configure(apache="H2MaxWorkers 2\nH2StreamTimeout 2")
def test_when_all_are_full_http1_is_served_and_a_request_waits_for_a_stated_time(host, backend):
    occupy(host, backend, 2)
    connection = host.http1()
    connection.request("GET", "/small.bin")
    assert connection.getresponse().read() == FILES["small.bin"]
    client = host.connect()
    assert client.get("/small.bin").status == 503
    assert len(host.wait_log("warn.*2 of this child's 2 workers are busy: raise H2MaxWorkers")) == 1
    assert len(host.wait_log("sent 503 to 1 requests.*H2MaxWorkers")) == 1
    waiting = client.request("/small.bin")
    backend.visits[0].respond()
    assert waiting.wait().status == 200


TWO_SLOTS = """
    StartServers 1
    ServerLimit 2
    ThreadsPerChild 5
    MaxRequestWorkers 5
    MinSpareThreads 1
"""


def allow_a_full_scoreboard(host):
    host.expect_log("AH03490", "closing \\d+ connections of the oldest child")


@configure(apache=dict(tuning=TWO_SLOTS + "\nMaxConnectionsPerChild 2"))
def test_the_oldest_gives_way_when_maxconnectionsperchild_fills_the_scoreboard(host):
    allow_a_full_scoreboard(host)
    websockets = []
    for _ in range(5):
        websockets.append(host.connect().websocket())
    websockets[0].client.wait_closed()
    assert all(websocket.echo() for websocket in websockets[2:])
    assert len(host.wait_log("oldest child.*MaxConnectionsPerChild")) == 1


@configure(files={"nap": "#!/bin/sh\nexec curl -si --noproxy '*' \"$QUERY_STRING\" | sed 1d\n"},
           apache=dict(tuning=TWO_SLOTS, modules=["cgi", "alias"],
                       config="ScriptAlias /run/ @dir@/www/"))
@pytest.mark.parametrize("protocol", ["h2", "http1"])
def test_the_next_child_gives_way_when_the_oldest_is_busy(host, backend, protocol):
    allow_a_full_scoreboard(host)
    path = f"/run/nap?http://127.0.0.1:{backend.port}/app/manual"
    host.connect().request(path) if protocol == "h2" else host.http1().request("GET", path)
    visit = backend.visit("/app/manual")
    oldest = host.reload()
    websocket = host.connect().websocket()
    host.reload()
    assert host.connect().get("/small.bin").status == 200
    websocket.client.wait_closed()
    assert oldest <= set(host.workers())
    visit.respond(pattern(10))


@configure(apache=dict(tuning=TWO_SLOTS))
def test_a_graceful_stop_with_every_slot_taken_closes_no_websocket(host):
    websockets = [host.connect().websocket()]
    host.reload()
    websockets.append(host.connect().websocket())
    host.process.send_signal(signal.SIGWINCH)
    websockets[1].client.wait(lambda: websockets[1].client.goaways, "GOAWAY")
    websockets[0].client.idle(2)
    assert all(websocket.echo() for websocket in websockets)
