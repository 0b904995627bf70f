"""A Backend that also takes WebSockets on HTTP/2.

Each stream becomes an ordinary Visit, so the routes are the same. `visit.stream` is its stream, or
None on HTTP/1.1. A frame that no client may send fails the test when the backend is closed.
"""
import contextlib
import io
import queue
import select
import socket
import ssl
import threading
import traceback

import hpack

from . import h2, ws
from .backend import Backend, Message
from .util import until

HOP_BY_HOP = {"connection", "upgrade", "transfer-encoding", "sec-websocket-accept"}
KEY = "dGhlIHNhbXBsZSBub25jZQ=="


def tcp_pair():
    """Unlike a socketpair(), it can be reset."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        pair = socket.create_connection(listener.getsockname()), listener.accept()[0]
    for sock in pair:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return pair


class Stream:
    """`fields` are the request's. `ended` and `error` say how the host has ended it."""

    def __init__(self, trunk, stream_id, fields):
        self.trunk, self.id, self.fields, self.headers = trunk, stream_id, fields, dict(fields)
        self.ended, self.error, self.finished = False, None, False
        self.room, self.unread, self.head, self.output = trunk.initial_room, b"", b"", b""
        self.sock, far = tcp_pair()
        lines = [f"GET {self.headers[':path']} HTTP/1.1", f"Host: {self.headers[':authority']}",
                 f"Sec-WebSocket-Key: {KEY}",
                 *(f"{name}: {value}" for name, value in fields if name[0] != ":"), "", ""]
        self.sock.sendall("\r\n".join(lines).encode())
        self.sock.setblocking(False)
        threading.Thread(target=trunk.backend.serve, args=[far, self], daemon=True).start()

    def wait_ended(self):
        until(lambda: self.ended or self.error is not None, f"the end of stream {self.id}")
        return self

    def events(self):
        return select.POLLOUT * bool(self.unread) | select.POLLIN * (
            not self.output and not self.finished)

    def deliver(self):
        try:
            size = self.sock.send(self.unread) if self.unread else 0
        except BlockingIOError:
            return
        except OSError:
            size = len(self.unread)
        self.unread = self.unread[size:]
        if size and not self.ended:
            self.trunk.output += h2.window_update(self.id, size)
        self.trunk.credit(size, read=True)
        if self.ended and not self.unread:
            with contextlib.suppress(OSError):
                self.sock.shutdown(socket.SHUT_WR)

    def collect(self):
        try:
            self.output = self.sock.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            self.output = b""
            return self.reset()
        if not self.output and self.head is not None:
            self.reset()
        elif not self.output:
            self.trunk.output += h2.frame(h2.DATA, h2.END_STREAM, self.id)
            self.finished = True
        elif self.head is not None:
            self.head, self.output = self.head + self.output, b""
            if b"\r\n\r\n" in self.head:
                self.answer()

    def answer(self):
        file, self.head = io.BytesIO(self.head), None
        message = Message(file)
        status, self.output = message.line.split()[1].replace("101", "200"), file.read()
        assert message.headers.get("sec-websocket-accept", ws.accept(KEY)) == ws.accept(KEY)
        self.trunk.output += h2.headers(self.id, self.trunk.encoder.encode(
            [(":status", status), *(f for f in message.fields if f[0] not in HOP_BY_HOP)]), False)

    def forward(self):
        while size := max(0, min(len(self.output), self.room, self.trunk.room, h2.FRAME_SIZE)):
            self.trunk.output += h2.frame(h2.DATA, 0, self.id, self.output[:size])
            self.output, self.room = self.output[size:], self.room - size
            self.trunk.room -= size

    def reset(self):
        self.trunk.output += h2.rst_stream(self.id)
        self.close()

    def close(self):
        self.trunk.credit(len(self.unread), read=True)
        del self.trunk.open[self.id]
        self.sock.close()


