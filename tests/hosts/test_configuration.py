"""The configuration test reports mistakes, with their cure."""
import re

import pytest

from harness import h2, ws
from harness.fixtures import configure, only, places

MISTAKES = {
    "nginx": [("h2ws_max_concurrent_streams 0;", " 1 "), ("h2ws_max_concurrent_streams many;", ""),
              ("h2ws_ping soon;", ""), ("h2ws_drain -1;", ""), ("h2ws_max_message 1x;", ""),
              ("h2ws_max_message 99999m;", ""), ("h2ws_ping 999d;", ""),
              ("h2ws_strict yes;", '"on" or "off"'), ("h2ws_websocket 1;", '"on" or "off"')],
    "apache": [("H2WSMaxConcurrentStreams 0", " 1 "), ("H2WSMaxConcurrentStreams many", ""),
               ("H2WSPing soon", ""), ("H2WSDrain -1", ""), ("H2WSMaxMessage 1x", ""),
               ("H2WSMaxMessage 99999999999", ""), ("H2WSPing 99999999", ""),
               ("H2WSStrict yes", "On or Off"), ("H2WSWebSocket 1", "On or Off")],
}
SPELLINGS = {
    "nginx": ["h2ws_ping 1m; h2ws_drain 500ms; h2ws_max_message 1M; h2ws_strict ON;",
              "h2ws_ping off; h2ws_drain off; h2ws_max_message off;",
              "h2ws_ping 0; h2ws_drain 0; h2ws_max_message 0;"],
    "apache": ["H2WSPing 30s\nH2WSDrain 500ms\nH2WSMaxMessage 1M\nh2wsstrict ON",
               "H2WSPing off\nH2WSDrain Off\nH2WSMaxMessage off",
               "H2WSPing 0\nH2WSDrain 0\nH2WSMaxMessage 0"],
}
# For both hosts: the directive, what was typed, and words of the cure.
BAD_RULES = [
    *(("drain", f"60s {word}", "1000 to 1003") for word in (
        "code=1005", "code=1006", "code=999", "code=5000", "code=66537", "code=", "code=1012x")),
    *(("drain", f"60s {word}", '"code=N" or "abrupt"') for word in (
        "1012", "abruptly", "abrupt code=1012", "code 1012")),
    ("drain", "off abrupt", 'nothing after "off"'), ("drain", "abrupt", "30s"),
    *(("message_rate", rate, "such as 100/s") for rate in (
        "100", "100 /s", "100/h", "1,000/s", "1.5/s", "1k/s", "0/s", "-1/s", "4294967297/s",
        "close")),
    *(("message_rate", f"100/s {word}", "a burst of 1 to") for word in (
        "burst=0", "burst=", "burst=1k", "burst= 5")),
    *(("message_rate", f"100/s {word}", '"burst=N" and "close"') for word in (
        "nodelay", "burst 5", "burst=1 burst=2", "close close")),
    ("message_rate", "off close", 'nothing after "off"'),
]
# What was typed, and the messages, milliseconds and burst that it means.
RATES = {"2/s close": (2, 1000, 2), "3r/s CLOSE": (3, 1000, 3), "2R/S Burst=5 close": (2, 1000, 5),
         "2/sec\tclose  burst=1": (2, 1000, 1), '"02/second" "close"': (2, 1000, 2),
         "30/m close": (30, 60000, 1), "90r/M close": (90, 60000, 2),
         "1/minute burst=3 close": (1, 60000, 3)}
DRAINS = {"1ms": 1012, "1ms CODE=1001": 1001, '"1ms"\tcode=04999': 4999, "1ms Abrupt": None}

