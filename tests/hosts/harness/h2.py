"""HTTP/2 frames (RFC 9113), as bytes."""
import struct
from dataclasses import dataclass

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

TYPES = ("DATA HEADERS PRIORITY RST_STREAM SETTINGS PUSH_PROMISE PING GOAWAY WINDOW_UPDATE "
         "CONTINUATION").split()
(DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE,
 CONTINUATION) = range(10)
PRIORITY_UPDATE = 16

END_STREAM, ACK, END_HEADERS, PADDED, HAS_PRIORITY = 1, 1, 4, 8, 32

(NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, FLOW_CONTROL_ERROR, SETTINGS_TIMEOUT, STREAM_CLOSED,
 FRAME_SIZE_ERROR, REFUSED_STREAM, CANCEL, COMPRESSION_ERROR, CONNECT_ERROR,
 ENHANCE_YOUR_CALM, INADEQUATE_SECURITY, HTTP_1_1_REQUIRED) = range(14)

(HEADER_TABLE_SIZE, ENABLE_PUSH, MAX_CONCURRENT_STREAMS, INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE,
 MAX_HEADER_LIST_SIZE) = range(1, 7)
ENABLE_CONNECT_PROTOCOL, NO_RFC7540_PRIORITIES = 8, 9

MAX_ID = MAX_WINDOW = 2**31 - 1
DEFAULT_WINDOW, FRAME_SIZE = 65535, 16384


@dataclass(eq=False)
class Frame:
    type: int
    flags: int
    id: int
    payload: bytes

    @property
    def content(self):
        """The payload of DATA or of a header block, without padding."""
        if self.flags & PADDED:
            return self.payload[1:len(self.payload) - self.payload[0]]
        return self.payload

    @property
    def settings(self):
        return dict(struct.iter_unpack(">HI", self.payload))

    def word(self, index=0):
        return struct.unpack_from(">I", self.payload, 4 * index)[0]

    def __repr__(self):
        detail = self.payload[:8].hex() if self.type in (RST_STREAM, GOAWAY) else len(self.payload)
        return f"{TYPES[self.type]}(id={self.id} flags={self.flags} {detail})"


def frame(kind, flags, stream_id, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream_id) + payload


def padded(kind, flags, stream_id, payload, padding):
    return frame(kind, flags | PADDED, stream_id, bytes([padding]) + payload + bytes(padding))


def take_frame(buffer):
    """Removes the first frame from a bytearray and returns it, or None if it is not whole."""
    end = 9 + int.from_bytes(buffer[:3], "big")
    if len(buffer) < end:
        return None
    taken = Frame(*struct.unpack_from(">BBI", buffer, 3), bytes(buffer[9:end]))
    del buffer[:end]
    return taken


def headers(stream_id, block, end=True, size=FRAME_SIZE):
    """A header block, as HEADERS and as many CONTINUATION frames as it needs."""
    pieces = [block[at:at + size] for at in range(0, len(block) or 1, size)]
    return b"".join(
        frame(CONTINUATION if index else HEADERS,
              (END_STREAM if end and not index else 0)
              | (END_HEADERS if index == len(pieces) - 1 else 0), stream_id, piece)
        for index, piece in enumerate(pieces))


def rst_stream(stream_id, error=CANCEL):
    return frame(RST_STREAM, 0, stream_id, struct.pack(">I", error))


def window_update(stream_id, increment):
    return frame(WINDOW_UPDATE, 0, stream_id, struct.pack(">I", increment))


def settings(values):
    return frame(SETTINGS, 0, 0, b"".join(struct.pack(">HI", *item) for item in values.items()))


def priority_update(stream_id, value):
    return frame(PRIORITY_UPDATE, 0, 0, struct.pack(">I", stream_id) + value)


def goaway(last_id=0, error=NO_ERROR):
    return frame(GOAWAY, 0, 0, struct.pack(">II", last_id, error))
