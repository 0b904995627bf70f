"""An HTTP/2 client that sends whatever it is told to, and keeps every frame that comes back.

It reads only inside wait() and the calls built on it. It fails on a frame that no server may send:
one after the stream's end or reset, or one that overdraws a window.
"""
import contextlib
import select
import socket
import ssl
import struct
import time

import hpack

from . import h2, ws
from .util import PATIENCE

CONNECTION_WINDOW = 1 << 30


def dial(port, tls=True, alpn=("h2",), name="localhost", address="127.0.0.1", identity=None,
         receive_buffer=None, source=None, first=b""):
    """A connected socket. `identity` is a client certificate's PEM file, `source` our address.

    `first` is sent ahead of TLS, as a PROXY header is.
    """
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if receive_buffer:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    if source:
        sock.bind((source, 0))
    sock.settimeout(PATIENCE)
    sock.connect((address, port))
    sock.sendall(first)
    if not tls:
        return sock
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # Both hosts end a tunnel without close_notify at times. As in a browser, that is a plain end.
    context.options |= ssl.OP_IGNORE_UNEXPECTED_EOF
    context.set_alpn_protocols(alpn)
    if identity:
        context.load_cert_chain(identity)
    return context.wrap_socket(sock, server_hostname=name)


def read_within(sock, timeout):
    """What one read brings, or None if nothing came."""
    poller, patience = select.poll(), sock.gettimeout()
    poller.register(sock, select.POLLIN)
    if not poller.poll(max(timeout, 0) * 1000):
        return None
    sock.setblocking(False)
    try:
        return sock.recv(1 << 18)
    except (BlockingIOError, ssl.SSLWantReadError):
        return None
    finally:
        sock.settimeout(patience)


def close(sock, abort=False):
    """With FIN, or with RST."""
    if abort:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


class Stream:
    def __init__(self, client, stream_id):
        self.client, self.id = client, stream_id
        self.frames, self.body = [], bytearray()
        self.interim, self.fields, self.trailers = [], [], None
        self.ended = False  # END_STREAM came
        self.error = None  # the code of the RST_STREAM that came
        self.cancelled = False
        # What this side has granted and used, apart from the initial windows.
        self.granted = self.credit = 0

    def __repr__(self):
        return f"<stream {self.id}: {self.status} {self.frames[-6:]}>"

    @property
    def headers(self):
        return dict(self.fields)

    @property
    def status(self):
        return int(self.fields[0][1]) if self.fields else None

    @property
    def over(self):
        return self.ended or self.error is not None

    @property
    def room(self):
        initial = self.client.settings.get(h2.INITIAL_WINDOW_SIZE, h2.DEFAULT_WINDOW)
        return min(initial + self.credit, self.client.room)

    def of(self, *types):
        return [frame for frame in self.frames if frame.type in types]

    def wait(self):
        """Until END_STREAM or RST_STREAM."""
        self.client.wait(lambda: self.over, f"the end of stream {self.id}")
        return self

    def wait_head(self):
        self.client.wait(lambda: self.fields or self.over, f"the response on stream {self.id}")
        return self

    def send(self, data, end=False, stall=None):
        """Sends DATA within the windows, and returns how much.

        It stops at a reset, and with `stall` once the windows have been shut for that long.
        """
        sent, client = 0, self.client
        while True:
            if sent < len(data) and self.room <= 0:
                if not client.poll(lambda: self.room > 0 or self.error is not None,
                                   stall or PATIENCE):
                    assert stall, f"the window of {self} stayed shut"
                    return sent
            if self.error is not None:
                return sent
            piece = data[sent:sent + min(self.room, h2.FRAME_SIZE)]
            sent += len(piece)
            self.credit -= len(piece)
            client.room -= len(piece)
            client.send(h2.frame(h2.DATA, end and sent == len(data), self.id, piece))
            if sent == len(data):
                return sent

    def send_trailers(self, fields):
        self.client.send(h2.headers(self.id, self.client.encoder.encode(fields)))

    def grant(self, size):
        self.granted += size
        self.client.send(h2.window_update(self.id, size))

    def reset(self, error=h2.CANCEL):
        self.cancelled = True
        self.client.send(h2.rst_stream(self.id, error))

    def on_fields(self, fields):
        if self.fields:
            self.trailers = dict(fields)
        elif int(fields[0][1]) < 200:
            self.interim.append(dict(fields))
        else:
            self.fields = fields

    def on_data(self, data):
        self.body += data


