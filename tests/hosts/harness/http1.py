"""A WebSocket client on HTTP/1.1, with the calls of client.WebSocket."""
import base64
import contextlib
import os
import socket
import time

from . import ws
from .client import close, read_within
from .util import PATIENCE


class Http1WebSocket:
    """`head` is the response's, as text, and `raw` all that followed it.

    `fields` are lines of the request, and `early` is sent right behind it. `ended` says that the
    server has ended its side, and `error` is the exception if the connection broke instead.
    """

    def __init__(self, sock, path, fields="", early=b"", wait=True, protocol="websocket"):
        self.sock, self.raw, self.received, self.taken = sock, bytearray(), ws.Reader(), 0
        self.head = self.status = self.error = None
        self.answers_pings, self.ended = True, False
        self.key = base64.b64encode(os.urandom(16)).decode()
        sock.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost:{sock.getpeername()[1]}\r\n"
                     f"Upgrade: {protocol}\r\n"
                     f"Connection: Upgrade\r\nSec-WebSocket-Key: {self.key}\r\n"
                     f"Sec-WebSocket-Version: 13\r\n{fields}\r\n".encode() + early)
        if wait:
            self.wait_head()

    def __repr__(self):
        return f"<WebSocket on HTTP/1.1: {self.status} {bytes(self.raw[-40:])} {self.error}>"

    @property
    def fields(self):
        pairs = (line.split(":", 1) for line in self.head.split("\r\n")[1:])
        return [(name.lower(), value.strip()) for name, value in pairs]

    @property
    def headers(self):
        return dict(self.fields)

    @property
    def opened(self):
        return self.status == 101

    @property
    def over(self):
        return self.ended or self.error is not None

    def _read(self):
        data = self.sock.recv(1 << 18)
        assert data, "the connection closed"
        return data

    def _take(self, data):
        self.raw += data
        if self.head is None:
            if b"\r\n\r\n" not in self.raw:
                return
            head, self.raw = self.raw.split(b"\r\n\r\n", 1)
            self.head, self.status, data = head.decode(), int(head[9:12]), self.raw
        for opcode, payload in self.received.feed(data):
            if opcode == ws.PING and self.answers_pings:
                # The server may have closed the connection; reading finds that out.
                with contextlib.suppress(OSError):
                    self.send_frame(ws.PONG, payload)

    def send(self, data, end=False, stall=None):
        """Returns how much it sent. With `stall`, it stops once it has been blocked that long."""
        sent, patience = 0, self.sock.gettimeout()
        self.sock.settimeout(stall or patience)
        with contextlib.suppress(*[TimeoutError] * bool(stall)):
            while sent < len(data):
                sent += self.sock.send(data[sent:sent + 16384])
        self.sock.settimeout(patience)
        if end:
            # The socket's own call would give up TLS, which reading still needs.
            socket.socket.shutdown(self.sock, socket.SHUT_WR)
        return sent

    def send_frame(self, opcode, payload=b"", end=False, **options):
        self.send(ws.frame(opcode, payload, **options), end)

    def send_close(self, code=1000, end=False):
        self.send_frame(ws.CLOSE, ws.code(code), end)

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

    def poll(self, condition, timeout):
        """Reads until condition() holds, and returns whether it does."""
        deadline = time.monotonic() + timeout
        while not condition() and not self.over and time.monotonic() < deadline:
            try:
                data = read_within(self.sock, deadline - time.monotonic())
            except OSError as error:
                self.error = error
            else:
                self.ended = data == b""
                self._take(data or b"")
        return bool(condition())

    def wait_for(self, condition, what="the condition"):
        assert self.poll(condition, PATIENCE), f"no sign of {what} on {self}"

    def idle(self, seconds):
        self.poll(lambda: False, seconds)

    def wait_head(self):
        self.wait_for(lambda: self.head, "a response")
        return self

    def wait(self):
        """Until the server has ended its side."""
        self.wait_for(lambda: self.over, "the end")
        if self.error:
            raise self.error
        return self

    def disconnect(self, abort=False):
        close(self.sock, abort)

    def hang_up(self):
        """Closes so that all that was sent arrives; disconnect() would reset over unread input."""
        self.send(b"", end=True)
        self.wait_for(lambda: self.over, "the end")
        self.disconnect()
