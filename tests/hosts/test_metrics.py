"""The Prometheus page."""
import collections
import os
import signal

from harness import h2, ws
from harness.board import PAGES, expect, listed, sample, scrape
from harness.fixtures import configure, places
from harness.util import run, until

pytestmark = [configure(**PAGES), configure(
    nginx=dict(processes=3, listen="reuseport",
               http="log_format pids '$request_uri $pid'; access_log @dir@/pids.log pids;"),
    apache=dict(config='CustomLog @dir@/pids.log "%U%q %P"',
                tuning="StartServers 3\nThreadsPerChild 4\nMinSpareThreads 12\n"
                       "MaxRequestWorkers 64"))]
OPEN = sample("websockets_open", "localhost", transport="h2")


def websockets_by_worker(host):
    """Opens WebSockets until two workers hold some. Returns them by pid, and their number."""
    found = collections.defaultdict(list)
    for count in range(1, 500):
        client = host.connect(tls=False)
        client.get(f"/empty.bin?{count}")
        line, = host.wait_log(rf"\?{count} ", "pids.log")
        found[int(line.split()[1])].append(client.websocket())
        if len(found) == 2:
            return found, count


def test_promtool_accepts_the_page(client):
    client.websocket()
    response = client.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert b"\nh2ws_websockets_open 1\n" in response.body
    run("promtool", "check", "metrics", input=response.body)
    assert client.request("/metrics", "HEAD").wait().status == 200


@configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1024")
def test_each_event_is_counted_once(host):
    host.expect_log("WebSocket message over 1024 bytes")
    assert [name.split("{")[0] for name, value in scrape(host).items() if value] == ["build_info"]
    client = host.connect()
    client.get("/small.bin")
    reloaded, oversize, _ = (client.websocket() for _ in range(3))
    expect(host, {"connections_open": 1, "streams_open": 3, "websockets_open": 3})
    reloaded.reset()
    oversize.send_frame(ws.BINARY, bytes(2000))
    oversize.receive()
    oversize.send_close(1009, end=True)
    client.get("/small.bin", [("X-Upper", "1")])
    client.get("/small.bin", [("connection", "close")])
    oversize.wait()
    client.close()
    host.connect().send(h2.frame(h2.DATA, 0, 0))
    expect(host, {
        "connections_open": 0, "streams_open": 0, "websockets_open": 0, "connections_total": 2,
        "connection_errors_total": 1, "streams_total": 6, "websockets_total": 3,
        'streams_closed_total{cause="complete"}': 3, 'streams_closed_total{cause="peer_reset"}': 1,
        'streams_closed_total{cause="stream_error"}': 1,
        'streams_closed_total{cause="connection_lost"}': 1,
        'resets_total{direction="received"}': 1, 'resets_total{direction="sent"}': 1,
        'bad_requests_total{answer="400"}': 1, 'bad_requests_total{answer="reset"}': 1,
        'refusals_total{limit="message_size"}': 1})


@places(small="max_message 1k", slow="message_rate 1/m burst=1", pinged="ping 100ms")
def test_a_websockets_refusals_are_counted_on_either_transport(host, transport):
    host.expect_log("WebSocket message over 1024 bytes", "is slowed down")
    host.websocket(transport, "/small/sink").send_frame(ws.BINARY, bytes(1025))
    host.websocket(transport, "/slow/sink").send(ws.frame(ws.TEXT) * 5)
    host.websocket(transport, "/pinged/sink")
    expect(host, {f'refusals_total{{limit="{limit}"}}': 1
                  for limit in ("message_size", "message_rate", "ping_timeout")})


def test_figures_span_workers_and_reloads(host):
    found, count = websockets_by_worker(host)
    expect(host, {"websockets_open": count, "connections_open": count, OPEN: count,
                  "old_workers": 0})
    for _ in range(2):
        host.wait_exit(host.reload() - set(found))
        until(lambda: len(set(host.workers()) - set(found)) == 3, "all the new workers")
    host.connect().websocket()
    expect(host, {"websockets_open": count + 1, "websockets_total": count + 1, OPEN: count + 1,
                  "old_workers": 2})
    assert set(found) < {socket["pid"] for socket in listed(host, count=count + 1)}
    for websockets in found.values():
        for websocket in websockets:
            websocket.client.close()
    host.wait_exit(found)
    expect(host, {"websockets_open": 1, "websockets_total": count + 1, OPEN: 1, "old_workers": 0})


def test_a_dead_workers_gauges_go_and_its_counters_stay(host):
    host.expect_log("exited on signal 9", r"exit signal Killed")
    found, count = websockets_by_worker(host)
    worker, lost = found.popitem()
    os.kill(worker, signal.SIGKILL)
    host.wait_exit([worker])
    crashed = sample("websockets_closed_total", "localhost", transport="h2", reason="host_reset",
                     by="server")
    expect(host, {"websockets_open": count - len(lost), "websockets_total": count,
                  OPEN: count - len(lost), crashed: len(lost)})
    assert {socket["pid"] for socket in listed(host)} == set(found)
    for _ in range(12):
        host.connect().websocket()
    expect(host, {"websockets_open": count - len(lost) + 12, "websockets_total": count + 12,
                  OPEN: count - len(lost) + 12, crashed: len(lost)})
    assert len(listed(host)) == count - len(lost) + 12
