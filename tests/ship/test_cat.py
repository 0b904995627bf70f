"""h2ws-cat against servers that work: both modules, HAProxy and nghttpx."""
import signal
import subprocess

import pytest

from harness import ws
from harness.fixtures import configure, only
from harness.util import Port, certificate
from programs import CAT, cat, serving, started

HAPROXY = """
defaults
    mode http
    timeout connect 20s
    timeout client 60s
    timeout server 60s
listen site
    bind 127.0.0.1:{port} ssl crt {pem} alpn h2
    server app 127.0.0.1:{backend}
"""


def url(host, path="/ws/echo"):
    return f"wss://localhost:{host.port}{path}"


def trusting(*arguments, **options):
    return cat("--cacert", certificate("localhost"), *arguments, **options)


def upgrading(fields=(), then=b""):
    """A route that stays for the client's Close: leaving it unread would reset the connection."""
    def route(visit):
        visit.upgrade(fields, then)
        any(opcode == ws.CLOSE for opcode, _ in visit.read_frames())
    return route


def converse(address, backend, *options):
    lines = ["hello", "", "grüße", "é" * 100000, *map(str, range(2000))]
    text = "".join(f"{line}\n" for line in lines).encode()

    def whole_messages(visit):
        visit.upgrade()
        message = b""
        for opcode, payload in visit.read_frames():
            if opcode == ws.CLOSE:
                return visit.send_frame(ws.CLOSE, payload)
            message += payload
            if message.decode(errors="replace") == lines[0]:
                visit.send_frame(ws.TEXT, lines.pop(0).encode())
                message = b""

    backend.routes["lines"] = whole_messages
    assert trusting(*options, "-n", len(lines), f"{address}/ws/lines", input=text) == (0, text, "")
    assert backend.visit("/ws/lines").received.close_codes == [1000]

    backend.routes["no"] = lambda visit: visit.respond(b"no", "403 Forbidden")
    assert trusting(*options, f"{address}/ws/no") == (
        6, b"", "h2ws-cat: the server refused the WebSocket with status 403\n")


def test_through_the_module(host, backend):
    converse(url(host, ""), backend)


def test_through_haproxy(backend, tmp_path):
    port, config = Port(), tmp_path / "haproxy.cfg"
    config.write_text(
        HAPROXY.format(port=port.number, pem=certificate("localhost"), backend=backend.port))
    with serving(port.number, "/usr/sbin/haproxy", "-db", "-f", config):
        converse(f"wss://localhost:{port.number}", backend)


def test_through_nghttpx(backend):
    port, pem = Port(), certificate("localhost")
    with serving(port.number, "/usr/sbin/nghttpx", "--conf=/dev/null", "--single-process",
                 "--no-ocsp", "-LERROR", f"-f127.0.0.1,{port.number}",
                 f"-b127.0.0.1,{backend.port}", pem, pem):
        converse(f"wss://localhost:{port.number}", backend)


def test_cleartext_uses_prior_knowledge(host):
    assert cat("-n1", f"WS://127.0.0.1:{host.plain}/ws/echo", input=b"a") == (0, b"a\n", "")
    host.wait_log(r"GET /ws/echo HTTP/2", "access.log")


@configure(nginx="h2ws_websocket off;", apache="H2WSWebSocket off")
def test_a_server_without_extended_connect_is_named(host):
    status, _, said = trusting(url(host))
    assert status == 5 and "no extended CONNECT" in said


def test_a_crashed_backend_is_1006(host, backend):
    backend.routes["crash"] = lambda visit: visit.upgrade(then=ws.frame(1, b"bye", masked=False))
    status, printed, said = trusting("-w", "inf", url(host, "/ws/crash"))
    assert (status, printed) == (7, b"bye\n") and "code 1006" in said


