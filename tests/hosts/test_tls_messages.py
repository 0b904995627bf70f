"""TLS messages that carry no data, in the middle of traffic."""
import contextlib

import pytest

from harness import ws
from harness.backend import Backend, digest, pattern
from harness.fixtures import configure, only
from harness.tls import key_update, one_segment
from harness.util import settled


@configure(nginx="proxy_request_buffering off;")
@pytest.mark.parametrize("wants_answer", [False, True])
def test_bytes_behind_key_updates_in_one_read_arrive(client, wants_answer):
    stream = client.request("/app/sum", "POST", body=pattern(30000), end=False)
    for offset in range(30000, 33000, 1000):
        with one_segment(client.sock):
            for _ in range(3):
                key_update(client.sock, wants_answer)
            stream.send(pattern(1000, offset))
        client.sync()
    stream.send(b"", end=True)
    assert stream.wait().body == digest(pattern(33000))


def test_the_same_on_an_http1_websocket(host):
    websocket = host.http1_websocket()
    assert websocket.echo()
    with one_segment(websocket.sock):
        key_update(websocket.sock)
        websocket.send_frame(ws.TEXT, b"behind")
    assert websocket.receive() == (ws.TEXT, b"behind") and websocket.echo()


def test_the_same_from_a_backend(make_host):
    def rekey(visit):
        visit.upgrade()
        for opcode, payload in visit.read_frames():
            with one_segment(visit.sock):
                key_update(visit.sock, wants_answer=True)
                visit.send_frame(opcode, payload)

    with Backend(tls=True) as secure:
        secure.routes["rekey"] = rekey
        host = make_host(
            nginx=f"""location /tls/ {{
                proxy_pass https://127.0.0.1:{secure.port};
                proxy_ssl_protocols TLSv1.3;
                proxy_set_header Upgrade $http_upgrade;
                proxy_set_header Connection upgrade;
            }}""",
            apache=f"SSLProxyEngine on\nProxyPass /tls/ wss://localhost:{secure.port}/").start()
        for websocket in host.connect().websocket("/tls/rekey"), host.http1_websocket("/tls/rekey"):
            assert all(websocket.echo(pattern(size)) for size in (1, 100, 20000))


def blocked_download(host, backend):
    client = host.connect(receive_buffer=16384)
    stream = client.request(f"/app/download?size={24 << 20}")
    settled(lambda: backend.visit(f"/app/download?size={24 << 20}").sent)
    return client, stream


@configure(nginx="proxy_buffering off;")
def test_key_updates_during_a_blocked_write_are_answered_in_order(host, backend):
    client, stream = blocked_download(host, backend)
    for _ in range(5):
        key_update(client.sock, wants_answer=True)
        host.connect().sync()
    assert stream.wait().body == pattern(24 << 20)


@configure(nginx="proxy_buffering off;")
def test_a_flood_of_key_updates_whose_answers_are_not_read_ends_its_connection(host, backend):
    client, _ = blocked_download(host, backend)
    with contextlib.suppress(OSError, AssertionError):
        for _ in range(1000):
            key_update(client.sock, wants_answer=True)
    assert len(host.wait_log("flood of TLS messages")) == 1
    assert backend.visits[0].wait_gone()


def test_requests_that_meet_key_updates_are_served(client):
    for _ in range(9):
        with one_segment(client.sock):
            streams = [client.request("/empty.bin") for _ in range(100)]
        for _ in range(100):
            key_update(client.sock)
        assert {stream.wait().status for stream in streams} == {200}


@only("apache")
@configure(apache="<Location /small.bin>\nSSLRequire false\n</Location>")
def test_a_refusal_that_mod_ssl_means_is_made_once(host, client):
    assert client.get("/small.bin").status == 403
    assert len(host.wait_log("AH02229: .*SSL requirement expression not fulfilled")) == 1
