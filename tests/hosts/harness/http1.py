"""A WebSocket client on HTTP/1.1."""
import base64
import os

from . import ws


class Http1WebSocket:
    """`head` is the response's, as text. `early` is sent right behind the request."""

    def __init__(self, sock, path, fields="", early=b""):
        self.sock, self.received, self.taken = sock, ws.Reader(), 0
        self.answers_pings = True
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
        self._take(rest)

    def _read(self):
        data = self.sock.recv(1 << 18)
        assert data, "the connection closed"
        return data

    def _take(self, data):
        for opcode, payload in self.received.feed(data):
            if opcode == ws.PING and self.answers_pings:
                self.send_frame(ws.PONG, payload)

    def send(self, data):
        self.sock.sendall(data)

    def send_frame(self, opcode, payload=b"", **options):
        self.send(ws.frame(opcode, payload, **options))

    def send_close(self, code=1000):
        self.send_frame(ws.CLOSE, ws.code(code))

    def receive(self):
        """The next frame but a Ping, as (opcode, payload)."""
        while True:
            while len(self.received.frames) == self.taken:
                self._take(self._read())
            self.taken += 1
            if (frame := self.received.frames[self.taken - 1])[0] != ws.PING:
                return frame

    def echo(self, payload=b"hello"):
        self.send_frame(ws.BINARY, payload)
        return self.receive() == (ws.BINARY, payload)

    def wait(self):
        """Until the server has ended its side."""
        while data := self.sock.recv(1 << 18):
            self._take(data)
        return self