class WebSocket(Stream):
    """`received` holds the WebSocket frames that came. Pings are answered if `answers_pings`.

    Http1WebSocket has the same calls, so that a test can run on both transports.
    """

    def __init__(self, client, stream_id):
        super().__init__(client, stream_id)
        self.received, self.taken, self.answers_pings = ws.Reader(), 0, True
        self._pongs, self._sending = b"", False

    @property
    def opened(self):
        return self.status == 200

    @property
    def raw(self):
        return b"".join(frame.content for frame in self.of(h2.DATA))

    def on_data(self, data):
        if not self.opened:
            return super().on_data(data)
        for opcode, payload in self.received.feed(data):
            if opcode == ws.PING and self.answers_pings:
                self._pongs += ws.frame(ws.PONG, payload)
        if self._pongs and not self._sending:
            self.send(b"")

    def send(self, data, end=False, stall=None):
        """A Ping that comes while the window is shut is answered behind `data`, not inside it."""
        self._sending = True
        sent = super().send(data, end, stall) if data or not self._pongs else 0
        while self._pongs and sent == len(data) and not end:
            pongs, self._pongs = self._pongs, b""
            super().send(pongs)
        self._sending = False
        return sent

    def send_frame(self, opcode, payload=b"", end=False, **options):
        self.send(ws.frame(opcode, payload, **options), end)

    def send_close(self, code=1000, end=False):
        self.send_frame(ws.CLOSE, ws.code(code), end)

    def receive(self):
        """The next frame but a Ping, as (opcode, payload)."""
        while True:
            self.client.wait(lambda: len(self.received.frames) > self.taken or self.over,
                             f"a WebSocket frame on stream {self.id}")
            assert len(self.received.frames) > self.taken, f"{self} ended"
            self.taken += 1
            if (frame := self.received.frames[self.taken - 1])[0] != ws.PING:
                return frame

    def echo(self, payload=b"hello"):
        self.send_frame(ws.BINARY, payload)
        return self.receive() == (ws.BINARY, payload)

    def poll(self, condition, timeout):
        return self.client.poll(condition, timeout)

    def wait_for(self, condition, what="the condition"):
        self.client.wait(condition, what)

    def idle(self, seconds):
        self.client.idle(seconds)

    def disconnect(self, abort=False):
        self.client.close(abort)

    def hang_up(self):
        self.client.hang_up()


