"""The WebSocket rules where Lua or Nchan is the backend, on HTTP/2 and on HTTP/1.1."""
import time

import pytest

from harness import ws
from harness.backend import pattern
from harness.fixtures import configure
from harness.http1 import Http1WebSocket
from harness.util import at_once, until
from test_nginx_scripting import with_nchan

LOG = """log_format ws '$uri $h2ws_end_reason $h2ws_ended_by $h2ws_ws_close_code';
         access_log @dir@/ws.log ws;"""
MESSAGES = [b"%d" % number for number in range(12)]
BUSY_SCRIPTS = ["/lua/reader", "/lua/writer", "/lua/threads"]

each_security = pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])


@pytest.fixture(params=["h2", "http1-tls", "http1-cleartext"])
def connect(request, host):
    """Opens a WebSocket in each way that takes another path through the module."""
    transport, _, security = request.param.partition("-")
    return lambda path, **options: host.websocket(transport, path, security != "cleartext",
                                                  **options)


def ending(host, path):
    return host.wait_log(f"^{path} ", "ws.log")[0].split(" ", 1)[1]


def wait_pings(websocket, count):
    websocket.wait_for(lambda: [opcode for opcode, _ in websocket.received.frames].count(ws.PING)
                       >= count, f"{count} Pings")


def answer_one_ping(websocket):
    wait_pings(websocket, 1)
    websocket.answers_pings = False
    wait_pings(websocket, 2)


def answer_close(websocket, code):
    websocket.wait_for(lambda: websocket.received.close_codes, "a Close")
    websocket.send_close(code)
    assert websocket.wait().received.frames[-1] == (ws.CLOSE, ws.code(code))
    assert websocket.received.close_codes == [code] and not websocket.received.rest
    websocket.hang_up()


def text_frames(messages):
    return b"".join(ws.frame(ws.TEXT, message) for message in messages)


SCRIPTS = """
local scripts = {}

local function accept(timeout)
    return assert(require("nginx.websocket.server"):new{max_payload_len = 2^24, timeout = timeout})
end

-- Gives each message to `deliver`, and logs how the input ended.
local function read(socket, deliver)
    while true do
        local data, kind, detail = socket:recv_frame()
        if socket.fatal then
            return ngx.log(ngx.NOTICE, "ended without Close")
        elseif kind == "close" then
            ngx.log(ngx.NOTICE, "ended with Close ", detail)
            return socket:send_close(detail)
        elseif not data then
            socket:send_text("timeout")
        elseif kind ~= "pong" then
            deliver(data)
        end
    end
end

local function write(socket)
    while true do
        local sent, failure = socket:send_text("tick")
        if not sent then return ngx.log(ngx.NOTICE, failure) end
        ngx.sleep(0.02)
    end
end

local function note(data)
    ngx.log(ngx.NOTICE, "got ", data)
end

function scripts.echo()
    local socket = accept(tonumber(ngx.var.arg_timeout))
    read(socket, function(data) socket:send_binary(data) end)
end

function scripts.reader()
    read(accept(), note)
end

function scripts.writer()
    write(accept())
end

function scripts.threads()
    local socket = accept()
    local writer = ngx.thread.spawn(write, socket)
    ngx.thread.wait(ngx.thread.spawn(read, socket, note))
    ngx.thread.kill(writer)
end

-- Takes one message at a time, and says so.
function scripts.slow()
    local socket = accept()
    read(socket, function() socket:send_text("taken") ngx.sleep(0.02) end)
end

function scripts.burst()
    local socket = accept()
    for number = 1, 20 do assert(socket:send_binary(string.rep(string.char(number), 50000))) end
end

function scripts.printer()
    ngx.status, ngx.header.upgrade = 101, "websocket"
    ngx.print("\\129\\2hi")
end

return scripts
"""


def lua(rules, **options):
    return configure(files={"scripts.lua": SCRIPTS}, nginx=dict(
        modules=["ndk_http_module", "ngx_http_lua_module"],
        http=LOG + 'lua_package_path "@dir@/www/?.lua;;";', config=f"""
            location ~ ^/lua/(\\w+)$ {{
                lua_socket_log_errors off;
                content_by_lua_block {{ require("scripts")[ngx.var[1]]() }}
                {rules}
            }}""", **options))


