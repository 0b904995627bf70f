"""Each measure starts a fresh server and returns its figures, or None where it does not apply."""
import contextlib
import statistics
import subprocess
import time
from dataclasses import replace

from distance import delay_line
from harness.client import Client, dial
from harness.util import at_once, settled
from servers import BUILD, started

READ_RATE, RECEIVE_BUFFER, LATENCY_SECONDS = 2_000_000, 32768, 6
BROADCASTS = 10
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
def opened(port, server, connections, each, size=64):
    """Opens WebSockets, and yields a function from a command of load.c to its figure."""
    with started(BUILD / "bench/load", server.websocket, port, connections, each, size,
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as load:
        def command(line, wait=True):
            load.stdin.write(f"{line}\n".encode())
            return wait and float(load.stdout.readline())

        float(load.stdout.readline())
        yield command


def _sockets(site, server, connections, each, messages, size):
    total = connections * each
    with site.run(server, total) as running:
        h2load(running.port, "/origin/1k", 1)
        empty = running.kib()
        with opened(running.port, server, connections, each, size) as command:
            before = running.cpu()
            command(f"echo {messages}")
            return (running.cpu() - before) / (total * messages), (running.kib() - empty) / total


def scale(site, server, total):
    """With 100 sockets a connection: µs to open one, µs for an echo, KiB, and all descriptors."""
    with site.run(server, open_files=4096) as running:
        h2load(running.port, "/origin/1k", 1)
        empty, start = running.kib(), running.cpu()
        with opened(running.port, server, total // 100, 100) as command:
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


def on_http1(measure):
    return lambda site, server: measure(site, replace(server, websocket="h1"))


def broadcast(connections, each):
    """Microseconds of CPU for a message to one socket, and the ms until 99% of them have it."""
    def measure(site, server):
        total = connections * each
        # Two servers, so that neither needs more than 20,000 descriptors.
        with site.run(server, total // 2) as one, site.run(server, total // 2) as other, \
                opened(f"{one.port},{other.port}", server, connections, each) as command:
            command("broadcast 1")
            before = one.cpu() + other.cpu()
            p99 = command(f"broadcast {BROADCASTS}")
            return (one.cpu() + other.cpu() - before) / (total * BROADCASTS), p99
    return measure


def storm(connections, each):
    """Microseconds of CPU to open and close a socket, and the p99 in ms of another's echoes."""
    def measure(site, server):
        total = connections * each
        with site.run(server, total) as running, opened(running.port, server, 1, 1) as bystander:
            before = running.cpu()
            bystander("watch", wait=False)
            with opened(running.port, server, connections, each) as command:
                command("close")
            p99 = bystander("stop")
            settled(running.descriptors)
            return (running.cpu() - before) / total, p99
    return measure


def _two_clients(site, server, workers):
    with site.run(server, 400, workers=workers) as running, \
            opened(running.port, server, 200, 1) as one, \
            opened(running.port, server, 200, 1) as other:
        start, before = time.monotonic(), running.cpu()
        at_once(lambda command: command("echo 100"), (one, other))
        return running.cpu() - before, time.monotonic() - start


def second_worker(site, server):
    """The CPU and the time that the same echoes take with two workers, in % of those with one."""
    one, two = (_two_clients(site, server, workers) for workers in (1, 2))
    return tuple(100 * after / before for before, after in zip(one, two))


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
