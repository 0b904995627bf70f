"""A WebSocket client on HTTP/1.1."""
import base64
import os

from . import ws


class Http1WebSocket:
    """`head` is the response's, as text. `early` is sent right behind the request."""

    def __init__(self, sock, path, fields="", early=b""):
        self.sock, self.received, self.taken = sock, ws.Reader(), 0
        self.key = base64.b64encode(os.urandom(16)).decode()
        sock.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost:{sock.getpeername()[1]}\r\n"
                     "Upgrade: websocket\r\n"
                     f"Connection: Upgrade\r\nSec-WebSocket-Key: {self.key}\r\n"
                     f"Sec-WebSocket-Version: 13\r\n{fields}\r\n".encode() + early)
        data = b""
        while b"\r\n\r\n" not in data:
            data += self._read()
        head, rest = data.split(b"\r\n\r\n", 1)
        self.head, self.status = head.decode(), int(head[9:12])
        self.received.feed(rest)

    def _read(self):
        data = self.sock.recv(1 << 18)
        assert data, "the connection closed"
        return data

    def send_frame(self, opcode, payload=b"", **options):
        self.sock.sendall(ws.frame(opcode, payload, **options))

    def receive(self):
        while len(self.received.frames) == self.taken:
            self.received.feed(self._read())
        self.taken += 1
        return self.received.frames[self.taken - 1]

    def echo(self, payload=b"hello"):
        self.send_frame(ws.BINARY, payload)
        return self.receive() == (ws.BINARY, payload)

    def wait_closed(self):
        while data := self.sock.recv(1 << 18):
            self.received.feed(data)
