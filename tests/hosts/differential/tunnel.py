"""Plays a WebSocket, to h2ws on its transport and to the host alone on HTTP/1.1: who saw what."""
import contextlib
import socket

from harness import ws
from harness.backend import Message
from harness.client import Client
from harness.util import PATIENCE, until

from .draw import without
from .exchange import response
from .site import write_apart
from .websockets import BACKEND, CLIENT

# What HTTP/1.1 needs for its connection and its upgrade, and HTTP/2 has no place for.
HTTP1_ONLY = ["connection", "keep-alive", "transfer-encoding", "upgrade", "sec-websocket-accept"]
KEY = "dGhlIHNhbXBsZSBub25jZQ=="


class OnHttp1:
    ALPN = "http/1.1"

    def __init__(self, sock, case):
        lines = [f"GET {case.path} HTTP/1.1", "Host: localhost", "Upgrade: websocket",
                 "Connection: Upgrade", f"Sec-WebSocket-Key: {KEY}",
                 *(f"{name}: {value}" for name, value in case.fields), "", ""]
        sock.sendall("\r\n".join(lines).encode("latin-1") + case.early)
        self.sock, self.file, self.send = sock, sock.makefile("rb"), sock.sendall
        head = Message(self.file)
        self.status, self.fields = int(head.line[9:12]), without(head.fields, *HTTP1_ONLY)
        self.open, self.received, self.ended = self.status == 101, b"", self.status != 101
        if {"content-length", "transfer-encoding"} & set(head.headers) and not self.open:
            self.received = head.read_body()
        elif not self.open:
            self.received = self.file.read()

    def receive(self, size):
        with contextlib.suppress(TimeoutError):
            while len(self.received) < size and not self.ended:
                data = b""
                with contextlib.suppress(ConnectionError):
                    data = self.file.read1(1 << 18)
                self.received, self.ended = self.received + data, not data

    def end(self):
        socket.socket.shutdown(self.sock, socket.SHUT_WR)

    def lose(self):
        self.file.close()
        self.sock.close()

    reset = lose


class OnHttp2:
    ALPN = "h2"

    def __init__(self, sock, case):
        self.client = client = Client(sock)
        fields = [(name, value.encode("latin-1")) for name, value in case.fields]
        with client.one_write():
            self.stream = client.open(client.head(case.path.encode("latin-1"), "CONNECT",
                                                  [(":protocol", "websocket"), *fields]), False)
            if case.early:
                self.stream.send(case.early)
        self.open = self.stream.wait_head().status == 200
        self.status, self.fields = 101 if self.open else self.stream.status, self.stream.fields[1:]
        self.send, self.reset, self.lose = self.stream.send, self.stream.reset, client.close
        if not self.open:
            self.stream.wait()

    @property
    def received(self):
        return bytes(self.stream.body)

    @property
    def ended(self):
        return self.stream.ended or self.stream.over and f"reset {self.stream.error}"

    def receive(self, size):
        self.client.poll(lambda: len(self.stream.body) >= size or self.stream.over, PATIENCE)

    def end(self):
        self.stream.send(b"", end=True)


def await_backend(visit, size):
    with contextlib.suppress(AssertionError):
        until(lambda: len(visit.raw) >= size or visit.gone, timeout=PATIENCE)


def converse(case, client, visit):
    """Each turn has arrived before the next begins, so that no race decides the outcome."""
    sent = {CLIENT: len(case.early), BACKEND: len(case.behind)}
    for side, writes in [(CLIENT, []), *case.turns]:
        with contextlib.suppress(OSError):
            write_apart(client.send if side == CLIENT else visit.send, writes)
        sent[side] += sum(map(len, writes))
        await_backend(visit, sent[CLIENT])
        client.receive(sent[BACKEND])

    # After both Close frames, h2ws may have closed the backend's connection already.
    with contextlib.suppress(OSError):
        {BACKEND: visit.close, CLIENT: client.end, "lost": client.lose,
         "crash": lambda: visit.close(abort=True), "reset": client.reset}[case.ending]()
    await_backend(visit, float("inf"))
    view = {"backend got": bytes(visit.raw[:sent[CLIENT]]), "backend saw the end": visit.gone,
            "backend also got": ws.Reader().feed(visit.raw[sent[CLIENT]:])
            or bytes(visit.raw[sent[CLIENT]:])}
    if case.ending in (BACKEND, CLIENT, "crash"):
        client.receive(float("inf"))
        view["client saw the end"] = client.ended
    return view | {"client got": client.received}


def is_on_http1(site, case):
    return site.host.native or case.transport == "http1"


def play(site, case, source):
    transport = OnHttp1 if is_on_http1(site, case) else OnHttp2
    with site.dial(case, source, transport.ALPN) as sock:
        client = transport(sock, case)
        if not client.open:
            return response(site, client.status, client.fields, client.received) | {
                "client saw the end": client.ended}
        return response(site, client.status, client.fields, b"") | converse(
            case, client, site.visits[source][0])


def behind(site, case, source, log):
    """The handshakes that the backend got, and the lines of the access log."""
    def seen(visit):
        fields = [(name, len(value) if name == "sec-websocket-key" else value)
                  for name, value in site.fields(visit.fields)]
        return {"line": visit.line, "fields": fields}

    version = "HTTP/1.1" if is_on_http1(site, case) else "HTTP/2.0"
    if not case.upgrades and case.transport == "h2":
        # nginx counts the framing of chunks, which only HTTP/1.1 has.
        log = [line | {"bytes": "framed"} for line in log]
    return {"backend": [seen(visit) for visit in site.visits[source]],
            "log": [{key: text.replace(version, "HTTP") for key, text in line.items()}
                    for line in log]}
