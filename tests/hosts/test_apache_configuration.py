"""What the configuration test says of the module's directives, and life beside mod_http2."""
import re

import pytest

from harness import h2, ws
from harness.client import dial
from harness.fixtures import configure
from harness.host import FILES

RULES = "H2WSPing 20s\nH2WSDrain 60s\nH2WSMaxMessage 1k\nH2WSMessageRate 100/s"
EACH_RULE = ["H2WSPing", "H2WSDrain", "H2WSMaxMessage", "H2WSMessageRate"]
HTTP1, PREFORK = dict(protocols="http/1.1"), dict(mpm="prefork", tuning="")
BESIDE = dict(modules=["http2"])
NO_PROXY = dict(without=["proxy", "proxy_http"])


def warnings(host):
    if "proxy" in host.without:
        host.template = re.sub(r"\bProxy.*", "", host.render())
    passed, said = host.test_config()
    assert passed, said
    return [line for line in said.splitlines() if line != "Syntax OK"]


@pytest.mark.parametrize("options, config, directives, reason", [
    (HTTP1, "H2WSWebSocket on\nH2WSMaxConcurrentStreams 5",
     ["H2WSWebSocket", "H2WSMaxConcurrentStreams"], "add \"Protocols h2"),
    (HTTP1, "H2WS On", ["H2WS"], "add \"Protocols h2"),
    ({}, "H2WS Off\nH2WSWebSocket on", ["H2WSWebSocket"], "with \"H2WS Off\""),
    (PREFORK, "H2WSWebSocket on", ["H2WSWebSocket"], "use mpm_event"),
    (PREFORK, "H2WSMaxConnections 5", ["H2WSMaxConnections"], "see MaxRequestWorkers"),
    (BESIDE, f"H2WS Off\nH2WebSockets on\n{RULES}", EACH_RULE, "remove \"H2WebSockets on\""),
    (dict(modules=["proxy_wstunnel"], without=["proxy_http"]), RULES, EACH_RULE,
     "on HTTP/1.1 while mod_proxy_wstunnel relays by itself: run \"a2enmod proxy_http\""),
    (HTTP1 | NO_PROXY, f"<Location /a>\n{RULES}\n</Location>\n{RULES}", EACH_RULE,
     "without HTTP/2 or a proxy"),
    (PREFORK | NO_PROXY, RULES, EACH_RULE, "without HTTP/2 or a proxy")],
    ids=["no-h2", "on-no-h2", "off", "prefork", "prefork-connections", "h2websockets", "wstunnel",
         "no-proxy", "prefork-no-proxy"])
def test_a_directive_without_effect_is_named_with_the_cure(make_host, options, config, directives,
                                                           reason):
    lines = warnings(make_host(apache=dict(options, config=config)))
    assert [line.split(" has no effect ")[0] for line in lines] == directives
    assert all(reason in line for line in lines), lines


def test_a_configuration_that_works_gets_no_warning(make_host):
    for options, config in [
            ({}, ""), (HTTP1, ""), (PREFORK, ""), (HTTP1 | BESIDE, ""), (HTTP1 | NO_PROXY, ""),
            ({}, f"H2WS On\nH2WSWebSocket on\nH2WebSockets on\nH2WSMaxConnections 5\n{RULES}"),
            (HTTP1, f"H2WSMaxConnections 5\nH2WSStrict on\n{RULES}"), (PREFORK, RULES),
            (dict(HTTP1, vhost="Protocols h2\nH2WSWebSocket on"), ""),
            (BESIDE, f"H2WS Off\nH2WebSockets off\n{RULES}"), (BESIDE, "H2WS Off\nH2WebSockets on"),
            (HTTP1 | BESIDE, f"H2WebSockets on\n{RULES}"),
            (dict(modules=["proxy_wstunnel"]), f"ProxyWebsocketFallbackToProxyHttp Off\n{RULES}"),
            (NO_PROXY, RULES), (HTTP1 | NO_PROXY, "H2WSPing off\nH2WSMessageRate off")]:
        assert not warnings(make_host(apache=dict(options, config=config))), (options, config)


