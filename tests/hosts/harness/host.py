"""A server in a private folder: what nginx and httpd have in common."""
import collections
import contextlib
import http.client
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .backend import pattern
from .client import Client, dial
from .http1 import Http1WebSocket
from .util import PATIENCE, ROOT, Port, certificate, hang_up, until

FILES = {"empty.bin": b"", "small.bin": pattern(1000), "large.bin": pattern(1 << 20),
         "text.txt": b"All work and no play.\n" * 400}

SANITIZER_OPTIONS = {
    # The hosts leave their memory to exit(), and nginx's modules each define ngx_module_names.
    "ASAN_OPTIONS": "detect_leaks=0:detect_odr_violation=0:quarantine_size_mb=16",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "report_signal_unsafe=0",
}

# In place of a pattern, for an event that one of the hosts does not log.
NO_LINE = r"(?!)"


class Host:
    """Serves FILES, and proxies /app/ and (with upgrades) /ws/ to the backend.

    `port` has TLS and `plain` has none. In configuration text, @dir@, @port@, @plain@, @backend@,
    @cert:NAME@ and @port:NAME@ (a further free port, in `ports`) are filled in. `config` goes
    where an operator would put it: into the server block, or httpd's main configuration. The
    subclasses take further options, and `template` replaces the whole file. `preload` is a shared
    object to preload, and `open_files` the limit on descriptors. With `multiplex`, the
    directive's argument, WebSockets share connections to the backend.

    Each subclass has patterns, such as BACKEND_REFUSED, for what it logs about one event.
    """

    def __init__(self, backend_port=1, config="", *, files=None, proxy_timeout=120, module=None,
                 program=None, native=False, template=None, preload=None, open_files=None,
                 multiplex=None):
        prefix = f"H2WS_{self.name.upper()}"
        self.native = native or bool(os.environ.get("H2WS_NATIVE"))
        self.program = program or os.environ.get(prefix, self.PROGRAM)
        self.module = module or os.environ.get(f"{prefix}_MODULE", ROOT / "build" / self.MODULE)
        self.module = self.module and Path(self.module).resolve()
        self.backend_port, self.config, self.proxy_timeout = backend_port, config, proxy_timeout
        self.template, self.preload, self.open_files = template, preload, open_files
        self.multiplex = multiplex
        self.ports = collections.defaultdict(Port)
        self.port, self.plain = self.ports["tls"].number, self.ports["plain"].number
        self.process, self.clients, self.expected = None, [], []
        self.dir = Path(tempfile.mkdtemp(prefix=f"h2ws-{self.name}-"))
        self.dir.chmod(0o755)
        for name, content in {**FILES, **(files or {})}.items():
            self.write(f"www/{name}", content)

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        problems = self.finish()
        assert failure or not problems, "\n".join(problems)

    def write(self, name, content):
        """Makes a file in the folder. One that starts with #! can be run."""
        path, content = self.dir / name, content.encode() if isinstance(content, str) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if content.startswith(b"#!") else 0o644)
        return path

    def read(self, name):
        path = self.dir / name
        return path.read_text(errors="replace") if path.exists() else ""

    def expand(self, text):
        values = {"dir": self.dir, "port": self.port, "plain": self.plain,
                  "backend": self.backend_port}
        text = re.sub(r"@(dir|port|plain|backend)@", lambda m: str(values[m[1]]), text)
        text = re.sub(r"@port:(\w+)@", lambda m: str(self.ports[m[1]].number), text)
        return re.sub(r"@cert:([\w.]+)@", lambda m: certificate(m[1]), text)

    def _launch(self, arguments, **options):
        self.write_config()
        environment = {**SANITIZER_OPTIONS, **os.environ}
        if preload := list(filter(None, [os.environ.get("H2WS_PRELOAD"), self.preload])):
            environment["LD_PRELOAD"] = " ".join(preload)
        limit = ["prlimit", f"--nofile={self.open_files}"] if self.open_files else []
        return subprocess.Popen([*limit, *self.command(), *arguments], env=environment,
                                stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, **options)

    def write_config(self):
        """Replaces the file in one step, since an earlier reload may still be reading it."""
        self.write("server.conf.new", self.expand(self.template or self.render()))
        (self.dir / "server.conf.new").replace(self.dir / "server.conf")

    def test_config(self):
        """Runs -t, and returns whether it passed and what it said."""
        process = self._launch(["-t"], stdout=subprocess.PIPE, text=True)
        output = process.communicate(timeout=PATIENCE)[0]
        return process.returncode == 0, output

    def start(self):
        with open(self.dir / "error.log", "a") as log:
            self.process = self._launch(self.FOREGROUND, stdout=log, start_new_session=True)
        until(lambda: self.process.poll() is not None or self.workers(), f"{self.name} to start")
        if self.process.poll() is not None:
            log = self.read("error.log")
            self.finish()
            raise AssertionError(f"{self.name} did not start:\n{log}")
        return self

    def begin_reload(self):
        """Asks for a graceful reload, and returns the old workers at once."""
        old = set(self.workers())
        self.write_config()
        self.process.send_signal(self.RELOAD)
        return old

    def reload(self):
        """Reloads gracefully, and returns the old workers once a new one runs."""
        old = self.begin_reload()
        until(lambda: set(self.workers()) - old, "a new worker")
        return old

    def wait_exit(self, workers):
        until(lambda: not set(workers) & set(self.workers()), "the old workers to exit")

    def stop(self):
        """Returns whether it stopped when asked to."""
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
            return True
        except subprocess.TimeoutExpired:
            return False
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def finish(self):
        """Stops it, removes its folder, and returns what went wrong."""
        for client in self.clients:
            # httpd's event MPM logs an error if a stop closes a socket that a thread still holds.
            if isinstance(client, http.client.HTTPConnection) and client.sock:
                hang_up(client.sock)
            client.close()
        problems, before_stop = [], self.read("error.log")
        if self.process and self.process.returncode is None:
            if not self.stop():
                problems.append(f"{self.name} did not stop")
            elif self.process.returncode:
                problems.append(f"{self.name} exited with {self.process.returncode}")
        # How a host stops without h2ws is not under test, and httpd 2.4.68 can crash then.
        at_stop = "" if self.native else self.read("error.log")[len(before_stop):]
        log = before_stop + re.sub(f".*({self.STOPPED_MID_CLOSE}).*", "", at_stop)
        problems += [line for line in log.splitlines()
                     if line and not self.QUIET.search(line)
                     and not any(re.search(allowed, line) for allowed in self.expected)]
        shutil.rmtree(self.dir)
        for port in self.ports.values():
            port.socket.close()
        return problems

    def connect(self, tls=True, port=None, name="localhost", address="127.0.0.1", identity=None,
                receive_buffer=None, source=None, first=b"", **options):
        """An HTTP/2 client; `options` are those of Client."""
        port = port or (self.port if tls else self.plain)
        sock = dial(port, tls, ("h2",), name, address, identity, receive_buffer, source, first)
        self.clients.append(sock)
        return Client(sock, f"{name}:{port}", **options)

    def http1(self, tls=True, **options):
        """`options` are those of dial()."""
        port = self.port if tls else self.plain
        connection = http.client.HTTPConnection("localhost", port)
        connection.sock = dial(port, tls, ("http/1.1",), **options)
        self.clients.append(connection)
        return connection

    def http1_websocket(self, path="/ws/echo", tls=True, **options):
        return Http1WebSocket(self.http1(tls).sock, path, **options)

    def begin_websocket(self, transport, path="/ws/echo", tls=True, fields=(), early=b"",
                        **options):
        """Asks for a WebSocket on a connection of its own. `early` is sent with the request."""
        if transport == "http1":
            lines = "".join(f"{name}: {value}\r\n" for name, value in fields)
            return Http1WebSocket(self.http1(tls, **options).sock, path, lines, early, wait=False)
        client = self.connect(tls, **options)
        with client.one_write():
            websocket = client.extended_connect(path, fields)
            if early:
                websocket.send(early)
        return websocket

    def websocket(self, transport, path="/ws/echo", tls=True, **options):
        """An open WebSocket on a connection of its own, which answers Pings."""
        websocket = self.begin_websocket(transport, path, tls, **options).wait_head()
        assert websocket.opened, f"no WebSocket: {websocket}"
        return websocket

    def url(self, path, tls=True):
        return f"https://127.0.0.1:{self.port}{path}" if tls else \
            f"http://127.0.0.1:{self.plain}{path}"

    def expect_log(self, *patterns):
        """Allows error-log lines that match."""
        self.expected += patterns

    def lines(self, pattern, log="error.log"):
        return [line for line in self.read(log).splitlines() if re.search(pattern, line)]

    def wait_log(self, pattern, log="error.log", count=1):
        """Waits for lines that match and returns them. In the error log, it also allows them."""
        if log == "error.log":
            self.expect_log(pattern)
        until(lambda: len(self.lines(pattern, log)) >= count, f"/{pattern}/ in {log}")
        return self.lines(pattern, log)

    def workers(self):
        pid = self.process.pid
        try:
            return [int(p) for p in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        except FileNotFoundError:
            return []

    def _sum(self, measure):
        total = 0
        for pid in self.workers():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                total += measure(Path(f"/proc/{pid}"))
        return total

    def _status(self, key):
        return self._sum(lambda proc: sum(map(int, re.findall(
            rf"^{key}:\s*(\d+)", (proc / "status").read_text(), re.M))))

    def memory(self):
        """Bytes of anonymous memory in the workers."""
        return self._status("RssAnon") << 10

    def assert_memory_within(self, before, bound):
        """A sanitizer's own memory would drown the host's, so this holds only without one."""
        grown = self.memory() - before
        assert grown < bound or os.environ.get("H2WS_PRELOAD"), f"memory grew by {grown >> 10} KiB"

    def ticks(self):
        """The processor time of its workers."""
        return self._sum(lambda proc: sum(map(
            int, (proc / "stat").read_text().rpartition(")")[2].split()[11:13])))

    def threads(self):
        return self._status("Threads")

    def descriptors(self):
        return self._sum(lambda proc: len(os.listdir(proc / "fd")))
