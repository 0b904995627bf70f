"""Irregular WebSocket handshakes and traffic."""
from dataclasses import dataclass, field

from harness import ws
from harness.backend import chunk, pattern

from .draw import UTF8, VALUES, cut, irregular

CLIENT, BACKEND = "client", "backend"
UPGRADE = ["HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade",
           "Sec-WebSocket-Accept: @accept@"]


@dataclass
class Socket:
    """`early` follows the request at once, and `behind` follows `head`, the backend's answer.

    Each of `turns` is a side and its writes, which the other side awaits. `ending` is "backend"
    or "client" for the side that ends its output, "lost" for the client's connection, "crash" for
    the backend's, or "reset" for the stream.
    It is `garbled` if its traffic may be more than a relay can follow as frames.
    """

    tls: bool
    ending: str
    transport: str = "h2"
    path: str = "/socket/chat"
    fields: list = field(default_factory=lambda: [("sec-websocket-version", "13")])
    early: bytes = b""
    head: list = field(default_factory=UPGRADE.copy)
    behind: bytes = b""
    turns: list = field(default_factory=list)
    garbled: bool = False

    @property
    def upgrades(self):
        return self.head[0].split()[1] == "101"

    @property
    def closed(self):
        """Whether the client sends Close."""
        writes = [write for side, writes in self.turns if side == CLIENT for write in writes]
        return ws.CLOSE in dict(ws.Reader().feed(b"".join([self.early, *writes])))


def frame(random, side, opcode, payload=b"", **options):
    options = {"masked": side == CLIENT, "key": random.randbytes(4), **options}
    return ws.frame(opcode, payload, **options)


def turn(irregularity):
    """Makes an irregularity of a function that returns what one side says."""
    def add(random, case):
        side = random.choice([CLIENT, BACKEND])
        case.turns.append((side, cut(random, irregularity(random, side))))
    return add


def garbling_turn(irregularity):
    def add(random, case):
        turn(irregularity)(random, case)
        case.garbled = True
    return add


def path(random, case):
    case.path += random.choice(["?", "?a=b&c=%20", "/", "/../chat", "//a", "%2Fa", ";v=1", "?[0]",
                                "?" + UTF8.replace(" ", ""), "?" + "q" * 3000])


def request_field(random, case):
    case.fields.append(random.choice([
        ("sec-websocket-protocol", "chat, news"), ("sec-websocket-protocol", ""),
        ("sec-websocket-extensions", "permessage-deflate; client_max_window_bits"),
        ("origin", "null"), ("cookie", "a=1; b=2; "), ("authorization", "Bearer "), ("x_a", "1"),
        ("content-length", "0"), ("accept-encoding", "gzip"), ("range", "bytes=0-1"),
        ("te", "trailers"), ("user-agent", random.choice(VALUES)), ("x-a", random.choice(VALUES))]))


def version(random, case):
    case.fields[:1] = [("sec-websocket-version", value)
                       for value in random.choice([[], ["8"], ["13, 8"], ["13", "13"], [""]])]


def spelling(random, case):
    index, line = random.choice([
        (0, "HTTP/1.1 101"), (0, "HTTP/1.1 101 Web Socket Protocol Handshake"),
        (0, "HTTP/1.0 101 Switching Protocols"), (1, "upgrade:WebSocket"),
        (1, "X-No-Upgrade: 1"),
        (2, "connection: keep-alive, upgrade"), (2, "X-No-Connection: 1"),
        (3, "SEC-WEBSOCKET-ACCEPT:  @accept@ ")])
    case.head[index] = line


def response_field(random, case):
    case.head += random.choice([
        ["Sec-WebSocket-Protocol: chat"], ["Sec-WebSocket-Protocol: unasked"],
        ["Sec-WebSocket-Protocol:"], ["Sec-WebSocket-Extensions: permessage-deflate"],
        ["Sec-WebSocket-Extensions: x-a", "Sec-WebSocket-Extensions: x-b"],
        ["Sec-WebSocket-Version: 13"], ["Set-Cookie: a=1", "Set-Cookie: b=2"],
        ["Content-Length: 0"], ["Content-Length: 5"], ["Transfer-Encoding: chunked"],
        ["Content-Type: text/plain"], ["Keep-Alive: timeout=5"],
        ["Server: backend"], ["X-A: " + random.choice(VALUES)]])


def early(random, case):
    message = frame(random, CLIENT, ws.TEXT, pattern(random.choice([0, 5, 300])))
    point = random.choice([1, 3, len(message), len(message)])
    case.early = message[:point]
    case.turns.insert(0, (CLIENT, cut(random, message[point:])))


def greeting(random, case):
    case.behind = frame(random, BACKEND, ws.TEXT, pattern(random.choice([0, 5, 300, 20000])))


@turn
def message(random, side):
    size = random.choice([0, 1, 125, 126, 127, 16384, 65535, 65536, 150000])
    return frame(random, side, random.choice([ws.TEXT, ws.BINARY]), pattern(size))


