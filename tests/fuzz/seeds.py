"""Writes the fuzz targets' first inputs into FOLDER/TARGET/.

Each is a script in its target's format; the numbers below are those of the enums in its C file.
"""

import struct
import sys
from pathlib import Path

import hpack

from harness import ws
from harness.h2 import (CONTINUATION, DATA, END_HEADERS, END_STREAM, GOAWAY, HAS_PRIORITY, HEADERS,
                        PADDED, PING, PREFACE, PRIORITY, PRIORITY_UPDATE, PUSH_PROMISE, RST_STREAM,
                        SETTINGS, WINDOW_UPDATE)

Fields = list[tuple[str, str]]

WHOLE = END_STREAM | END_HEADERS

TARGET = [(":scheme", "https"), (":authority", "example.test"), (":path", "/a?b")]
GET = [(":method", "GET"), *TARGET, ("cookie", "a=1"), ("cookie", "b=2"), ("priority", "u=1, i")]
POST = [(":method", "POST"), *TARGET, ("content-length", "5"), ("te", "trailers"),
        ("host", "example.test:443"), ("expect", "100-continue")]
SOCKET = [(":method", "CONNECT"), (":protocol", "websocket"), *TARGET,
          ("sec-websocket-version", "13"), ("sec-websocket-extensions", "permessage-deflate")]
NO_FRAME = b"SSH-2.0"
HOP_BY_HOP = ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"]


def u16(number: int) -> bytes:
    return struct.pack(">H", number)


def u32(number: int) -> bytes:
    return struct.pack(">I", number)


def string(data: bytes) -> bytes:
    return (bytes([len(data)]) if len(data) < 255 else b"\xff" + u16(len(data))) + data


def block(fields: Fields) -> bytes:
    return bytes(hpack.Encoder().encode(fields, huffman=False))


def conversation(masked: bool) -> list[bytes]:
    """The mask is zero, so that a byte that the fuzzer changes is that byte of the payload."""
    frames = [(ws.TEXT, "h\xe9llo \u20ac \U0001f600".encode(), True), (ws.BINARY, b"frag", False),
              (ws.PING, b"A ping", True), (ws.CONTINUATION, bytes(200), True),
              (ws.PONG, b"A pong", True), (ws.CLOSE, ws.code(1000, b"bye"), True)]
    return [ws.frame(opcode, payload, masked=masked, last=last, key=bytes(4))
            for opcode, payload, last in frames]


def hpack_seeds() -> list[bytes]:
    seeds = []
    for huffman in (False, True):
        encoder = hpack.Encoder()
        script = b""
        for table, fields in [(4096, GET), (4096, POST), (100, SOCKET), (0, GET),
                              (4096, [("x-big", "v" * 1500), ("authorization", "secret")]),
                              (4096, [("x-all", "".join(map(chr, range(256)))), *GET])]:
            encoder.header_table_size = table
            script += b"\0" + string(encoder.encode(fields, huffman)) + b"\1" + u16(table)
            seeds += [script, b"\2\3" + script]
    return seeds


def rules(strict: bool = False) -> list[bytes]:
    """As take_rules() reads them: none, a size limit, a rate that slows, and one that closes."""
    closes, code_4000, abrupt, burst_of_3 = 2, 8, 12, 32
    return [bytes([strict | choices, ping, drain, rate]) + u16(size)
            for choices, ping, drain, rate, size in [
                (0, 0, 0, 0, 0), (0, 10, 10, 0, 300), (abrupt, 10, 1, 1, 0),
                (code_4000 | closes | burst_of_3, 0, 1, 1, 0)]]


def websocket_seeds() -> list[bytes]:
    send, write, read, pull, grant, wait, upgrade, end = (
        bytes([number]) for number in (0, 2, 4, 5, 6, 7, 8, 9))
    flow = read + u16(999) + pull + u16(999) + grant + u16(99)
    seeds = []
    for window, chosen in zip([65535, 10] * 4, rules() + rules(strict=True)):
        options = u16(window) + chosen
        script = b"\0" + options + upgrade
        for up, down in zip(conversation(True), conversation(False)):
            script += send + string(up) + write + string(down) + flow + wait + u16(600)
            seeds += [script + end + bytes([way]) for way in range(6)]
            seeds += [script + side + string(NO_FRAME) + flow for side in (send, write)]
        for mode in (1, 2):
            script = bytes([mode]) + options
            for frame_bytes in conversation(mode == 1):
                script += send + string(frame_bytes) + write + string(b"text") + b"\x81" + read
                seeds.append(script + pull + u16(999) + wait + u16(1000))
    return seeds


