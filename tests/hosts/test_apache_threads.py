"""Which requests occupy a thread of httpd, and how the module runs under each MPM."""
import os

import pytest

from harness.backend import chunk, digest, pattern
from harness.client import dial
from harness.fixtures import configure
from harness.host import FILES
from harness.util import settled


def assert_still_serving(host):
    assert host.connect().get("/app/sum").status == 200
    connection = host.http1()
    connection.request("GET", "/small.bin")
    assert connection.getresponse().read() == FILES["small.bin"]


@pytest.mark.parametrize("protocol", ["h2", "http1"])
def test_websockets_hold_no_thread(host, protocol):
    websockets = [host.connect(tls=number % 10 == 0).websocket() if protocol == "h2"
                  else host.http1_websocket(tls=number % 10 == 0) for number in range(600)]
    assert len(host.workers()) == 1 and host.threads() <= 64
    assert_still_serving(host)
    assert all(websocket.echo() for websocket in websockets)


def test_slow_file_downloads_hold_no_thread(host):
    clients = [host.connect(window=100, refill=False) for _ in range(10)]
    streams = [client.request("/large.bin").wait_head() for client in clients * 30]
    assert host.threads() <= 64
    assert_still_serving(host)
    for stream in streams[::29]:
        stream.grant(1 << 20)
        assert stream.wait().body == FILES["large.bin"]


def test_stalled_proxied_downloads_starve_no_one(host, backend):
    clients = [host.connect(window=100, refill=False) for _ in range(10)]
    streams = [client.request(f"/app/download?size={2 << 20}") for client in clients * 20]
    settled(lambda: len(backend.visits))
    assert_still_serving(host)
    assert host.connect().websocket().echo()
    for stream in streams[::10]:
        stream.grant(2 << 20)
    assert all(stream.wait().body == pattern(2 << 20) for stream in streams[::10])


def test_twenty_event_streams_on_one_connection_all_flow(client, backend):
    streams = [client.request(f"/app/manual?{number}") for number in range(20)]
    visits = [backend.visit(f"/app/manual?{number}") for number in range(20)]
    for visit in visits:
        visit.start_chunks([("Content-Type", "text/event-stream")])
    for event in (b"data: 1\n\n", b"data: 2\n\n"):
        for visit in visits:
            visit.send(chunk(event))
        client.wait(lambda: all(stream.body.endswith(event) for stream in streams), "the events")
    assert client.get("/small.bin").status == 200


@pytest.mark.parametrize("path, method", [("/app/download", "GET"), ("/app/sum", "POST"),
                                          ("/app/manual", "GET")],
                         ids=["writing", "reading", "waiting"])
def test_a_reset_unblocks_its_worker(host, backend, path, method):
    if method == "POST":
        host.expect_log(host.UPLOAD_ABANDONED)
    client = host.connect(window=100, refill=False)
    stream = client.request(path, method, body=bytes(30000) if method == "POST" else None,
                            end=method == "GET")
    backend.visit(path)
    client.idle(0.2)
    stream.reset()
    host.wait_log(path, "access.log")


@configure(apache=dict(tuning=""))
def test_the_default_tuning_holds_more_websockets_than_threads(host):
    websockets = [host.connect(tls=False).websocket() for _ in range(500)]
    assert_still_serving(host)
    assert all(websocket.echo() for websocket in websockets)


@configure(apache=dict(mpm="worker"))
def test_the_worker_mpm(host):
    clients = [host.connect(tls) for tls in (True, False)]
    websockets = [client.websocket() for client in clients * 20] + [host.http1_websocket()]
    for client in clients:
        assert client.get("/large.bin").body == FILES["large.bin"]
        assert client.post("/app/sum", pattern(1 << 20)).body == digest(pattern(1 << 20))
    old = host.reload()
    clients[0].wait(lambda: clients[0].goaways, "GOAWAY")
    assert all(websocket.echo() for websocket in websockets)
    for client in host.clients:
        client.close()
    host.wait_exit(old)


@configure(apache=dict(mpm="worker", tuning="""
    StartServers 1
    ThreadsPerChild 1
    MaxRequestWorkers 1
    MinSpareThreads 1
"""))
def test_the_worker_mpm_replaces_a_child_whose_threads_ended_before_its_listener(host):
    host.expect_log("AH00286", "AH00287", "AH00288")
    with host.http1().sock:
        threads = [int(name) for name in os.listdir(f"/proc/{host.workers()[0]}/task")]
    websocket = host.connect().websocket()
    # Make the MPM's worker threads end before its listener, which is the last thread: on one
    # processor and at idle priority, the listener gives way to each thread that it wakes.
    for thread in threads:
        os.sched_setaffinity(thread, {min(os.sched_getaffinity(0))})
    os.sched_setscheduler(threads[-1], os.SCHED_IDLE, os.sched_param(0))
    host.reload()
    assert_still_serving(host)
    assert websocket.echo()


@configure(apache=dict(mpm="prefork", tuning="StartServers 3"))
def test_prefork_warns_once_and_serves_http1(host):
    with dial(host.port, alpn=("h2", "http/1.1")) as sock:
        assert sock.selected_alpn_protocol() == "http/1.1"
    socket = host.http1_websocket()
    assert socket.echo()
    assert len(host.wait_log(r"h2ws:warn\].*prefork")) == 1
