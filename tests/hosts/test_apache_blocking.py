"""A disk or a log that blocks delays only the requests that use it."""
import contextlib
import os
import socket

import pytest

from harness import h2
from harness.backend import pattern
from harness.fixtures import configure
from harness.host import FILES
from harness.neighbours import neighbour
from harness.util import settled, until


class Pipe:
    """A FIFO for httpd to log to. Inside blocked() it is full, so a write to it waits."""

    def __init__(self, path):
        os.mkfifo(path)
        self.fd, self.text = os.open(path, os.O_RDWR | os.O_NONBLOCK), b""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.text += os.read(self.fd, 1 << 16).replace(b"\0", b"")
        return self.text

    @contextlib.contextmanager
    def blocked(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self.fd, b"\0")
        try:
            yield
        finally:
            self.read()


@pytest.fixture
def pipe(tmp_path):
    pipe = Pipe(tmp_path / "pipe")
    yield pipe
    os.close(pipe.fd)


def test_a_stuck_disk_delays_only_its_downloads(make_host):
    host = make_host(files={"slow.bin": pattern(3 << 20), "slow.bin.stuck": ""},
                     preload=neighbour("slow_disk")).start()
    client = host.connect()
    websocket = client.websocket()
    cancelled, *streams = [client.request("/slow.bin").wait_head() for _ in range(3)]
    assert websocket.echo() and client.get("/large.bin").body == FILES["large.bin"]
    cancelled.reset()
    host.wait_log("/slow.bin", "access.log")
    assert not any(stream.body for stream in streams)
    (host.dir / "www/slow.bin.stuck").unlink()
    assert all(stream.wait().body == pattern(3 << 20) for stream in streams)


def test_a_file_that_shrinks_costs_its_stream(host):
    client = host.connect(window=1000, refill=False)
    stream = client.request("/large.bin").wait_head()
    os.truncate(host.dir / "www/large.bin", 50000)
    stream.grant(1 << 20)
    assert (stream.wait().error, stream.body) == (h2.INTERNAL_ERROR, pattern(50000))
    assert len(host.wait_log(host.FILE_SHRANK + "/large.bin")) == 1


def bad_upgrade(client):
    assert client.extended_connect("/small.bin").wait().status == 502


def bad_frame(client):
    client.send(h2.window_update(0, 0))
    client.wait_closed()


def bad_record(client):
    socket.socket.sendall(client.sock, b"\x17\3\3\0\x20" + bytes(32))
    client.wait_closed()


@pytest.mark.parametrize("provoke, line", [
    (bad_upgrade, b"sent 502"), (bad_frame, b"WINDOW_UPDATE"), (bad_record, b"SSL Library Error")])
def test_a_blocked_error_log_stalls_no_client_and_loses_no_line(make_host, pipe, tmp_path, provoke,
                                                                line):
    host = make_host(apache=dict(vhost=f"ErrorLog {tmp_path}/pipe\nLogLevel info")).start()
    websocket, clients = host.connect().websocket(), [host.connect() for _ in range(3)]
    ports = [client.sock.getsockname()[1] for client in clients]
    with pipe.blocked():
        for client in clients:
            provoke(client)
        assert websocket.echo()
    until(lambda: pipe.read().count(line) >= 3, "the lines")
    for port in ports:
        assert any(line in entry and b"127.0.0.1:%d]" % port in entry
                   for entry in pipe.text.splitlines())


@configure(log_level="debug")
def test_lines_past_the_bound_of_a_blocked_error_log_are_counted(make_host, pipe, tmp_path):
    host = make_host(apache=dict(vhost=f"ErrorLog {tmp_path}/pipe")).start()
    client = host.connect()
    stream = client.request("/app/deaf", "POST", end=False)
    with pipe.blocked():
        client.send(h2.frame(h2.DATA, 0, stream.id, b"x") * 30000)
        client.sync()
    until(lambda: pipe.read() and host.lines("lines are missing"), "the count")
    host.expect_log(r"\d+ lines are missing: the error log was too slow")
    stream.reset()
    host.expect_log(host.UPLOAD_ABANDONED)
    client.close()
    settled(lambda: len(pipe.read()))


@pytest.mark.parametrize("protocol", ["h2", "http1"])
def test_requests_do_not_wait_for_the_log_lines_of_websockets(make_host, pipe, tmp_path, protocol):
    host = make_host(apache=f"H2MaxWorkers 8\nCustomLog {tmp_path}/pipe %U "
                            "\"expr=%{REQUEST_URI} == '/ws/echo'\"").start()
    client = host.connect()
    for _ in range(40):
        host.connect().websocket() if protocol == "h2" else host.http1_websocket()
    with pipe.blocked():
        for leaving in host.clients[1:]:
            leaving.close()
        host.wait_log("/ws/echo", "access.log", 4)
        settled(host.threads)
        assert all(client.get("/small.bin").status == 200 for _ in range(50))
    until(lambda: pipe.read().count(b"/ws/echo") == 40, "every line")


@configure(open_files=1024)
def test_a_request_whose_log_line_waits_is_logged_though_its_client_leaves(make_host, backend, pipe,
                                                                           tmp_path):
    """Once 64 responses wait for the client, each further one is logged before it is sent.

    The log is blocked, so two of those lines hold both workers, and the third waits for a worker.
    """
    host = make_host(apache=f"H2MaxWorkers 2\nCustomLog {tmp_path}/pipe %U").start()
    client = host.connect(window=0)
    with pipe.blocked():
        for _ in range(64 + 2 + 1):
            client.request("/app/sum").wait_head()
        client.idle(0.3)
        client.hang_up()
    until(lambda: pipe.read().count(b"/app/sum") == 67, "every line")
