import os
import re
import signal
import time

from .host import NO_LINE, Host

MODULES = "authz_core mime ssl proxy proxy_http".split()

# One child, so that every client meets the same process.
ONE_CHILD = """
    StartServers 1
    ServerLimit 16
    ThreadsPerChild 25
    MaxRequestWorkers 25
    MinSpareThreads 1
"""


def children(count):
    """The tuning for prefork, where each connection takes a child."""
    return f"StartServers {count}\nMinSpareServers 1\nMaxSpareServers 99\nMaxRequestWorkers {count}"


def busy_threads(process):
    return sum(stat.read_text().rpartition(") ")[2][0] != "S"
               for stat in process.glob("task/*/stat"))


class Apache(Host):
    """`vhost` goes into the TLS virtual host, and `after` behind it.

    `modules` are further stock modules, such as "rewrite", and `without` are those of MODULES to
    leave out. `tuning` is the MPM's configuration. In any text, ${STOCK} is the folder of the stock
    modules.
    """

    name = "apache"
    PROGRAM, MODULE = "/usr/sbin/apache2", "mod_h2ws.so"
    FOREGROUND, RELOAD = ["-DFOREGROUND"], signal.SIGUSR1
    QUIET = re.compile(r"^\[[^]]+\] \[\w*:(trace\d|debug|info|notice)\](?!.*exit signal)")

    BACKEND_REFUSED = r"Connection refused: .*AH00957|AH01114: HTTP: failed to make connection"
    BACKEND_TIMED_OUT = r"has expired: .*AH01102|AH00898: Error reading from remote"
    RESPONSE_CUT_BY_FIN = r"processing is incomplete: .*AH01110"
    RESPONSE_CUT_BY_RST = r"reset by peer: .*AH01110"
    WEBSOCKET_CUT_BY_RST = NO_LINE
    # mod_proxy logs these on HTTP/1.1 too. AH01097 names no cause, and follows AH02608.
    UPLOAD_ABANDONED = r"connection abort: .*AH0(1095|2608)|AH01097"
    UPLOAD_TIMED_OUT = r"timeout specified has expired: .*AH01095"
    NO_UPGRADE = r"sent 502 to a WebSocket request that was answered with 20[04]: "
    WRONG_ACCEPT = r"answered with 101 and a wrong Sec-WebSocket-Accept"
    # The event MPM's, if a stop closes a socket that one of its threads still holds.
    STOPPED_MID_CLOSE = r"Bad file descriptor: AH03092"
    FILE_SHRANK = r"End of file found: .*cannot read the response's file, path: "

    def __init__(self, *arguments, vhost="", after="", modules=(), mpm="event", tuning=ONE_CHILD,
                 without=(), protocols="h2 h2c http/1.1", log_level="info", **options):
        super().__init__(*arguments, **options)
        self.vhost, self.after, self.modules = vhost, after, modules
        self.mpm, self.tuning, self.log_level = mpm, tuning, log_level
        self.without, self.protocols = without, protocols

    def command(self):
        return [self.program, "-d", self.dir, "-f", "server.conf"]

    def render(self):
        stock = [f"mpm_{self.mpm}", *MODULES, *self.modules, *["http2"] * self.native]
        load = [f"LoadModule {name}_module ${{STOCK}}/mod_{name}.so" for name in stock
                if name not in self.without]
        load.append("H2WebSockets on" if self.native else f"LoadModule h2ws_module {self.module}")
        if os.geteuid() == 0:
            load += ["User www-data", "Group www-data"]
        prefix = os.path.dirname(os.path.dirname(self.program))
        return f"Define STOCK {prefix}/lib/apache2/modules\n" + "\n".join(load) + f"""
            ServerName localhost
            PidFile @dir@/pid
            DefaultRuntimeDir @dir@
            ErrorLog @dir@/error.log
            LogLevel warn {"http2" if self.native else "h2ws"}:{self.log_level}
            CustomLog @dir@/access.log "%h %l %u %t \\"%r\\" %>s %b"
            TypesConfig /dev/null
            AddType text/html .html
            AddType text/plain .txt
            AddType text/javascript .js
            AddType application/octet-stream .bin
            {self.tuning}
            Listen 127.0.0.1:@port@
            Listen 127.0.0.1:@plain@
            Protocols {self.protocols}
            KeepAliveTimeout 75
            DocumentRoot @dir@/www
            ProxyTimeout {self.proxy_timeout}
            ProxyPass /app/ http://127.0.0.1:@backend@/app/
            ProxyPass /ws/ http://127.0.0.1:@backend@/ws/ upgrade=websocket
            {f"H2WSMultiplex {self.multiplex}" if self.multiplex else ""}
            {self.config}
            <VirtualHost *:@port@>
                ServerName localhost
                SSLEngine on
                SSLCertificateFile @cert:localhost@
                {self.vhost}
            </VirtualHost>
            {self.after}
        """

    def start(self):
        # OpenSSL marks a self-signed certificate as a CA's, and the tests resume no sessions.
        self.expect_log("AH01906", "AH01873")
        # The MPM says this of its only child whenever a busy machine makes that slow to start.
        self.expect_log("AH00484")
        return super().start()

    def stop(self):
        """Waits for idle threads first: a stopping event MPM can crash in close_worker_sockets(),
        on the socket of a thread that is just giving its pool back."""
        deadline, calm = time.monotonic() + 1, 0
        # Twice, since one thread may wake another that has been looked at already.
        while calm < 2 and time.monotonic() < deadline:
            calm = 0 if self._sum(busy_threads) else calm + 1
            time.sleep(0.002)
        return super().stop()
