import contextlib
import functools
import os
import re
import signal
import subprocess
from pathlib import Path

from .host import NO_LINE, Host
from .util import until


class Nginx(Host):
    """`main` and `http` go into those contexts, and `listen` onto both listen directives.

    `modules` are files to load first, by name in Debian's folder or by path. `switch` stands in
    the place of "h2ws on;".
    """

    name = "nginx"
    PROGRAM, MODULE = "/usr/sbin/nginx", "ngx_http_h2ws_module.so"
    FOREGROUND, RELOAD = ["-g", "daemon off;"], signal.SIGHUP
    QUIET = re.compile(r"^\S+ \S+ \[(debug|info|notice)\]")

    BACKEND_REFUSED = r"connect\(\) failed \(111: Connection refused\) while connecting to upstream"
    BACKEND_TIMED_OUT = r"upstream timed out .* while reading response header"
    RESPONSE_CUT_BY_FIN = r"prematurely closed .* while (reading upstream|sending to client)"
    RESPONSE_CUT_BY_RST = r"recv\(\) failed \(104: .*\) while (reading upstream|sending to client)"
    WEBSOCKET_CUT_BY_RST = r"recv\(\) failed \(104: .*\) while proxying upgraded connection"
    UPLOAD_ABANDONED = UPLOAD_TIMED_OUT = STOPPED_MID_CLOSE = NO_LINE
    NO_UPGRADE = r"WebSocket request got status 20[04] instead of 101"
    WRONG_ACCEPT = r'status 101 to a WebSocket request has a wrong or no "Sec-WebSocket-Accept"'
    FILE_SHRANK = r"pread\(\) read only \d+ of \d+ from "

    def __init__(self, *arguments, main="", http="", listen="", modules=(), processes=1,
                 connections=1000, log_level="info", switch="h2ws on;", **options):
        super().__init__(*arguments, **options)
        self.main, self.http, self.listen, self.modules = main, http, listen, modules
        self.processes, self.connections, self.log_level = processes, connections, log_level
        self.switch = switch

    @functools.cached_property
    def version(self):
        said = subprocess.run([self.program, "-V"], capture_output=True, text=True).stderr
        found = re.search(r"nginx version: \w+/(\d+)\.(\d+)\.(\d+)", said)
        return tuple(map(int, found.groups()))

    def command(self):
        return [self.program, "-p", self.dir, "-c", "server.conf", "-e", "stderr"]

    def render(self):
        folder = os.environ.get("H2WS_NGINX_STOCK_MODULES", "/usr/lib/nginx/modules")
        modules = [name if "/" in name else f"{folder}/{name}.so" for name in self.modules]
        if self.module and not self.native:
            modules.append(self.module)
        listen, switch = self.listen, self.switch
        if self.native:
            listen, switch = (listen, "http2 on;") if self.version >= (1, 25, 1) else \
                (f"{listen} http2", "")
        upstream = f"server 127.0.0.1:@backend@; h2ws_multiplex {self.multiplex};"
        text = f"""
            {" ".join(f"load_module {path};" for path in modules)}
            pid @dir@/pid;
            error_log @dir@/error.log {self.log_level};
            worker_processes {self.processes};
            events {{ worker_connections {self.connections}; }}
            {self.main}
            http {{
                access_log @dir@/access.log;
                client_body_temp_path @dir@/body;
                proxy_temp_path @dir@/proxy;
                fastcgi_temp_path @dir@/fastcgi;
                uwsgi_temp_path @dir@/uwsgi;
                scgi_temp_path @dir@/scgi;
                types {{ text/html html; text/plain txt; text/javascript js; }}
                default_type application/octet-stream;
                client_max_body_size 100m;
                proxy_http_version 1.1;
                proxy_read_timeout {self.proxy_timeout}s;
                ssl_protocols TLSv1.2 TLSv1.3;
                ssl_certificate @cert:localhost@;
                ssl_certificate_key @cert:localhost@;
                root @dir@/www;
                {f"upstream shared {{ {upstream} }}" if self.multiplex else ""}
                server {{
                    listen 127.0.0.1:@port@ ssl {listen};
                    listen 127.0.0.1:@plain@ {listen};
                    server_name localhost;
                    {switch}
                    location /app/ {{
                        proxy_pass http://127.0.0.1:@backend@;
                    }}
                    location /ws/ {{
                        proxy_pass http://127.0.0.1:@backend@;
                        proxy_set_header Upgrade $http_upgrade;
                        proxy_set_header Connection upgrade;
                    }}
                    {self.config}
                }}
                {self.http}
            }}
        """
        return text.replace("//127.0.0.1:@backend@", "//shared") if self.multiplex else text

    def reload(self):
        """The old workers still accept for a moment after the new ones have started."""
        def accepts(pid):
            with contextlib.suppress(OSError):
                title = Path(f"/proc/{pid}/cmdline").read_text()
                return "process" in title and "shutting down" not in title

        old = super().reload()
        until(lambda: not any(map(accepts, old)), "the old workers to stop accepting")
        return old

    def start(self):
        self.expect_log(r"is buffered to a temporary file")
        return super().start()