@turn
def mask(random, side):
    return frame(random, side, ws.TEXT, b"mask", **random.choice([
        {"masked": side != CLIENT}, {"masked": True, "key": bytes(4)}]))


@garbling_turn
def length_form(random, side):
    return frame(random, side, random.choice([ws.BINARY, ws.PING]),
                 pattern(random.choice([0, 5, 125, 126])), width=random.choice([2, 8]))


@garbling_turn
def reserved(random, side):
    if random.random() < 0.5:
        return frame(random, side, random.choice([3, 7, 11, 15]), b"opcode")
    return frame(random, side, random.choice([ws.TEXT, ws.PING]), b"bits",
                 reserved=random.randint(1, 7))


@garbling_turn
def fragments(random, side):
    first, more, last = (ws.TEXT, False), (ws.CONTINUATION, False), (ws.CONTINUATION, True)
    return b"".join(frame(random, side, opcode, pattern(random.choice([0, 3])), last=final)
                    for opcode, final in random.choice([
                        [first, more, last], [first, (ws.PING, True), last], [first], [last],
                        [first, (ws.TEXT, True)], [first, *[more] * 200, last],
                        [(ws.PING, False), last]]))


@garbling_turn
def control(random, side):
    return random.choice([1, 1, 50]) * frame(random, side, random.choice([ws.PING, ws.PONG]),
                                             pattern(random.choice([0, 8, 125, 126, 1000])))


@garbling_turn
def no_frames(random, side):
    return random.choice([b"SSH-2.0-test\r\n", b"GET /text.txt HTTP/1.1\r\nHost: localhost\r\n\r\n",
                          b"\x00hixie\xff", bytes(20), b"\xff" * 20, random.randbytes(300)])


@garbling_turn
def unfinished(random, side):
    size = random.choice([100, 70000, 1 << 32, (1 << 63) - 1, 1 << 63])
    return (ws.head(ws.BINARY, size, masked=side == CLIENT) + b"begun")[:random.randint(1, 19)]


def close(random, case, side):
    code = random.choice([1000, 1000, 1001, 1004, 1005, 1006, 1012, 1015, 0, 401, 999, 2000, 3000,
                          4999, 5000, 65535])
    reason = random.choice([b"", b"", b"log in", b"\xff\xfe", b"r" * 123, b"r" * 124])
    payload = random.choice([ws.code(code, reason)] * 6 + [b"", b"\3"])
    case.garbled |= len(payload) > 125
    return frame(random, side, ws.CLOSE, payload)


def closing(random, case):
    """One side sends Close and perhaps more, and the other may answer."""
    first, second = random.sample([CLIENT, BACKEND], 2)
    said = close(random, case, first)
    if random.random() < 0.4:
        said += random.choice([b"\r\n", frame(random, first, ws.TEXT, b"late"), said])
        case.garbled = True
    case.turns.append((first, cut(random, said)))
    if random.random() < 0.3:
        case.turns.append((second, [frame(random, second, ws.TEXT, b"crossing")]))
    if random.random() < 0.8:
        case.turns.append((second, cut(random, close(random, case, second))))


def refusal(random, case):
    status = random.choice(["301 Moved", "400 Bad Request", "401 Unauthorized", "403 Forbidden",
                            "426 Upgrade Required", "429 Slow", "503 Busy", "200 OK"])
    body = pattern(random.choice([1, 100, 30000]))
    framing, case.behind = random.choice([
        (f"Content-Length: {len(body)}", body), ("Content-Length: 0", b""),
        ("Transfer-Encoding: chunked", chunk(body) + chunk(b"")), ("Connection: close", body)])
    case.head = [f"HTTP/1.1 {status}", framing, random.choice([
        "Location: /login", "WWW-Authenticate: Basic", "Sec-WebSocket-Version: 13",
        "Upgrade: websocket", "Retry-After: 1"])]
    case.early = b""


def wrong_accept(random, case):
    if random.random() < 0.3:
        case.head[3:4] = random.choice([[], ["Sec-WebSocket-Accept: " + ws.accept("another")]])


IRREGULARITIES = [path, request_field, version, spelling, response_field, wrong_accept, early,
                  greeting, message, mask, length_form, reserved, fragments, control, no_frames,
                  unfinished, refusal]


def generate(random, transport):
    case = Socket(random.random() < 0.25,
                  random.choices([BACKEND, CLIENT, "lost", "reset", "crash"], [8, 1, 4, 4, 2])[0],
                  transport)
    for side in random.sample([CLIENT, BACKEND], random.randint(0, 2)):
        case.turns.append((side, [frame(random, side, ws.TEXT, b"hello")]))
    irregular(random, case, IRREGULARITIES)
    if random.random() < 0.4:
        closing(random, case)
    if case.ending == CLIENT and (case.garbled or case.closed):
        # The backend may then have 30 s to answer a Close, which is too long to wait for.
        case.ending = BACKEND
    if case.garbled and case.ending == "reset":
        # Whether a reset adds a Close would depend on how far the relay could follow.
        case.ending = "lost"
    return case