UPGRADE = "proxy_set_header Upgrade $http_upgrade;"
PROXY = "proxy_pass http://127.0.0.1:1;"
IN_VAIN = [
    (f"location /x {{ {PROXY} h2ws_message_rate 1/s; }}",
     '"h2ws_message_rate" has no effect in location "/x" .* add "proxy_set_header Upgrade'),
    (f'location /x {{ {PROXY} proxy_set_header Upgrade ""; h2ws_drain 1s; }}', "proxies no"),
    (f"{UPGRADE} location /x {{ {PROXY} proxy_set_header Host a; h2ws_ping 1s; }}", "proxies no"),
    ("location /x { try_files $uri /ws/; h2ws_max_message 1k; }",
     '"h2ws_max_message" has no effect in location "/x" .* move it'),
    *((f"location /x {{ {name}_pass 127.0.0.1:1; set $memcached_key a; h2ws_ping 1s; }}",
       "serves no")
      for name in ("fastcgi", "grpc", "memcached")),
    ("h2ws_ping 120s;", 'in location "/ws/" .* shorter than "proxy_read_timeout"'),
    (dict(config="h2ws_drain 2s;", main="worker_shutdown_timeout 1s;"), 'cuts "h2ws_drain"'),
    (dict(switch="h2ws_websocket on;"), '"h2ws_websocket" has no effect .* "h2ws on"'),
    (dict(switch="h2ws off;", http="h2ws_max_concurrent_streams 9;"), "streams. has no effect"),
]
IN_FORCE = [
    dict(switch=switch, config=config) for switch in ("h2ws on;", "h2ws off;", "") for config in (
        "h2ws_ping 30s; h2ws_drain 60s; h2ws_max_message 1m; h2ws_message_rate 9/s;",
        f"location /x {{ {PROXY} {UPGRADE} h2ws_ping 30s; h2ws_drain 60s; h2ws_max_message 1m; }}")
] + [
    f"{UPGRADE} location /x {{ {PROXY} h2ws_ping 1s; }}",
    f"location /x {{ {PROXY} h2ws_ping off; h2ws_message_rate off; }}",
    f"location /x {{ {PROXY} h2ws_ping 1s; location /x/y {{ {PROXY} {UPGRADE} }} }}",
    f"location /x {{ {UPGRADE} h2ws_ping 1s; if ($http_upgrade) {{ {PROXY} }} }}",
    f"location /x {{ proxy_pass http://$arg_to; {UPGRADE} h2ws_ping 1s; }}",
    "location /x { uwsgi_pass 127.0.0.1:1; h2ws_ping 1s; }",
    f"""location /x {{
        {UPGRADE} h2ws_ping 5m;
        location /x/a {{ {PROXY} proxy_read_timeout 1h; }}
        location /x/b {{ fastcgi_pass 127.0.0.1:1; }}
        location /x/c {{ uwsgi_pass 127.0.0.1:1; }}
    }}""",
    dict(config="h2ws_drain 1s;", main="worker_shutdown_timeout 9s;"),
    dict(switch="h2ws_websocket off;"),
]
FOR_MOD_HTTP2 = """
    H2MaxSessionStreams 33
    H2WindowSize 200000
    H2MaxDataFrameLen 4000
    H2MinWorkers 2
    H2MaxWorkers 50
    H2MaxWorkerIdleSeconds 60
    H2StreamMaxMemSize 65536
    H2StreamTimeout 30
    H2SerializeHeaders off
    H2ModernTLSOnly on
    H2Upgrade on
    H2Direct on
    H2SessionExtraFiles 5
    H2TLSWarmUpSize 0
    H2TLSCoolDownSecs 0
    H2Push on
    H2PushPriority text/css before
    H2PushPriority * after 16
    H2PushDiarySize 256
    H2PushResource add /a.css critical
    H2CopyFiles off
    H2EarlyHints off
    H2EarlyHint Link </a.css>
    H2Padding 0
    H2OutputBuffering on
    H2ProxyRequests off
    H2WebSockets on
    <Location /app/>
        H2Push off
        H2PushResource /b.css
        H2CopyFiles on
    </Location>
"""


def test_a_bad_value_is_reported_with_its_place(make_host, kind):
    for text, cure in MISTAKES[kind]:
        passed, said = make_host(config=text).test_config()
        assert not passed and re.search(r"conf:\d+|line \d+", said) and cure in said, (text, said)


