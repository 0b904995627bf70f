"""The servers that are compared, with one worker by default, TLS 1.3 and no access log.

Each proxies /ws/ to the echo backend and /origin/ to the origin, over kept connections. The hosts
also proxy /sink/ to a backend that reads a body.
"""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from distance import body_sink
from harness.util import ROOT, Port, certificate, listening, until

BUILD = ROOT / os.environ.get("BUILD", "build")
FILES = {"1k": 1 << 10, "1m": 1 << 20, "bulk": 64 << 20, "upload": 50_000_000}

NGINX = """
{load}
daemon off;
pid {dir}/pid;
error_log stderr;
worker_processes {workers};
events {{ worker_connections 16000; }}
http {{
    access_log off;
    client_body_temp_path {dir}/temp;
    proxy_temp_path {dir}/temp;
    fastcgi_temp_path {dir}/temp;
    uwsgi_temp_path {dir}/temp;
    scgi_temp_path {dir}/temp;
    client_max_body_size 0;
    open_file_cache max=10;
    keepalive_requests 1000000000;
    ssl_protocols TLSv1.3;
    ssl_certificate {pem};
    ssl_certificate_key {pem};
    proxy_http_version 1.1;
    upstream origin {{ server 127.0.0.1:{origin}; keepalive 512; keepalive_requests 1000000000; }}
    upstream echo {{ server 127.0.0.1:{echo}; {sharing} }}
    server {{
        listen 127.0.0.1:{port} {listen} backlog=4096 reuseport;
        {switch}
        root {www};
        location /origin/ {{ proxy_pass http://origin/; proxy_set_header Connection ""; }}
        location /sink/ {{ proxy_pass http://127.0.0.1:{sink}; }}
        location /sink/unbuffered {{
            proxy_pass http://127.0.0.1:{sink};
            proxy_request_buffering off;
        }}
        location /ws/ {{
            proxy_pass http://echo;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
        }}
    }}
}}
"""

APACHE = """
{load}
ServerName localhost
PidFile {dir}/pid
DefaultRuntimeDir {dir}
ErrorLog {dir}/log
User www-data
Group www-data
StartServers {workers}
ServerLimit 4
ThreadLimit {threads}
ThreadsPerChild {threads}
MaxRequestWorkers {all_threads}
MinSpareThreads 1
MaxSpareThreads {spare}
MaxKeepAliveRequests 0
KeepAliveTimeout 60
Listen 127.0.0.1:{port}
Protocols h2 http/1.1
DocumentRoot {www}
ProxyPass /origin/ http://127.0.0.1:{origin}/
ProxyPass /sink/ http://127.0.0.1:{sink}/
ProxyPass /ws/ http://127.0.0.1:{echo}/ upgrade=websocket
{sharing}
SSLEngine on
SSLCertificateFile {pem}
"""

HAPROXY = """
global
    nbthread {workers}
    maxconn 6000
defaults
    mode http
    http-reuse always
    timeout connect 30s
    timeout client 60s
    timeout server 60s
frontend site
    bind 127.0.0.1:{port} ssl crt {pem} alpn h2,http/1.1
    use_backend echo if {{ path_beg /ws/ }}
    default_backend origin
backend echo
    server echo 127.0.0.1:{echo} {sharing}
backend origin
    server origin 127.0.0.1:{origin}
"""

NGHTTPX = """
frontend=127.0.0.1,{port}
backend=127.0.0.1,{origin}
backend=127.0.0.1,{echo};/ws/{sharing}
private-key-file={pem}
certificate-file={pem}
no-ocsp=yes
single-process=yes
single-thread={alone}
workers={workers}
"""

H2O = """
num-threads: {workers}
max-connections: 6000
listen:
  host: 127.0.0.1
  port: {port}
  ssl: {{certificate-file: {pem}, key-file: {pem}, ocsp-update-interval: 0}}
hosts:
  default:
    paths:
      /: {{file.dir: {www}}}
      /origin: {{proxy.reverse.url: "http://127.0.0.1:{origin}/"}}
      /ws: {{proxy.reverse.url: "http://127.0.0.1:{echo}/", proxy.websocket: ON}}
"""


