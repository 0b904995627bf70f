"""Where requests fare otherwise on purpose. A later entry overrules an earlier one."""
import re
from dataclasses import replace
from unittest.mock import ANY

from harness import h2

from .draw import CONNECTION_SPECIFIC, TOKEN, trimmed, values, without
from .rules import Difference, own_answer
from .site import BAD_REQUEST

RESET = {"end": f"reset {h2.PROTOCOL_ERROR}", "backend": [], "log": []}


def trim_values(case):
    fields, crumbs = case.fields, values(case.fields, "cookie")
    if any(not crumb or crumb != crumb.strip(" \t") for crumb in crumbs):
        fields = [*without(fields, "cookie"), ("cookie", "; ".join(filter(None, crumbs)))]
    return replace(case, fields=trimmed(fields), trailers=case.trailers and trimmed(case.trailers))


def drop_odd_names(case):
    def kept(fields):
        return [(name, value) for name, value in fields
                if TOKEN.fullmatch(name) or re.search("[ :]", name)]
    return replace(case, fields=kept(case.fields), trailers=case.trailers and kept(case.trailers))


def authorities(case):
    port = ":80" if (case.scheme or "").lower() == "http" else ":443"
    return [name.lower().removesuffix(port)
            for name in [case.authority, *values(case.fields, "host")] if name is not None]


def drop_same_host(case):
    if case.authority is not None and authorities(case) == authorities(case)[:1] * 2:
        return replace(case, fields=without(case.fields, "host"))
    return case


def drop_repeated_te(case):
    if len(listed := values(case.fields, "te")) > 1 and set(listed) == {"trailers"}:
        return replace(case, fields=[*without(case.fields, "te"), ("te", "trailers")])
    return case


def is_mistake(case, _):
    names, lengths = authorities(case), values(case.fields, "content-length")
    return (any(name in CONNECTION_SPECIFIC or re.search(".[ :]", name) for name, _ in case.fields)
            or any(value.lower() != "trailers" for value in values(case.fields, "te"))
            or len(set(names)) != 1 or "@" in names[0] or len(values(case.fields, "host")) > 1
            or len(lengths) > 1 or not all(re.fullmatch(r"\d{1,18}", text) for text in lengths)
            or re.search(r"[\0- \x7f]", case.path or ""))


def breaks_http2(case, view):
    lies = any(text.isdigit() and int(text) != case.size
               for text in values(case.fields, "content-length"))
    return lies and not is_mistake(case, view) or any(
        re.search("^:|[A-Z]", name) or re.search("[\r\n\0]", value) for name, value in case.fields)


def with_request_line(case, view):
    """The rest of nginx's line is as far as it had parsed the head."""
    known = {"status": view["log"][0]["status"], "bytes": view["log"][0]["bytes"], "request": ANY}
    if re.fullmatch(r"[ !#-\[\]-~]*", line := f"{case.method} {case.path or case.authority}"):
        known["request"] = f"{line} HTTP/2.0"
    return view | {"log": [dict.fromkeys(view["log"][0], ANY) | known]}


def lacks_host(_, view):
    return [(line["status"], line["request"] != "-", line["host"][-2:])
            for line in view["log"]] == [("400", True, " -")]


def with_host(case, view):
    [line] = view["log"]
    return view | {"log": [line | {"host": f"{line['host'][:-2]} {case.authority}"}]}


def split_long_cookie(case):
    crumbs = values(case.fields, "cookie")
    if len(crumbs) == 1 and len(crumbs[0]) > 8192:
        return replace(case, fields=without(case.fields, "cookie") + [
            ("cookie", crumb) for crumb in crumbs[0].split("; ")])
    return case


def is_oversize(case, view):
    """nginx logs no status for it."""
    size = len(case.path or "") + sum(len(value) for _, value in case.fields)
    return (size > 8192 or len(case.fields) > 100) and [
        line["status"] for line in view["log"]] in (["000"], ["414"], ["431"])


def refuse_oversize(case, view):
    status = 414 if len(case.path) > 8192 else view.get("status", 400)
    return own_answer(status)(case, view)


def asks_to_continue(case, view):
    has_body = case.data is not None and (case.size or not values(case.fields, "content-length"))
    return view["backend"] and has_body and any(
        value.lower() == "100-continue" for value in values(case.fields, "expect"))


DIFFERENCES = [
    Difference("white space round a value is trimmed, and an empty cookie left out",
               "HTTP/1.1 gives the same. The hosts pass the white space on, or drop the field.",
               then=trim_values),
    Difference("a field with an odd name is left out",
               "A backend may read a name that is no token otherwise than the host does.",
               then=drop_odd_names),
    Difference("a Host that repeats :authority is served",
               "RFC 9113 8.3.1 allows it, and gateways send it. Older nginx answers 400.",
               then=drop_same_host, hosts=["nginx"]),
    Difference("TE: trailers may be repeated",
               "A list may be split over several fields. Newer nginx answers 400.",
               then=drop_repeated_te, hosts=["nginx"]),
    Difference("trailers are ignored",
               "nginx does so on HTTP/1.1. On its own HTTP/2 they end the connection.",
               then=lambda case: replace(case, trailers=None), hosts=["nginx"]),
    Difference("Expect gets its 100",
               "nginx sends it on HTTP/1.1. Without it, a client waits before each upload.",
               when=asks_to_continue, hosts=["nginx"],
               then=lambda _, view: view | {"interim": [{":status": "100"}]}),
    Difference("a refused request is logged with its Host",
               "nginx does so on HTTP/1.1. Newer versions of its HTTP/2 make that field last.",
               when=lacks_host, then=with_host, hosts=["nginx"]),
    Difference("a refused request is logged with its request line",
               "nginx does so on HTTP/1.1. Its own HTTP/2 logs a dash.",
               when=lambda _, view: [line["request"] for line in view["log"]] == ["-"],
               then=with_request_line, hosts=["nginx"]),
    Difference("one cookie field may be as long as several",
               "Its crumbs are joined anyway. nginx ends the connection.",
               then=split_long_cookie, hosts=["nginx"]),
    Difference("an oversize head gets an error page, and is logged as far as it was read",
               "nginx ends the connection, and mod_http2 logs a path that is too long as (null).",
               when=is_oversize, then=refuse_oversize),
    Difference("CONNECT gets 405",
               "nginx answers so on HTTP/1.1. Its own HTTP/2 misses the :path, and answers 400.",
               when=lambda case, _: case.method == "CONNECT", then=own_answer(405),
               hosts=["nginx"]),
    Difference("a mistake gets the host's 400",
               "The hosts serve some, which a backend may read in two ways, and reset others "
               "with no page and no line in the log.",
               when=lambda case, view: is_mistake(case, view) or view == RESET,
               then=own_answer(400, BAD_REQUEST)),
    Difference("a fault in HTTP/2 itself is reset",
               "RFC 9113 8.1.1 says so, and it is no user's mistake.",
               when=breaks_http2, then=lambda *_: RESET),
]
