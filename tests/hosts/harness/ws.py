"""WebSocket frames (RFC 6455), as bytes."""
import base64
import hashlib
import os

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10


def _xor(data, key):
    pad = (key * (len(data) // 4 + 1))[:len(data)]
    return (int.from_bytes(data, "big") ^ int.from_bytes(pad, "big")).to_bytes(len(data), "big")


def head(opcode, size, *, masked=True, last=True, reserved=0, key=bytes(4), width=0):
    """What precedes a payload of `size` bytes. The default key leaves the payload as it is.

    A `width` of 2 or 8 gives the length at least that many bytes of its own.
    """
    width = max(width, 0 if size < 126 else 2 if size < 65536 else 8)
    short = {0: size, 2: 126, 8: 127}[width]
    return (bytes([last << 7 | reserved << 4 | opcode, masked << 7 | short])
            + (size.to_bytes(width, "big") if width else b"") + (key if masked else b""))


def frame(opcode, payload=b"", *, masked=True, key=None, **bits):
    """A whole frame. `bits` are those of head(), and the key is random unless one is given."""
    key = key or os.urandom(4)
    return (head(opcode, len(payload), masked=masked, key=key, **bits)
            + (_xor(payload, key) if masked else payload))


def code(number, reason=b""):
    """The payload of a Close frame."""
    return number.to_bytes(2, "big") + reason


def accept(key):
    digest = hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
    return base64.b64encode(digest).decode()


class Reader:
    """Splits bytes into `frames` of (opcode, payload); `rest` is an unfinished frame."""

    def __init__(self):
        self.frames, self.rest = [], bytearray()

    def feed(self, data):
        """Returns the frames that `data` completes."""
        self.rest += data
        rest, found = self.rest, []
        while len(rest) >= 2:
            size, masked = rest[1] & 127, rest[1] >> 7
            width = {126: 2, 127: 8}.get(size, 0)
            if width:
                size = int.from_bytes(rest[2:2 + width], "big")
            start = 2 + width + 4 * masked
            if len(rest) < start + size:
                break
            data = bytes(rest[start:start + size])
            found.append((rest[0] & 15, _xor(data, rest[start - 4:start]) if masked else data))
            del rest[:start + size]
        self.frames += found
        return found

    @property
    def close_codes(self):
        return [int.from_bytes(data[:2], "big") for opcode, data in self.frames if opcode == CLOSE]