class TestLua:
    @lua("h2ws_max_message 1m;")
    def test_messages_pass_and_a_longer_one_is_refused(self, host, connect):
        closing = connect("/lua/echo", early=ws.frame(ws.TEXT, b"a"))
        assert closing.receive() == (ws.BINARY, b"a") and closing.echo(pattern(1 << 20))
        closing.send_close(4000)
        assert closing.receive() == (ws.CLOSE, ws.code(4000))
        closing.wait().hang_up()
        assert ending(host, "/lua/echo") == "complete client 4000"

        greedy = connect("/lua/reader")
        greedy.send_frame(ws.BINARY, bytes(3 << 20))
        assert greedy.receive() == (ws.CLOSE, ws.code(1009))
        greedy.hang_up()
        host.wait_log("WebSocket message over 1048576 bytes")
        host.wait_log("ended with Close 1009")
        assert ending(host, "/lua/reader") == "ws_too_big server 1009" and not host.lines("got ")

    @lua("")
    def test_a_script_hears_what_a_lost_client_had_sent(self, host, connect):
        websocket = connect("/lua/reader")
        websocket.send_frame(ws.TEXT, b"first")
        host.wait_log("got first")
        websocket.send_frame(ws.TEXT, b"last")
        websocket.hang_up()
        assert ending(host, "/lua/reader") == "connection_lost client -"
        assert host.lines("got last") and host.lines("ended without Close")

    @lua("h2ws_ping 700ms;")
    def test_a_client_stays_until_it_misses_a_ping(self, host, connect):
        at_once(lambda path: answer_one_ping(connect(path)), BUSY_SCRIPTS)
        assert [ending(host, path) for path in BUSY_SCRIPTS] == ["timeout server -"] * 3
        assert len(host.wait_log("did not answer a WebSocket Ping")) == 3
        assert host.lines(r"failed to send frame: (broken pipe.*HTTP/1\.1|error.*HTTP/2\.0)")

    @lua("h2ws_ping 700ms;", listen="deferred", switch="h2ws off;")
    def test_a_pong_is_heard_where_nginx_never_waited_for_input(self, host):
        wait_pings(host.websocket("http1", "/lua/writer", tls=False), 2)

    @lua("h2ws_ping 500ms; lua_socket_buffer_size 1k;", listen="rcvbuf=64k")
    @each_security
    def test_a_slow_script_is_not_held_against_the_client(self, host, tls):
        flood = ws.frame(ws.TEXT, b"m" * 100) * 100000
        websocket = host.websocket("http1", "/lua/slow", tls)
        websocket.answers_pings = False
        websocket.send(flood, stall=0.1)
        assert [websocket.receive() for _ in range(80)] == [(ws.TEXT, b"taken")] * 80

    @lua("h2ws_message_rate 30/s burst=2;")
    def test_read_timeouts_go_on_beside_a_rate(self, host, connect):
        websocket = connect("/lua/echo?timeout=10")
        assert websocket.receive() == (ws.TEXT, b"timeout")
        began = time.monotonic()
        websocket.send(text_frames(MESSAGES))
        websocket.wait_for(lambda: (ws.BINARY, MESSAGES[-1]) in websocket.received.frames)
        assert time.monotonic() - began > 0.3
        echoes = [data for opcode, data in websocket.received.frames if opcode == ws.BINARY]
        assert echoes == MESSAGES
        host.wait_log("WebSocket messages")

    @lua("h2ws_message_rate 1/m burst=2 close;")
    def test_a_rate_closes(self, host, connect):
        websocket = connect("/lua/threads")
        websocket.send(text_frames(MESSAGES))
        answer_close(websocket, 1008)
        host.wait_log("WebSocket messages")
        assert ending(host, "/lua/threads") == "ws_too_fast server 1008"
        assert len(host.lines("got ")) == 2 and host.lines("ended with Close 1008")

    @lua("h2ws_drain 50ms;")
    def test_a_drain_ends_every_kind_of_script(self, host, connect):
        scripts = {path: connect(path) for path in BUSY_SCRIPTS}
        old = host.reload()
        for path, websocket in scripts.items():
            websocket.wait_for(lambda: websocket.received.close_codes, "a Close")
            websocket.send_frame(ws.TEXT, b"farewell")
            answer_close(websocket, 1012)
            assert ending(host, path) == "ws_drain server 1012"
        host.wait_exit(old)
        assert len(host.lines("got farewell")) == len(host.lines("ended with Close 1012")) == 2

    @lua("h2ws_drain 50ms abrupt;")
    def test_an_abrupt_drain_tells_only_the_script(self, host, connect):
        websocket = connect("/lua/reader")
        old = host.reload()
        assert websocket.wait().raw == b""
        websocket.hang_up()
        host.wait_exit(old)
        assert host.lines("ended with Close 1001")
        assert ending(host, "/lua/reader") == "ws_drain server 1006"

    @lua("", listen="sndbuf=8k")
    def test_a_script_that_ends_at_once_loses_nothing_to_a_slow_reader(self, host, connect):
        websocket = connect("/lua/burst")
        websocket.send_frame(ws.TEXT, b"never read")
        assert websocket.wait().received.frames == \
            [(ws.BINARY, bytes([number]) * 50000) for number in range(1, 21)]
        websocket.hang_up()
        assert ending(host, "/lua/burst") == "ws_no_close backend -"

    @lua("")
    @each_security
    def test_no_request_follows_a_script_that_never_took_the_socket(self, host, tls):
        assert host.websocket("http1", "/lua/printer", tls).wait().raw == b"\x81\x02hi"

    @lua("")
    @configure(nginx="""location = /early {
        access_by_lua_block { require("scripts").echo() ngx.exit(444) }
        h2ws_max_message 5;
    }""")
    def test_a_script_may_answer_before_the_content_phase(self, host, transport):
        websocket = host.websocket(transport, "/early")
        assert websocket.echo(b"short")
        websocket.send_frame(ws.TEXT, b"longer")
        assert websocket.receive() == (ws.CLOSE, ws.code(1009))
        host.wait_log("WebSocket message over")

    @lua("", main="worker_shutdown_timeout 100ms;")
    def test_worker_shutdown_timeout_ends_a_script(self, host, connect):
        connect("/lua/threads")
        host.wait_exit(host.reload())
        assert ending(host, "/lua/threads") == "host_reset server -"


