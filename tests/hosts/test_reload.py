"""Reloads lose nothing, and old workers leave."""
import subprocess

from harness import h2, ws
from harness.backend import digest, pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.util import running


def test_goaway_comes_in_two_stages_and_crossing_requests_are_served(host, client):
    client.get("/small.bin")
    client.answers_pings = False
    old = host.reload()
    client.wait(lambda: client.goaways and client.frames[-1].type == h2.PING, "GOAWAY and PING")
    with client.one_write():
        ping, crossing = client.frames[-1], client.request("/app/sum")
        client.send(h2.frame(h2.PING, h2.ACK, 0, ping.payload))
    client.wait_closed()
    assert crossing.status == 200 and crossing.ended
    assert client.goaways == [(h2.MAX_ID, h2.NO_ERROR), (crossing.id, h2.NO_ERROR)]
    client.close()
    host.wait_exit(old)


def test_a_client_that_ignores_the_ping_does_not_keep_the_worker(host, client):
    client.answers_pings = False
    old = host.reload()
    client.wait_closed()
    assert client.goaways == [(h2.MAX_ID, h2.NO_ERROR), (0, h2.NO_ERROR)]
    host.wait_exit(old)


def test_transfers_in_progress_finish(host, backend):
    client = host.connect(window=1000, refill=False)
    download, slow = client.request("/large.bin").wait_head(), client.request("/app/manual")
    upload = client.request("/app/sum", "POST", body=pattern(1000), end=False)
    visit = backend.visit("/app/manual")
    old = host.reload()
    client.wait(lambda: len(client.goaways) == 2, "the last GOAWAY")
    late = client.request("/app/late")
    download.grant(2 << 20)
    upload.send(pattern(500000, 1000), end=True)
    visit.respond(b"at last")
    client.wait_closed()
    assert (download.body, upload.body, slow.body) == \
        (FILES["large.bin"], digest(pattern(501000)), b"at last")
    assert late.status is None and not backend.seen("/app/late")
    host.wait_exit(old)


def test_websockets_stay_until_they_close(host, client):
    websockets = [client.websocket(), host.http1_websocket()]
    old = host.reload()
    client.wait(lambda: len(client.goaways) == 2, "the last GOAWAY")
    client.idle(2.5)
    assert host.connect().websocket().echo()
    for websocket in websockets:
        assert old & set(host.workers()) and websocket.echo()
        websocket.send_frame(ws.CLOSE, ws.code(1000))
        assert websocket.receive() == (ws.CLOSE, ws.code(1000))
    websockets[1].sock.close()
    client.wait_closed()
    host.wait_exit(old)


def test_a_reload_applies_new_settings(host, client):
    host.config += {"nginx": "h2ws_max_concurrent_streams 9;",
                    "apache": "\nH2WSMaxConcurrentStreams 9"}[host.name]
    host.reload()
    client.wait_closed()
    assert host.connect().settings[h2.MAX_CONCURRENT_STREAMS] == 9


# h2load keeps its pace on a slow machine, so all of its requests may be under way at once.
@configure(apache="H2MaxWorkers 2000")
def test_h2load_loses_no_request_across_reloads(host):
    """h2load does not reconnect after GOAWAY, so each connection sends its requests at once."""
    reloads = 0
    while reloads < 8:
        with running("h2load", "-c", "200", "-r", "2", "--rate-period", "50ms", "-m", "5", "-n",
                     "1000", host.url("/app/sum?delay=0.1"), stdout=subprocess.PIPE,
                     text=True) as load:
            while load.poll() is None:
                host.wait_exit(host.reload())
                reloads += 1
                # httpd's MPM can drop what a child accepts while its threads are still starting.
                probe = host.connect()
                assert probe.get("/app/sum?delay=0.2").status == 200
                probe.close()
            report = load.communicate()[0]
        assert "1000 succeeded" in report and "1000 2xx" in report, report


def test_a_stop_is_prompt_with_everything_open(host, backend):
    host.expect_log(host.UPLOAD_ABANDONED)
    client = host.connect(window=1000, refill=False)
    client.websocket()
    host.http1_websocket()
    for path in ("/app/download", "/large.bin"):
        client.request(path).wait_head()
    client.request("/app/manual")
    client.request("/app/sum", "POST", body=b"start", end=False)
    backend.visit("/app/manual")
    assert host.stop() and host.process.returncode == 0
    client.wait_closed()
    assert not any(stream.ended for stream in client.streams.values() if stream.id > 1)
