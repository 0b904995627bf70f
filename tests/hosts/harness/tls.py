"""TLS 1.3 KeyUpdates, which Python's ssl module cannot send."""
import contextlib
import ctypes
import socket

LIBSSL = ctypes.CDLL("libssl.so.3")


def key_update(sock, wants_answer=False):
    # CPython keeps the SSL * second, behind the socket.
    offset = object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    ssl = ctypes.c_void_p.from_address(id(sock._sslobj) + offset)
    assert LIBSSL.SSL_key_update(ssl, int(wants_answer)) == 1
    sock.do_handshake()


@contextlib.contextmanager
def one_segment(sock):
    """What is sent meanwhile reaches the peer in one read."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    yield
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
