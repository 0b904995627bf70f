"""Irregular requests."""
from dataclasses import dataclass, field

from harness import h2
from harness.backend import pattern

from .draw import UTF8, VALUES, cut, irregular, without
from .site import MODIFIED


@dataclass
class Request:
    """`data` has the DATA frames, and is None if HEADERS ends the stream.

    `answer` has the backend's writes, if they are not the usual ones, and `response` their recipe.
    """

    path: str
    tls: bool
    method: str = "GET"
    scheme: str | None = None
    authority: str = "localhost"
    fields: list = field(default_factory=list)
    data: list | None = None
    trailers: list | None = None
    padding: int | None = None
    fragment: int = h2.FRAME_SIZE
    huffman: bool = False
    awaits_continue: bool = False
    response: object = None
    answer: list | None = None

    def __post_init__(self):
        if self.scheme is None and self.path:
            self.scheme = "https" if self.tls else "http"

    @property
    def size(self):
        return sum(map(len, self.data or []))


def method(random, case):
    case.method = random.choice(["HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE",
                                 "PROPFIND", "PURGE", "M-SEARCH", "QUERY", "BASELINE_X", "get",
                                 "Post", "head", "X1", "A.B", "GET ", "GE T", "G(T", "M" * 40])


def path(random, case):
    folder, name = case.path.rsplit("/", 1)
    case.path = random.choice([
        f"/{folder}/{name}", f"{folder}//{name}", f"{folder}/./{name}", f"{folder}/x/../{name}",
        f"{folder}/x/%2e%2E/{name}", f"/..{folder}/{name}", f"{folder}/%{ord(name[0]):x}{name[1:]}",
        f"{folder}%2F{name}", f"{folder}\\{name}", f"{folder}/{name}".upper(), folder + "/",
        case.path[1:], f"http://localhost{case.path}", "/folder", "/folder?a=%20b", "?a", "*"])


def path_ending(random, case):
    case.path += random.choice(["", "?", "?a="]) + random.choice([
        "/", "/.", "/..", ".", ";v=1", "?", "&&=", "%20", "+", "%2f", "%25", "%", "%4", "%zz",
        "%00", "%0d%0a", "%C3%A9", "%ff", UTF8.replace(" ", ""), "\xe9", "#", "#top", " ", "a b",
        " HTTP/1.1", "\t", "\x01", "\x7f", "[0]", "{a}|^`", '"<>', "\\", "@:", "http://localhost/",
        "/a" * 100, "p" * 3000, "p" * 7000])


def authority(random, case):
    case.authority = random.choice([
        "LocalHost", "localhost:80", "localhost:443", "localhost:8443", "localhost:", "localhost:0",
        "localhost:99999", "localhost:x", "localhost.", "localhost.:443", "localhost..", ".",
        "other.test", "OTHER.test:1", "unknown.test", "under_score.test", "a..test", "-a.test",
        "xn--nave-6pa.test", "caf\xc3\xa9.test", "a%41.test", "127.0.0.1", "127.0.0.1:443", "127.1",
        "[::1]", "[::1]:443", "[::FFFF:127.0.0.1]", "[::1", "::1", "[fe80::1%25lo]", ":443", "",
        "user@localhost", "user:secret@localhost", "localhost/", "localhost ", "local host",
        "localhost,localhost", "*.test", "h" * 300 + ".test"])


def host(random, case):
    same = case.authority
    case.authority, hosts = random.choice([
        (None, [same]), (None, [same]), (same, [same]), (same, [same]), (same, [same.upper()]),
        (same, [same + (":443" if case.tls else ":80")]), (same, ["other.test"]), (same, [""]),
        (None, [same + " "]), (None, [same, same]), (None, [])])
    case.fields += [("host", value) for value in hosts]


def scheme(random, case):
    case.scheme = random.choice(["http", "https", "HTTP", "HTTPS", "ws", "wss", "ftp", "a+b.c"])


