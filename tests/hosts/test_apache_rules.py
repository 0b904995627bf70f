"""The WebSocket rules hold however httpd proxies a socket, under each MPM, where they are set."""
import os
import re
import signal
import threading

import pytest

from harness import ws
from harness.apache import children
from harness.backend import Backend, pattern, sink
from harness.fixtures import configure
from harness.util import PATIENCE, settled, until

ENDS = 'CustomLog ends.log "%U%q %>s %{H2WS_END_REASON}e %{H2WS_ENDED_BY}e %{H2WS_WS_CLOSE_CODE}e"'
TOO_BIG, TOO_FAST = "WebSocket message over 1024 bytes", "sent more WebSocket messages than"
WSTUNNEL = "ProxyWebsocketFallbackToProxyHttp Off"

# Each serves /NAME/. httpd shares a worker among equal URLs, so these differ in their paths.
ROUTES = {
    "upgrade": "ProxyPass /upgrade/ http://127.0.0.1:@backend@/upgrade/ upgrade=websocket",
    "any": "ProxyPass /any/ http://127.0.0.1:@backend@/any/ upgrade=ANY",
    "scheme": "ProxyPass /scheme/ ws://127.0.0.1:@backend@/scheme/",
    "wss": "ProxyPass /wss/ wss://localhost:@tls@/wss/",
    "https": "ProxyPass /https/ https://localhost:@tls@/https/ upgrade=websocket",
    "unix": "ProxyPass /unix/ unix:@dir@/backend.sock|ws://unix/",
    "match": "ProxyPassMatch ^/match/(.*) ws://127.0.0.1:@backend@/match/$1",
    "handler": "<Location /handler/>\nSetHandler proxy:ws://127.0.0.1:@backend@\n</Location>",
    "balancer": "<Proxy balancer://pool>\nBalancerMember ws://localhost:@backend@\n</Proxy>\n"
                "ProxyPass /balancer/ balancer://pool/",
    "rewrite": "RewriteEngine on\nRewriteRule ^/rewrite/(.*) wss://localhost:@tls@/$1 [P]",
    "htaccess": "<Directory @dir@/www/htaccess>\nAllowOverride FileInfo\n</Directory>",
    "redirected": "<Directory @dir@/www/redirected>\nAllowOverride FileInfo\n</Directory>",
}
HTACCESS = {"htaccess": "ws://127.0.0.1:@backend@/$1 [P]", "redirected": "/scheme/$1 [END]"}
PROXY_MODULES = "proxy_wstunnel proxy_balancer lbmethod_byrequests slotmem_shm rewrite".split()

# They have filters or hooks on a socket's request or on its connection.
NEIGHBOURS = dict(modules="reqtimeout status deflate unique_id".split(), config="""
    LoadModule security2_module /usr/lib/apache2/modules/mod_security2.so
    SecRuleEngine On
    SecRequestBodyAccess On
    SecResponseBodyAccess On
    SetOutputFilter DEFLATE
    SetInputFilter DEFLATE
    RequestReadTimeout handshake=20 header=20 body=1""")


def prefork(count):
    return dict(mpm="prefork", tuning=children(count), protocols="http/1.1")


def start(host, loaded=True):
    if not loaded:
        host.template = re.sub(r".*(h2ws_module|H2WS).*|h2ws:\w+", "", host.render())
    if host.mpm == "prefork":
        host.expect_log("AH00161: server reached MaxRequestWorkers")
    return host.start()


def wait_relayed(host, count=1):
    """httpd's event MPM can hang if it is stopped while mod_proxy relays a socket itself."""
    host.wait_log(".", "access.log", count)


def assert_closes_with(websocket, code):
    assert websocket.receive() == (ws.CLOSE, ws.code(code))
    websocket.send_close(code)
    websocket.wait().disconnect()


