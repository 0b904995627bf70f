"""Listing and draining sockets. test_control_access.py has who may."""
import html.parser
import json
import time

import pytest

from harness import ws
from harness.backend import Backend
from harness.board import LABELS, PAGES, ask, control, drain, expect, listed, sample
from harness.fixtures import configure, only
from harness.util import until

pytestmark = configure(**PAGES)
BOTH = ("h2", "http1")


def close_code(websocket):
    opcode, payload = websocket.receive()
    assert opcode == ws.CLOSE
    return int.from_bytes(payload, "big")


def test_a_socket_is_listed_with_its_facts_and_without_its_query(host, backend, transport):
    began = time.monotonic()
    websocket = host.websocket(transport, "/ws/a%20b/echo?token=secret", source="127.0.0.9")
    websocket.idle(0.3)
    assert websocket.echo(b"12345")
    page = control(host)
    entry, = page.pop("sockets")
    assert page == {"total": 1, "unlisted": 0, "next": None}
    assert 0 <= entry.pop("idle") <= entry["age"] - 0.2 <= entry.pop("age")
    assert entry == {"id": 1, "zone": "localhost", "transport": LABELS[transport], "state": "open",
                     "client": "127.0.0.9", "host": "localhost", "path": "/ws/a%20b/echo",
                     "backend": f"127.0.0.1:{backend.port}", "messages_in": 1, "messages_out": 1,
                     "bytes_in": 11, "bytes_out": 7, "pid": host.workers()[0]}
    assert listed(host)[0]["age"] <= time.monotonic() - began + 0.1
    websocket.disconnect()
    assert listed(host, count=0) == []


def test_a_drain_by_id_loses_no_message_and_spares_the_rest(host, backend, transport):
    spared, chosen = host.websocket(transport), host.websocket(transport, "/ws/sink")
    assert drain(host, f"id={listed(host)[1]['id']}") == 1
    assert close_code(chosen) == 1012
    assert [each["state"] for each in listed(host)] == ["open", "closing"]
    chosen.send_frame(ws.TEXT, b"last words")
    chosen.send_close(1012)
    assert backend.visit("/ws/sink").wait_frames(2) == [(ws.TEXT, b"last words"),
                                                        (ws.CLOSE, ws.code(1012))]
    chosen.wait()
    chosen.disconnect()
    assert spared.echo()
    expect(host, {sample("websockets_closed_total", "localhost", transport=transport,
                         reason="ws_drain", by="server"): 1}, "zone_websockets_closed")


@configure(log_level="error")
def test_each_drain_is_logged_at_any_level(host):
    host.websocket("h2")
    assert drain(host, "Zone=LOCALHOST&within=1+Min&code=4000") == 1
    line, = host.wait_log("control drains")
    assert "drains 1 WebSocket with zone=LOCALHOST, within 60000 ms, code 4000" in line
    assert "127.0.0.1" in line


def test_a_backend_is_drained_in_old_workers_too_and_those_who_come_back_stay(make_host):
    with Backend() as other:
        host = make_host(
            nginx=f"""location /other/ {{
                          proxy_pass http://127.0.0.1:{other.port};
                          proxy_set_header Upgrade $http_upgrade;
                          proxy_set_header Connection upgrade;
                      }}""",
            apache=f"ProxyPass /other/ http://localhost:{other.port}/ upgrade=websocket").start()
        chosen = [host.websocket(transport, "/other/echo") for transport in BOTH]
        spared = [host.websocket(transport) for transport in BOTH]
        host.reload()
        chosen += [host.websocket(transport, "/other/echo") for transport in BOTH]
        assert drain(host, f"backend=127.0.0.1:{other.port}&code=4321") == 4
        spared += [host.websocket(transport, "/other/echo") for transport in BOTH]
        assert [close_code(websocket) for websocket in chosen] == [4321] * 4
        assert all(websocket.echo() for websocket in spared)
        assert [each["state"] for each in listed(host)].count("open") == 4
        for websocket in chosen + spared:
            websocket.disconnect()
        listed(host, count=0)


def test_a_drain_is_spread_over_its_time_and_a_shorter_one_overtakes_it(host, client):
    websockets = [client.websocket() for _ in range(40)]
    assert drain(host, "zone=localhost&within=24d") == 40
    until(lambda: {each["state"] for each in listed(host)} == {"draining"})
    assert all(websocket.echo() for websocket in websockets)

    def closed():
        return sum(bool(websocket.received.close_codes) for websocket in websockets)

    assert drain(host, "zone=localhost&within=10s&code=4000") == 40
    client.wait(closed)
    assert closed() < 40
    drain(host, "zone=localhost&code=4000")
    assert {close_code(websocket) for websocket in websockets} == {4000}


