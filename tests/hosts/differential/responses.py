"""Irregular responses, of a backend or of a script, each with a plain request that fetches it."""
import re
from dataclasses import dataclass, field

from harness.backend import pattern

from .draw import TOKEN, UTF8, VALUES, cut, irregular, values, without
from .requests import Request

CONTROL = re.compile(r"[\0-\x08\x0a-\x1f\x7f]")
GOOD_LINE = re.compile(TOKEN.pattern + r":[\t -~\x80-\xff]*")


@dataclass
class Response:
    """`framing` is "length", "chunks" or "close". `excess` is what the body has over its length."""

    request: Request = field(repr=False)
    body: bytes
    framing: str
    interim: str = ""
    version: str = "HTTP/1.1"
    status: str = "200 OK"
    lines: list = field(default_factory=lambda: ["Content-Type: text/plain"])
    newline: str = "\r\n"
    lengths: tuple = ("{}",)
    excess: int = 0
    chunk_line: str = "{:x}\r\n"
    last_chunk: str = "0\r\n\r\n"

    @property
    def misframed(self):
        return self.excess or self.chunk_line != Response.chunk_line or (
            self.last_chunk != Response.last_chunk or self.lengths != Response.lengths)


def status(random, case):
    case.status = random.choice([
        "200", "200 ", "200  Two  spaces", "200 " + UTF8, "200 " + "r" * 500, "201 Created",
        "206 Partial Content", "226 IM Used", "299 Odd", "301 Moved", "302 Found", "399 Odd",
        "400 Bad", "401 Unauthorized", "404 Not Found", "408 Timeout", "413 Large", "418 Teapot",
        "421 Misdirected", "444 None", "499 Gone", "500 Oops", "503 Busy", "599 Odd", "600 Odd",
        "999 Denied", "099 Low", "20 Short", "2000 Long", "OK"])


def bodiless(random, case):
    case.status = random.choice(["204 No Content", "205 Reset Content", "304 Not Modified"])
    case.body = random.choice([case.body, b""])


def head_request(random, case):
    case.request.method = "HEAD"
    if case.framing == "length" and random.random() < 0.5:
        case.body, case.excess = b"", -1000


def asking(random, case):
    case.request.fields.append(random.choice([
        ("accept-encoding", "gzip"), ("te", "trailers"), ("range", "bytes=1-2")]))


def interim(random, case):
    case.interim = random.choice([1, 1, 2]) * random.choice([
        "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 102 Processing\r\n\r\n",
        "HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n",
        "HTTP/1.1 199 Odd\r\nX-A: 1\r\n\r\n"])


def version(random, case):
    case.version = random.choice(["HTTP/1.0", "HTTP/1.0", "HTTP/1.2", "HTTP/2.0", "http/1.1"])


def value(random, case):
    name = random.choice(["X-A", "X-A", "Set-Cookie", "Location", "ETag", "Server", "Vary",
                          "Content-Disposition", "Cache-Control", "Last-Modified", "Link"])
    case.lines.append(f"{name}: {random.choice(VALUES)}")


def line(random, case):
    case.lines.append(random.choice([
        "X-A:1", "X-A:", "X-A : 1", "X-A\t: 1", "x_a: 1", "X.A: 1", "X-Item[0]: 1", "X(A): 1",
        "X/A: 1", "X A: 1", "X-\xe9: 1", "X!#$%&'*+^`|~: 1", "1: 1", ": 1", ":status: 404",
        "no colon", "X-A: 1\r\n 2", "X-A: 1\r\n\t2\r\n  3", "X-A:\r\n 1", "X-A: 1\r2",
        "X-A: 1\x002", "N" * 200 + ": 1", "Status: 404 Not Found"]))


def known_field(random, case):
    case.lines += random.choice([
        ["Set-Cookie: a=1", "Set-Cookie: b=2", "set-cookie: a=1"], ["X-A: 1", "X-B: 2", "X-A: 3"],
        ["Vary: Origin", "Vary: Cookie"], ["Content-Type: text/html"],
        ["Location: /a", "Location: /b"], ["Age: -1"], ["Refresh: 0; url=/a"],
        ["Location: http://localhost/a b"], ["Location: ../a"], ["Date: yesterday"],
        ["Last-Modified: Sunday, 06-Nov-94 08:49:37 GMT"], ["Expires: 0"], ['ETag: W/"a"'],
        ["Content-Encoding: identity"], ["Content-Range: bytes 0-1/2"], ["Accept-Ranges: none"],
        ["WWW-Authenticate: Basic", "WWW-Authenticate: Bearer"], ["Content-Language: en, de"],
        ["Priority: u=0"], ["Trailer: X-Sum"], ["X-Accel-Buffering: no"],
        ["X-Accel-Redirect: /text.txt"]])


def content_type(random, case):
    case.lines[:1] = random.choice([
        [], ["Content-Type:"], ["content-type: TEXT/HTML;charset=\"UTF-8\""],
        ["Content-Type: text/html; "], ["Content-Type: text/event-stream"]])


