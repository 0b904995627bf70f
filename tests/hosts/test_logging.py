"""The access-log variables, and what the error log says."""
import pytest

from harness import h2, ws
from harness.fixtures import configure, only

NAMES = ["stream_id", "end_reason", "ended_by", "ws_close_code", "ws_messages_in",
         "ws_messages_out", "ws_bytes_in", "ws_bytes_out"]
CUTS = {
    "peer_reset": ("client", lambda stream: stream.reset()),
    "connection_lost": ("client", lambda stream: stream.client.close()),
    "stream_error": ("server", lambda stream: stream.client.send(h2.window_update(1, 0))),
    "connection_error": ("server", lambda stream: stream.client.send(h2.window_update(0, 0))),
}

pytestmark = configure(
    nginx=dict(config="proxy_buffering off;",
               http=f"log_format ends '$uri {' '.join(f'$h2ws_{name}' for name in NAMES)}';"
                    "access_log @dir@/ends.log ends;"),
    apache="CustomLog @dir@/ends.log "
           f"\"%U {' '.join(f'%{{H2WS_{name.upper()}}}e' for name in NAMES)}\"")


def logged(host, path):
    line, = host.wait_log(f"^{path} ", "ends.log")
    return line.split()[1:]


def test_a_request(host, client):
    client.get("/empty.bin")
    client.get("/small.bin")
    assert logged(host, "/small.bin") == ["3", "complete", "server", *"-----"]


def test_http1_leaves_the_variables_empty(host):
    connection = host.http1()
    connection.request("GET", "/small.bin")
    connection.getresponse().read()
    assert logged(host, "/small.bin") == ["-"] * 8


@pytest.mark.parametrize("path", ["/large.bin", "/app/download"])
@pytest.mark.parametrize("reason", CUTS)
def test_a_download_that_is_cut_short(host, path, reason):
    who, end = CUTS[reason]
    end(host.connect(window=100, refill=False).request(path).wait_head())
    assert logged(host, path)[1:3] == [reason, who]


@only("apache")
@configure(apache='CustomLog @dir@/status.log "%U %X"')
def test_an_abandoned_download_is_marked_as_aborted(host):
    client = host.connect(window=100)
    client.request("/large.bin").wait_head().reset()
    client.get("/small.bin")
    assert sorted(host.wait_log("^/", "status.log", 2)) == ["/large.bin X", "/small.bin -"]


@configure(nginx="client_body_timeout 1s; location = /metrics { h2ws_status; }",
           apache="H2StreamTimeout 1\n<Location /metrics>\nSetHandler h2ws-status\n</Location>")
def test_a_body_that_times_out_is_logged_and_counted(host, client):
    host.expect_log(host.UPLOAD_TIMED_OUT)
    client.request("/app/sum", "POST", body=b"start", end=False).wait()
    assert logged(host, "/app/sum")[1:3] == ["timeout", "server"]
    page = client.get("/metrics").body
    assert b'{limit="body_timeout"} 1\n' in page and b'{cause="timeout"} 1\n' in page


def test_a_truncated_response(host, client, backend):
    host.expect_log(host.RESPONSE_CUT_BY_FIN)
    backend.routes["cut"] = lambda visit: visit.start_chunks(then=b"3\r\nabc\r\n")
    client.get("/app/cut")
    assert logged(host, "/app/cut")[1:3] == ["host_reset", "server"]


def test_a_websockets_messages_and_bytes(host, open_sink, transport):
    websocket, visit = open_sink()
    websocket.send_frame(ws.TEXT, b"one")
    websocket.send_frame(ws.TEXT, b"tw", last=False)
    websocket.send_frame(ws.PING)
    websocket.send_frame(ws.CONTINUATION, b"o")
    visit.send_frame(ws.BINARY, bytes(5000))
    websocket.send_close(4000)
    visit.wait_frames(5)
    visit.send_frame(ws.CLOSE, ws.code(4000))
    websocket.wait().disconnect()
    assert logged(host, visit.target) == [{"h2": "1", "http1": "-"}[transport], "complete",
                                          "client", "4000", "2", "1", str(len(visit.raw)), "5008"]


def test_a_reset_websocket_is_logged_with_the_code_that_its_backend_got(host, client):
    client.websocket("/ws/sink").reset()
    assert logged(host, "/ws/sink")[1:4] == ["peer_reset", "client", "1001"]


@configure(nginx="send_timeout 1s;", apache="Timeout 1")
def test_a_download_on_a_connection_that_takes_no_output_ends_by_timeout(host):
    host.connect(tls=False, receive_buffer=4096).request("/app/download")
    assert logged(host, "/app/download")[1:3] == ["timeout", "server"]


@configure(log_level="debug")
def test_debug_logging_traces_each_frame(host, client):
    websocket = client.websocket()
    assert websocket.echo(b"secret")
    websocket.reset()
    host.wait_log("RST_STREAM stream=1 .*error=CANCEL")
    assert len(host.lines("HEADERS stream=1 ")) == len(host.lines("DATA stream=1 ")) == 2
    assert not host.lines("secret")
    # nginx's own debug output quotes the request to the backend, over several lines.
    host.expect_log(r'^("GET /ws/echo HTTP/1.1|[\w-]+: \S+|")$')


def test_a_fault_of_the_client_is_named_without_its_text(host, client):
    client.get("/small.bin", [("x-a", "1\r\nforged line \x1b[2J")])
    client.send(h2.frame(h2.RST_STREAM, 0, 1, b"abc"))
    assert len(host.wait_log(r"info\].*client .*RST_STREAM.* 3")) == 1
    assert len(host.lines(r"info\].*client .* on stream 1")) >= 1
    assert not host.lines("^forged|\x1b")