def test_the_words_of_a_drain_and_a_rate_are_checked(make_host):
    for text, cure in [
            ("H2WSDrain 1 code=1006", "3000 to 4999"), ("H2WSDrain 1 gently", "\"abrupt\""),
            ("H2WSDrain off abrupt", "nothing after"), ("H2WSDrain abrupt", "a time such as"),
            ("H2WSDrain 1 abrupt code=4000", "either"), ("H2WSMessageRate", "100/s"),
            ("H2WSMessageRate 100", "100/s"), ("H2WSMessageRate 1/s burst=0", "a burst of 1"),
            ("H2WSMessageRate off close", "nothing after"),
            ("<VirtualHost *:1>\nH2WS Off\n</VirtualHost>", "cannot occur within <VirtualHost>")]:
        passed, said = make_host(config=text).test_config()
        assert not passed and re.search(r"line \d+", said) and cure in said, (text, said)
    assert not warnings(make_host(config="H2WSDrain 1 min CODE=4000\nH2WSDrain 1.5h Abrupt\n"
                                         "H2WSMessageRate 5r/m close burst=9"))


@pytest.mark.parametrize("layer", [
    BESIDE, dict(config="LoadModule http2_module ${STOCK}/mod_http2.so")], ids=["before", "after"])
def test_mod_http2_keeps_http2_and_the_configuration_test_says_how_to_move_it(make_host, layer):
    host = make_host(apache=dict(layer, vhost="H2WSWebSocket on"))
    both, ineffective = warnings(host)
    assert "mods-enabled/http2.*" in both and "H2WS Off" in both
    assert ineffective == "H2WSWebSocket has no effect while mod_http2 serves HTTP/2"
    host.start().expect_log(re.escape(both), ineffective)
    client = host.connect()
    assert client.get("/small.bin").status == 200
    assert not client.settings.get(h2.ENABLE_CONNECT_PROTOCOL)
    # httpd 2.4.68 can crash if it is stopped while mod_http2 ends a connection.
    client.hang_up()
    host.wait_exit(host.begin_reload())


@pytest.mark.parametrize("mpm", ["event", "worker"])
@configure(apache=dict(modules=["http2", "headers"], config="""
    H2WS Off
    H2WSMaxMessage 1k
    H2WSDrain 50ms
    H2WebSockets on
    H2MaxSessionStreams 33
    Header set X-Seen "expr=%{HTTP2} %{ENV:H2_STREAM_ID} [%{ENV:H2WS_STREAM_ID}]"
"""))
def test_beside_mod_http2_the_rules_hold_on_http1_and_leave_its_streams_alone(make_host, mpm):
    host = make_host(apache=dict(mpm=mpm)).start()
    host.expect_log("no effect on the WebSockets that mod_http2 carries")
    for tls in True, False:
        client = host.connect(tls)
        stream = client.get("/large.bin")
        assert (stream.body, stream.headers["x-seen"]) == (FILES["large.bin"], "on 1 []")
        assert client.settings[h2.MAX_CONCURRENT_STREAMS] == 33
        unlimited = client.websocket()
        assert unlimited.echo(bytes(1025))
        unlimited.send_close(end=True)
        unlimited.wait().hang_up()

    limited, drained = host.websocket("http1"), host.websocket("http1")
    limited.send_frame(ws.BINARY, bytes(1025))
    assert limited.receive() == (ws.CLOSE, ws.code(1009))
    host.wait_log("WebSocket message over 1024 bytes")
    limited.hang_up()
    old = host.begin_reload()
    assert drained.receive() == (ws.CLOSE, ws.code(1012))
    drained.hang_up()
    host.wait_exit(old)


@configure(apache="H2WS Off")
def test_h2ws_off_serves_http1_in_spite_of_protocols(host):
    with dial(host.port, alpn=("h2", "http/1.1")) as sock:
        assert sock.selected_alpn_protocol() == "http/1.1"
    client = host.connect(tls=False, greet=False)
    client.send(h2.PREFACE + h2.settings({}))
    assert client.sock.recv(5) == b"HTTP/"
