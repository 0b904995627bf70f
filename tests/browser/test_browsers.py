"""Real browsers and real backends. The host's log tells which protocol each WebSocket came on."""
import socket
from pathlib import Path

import pytest

from harness import ws
from harness.backend import Backend, digest
from harness.fixtures import configure, only
from harness.programs import ECHO_SERVERS, Program

HERE = Path(__file__).parent

pytestmark = configure(
    files={"page.html": (HERE / "page.html").read_text()},
    nginx=dict(http="log_format ports '$remote_port $request'; access_log @dir@/ports.log ports;"),
    apache='CustomLog @dir@/ports.log "%{remote}p %r"')

SERVERS = {**ECHO_SERVERS, "socket.io": ["node", HERE / "socket_io.js"]}


def behind(*names):
    return pytest.mark.parametrize("backend", names, indirect=True)


@pytest.fixture
def backend(request):
    with Program(*SERVERS[request.param]) if hasattr(request, "param") else Backend() as server:
        yield server


@pytest.fixture
def page(browser, host):
    browser.visit(host.url("/page.html"))
    yield browser
    browser.visit("about:blank")


@pytest.fixture
def stays_after_goaway(browser):
    if browser.leaves_at_goaway:
        pytest.skip("this browser closes a connection with open WebSockets at GOAWAY")


def protocols(host, count):
    """Of the first `count` WebSockets to end."""
    return {line.split()[-1] for line in host.wait_log("GET /ws/", "ports.log", count)}


def test_pages_uploads_and_websockets_share_one_connection(host, page):
    assert page.run("""
        const sockets = await Promise.all([1, 2, 3].map(() => connect("/ws/echo")));
        const upload = await fetch("/app/sum", { method: "POST", body: new Uint8Array(3e6) });
        const result = [await upload.text(), await echoes(sockets[0], "x".repeat(60000))];
        sockets.forEach(socket => socket.close());
        return result;""") == [digest(bytes(3000000)).decode(), True]
    assert protocols(host, 3) == {"HTTP/2.0"}
    assert len({line.split()[0] for line in host.wait_log(" /", "ports.log", 5)}) == 1


@behind("python-websockets")
def test_page_reloads_reach_the_backend_as_going_away(host, page, backend):
    for _ in range(8):
        assert page.run("return echoes(await connect('/ws/reloaded'));")
        page.reload()
    assert backend.close_codes("/ws/reloaded", 8) == [1001] * 8
    assert protocols(host, 8) == {"HTTP/2.0"}


@behind(*ECHO_SERVERS)
def test_deflate_and_both_closing_handshakes(host, page, backend):
    extensions, echoed, *endings = page.run("""
        const mine = await connect("/ws/client");
        const result = [mine.extensions, await echoes(mine, "again ".repeat(100000))];
        mine.close(4000);
        result.push(await mine.ending);
        const theirs = await connect("/ws/backend");
        theirs.send("close");
        result.push(await theirs.ending);
        const later = await connect("/ws/later");
        later.close();
        return [...result, await later.ending];""")
    assert "permessage-deflate" in extensions and echoed
    assert endings == [[4000, True], [4001, True], [1005, True]]
    assert backend.close_codes("/ws/client") + backend.close_codes("/ws/backend") == [4000, 4001]
    assert protocols(host, 3) == {"HTTP/2.0"}


def test_a_backend_that_hangs_up_behind_its_close_is_still_clean(host, page, backend):
    def brief(visit):
        visit.upgrade(then=ws.frame(ws.TEXT, b"last", masked=False)
                      + ws.frame(ws.CLOSE, ws.code(4001), masked=False))
        # Closing over the browser's answer would be a reset, which nginx logs.
        visit.sock.shutdown(socket.SHUT_WR)
        visit.file.read()

    backend.routes["brief"] = brief
    assert page.run("""
        const socket = new WebSocket(`wss://${location.host}/ws/brief`);
        const [message, end] = await Promise.all([next(socket, "message"), next(socket, "close")]);
        return [message.data, end.code, end.wasClean];""") == ["last", 4001, True]
    assert protocols(host, 1) == {"HTTP/2.0"}


