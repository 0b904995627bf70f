"""h2ws-cat against wrong command lines, and servers that fail in each way."""
import contextlib
import re
import socket
import ssl
import threading

import pytest

from harness import h2, ws
from harness.util import ROOT, Port, certificate
from programs import CAT, cat, run

SETTINGS = h2.settings({h2.ENABLE_CONNECT_PROTOCOL: 1})
ACCEPTED = h2.headers(1, b"\x88", end=False)


@contextlib.contextmanager
def one_connection(serve):
    def accept():
        with contextlib.suppress(OSError), listener.accept()[0] as sock:
            serve(sock)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def discard(sock):
    while sock.recv(65536):
        pass


def saying(text):
    def serve(sock):
        sock.sendall(text)
        sock.shutdown(socket.SHUT_WR)
        discard(sock)
    return serve


def answering(frames):
    """Sends `frames` once the request has come, and hangs up."""
    def serve(sock):
        sock.sendall(SETTINGS)
        sock.recv(len(h2.PREFACE), socket.MSG_WAITALL)
        received = bytearray()
        while not (frame := h2.take_frame(received)) or frame.type != h2.HEADERS:
            if not frame:
                received += (more := sock.recv(65536))
                assert more, "the client left before its request"
        saying(frames)(sock)
    return serve


def data(frame, flags=0):
    return h2.frame(h2.DATA, flags, 1, frame)


@pytest.mark.parametrize("serve, status, cause", [
    (saying(b""), 5, "without speaking HTTP/2"),
    (saying(b"HTTP/1.1 400 Bad Request\r\n\r\n"), 5, "answered with HTTP/1"),
    (saying(h2.settings({})), 5, "no extended CONNECT"),
    (answering(h2.rst_stream(1, h2.PROTOCOL_ERROR)), 6, "reset the stream with PROTOCOL_ERROR"),
    (answering(h2.goaway()), 6, "shutting down"),
    (answering(b""), 6, "did not open: the connection was lost"),
    (answering(ACCEPTED), 7, "1006: the connection was lost"),
    (answering(ACCEPTED + h2.rst_stream(1)), 7, "1006: the server reset the stream with CANCEL"),
    (answering(ACCEPTED + data(b"", h2.END_STREAM)), 7, "1006: the server ended the stream"),
    (answering(ACCEPTED + h2.window_update(0, 0)), 7, "HTTP/2 error PROTOCOL_ERROR"),
    (answering(ACCEPTED + data(ws.frame(ws.TEXT, b"masked"))), 7, "code 1002"),
    (answering(ACCEPTED + data(ws.frame(ws.TEXT, b"\xff", masked=False))), 7, "code 1007"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_failing_server_is_explained(serve, status, cause):
    with one_connection(serve) as address:
        got, printed, said = cat("-w", "inf", f"ws://{address}/")
    assert (got, printed, said.count("\n")) == (status, b"", 1) and cause in said


def test_messages_that_come_with_the_end_are_printed():
    frames = ws.frame(1, b"last", masked=False) + ws.frame(8, ws.code(1000), masked=False)
    with one_connection(answering(ACCEPTED + data(frames, h2.END_STREAM))) as address:
        assert cat(f"ws://{address}") == (0, b"last\n", "")


def test_a_server_without_h2_in_alpn_is_named():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate("localhost"))
    context.set_alpn_protocols(["http/1.1"])
    with one_connection(lambda sock: discard(context.wrap_socket(sock, True))) as address:
        status, _, said = cat("-k", f"wss://{address}/")
    assert status == 5 and "did not choose h2 by ALPN" in said


def test_a_server_that_wants_a_client_certificate_is_a_tls_failure():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate("localhost"))
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED

    def serve(sock):
        with contextlib.suppress(ssl.SSLError):
            context.wrap_socket(sock.dup(), True)
        discard(sock)

    with one_connection(serve) as address:
        status, _, said = cat("-k", f"wss://{address}/")
    assert status == 4 and "certificate required" in said


@pytest.mark.parametrize("pattern, status, cause", [("*.example.test", 5, "did not choose h2"),
                                                    ("w*.example.test", 4, "hostname mismatch")])
def test_a_wildcard_must_be_a_whole_label(pattern, status, cause):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate(pattern))
    with one_connection(lambda sock: discard(context.wrap_socket(sock, True))) as address:
        got, _, said = cat("--cacert", certificate(pattern), "--connect", address,
                           "wss://www.example.test/")
    assert got == status and cause in said


def test_tls_to_a_cleartext_port_is_named():
    with one_connection(saying(b"HTTP/1.1 400 Bad Request\r\n\r\n")) as address:
        status, _, said = cat(f"wss://{address}/")
    assert status == 4 and "try ws://" in said


def test_a_silent_server_times_out_in_the_handshake():
    with one_connection(discard) as address:
        assert cat("-t", "1000MS", f"wss://{address}/") == (
            8, b"", "h2ws-cat: timed out in the TLS handshake\n")


def test_a_closed_port_is_named():
    port = Port()
    status, _, said = cat(f"wss://127.0.0.1:{port.number}/")
    assert status == 3 and f"port {port.number}: Connection refused" in said


@pytest.mark.parametrize("arguments, cause", [
    ("", "give one URL"), ("URL URL", "give one URL"), ("--nonsense URL", "--help"),
    ("localhost/ws", "must start with wss://"), ("wss:///ws", "no host"),
    ("wss://localhost:65536/", "1 to 65535"), ("wss://localhost:http/", "1 to 65535"),
    ("wss://.localhost/", "starts with a dot"),
    ("wss://[::1/", "IPv6"), ("wss://a:b@localhost/", "Authorization"),
    ("-H NoColon URL", "Name: value"), ("-H X(:a URL", "cannot hold"),
    ("-H X:a\r\nb URL", "line break"), ("-H Sec-WebSocket-Extensions:x URL", "extension"),
    ("-n 0 URL", "from 1"), ("-n -1 URL", "from 1"), ("-w soon URL", "a time"),
    ("-w -1 URL", "a time"), ("-t 0 URL", "at least"), ("--key k URL", "needs --cert"),
    ("--cacert /missing URL", "No such file"), ("--cert /dev/null URL", "--cert /dev/null"),
])
def test_a_wrong_command_line_is_explained(arguments, cause):
    port = Port()
    words = arguments.replace("URL", f"wss://127.0.0.1:{port.number}/").split(" ")
    status, printed, said = cat(*filter(None, words))
    assert (status, printed) == (2, b"") and cause in said


def test_the_man_page_has_every_option():
    page = (ROOT / "client/h2ws-cat.1").read_text().replace("\\-", "-")
    assert set(re.findall(r"--\w+", page)) == set(re.findall(r"--\w+", run(CAT, "--help")))
