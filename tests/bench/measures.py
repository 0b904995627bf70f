"""Each measure starts a fresh server and returns one figure, or None where it does not apply."""
import contextlib
import statistics
import subprocess
import time

from distance import delay_line
from harness.client import Client, dial
from servers import BUILD, started

READ_RATE, RECEIVE_BUFFER, LATENCY_SECONDS = 2_000_000, 32768, 6
UPLOAD_SECONDS, CURL_TIMED_OUT = 5, 28


def h2load(port, path, count, connections=1, streams=1):
    said = subprocess.run(
        ["h2load", f"-n{count}", f"-c{connections}", f"-m{streams}",
         "--tls13-ciphers=TLS_AES_128_GCM_SHA256", f"https://127.0.0.1:{port}{path}"],
        capture_output=True, text=True, timeout=120).stdout
    assert "Application protocol: h2" in said and f"{count} succeeded" in said, said


def requests(path, count, connections, streams):
    """Microseconds of CPU for a request."""
    def measure(site, server):
        if not server.serves_files and not path.startswith("/origin/"):
            return None
        with site.run(server) as running:
            h2load(running.port, path, 10)
            before = running.cpu()
            h2load(running.port, path, count, connections, streams)
            return (running.cpu() - before) / count
    return measure


@contextlib.contextmanager
def opened(running, server, connections, each, size=64):
    """Opens WebSockets, and yields a function from a command of load.c to its figure."""
    with started(BUILD / "bench/load", server.websocket, running.port, connections, each, size,
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as load:
        def command(line):
            load.stdin.write(f"{line}\n".encode())
            return float(load.stdout.readline())

        float(load.stdout.readline())
        yield command


def _sockets(site, server, connections, each, messages, size):
    total = connections * each
    with site.run(server, total) as running:
        h2load(running.port, "/origin/1k", 1)
        empty = running.kib()
        with opened(running, server, connections, each, size) as command:
            before = running.cpu()
            command(f"echo {messages}")
            return (running.cpu() - before) / (total * messages), (running.kib() - empty) / total


def scale(site, server, total):
    """With 100 sockets a connection: µs to open one, µs for an echo, KiB, and all descriptors."""
    with site.run(server, open_files=4096) as running:
        h2load(running.port, "/origin/1k", 1)
        empty, start = running.kib(), running.cpu()
        with opened(running, server, total // 100, 100) as command:
            opening = running.cpu() - start
            command("echo 1")
            kib, before = running.kib() - empty, running.cpu()
            command(f"echo {1_000_000 // total}")
            return (opening / total, (running.cpu() - before) / 1_000_000, kib / total,
                    running.descriptors())


def echoes(connections, each, messages, size):
    """Microseconds of CPU for a message there and back."""
    return lambda site, server: _sockets(site, server, connections, each, messages, size)[0]


def idle(connections, each):
    """KiB for a socket that has echoed one small message."""
    return lambda site, server: _sockets(site, server, connections, each, 1, 64)[1]


def upload(path, round_trip):
    """MB a second, from the handshake to the response. A slow upload is cut off."""
    def measure(site, server):
        with site.run(server) as running, delay_line(running.port, round_trip) as port:
            curl = subprocess.run(
                ["curl", "-sk", "--noproxy", "*", "-m", str(UPLOAD_SECONDS), "-H", "Expect:",
                 "-w", "%{http_version} %{http_code} %{size_upload} %{time_total}",
                 "-T", site.dir / "upload", f"https://127.0.0.1:{port}{path}"],
                capture_output=True, text=True)
            assert curl.stdout.startswith("2 204 ") or curl.returncode == CURL_TIMED_OUT, curl
        size, seconds = map(float, curl.stdout.split()[2:])
        return size / seconds / 1e6
    return measure


class SlowSocket:
    """Reads at READ_RATE, as the far end of a slow link would."""

    def __init__(self, sock):
        self.sock, self.free_at = sock, 0.0

    def __getattr__(self, name):
        return getattr(self.sock, name)

    def recv(self, size):
        time.sleep(max(0.0, self.free_at - time.monotonic()))
        data = self.sock.recv(size)
        self.free_at = max(self.free_at, time.monotonic() - 0.005) + len(data) / READ_RATE
        return data


def latency(site, server):
    """The p50 and p99, in ms, of echoes that share a connection with a download."""
    # mod_http2 carries a few WebSockets on one connection, so it takes part here.
    if server.websocket != "h2" and not server.thread_per_socket:
        return None
    with site.run(server) as running, dial(running.port, receive_buffer=RECEIVE_BUFFER) as sock:
        client = Client(SlowSocket(sock))
        socket = client.websocket("/ws/")
        download = client.request("/bulk" if server.serves_files else "/origin/bulk")
        client.wait(lambda: len(download.body) > READ_RATE // 2)
        times, end = [], time.monotonic() + LATENCY_SECONDS
        while (start := time.monotonic()) < end or len(times) < 2:
            assert socket.echo(bytes(64))
            times.append((time.monotonic() - start) * 1000)
        assert not download.over and len(download.body) > READ_RATE * LATENCY_SECONDS // 2
    return statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[98]
