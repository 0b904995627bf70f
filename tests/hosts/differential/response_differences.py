"""Where responses differ on purpose. A later entry overrules an earlier one."""
import re
from dataclasses import replace
from unittest.mock import ANY

from harness import h2

from .draw import CONNECTION_SPECIFIC, TOKEN, trimmed, values, without
from .rules import Difference, own_answer


def is_nph(case):
    return case.path == "/cgi/nph-script"


def has_no_body(case, view):
    return case.method == "HEAD" or view.get("status") in (204, 304)


def allowed(view):
    """Of several lengths, the first is the one that the host went by."""
    def sendable(fields):
        return trimmed(field for field in without(fields, "te", *CONNECTION_SPECIFIC)
                       if TOKEN.fullmatch(field[0]))

    lengths = [("content-length", text) for text in values(view["fields"], "content-length")[:1]
               if text.isdigit() and view["status"] != 204]
    fields = sendable(without(view["fields"], "content-length")) + lengths
    return view | {"fields": sorted(fields, key=lambda field: field[0]),
                   "trailers": sendable(without(view["trailers"], "content-length"))}


def server_error(case, view):
    return own_answer(500)(case, view) | {"interim": ANY, "backend": view["backend"]}


def has_impossible_status(case, view):
    if case.path.startswith("/cgi/"):
        unreadable = is_nph(case) and not case.response.version.startswith("HTTP/")
        return unreadable or not re.match(r"[2-9]\d\d\b", case.response.status)
    return view["end"] == "broken" or view.get("status", 200) is None or any(
        re.match("[01]", line["status"].zfill(3)) for line in view["log"])


def has_bad_field(case, view):
    """mod_http2 resets the stream for most of them, and sends the others."""
    return view["end"] == f"reset {h2.PROTOCOL_ERROR}" or not all(
        TOKEN.fullmatch(name) for name, _ in view.get("fields", []))


def declared(view):
    return int((values(view.get("fields", []), "content-length") or [-1])[0])


def mend_nph_head(case):
    if not is_nph(case):
        return case
    interim, newline = case.response.interim, case.response.newline
    head, body = case.answer[0].decode("latin-1").removeprefix(interim).split(newline * 2, 1)
    status, *lines = re.split(r"\r?\n(?![ \t])", head)
    lines = [line for line in lines if TOKEN.fullmatch(line.split(":")[0])]
    lengths = [line for line in lines if line.startswith("Content-Length")]
    lines = [line for line in lines if line not in lengths] + lengths[:1]
    return replace(case, answer=[
        "\r\n".join([interim + status, *lines, "", body]).encode("latin-1")])


DIFFERENCES = [
    Difference("an nph script may end lines with LF, and loses bad names and a second length",
               "Its page works on HTTP/1.1. mod_http2 answers 500, or resets the stream.",
               then=mend_nph_head, hosts=["apache"]),
    Difference("a field that httpd refuses on HTTP/1.1 gets its 500",
               "The error log then names the field. mod_http2 logs a success.",
               when=lambda case, view: not is_nph(case) and has_bad_field(case, view),
               then=server_error, hosts=["apache"]),
    Difference("only fields that HTTP/2 allows are sent",
               "Browsers or nghttp2 fail the whole response for any other.",
               when=lambda _, view: isinstance(view.get("fields"), list) and allowed(view) != view,
               then=lambda _, view: allowed(view)),
    Difference("a script's output is dropped where a response has no body",
               "mod_http2 sends what comes late, which a client takes for a protocol error.",
               when=lambda case, view: case.path.startswith("/cgi/") and has_no_body(case, view),
               then=lambda _, view: view | {
                   "body": "", "log": [line | {"bytes": ANY} for line in view["log"]]},
               hosts=["apache"]),
    Difference("a body is cut at its declared length",
               "A browser stops there on HTTP/1.1, and fails the page on HTTP/2.",
               when=lambda case, view: is_nph(case) and 0 <= declared(view) < len(view["body"]),
               then=lambda _, view: view | {"body": view["body"][:declared(view)]},
               hosts=["apache"]),
    Difference("a body short of its declared length is reset",
               "It must not look whole.",
               when=lambda case, view: is_nph(case) and not has_no_body(case, view)
               and declared(view) > len(view.get("body", "")),
               then=lambda _, view: {"end": f"reset {h2.INTERNAL_ERROR}", "backend": [],
                                     "log": view["log"]}, hosts=["apache"]),
    Difference("a status that cannot end a request becomes 500",
               "The hosts send it as if it could, which breaks the stream.",
               when=has_impossible_status, then=server_error),
]
