"""The configuration test reports mistakes, with their cure."""
import re

from harness import h2
from harness.fixtures import configure, only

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
