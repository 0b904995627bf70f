"""Real browsers and real backends. The host's log tells which transport each WebSocket took.

A test that takes `transport` runs on both. Its page always comes on HTTP/2.
"""
import socket
from pathlib import Path

import pytest

from harness import ws
from harness.backend import Backend, digest
from harness.fixtures import configure, only
from harness.programs import ECHO_SERVERS, Program
from harness.util import until
from uplink import Uplink

HERE = Path(__file__).parent

pytestmark = configure(
    files={"page.html": (HERE / "page.html").read_text()},
    nginx=dict(http="log_format ports '$remote_port $request'; access_log @dir@/ports.log ports;"),
    apache='CustomLog @dir@/ports.log "%{remote}p %r"')

SERVERS = {**ECHO_SERVERS, "socket.io": ["node", HERE / "socket_io.js"]}
TRANSPORTS = {"HTTP/2.0": "h2", "HTTP/1.1": "http1"}


def behind(*names):
    return pytest.mark.parametrize("backend", names, indirect=True)


@pytest.fixture
def backend(request):
    with Program(*SERVERS[request.param]) if hasattr(request, "param") else Backend() as server:
        yield server


@pytest.fixture
def host(request, make_host):
    if "transport" in request.fixturenames and request.getfixturevalue("transport") == "http1":
        return make_host(nginx="h2ws_websocket off;", apache="H2WSWebSocket Off").start()
    return make_host().start()


@pytest.fixture
def page(browser, host):
    browser.visit(host.url("/page.html"))
    yield browser
    browser.visit("about:blank")


def skip_if_it_leaves_at_goaway(browser, transport="h2"):
    if browser.leaves_at_goaway and transport == "h2":
        pytest.skip("this browser closes a connection with open WebSockets at GOAWAY")


def transports(host, count, target="GET /ws/"):
    """Of the WebSockets that have ended, once there are `count`."""
    return {TRANSPORTS[line.split()[-1]] for line in host.wait_log(target, "ports.log", count)}


def locations(nginx, apache):
    """Each host's directives for /ws/NAME/, by NAME."""
    return configure(
        nginx="".join(f"""
            location /ws/{name}/ {{
                proxy_pass http://127.0.0.1:@backend@;
                proxy_set_header Upgrade $http_upgrade;
                proxy_set_header Connection upgrade;
                {text}
            }}""" for name, text in nginx.items()),
        apache="".join(f"""
            <Location /ws/{name}/>
                {text}
            </Location>""" for name, text in apache.items()))


def test_pages_uploads_and_websockets_share_one_connection(host, page):
    assert page.run("""
        const sockets = await Promise.all([1, 2, 3].map(() => connect("/ws/echo")));
        const upload = await fetch("/app/sum", { method: "POST", body: new Uint8Array(3e6) });
        const result = [await upload.text(), await echoes(sockets[0], "x".repeat(60000))];
        sockets.forEach(socket => socket.close());
        return result;""") == [digest(bytes(3000000)).decode(), True]
    assert transports(host, 3) == {"h2"}
    assert len({line.split()[0] for line in host.wait_log(" /", "ports.log", 5)}) == 1


@behind("python-websockets")
def test_page_reloads_reach_the_backend_as_going_away(transport, host, page, backend):
    # On HTTP/2 each reload resets a stream of the same connection.
    count = 8 if transport == "h2" else 2
    for _ in range(count):
        assert page.run("return echoes(await connect('/ws/reloaded'));")
        page.reload()
    assert backend.close_codes("/ws/reloaded", count) == [1001] * count
    assert transports(host, count) == {transport}


@behind(*ECHO_SERVERS)
def test_deflate_and_both_closing_handshakes(transport, host, page, backend):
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
    assert transports(host, 3) == {transport}


def test_a_backend_that_hangs_up_behind_its_close_is_still_clean(transport, host, page, backend):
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
    assert transports(host, 1) == {transport}


def test_a_backend_that_crashes_is_not_clean_and_spares_the_rest(transport, host, page, backend):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    page.run("doomed = await connect('/ws/sink'); spared = await connect('/ws/echo');")
    backend.visit("/ws/sink").close(abort=True)
    assert page.run("return [await doomed.ending, await echoes(spared)];") == [[1006, False], True]
    page.run("(await connect('/ws/echo')).close();")
    assert transports(host, 2) == {transport}