class Client:
    """`window` is each stream's; with `refill` it is given back as data comes."""

    def __init__(self, sock, authority="localhost", window=1 << 24, refill=True, settings=None,
                 greet=True):
        self.sock, self.authority, self.window, self.refill = sock, authority, window, refill
        self.scheme = "https" if isinstance(sock, ssl.SSLSocket) else "http"
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder(1 << 24)
        self.frames, self.streams, self.settings = [], {}, {}
        self.goaways = []  # (last id, error)
        self.next_id, self.room = 1, h2.DEFAULT_WINDOW
        self.answers_pings, self.closed = True, False
        self._input, self._block, self._held = bytearray(), b"", None
        self._received = self._pings = self._pongs = 0
        if greet:
            self.send(h2.PREFACE + h2.settings({h2.INITIAL_WINDOW_SIZE: window, **(settings or {})})
                      + h2.window_update(0, CONNECTION_WINDOW))
            self.wait(lambda: self.settings, "the server's SETTINGS")

    def send(self, data):
        if self._held is None:
            self.sock.sendall(data)
        else:
            self._held.append(data)

    @contextlib.contextmanager
    def one_write(self):
        self._held = held = []
        yield
        self._held = None
        self.send(b"".join(held))

    def close(self, abort=False):
        close(self.sock, abort)
        self.closed = True

    def hang_up(self):
        """Closes so that all that was sent arrives; close() would reset over unread input."""
        self.sock.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionError):
            while self.sock.recv(1 << 18):
                pass
        self.close()

    def new_stream(self, kind=Stream):
        stream = self.streams[self.next_id] = kind(self, self.next_id)
        self.next_id += 2
        return stream

    def head(self, path, method="GET", fields=(), authority=None):
        return [(":method", method), (":scheme", self.scheme),
                (":authority", authority or self.authority), (":path", path), *fields]

    def open(self, fields, end=True, kind=Stream):
        """Opens a stream with exactly these fields."""
        stream = self.new_stream(kind)
        self.send(h2.headers(stream.id, self.encoder.encode(fields, huffman=False), end))
        return stream

    def request(self, path, method="GET", fields=(), body=None, end=True, authority=None):
        stream = self.open(self.head(path, method, fields, authority), end and body is None)
        if body is not None:
            stream.send(body, end)
        return stream

    def get(self, path, fields=(), authority=None):
        return self.request(path, fields=fields, authority=authority).wait()

    def post(self, path, body, fields=()):
        return self.request(path, "POST", fields, body).wait()

    def extended_connect(self, path="/ws/echo", fields=(), protocol="websocket", authority=None):
        fields = [(":protocol", protocol), ("sec-websocket-version", "13"), *fields]
        return self.open(self.head(path, "CONNECT", fields, authority), False, WebSocket)

    def websocket(self, path="/ws/echo", fields=(), authority=None):
        """An open WebSocket."""
        stream = self.extended_connect(path, fields, authority=authority).wait_head()
        assert stream.status == 200, f"no WebSocket: {stream}"
        return stream

    def set_window(self, size):
        self.window = size
        self.send(h2.settings({h2.INITIAL_WINDOW_SIZE: size}))

    def try_sync(self):
        self._pings += 1
        with contextlib.suppress(OSError):
            self.send(h2.frame(h2.PING, 0, 0, b"sync" + struct.pack(">I", self._pings)))
        return self.poll(lambda: self._pongs == self._pings, PATIENCE)

    def sync(self):
        """Returns once the server has parsed all that was sent."""
        assert self.try_sync(), f"no answer to a PING; the last frames were {self.frames[-6:]}"

    def wait(self, condition, what="the condition", timeout=PATIENCE):
        assert self.poll(condition, timeout), (
            f"{'the connection closed' if self.closed else f'{timeout} s passed'} before {what}; "
            f"the last frames were {self.frames[-6:]}")

    def wait_closed(self):
        self.wait(lambda: self.closed, "the end of the connection")

    def idle(self, seconds):
        self.poll(lambda: False, seconds)

    def poll(self, condition, timeout):
        """Reads until condition() holds, and returns whether it does."""
        deadline = time.monotonic() + timeout
        while not condition():
            if self.closed or not self._read(deadline - time.monotonic()):
                return bool(condition())
        return True

    def _read(self, timeout):
        if timeout < 0:
            return False
        try:
            data = read_within(self.sock, timeout)
        except OSError:
            data = b""
        if data is None:
            return True
        self.closed = not data
        self._input += data
        while frame := h2.take_frame(self._input):
            self.frames.append(frame)
            # An answer may meet a connection that the server has closed; reading finds that out.
            with contextlib.suppress(OSError):
                (self._on_stream_frame if frame.id else self._on_connection_frame)(frame)
        return True

    def _on_connection_frame(self, frame):
        if frame.type == h2.SETTINGS and not frame.flags:
            self.settings.update(frame.settings)
            self.send(h2.frame(h2.SETTINGS, h2.ACK, 0))
        elif frame.type == h2.PING and frame.flags:
            self._pongs += frame.payload.startswith(b"sync")
        elif frame.type == h2.PING and self.answers_pings:
            self.send(h2.frame(h2.PING, h2.ACK, 0, frame.payload))
        elif frame.type == h2.WINDOW_UPDATE:
            self.room += frame.word()
        elif frame.type == h2.GOAWAY:
            self.goaways.append((frame.word(0), frame.word(1)))

    def _on_stream_frame(self, frame):
        stream = self.streams.get(frame.id) or self.streams.setdefault(frame.id,
                                                                       Stream(self, frame.id))
        assert stream.error is None, f"{frame} follows RST_STREAM"
        stream.frames.append(frame)
        if frame.type == h2.RST_STREAM:
            stream.error = frame.word()
        elif frame.type == h2.WINDOW_UPDATE:
            stream.credit += frame.word()
        elif frame.type == h2.DATA:
            self._on_data(stream, frame)
        else:
            if frame.type == h2.HEADERS:
                assert not stream.ended, f"{frame} follows END_STREAM"
                self._block, self._block_ends = b"", bool(frame.flags & h2.END_STREAM)
            self._block += frame.content
            if frame.flags & h2.END_HEADERS:
                stream.on_fields([(name.decode("latin-1"), value.decode("latin-1"))
                                  for name, value in self.decoder.decode(self._block, raw=True)])
                stream.ended = self._block_ends

    def _on_data(self, stream, frame):
        assert stream.fields and not stream.ended, f"{frame} is outside a response"
        stream.ended = bool(frame.flags & h2.END_STREAM)
        stream.granted -= len(frame.payload)
        assert not frame.payload or self.window + stream.granted >= 0, f"{frame} overdraws"
        stream.on_data(frame.content)
        if self.refill and -stream.granted > self.window // 2:
            if not (stream.ended or stream.cancelled):
                stream.grant(-stream.granted)
        self._received += len(frame.payload)
        if self._received > CONNECTION_WINDOW // 2:
            self.send(h2.window_update(0, self._received))
            self._received = 0