def nchan(rules, **options):
    return with_nchan(**options, http=LOG, config=f"""
        nchan_channel_id news;
        location = /post {{ nchan_publisher; client_body_buffer_size 1k; }}
        location = /pub {{ nchan_publisher; {rules} }}
        location = /sub {{ nchan_subscriber; {rules} }}
        location = /listen {{ nchan_subscriber; }}""")


def publish(host, message):
    assert host.connect().post("/post", message).status in (201, 202)


class TestNchan:
    @nchan("h2ws_max_message 300k;")
    def test_a_publisher_is_heard_up_to_the_limit(self, host, connect):
        listener, speaker = connect("/listen"), connect("/pub")
        for size in 1, 40000, 300 << 10:
            speaker.send_frame(ws.TEXT, b"m" * size)
            assert listener.receive() == (ws.TEXT, b"m" * size)
        speaker.send_frame(ws.TEXT, b"m" * (3 << 20))
        speaker.wait_for(lambda: speaker.received.close_codes == [1009], "the Close")
        speaker.hang_up()
        host.wait_log("WebSocket message over")
        assert ending(host, "/pub") == "ws_too_big server 1009"

    @nchan("")
    def test_a_subscribers_ping_and_close_are_answered(self, host, connect):
        websocket = connect("/sub")
        websocket.send_frame(ws.PING, b"there?")
        assert websocket.receive() == (ws.PONG, b"there?")
        websocket.send_close(4000)
        assert websocket.receive() == (ws.CLOSE, ws.code(4000))
        websocket.wait().hang_up()
        assert ending(host, "/sub") == "complete client 4000"

    @nchan("h2ws_ping 700ms;")
    def test_a_subscriber_stays_until_it_misses_a_ping(self, host, connect):
        answer_one_ping(connect("/sub"))
        host.wait_log("did not answer a WebSocket Ping")
        assert ending(host, "/sub") == "timeout server -"

    @nchan("sendfile on;", listen="sndbuf=8k")
    def test_messages_in_files_reach_a_slow_reader(self, host, connect):
        websocket = connect("/sub")
        messages = [letter * 300000 for letter in (b"a", b"b", b"c")]
        for message in messages:
            publish(host, message)
        assert [websocket.receive() for _ in messages] == [(ws.TEXT, text) for text in messages]

    @nchan("send_timeout 700ms;", listen="sndbuf=8k")
    @each_security
    def test_send_timeout_runs_only_while_output_waits(self, host, tls):
        websocket = host.websocket("http1", "/sub", tls, receive_buffer=8192)
        for pause in 0.8, 0:
            publish(host, message := b"m" * 65000)
            assert websocket.receive() == (ws.TEXT, message)
            websocket.idle(pause)
        publish(host, message)
        assert ending(host, "/sub") == "timeout server -"

    @nchan("limit_rate 200k;")
    @each_security
    def test_limit_rate_holds_a_message_back(self, host, tls):
        websocket, began = host.websocket("http1", "/sub", tls), time.monotonic()
        publish(host, message := b"m" * 420000)
        assert websocket.receive() == (ws.TEXT, message) and time.monotonic() - began > 0.9

    @nchan("h2ws_message_rate 30/s burst=2;")
    def test_a_rate_loses_nothing_of_a_publisher_that_has_left(self, host, connect):
        listener, speaker = connect("/listen"), connect("/pub")
        began = time.monotonic()
        messages = [text.ljust(7000) for text in MESSAGES]
        speaker.send(text_frames(messages), end=True)
        assert [listener.receive() for _ in messages] == [(ws.TEXT, text) for text in messages]
        reason = "connection_lost" if isinstance(speaker, Http1WebSocket) else "ws_no_close"
        assert ending(host, "/pub") == f"{reason} client -"
        assert time.monotonic() - began > 0.3
        host.wait_log("WebSocket messages")

    @nchan("h2ws_drain 300ms code=4001;")
    def test_a_drain_closes_subscribers_and_publishers(self, host, connect):
        websockets = {path: connect(path) for path in ("/sub", "/pub")}
        old = host.reload()
        for path, websocket in websockets.items():
            answer_close(websocket, 4001)
            assert ending(host, path) == "ws_drain server 4001"
        host.wait_exit(old)

    @nchan("h2ws_ping 1h;")
    @each_security
    def test_a_ping_does_not_keep_an_old_worker(self, host, tls):
        websocket = host.websocket("http1", "/sub", tls)
        client = host.connect()
        until(lambda: b"active subscribers: 1" in client.get("/post").body)
        client.close()
        # So it is without h2ws.
        host.expect_log("open socket #.* left in connection", "aborting")
        host.wait_exit(host.reload())
        assert websocket.receive() == (ws.CLOSE, ws.code(1001, b"410 Gone"))