def is_limited(websocket):
    """Whether a message of 1025 bytes is refused. It closes the socket either way."""
    websocket.send_frame(ws.BINARY, bytes(1025))
    answer = websocket.receive()
    assert answer in [(ws.CLOSE, ws.code(1009)), (ws.BINARY, bytes(1025))]
    websocket.send_close()
    websocket.wait().disconnect()
    return answer[0] == ws.CLOSE


@pytest.mark.parametrize("mpm, transport, relay", [
    ("event", "h2", "proxy_http"), ("event", "http1", "proxy_http"), ("worker", "h2", "wstunnel"),
    ("worker", "http1", "wstunnel"), ("prefork", "http1", "proxy_http"),
    ("prefork", "http1", "wstunnel")])
def test_the_rules_hold_on_every_route(make_host, mpm, transport, relay):
    def open_all(last):
        return [host.websocket(transport, f"/{name}/{last}") for name in ROUTES]

    def assert_logged(last, end):
        lines = host.wait_log(re.escape(f"/{last} "), "ends.log", len(ROUTES))
        assert [line.split(maxsplit=1)[1] for line in lines] == [f"101 {end}"] * len(ROUTES), lines

    host = make_host(files={"handler/echo": ""}, apache=dict(
        prefork(len(ROUTES) + 1) if mpm == "prefork" else dict(mpm=mpm),
        modules=PROXY_MODULES + NEIGHBOURS["modules"], config=f"""
            {NEIGHBOURS["config"]}
            {ENDS}
            {WSTUNNEL if relay == "wstunnel" else ""}
            SSLProxyEngine on
            H2WSMaxMessage 1k
            H2WSMessageRate 1/m burst=20 close
            H2WSDrain 100ms
            <If "%{{QUERY_STRING}} == 'silent'">
                H2WSPing 100ms
            </If>"""))
    with Backend(tls=True) as secure, Backend(path=f"{host.dir}/backend.sock"):
        (host.dir / "backend.sock").chmod(0o777)
        host.vhost = "\n".join(ROUTES.values()).replace("@tls@", str(secure.port))
        for name, rule in HTACCESS.items():
            host.write(f"www/{name}/.htaccess",
                       host.expand(f"RewriteEngine on\nRewriteRule (.*) {rule}\n"))
        start(host).expect_log(TOO_BIG, TOO_FAST, "did not answer a WebSocket Ping")

        for websocket in open_all("echo?big"):
            assert websocket.echo(pattern(1024)) and is_limited(websocket)
        assert_logged("echo?big", "ws_too_big server 1009")

        for websocket in open_all("sink?fast"):
            websocket.send(ws.frame(ws.TEXT) * 21)
            assert_closes_with(websocket, 1008)
        assert_logged("sink?fast", "ws_too_fast server 1008")

        websockets = open_all("sink?silent")
        assert_logged("sink?silent", "timeout server -")
        for websocket in websockets:
            websocket.disconnect()

        websockets = open_all("echo?drained")
        old = host.begin_reload()
        for websocket in websockets:
            assert_closes_with(websocket, 1012)
        assert_logged("echo?drained", "ws_drain server 1012")
        host.wait_exit(old)


# ---- Where a rule is set ----

@configure(apache=dict(config="""
    H2WSDrain 50ms code=4000
    H2WSMessageRate 1/m burst=2 close
    <Location /ws/default/>
        H2WSDrain 50ms
        H2WSMessageRate 1/m close
    </Location>
    <Location /ws/off/>
        H2WSDrain off
        H2WSMessageRate off
    </Location>
    <Location /ws/other/>
        H2WSPing 1h
    </Location>
    <Proxy http://127.0.0.1:@backend@/ws/proxy/>
        H2WSDrain 50 ms abrupt
        H2WSMessageRate 1/m burst=5 close
    </Proxy>""", vhost="""
    H2WSDrain 50ms code=4001
    H2WSMessageRate 1/m burst=3 close
    <Location /ws/waits/>
        H2WSMessageRate 100/s burst=1
    </Location>"""))
