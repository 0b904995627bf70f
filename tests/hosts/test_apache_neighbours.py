"""Another module may close or misuse its connection, socket or files; other clients go on."""
import contextlib

import pytest

from harness import h2, ws
from harness.fixtures import configure
from harness.host import FILES
from harness.neighbours import neighbour
from harness.util import settled, until


@pytest.fixture
def host(make_host):
    return make_host(config=f"""
        LoadModule meddle_module {neighbour("mod_meddle")}
        <Location /meddle>
            SetHandler meddle
        </Location>
        <Location /meddle/copied>
            H2CopyFiles on
        </Location>""").start()


@contextlib.contextmanager
def bystanders(host, backend):
    """New clients, which reuse any descriptor just closed, and so notice a second close of it."""
    number = len(backend.visits)
    asker = host.http1(tls=False)
    asker.request("GET", f"/app/manual?{number}")
    visit, websocket = backend.visit(f"/app/manual?{number}"), host.connect().websocket()
    yield
    visit.respond(b"mine")
    assert asker.getresponse().read() == b"mine" and websocket.echo()


@pytest.mark.parametrize("deed, status, error", [
    ("close", None, h2.CANCEL), ("linger", 500, None), ("abort", 500, None), ("swallow", 500, None),
    ("shutdown", 200, None), ("block", 200, None), ("close-at-the-end", 200, None),
    ("master-block", 200, None), ("master-write", 200, None)])
def test_meddling_costs_at_most_its_stream(host, backend, deed, status, error):
    client = host.connect(tls=False)
    sibling = client.websocket()
    for _ in range(3):
        with bystanders(host, backend):
            for stream in [client.request(f"/meddle?{deed}") for _ in range(5)]:
                assert (stream.wait().status, stream.error) == (status, error)
    assert sibling.echo() and client.get("/large.bin").body == FILES["large.bin"]


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "cleartext"])
@pytest.mark.parametrize("deed", ["close", "shutdown", "abort"])
def test_dropping_the_master_ends_that_connection_without_a_response(host, backend, deed, tls):
    for number in range(3):
        client = host.connect(tls)
        client.websocket(f"/ws/sink?{number}")
        with bystanders(host, backend):
            stream = client.request(f"/meddle?master-{deed}")
            client.wait_closed()
        assert stream.status is None and backend.visit(f"/ws/sink?{number}").wait_gone()


def test_the_masters_socket_has_the_clients_address(client):
    assert client.get("/meddle?master-address").body == \
        b"127.0.0.1:%d done" % client.sock.getsockname()[1]


def test_an_idle_connection_keeps_one_descriptor(host):
    host.connect().get("/small.bin")
    before = settled(host.descriptors)
    for client in [host.connect() for _ in range(100)]:
        client.get("/small.bin")
    until(lambda: host.descriptors() == before + 100, "the lent descriptors to be closed")


@pytest.mark.parametrize("path", ["/meddle/copied?reuse-own", "/meddle?reuse-foreign"])
def test_a_file_that_its_handler_uses_again_is_sent_as_it_was(host, path):
    client = host.connect(window=1000, refill=False)
    stream = client.request(path).wait_head()
    client.idle(0.5)
    stream.grant(1 << 20)
    assert stream.wait().body == b"A" * 300000


@configure(files={"bye.lua": "function handle(r) r:wsupgrade() r:wswrite((r:wsread())) r:wsclose() "
                             "return apache2.DONE end"},
           apache=dict(modules=["lua"], config="AddHandler lua-script .lua"))
def test_mod_luas_wsclose_ends_one_websocket(host, client, backend):
    for websocket in [client.websocket("/bye.lua") for _ in range(3)]:
        with bystanders(host, backend):
            websocket.send_frame(ws.TEXT, b"bye")
            assert websocket.receive() == (ws.TEXT, b"bye")
            assert websocket.wait().ended


@configure(apache=dict(modules=["unique_id"], config="""
    LoadModule security2_module /usr/lib/apache2/modules/mod_security2.so
    SecRuleEngine On
    SecRule REQUEST_URI "@contains /unwanted" "id:1,phase:1,drop"
"""))
def test_modsecuritys_drop_ends_the_connection(host, client, backend):
    assert client.get("/small.bin").status == 200
    with bystanders(host, backend):
        stream = client.request("/unwanted")
        client.wait_closed()
    assert stream.status is None
    assert len(host.wait_log("Access denied with connection close")) == 1
