"""h2ws-cat --http1.1."""
import re
import ssl

import pytest

from harness import h2, ws
from harness.fixtures import configure
from harness.util import certificate
from programs import cat
from test_cat import converse, trusting, url
from test_cat_errors import discard, one_connection, saying

UPGRADE = b"HTTP/1.1 101 OK\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n"
OPEN = UPGRADE + b"Sec-WebSocket-Accept: ACCEPT\r\n\r\n"
BYE = ws.frame(ws.TEXT, b"bye", masked=False)
CLOSE = ws.frame(ws.CLOSE, ws.code(1000), masked=False)


def answering(text):
    """Sends `text` once the request has come, with the answer to its key, and hangs up."""
    def serve(sock):
        request = b""
        while not request.endswith(b"\r\n\r\n"):
            request += sock.recv(1)
        key, = re.findall(r"\r\nSec-WebSocket-Key: (\S+)", request.decode())
        saying(text.replace(b"ACCEPT", ws.accept(key).encode()))(sock)
    return serve


def test_it_converses_on_http1(host, backend):
    converse(url(host, ""), backend, "--http1.1")
    host.wait_log(r"GET /ws/lines HTTP/1\.1", "access.log")


@configure(nginx="h2ws_max_message 1k;", apache="H2WSMaxMessage 1k")
def test_it_shows_a_limit_in_cleartext(host):
    assert cat("--http1.1", "-n1", f"ws://127.0.0.1:{host.plain}/ws/echo", input=b"x" * 1025) == (
        7, b"", "h2ws-cat: closed with code 1009\n")
    host.wait_log("WebSocket message over 1024 bytes")


def test_it_needs_no_proxy_and_sends_all_before_its_close(backend):
    line = b"x" * 999
    status, _, said = cat("--http1.1", "-vw0", "-H", "x-token: a", "-H", "Connection: close",
                          f"ws://127.0.0.1:{backend.port}/ws/echo", input=(line + b"\n") * 5000)
    assert status == 0
    assert "\nX-Token: a\n" in said and "\nHTTP/1.1 101 " in said and "close" not in said
    frames = backend.visit("/ws/echo").received.frames
    assert frames == [(ws.TEXT, line)] * 5000 + [(ws.CLOSE, ws.code(1000))]


def test_a_subprotocol_must_be_chosen(host):
    status, _, said = trusting("--http1.1", "-p", "chat", url(host))
    assert status == 6 and "none of the subprotocols chat" in said


@pytest.mark.parametrize("head", [OPEN, OPEN.replace(b"\r\n", b"\n"),
                                  b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OPEN])
def test_messages_right_behind_the_response_are_printed(head):
    long = ws.frame(ws.TEXT, b"y" * 300000, masked=False)
    with one_connection(answering(head + long + BYE + CLOSE)) as address:
        assert cat("--http1.1", f"ws://{address}") == (0, b"y" * 300000 + b"\nbye\n", "")


@pytest.mark.parametrize("text, status, cause", [
    (b"", 5, "without a whole HTTP/1.1 response"),
    (h2.settings({}), 5, "did not answer with HTTP/1.1"),
    (b"HTTP/1.1 fine\r\n\r\n", 5, "has no status"),
    (UPGRADE, 6, "without a whole HTTP/1.1 response"),
    (b"HTTP/1.1 200 OK\r\n\r\n", 6, "with status 200"),
    (b"HTTP/1.0 302 Found\r\nLOCATION:  /a\x1b \r\n\r\n", 6, "status 302, to /a?\n"),
    (UPGRADE + b"nonsense\r\n\r\n", 6, "no header: nonsense"),
    (UPGRADE + b"a: b\r\n" * 12000, 6, "over 64 KiB"),
    (UPGRADE + b"Sec-WebSocket-Accept: x\r\n\r\n", 6, "Sec-WebSocket-Accept"),
    (OPEN.replace(b"WebSocket\r", b"h2c\r"), 6, "lacks Upgrade"),
    (OPEN.replace(b", Upgrade", b""), 6, "lacks Upgrade"),
    (OPEN, 7, "1006: the server ended the connection"),
    (OPEN + BYE[:-1], 7, "1006: the server ended the connection"),
    (OPEN + ws.frame(ws.TEXT, b"masked"), 7, "code 1002"),
    (OPEN + ws.frame(ws.TEXT, b"\xff", masked=False), 7, "code 1007"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_failing_server_is_explained(text, status, cause):
    with one_connection(answering(text)) as address:
        got, printed, said = cat("--http1.1", "-w", "inf", f"ws://{address}/")
    assert (got, printed, said.count("\n")) == (status, b"", 1) and cause in said


def test_a_server_without_alpn_will_do():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate("localhost"))
    with one_connection(lambda s: answering(OPEN + CLOSE)(context.wrap_socket(s, True))) as address:
        assert cat("--http1.1", "-k", f"wss://{address}/") == (0, b"", "")


def test_a_silent_server_times_out():
    with one_connection(discard) as address:
        assert cat("--http1.1", "-t1", f"ws://{address}/") == (
            8, b"", "h2ws-cat: timed out waiting for the server's response\n")