@behind("python-websockets")
@configure(nginx="h2ws_drain 200ms;", apache="H2WSDrain 200ms")
def test_a_drain_closes_cleanly_with_1012(transport, host, page, backend):
    skip_if_it_leaves_at_goaway(page, transport)
    page.run("sockets = await Promise.all([1, 2, 3, 4].map(() => connect('/ws/drained')));")
    old = host.reload()
    assert page.run("return Promise.all(sockets.map(s => s.ending));") == [[1012, True]] * 4
    assert backend.close_codes("/ws/drained", 4) == [1012] * 4
    host.wait_exit(old)
    assert page.run("await fetch('/small.bin'); return echoes(await connect('/ws/again'));")
    page.reload()
    assert transports(host, 5) == {transport}


DRAINS = {"default": "1ms", "abrupt": "1ms abrupt", "1001": "1ms code=1001"}
drains = locations(nginx={name: f"h2ws_drain {words};" for name, words in DRAINS.items()},
                   apache={name: f"H2WSDrain {words}" for name, words in DRAINS.items()})


@drains
def test_which_applications_come_back_after_each_drain(transport, host, page):
    skip_if_it_leaves_at_goaway(page, transport)
    page.run(f"""
        applications = [];
        for (const drain of {list(DRAINS)})
            for (const name in RECONNECTS)
                applications.push([`${{name}} ${{drain}}`,
                                   await application(name, `/ws/${{drain}}/echo`)]);""")
    old = host.reload()
    assert dict(page.run("""
        return Promise.all(applications.map(async ([name, { fate }]) => [name, await fate]));
        """)) == {
        "jupyterlab default": [1012, True, "back"], "vite5 default": [1012, True, "gone"],
        "jupyterlab abrupt": [1006, False, "back"], "vite5 abrupt": [1006, False, "back"],
        "jupyterlab 1001": [1001, True, "gone"], "vite5 1001": [1001, True, "gone"]}
    host.wait_exit(old)
    assert transports(host, 6 + 3) == {transport}


@drains
def test_messages_that_cross_a_drain_reach_the_backend(transport, host, page, backend):
    skip_if_it_leaves_at_goaway(page, transport)
    paths = [f"/ws/{name}/echo" for name in DRAINS]
    # So long that the count of held bytes, with their framing, tells when the last has left.
    messages = [letter * 2000 for letter in "abc"]
    with Uplink(host.port) as uplink:
        page.visit(f"https://127.0.0.1:{uplink.port}/page.html")
        page.run(f"sockets = await Promise.all({paths}.map(connect));")
        uplink.hold()
        page.run(f"sockets.forEach(socket => {messages}.forEach(text => socket.send(text)));")
        until(lambda: uplink.held() >= len(paths) * len("".join(messages)), "the page's messages")
        old = host.reload()
        assert page.run("return Promise.all(sockets.map(s => s.ending));") == [
            [1012, True], [1006, False], [1001, True]]
        for path, code in zip(paths, [1012, 1001, 1001]):
            assert backend.visit(path).wait_gone().received.frames == [
                *((ws.TEXT, text.encode()) for text in messages), (ws.CLOSE, ws.code(code))]
        host.wait_exit(old)
    assert transports(host, 3) == {transport}


@configure(nginx="h2ws_max_message 64k;", apache="H2WSMaxMessage 64k")
def test_a_message_over_the_limit_closes_cleanly_with_1009(transport, host, page):
    """Chromium calls any close unclean while the page has unsent bytes, as a huge message may."""
    assert page.run("""
        const socket = await connect("/ws/echo"), huge = await connect("/ws/echo");
        const spared = await connect("/ws/echo");
        const result = [await echoes(socket, "x".repeat(65536))];
        socket.send(new Uint8Array(65537));
        huge.send(new Uint8Array(5e6));
        result.push(await socket.ending, (await huge.ending)[0], await echoes(spared));
        spared.close();
        return result;""") == [True, [1009, True], 1009, True]
    assert len(host.wait_log("WebSocket message over 65536 bytes", count=2)) == 2
    assert transports(host, 3) == {transport}


@behind("node-ws")
@configure(nginx="h2ws_max_message 64k;", apache=dict(config="H2WSMaxMessage 64k",
                                                      modules=["headers"]))
@locations(nginx={"plain": 'proxy_set_header Sec-WebSocket-Extensions "";'},
           apache={"plain": "RequestHeader unset Sec-WebSocket-Extensions"})