def test_an_inner_drain_or_rate_replaces_all_of_an_outer_one(host, backend, transport):
    def passed(place, tls):
        """How many of eight messages reach the backend."""
        path = f"/ws/{place}/sink?{tls}"
        websocket = host.websocket(transport, path, tls)
        websocket.send(ws.frame(ws.TEXT) * 8 + ws.frame(ws.CLOSE))
        visit = backend.visit(path)
        until(lambda: visit.received.close_codes, "a Close at the backend")
        visit.close()
        return len(visit.received.frames) - 1

    # The virtual host has TLS, and the main server has none.
    expected = {("main", False): (2, [4000]), ("vhost", True): (3, [4001]),
                ("other", False): (2, [4000]), ("other", True): (3, [4001]),
                ("default", True): (1, [1012]), ("waits", True): (8, [4001]),
                ("proxy", True): (5, []), ("off", True): (8, None)}
    host.expect_log(TOO_FAST)
    assert {key: passed(*key) for key in expected} == {key: expected[key][0] for key in expected}
    websockets = {(place, tls): host.websocket(transport, f"/ws/{place}/echo", tls)
                  for place, tls in expected}
    kept = websockets.pop(("off", True))
    host.reload()
    for key, websocket in websockets.items():
        if codes := expected[key][1]:
            assert_closes_with(websocket, *codes)
        else:
            assert not websocket.wait().received.frames
    assert kept.echo()


@pytest.mark.parametrize("protocols, config, vhost, cared_for", [
    ("http/1.1", "", "", []),
    ("http/1.1", "", "H2WSPing off", ["vhost"]),
    ("http/1.1", "", "<Location /elsewhere>\nH2WSPing 1h\n</Location>", ["vhost"]),
    ("http/1.1", "H2WS Off", "", ["main", "vhost"]),
    ("http/1.1", "", "Protocols h2 http/1.1", ["main", "vhost"])],
    ids=["nothing", "vhost", "location", "main", "h2"])
def test_a_directive_or_http2_decides_which_hosts_are_cared_for(make_host, protocols, config, vhost,
                                                                cared_for):
    host = make_host(apache=dict(protocols=protocols, config=f"{ENDS}\n{config}",
                                 vhost=vhost)).start()
    for name in "main", "vhost":
        websocket = host.websocket("http1", f"/ws/{name}/echo", tls=name == "vhost")
        websocket.send_close()
        websocket.wait().disconnect()
        end = "complete client 1000" if name in cared_for else "- - -"
        assert host.wait_log(name, "ends.log") == [f"/ws/{name}/echo 101 {end}"]


@pytest.mark.parametrize("options", [dict(mpm="event"), dict(prefork(1), protocols="h2 http/1.1")],
                         ids=["event", "prefork"])
def test_without_a_directive_or_http2_a_child_is_as_without_the_module(make_host, options):
    def child(loaded):
        """Its descriptors while it relays, and the size of its pool of backends."""
        host = start(make_host(apache={"protocols": "http/1.1", "log_level": "info proxy:debug",
                                       **options}), loaded)
        host.expect_log("serving HTTP/1.1 only")
        websocket = host.websocket("http1")
        assert websocket.echo()
        descriptors = host.descriptors()
        websocket.hang_up()
        wait_relayed(host)
        return descriptors, set(re.findall(r"AH00930.* (max=\d+)", host.read("error.log")))

    assert child(loaded=True) == child(loaded=False)


# ---- A client cannot word its request so as to escape a limit ----

def agree(visit):
    """A backend that repeats the request's Upgrade field, and looks no closer."""
    visit.send_head("101 Switching Protocols", [("Upgrade", visit.headers["upgrade"]),
                                                ("Connection", "Upgrade")])
    for opcode, payload in visit.read_frames():
        visit.send_frame(opcode, payload)
        if opcode == ws.CLOSE:
            return