def test_an_abrupt_drain_sends_no_close(host, backend, transport):
    websocket = host.websocket(transport, "/ws/sink")
    assert drain(host, "client=127.0.0.1&abrupt") == 1
    assert websocket.wait().received.frames == []
    assert backend.visit("/ws/sink").wait_frames(1) == [(ws.CLOSE, ws.code(1001))]


@configure(nginx="set_real_ip_from 127.0.0.1; real_ip_header X-Client;",
           apache=dict(config="RemoteIPHeader X-Client", modules=["remoteip"]))
def test_one_client_is_thrown_out_by_its_real_address(host, transport):
    first, second = (host.websocket(transport, fields=[("x-client", address)])
                     for address in ("2001:4860::1", "8.8.4.4"))
    assert [each["client"] for each in listed(host)] == ["2001:4860::1", "8.8.4.4"]
    assert drain(host, "client=8.8.4.4&zone=other") == 0
    assert drain(host, "client=[2001:4860:0::0001]") == 1
    assert close_code(first) == 1012 and second.echo()


@configure(apache=dict(mpm="prefork", tuning="StartServers 4"))
@only("apache")
def test_prefork_children_are_listed_and_drained(host):
    host.expect_log("serving HTTP/1.1 only")
    host.config += "\nH2WSZone chat"
    host.wait_exit(host.reload())
    websockets = [host.websocket("http1") for _ in range(2)]
    assert len({each["pid"] for each in listed(host, count=2)}) == 2
    assert drain(host, "zone=chat") == 2
    assert [close_code(websocket) for websocket in websockets] == [1012, 1012]


@pytest.mark.parametrize("query, complaint", [
    ("", "needs a filter"), ("within=1s", "needs a filter"), ("zone=", "zone takes the name"),
    ("zone=localhost&witin=30s", "witin is no parameter"), ("backend=localhost:80", "host name")])
def test_a_careless_drain_closes_nothing(host, client, query, complaint):
    websocket, witness = client.websocket(), client.websocket()
    response = ask(host, f"/sockets?{query}", "DELETE")
    assert response.status == 400 and complaint in json.loads(response.body)["error"]

    # Orders are obeyed in turn.
    assert drain(host, "id=2") == 1 and close_code(witness) == 1012
    assert listed(host, "id=1")[0]["state"] == "open" and websocket.echo()


def test_other_methods_and_a_body_are_refused(host):
    response = ask(host, "/sockets?id=1", "POST", body=b"")
    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD, DELETE")
    assert ask(host, "/sockets?id=1", "DELETE", body=b"within=30s").status == 400
    assert ask(host, "/sockets", "HEAD").status == 200


@configure(nginx=dict(connections=4000))
def test_a_long_list_comes_whole_and_in_pages(host):
    for _ in range(3):
        client = host.connect(tls=False)
        websockets = [client.extended_connect("/ws/" + "x" * 100 + "/sink") for _ in range(100)]
        assert all(websocket.wait_head().opened for websocket in websockets)
    ids = list(range(1, 301))
    assert [each["id"] for each in listed(host)] == ids
    slow = host.connect(window=4096)
    assert [each["id"] for each in json.loads(slow.get("/sockets").body)["sockets"]] == ids

    page = control(host, "limit=250")
    assert (len(page["sockets"]), page["total"], page["next"]) == (250, 300, 250)
    page = control(host, "limit=250&after=250")
    assert ([each["id"] for each in page["sockets"]], page["next"]) == (ids[250:], None)

    # One that is given up half way leaves nothing behind.
    host.connect(window=0).request("/sockets").wait_head().reset()


class Cells(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_peers_text_stays_text(host):
    path = "/ws/<script>\"'&amp;\\\u00e9/echo"
    host.websocket("http1", path)
    host.websocket("http1", "/ws/" + "y" * 2000 + "/echo")
    shown = path.replace("\u00e9", "%C3%A9")
    first, second = listed(host)
    assert first["path"] == shown
    assert second["path"].startswith("/ws/" + "y" * 200) and second["path"].endswith("y...")
    assert b"<" not in ask(host, "/sockets").body + ask(host, "/sockets?%3Cb%3E").body

    response = ask(host, "/sockets?limit=1", fields={"Accept": "text/html,*/*;q=0.8"})
    assert response.headers["Content-Type"] == "text/html; charset=utf-8"
    page = Cells(response.body.decode())
    assert shown in page.texts and "Next page" in page.texts and "script" not in page.tags
