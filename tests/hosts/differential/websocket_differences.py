"""Where WebSockets differ on purpose from those on HTTP/1.1."""
from dataclasses import replace
from unittest.mock import ANY

from harness import ws

from .draw import trimmed, without
from .rules import Difference


def drop_lengths(case):
    head = [line for line in case.head if not (case.upgrades and line.startswith("Content-Length"))]
    return replace(case, fields=without(case.fields, "content-length"), head=head)


def leaves_without_close(case, view):
    return case.ending == "reset" and view.get("status") == 101 and not case.closed


def is_no_upgrade(case, view):
    proved = any("@accept@" in line for line in case.head)
    return view.get("status") == 200 or case.upgrades and (not proved or view.get("status") == 502)


def bad_gateway(_, view):
    return {"status": 502, "fields": ANY, "body": ANY, "client saw the end": True,
            "backend": view["backend"],
            "log": [line | {"status": "502", "bytes": ANY} for line in view["log"][:1]]}


ON_HTTP1 = [
    Difference("the 502 for a 101 without Upgrade has httpd's general page",
               "mod_h2ws judges the 101 in mod_proxy's place, and logs the cause itself.",
               when=lambda case, view: case.upgrades and view.get("status") == 502,
               then=bad_gateway, hosts=["apache"]),
]

ON_HTTP2 = [
    Difference("a tab round a value is trimmed",
               "RFC 9110 5.5 says so. On HTTP/1.1, nginx trims only spaces.",
               then=lambda case: replace(case, fields=trimmed(case.fields)), hosts=["nginx"]),
    Difference("a handshake has no Content-Length",
               "RFC 9110 9.3.6 forbids one on CONNECT, whose DATA is the tunnel.",
               then=drop_lengths),
    Difference("a reset becomes Close 1001",
               "A browser leaves a page so on HTTP/2, and with that Close on HTTP/1.1.",
               when=leaves_without_close,
               then=lambda _, view: view | {"backend also got": [(ws.CLOSE, ws.code(1001))]}),
    Difference("a success that is no upgrade becomes 502",
               "On HTTP/2 the client has no Accept to check, and takes a 2xx for an open socket.",
               when=is_no_upgrade, then=bad_gateway),
]
