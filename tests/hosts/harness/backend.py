"""An HTTP/1.1 and WebSocket backend that records what it is sent.

The last segment of the path picks a function of ROUTES; the query tells visits apart. With `manual`
the test itself plays the backend:

    stream = client.request("/app/manual")
    visit = backend.visit("/app/manual")
    visit.send(b"HTTP/1.1 204 No Content\\r\\n\\r\\n")
"""
import contextlib
import hashlib
import itertools
import socket
import ssl
import struct
import threading
import time
from urllib.parse import parse_qsl, urlsplit

from . import ws
from .util import certificate, until


def pattern(size, offset=0):
    """Bytes that show loss and reordering: their period divides no buffer's size."""
    offset %= 251
    return (bytes(range(251)) * ((offset + size) // 251 + 1))[offset:offset + size]


def digest(body):
    return hashlib.sha256(body).hexdigest().encode()


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Message:
    """Reads an HTTP/1.1 message. `spelled` has its fields with their names as they came."""

    def __init__(self, file):
        self.file, self.body, self.trailers = file, None, {}
        self.line, self.spelled = self._line(), self._fields()
        self.fields = [(name.lower(), value) for name, value in self.spelled]
        self.headers = dict(self.fields)

    def _line(self):
        if not (line := self.file.readline()).endswith(b"\r\n"):
            raise EOFError
        return line[:-2].decode("latin-1")

    def _fields(self):
        pairs = (line.split(":", 1) for line in iter(self._line, ""))
        return [(name, value.strip(" \t")) for name, value in pairs]

    def _exactly(self, size):
        if len(data := self.file.read(size)) < size:
            raise EOFError
        return data

    def read_body(self):
        """Sets `body`, only if it came whole."""
        if "transfer-encoding" in self.headers:
            pieces = []
            while size := int(self._line(), 16):
                pieces.append(self._exactly(size + 2)[:-2])
            self.trailers = {name.lower(): value for name, value in self._fields()}
            self.body = b"".join(pieces)
        else:
            self.body = self._exactly(int(self.headers.get("content-length", 0)))
        return self.body


class Visit(Message):
    """One request. `raw` and `received` are what followed its head, as bytes and as frames."""

    def __init__(self, sock):
        super().__init__(sock.makefile("rb"))
        self.method, self.target, self.version = self.line.split(" ")
        self.query = dict(parse_qsl(urlsplit(self.target).query))
        self.sock, self.raw, self.received = sock, bytearray(), ws.Reader()
        self.sent, self.gone = 0, False

    def read_body(self):
        if self.headers.get("expect", "").lower() == "100-continue":
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        return super().read_body()

    def read_frames(self):
        while data := self.file.read1(1 << 18):
            self.raw += data
            if "sec-websocket-key" in self.headers:
                yield from self.received.feed(data)

    def send(self, data):
        self.sock.sendall(data)
        self.sent += len(data)

    def send_head(self, status="200 OK", fields=(), then=b""):
        lines = [f"HTTP/1.1 {status}", *(f"{name}: {value}" for name, value in fields), "", ""]
        self.send("\r\n".join(lines).encode("latin-1") + then)

    def respond(self, body=b"", status="200 OK", fields=()):
        self.send_head(status, [("Content-Length", len(body)), ("Connection", "close"), *fields],
                       b"" if self.method == "HEAD" else body)

    def start_chunks(self, fields=(), then=b""):
        self.send_head(fields=[("Transfer-Encoding", "chunked"), ("Connection", "close"), *fields],
                       then=then)

    def upgrade(self, fields=(), then=b""):
        self.send_head("101 Switching Protocols",
                       [("Upgrade", "websocket"), ("Connection", "Upgrade"),
                        ("Sec-WebSocket-Accept", ws.accept(self.headers["sec-websocket-key"])),
                        *fields], then)

    def send_frame(self, opcode, payload=b"", **options):
        self.send(ws.frame(opcode, payload, masked=False, **options))

    def close(self, abort=False):
        """Ends the connection from a test's thread: with FIN, or with RST as a crash does."""
        if abort:
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_RD if abort else socket.SHUT_RDWR)

    def wait_frames(self, count):
        until(lambda: len(self.received.frames) >= count, f"{count} frames at the backend")
        return self.received.frames

    def wait_gone(self):
        until(lambda: self.gone, f"the end of the backend's connection for {self.target}")
        return self


def manual(visit):
    for _ in visit.read_frames():
        pass


def sink(visit):
    """Upgrades, and then leaves it to the test to write."""
    visit.upgrade()
    manual(visit)


def echo(visit):
    visit.upgrade()
    for opcode, payload in visit.read_frames():
        if opcode != ws.PONG:
            visit.send_frame(ws.PONG if opcode == ws.PING else opcode, payload)
        if opcode == ws.CLOSE:
            return


def tally(visit):
    """Upgrades, and answers only at the end of its input."""
    sink(visit)
    visit.send(b"%d bytes" % len(visit.raw))


def deaf(visit):
    """Upgrades if asked to, and reads nothing until the test sets `visit.listening`."""
    visit.listening = threading.Event()
    if "sec-websocket-key" in visit.headers:
        visit.upgrade()
    visit.listening.wait()
    manual(visit)


def firehose(visit):
    visit.upgrade()
    for offset in itertools.count(step=50000):
        visit.send_frame(ws.BINARY, pattern(50000, offset))


def checksum(visit):
    """Answers with digest() of the body, after ?delay= seconds."""
    body = visit.read_body()
    time.sleep(float(visit.query.get("delay", 0)))
    visit.respond(digest(body))


def download(visit):
    """?size= bytes of pattern(), or no end of them; with a length unless ?chunked=1."""
    size = int(visit.query.get("size", 1 << 60))
    chunked = "chunked" in visit.query or "size" not in visit.query
    if chunked:
        visit.start_chunks()
    else:
        visit.send_head(fields=[("Content-Length", size), ("Connection", "close")])
    for offset in range(0, size, 65536):
        piece = pattern(min(65536, size - offset), offset)
        visit.send(chunk(piece) if chunked else piece)
    if chunked:
        visit.send(chunk(b""))


ROUTES = {"manual": manual, "sink": sink, "echo": echo, "deaf": deaf, "firehose": firehose,
          "tally": tally, "sum": checksum, "download": download}


class Backend:
    """`routes` may be added to, and `otherwise` serves the paths that have none.

    `visits` has every request whose head arrived, in order. With `path`, it listens on that Unix
    socket and has no port.
    """

    def __init__(self, tls=False, otherwise=checksum, path=None):
        self.listener = socket.create_server(path or ("127.0.0.1", 0), backlog=1024,
                                             family=socket.AF_UNIX if path else socket.AF_INET)
        self.port = None if path else self.listener.getsockname()[1]
        self.routes, self.visits, self.context = dict(ROUTES), [], None
        self.otherwise = otherwise
        if tls:
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.context.load_cert_chain(certificate("localhost"))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        for visit in self.visits:
            visit.close()
            if hasattr(visit, "listening"):
                visit.listening.set()

    def seen(self, target):
        return [visit for visit in self.visits if visit.target == target]

    def visit(self, target):
        """Waits for the first request for this path and query."""
        return until(lambda: self.seen(target), f"{target} at the backend")[0]

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock = self.listener.accept()[0]
                threading.Thread(target=self._greet, args=[sock], daemon=True).start()

    def _greet(self, sock):
        with sock, contextlib.suppress(OSError):
            if self.port:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.speak(self.context.wrap_socket(sock, server_side=True) if self.context else sock)

    def speak(self, sock):
        self.serve(sock)

    def serve(self, sock, stream=None):
        visit = None
        try:
            visit = Visit(sock)
            visit.stream = stream
            self.visits.append(visit)
            segment = urlsplit(visit.target).path.rsplit("/", 1)[-1]
            self.routes.get(segment, self.otherwise)(visit)
        except (OSError, EOFError):
            pass
        finally:
            sock.close()
            if visit:
                visit.file.close()
                visit.gone = True