@pytest.mark.parametrize("relay", ["", WSTUNNEL], ids=["proxy_http", "wstunnel"])
def test_a_websocket_in_a_list_of_protocols_is_limited_and_another_protocol_is_not(
        make_host, backend, relay):
    host = make_host(apache=dict(modules=["proxy_wstunnel"], config=f"""
        {relay}
        H2WSMaxMessage 1k
        ProxyPass /any/ ws://localhost:@backend@/ upgrade=ANY""")).start()
    host.expect_log(TOO_BIG)
    backend.routes["agree"] = agree
    assert [is_limited(host.http1_websocket("/any/agree", protocol=protocol))
            for protocol in ("WebSocket", "other, websocket", "other")] == [True, True, False]
    wait_relayed(host, 3)


@pytest.mark.parametrize("upgrade, protocol", [("websocket", "websockets"), ("NONE", "NONE")])
def test_wstunnel_does_not_open_a_websocket_under_another_name(make_host, upgrade, protocol):
    """It would ask the backend for a WebSocket, whatever the client had asked for."""
    host = make_host(apache=dict(modules=["proxy_wstunnel"], config=f"""
        {WSTUNNEL}
        H2WSMaxMessage 1k
        ProxyPass /way/ ws://localhost:@backend@/ upgrade={upgrade}""")).start()
    assert host.http1_websocket("/way/echo", protocol=protocol).status == 502
    host.wait_log("Unexpected Upgrade")


# ---- In place of mod_proxy_wstunnel's own relay ----

in_place_of_wstunnel = configure(apache=dict(modules=["proxy_wstunnel", "env"], config=f"""
    {WSTUNNEL}
    {ENDS}
    SetEnv force-proxy-request-1.0 1
    H2WSPing off
    ProxyPass /way/ ws://localhost:@backend@/"""))


@in_place_of_wstunnel
@configure(proxy_timeout=2, apache="Timeout 2")
def test_as_under_wstunnel_a_stall_has_a_timeout_and_silence_has_none(host, backend):
    silent = [host.websocket(transport, "/way/echo") for transport in ("h2", "http1")]
    host.websocket("http1", "/way/firehose?http1")
    host.connect(window=1000, refill=False).websocket("/way/firehose?h2")
    assert all(backend.visit(f"/firehose?{name}").wait_gone() for name in ("h2", "http1"))
    assert {line.split(maxsplit=1)[1] for line in host.wait_log("firehose", "ends.log", 2)} == \
        {"101 timeout server -"}
    assert all(websocket.echo() for websocket in silent)


@in_place_of_wstunnel
def test_as_under_wstunnel_the_end_of_a_pipe_ends_both_ways(host, backend):
    def stay(visit):
        sink(visit)
        done.wait(2 * PATIENCE)

    backend.routes["stay"], done = stay, threading.Event()
    websocket = host.websocket("http1", "/way/stay", tls=False)
    websocket.send(b"SSH-2.0\r\n", end=True)
    assert websocket.wait().ended
    until(lambda: backend.visit("/stay").raw == b"SSH-2.0\r\n", "the bytes at the backend")
    done.set()


@in_place_of_wstunnel
def test_as_under_wstunnel_a_101_needs_no_upgrade_field(host, backend, transport):
    def terse(visit):
        visit.send_head("101 OK", [("Sec-WebSocket-Accept",
                                    ws.accept(visit.headers["sec-websocket-key"]))])
        visit.send_frame(ws.TEXT, b"hello")

    backend.routes["terse"] = terse
    assert host.websocket(transport, "/way/terse").receive() == (ws.TEXT, b"hello")


@configure(apache=dict(modules=["proxy_wstunnel"], without=["proxy_http"], config="""
    H2WSMaxMessage 1k
    ProxyPass /way/ ws://localhost:@backend@/"""))
def test_without_mod_proxy_http_the_rules_hold_on_http2_alone(host, transport):
    host.wait_log("H2WSMaxMessage has no effect on HTTP/1.1 while mod_proxy_wstunnel relays")
    host.expect_log(TOO_BIG)
    assert is_limited(host.websocket(transport, "/way/echo")) == (transport == "h2")
    wait_relayed(host)


