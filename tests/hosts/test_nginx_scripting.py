"""Requests that scripts handle inside nginx, in Debian's Lua, echo, njs and Nchan modules."""
import os

import pytest

from harness import ws
from harness.backend import digest, pattern
from harness.fixtures import configure
from harness.util import until

LUA = """
    location = /echo {
        content_by_lua_block {
            local socket = assert(require("nginx.websocket.server"):new{max_payload_len = 2^24})
            while true do
                local data, kind, detail = socket:recv_frame()
                if not data then
                    return ngx.log(ngx.NOTICE, "ended without Close")
                elseif kind == "close" then
                    ngx.log(ngx.NOTICE, "ended with Close ", detail)
                    return socket:send_close(1000)
                end
                ngx.log(ngx.NOTICE, "got ", #data, " bytes")
                if data ~= "last" then socket:send_binary(data) end
            end
        }
    }
    location = /events {
        lua_check_client_abort on;
        content_by_lua_block {
            ngx.on_abort(function() ngx.log(ngx.NOTICE, "listener left") ngx.exit(499) end)
            ngx.header.content_type = "text/event-stream"
            for number = 1, 3 do
                ngx.print("data: ", number, "\\n\\n")
                ngx.flush(true)
            end
            ngx.sleep(600)
        }
    }
    location = /body {
        client_body_buffer_size 1m;
        content_by_lua_block {
            ngx.req.read_body()
            ngx.print(ngx.req.http_version(), " ", ngx.req.get_body_data())
        }
    }
    location = /early {
        content_by_lua_block {
            ngx.print("done")
            ngx.eof()
            ngx.sleep(600)
        }
    }
    location = /discard {
        content_by_lua_block {
            ngx.print("done")
            ngx.req.discard_body()
        }
    }
    location = /flood {
        content_by_lua_block {
            for _ = 1, 100 do
                ngx.print(string.rep("x", 10000))
                assert(ngx.flush(true))
            end
        }
    }
    location = /head {
        content_by_lua_block { ngx.print(ngx.req.raw_header(ngx.var.arg_bare ~= nil)) }
    }
    location = /long {
        content_by_lua_block {
            ngx.header.content_length = ngx.var.arg_size
            ngx.print(string.rep("x", ngx.var.arg_size), ngx.var.arg_early or "")
            ngx.flush(true)
            ngx.sleep(0.05)
            ngx.print("\\n")
            ngx.flush(true)
            ngx.log(ngx.NOTICE, "the script went on")
        }
    }
    location = /endless {
        content_by_lua_block {
            ngx.header.content_length = 3
            while ngx.print(string.rep("x", ngx.var.arg_size)) and ngx.flush(true) do end
        }
    }
    location = /checked {
        access_by_lua_block { ngx.sleep(0.01) }
        proxy_pass http://127.0.0.1:@backend@;
    }
"""


@configure(nginx=dict(modules=["ndk_http_module", "ngx_http_lua_module"], config=LUA))
class TestLua:
    @pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
    def test_websockets_echo_and_close(self, host, tls):
        client = host.connect(tls, window=20000)
        first, second = client.websocket("/echo"), client.websocket("/echo")
        assert first.echo() and second.echo(pattern(300000)) and first.echo(b"again")
        first.send_close()
        assert first.receive() == (ws.CLOSE, ws.code(1000))
        assert first.wait().ended and first.error is None and second.echo()

    def test_100_continue_never_follows_the_response_head(self, client):
        stream = client.request("/discard", "POST", [("expect", "100-continue")], end=False).wait()
        assert stream.body == b"done" and stream.ended and not stream.interim

    def test_a_reset_delivers_the_last_message_and_close_1001(self, host, client):
        socket = client.websocket("/echo")
        with client.one_write():
            socket.send_frame(ws.BINARY, b"last")
            socket.reset()
        host.wait_log("got 4 bytes")
        host.wait_log("ended with Close 1001")

    def test_a_lost_connection_ends_the_handler(self, host, client):
        assert client.websocket("/echo").echo()
        client.close()
        host.wait_log("ended without Close")

    def test_events_come_at_once_and_a_reset_is_noticed(self, host, client):
        stream = client.request("/events")
        client.wait(lambda: stream.body == b"data: 1\n\ndata: 2\n\ndata: 3\n\n", "the events")
        stream.reset()
        host.wait_log("listener left")

    def test_bodies_flushes_and_early_ends(self, host):
        client = host.connect(window=3000)
        assert client.post("/body", body := pattern(100000)).body == b"2 " + body
        assert client.post("/checked", body).body == digest(body)
        assert client.get("/flood").body == b"x" * 1000000
        assert client.get("/early").body == b"done"

    def test_the_raw_header_is_as_on_http_1(self, client):
        fields = f"host: {client.authority}\r\nx-a: 1\r\ncookie: a=1; b=2\r\n\r\n".encode()
        sent = [("x-a", "1"), ("cookie", "a=1"), ("cookie", "b=2")]
        assert client.get("/head", sent).body == b"GET /head HTTP/2.0\r\n" + fields
        assert client.get("/head?bare=1", sent).body == fields

    @pytest.mark.parametrize("early", ["", "&early=1"])
    @pytest.mark.parametrize("size", [2, 300000])
    def test_bytes_past_the_declared_length_are_cut(self, host, client, size, early):
        stream = client.get(f"/long?size={size}{early}")
        assert (stream.body, stream.ended) == (b"x" * size, True)
        host.wait_log("the script went on")
        assert len(host.wait_log("longer than its Content-Length, and was cut")) == 1

    @pytest.mark.parametrize("size", [2, 100000])
    def test_a_script_that_writes_on_past_its_length_is_stopped(self, host, client, size):
        stream = client.get(f"/endless?size={size}")
        assert (stream.body, stream.ended) == (b"xxx", True)
        host.wait_log("and was cut")
        assert host.wait_log("/endless", "access.log") and client.get("/small.bin").status == 200