@only("nginx")
class TestOptions:
    def test_headers_path_and_subprotocols_arrive(self, host, backend):
        backend.routes["chat"] = upgrading(
            [("Sec-WebSocket-Protocol", "two")], ws.frame(ws.CLOSE, masked=False))
        status, _, said = trusting(
            "-v", "-H", "X-Token:  a b ", "--header=ORIGIN:https://a.test", "-p", "one, two",
            "-H", "Sec-WebSocket-Protocol: three", url(host, "/ws/chat?q=a é#fragment"))
        headers = backend.visit("/ws/chat?q=a%20%C3%A9").headers
        assert (headers["x-token"], headers["origin"]) == ("a b", "https://a.test")
        assert headers["sec-websocket-protocol"] == "one,two,three"
        assert status == 0 and "subprotocol two" in said

    @pytest.mark.parametrize("chosen, cause", [("on", '"on", which was not offered'),
                                               (None, "none of the subprotocols one")])
    def test_the_server_must_choose_an_offered_subprotocol(self, host, backend, chosen, cause):
        backend.routes["chat"] = upgrading([("Sec-WebSocket-Protocol", chosen)] if chosen else [])
        status, _, said = trusting("-p", "one", url(host, "/ws/chat"))
        assert status == 6 and cause in said

    def test_verbose_traces_frames_on_standard_error(self, host):
        status, printed, said = trusting("-v", "-n1", url(host), input=b"a\n")
        assert (status, printed) == (0, b"a\n")
        assert all(word in said for word in ("ALPN h2", "SETTINGS", "HEADERS", "DATA"))

    def test_line_endings_are_not_sent(self, host, backend):
        assert trusting("-n3", url(host), input=b"a\r\nb\nc") == (0, b"a\nb\nc\n", "")
        assert backend.visit("/ws/echo").received.frames[:3] == [(1, b"a"), (1, b"b"), (1, b"c")]

    def test_input_that_is_not_text_needs_binary(self, host, backend):
        status, _, said = trusting(url(host), input=b"\xff\n")
        assert status == 1 and "not UTF-8" in said
        assert trusting("-bn1", url(host, "/ws/echo?b"), input=b"\xff\r\n") == (0, b"\xff\r\n", "")
        assert backend.visit("/ws/echo?b").received.frames[0] == (ws.BINARY, b"\xff\r")

    def test_all_input_is_sent_before_the_close(self, host, backend):
        assert trusting("-w0", url(host), input=(b"x" * 999 + b"\n") * 5000)[0] == 0
        frames = backend.visit("/ws/echo").received.frames
        assert frames == [(ws.TEXT, b"x" * 999)] * 5000 + [(ws.CLOSE, ws.code(1000))]

    def test_an_interrupt_closes_properly(self, host, backend):
        with started(CAT, "-k", url(host), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                     bufsize=0) as process:
            process.stdin.write(b"a\n")
            assert process.stdout.readline() == b"a\n"
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0
        assert backend.visit("/ws/echo").received.close_codes == [1000]

    def test_a_full_output_is_an_error(self, host):
        with open("/dev/full", "w") as full:
            done = subprocess.run([CAT, "-kn1", url(host)], input=b"a", stdout=full,
                                  stderr=subprocess.PIPE)
        assert done.returncode == 1 and b"No space left" in done.stderr

    @pytest.mark.parametrize("payload, arguments, cause", [
        (ws.code(4001, b"go\x1b[2J\naway"), [], "closed with code 4001: go?[2J?away"),
        (ws.code(1001), [], "closed with code 1001"),
        (ws.code(1000), ["-n1"], "closed after 0 of 1 messages")])
    def test_the_close_code_is_named(self, host, backend, payload, arguments, cause):
        backend.routes["bye"] = upgrading(then=ws.frame(ws.CLOSE, payload, masked=False))
        assert trusting(*arguments, url(host, "/ws/bye")) == (7, b"", f"h2ws-cat: {cause}\n")

    @configure(nginx="location /old { return 301 https://a.test/new; }")
    def test_a_redirect_is_named_and_not_followed(self, host):
        status, _, said = trusting(url(host, "/old"))
        assert status == 6 and "status 301, to https://a.test/new" in said

    @pytest.mark.parametrize("path, arguments, cause", [
        ("manual", [], "the server's response"), ("sink", ["-n1"], "0 of 1 messages"),
        ("sink", ["-w0"], "the server's Close")])
    def test_each_wait_has_a_timeout(self, host, path, arguments, cause):
        status, _, said = trusting("-t", "3s", *arguments, url(host, f"/ws/{path}"))
        assert status == 8 and cause in said


@only("nginx")
class TestCertificates:
    def test_they_are_verified_by_default(self, host):
        status, _, said = cat(url(host))
        assert status == 4 and "self-signed certificate" in said
        assert cat("-kw0", url(host)) == (0, b"", "")

    @pytest.mark.parametrize("name, cause", [("a.test", "hostname mismatch"),
                                             ("127.0.0.1", "IP address mismatch"),
                                             ("[::1]", "IP address mismatch")])
    def test_the_name_must_match(self, host, name, cause):
        status, _, said = trusting("--connect", f"127.0.0.1:{host.port}", f"wss://{name}/ws/echo")
        assert status == 4 and cause in said

    @configure(nginx=dict(http="""
        server {
            listen 127.0.0.1:@port@ ssl; server_name a.test; h2ws on;
            ssl_certificate @cert:a.test@; ssl_certificate_key @cert:a.test@;
            return 418;
        }"""))
    def test_connect_keeps_the_name_for_tls_and_the_request(self, host):
        assert "status 418" in cat("--cacert", certificate("a.test"), "--connect", "127.0.0.1",
                                   f"wss://a.test:{host.port}")[2]
        assert "status 418" in trusting("-H", "Host: a.test", url(host))[2]

    @configure(nginx="ssl_verify_client on; ssl_client_certificate @cert:alice@;")
    def test_a_client_certificate_is_presented(self, host):
        assert "status 400" in trusting(url(host))[2]
        pem = certificate("alice")
        assert trusting("-w0", "--cert", pem, "--key", pem, url(host)) == (0, b"", "")
