"""Real WebSocket servers as backends: python3-websockets and Node's ws."""
import os
import zlib

import pytest

from harness import ws
from harness.fixtures import places
from harness.programs import ECHO_SERVERS, Program


@pytest.fixture(params=ECHO_SERVERS)
def backend(request):
    with Program(*ECHO_SERVERS[request.param]) as program:
        yield program


def test_messages_fragments_pings_and_deflate(host, transport):
    websocket = host.websocket(transport, fields=[("sec-websocket-protocol", "chat")])
    assert websocket.headers["sec-websocket-protocol"] == "chat"
    assert all(websocket.echo(os.urandom(size)) for size in (0, 126, 70000, 3 << 20))
    websocket.send_frame(ws.TEXT, b"frag", last=False)
    websocket.send_frame(ws.PING, b"there?")
    assert websocket.receive() == (ws.PONG, b"there?")
    websocket.send_frame(ws.CONTINUATION, b"ment")
    assert websocket.receive() == (ws.TEXT, b"fragment")

    deflated = host.websocket(transport,
                              fields=[("sec-websocket-extensions", "permessage-deflate")])
    assert "permessage-deflate" in deflated.headers["sec-websocket-extensions"]
    packer, text = zlib.compressobj(wbits=-15), b"again " * 9000
    deflated.send_frame(ws.TEXT, (packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH))[:-4],
                        reserved=4)
    assert zlib.decompressobj(-15).decompress(deflated.receive()[1] + b"\0\0\xff\xff") == text


@places(small="max_message 1k", drained="drain 100ms", abrupt="drain 100ms abrupt")
def test_the_backend_learns_how_each_websocket_ended(host, backend, transport):
    host.expect_log("WebSocket message over 1024 bytes")
    codes = {"/ws/client": 4000, "/ws/backend": 4001, "/ws/lost": 1006, "/small/": 1009,
             "/drained/": 1012, "/abrupt/": 1001}
    by_client, by_backend, lost, long, drained, abrupt = (
        host.websocket(transport, path) for path in codes)
    by_client.send_close(4000)
    assert by_client.wait().ended and by_client.received.close_codes == [4000]
    by_backend.send_frame(ws.TEXT, b"close")
    assert by_backend.receive() == (ws.CLOSE, ws.code(4001, b"bye"))
    by_backend.send_close(4001)
    assert by_backend.wait().ended
    lost.disconnect()
    long.send_frame(ws.BINARY, bytes(1025))
    long.send_frame(*long.receive())
    if transport == "h2":
        host.websocket(transport, "/ws/reset").reset()
        codes["/ws/reset"] = 1001
    old = host.begin_reload()
    drained.send_frame(*drained.receive())
    assert drained.wait().ended and abrupt.wait().ended
    assert {path: backend.close_codes(path) for path in codes} == \
        {path: [code] for path, code in codes.items()}
    for client in host.clients:
        client.close()
    host.wait_exit(old)


def test_a_killed_backend_ends_its_websockets_and_nothing_else(host, client, backend):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    websockets = [open_one() for open_one in (client.websocket, host.http1_websocket) * 5]
    backend.process.kill()
    assert all(websocket.wait().ended and not websocket.received.frames for websocket in websockets)
    assert client.get("/small.bin").status == 200
