"""Metrics by zone."""
import pytest

from harness import ws
from harness.board import PAGES, ask, expect, listed, sample, scrape
from harness.fixtures import configure, only
from harness.util import Port, run

pytestmark = configure(**PAGES)


def zones(**names):
    """A location /ws/PATH/ for each keyword, in the zone that it names."""
    return dict(
        nginx="".join(f"""location /ws/{path}/ {{
                              proxy_pass http://127.0.0.1:@backend@;
                              proxy_set_header Upgrade $http_upgrade;
                              proxy_set_header Connection upgrade;
                              h2ws_zone {name};
                          }}""" for path, name in names.items()),
        apache="".join(f"<Location /ws/{path}/>\nH2WSZone {name}\n</Location>\n"
                       for path, name in names.items()))


def shown(host):
    return {name.split('"')[1] for name in scrape(host) if name.startswith("zone_messages")}


@configure(**zones(a="chat"))
def test_traffic_counts_while_a_socket_is_open_and_its_life_at_the_end(host, transport):
    websocket = host.websocket(transport, "/ws/a/echo", early=ws.frame(ws.TEXT, b"early"))
    assert websocket.receive() == (ws.TEXT, b"early")
    websocket.send_frame(ws.PING, b"ab")
    assert websocket.receive() == (ws.PONG, b"ab") and websocket.echo(b"c")
    figures = {sample("handshakes_total", "chat", transport=transport, status="101"): 1,
               sample("messages_total", "chat", direction="in"): 2,
               sample("messages_total", "chat", direction="out"): 2,
               sample("bytes_total", "chat", direction="in"): 11 + 8 + 7,
               sample("bytes_total", "chat", direction="out"): 7 + 4 + 3}
    expect(host, {**figures, sample("websockets_open", "chat", transport=transport): 1}, "zone_")

    websocket.send_close(4001)
    websocket.wait()
    websocket.disconnect()
    figures[sample("bytes_total", "chat", direction="in")] += 8
    figures[sample("bytes_total", "chat", direction="out")] += 4
    expect(host, {**figures, sample("close_codes_total", "chat", code="other"): 1,
                  sample("websockets_closed_total", "chat", transport=transport, reason="complete",
                         by="client"): 1,
                  sample("websocket_seconds_count", "chat"): 1,
                  sample("websocket_seconds_bucket", "chat", le="60"): 1},
           "zone_(?!websocket_seconds)")


def test_a_killed_backend_does_not_look_like_a_user_who_leaves(host, backend, transport):
    crashed, left = host.websocket(transport, "/ws/sink"), host.websocket(transport)
    backend.visit("/ws/sink").close()
    crashed.wait()
    crashed.disconnect()
    left.hang_up()
    closed = {sample("websockets_closed_total", "localhost", transport=transport, reason=reason,
                     by=by): 1
              for reason, by in [("ws_no_close", "backend"), ("connection_lost", "client")]}
    expect(host, {**closed, sample("close_codes_total", "localhost", code="1006"): 2},
           "zone_(websockets|close)")


@configure(**zones(a="chat"))
@configure(nginx="""error_page 403 502 /empty.bin;
                    location /ws/a/denied { h2ws_zone chat; return 403; }
                    location /ws/a/down {
                        h2ws_zone chat; proxy_pass http://127.0.0.1:@port:x@;
                    }""",
           apache="""ErrorDocument 403 /empty.bin
                     ErrorDocument 503 /empty.bin
                     <Location /ws/a/denied>
                         Require all denied
                     </Location>
                     <Location /ws/a/down>
                         ProxyPass http://127.0.0.1:@port:x@/ upgrade=websocket
                     </Location>""")
def test_a_failed_handshake_counts_in_its_own_zone_and_not_its_error_pages(host, backend,
                                                                           transport):
    host.expect_log(host.BACKEND_REFUSED, "AH01630: client denied", "AH00959: .*disabling worker")
    backend.routes["moved"] = lambda visit: visit.respond(status="302 Found")
    for path in "denied", "down", "moved":
        host.begin_websocket(transport, f"/ws/a/{path}").wait_head()
    assert ask(host, "/ws/a/denied").status == 403
    expect(host, {sample("handshakes_total", "chat", transport=transport, status=status): 1
                  for status in ("3xx", "4xx", "5xx")}, "zone_")