def test_a_backend_that_crashes_is_not_clean_and_spares_the_rest(host, page, backend):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    page.run("doomed = await connect('/ws/sink'); spared = await connect('/ws/echo');")
    backend.visit("/ws/sink").close(abort=True)
    assert page.run("return [await doomed.ending, await echoes(spared)];") == [[1006, False], True]
    page.run("(await connect('/ws/echo')).close();")
    assert protocols(host, 2) == {"HTTP/2.0"}


@behind("python-websockets")
@configure(nginx="h2ws_drain 1s;", apache="H2WSDrain 1")
def test_a_drain_closes_cleanly_with_1001(stays_after_goaway, host, page, backend):
    page.run("sockets = await Promise.all([1, 2, 3, 4].map(() => connect('/ws/drained')));")
    old = host.reload()
    assert page.run("return Promise.all(sockets.map(s => s.ending));") == [[1001, True]] * 4
    assert backend.close_codes("/ws/drained", 4) == [1001] * 4
    host.wait_exit(old)
    assert page.run("await fetch('/small.bin'); return echoes(await connect('/ws/again'));")
    page.reload()
    assert protocols(host, 5) == {"HTTP/2.0"}


@only("nginx")
@configure(nginx="keepalive_requests 5;")
def test_a_websocket_outlasts_keepalive_requests(host, page):
    assert page.run("""
        socket = await connect("/ws/echo");
        for (let count = 0; count < 20; count++)
            await (await fetch("/small.bin", { cache: "no-store" })).blob();
        return socket.readyState === WebSocket.OPEN && echoes(socket);""")
    assert page.run("socket.close(1000); return socket.ending;") == [1000, True]
    assert protocols(host, 1) == {"HTTP/2.0"}
    assert len({line.split()[0] for line in host.wait_log(" /", "ports.log", 22)}) == 1


def test_a_fetch_with_150_websockets_open(host, page):
    assert page.run("""
        const sockets = await Promise.all(Array.from({ length: 150 }, () => connect("/ws/echo")));
        const size = (await (await fetch("/large.bin")).blob()).size;
        const echoed = await Promise.all(sockets.map(socket => echoes(socket)));
        sockets.forEach(socket => socket.close());
        return [size, echoed.every(Boolean)];""") == [1 << 20, True]
    assert protocols(host, 150) == {"HTTP/2.0"}


@configure(nginx="h2ws_max_concurrent_streams 16;", apache="H2WSMaxConcurrentStreams 16")
def test_a_page_with_more_websockets_than_streams_keeps_working(stays_after_goaway, page):
    assert page.run("""
        const sockets = [];
        while (sockets.length < 40) {
            sockets.push(await connect("/ws/echo"));
            await (await fetch("/small.bin", { cache: "no-store" })).blob();
        }
        return (await Promise.all(sockets.map(socket => echoes(socket)))).every(Boolean);""")


@configure(nginx="h2ws_ping 1s;", apache="H2WSPing 1\nTimeout 3", proxy_timeout=3)
def test_pings_keep_a_websocket_open_unseen(page):
    assert page.run("""
        const socket = await connect("/ws/echo");
        const seen = await Promise.race([next(socket, "message", "close"),
                                         new Promise(resolve => setTimeout(resolve, 3500))]);
        return !seen && echoes(socket);""")


@behind("socket.io")
def test_socket_io_upgrades_from_polling(host, page, backend):
    assert page.run("""
        const script = document.head.appendChild(document.createElement("script"));
        script.src = "/ws/socket.io/socket.io.js";
        await next(script, "load");
        const socket = io({ path: "/ws/socket.io" });
        await new Promise(resolve => socket.io.engine.once("upgrade", resolve));
        await new Promise(resolve => socket.io.once("ping", resolve));
        const reply = await socket.emitWithAck("echo", { text: "hi", bytes: new Uint8Array(9e4) });
        socket.disconnect();
        return [reply.text, reply.bytes.byteLength];""") == ["hi", 90000]
    assert backend.wait_lines("websocket") == ["client namespace disconnect"]
    assert host.wait_log("transport=websocket", "ports.log")[0].endswith("HTTP/2.0")
