"""The balancer still chooses and counts each socket."""
import pytest

from harness import board, ws
from harness.fixtures import configure, only
from harness.sharing import SharingBackend

PROXY = """
    location /way/ {
        proxy_pass http://way;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection upgrade;
    }"""


def balancer(*servers, nginx="", apache="", more=""):
    """Each server is an address, and gets the host's parameters."""
    return dict(
        nginx=dict(config=PROXY, http="upstream way { h2ws_multiplex; %s %s }" % (
            more, " ".join(f"server {server} {nginx};" for server in servers))),
        apache=dict(modules=["proxy_balancer", "lbmethod_byrequests", "slotmem_shm"],
                    config="<Proxy balancer://way>\n%s</Proxy>\nProxyPass /way/ balancer://way/" %
                    "".join(f"BalancerMember {server}{'|ws://a' * (server[0] == 'u')} {apache}\n"
                            .replace(" 127.", " ws://127.") for server in servers)))


@pytest.fixture
def second():
    with SharingBackend() as server:
        yield server


@configure(**board.PAGES)
def test_sockets_are_spread_and_one_backend_can_be_drained(second, make_host, backend):
    host = make_host(**balancer("127.0.0.1:@backend@", f"127.0.0.1:{second.port}")).start()
    websockets = [host.websocket("h2", "/way/echo") for _ in range(6)]
    assert backend.loads() == second.loads() == [3]
    assert board.drain(host, f"backend=127.0.0.1:{second.port}") == 3
    assert all(websocket.receive()[1] == ws.code(1012) for websocket in websockets[1::2])
    assert all(websocket.echo() for websocket in websockets[::2])


def test_a_dead_backend_is_tried_once_and_then_skipped(make_host, backend, transport):
    host = make_host(**balancer("127.0.0.1:@port:dead@", "127.0.0.1:@backend@")).start()
    assert all(host.websocket(transport, "/way/echo").echo() for _ in range(4))
    host.expect_log("upstream server temporarily disabled", "AH00959|cannot connect to")
    assert len(host.wait_log(host.BACKEND_REFUSED)) == 1 and backend.loads() == [4]


def test_the_limit_of_a_backend_counts_sockets(make_host, backend):
    host = make_host(**balancer("127.0.0.1:@backend@", nginx="max_conns=2",
                                apache="max=2 acquire=100 retry=0")).start()
    client = host.connect()
    first, _ = client.websocket("/way/echo"), client.websocket("/way/echo")
    assert client.extended_connect("/way/echo").wait().status == {"nginx": 502,
                                                                  "apache": 503}[host.name]
    host.wait_log("no live upstreams|max=")
    first.send_close(end=True)
    host.wait_log(" 101 ", "access.log")
    assert client.websocket("/way/echo").echo() and backend.loads() == [3]


def test_a_backend_on_a_unix_socket(make_host):
    path = make_host().dir / "backend"
    with SharingBackend(path=str(path)) as backend, make_host(**balancer(f"unix:{path}")) as host:
        path.chmod(0o777)
        client = host.connect()
        assert all(client.websocket("/way/echo").echo() for _ in range(2))
        assert backend.loads() == [2]


@only("nginx")
class TestNginx:
    def test_the_upstream_variables_and_the_next_upstream(self, second, make_host, backend):
        layer = balancer(f"127.0.0.1:{second.port}", "127.0.0.1:@backend@", nginx="max_fails=0")
        layer["nginx"]["http"] += """
            log_format up '$upstream_addr|$upstream_status|$upstream_http_x_app|'
                          '$upstream_connect_time|$upstream_header_time|$upstream_bytes_sent';
            access_log @dir@/up.log up;
            proxy_next_upstream http_503;"""
        second.routes["sink"] = lambda visit: visit.respond(status="503 Busy")
        backend.routes["sink"] = lambda visit: visit.upgrade([("X-App", "b")])
        host = make_host(**layer).start()
        host.websocket("h2", "/way/sink").wait().send(b"", end=True)
        both = r"\d\.\d+, \d\.\d+"
        host.wait_log(rf"^127.0.0.1:{second.port}, 127.0.0.1:{backend.port}\|503, 101\|b\|"
                      rf"{both}\|{both}\|[1-9]\d+, [1-9]\d+$", "up.log")

    @pytest.mark.parametrize("more", ["zone way 64k; least_conn;", "keepalive 4;", "ip_hash;",
                                      "hash $uri consistent;", "random;"])
    def test_any_balancer_and_keepalive(self, make_host, backend, more):
        layer = balancer("127.0.0.1:@backend@", more=more)
        layer["nginx"]["config"] += "location /kept/ { proxy_pass http://way; " \
                                    "proxy_set_header Connection ''; }"

        def keep(visit):
            visit.send_head(fields=[("Content-Length", 0)])
            while b"\r\n" in iter(visit.file.readline, b""):
                visit.send_head(fields=[("Content-Length", 0)])

        backend.routes["keep"] = keep
        client = make_host(**layer).start().connect()
        for _ in range(2):
            assert client.get("/kept/keep").status == 200 and client.websocket("/way/echo").echo()
        assert backend.loads() == [2]

    def test_sockets_from_different_addresses_do_not_share(self, make_host, backend):
        client = make_host(nginx="proxy_bind $arg_from;").start().connect()
        assert all(client.websocket(f"/ws/echo?from=127.0.0.{n}").echo() for n in (2, 3, 2))
        assert backend.loads() == [2, 1]
        assert [trunk.sock.getpeername()[0] for trunk in backend.trunks] == ["127.0.0.2",
                                                                             "127.0.0.3"]