class Trunk:
    """One HTTP/2 connection. `streams` are all that it has had, and `resets` all that came."""

    def __init__(self, backend, sock):
        self.backend, self.sock, self.gone, self.last_id = backend, sock, False, None
        self.streams, self.open, self.resets = [], {}, []
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.room = self.initial_room = h2.DEFAULT_WINDOW
        self.output = bytearray(h2.settings(backend.settings))
        self.jobs, (self.bell, self.button) = queue.SimpleQueue(), socket.socketpair()
        if isinstance(sock, ssl.SSLSocket):
            self.name, self.resumed = getattr(sock, "name", None), sock.session_reused
            self.identity = sock.getpeercert() and sock.getpeercert()["subject"][0][0][1]

    def _do(self, job):
        self.jobs.put(job)
        with contextlib.suppress(OSError):
            self.button.send(b"!")

    def send(self, data):
        self._do(lambda: self.output.extend(data))

    def go_away(self):
        def job():
            self.last_id = self.streams[-1].id
            self.output += h2.goaway(self.last_id)
        self._do(job)

    def close(self, last_words=b""):
        def job():
            self.sock.sendall(self.output + last_words)
            socket.socket.shutdown(self.sock, socket.SHUT_RDWR)
        self._do(job)

    def wait_gone(self):
        until(lambda: self.gone, "the end of a shared connection")

    def credit(self, size, read):
        if size and read == self.backend.credits_as_read:
            self.output += h2.window_update(0, size)

    def run(self):
        self.sock.setblocking(False)
        preface, received = len(h2.PREFACE), bytearray()
        try:
            while self._turn(received):
                taken = min(preface, len(received))
                preface -= taken
                del received[:taken]
                while frame := h2.take_frame(received):
                    self._on_frame(frame)
        except OSError:
            pass
        except Exception:
            self.backend.faults.append(traceback.format_exc())
        for sock in self.sock, self.bell, self.button, *(s.sock for s in self.open.values()):
            sock.close()
        self.gone = True

    def _turn(self, received):
        for stream in list(self.open.values()):
            stream.forward()
            if stream.finished and stream.ended and not stream.unread:
                stream.close()
        with contextlib.suppress(BlockingIOError, ssl.SSLWantWriteError):
            while self.output:
                del self.output[:self.sock.send(self.output[:16384])]

        poller = select.poll()
        streams = {s.sock.fileno(): s for s in self.open.values() if s.events()}
        poller.register(self.sock, select.POLLIN | select.POLLOUT * bool(self.output))
        poller.register(self.bell, select.POLLIN)
        for descriptor, stream in streams.items():
            poller.register(descriptor, stream.events())
        for descriptor, _ in poller.poll():
            if stream := streams.get(descriptor):
                stream.deliver()
                if stream.events() & select.POLLIN:
                    stream.collect()
            elif descriptor == self.bell.fileno():
                for _ in self.bell.recv(100):
                    self.jobs.get()()
            else:
                with contextlib.suppress(BlockingIOError, ssl.SSLWantReadError):
                    if not (data := self.sock.recv(1 << 18)):
                        return False
                    received += data
        return True

    def _on_request(self, frame):
        fields = self.decoder.decode(frame.payload)
        assert len(self.open) < self.backend.settings[h2.MAX_CONCURRENT_STREAMS], "too many streams"
        if self.backend.answers:
            self.output += self.backend.answers.pop(0)(frame.id)
        elif self.last_id is None:
            self.open[frame.id] = stream = Stream(self, frame.id, fields)
            self.streams.append(stream)

    def _on_frame(self, frame):
        stream = self.open.get(frame.id)
        assert frame.id not in self.resets, f"{frame} follows RST_STREAM"
        if frame.type == h2.HEADERS:
            self._on_request(frame)
        elif frame.type == h2.DATA:
            self.credit(len(frame.payload), read=False)
            self.credit(len(frame.payload) * (not stream), read=True)
            if stream:
                assert not stream.ended, f"{frame} follows END_STREAM"
                stream.unread += frame.payload
                stream.ended = bool(frame.flags & h2.END_STREAM)
                stream.deliver()
        elif frame.type == h2.RST_STREAM:
            self.resets.append(frame.id)
            if stream:
                stream.error = frame.word()
                stream.close()
        elif frame.type == h2.WINDOW_UPDATE and (stream or not frame.id):
            (stream or self).room += frame.word()
        elif frame.type in (h2.SETTINGS, h2.PING) and not frame.flags:
            if frame.type == h2.SETTINGS:
                self.initial_room = frame.settings.get(h2.INITIAL_WINDOW_SIZE, self.initial_room)
            self.output += h2.frame(frame.type, h2.ACK, 0, frame.payload * (frame.type == h2.PING))


class SharingBackend(Backend):
    """`trunks` are its HTTP/2 connections, and `settings` what it tells the next one.

    Each of `answers` stands in for one stream: it takes the id, and gives frames. With
    `credits_as_read`, a connection's credit comes back only as the routes read.
    """

    def __init__(self, tls=False, **options):
        self.trunks, self.answers, self.faults, self.credits_as_read = [], [], [], False
        self.settings = {h2.ENABLE_CONNECT_PROTOCOL: 1, h2.MAX_CONCURRENT_STREAMS: 1000}
        super().__init__(tls, **options)
        if tls:
            self.context.set_alpn_protocols(["h2", "http/1.1"])
            self.context.sni_callback = lambda sock, name, _: setattr(sock, "name", name)

    def __exit__(self, *_):
        super().__exit__()
        for trunk in self.trunks:
            trunk.close()
        assert not self.faults, self.faults[0]

    def speak(self, sock):
        if (sock.selected_alpn_protocol() == "h2" if self.context
                else sock.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL) == b"PRI"):
            self.trunks.append(trunk := Trunk(self, sock))
            trunk.run()
        else:
            self.serve(sock)

    def loads(self):
        """How many streams each connection has had."""
        return [len(trunk.streams) for trunk in self.trunks]
