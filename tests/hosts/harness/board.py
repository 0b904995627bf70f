"""The status and control pages, as an operator's script uses them."""
import contextlib
import json
import re

from .util import until

# For configure(). The pages are read over HTTP/1.1, so that the reading changes no figure.
PAGES = dict(nginx="location = /metrics { h2ws_status; } location = /sockets { h2ws_control; }",
             apache="""<Location /metrics>
                           SetHandler h2ws-status
                       </Location>
                       <Location /sockets>
                           SetHandler h2ws-control
                       </Location>""")
LABELS = {"h2": "h2", "http1": "http/1.1"}


def ask(host, target, method="GET", fields=(), body=None, **options):
    """The response, with its `body` read. `options` are those of dial()."""
    with contextlib.closing(host.http1(tls=False, **options)) as connection:
        connection.request(method, target, body, dict(fields))
        response = connection.getresponse()
        response.body = response.read()
        return response


def control(host, query="", method="GET"):
    response = ask(host, f"/sockets?{query}", method)
    assert response.status == 200, response.body
    return json.loads(response.body)


def listed(host, query="", count=None):
    """The open sockets; with `count`, once there are so many."""
    if count is not None:
        until(lambda: control(host, query)["total"] == count, f"{count} sockets in the list")
    return control(host, query)["sockets"]


def drain(host, query):
    """Returns how many sockets it is for."""
    return control(host, query, "DELETE")["draining"]


def scrape(host):
    """Each sample's value, by its name without h2ws_, and its labels."""
    lines = ask(host, "/metrics").body.decode().splitlines()
    return {name.removeprefix("h2ws_"): float(value)
            for name, value in (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))}


def expect(host, figures, among=None):
    """Waits for these values. Any other sample that matches the pattern `among` must be 0."""
    def seen():
        return {name: value for name, value in scrape(host).items()
                if name in figures or (among and value and re.match(among, name))}

    with contextlib.suppress(AssertionError):
        until(lambda: seen() == figures)
    assert seen() == figures, f"{seen()} in place of {figures}"


def sample(name, zone, **labels):
    """The name of a zone's sample, as scrape() has it. A transport is named as in the tests."""
    pairs = [("zone", zone), *((key, LABELS.get(value, value)) for key, value in labels.items())]
    return f"zone_{name}{{" + ",".join(f'{key}="{value}"' for key, value in pairs) + "}"
