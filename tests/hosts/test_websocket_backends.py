"""Real WebSocket servers as backends: python3-websockets and Node's ws."""
import os
import zlib

import pytest

from harness import ws
from harness.programs import ECHO_SERVERS, Program


@pytest.fixture(params=ECHO_SERVERS)
def backend(request):
    with Program(*ECHO_SERVERS[request.param]) as program:
        yield program


def test_messages_fragments_pings_and_deflate(client):
    websocket = client.websocket(fields=[("sec-websocket-protocol", "chat")])
    assert websocket.headers["sec-websocket-protocol"] == "chat"
    assert all(websocket.echo(os.urandom(size)) for size in (0, 126, 70000, 3 << 20))
    websocket.send_frame(ws.TEXT, b"frag", last=False)
    websocket.send_frame(ws.PING, b"there?")
    assert websocket.receive() == (ws.PONG, b"there?")
    websocket.send_frame(ws.CONTINUATION, b"ment")
    assert websocket.receive() == (ws.TEXT, b"fragment")

    deflated = client.websocket(fields=[("sec-websocket-extensions", "permessage-deflate")])
    assert "permessage-deflate" in deflated.headers["sec-websocket-extensions"]
    packer, text = zlib.compressobj(wbits=-15), b"again " * 9000
    deflated.send_frame(ws.TEXT, (packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH))[:-4],
                        reserved=4)
    assert zlib.decompressobj(-15).decompress(deflated.receive()[1] + b"\0\0\xff\xff") == text


def test_the_backend_learns_how_each_websocket_ended(host, client, backend):
    by_client, by_backend, by_reset, lost = (
        client.websocket(f"/ws/{name}") for name in ("client", "backend", "reset", "lost"))
    by_client.send_close(4000, end=True)
    assert by_client.wait().ended and by_client.received.close_codes == [4000]
    by_backend.send_frame(ws.TEXT, b"close")
    assert by_backend.receive() == (ws.CLOSE, ws.code(4001, b"bye"))
    by_backend.send_close(4001)
    assert by_backend.wait().ended
    by_reset.reset()
    assert lost.echo()
    client.close()
    for name, code in [("client", 4000), ("backend", 4001), ("reset", 1001), ("lost", 1006)]:
        assert backend.close_codes(f"/ws/{name}") == [code]


def test_a_killed_backend_ends_its_websockets_and_nothing_else(host, client, backend):
    host.expect_log(host.WEBSOCKET_CUT_BY_RST)
    websockets = [client.websocket() for _ in range(10)]
    backend.process.kill()
    assert all(websocket.wait().ended and not websocket.received.frames for websocket in websockets)
    assert client.get("/small.bin").status == 200