@dataclass(frozen=True)
class Server:
    name: str
    command: str
    version_flag: str
    template: str
    serves_files: bool = True
    websocket: str = "h2"  # the protocol that its WebSockets are measured on
    thread_per_socket: bool = False
    sharing: str = ""  # what puts its WebSockets on HTTP/2 to the backend

    def version(self):
        said = subprocess.run([self.command.split()[0], self.version_flag], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
        return re.findall(r"\d+\.\d+\.\d+", said)[0]


def nginx(name, load="", listen="ssl", switch="", **traits):
    template = NGINX.replace("{load}", load).replace("{listen}", listen)
    return Server(name, "/usr/sbin/nginx -p {dir} -e stderr -c {config}", "-v",
                  template.replace("{switch}", switch), **traits)


def apache(name, load, **traits):
    stock = "".join(f"LoadModule {module}_module /usr/lib/apache2/modules/mod_{module}.so\n"
                    for module in "mpm_event authz_core ssl proxy proxy_http".split())
    return Server(name, "/usr/sbin/apache2 -d {dir} -DFOREGROUND -f {config}", "-v",
                  APACHE.replace("{load}", stock + load), **traits)


ORIGIN = nginx("origin", listen="", switch="rewrite ^/origin(/.*) $1;")
SERVERS = {server.name: server for server in [
    nginx("nginx", listen="ssl http2", websocket="h1"),
    nginx("nginx + h2ws", f"load_module {BUILD}/ngx_http_h2ws_module.so;", switch="h2ws on;"),
    apache("httpd", "LoadModule http2_module /usr/lib/apache2/modules/mod_http2.so\n"
           "H2WebSockets on", websocket="h1", thread_per_socket=True),
    apache("httpd + h2ws", f"LoadModule h2ws_module {BUILD}/mod_h2ws.so"),
    Server("HAProxy", "/usr/sbin/haproxy -db -f {config}", "-v", HAPROXY, serves_files=False),
    Server("nghttpx", "/usr/sbin/nghttpx --conf={config}", "-v", NGHTTPX, serves_files=False),
    Server("h2o", "/usr/bin/h2o -c {config}", "-v", H2O, websocket="h1"),
]}
SHARING = {name: replace(SERVERS[name], sharing=words) for name, words in [
    ("nginx + h2ws", "h2ws_multiplex;"), ("httpd + h2ws", "H2WSMultiplex"),
    ("HAProxy", "proto h2 ws h2"), ("nghttpx", ";proto=h2")]}


@dataclass
class Running:
    pid: int
    port: int

    def pids(self):
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return [self.pid, *map(int, children.split())]

    def cpu(self):
        """Microseconds in user space and in the kernel, over all threads."""
        # What clock_getcpuclockid() returns on Linux; /proc counts only in whole ticks.
        return sum(time.clock_gettime_ns((-pid - 1) * 8 + 2) for pid in self.pids()) / 1000

    def kib(self):
        return sum(int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
                   for pid in self.pids())

    def descriptors(self):
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in self.pids())


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen([*map(str, command)], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Site(contextlib.ExitStack):
    """The files, the origin and the backends, which all servers share."""

    def __enter__(self):
        super().__enter__()
        self.dir = Path(tempfile.mkdtemp(prefix="h2ws-bench-"))
        self.callback(shutil.rmtree, self.dir)
        self.dir.chmod(0o755)
        for name, size in FILES.items():
            (self.dir / name).write_bytes(os.urandom(size))
        self.echo, self.origin, self.sink = Port(), 1, self.enter_context(body_sink())
        self.enter_context(started(BUILD / "bench/backend", self.echo.number))
        self.origin = self.enter_context(self.run(ORIGIN)).port
        return self

    @contextlib.contextmanager
    def run(self, server, sockets=0, open_files=None, workers=1):
        port, folder = Port(), Path(tempfile.mkdtemp(dir=self.dir))
        folder.chmod(0o755)
        threads = 25 + sockets * server.thread_per_socket
        (folder / "config").write_text(server.template.format(
            dir=folder, www=self.dir, port=port.number, origin=self.origin, echo=self.echo.number,
            sink=self.sink, pem=certificate("localhost"), threads=threads, spare=threads * 4,
            workers=workers, all_threads=threads * workers, sharing=server.sharing,
            alone="yes" if workers == 1 else "no"))
        command = server.command.format(dir=folder, config=folder / "config").split()
        command = ["prlimit", f"--nofile={open_files}", *command] if open_files else command
        with open(folder / "log", "a") as log, started(*command, stdout=log, stderr=log) as process:
            try:
                until(lambda: listening(port.number), f"{server.name} to listen")
                yield Running(process.pid, port.number)
            except Exception as error:
                error.add_note(f"{server.name} logged:\n{(folder / 'log').read_text()[-2000:]}")
                raise