def test_the_limit_counts_compressed_bytes_unless_the_offer_is_removed(transport, host, page):
    compressed, plain = page.run("""
        return Promise.all(["/ws/echo", "/ws/plain/echo"].map(async path => {
            const socket = await connect(path);
            const echoed = await echoes(socket, "x".repeat(100000));
            socket.close(1000);
            return [socket.extensions.split(";")[0], echoed, await socket.ending];
        }));""")
    assert compressed == ["permessage-deflate", True, [1000, True]]
    assert plain == ["", False, [1009, True]]
    assert len(host.wait_log("WebSocket message over 65536 bytes")) == 1
    assert transports(host, 2) == {transport}


@locations(nginx={"slow": "h2ws_message_rate 50/s burst=5;",
                  "strict": "h2ws_message_rate 1/m burst=5 close;"},
           apache={"slow": "H2WSMessageRate 50/s burst=5",
                   "strict": "H2WSMessageRate 1/m burst=5 close"})
def test_a_page_over_the_rate_is_slowed_or_closed_with_1008(transport, host, page, backend):
    numbers = [str(number) for number in range(20)]
    echoed, took, *endings = page.run(f"""
        const slow = await connect("/ws/slow/echo"), strict = await connect("/ws/strict/echo");
        const echoed = [], start = performance.now();
        slow.onmessage = event => echoed.push(event.data) === {len(numbers)} && slow.close(1000);
        for (const socket of [slow, strict])
            {numbers}.forEach(number => socket.send(number));
        const endings = [await slow.ending, await strict.ending];
        return [echoed, performance.now() - start, ...endings];""")
    assert echoed == numbers and took > 250
    assert endings == [[1000, True], [1008, True]]
    assert backend.visit("/ws/strict/echo").wait_gone().received.frames == [
        *((ws.TEXT, number.encode()) for number in numbers[:5]), (ws.CLOSE, ws.code(1008))]
    assert len(host.wait_log("sent more WebSocket messages than", count=2)) == 2
    assert transports(host, 2) == {transport}


@only("nginx")
@configure(nginx="keepalive_requests 5;")
def test_a_websocket_outlasts_keepalive_requests(host, page):
    assert page.run("""
        socket = await connect("/ws/echo");
        for (let count = 0; count < 20; count++)
            await (await fetch("/small.bin", { cache: "no-store" })).blob();
        return socket.readyState === WebSocket.OPEN && echoes(socket);""")
    assert page.run("socket.close(1000); return socket.ending;") == [1000, True]
    assert transports(host, 1) == {"h2"}
    assert len({line.split()[0] for line in host.wait_log(" /", "ports.log", 22)}) == 1


def test_a_fetch_with_150_websockets_open(host, page):
    assert page.run("""
        const sockets = await Promise.all(Array.from({ length: 150 }, () => connect("/ws/echo")));
        const size = (await (await fetch("/large.bin")).blob()).size;
        const echoed = await Promise.all(sockets.map(socket => echoes(socket)));
        sockets.forEach(socket => socket.close());
        return [size, echoed.every(Boolean)];""") == [1 << 20, True]
    assert transports(host, 150) == {"h2"}


@configure(nginx="h2ws_max_concurrent_streams 16;", apache="H2WSMaxConcurrentStreams 16")
def test_a_page_with_more_websockets_than_streams_keeps_working(page):
    skip_if_it_leaves_at_goaway(page)
    assert page.run("""
        const sockets = [];
        while (sockets.length < 40) {
            sockets.push(await connect("/ws/echo"));
            await (await fetch("/small.bin", { cache: "no-store" })).blob();
        }
        return (await Promise.all(sockets.map(socket => echoes(socket)))).every(Boolean);""")


@configure(nginx="h2ws_ping 1s;", apache="H2WSPing 1\nTimeout 3", proxy_timeout=3)
def test_pings_keep_a_websocket_open_unseen(transport, host, page):
    assert page.run("""
        const socket = await connect("/ws/echo");
        const seen = await Promise.race([next(socket, "message", "close"),
                                         new Promise(resolve => setTimeout(resolve, 3500))]);
        return !seen && echoes(socket);""")
    page.reload()
    assert transports(host, 1) == {transport}


@behind("socket.io")
def test_socket_io_upgrades_from_polling(transport, host, page, backend):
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
    assert transports(host, 1, "transport=websocket") == {transport}
