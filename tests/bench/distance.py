"""A long link in user space, and a backend that takes a body as fast as it comes."""
import contextlib
import queue
import re
import socket
import threading
import time


def _start(function, *arguments):
    def run():
        # A transfer that is cut off ends its threads with an error on a socket.
        with contextlib.suppress(OSError):
            function(*arguments)
    threading.Thread(target=run, daemon=True).start()


@contextlib.contextmanager
def _serving(handle):
    """A port whose connections are given to handle(), each on a thread."""
    def accept():
        while True:
            _start(handle, listener.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        _start(accept)
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _carry(source, sink, delay):
    def deliver():
        for due, data in iter(line.get, None):
            time.sleep(max(0.0, due - time.monotonic()))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    line = queue.SimpleQueue()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    _start(deliver)
    try:
        while data := source.recv(1 << 18):
            line.put((time.monotonic() + delay, data))
    finally:
        line.put(None)


def delay_line(port, round_trip):
    """A port that reaches `port` over a round trip of so many seconds, at any rate."""
    def connect(near):
        far = socket.create_connection(("127.0.0.1", port))
        _start(_carry, far, near, round_trip / 2)
        _carry(near, far, round_trip / 2)
    return _serving(connect)


def body_sink():
    """The port of an HTTP/1.1 server that answers once it has read a body of declared length."""
    def drain(sock):
        with sock, sock.makefile("rb") as file:
            head = b" ".join(iter(lambda: file.readline().strip(), b""))
            left = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
            while left and (data := file.read1(min(left, 1 << 20))):
                left -= len(data)
            sock.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    return _serving(drain)