@configure(nginx=dict(modules=["ngx_http_echo_module"],
                      config="location = /head { echo -n $echo_client_request_headers; }"))
def test_echo_shows_the_request_header(client):
    assert client.get("/head", [("x-a", "1")]).body.decode() == (
        f"GET /head HTTP/2.0\r\nhost: {client.authority}\r\nx-a: 1\r\n\r\n")


@configure(files={"filter.js": "export default { set: r => { r.status = Number(r.args.s) } }"},
           nginx=dict(modules=["ngx_http_js_module"], http="js_import @dir@/www/filter.js;",
                      config="""location = /app/sum {
                          proxy_pass http://127.0.0.1:@backend@;
                          js_header_filter filter.set;
                      }"""))
@pytest.mark.parametrize("status", [418, 204])
def test_a_status_that_a_header_filter_sets_wins_over_the_backends(client, status):
    assert client.get(f"/app/sum?s={status}").status == status


NCHAN = """
    nchan_channel_id $arg_id;
    location = /pub { nchan_publisher; }
    location = /sub { nchan_subscriber; }
    location = /both { nchan_pubsub; }
"""
EVENTS = [("accept", "text/event-stream")]


def with_nchan(**options):
    """Nchan makes nginx create the system's folder for bodies, and give it to the workers' user."""
    root = os.geteuid() == 0
    skip = pytest.mark.skipif(
        not root and not os.path.isdir("/var/lib/nginx/body"),
        reason="Nchan needs /var/lib/nginx/body: start the system's nginx once")
    load = configure(nginx=dict(modules=["ngx_nchan_module"], main="user www-data;" * root,
                                **options))
    return lambda test: skip(load(test))


def wait_subscribers(client, count):
    until(lambda: b"active subscribers: %d" % count in client.get("/pub?id=a").body,
          f"{count} subscribers")


@with_nchan(config=NCHAN)
class TestNchan:
    @pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
    def test_every_kind_of_subscriber_gets_a_message(self, host, tls):
        client = host.connect(tls)
        socket, events = client.websocket("/sub?id=a"), client.request("/sub?id=a", fields=EVENTS)
        poll = client.request("/sub?id=a")
        wait_subscribers(client, 3)
        assert client.post("/pub?id=a", b"news").status == 201
        assert socket.receive() == (ws.TEXT, b"news") and poll.wait().body == b"news"
        client.wait(lambda: b"data: news\n\n" in events.body, "the event")
        assert events.headers["content-type"].startswith("text/event-stream")

        client.post("/pub?id=a", large := b"n" * 200000)
        assert socket.receive() == (ws.TEXT, large)
        client.wait(lambda: large in events.body, "the large event")

    def test_a_websocket_publishes_and_closes(self, client):
        listener, speaker = client.websocket("/sub?id=a"), client.websocket("/both?id=a")
        for message in b"hello", b"w" * 50000:
            speaker.send_frame(ws.TEXT, message)
            assert listener.receive() == (ws.TEXT, message)
        speaker.send_close()
        assert speaker.wait().ended and speaker.error is None
        assert speaker.received.close_codes == [1000]

    def test_subscribers_that_leave_are_forgotten(self, host, client):
        other = host.connect()
        streams = [stream for each in (client, other) for stream in (
            each.websocket("/sub?id=a"), each.request("/sub?id=a", fields=EVENTS),
            each.request("/sub?id=a"))]
        wait_subscribers(client, 6)
        for stream in streams[:3]:
            stream.reset()
        wait_subscribers(client, 3)
        other.close()
        wait_subscribers(client, 0)

    def test_deleting_the_channel_ends_its_streams(self, client):
        socket, events = client.websocket("/sub?id=a"), client.request("/sub?id=a", fields=EVENTS)
        wait_subscribers(client, 2)
        client.request("/pub?id=a", "DELETE").wait()
        assert socket.receive()[0] == ws.CLOSE
        socket.send_close()
        assert socket.wait().ended and events.wait().ended
        client.sync()
        assert (socket.error, events.error) == (None, None)