@configure(apache=dict(modules=["proxy_wstunnel"], without=["proxy_http"],
                       config="ProxyPass /way/ ws://localhost:@backend@/"))
def test_without_mod_proxy_http_an_idle_socket_takes_no_processor(host, client):
    websocket = client.websocket("/way/echo")
    assert websocket.echo(bytes(300000))
    settled(lambda: 1 + host.ticks())
    assert websocket.echo()
    websocket.reset()
    host.wait_log("/way/echo", "access.log")


@configure(files={"echo.lua": "function handle(r) r:wsupgrade() r:wswrite(r:wsread() or '') "
                              "return apache2.DONE end"},
           apache=dict(modules=["lua"], config="AddHandler lua-script .lua\nH2WSMaxMessage 1k"))
def test_mod_luas_websockets_have_the_rules_on_http2_alone(host, transport):
    host.expect_log(TOO_BIG)
    websocket = host.websocket(transport, "/echo.lua")
    websocket.send_frame(ws.TEXT, b"a" * 1025)
    assert websocket.receive() == {"h2": (ws.CLOSE, ws.code(1009)),
                                   "http1": (ws.TEXT, b"a" * 1025)}[transport]


# ---- prefork, whose child relays by itself ----

@configure(apache=dict(prefork(1), config=f"""
    {ENDS}
    H2WSMaxMessage 1k
    SSLProxyEngine on
    MaxConnectionsPerChild 4"""))
def test_a_prefork_child_serves_one_websocket_after_another_until_its_limit(make_host):
    with Backend(tls=True) as secure:
        host = start(make_host(config=f"ProxyPass /wss/ wss://localhost:{secure.port}/ max=1"))
        host.expect_log(TOO_BIG)
        child, descriptors = host.workers(), set()
        for path in ["/wss/echo", "/ws/echo"] * 2:
            websocket = host.websocket("http1", path)
            assert websocket.echo() and host.workers() == child
            descriptors.add(host.descriptors())
            assert is_limited(websocket)
        host.wait_exit(child)
        assert len(descriptors) == 1 and len(host.lines("ws_too_big", "ends.log")) == 4


@pytest.mark.parametrize("options", [dict(mpm="event"), prefork(2)], ids=["event", "prefork"])
def test_a_graceful_stop_drains_without_http2(make_host, backend, options):
    host = start(make_host(apache=dict(options, protocols="http/1.1", config="H2WSDrain 50ms")))
    websocket = host.websocket("http1")
    host.process.send_signal(signal.SIGWINCH)
    assert_closes_with(websocket, 1012)
    assert host.process.wait(PATIENCE) == 0
    assert backend.visit("/ws/echo").received.close_codes == [1012]


@pytest.mark.skipif("libtsan" in os.environ.get("H2WS_PRELOAD", ""),
                    reason="prefork destroys the locked mutex of a request that it stops")
@pytest.mark.parametrize("config", ["H2WSMaxMessage 1k", ""], ids=["cared-for", "left-alone"])
def test_without_a_drain_a_prefork_child_keeps_its_websocket_until_a_stop(make_host, backend,
                                                                          config):
    host = start(make_host(apache=dict(prefork(2), config=config)))
    websocket = host.websocket("http1")
    host.reload()
    assert websocket.echo() and host.stop() and backend.visit("/ws/echo").wait_gone()


@pytest.mark.parametrize("options", [dict(mpm="event"), prefork(1)], ids=["event", "prefork"])
def test_the_access_log_of_an_http1_websocket_is_as_without_the_module(make_host, options):
    def line(loaded):
        host = start(make_host(apache=dict(options, config="""
            H2WSPing 1h
            CustomLog io.log "%>s %I %O %b %k %X %{proxy-status}n"
        """)), loaded)
        websocket = host.websocket("http1", tls=False)
        assert websocket.echo(pattern(50000))
        websocket.send_close()
        websocket.wait().disconnect()
        return host.wait_log(".", "io.log")

    assert line(loaded=True) == line(loaded=False)
