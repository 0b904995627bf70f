"""Waiting, processes, ports and certificates."""
import atexit
import contextlib
import functools
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
VERSION = re.findall(r'H2WS_VERSION "(.*)"', (ROOT / "engine/h2ws.h").read_text())[0]

# Only a failing test waits this long.
PATIENCE = 20

# More than the kernel holds between the two ends of a proxy. Linux lets one socket receive 32 MiB.
IN_FLIGHT = 56 << 20


def until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of condition()."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def settled(measure, pause=0.4):
    """The value of measure(), once it is not 0 and has stopped changing."""
    def twice_the_same():
        first = measure()
        time.sleep(pause)
        return first == measure() and first
    return until(twice_the_same, "a value to settle")


def at_once(function, items):
    """The results of function(item), each from a thread of its own, so that their waits overlap."""
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def run(*command, timeout=3 * PATIENCE, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, timeout=timeout, **options)
    assert result.returncode == 0, f"{command[0]}: {result.stderr} {result.stdout[-1000:]}"
    return result.stdout


@contextlib.contextmanager
def running(*command, **options):
    """A process that ends, with its children, when the block does."""
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def raise_descriptor_limit():
    """The hosts inherit it, and a login's 1,024 is too few for many streams."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 32768), most))


class Port:
    """A free port. It stays bound, so that only a server that is told its number can take it."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(("127.0.0.1", 0))
        self.number = self.socket.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def hang_up(sock):
    """Ends our side, and gives the peer a second to end its own."""
    deadline = time.monotonic() + 1
    with contextlib.suppress(OSError):
        sock.settimeout(1)
        sock.shutdown(socket.SHUT_WR)
        while sock.recv(1 << 16) and time.monotonic() < deadline:
            pass


@functools.cache
def certificate(name):
    """The path of a PEM file with a self-signed certificate for `name`, and its key."""
    folder = tempfile.mkdtemp(prefix="h2ws-cert-")
    atexit.register(shutil.rmtree, folder)
    path = f"{folder}/{name}.pem"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
        "-nodes", "-days", "2", "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}",
        "-keyout", path, "-out", path)
    return path