def test_a_bad_drain_or_rate_is_reported_with_its_cure(make_host, kind):
    host = make_host()
    for name, values, cure in BAD_RULES:
        directive = f"h2ws_{name}" if kind == "nginx" else "H2WS" + name.title().replace("_", "")
        host.config = f"{directive} {values}" + ";" * (kind == "nginx")
        passed, said = host.test_config()
        assert not passed and directive in said and cure in said, (host.config, said)


@places(**{f"rate{number}": f"message_rate {text}" for number, text in enumerate(RATES)})
def test_a_rate_means_the_same_however_it_is_spelled(host):
    for number, meaning in enumerate(RATES.values()):
        websocket = host.websocket("http1", f"/rate{number}/sink")
        websocket.send(ws.frame(ws.TEXT) * 20)
        assert websocket.receive() == (ws.CLOSE, ws.code(1008))
        websocket.hang_up()
        host.wait_log(f"than %d in %d ms with a burst of %d.*/rate{number}/" % meaning)


@places(**{f"drain{number}": f"drain {text}" for number, text in enumerate(DRAINS)})
def test_a_drain_means_the_same_however_it_is_spelled(host):
    websockets = [host.websocket("http1", f"/drain{number}/echo") for number in range(len(DRAINS))]
    old = host.reload()
    for websocket, code in zip(websockets, DRAINS.values()):
        if code:
            assert websocket.receive() == (ws.CLOSE, ws.code(code))
            websocket.send_close(code)
        assert len(websocket.wait().received.frames) == bool(code)
        websocket.hang_up()
    host.wait_exit(old)


@only("nginx")
def test_a_directive_that_cannot_take_effect_gets_one_warning(make_host):
    for layer, warning in IN_VAIN:
        passed, said = make_host(nginx=layer).test_config()
        assert passed and said.count("[warn]") == 1 and re.search(warning, said), (layer, said)


@only("nginx")
def test_a_configuration_that_works_gets_no_warning(make_host):
    for layer in IN_FORCE:
        passed, said = make_host(nginx=layer).test_config()
        assert passed and "[warn]" not in said, (layer, said)


@only("nginx")
@pytest.mark.parametrize("text", ["h2ws_drain 1s;", "h2ws_message_rate off;"])
def test_a_rule_may_not_be_repeated(make_host, text):
    passed, said = make_host(config=text * 2).test_config()
    assert not passed and "is duplicate" in said


def test_ordinary_spellings_are_accepted(make_host, kind):
    for text in SPELLINGS[kind]:
        passed, said = make_host(config=text).test_config()
        assert passed, said


@only("apache")
@configure(apache=FOR_MOD_HTTP2)
def test_a_configuration_for_mod_http2_is_obeyed(make_host):
    passed, said = make_host(native=True).test_config()
    assert passed, said
    host = make_host().start()
    client = host.connect()
    assert client.settings[h2.MAX_CONCURRENT_STREAMS] == 33
    assert client.settings[h2.INITIAL_WINDOW_SIZE] == 200000
    assert max(len(frame.payload) for frame in client.get("/large.bin").frames) == 4000
    assert client.websocket().echo()
    assert len(host.lines(r"notice\].*H2PushPriority")) == 1


@only("apache")
@configure(apache="H2Direct off")
def test_h2direct_off_leaves_cleartext_on_http1(host):
    client = host.connect(tls=False, greet=False)
    client.send(h2.PREFACE + h2.settings({}))
    assert client.sock.recv(5) == b"HTTP/"


@only("apache")
def test_the_module_loads_without_mod_proxy_and_mod_ssl(make_host):
    host = make_host()
    host.template = re.sub(r".*(Proxy|mod_proxy|mod_ssl).*", "",
                           host.render().split("<VirtualHost")[0])
    assert host.start().connect(tls=False).get("/small.bin").status == 200