def other_target(random, case):
    if random.random() < 0.5:
        case.method, case.path = "OPTIONS", "*"
    else:
        case.method, case.path, case.scheme = "CONNECT", None, None
        case.authority, case.trailers = random.choice(["localhost:443", "localhost"]), None


def value(random, case):
    name = random.choice(["x-a", "x-a", "user-agent", "referer", "cookie", "authorization",
                          "accept", "accept-encoding", "content-type", "origin", "priority"])
    case.fields.append((name, random.choice(VALUES)))


def name(random, case):
    case.fields.append((random.choice([
        "x_a", "_", "x.a", "x-item[0]", "x(a)", "x/a", "x@a", "x=a", "x,a", 'x"a', "x{a}", "x?",
        "x!#$%&'*+^`|~", "1", "-", "x-", "content_length", "transfer_encoding", "proxy", "n" * 200,
        "x-forwarded-host", "http2-settings", "sec-websocket-key", "trailer", "via"]), "1"))


def repeated(random, case):
    name, *choices = random.choice([
        ("x-a", "1", "2", ""), ("accept", "text/html", "*/*"), ("user-agent", "a", "b"),
        ("referer", "/a", "/b"), ("authorization", "Basic YTpi", "Basic Yzpk"),
        ("content-type", "text/plain", "text/html"), ("range", "bytes=0-1", "bytes=2-3"),
        ("if-none-match", '"a"', "*"), ("if-modified-since", MODIFIED),
        ("cache-control", "no-cache", "max-age=0"), ("priority", "u=1", "i"), ("te", "trailers")])
    for _ in range(random.choice([2, 2, 3, 20])):
        case.fields.append((name, random.choice(choices)))


def cookies(random, case):
    for _ in range(random.choice([2, 3, 5, 60])):
        crumb = random.choice(["a=1", "b=2; c=3", "d=", "e", "f=4;", "g=5; ", "", "h=" + "c" * 99])
        case.fields.insert(random.randint(0, len(case.fields)), ("cookie", crumb))


def many_fields(random, case):
    count, size = random.choice([(30, 1), (70, 10), (10, 1000), (3, 7000)])
    case.fields += [(f"x-{index}", "v" * size) for index in range(count)]