def test_an_answer_that_is_no_upgrade_counts_as_what_the_client_got(host):
    host.expect_log(host.NO_UPGRADE)
    for transport in "h2", "http1":
        host.begin_websocket(transport, "/empty.bin").wait_head()
    expect(host, {sample("handshakes_total", "localhost", transport="h2", status="5xx"): 1,
                  sample("handshakes_total", "localhost", transport="http1", status="2xx"): 1},
           "zone_")


@only("nginx")
@configure(nginx="""location /ws/a/ {
                        proxy_pass http://127.0.0.1:@port:x@;
                        error_page 502 = /ws/echo;
                    }""")
def test_a_socket_that_a_fallback_opens_counts_once(host, transport):
    host.expect_log(host.BACKEND_REFUSED)
    host.websocket(transport, "/ws/a/").disconnect()
    listed(host, count=0)
    expect(host, {sample("handshakes_total", "localhost", transport=transport, status="101"): 1},
           "zone_handshakes")


@configure(**zones(a="chat"))
def test_a_client_cannot_make_up_a_zone(host):
    assert shown(host) == {"chat"}
    host.connect(tls=False).websocket(authority="made-up.test")
    assert shown(host) == {"chat", "localhost"}


@configure(**zones(a="'caf\u00e9 \"a\\b\"'"))
def test_a_zones_name_stays_text(host):
    host.websocket("h2", "/ws/a/echo")
    run("promtool", "check", "metrics", input=ask(host, "/metrics").body)
    assert [each["zone"] for each in listed(host, "zone=CAF%C3%A9+%22a%5Cb%22")] == \
        ['caf\u00e9 "a\\b"']
    expect(host, {sample("websockets_open", 'caf\u00e9 \\"a\\\\b\\"', transport="h2"): 1})


def test_zones_keep_their_counts_when_a_reload_adds_and_removes_others(make_host, kind):
    host = make_host(**zones(a="gone", b="kept", c="unused")).start()
    old = [host.websocket("http1", f"/ws/{path}/echo") for path in "abb"]
    host.config = PAGES[kind] + "\n" + zones(a="added", b="kept")[kind]
    workers = host.reload()
    for path in "ab":
        host.websocket("http1", f"/ws/{path}/echo")
    assert old[0].echo()

    def figures(name, counts, **labels):
        return {sample(name, zone, **labels): count for zone, count in counts.items()}

    opened = figures("handshakes_total", dict(gone=1, kept=3, added=1), transport="http1",
                     status="101")
    expect(host, {**opened, **figures("messages_total", dict(gone=1), direction="in"),
                  **figures("websockets_open", dict(gone=1, kept=3, added=1), transport="http1")},
           'zone_(handshakes|websockets|messages.*"in")')
    assert shown(host) == {"gone", "kept", "added"}

    for websocket in old:
        websocket.disconnect()
    host.wait_exit(workers)
    expect(host, {**opened, **figures("websockets_open", dict(kept=1, added=1), transport="http1")},
           "zone_(handshakes|websockets_open)")


@only("nginx")
@configure(**zones(a="chat"))
def test_a_reload_that_fails_late_changes_nothing(host):
    host.websocket("h2", "/ws/a/echo")
    taken = Port()
    taken.socket.listen()
    host.config = PAGES["nginx"] + f"listen 127.0.0.1:{taken.number}; h2ws_zone other;"
    host.begin_reload()
    host.expect_log(r"bind\(\) to .* failed")
    host.wait_log(r"still could not bind")
    expect(host, {"old_workers": 0, sample("websockets_open", "chat", transport="h2"): 1})
    assert shown(host) == {"chat"}


def test_a_page_of_many_zones_is_whole(make_host):
    names = {f"p{n}": f"zone{n}" for n in range(150)}
    host = make_host(**zones(**names)).start()
    page = host.connect().get("/metrics").body
    assert page.count(b"_count{") == len(names)
    run("promtool", "check", "metrics", input=page)
    assert shown(host) == set(names.values())


@pytest.mark.parametrize("name, complaint", [
    ("$host", "no variable"), ("'%{HTTP_HOST}'", "no variable"), ("x" * 256, "1 to 255 bytes")])
def test_a_name_that_cannot_be_a_label_is_refused(make_host, name, complaint):
    passed, said = make_host(**zones(a=name)).test_config()
    assert not passed and complaint in said