def hop_by_hop(random, case):
    case.lines += random.choice([
        ["Connection: close"], ["Connection: keep-alive", "Keep-Alive: timeout=5"],
        ["Connection: X-A", "X-A: 1"], ["Proxy-Connection: keep-alive"], ["TE: trailers"],
        ["TE: gzip"], ["Upgrade: h2,h2c", "Connection: Upgrade"], ["Proxy-Authenticate: Basic"],
        ["Transfer-Encoding: identity"], ["HTTP2-Settings: AA"]])


def many_fields(random, case):
    count, size = random.choice([(50, 1), (90, 20), (150, 1), (1, 7000), (1, 9000), (5, 7000),
                                 (30, 1000)])
    case.lines += [f"X-{index}: {'~' * size}" for index in range(count)]


def bare_lf(random, case):
    case.newline = "\n"


def lengths(random, case):
    case.framing = random.choice(["length", "length", "length", "chunks"])
    case.lengths = random.choice([("0{}",), ("{} ",), ("+{}",), ("-1",), ("",), ("x",),
                                  ("{0}, {0}",), ("{}", "{}"), ("{}", "1{}"), ("{}", "")])
    if case.framing == "chunks":
        case.lines.append(f"Content-Length: {random.choice([1, len(case.body)])}")


def wrong_length(random, case):
    case.framing = "length"
    case.excess = min(random.choice([1, 2, 500, len(case.body), -1, -500]), len(case.body))


def chunks(random, case):
    case.framing = "chunks"
    case.chunk_line = random.choice(["{:X}\r\n", "000{:x}\r\n", "{:x};a=b\r\n", '{:x};a="b c"\r\n',
                                     "{:x} \r\n", "{:x}\n"])


def last_chunk(random, case):
    case.framing = "chunks"
    case.last_chunk = random.choice([
        "0\r\nX-Sum: 1\r\n\r\n", "0\r\nX-Sum: 1 \r\nX-Sum: 2\r\n\r\n", "0\r\nX-Sum:\r\n\r\n",
        "0\r\nContent-Length: 1\r\n\r\n", "0\r\nConnection: close\r\n\r\n", "0\r\nX[0]: 1\r\n\r\n",
        "0\r\nSet-Cookie: a=1\r\n\r\n", "000;a\r\n\r\n", "0\r\n\r\n\r\n", "0\r\n", "", "5\r\nab"])


IRREGULARITIES = [status, status, bodiless, asking, interim, version, value, value, line, line,
                  known_field, content_type, hop_by_hop, many_fields, bare_lf, lengths,
                  wrong_length, chunks, last_chunk, head_request]


def render(random, case, first_line):
    lines, body = [first_line, *case.lines], case.body
    if case.framing == "length":
        lines += ["Content-Length: " + form.format(len(body) - case.excess)
                  for form in case.lengths]
    elif case.framing == "chunks":
        lines.append("Transfer-Encoding: chunked")
        body = b"".join(case.chunk_line.format(len(piece)).encode() + piece + b"\r\n"
                        for piece in cut(random, body)) + case.last_chunk.encode()
    return case.newline.join([*lines, "", ""]).encode("latin-1") + body


def draw(random, paths, framings):
    request = Request(random.choice(paths), tls=random.random() < 0.25)
    body = pattern(random.choice([0, 1, 10, 10, 1000, 1000, 20000, 50000]))
    case = request.response = Response(request, body, random.choice(framings))
    irregular(random, case, IRREGULARITIES)
    if case.misframed:
        # With a filter in the way, timing decides which failure the client sees.
        request.fields = without(request.fields, "accept-encoding")
    if case.misframed or request.path == "/cgi/script" or values(request.fields, "accept-encoding"):
        # httpd's page for a bad field gets a wrong length if part of the body is on its way.
        case.lines = list(filter(GOOD_LINE.fullmatch, case.lines))
    return case


def generate(random):
    case = draw(random, ["/raw/page", "/raw/page", "/streamed/page"], ["length", "chunks", "close"])
    whole = case.interim.encode() + render(random, case, f"{case.version} {case.status}")
    # What a host makes of bad framing, and whether it compresses, depends on what it has read.
    at_once = case.misframed or values(case.request.fields, "accept-encoding")
    case.request.answer = [whole] if at_once else cut(random, whole)
    return case.request


def generate_script(random):
    """httpd parses the head of a CGI script. An nph script writes the whole response itself."""
    case = draw(random, ["/cgi/script", "/cgi/nph-script"], ["length", "close"])
    if "nph" in case.request.path:
        # mod_http2 fails at a control character or a long line, so it offers nothing to compare.
        case.lines = [line for line in case.lines
                      if len(line) < 8000 and not CONTROL.search(line.replace("\r\n", ""))]
        whole = case.interim.encode() + render(random, case, f"{case.version} {case.status}")
    else:
        whole = render(random, case, f"Status: {case.status}")
    case.request.answer = [whole]
    return case.request
