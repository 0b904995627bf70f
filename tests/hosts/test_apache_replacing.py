"""A configuration that was written for mod_http2 means the same under mod_h2ws."""
import time

import pytest

from harness import h2
from harness.backend import Visit, digest
from harness.fixtures import configure

either_module = pytest.mark.parametrize("native", [False, True], ids=["h2ws", "mod_http2"])


@either_module
@configure(apache=dict(modules=["headers"], config="""
    <IfModule http2_module>
        Header add X-Block symbol
    </IfModule>
    <IfModule !http2_module>
        Header add X-Block absent
    </IfModule>
    <IfModule rewrite_module>
        Header add X-Block rewrite
    </IfModule>""", vhost="""
    <IfModule mod_http2.c>
        <IfModule ssl_module>
            Header add X-Block file
        </IfModule>
    </IfModule>"""))
def test_ifmodule_blocks_for_mod_http2_apply(make_host, native):
    def blocks():
        fields = host.connect().get("/small.bin").fields
        return ", ".join(value for name, value in fields if name == "x-block")

    host = make_host(native=native).start()
    assert blocks() == "symbol, file"
    if not native:
        old = host.reload()
        host.clients[0].close()
        host.wait_exit(old)
        assert blocks() == "symbol, file"


@configure(apache=dict(log_level="warn", vhost="LogLevel http2:info"))
def test_mod_http2s_log_level_applies(host, client):
    assert client.get("/a b").status == 400
    host.wait_log("h2ws:info.*client sent")


@either_module
@configure(apache=dict(config="LoadModule reqtimeout_module ${STOCK}/mod_reqtimeout.so\n"
                              "RequestReadTimeout body=1,minrate=500"))
def test_an_upload_may_pause_beyond_mod_reqtimeouts_rule(make_host, native):
    """mod_reqtimeout is loaded after mod_http2, as on Debian."""
    client = make_host(native=native).start().connect()
    streams = [client.request("/app/sum", "POST", fields, b"a", end=False)
               for fields in ([], [("content-length", "2")])]
    client.idle(1.5)
    for stream in streams:
        stream.send(b"b", end=True)
        assert stream.wait().body == digest(b"ab")


@pytest.mark.parametrize("timer", ["Timeout 1", "H2StreamTimeout 1"])
def test_a_stalled_upload_still_times_out_beside_mod_reqtimeout(make_host, timer):
    host = make_host(apache=dict(modules=["reqtimeout"],
                                 config=f"RequestReadTimeout body=100\n{timer}")).start()
    assert host.connect().request("/app/sum", "POST", body=b"a", end=False).wait().status == 408
    host.wait_log(host.UPLOAD_TIMED_OUT)


@configure(apache=dict(modules=["env"], config="""
    SetEnv proxy-initial-not-pooled 1
    CustomLog @dir@/k.log "%k"
"""))
def test_no_stream_counts_as_the_first_request_of_a_connection(host, client, backend):
    def count(visit):
        """Answers each request on this connection with its number."""
        for number in b"123":
            visit.send_head(fields=[("Content-Length", 1)], then=bytes([number]))
            Visit(visit.sock).file.close()

    backend.routes["count"] = count
    for number in 1, 2, 3:
        assert client.get("/app/count").body == b"%d" % number
        host.wait_log(".", "k.log", number)
    client.get("/small.bin")
    assert host.wait_log(".", "k.log", 4) == ["1"] * 4


@either_module
@configure(apache="LimitRequestLine 1000")
def test_limitrequestline_limits_the_path_alone(make_host, native):
    host = make_host(native=native).start()
    assert [host.connect().get("/small.bin?".ljust(size, "q")).status
            for size in (1000, 1001)] == [200, 414]


@either_module
def test_an_empty_repetition_of_a_field_adds_nothing(make_host, backend, native):
    make_host(native=native).start().connect().get(
        "/app/sum", [("x-a", "1"), ("x-a", ""), ("x-a", "2"), ("x-b", "")])
    assert {"x-a": "1, 2", "x-b": ""}.items() <= backend.visit("/app/sum").headers.items()


@either_module
@configure(apache='CustomLog @dir@/agent.log "%>s %{User-Agent}i"')
def test_a_request_that_fails_by_its_path_is_logged_with_its_fields(make_host, native):
    host = make_host(native=native).start()
    (client := host.connect()).get("/small.bin#part", [("user-agent", "me")])
    client.close()  # mod_http2 may keep the line until its connection's next event.
    assert host.wait_log(".", "agent.log") == ["400 me"]


@pytest.mark.parametrize("setting, grows", [("", True), ("H2WindowSize 32768", False)])
def test_a_small_h2windowsize_keeps_a_distant_upload_within_the_usual_window(make_host, setting,
                                                                             grows):
    client = make_host(apache=setting).start().connect(tls=False, greet=False)
    client.send(h2.PREFACE + h2.settings({}))
    time.sleep(0.5)  # The server takes this for the round trip.
    client.sync()
    stream, widest = client.request("/app/sum", "POST", end=False), 0
    for _ in range(1500):
        stream.send(bytes(h2.FRAME_SIZE))
        client.sync()
        widest = max(widest, stream.room)
    assert (widest > 2 << 20) == grows, widest
    stream.send(b"", end=True)
    assert stream.wait().status == 200
