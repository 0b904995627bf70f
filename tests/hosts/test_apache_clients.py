"""H2WSMaxPerClient."""
import collections
import os
import signal

from harness.board import PAGES, ask, expect, listed, sample
from harness.fixtures import configure
from harness.util import until

REFUSED = r"\[\w+ [\d.]+:\d+\] the client has the \d+ WebSockets that H2WSMaxPerClient allows"
CHILDREN = "StartServers 3\nThreadsPerChild 4\nMinSpareThreads 12\nMaxRequestWorkers 64"

pytestmark = configure(**PAGES)


def opens(host, transport="http1", path="/ws/echo", **options):
    websocket = host.begin_websocket(transport, path, tls=False, **options).wait_head()
    assert websocket.opened or websocket.status == 429
    return websocket if websocket.opened else websocket.disconnect()


@configure(apache=dict(config="H2WSMaxPerClient 5", tuning=CHILDREN))
def test_handshakes_that_race_in_several_children_get_exactly_the_limit(host):
    racing = [host.begin_websocket(transport, tls=False) for transport in ("h2", "http1") * 5]
    opened = [websocket for websocket in racing if websocket.wait_head().opened]
    assert collections.Counter(each.status for each in racing if not each.opened) == {429: 5}
    assert len(host.wait_log(REFUSED + ", path: /ws/echo", count=5)) == 5
    assert ask(host, "/small.bin").status == 200
    assert opens(host, source="127.0.0.2")

    opened[0].disconnect()
    until(lambda: opens(host))
    assert not opens(host)


@configure(apache=dict(config="H2WSMaxPerClient 1\nRemoteIPHeader X-Client", modules=["remoteip"]))
def test_the_real_client_counts(host, transport):
    host.expect_log(REFUSED)
    assert [bool(opens(host, transport, fields=[("x-client", address)]))
            for address in ("8.8.4.4", "8.8.8.8", "8.8.4.4")] == [True, True, False]
    expect(host, {sample("handshakes_total", "localhost", transport=transport, status="4xx"): 1})


@configure(apache="""H2WSMaxPerClient 1
                     ErrorDocument 429 /empty.bin
                     <Location /ws/own/>
                         H2WSMaxPerClient 2
                     </Location>
                     <Location /ws/free/>
                         H2WSMaxPerClient off
                     </Location>""")
def test_each_directive_has_its_own_count(host):
    host.expect_log(REFUSED)
    for path, outcomes in [("own", [True, True, False]), ("free", [True] * 3), ("a", [True]),
                           ("b", [False])]:
        assert [bool(opens(host, path=f"/ws/{path}/echo")) for _ in outcomes] == outcomes


@configure(apache="H2WSMaxPerClient 1")
def test_a_handshake_that_fails_gives_its_place_back(host, backend, transport):
    host.expect_log(REFUSED)
    backend.routes["deny"] = lambda visit: visit.respond(status="401 Unauthorized")
    assert host.begin_websocket(transport, "/ws/deny").wait_head().status == 401
    until(lambda: opens(host, transport))


@configure(apache=dict(
    config="""H2WSMaxPerClient 1
              <Directory @dir@/www>
                  RewriteEngine On
                  RewriteRule ^chat$ /ws/echo
              </Directory>""", modules=["rewrite"]))
def test_an_internal_redirect_counts_once(host, transport):
    assert opens(host, transport, "/chat")


@configure(apache=dict(config="H2WSMaxPerClient 2", tuning=CHILDREN))
def test_the_count_spans_a_restart_and_forgets_a_crashed_child(host):
    host.expect_log(REFUSED, "exit signal Killed")
    assert opens(host)
    old = listed(host, count=1)[0]["pid"]
    host.wait_exit(host.reload() - {old})
    assert opens(host) and not opens(host)
    os.kill(old, signal.SIGKILL)
    listed(host, count=1)
    until(lambda: opens(host))
    assert not opens(host)