def oversize(random, case):
    """Near the hosts' limits on a line, on the number of fields and on the whole head."""
    size = random.choice([8100, 8300, 20000])
    if random.random() < 0.3:
        case.path += "?" + "q" * size
    else:
        case.fields += random.choice([
            [("x-big", "v" * size)], [("x-a", "v" * 3000)] * 3,
            [("cookie", "; ".join(["c=" + "v" * 1000] * (size // 1000 + 1)))],
            [("cookie", "c=" + "v" * 3000)] * 4, [(f"x-{index}", "1") for index in range(120)],
            [(f"x-{index}", "v" * 7000) for index in range(random.choice([4, 6]))]])


def hop_by_hop(random, case):
    case.fields.append(random.choice([
        ("te", "trailers"), ("te", "Trailers"), ("te", "trailers "), ("te", "gzip"), ("te", ""),
        ("te", "trailers, deflate"), ("connection", "keep-alive"), ("connection", "close"),
        ("connection", "x-a"), ("keep-alive", "timeout=5"), ("proxy-connection", "keep-alive"),
        ("upgrade", "websocket"), ("transfer-encoding", "chunked"),
        ("proxy-authorization", "Basic YTpi"), ("max-forwards", "0"), ("max-forwards", "x")]))


def conditional(random, case):
    case.path = random.choice([case.path, "/text.txt"])
    case.fields += random.choice([
        *([("range", spec)] for spec in [
            "bytes=0-0", "bytes=-10", "bytes=8000-", "bytes=9000-", "bytes=5-1", "bytes=0-1,5-6",
            "bytes= 0 - 1", "bytes=0-1 ", "BYTES=0-1", "bytes=", "lines=1-2",
            "bytes=0-" + "9" * 30]),
        *([("range", "bytes=0-9"), ("if-range", since)] for since in [MODIFIED, "x"]),
        [("if-none-match", "*")], [("if-none-match", 'W/"a", "b"')], [("if-match", '"a"')],
        [("if-modified-since", MODIFIED)], [("if-modified-since", MODIFIED + "; length=8800")],
        [("if-modified-since", "yesterday")], [("accept-encoding", "gzip")],
        [("if-unmodified-since", "Thu, 01 Jan 1998 00:00:00 GMT")]])


def body(random, case):
    if case.method == "GET":
        case.method = random.choice(["POST", "POST", "PUT", "GET", "DELETE"])
    size = random.choice([0, 0, 1, 10, 1000, 8192, 16384, 16385, 40000, 150000])
    case.data = cut(random, pattern(size)) or [b""]
    case.fields = without(case.fields, "content-length")
    if random.random() < 0.5:
        case.fields.append(("content-length", str(size)))


def with_body(irregularity):
    def both(random, case):
        if case.data is None:
            body(random, case)
        irregularity(random, case)
    return both


@with_body
def empty_data(random, case):
    for _ in range(random.randint(1, 3)):
        case.data.insert(random.choice([0, 1, len(case.data)]), b"")


@with_body
def trailers(random, case):
    case.trailers = random.choice([
        [], [("x-sum", "1")], [("x-sum", "1"), ("x-sum", "2")], [("x-sum", "1 ")], [("x_sum", "")],
        [("x-sum[0]", "1")], [("grpc-status", "0")], [("authorization", "Basic YTpi")],
        [("content-type", "text/plain")], [("x-sum", "t" * 3000)]])
    case.fields += random.choice([[], [("trailer", "x-sum")]])


@with_body
def expect(random, case):
    asked = random.choice(["100-continue", "100-continue", "100-Continue", "102-processing", ""])
    case.fields.append(("expect", asked))
    case.awaits_continue = asked == "100-continue" and case.size > 0 and random.random() < 0.5


def framing(random, case):
    case.padding = random.choice([None, 0, 1, 255])
    case.fragment = random.choice([h2.FRAME_SIZE, h2.FRAME_SIZE, 1000, 20, 1])
    case.huffman = random.random() < 0.5


def length(random, case):
    forms = random.choice([["{}"], ["0{}"], ["{} "], [" {}"], ["+{}"], ["-1"], [""], ["{}.0"],
                           ["0x{}"], ["{0}, {0}"], ["{}", "{}"], ["{}", "1{}"], ["9" * 20]])
    case.fields = without(case.fields, "content-length")
    case.fields += [("content-length", form.format(case.size)) for form in forms]


def broken(random, case):
    """What HTTP/2 itself forbids."""
    case.fields.append(random.choice([
        ("X-Upper", "1"), ("x a", "1"), ("x:a", "1"), ("x-\xe9", "1"), (":path", "/text.txt"),
        ("x-a", "1\r\nx-b: 2"), ("x-a", "1\n"), ("x-a", "1\x002")]))


def lying_length(random, case):
    case.method, case.path, case.data = "POST", "/raw/page", cut(random, pattern(10))
    case.fields.append(("content-length", random.choice(["0", "9", "11"])))


IRREGULARITIES = [method, path, path_ending, path_ending, authority, host, scheme, value, value,
                  value, name, repeated, cookies, many_fields, hop_by_hop, conditional, body, body,
                  empty_data, trailers, expect, other_target, framing, length, broken]


def generate(random):
    case = Request(random.choice(["/raw/page"] * 4 + ["/streamed/page", "/text.txt", "/cgi/env"]),
                   tls=random.random() < 0.25)
    # These two come alone, since the order of a host's checks would decide among two refusals.
    alone = random.choices([None, oversize, lying_length], [95, 4, 1])[0]
    if not alone:
        return irregular(random, case, IRREGULARITIES)
    alone(random, case)
    return case
