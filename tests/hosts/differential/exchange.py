"""Plays a request on HTTP/2, and says what the client, the backend and the log saw of it."""
import contextlib
import gzip
import re

from harness import h2
from harness.client import Client
from harness.util import PATIENCE

from .draw import values, without

RECENT_DATE = re.compile(r"\w{3}, \d\d \w{3} 2\d{3} [\d:]{8} GMT")


def block(client, case, fields):
    pairs = [(name.encode("latin-1"), value.encode("latin-1"))
             for name, value in fields if value is not None]
    return client.encoder.encode(pairs, huffman=case.huffman)


def send_head(client, stream, case):
    head = block(client, case, [(":method", case.method), (":scheme", case.scheme),
                                (":authority", case.authority), (":path", case.path), *case.fields])
    if case.padding is not None and len(head) < case.fragment - 256:
        flags = h2.END_HEADERS | (h2.END_STREAM if case.data is None else 0)
        client.send(h2.padded(h2.HEADERS, flags, stream.id, head, case.padding))
    else:
        # nghttp2 takes no more than eight CONTINUATION frames.
        size = max(case.fragment, len(head) // 8 + 1)
        client.send(h2.headers(stream.id, head, case.data is None, size))


def send_body(client, stream, case):
    for index, piece in enumerate(case.data):
        end = index == len(case.data) - 1 and case.trailers is None
        if case.padding is not None and case.size < h2.FRAME_SIZE - 256:
            client.send(h2.padded(h2.DATA, end, stream.id, piece, case.padding))
        else:
            stream.send(piece, end)
    if case.trailers is not None and stream.error is None:
        client.send(h2.headers(stream.id, block(client, case, case.trailers)))


def send(client, stream, case, awaits_continue):
    """In one write where the windows allow it, so that both sites read the same."""
    at_once = case.size < h2.DEFAULT_WINDOW and not awaits_continue
    with client.one_write() if at_once else contextlib.nullcontext():
        send_head(client, stream, case)
        if awaits_continue:
            client.poll(lambda: stream.interim or stream.fields or stream.over, PATIENCE)
        if case.data is not None and not stream.fields and not stream.over:
            send_body(client, stream, case)


def ending(client, stream):
    if stream.ended:
        return "whole"
    if stream.error is not None:
        return f"reset {stream.error}"
    return "connection closed" if client.closed else "none"


def response(site, status, fields, body):
    """Without what depends on the time or on chance."""
    fields = [(name, RECENT_DATE.sub("NOW", value)) for name, value in site.fields(fields)]
    for value in values(fields, "content-type"):
        if boundary := re.match(r"multipart/byteranges; boundary=(\w+)", value):
            body = body.replace(boundary[1].encode(), b"BOUNDARY")
            fields = without(fields, "content-type", "content-length")
    if values(fields, "content-encoding") == ["gzip"] and body:
        with contextlib.suppress(OSError, EOFError):
            body, fields = gzip.decompress(body), without(fields, "content-length")
    fields = [(name, ",".join(sorted(value.split(","))) if name == "allow" else value)
              for name, value in fields]
    return {"status": status, "fields": fields, "body": site.general(body.decode("latin-1"))}


def joined(fields):
    """mod_http2 joins repeated fields, which keeps their meaning (RFC 9110 5.3)."""
    return [(name, ", ".join(values(fields, name))) for name in dict(fields)]


def play(site, case, source):
    sends_continue = not (site.host.native and site.host.name == "nginx")
    with site.dial(case, source, "h2") as sock:
        client = Client(sock, settings={h2.ENABLE_PUSH: 0})
        stream = client.new_stream()
        try:
            with contextlib.suppress(OSError):
                send(client, stream, case, case.awaits_continue and sends_continue)
            client.poll(lambda: stream.over, PATIENCE)
        except AssertionError:
            # The hosts' own HTTP/2 may send a frame behind its reset.
            if not (site.host.native and stream.over):
                raise
        if not site.host.native:
            assert client.try_sync() and not client.goaways, "the connection did not go on"
    view = {"end": ending(client, stream)}
    if not stream.ended:
        return view
    fields, body = stream.fields[1:], bytes(stream.body)
    if case.path == "/cgi/nph-script":
        fields = joined(fields)
    elif "cgi" in (case.path or "") and site.host.name == "apache":
        # httpd gives a length to a script's output if the script has ended by then.
        fields = without(fields, "content-length")
    if case.method == "TRACE":
        body = b"".join(sorted(body.splitlines(keepends=True)))
    return view | response(site, stream.status, fields, body) | {
        "interim": stream.interim, "trailers": list((stream.trailers or {}).items())}


def behind(site, case, source, log):
    """The requests that the backend got whole, and the lines of the access log."""
    def seen(visit):
        fields = site.fields(visit.spelled)
        if case.data is not None and not values(case.fields, "content-length"):
            # A proxy gives a length to a body that has all arrived when it connects.
            fields = without(fields, "content-length", "transfer-encoding")
        return {"line": visit.line, "fields": fields, "body": visit.body,
                "trailers": visit.trailers}

    if "gzip" in values(case.fields, "accept-encoding"):
        # How small a body gets depends on the reads that brought it.
        log = [line | {"bytes": "compressed"} for line in log]
    if case.method == "HEAD" and site.host.name == "apache":
        # httpd counts the body that it does not send, or some of it, by chance.
        log = [line | {"bytes": "none"} for line in log]
    if site.host.name == "apache" and "," in "".join(values(case.fields, "range")):
        # Each httpd draws its boundary between the parts, and leaves out the leading zeros.
        log = [line | {"bytes": "parts"} for line in log]
    return {"backend": [seen(visit) for visit in site.visits[source] if visit.body is not None],
            "log": log}
