"""Irregular responses of scripts and backends."""
import pytest

from harness import h2
from harness.fixtures import configure
from harness.host import FILES

CUT = "body is longer than its Content-Length"

# The flush keeps httpd from replacing the length with the true one.
LENGTH = """function handle(r)
    local args = r:parseargs()
    r.headers_out["Content-Length"] = args.length
    r:flush()
    local path = r.document_root .. "/" .. args.name
    if args.way == "file" then r:sendfile(path) else r:write(io.open(path):read("*a")) end
    return apache2.OK
end"""
LATE = r"""#!/bin/sh
printf 'Content-Length: 2\n\nok'
until [ -e ../gate ]; do sleep 0.05; done
for turn in 1 2 3; do echo; sleep 0.1; done
echo finished >&2
"""
FOLDED = r"X-A: a\r\n  b: c\r\n\td\r\nX-B:\n e\nX-C: f\r\n\r\n body"

pytestmark = configure(
    files={"length.lua": LENGTH,
           "status.lua": "function handle(r) r.status = tonumber(r.args) r:puts('ok') end",
           "cgi/late": LATE,
           "cgi/endless": "#!/bin/sh\nprintf 'Content-Length: 3\\n\\n'\nexec yes\n",
           "cgi/nph-folded": f"#!/bin/sh\nprintf 'HTTP/1.1 200 OK\\r\\n{FOLDED}'\n",
           "cgi/nph-status": "#!/bin/sh\nprintf 'HTTP/2 %s\\r\\n\\r\\nok' $QUERY_STRING\n"},
    apache=dict(modules=["cgi", "alias", "env", "lua"], config="""
        ScriptAlias /cgi/ @dir@/www/cgi/
        SetEnv ap_trust_cgilike_cl 1
        AddHandler lua-script .lua
        CustomLog @dir@/end.log "%>s %X %{H2WS_END_REASON}e %B %O"
    """))


def logged(host):
    status, aborted, reason, written, sent = host.wait_log(".", "end.log")[0].split()
    return int(status), aborted, reason, int(written), int(sent)


@pytest.mark.parametrize("fields", [[], [("te", "trailers")]], ids=["plain", "te"])
@pytest.mark.parametrize("way", ["memory", "file"])
@pytest.mark.parametrize("name, length", [
    ("small.bin", 0), ("small.bin", 999), ("large.bin", (1 << 20) - 1), ("large.bin", 100000)])
def test_a_body_is_cut_at_its_declared_length(host, client, fields, way, name, length):
    stream = client.get(f"/length.lua?way={way}&name={name}&length={length}", fields)
    assert (stream.body, stream.ended) == (FILES[name][:length], True)
    status, _, reason, written, sent = logged(host)
    head = len(stream.of(h2.HEADERS)[0].payload)
    # As on HTTP/1.1, %B is what the handler wrote.
    assert (status, reason, sent) == (200, "complete", head + length) and written > length
    assert client.get("/large.bin").body == FILES["large.bin"] and stream.error is None
    assert len(host.wait_log(CUT)) == 1


@pytest.mark.parametrize("fields", [[], [("te", "trailers")]], ids=["plain", "te"])
def test_a_script_goes_on_after_a_late_newline(host, client, fields):
    stream = client.request("/cgi/late", fields=fields)
    client.wait(lambda: stream.body == b"ok", "the body")
    host.write("www/gate", "")
    assert logged(host)[:4] == (200, "-", "complete", 5)
    client.sync()
    assert (stream.body, stream.ended, stream.error) == (b"ok", True, None)
    assert len(host.wait_log(CUT)) == len(host.wait_log("AH01215: .*finished")) == 1


def test_a_script_that_writes_on_without_end_is_stopped(host, client):
    stream = client.get("/cgi/endless")
    assert (stream.body, stream.ended) == (b"y\ny", True)
    assert logged(host)[:3] == (200, "X", "complete")
    assert len(host.wait_log(CUT)) == 1


@pytest.mark.parametrize("way", ["memory", "file"])
def test_a_body_that_falls_short_is_reset(host, client, way):
    stream = client.get(f"/length.lua?way={way}&name=large.bin&length={(1 << 20) + 1}")
    assert (stream.ended, stream.error) == (False, h2.INTERNAL_ERROR)
    assert len(host.wait_log("body is shorter than its Content-Length")) == 1


def test_the_folded_lines_of_an_nph_script_are_joined(client):
    stream = client.get("/cgi/nph-folded")
    assert stream.fields == [(":status", "200"), ("x-a", "a b: c d"), ("x-b", "e"), ("x-c", "f")]
    assert stream.body == b" body"


@pytest.mark.parametrize("status", [201, 500])
def test_an_nph_script_may_name_http2_without_a_minor_version(client, status):
    stream = client.get(f"/cgi/nph-status?{status}")
    assert (stream.status, stream.body) == (status, b"ok")


@pytest.mark.parametrize("status", [299, 419, 600])
def test_a_status_that_httpd_has_no_name_for_passes(host, client, status):
    stream = client.get(f"/status.lua?{status}")
    assert (stream.status, stream.body, logged(host)[0]) == (status, b"ok", status)


@configure(apache='ErrorDocument 502 "try again"')
def test_a_backend_that_hangs_up_gives_the_sites_502(host, client, backend):
    """mod_http2 sends 500, and logs the request twice."""
    backend.routes["silent"] = lambda visit: None
    stream = client.get("/app/silent")
    assert (stream.status, stream.body, logged(host)[0]) == (502, b"try again", 502)
    host.wait_log("AH01102|AH00898", count=2)
