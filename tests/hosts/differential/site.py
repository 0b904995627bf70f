"""A host with a backend of its own, and what the two saw of each case.

Each case comes from its own loopback address, by which the backend and the log tell it from others.
"""
import collections
import email.utils
import ipaddress
import os
import re
import socket
import time

from harness import ws
from harness.backend import Backend, manual
from harness.client import dial

MODIFIED = "Sun, 06 Nov 1994 08:49:37 GMT"
BAD_REQUEST = "The site's own page for a bad request.\n"
USUAL_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

# What the access log says, in nginx's words and in httpd's.
LOGGED = {
    "request": ("$request", "%r"),
    "status": ("$status", "%>s"),
    "bytes": ("$body_bytes_sent", "%B"),
    "server": ("$server_name", "%v"),
    "host": ("$host $http_host", "%V %{Host}i"),
    "target": ("$request_method $uri $args", "%m %U %q"),
    "protocol": ("$server_protocol $scheme", "%H"),
    "fields": ("$http_user_agent|$http_referer|$http_cookie|$http_x_a",
               "%{User-Agent}i|%{Referer}i|%{Cookie}i|%{X-A}i"),
}
NGINX_FORMAT, APACHE_FORMAT = ("\\t".join(column) for column in zip(*LOGGED.values()))

NGINX_SERVER = """
    listen 127.0.0.1:@port:http1@;  # nginx 1.22 has no HTTP/1.1 beside its cleartext HTTP/2
    access_log @dir@/cases.log cases;
    log_not_found off;
    error_page 400 /400.txt;
    gzip on; gzip_types text/plain; gzip_min_length 1;
    proxy_buffer_size 64k; proxy_buffers 8 64k;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Host $http_host;
    location /raw/ { proxy_pass http://127.0.0.1:@backend@; }
    location /streamed/ {
        proxy_pass http://127.0.0.1:@backend@;
        proxy_buffering off;
        proxy_request_buffering off;
    }
    location /socket/ {
        proxy_pass http://127.0.0.1:@backend@;
        proxy_set_header X-Forwarded-For $remote_addr;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
    }
"""
APACHE = f"""
    Listen 127.0.0.1:@port:http1@
    CustomLog @dir@/cases.log "%a\\t{APACHE_FORMAT}"
    ErrorDocument 400 /400.txt
    <If "req_novary('Accept-Encoding') == 'gzip' && %{{REQUEST_URI}} !~ m#^/cgi/#">
        AddOutputFilterByType DEFLATE text/plain
    </If>
    ProxyPass /raw/ http://127.0.0.1:@backend@/raw/ disablereuse=on
    ProxyPass /streamed/ http://127.0.0.1:@backend@/streamed/ disablereuse=on flushpackets=on
    ProxyPass /socket/ http://127.0.0.1:@backend@/socket/ disablereuse=on upgrade=websocket
    <Location /streamed/>
        SetEnv proxy-sendchunked 1
    </Location>
    ScriptAlias /cgi/ @dir@/www/cgi/
"""
SCRIPT = '#!/bin/sh\nexec cat "../../answers/$REMOTE_ADDR"\n'
# mod_http2 calls an empty body chunked or not, by how soon its end comes.
ENVIRONMENT = """#!/bin/sh
sum=$(cksum)
printf 'Content-Type: text/plain\\n\\n%s\\n' "$sum"
env -u HTTP_TRANSFER_ENCODING | sort |
    grep -aE '^(HTTP|CONTENT_|QUERY_|PATH_INFO|REQUEST_|SCRIPT_NAME|SERVER_(NAME|PROTOCOL))'
"""
FILES = {"400.txt": BAD_REQUEST, "folder/a.txt": "a", "cgi/env": ENVIRONMENT,
         "cgi/script": SCRIPT, "cgi/nph-script": SCRIPT}


def write_apart(send, pieces):
    """The pause makes separate reads likely, and nothing depends on them."""
    for index, piece in enumerate(pieces):
        time.sleep(0.001 if index else 0)
        send(piece)


class Site:
    def __init__(self, make_host, native):
        self.backend, self.cases = Backend(otherwise=self._serve), {}
        self.visits = collections.defaultdict(list)
        self.addresses = map(str, ipaddress.ip_network("127.1.0.0/16").hosts())
        self.host = make_host(
            native=native, backend_port=self.backend.port, files=FILES, nginx=NGINX_SERVER,
            apache=dict(config=APACHE, modules=["alias", "cgi", "deflate", "dir", "env", "filter"]))
        if self.host.name == "nginx":
            # A format must be defined before the server that uses it.
            self.host.template = self.host.render().replace(
                "http {", f"http {{ log_format cases '$remote_addr\\t{NGINX_FORMAT}';", 1)
        then = email.utils.parsedate_to_datetime(MODIFIED).timestamp()
        for path in self.host.dir.glob("www/**/*"):
            os.utime(path, (then, then))

    def __enter__(self):
        self.host.start()
        return self

    def __exit__(self, *_):
        self.backend.__exit__()

    def dial(self, case, source, alpn):
        self.cases[source] = case
        if case.path in ("/cgi/script", "/cgi/nph-script"):
            self.host.write(f"answers/{source}", b"".join(case.answer))
        port = self.host.ports["tls" if case.tls else "plain" if alpn == "h2" else "http1"]
        return dial(port.number, case.tls, (alpn,), source=source)

    def _serve(self, visit):
        source = visit.headers["x-forwarded-for"]
        self.visits[source].append(visit)
        case = self.cases[source]
        if hasattr(case, "turns"):
            accept = ws.accept(visit.headers["sec-websocket-key"])
            head = "\r\n".join([*case.head, "", ""]).replace("@accept@", accept)
            visit.send(head.encode("latin-1") + case.behind)
            if case.upgrades:
                manual(visit)
        else:
            visit.read_body()
            *first, last = case.answer or [USUAL_ANSWER]
            write_apart(visit.send, [*first, b""])
            # The end goes with the last bytes, so the host never sees one without the other.
            visit.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            visit.send(last)
            visit.sock.shutdown(socket.SHUT_WR)

    def general(self, text):
        """Without the ports and the client's address, which differ from site to site."""
        text = re.sub(r"\b127\.1\.\d+\.\d+", "CLIENT", text)
        ports = [self.backend.port, *(port.number for port in self.host.ports.values())]
        return re.sub(rf":({'|'.join(map(str, ports))})\b", ":PORT", text)

    def fields(self, fields):
        """The order of fields with different names means nothing."""
        return sorted(((name, self.general(value)) for name, value in fields),
                      key=lambda field: field[0].lower())

    def log(self):
        """The lines so far, by address."""
        found = collections.defaultdict(list)
        for line in self.host.read("cases.log").split("\n")[:-1]:
            source, *columns = line.split("\t")
            found[source].append(dict(zip(LOGGED, columns)))
        return found