def relay_seeds() -> list[bytes]:
    seeds = []
    for script in rules() + rules(strict=True):
        for up, down in zip(conversation(True), conversation(False)):
            script += b"\0" + string(up) + b"\1" + string(down)
            script += b"\4" + u16(99) + b"\5" + u16(99) + b"\10" + u16(600)
            seeds += [script + bytes([6, news]) for news in range(8)]
            seeds += [script + way + string(NO_FRAME) for way in (b"\0", b"\1")]
        seeds.append(script + b"\13\10" + u16(9000) + b"\12")
    return seeds


def upgrade_seeds() -> list[bytes]:
    feed, store, write, zeros, read, take, hold, wait, end = (
        bytes([number]) for number in range(9))
    flow = read + u16(999) + take + u16(9) + wait + u16(600)
    seeds = []
    for number, script in enumerate(rules() + rules(strict=True)):
        for up, down in zip(conversation(True), conversation(False)):
            script += (feed, store)[number // 2 % 2] + string(up) + write + string(down) + flow
            seeds += [script + end + bytes([way]) + flow for way in range(7)]
            seeds += [script + side + string(NO_FRAME) + flow for side in (feed, write)]
        seeds.append(script + hold + b"\1" + zeros + write + u16(9000) + wait + u16(60000))
    return seeds


TURN, OUTPUT, WAIT = b"\3", b"\4" + u16(20000), b"\5" + u16(700)
RESPOND, UPGRADE, ACCEPT, WRITE, OFFER, END, READ, RECEIVE, SEND, CLOSE, _, RESET, RELEASE = (
    bytes([8, 8 * call]) for call in range(13))
BODY = WRITE + u16(100) + OFFER + u16(30000) + OUTPUT + END + string(b"x-sum") + string(b"1")
FINISH = OUTPUT + OUTPUT + TURN + READ + u16(999) + READ + u16(999) + WAIT + RELEASE + OUTPUT
MESSAGES = RECEIVE * 6 + SEND + u16(0x81) + string(b"text") + CLOSE + u16(1000)


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    """The step that makes connection.c write a frame and feed it; not the frame's own bytes."""
    return bytes([1, kind, flags, stream]) + string(payload)


def flood(one_frame: bytes, new_streams: bool = False) -> bytes:
    return b"\2" + u16(new_streams << 15 | 600) + one_frame[1:]


def option(number: int, value: int) -> bytes:
    return bytes([6, 0, number]) + u32(value)[1:]


def with_interruptions(greeting: bytes, scripts: list[bytes], opening: bytes) -> list[bytes]:
    """Every script under three sets of options, and an open stream that meets every event."""
    settings = b"".join(u16(key) + u32(value) for key, value in
                        [(1, 100), (3, 2), (4, 10), (5, 20000), (6, 999), (8, 1)])
    events = [
        frame(SETTINGS, 0, 0, settings), frame(SETTINGS, 1, 0), frame(PING, 0, 0, bytes(8)),
        frame(RST_STREAM, 0, 1, u32(8)), frame(WINDOW_UPDATE, 0, 1, u32(999)),
        frame(PRIORITY, 0, 1, bytes(5)), frame(PRIORITY_UPDATE, 0, 0, u32(1) + b"u=0"),
        frame(GOAWAY, 0, 0, u32(1) + u32(0)), frame(PUSH_PROMISE, 4, 1, u32(2) + block(GET)),
        frame(DATA, PADDED, 1, b"\2abc\0\0"), frame(99, 0, 1, b"unknown"), frame(DATA, 0, 1),
        RESET + b"\x08", *(bytes([6, call, 5]) for call in range(1, 6))]
    floods = [flood(event) for event in events if event[0] == 1]
    options = [b"", option(10, 1) + option(11, 1) + option(0, 2) + option(2, 3),
               option(1, 300) + option(18, 1000) + option(19, 1000) + option(20, 100)
               + option(23, 1006)]
    return ([chosen + greeting + script + FINISH for chosen in options for script in scripts]
            + [greeting + opening + event + BODY + FINISH for event in events + floods])


def server_seeds() -> list[bytes]:
    greeting = b"\0" + string(PREFACE) + frame(SETTINGS, 0, 0)
    respond = TURN + RESPOND + u16(200) + string(b"Content-Type") + string(b"text/plain")
    get, post = frame(HEADERS, WHOLE, 1, block(GET)), frame(HEADERS, END_HEADERS, 1, block(POST))
    socket = frame(HEADERS, END_HEADERS, 1, block(SOCKET)) + TURN
    talk = frame(DATA, 0, 1, b"".join(conversation(True)))
    return with_interruptions(greeting, [
        get + TURN + b"\7\0" + respond + BODY + OUTPUT * 2 + get,
        post + frame(DATA, 0, 1, b"hello") + frame(HEADERS, WHOLE, 1, block([("a", "b")]))
        + respond,
        frame(HEADERS, PADDED | HAS_PRIORITY, 1, b"\1" + bytes(5) + block(GET)[:9] + b"\0")
        + frame(CONTINUATION, END_HEADERS, 1, block(GET)[9:]) + respond,
        frame(HEADERS, END_HEADERS, 1, block([(":method", "CONNECT"), TARGET[1]])) + respond + BODY,
        socket + UPGRADE + u16(0) + talk + WRITE + u16(0) + string(b"".join(conversation(False))),
        socket + ACCEPT + u16(0) + talk + MESSAGES,
        socket + respond,
        flood(get, True) + flood(frame(RST_STREAM, 0, 1, u32(8)), True),
        frame(HEADERS, 0, 1, block(GET)) + flood(frame(CONTINUATION, 0, 1, b"\xbe" * 200)),
        *(frame(HEADERS, WHOLE, 1, block([*GET, (name, "x")])) for name in HOP_BY_HOP),
    ], post + respond)


def client_seeds() -> list[bytes]:
    greeting = frame(SETTINGS, 0, 0, u16(8) + u32(1))
    get, post, head, socket = (bytes([7, choice]) + OUTPUT for choice in (64, 1, 66, 3))

    def response(status: str, flags: int, *fields: tuple[str, str]) -> bytes:
        return frame(HEADERS, flags, 1, block([(":status", status), *fields])) + TURN

    length = ("content-length", "5")
    return with_interruptions(greeting, [
        get + response("103", END_HEADERS) + response("200", END_HEADERS, length)
        + frame(DATA, END_STREAM, 1, b"hello"),
        post + BODY + response("200", END_HEADERS) + frame(HEADERS, WHOLE, 1, block([("a", "b")])),
        head + response("200", WHOLE, length) + response("304", WHOLE),
        socket + response("200", END_HEADERS) + frame(DATA, 0, 1, b"".join(conversation(False)))
        + MESSAGES,
        socket + response("403", END_HEADERS) + frame(DATA, END_STREAM, 1, b"no"),
        get * 4 + flood(frame(HEADERS, END_HEADERS, 1, block([(":status", "100")]))),
    ], post + response("200", END_HEADERS))


def pool_seeds() -> list[bytes]:
    read, write, shut, free, wait, lose = (bytes([number]) for number in range(2, 8))
    request = string(b"GET /a HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
                     b"Sec-WebSocket-Key: " + b"A" * 22 + b"==\r\nCookie: a=1\r\n\r\n")
    opening = b"\0" + request + frame(SETTINGS, 0, 0, u16(8) + u32(1)) + b"\10" + request
    talk = read + u16(9) + frame(DATA, 0, 1, b"hello") + read + u16(9) + (write + u16(60000)) * 2
    events = [shut, free, lose, wait + u16(9000), frame(RST_STREAM, 0, 3, u32(7)),
              frame(GOAWAY, 0, 0, u32(1) + u32(0)), frame(WINDOW_UPDATE, 0, 0, u32(999)),
              frame(DATA, END_STREAM, 1), frame(PING, 1, 0, b"h2ws ask")]
    return [opening + frame(HEADERS, END_HEADERS, 1, block([(":status", status), ("x-a", "b c")]))
            + talk + event + wait + u16(6000) + read + u16(9)
            for status in ("200", "403") for event in events]


def main() -> None:
    for target, seeds in [("server", server_seeds()), ("client", client_seeds()),
                          ("hpack", hpack_seeds()), ("websocket", websocket_seeds()),
                          ("relay", relay_seeds()), ("upgrade", upgrade_seeds()),
                          ("pool", pool_seeds())]:
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
